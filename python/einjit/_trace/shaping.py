"""Rules for the functions that rearrange, join, split and make arrays."""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from einjit import ops
from einjit._trace import dtypes
from einjit._trace.recorder import (
    Recorder,
    apply,
    as_ndarray,
    broadcast,
    cast,
    converted,
    iota,
    lifted,
    promoted,
    shuffle,
    with_shape,
)
from einjit._trace.tracer import RULES, Tracer, implements, unsupported


def _extents(shape: Any) -> tuple[int, ...]:
    is_sequence = isinstance(shape, Sequence) or np.ndim(shape) > 0
    return tuple(map(operator.index, shape if is_sequence else [shape]))


def _shell(shape: Sequence[int]) -> Any:
    """An array without memory, on which NumPy works out and checks a result's shape."""
    return np.broadcast_to(False, shape)


def _along(x: Any, axis: int, chosen: Any) -> Any:
    return x[(*[slice(None)] * normalize_axis_index(axis, x.ndim), chosen)]


RULES[np.shape] = lambda a: a.shape
RULES[np.ndim] = lambda a: a.ndim
RULES[np.size] = lambda a, axis=None: np.size(_shell(a.shape), axis)
RULES[np.copy] = lambda a, order="K": as_ndarray(a)


def _reshaped(x: Tracer, shape: tuple[int, ...]) -> Tracer:
    kept = [axis for axis, extent in enumerate(x.shape) if extent != 1]
    if [x.shape[axis] for axis in kept] != [extent for extent in shape if extent != 1]:
        return with_shape(ops.Reshape(), x, shape)
    axes = iter(kept)
    return x if shape == x.shape else shuffle(x, [-1 if n == 1 else next(axes) for n in shape])


@implements(np.reshape)
def reshape(a: Tracer, shape: Any, order: str = "C") -> Any:
    target = _shell(a.shape).reshape(_extents(shape)).shape
    if order == "F":
        return reshape(a.T, target[::-1]).T
    if order != "C":
        raise unsupported(f"order={order!r}, which depends on the memory layout")
    return _reshaped(a, target)._as_view(
        a, lambda base: base.reshape(target), lambda new: _reshaped(new, a.shape)
    )


@implements(np.transpose)
def transpose(a: Tracer, axes: Any = None) -> Tracer:
    order = list(range(a.ndim)[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim))
    if len(order) != a.ndim:
        raise ValueError(f"the axes {axes} do not match an array of {a.ndim} dimensions")
    inverse = [order.index(axis) for axis in range(a.ndim)]
    return shuffle(a, order)._as_view(
        a, lambda base: base.transpose(order), lambda new: shuffle(new, inverse)
    )


@implements(np.swapaxes)
def _swapaxes(a: Tracer, axis1: int, axis2: int) -> Tracer:
    order = list(range(a.ndim))
    first, second = normalize_axis_index(axis1, a.ndim), normalize_axis_index(axis2, a.ndim)
    order[first], order[second] = second, first
    return transpose(a, order)


@implements(np.moveaxis)
def _moveaxis(a: Tracer, source: Any, destination: Any) -> Tracer:
    moved = normalize_axis_tuple(source, a.ndim, "source")
    places = normalize_axis_tuple(destination, a.ndim, "destination")
    placed = dict(zip(places, moved, strict=True))
    others = (axis for axis in range(a.ndim) if axis not in moved)
    return transpose(a, [placed[n] if n in placed else next(others) for n in range(a.ndim)])


RULES[np.matrix_transpose] = RULES[np.linalg.matrix_transpose] = lambda x: _swapaxes(x, -1, -2)
RULES[np.ravel] = lambda a, order="C": reshape(a, a.size, order)
RULES[np.squeeze] = lambda a, axis=None: reshape(a, np.squeeze(_shell(a.shape), axis).shape)
RULES[np.expand_dims] = lambda a, axis: reshape(a, np.expand_dims(_shell(a.shape), axis).shape)


def _at_least(function: Callable[[Any], Any]) -> Callable[..., Any]:
    def rule(*arrays: Any) -> Any:
        results = tuple(reshape(x, function(_shell(x.shape)).shape) for x in lifted(*arrays))
        return results[0] if len(results) == 1 else results

    return rule


RULES.update({f: _at_least(f) for f in (np.atleast_1d, np.atleast_2d, np.atleast_3d)})


@implements(np.broadcast_to)
def _broadcast_to(array: Tracer, shape: Any) -> Tracer:
    target = np.broadcast_to(_shell(array.shape), _extents(shape)).shape
    return broadcast(array, target)._as_view(array, lambda base: np.broadcast_to(base, target))


