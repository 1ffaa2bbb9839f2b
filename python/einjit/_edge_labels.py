"""Finds which of an einsum's labels each axis of each value of a graph stands for."""

import itertools
from collections.abc import Sequence

from einjit import _core

# Each axis lists its labels: several after a reshape, none if its extent is 1.
_Axes = list[str]

_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47)


def _text(axes: Sequence[str]) -> str:
    return "".join(axis if len(axis) == 1 else f"({axis})" if axis else "·" for axis in axes)


def _of_einsum_nodes(graph: _core.Graph) -> dict[int, str]:
    labels: dict[int, str] = {}
    for value, (op, arguments, _) in enumerate(graph.nodes()):
        if op.name == "Einsum":
            terms, _, output = "".join(op.attributes()["equation"].split()).partition("->")
            labels.update(zip([*arguments, value], [*terms.split(","), output], strict=False))
    return labels


def _of_primitives(graph: _core.Graph) -> dict[int, str]:
    """Gives each label a prime for its extent, and reads the labels off the inferred shapes."""
    terms = graph.equation.partition("->")[0].split(",")
    primes = dict(zip(dict.fromkeys("".join(terms)), _PRIMES, strict=False))
    infos = graph.infer([_core.ValueInfo(graph.dtype, [primes[i] for i in term]) for term in terms])
    axes: list[_Axes] = []
    for (_, arguments, _), info in zip(graph.nodes(), infos, strict=True):
        order = dict.fromkeys(itertools.chain(*("".join(axes[i]) for i in arguments), primes))
        axes.append(
            ["".join(i for i in order if (extent or 1) % primes[i] == 0) for extent in info.shape]
        )
    return dict(enumerate(map(_text, axes)))


def edge_labels(graph: _core.Graph) -> dict[int, str]:
    """Text such as "b(ij)·" for the values whose axes have labels."""
    if not graph.equation:
        return _of_einsum_nodes(graph)
    inputs, _, output = graph.equation.partition("->")
    if len(set(inputs) - {","}) <= len(_PRIMES):
        return _of_primitives(graph)
    return dict(zip([*graph.inputs, *graph.outputs], [*inputs.split(","), output], strict=True))
