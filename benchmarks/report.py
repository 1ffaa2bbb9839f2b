"""Turns the results saved by `python -m benchmarks --json FILE` into tables and a chart."""

from __future__ import annotations

import argparse
import collections
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .harness import format_ratio, format_time, geometric_mean, markdown_table, save_chart

Record = dict[str, Any]


def _by_family(results: Record) -> dict[str, list[Record]]:
    families = collections.defaultdict(list)
    for case in results["cases"]:
        families[case["family"]].append(case)
    return families


def _quotient(numerator: float | None, denominator: float | None) -> float | None:
    return numerator / denominator if numerator and denominator else None


def _roofline_share(case: Record, contender: str) -> float | None:
    return _quotient(case["roofline_seconds"], case["seconds"].get(contender))


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"


def _family_row(family: str, cases: list[Record]) -> list[object]:
    ratios = [case["ratio"] for case in cases if case["ratio"]]
    return [
        family,
        len(cases),
        format_ratio(geometric_mean(ratios)),
        format_ratio(min(ratios, default=None)),
        format_ratio(max(ratios, default=None)),
        sum(ratio < 1 for ratio in ratios),
        _percent(geometric_mean(_roofline_share(case, "einjit") for case in cases)),
        _percent(geometric_mean(_roofline_share(case, case["best_peer"]) for case in cases)),
    ]


def _against_peer(peer: str, cases: list[Record]) -> str:
    ratios = [_quotient(case["seconds"].get(peer), case["seconds"].get("einjit")) for case in cases]
    ran = sum(ratio is not None for ratio in ratios)
    note = f" ({ran} of {len(cases)})" if 0 < ran < len(cases) else ""
    return format_ratio(geometric_mean(ratios)) + note


def _case_table(cases: list[Record]) -> str:
    rows = (
        [
            case["name"],
            case["family"],
            case["failures"].get("einjit") or format_time(case["seconds"].get("einjit")),
            case["best_peer"] or "-",
            format_time(case["seconds"].get(case["best_peer"])),
            format_ratio(case["ratio"]),
            _percent(_roofline_share(case, "einjit")),
        ]
        for case in cases
    )
    header = ["Case", "Family", "einjit", "Fastest peer", "Its time", "Ratio", "Of roofline"]
    return markdown_table(header, rows)


def summary(results: Record) -> str:
    families = _by_family(results)
    peers = [name for name in results["contenders"] if name != "einjit"]
    header = ["Family", "Cases", "Ratio", "Worst", "Best", "Losses", "Of roofline", "Fastest peer"]
    parts = [
        "The fastest peer's time over einjit's, and the share of the roofline that each reaches "
        "(geometric means):",
        markdown_table(header, (_family_row(*family) for family in families.items())),
        "Each peer's time over einjit's, on the cases that it ran:",
        markdown_table(
            ["Family", *peers],
            ([name, *(_against_peer(p, cases) for p in peers)] for name, cases in families.items()),
        ),
    ]
    losses = [c for c in results["cases"] if "einjit" in c["failures"] or (c["ratio"] or 1) < 1]
    if losses:
        parts += ["Cases that einjit loses:", _case_table(losses)]
    if roofline := results["roofline"]:
        rates = (f"{rate / 1e9:.0f} GFLOP/s in {name}" for name, rate in roofline["flops"].items())
        parts += [f"Roofline: {', '.join(rates)}, {roofline['bytes_per_second'] / 1e9:.0f} GB/s."]
    return "\n\n".join(parts)


def draw_chart(results: Record, path: Path) -> None:
    """A dot for each case's ratio, and a bar at each family's geometric mean."""
    from matplotlib.figure import Figure

    families = _by_family(results)
    figure = Figure(figsize=(8, 1.2 + 0.45 * len(families)), layout="constrained")
    axes = figure.subplots()
    names = []
    for row, (family, cases) in enumerate(families.items()):
        ratios = [case["ratio"] for case in cases if case["ratio"]]
        mean = geometric_mean(ratios)
        names.append(f"{family}  {format_ratio(mean)}")
        colours = ["#2a78b5" if ratio >= 1 else "#d1603d" for ratio in ratios]
        heights = row + np.linspace(-0.25, 0.25, len(ratios))
        axes.scatter(ratios, heights, s=18, c=colours, alpha=0.75, linewidths=0)
        if mean:
            axes.vlines(mean, row - 0.38, row + 0.38, color="black", linewidth=2)
    axes.axvline(1, color="grey", linewidth=1, linestyle="--")
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlabel("Speed over each case's fastest peer (dots: cases, bars: geometric means)")
    axes.set_yticks(range(len(names)), names)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    save_chart(figure, path)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--cases", action="store_true", help="add a row for every case")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg")
    options = parser.parse_args(arguments)
    results = json.loads(options.results.read_text())
    machine = results["machine"]
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    print(f"{machine['cpu']}; threads: {machine['threads']}; {versions}.\n\n{summary(results)}")
    if options.cases:
        print(f"\nAll cases:\n\n{_case_table(results['cases'])}")
    if options.chart:
        draw_chart(results, options.chart)
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
