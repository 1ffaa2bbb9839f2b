"""Compares the contraction orders of einjit and of opt_einsum's `auto`: cost, and time to find."""

from __future__ import annotations

import math
import random
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import opt_einsum

import einjit
from einjit._bench.timing import best_seconds

from . import harness

_OPERAND_COUNTS = (10, 16, 30, 50, 100, 300, 1000)
_TIMING_BUDGET = 0.05

Edges = list[tuple[int, int]]


class Network(NamedTuple):
    name: str
    family: str
    equation: str
    shapes: list[tuple[int, ...]]


def _network(family: str, edges: Edges, extents: range, rng: random.Random) -> Network:
    """One operand per vertex and one label per edge. An edge to vertex -1 is the output's."""
    terms: dict[int, str] = {-1: ""}
    sizes = {}
    for number, edge in enumerate(edges):
        label = opt_einsum.get_symbol(number)
        sizes[label] = rng.choice(extents)
        for vertex in edge:
            terms[vertex] = terms.get(vertex, "") + label
    output, *operands = (terms[vertex] for vertex in sorted(terms))
    return Network(
        f"{family}-{len(operands)}-extents-{extents[0]}-{extents[-1]}",
        family,
        f"{','.join(operands)}->{output}",
        [tuple(sizes[label] for label in term) for term in operands],
    )


def _chain(count: int) -> Edges:
    return [(vertex - 1, vertex) for vertex in range(count)] + [(count - 1, -1)]


def _lattice(count: int) -> Edges:
    columns = math.isqrt(count)
    across = [(site - 1, site) for site in range(count) if site % columns]
    return across + [(site - columns, site) for site in range(columns, count)]


def _regular(count: int, degree: int, rng: random.Random) -> Edges:
    ends = list(range(count)) * degree
    while True:
        rng.shuffle(ends)
        edges = [(min(pair), max(pair)) for pair in zip(ends[::2], ends[1::2], strict=True)]
        if len(set(edges)) == len(edges) and all(a != b for a, b in edges):
            return edges


def networks(seed: int) -> Iterator[Network]:
    rng = random.Random(seed)
    for count in _OPERAND_COUNTS:
        yield _network("chain", _chain(count), range(2, 65), rng)
        for extents in (range(2, 3), range(2, 6)):
            yield _network("lattice", _lattice(count), extents, rng)
            yield _network("regular", _regular(count, 3, rng), extents, rng)


def _measure(network: Network) -> dict[str, Any]:
    equation = network.equation
    arrays = [np.ones(shape, np.float32) for shape in network.shapes]
    searches = {
        "einjit": lambda: einjit.einsum_path(equation, *arrays)[0][1:],
        "opt_einsum": lambda: opt_einsum.contract_path(equation, *arrays, optimize="auto")[0],
    }
    flops = {
        name: float(opt_einsum.contract_path(equation, *arrays, optimize=search())[1].opt_cost)
        for name, search in searches.items()
    }
    seconds = {name: best_seconds(search, _TIMING_BUDGET) for name, search in searches.items()}
    return {
        "name": network.name,
        "family": network.family,
        "flops": flops,
        "seconds": seconds,
        "cost_ratio": flops["einjit"] / flops["opt_einsum"],
        "sooner": seconds["opt_einsum"] / seconds["einjit"],
    }


def _table(records: Sequence[dict[str, Any]]) -> str:
    def ratios(group: Sequence[dict[str, Any]]) -> list[str]:
        cost = harness.geometric_mean(record["cost_ratio"] for record in group)
        sooner = harness.geometric_mean(record["sooner"] for record in group)
        return [f"{cost:.3g}", harness.format_ratio(sooner)]

    rows = [
        [
            record["name"],
            f"{record['flops']['einjit']:.3g}",
            *map(harness.format_time, record["seconds"].values()),
            *ratios([record]),
        ]
        for record in records
    ]
    for family in dict.fromkeys(record["family"] for record in records):
        group = [record for record in records if record["family"] == family]
        rows.append([f"Geometric mean, {family}", "", "", "", *ratios(group)])
    rows.append(["Geometric mean", "", "", "", *ratios(records)])
    header = ["Network", "FLOPs", "einjit", "opt_einsum", "FLOPs over opt_einsum's", "Sooner"]
    return harness.markdown_table(header, rows)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = harness.argument_parser(__doc__)
    harness.add_name_filter(parser)
    parser.add_argument("--seed", type=int, default=0, help="of the graphs and their extents")
    options = parser.parse_args(arguments)
    cases = [network for network in networks(options.seed) if options.name.search(network.name)]
    if not cases:
        parser.error("no case matches")
    records = []
    for number, network in enumerate(cases, 1):
        print(f"[{number:3}/{len(cases)}] {network.name}", file=sys.stderr, flush=True)
        records.append(_measure(network))
    harness.save(options, {"cases": records})
    print(_table(records))
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
