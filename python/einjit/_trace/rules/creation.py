"""Rules for the functions that make arrays out of traced values."""

import enum
import operator
from typing import Any

import numpy as np

from einjit._trace import dtypes
from einjit._trace.errors import unsupported
from einjit._trace.recorder import (
    as_ndarray,
    broadcast,
    cast,
    converted,
    holds_tracer,
    iota,
    kind_of,
    lifted,
    promoted,
)
from einjit._trace.rules.shaping import full_like, shell
from einjit._trace.tracer import RULES, Tracer, implements, order_name
from einjit._trace.views import reshaped


@implements(np.array)
def _array(
    object: Any,
    dtype: Any = None,
    *,
    copy: Any = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
    device: Any = None,
) -> Any:
    """Through `like=`, it also makes a captured table something that a tracer can index."""
    if isinstance(copy, enum.Enum):  # NumPy's own modes, which SciPy passes.
        copy = {"ALWAYS": True, "NEVER": False}.get(copy.name)
    is_array = type(object) is Tracer and not object._is_scalar
    if is_array:
        x = object
    else:
        given = object if dtype is None or holds_tracer([object]) else np.array(object, dtype)
        x = as_ndarray(lifted(given)[0])
    result = x.astype(x._dtype if dtype is None else dtype, order, copy=bool(copy))
    if copy is False and not (is_array and result is x):
        raise ValueError("unable to avoid a copy while creating an array as requested")
    return result if x.ndim >= ndmin else result[(*[None] * (ndmin - x.ndim), ...)]


@implements(np.asarray, np.asanyarray)
def _asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None, **kw: Any) -> Any:
    return _array(a, dtype, copy=copy, order=order, **kw)


@implements(np.require)
def _require(a: Any, dtype: Any = None, requirements: Any = None) -> Any:
    np.require(0, None, requirements)  # NumPy checks them.
    wanted = {name[0].upper() for name in requirements or ()}
    order = next((x for x in "CF" if x in wanted), None)
    owns = "O" in wanted and getattr(a, "_view", None) is not None
    return _array(a, dtype, copy=owns or None, order=order)


@implements(np.full)
def _full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C", **keywords: Any) -> Any:
    (fill,) = lifted(fill_value)
    result = full_like(fill, fill, dtype, shape=shape, **keywords)
    return result.copy(order) if order_name(order, "C") == "F" else result


def _in_order(order: str) -> Any:
    return lambda a, dtype=None: _array(a, dtype, copy=None, order=order, ndmin=1)


def _through_like(function: Any) -> Any:
    return lambda *args, **keywords: as_ndarray(lifted(function(*args, **keywords))[0])


RULES[np.ascontiguousarray], RULES[np.asfortranarray] = _in_order("C"), _in_order("F")
RULES[np.isscalar] = lambda element: type(element) is Tracer and element._is_scalar
RULES.update(
    {
        function: _through_like(np.zeros if function is np.empty else function)
        for function in (np.zeros, np.ones, np.empty, np.eye, np.identity, np.tri, np.arange)
    }
)


@implements(np.linspace)
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    np.linspace(0, 1, min(count := operator.index(num), 1), device=device)  # NumPy checks them.
    name = dtypes.promote([kind_of(start), kind_of(stop), float])
    low, high = converted((start, stop), (name, name))
    span, intervals = high - low, count - bool(endpoint)
    step = span / intervals if intervals > 0 else np.nan
    places: Any = iota(span._recorder, (count, *span.shape), 0)
    points = cast(places, name) * (step if intervals > 0 else span) + low
    if endpoint and count > 1:
        points = np.where(places == count - 1, high, points)
    points = np.moveaxis(points, 0, axis)
    if dtype is not None:
        points = (np.floor(points) if np.issubdtype(dtype, np.integer) else points).astype(dtype)
    return (points, step) if retstep else points


@implements(np.logspace)
def _logspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    if np.ndim(base):
        start, stop, base = np.broadcast_arrays(*lifted(start, stop, base))
    powers = np.moveaxis(base ** linspace(start, stop, num, endpoint), 0, axis)
    return powers if dtype is None else powers.astype(dtype)


@implements(np.geomspace)
def _geomspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0
) -> Any:
    ends = lifted(start, stop)
    name = dtypes.promote([*(x._dtype for x in ends), dtypes.name_of(dtype or float)])
    name = name if dtypes.is_inexact(name) else "float64"
    low, high = np.broadcast_arrays(*(cast(x, name) for x in ends))
    sign = np.sign(low)
    points = sign * _logspace(np.log10(low / sign), np.log10(high / sign), num, endpoint)
    points[:1] = low
    if endpoint and num > 1:
        points[-1] = high
    return np.moveaxis(points, 0, axis).astype(dtype or name)


@implements(np.meshgrid)
def _meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: Any = "xy") -> Any:
    lines = lifted(*xi)
    shapes = np.meshgrid(*(shell([x.size]) for x in lines), sparse=True, indexing=indexing)
    grids = [reshaped(x, grid.shape) for x, grid in zip(lines, shapes, strict=True)]
    whole = np.broadcast_shapes(*(x.shape for x in grids))
    return tuple(x if sparse else broadcast(x, whole).copy() for x in grids)


def _pieces(key: Any, name: str) -> list[Any]:
    items = key if type(key) is tuple else (key,)
    if isinstance(items[0], str):
        raise unsupported(f"numpy.{name} with a string that says how to join")
    return promoted(*(np.r_[x] if type(x) is slice else x for x in items))


RULES[np.r_] = lambda key: np.concatenate([np.atleast_1d(x) for x in _pieces(key, "r_")])
RULES[np.c_] = lambda key: np.concatenate(
    [x if x.ndim > 1 else reshaped(x, (x.size, 1)) for x in _pieces(key, "c_")], -1
)


@implements(np.block)
def _block(arrays: Any) -> Any:
    def outline(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(map(outline, value))
        return np.empty((0,) * np.ndim(value) or (), bool)

    def depth_of(value: Any) -> int:
        return 1 + depth_of(value[0]) if type(value) is list and value else 0

    def rank_of(value: Any) -> int:
        return max(map(rank_of, value), default=0) if type(value) is list else np.ndim(value)

    def joined(value: Any, depth: int) -> Any:
        if depth != depth_of(value) or type(value) is tuple or (type(value) is list and not value):
            np.block(outline(arrays))  # NumPy says what is wrong.
        if depth:
            return np.concatenate([joined(item, depth - 1) for item in value], -depth)
        (x,) = lifted(value)
        return as_ndarray(reshaped(x, (1,) * (rank - x.ndim) + x.shape))

    rank = max(depth_of(arrays), rank_of(arrays))
    return joined(arrays, depth_of(arrays))
