"""Matrix products."""

from collections.abc import Sequence
from typing import Any

import torch

from einjit import ops
from einjit._backend.lowerings.pointwise import scaled
from einjit._backend.table import aten, decomposes, lowers
from einjit._backend.values import Emitter, Value


@lowers(aten.mm.default, aten.bmm.default)
def product(g: Emitter, a: Value, b: Value) -> Value:
    return g.emit(
        ops.MatrixMul if a.ndim == 2 else ops.BatchedMatrixMul, (), a.rounded(), b.rounded()
    )


@lowers(aten.addmm.default, aten.baddbmm.default)
def add_product(
    g: Emitter, bias: Value, a: Value, b: Value, *, beta: Any = 1, alpha: Any = 1
) -> Value:
    return _added(bias, product(g, a, b), beta, alpha)


def _added(bias: Value, x: Value, beta: Any, alpha: Any) -> Value:
    """A bias that is scaled by 0 is not read, so its NaNs do not count."""
    x = scaled(x.widened(), alpha)
    return x if beta == 0 else x + scaled(bias.widened(), beta)


@lowers(aten.addbmm)
def add_products(
    g: Emitter, bias: Value, a: Value, b: Value, *, beta: Any = 1, alpha: Any = 1
) -> Value:
    return _added(bias, g.einsum("bik,bkj->ij", a.rounded(), b.rounded()), beta, alpha)


@lowers(aten.mv, aten.dot)
def times_vector(g: Emitter, a: Value, b: Value) -> Value:
    return g.einsum("...k,k->...", a, b)


@lowers(aten.addmv)
def add_times_vector(
    g: Emitter, bias: Value, a: Value, b: Value, *, beta: Any = 1, alpha: Any = 1
) -> Value:
    return _added(bias, times_vector(g, a.widened(), b.widened()), beta, alpha)


@lowers(aten._int_mm)
def integer_product(g: Emitter, a: Value, b: Value) -> Value:
    return product(g, a.to(torch.int32), b.to(torch.int32))


@lowers(aten._weight_int8pack_mm)
def scaled_product(g: Emitter, x: Value, weight: Value, scales: Value) -> Value:
    x = x.widened()
    return product(g, x, weight.to(x.dtype).transpose(0, 1)) * scales.widened()


@lowers(aten._trilinear)
def trilinear(g: Emitter, a: Value, b: Value, c: Value, *dims: Sequence[int]) -> Value:
    """`dims` are those that each operand lacks, and then those that are summed."""
    a, b, c = (x.widened().unsqueeze(new) for x, new in zip((a, b, c), dims, strict=False))
    return (a * b * c).reduce("sum", dims[3], keepdim=False)


@decomposes(aten._cdist_forward)
def distances(x: torch.Tensor, y: torch.Tensor, p: float, _mode: Any) -> torch.Tensor:
    return torch.linalg.vector_norm(x.unsqueeze(-2) - y.unsqueeze(-3), p, dim=-1)


@decomposes(aten._pdist_forward)
def distances_of_pairs(x: torch.Tensor, p: float = 2) -> torch.Tensor:
    first, second = torch.triu_indices(x.shape[0], x.shape[0], 1).unbind()
    return torch.linalg.vector_norm(x[first] - x[second], p, dim=-1)
