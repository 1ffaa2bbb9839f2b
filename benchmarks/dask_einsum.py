"""Times einsums of Dask arrays on a local cluster, and measures the workers' peak memory."""

from __future__ import annotations

import functools
import re
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import dask.array as da
from distributed import Client, LocalCluster, wait

import einjit
from einjit import _core
from einjit._bench.timing import Fingerprint, fingerprint, tolerance_of

from . import harness

_REPEATS = 3
_DTYPE = "float32"
_CONTENDERS: dict[str, Callable[..., Any]] = {
    "einjit": einjit.einsum,
    "dask": functools.partial(da.einsum, optimize=True),
}


class Case(NamedTuple):
    equation: str
    extents: dict[str, int]
    chunks: dict[str, int]  # A label that is not here is in one chunk.


_CASES = {
    "matmul": Case("ij,jk->ik", dict.fromkeys("ijk", 3000), dict.fromkeys("ijk", 1000)),
    "gram": Case("ni,nj->ij", {"n": 160_000, "i": 256, "j": 256}, {"n": 20_000}),
    "chain": Case("ij,jk,kl->il", dict.fromkeys("ijkl", 2100), dict.fromkeys("ijkl", 700)),
    "mahalanobis": Case("ni,ij,nj->n", {"n": 2_000_000, "i": 16, "j": 16}, {"n": 250_000}),
    "mttkrp": Case("abc,ar,cr->br", {**dict.fromkeys("abc", 400), "r": 32}, {"a": 100, "b": 200}),
    "four-index": Case(
        "pi,qj,ijkl,rk,sl->pqrs", dict.fromkeys("ijklpqrs", 64), dict.fromkeys("ijkl", 32)
    ),
}


class Measurement(NamedTuple):
    seconds: float
    peak_bytes: int
    fingerprint: Fingerprint


def _status_bytes(field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return 1024 * int(found[1]) if found else 0


def _reset_peak() -> int:
    Path("/proc/self/clear_refs").write_text("5")
    return _status_bytes("VmRSS")


def _operands(case: Case) -> list[Any]:
    rng = da.random.default_rng(0)
    return [
        rng.standard_normal(
            tuple(case.extents[label] for label in term),
            chunks=tuple(case.chunks.get(label, -1) for label in term),
        ).astype(_DTYPE)
        for term in case.equation.split("->")[0].split(",")
    ]


def _measure(case: Case, einsum: Callable[..., Any], workers: int) -> Measurement:
    """On fresh workers that hold the operands already. Memory is what they grow by, in sum."""
    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
        ) as cluster,
        Client(cluster) as client,
    ):
        operands = client.persist(_operands(case))
        wait(operands)
        before = sum(client.run(_reset_peak).values())
        times = []
        for _ in range(_REPEATS):
            start = time.perf_counter()
            result = einsum(case.equation, *operands).compute()
            times.append(time.perf_counter() - start)
        peak = sum(client.run(_status_bytes, "VmHWM").values())
    return Measurement(min(times), peak - before, fingerprint(result))


def _run(name: str, workers: int) -> dict[str, Any]:
    found = {who: _measure(_CASES[name], einsum, workers) for who, einsum in _CONTENDERS.items()}
    return {
        "name": name,
        "seconds": {who: result.seconds for who, result in found.items()},
        "peak_bytes": {who: result.peak_bytes for who, result in found.items()},
        "ratio": found["dask"].seconds / found["einjit"].seconds,
        "agree": found["einjit"].fingerprint.matches(
            found["dask"].fingerprint, tolerance_of(_DTYPE)
        ),
    }


def _table(records: Sequence[dict[str, Any]]) -> str:
    rows = [
        [
            record["name"] + ("" if record["agree"] else " (results differ)"),
            *map(harness.format_time, record["seconds"].values()),
            harness.format_ratio(record["ratio"]),
            *map(_core.format_bytes, record["peak_bytes"].values()),
        ]
        for record in records
    ]
    mean = harness.geometric_mean(record["ratio"] for record in records)
    rows.append(["Geometric mean", "", "", harness.format_ratio(mean), "", ""])
    header = ["Case", *_CONTENDERS, "Ratio", *(f"{who}'s memory" for who in _CONTENDERS)]
    return harness.markdown_table(header, rows)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = harness.argument_parser(__doc__)
    harness.add_name_filter(parser)
    options = parser.parse_args(arguments)
    names = [name for name in _CASES if options.name.search(name)]
    if not names:
        parser.error("no case matches")
    records = []
    for number, name in enumerate(names, 1):
        print(f"[{number:3}/{len(names)}] {name}", file=sys.stderr, flush=True)
        records.append(_run(name, options.threads))
    harness.save(options, {"cases": records})
    print(_table(records))
    return int(not all(record["agree"] for record in records))


if __name__ == "__main__":
    raise SystemExit(main())
