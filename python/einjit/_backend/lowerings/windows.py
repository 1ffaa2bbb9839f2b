"""Convolution."""

from collections.abc import Sequence
from typing import Any

from einjit import ops
from einjit._backend.lowerings.norms import per_channel
from einjit._backend.table import aten, lowers
from einjit._backend.values import Emitter, Value


def per_axis(values: Sequence[Any], count: int) -> list[int]:
    """One number may stand for all the axes."""
    return [int(n) for n in values] * (count if len(values) == 1 else 1)


@lowers(aten.convolution)
def convolution(
    g: Emitter,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Sequence[Any],
    padding: Sequence[Any],
    dilation: Sequence[Any],
    transposed: bool,
    output_padding: Sequence[Any],
    groups: int,
) -> Value:
    steps, sides, gaps = (per_axis(each, x.ndim - 2) for each in (stride, padding, dilation))
    x, weight = x.rounded(), weight.rounded()
    if transposed:
        extras = zip(sides, per_axis(output_padding, x.ndim - 2), strict=True)
        uneven = [(side, side - extra) for side, extra in extras]
        y = g.apply(ops.ConvolutionBackwardData(steps, uneven, gaps, int(groups)), weight, x)
    else:
        y = g.apply(ops.Convolution(steps, sides, gaps, int(groups)), x, weight)
    return y if bias is None else y.widened() + per_channel(bias, y)
