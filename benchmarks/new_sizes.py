"""Times calls that each have a new sequence length, beside numpy.einsum(optimize=True)."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Sequence

import numpy as np

import einjit
from einjit._bench.problem import Problem
from einjit._bench.race import WRONG, Race
from einjit._bench.timing import Fingerprint, fingerprint, tolerance_of
from einjit._bench.workers import Workers

from . import harness

_LENGTHS = range(20, 221)
_WARM_UP_LENGTH = 240
_EXTENTS = {"b": 2, "h": 8, "d": 64, "m": 256, "r": 16}  # The labels q and k are the sequence.
_EQUATIONS = {
    "attention-scores": "bhqd,bhkd->bhqk",
    "attention-context": "bhqk,bkhd->bqhd",
    "head-projection": "bqm,mhd->bhqd",
    "low-rank-scores": "bqd,dr,bkr->bqk",
    "row-norms": "bqm,bqm->bq",
}
_EINSUMS: dict[str, Callable[..., np.ndarray]] = {
    "einjit": einjit.einsum,
    "numpy-opt": functools.partial(np.einsum, optimize=True),
}


def _sweep(contender: str, equation: str) -> tuple[float, list[Fingerprint]]:
    """The mean time of a call, and each call's result."""
    terms = equation.partition("->")[0].split(",")
    times, results = [], []
    for length in (_WARM_UP_LENGTH, *_LENGTHS):
        shapes = tuple(tuple(_EXTENTS.get(label, length) for label in term) for term in terms)
        operands = Problem(equation, shapes, "float32").operands()
        start = time.perf_counter()
        result = _EINSUMS[contender](equation, *operands)
        times.append(time.perf_counter() - start)
        results.append(fingerprint(result))
    return sum(times[1:]) / len(_LENGTHS), results


def _race(workers: Workers, equation: str) -> Race:
    race = Race()
    race.seconds["numpy-opt"], expected = workers.run("numpy-opt", _sweep, "numpy-opt", equation)
    seconds, results = workers.run("einjit", _sweep, "einjit", equation)
    pairs = zip(results, expected, strict=True)
    if all(ours.matches(theirs, tolerance_of("float32")) for ours, theirs in pairs):
        race.seconds["einjit"] = seconds
    else:
        race.failures["einjit"] = WRONG
    return race


def main(arguments: Sequence[str] | None = None) -> int:
    options = harness.argument_parser(__doc__).parse_args(arguments)
    with Workers(options.threads) as workers:
        races = harness.run_races(_EQUATIONS, functools.partial(_race, workers))
    return harness.finish(options, races, list(_EINSUMS))


if __name__ == "__main__":
    raise SystemExit(main())
