"""Times NumPy programs under einjit.jit, beside NumPy, and Numba and JAX on the same code."""

from __future__ import annotations

import functools
import importlib.util
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import einjit
from einjit._bench.race import Judge, Race
from einjit._bench.timing import Call, Fingerprint, fingerprint
from einjit._bench.workers import Workers

from .. import harness
from . import data, fields, images, learning, particles  # noqa: F401  # They register programs.
from .registry import PROGRAMS

_PEERS = ("numba", "jax")
# The programs iterate, which magnifies differences in rounding.
TOLERANCE = 1e-7
_BUDGET_SECONDS = 1.0
_TIMEOUT_SECONDS = 60
# What is compared, if not all. Across a mirrored border an image's slope is rounding error, whose
# sign decides between the directions 180 and -180.
_COMPARED = {"edges": np.s_[1:-1, 1:-1]}


class Results:
    """Joined only when they are checked. Each is scaled, so that a large one hides no other."""

    def __init__(self, name: str, results: Any) -> None:
        self._part = _COMPARED.get(name, ...)
        self._results = results if isinstance(results, tuple) else (results,)

    def __array__(self, *_args: Any, **_keywords: Any) -> Any:
        arrays = [np.asarray(each, float)[self._part].ravel() for each in self._results]
        return np.concatenate([x / 2 ** np.ceil(np.log2(1.1 * np.abs(x).max())) for x in arrays])


def _with_names(function: Any, numpy: Any, wrap: Callable[[Any], Any]) -> Any:
    """The same code with another `np`, in which it and the functions of its file are wrapped."""
    names = {**function.__globals__, "np": numpy}
    for name, value in names.items():
        if isinstance(value, types.FunctionType) and value.__module__ == function.__module__:
            names[name] = wrap(types.FunctionType(value.__code__, names, name, value.__defaults__))
    return names[function.__name__]


def _compiled(contender: str, function: Callable[..., Any]) -> Callable[..., Any]:
    if contender == "numba":
        return _with_names(function, np, importlib.import_module("numba").njit)
    if contender == "jax":
        jax = importlib.import_module("jax")
        jax.config.update("jax_enable_x64", True)
        jitted = jax.jit(_with_names(function, jax.numpy, lambda each: each))
        return lambda *arguments: jax.block_until_ready(jitted(*arguments))
    return einjit.jit(function) if contender == "einjit" else function


def _prepare(contender: str, name: str) -> Call:
    function, arguments = _compiled(contender, PROGRAMS[name].function), PROGRAMS[name].arguments()
    return lambda: Results(name, function(*arguments))


def _expected(name: str) -> Fingerprint:
    return fingerprint(_prepare("numpy", name)())


def _race(workers: Workers, peers: Sequence[str], name: str) -> Race:
    judge = Judge(workers, workers.run("numpy", _expected, name), TOLERANCE, _BUDGET_SECONDS)
    for contender in ("einjit", "numpy", *peers):
        judge.enter(contender, functools.partial(_prepare, contender, name))
    for peer in set(peers) & judge.race.failures.keys():
        judge.race.failures[peer] = "skipped: it does not run this code"
    return judge.race


def _table(races: dict[str, Race], contenders: Sequence[str]) -> str:
    def speed(race: Race, contender: str) -> float | None:
        return (
            race.seconds["numpy"] / race.seconds[contender] if contender in race.seconds else None
        )

    rows = [
        [name, harness.format_time(race.seconds["numpy"])]
        + [harness.format_ratio(speed(race, each)) for each in contenders]
        + [harness.format_time(race.first_seconds.get("einjit"))]
        for name, race in races.items()
    ]
    means = (harness.geometric_mean(speed(x, each) for x in races.values()) for each in contenders)
    rows.append(["Geometric mean", "", *map(harness.format_ratio, means), ""])
    return harness.markdown_table(["Program", "NumPy", *contenders, "einjit's first call"], rows)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = harness.argument_parser(__doc__)
    harness.add_name_filter(parser)
    parser.add_argument("--peers", nargs="*", choices=_PEERS, default=list(_PEERS))
    options = parser.parse_args(arguments)
    peers = [peer for peer in options.peers if importlib.util.find_spec(peer)]
    for peer in set(options.peers) - set(peers):
        print(f"{peer}: skipped, as it is not installed", file=sys.stderr)
    names = {name: name for name in PROGRAMS if options.name.search(name)}
    with Workers(options.threads, _TIMEOUT_SECONDS) as workers:
        races = harness.run_races(names, functools.partial(_race, workers, peers))
    harness.save(options, {"cases": [{"name": name, **x.as_dict()} for name, x in races.items()]})
    print(_table(races, ["einjit", *peers]))
    return int(any("einjit" in race.failures for race in races.values()))
