"""What torch.compile reads in place of einjit's entry points, which it could not follow."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from einjit import _core
from einjit._subgraph import Subgraph
from einjit._tensordot import tensordot, transpose
from einjit._torch import programs
from einjit._torch.entry import from_array, run_graph
from einjit._torch_private import (
    allow_in_graph,
    assume_constant_result,
    guard_scalar,
    storage_identity,
    substitute_in_graph,
    trace_in_place_of,
)
from einjit._trace import Jitted, tree
from einjit._trace.traced import assemble

_numbers = itertools.count()


def _run(text: str, *operands: Any) -> tuple[torch.Tensor, ...]:
    return run_graph(programs.from_text(text), operands, has_data=False)


@torch.library.custom_op("einjit::copy", mutates_args=())
def _copy(x: torch.Tensor) -> torch.Tensor:
    """Unlike `clone`, a compiler neither drops it nor repeats it in the backward pass."""
    return x.clone()


_copy.register_fake(torch.empty_like)


def _with_arrays_copied(operands: Sequence[Any]) -> Sequence[Any]:
    """The compiler shares an array's memory, and autograd cannot see a write to that."""
    tensors = [x for x in operands if isinstance(x, torch.Tensor)]
    if not (torch.is_grad_enabled() and any(x.requires_grad for x in tensors)):
        return operands
    return [_copy(torch.from_numpy(x)) if isinstance(x, np.ndarray) else x for x in operands]


def _einsum(*args: Any, **keywords: Any) -> Any:
    return _core.einsum(*args, **keywords)


def _call_einsum(*args: Any, **keywords: Any) -> Any:
    return _einsum(*_with_arrays_copied(args), **keywords)


def _tensordot(a: Any, b: Any, axes: Any) -> Any:
    return tensordot(a, b, axes)


def _call_tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = _with_arrays_copied((a, b))
    return _tensordot(a, b, axes)


def _text_of(subgraph: Subgraph) -> str:
    return str(programs.graph_program(subgraph._graph, subgraph._run_level).text)


def _call_subgraph(self: Subgraph, *args: Any) -> tuple[torch.Tensor, ...]:
    return _run(_text_of(self), *_with_arrays_copied(args))


def _specialized(leaf: Any) -> Any:
    """A trace serves one set of sizes and numbers, so the compiled code must be tied to them."""
    if isinstance(leaf, torch.Tensor):
        return tuple([guard_scalar(n) for n in leaf.shape]), leaf.dtype
    return guard_scalar(leaf) if isinstance(leaf, (int, float)) else leaf


def _locate(*tensors: torch.Tensor) -> list[torch.Tensor]:
    """Each one's offset and its storage's number, as sizes: the compiler reads no other integer."""
    storages = [storage_identity(x) for x in tensors]
    return [
        x.new_empty((0, x.storage_offset(), storages.index(storage)))
        for x, storage in zip(tensors, storages, strict=True)
    ]


def _placed(leaf: Any, places: Iterator[torch.Tensor]) -> Any:
    if not isinstance(leaf, torch.Tensor):
        return _specialized(leaf)
    _, offset, storage = _specialized(next(places))[0]
    return *_specialized(leaf), tuple([guard_scalar(n) for n in leaf.stride()]), offset, storage


def _stand_in(storages: dict[Any, torch.Tensor], shape: Any, dtype: Any, *place: Any) -> Any:
    if not place:
        return torch.empty(shape, dtype=dtype, device="meta")
    strides, offset, number = place
    storage = storages.setdefault(number, torch.empty(1 << 48, dtype=dtype, device="meta"))
    return storage.view(dtype).as_strided(shape, strides, offset)


def _publish_trace(jitted: Jitted, structure: tree.CallStructure, *leaves: Any) -> str:
    """Leaves the trace in a new attribute, since the compiler takes only literals as constants.

    A tuple among `leaves` describes a tensor.
    """
    storages: dict[Any, torch.Tensor] = {}
    values = [_stand_in(storages, *x) if type(x) is tuple else x for x in leaves]
    traced, _ = jitted._traced_for(*tree.unflatten_call(structure, values, []))
    captured = tuple(map(from_array, traced.captured))
    name = f"_compiled_{next(_numbers)}"
    assumes = traced.assumptions is not None
    setattr(jitted, name, (_text_of(traced.subgraph), traced.recipe, captured, assumes))
    return name


def _call_jitted(self: Jitted, /, *args: Any, **keywords: Any) -> Any:
    seen: tree.Seen = {}
    leaves, structure = tree.flatten_call(args, keywords, seen)
    given = tree.with_containers(leaves, seen)
    arrays = [x for x in leaves if isinstance(x, (torch.Tensor, np.ndarray))]
    if any(isinstance(x, torch.Tensor) for x in arrays):
        leaves = [torch.from_numpy(x) if isinstance(x, np.ndarray) else x for x in leaves]
    tensors = [x for x in leaves if isinstance(x, torch.Tensor)]
    name = _publish_trace(self, structure, *[_specialized(x) for x in leaves])
    text, recipe, captured, depends_on_memory = getattr(self, name)
    if depends_on_memory:
        places = iter(_locate(*tensors))
        name = _publish_trace(self, structure, *[_placed(x, places) for x in leaves])
        text, recipe, captured, _ = getattr(self, name)
    return assemble(recipe, tensors, given, _run(text, *_with_arrays_copied(arrays), *captured))


def register() -> None:
    allow_in_graph([_einsum, _tensordot, transpose, _run, _locate])
    substitute_in_graph(_core.einsum, skip_signature_check=True)(_call_einsum)
    trace_in_place_of(tensordot, _call_tensordot)
    for function in (_text_of, _publish_trace):  # These run once, during the compilation.
        assume_constant_result(function)
    trace_in_place_of(Subgraph.__call__, _call_subgraph)
    trace_in_place_of(Jitted.__call__, _call_jitted)
