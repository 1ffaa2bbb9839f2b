"""Pooling, and other work on an image's windows."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from einjit import ops
from einjit._backend.lowerings.indexing import put, take
from einjit._backend.lowerings.pointwise import is_exact
from einjit._backend.lowerings.windows import per_axis
from einjit._backend.table import aten, lowers
from einjit._backend.values import Emitter, Unsupported, Value, is_known
from einjit._torch_private import suggest_memory_format


def _windows(x: Value, geometry: Sequence[list[int]], counts: Sequence[Any]) -> Value:
    """So many windows on each axis, padded with zeros. The last may hang over the end."""
    window, stride, padding, dilation = geometry
    sides = [(side, side + step - 1) for side, step in zip(padding, stride, strict=True)]
    windows = x.g.apply(ops.SlidingWindow(window, stride, sides, dilation), x)
    for dim, count in enumerate(counts, x.ndim - len(counts)):
        windows = windows.slice(dim, None, count)
    return windows


def _numbered(g: Emitter, extents: Sequence[Any]) -> Value:
    """Each pixel's place in the flat image, from 1, so that padding has 0."""
    return (g.iota([math.prod(extents)]) + 1).reshape(extents)


def _place_of(largest: Value, windows: Value, numbers: Value) -> Value:
    """In each window, the last NaN, or else the first of the largest."""
    g, dims = largest.g, range(largest.ndim, windows.ndim)
    is_largest = windows.eq(largest.unsqueeze(dims)) & (numbers > 0)
    scores = g.where(is_largest, -numbers, -(2**62))
    if not is_exact(windows):
        scores = g.where(windows.is_nan(), numbers, scores)
    return abs(scores.reduce("max", dims, keepdim=False)) - 1


def pooling_op(mode: str, geometry: Sequence[list[int]], ceil_mode: bool) -> ops.Pooling:
    window, stride, padding, dilation = geometry
    return ops.Pooling(mode, window, stride, padding, dilation, ceil_mode)


def max_pool(
    count: int,
    g: Emitter,
    x: Value,
    window: Sequence[Any],
    stride: Sequence[Any] = (),
    padding: Sequence[Any] = (0,),
    dilation: Sequence[Any] = (1,),
    ceil_mode: bool = False,
) -> tuple[Value, Value | None]:
    geometry = [per_axis(each, count) for each in (window, stride or window, padding, dilation)]
    largest = g.apply(pooling_op("max", geometry, ceil_mode), x)
    if 1 not in g.used:
        return largest, None
    counts, numbers = g.result[0].shape[-count:], _numbered(g, x.shape[-count:])
    return largest, _place_of(largest, *(_windows(y, geometry, counts) for y in (x, numbers)))


def avg_pool(
    count: int,
    g: Emitter,
    x: Value,
    window: Sequence[Any],
    stride: Sequence[Any] = (),
    padding: Sequence[Any] = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor: int | None = None,
) -> Value:
    geometry = [per_axis(each, count) for each in (window, stride or window, padding, (1,))]
    if is_exact(x):
        raise Unsupported("it averages integers")
    if divisor is None:
        mode = "average" if count_include_pad else "average_count_exclude_padding"
        return g.apply(pooling_op(mode, geometry, ceil_mode), x.widened())
    windows = _windows(x.widened(), geometry, g.result.shape[-count:])
    return windows.reduce("sum", range(-count, 0), keepdim=False) / divisor


def _adaptive_bounds(g: Emitter, extent: Any, count: Any) -> tuple[Value, Value]:
    """For each window on an axis: the places of its elements and some more, and its end."""
    window = g.positions(count, -2)
    widest = (extent + count - 1) // count + 1
    return window * extent // count + g.iota([widest]), ((window + 1) * extent + count - 1) // count


