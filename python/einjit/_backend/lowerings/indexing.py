"""Gathers and scatters."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from einjit import ops
from einjit._backend.lowerings.pointwise import is_exact, scaled
from einjit._backend.requirements import Requirement, required
from einjit._backend.table import aten, lowers
from einjit._backend.values import (
    Emitter,
    Unsupported,
    Value,
    check_fits,
    highest,
    is_known,
    lowest,
)
from einjit._ops.indexing import index_items

_FOLDS = {
    **dict.fromkeys(["sum", "add", "mean"], "add"),
    **dict.fromkeys(["prod", "multiply"], "mul"),
    "amax": "max",
    "amin": "min",
}


def take(x: Value, indices: dict[int, Value], *, wraps: bool = False) -> Value:
    """NumPy's indexing of some dims by arrays."""
    op = ops.IndexingMultiAxisVec(index_items(indices), wraps=wraps)
    return x.g.apply(op, x, *indices.values())


def put(
    x: Value, indices: dict[int, Value], updates: Value, mode: str = "set", *, wraps: bool = False
) -> Value:
    op = ops.IndexingSetMultiAxisVec(index_items(indices), mode=mode, wraps=wraps)
    return x.g.apply(op, x, updates.rounded(), *indices.values())


def _with_a_dim(x: Value) -> Value:
    return x if x.ndim else x.unsqueeze([0])


def _as_result(g: Emitter, x: Value) -> Value:
    return x if x.ndim == g.result.ndim else x.reshape(g.result.shape)


def _is_mask(index: Value | None) -> bool:
    return index is not None and index.dtype in (torch.bool, torch.uint8)


def _by_dim(indices: Sequence[Value | None]) -> dict[int, Value]:
    if any(map(_is_mask, indices)):
        raise Unsupported("an index is a mask")
    return {dim: x for dim, x in enumerate(indices) if x is not None}


def _along(g: Emitter, dim: int, index: Value) -> dict[int, Value]:
    """The index on `dim`, and each element's own position on the other dims."""
    dims = range(index.ndim)
    return {n: index if n == dim % index.ndim else g.iota(index.shape, n) for n in dims}


@lowers(aten.embedding)
def embedding(g: Emitter, table: Value, ids: Value, *_for_the_gradient: Any) -> Value:
    return take(table, {0: ids})


@lowers(aten.index.Tensor, aten._unsafe_index.Tensor)
def index(g: Emitter, x: Value, indices: Sequence[Value | None]) -> Value:
    return take(x, _by_dim(indices), wraps=True)


@lowers(aten.index_select.default)
def index_select(g: Emitter, x: Value, dim: int, positions: Value) -> Value:
    return _as_result(g, take(_with_a_dim(x), {dim: _with_a_dim(positions)}))


@lowers(aten.gather.default)
def gather(g: Emitter, x: Value, dim: int, positions: Value, *, sparse_grad: bool = False) -> Value:
    taken = take(_with_a_dim(x), _along(g, dim, _with_a_dim(positions)))
    return taken if positions.ndim else taken.squeeze([0])


@lowers(aten.index_put.default, aten._unsafe_index_put, aten._index_put_impl)
def index_put(
    g: Emitter,
    x: Value,
    indices: Sequence[Any],
    updates: Value,
    accumulate: bool = False,
    _unsafe: bool = False,
) -> Value:
    given = {dim: index for dim, index in enumerate(indices) if index is not None}
    if len(given) == 1 and _is_mask(*given.values()):
        ((dim, mask),) = given.items()
        mask = mask.to(torch.bool)
        updates = _spread_under(mask, updates.to(x.dtype), x.ndim - dim - mask.ndim)
        mask = mask.unsqueeze(range(mask.ndim, x.ndim - dim))
        return g.where(mask, x + updates if accumulate else updates, x).reshape(x.shape)
    ndim = x.ndim - len(given) + max(index.ndim for index in given.values())
    updates = updates.squeeze(range(updates.ndim - ndim))
    return put(x, _by_dim(indices), updates, "add" if accumulate else "set", wraps=True)


def _ranks(mask: Value) -> tuple[Value, Value]:
    """How many true elements come before each true one, and how many there are."""
    ones = mask.reshape([-1]).to(torch.int64)
    before = mask.g.emit(ops.Cumsum, (0, True), ones)
    return (before * ones).reshape(mask.shape), ones.reduce("sum", [0])


