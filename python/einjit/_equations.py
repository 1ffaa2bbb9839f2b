"""What can be had from an equation without any array."""

import operator
import weakref
from collections.abc import Iterable
from typing import Any

from einjit import _arguments, _core
from einjit._subgraph import Subgraph

Extent = int | str | None

# The engine caches the graphs; this gives each of them one Python object per level.
_subgraphs: weakref.WeakValueDictionary[tuple[int, int], Subgraph] = weakref.WeakValueDictionary()


def _checked_equation(equation: Any) -> str:
    if not isinstance(equation, str):
        raise TypeError(f"the equation must be a str, not {type(equation).__name__}")
    equation.encode()  # A lone surrogate raises a ValueError that says where it is.
    return equation


def _ranks(ndims: Iterable[int] | None) -> list[int] | None:
    if ndims is None:
        return None
    if not isinstance(ndims, Iterable):
        raise TypeError(f"ndims must list the rank of each operand, but is {ndims!r}")
    ranks = list(map(operator.index, ndims))
    if not all(0 <= rank < 2**31 for rank in ranks):
        raise ValueError(f"ndims must list the rank of each operand, but is {ranks}")
    return ranks


def _extent(extent: Any) -> Extent:
    if extent is None or isinstance(extent, str):
        return extent
    size = operator.index(extent)
    if not 0 <= size < 2**63:
        raise ValueError(f"an extent must be between 0 and 2**63 - 1, not {size}")
    return size


def einsum_graph(
    equation: str,
    ndims: Iterable[int] | None = None,
    dtype: Any = "float32",
    device: Any = "cpu",
    *,
    gopt_level: int | None = 2,
    strategy: str = "matmul",
) -> Subgraph:
    """The cached subgraph that `einsum` runs, computing in `dtype`.

    `ndims` lists the operands' ranks, and is needed only for an ellipsis. With
    `strategy="multiply"` the graph has broadcast multiplies and reductions in place of matmuls.
    """
    _arguments.check_device(device)
    level = _arguments.check_gopt_level(gopt_level)
    graph = _core.einsum_graph(
        _checked_equation(equation), _ranks(ndims), _arguments.dtype_name(dtype), str(strategy)
    )
    return _subgraphs.setdefault((graph.address, level), Subgraph(graph, level))


def einsum_shape(equation: str, *shapes: Iterable[Extent]) -> tuple[Extent, ...]:
    """The shape of the result. An extent may be None (unknown) or a str (a name)."""
    for shape in shapes:
        if isinstance(shape, str) or not isinstance(shape, Iterable):
            raise TypeError(f"a shape must be a tuple of extents, not {shape!r}")
    extents = [list(map(_extent, shape)) for shape in shapes]
    return tuple(_core.einsum_shape(_checked_equation(equation), extents))


def normalize(equation: str, ndims: Iterable[int] | None = None, *, short: bool = False) -> str:
    """The canonical spelling: no blanks, an explicit output, and labels renamed in order.

    With `ndims`, ellipses are expanded. `short` drops an output that the implicit rule gives.
    """
    return _core.normalize(_checked_equation(equation), _ranks(ndims), bool(short))
