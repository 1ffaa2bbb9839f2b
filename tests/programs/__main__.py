from tests.stress.run import main

from .check import PROGRAMS

raise SystemExit(main(suite=PROGRAMS))
