"""Tells torch.compile about einjit as soon as both are loaded, without importing PyTorch.

torch.compile reads a function before it runs, so the first call on tensors would be too late.
"""

import importlib
import importlib.util
import sys
import warnings
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_COMPILER = "torch._dynamo"


def _register() -> None:
    try:
        importlib.import_module("einjit._torch.compiling").register()
    except Exception as error:  # Whatever is wrong, it must not break the import of PyTorch.
        warnings.warn(f"torch.compile will not see through einjit: {error!r}", stacklevel=2)


class _Watcher:
    """An import finder that waits for the compiler, has it loaded as usual, and then leaves."""

    def __init__(self) -> None:
        self._searching = False

    def find_spec(self, name: str, _path: Any = None, _target: Any = None) -> ModuleSpec | None:
        if name != _COMPILER or self._searching:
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
        _register()


def install() -> None:
    if _COMPILER in sys.modules:
        _register()
    else:
        sys.meta_path.insert(0, _Watcher())
