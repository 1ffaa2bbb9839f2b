"""Routes other packages' einsum through einjit."""

import copyreg
import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from einjit import _core
from einjit._operands import numpy_einsum


class _RoutedEinsum:
    """Stands in for `numpy.einsum`. It equals the original, on which some types key their rules."""

    def __init__(self, replaced: Callable[..., Any]) -> None:
        functools.update_wrapper(self, numpy_einsum)
        self._replaced = replaced
        self._target: Callable[..., Any] = _core.einsum_as_numpy

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self._target(*args, **keywords)

    def __getattr__(self, name: str) -> Any:
        return getattr(numpy_einsum, name)

    def __eq__(self, other: object) -> bool:
        return other is numpy_einsum or isinstance(other, _RoutedEinsum)

    def __hash__(self) -> int:
        return hash(numpy_einsum)

    def __reduce__(self) -> tuple[Any, ...]:
        return _current_einsum, ()

    def __repr__(self) -> str:
        return "<numpy.einsum, patched by einjit>"

    def _end(self) -> None:
        """Whoever still holds this gets what it replaced. Patches may end in any order."""
        self._target = self._replaced
        current: Any = np.einsum
        while isinstance(current, _RoutedEinsum) and current._target is current._replaced:
            current = current._replaced
        np.einsum = current


def _current_einsum() -> Callable[..., Any]:
    return np.einsum


def _reduce_dispatcher(function: Any) -> Any:
    """Pickle finds NumPy's functions by name, and a patch takes einsum's public one."""
    if function is numpy_einsum and np.einsum is not numpy_einsum:
        return importlib.import_module("pkgutil").resolve_name, ("numpy._core.einsumfunc:einsum",)
    return function.__reduce__()


def _patch_numpy() -> Callable[[], None]:
    copyreg.pickle(type(np.tensordot), _reduce_dispatcher)
    routed: Any = _RoutedEinsum(np.einsum)
    np.einsum = routed
    end: Callable[[], None] = routed._end
    return end


class Patch:
    """A patch in effect. It ends with its `with` block, or on `undo()`."""

    def __init__(self) -> None:
        self._endings: list[Callable[[], None]] = []
        self.__enter__()

    def __enter__(self) -> "Patch":
        if not self._endings:
            if sys.modules.get("torch") is not None:
                self._endings.append(importlib.import_module("einjit._torch").patch())
            self._endings.append(_patch_numpy())
        return self

    def __exit__(self, *exception: object) -> None:
        self.undo()

    def undo(self) -> None:
        while self._endings:
            self._endings.pop()()


def patch() -> Patch:
    """Routes `numpy.einsum`, and `torch.einsum` if PyTorch is imported, through einjit.

    Each keeps its own defaults and result types. The patch lasts, unless it is used in a `with`
    statement. A library that binds `numpy.einsum` when it is imported must be imported after this.
    """
    return Patch()
