"""Tiny sums and products that need a gradient, as PyTorch's own ops.

Recording a Python function for autograd takes longer than one such op with its record.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from einjit import _core

_MAX_ELEMENTS = 1024

_Function = Callable[..., torch.Tensor]


def _is_in_order(labels: Sequence[int], output: Sequence[int]) -> bool:
    return list(labels) == [label for label in output if label in labels]


def _sum(term: list[int], output: list[int]) -> _Function | None:
    if not _is_in_order([label for label in term if label in output], output):
        return None
    summed = [axis for axis, label in enumerate(term) if label not in output]
    if len(set(term)) == len(term):
        return (lambda x: x.sum(summed)) if summed else None
    is_trace = len(summed) == 2 and term[summed[0]] == term[summed[1]]
    return (lambda x: x.diagonal(0, *summed).sum(-1)) if is_trace else None


def _aligning(term: list[int], output: list[int]) -> _Function:
    """The view of an operand that broadcasts against the result."""
    if term == output[len(output) - len(term) :]:
        return lambda x: x
    key = tuple(slice(None) if label in term else None for label in output)
    return lambda x: x[key]


def _product(terms: list[list[int]], output: list[int]) -> _Function | None:
    if not all(_is_in_order(term, output) for term in terms):
        return None
    first, second = (_aligning(term, output) for term in terms)
    return lambda x, y: first(x) * second(y)


@functools.lru_cache(maxsize=256)
def _function_for(equation: str, *shapes: torch.Size) -> _Function | None:
    result: Any = _core.einsum_shape(equation, list(shapes))
    if max(map(math.prod, (result, *shapes))) > _MAX_ELEMENTS:
        return None
    terms, output = _core.bind_equation(equation, list(map(len, shapes)))
    return _sum(terms[0], output) if len(terms) == 1 else _product(terms, output)


def try_small(equation: str, tensors: Sequence[torch.Tensor]) -> torch.Tensor | None:
    """None, unless the einsum is one tiny sum or product whose result belongs in C order."""
    if len(tensors) == 1:
        function = _function_for(equation, tensors[0].shape)
    elif len(tensors) == 2:
        function = _function_for(equation, tensors[0].shape, tensors[1].shape)
    else:
        return None
    if function and tensors[0].is_contiguous() and tensors[-1].is_contiguous():
        return function(*tensors)
    return None
