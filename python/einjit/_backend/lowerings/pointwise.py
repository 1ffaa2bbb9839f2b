"""Arithmetic, comparisons and choices, with PyTorch's promotion."""

import math
from typing import Any

import torch

from einjit._backend.requirements import Requirement, required
from einjit._backend.table import aten, lowers, named, prims
from einjit._backend.values import Emitter, Unsupported, Value, check_fits, opmath
from einjit._torch_private import statically_known_true

_LIKE_SYMBOLIC = {torch.SymInt: 1, torch.SymFloat: 1.0, torch.SymBool: True}


def promoted(g: Emitter, *operands: Any) -> list[Value]:
    """The operands, rounded to the result's dtype, in the dtype in which that is computed."""
    return [g.scalar(x, g.result.dtype).widened() for x in operands]


def _with_factor(g: Emitter, x: Any, factor: Any) -> list[Value]:
    """A single number that multiplies or divides halves is not rounded first."""
    if isinstance(factor, Value) and factor.ndim:
        return promoted(g, x, factor)
    return [*promoted(g, x), g.scalar(factor, opmath(g.result.dtype))]


def common_dtype(x: Any, y: Any) -> torch.dtype:
    if isinstance(x, Value) and isinstance(y, Value) and x.dtype == y.dtype:
        return x.dtype
    examples = (
        z.example if isinstance(z, Value) else _LIKE_SYMBOLIC.get(type(z), z) for z in (x, y)
    )
    return torch.result_type(*examples)


def is_exact(x: Value) -> bool:
    return not (x.dtype.is_floating_point or x.dtype.is_complex)


def lower_as_mode(mode: str, *operators: Any) -> None:
    lowers(*operators)(lambda g, *operands: g.pointwise(mode, *promoted(g, *operands)))


def _lower_as_comparison(mode: str) -> None:
    @lowers(*named(mode))
    def compare(g: Emitter, x: Any, y: Any) -> Value:
        dtype = common_dtype(x, y)
        return g.pointwise(mode, g.scalar(x, dtype), g.scalar(y, dtype))


def _lower_as_logic(mode: str) -> None:
    lower_as_mode(mode, *named(f"bitwise_{mode}"))
    lower_as_mode(mode, getattr(aten, f"logical_{mode}"))


for _name in ("neg", "floor", "ceil"):
    lower_as_mode(_name, *named(_name))
for _name in ("and", "or", "xor", "not"):
    _lower_as_logic(_name)
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    _lower_as_comparison(_name)
lower_as_mode("max", *named("maximum"))
lower_as_mode("min", *named("minimum"))
lower_as_mode("shl", aten.bitwise_left_shift, aten.__lshift__, prims.shift_left)
lower_as_mode("shr", aten.bitwise_right_shift, aten.__rshift__, prims.shift_right_arithmetic)


def scaled(x: Value, factor: Any) -> Value:
    return x if type(factor) in (int, float) and factor == 1 else x * factor


@lowers(aten.add.Tensor, aten.add.Scalar, prims.add)
def add(g: Emitter, x: Any, y: Any, alpha: Any = 1) -> Value:
    x, y = promoted(g, x, y)
    return g.pointwise("add", x, scaled(y, alpha))


@lowers(aten.sub.Tensor, aten.sub.Scalar, prims.sub)
def sub(g: Emitter, x: Any, y: Any, alpha: Any = 1) -> Value:
    x, y = promoted(g, x, y)
    return g.pointwise("sub", x, scaled(y, alpha))


@lowers(aten.rsub)
def rsub(g: Emitter, x: Any, y: Any, alpha: Any = 1) -> Value:
    return sub(g, y, x, alpha)


@lowers(*named("mul"))
def mul(g: Emitter, x: Any, y: Any) -> Value:
    return g.pointwise("mul", *_with_factor(g, x, y))


@lowers(*named("reciprocal"))
def reciprocal(g: Emitter, x: Value) -> Value:
    return 1 / promoted(g, x)[0]


def _divisor(given: Any, y: Value) -> Value:
    if not is_exact(y) or (not isinstance(given, Value) and statically_known_true(given != 0)):
        return y
    return required(y, y.ne(0), Requirement.DIVISOR)


def _truncated_remainder(g: Emitter, x: Value, y: Value) -> Value:
    if is_exact(x):
        rest = x % y
        return g.where(rest.ne(0) & ((x < 0) ^ (y < 0)), rest - y, rest)
    rest = abs(x) % abs(y)
    return rest * g.where(x.eq(0), x, g.pointwise("sign", x))


@lowers(*named("div"))
def div(g: Emitter, dividend: Any, divisor: Any, *, rounding_mode: str | None = None) -> Value:
    x, y = _with_factor(g, dividend, divisor)
    y = _divisor(divisor, y)
    if rounding_mode == "floor":
        return x // y
    if is_exact(x):
        return (x - _truncated_remainder(g, x, y)) // y
    if rounding_mode is None:
        return x / y
    is_by_number = not (isinstance(divisor, Value) and divisor.ndim)
    return trunc(g, x / y if is_by_number else (x / y).to(g.result.dtype))


@lowers(aten.floor_divide)
def floor_divide(g: Emitter, x: Any, y: Any) -> Value:
    return div(g, x, y, rounding_mode="floor")


