"""A run of operators that is compiled as one subgraph."""

import dataclasses
import operator
from collections.abc import Callable, Container, Sequence
from typing import Any

import torch
from torch import fx
from torch.autograd import forward_ad

from einjit import _core
from einjit._backend import strides
from einjit._backend.freezing import FrozenWork
from einjit._backend.host import HostGraph
from einjit._backend.options import Options
from einjit._backend.requirements import raise_if_requirement
from einjit._backend.values import Emitter, Value
from einjit._subgraph import Subgraph
from einjit._torch.programs import DTYPES
from einjit._torch_private import is_in_forward_mode


class NeedsLaterPart(Exception):
    """A value is ready only after the open part has run."""


@dataclasses.dataclass(frozen=True)
class Input:
    node: fx.Node  # In the host's graph.
    value: Value


def _allocate(shape: tuple[int, ...], steps: tuple[int, ...], dtype: str) -> torch.Tensor:
    return torch.empty_strided(shape, steps, dtype=DTYPES[dtype], device="cpu")


def _refuse_tangents(arguments: tuple[Any, ...]) -> None:
    tensors = (x for x in arguments if isinstance(x, torch.Tensor))
    if any(forward_ad.unpack_dual(x).tangent is not None for x in tensors):
        raise NotImplementedError(
            "einjit cannot carry a forward-mode tangent into a compiled function: call "
            "torch.func.jvp inside it"
        )


class Part:
    """Called with tensors and numbers, it updates some and gives a tuple of new tensors."""

    __name__ = "part"

    def __init__(
        self,
        graph: _core.Graph,
        written: list[int],
        orders: list[Any],
        options: Options,
        frozen: FrozenWork | None = None,
        varying_axes: Sequence[int] = (),
    ) -> None:
        self.frozen = frozen
        self.subgraph = Subgraph(graph, options.gopt_level)
        self.written = written
        self.function = _core.TensorFunction(
            graph,
            options.gopt_level,
            written,
            orders,
            torch.Tensor,
            _allocate,
            frozen is not None,
            varying_axes,
        )

    def __call__(self, *arguments: Any) -> tuple[Any, ...]:
        if is_in_forward_mode():
            _refuse_tangents(arguments)
        try:
            return self.function.run(self.operands(arguments), torch.get_num_threads())
        except IndexError as error:
            raise_if_requirement(error)
            raise

    def operands(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        """What the subgraph takes in a call with these arguments."""
        return self.frozen(arguments) if self.frozen else arguments


def _compile_recipe(recipe: _core.Graph) -> Part:
    return Part(recipe, [], [list[int]()], Options())


def _symbolic_axes(info: _core.ValueInfo) -> int:
    return sum(1 << axis for axis, extent in enumerate(info.shape) if extent is None)


class PartBuilder:
    """Gathers the ops, inputs and outputs of the host's open part."""

    def __init__(self, host: HostGraph, name: str) -> None:
        self._host = host
        self._call = host.call
        self.g = Emitter(name, self._number_input)
        self.values: dict[fx.Node, Any] = {}  # By the nodes of the ATen graph.
        self._inputs: dict[fx.Node, Input] = {}
        self._outputs: list[Value] = []
        self._orders: list[list[int]] = []
        self._writes: dict[fx.Node, Value] = {}

    def tensor_input(self, node: fx.Node, example: torch.Tensor) -> Value:
        return self._input(node, lambda: self.g.input(example.dtype, example.shape, example))

    def _number_input(self, expr: Any, dtype: torch.dtype) -> Value:
        return self._input(self._host.number(expr), lambda: self.g.input(dtype, ()))

    def _input(self, node: fx.Node, make: Callable[[], Value]) -> Value:
        if self._host.is_late(node):
            raise NeedsLaterPart
        if node not in self._inputs:
            self._inputs[node] = Input(node, make())
        return self._inputs[node].value

    def write(self, node: fx.Node, value: Value) -> None:
        """Has the part leave `value` in the input that `node` gives."""
        self._writes[node] = value
        self._host.part_writes = True

    def export(self, value: Value) -> fx.Node:
        """The host's node for a new tensor with the value, and with its example's strides."""
        example: Any = value.example
        order = strides.axis_order(example)
        node = self._host.add(operator.getitem, (self._call, len(self._outputs)))
        self._outputs.append(value)
        self._orders.append(order)
        if strides.is_dense(example, order):
            return node
        *steps, offset = self._host.numbers([*example.stride(), example.storage_offset()])
        return self._host.add(strides.restrided, (node, steps, offset))

    def finish(self, options: Options, frozen: Container[fx.Node]) -> Part | None:
        """Fills in the host's call, unless nothing needs the part."""
        outputs = [*self._writes.values(), *self._outputs]
        if not outputs:
            return None
        graph = self.g.builder.finish([value.index for value in outputs]).simplify()
        places = {node: place for place, node in enumerate(self._inputs)}
        written = [places[node] for node in self._writes]
        infos: list[Any] = [self.g.builder.info(x.value.index) for x in self._inputs.values()]
        varying = [_symbolic_axes(info) for info in infos]
        work = None
        if fixed := [place for node, place in places.items() if node in frozen]:
            work = FrozenWork(graph, infos, fixed, _compile_recipe)
            graph, written = work.graph, [work.kept.index(place) for place in written]
            varying = [varying[place] for place in work.kept]
        part = Part(graph, written, self._orders, options, work, varying)
        self._call.target, self._call.args = part, tuple(self._inputs)
        return part
