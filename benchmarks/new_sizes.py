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

Einsum = Callable[..., np.ndarray]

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
_DECODING = "decoding-step"
_EINSUMS: dict[str, Einsum] = {
    "einjit": einjit.einsum,
    "numpy-opt": functools.partial(np.einsum, optimize=True),
}


def _operands(equation: str, length: int) -> list[np.ndarray]:
    terms = equation.partition("->")[0].split(",")
    shapes = tuple(tuple(_EXTENTS.get(label, length) for label in term) for term in terms)
    return list(Problem(equation, shapes, "float32").operands())


def _call_at(einsum: Einsum, case: str, length: int) -> Callable[[], np.ndarray]:
    if case != _DECODING:
        return functools.partial(einsum, _EQUATIONS[case], *_operands(_EQUATIONS[case], length))
    # One query attends to a cache that has grown by a token.
    query, keys, values = _operands("bhd,bhkd,bhkd->bhd", length)
    return lambda: einsum("bhk,bhkd->bhd", einsum("bhd,bhkd->bhk", query, keys), values)


def _sweep(contender: str, case: str) -> tuple[float, list[Fingerprint]]:
    """The mean time of a call, and each call's result. Only the threads are started beforehand."""
    einsum = _EINSUMS[contender]
    _call_at(einsum, case, _WARM_UP_LENGTH)()
    einjit.cache_clear()
    times, results = [], []
    for length in _LENGTHS:
        call = _call_at(einsum, case, length)
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
        results.append(fingerprint(result))
    return sum(times) / len(times), results


def _race(workers: Workers, case: str) -> Race:
    race = Race()
    race.seconds["numpy-opt"], expected = workers.run("numpy-opt", _sweep, "numpy-opt", case)
    seconds, results = workers.run("einjit", _sweep, "einjit", case)
    pairs = zip(results, expected, strict=True)
    if all(ours.matches(theirs, tolerance_of("float32")) for ours, theirs in pairs):
        race.seconds["einjit"] = seconds
    else:
        race.failures["einjit"] = WRONG
    return race


def main(arguments: Sequence[str] | None = None) -> int:
    options = harness.argument_parser(__doc__).parse_args(arguments)
    with Workers(options.threads) as workers:
        cases = {case: case for case in (*_EQUATIONS, _DECODING)}
        races = harness.run_races(cases, functools.partial(_race, workers))
    return harness.finish(options, races, list(_EINSUMS))


if __name__ == "__main__":
    raise SystemExit(main())
