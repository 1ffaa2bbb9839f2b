"""The benchmarks' problems as graphs, to be planned for any target."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

import einjit
from einjit import _core
from einjit._bench.problem import Problem

from .einsum import load_cases
from .fusion_cases import CASES


class Job(NamedTuple):
    name: str
    family: str
    graph: _core.Graph
    operands: tuple[_core.ValueInfo, ...]

    def plan(
        self,
        cores: int,
        target: str | None = None,
        costs: Mapping[str, float] | None = None,
        avx2: bool = False,
    ) -> _core.Plan:
        return _core.plan_for_target(
            self.graph, self.operands, target, cores, dict(costs or {}), avx2
        )


def einsum_job(name: str, family: str, problem: Problem) -> Job:
    ndims = [len(shape) for shape in problem.shapes]
    graph = einjit.einsum_graph(problem.equation, dtype=problem.dtype, ndims=ndims)._graph
    operands = tuple(_core.ValueInfo(problem.dtype, list(shape)) for shape in problem.shapes)
    return Job(name, family, graph, operands)


def fusion_jobs() -> Iterator[Job]:
    for name, case in CASES.items():
        jitted = einjit.jit(functools.partial(case.array_code, np))
        subgraph, arrays = jitted._subgraph_for(*case.operands())  # type: ignore[attr-defined]
        operands = tuple(_core.ValueInfo(x.dtype.name, list(x.shape)) for x in arrays)
        yield Job(name, "fusion", subgraph._graph, operands)


def all_jobs() -> list[Job]:
    """All but the tiny ones, which are bound by the cost of a call."""
    cases = (case for case in load_cases() if case.family != "tiny")
    return [*(einsum_job(*case) for case in cases), *fusion_jobs()]
