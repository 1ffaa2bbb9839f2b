"""Times the problems of workloads.json on einjit and on each installed peer."""

from __future__ import annotations

import argparse
import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from einjit._bench import peers
from einjit._bench.problem import Problem
from einjit._bench.race import DEFAULT_BUDGET, race_einsum
from einjit._bench.workers import Workers

from . import harness, report
from .roofline import Roofline

_TIMEOUT = 60.0
_CASES_PER_ROOFLINE = 20  # A shared machine has slow spells, and one sample may fall in one.


class Case(NamedTuple):
    name: str
    family: str
    problem: Problem


def load_cases() -> list[Case]:
    entries = json.loads(Path(__file__).with_name("workloads.json").read_text())
    return [
        Case(
            entry["name"],
            entry["family"],
            Problem(entry["equation"], tuple(map(tuple, entry["shapes"])), entry["dtype"]),
        )
        for entry in entries
    ]


def _parse(arguments: Sequence[str] | None) -> tuple[argparse.Namespace, list[Case]]:
    cases = load_cases()
    families = list(dict.fromkeys(case.family for case in cases))
    parser = harness.argument_parser(__doc__)
    harness.add_name_filter(parser)
    parser.add_argument("--family", nargs="+", choices=families, default=families)
    parser.add_argument(
        "--contenders", nargs="+", choices=peers.CONTENDERS, default=peers.installed()
    )
    parser.add_argument(
        "--scale", type=float, default=1.0, help="lengthen each problem's longest axis by this"
    )
    parser.add_argument(
        "--budget", type=float, default=DEFAULT_BUDGET, help="seconds of repeats for each timing"
    )
    parser.add_argument("--gopt-level", type=int, help="default: einsum's own")
    parser.add_argument("--no-roofline", action="store_true", help="skip measuring the machine")
    options = parser.parse_args(arguments)
    cases = [c for c in cases if c.family in options.family and options.name.search(c.name)]
    if not cases:
        parser.error("no case matches")
    return options, cases


def _run(workers: Workers, cases: list[Case], options: argparse.Namespace) -> dict[str, Any]:
    rooflines, solved = [], []
    contenders = [name for name in peers.CONTENDERS if name in options.contenders]
    keywords = {} if options.gopt_level is None else {"gopt_level": options.gopt_level}
    records = []
    for index, case in enumerate(cases):
        if not options.no_roofline and index % _CASES_PER_ROOFLINE == 0:
            rooflines.append(workers.run("reference", Roofline.measure))
        problem = case.problem.scaled(options.scale)
        path = peers.find_path(problem)
        solved.append((problem, path))
        race = race_einsum(workers, problem, path, contenders, options.budget, **keywords)
        harness.show_progress(index, len(cases), case.name, race)
        records.append(
            {
                "name": case.name,
                "family": case.family,
                **dataclasses.asdict(problem),
                **race.as_dict(),
            }
        )
    roofline = Roofline.fastest(rooflines) if rooflines else None
    for record, (problem, path) in zip(records, solved, strict=True):
        record["roofline_seconds"] = roofline and roofline.seconds(problem, path)
    return {
        "scale": options.scale,
        "contenders": contenders,
        "roofline": roofline and dataclasses.asdict(roofline),
        "cases": records,
    }


def main(arguments: Sequence[str] | None = None) -> int:
    options, cases = _parse(arguments)
    with Workers(options.threads, _TIMEOUT * max(1.0, options.scale)) as workers:
        results = _run(workers, cases, options)
    harness.save(options, results)
    print(report.summary(results))
    return int(any("einjit" in record["failures"] for record in results["cases"]))


if __name__ == "__main__":
    raise SystemExit(main())
