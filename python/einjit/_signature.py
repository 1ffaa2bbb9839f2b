"""What a graph's inputs are taken to be, when there are no arrays to say."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from einjit import _arguments, _core

_PRODUCT_RANKS = {"MatrixMul": 2, "BatchedMatrixMul": 3}


class Input(NamedTuple):
    """An extent is a number, a name that equal extents share, or None."""

    dtype: str
    shape: tuple[int | str | None, ...]

    def info(self) -> _core.ValueInfo:
        return _core.ValueInfo(self.dtype, [e if isinstance(e, int) else None for e in self.shape])


def default_names(stem: str, count: int) -> list[str]:
    return [f"{stem}{index}" for index in range(count)]


def _per_input(
    given: Any, keyword: str, names: Sequence[str], arrays: Mapping[str, Any]
) -> list[Any]:
    """`given` has an entry for each input or for each that has no array, or goes by name."""
    if given is None:
        return [None] * len(names)
    if not isinstance(given, Mapping):
        given = list(given)
        described = names if len(given) == len(names) else [n for n in names if n not in arrays]
        if len(given) != len(described):
            raise ValueError(f"{keyword} has {len(given)} entries for {len(names)} inputs")
        given = dict(zip(described, given, strict=True))
    check_known(given, keyword, names)
    return [given.get(name) for name in names]


def check_known(given: Mapping[str, Any], keyword: str, names: Sequence[str]) -> None:
    for name in given:
        if name not in names:
            raise ValueError(f"{keyword} names {name!r}, but the inputs are {list(names)}")


def _implied_ranks(graph: _core.Graph) -> dict[int, int]:
    """The ranks of the values that an op takes at one rank only."""
    ranks: dict[int, int] = {}
    for value, (op, arguments, _) in enumerate(graph.nodes()):
        if op.name == "Input" and op.attributes().get("ndim") is not None:
            ranks[value] = op.attributes()["ndim"]
        elif op.name in _PRODUCT_RANKS:
            ranks = dict.fromkeys(arguments, _PRODUCT_RANKS[op.name]) | ranks
        elif op.name == "Einsum" and "..." not in op.attributes()["equation"]:
            terms, _ = _core.bind_equation(op.attributes()["equation"], None)
            ranks = dict(zip(arguments, map(len, terms), strict=False)) | ranks
    return ranks


def _extent(name: str, extent: Any) -> int | str | None:
    if extent is None or isinstance(extent, str):
        return extent or None
    if operator.index(extent) < 0:
        raise ValueError(f"input {name!r} has the negative extent {extent}; None is an unknown one")
    return operator.index(extent)


def describe_inputs(
    graph: _core.Graph,
    names: Sequence[str],
    arrays: Mapping[str, Any],
    ndims: Any = None,
    shapes: Any = None,
    dtypes: Any = None,
) -> list[Input]:
    implied = _implied_ranks(graph)
    inputs = []
    for value, name, ndim, shape, dtype in zip(
        graph.inputs,
        names,
        _per_input(ndims, "ndims", names, arrays),
        _per_input(shapes, "shapes", names, arrays),
        _per_input(dtypes, "dtypes", names, arrays),
        strict=True,
    ):
        if name in arrays:
            shape, dtype = arrays[name].shape, arrays[name].dtype
        if shape is None:
            ndim = implied.get(value) if ndim is None else operator.index(ndim)
            if ndim is None:
                raise ValueError(
                    f"subgraph {graph.name!r} takes input {name!r} at any rank: "
                    "say which with ndims= or shapes="
                )
            shape = [None] * ndim
        if ndim not in (None, len(shape)):
            raise ValueError(f"ndims gives {ndim} for input {name!r}, which has {len(shape)} axes")
        dtype = _arguments.dtype_name(graph.dtype if dtype is None else dtype)
        inputs.append(Input(dtype, tuple(_extent(name, extent) for extent in shape)))
    return inputs
