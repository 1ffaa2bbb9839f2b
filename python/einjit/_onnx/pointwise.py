"""The Elemwise modes, with NumPy's meanings, in ops that runtimes implement."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from einjit._onnx import layout
from einjit._onnx.arithmetic import is_float, where, widen
from einjit._onnx.builder import Builder, Tensor

_BITWISE_OPSET = 18
_ERF_SATURATION = 6.0
_ERF_QUADRATURE_POINTS = 40
# As in core/threefry.h.
_THREEFRY_ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24, 13, 15, 26, 6, 17)
_THREEFRY_PARITY = 0x1BD11BDA
_WORD = 2**32

_WRAPPING = {"add": "Add", "sub": "Sub", "mul": "Mul", "neg": "Neg", "eq": "Equal"}
_ORDERING = {
    "max": "Max",
    "min": "Min",
    "lt": "Less",
    "le": "LessOrEqual",
    "ge": "GreaterOrEqual",
    "gt": "Greater",
    "abs": "Abs",
    "sign": "Sign",
}
_ROUNDING = ("floor", "ceil", "round")
_FLOAT_ONLY = ("div", "exp", "log", "sqrt", "tanh", "sigmoid", "sin", "cos", *_ROUNDING)


def apply(b: Builder, mode: str, *args: Tensor) -> Tensor:
    """A mode on arguments of one dtype. The result may be of a wider dtype than the mode's."""
    if mode in _WRAPPING:
        return b.op(_WRAPPING[mode], *(widen(b, x) for x in args))
    if mode in _ORDERING:
        return b.op(_ORDERING[mode], *(_widen_exactly(b, x) for x in args))
    if mode in _ROUNDING and not is_float(args[0].dtype):
        return args[0]
    if mode in _FLOAT_ONLY:
        return b.op(mode.capitalize(), *args)
    return _COMPOSED[mode](b, *args)


def _widen_exactly(b: Builder, x: Tensor) -> Tensor:
    return x if x.dtype == "uint64" else widen(b, x)


def _zero(b: Builder, like: Tensor) -> Tensor:
    return b.constant(0, like.dtype)


def _is_positive(b: Builder, x: Tensor) -> Tensor:
    return apply(b, "gt", x, _zero(b, x))


def _log1p(b: Builder, x: Tensor) -> Tensor:
    """The factor x / (u - 1) undoes the rounding of u = 1 + x."""
    u = b.op("Add", x, 1)
    log = b.op("Log", u)
    corrected = b.op("Mul", log, b.op("Div", x, b.op("Sub", u, 1)))
    return where(b, b.op("Equal", u, 1), x, where(b, b.op("Equal", u, x), log, corrected))


def _expm1(b: Builder, x: Tensor) -> Tensor:
    """Near zero, the factor x / log(u) undoes the rounding of u = exp(x)."""
    u = b.op("Exp", x)
    plain = b.op("Sub", u, 1)
    corrected = b.op("Mul", plain, b.op("Div", x, b.op("Log", u)))
    is_small = b.op("Less", b.op("Abs", x), 1)
    return where(b, b.op("Equal", u, 1), x, where(b, is_small, corrected, plain))


def _logarithm(base: int) -> Callable[[Builder, Tensor], Tensor]:
    def write(b: Builder, x: Tensor) -> Tensor:
        quotient = b.op("Div", b.op("Log", x), math.log(base))
        whole = b.op("Round", quotient)
        is_power = b.op("Equal", b.op("Pow", base, whole), x)
        return where(b, b.op("And", is_power, b.op("Less", x, math.inf)), whole, quotient)

    return write


def _cbrt(b: Builder, x: Tensor) -> Tensor:
    """A step of Newton's method undoes the rounding of the exponent."""
    guess = b.op("Mul", b.op("Sign", x), b.op("Pow", b.op("Abs", x), 1 / 3))
    excess = b.op("Sub", guess, b.op("Div", x, b.op("Mul", guess, guess)))
    return where(b, b.op("IsNaN", excess), x, b.op("Sub", guess, b.op("Div", excess, 3)))


