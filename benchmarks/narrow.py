"""Times products of bfloat16 and int8 beside PyTorch, and narrow weights beside float32 ones."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import einjit
from einjit._bench.race import Judge, Race
from einjit._bench.timing import Call, fingerprint, tolerance_of
from einjit._bench.workers import Workers

from . import harness

_CONTENDERS = ("einjit", "torch", "einjit-float32")
_ROWS = (1, 4, 16, 128, 2000)
_MATRICES = ((768, 768), (1024, 4096))
_BUDGET = 0.3


class _Widened:
    """NumPy has no bfloat16. It is converted when it is checked, and not while it is timed."""

    def __init__(self, tensor: Any) -> None:
        self._tensor = tensor

    def __array__(self, *_args: Any, **_keywords: Any) -> Any:
        return self._tensor.float().numpy()


def _bfloat16(rows: int, depth: int, columns: int, contender: str) -> Call:
    import torch

    torch.manual_seed(0)
    x, w = (torch.randn(count, depth).bfloat16() for count in (rows, columns))
    ours = functools.partial(einjit.einsum, "mk,nk->mn")
    linear = ours if contender == "einjit" else torch.nn.functional.linear
    return lambda: _Widened(linear(x, w))


def _int8(rows: int, depth: int, columns: int, contender: str) -> Call:
    import torch

    random = np.random.default_rng(0)
    x, w = (random.integers(-128, 128, (count, depth), np.int8) for count in (rows, columns))
    if contender == "einjit":
        return functools.partial(einjit.einsum, "mk,nk->mn", x, w, dtype=np.int32)
    return functools.partial(torch._int_mm, torch.from_numpy(x), torch.from_numpy(w).T)


_UNPACKINGS: dict[str, Callable[[Any], Any]] = {
    "neighbours": lambda packed: np.stack([packed & 15, packed >> 4], -1),
    "halves": lambda packed: np.concatenate([packed & 15, packed >> 4], -1),
    "shifts": lambda packed: (packed[..., None] >> np.array([0, 4], np.uint8)) & 15,
}


def _four_bits(unpacking: str, group: int, side: int, contender: str) -> Call:
    def weights(packed: Any, scales: Any) -> Any:
        levels = _UNPACKINGS[unpacking](packed).reshape(side, -1, group).astype(np.float32)
        return ((levels - 8) * scales).reshape(side, side)

    random = np.random.default_rng(0)
    packed = random.integers(256, size=(side, side // group, group // 2), dtype=np.uint8)
    scales = random.random((side, side // group, 1), np.float32)
    x = random.standard_normal(side, np.float32)
    if contender == "einjit":
        return functools.partial(einjit.jit(lambda p, s, x: weights(p, s) @ x), packed, scales, x)
    return functools.partial(einjit.einsum, "nk,k->n", weights(packed, scales), x)


# What prepares a contender's call, the peer, and the dtype whose rounding is allowed.
Case = tuple[Callable[[str], Call], str, str]


def _cases(side: int) -> dict[str, Case]:
    cases: dict[str, Case] = {}
    for name, prepare, dtype in (("bfloat16", _bfloat16, "float16"), ("int8", _int8, "int32")):
        for sizes in ((rows, *matrix) for matrix in _MATRICES for rows in _ROWS):
            label = "x".join(map(str, sizes))
            cases[f"{name} {label}"] = functools.partial(prepare, *sizes), "torch", dtype
    for unpacking in _UNPACKINGS:
        for group in (32, 128):
            matrix_vector = functools.partial(_four_bits, unpacking, group, side)
            cases[f"4-bit {unpacking} {group}"] = matrix_vector, "einjit-float32", "float32"
    return cases


def _expected(prepare: Callable[[str], Call], peer: str) -> Any:
    return fingerprint(prepare(peer)())


def _race(workers: Workers, case: Case) -> Race:
    prepare, peer, dtype = case
    judge = Judge(
        workers, workers.run(peer, _expected, prepare, peer), tolerance_of(dtype), _BUDGET
    )
    for contender in ("einjit", peer):
        judge.enter(contender, functools.partial(prepare, contender))
    return judge.race


def main(arguments: Sequence[str] | None = None) -> int:
    parser = harness.argument_parser(__doc__)
    harness.add_name_filter(parser)
    parser.add_argument("--side", type=int, default=12288, help="of the matrix of 4-bit weights")
    options = parser.parse_args(arguments)
    cases = {name: case for name, case in _cases(options.side).items() if options.name.search(name)}
    with Workers(options.threads, timeout=300) as workers:
        races = harness.run_races(cases, functools.partial(_race, workers))
    return harness.finish(options, races, _CONTENDERS)


if __name__ == "__main__":
    raise SystemExit(main())
