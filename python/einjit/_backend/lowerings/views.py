"""Views: other ways to index the same elements."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from einjit import ops
from einjit._backend.lowerings.indexing import put, take
from einjit._backend.strides import axis_order
from einjit._backend.table import aten, lowers, prims
from einjit._backend.values import Emitter, Unsupported, Value, is_known
from einjit._torch_private import statically_known_true


def _lowers_view(*operators: Any) -> Any:
    """Also lowers the forms that copy, as `permute_copy`."""
    names = (f"{x.__name__}.".split(".")[:2] for x in operators)
    packets = ((getattr(aten, f"{name}_copy", None), overload) for name, overload in names)
    copies = [getattr(x, overload) if overload else x for x, overload in packets if x is not None]
    return lowers(*operators, *copies)


@_lowers_view(aten.alias, aten.detach, aten.lift, aten.lift_fresh, prims.view_of)
def same(g: Emitter, x: Value) -> Value:
    return x


@_lowers_view(aten.view.default, aten._unsafe_view, aten._reshape_alias, aten.squeeze)
@lowers(prims.reshape, prims.squeeze, prims.split_dim, prims.collapse, prims.collapse_view)
def reshape(g: Emitter, x: Value, *_how: Any) -> Value:
    return x.reshape(g.result.shape)


@_lowers_view(aten.unsqueeze)
def unsqueeze(g: Emitter, x: Value, dim: int) -> Value:
    return x.unsqueeze([dim])


@_lowers_view(aten.expand)
def expand(g: Emitter, x: Value, _shape: Any, *, implicit: bool = False) -> Value:
    return x.expand(g.result.shape)


@lowers(prims.broadcast_in_dim)
def broadcast_in_dim(g: Emitter, x: Value, shape: Sequence[Any], dims: Sequence[int]) -> Value:
    return x.unsqueeze(dim for dim in range(len(shape)) if dim not in dims).expand(shape)


@_lowers_view(aten.permute)
@lowers(prims.transpose)
def permute(g: Emitter, x: Value, dims: Sequence[int]) -> Value:
    return x.permute(dims)


@_lowers_view(aten.transpose.int, aten.t)
def transpose(g: Emitter, x: Value, first: int = 0, second: int = -1) -> Value:
    return x.transpose(first, second)


@_lowers_view(aten.slice.Tensor)
def slice_(
    g: Emitter, x: Value, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1
) -> Value:
    return x.slice(dim, start, end, step)


@_lowers_view(aten.select.int)
def select(g: Emitter, x: Value, dim: int, index: Any) -> Value:
    item = (dim % x.ndim, False, False, False, True)
    return g.emit(ops.Subtensor, ((item,),), x, g.scalar(index, torch.int64))


@_lowers_view(
    aten.split.Tensor, aten.split_with_sizes, aten.unsafe_split, aten.unsafe_split_with_sizes
)
def split(g: Emitter, x: Value, _sizes: Any, dim: int = 0) -> list[Value]:
    pieces, start = [], 0
    for example in g.result:
        end = start + example.shape[dim]
        pieces.append(x.slice(dim, start, end))
        start = end
    return pieces


@_lowers_view(aten.unbind.int)
def unbind(g: Emitter, x: Value, dim: int = 0) -> list[Value]:
    return [select(g, x, dim, index) for index in range(len(g.result))]


@_lowers_view(aten.view.dtype, prims.view_of_dtype)
def reinterpret(g: Emitter, x: Value, dtype: torch.dtype) -> Value:
    """A cast between integers of one width keeps their bits."""
    are_integers = not any(
        each.is_floating_point or each.is_complex or each == torch.bool for each in (x.dtype, dtype)
    )
    if dtype != x.dtype and not (are_integers and dtype.itemsize == x.dtype.itemsize):
        raise Unsupported("it reads the bits of one dtype as another")
    return x


@_lowers_view(aten.diagonal.default)
def diagonal(g: Emitter, x: Value, offset: int = 0, first: int = 0, second: int = 1) -> Value:
    lines = g.emit(ops.Diagonal, ((first % x.ndim, second % x.ndim), int(offset)), x)
    return lines.permute([*range(1, lines.ndim), 0])


@_lowers_view(aten.unfold)
def unfold(g: Emitter, x: Value, dim: int, size: Any, step: Any) -> Value:
    if x.ndim == 0:
        return x.unsqueeze([0])
    windows = g.apply(ops.SlidingWindow([int(size)], int(step)), x.transpose(dim, -1))
    return windows.transpose(dim % x.ndim, -2)


def _memory_order(example: Any) -> list[int] | None:
    """The dims from the outermost, if the tensor fills its memory."""
    order, stride = axis_order(example), 1
    for dim in reversed(order):
        if not (is_known(example.shape[dim], 1) or is_known(example.stride(dim), stride)):
            return None
        stride = stride * example.shape[dim]
    return order


def _memory_of(x: Value) -> tuple[Value, list[int]]:
    if (order := _memory_order(x.example)) is None:
        raise Unsupported("its argument has gaps or overlaps")
    return x.permute(order).reshape([-1]), order


def _from_memory(flat: Value, shape: Sequence[Any], order: list[int]) -> Value:
    return flat.reshape([shape[dim] for dim in order]).permute(map(order.index, range(len(order))))


def _addresses(x: Value, shape: Sequence[Any], strides: Sequence[Any], offset: Any) -> Value:
    """A given offset counts from the start of the storage, and no guard watches where that is."""
    last = sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))
    if offset is not None or not statically_known_true(last < math.prod(x.shape)):
        raise Unsupported("it may reach outside its argument")
    steps = (x.g.iota(shape, dim) * stride for dim, stride in enumerate(strides))
    return sum(steps, x.g.scalar(0, torch.int64))


@lowers(aten.as_strided)
def as_strided(g: Emitter, x: Value, shape: Any, strides: Any, offset: Any = None) -> Value:
    order = _memory_order(g.result)
    if order is not None and offset is None and is_known(g.result.numel(), math.prod(x.shape)):
        return _from_memory(_memory_of(x)[0], shape, order)
    return as_strided_copy(g, x, shape, strides, offset)


@lowers(aten.as_strided_copy)
def as_strided_copy(g: Emitter, x: Value, shape: Any, strides: Any, offset: Any = None) -> Value:
    return take(_memory_of(x)[0], {0: _addresses(x, shape, strides, offset)})


@lowers(aten.as_strided_scatter)
def as_strided_scatter(
    g: Emitter, x: Value, part: Value, shape: Any, strides: Any, offset: Any = None
) -> Value:
    flat, order = _memory_of(x)
    return _from_memory(put(flat, {0: _addresses(x, shape, strides, offset)}, part), x.shape, order)
