"""The fusion family. Each case is NumPy code, which JAX also runs, and idiomatic PyTorch code."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from einjit._bench.problem import Shape, random_array

_EPSILON = 1e-5


class FusionCase(NamedTuple):
    array_code: Callable[..., Any]  # Its first argument is `numpy` or `jax.numpy`.
    torch_code: Callable[..., Any]  # Its first argument is `torch`.
    shapes: tuple[Shape, ...]
    causal_mask: int = 0  # If not 0, a last operand is the boolean mask for this many tokens.

    def operands(self) -> list[np.ndarray]:
        arrays = [random_array(shape, "float32", seed) for seed, shape in enumerate(self.shapes)]
        return [*arrays, np.tri(self.causal_mask, dtype=bool)] if self.causal_mask else arrays


def softmax(xp: Any, x: Any) -> Any:
    e = xp.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def log_sum_exp(xp: Any, x: Any) -> Any:
    top = x.max(axis=-1, keepdims=True)
    return xp.log(xp.exp(x - top).sum(axis=-1)) + top[..., 0]


def _standardize(xp: Any, x: Any, axis: int | tuple[int, ...]) -> Any:
    centred = x - x.mean(axis=axis, keepdims=True)
    return centred / xp.sqrt(x.var(axis=axis, keepdims=True) + _EPSILON)


def layer_norm(xp: Any, x: Any, scale: Any, bias: Any) -> Any:
    return _standardize(xp, x, -1) * scale + bias


def rms_norm(xp: Any, x: Any, scale: Any) -> Any:
    return x / xp.sqrt((x * x).mean(axis=-1, keepdims=True) + _EPSILON) * scale


def batch_norm(xp: Any, x: Any, scale: Any, bias: Any) -> Any:
    return _standardize(xp, x, (0, 2, 3)) * scale[:, None, None] + bias[:, None, None]


def softplus(xp: Any, x: Any) -> Any:
    return xp.log1p(xp.exp(-xp.abs(x))) + xp.maximum(x, 0)


def bias_gelu(xp: Any, x: Any, bias: Any) -> Any:
    y = x + bias
    return 0.5 * y * (1 + xp.tanh(math.sqrt(2 / math.pi) * (y + 0.044715 * y * y * y)))


def gated_mlp(xp: Any, x: Any, gate: Any, up: Any, down: Any) -> Any:
    g = x @ gate
    return (g / (1 + xp.exp(-g)) * (x @ up)) @ down


def distance_sum(xp: Any, x: Any, y: Any) -> Any:
    difference = x[:, None, :] - y[None, :, :]
    return xp.sqrt((difference * difference).sum(axis=-1)).sum(axis=1)


def attention(xp: Any, q: Any, k: Any, v: Any, mask: Any = None) -> Any:
    scores = xp.einsum("bhqd,bhkd->bhqk", q, k) / math.sqrt(q.shape[-1])
    if mask is not None:
        scores = xp.where(mask, scores, -math.inf)
    return xp.einsum("bhqk,bhkd->bhqd", softmax(xp, scores), v)


CASES = {
    "softmax": FusionCase(softmax, lambda t, x: t.softmax(x, -1), ((4096, 1024),)),
    "log-sum-exp": FusionCase(log_sum_exp, lambda t, x: t.logsumexp(x, -1), ((256, 32000),)),
    "layer-norm": FusionCase(
        layer_norm,
        lambda t, x, scale, bias: t.layer_norm(x, scale.shape, scale, bias, _EPSILON),
        ((8, 512, 768), (768,), (768,)),
    ),
    "rms-norm": FusionCase(
        rms_norm,
        lambda t, x, scale: t.nn.functional.rms_norm(x, scale.shape, scale, _EPSILON),
        ((2048, 2048), (2048,)),
    ),
    "batch-norm": FusionCase(
        batch_norm,
        lambda t, x, scale, bias: t.nn.functional.batch_norm(x, None, None, scale, bias, True),
        ((32, 64, 56, 56), (64,), (64,)),
    ),
    "softplus": FusionCase(softplus, lambda t, x: t.nn.functional.softplus(x), ((2048, 2048),)),
    "bias-gelu": FusionCase(
        bias_gelu,
        lambda t, x, bias: t.nn.functional.gelu(x + bias, approximate="tanh"),
        ((1024, 3072), (3072,)),
    ),
    "gated-mlp": FusionCase(
        gated_mlp,
        lambda t, x, gate, up, down: (t.nn.functional.silu(x @ gate) * (x @ up)) @ down,
        ((1024, 256), (256, 1024), (256, 1024), (1024, 256)),
    ),
    "distance-sum": FusionCase(
        distance_sum, lambda t, x, y: t.cdist(x, y).sum(1), ((2048, 3), (2048, 3))
    ),
    "masked-attention": FusionCase(
        attention,
        lambda t, *operands: t.nn.functional.scaled_dot_product_attention(*operands),
        ((2, 12, 512, 64),) * 3,
        causal_mask=512,
    ),
}
