"""Gives results the strides that PyTorch traced, which later operators and graphs rely on."""

from collections.abc import Sequence
from typing import Any

import torch

from einjit._torch_private import optimization_hint, statically_known_true


def axis_order(example: torch.Tensor) -> list[int]:
    """The axes from the outermost in memory."""
    strides, shape = ([optimization_hint(n) for n in x] for x in (example.stride(), example.shape))
    return sorted(range(example.ndim), key=lambda dim: (-strides[dim], shape[dim] == 1))


def is_dense(example: torch.Tensor, order: Sequence[int]) -> bool:
    """Whether a dense array with its axes in this order has just the example's strides."""
    stride: Any = 1
    for dim in reversed(order):
        if not statically_known_true(example.stride(dim) == stride):
            return False
        stride = stride * example.shape[dim]
    return statically_known_true(example.storage_offset() == 0) and not _is_empty(example)


def _is_empty(example: torch.Tensor) -> bool:
    return bool(statically_known_true(example.numel() == 0))


def restrided(x: torch.Tensor, strides: Sequence[int], offset: int) -> torch.Tensor:
    """`x` is new, so it may be changed."""
    if x.numel() == 0:
        return x.as_strided_(x.shape, strides, offset)
    moving = [dim for dim, extent in enumerate(x.shape) if extent > 1]
    if offset == 0 and all(x.stride(dim) == strides[dim] for dim in moving):
        return x.as_strided_(x.shape, strides)
    span = offset + 1 + sum((x.shape[dim] - 1) * strides[dim] for dim in moving)
    distinct = [1 if stride == 0 else n for n, stride in zip(x.shape, strides, strict=True)]
    result = x.new_empty(span).as_strided_(distinct, strides, offset)
    return result.copy_(x.as_strided(distinct, x.stride())).as_strided_(x.shape, strides, offset)
