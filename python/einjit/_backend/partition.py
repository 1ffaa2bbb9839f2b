"""Divides an ATen graph into compiled parts, and the operators that PyTorch runs between them."""

import dataclasses
import operator
import sys
from collections.abc import Callable, Container
from typing import Any

import torch
from torch import fx

from einjit._backend import freezing, origins
from einjit._backend.calls import OnAnotherDevice, check_operator, check_tensor, lower_call
from einjit._backend.cuts import STARTS_PART
from einjit._backend.editing import base_of, is_view, name_of
from einjit._backend.host import HostGraph
from einjit._backend.lowerings.random import draw_seeds
from einjit._backend.options import Options
from einjit._backend.part import NeedsLaterPart, Part, PartBuilder
from einjit._backend.table import aten
from einjit._backend.values import SYMBOLIC, Unsupported
from einjit._torch_private import (
    OperatorBase,
    is_zerotensor,
    schema_of,
    statically_known_true,
    sym_eq,
)

_SIZE_QUERIES = (aten.sym_size, aten.sym_stride, aten.sym_numel, aten.sym_storage_offset)
# They compute nothing, so running them in PyTorch is no falling back.
_BOOKKEEPING = (
    aten._local_scalar_dense,
    aten._assert_async,
    aten._assert_scalar,
    aten.sym_constrain_range,
    aten.sym_constrain_range_for_size,
)


@dataclasses.dataclass(frozen=True)
class Fallback:
    operator: str
    reason: str
    origin: str


class CompiledGraph:
    """Takes a list of the ATen graph's inputs, which it empties."""

    def __init__(
        self, run: Callable[[list[Any]], Any], parts: list[Part], fallbacks: list[Fallback]
    ) -> None:
        self._boxed_call = True  # Not the class's, which Dynamo's wrapper would not copy.
        self.run = run
        self.parts = parts
        self.fallbacks = fallbacks

    def __call__(self, arguments: list[Any]) -> Any:
        return self.run(arguments)


def compile_graph(module: fx.GraphModule, options: Options) -> CompiledGraph:
    return _Partition(module, options).run()


def _is_number(node: fx.Node) -> bool:
    """Whether it is arithmetic on sizes and other numbers, which has no effect."""
    is_operator = isinstance(node.target, OperatorBase)
    return isinstance(node.meta.get("val"), (*SYMBOLIC, int, float)) and (
        name_of(node) in _SIZE_QUERIES or not is_operator
    )


def _used_results(node: fx.Node) -> Container[int]:
    if all(user.target is operator.getitem for user in node.users):
        return {user.args[1] for user in node.users if user.users}
    return range(sys.maxsize)


def _with_flags_applied(x: torch.Tensor) -> torch.Tensor:
    """PyTorch keeps some signs and zeros as flags, and not in the tensor's memory."""
    return x.clone() if x.is_conj() or x.is_neg() or is_zerotensor(x) else x


