from .einsum import main

raise SystemExit(main())
