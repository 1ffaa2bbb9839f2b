"""Rules for medians and quantiles."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from einjit._trace import dtypes
from einjit._trace.recorder import as_array, cast, holds_tracer, known_contents, lifted
from einjit._trace.rules.in_numpy import in_numpy
from einjit._trace.rules.reductions import axes_of, count, inexact
from einjit._trace.rules.rehearsal import OMITTED
from einjit._trace.tracer import RULES, Tracer

# Many short lines are sorted side by side, by pointwise minima and maxima.
_LONGEST_NETWORK = 25
_LEAST_LINES = 64
_MOST_SLICES = 16

# The place of a quantile among n sorted values, for methods that can take a traced n or q.
_PLACES: dict[str, Callable[[Any], Any]] = {
    "linear": lambda place: place,
    "lower": np.floor,
    "higher": np.ceil,
    "nearest": np.rint,
    "midpoint": lambda place: (np.floor(place) + np.ceil(place)) / 2,
}


def _exchanges(length: int) -> Iterator[tuple[int, int]]:
    """Batcher's merge exchange, as in Knuth's algorithm 5.2.2M."""
    top = 1 << max((length - 1).bit_length() - 1, 0)
    for p in (top >> shift for shift in range(top.bit_length())):
        q, r, distance = top, 0, p
        while distance:
            yield from ((i, i + distance) for i in range(length - distance) if i & p == r)
            distance, q, r = q - p, q >> 1, p


def _lines(x: Any, axes: tuple[int, ...]) -> Any:
    """The reduced axes as one, at the end."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    return x.transpose([*kept, *axes]).reshape([*(x.shape[n] for n in kept), count(x, axes)])


def _ranks(x: Any, axes: tuple[int, ...]) -> Callable[[int], Any]:
    """Gives each line's value of a rank. It is NaN if the line has any."""
    length = count(x, axes)
    if length <= _LONGEST_NETWORK and x.size >= _LEAST_LINES * length and x._dtype[0] != "c":
        front = np.moveaxis(x, axes, range(len(axes)))
        values = [front[index] for index in np.ndindex(front.shape[: len(axes)])]
        for i, j in _exchanges(length):
            values[i], values[j] = (
                np.minimum(values[i], values[j]),
                np.maximum(values[i], values[j]),
            )
        return values.__getitem__
    ordered = np.sort(_lines(x, axes))
    if not dtypes.is_inexact(x._dtype):
        return lambda rank: ordered[..., rank]
    has_nan = np.isnan(x).any(axes)
    return lambda rank: np.where(has_nan, np.nan, ordered[..., rank])


def _between(low: Any, high: Any, share: Any) -> Any:
    """Exact at both ends, as NumPy's is."""
    gap = high - low
    if isinstance(share, float):
        return low + gap * share if share < 0.5 else high - gap * (1 - share)
    return np.where(share < 0.5, low + gap * share, high - gap * (1 - share))


def _shaped(result: Any, x: Tracer, axes: tuple[int, ...], keepdims: Any, example: Any) -> Any:
    result = cast(result, dtypes.name_of(example.dtype))
    if keepdims and keepdims is not OMITTED:
        extra = result.ndim - x.ndim + len(axes)
        result = np.expand_dims(result, [extra + axis for axis in axes])
    return result.copy() if result.ndim else result[()]


def _example(function: Any, x: Tracer, *args: Any, **keywords: Any) -> Any:
    """NumPy's result on one element, which has the right dtype."""
    return function(np.ones(1, x.dtype), *args, **keywords)


def _sorted_with_counts(x: Any, axes: tuple[int, ...], skips_nans: bool) -> tuple[Any, Any]:
    """NaNs come last. Where a line counts as empty, its last place is read, which is then NaN."""
    lines = _lines(x, axes)
    counts = np.sum(lines == lines, -1, keepdims=True)
    return np.sort(lines), counts if skips_nans else np.where(counts < lines.shape[-1], 0, counts)


