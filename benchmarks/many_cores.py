"""Estimates how the benchmarks' plans would share out on machines of 16 and 64 cores."""

from __future__ import annotations

import argparse
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from einjit import _core

from . import harness
from .on_paper import all_jobs

MACHINES = {"icelake": 16, "server64": 64}
# Waking a thread for less work than this costs more than it saves.
_SECONDS_WORTH_A_CORE = 10e-6


class Shares(NamedTuple):
    """Of a plan's work. On n cores the best is no serial share, and 1/n for the longest worker."""

    serial: float
    longest: float
    busy: float  # The mean share of the time for which a core works, of those worth waking.


def shares_of(plan: _core.Plan, cores: int) -> Shares:
    steps = plan.steps()
    work = sum(step.work_seconds for step in steps)
    longest = sum(step.estimated_seconds for step in steps) / work
    useful = max(1.0, min(cores, work / _SECONDS_WORTH_A_CORE))
    serial = sum(step.serial_seconds for step in steps) / work
    return Shares(serial, longest, min(1.0, 1 / (longest * useful)))


def _summary(family: str, cores: int, shares: Sequence[Shares]) -> list[object]:
    return [
        family,
        cores,
        f"{max(each.serial for each in shares):.1%}",
        f"{statistics.median(each.longest for each in shares):.1%}",
        f"{statistics.median(each.busy for each in shares):.0%}",
        f"{min(each.busy for each in shares):.0%}",
    ]


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    harness.add_name_filter(parser)
    options = parser.parse_args(arguments)
    jobs = [job for job in all_jobs() if options.name.search(job.name)]
    rows, summaries = [], []
    for target, cores in MACHINES.items():
        families: dict[str, list[Shares]] = {}
        for job in jobs:
            shares = shares_of(job.plan(cores, target), cores)
            families.setdefault(job.family, []).append(shares)
            rows.append([job.name, cores, *(f"{share:.1%}" for share in shares)])
        summaries += [_summary(family, cores, each) for family, each in families.items()]
    print(harness.markdown_table(["Case", "Cores", "Serial", "Longest worker", "Busy"], rows))
    headings = ["Worst serial", "Median longest", "Median busy", "Worst busy"]
    print(f"\n{harness.markdown_table(['Family', 'Cores', *headings], summaries)}")
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
