"""Lets threadpoolctl see and limit einjit's threads, whichever of the two is imported first.

Importing threadpoolctl changes the environment, so einjit waits for someone else to do it.
"""

import sys

from einjit import _core
from einjit._imports import after_import


def _register() -> None:
    threadpoolctl = sys.modules["threadpoolctl"]
    if not hasattr(threadpoolctl, "register"):  # Before 3.2 it takes no controllers.
        return

    class EinjitController(threadpoolctl.LibController):  # type: ignore[name-defined,misc]
        user_api = "einjit"
        internal_api = "einjit"
        filename_prefixes = ("_core",)
        check_symbols = ("einjit_get_num_threads",)

        def get_num_threads(self) -> int:
            return int(self.dynlib.einjit_get_num_threads())

        def set_num_threads(self, num_threads: int) -> None:
            self.dynlib.einjit_set_num_threads(num_threads)

        def get_version(self) -> str:
            return _core.version

    threadpoolctl.register(EinjitController)


def install() -> None:
    after_import("threadpoolctl", _register)
