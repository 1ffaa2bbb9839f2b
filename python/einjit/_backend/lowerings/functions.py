"""Elementary functions, and the parts of complex numbers."""

import math
from collections.abc import Callable
from typing import Any

import torch

from einjit._backend.lowerings.pointwise import lower_as_mode, promoted
from einjit._backend.table import aten, lowers, named, prims
from einjit._backend.values import Emitter, Unsupported, Value
from einjit._torch_private import disable_current_modes

_SAME_NAMES = (
    *("exp", "expm1", "log", "log1p", "log2", "log10", "sqrt", "rsqrt", "cbrt", "hypot"),
    *("sin", "cos", "sinh", "cosh", "tanh", "sigmoid", "erf", "copysign"),
)
for _name in _SAME_NAMES:
    lower_as_mode(_name, *named(_name))

_TAN_OF_EIGHTH_PI = math.sqrt(2) - 1
# Beside the square of this, 1 is lost in any precision.
_LARGE = 2.0**30


def _of_reals(formula: Callable[..., Value]) -> Callable[..., Value]:
    """Lowers the operator that has the formula's name."""

    @lowers(*named(formula.__name__))
    def lower(g: Emitter, *operands: Any) -> Value:
        if g.result.is_complex():
            raise Unsupported("its argument is complex")
        return formula(g, *promoted(g, *operands))

    return formula


def _has_minus(x: Value) -> Value:
    return (x < 0) | (1 / x < 0)


def _signed_as(x: Value, size: Value) -> Value:
    return x.g.where(_has_minus(x), -size, size)


def _small_angle(g: Emitter, slope: Value) -> Value:
    """The arctangent on [0, 1], by its series about 0 or about 1."""
    is_steep = slope > _TAN_OF_EIGHTH_PI
    t = g.where(is_steep, (slope - 1) / (slope + 1), slope)
    terms = math.ceil(math.log(torch.finfo(t.dtype).eps, _TAN_OF_EIGHTH_PI**2))
    square, series = t * t, g.scalar(0, t.dtype)
    for n in reversed(range(1, terms)):
        series = (series + (-1) ** n / (2 * n + 1)) * square
    angle = t + t * series
    return g.where(is_steep, angle + math.pi / 4, angle)


@_of_reals
def atan2(g: Emitter, y: Value, x: Value) -> Value:
    low, high = (g.pointwise(mode, abs(x), abs(y)) for mode in ("min", "max"))
    angle = _small_angle(g, g.where(low.eq(high), g.pointwise("sign", low), low / high))
    angle = g.where(abs(y) > abs(x), math.pi / 2 - angle, angle)
    return _signed_as(y, g.where(_has_minus(x), math.pi - angle, angle))


@_of_reals
def atan(g: Emitter, x: Value) -> Value:
    return atan2(g, x, g.scalar(1, x.dtype))


@_of_reals
def asin(g: Emitter, x: Value) -> Value:
    return atan2(g, x, g.pointwise("sqrt", (1 - x) * (1 + x)))


@_of_reals
def acos(g: Emitter, x: Value) -> Value:
    return atan2(g, g.pointwise("sqrt", (1 - x) * (1 + x)), x)


@_of_reals
def tan(g: Emitter, x: Value) -> Value:
    return g.pointwise("sin", x) / g.pointwise("cos", x)


def _area(g: Emitter, size: Value, excess: Value) -> Value:
    """log(1 + excess), which for a large size is log(2 * size)."""
    is_large = size > _LARGE
    logarithm = g.pointwise("log1p", g.where(is_large, size, excess))
    far = g.pointwise("log", size) + math.log(2)
    return g.where(is_large, far, logarithm)


@_of_reals
def asinh(g: Emitter, x: Value) -> Value:
    excess = abs(x) + x * x / (1 + g.pointwise("sqrt", 1 + x * x))
    return _signed_as(x, _area(g, abs(x), excess))


@_of_reals
def acosh(g: Emitter, x: Value) -> Value:
    excess = x - 1 + g.pointwise("sqrt", x - 1) * g.pointwise("sqrt", x + 1)
    return _area(g, x, excess)


@_of_reals
def atanh(g: Emitter, x: Value) -> Value:
    return (g.pointwise("log1p", x) - g.pointwise("log1p", -x)) * 0.5


@_of_reals
def exp2(g: Emitter, x: Value) -> Value:
    return g.pointwise("pow", 2, x)


@_of_reals
def erfc(g: Emitter, x: Value) -> Value:
    # The tail magnifies the rounding of the argument.
    return 2 * g.pointwise("normal_cdf", x.to(torch.float64) * -math.sqrt(2))


@_of_reals
def logaddexp(g: Emitter, x: Value, y: Value) -> Value:
    return g.pointwise("log_sum_exp", x, y)


@lowers(aten._conj, aten._conj_physical, prims.conj, prims.conj_physical)
def conj(g: Emitter, x: Value) -> Value:
    return g.pointwise("conj", x) if x.dtype.is_complex else x


@lowers(aten._neg_view)
def negative_view(g: Emitter, x: Value) -> Value:
    return -x


@lowers(prims.real)
def real(g: Emitter, x: Value) -> Value:
    return g.pointwise("real", x)


@lowers(prims.imag)
def imag(g: Emitter, x: Value) -> Value:
    return g.pointwise("imag", x)


def _eager_turns_minus_zero() -> bool:
    """Its angle is 0 in PyTorch 2.13, and pi in 2.16."""
    with disable_current_modes():
        return bool(torch.tensor(-0.0, device="cpu").angle())


@lowers(aten.angle)
def angle(g: Emitter, x: Value) -> Value:
    if x.dtype.is_complex:
        return atan2(g, imag(g, x), real(g, x))
    (x,) = promoted(g, x)
    is_turned = _has_minus(x) if _eager_turns_minus_zero() else x < 0
    return g.where(x.is_nan(), x, is_turned.to(x.dtype) * math.pi)


@lowers(aten.complex)
def complex_(g: Emitter, re: Value, im: Value) -> Value:
    """The sum of (re, -0) and (-0, im). A product gives the latter only for ordinary numbers."""
    dtype = g.result.dtype
    second = im.to(dtype) * g.where(im > 0, g.constant(complex(-0.0, 1), dtype), 1j)
    special = [(im.eq(x), x) for x in (0.0, math.inf, -math.inf)]
    for is_there, x in *special, ((1 / im).eq(-math.inf) & im.eq(0), -0.0), (im.is_nan(), math.nan):
        second = g.where(is_there, complex(-0.0, x), second)
    return conj(g, re.to(dtype)) + second


@lowers(aten.polar)
def polar(g: Emitter, size: Value, turn: Value) -> Value:
    return complex_(g, size * g.pointwise("cos", turn), size * g.pointwise("sin", turn))


@lowers(aten.view_as_complex, aten.view_as_complex_copy)
def view_as_complex(g: Emitter, x: Value) -> Value:
    return complex_(g, x.slice(-1, 0, 1), x.slice(-1, 1, 2)).squeeze([-1])


@lowers(aten.view_as_real, aten.view_as_real_copy)
def view_as_real(g: Emitter, x: Value) -> Value:
    return g.concat([part(g, x).unsqueeze([-1]) for part in (real, imag)], -1)
