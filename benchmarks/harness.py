"""What the benchmarks share: options, progress, tables and saved results."""

from __future__ import annotations

import argparse
import importlib.metadata
import json
import platform
import re
import statistics
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from einjit._bench.race import Race
from einjit._bench.timing import format_seconds
from einjit._bench.workers import usable_cores

_PACKAGES = ("einjit", "numpy", "opt_einsum", "torch", "jax", "pytblis")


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
