"""Rules for running folds, sorting and searching."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from einjit import ops
from einjit._trace import dtypes
from einjit._trace.recorder import apply, broadcast, cast, holds_tracer, lifted
from einjit._trace.rules import reductions
from einjit._trace.rules.rehearsal import follows, rehearsed
from einjit._trace.tracer import RULES, Tracer, implements

_HALVES = ("float16", "bfloat16")
_op = functools.cache(lambda kind, *parameters: kind(*parameters))


def _rounded(x: Tracer) -> Tracer:
    """Half-precision values are held with more digits, which would break NumPy's ties."""
    return apply(_op(ops.TypeCvt, x._dtype), x) if x._dtype in _HALVES else x


def _line(a: Any, axis: Any) -> tuple[Tracer, int]:
    """The array and its axis, for functions that take no axis, or a 0-d array, as flat."""
    (x,) = lifted(a)
    if isinstance(axis, bool):
        raise TypeError("an integer is required for the axis")
    if axis is None or not x.ndim:
        x = x.ravel()
    return x, normalize_axis_index(0 if axis is None else axis, x.ndim)


def _running(ufunc: np.ufunc, x: Tracer, axis: int, dtype: Any, out: Tracer | None) -> Tracer:
    x = cast(x, dtypes.reduction_loop(ufunc, x._dtype, dtype, None if out is None else out._dtype))
    return apply(_op(ops.Cumsum, axis, False, False, reductions.MODES[ufunc]), x)


