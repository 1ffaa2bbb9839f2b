"""Times whole models under einjit, beside eager PyTorch, Inductor, ONNX Runtime and OpenVINO."""

from __future__ import annotations

import argparse
import importlib.util
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from einjit._bench.workers import Workers

from .. import harness
from . import tables
from .cases import CASES
from .parts import CONTENDERS, IN_PYTORCH, PARTS, Result, run_case

_TIMEOUT_SECONDS = 1800


def _options(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--models", nargs="+", choices=CASES, help="default: some for each part")
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument(
        "--budget", type=float, default=1.5, help="seconds of timing for a contender on a case"
    )
    parser.add_argument(
        "--keep",
        type=Path,
        metavar="FOLDER",
        help="keep exported models and Inductor's cache here, for later runs",
    )
    options = parser.parse_args(arguments)
    for name in list(options.contenders):
        if name not in IN_PYTORCH and not importlib.util.find_spec(name):
            print(f"{name}: skipped, as it is not installed", file=sys.stderr)
            options.contenders.remove(name)
    return options


def _run_part(
    workers: Workers, key: str, options: argparse.Namespace, folder: Path
) -> dict[str, Result]:
    part = PARTS[key]
    contenders = [name for name in part.contenders if name.split("-")[0] in options.contenders]
    names = options.models or part.usual_cases
    names = [name for name in names if "token" not in key or CASES[name].kind == "decoder"]
    if not names or not contenders:
        return {}
    results = {}
    for index, name in enumerate(names):
        results[name] = run_case(
            workers, part, name, CASES[name], contenders, folder, options.budget
        )
        harness.show_progress(index, len(names), f"{key} {name}", results[name])
    print(f"\n{part.title}")
    if any(result.seconds for result in results.values()):
        print(f"\n{harness.race_table(results, contenders)}", flush=True)
    if any(result.bytes for result in results.values()):
        print(f"\n{tables.memory_table(results, contenders)}", flush=True)
    return results


def main(arguments: Sequence[str] | None = None) -> int:
    options = _options(arguments)
    parts: dict[str, dict[str, Result]] = {}
    with (
        tempfile.TemporaryDirectory() as temporary,
        Workers(options.threads, _TIMEOUT_SECONDS) as workers,
    ):
        folder = (options.keep or Path(temporary)).resolve()
        for key in options.parts:
            parts[key] = _run_part(workers, key, options, folder)
            cases = [
                {"part": part, "name": name, **result.as_dict()}
                for part, results in parts.items()
                for name, result in results.items()
            ]
            harness.save(options, {"cases": cases})  # After each part, since a run is long.
    print(f"\n{tables.summary(parts)}")
    failed = {name for results in parts.values() for r in results.values() for name in r.failures}
    return int(bool(failed & {"einjit", "eager"}))
