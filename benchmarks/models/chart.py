"""Draws the results saved by `python -m benchmarks.models --json FILE`, for the README."""

from __future__ import annotations

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .. import harness

_PARTS = {"inference": "", "token": ", one token", "training": ", training"}
_MARKS = {
    "inductor": ("Inductor", "s", "#8a8a8a"),
    "onnxruntime": ("ONNX Runtime", "^", "#d9a03c"),
    "openvino": ("OpenVINO", "v", "#d1603d"),
    "einjit": ("einjit", "o", "#2a78b5"),
}


def draw(cases: Sequence[dict[str, Any]], path: Path) -> None:
    """A row for each model, with each contender's speed over eager PyTorch's."""
    from matplotlib.figure import Figure

    rows = {
        case["name"] + _PARTS[case["part"]]: case["seconds"]
        for case in cases
        if case["part"] in _PARTS and "eager" in case["seconds"]
    }
    figure = Figure(figsize=(8, 1.2 + 0.24 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for contender, (label, marker, colour) in _MARKS.items():
        ran = {i: seconds for i, seconds in enumerate(rows.values()) if contender in seconds}
        speeds = [seconds["eager"] / seconds[contender] for seconds in ran.values()]
        axes.scatter(speeds, list(ran), s=34, c=colour, marker=marker, label=label, zorder=2)
    axes.axvline(1, color="grey", linewidth=1, linestyle="--")
    axes.grid(axis="y", color="#eeeeee")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlabel("Speed over eager PyTorch")
    axes.set_yticks(range(len(rows)), list(rows))
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(_MARKS), frameon=False)
    harness.save_chart(figure, path)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("chart", type=Path, metavar="FILE.svg")
    options = parser.parse_args(arguments)
    draw(json.loads(options.results.read_text())["cases"], options.chart)
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
