"""Shapes and data movement, in every opset and for extents that may be zero."""

import dataclasses
import math
from collections.abc import Sequence

from einjit._onnx.builder import Builder, Extent, Tensor

_ALLOWZERO_OPSET = 14


def _moved(result: Tensor, source: Tensor, shape: Sequence[Extent]) -> Tensor:
    return dataclasses.replace(result, shape=tuple(shape), is_weight=source.is_weight)


def shape_of(b: Builder, x: Tensor) -> Tensor:
    if all(isinstance(extent, int) for extent in x.shape):
        return b.constant(x.shape)
    return b.op("Shape", x, dtype="int64").shaped([x.ndim])


def element(b: Builder, vector: Tensor, index: int) -> Tensor:
    """One element of a vector, as a vector."""
    if vector.constant is not None:
        return b.constant([vector.constant[index]], vector.dtype)
    return b.op("Gather", vector, b.constant([index])).shaped([1])


def extent_of(b: Builder, x: Tensor, axis: int) -> Tensor:
    """A vector of one element."""
    if isinstance(x.shape[axis], int):
        return b.constant([x.shape[axis]])
    return element(b, shape_of(b, x), axis)


def size_of(b: Builder, x: Tensor, axes: Sequence[int]) -> Tensor:
    return b.fold("Mul", [extent_of(b, x, axis) for axis in axes]) if axes else b.constant([1])


def join(b: Builder, extents: Sequence[Tensor]) -> Tensor:
    if len(extents) <= 1:
        return extents[0] if extents else b.constant([])
    return b.op("Concat", *extents, axis=0)


def transpose(b: Builder, x: Tensor, order: Sequence[int]) -> Tensor:
    if list(order) == sorted(order):
        return x
    return _moved(b.op("Transpose", x, perm=list(order)), x, [x.shape[axis] for axis in order])


def squeeze(b: Builder, x: Tensor, axes: Sequence[int]) -> Tensor:
    if not axes:
        return x
    shape = [extent for axis, extent in enumerate(x.shape) if axis not in axes]
    if x.constant is not None:
        return b.constant(x.constant.squeeze(tuple(axes)), x.dtype)
    return _moved(b.over_axes("Squeeze", x, sorted(axes)), x, shape)


def unsqueeze(b: Builder, x: Tensor, axes: Sequence[int]) -> Tensor:
    """`axes` are places in the result."""
    if not axes:
        return x
    shape = list(x.shape)
    for axis in sorted(axes):
        shape.insert(axis, 1)
    if x.constant is not None:
        return b.constant(x.constant.reshape(shape), x.dtype)  # type: ignore[arg-type]
    return _moved(b.over_axes("Unsqueeze", x, sorted(axes)), x, shape)


def flatten(b: Builder, x: Tensor) -> Tensor:
    return b.op("Reshape", x, b.constant([-1])).shaped([None])


def reshape(b: Builder, x: Tensor, target: Tensor, shape: Sequence[Extent]) -> Tensor:
    """`shape` is what is known of the result."""
    if target.constant is not None and target.constant.all():
        return _moved(b.op("Reshape", x, target), x, shape)
    if 0 in shape:  # Hides the target from ONNX Runtime, which would put a -1 beside the 0.
        target = b.op("Max", target, -1)
    if b.opset >= _ALLOWZERO_OPSET:
        return _moved(b.op("Reshape", x, target, allowzero=1), x, shape)
    # Here a 0 in the target copies the input's extent, so an empty input is made 0 on every axis.
    column = unsqueeze(b, flatten(b, x), range(1, len(shape)))
    one_or_zero = b.op("Min", b.op("Size", x, dtype="int64"), [1] * len(shape))
    return _moved(b.op("Reshape", b.op("Expand", column, one_or_zero), target), x, shape)


def expand(b: Builder, x: Tensor, target: Tensor, shape: Sequence[Extent]) -> Tensor:
    """`shape` is what is known of the result."""
    # ONNX Runtime drops an Expand from 1 to a constant 0 as if it did nothing.
    if emptied := [axis for axis in range(-x.ndim, 0) if shape[axis] == 0 != x.shape[axis]]:
        zeros = b.constant([0] * len(emptied))
        x = b.op("Slice", x, zeros, zeros, b.constant(emptied))
    return b.op("Expand", x, target).shaped(shape)


def merge(b: Builder, x: Tensor, counts: Sequence[int]) -> Tensor:
    """Makes one axis of each run of `counts[i]` axes. A run of none gives an extent of 1."""
    if max(counts) <= 1:
        return unsqueeze(b, x, [axis for axis, count in enumerate(counts) if count == 0])
    runs = [range(sum(counts[:i]), sum(counts[: i + 1])) for i in range(len(counts))]
    shape = [_product([x.shape[axis] for axis in run]) for run in runs]
    if len(counts) == 2:
        return _moved(b.op("Flatten", x, axis=counts[0]), x, shape)
    return reshape(b, x, join(b, [size_of(b, x, run) for run in runs]), shape)


def _product(extents: Sequence[Extent]) -> Extent:
    known = [extent for extent in extents if isinstance(extent, int)]
    if len(known) == len(extents):
        return math.prod(known)
    return extents[0] if len(extents) == 1 else None


def indices(b: Builder, count: Tensor) -> Tensor:
    """0, 1, ... up to the one element of `count`."""
    return b.op("Range", 0, squeeze(b, count.shaped([1]), [0]), 1).shaped([None])


def diagonal(
    b: Builder, x: Tensor, axes: Sequence[int], offset: int = 0, strict: bool = False
) -> Tensor:
    """The diagonal as the first axis. With `strict`, unequal extents index out of range."""
    others = [axis for axis in range(x.ndim) if axis not in axes]
    starts = [max(-offset, 0), *[max(offset, 0)] * (len(axes) - 1)]
    lengths = [extent_of(b, x, axis) for axis in axes]
    if offset:
        lengths = [
            b.op("Sub", length, start) for length, start in zip(lengths, starts, strict=True)
        ]
    count = b.fold("Max" if strict else "Min", lengths)
    places = b.op("Add", unsqueeze(b, indices(b, count), [1]), starts)
    gathered = b.op("GatherND", transpose(b, x, [*axes, *others]), places)
    length: Extent = None if count.constant is None else max(int(count.constant[0]), 0)
    if strict:
        extents = [x.shape[axis] for axis in axes]
        length = next((extent for extent in extents if isinstance(extent, int)), extents[0])
    return _moved(gathered, x, [length, *(x.shape[axis] for axis in others)])
