"""Acts when another package is loaded, without being the one to load it."""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _Watcher:
    """An import finder that waits for a module, has it loaded as usual, and then leaves."""

    def __init__(self, name: str, action: Callable[[], None]) -> None:
        self._name = name
        self.action = action
        self._searching = False

    def find_spec(self, name: str, _path: Any = None, _target: Any = None) -> ModuleSpec | None:
        if name != self._name or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec.loader, self)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any, watcher: _Watcher) -> None:
        self._loader = loader
        self._watcher = watcher

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = module.__spec__.loader = self._loader  # type: ignore[union-attr]
        self._loader.exec_module(module)
        # A new list, since another thread's import may be walking the old one.
        sys.meta_path = [finder for finder in sys.meta_path if finder is not self._watcher]
        self._watcher.action()


def after_import(name: str, action: Callable[[], None]) -> None:
    """Calls `action` once the module has been imported, which may be now."""
    if sys.modules.get(name) is not None:
        action()
    else:
        sys.meta_path.insert(0, _Watcher(name, action))
