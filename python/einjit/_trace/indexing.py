"""Rules for basic indexing, and for assigning to what it selects."""

import operator
from typing import Any

import numpy as np

from einjit._trace import views
from einjit._trace.recorder import as_array, broadcast, converted, dtype_of, holds_tracer
from einjit._trace.tracer import Tracer, implements
from einjit._trace.views import Selection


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


def _select(shape: tuple[int, ...], key: Any) -> Selection:
    ranges: list[range] = []
    pattern = []
    for item in _spelled_out(key, len(shape)):
        axis = len(ranges)
        if item is None:
            pattern.append(-1)
        elif isinstance(item, slice):
            ranges.append(range(shape[axis])[item] or range(0))
            pattern.append(axis)
        elif -shape[axis] <= item < shape[axis]:
            index = int(item) % shape[axis]
            ranges.append(range(index, index + 1))
        else:
            raise IndexError(f"index {item} is out of bounds for axis {axis} of size {shape[axis]}")
    return Selection(ranges, pattern)


def _is_element(selection: Selection, key: Any) -> bool:
    return not selection.pattern and all(item is not ... for item in _items(key))


@implements(operator.getitem)
def _getitem(x: Tracer, key: Any) -> Tracer:
    selection = _select(x.shape, key)
    result = views.select(x, selection)
    if _is_element(selection, key):
        result = result.copy()
    result._is_scalar = _is_element(selection, key)
    return result


def _assign_where(x: Tracer, mask: Any, contents: Tracer) -> None:
    if mask.shape != x.shape[: mask.ndim]:
        raise IndexError(f"a mask of shape {mask.shape} does not match an array of {x.shape}")
    rest = x.shape[mask.ndim :]
    if mask.ndim == x.ndim > 0 and contents.ndim > 1:
        raise TypeError(f"a mask takes values of 0 or 1 dimensions, not of {contents.ndim}")
    if contents.ndim > len(rest) and contents.shape[0] != 1:
        raise TypeError(
            "einjit cannot trace assigning several values through a boolean mask; use np.where"
        )
    chosen: Any = np.where(mask[(..., *[None] * len(rest))], contents, x)
    views.assign(x, broadcast(chosen, x.shape))


@implements(operator.setitem)
def _setitem(x: Tracer, key: Any, value: Any) -> None:
    if x._is_scalar:
        raise TypeError(f"{x!r} is a scalar, which does not support item assignment")
    if isinstance(value, list | tuple) and not holds_tracer(value) and x._dtype != "bfloat16":
        value = np.asarray(value, x._dtype)  # Each number is checked against the dtype's range.
    _, contents = converted((x, value), [x._dtype] * 2)
    if isinstance(key, Tracer | np.ndarray) and dtype_of(as_array(key)) == "bool":
        _assign_where(x, key, contents)
        return
    selection = _select(x.shape, key)
    if contents.ndim and _is_element(selection, key):
        np.empty(1)[0] = np.broadcast_to(0.0, contents.shape)  # NumPy refuses it, or warns.
    while contents.ndim > len(selection.pattern) and contents.shape[0] == 1:
        contents = contents[0]
    views.assign_to(x, selection, broadcast(contents, selection.shape))
