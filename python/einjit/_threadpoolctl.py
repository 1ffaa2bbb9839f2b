"""Lets threadpoolctl see and limit einjit's threads, whichever of the two is imported first.

Importing threadpoolctl changes the environment, so einjit waits for someone else to do it.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

_NAME = "threadpoolctl"


def _register(threadpoolctl: ModuleType) -> None:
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
            return str(sys.modules["einjit"].__version__)

    threadpoolctl.register(EinjitController)


class _ImportWatcher:
    """Finds threadpoolctl as usual, and registers with it once it has run."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name == _NAME else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_register(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == _NAME:
                _register(module)

        spec.loader.exec_module = execute_and_register  # type: ignore[method-assign]
        return spec


def install() -> None:
    if sys.modules.get(_NAME) is not None:
        _register(sys.modules[_NAME])
    else:
        sys.meta_path.insert(0, _ImportWatcher())
