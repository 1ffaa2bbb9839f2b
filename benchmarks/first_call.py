"""Times the first call with a new equation on small operands, beside jax.jit's."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence

from einjit._bench import peers
from einjit._bench.problem import Problem
from einjit._bench.race import Judge, Race, expected_result
from einjit._bench.timing import Call, tolerance_of
from einjit._bench.workers import Workers

from . import harness
from .einsum import load_cases

# Run first, so that no case pays for starting a library.
_WARM_UP = Problem("abc,cd,bd->da", ((2, 3, 4), (4, 5), (3, 5)), "float32")


def _race(workers: Workers, problem: Problem) -> Race:
    path = peers.find_path(problem)
    expected = workers.run("reference", expected_result, problem, path)
    judge = Judge(workers, expected, tolerance_of(problem.dtype), budget=0)
    judge.enter("einjit", functools.partial(peers.CONTENDERS["einjit"].prepare, problem, path))
    judge.enter("jax", functools.partial(_not_yet_compiled_by_jax, problem))
    return dataclasses.replace(judge.race, seconds=judge.race.first_seconds)


def _not_yet_compiled_by_jax(problem: Problem) -> Call:
    einsum = functools.partial(peers.import_jax().numpy.einsum, problem.equation)
    return peers.jitted_by_jax(einsum, problem.operands(), ahead_of_time=False)


def main(arguments: Sequence[str] | None = None) -> int:
    options = harness.argument_parser(__doc__).parse_args(arguments)
    problems = {case.name: case.problem for case in load_cases() if case.family == "tiny"}
    with Workers(options.threads) as workers:
        _race(workers, _WARM_UP)
        races = harness.run_races(problems, functools.partial(_race, workers))
    return harness.finish(options, races, ["einjit", "jax"])


if __name__ == "__main__":
    raise SystemExit(main())