class _Partition:
    """Visits the nodes in order, and keeps one part open for as long as it can.

    Views and numbers belong to no one place: each part, and the host, makes those that it needs.
    So only whole tensors cross a border, and views of them alias as in eager.
    """

    def __init__(self, module: fx.GraphModule, options: Options) -> None:
        self._module = module
        self._options = options
        self._host = HostGraph()
        self._parts = [PartBuilder(self._host, "model")]
        self._on_host: dict[fx.Node, Any] = {}
        self._home: dict[fx.Node, PartBuilder] = {}
        self._written: set[fx.Node] = set()  # By the open part.
        self._fallbacks: list[Fallback] = []

    def run(self) -> CompiledGraph:
        *nodes, output = self._module.graph.nodes
        for place, node in enumerate(self._module.graph.find_nodes(op="placeholder")):
            self._keep_on_host(node, self._host.argument(place))
        for node in nodes:
            if node.op == "get_attr":
                self._keep_on_host(node, self._host.add(node.target, kind="get_attr"))
            elif node.op != "placeholder":
                self._visit(node)
        outputs = fx.map_arg(output.args[0], self._host_node)
        frozen = {self._on_host[node] for node in nodes if freezing.is_frozen(node)}
        parts = [part for each in self._parts if (part := each.finish(self._options, frozen))]
        return CompiledGraph(self._host.finish(outputs, self._module), parts, self._fallbacks)

    def _visit(self, node: fx.Node) -> None:
        if node.meta.get(STARTS_PART):
            self._open_part()
        if is_view(node) and node.meta.get("unbacked_bindings"):  # Its size depends on data.
            return self._run_on_host(node)
        if is_view(node) or _is_number(node) or name_of(node) is aten._assert_tensor_metadata:
            return None
        if node.target is operator.getitem:
            return self._take_item(node)
        if name_of(node) in _BOOKKEEPING or node.target is draw_seeds:
            return self._run_on_host(node)
        try:
            if node.target is aten.copy_.default:
                return self._in_a_part(self._write, node)
            check_operator(node.target, node.meta.get("val"))
            if self._written:
                self._open_part()
            self._in_a_part(self._lower, node)
        except Unsupported as error:
            self._fall_back(node, error)

    def _in_a_part(self, action: Callable[[fx.Node], None], node: fx.Node) -> None:
        while True:
            try:
                return action(node)
            except NeedsLaterPart:
                self._open_part()

    def _open_part(self) -> None:
        self._host.open_part()
        self._parts.append(PartBuilder(self._host, f"model, part {len(self._parts) + 1}"))
        self._written = set()

    def _lower(self, node: fx.Node) -> None:
        part = self._parts[-1]
        part.values[node] = self._lowered(node)
        self._home[node] = part

    def _lowered(self, node: fx.Node) -> Any:
        g = self._parts[-1].g
        args, keywords = fx.map_arg((node.args, node.kwargs), self._value_of)
        g.origin = origins.origin_of(node)
        g.used = _used_results(node)
        return lower_call(g, node.target, args, keywords, node.meta["val"])

    def _take_item(self, node: fx.Node) -> None:
        whole, place = node.args
        if whole in self._home:
            part = self._home[node] = self._home[whole]
            part.values[node] = part.values[whole][place]
        else:
            self._keep_on_host(node, self._replayed(node))

    def _write(self, node: fx.Node) -> None:
        target, source = node.args[:2]
        example = target.meta["val"]
        if target.op != "placeholder" or example.is_conj() or example.is_neg():
            raise Unsupported("it writes a tensor that is no plain input")
        if self._host.has_late_work or not self._written.isdisjoint([target, base_of(source)]):
            raise NeedsLaterPart
        check_tensor(example)
        part = self._parts[-1]
        value = self._value_of(source).to(example.dtype)
        if not statically_known_true(sym_eq(source.meta["val"].shape, example.shape)):
            value = value.expand(example.shape)
        part.tensor_input(self._on_host[target], example)
        part.write(self._on_host[target], value)
        self._written |= {target, node}
        self._on_host[node] = self._on_host[target]

    def _value_of(self, node: fx.Node) -> Any:
        """The node in the open part."""
        part, example = self._parts[-1], node.meta.get("val")
        if node in part.values:
            return part.values[node]
        if isinstance(example, (*SYMBOLIC, int, float)) or example is None:
            return example
        if is_view(node) and (view := self._view(node)) is not None:
            part.values[node] = view
        elif isinstance(example, torch.Tensor):
            check_tensor(example)
            source = self._host_node(node)
            if example.is_conj() or example.is_neg() or node.name.startswith("tangents"):
                source = self._host.add(_with_flags_applied, (source,))
            part.values[node] = part.tensor_input(source, example)
        else:
            raise Unsupported(f"an argument is a {type(example).__name__}")
        return part.values[node]

    def _view(self, node: fx.Node) -> Any:
        """Nothing where only PyTorch can make it, which costs no copy either."""
        try:
            if node.target is operator.getitem:
                return self._value_of(node.args[0])[node.args[1]]
            check_operator(node.target, node.meta["val"])
            return self._lowered(node)
        except Unsupported:
            return None

    def _host_node(self, node: fx.Node) -> Any:
        if node not in self._on_host:
            if node in self._home:
                part = self._home[node]
                self._on_host[node] = fx.node.map_aggregate(part.values[node], part.export)
            elif name_of(node) in _SIZE_QUERIES:
                (self._on_host[node],) = self._host.numbers([node.meta["val"]])
            else:
                self._on_host[node] = self._replayed(node)
        return self._on_host[node]

    def _replayed(self, node: fx.Node, *, in_order: bool = False) -> fx.Node:
        args, keywords = fx.map_arg((node.args, node.kwargs), self._host_node)
        return self._host.add(node.target, args, keywords, kind=node.op, in_order=in_order)

    def _keep_on_host(self, node: fx.Node, host_node: fx.Node) -> None:
        self._on_host[node] = host_node
        self._host.note_numbers(node.meta.get("val"), lambda: host_node)

    def _run_on_host(self, node: fx.Node) -> None:
        schema = schema_of(node.target)
        writes = schema is not None and schema.is_mutable
        if writes:
            self._host.wait_for_part()
        self._keep_on_host(node, self._replayed(node, in_order=True))
        if writes:
            self._open_part()

    def _fall_back(self, node: fx.Node, error: Unsupported) -> None:
        fallback = Fallback(origins.operator_of(node), str(error), origins.module_of(node))
        if not (self._options.fallback or isinstance(error, OnAnotherDevice)):
            where = f" in {fallback.origin}" if fallback.origin else ""
            raise NotImplementedError(
                f"einjit cannot compile {fallback.operator}{where}: {error}. Without the option "
                "fallback=False, it runs in PyTorch."
            ) from error
        self._fallbacks.append(fallback)
        self._run_on_host(node)
