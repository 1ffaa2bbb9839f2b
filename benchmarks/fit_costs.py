"""Refits this machine's column of the cost table, by timing the plans that other costs give.

One cost at a time is raised or lowered. The change stays if the plans that it alters run faster
beyond noise, twice over. The table is rewritten only if problems of other sizes gain too.
"""

from __future__ import annotations

import argparse
import math
import random
import re
import statistics
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from einjit import _core
from einjit._bench.problem import Problem
from einjit._bench.workers import usable_cores

from .einsum import load_cases
from .on_paper import Job, einsum_job, fusion_jobs

Costs = Mapping[str, float]

TABLE = Path(__file__).parent.parent / "jit" / "target" / "cost_table.inc"
_COLUMNS = ("base", "intel", "amd")
_ROW = re.compile(r"^COST\((\w+), *(.*)\)$", re.MULTILINE)

# These trade speed for memory or for the time of a first call, which a warm run does not show.
_NOT_FITTED = re.compile("spilled_bytes|long_row_bytes|.*_price|.*_room|onednn_.*|fork.*")
# These change a plan in ways that its report does not show.
_UNREPORTED = ("prefetch_bytes", "lookahead_pace", "occasional_fetch_share", "uncached_bytes")
_AT_MOST_ONE = re.compile(r".*_share|usable_l\d|crowding_start")

_FACTOR = 1.6
_LONGEST_SECONDS = 0.02
_LEAST_GAIN = 0.002
_LEAST_CERTAINTY = 1.7  # In standard errors.


def _describe(steps: Sequence[_core.StepReport]) -> str:
    return ";".join(f"{s.formula} {s.sizes} {s.kernel} ({_describe(s.parts)})" for s in steps)


class Trial:
    """One problem, and how its plans' times compare with that of the plan it began with."""

    def __init__(self, job: Job, cores: int, avx2: bool, costs: Costs) -> None:
        self.job, self._cores, self._avx2 = job, cores, avx2
        key, self._first = self._plan(costs)
        self._first_key = key
        self._samples: dict[str, list[float]] = {}

    def _plan(self, costs: Costs) -> tuple[str, _core.Plan]:
        plan = self.job.plan(self._cores, costs=costs, avx2=self._avx2)
        return f"{_describe(plan.steps())} {[costs[name] for name in _UNREPORTED]}", plan

    def log_time(self, costs: Costs, samples: int = 1) -> float:
        key, plan = self._plan(costs)
        if key == self._first_key:
            return 0
        known = self._samples.setdefault(key, [])
        while len(known) < samples:
            ours, first = (sum(each.profile(self.job.operands)) for each in (plan, self._first))
            known.append(math.log(ours / first))
        return statistics.median(known)


def _jobs(generator: random.Random, cores: int) -> list[Job]:
    """The benchmark's equations and plain products, at sizes that the benchmark does not use."""
    jobs = list(fusion_jobs())
    for name, family, problem in load_cases():
        if family == "tiny":
            continue
        seconds = einsum_job(name, family, problem).plan(cores).estimated_seconds
        scale = generator.uniform(0.6, 1.4) * min(1, _LONGEST_SECONDS / seconds)
        jobs.append(einsum_job(name, family, problem.scaled(scale)))
    for dtype in ("float32", "float64") * 6:
        m, n, k = (round(2 ** generator.uniform(7.5, 10.8)) for _ in range(3))
        jobs.append(einsum_job("product", "plain", Problem("ik,kj->ij", ((m, k), (k, n)), dtype)))
    return jobs


def _trials(seed: int, cores: int, costs: Costs) -> list[Trial]:
    """A column also serves its maker's older processors, so half of them run on AVX2."""
    generator = random.Random(seed)
    return [Trial(job, cores, generator.random() < 0.5, costs) for job in _jobs(generator, cores)]


def is_clear_gain(gains: Sequence[float]) -> bool:
    """`gains` has each problem's, as a logarithm. Those whose plans are the same have 0."""
    error = math.sqrt(sum(gain * gain for gain in gains))
    return statistics.fmean(gains) > _LEAST_GAIN and sum(gains) > _LEAST_CERTAINTY * error


def _gains(trials: Sequence[Trial], old: Costs, new: Costs, samples: int) -> list[float]:
    return [trial.log_time(old, samples) - trial.log_time(new, samples) for trial in trials]


def fit(trials: Sequence[Trial], costs: Costs, names: Sequence[str], seconds: float) -> Costs:
    deadline = time.monotonic() + seconds
    pending = [(name, factor) for name in names for factor in (1 / _FACTOR, _FACTOR)]
    while pending and time.monotonic() < deadline:
        name, factor = pending.pop(0)
        value = float(f"{costs[name] * factor:.3g}")
        new = {**costs, name: min(value, 1) if _AT_MOST_ONE.fullmatch(name) else value}
        if all(is_clear_gain(_gains(trials, costs, new, samples)) for samples in (1, 3)):
            gain = statistics.fmean(_gains(trials, costs, new, 3))
            print(f"{name}: {costs[name]:g} to {new[name]:g} gains {gain:.1%}", file=sys.stderr)
            costs = new
            pending.append((name, factor))
    return costs


def with_column(table: str, column: str, costs: Costs) -> str:
    """The table's text, with the given costs in one column."""

    def rewrite(row: re.Match[str]) -> str:
        cells = [cell.strip() for cell in row[2].split(",")]
        if row[1] in costs:
            cells[_COLUMNS.index(column)] = f"{costs[row[1]]:.10g}"
        return f"COST({row[1] + ',':<33}{cells[0] + ',':<10}{cells[1] + ',':<10}{cells[2]})"

    return _ROW.sub(rewrite, table)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=usable_cores(), help="default: all cores")
    parser.add_argument("--minutes", type=float, default=30, help="the longest search")
    parser.add_argument("--costs", type=re.compile, default="", help="only those that match")
    parser.add_argument("--seed", type=int, default=0, help="chooses the problems' sizes")
    options = parser.parse_args(arguments)
    column, start = _core.host_costs()
    names = [n for n in start if options.costs.search(n) and not _NOT_FITTED.fullmatch(n)]
    trials = _trials(2 * options.seed, options.threads, start)
    costs = fit(trials, start, names, 60 * options.minutes)
    changed = {name: value for name, value in costs.items() if value != start[name]}
    if not changed:
        print(f"No change to the {column} column gains.")
        return 0
    gains = _gains(_trials(2 * options.seed + 1, options.threads, start), start, costs, 3)
    print(f"On other sizes, {changed} gains {math.expm1(statistics.fmean(gains)):.1%}.")
    if not is_clear_gain(gains):
        print("That is within noise, so the table is left as it was.")
        return 0
    TABLE.write_text(with_column(TABLE.read_text(), column, changed))
    print(f"Rewrote the {column} column of {TABLE}. Build again to use it.")
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
