"""Runs one problem on each contender in turn, and checks every result."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

from . import peers
from .problem import Problem
from .timing import Call, Fingerprint, fingerprint, measure, tolerance_of
from .workers import WorkerError, Workers

DEFAULT_BUDGET = 0.1
WRONG = "wrong result"

# Plain NumPy runs one loop nest on one core, and no faster than this many iterations a second.
_NAIVE_RATE = 8e9
_NAIVE_GRACE_SECONDS = 2e-3


@dataclasses.dataclass
class Race:
    """Times in seconds, of contenders whose result was right, and why the others have none."""

    seconds: dict[str, float] = dataclasses.field(default_factory=dict)
    first_seconds: dict[str, float] = dataclasses.field(default_factory=dict)
    failures: dict[str, str] = dataclasses.field(default_factory=dict)

    def best_peer(self) -> str | None:
        names = (name for name in self.seconds if name != "einjit")
        return min(names, key=self.seconds.__getitem__, default=None)

    def best_peer_seconds(self) -> float:
        best = self.best_peer()
        return self.seconds[best] if best else math.inf

    def ratio(self) -> float | None:
        """The fastest peer's time over einjit's."""
        if "einjit" not in self.seconds or not self.best_peer():
            return None
        return self.best_peer_seconds() / self.seconds["einjit"]

    def as_dict(self) -> dict[str, Any]:
        return {**dataclasses.asdict(self), "best_peer": self.best_peer(), "ratio": self.ratio()}


@dataclasses.dataclass
class Judge:
    workers: Workers
    expected: Fingerprint
    tolerance: float
    budget: float = DEFAULT_BUDGET
    race: Race = dataclasses.field(default_factory=Race)

    def enter(self, name: str, prepare: Callable[[], Call]) -> None:
        """Times the call that `prepare` makes in the process `name`."""
        rival = math.inf if name == "einjit" else self.race.best_peer_seconds()
        try:
            measurement = self.workers.run(name, measure, prepare, self.budget, rival)
        except WorkerError as error:
            self.race.failures[name] = str(error)
            return
        if measurement.fingerprint.matches(self.expected, self.tolerance):
            self.race.seconds[name] = measurement.seconds
            self.race.first_seconds[name] = measurement.first_seconds
        else:
            self.race.failures[name] = WRONG


def expected_result(problem: Problem, path: peers.Path) -> Fingerprint:
    return fingerprint(peers.reference(problem, path))


def race_einsum(
    workers: Workers,
    problem: Problem,
    path: peers.Path,
    contenders: Iterable[str],
    budget: float = DEFAULT_BUDGET,
    **einjit_options: Any,
) -> Race:
    expected = workers.run("reference", expected_result, problem, path)
    judge = Judge(workers, expected, tolerance_of(problem.dtype), budget)
    for name in contenders:
        time_to_beat = max(judge.race.best_peer_seconds(), _NAIVE_GRACE_SECONDS)
        if name == "numpy" and problem.naive_iterations() > _NAIVE_RATE * time_to_beat:
            judge.race.failures[name] = "skipped: the naive loop is too long"
            continue
        options = einjit_options if name == "einjit" else {}
        prepare = peers.CONTENDERS[name].prepare
        judge.enter(name, functools.partial(prepare, problem, path, **options))
    return judge.race
