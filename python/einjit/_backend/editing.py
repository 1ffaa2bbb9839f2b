"""What the passes over ATen graphs share."""

import math
import operator
from collections.abc import Container, Mapping
from typing import Any

import torch
from torch import fx

from einjit._backend.table import aten
from einjit._torch_private import (
    OpOverload,
    detect_fake_mode,
    enable_python_dispatcher,
    optimization_hint,
    schema_of,
)


def name_of(node: fx.Node) -> Any:
    return getattr(node.target, "overloadpacket", None)


def is_view(node: fx.Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.args[0])
    return getattr(node.target, "is_view", False) or name_of(node) is aten._unsafe_view


def base_of(node: fx.Node) -> fx.Node:
    while is_view(node):
        node = node.args[0]
    return node


def bytes_of(node: fx.Node) -> int:
    """At the sizes that were traced. Nothing for what is no tensor."""
    example = node.meta.get("val")
    if not isinstance(example, torch.Tensor):
        return 0
    return math.prod(map(optimization_hint, example.shape), start=example.element_size())


def example_of(x: Any) -> Any:
    """The arguments with an example in the place of each node."""
    return fx.map_arg(x, lambda node: node.meta.get("val"))


def is_backward(node: fx.Node) -> bool:
    return node.meta.get("partitioner_tag") in ("is_backward", "must_be_in_backward")


def items_of(node: fx.Node) -> dict[int, fx.Node]:
    """The nodes that take each of several results."""
    return {user.args[1]: user for user in node.users if user.target is operator.getitem}


def writes_argument(node: fx.Node) -> bool:
    return isinstance(node.target, OpOverload) and schema_of(node.target).is_mutable


def sources_among(user: fx.Node, among: Container[fx.Node]) -> set[fx.Node]:
    """The nodes that lead to `user` by way of none but those `among`."""
    found: set[fx.Node] = set()
    pending = [user]
    while pending:
        new = [x for x in pending.pop().all_input_nodes if x in among and x not in found]
        found.update(new)
        pending += new
    return found


class Editor:
    """Adds nodes before `place`. They come from the same module and the same pass as `origin`."""

    def __init__(self, origin: fx.Node, place: fx.Node | None = None) -> None:
        self._origin = origin
        self._place = place or origin

    def add(
        self, example: Any, target: Any, args: Any, keywords: Mapping[str, Any] | None = None
    ) -> fx.Node:
        graph = self._place.graph
        with graph.inserting_before(self._place):
            node = graph.call_function(target, tuple(args), dict(keywords or {}))
        node.meta = {**self._origin.meta, "val": example}
        for key in ("tensor_meta", "unbacked_bindings"):
            node.meta.pop(key, None)
        return node

    def call(self, target: Any, *args: Any, **keywords: Any) -> fx.Node:
        """`add`, for a node whose example is not at hand."""
        with detect_fake_mode([self._origin.meta["val"]]), enable_python_dispatcher():
            example = target(*example_of(args), **example_of(keywords))
        return self.add(example, target, args, keywords)

    def shape_of(self, node: fx.Node) -> list[Any]:
        size = aten.sym_size.int
        extents = enumerate(node.meta["val"].shape)
        return [n if type(n) is int else self.add(n, size, (node, dim)) for dim, n in extents]


def replace(old: fx.Node, new: fx.Node) -> None:
    old.replace_all_uses_with(new)
    old.graph.erase_node(old)
