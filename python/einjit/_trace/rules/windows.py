"""Rules for sliding windows and for the convolution of sequences."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from einjit import ops
from einjit._trace import dtypes
from einjit._trace.errors import unsupported
from einjit._trace.recorder import (
    apply,
    as_ndarray,
    broadcast,
    cast,
    iota,
    lifted,
    promoted,
    shuffle,
)
from einjit._trace.rules.shaping import shell
from einjit._trace.tracer import RULES, Tracer, implements
from einjit._trace.views import reshaped


def _windows(x: Tracer, window: Sequence[int], axes: Sequence[int]) -> Tracer:
    """NumPy's windows, which may slide along one axis several times."""
    if not axes:
        return x
    count = next((i for i, axis in enumerate(axes) if axis in axes[:i]), len(axes))
    order = [*(axis for axis in range(x.ndim) if axis not in axes[:count]), *axes[:count]]
    windows = apply(ops.SlidingWindow(window[:count]), shuffle(x, order))
    pattern = [*map(order.index, range(x.ndim)), *range(x.ndim, windows.ndim)]
    return _windows(shuffle(windows, pattern), window[count:], axes[count:])


@implements(sliding_window_view)
def _sliding_window_view(
    x: Tracer, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Tracer:
    if writeable:
        raise unsupported("a writeable sliding_window_view")
    x = as_ndarray(x) if x._is_scalar else x
    window = tuple(window_shape) if np.iterable(window_shape) else (window_shape,)
    shape = sliding_window_view(shell(x.shape), window, axis).shape
    window = tuple(map(operator.index, window))
    every = range(x.ndim) if axis is None else axis
    axes = normalize_axis_tuple(every, x.ndim, allow_duplicate=True)
    if 0 in shape:
        windows = broadcast(x._recorder.constant(0, x._dtype), shape)
    else:
        windows = _windows(x, window, axes)
    return windows._as_view(x, lambda base: sliding_window_view(base, window, axes))


def _sequences(function: Any, a: Any, v: Any, mode: Any) -> tuple[Any, Any, str]:
    """The two in their common dtype, and the mode's full name."""
    x, y = promoted(*lifted(a, v))
    function(*(np.ones([min(n, 1) for n in z.shape]) for z in (x, y)), mode)  # NumPy's refusals.
    length = len(function(np.ones(3), np.ones(2), mode))
    return reshaped(x, (x.size,)), reshaped(y, (y.size,)), ("valid", "same", "full")[length - 2]


def _correlated(long: Tracer, short: Tracer, sides: tuple[int, int]) -> Tracer:
    rows = (reshaped(x, (1, 1, x.size)) for x in (long, short))
    result = apply(ops.Convolution(padding=[sides]), *rows)
    return reshaped(result, (result.size,))


def _slid_along(long: Tracer, short: Tracer, mode: str) -> Tracer:
    taps = short.size
    sides = {"valid": (0, 0), "same": (taps // 2, (taps - 1) // 2), "full": (taps - 1,) * 2}[mode]
    if not any(sides) or not dtypes.is_inexact(short._dtype):
        return _correlated(long, short, sides)
    # NumPy has no padding, so a NaN spoils only the results in which it meets an element.
    is_nan = short != short
    result = _correlated(long, RULES[np.where](is_nan, np.zeros_like(short), short), sides)
    place = iota(result._recorder, result.shape, 0)
    tap = cast(iota(result._recorder, short.shape, 0), place._dtype)
    first = sides[0] - np.where(is_nan, tap, -result.size).max()
    end = sides[0] + long.size - np.where(is_nan, tap, taps).min()
    factor = RULES[np.where]((place >= first) & (place < end), np.float32("nan"), np.float32(1))
    return result * cast(factor, result._dtype)


@implements(np.convolve)
def _convolve(a: Any, v: Any, mode: Any = "full") -> Tracer:
    x, y, mode = _sequences(np.convolve, a, v, mode)
    return _slid_along(x, y[::-1], mode) if x.size >= y.size else _slid_along(y, x[::-1], mode)


@implements(np.correlate)
def _correlate(a: Any, v: Any, mode: Any = "valid") -> Tracer:
    x, y, mode = _sequences(np.correlate, a, v, mode)
    y = np.conjugate(y) if dtypes.is_complex(y._dtype) else y
    return _slid_along(x, y, mode) if x.size >= y.size else _slid_along(y, x, mode)[::-1]
