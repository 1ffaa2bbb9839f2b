"""Rules for sums, extremes, statistics and norms."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from einjit import ops
from einjit._trace import dtypes, formulas
from einjit._trace.recorder import apply, cast, converted, iota, lifted, shuffle, with_shape
from einjit._trace.tracer import RULES, Tracer, implements, unsupported

_COMBINE = {"sum": np.add, "product": np.multiply, "max": np.maximum, "min": np.minimum}


def axes_of(x: Tracer, axis: Any) -> tuple[int, ...]:
    if axis is None or (not x.ndim and axis in (0, -1)):
        return tuple(range(x.ndim))
    return tuple(normalize_axis_tuple(axis, x.ndim))


def _count(x: Tracer, axis: Any) -> int:
    return math.prod(x.shape[n] for n in axes_of(x, axis))


def reduce(mode: str, x: Tracer, axis: Any, keepdims: bool) -> Any:
    """A reduction that keeps the dtype."""
    axes = axes_of(x, axis)
    if mode in ("max", "min") and not _count(x, axes):
        raise ValueError(f"the {mode} over an axis of size 0 is not defined")
    if len(axes) == 1:
        result = apply(ops.Reduce(mode, axes[0], keep_dtype=True), x)
    elif axes:
        target = [1 if n in axes else extent for n, extent in enumerate(x.shape)]
        result = with_shape(ops.Reduce(mode, keep_dtype=True), x, target)
    else:
        result = x.copy()
    result = result if keepdims else shuffle(result, [n for n in range(x.ndim) if n not in axes])
    result._is_scalar = not result.shape
    return result


def _fold(mode: str, x: Tracer, axis: Any, keepdims: bool, initial: Any, where: Any) -> Any:
    neutral = {"sum": 0, "product": 1}.get(mode, initial)
    if where is not True:
        if neutral is None:
            raise ValueError(f"a {mode} with where= needs initial=")
        x = RULES[np.where](where, *converted((x, neutral), [x._dtype] * 2))
    if initial is None:
        return reduce(mode, x, axis, keepdims)
    _, start = converted((x, initial), [x._dtype] * 2)
    if not _count(x, axis):
        return reduce("sum", x, axis, keepdims) + start
    return _COMBINE[mode](reduce(mode, x, axis, keepdims), start)


def _no_out(out: Any) -> None:
    if out is not None:
        raise unsupported("out as a positional argument (write out=)")


def _accumulation(mode: str) -> Any:
    def rule(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: None = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        _no_out(out)
        (x,) = lifted(a)
        if dtype is None and not dtypes.is_inexact(x._dtype):
            dtype = "uint64" if x._dtype.startswith("u") else "int64"
        x = x if dtype is None else cast(x, dtypes.name_of(dtype))
        return _fold(mode, x, axis, keepdims, initial, where)

    return rule


def _extreme(mode: str) -> Any:
    def rule(
        a: Any,
        axis: Any = None,
        out: None = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        _no_out(out)
        return _fold(mode, lifted(a)[0], axis, keepdims, initial, where)

    return rule


def _position(mode: str) -> Any:
    def rule(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
        if axis is None:
            position = rule(a.ravel(), 0)
            return position.reshape([1] * a.ndim) if keepdims else position
        found = (a == reduce(mode, a, axis, True)) | (a != a)
        positions = RULES[np.where](found, iota(a._recorder, a.shape, axis), a.shape[axis])
        return cast(reduce("min", positions, axis, keepdims), "int64")

    return rule


_sum = RULES[np.sum] = _accumulation("sum")
RULES[np.prod] = _accumulation("product")
_max = RULES[np.max] = RULES[np.amax] = _extreme("max")
_min = RULES[np.min] = RULES[np.amin] = _extreme("min")
RULES[np.argmax], RULES[np.argmin] = _position("max"), _position("min")
RULES[np.ptp] = lambda a, axis=None, *, keepdims=False: (
    _max(a, axis, keepdims=keepdims) - _min(a, axis, keepdims=keepdims)
)


@implements(np.any)
def _any(a: Tracer, axis: Any = None, *, keepdims: bool = False, where: Any = True) -> Any:
    return _fold("sum", cast(a, "bool"), axis, keepdims, None, where)


@implements(np.all)
def _all(a: Tracer, axis: Any = None, *, keepdims: bool = False, where: Any = True) -> Any:
    return _fold("product", cast(a, "bool"), axis, keepdims, None, where)


@implements(np.count_nonzero)
def _count_nonzero(a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _sum(cast(a, "bool"), axis, keepdims=keepdims)


def inexact(x: Tracer, dtype: Any = None) -> Any:
    if dtype is not None:
        return cast(x, dtypes.name_of(dtype))
    return x if dtypes.is_inexact(x._dtype) else cast(x, "float64")


def _divided_sum(x: Tracer, axis: Any, keepdims: bool, where: Any, ddof: Any = 0) -> Any:
    """The sum over the count less `ddof`, which need not fit a half type."""
    wide = cast(x, "float32") if x._dtype.endswith("float16") else x
    total = _fold("sum", wide, axis, keepdims, None, where)
    if where is True:
        return cast(total / max(_count(x, axis) - float(ddof), 0), x._dtype)
    count = _fold(
        "sum", RULES[np.ones_like](total.real, shape=x.shape), axis, keepdims, None, where
    )
    return cast(total / np.maximum(count - float(ddof), 0), x._dtype)


@implements(np.mean)
def _mean(
    a: Tracer,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    _no_out(out)
    return _divided_sum(inexact(lifted(a)[0], dtype), axis, keepdims, where)


def squared_magnitude(x: Any) -> Any:
    return x.real * x.real + x.imag * x.imag if dtypes.is_complex(x._dtype) else x * x


@implements(np.var)
def _var(
    a: Tracer,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> Any:
    _no_out(out)
    x = inexact(lifted(a)[0], dtype)
    deviation = x - (_divided_sum(x, axis, True, where) if mean is None else mean)
    ddof = ddof if correction is None else correction
    return _divided_sum(squared_magnitude(deviation), axis, keepdims, where, ddof)


RULES[np.std] = lambda *args, **keywords: formulas.length(_var(*args, **keywords))
RULES[np.nansum] = lambda a, *args, **keywords: _sum(a, *args, where=a == a, **keywords)
RULES[np.nanmean] = lambda a, *args, **keywords: _mean(a, *args, where=a == a, **keywords)


@implements(np.average)
def _average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return _mean(a, axis, keepdims=keepdims)
    x, w = lifted(a, weights)
    if w.shape != x.shape:
        axes = axes_of(x, axis)
        if axis is None or w.shape != tuple(x.shape[n] for n in axes):
            raise ValueError(f"weights of shape {w.shape} do not match {x.shape} along axis {axis}")
        w = shuffle(w, [axes.index(n) if n in axes else -1 for n in range(x.ndim)])
    w = cast(w, dtypes.promote([inexact(x)._dtype, w._dtype]))
    return _sum(x * w, axis, keepdims=keepdims) / _sum(w, axis, keepdims=keepdims)


@implements(np.trace)
def _trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return _sum(a.diagonal(offset, axis1, axis2), -1, dtype)


RULES[np.linalg.trace] = lambda x, *, offset=0, dtype=None: _trace(x, offset, -2, -1, dtype)
