"""Rules for the functions that rearrange and make arrays."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from einjit._trace import dtypes, layouts, views
from einjit._trace.recorder import as_ndarray, broadcast, converted, lifted
from einjit._trace.tracer import RULES, Tracer, implements, order_name


def extents(shape: Any) -> tuple[int, ...]:
    is_sequence = isinstance(shape, Sequence) or np.ndim(shape) > 0
    return tuple(map(operator.index, shape if is_sequence else [shape]))


def shell(shape: Sequence[int]) -> Any:
    """An array without memory, on which NumPy works out and checks a result's shape."""
    return np.broadcast_to(False, shape)


RULES[np.shape] = lambda a: a.shape
RULES[np.ndim] = lambda a: a.ndim
RULES[np.size] = lambda a, axis=None: np.size(shell(a.shape), axis)
RULES[np.copy] = lambda a, order="K", subok=False: as_ndarray(a.copy(order))


def _resolved_order(a: Tracer, order: Any) -> str:
    """C, F or K. The layout can make a difference only to an array with two long axes."""
    name = order_name(order, "C")
    if name in "AK" and (a.ndim - a.shape.count(1) < 2 or not a.size):
        return "C"
    if name != "A":
        return name
    footprint = layouts.footprint_of(a)
    return "F" if footprint.is_contiguous("F") and not footprint.is_contiguous("C") else "C"


@implements(np.reshape)
def reshape(
    a: Tracer, shape: Any = None, order: Any = "C", *, newshape: Any = None, copy: Any = None
) -> Tracer:
    wanted = newshape if shape is None else shape
    target = shell(a.shape).reshape(wanted).shape
    if order_name(order, "C") == "K":
        raise ValueError("order 'K' is not permitted for reshaping")
    is_fortran = _resolved_order(a, order) == "F"
    result = views.reshape(transpose(a), target[::-1]) if is_fortran else views.reshape(a, target)
    if copy is not None and not (copy or a._is_scalar or a.size < 2 or result._shares_memory()):
        raise ValueError(f"an array of these strides cannot be reshaped to {target} without a copy")
    result = transpose(result) if is_fortran else result
    return result.copy() if copy else result


@implements(np.ravel)
def _ravel(a: Tracer, order: Any = "C") -> Tracer:
    name = _resolved_order(a, order)
    if name != "C":
        a = transpose(a, None if name == "F" else layouts.footprint_of(a).memory_order())
    return views.reshape(a, (a.size,), needs_contiguous=True)


@implements(np.transpose)
def transpose(a: Tracer, axes: Any = None) -> Tracer:
    order = list(range(a.ndim)[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim))
    if len(order) != a.ndim:
        raise ValueError(f"the axes {axes} do not match an array of {a.ndim} dimensions")
    return views.transposed(a, order)


@implements(np.swapaxes)
def _swapaxes(a: Tracer, axis1: int, axis2: int) -> Tracer:
    order = list(range(a.ndim))
    first, second = normalize_axis_index(axis1, a.ndim), normalize_axis_index(axis2, a.ndim)
    order[first], order[second] = second, first
    return transpose(a, order)


@implements(np.moveaxis)
def moveaxis(a: Tracer, source: Any, destination: Any) -> Tracer:
    moved = normalize_axis_tuple(source, a.ndim, "source")
    places = normalize_axis_tuple(destination, a.ndim, "destination")
    placed = dict(zip(places, moved, strict=True))
    others = (axis for axis in range(a.ndim) if axis not in moved)
    return transpose(a, [placed[n] if n in placed else next(others) for n in range(a.ndim)])


@implements(np.rollaxis)
def _rollaxis(a: Tracer, axis: int, start: int = 0) -> Tracer:
    np.rollaxis(shell(a.shape), axis, start)  # NumPy checks them.
    start += a.ndim * (start < 0)
    return moveaxis(a, axis, start - (axis % a.ndim < start))


RULES[np.matrix_transpose] = RULES[np.linalg.matrix_transpose] = lambda x: _swapaxes(x, -1, -2)
RULES[np.squeeze] = lambda a, axis=None: reshape(a, np.squeeze(shell(a.shape), axis).shape)


@implements(np.expand_dims)
def _expand_dims(a: Tracer, axis: Any) -> Tracer:
    shape = np.expand_dims(shell(a.shape), axis).shape
    return reshape(as_ndarray(a) if a._is_scalar else a, shape)


def _as_tracers(values: Sequence[Any]) -> list[Tracer]:
    """Unlike `lifted`, it leaves a tracer of an outer trace on its own memory."""
    pairs = zip(values, lifted(*values), strict=True)
    return [given if isinstance(given, Tracer) else x for given, x in pairs]


def _at_least(function: Callable[[Any], Any]) -> Callable[..., Any]:
    def rule(*arrays: Any) -> Any:
        results = tuple(
            x if x.ndim and shape == x.shape else reshape(x, shape)
            for x in _as_tracers(arrays)
            for shape in [function(shell(x.shape)).shape]
        )
        return results[0] if len(results) == 1 else results

    return rule


RULES.update({f: _at_least(f) for f in (np.atleast_1d, np.atleast_2d, np.atleast_3d)})


@implements(np.broadcast_to)
def _broadcast_to(array: Tracer, shape: Any, subok: bool = False) -> Tracer:
    target = np.broadcast_to(shell(array.shape), extents(shape)).shape
    view = broadcast(array, target)._as_view(array, lambda base: np.broadcast_to(base, target))
    view._is_scalar = False
    return view


@implements(np.broadcast_arrays)
def _broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Tracer, ...]:
    arrays = _as_tracers(args)
    shape = np.broadcast_shapes(*(x.shape for x in arrays))
    return tuple(
        x if x.shape == shape and not x._is_scalar else _broadcast_to(x, shape) for x in arrays
    )


@implements(np.flip)
def _flip(m: Tracer, axis: Any = None) -> Tracer:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if n in axes else 1) for n in range(m.ndim))]


RULES[np.flipud] = lambda m: _flip(m, 0)
RULES[np.fliplr] = lambda m: _flip(m, 1)


@implements(np.full_like)
def full_like(
    a: Tracer,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Tracer:
    np.empty_like(False, order=order, device=device)  # NumPy checks the two.
    name = a._dtype if dtype is None else dtypes.name_of(dtype)
    target = a.shape if shape is None else shell(extents(shape)).shape
    _, fill = converted((a, fill_value), (a._dtype, name))
    while fill.ndim > len(target) and fill.shape[0] == 1:
        fill = fill[0]
    return as_ndarray(broadcast(fill, target))


RULES[np.zeros_like] = lambda a, *args, **kw: full_like(a, 0, *args, **kw)
RULES[np.empty_like] = lambda prototype, *args, **kw: full_like(prototype, 0, *args, **kw)
RULES[np.ones_like] = lambda a, *args, **kw: full_like(a, 1, *args, **kw)
