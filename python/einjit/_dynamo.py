"""What torch.compile reads in place of einjit's entry points, which it could not follow."""

import itertools
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import guard_scalar

from einjit import _core
from einjit._subgraph import Subgraph
from einjit._tensordot import tensordot, transpose
from einjit._torch import programs
from einjit._torch.entry import from_array, run_graph
from einjit._trace import Jitted, tree
from einjit._trace.traced import assemble

_numbers = itertools.count()


def _run(text: str, *operands: Any) -> tuple[torch.Tensor, ...]:
    return run_graph(programs.from_text(text), operands, has_data=False)


def _text_of(subgraph: Subgraph) -> str:
    return str(programs.graph_program(subgraph._graph, subgraph._run_level).text)


def _call_subgraph(self: Subgraph, *args: Any) -> tuple[torch.Tensor, ...]:
    return _run(_text_of(self), *args)


def _specialized(leaf: Any) -> Any:
    """A trace serves one set of sizes and numbers, so the compiled code must be tied to them."""
    if isinstance(leaf, torch.Tensor):
        return tuple([guard_scalar(n) for n in leaf.shape]), leaf.dtype
    return guard_scalar(leaf) if isinstance(leaf, (int, float)) else leaf


def _publish_trace(jitted: Jitted, structure: tree.Structure, *leaves: Any) -> str:
    """Leaves the trace in a new attribute, since the compiler takes only literals as constants.

    A tuple among `leaves` is a tensor's shape and dtype.
    """
    values = [
        torch.empty(x[0], dtype=x[1], device="meta") if type(x) is tuple else x for x in leaves
    ]
    traced, _ = jitted._traced_for(*tree.unflatten(structure, values))
    captured = tuple(map(from_array, traced.captured))
    name = f"_compiled_{next(_numbers)}"
    setattr(jitted, name, (_text_of(traced.subgraph), traced.recipe, captured))
    return name


def _call_jitted(self: Jitted, /, *args: Any, **keywords: Any) -> Any:
    leaves, structure = tree.flatten((args, keywords))
    tensors = [x for x in leaves if isinstance(x, torch.Tensor)]
    name = _publish_trace(self, structure, *[_specialized(x) for x in leaves])
    text, recipe, captured = getattr(self, name)
    return assemble(recipe, tensors, _run(text, *tensors, *captured))


def register() -> None:
    torch._dynamo.allow_in_graph([_core.einsum, tensordot, transpose, _run])
    for function in (_text_of, _publish_trace):  # These run once, during the compilation.
        torch._dynamo.assume_constant_result(function)
    Subgraph.__call__._torchdynamo_inline = _call_subgraph  # type: ignore[attr-defined]
    Jitted.__call__._torchdynamo_inline = _call_jitted  # type: ignore[attr-defined]
