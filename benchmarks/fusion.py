"""Times fused subgraphs through einjit.jit, beside jax.jit, torch.compile and eager PyTorch."""

from __future__ import annotations

import dataclasses
import functools
import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from unittest import mock

import numpy as np

import einjit
from einjit._bench import peers
from einjit._bench.problem import random_array
from einjit._bench.race import Judge, Race
from einjit._bench.timing import Call, Fingerprint, fingerprint, tolerance_of
from einjit._bench.workers import Workers

from . import harness
from .fusion_cases import CASES, FusionCase, attention

_CONTENDERS = ("einjit", "jax", "torch.compile", "torch")
_COMPILERS = _CONTENDERS[:3]
_LONG_SEQUENCE = 8192
_STATUS = Path("/proc/self/status")

# Run first, so that no case pays for starting a compiler.
_WARM_UP = FusionCase(lambda xp, x: xp.sin(x) + 1, lambda t, x: t.sin(x) + 1, ((512, 512),))


def _prepare(contender: str, name: str) -> Call:
    case = CASES.get(name, _WARM_UP)
    operands = case.operands()
    if contender == "einjit":
        return functools.partial(einjit.jit(functools.partial(case.array_code, np)), *operands)
    if contender == "jax":
        function = functools.partial(case.array_code, peers.import_jax().numpy)
        return peers.jitted_by_jax(function, operands, ahead_of_time=False)

    import torch

    code = case.torch_code
    if contender == "torch.compile":
        code = torch.compile(code, dynamic=False)
    return functools.partial(code, torch, *map(torch.from_numpy, operands))


def _expected(name: str) -> Fingerprint:
    case = CASES.get(name, _WARM_UP)
    operands = [x if x.dtype == bool else x.astype(np.float64) for x in case.operands()]
    return fingerprint(case.array_code(np, *operands))


def _race(workers: Workers, contenders: Sequence[str], name: str) -> Race:
    judge = Judge(workers, workers.run("reference", _expected, name), tolerance_of("float32"), 0.3)
    for contender in contenders:
        judge.enter(contender, functools.partial(_prepare, contender, name))
    return judge.race


def _status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+) kB", _STATUS.read_text())[0])


def _long_attention_bytes() -> int:
    """How far a fresh process grows beyond the inputs and the output."""
    q, k, v = (random_array((1, 4, _LONG_SEQUENCE, 64), "float32", seed) for seed in range(3))
    before = _status_bytes("VmRSS")
    result = einjit.jit(functools.partial(attention, np))(q, k, v)
    grown = _status_bytes("VmHWM") - before - result.nbytes
    rows = slice(None, None, 509)
    np.testing.assert_allclose(result[:, :, rows], attention(np, q[:, :, rows], k, v), atol=1e-5)
    return int(grown)


def _first_calls(race: Race) -> Race:
    seconds = {name: time for name, time in race.first_seconds.items() if name in _COMPILERS}
    return dataclasses.replace(race, seconds=seconds)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = harness.argument_parser(__doc__)
    harness.add_name_filter(parser)
    parser.add_argument("--contenders", nargs="+", choices=_CONTENDERS, default=_CONTENDERS)
    options = parser.parse_args(arguments)
    names = {name: name for name in CASES if options.name.search(name)}
    extra_bytes = None
    with (
        tempfile.TemporaryDirectory() as empty_cache,
        mock.patch.dict(os.environ, TORCHINDUCTOR_CACHE_DIR=empty_cache),
        Workers(options.threads, timeout=300) as workers,
    ):
        race = functools.partial(_race, workers, options.contenders)
        race("warm-up")
        races = harness.run_races(names, race)
        if "masked-attention" in names and _STATUS.exists():
            extra_bytes = workers.run("memory", _long_attention_bytes)

    first_calls = {name: _first_calls(race) for name, race in races.items()}
    print(f"First calls:\n\n{harness.race_table(first_calls, _COMPILERS)}\n")
    if extra_bytes is not None:
        print(
            f"Attention over {_LONG_SEQUENCE:,} tokens takes {extra_bytes / 2**20:.1f} MiB "
            "beyond its inputs and output.\n"
        )
    print("Warm calls:\n")
    return harness.finish(options, races, options.contenders, long_attention_bytes=extra_bytes)


if __name__ == "__main__":
    raise SystemExit(main())
