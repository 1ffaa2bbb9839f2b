"""An einsum with its sizes, and reproducible operands for it."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

Shape = tuple[int, ...]
Label = str | int  # An axis of the ellipsis is its negative position from the right.

# Large arrays repeat a block of random values. A prime length lines up with no axis.
_RANDOM_BLOCK = 65521


def random_array(shape: Sequence[int], dtype: np.typing.DTypeLike, seed: int) -> np.ndarray:
    """Values centred on zero, so that a misplaced term changes a sum visibly."""
    dtype = np.dtype(dtype)
    rng = np.random.default_rng(seed)
    count = min(math.prod(shape), _RANDOM_BLOCK)
    block: np.ndarray
    if dtype.kind in "biu":
        block = rng.integers(-2, 3, count)
    elif dtype.kind == "c":
        block = rng.uniform(-1, 1, count) + 1j * rng.uniform(-1, 1, count)
    else:
        block = rng.uniform(-1, 1, count)
    return np.resize(block.astype(dtype), shape)


def _labels(term: str, ndim: int) -> list[Label]:
    before, ellipsis, after = term.partition("...")
    hidden = ndim - len(before) - len(after) if ellipsis else 0
    return [*before, *range(-hidden, 0), *after]


@dataclasses.dataclass(frozen=True)
class Problem:
    equation: str
    shapes: tuple[Shape, ...]
    dtype: str

    def operands(self) -> list[np.ndarray]:
        return [random_array(shape, self.dtype, seed) for seed, shape in enumerate(self.shapes)]

    def operand_labels(self) -> list[list[Label]]:
        terms = self.equation.replace(" ", "").partition("->")[0].split(",")
        return [_labels(term, len(shape)) for term, shape in zip(terms, self.shapes, strict=True)]

    def extents(self) -> dict[Label, int]:
        extents: dict[Label, int] = {}
        for labels, shape in zip(self.operand_labels(), self.shapes, strict=True):
            for label, extent in zip(labels, shape, strict=True):
                if extents.get(label, 1) == 1:
                    extents[label] = extent
        return extents

    def naive_iterations(self) -> int:
        return math.prod(self.extents().values())

    def scaled(self, factor: float) -> Problem:
        """The problem with the longest axis of its largest operand `factor` times as long."""
        labels, extents = self.operand_labels(), self.extents()
        largest = max(range(len(labels)), key=lambda i: math.prod(self.shapes[i]))
        longest = max(labels[largest], key=extents.__getitem__)
        old, new = extents[longest], max(1, round(extents[longest] * factor))
        shapes = tuple(
            tuple(new if axis == (longest, old) else axis[1] for axis in zip(*operand, strict=True))
            for operand in zip(labels, self.shapes, strict=True)
        )
        return dataclasses.replace(self, shapes=shapes)
