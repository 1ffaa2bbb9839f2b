from einjit._cli import main

raise SystemExit(main())
