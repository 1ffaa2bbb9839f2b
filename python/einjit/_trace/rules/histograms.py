"""Rules for histograms."""

import math
import operator
from typing import Any

import numpy as np

from einjit._trace import dtypes
from einjit._trace.errors import shape_depends_on_data
from einjit._trace.picking import scatter
from einjit._trace.recorder import as_array, broadcast, cast, holds_tracer, lifted
from einjit._trace.tracer import implements


def _edges(x: Any, bins: Any, limits: Any) -> Any:
    """A NumPy array if they are known."""
    if isinstance(bins, str):
        raise shape_depends_on_data(f"a histogram with bins={bins!r}", "pass the number of bins")
    if holds_tracer([bins]):
        if (edges := as_array(bins)).ndim != 1:
            raise shape_depends_on_data("a traced number of bins", "pass an integer, or the edges")
        return edges
    if np.ndim(bins) or not (holds_tracer([limits]) if limits is not None else x.size):
        return np.histogram_bin_edges(np.empty(0, x.dtype), bins, limits)
    np.histogram_bin_edges([], min(operator.index(bins), 1))  # NumPy checks it.
    low, high = (x.min(), x.max()) if limits is None else limits
    dtype = x.dtype if dtypes.is_inexact(x._dtype) else np.float64
    margin = (low == high).astype(dtype) / 2
    return np.linspace(low - margin, high + margin, bins + 1, dtype=dtype)


def _bins_of(x: Any, edges: Any, is_uniform: bool) -> Any:
    """The count of bins stands for a value outside them all."""
    count, table = len(edges) - 1, lifted(edges, x)[0]
    is_inside = (x >= edges[0]) & (x <= edges[-1])
    if not is_uniform:
        return np.where(is_inside, np.minimum(np.searchsorted(table, x, "right"), count) - 1, count)
    scaled = np.where(is_inside, (x - edges[0]) / (edges[-1] - edges[0]) * count, 0)
    bins = np.minimum(scaled.astype(np.int32 if count < 2**31 else np.int64), count - 1)
    # Rounding may have put a value that lies on an edge on its wrong side.
    bins = bins - (x < table[bins]) + ((x >= table[1:][bins]) & (bins < count - 1))
    return np.where(is_inside, bins, count)


def _totals(bins: Any, count: int, weights: Any) -> Any:
    bins, amounts = lifted(bins, 1 if weights is None else weights)
    if weights is not None and amounts.shape != bins.shape:
        raise ValueError(f"weights of shape {amounts.shape} do not fit {bins.shape} values")
    dtype = "float64" if "float" in amounts._dtype else amounts._dtype
    zeros = broadcast(bins._recorder.constant(0, dtype), (count,))
    return cast(scatter(zeros, {0: bins}, cast(amounts, dtype), "add", wraps=False), amounts._dtype)


def _values(a: Any) -> Any:
    (x,) = lifted(a)
    return cast(x, "uint8") if x._dtype == "bool" else x


@implements(np.histogram_bin_edges)
def _bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Any:
    return _edges(_values(a), bins, range)


@implements(np.histogram)
def _histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    x = _values(a)
    edges = _edges(x, bins, range)
    counts = _totals(_bins_of(x, edges, not np.ndim(bins)), len(edges), weights)[:-1].copy()
    if density:
        counts = counts / np.diff(edges).astype(np.float64) / counts.sum()
    return counts, edges


@implements(np.histogramdd)
def _histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    is_matrix = getattr(sample, "ndim", 0) == 2
    columns = list(lifted(sample)[0].T if is_matrix else np.atleast_2d(as_array(sample)))
    rank = len(columns)
    each = bins if hasattr(bins, "__len__") else [bins] * rank
    if len(each) != rank or (range is not None and len(range) != rank):
        raise ValueError(f"bins and range must each have an entry for each of {rank} dimensions")
    edges = list(map(_edges, columns, each, [None] * rank if range is None else range))
    flat: Any = 0
    for column, line in zip(columns, edges, strict=True):
        flat = flat * len(line) + _bins_of(column, line, is_uniform=False)
    shape = [len(line) for line in edges]
    amounts = None if weights is None else cast(lifted(weights)[0], "float64")
    counts = _totals(flat, math.prod(shape), amounts).reshape(shape)
    counts = counts[(slice(-1),) * rank].astype(np.float64)
    if density:
        counts = counts / counts.sum()
        for axis, line in enumerate(edges):
            counts = counts / np.diff(line).reshape(-1, *[1] * (rank - 1 - axis))
    return counts, edges


@implements(np.histogram2d)
def _histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    if hasattr(bins, "__len__") and len(bins) not in (1, 2):
        bins = [bins, bins]
    counts, edges = _histogramdd(lifted(x, y), bins, range, density, weights)
    return counts, *edges
