"""The namespace of the Array API standard for traced values.

NumPy's own namespace follows the standard, and its functions take traced values. What is made here
is traced from the start, so that a library sees arrays of one kind.
"""

import functools as _functools
import sys as _sys
import typing as _t

import numpy as _np

from einjit._trace import promoted as _promoted
from einjit._trace import recorder as _recorder
from einjit._trace import tracer as _tracer

__array_api_version__ = _np.__array_api_version__

_tracer.RULES[_np.ndarray.__array_namespace__] = lambda: _sys.modules[__name__]

_MAKERS = ("arange", "empty", "eye", "linspace", "ones", "zeros")


def _traced(value: _t.Any) -> _t.Any:
    is_plain = isinstance(value, _np.ndarray | _np.generic)
    return _recorder.as_ndarray(_recorder.lifted(value)[0]) if is_plain else value


def _giving_tracers(function: _t.Any) -> _t.Any:
    return _functools.wraps(function)(lambda *args, **kw: _traced(function(*args, **kw)))


def asarray(
    obj: _t.Any, /, dtype: _t.Any = None, *, device: _t.Any = None, copy: bool | None = None
) -> _t.Any:
    _np.empty(0, device=device)  # Refuses all but the CPU.
    return _tracer.RULES[_np.asarray](_promoted.all_resolved(obj), dtype, copy=copy)


def full(
    shape: _t.Any, fill_value: _t.Any, *, dtype: _t.Any = None, device: _t.Any = None
) -> _t.Any:
    return _tracer.RULES[_np.full](shape, fill_value, dtype, device=device)


def full_like(x: _t.Any, /, fill_value: _t.Any, **keywords: _t.Any) -> _t.Any:
    return _np.full_like(asarray(x), fill_value, **keywords)


def from_dlpack(x: _t.Any, /, *, device: _t.Any = None, copy: bool | None = None) -> _t.Any:
    is_traced = _recorder.holds_tracer([x])
    return asarray(x if is_traced else _np.from_dlpack(x), device=device, copy=copy or None)


def finfo(type: _t.Any, /) -> _t.Any:
    return _np.finfo(type.dtype if _recorder.holds_tracer([type]) else type)


def iinfo(type: _t.Any, /) -> _t.Any:
    return _np.iinfo(type.dtype if _recorder.holds_tracer([type]) else type)


def sort(x: _t.Any, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> _t.Any:
    ordered = _np.sort(x, axis)
    return _np.flip(ordered, axis) if descending else ordered


def argsort(
    x: _t.Any, /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> _t.Any:
    if not descending:
        return _np.argsort(x, axis, stable=stable)
    return x.shape[axis] - 1 - _np.flip(_np.argsort(_np.flip(x, axis), axis, stable=stable), axis)


class _Info:
    def __getattr__(self, name: str) -> _t.Any:
        return getattr(_np.__array_namespace_info__(), name)

    def capabilities(self) -> dict[str, _t.Any]:
        own = {"boolean indexing": False, "data-dependent shapes": False}
        return {**_np.__array_namespace_info__().capabilities(), **own}


__array_namespace_info__ = _Info


class _Fft:
    def __getattr__(self, name: str) -> _t.Any:
        function = getattr(_np.fft, name)
        return _giving_tracers(function) if name.endswith("freq") else function


fft = _Fft()


def __getattr__(name: str) -> _t.Any:
    if name.startswith("_"):
        raise AttributeError(name)
    value = getattr(_np, "zeros" if name == "empty" else name)
    return _giving_tracers(value) if name in _MAKERS else value
