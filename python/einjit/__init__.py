"""A subgraph JIT for the CPU, and einsum built on it."""

from einjit import ops
from einjit._core import einsum
from einjit._subgraph import Subgraph
from einjit._subgraph_fn import subgraph_fn

__all__ = [
    "Subgraph",
    "einsum",
    "ops",
    "subgraph_fn",
]
