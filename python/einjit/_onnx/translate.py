"""One rule for each of einjit's ops."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from einjit import _core, ops
from einjit._onnx import arithmetic, indexing, layout, order, pointwise, windows
from einjit._onnx.arithmetic import carrier, widen
from einjit._onnx.builder import Builder, Tensor
from einjit._onnx.einsum import einsum
from einjit._onnx.node import Node, Rule

_INT64 = np.iinfo(np.int64)


def convert(b: Builder, x: Tensor, dtype: str) -> Tensor:
    """Rounds to `dtype`, and gives the result in its carrier."""
    return b.cast(b.cast(x, dtype), carrier(dtype))


def refuse_complex(dtype: str) -> None:
    if dtype.startswith("complex"):
        raise TypeError(f"ONNX has no arithmetic on {dtype}; export real and imaginary parts apart")


def einsum_in(
    b: Builder, dtype: str, equation: str, tensors: Sequence[Tensor], use_matmul: bool = True
) -> Tensor:
    """An einsum of any real dtype, as its carrier."""
    # A count of true products could wrap to zero in an integer.
    operands = [
        b.cast(x, "float32") if dtype == "bool" else widen(b, b.cast(x, carrier(dtype)))
        for x in tensors
    ]
    return b.cast(einsum(b, equation, operands, use_matmul), carrier(dtype))


def _vector(b: Builder, x: Tensor) -> Tensor:
    """A shape or an index as ONNX takes it."""
    return b.cast(x if x.ndim else layout.unsqueeze(b, x, [0]), "int64")


def _target_extents(b: Builder, target: Tensor, node: Node) -> list[Tensor]:
    return [
        layout.element(b, _vector(b, target), axis) if extent is None else b.constant([extent])
        for axis, extent in enumerate(node.info.shape)
    ]


def _convert(b: Builder, node: Node) -> Tensor:
    return convert(b, node.args[0], node.info.dtype)


def _get_var_shape(b: Builder, node: Node) -> Tensor:
    (x,) = node.args
    axis = node.op.axis
    return layout.shape_of(b, x) if axis is None else layout.extent_of(b, x, axis % x.ndim)


def _split_reduced_axes(b: Builder, node: Node) -> tuple[Tensor, list[int]]:
    """The input and its axes to reduce, for the form that reduces to a shape.

    An axis that is reduced or not as the sizes fall is split in two, of which the second is.
    """
    x, target = node.args
    leading = x.ndim - len(node.info.shape)
    axes = list(range(leading))
    extents = [layout.extent_of(b, x, axis) for axis in axes]
    for axis, wanted in enumerate(_target_extents(b, target, node), leading):
        extent = layout.extent_of(b, x, axis)
        if wanted.constant is None:
            extents.append(wanted)
            extent = b.op("Where", b.op("Equal", wanted, 1), extent, 1)
        if wanted.constant is None or wanted.constant[0] == 1:
            axes.append(len(extents))
        extents.append(extent)
    if len(extents) > x.ndim:
        x = layout.reshape(b, x, layout.join(b, extents), [None] * len(extents))
    return x, axes


def _reduced(b: Builder, mode: str, x: Tensor, axes: Sequence[int]) -> Tensor:
    if mode in ("max", "min"):
        return arithmetic.extreme(b, f"Reduce{mode.capitalize()}", x, axes)
    x = widen(b, x)
    if mode == "product":
        return arithmetic.reduce(b, "ReduceProd", x, axes)
    terms = b.op("Mul", x, x).shaped(x.shape) if mode == "sum_sqr" else x
    total = arithmetic.reduce(b, "ReduceSum", terms, axes)
    if mode != "mean":
        return total
    count = layout.squeeze(b, layout.size_of(b, x, axes).shaped([1]), [0])
    return b.op("Div", total, b.cast(count, x.dtype))


def _reduce(b: Builder, node: Node) -> Tensor:
    if node.op.axis is None:
        x, axes = _split_reduced_axes(b, node)
        kept = [axis for axis, extent in enumerate(node.info.shape) if extent == 1]
    else:
        x = node.args[0]
        kept = axes = [node.op.axis % x.ndim]
    result = _reduced(b, node.op.mode, b.cast(x, node.dtype), axes)
    return layout.unsqueeze(b, result.shaped([None] * (x.ndim - len(axes))), kept)


def _shuffled(b: Builder, x: Tensor, pattern: Sequence[int]) -> Tensor:
    kept = [axis for axis in pattern if axis >= 0]
    x = layout.squeeze(b, x, [axis for axis in range(x.ndim) if axis not in kept])
    x = layout.transpose(b, x, [sorted(kept).index(axis) for axis in kept])
    return layout.unsqueeze(b, x, [place for place, axis in enumerate(pattern) if axis < 0])


def _remove_axis(b: Builder, node: Node) -> Tensor:
    pattern = list(range(node.args[0].ndim))
    for axis in node.op.axis:
        del pattern[axis]
    return _shuffled(b, node.args[0], pattern)


def _add_axis(b: Builder, node: Node) -> Tensor:
    pattern = list(range(node.args[0].ndim))
    for axis in node.op.axis:
        pattern.insert(axis % (len(pattern) + 1), -1)
    return _shuffled(b, node.args[0], pattern)


def _reshape(b: Builder, node: Node) -> Tensor:
    x, target = node.args
    is_known = None not in node.info.shape
    target = b.constant(node.info.shape) if is_known else _vector(b, target)
    return layout.reshape(b, x, target, node.info.shape)


def _broadcast(b: Builder, node: Node) -> Tensor:
    x, target = node.args
    if x.shape == node.info.shape and None not in x.shape:
        return x
    return layout.expand(b, x, _vector(b, target), node.info.shape)


def _concat(b: Builder, node: Node) -> Tensor:
    parts = [b.cast(x if x.ndim else layout.unsqueeze(b, x, [0]), node.dtype) for x in node.args]
    return b.op("Concat", *parts, axis=node.op.axis % parts[0].ndim)


def _slice_bounds(
    b: Builder, extent: Tensor, flags: Sequence[bool], values: Iterator[Tensor]
) -> tuple[Tensor, Tensor, Tensor]:
    begin, end, step = (next(values) if flag else None for flag in flags)
    step = step or b.constant([1])
    backward = b.op("Less", step, 0)
    end = end or b.op("Where", backward, b.constant([_INT64.min]), _INT64.max)
    if begin is None:
        return b.op("Where", backward, b.constant([-1]), 0), end, step
    if backward.constant is None or backward.constant[0]:
        # Going back from before the first element gives nothing; ONNX would start at the first.
        is_empty = b.op(
            "And", backward, b.op("Less", b.op("Add", b.op("Min", begin, 0), extent), 0)
        )
        end = b.op("Where", is_empty, 0, b.op("Min", end, extent))
    return begin, end, step


def _sliced(b: Builder, x: Tensor, items: Sequence[Any], args: Sequence[Tensor]) -> Tensor:
    values = (_vector(b, value) for value in args)
    picks = {}
    for item_axis, *flags, has_index in items:
        axis = item_axis % x.ndim
        if has_index:
            picks[axis] = layout.squeeze(b, next(values), [0])
        elif any(flags):
            begin, end, step = _slice_bounds(b, layout.extent_of(b, x, axis), flags, values)
            shape = [None if other == axis else extent for other, extent in enumerate(x.shape)]
            x = b.op("Slice", x, begin, end, b.constant([axis]), step).shaped(shape)
    for axis in sorted(picks, reverse=True):
        x = b.op("Gather", x, picks[axis], axis=axis)
    return x


def _set_subtensor(b: Builder, node: Node) -> Tensor:
    x, update, *values = node.args
    shape = layout.shape_of(b, x)
    places = layout.indices(b, layout.size_of(b, x, range(x.ndim)))
    chosen = _sliced(b, layout.reshape(b, places, shape, x.shape), node.op.items, values)
    update = b.op("Expand", b.cast(update, x.dtype), b.op("Shape", chosen))
    scattered = b.op("ScatterElements", *(layout.flatten(b, y) for y in (x, chosen, update)))
    return layout.reshape(b, scattered, shape, x.shape)


def _diagonal(b: Builder, node: Node) -> Tensor:
    (x,) = node.args
    axes = [axis % x.ndim for axis in node.op.axes]
    return layout.diagonal(b, x, axes, node.op.offset, node.op.strict)


def _matrix_mul(b: Builder, node: Node) -> Tensor:
    batch = "b" if isinstance(node.op, ops.BatchedMatrixMul) else ""
    left = batch + ("ki" if node.op.transposeA else "ik")
    right = batch + ("jk" if node.op.transposeB else "kj")
    # These products never broadcast, which the labels as names of unknown extents say.
    factors = [
        x.shaped(e if isinstance(e, int) else label for e, label in zip(x.shape, term, strict=True))
        for x, term in zip(node.args, (left, right), strict=True)
    ]
    product = einsum_in(b, node.info.dtype, f"{left},{right}->{batch}ij", factors)
    return product.shaped(node.info.shape)


def _elemwise(b: Builder, node: Node) -> Tensor:
    mode = node.op.mode
    dtype = node.dtype
    if dtype == "bool" and mode != "where":
        dtype = carrier(_core.promote([info.dtype for info in node.arg_infos]))
    dtypes = ["bool", dtype, dtype] if mode == "where" else [dtype] * len(node.args)
    return pointwise.apply(b, mode, *map(b.cast, node.args, dtypes))


def _iota(b: Builder, node: Node) -> Tensor:
    (target,) = node.args
    rank = len(node.info.shape)
    axis = node.op.axis % rank
    line = convert(b, layout.indices(b, _target_extents(b, target, node)[axis]), node.info.dtype)
    line = layout.unsqueeze(b, line, range(1, rank - axis))
    return layout.expand(b, line, _vector(b, target), node.info.shape)


_RULES: dict[str, Rule] = {
    **indexing.RULES,
    **order.RULES,
    **windows.RULES,
    "Input": _convert,
    "Constant": lambda b, node: b.constant(node.op.value, node.dtype),
    "GetVarShape": _get_var_shape,
    "Reduce": _reduce,
    "RemoveAxis": _remove_axis,
    "AddAxis": _add_axis,
    "Dimshuffle": lambda b, node: _shuffled(b, node.args[0], node.op.pattern),
    "Reshape": _reshape,
    "Broadcast": _broadcast,
    "Concat": _concat,
    "Subtensor": lambda b, node: _sliced(b, node.args[0], node.op.items, node.args[1:]),
    "SetSubtensor": _set_subtensor,
    "Diagonal": _diagonal,
    "MatrixMul": _matrix_mul,
    "BatchedMatrixMul": _matrix_mul,
    "Einsum": lambda b, node: einsum_in(b, node.info.dtype, node.op.equation, node.args),
    "Elemwise": _elemwise,
    "TypeCvt": _convert,
    "Iota": _iota,
    "StopGradient": lambda b, node: node.args[0],
    "CustomGrad": lambda b, node: node.args[0],
}


def _translated(b: Builder, op: _core.Op, node: Node) -> Tensor:
    refuse_complex(node.info.dtype)
    elements, shape = node.info.elements, node.info.shape
    if elements is not None and None not in elements:
        values = np.array(elements, "int64").astype(node.dtype)
        return b.constant(values if shape else values[0], node.dtype)
    if node.arg_infos and (parts := op.decomposition(node.arg_infos)):
        (result,) = translate(b, parts, node.args, parts.infer(node.arg_infos))
        return result
    result = b.cast(_RULES[op.name](b, node), node.dtype)
    # Only these rules are sure to keep the names of extents right.
    return result if op.name in ("Input", "TypeCvt", "Einsum") else result.shaped(shape)


def translate(
    b: Builder, graph: _core.Graph, inputs: Sequence[Tensor], infos: Sequence[_core.ValueInfo]
) -> list[Tensor]:
    """The graph's outputs, in their carriers. `infos` is what is known of each of its values."""
    given = dict(zip(graph.inputs, inputs, strict=True))
    values: list[Tensor] = []
    for value, (op, arguments, _) in enumerate(graph.nodes()):
        if op.name == "External":
            raise TypeError(
                f"{op.attributes()['function']} runs as a step in NumPy, and has no ONNX form"
            )
        args = [given[value]] if value in given else [values[i] for i in arguments]
        node = Node(ops._from_native(op), args, [infos[i] for i in arguments], infos[value])
        values.append(_translated(b, op, node))
    return [values[output] for output in graph.outputs]
