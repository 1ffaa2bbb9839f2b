"""Rules for the functions that write to their first argument, and for those built on writes."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from einjit._trace import dtypes, views
from einjit._trace.errors import refused, shape_depends_on_data
from einjit._trace.recorder import as_array, cast, holds_tracer, kind_of, lifted
from einjit._trace.rules.diagonals import compare_with_diagonal
from einjit._trace.rules.indexing import as_contents
from einjit._trace.rules.shaping import shell
from einjit._trace.rules.taking import array_to_write
from einjit._trace.tracer import RULES, Tracer, implements


@implements(np.copyto)
def _copyto(dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    x, kind = array_to_write(dst, "copyto"), kind_of(src)
    source = kind if isinstance(kind, str) else dtypes.promote([x._dtype, kind])
    dtypes.check_cast(source, x._dtype, casting, "copyto")
    contents = as_contents(x, src)
    x[...] = contents if where is True else np.where(where, contents, x)


def _mask_for(x: Tracer, mask: Any, action: str) -> Any:
    (given,) = lifted(mask, x)[:1]
    if given.size != x.size:
        raise ValueError(f"{action}: mask and data must be the same size")
    return cast(given, "bool").reshape(x.shape)


@implements(np.putmask)
def _putmask(a: Any, mask: Any, values: Any) -> None:
    x = array_to_write(a, "putmask")
    if (contents := as_contents(x, values)).size:
        x[...] = np.where(_mask_for(x, mask, "putmask"), np.resize(contents, x.shape), x)


@implements(np.place)
def _place(arr: Any, mask: Any, vals: Any) -> None:
    x = array_to_write(arr, "place")
    chosen, contents = _mask_for(x, mask, "place"), as_contents(x, vals).ravel()
    if not contents.size:
        raise ValueError("Cannot insert from an empty array!")
    turns = (chosen.cumsum().reshape(x.shape) - 1) % contents.size
    x[...] = np.where(chosen, contents[turns], x)


@implements(np.fill_diagonal)
def _fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    x = array_to_write(a, "fill_diagonal")
    if x.ndim < 2 or (x.ndim > 2 and len(set(x.shape)) > 1):
        raise ValueError(f"an array of shape {x.shape} has no main diagonal")
    contents = as_contents(x, val)
    if x.ndim == 2 and contents.size == 1 and not wrap:  # This form fuses with its neighbours.
        on_diagonal = compare_with_diagonal(x._recorder, x.shape, 0, np.equal)
        x[...] = np.where(on_diagonal, contents.reshape(()), x)
    else:
        step = 1 + sum(np.cumprod(x.shape[:0:-1]).tolist())
        end = x.shape[1] ** 2 if x.ndim == 2 and not wrap else x.size
        x.put(np.arange(0, min(end, x.size), step), contents)


@implements(np.resize)
def _resize(a: Any, new_shape: Any) -> Any:
    target = shell(np.atleast_1d(new_shape).astype(int, copy=False).tolist())
    if not a.size:
        return np.zeros_like(a, shape=target.shape)
    return np.tile(a.ravel(), -(-target.size // a.size))[: target.size].reshape(target.shape)


@implements(np.insert)
def _insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    if holds_tracer([obj]):
        raise shape_depends_on_data("numpy.insert at traced places", "use np.where on an index")
    (x,) = lifted(arr)
    x = x.ravel() if axis is None else x
    axis = normalize_axis_index(axis or 0, x.ndim)
    contents: Any = as_contents(x, values)
    contents = contents[(*[None] * (x.ndim - contents.ndim), ...)]
    if not isinstance(obj, slice) and not np.ndim(obj):
        contents = np.moveaxis(contents, 0, axis)
    extent, places = x.shape[axis], np.insert(np.zeros(x.shape[axis], bool), obj, True).sum()
    count = contents.shape[axis] if places == 1 else places
    order = np.insert(np.arange(extent), obj, extent + np.arange(count))
    added: Any = np.broadcast_to(contents, (*x.shape[:axis], count, *x.shape[axis + 1 :]))
    return np.take(np.concatenate([x, added], axis), order, axis)


@implements(np.piecewise)
def _piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **keywords: Any) -> Any:
    (x,) = lifted(x)
    is_one = not isinstance(condlist, list | tuple) and np.ndim(condlist) <= x.ndim
    conditions: list[Any] = [cast(c, "bool") for c in lifted(*([condlist] if is_one else condlist))]
    if len(funclist) == len(conditions) + 1:
        conditions.append(~np.stack(conditions).any(0))
    if len(funclist) != len(conditions):
        raise ValueError(f"piecewise has {len(condlist)} conditions, but {len(funclist)} functions")
    result = np.zeros_like(x)
    for condition, piece in zip(conditions, funclist, strict=True):
        result[condition] = piece(x[condition], *args, **keywords) if callable(piece) else piece
    return result


@implements(np.apply_along_axis)
def _apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **keywords: Any) -> Any:
    axis = normalize_axis_index(axis, arr.ndim)
    lines = np.moveaxis(arr, axis, -1)
    results = [as_array(func1d(lines[n], *args, **keywords)) for n in np.ndindex(lines.shape[:-1])]
    if not results:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    rank, joined = results[0].ndim, np.stack(lifted(*results)).astype(results[0].dtype)
    joined = joined.reshape(lines.shape[:-1] + results[0].shape)
    return np.moveaxis(joined, range(-rank, 0), range(axis, axis + rank))


@implements(np.apply_over_axes)
def _apply_over_axes(func: Any, a: Any, axes: Any) -> Any:
    for axis in np.atleast_1d(axes).tolist():
        result = func(a, axis % a.ndim)
        a = result if result.ndim == a.ndim else np.expand_dims(result, axis)
    return a


class _Flat:
    """An array's `flat`, to index or to loop over."""

    def __init__(self, array: Tracer) -> None:
        self._array = array

    def __len__(self) -> int:
        return self._array.size

    def __iter__(self) -> Any:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        return self.copy()[key].copy()

    def __setitem__(self, key: Any, value: Any) -> None:
        flat = self.copy()
        contents: Any = as_contents(self._array, value)
        if contents.size > 1:  # Here NumPy repeats the values, and does not broadcast them.
            contents = np.resize(contents, flat[key].shape)
        if contents.size:
            flat[key] = contents if contents.size > 1 else contents.reshape(())
            views.assign(self._array, views.reshaped(flat, self._array.shape))

    def __array__(self, *args: Any, **keywords: Any) -> Any:
        raise refused("einjit cannot trace `flat` as an array; write .ravel()")

    def copy(self) -> Any:
        return self._array.flatten()


RULES[np.flatiter] = _Flat
