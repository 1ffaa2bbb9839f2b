"""Rules for indexing, and for assigning to what an index selects."""

import operator
from typing import Any

import numpy as np

from einjit._trace import keys, views
from einjit._trace.errors import refused
from einjit._trace.keys import Key
from einjit._trace.masked import Masked
from einjit._trace.picking import picking_of
from einjit._trace.recorder import broadcast, converted, holds_tracer, shuffle
from einjit._trace.tracer import Tracer, implements

# A known mask that is true for a smaller share of its elements becomes their indices.
_SPARSE_SHARE = 1 / 16


@implements(operator.getitem)
def _getitem(x: Tracer, given: Any) -> Any:
    key = keys.read(given, x.shape)
    if not key.arrays:
        result = views.select(x, key.selection)
    elif (lone := key.lone_mask) and isinstance(lone[1], Tracer):
        return Masked.select(x, key, *lone)
    elif key.gives_view:
        result = views.derived(*picking_of(x, key, from_base=True))
    else:
        base, picking = picking_of(x, key)
        result = picking.take(base).copy()
        result._own_if_new(-1, operator.getitem, (x, key.items), {}, None)
    if key.is_element:
        x._recorder.pace.note_element()
        result = result.copy()
    result._is_scalar = key.is_element
    return result


def _without_leading_ones(contents: Tracer, ndim: int) -> Tracer:
    while contents.ndim > ndim and contents.shape[0] == 1:
        contents = contents[0]
    return contents


def check_fits(contents: Tracer, shape: tuple[int, ...]) -> None:
    pairs = zip(contents.shape[::-1], shape[::-1], strict=False)
    if contents.ndim > len(shape) or any(given not in (1, extent) for given, extent in pairs):
        raise ValueError(
            f"shape mismatch: value array of shape {contents.shape} could not be broadcast to "
            f"indexing result of shape {shape}"
        )


def _is_better_as_indices(mask: Any, x: Tracer, extents: tuple[int, ...]) -> bool:
    """Unless the trace is frozen, the count of indices would change from call to call."""
    if isinstance(mask, Tracer):
        return False
    is_sparse = x._recorder.freezes and np.count_nonzero(mask) < _SPARSE_SHARE * mask.size
    return is_sparse or mask.shape != extents


def _assign_by_choosing(x: Tracer, key: Key, axis: int, mask: Any, contents: Tracer) -> bool:
    """Assigns through a mask with np.where, if all that it selects get the same value."""
    shape = key.selection.shape
    if mask.ndim == x.ndim > 0 and len(key.items) == 1 and key.items[0].ndim and contents.ndim > 1:
        raise TypeError(f"a mask takes values of 0 or 1 dimensions, not of {contents.ndim}")
    rank = len(shape) - mask.ndim + 1
    contents = _without_leading_ones(contents, rank)
    pattern = [-1] * (rank - contents.ndim) + list(range(contents.ndim))
    along_mask = pattern.pop(key.first)
    if along_mask >= 0 and contents.shape[along_mask] != 1:
        if isinstance(mask, Tracer):
            raise refused(
                "einjit cannot trace assigning several values through a traced mask; use np.where"
            )
        return False
    if _is_better_as_indices(mask, x, shape[axis : axis + mask.ndim]):
        return False
    pattern[axis:axis] = [-1] * mask.ndim
    contents = shuffle(contents, pattern)
    check_fits(contents, shape)
    _choose(x, key, axis, mask, contents)
    return True


def _choose(x: Tracer, key: Key, axis: int, mask: Any, contents: Tracer) -> None:
    spread = mask[(..., *[None] * (len(key.selection.pattern) - axis - mask.ndim))]
    chosen: Any = np.where(spread, contents, key.selection.take(x))
    views.assign_to(x, key.selection, chosen)


def _assign_picked(x: Tracer, key: Key, contents: Tracer) -> None:
    base, picking = picking_of(x, key, from_base=True)
    view = contents._view
    if view is not None and view.base is base and view.is_written and picking.is_same(view.step):
        return  # `x[i] += y` has written already, and now assigns x[i] to itself.
    contents = _without_leading_ones(contents, len(picking.pattern))
    check_fits(contents, picking.shape)
    views.assign(base, picking.put(base, contents))


def as_contents(x: Tracer, value: Any) -> Tracer:
    """`value` in the dtype of `x`, as an assignment converts it."""
    if type(value) is Tracer and value._dtype == x._dtype and value._recorder is x._recorder:
        return value
    if isinstance(value, list | tuple) and not holds_tracer(value) and x._dtype != "bfloat16":
        value = np.asarray(value, x._dtype)  # Each number is checked against the dtype's range.
    return converted((x, value), [x._dtype] * 2)[1]


@implements(operator.setitem)
def _setitem(x: Tracer, given: Any, value: Any) -> None:
    if x._is_scalar:
        raise TypeError(f"{x!r} is a scalar, which does not support item assignment")
    key = keys.read(given, x.shape)
    if type(value) is Masked and (lone := key.lone_mask) and isinstance(lone[1], Tracer):
        return _choose(x, key, *lone, value.spread(key, *lone, x._dtype))
    contents = as_contents(x, value)
    if key.is_element:
        x._recorder.pace.note_element()
    if contents.ndim and key.is_element:
        np.empty(1)[0] = np.broadcast_to(0.0, contents.shape)  # NumPy refuses it, or warns.
    if not key.arrays:
        contents = _without_leading_ones(contents, len(key.selection.pattern))
        views.assign_to(x, key.selection, broadcast(contents, key.selection.shape))
    elif not (key.lone_mask and _assign_by_choosing(x, key, *key.lone_mask, contents)):
        _assign_picked(x, key, contents)
    return None