@implements(np.broadcast_arrays)
def _broadcast_arrays(*args: Any) -> tuple[Tracer, ...]:
    arrays = lifted(*args)
    shape = np.broadcast_shapes(*(x.shape for x in arrays))
    return tuple(_broadcast_to(x, shape) for x in arrays)


@implements(np.flip)
def _flip(m: Tracer, axis: Any = None) -> Tracer:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if n in axes else 1) for n in range(m.ndim))]


RULES[np.flipud] = lambda m: _flip(m, 0)
RULES[np.fliplr] = lambda m: _flip(m, 1)


@implements(np.concatenate)
def _concatenate(arrays: Any, axis: int | None = 0, *, dtype: Any = None) -> Tracer:
    parts = lifted(*arrays)
    parts = promoted(*parts) if dtype is None else [cast(x, dtypes.name_of(dtype)) for x in parts]
    if axis is None:
        parts, axis = [reshape(x, x.size) for x in parts], 0
    if not all(x.ndim for x in parts):
        raise ValueError("0-d arrays cannot be concatenated")
    return apply(ops.Concat(normalize_axis_index(axis, parts[0].ndim)), *parts)


@implements(np.stack)
def _stack(arrays: Any, axis: int = 0, *, dtype: Any = None) -> Tracer:
    return _concatenate(
        [RULES[np.expand_dims](x, axis) for x in lifted(*arrays)], axis, dtype=dtype
    )


@implements(np.hstack)
def _hstack(tup: Any, *, dtype: Any = None) -> Tracer:
    parts: list[Any] = [np.atleast_1d(x) for x in lifted(*tup)]
    return _concatenate(parts, min(parts[0].ndim - 1, 1), dtype=dtype)


@implements(np.vstack)
def _vstack(tup: Any, *, dtype: Any = None) -> Tracer:
    return _concatenate([np.atleast_2d(x) for x in lifted(*tup)], dtype=dtype)


RULES[np.dstack] = lambda tup: _concatenate([np.atleast_3d(x) for x in lifted(*tup)], 2)
RULES[np.append] = lambda arr, values, axis=None: _concatenate((arr, values), axis)
RULES[np.column_stack] = lambda tup: _concatenate(
    [x if x.ndim > 1 else reshape(x, (x.size, 1)) for x in lifted(*tup)], 1
)


@implements(np.array_split)
def _array_split(ary: Tracer, indices_or_sections: Any, axis: int = 0) -> list[Tracer]:
    if np.ndim(indices_or_sections):
        cuts = [0, *indices_or_sections, None]
    else:
        pieces = np.array_split(_shell([ary.shape[axis]]), indices_or_sections)
        cuts = [0, *itertools.accumulate(map(len, pieces))]
    return [_along(ary, axis, slice(*ends)) for ends in itertools.pairwise(cuts)]


@implements(np.split)
def _split(ary: Tracer, indices_or_sections: Any, axis: int = 0) -> list[Tracer]:
    np.split(_shell(ary.shape), indices_or_sections, axis)  # Refuses unequal sections.
    return _array_split(ary, indices_or_sections, axis)


RULES[np.vsplit] = lambda ary, indices_or_sections: _split(ary, indices_or_sections)
RULES[np.hsplit] = lambda ary, indices_or_sections: _split(
    ary, indices_or_sections, min(ary.ndim - 1, 1)
)
if hasattr(np, "unstack"):
    RULES[np.unstack] = lambda x, axis=0: tuple(_moveaxis(x, axis, 0))


@implements(np.roll)
def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return reshape(_roll(a.ravel(), shift, 0), a.shape)
    for steps, place in np.broadcast(shift, axis):
        cut = -int(steps) % max(a.shape[place], 1)
        a = _concatenate([_along(a, place, slice(cut, None)), _along(a, place, slice(cut))], place)
    return a


@implements(np.tile)
def _tile(A: Tracer, reps: Any) -> Tracer:
    counts = _extents(reps)
    counts = (1,) * (A.ndim - len(counts)) + counts
    pairs = list(zip(counts, (1,) * (len(counts) - A.ndim) + A.shape, strict=True))
    spaced = _reshaped(A, tuple(n for _, extent in pairs for n in (1, extent)))
    tiled = broadcast(spaced, [n for pair in pairs for n in pair])
    return _reshaped(tiled, tuple(map(math.prod, pairs))).copy()