def _median(skips_nans: bool) -> Callable[..., Any]:
    def rule(
        a: Any,
        axis: Any = None,
        out: Any = None,
        overwrite_input: bool = False,
        keepdims: Any = False,
    ) -> Any:
        (x,) = lifted(a)
        axes, example = axes_of(x, axis), _example(np.median, x)
        length = count(x, axes)
        if not length:
            middle = inexact(x).sum(axes) + np.nan
        elif skips_nans and dtypes.is_inexact(x._dtype):
            ordered, counts = _sorted_with_counts(x, axes, True)
            low, high = (np.take_along_axis(ordered, n // 2, -1) for n in (counts - 1, counts))
            middle = np.where(counts % 2 == 1, low, (low + high) / 2)[..., 0]
        else:
            rank = _ranks(x, axes)
            middle = inexact(rank(length // 2))
            middle = middle if length % 2 else (inexact(rank(length // 2 - 1)) + middle) / 2
        return _delivered(_shaped(middle, x, axes, keepdims, example), out)

    return rule


def _delivered(result: Any, out: Any) -> Any:
    if out is not None:
        out[...] = result
    return result if out is None else out


def _at_known_places(x: Any, axes: tuple[int, ...], places: Any, is_discrete: bool) -> Any:
    rank, last = _ranks(x, axes), count(x, axes) - 1
    values = []
    for place in places.ravel().tolist():
        low = math.floor(place)
        if is_discrete:
            values.append(rank(low))
        else:
            values.append(
                _between(inexact(rank(low)), rank(min(low + 1, last)), float(place - low))
            )
    return np.stack(values).reshape(places.shape + values[0].shape)


def _at_traced_places(x: Any, axes: tuple[int, ...], q: Any, method: str, skips_nans: bool) -> Any:
    ordered, counts = _sorted_with_counts(x, axes, skips_nans)
    (shares,) = lifted(q, x)[:1]
    places = _PLACES[method](np.maximum(counts - 1, 0) * shares.reshape(-1).astype(np.float64))
    is_valid = ((shares >= 0) & (shares <= 1)).reshape(-1)
    below = np.where(is_valid, np.floor(places), ordered.shape[-1]).astype(np.int64)
    low, high = (
        np.take_along_axis(ordered, np.where(counts > 0, place, -1), -1)
        for place in (below, np.minimum(below + 1, counts - 1))
    )
    is_discrete = method in ("lower", "higher", "nearest")
    values = low if is_discrete else _between(inexact(low), high, places - below)
    return np.moveaxis(values, -1, 0).reshape(shares.shape + values.shape[:-1])


def _quantile(function: Any, whole: int, skips_nans: bool) -> Callable[..., Any]:
    def rule(
        a: Any,
        q: Any,
        axis: Any = None,
        out: Any = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: Any = False,
        *,
        weights: Any = None,
    ) -> Any:
        (x,) = lifted(a)
        axes, is_traced = axes_of(x, axis), holds_tracer([q])
        shares = as_array(q) if is_traced else known_contents(q)
        like_q = np.zeros(shares.shape, shares.dtype) if is_traced else q
        example = _example(function, x, like_q, method=method)
        shares = as_array(shares / whole)
        varies = is_traced or (skips_nans and dtypes.is_inexact(x._dtype))
        if (
            weights is not None
            or not (x.size and shares.size)
            or (varies and method not in _PLACES)
        ):
            name = "numpy.nanquantile" if skips_nans else "numpy.quantile"
            result = in_numpy(name, x, shares, axes, method=method, weights=weights)
        elif varies or (shares.size > _MOST_SLICES and method in _PLACES):
            result = _at_traced_places(x, axes, shares, method, skips_nans)
        else:
            places = np.quantile(np.arange(count(x, axes)), shares, method=method)  # type: ignore[call-overload]
            result = _at_known_places(x, axes, places, places.dtype.kind == "i")
        return _delivered(_shaped(result, x, axes, keepdims, example), out)

    return rule


RULES[np.median], RULES[np.nanmedian] = _median(False), _median(True)
RULES[np.quantile] = _quantile(np.quantile, 1, False)
RULES[np.percentile] = _quantile(np.percentile, 100, False)
RULES[np.nanquantile] = _quantile(np.nanquantile, 1, True)
RULES[np.nanpercentile] = _quantile(np.nanpercentile, 100, True)
