"""The least time that a problem could take, from this machine's GEMM speed and bandwidth."""

from __future__ import annotations

import dataclasses
import functools
import math

import numpy as np
import opt_einsum

from einjit._bench.peers import Path
from einjit._bench.problem import Problem, random_array
from einjit._bench.timing import best_seconds

_GEMM_SIZE = 2048
_STREAMED_SHAPE = (16384, 4096)  # 512 MiB, which no cache holds.
_BUDGET = 0.5


def _gemm_flops(dtype: str) -> float:
    matrix = random_array((_GEMM_SIZE, _GEMM_SIZE), dtype, seed=0)
    product = functools.partial(np.matmul, matrix, matrix.copy(), out=np.empty_like(matrix))
    return 2 * _GEMM_SIZE**3 / best_seconds(product, _BUDGET)


def _bandwidth() -> float:
    matrix = random_array(_STREAMED_SHAPE, "float64", seed=0)
    return matrix.nbytes / best_seconds(functools.partial(np.matmul, matrix, matrix[0]), _BUDGET)


@dataclasses.dataclass
class Roofline:
    flops: dict[str, float]  # Per second, for each real dtype.
    bytes_per_second: float

    @classmethod
    def measure(cls) -> Roofline:
        return cls({dtype: _gemm_flops(dtype) for dtype in ("float32", "float64")}, _bandwidth())

    @classmethod
    def fastest(cls, samples: list[Roofline]) -> Roofline:
        flops = {dtype: max(s.flops[dtype] for s in samples) for dtype in samples[0].flops}
        return cls(flops, max(sample.bytes_per_second for sample in samples))

    def seconds(self, problem: Problem, path: Path) -> float:
        """The longer of the path's arithmetic, and moving each operand and the result once."""
        _, info = opt_einsum.contract_path(
            problem.equation, *problem.shapes, shapes=True, optimize=path
        )
        dtype = np.dtype(problem.dtype)
        flops = float(info.opt_cost) * (4 if dtype.kind == "c" else 1)
        result = [info.size_dict[label] for label in info.output_subscript]
        moved = dtype.itemsize * sum(map(math.prod, (*problem.shapes, result)))
        return max(flops / self.flops[np.finfo(dtype).dtype.name], moved / self.bytes_per_second)
