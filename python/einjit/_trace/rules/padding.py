"""The rule for `pad`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from einjit._trace import dtypes
from einjit._trace.errors import unsupported
from einjit._trace.recorder import as_array, as_ndarray, broadcast, cast, holds_tracer
from einjit._trace.rules.in_numpy import in_numpy
from einjit._trace.rules.joining import along
from einjit._trace.rules.shaping import full_like
from einjit._trace.tracer import implements

_STATISTICS: dict[str, Any] = {"maximum": np.max, "minimum": np.min}
_STATISTICS |= {"mean": np.mean, "median": np.median}
_KEYWORDS = {"constant": "constant_values", "linear_ramp": "end_values"}
_KEYWORDS |= dict.fromkeys(_STATISTICS, "stat_length")


def _with_extent(x: Any, axis: int, extent: int) -> tuple[int, ...]:
    return (*x.shape[:axis], extent, *x.shape[axis + 1 :])


def _copied(x: Any, axis: int, indices: Any) -> Any:
    """A slice where one will do."""
    first, count = int(indices[0]), len(indices)
    for step in 0, 1, -1:
        if (indices == first + step * np.arange(count)).all():
            part = along(x, axis, slice(first, None, step or 1))
            part = along(part, axis, slice(count if step else 1))
            return broadcast(part, _with_extent(x, axis, count))
    return np.take(x, indices, axis)


def _margin(x: Any, axis: int, width: int, side: int, mode: str, setting: Any) -> Any:
    shape, extent = _with_extent(x, axis, width), x.shape[axis]
    if mode in ("constant", "empty"):
        return full_like(x, setting, shape=shape)
    if mode == "linear_ramp":
        edge = along(x, axis, -side)
        ramp = np.linspace(setting, edge, width, endpoint=False, dtype=x.dtype, axis=axis)
        return np.flip(ramp, axis) if side else ramp
    if mode in _STATISTICS:
        length = extent if setting is None else min(int(np.round(setting)), extent)
        part = along(x, axis, slice(extent - length, None) if side else slice(length))
        value = _STATISTICS[mode](part, axis, keepdims=True)
        is_rounded = not dtypes.is_inexact(x._dtype) and dtypes.is_inexact(value._dtype)
        return broadcast(cast(np.rint(value) if is_rounded else value, x._dtype), shape)
    indices = np.pad(np.arange(extent), (0, width) if side else (width, 0), mode)  # type: ignore[call-overload]
    return _copied(x, axis, indices[extent:] if side else indices[:width])


def _widths(pad_width: Any, ndim: int) -> Sequence[Sequence[int]]:
    if isinstance(pad_width, dict):
        by_axis = {normalize_axis_index(axis, ndim): n for axis, n in pad_width.items()}
        pad_width = [np.broadcast_to(by_axis.get(axis, 0), 2) for axis in range(ndim)]
    if np.asarray(pad_width).dtype.kind != "i":
        raise TypeError(f"pad_width must hold signed integers, but is {pad_width}")
    widths = np.broadcast_to(pad_width, (ndim, 2))
    if (widths < 0).any():
        raise ValueError(f"pad_width must not be negative, but is {pad_width}")
    return widths.tolist()  # type: ignore[no-any-return]


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", **keywords: Any) -> Any:
    if callable(mode):
        raise unsupported("numpy.pad with a function as its mode")
    np.pad(np.ones(1), 0, mode, **dict.fromkeys(keywords, 1))  # NumPy checks the names.
    widths = _widths(pad_width, array.ndim)
    if keywords.get("reflect_type") == "odd" or (not array.size and mode != "constant"):
        return in_numpy("numpy.pad", array, widths, mode, **keywords)
    given: Any = keywords.get(_KEYWORDS.get(mode, ""), None if mode in _STATISTICS else 0)
    is_traced = holds_tracer([given])
    settings = np.broadcast_to(as_array(given) if is_traced else given, (array.ndim, 2))
    if mode == "constant" and not (is_traced or dtypes.is_inexact(array._dtype)):
        for fill in settings.flat:
            np.empty(1, array._dtype)[:] = fill  # NumPy refuses NaN, for one.
    for axis, pair in enumerate(widths):
        before, after = (
            [_margin(array, axis, width, side, mode, settings[axis, side])] if width else []
            for side, width in enumerate(pair)
        )
        if before or after:
            array = np.concatenate([*before, array, *after], axis)
    return as_ndarray(array)
