"""What the benchmarks share: options, progress, tables and saved results."""

from __future__ import annotations

import argparse
import functools
import importlib.metadata
import json
import platform
import re
import statistics
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from einjit._bench.race import Race
from einjit._bench.timing import format_seconds
from einjit._bench.workers import Workers, usable_cores

T = TypeVar("T")

_PACKAGES = (
    *("einjit", "numpy", "opt_einsum", "torch", "jax", "pytblis"),
    *("transformers", "onnxruntime", "openvino"),
)


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--threads", type=int, default=usable_cores(), help="default: all cores")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also save the results here")
    return parser


def add_name_filter(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--name", type=re.compile, default="", metavar="REGEX", help="only cases that match"
    )


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    found = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    return found[1] if found else platform.machine()


def _versions() -> dict[str, str]:
    found = (next(iter(importlib.metadata.distributions(name=name)), None) for name in _PACKAGES)
    return {package.name: package.version for package in found if package}


def save(options: argparse.Namespace, results: dict[str, Any]) -> None:
    if options.json:
        machine = {"cpu": _processor(), "threads": options.threads, "versions": _versions()}
        options.json.write_text(json.dumps({"machine": machine, **results}, indent=1) + "\n")


def save_chart(figure: Any, path: Path) -> None:
    """With text as text, and the same bytes for the same figure."""
    import matplotlib

    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "einjit"}):
        figure.savefig(path, metadata={"Date": None})


def show_progress(index: int, total: int, name: str, race: Race) -> None:
    parts = [f"[{index + 1:3}/{total}] {name:32}"]
    for contender in ("einjit", race.best_peer()):
        if contender in race.seconds:
            parts.append(f"{contender:>10} {format_seconds(race.seconds[contender]):>8}")
    if race.ratio():
        parts.append(f"{format_ratio(race.ratio()):>7}")
    parts += [
        f"({contender}: {why})"
        for contender, why in race.failures.items()
        if not why.startswith("skipped")
    ]
    print(*parts, file=sys.stderr, flush=True)


def geometric_mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value]
    return statistics.geometric_mean(known) if known else None


def format_ratio(ratio: float | None) -> str:
    if ratio is None:
        return "-"
    return f"{ratio:.2f}x" if ratio < 10 else f"{ratio:.0f}x"


def format_time(seconds: float | None) -> str:
    return "-" if seconds is None else format_seconds(seconds)


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells)


def run_races(cases: Mapping[str, T], run: Callable[[T], Race]) -> dict[str, Race]:
    races = {}
    for index, (name, case) in enumerate(cases.items()):
        races[name] = run(case)
        show_progress(index, len(cases), name, races[name])
    return races


def race_table(races: Mapping[str, Race], contenders: Sequence[str]) -> str:
    """Each contender's time, and the fastest peer's time over einjit's."""
    rows = [
        [case, *(format_time(race.seconds.get(c)) for c in contenders), format_ratio(race.ratio())]
        for case, race in races.items()
    ]
    mean = geometric_mean(race.ratio() for race in races.values())
    rows.append(["Geometric mean", *[""] * len(contenders), format_ratio(mean)])
    return markdown_table(["Case", *contenders, "Ratio"], rows)


def finish(
    options: argparse.Namespace, races: Mapping[str, Race], contenders: Sequence[str], **more: Any
) -> int:
    """Prints and saves the results. Returns the exit status, which is 1 if einjit failed a case."""
    cases = [{"name": name, **race.as_dict()} for name, race in races.items()]
    save(options, {"cases": cases, **more})
    print(race_table(races, contenders))
    return int(any("einjit" in race.failures for race in races.values()))


def run_beside_numpy(
    description: str | None,
    cases: Mapping[str, T],
    race: Callable[[Workers, T], Race],
    arguments: Sequence[str] | None,
) -> int:
    """All of a command that races the cases that `--name` picks."""
    parser = argument_parser(description)
    add_name_filter(parser)
    options = parser.parse_args(arguments)
    chosen = {name: case for name, case in cases.items() if options.name.search(name)}
    with Workers(options.threads, timeout=300) as workers:
        races = run_races(chosen, functools.partial(race, workers))
    return finish(options, races, ("einjit", "numpy"))