def _hypot(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    """A power of two keeps the squares in range, and rounds nothing."""
    sizes = [b.op("Abs", z) for z in (x, y)]
    largest, far = b.op("Max", *sizes), 2.0 ** (90 if x.dtype == "float32" else 700)
    scale = where(b, b.op("Less", largest, far**-0.5), b.constant(far, x.dtype), 1)
    scale = where(b, b.op("Greater", largest, far**0.5), 1 / far, scale)
    scaled = [b.op("Mul", size, scale) for size in sizes]
    length = b.op("Div", b.op("Sqrt", _sum_of_products(b, *((z, z) for z in scaled))), scale)
    return where(b, b.fold("Or", (b.op("Equal", z, math.inf) for z in sizes)), math.inf, length)


def _gauss_rule() -> tuple[np.ndarray, np.ndarray]:
    """The positive points and their weights, which `leggauss` gives a digit short."""
    legendre = np.polynomial.Legendre.basis(_ERF_QUADRATURE_POINTS)
    points = legendre.roots().real[_ERF_QUADRATURE_POINTS // 2 :].astype(np.longdouble)
    points -= legendre(points) / legendre.deriv()(points)
    return points, 2 / ((1 - points**2) * legendre.deriv()(points) ** 2)


def _erf(b: Builder, x: Tensor) -> Tensor:
    if x.dtype == "float32":
        return b.op("Erf", x)
    # ONNX Runtime has no Erf in double precision, so its integral is taken by Gauss's rule.
    points, weights = _gauss_rule()
    bounded = b.op("Max", b.op("Min", x, _ERF_SATURATION), -_ERF_SATURATION)
    square = b.over_axes("Unsqueeze", b.op("Mul", bounded, bounded), [x.ndim])
    samples = b.op("Exp", b.op("Mul", square, -(points**2)))
    terms = b.op("Mul", samples, weights * 2 / math.sqrt(math.pi))
    erf = b.op("Mul", bounded, b.over_axes("ReduceSum", terms, [x.ndim], keepdims=0))
    return where(b, b.op("Equal", b.op("Abs", bounded), _ERF_SATURATION), b.op("Sign", x), erf)


def _pow(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    if is_float(x.dtype):
        return b.op("Pow", x, y)
    # Runtimes take integer powers in floating point, which neither wraps nor keeps all digits.
    bits = np.iinfo(y.dtype).max.bit_length()
    if y.constant is not None:
        bits = max(int(y.constant.max(initial=0)).bit_length(), 1)
    factor, rest = widen(b, x), b.cast(y, "uint64")
    result = b.constant(1, factor.dtype)
    for _ in range(bits):
        is_odd = b.cast(b.op("Mod", rest, 2), "bool")
        result = b.op("Mul", result, where(b, is_odd, factor, 1))
        factor, rest = b.op("Mul", factor, factor), b.op("Div", rest, 2)
    return result


def _rounded_up(b: Builder, remainder: Tensor, divisor: Tensor) -> Tensor:
    """Where a quotient that was rounded toward zero lies above the true one."""
    signs_differ = b.op("Xor", b.op("Less", remainder, 0), b.op("Less", divisor, 0))
    return b.op("And", signs_differ, b.op("Not", b.op("Equal", remainder, 0)))


def _float_divmod(b: Builder, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    remainder = b.op("Mod", x, y, fmod=1)
    too_high = _rounded_up(b, remainder, y)
    whole = b.op("Round", b.op("Div", b.op("Sub", x, remainder), y))
    floor = b.op("Sub", whole, b.cast(too_high, x.dtype))
    return (
        where(b, b.op("Equal", y, 0), b.op("Div", x, y), floor),
        where(b, too_high, b.op("Add", remainder, y), remainder),
    )


def _divmod(b: Builder, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    if is_float(x.dtype):
        return _float_divmod(b, x, y)
    x, y = _widen_exactly(b, x), _widen_exactly(b, y)
    # Dividing by 0, or the least integer by -1, traps. There x * y is NumPy's quotient.
    traps = b.op("Equal", y, 0)
    if y.dtype != "uint64":
        traps = b.op("Or", traps, b.op("Equal", y, -1))
    divisor = where(b, traps, 1, y)
    quotient = b.op("Div", x, divisor)
    remainder = b.op("Sub", x, b.op("Mul", quotient, divisor))
    too_high = _rounded_up(b, remainder, divisor)
    return (
        where(b, traps, b.op("Mul", x, y), b.op("Sub", quotient, b.cast(too_high, x.dtype))),
        where(b, too_high, b.op("Add", remainder, divisor), remainder),
    )


def _common_bits(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    """x & y in int64, for opsets that have no bitwise ops: each bit gets a place on a new axis."""
    powers = 2 ** np.arange(np.iinfo(x.dtype).bits, dtype=np.uint64)

    def bits_of(z: Tensor) -> Tensor:
        column = b.over_axes("Unsqueeze", b.cast(z, "uint64"), [-1])
        return b.cast(b.op("Mod", b.op("Div", column, powers), 2), "int64")

    both = b.op("Mul", bits_of(x), bits_of(y))
    total = b.op("MatMul", both, powers.view(np.int64)[:, None])
    return b.over_axes("Squeeze", total, [-1])


def _bitwise(name: str) -> Callable[[Builder, Tensor, Tensor], Tensor]:
    def write(b: Builder, x: Tensor, y: Tensor) -> Tensor:
        if x.dtype == "bool":
            return b.op(name, x, y)
        if b.opset >= _BITWISE_OPSET:
            return b.op(f"Bitwise{name}", x, y)
        both = _common_bits(b, x, y)
        either = b.op("Sub", b.op("Add", b.cast(x, "int64"), b.cast(y, "int64")), both)
        return {"And": both, "Or": either, "Xor": b.op("Sub", either, both)}[name]

    return write


def _shifted(b: Builder, x: Tensor, count: Tensor, direction: str) -> Tensor:
    """BitShift takes no signed types, and leaves a count past the width undefined."""
    bits, count = b.cast(x, "uint64"), b.cast(count, "uint64")
    is_inside = b.op("Less", count, np.iinfo(x.dtype).bits)
    shifted = b.op("BitShift", bits, where(b, is_inside, count, 0), direction=direction)
    return b.cast(where(b, is_inside, shifted, 0), x.dtype)


def _shift_right(b: Builder, x: Tensor, count: Tensor) -> Tensor:
    if x.dtype.startswith("uint"):
        return _shifted(b, x, count, "RIGHT")
    is_negative = apply(b, "lt", x, _zero(b, x))

    def inverted_if_negative(z: Tensor) -> Tensor:
        return where(b, is_negative, apply(b, "not", z), z)

    return inverted_if_negative(_shifted(b, inverted_if_negative(x), count, "RIGHT"))


def _random_bits(b: Builder, seed: Tensor, counter: Tensor) -> Tensor:
    """Threefry, with each 32-bit word in an int64."""

    def words_of(x: Tensor) -> list[Tensor]:
        return [b.cast(b.op(op, x, _WORD), "int64") for op in ("Mod", "Div")]

    def add(*words: Tensor | int) -> Tensor:
        total = words[0]
        for word in words[1:]:
            total = b.op("Add", total, word)
        return b.op("Mod", total, _WORD)

    def xor(x: Tensor, y: Tensor) -> Tensor:
        return apply(b, "xor", x, y)

    keys = words_of(seed)
    keys.append(xor(xor(*keys), b.constant(_THREEFRY_PARITY, "int64")))
    low, high = map(add, words_of(counter), keys)
    for number, rotation in enumerate(_THREEFRY_ROTATIONS, 1):
        low = add(low, high)
        high = xor(add(b.op("Mul", high, 2**rotation), b.op("Div", high, _WORD >> rotation)), low)
        if number % 4 == 0:
            step = number // 4
            low, high = add(low, keys[step % 3]), add(high, keys[(step + 1) % 3], step)
    return b.op("Add", b.op("Mul", high, _WORD), low)


def _normal_cdf(b: Builder, x: Tensor) -> Tensor:
    """In the form that runtimes know from GELU, whose error is absolute."""
    scaled = b.op("Div", x, math.sqrt(2)).shaped(x.shape)
    return b.op("Mul", b.op("Add", _erf(b, scaled), 1), 0.5)


def _normal_pdf(b: Builder, x: Tensor) -> Tensor:
    return b.op("Div", b.op("Exp", b.op("Mul", b.op("Mul", x, x), -0.5)), math.sqrt(math.tau))


def _copysign(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    """ONNX cannot see the sign of a NaN."""
    is_negative = b.op("Or", b.op("Less", y, 0), b.op("Less", b.op("Div", 1, y), 0))
    one = b.constant(1, x.dtype)
    return b.op("Mul", b.op("Abs", x), where(b, is_negative, b.op("Neg", one), one))


def _sum_of_products(b: Builder, *terms: Sequence[Tensor]) -> Tensor:
    return b.fold("Add", (b.fold("Mul", (widen(b, x) for x in term)) for term in terms))


_COMPOSED: dict[str, Callable[..., Tensor]] = {
    "floor_div": lambda b, x, y: _divmod(b, x, y)[0],
    "mod": lambda b, x, y: _divmod(b, x, y)[1],
    "pow": _pow,
    "ne": lambda b, x, y: b.op("Not", apply(b, "eq", x, y)),
    "and": _bitwise("And"),
    "or": _bitwise("Or"),
    "xor": _bitwise("Xor"),
    "not": lambda b, x: b.op("Not", x) if x.dtype == "bool" else b.op("Sub", -1, widen(b, x)),
    "relu": lambda b, x: b.op("Relu", x) if is_float(x.dtype) else apply(b, "max", x, _zero(b, x)),
    "conj": lambda b, x: x,
    "real": lambda b, x: x,
    "imag": lambda b, x: b.op("Expand", _zero(b, x), layout.shape_of(b, x)),
    "log1p": _log1p,
    "expm1": _expm1,
    "rsqrt": lambda b, x: b.op("Div", 1, b.op("Sqrt", x)),
    "erf": _erf,
    "log2": _logarithm(2),
    "log10": _logarithm(10),
    "cbrt": _cbrt,
    "hypot": _hypot,
    "copysign": _copysign,
    "gaussian": lambda b, x: b.op("Exp", b.op("Neg", b.op("Mul", x, x))),
    "normal_cdf": _normal_cdf,
    "normal_pdf": _normal_pdf,
    "shl": lambda b, x, count: _shifted(b, x, count, "LEFT"),
    "shr": _shift_right,
    "random_bits": _random_bits,
    "where": where,
    "fma3": lambda b, x, y, z: _sum_of_products(b, (x, y), (z,)),
    "fma4": lambda b, x, y, z, w: _sum_of_products(b, (x, y), (z, w)),
    "switch_gt0": lambda b, x, y: where(b, _is_positive(b, x), y, 0),
    "abs_grad": lambda b, x, y: where(b, _is_positive(b, x), widen(b, y), apply(b, "neg", y)),
    "cond_leq_mov": lambda b, x, y, z: where(b, apply(b, "le", x, y), z, 0),
    "cond_lt_mov": lambda b, x, y, z: where(b, apply(b, "lt", x, y), z, 0),
}
