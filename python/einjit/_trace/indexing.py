"""Rules for basic indexing, and for assigning to what it selects."""

import operator
from typing import Any, NamedTuple

import numpy as np

from einjit import ops
from einjit._trace.recorder import apply, as_array, broadcast, converted, dtype_of, shuffle
from einjit._trace.tracer import Tracer, implements


class _Selection(NamedTuple):
    ranges: list[range]  # Per axis of the array. An integer is a range of one.
    pattern: list[int]  # Per axis of the result, the array's axis, or -1 for a new one.

    @property
    def shape(self) -> list[int]:
        return [1 if axis < 0 else len(self.ranges[axis]) for axis in self.pattern]


def _is_integer(item: Any) -> bool:
    if isinstance(item, np.ndarray):
        return item.ndim == 0 and item.dtype.kind in "iu"
    return isinstance(item, int | np.integer) and not isinstance(item, bool)


def _items(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def _spelled_out(key: Any, ndim: int) -> list[Any]:
    """The index with its ellipsis, written or implied, replaced by slices."""
    items = list(_items(key))
    for item in items:
        if not (item is None or item is ... or isinstance(item, slice) or _is_integer(item)):
            raise TypeError(
                f"einjit cannot trace advanced indexing (an index of type {type(item).__name__}); "
                "use integers, slices, None and ..., or select with np.where and a mask"
            )
    ellipses = [place for place, item in enumerate(items) if item is ...]
    indexed = sum(item is not None and item is not ... for item in items)
    if len(ellipses) > 1:
        raise IndexError("an index can have only one ellipsis")
    if indexed > ndim:
        raise IndexError(f"too many indices: {indexed} for an array of {ndim} dimensions")
    place = ellipses[0] if ellipses else len(items)
    items[place : place + 1] = [slice(None)] * (ndim - indexed)
    return items


def _select(shape: tuple[int, ...], key: Any) -> _Selection:
    selection = _Selection([], [])
    for item in _spelled_out(key, len(shape)):
        axis = len(selection.ranges)
        if item is None:
            selection.pattern.append(-1)
        elif isinstance(item, slice):
            selection.ranges.append(range(shape[axis])[item] or range(0))
            selection.pattern.append(axis)
        elif -shape[axis] <= item < shape[axis]:
            index = int(item) % shape[axis]
            selection.ranges.append(range(index, index + 1))
        else:
            raise IndexError(f"index {item} is out of bounds for axis {axis} of size {shape[axis]}")
    return selection


def _slice_items(x: Tracer, ranges: list[range]) -> tuple[list[Any], list[Tracer]]:
    items, values = [], []
    for axis, (chosen, extent) in enumerate(zip(ranges, x.shape, strict=True)):
        if chosen != range(extent):
            step = chosen.step if len(chosen) > 1 else 1
            stop = chosen[-1] + (1 if step > 0 else -1) if chosen else 0
            items.append((axis, True, stop >= 0, step != 1, False))
            values += [chosen.start] + [stop] * (stop >= 0) + [step] * (step != 1)
    return items, [x._recorder.constant(value, "int64") for value in values]


def _replaced(x: Tracer, selection: _Selection, contents: Tracer) -> Tracer:
    pattern = selection.pattern
    inverse = [pattern.index(axis) if axis in pattern else -1 for axis in range(x.ndim)]
    contents = shuffle(broadcast(contents, selection.shape), inverse)
    items, values = _slice_items(x, selection.ranges)
    return apply(ops.SetSubtensor(items), x, contents, *values) if items else contents


@implements(operator.getitem)
def _getitem(x: Tracer, key: Any) -> Tracer:
    selection = _select(x.shape, key)
    items, values = _slice_items(x, selection.ranges)
    result = shuffle(apply(ops.Subtensor(items), x, *values) if items else x, selection.pattern)
    if not result.shape and all(item is not ... for item in _items(key)):
        result = result.copy()
        result._is_scalar = True
        return result
    view = result._as_view(x, lambda base: base[key], lambda new: _replaced(x, selection, new))
    view._is_scalar = False
    return view


def _assign_where(x: Tracer, mask: Any, contents: Tracer) -> None:
    if mask.shape != x.shape[: mask.ndim]:
        raise IndexError(f"a mask of shape {mask.shape} does not match an array of {x.shape}")
    rest = x.shape[mask.ndim :]
    if contents.ndim > len(rest) and contents.shape[0] != 1:
        raise TypeError(
            "einjit cannot trace assigning several values through a boolean mask; use np.where"
        )
    chosen: Any = np.where(mask[(..., *[None] * len(rest))], contents, x)
    x._assign(broadcast(chosen, x.shape))


@implements(operator.setitem)
def _setitem(x: Tracer, key: Any, value: Any) -> None:
    if x._is_scalar:
        raise TypeError(f"{x!r} is a scalar, which does not support item assignment")
    _, contents = converted((x, value), [x._dtype] * 2)
    if isinstance(key, Tracer | np.ndarray) and dtype_of(as_array(key)) == "bool":
        _assign_where(x, key, contents)
        return
    selection = _select(x.shape, key)
    while contents.ndim > len(selection.pattern) and contents.shape[0] == 1:
        contents = contents[0]
    x._assign(_replaced(x, selection, contents))
