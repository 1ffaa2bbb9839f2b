"""Unrolls the `_foreach` operators of optimisers into an operator for each tensor."""

import itertools
import operator
from typing import Any

import torch
from torch import fx

from einjit._backend.editing import (
    Editor,
    example_of,
    replace,
    sources_among,
    writes_argument,
)
from einjit._backend.table import aten
from einjit._torch_private import OpOverload, jit_resolve_packet, schema_of

_PREFIX = "aten::_foreach_"
_OTHER_NAMES = {"norm": "linalg_vector_norm", "maximum": "clamp_min", "minimum": "clamp_max"}


def unroll_foreach(graph: fx.Graph) -> None:
    unrolled = [new for node in list(graph.nodes) if _is_foreach(node) for new in _unroll(node)]
    if unrolled:
        _put_before_users(graph, set(unrolled))


def _is_foreach(node: fx.Node) -> bool:
    return (
        isinstance(node.target, OpOverload)
        and node.target.name().startswith(_PREFIX)
        and not writes_argument(node)
        and all(user.target is operator.getitem for user in node.users)
    )


def _arguments(node: fx.Node, place: int) -> tuple[list[Any], dict[str, Any]]:
    args = [x[place] if isinstance(x, list) else x for x in node.args]
    if node.target.name().startswith(f"{_PREFIX}addc") and len(args) == 4:
        return args[:3], {"value": args[3]}
    return args, dict(node.kwargs)


def _single_form(node: fx.Node) -> Any:
    """The operator that does the same for one tensor, if there is one."""
    name = schema_of(node.target).name.removeprefix(_PREFIX)
    name = _OTHER_NAMES.get(name, name)
    args, keywords = example_of(_arguments(node, 0))
    if not hasattr(aten, name) or isinstance(keywords.get("value"), torch.Tensor):
        return None
    try:
        overload = jit_resolve_packet(f"aten::{name}", *args, **keywords)
    except RuntimeError:
        return None
    return getattr(getattr(aten, name), overload)


def _unroll(node: fx.Node) -> list[fx.Node]:
    if (target := _single_form(node)) is None:
        return []
    added = []
    for item in list(node.users):
        added.append(Editor(node).add(item.meta["val"], target, *_arguments(node, item.args[1])))
        replace(item, added[-1])
    node.graph.erase_node(node)
    return added


def _put_before_users(graph: fx.Graph, movable: set[fx.Node]) -> None:
    """All the work on one tensor then comes together, and can share a pass over memory."""
    nodes = list(graph.nodes)
    early = itertools.takewhile(lambda node: not writes_argument(node), nodes)
    order = {node: place for place, node in enumerate(early)}
    movable.intersection_update(order)
    for user in [node for node in nodes if node not in movable]:
        place = user if user in order else nodes[len(order)]
        for node in sorted(sources_among(user, movable), key=order.__getitem__):
            place.prepend(node)
            movable.remove(node)
