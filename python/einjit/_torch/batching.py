"""Rewrites a graph to work on a whole batch at once, for torch.func.vmap."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from einjit import _core, ops
from einjit._spelling import spell


class _Value(NamedTuple):
    node: int
    shape: tuple[Any, ...]  # Of one item.
    is_batched: bool


def _shifted(axis: int) -> int:
    return axis + (axis >= 0)


class _Batcher:
    """Adds nodes whose batched values have the batch as their first axis."""

    def __init__(self, builder: _core.GraphBuilder, size: int) -> None:
        self._builder = builder
        self._size = size

    def _add(self, op: ops._Op, *nodes: int) -> int:
        return self._builder.add(op._native(), nodes)

    def constant(self, value: Any) -> int:
        return self._builder.add(_core.Op.constant(np.array(value, "int64"), "int64"), ())

    def _to_shape(self, op: ops._Op, node: int, shape: Sequence[int]) -> int:
        return self._add(op, node, self.constant([self._size, *shape]))

    def _aligned(self, x: _Value, rank: int) -> int:
        """The value, ready to broadcast against a batch of items of `rank`."""
        if not x.is_batched or len(x.shape) == rank:
            return x.node
        pattern = [0, *[-1] * (rank - len(x.shape)), *range(1, len(x.shape) + 1)]
        return self._add(ops.Dimshuffle(pattern), x.node)

    def spread(self, x: _Value, rank: int = 0) -> int:
        """The value as a batch, whether it was one or not."""
        if x.is_batched:
            return self._aligned(x, max(rank, len(x.shape)))
        return self._to_shape(ops.Broadcast(), x.node, (1,) * (rank - len(x.shape)) + x.shape)

    def _product(self, equation: str, args: Sequence[_Value]) -> int:
        terms, output = _core.bind_equation(equation, [len(x.shape) for x in args])
        batch = max((label for term in terms for label in term), default=0) + 1
        terms = [[batch] * x.is_batched + term for x, term in zip(args, terms, strict=True)]
        return self._add(ops.Einsum(spell(terms, [batch, *output])), *(x.node for x in args))

    def _reduce(self, op: ops.Reduce, x: _Value, shape: tuple[int, ...]) -> int:
        if op.axis is not None:
            return self._add(dataclasses.replace(op, axis=_shifted(op.axis)), x.node)
        padded = (1,) * (len(x.shape) - len(shape)) + shape
        reduced = self._to_shape(op, self._aligned(x, len(padded)), padded)
        return self._to_shape(ops.Reshape(), reduced, shape)

    def _slice(self, op: Any, args: Sequence[_Value]) -> int:
        items = [(_shifted(axis), *flags) for axis, *flags in op.items]
        nodes = [self.spread(args[0]), *(x.node for x in args[1:])]
        if isinstance(op, ops.SetSubtensor):
            nodes[1] = self._aligned(args[1], len(args[0].shape) - sum(item[-1] for item in items))
        return self._add(type(op)(items), *nodes)

    def apply(self, op: ops._Op, args: Sequence[_Value], shape: tuple[Any, ...]) -> int:
        """`op` on arguments of which some are batched. An item of the result has `shape`."""
        x = args[0]
        match op:
            case ops.Elemwise() | ops.TypeCvt() | ops.StopGradient():
                return self._add(op, *(self._aligned(arg, len(shape)) for arg in args))
            case ops.Reshape() | ops.AddAxis() | ops.RemoveAxis():
                return self._to_shape(ops.Reshape(), x.node, shape)
            case ops.Broadcast():
                return self._to_shape(op, self._aligned(x, len(shape)), shape)
            case ops.Dimshuffle():
                return self._add(ops.Dimshuffle([0, *map(_shifted, op.pattern)]), x.node)
            case ops.Reduce():
                return self._reduce(op, x, shape)
            case ops.Concat():
                parts = (self.spread(arg, len(shape)) for arg in args)
                return self._add(ops.Concat(_shifted(op.axis)), *parts)
            case ops.Subtensor() | ops.SetSubtensor():
                return self._slice(op, args)
            case ops.Diagonal():
                node = self._add(dataclasses.replace(op, axes=list(map(_shifted, op.axes))), x.node)
                return self._add(ops.Dimshuffle([1, 0, *range(2, len(shape) + 1)]), node)
            case ops.MatrixMul() | ops.BatchedMatrixMul():
                left, right = "ki" if op.transposeA else "ik", "jk" if op.transposeB else "kj"
                return self._product(f"...{left},...{right}->...ij", args)
            case ops.Einsum():
                return self._product(op.equation, args)
        raise TypeError(f"vmap cannot map {op!r} over a batch of shapes")


def batched_graph(
    graph: _core.Graph, inputs: Sequence[_core.ValueInfo], mapped: Sequence[bool], size: int
) -> _core.Graph:
    """The `mapped` inputs and all outputs gain a first axis. `inputs` describes one item."""
    builder = _core.GraphBuilder(f"vmap of {graph.name}", graph.dtype)
    batcher = _Batcher(builder, size)
    is_mapped = iter(mapped)
    values: list[_Value] = []
    for (op, arguments, origin), info in zip(graph.nodes(), graph.infer(inputs), strict=True):
        args = [values[n] for n in arguments]
        is_batched = any(x.is_batched for x in args)
        if op.name == "Input":
            node, is_batched = builder.add_input(cast=op.attributes()["cast"]), next(is_mapped)
        elif op.name == "GetVarShape":
            node, is_batched = batcher.constant(info.elements), False
        elif is_batched:
            node = batcher.apply(ops._from_native(op), args, info.shape)
        else:
            node = builder.add(op, [x.node for x in args], origin)
        values.append(_Value(node, info.shape, is_batched))
    outputs = [batcher.spread(values[n]) for n in graph.outputs]
    return builder.finish(outputs, graph.output_has_grad).simplify()