@implements(np.repeat)
def _repeat(a: Any, repeats: Any, axis: int | None = None) -> Tracer:
    if np.ndim(repeats):
        raise unsupported("numpy.repeat with a count per element")
    if axis is None:
        a, axis = a.ravel(), 0
    axis = normalize_axis_index(axis, a.ndim)
    before, extent, after = a.shape[:axis], a.shape[axis], a.shape[axis + 1 :]
    count = operator.index(repeats)
    repeated = broadcast(
        _reshaped(a, (*before, extent, 1, *after)), (*before, extent, count, *after)
    )
    return _reshaped(repeated, (*before, extent * count, *after)).copy()


@implements(np.pad)
def _pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Any:
    if mode != "constant":
        raise unsupported(f"numpy.pad with mode={mode!r}")
    widths = np.broadcast_to(pad_width, (array.ndim, 2)).tolist()
    fills = np.broadcast_to(constant_values, (array.ndim, 2)).tolist()
    if any(width < 0 for pair in widths for width in pair):
        raise ValueError(f"pad_width must not be negative, but is {pad_width}")
    for axis in range(array.ndim):
        before, after = (
            [_full_like(array, fill, shape=(*array.shape[:axis], n, *array.shape[axis + 1 :]))]
            * (n > 0)
            for n, fill in zip(widths[axis], fills[axis], strict=True)
        )
        if before or after:
            array = _concatenate([*before, array, *after], axis)
    return array.copy()


@implements(np.diff)
def _diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    if n < 0:
        raise ValueError(f"the order of a difference must not be negative, but is {n}")
    subtract = np.not_equal if a._dtype == "bool" else np.subtract
    for _ in range(n):
        a = subtract(_along(a, axis, slice(1, None)), _along(a, axis, slice(-1)))
    return a


@implements(np.full_like)
def _full_like(
    a: Tracer, fill_value: Any, dtype: Any = None, order: str = "K", *, shape: Any = None
) -> Tracer:
    name = a._dtype if dtype is None else dtypes.name_of(dtype)
    _, fill = converted((a, fill_value), (a._dtype, name))
    return as_ndarray(broadcast(fill, a.shape if shape is None else _extents(shape)))


RULES[np.zeros_like] = RULES[np.empty_like] = lambda a, *args, **kw: _full_like(a, 0, *args, **kw)
RULES[np.ones_like] = lambda a, *args, **kw: _full_like(a, 1, *args, **kw)


@implements(np.diagonal)
def diagonal(a: Tracer, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tracer:
    axes = normalize_axis_tuple((axis1, axis2), a.ndim)
    offset = max(-a.shape[axis1], min(operator.index(offset), a.shape[axis2]))
    result = apply(ops.Diagonal(axes, offset), a)
    return shuffle(result, [*range(1, result.ndim), 0])._as_view(
        a, lambda base: base.diagonal(offset, axis1, axis2)
    )


RULES[np.linalg.diagonal] = lambda x, *, offset=0: diagonal(x, offset, -2, -1)


def compare_with_diagonal(
    recorder: Recorder, shape: Sequence[int], k: int, comparison: np.ufunc
) -> Any:
    """`comparison(column, row + k)` over the last two axes of `shape`."""
    rows, columns = shape[-2:]
    k = max(-rows - 1, min(operator.index(k), columns + 1))
    row = iota(recorder, (rows, columns), 0)
    return comparison(iota(recorder, (rows, columns), 1), row + k if k else row)


def _triangle(m: Any, k: int, comparison: np.ufunc) -> Any:
    shape = m.shape if m.ndim > 1 else (len(m), len(m))
    keep = compare_with_diagonal(m._recorder, shape, k, comparison)
    return np.where(keep, m, m._recorder.constant(0, m._dtype))


RULES[np.tril] = lambda m, k=0: _triangle(m, k, np.less_equal)
RULES[np.triu] = lambda m, k=0: _triangle(m, k, np.greater_equal)


def with_diagonal(x: Any, values: Any, k: int) -> Any:
    """`x` with `values` on the k-th diagonal of its last two axes."""
    rows = x.shape[-2]
    if values.ndim and values.shape[-1] not in (1, rows):
        first = min(max(-k, 0), rows)
        values = _pad(
            values, [(0, 0)] * (values.ndim - 1) + [(first, rows - first - values.shape[-1])]
        )
    on_diagonal = compare_with_diagonal(x._recorder, x.shape, k, np.equal)
    return np.where(on_diagonal, values[..., None], x)


@implements(np.diag)
def _diag(v: Tracer, k: int = 0) -> Any:
    if v.ndim not in (1, 2):
        raise ValueError(f"numpy.diag takes 1 or 2 dimensions, not {v.ndim}")
    if v.ndim == 2:
        return diagonal(v, k)
    return with_diagonal(_full_like(v, 0, shape=[len(v) + abs(k)] * 2), v, k)