def _accumulate(ufunc: np.ufunc) -> Callable[..., Any]:
    def rule(array: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Any:
        (x,) = lifted(array)
        if not x.ndim:
            raise TypeError("cannot accumulate on a scalar")
        axes = reductions.axes_of(x, axis)
        if len(axes) != 1:
            raise ValueError("accumulate does not allow multiple axes")
        return _running(ufunc, x, axes[0], dtype, out)

    return rehearsed(ufunc.accumulate, rule)


RULES.update({ufunc.accumulate: _accumulate(ufunc) for ufunc in reductions.MODES})


def _cumulated(ufunc: np.ufunc, *, skips_nans: bool = False) -> Callable[..., Any]:
    def rule(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
        x, axis = _line(a, axis)
        if skips_nans and dtypes.is_inexact(x._dtype):
            x = RULES[np.where](x == x, x, ufunc.identity)
        return _running(ufunc, x, axis, dtype, out)

    return rule


def _cumulative(ufunc: np.ufunc) -> Callable[..., Any]:
    def rule(
        x: Any,
        *,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        include_initial: Any = False,
    ) -> Any:
        if axis is None and np.ndim(x) > 1:
            raise ValueError("for arrays of more than one dimension, axis is required")
        x, axis = _line(x, axis)
        totals = _running(ufunc, x, axis, dtype, out)
        if not include_initial:
            return totals
        shape = [1 if place == axis else extent for place, extent in enumerate(x.shape)]
        initial = broadcast(totals._recorder.constant(ufunc.identity, totals._dtype), shape)
        return apply(_op(ops.Concat, axis), initial, totals)

    return rule


follows(np.cumsum)(_cumulated(np.add))
follows(np.cumprod)(_cumulated(np.multiply))
follows(np.nancumsum)(_cumulated(np.add, skips_nans=True))
follows(np.nancumprod)(_cumulated(np.multiply, skips_nans=True))
if hasattr(np, "cumulative_sum"):
    follows(np.cumulative_sum)(_cumulative(np.add))
    follows(np.cumulative_prod)(_cumulative(np.multiply))


def _position(kind: type) -> Callable[..., Any]:
    def rule(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
        x, along = _line(a, axis)
        if not x.shape[along]:
            raise ValueError(f"attempt to get {kind.__name__.lower()} of an empty sequence")
        positions = apply(_op(kind, along), _rounded(x))
        if not keepdims:
            return positions.squeeze(along)
        return positions if x.ndim == np.ndim(a) else positions.reshape([1] * np.ndim(a))

    return rule


follows(np.argmax)(_position(ops.Argmax))
follows(np.argmin)(_position(ops.Argmin))


def _ascending(kind: type, x: Any, axis: int) -> Any:
    if not dtypes.is_complex(x._dtype):
        return apply(_op(kind, "ascending", axis), x if kind is ops.Sort else _rounded(x))
    # Three sorts of real keys are several times faster than the op's reference.
    nans = 2 * np.isnan(x.real).astype(np.int32) + np.isnan(x.imag)
    order = _order_by([x.imag, x.real, nans], axis)
    return np.take_along_axis(x, order, axis) if kind is ops.Sort else order


def _order_by(keys: Sequence[Any], axis: int) -> Any:
    """The last key decides first."""
    order = _ascending(ops.Argsort, keys[0], axis)
    for key in keys[1:]:
        by_key = _ascending(ops.Argsort, np.take_along_axis(key, order, axis), axis)
        order = np.take_along_axis(order, by_key, axis)
    return order


def _sortable(a: Any, axis: Any) -> tuple[Tracer, int]:
    if axis is not None:
        axis = normalize_axis_index(axis, np.ndim(a))
    return _line(a, axis)


def _as_key(x: Any, descending: Any) -> Any:
    """Its own inverse. A NaN stays one, and so comes last in either order."""
    if not descending:
        return x
    return -x if dtypes.is_inexact(x._dtype) else ~x


@follows(np.sort)
def _sort(
    a: Any,
    axis: Any = -1,
    kind: Any = None,
    order: Any = None,
    *,
    stable: Any = None,
    descending: Any = None,
) -> Any:
    x, axis = _sortable(a, axis)
    key = _as_key(x, descending)
    is_stable = stable or str(kind).lstrip("b'").lower().startswith(("s", "m"))
    if is_stable and "float" in x._dtype:  # Equal floats can differ: -0 and 0.
        return np.take_along_axis(x, _ascending(ops.Argsort, key, axis), axis)
    return _as_key(_ascending(ops.Sort, key, axis), descending)


@follows(np.argsort)
def _argsort(
    a: Any,
    axis: Any = -1,
    kind: Any = None,
    order: Any = None,
    *,
    stable: Any = None,
    descending: Any = None,
) -> Any:
    x, axis = _line(a, axis)
    return _ascending(ops.Argsort, _as_key(x, descending), axis)


def _partition(op: type, function: Callable[..., Any], lines: Callable[..., Any]) -> None:
    """A sorted line is partitioned everywhere, and only the part that is read gets sorted."""

    @implements(function)
    def rule(a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect", order: Any = None) -> Any:
        x, axis = lines(a, axis)
        if holds_tracer([kth]):
            raise TypeError(f"{function.__name__} needs a kth that is not traced; sort instead")
        function(
            np.zeros(x.size and x.shape[axis], bool), kth, 0, kind, order
        )  # NumPy checks them.
        return _ascending(op, x, axis)


_partition(ops.Sort, np.partition, _sortable)
_partition(ops.Argsort, np.argpartition, _line)


RULES[np.sort_complex] = lambda a: np.sort(a).astype(np.sort_complex(np.ones(1, a.dtype)).dtype)


@implements(np.lexsort)
def _lexsort(keys: Any, axis: Any = -1) -> Any:
    columns = lifted(*keys)
    if not columns:
        raise TypeError("need sequence of keys with len > 0 in lexsort")
    if len({column.shape for column in columns}) > 1:
        raise ValueError("all keys need to be the same shape")
    first, along = _line(columns[0], operator.index(axis))
    return _order_by(columns, along) if columns[0].ndim else _order_by([first], along)[0]


@implements(np.searchsorted)
def _searchsorted(a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Tracer:
    side = "right" if np.searchsorted([0], 0, side) else "left"  # NumPy checks it.
    table, values, *sorters = lifted(a, v, *([] if sorter is None else [sorter]))
    if table.ndim != 1:
        raise ValueError(f"searchsorted needs a sorted array of one axis, not {table!r}")
    for order in sorters:
        if "int" not in order._dtype or order.ndim != 1:
            raise TypeError(f"sorter must be a vector of integers, not {order!r}")
        if order.shape != table.shape:
            raise ValueError("sorter.size must equal a.size")
        gather = ops.IndexingMultiAxisVec([(0, False, False, False, True)], wraps=False)
        table = apply(gather, table, order)
    dtype = dtypes.promote([table._dtype, values._dtype])
    return apply(_op(ops.Searchsorted, side), *(cast(_rounded(x), dtype) for x in (table, values)))


@implements(np.digitize)
def _digitize(x: Any, bins: Any, right: Any = False) -> Any:
    values, edges = lifted(x, bins)
    if dtypes.is_complex(values._dtype) or dtypes.is_complex(edges._dtype):
        raise TypeError("digitize takes no complex numbers")
    if edges.ndim != 1:
        raise ValueError(f"digitize needs bins of one axis, not {edges!r}")
    if isinstance(bins, np.ndarray | list | tuple) and not holds_tracer([bins]):
        np.digitize([], bins)  # NumPy checks that they are monotonic.
    side = "left" if right else "right"
    if edges.size < 2:
        return _searchsorted(edges, values, side)
    falls = edges[0] > edges[-1]
    places = _searchsorted(np.where(falls, edges[::-1], edges), values, side)
    return np.where(falls, edges.size - places, places)[()]