@lowers(aten._adaptive_avg_pool2d, aten._adaptive_avg_pool3d)
def adaptive_avg_pool(g: Emitter, x: Value, counts: Sequence[Any]) -> Value:
    first = x.ndim - len(counts)
    axes = list(zip(x.shape[first:], counts, strict=True))
    if all(is_known(extent % count, 0) for extent, count in axes):
        split = [n for extent, count in axes for n in (count, extent // count)]
        blocks = x.widened().reshape([*x.shape[:first], *split])
        return blocks.reduce("mean", range(first + 1, blocks.ndim, 2), keepdim=False)
    x = x.widened()
    for dim, (extent, count) in enumerate(axes, first):
        places, end = _adaptive_bounds(g, extent, count)
        is_inside = (places < end).unsqueeze(range(2, x.ndim - dim + 1))
        windows = take(x, {dim: g.pointwise("min", places, end - 1)})
        sizes = is_inside.to(x.dtype).reduce("sum", [1], keepdim=False)
        x = g.where(is_inside, windows, 0).reduce("sum", [dim + 1], keepdim=False) / sizes
    return x


@lowers(aten.adaptive_max_pool2d, aten.adaptive_max_pool3d)
def adaptive_max_pool(g: Emitter, x: Value, counts: Sequence[Any]) -> tuple[Value, Value]:
    """A short window repeats its last element."""
    rank, extents = len(counts), x.shape[-len(counts) :]
    indices = {}
    for axis, (extent, count) in enumerate(zip(extents, counts, strict=True)):
        places, end = _adaptive_bounds(g, extent, count)
        others = (dim for dim in range(2 * rank) if dim % rank != axis)
        indices[axis - rank] = g.pointwise("min", places, end - 1).unsqueeze(others)
    windows = take(x, indices)
    largest = windows.reduce("max", range(-rank, 0), keepdim=False)
    return largest, _place_of(largest, windows, take(_numbered(g, extents), indices))


def _unpooled(g: Emitter, x: Value, places: Value, rank: int, mode: str) -> Value:
    shape = g.result.shape
    planes = math.prod(shape[:-rank])
    zeros = g.full([planes, math.prod(shape[-rank:])], 0, x.dtype)
    indices = {0: g.positions(planes, -2), 1: places.reshape([planes, -1])}
    return put(zeros, indices, x.reshape([planes, -1]), mode).reshape(shape)


@lowers(aten.max_unpool2d, aten.max_unpool3d)
def max_unpool(g: Emitter, x: Value, places: Value, extents: Sequence[Any], *_how: Any) -> Value:
    if len(extents) == 2 and suggest_memory_format(x.example) != suggest_memory_format(g.result):
        raise Unsupported("PyTorch traces it with other strides than eager gives")
    return _unpooled(g, x, places, len(extents), "set")


def max_pool_gradient(rank: int, g: Emitter, grad: Value, *args: Any) -> Value:
    """The last argument has the places of the maxima."""
    return _unpooled(g, grad.widened(), args[-1], rank, "add")


@lowers(aten.im2col)
def im2col(g: Emitter, x: Value, window: Any, dilation: Any, padding: Any, stride: Any) -> Value:
    geometry = [per_axis(each, 2) for each in (window, stride, padding, dilation)]
    windows = g.apply(ops.SlidingWindow(*geometry), x)
    return windows.permute([*range(x.ndim - 2), -2, -1, -4, -3]).reshape(g.result.shape)


@lowers(aten.col2im)
def col2im(
    g: Emitter, x: Value, extents: Any, window: Any, dilation: Any, padding: Any, stride: Any
) -> Value:
    geometry = [per_axis(each, 2) for each in (window, stride, padding, dilation)]
    counts = [
        (n + 2 * side - gap * (size - 1) - 1) // step + 1
        for n, size, step, side, gap in zip(extents, *geometry, strict=True)
    ]
    windows = x.widened().reshape([*g.result.shape[:-2], *geometry[0], *counts])
    windows = windows.permute([*range(x.ndim - 1), -2, -1, -4, -3])
    return g.apply(ops.SlidingWindowTranspose(*geometry), windows, g.extents(g.result.shape))


@lowers(aten.unfold_backward)
def fold(g: Emitter, windows: Value, shape: Sequence[Any], dim: int, size: int, step: int) -> Value:
    if not shape:
        return windows.reduce("sum", [0], keepdim=False)
    dim, extents = dim % len(shape), list(shape)
    extents[dim], extents[-1] = extents[-1], extents[dim]
    op = ops.SlidingWindowTranspose([int(size)], int(step))
    return g.apply(op, windows.widened().transpose(dim, -2), g.extents(extents)).transpose(dim, -1)


for _count in (2, 3):
    lowers(getattr(aten, f"max_pool{_count}d_with_indices"))(functools.partial(max_pool, _count))
    lowers(getattr(aten, f"avg_pool{_count}d"))(functools.partial(avg_pool, _count))
    for _name in (f"max_pool{_count}d_with_indices", f"adaptive_max_pool{_count}d"):
        lowers(getattr(aten, f"{_name}_backward"))(functools.partial(max_pool_gradient, _count))