@lowers(*named("fmod"))
def fmod(g: Emitter, dividend: Any, divisor: Any) -> Value:
    x, y = promoted(g, dividend, divisor)
    return _truncated_remainder(g, x, _divisor(divisor, y))


@lowers(*named("remainder"))
def remainder(g: Emitter, dividend: Any, divisor: Any) -> Value:
    x, y = promoted(g, dividend, divisor)
    if is_exact(x):
        return x % _divisor(divisor, y)
    rest = _truncated_remainder(g, x, y)  # A zero keeps the dividend's sign.
    return g.where(rest.ne(0) & ((rest < 0) ^ (y < 0)), rest + y, rest)


@lowers(*named("trunc"))
def trunc(g: Emitter, x: Value) -> Value:
    return x if is_exact(x) else g.where(x < 0, g.pointwise("ceil", x), g.pointwise("floor", x))


@lowers(*named("round"))
def round_(g: Emitter, x: Value, *, decimals: int = 0) -> Value:
    x, unit = x.widened(), 10.0 ** abs(decimals)
    if decimals == 0:
        return g.pointwise("round", x)
    if decimals > 0:
        return g.pointwise("round", x * unit) / unit
    return g.pointwise("round", x / unit) * unit


@lowers(*named("abs"))
def abs_(g: Emitter, x: Value) -> Value:
    return abs(x)


@lowers(*named("sign"), aten.sgn)
def sign(g: Emitter, x: Value) -> Value:
    if x.dtype == torch.bool:
        return x
    signs = g.pointwise("sign", x)
    return g.where(x.is_nan(), 0, signs) if x.dtype.is_floating_point else signs


_POWERS = {
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    -1: lambda x: 1 / x,
    -2: lambda x: 1 / (x * x),
    0.5: lambda x: x.g.pointwise("sqrt", x),
    -0.5: lambda x: x.g.pointwise("rsqrt", x),
}


@lowers(*named("pow"))
def pow_(g: Emitter, base: Any, exponent: Any) -> Value:
    x, y = promoted(g, base, exponent)
    if is_exact(x) and not isinstance(exponent, Value) and exponent < 0:
        raise Unsupported("an integer has a negative power")
    # Eager has no such short cuts for float16, so there the root of -inf is inf.
    is_plain = type(exponent) in (int, float) and (g.result.dtype != torch.float16 or exponent >= 1)
    if is_plain and exponent in _POWERS:
        return _POWERS[exponent](x)
    return g.pointwise("pow", x, y)


@lowers(aten.addcmul)
def addcmul(g: Emitter, x: Value, a: Value, b: Value, *, value: Any = 1) -> Value:
    x, a, b = promoted(g, x, a, b)
    return x + scaled(a, value) * b


@lowers(aten.addcdiv)
def addcdiv(g: Emitter, x: Value, a: Value, b: Value, *, value: Any = 1) -> Value:
    x, a, b = promoted(g, x, a, b)
    return x + scaled(a, value) / b


@lowers(aten.lerp)
def lerp(g: Emitter, start: Value, end: Value, weight: Any) -> Value:
    """It starts from the nearer end, so that both ends are exact."""
    start, end = promoted(g, start, end)
    share = g.scalar(weight, start.dtype)
    if type(weight) in (int, float) and abs(weight) < 0.5:
        return start + share * (end - start)
    is_near = abs(share) < 0.5
    return g.where(is_near, start, end) + g.where(is_near, share, share - 1) * (end - start)


@lowers(aten.isnan)
def isnan(g: Emitter, x: Value) -> Value:
    return x.is_nan()


@lowers(aten.isinf)
def isinf(g: Emitter, x: Value) -> Value:
    if x.dtype.is_complex:
        return isinf(g, g.pointwise("real", x)) | isinf(g, g.pointwise("imag", x))
    return g.full(x.shape, False, torch.bool) if is_exact(x) else abs(x).eq(math.inf)


@lowers(prims.isfinite)
def isfinite(g: Emitter, x: Value) -> Value:
    return ~(x.is_nan() | isinf(g, x))


@lowers(*named("fmax"))
def fmax(g: Emitter, x: Any, y: Any) -> Value:
    x, y = promoted(g, x, y)
    return g.where((x >= y) | y.is_nan(), x, y)


@lowers(*named("fmin"))
def fmin(g: Emitter, x: Any, y: Any) -> Value:
    x, y = promoted(g, x, y)
    return g.where((x <= y) | y.is_nan(), x, y)


@lowers(aten.where.self, prims.where)
def where(g: Emitter, condition: Value, x: Any, y: Any) -> Value:
    return g.where(condition.to(torch.bool), *(g.scalar(z, g.result.dtype) for z in (x, y)))


@lowers(aten.masked_fill)
def masked_fill(g: Emitter, x: Value, mask: Value, fill: Any) -> Value:
    check_fits(fill, x.dtype)
    return g.where(mask, g.scalar(fill, x.dtype), x)


@lowers(aten.clamp, aten.clamp_min)
def clamp(g: Emitter, x: Value, low: Any = None, high: Any = None) -> Value:
    (x,) = promoted(g, x)
    for mode, bound in ("max", low), ("min", high):
        if bound is not None:
            check_fits(bound, g.result.dtype)
            x = g.pointwise(mode, *promoted(g, bound), x)  # Of two zeros, this gives the second.
    return x


@lowers(aten.clamp_max)
def clamp_max(g: Emitter, x: Value, high: Any) -> Value:
    return clamp(g, x, None, high)
