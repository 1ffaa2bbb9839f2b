"""Tensors that are made from no others' elements."""

from typing import Any

import torch

from einjit._backend.table import aten, decomposes, lowers, named, prims
from einjit._backend.values import Emitter, Unsupported, Value, check_fits
from einjit._torch_private import decomposition_table


def _filled(g: Emitter, fill: Any) -> Value:
    check_fits(fill, g.result.dtype)
    return g.full(g.result.shape, fill, g.result.dtype)


@lowers(aten.zeros.default, aten.zeros_like, aten.new_zeros, aten.zero)
@lowers(aten.empty.memory_format, aten.empty_like, aten.new_empty)
@lowers(aten.empty_strided, aten.new_empty_strided, aten.empty_permuted, aten._efficientzerotensor)
@lowers(prims.empty, prims.empty_strided, prims.empty_permuted)
def zeros(g: Emitter, *_shape: Any, **_how: Any) -> Value:
    return _filled(g, 0)


@lowers(aten.ones.default, aten.ones_like, aten.new_ones)
def ones(g: Emitter, *_shape: Any, **_how: Any) -> Value:
    return _filled(g, 1)


@lowers(aten.full.default, aten.full_like, aten.new_full, aten.fill, aten.scalar_tensor)
@lowers(prims.full, prims.full_like, prims.fill, prims.scalar_tensor)
def full(g: Emitter, *args: Any, **_how: Any) -> Value:
    return _filled(g, args[-1])


@lowers(aten.arange)
def arange(g: Emitter, *bounds: Any, **_how: Any) -> Value:
    if g.result.is_complex():
        raise Unsupported("its result is complex")
    positions = g.iota(g.result.shape)
    if len(bounds) == 1:
        return positions
    positions = positions.to(torch.float64 if g.result.is_floating_point() else torch.int64)
    return (positions * bounds[2] if len(bounds) == 3 else positions) + bounds[0]


@lowers(prims.iota)
def iota(g: Emitter, _length: Any, *, start: Any, step: Any, **_how: Any) -> Value:
    return arange(g, start, None, step)


def _decompose_unless_integers(operator: Any) -> None:
    """For integers, PyTorch's decomposition rounds in other places than eager does."""

    @decomposes(operator)
    def spaced(*args: Any, dtype: Any = None, **how: Any) -> Any:
        if dtype is not None and not (dtype.is_floating_point or dtype.is_complex):
            return NotImplemented
        return decomposition_table[operator](*args, dtype=dtype, **how)


for _operator in named("linspace") + named("logspace"):
    _decompose_unless_integers(_operator)
