"""Rules for differences, integrals and interpolation of sampled functions."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from einjit._trace import dtypes
from einjit._trace.recorder import as_array, broadcast, cast, lifted
from einjit._trace.rules.joining import along
from einjit._trace.rules.reductions import axes_of, inexact
from einjit._trace.tracer import implements

_ABSENT: Any = object()


@implements(np.diff)
def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = _ABSENT, append: Any = _ABSENT) -> Any:
    if n == 0:
        return a
    if n < 0:
        raise ValueError(f"the order of a difference must not be negative, but is {n}")
    given = [x for x in (prepend, a, append) if x is not _ABSENT]
    parts = lifted(*given)
    a = parts[prepend is not _ABSENT]
    axis = normalize_axis_index(axis, a.ndim)
    if len(parts) > 1:
        edge = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
        a = np.concatenate([x if x.ndim else broadcast(x, edge) for x in parts], axis)
    subtract = np.not_equal if a._dtype == "bool" else np.subtract
    for _ in range(n):
        a = subtract(along(a, axis, slice(1, None)), along(a, axis, slice(-1)))
    return a


@implements(np.ediff1d)
def _ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    x = lifted(ary)[0].ravel()
    parts = [np.ravel(p) for p in (to_begin, x[1:] - x[:-1], to_end) if p is not None]
    return np.concatenate(parts, dtype=x.dtype)


def _slopes(f: Any, axis: int, spacing: Any, edge_order: int) -> Any:
    """From the parabola through each point and its neighbours, or a line at the ends."""
    extent = f.shape[axis]
    if extent <= edge_order:
        raise ValueError(f"a gradient of edge_order {edge_order} needs more than {extent} points")
    if np.ndim(spacing) and np.shape(spacing) != (extent,):
        raise ValueError("distances must be scalars, or vectors of their dimension's length")

    def at(start: int, stop: int | None) -> Any:
        return along(f, axis, slice(start, stop))

    if np.ndim(spacing):
        gaps = np.diff(spacing * 1.0).reshape(-1, *[1] * (f.ndim - 1 - axis))
        rises = (at(1, None) - at(0, -1)) / gaps
        before, after = along(rises, axis, slice(-1)), along(rises, axis, slice(1, None))
        inner = (before * gaps[1:] + after * gaps[:-1]) / (gaps[:-1] + gaps[1:])
        first, last = along(rises, axis, slice(1)), along(rises, axis, slice(-1, None))
    else:
        inner = (at(2, None) - at(0, -2)) / (2.0 * spacing)
        first, last = (at(1, 2) - at(0, 1)) / spacing, (at(-1, None) - at(-2, -1)) / spacing
    if edge_order == 2:  # A parabola's slope between two points is the mean of its slopes at them.
        first = 2 * first - along(inner, axis, slice(1))
        last = 2 * last - along(inner, axis, slice(-1, None))
    return np.concatenate([cast(x, f._dtype) for x in (first, inner, last)], axis)


@implements(np.gradient)
def _gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    x = inexact(lifted(f)[0])
    axes = axes_of(x, axis)
    spacings = [dx if np.isscalar(dx) else as_array(dx) for dx in varargs] or [1.0]
    if len(spacings) == 1 and not np.ndim(spacings[0]):
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"gradient has {len(spacings)} spacings for {len(axes)} axes")
    if edge_order > 2:
        raise ValueError("'edge_order' greater than 2 not supported")
    slopes = tuple(_slopes(x, n, dx, edge_order) for n, dx in zip(axes, spacings, strict=True))
    return slopes[0] if len(slopes) == 1 else slopes


@implements(np.trapezoid)
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    (y,) = lifted(y)
    axis = normalize_axis_index(axis, y.ndim)
    if x is not None and (x := as_array(x)).ndim == 1:
        dx = np.diff(x).reshape(-1, *[1] * (y.ndim - 1 - axis))
    elif x is not None:
        dx = np.diff(x, axis=axis - y.ndim)
    return (dx * (along(y, axis, slice(1, None)) + along(y, axis, slice(-1))) / 2.0).sum(axis)


@implements(np.interp)
def _interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    x, xp, fp = lifted(x, xp, fp)
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(f"interp needs xp and fp of one length, not {xp.shape} and {fp.shape}")
    for points in x, xp:
        dtypes.check_cast(points._dtype, "float64", "safe", "interp")
    x, xp = cast(x, "float64"), cast(xp, "float64")
    fp = cast(fp, dtypes.promote([fp._dtype, "float64"]))
    if period is not None:
        if np.isscalar(period) and period == 0:
            raise ValueError("period must be a non-zero value")
        period, left, right = abs(period), None, None
        x, order = x % period, np.argsort(xp % period)
        xp, fp = (xp % period)[order], fp[order]
        xp = np.concatenate([xp[-1:] - period, xp, xp[:1] + period])
        fp = np.concatenate([fp[-1:], fp, fp[:1]])
    slopes = np.concatenate([np.diff(fp) / np.diff(xp), np.zeros_like(fp[:1])])
    place = np.searchsorted(xp[1:], x, "right")
    start, offset = fp[place], x - xp[place]
    values = slopes[place] * offset + start
    # Beside an infinity that gives NaN, so NumPy then comes from the other end.
    following = np.concatenate([fp[1:], fp[-1:]])[place]
    spare = np.where((offset == 0) | ~np.isfinite(start) & np.isfinite(following), start, following)
    is_settled = (offset == 0) | np.isfinite(following) | (start == following)
    values = np.where(np.isnan(values) & is_settled & (x == x), spare, values)
    values = np.where(x < xp[0], fp[0] if left is None else left, values)
    return np.where(x > xp[-1], fp[-1] if right is None else right, values)[()]


@implements(np.unwrap)
def _unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * math.pi) -> Any:
    (x,) = lifted(p)
    steps: Any = np.diff(x, axis=axis)
    dtype = np.result_type(steps, period)
    half = period // 2 if dtype.kind in "iu" else period / 2
    wrapped = (steps + half) % period - half
    if dtype.kind not in "iu" or period % 2 == 0:
        wrapped = np.where((wrapped == -half) & (steps > 0), half, wrapped)
    jumps = np.where(abs(steps) < (period / 2 if discont is None else discont), 0, wrapped - steps)
    rest = along(x, axis, slice(1, None)) + jumps.cumsum(axis)
    return np.concatenate([along(x, axis, slice(1)), rest], axis, dtype=dtype)