def _spread_under(mask: Value, updates: Value, later_dims: int) -> Value:
    """The updates have one dim for all that the mask selects. It becomes the mask's dims."""
    dim = updates.ndim - later_dims - 1
    if dim < 0:
        return updates
    if is_known(updates.shape[dim], 1):
        return updates.unsqueeze(range(dim, dim + mask.ndim - 1))
    if not updates.shape[dim] > 1:
        raise Unsupported("it has no values")
    ranks, count = _ranks(mask)
    ranks = required(ranks, count.eq(updates.shape[dim]), Requirement.MASK_COUNT)
    return take(updates, {dim: ranks})


@lowers(aten.masked_scatter)
def masked_scatter(g: Emitter, x: Value, mask: Value, source: Value) -> Value:
    size = math.prod(source.shape)
    if not size > 0:
        raise Unsupported("it has no values")
    ranks, count = _ranks(mask.expand(g.result.shape))
    ranks = required(ranks, count <= size, Requirement.SOURCE_COUNT)
    return g.where(mask, take(source.reshape([-1]), {0: ranks}), x)


@lowers(aten.masked_scatter_backward)
def masked_scatter_gradient(g: Emitter, grad: Value, mask: Value, shape: Sequence[Any]) -> Value:
    ranks, _ = _ranks(mask.expand(grad.shape))
    zeros = g.full([math.prod(shape)], 0, grad.dtype)
    return put(zeros, {0: ranks}, g.where(mask, grad, 0), "add").reshape(shape)


def _folded(
    x: Value, indices: dict[int, Value], updates: Value, fold: str | None, include_self: bool = True
) -> Value:
    """`fold` is PyTorch's name for how the updates are combined, if they are."""
    if fold is None:
        return put(x, indices, updates)
    g, mode, x = x.g, _FOLDS[fold], x.widened()
    start = x
    if not include_self:
        extreme = {"max": lowest, "min": highest}.get(mode, lambda _: int(mode == "mul"))
        start = put(x, indices, g.scalar(extreme(x.dtype), x.dtype))
    result = put(start, indices, updates.widened(), mode)
    if fold != "mean":
        return result
    ones = g.full(x.shape, int(include_self), torch.int64)
    counts = g.pointwise("max", put(ones, indices, g.scalar(1, torch.int64), "add"), 1)
    return result // counts if is_exact(x) else result / counts.to(x.dtype)


@lowers(aten.scatter.src, aten.scatter.value, aten.scatter.reduce, aten.scatter.value_reduce)
@lowers(aten.scatter_reduce.two)
def scatter(
    g: Emitter,
    x: Value,
    dim: int,
    positions: Value,
    source: Any,
    reduce: str | None = None,
    *,
    include_self: bool = True,
) -> Value:
    if any(is_known(n, 0) for n in positions.shape):
        return x
    check_fits(source, x.dtype)
    positions, updates = _with_a_dim(positions), g.scalar(source, x.dtype)
    for n, (have, need) in enumerate(zip(updates.shape, positions.shape, strict=False)):
        if not is_known(have, need):
            updates = updates.slice(n, None, need)
    indices = _along(g, dim, positions)
    return _as_result(g, _folded(_with_a_dim(x), indices, updates, reduce, include_self))


@lowers(aten.scatter_add.default)
def scatter_add(g: Emitter, x: Value, dim: int, positions: Value, source: Value) -> Value:
    return scatter(g, x, dim, positions, source, "sum")


@lowers(aten.index_copy.default, aten.index_reduce)
def index_copy(
    g: Emitter,
    x: Value,
    dim: int,
    positions: Value,
    updates: Value,
    reduce: str | None = None,
    *,
    include_self: bool = True,
) -> Value:
    indices = {dim: _with_a_dim(positions)}
    return _as_result(g, _folded(_with_a_dim(x), indices, updates, reduce, include_self))


@lowers(aten.index_add.default)
def index_add(
    g: Emitter, x: Value, dim: int, positions: Value, updates: Value, *, alpha: Any = 1
) -> Value:
    return index_copy(g, x, dim, positions, scaled(updates.widened(), alpha), "sum")


@lowers(aten.index_fill.int_Scalar, aten.index_fill.int_Tensor)
def index_fill(g: Emitter, x: Value, dim: int, positions: Value, fill: Any) -> Value:
    check_fits(fill, x.dtype)
    indices = {dim: _with_a_dim(positions)}
    return _as_result(g, put(_with_a_dim(x), indices, g.scalar(fill, x.dtype), wraps=True))


@lowers(aten.put)
def put_flat(
    g: Emitter, x: Value, positions: Value, updates: Value, accumulate: bool = False
) -> Value:
    flat, positions, updates = (each.reshape([-1]) for each in (x, positions, updates))
    mode = "add" if accumulate else "set"
    return put(flat, {0: positions}, updates, mode, wraps=True).reshape(x.shape)
