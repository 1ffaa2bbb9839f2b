"""Rules for sums, products and extremes."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from einjit import ops
from einjit._trace import dtypes
from einjit._trace.recorder import (
    apply,
    broadcast,
    cast,
    converted,
    lifted,
    shuffle,
    with_shape,
)
from einjit._trace.rules.rehearsal import follows
from einjit._trace.tracer import RULES, Tracer

# The ufuncs whose `reduce` can be traced. A sum of bools is their "or".
MODES: dict[np.ufunc, str] = {
    np.add: "sum",
    np.multiply: "product",
    np.maximum: "max",
    np.minimum: "min",
    np.logical_and: "product",
    np.logical_or: "sum",
}
_reduce_op = functools.cache(ops.Reduce)


def axes_of(x: Tracer, axis: Any) -> tuple[int, ...]:
    if axis is None or (not x.ndim and axis in (0, -1)):
        return tuple(range(x.ndim))
    return tuple(normalize_axis_tuple(axis, x.ndim))


def count(x: Tracer, axis: Any) -> int:
    return math.prod(x.shape[n] for n in axes_of(x, axis))


def inexact(x: Any) -> Any:
    return x if dtypes.is_inexact(x._dtype) else cast(x, "float64")


def squared_magnitude(x: Any) -> Any:
    return x.real * x.real + x.imag * x.imag if dtypes.is_complex(x._dtype) else x * x


def reduce(mode: str, x: Tracer, axis: Any, keepdims: bool) -> Any:
    """A reduction that keeps the dtype."""
    axes = axes_of(x, axis)
    if mode in ("max", "min") and not count(x, axes):
        raise ValueError(f"the {mode} over an axis of size 0 is not defined")
    if len(axes) == 1:
        result = apply(_reduce_op(mode, axes[0], keep_dtype=True), x)
    elif axes:
        target = [1 if n in axes else extent for n, extent in enumerate(x.shape)]
        result = with_shape(_reduce_op(mode, keep_dtype=True), x, target)
    else:
        result = x.copy()
    result = result if keepdims else shuffle(result, [n for n in range(x.ndim) if n not in axes])
    result._is_scalar = not result.shape
    return result


def mask_of(x: Tracer, where: Any) -> Tracer:
    mask = cast(lifted(where, x)[0], "bool")
    if np.broadcast_shapes(mask.shape, x.shape) != x.shape:
        raise ValueError(f"where has shape {mask.shape}, which does not broadcast to {x.shape}")
    return broadcast(mask, x.shape)


def fold(
    ufunc: np.ufunc,
    array: Any,
    axis: Any,
    dtype: Any = None,
    out: Tracer | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """`ufunc.reduce`, in its loop's dtype. `out` helps to choose that, and is not written."""
    (x,), mode = lifted(array), MODES[ufunc]
    x = cast(x, dtypes.reduction_loop(ufunc, x._dtype, dtype, None if out is None else out._dtype))
    if where is not True:
        neutral = initial if ufunc.identity is None else ufunc.identity
        if neutral is None:
            raise ValueError(f"a {mode} with where= needs initial=")
        x = RULES[np.where](mask_of(x, where), *converted((x, neutral), [x._dtype] * 2))
    if initial is None:
        return reduce(mode, x, axis, keepdims)
    _, start = converted((x, initial), [x._dtype] * 2)
    if out is not None:  # NumPy starts from `out`.
        start = cast(cast(start, out._dtype), x._dtype)
    if not count(x, axis):
        return reduce("sum", x, axis, keepdims) + start
    return ufunc(reduce(mode, x, axis, keepdims), start)


def reduce_rule(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda array, axis=0, dtype=None, out=None, keepdims=False, initial=None, where=True: (
        fold(ufunc, array, axis, dtype, out, keepdims, initial, where)
    )


def _accumulation(ufunc: np.ufunc, prepare: Callable[[Any], Any] = lambda a: a) -> Any:
    return lambda a, axis=None, dtype=None, out=None, keepdims=False, initial=None, where=True: (
        fold(ufunc, prepare(a), axis, dtype, out, keepdims, initial, where)
    )


def _extreme(ufunc: np.ufunc) -> Any:
    return lambda a, axis=None, out=None, keepdims=False, initial=None, where=True: fold(
        ufunc, a, axis, None, out, keepdims, initial, where
    )


def _truth(ufunc: np.ufunc) -> Any:
    return lambda a, axis=None, out=None, keepdims=False, *, where=True: fold(
        ufunc, a, axis, bool, None, keepdims, None, where
    )


def _without_nans(a: Any, neutral: int = 0) -> Any:
    (x,) = lifted(a)
    return np.where(x == x, x, neutral) if dtypes.is_inexact(x._dtype) else x


def _extreme_of_numbers(ufunc: np.ufunc, neutral: float) -> Any:
    """It is NaN where there are none."""

    def rule(
        a: Any,
        axis: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        (x,) = lifted(a)
        if not dtypes.is_inexact(x._dtype):
            return fold(ufunc, x, axis, None, out, keepdims, initial, where)
        found = fold(ufunc, np.where(x == x, x, neutral), axis, None, out, keepdims, initial, where)
        if initial is not None:
            return found
        return np.where(fold(np.logical_or, x == x, axis, keepdims=keepdims), found, math.nan)

    return rule


follows(np.nanmax)(_extreme_of_numbers(np.maximum, -math.inf))
follows(np.nanmin)(_extreme_of_numbers(np.minimum, math.inf))
follows(np.nanprod)(_accumulation(np.multiply, lambda a: _without_nans(a, 1)))
follows(np.sum)(_accumulation(np.add))
follows(np.nansum)(_accumulation(np.add, _without_nans))
follows(np.prod)(_accumulation(np.multiply))
follows(np.max, np.amax)(_extreme(np.maximum))
follows(np.min, np.amin)(_extreme(np.minimum))
follows(np.any)(_truth(np.logical_or))
follows(np.all)(_truth(np.logical_and))


@follows(np.ptp)
def _ptp(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    high = fold(np.maximum, a, axis, None, out, keepdims)
    high = high if out is None else cast(high, out._dtype)
    return high - fold(np.minimum, a, axis, keepdims=keepdims)


@follows(np.count_nonzero)
def _count_nonzero(a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Any:
    return fold(np.add, cast(a, "bool"), axis, keepdims=keepdims)


@follows(np.trace)
def _trace(
    a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None
) -> Any:
    return fold(np.add, lifted(a)[0].diagonal(offset, axis1, axis2), -1, dtype, out)


@follows(np.linalg.trace)
def _trace_of_last_axes(x: Tracer, *, offset: int = 0, dtype: Any = None) -> Any:
    return _trace(x, offset, -2, -1, dtype)
