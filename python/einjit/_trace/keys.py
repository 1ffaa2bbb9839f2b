"""Reads what stands between the brackets of `x[...]`, by NumPy's rules."""

import contextlib
import functools
import operator
from typing import Any, NamedTuple

import numpy as np

from einjit._trace import dtypes
from einjit._trace.errors import shape_depends_on_data
from einjit._trace.promoted import resolved
from einjit._trace.recorder import as_array, dtype_of, holds_tracer, is_tensor, known_contents
from einjit._trace.tracer import Tracer
from einjit._trace.views import Selection

_BOUNDS = {int, type(None)}


class Key(NamedTuple):
    """A view, and the arrays that then index some of its axes."""

    selection: Selection
    arrays: dict[int, Any]  # Integers or masks, traced or not, by the view's first axis under each.
    first: int  # The result's axis at which the shape of the arrays starts.
    is_element: bool  # NumPy gives a scalar.
    items: tuple[Any, ...]  # The key again, with integers and arrays in their plain forms.

    @property
    def gives_view(self) -> bool:
        """A traced scalar acts as an integer does. An array copies, even a 0-d one."""
        return all(type(x) is Tracer and x._is_scalar for x in self.arrays.values())

    @property
    def lone_mask(self) -> tuple[int, Any] | None:
        entries = list(self.arrays.items())
        return entries[0] if len(entries) == 1 and is_mask(entries[0][1]) else None


def is_mask(item: Any) -> bool:
    return _is_array(item) and dtype_of(item) == "bool"


def _is_array(item: Any) -> bool:
    return isinstance(item, Tracer | np.ndarray)


def check_bounds(index: int, axis: int, extent: int) -> None:
    if not -extent <= index < extent:
        raise IndexError(f"index {index} is out of bounds for axis {axis} with size {extent}")


def _index_array(item: Any) -> Any:
    array: Any
    if isinstance(item, Tracer):
        array, kind = item.copy("K"), dtypes.kind_letter(item._dtype)
    elif isinstance(item, list | tuple) and holds_tracer(item):
        return _index_array(as_array(item))
    else:
        array = known_contents(item)
        if not array.size and not (isinstance(item, np.ndarray) or is_tensor(item)):
            array = array.astype(np.intp)
        kind = array.dtype.kind
    if kind in "biu":
        return array
    if _is_array(item) and not getattr(item, "_is_scalar", False):
        raise IndexError("arrays used as indices must be of integer (or boolean) type")
    raise IndexError(
        "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) and integer or "
        f"boolean arrays are valid indices, not {item!r}"
    )


def _item(item: Any) -> Any:
    if item is None or item is ... or type(item) is int:
        return item
    if isinstance(item, slice):
        if Tracer in (type(item.start), type(item.stop), type(item.step)):
            raise shape_depends_on_data(
                "a slice with traced bounds", "write x[i + np.arange(n)] for x[i : i + n]"
            )
        return item
    if not (_is_array(resolved(item)) or is_tensor(item) or isinstance(item, bool | np.bool)):
        with contextlib.suppress(TypeError):
            return operator.index(item)
    return _index_array(resolved(item))


def _axes_under(item: Any) -> int:
    if item is None or item is ...:
        return 0
    return item.ndim if is_mask(item) else 1


def _check_mask(mask: Any, axis: int, shape: tuple[int, ...]) -> None:
    for place, given in enumerate(mask.shape, axis):
        if given != shape[place] and (given or isinstance(mask, Tracer)):
            raise IndexError(
                f"boolean index did not match indexed array along axis {place}; size of axis is "
                f"{shape[place]} but size of corresponding boolean axis is {given}"
            )


def read(key: Any, shape: tuple[int, ...]) -> Key:
    items = key if isinstance(key, tuple) else (key,)
    spelled: list[Any] = []
    for item in items:
        if type(item) is slice and _BOUNDS.issuperset(
            map(type, bounds := (item.start, item.stop, item.step))
        ):
            spelled.append(bounds)
        elif type(item) is int or item is None or item is ...:
            spelled.append(item)
        else:
            return _read(tuple(map(_item, items)), shape)
    return _read_basic(shape, *spelled)


@functools.lru_cache(maxsize=4096)
def _read_basic(shape: tuple[int, ...], *items: Any) -> Key:
    """A time loop reads the same few keys at every turn. Slices come as tuples, which hash."""
    return _read(tuple([slice(*x) if type(x) is tuple else x for x in items]), shape)


def _read(given: tuple[Any, ...], shape: tuple[int, ...]) -> Key:
    ellipses, indexed = sum(item is ... for item in given), sum(map(_axes_under, given))
    if ellipses > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if indexed > len(shape):
        raise IndexError(
            f"too many indices for array: array is {len(shape)}-dimensional, "
            f"but {indexed} were indexed"
        )
    ranges = list(map(range, shape))
    pattern: list[int] = []
    arrays: dict[int, Any] = {}
    advanced: dict[int, int] = {}  # For each integer or array, the view's axes before it.
    axis = 0
    items: tuple[Any, ...] = given if ellipses else (*given, ...)
    for place, item in enumerate(items):
        count = len(shape) - indexed if item is ... else _axes_under(item)
        if type(item) is int or _is_array(item):
            advanced[place] = len(pattern)
        if type(item) is int:
            check_bounds(item, axis, shape[axis])
            ranges[axis] = range(item % shape[axis], item % shape[axis] + 1)
        elif item is None:
            pattern.append(-1)
        elif is_mask(item):
            _check_mask(item, axis, shape)
            arrays[len(pattern)] = item if count else item[None]
            pattern += range(axis, axis + count) if count else [-1]
        else:
            if isinstance(item, slice):
                ranges[axis] = ranges[axis][item] or range(0)
            elif item is not ...:
                arrays[len(pattern)] = item
            pattern += range(axis, axis + count)
        axis += count
    are_adjacent = advanced and max(advanced) - min(advanced) < len(advanced)
    first = advanced[min(advanced)] if are_adjacent else 0
    is_element = len(pattern) == len(arrays) and not (
        ellipses or any(x.ndim for x in arrays.values())
    )
    return Key(Selection(ranges, pattern), arrays, first, is_element, given)
