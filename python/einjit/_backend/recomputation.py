"""Has the backward pass compute again what is cheap, so that it is not saved."""

import dataclasses
from collections.abc import Iterable

import torch
from torch import fx

from einjit._backend.calls import check_operator
from einjit._backend.editing import (
    Editor,
    base_of,
    bytes_of,
    is_backward,
    is_view,
    name_of,
    sources_among,
)
from einjit._backend.lowerings.random import seeded
from einjit._backend.table import aten
from einjit._backend.values import SYMBOLIC, Unsupported
from einjit._torch_private import optimization_hint, schema_of

_COPIES = (aten._to_copy, aten.clone, aten.masked_fill, aten.tril, aten.triu, aten.where)
_FILLS = (aten.empty, aten.zeros, aten.ones, aten.full, aten.scalar_tensor, aten.arange)
_CHEAP = frozenset([*_COPIES, *_FILLS, aten.native_dropout_backward, aten.rsub, aten.gelu])
_SOFTMAXES = frozenset([aten._softmax, aten._safe_softmax])
_PRODUCTS = frozenset([aten.bmm, aten.baddbmm, aten.mm])
# Longer sums than a head of attention has cost more to repeat than their memory is worth.
_LONGEST_SCORE = 256
# The bytes that may be read for each one that is not saved: two operands, and a few small ones.
_MOST_READ = 2.5


@dataclasses.dataclass(frozen=True)
class _Recipe:
    sources: frozenset[fx.Node]
    has_scores: bool = False


def recompute_cheap_values(joint: fx.Graph, forward_outputs: int) -> None:
    _Recomputation(joint, forward_outputs).run()


def _is_tensor(node: fx.Node) -> bool:
    return isinstance(node.meta.get("val"), torch.Tensor)


def _is_pointwise(node: fx.Node) -> bool:
    tags = getattr(node.target, "tags", ())
    if torch.Tag.nondeterministic_seeded in tags or not _is_tensor(node):
        return False
    is_aten = getattr(node.target, "namespace", None) == "aten"
    if is_aten and schema_of(node.target).is_mutable:
        return False
    return (
        node.target is seeded
        or name_of(node) in _CHEAP
        or (is_aten and torch.Tag.pointwise in tags)
    )


def _compiles(node: fx.Node) -> bool:
    try:
        check_operator(node.target, node.meta["val"])
    except Unsupported:
        return False
    return True


def _total_bytes(nodes: Iterable[fx.Node]) -> int:
    return sum(map(bytes_of, nodes))


def _is_short_product(node: fx.Node) -> bool:
    if name_of(node) not in _PRODUCTS:
        return False
    return bool(optimization_hint(node.args[-1].meta["val"].shape[-2]) <= _LONGEST_SCORE)


def _find_scores(forward: list[fx.Node]) -> set[fx.Node]:
    """The short products from which pointwise work leads to a softmax or an exponential."""
    leading: set[fx.Node] = set()
    scores = set()
    for node in reversed(forward):
        name = name_of(node)
        leads_on = node in leading and (is_view(node) or _is_pointwise(node))
        if leads_on or name in _SOFTMAXES or name is aten.exp:
            leading.update(node.all_input_nodes)
        elif node in leading and _is_short_product(node):
            scores.add(node)
    return scores


class _Recomputation:
    """Starts from what eager saves, and goes through it in order.

    A value is computed again from others that are saved anyway, and from small new ones.
    """

    def __init__(self, graph: fx.Graph, forward_outputs: int) -> None:
        *nodes, output = graph.nodes
        last = max(
            (i for i, x in enumerate(nodes) if x.meta.get("partitioner_tag") == "is_forward"),
            default=-1,
        )
        self._forward = [x for x in nodes[: last + 1] if x.op == "call_function"]
        self._backward = [x for x in nodes[last + 1 :] if is_backward(x)]
        self._outputs = {x for x in output.args[0][:forward_outputs] if isinstance(x, fx.Node)}
        # The caller may change these between the passes.
        self._exposed = {*graph.find_nodes(op="placeholder"), *map(base_of, self._outputs)}
        self._exposed |= self._outputs
        self._read = {x for node in self._backward for x in node.all_input_nodes}
        self._read |= {base_of(x) for x in self._read}
        self._scores = _find_scores(self._forward)
        self._pinned = self._outputs | self._compared()
        self._saved = {x for x in self._read if x.op != "call_function"}
        self._recipes: dict[fx.Node, _Recipe] = {}

    def _compared(self) -> set[fx.Node]:
        """The gradient of a maximum looks for an equal element, which other rounding would hide."""
        between = {x for x in self._backward if is_view(x) or _is_pointwise(x)}
        tests = [x for x in self._backward if x.target is aten.eq.Tensor]
        users = {x for test in tests for x in (test, *sources_among(test, between))}
        return {base_of(x) for user in users for x in user.all_input_nodes}

    def run(self) -> None:
        for node in self._forward:
            if (recipe := self._recipe_of(node)) is not None:
                self._recipes[node] = recipe
            if node in self._read:
                self._saved |= {node} if recipe is None else recipe.sources
        self._copy_into_backward()

    def _recipe_of(self, node: fx.Node) -> _Recipe | None:
        if node in self._pinned or "recompute" in node.meta:
            return None
        tensors = [x for x in node.all_input_nodes if not isinstance(x.meta.get("val"), SYMBOLIC)]
        if any("recompute" in x.meta for x in tensors):  # It is for checkpointing to decide.
            return None
        parts = [self._recipes.get(x) or _Recipe(frozenset([x])) for x in tensors]
        sources = frozenset(x for part in parts for x in part.sources)
        has_scores = any(part.has_scores for part in parts)
        if is_view(node):
            return _Recipe(sources, has_scores)
        if node in self._scores:
            is_cheap, has_scores = not has_scores, True
        else:
            is_cheap = _is_pointwise(node) or (has_scores and name_of(node) in _SOFTMAXES)
        if not is_cheap or not _compiles(node):
            return None
        size, new = bytes_of(node), _total_bytes(sources - self._saved)
        if has_scores:
            is_worth = new <= size
        else:
            is_worth = 2 * new <= size and _total_bytes(sources) <= _MOST_READ * size
        return _Recipe(sources, has_scores) if is_worth else None

    def _copy_into_backward(self) -> None:
        """Each copy stands before its first user."""
        order = {node: place for place, node in enumerate(self._forward)}
        pending = set(self._recipes)
        copies: dict[fx.Node, fx.Node] = {}
        for user in self._backward:
            for node in sorted(sources_among(user, pending), key=order.__getitem__):
                for source in node.all_input_nodes:
                    if (
                        source in self._exposed
                        and source not in self._read
                        and source not in copies
                    ):
                        copies[source] = _private_copy(source, node)
                with user.graph.inserting_before(user):
                    copies[node] = user.graph.node_copy(node, lambda x: copies.get(x, x))
                copies[node].meta["partitioner_tag"] = "is_backward"
                pending.remove(node)
            for node in user.all_input_nodes:
                if node in copies:
                    user.replace_input_with(node, copies[node])


def _private_copy(source: fx.Node, user: fx.Node) -> fx.Node:
    """Eager does not save the source, so a write to it before the backward pass must do no harm."""
    if not _is_tensor(source):
        return source
    return Editor(user).add(source.meta["val"], aten.clone.default, (source,))
