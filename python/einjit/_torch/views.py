"""An einsum that sums nothing is a view of its operand, which PyTorch itself can make."""

import functools
from typing import Any

import torch

from einjit import _core
from einjit._torch import programs


@functools.lru_cache(maxsize=256)
def _steps(equation: str, ndim: int) -> tuple[list[Any], list[int]] | None:
    """The pairs of axes whose diagonals to take, and then the order of the axes."""
    (term,), output = _core.bind_equation(equation, [ndim])
    if set(term) != set(output):
        return None
    diagonals = []
    for label in output:
        while term.count(label) > 1:
            first = term.index(label)
            diagonals.append((first, term.index(label, first + 1)))
            term = [*(n for axis, n in enumerate(term) if axis not in diagonals[-1]), label]
    return diagonals, [term.index(label) for label in output]


def view_of(equation: str, x: torch.Tensor) -> torch.Tensor | None:
    steps = _steps(equation, x.ndim)
    if steps is None:
        return None
    diagonals, order = steps
    if diagonals:  # PyTorch would take the diagonal of unequal extents.
        _core.einsum_shape(equation, [programs.specs_of([x])[0][1]])
    for axes in diagonals:
        x = x.diagonal(0, *axes)
    return x.permute(order)
