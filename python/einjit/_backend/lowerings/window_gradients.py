"""The gradients of convolution, pooling, padding and interpolation."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from einjit import ops
from einjit._backend.calls import lower_call
from einjit._backend.lowerings.indexing import put
from einjit._backend.lowerings.pooling import pooling_op
from einjit._backend.lowerings.windows import per_axis
from einjit._backend.table import LOWERINGS, aten, lowers
from einjit._backend.values import Emitter, Value, opmath


@lowers(aten.convolution_backward)
def convolution_gradients(
    g: Emitter,
    grad: Value,
    x: Value,
    weight: Value,
    _bias_shape: Any,
    stride: Sequence[Any],
    padding: Sequence[Any],
    dilation: Sequence[Any],
    transposed: bool,
    output_padding: Sequence[Any],
    groups: int,
    wanted: Sequence[bool],
) -> list[Value | None]:
    geometry: list[Any] = [per_axis(each, x.ndim - 2) for each in (stride, padding, dilation)]
    geometry.append(int(groups))
    grad, x, weight = grad.rounded(), x.rounded(), weight.rounded()
    if transposed:
        sides = zip(geometry[1], per_axis(output_padding, x.ndim - 2), strict=True)
        geometry[1] = [(side, side - extra) for side, extra in sides]
        of_x = g.apply(ops.Convolution(*geometry), grad, weight)
    else:
        of_x = g.apply(ops.ConvolutionBackwardData(*geometry), weight, grad, g.extents(x.shape))
    image, response = (grad, x) if transposed else (x, grad)
    to_filter = ops.ConvolutionBackwardFilter(*geometry)
    of_weight = g.apply(to_filter, image, response, g.extents(weight.shape))
    of_bias = grad.widened().reduce("sum", [0, *range(2, x.ndim)], keepdim=False)
    gradients = of_x, of_weight, of_bias
    return [each if is_wanted else None for each, is_wanted in zip(gradients, wanted, strict=True)]


def _derived(x: Value, grad: Value, function: Callable[[Value], Value]) -> Value:
    """The gradient at `x`, by the derivatives of the ops that `function` emits."""
    g, inputs = x.g, [x]
    numbers: dict[Any, Value] = {}

    def number_input(expr: Any, dtype: torch.dtype) -> Value:
        if expr not in numbers:
            inputs.append(g.number_input(expr, dtype))
            numbers[expr] = inner.input(dtype, ())
        return numbers[expr]

    inner = Emitter("forward", number_input)
    inner.origin = g.origin
    result = function(inner.input(x.dtype, g.result.shape, g.result))
    infos: list[Any] = [g.builder.info(each.index) for each in inputs]
    backward = inner.builder.finish([result.index]).vjp(infos, [0], [0])
    (gradient,) = g.builder.inline(backward, [each.index for each in (*inputs, grad)])
    return Value(g, gradient)


def _lower_as_transpose(name: str, arguments: Callable[..., Sequence[Any]]) -> None:
    """For an operator that is linear in its first argument. `arguments` picks its others."""

    @lowers(getattr(aten, f"{name}_backward").default)
    def transpose(g: Emitter, grad: Value, *args: Any) -> Value:
        def forward(x: Value) -> Any:
            operator = getattr(aten, name).default
            return lower_call(x.g, operator, [x, *arguments(grad, *args)], {}, grad.example)

        return _derived(g.full(g.result.shape, 0, grad.dtype), grad, forward)


def _without_input_shape(_grad: Value, size: Any, _shape: Any, *rest: Any) -> Sequence[Any]:
    return size, *rest


for _rank in (1, 2, 3):
    for _name in ("reflection_pad", "replication_pad"):
        _lower_as_transpose(f"{_name}{_rank}d", lambda _grad, _x, *rest: rest)
    for _name in ("upsample_nearest", "_upsample_nearest_exact"):
        _lower_as_transpose(f"{_name}{_rank}d", _without_input_shape)
for _name in ("linear1d", "bilinear2d", "bicubic2d", "trilinear3d"):
    _lower_as_transpose(f"upsample_{_name}", _without_input_shape)
for _name in ("bilinear", "bicubic"):
    _lower_as_transpose(f"_upsample_{_name}2d_aa", _without_input_shape)
for _name in ("avg_pool2d", "avg_pool3d"):
    _lower_as_transpose(_name, lambda _grad, _x, *rest: rest)
_lower_as_transpose("_adaptive_avg_pool2d", lambda grad, _x: [grad.shape[-2:]])
_lower_as_transpose("_adaptive_avg_pool3d", lambda grad, _x: [grad.shape[-3:]])


def _lower_as_scatter(operator: Any, rank: int) -> None:
    """The last argument has each maximum's position among the last `rank` axes."""

    @lowers(operator)
    def scatter(g: Emitter, grad: Value, x: Value, *args: Any) -> Value:
        planes, size = math.prod(x.shape[:-rank]), math.prod(x.shape[-rank:])
        shape = [planes, math.prod(grad.shape[-rank:])]
        places = {0: g.iota(shape, 0), 1: args[-1].reshape(shape)}
        zeros = g.full([planes, size], 0, opmath(grad.dtype))
        return put(zeros, places, grad.widened().reshape(shape), "add").reshape(x.shape)


for _rank in (2, 3):
    _lower_as_scatter(getattr(aten, f"max_pool{_rank}d_with_indices_backward"), _rank)
    _lower_as_scatter(getattr(aten, f"adaptive_max_pool{_rank}d_backward"), _rank)


def max_pool_backward(grad: torch.Tensor, x: torch.Tensor, *geometry: Any) -> torch.Tensor:
    """An operator of our own, which finds the maxima again and so needs no saved indices."""
    _, indices = aten.max_pool2d_with_indices(x, *geometry)
    return aten.max_pool2d_with_indices_backward(grad, x, *geometry, indices)


def _max_pool_gradient(
    g: Emitter,
    grad: Value,
    x: Value,
    window: Sequence[Any],
    stride: Sequence[Any],
    padding: Sequence[Any],
    dilation: Sequence[Any],
    ceil_mode: bool,
) -> Value:
    geometry = [per_axis(each, 2) for each in (window, stride or window, padding, dilation)]
    pooling = pooling_op("max", geometry, ceil_mode)
    return _derived(x, grad, lambda x: x.g.apply(pooling, x))


LOWERINGS[max_pool_backward] = _max_pool_gradient
