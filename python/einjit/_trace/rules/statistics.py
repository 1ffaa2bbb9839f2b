"""Rules for means and variances."""

from typing import Any

import numpy as np

from einjit._trace import dtypes
from einjit._trace.errors import unsupported
from einjit._trace.recorder import as_array, broadcast, cast, lifted, shuffle
from einjit._trace.rules import formulas
from einjit._trace.rules.reductions import axes_of, count, fold, inexact, mask_of, squared_magnitude
from einjit._trace.rules.rehearsal import follows
from einjit._trace.tracer import Tracer


def _counts(x: Tracer, axis: Any, keepdims: bool, where: Any) -> Any:
    if where is True:
        return count(x, axis)
    is_single = x._dtype.endswith("float16") or x._dtype in ("float32", "complex64")
    return fold(np.add, mask_of(x, where), axis, "f4" if is_single else "f8", None, keepdims)


def _divided_sum(
    x: Tracer, axis: Any, dtype: Any, out: Any, keepdims: bool, where: Any, divisor: Any
) -> Any:
    """Neither the sum nor the divisor need fit a half type."""
    name = dtypes.reduction_loop(np.add, x._dtype, dtype, None if out is None else out._dtype)
    wide = dtypes.carrier_of(name)
    total = fold(np.add, cast(x, name), axis, wide, None, keepdims, None, where)
    if out is not None:  # NumPy divides the sum where it has stored it.
        name = out._dtype
        total = total if name.endswith("float16") else cast(total, name)
    return cast(total / divisor, name)


def _summed_in(x: Tracer, dtype: Any) -> Any:
    return "float64" if dtype is None and not dtypes.is_inexact(x._dtype) else dtype


def _without_nans(x: Tracer, where: Any) -> Any:
    if not dtypes.is_inexact(x._dtype):
        return where
    return x == x if where is True else (x == x) & mask_of(x, where)


def _centre(skips_nans: bool) -> Any:
    def rule(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        *,
        where: Any = True,
    ) -> Any:
        (x,) = lifted(a)
        where = _without_nans(x, where) if skips_nans else where
        counts = _counts(x, axis, keepdims, where) * 1.0
        return _divided_sum(x, axis, _summed_in(x, dtype), out, keepdims, where, counts)

    return rule


_mean = follows(np.mean)(_centre(skips_nans=False))
follows(np.nanmean)(_centre(skips_nans=True))


def _spread(is_root: bool, skips_nans: bool = False) -> Any:
    def rule(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: Any = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        mean: Any = None,
        correction: Any = None,
    ) -> Any:
        (x,) = lifted(a)
        dtype, where = _summed_in(x, dtype), _without_nans(x, where) if skips_nans else where
        if mean is None:
            mean = _mean(x, axis, dtype, keepdims=True, where=where)
        elif np.iscomplexobj(mean) and not dtypes.is_complex(x._dtype):
            raise unsupported("a variance of real values about a complex mean")
        deviation = x - mean
        if where is not True:  # A NaN that is left out must not reach the gradient.
            deviation = np.where(mask_of(deviation, where), deviation, 0)
        ddof = ddof if correction is None else correction
        freedom = _counts(x, axis, keepdims, where) - (
            ddof if isinstance(ddof, Tracer) else float(ddof)
        )
        freedom = np.maximum(freedom, 0) if isinstance(freedom, Tracer) else max(freedom, 0.0)
        if skips_nans and isinstance(freedom, Tracer):
            freedom = np.where(freedom > 0, freedom, np.nan)
        squares = squared_magnitude(deviation)
        variance = _divided_sum(squares, axis, dtype, out, keepdims, where, freedom)
        return formulas.length(variance) if is_root else variance

    return rule


follows(np.var)(_spread(is_root=False))
follows(np.std)(_spread(is_root=True))
follows(np.nanvar)(_spread(is_root=False, skips_nans=True))
follows(np.nanstd)(_spread(is_root=True, skips_nans=True))


def _aligned_weights(x: Tracer, w: Tracer, axis: Any) -> Tracer:
    if w.shape == x.shape:
        return w
    if axis is None:
        raise TypeError(f"weights of shape {w.shape} for an array of shape {x.shape} need an axis")
    axes = axes_of(x, axis)
    if w.shape != tuple(x.shape[n] for n in axes):
        raise ValueError(f"weights of shape {w.shape} do not match {x.shape} along axis {axis}")
    return shuffle(w, [axes.index(n) if n in axes else -1 for n in range(x.ndim)])


def _check_known_weights(weights: Any, x: Tracer, axis: Any) -> None:
    axes = axes_of(x, axis) if weights.shape == x.shape else None
    if isinstance(weights, np.ndarray) and np.any(weights.sum(axes) == 0):
        raise ZeroDivisionError("the weights of an average sum to zero")


@follows(np.average)
def _average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    x, w = lifted(a, a if weights is None else weights)
    if weights is None:
        average = _mean(x, axis, keepdims=keepdims)
        total = x._recorder.constant(count(x, axis), average._dtype)
    else:
        w = cast(_aligned_weights(x, w, axis), dtypes.promote([inexact(x)._dtype, w._dtype]))
        _check_known_weights(as_array(weights), x, axis)
        total = fold(np.add, w, axis, keepdims=keepdims)
        average = fold(np.add, x * w, axis, keepdims=keepdims) / total
    return (average, broadcast(total, average.shape).copy()) if returned else average
