"""The gradients of scaled dot-product attention, from scores that are computed again."""

import itertools
import math
from typing import Any

import torch

from einjit._backend.lowerings.activations import without_tail
from einjit._backend.lowerings.attention import in_groups, masked_scores
from einjit._backend.table import aten, lowers
from einjit._backend.values import Emitter, Unsupported, Value, opmath
from einjit._torch_private import optimization_hint, statically_known_true

_SCORES_OF_A_BLOCK = 1 << 18
_FEWEST_QUERIES = 128
_MOST_BLOCKS = 16


def _query_blocks(queries: Any, keys: Any) -> list[tuple[Any, Any]]:
    """Loops cut only the axes that no gradient sums over, which leaves a head's scores whole.

    So a long sequence is taken in blocks, the last first. Their number is right for any size.
    """
    rows, columns = optimization_hint(queries), optimization_hint(keys)
    count = min(rows * columns // _SCORES_OF_A_BLOCK, rows // _FEWEST_QUERIES, _MOST_BLOCKS)
    bounds = [0, *(queries * i // (16 * count) * 16 for i in range(1, count)), queries]
    return list(reversed(list(itertools.pairwise(bounds))))


def _part_of(mask: Value | None, rows: tuple[Any, Any], keys: Any) -> Value | None:
    if mask is None:
        return None
    has_rows = not statically_known_true(mask.shape[-2] == 1)
    return (mask.slice(-2, *rows) if has_rows else mask).slice(-1, 0, keys)


def _added(total: Value | None, part: Value, keys: Any) -> Value:
    """`part` is the gradient of the first `keys`."""
    if total is None:
        return part
    return total.with_slice(total.slice(2, 0, keys) + part, 2, 0, keys)


@lowers(aten._scaled_dot_product_flash_attention_for_cpu_backward)
def attention_gradients(
    g: Emitter,
    grad: Value,
    query: Value,
    key: Value,
    value: Value,
    output: Value,
    log_sum: Value,
    dropout_p: float,
    is_causal: bool,
    *,
    attn_mask: Value | None = None,
    scale: Any = None,
) -> list[Any]:
    if dropout_p:
        raise Unsupported("it has dropout")
    if scale is None:
        scale = g.pointwise("rsqrt", g.scalar(query.shape[-1], torch.float64))
    of_query = in_groups(g.full(query.shape, 0, opmath(query.dtype)), key.shape[1])
    grad, query, key, value = (x.rounded() for x in (grad, query, key, value))
    of_key: Value | None = None
    of_value: Value | None = None
    blocks = _query_blocks(query.shape[2], key.shape[2])
    for rows in blocks:
        seen = rows[1] if is_causal and of_key is not None else None  # The keys that count.
        k, v = (x.slice(2, 0, seen).widened() for x in (key, value))
        q = query.slice(2, *rows)
        scores = masked_scores(g, q, k, _part_of(attn_mask, rows, seen), False, scale)
        if is_causal:
            extents = scores.shape[-2:]
            scores = g.where(g.iota(extents, 0) + rows[0] >= g.iota(extents, 1), scores, -math.inf)
        q, of_output, result, level = (
            in_groups(x, key.shape[1]).slice(3, *rows).widened()
            for x in (query, grad, output, log_sum)
        )
        weights = g.pointwise("exp", without_tail(scores - level.unsqueeze([-1])))
        spread = g.einsum("bghqk,bghqd->bgkd", weights.as_factor(grad.dtype), of_output)
        of_value = _added(of_value, spread, seen)
        average = (of_output * result).reduce("sum", [-1])
        of_weights = g.einsum("bghqd,bgkd->bghqk", of_output, v)
        of_product = weights * (of_weights - average) * g.scalar(scale, weights.dtype)
        of_product = of_product.as_factor(grad.dtype)
        of_rows = g.einsum("bghqk,bgkd->bghqd", of_product, k)
        of_query = of_rows if len(blocks) == 1 else of_query.with_slice(of_rows, 3, *rows)
        of_key = _added(of_key, g.einsum("bghqk,bghqd->bgkd", of_product, q), seen)
    return [of_query.reshape(g.result[0].shape), of_key, of_value]
