"""Scaled dot-product attention."""

import math
from typing import Any

import torch

from einjit._backend.lowerings.activations import without_tail
from einjit._backend.table import aten, lowers
from einjit._backend.values import Emitter, Unsupported, Value, check_not_empty


def in_groups(x: Value, groups: Any) -> Value:
    """From (batch, heads, ...) to (batch, groups, heads of a group, ...). One head serves all."""
    batch, heads, *rest = x.shape
    if type(heads) is int and heads == 1:
        return x.unsqueeze([1])
    return x.reshape([batch, groups, heads // groups, *rest])


def masked_scores(
    g: Emitter, query: Value, key: Value, mask: Value | None, is_causal: bool, scale: Any
) -> Value:
    """Of shape (batch, key heads, query heads for each, queries, keys)."""
    if scale is None:
        scale = g.pointwise("rsqrt", g.scalar(query.shape[-1], torch.float64))
    groups = key.shape[1]
    scores = g.einsum(
        "bghqd,bgkd->bghqk", in_groups(query.rounded(), groups), key.rounded()
    ).widened()
    scores = scores * g.scalar(scale, scores.dtype)
    if is_causal:
        extents = query.shape[2], key.shape[2]
        scores = g.where(g.iota(extents, 0) >= g.iota(extents, 1), scores, -math.inf)
    if mask is not None:
        scores = scores + (in_groups(mask, groups) if mask.ndim == 4 else mask).to(scores.dtype)
    return scores


def _is_for_one_token(mask: Value, query: Value) -> bool:
    return mask.ndim == 4 and all(
        type(n) is int and n == 1 for n in (mask.shape[1], query.shape[2])
    )


def _without_hidden_keys(scores: Value, value: Value, mask: Value) -> tuple[Value, Value]:
    """States that not even a NaN counts in a key or value that no query sees.

    So the compiler need not look at them, and a token reads only the filled part of a cache.
    """
    g = mask.g
    hidden = g.pointwise("eq", mask, -math.inf)
    scores = g.where(hidden.unsqueeze([1]), -math.inf, scores)
    return scores, g.where(hidden.transpose(2, 3), 0, value)


@lowers(aten._scaled_dot_product_flash_attention_for_cpu)
def attention(
    g: Emitter,
    query: Value,
    key: Value,
    value: Value,
    dropout_p: float = 0,
    is_causal: bool = False,
    *,
    attn_mask: Value | None = None,
    scale: Any = None,
) -> tuple[Value, Value]:
    """A query that may see no key gives zeros."""
    if dropout_p:
        raise Unsupported("it has dropout")
    check_not_empty(key.shape[2])
    value = value.rounded()
    scores = masked_scores(g, query, key, attn_mask, is_causal, scale)
    if attn_mask is not None and _is_for_one_token(attn_mask, query):
        scores, value = _without_hidden_keys(scores, value, attn_mask)
    largest = scores.reduce("max", [-1])
    largest = g.where(g.pointwise("eq", largest, -math.inf), 0, largest)
    weights = g.pointwise("exp", without_tail(scores - largest)).as_factor(value.dtype)
    total = weights.reduce("sum", [-1])
    total = g.where(g.pointwise("eq", total, 0), 1, total)
    output = g.einsum("bghqk,bgkd->bghqd", weights, value.widened()) * (1 / total)
    log_sum = largest + g.pointwise("log", total)
    return output.reshape(g.result[0].shape), log_sum.reshape(g.result[1].shape)
