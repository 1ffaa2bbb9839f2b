"""What each ufunc computes, as ops."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from einjit import ops
from einjit._trace import dtypes
from einjit._trace.recorder import apply, cast, converted
from einjit._trace.tracer import Tracer, unsupported

COMPARISONS = {
    "less": "lt",
    "less_equal": "le",
    "equal": "eq",
    "not_equal": "ne",
    "greater_equal": "ge",
    "greater": "gt",
}
_SAME_NAMES = "sign floor ceil exp log log1p expm1 sqrt tanh sin cos erf".split()  # noqa: SIM905
_MODES = {
    **COMPARISONS,
    **{name: name for name in _SAME_NAMES},
    "add": "add",
    "subtract": "sub",
    "multiply": "mul",
    "divide": "div",
    "floor_divide": "floor_div",
    "remainder": "mod",
    "power": "pow",
    "float_power": "pow",
    "maximum": "max",
    "minimum": "min",
    "bitwise_and": "and",
    "bitwise_or": "or",
    "bitwise_xor": "xor",
    "invert": "not",
    "negative": "neg",
    "absolute": "abs",
    "fabs": "abs",
    "rint": "round",
    "conjugate": "conj",
    "expit": "sigmoid",
}
_op_of = functools.cache(ops.Elemwise)


def elemwise(mode: str, *args: Tracer) -> Tracer:
    return apply(_op_of(mode), *args)


def _widened(formula: Callable[..., Any]) -> Callable[..., Any]:
    """A formula that would lose digits, or overflow on the way, in single precision."""
    return lambda *args: formula(*(cast(x, dtypes.promote([x._dtype, "float64"])) for x in args))


def _on_parts(test: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: test(x.real) | test(x.imag) if dtypes.is_complex(x._dtype) else test(x)


def _logaddexp(x: Any, y: Any) -> Any:
    # Equal infinities have no difference. Both choices share one test, for the gradient at a tie.
    first = x > y
    high, low = np.where(first, x, y), np.where(first, y, x)
    gap = np.where((x == y) & np.isinf(x), 0, low - high)
    return high + np.log1p(np.exp(gap))


def _hypot(x: Any, y: Any) -> Any:
    largest = np.maximum(abs(x), abs(y))
    scale = apply(ops.StopGradient(), np.where(largest > 0, largest, 1))
    length = scale * np.sqrt((x / scale) ** 2 + (y / scale) ** 2)
    return np.where(np.isinf(x) | np.isinf(y), math.inf, length)


def _real_only(name: str, formula: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def rule(x: Tracer) -> Any:
        if dtypes.is_complex(x._dtype):
            raise unsupported(f"numpy.{name} of complex values")
        return formula(x)

    return rule


def _sinh(x: Any) -> Any:
    half = np.exp(abs(x) / 2)  # exp(x) overflows a little before sinh(x) does.
    small = np.where(abs(x) < 20, x, 0)
    return np.where(
        abs(x) < 20, (np.expm1(small) - np.expm1(-small)) / 2, np.sign(x) * half / 2 * half
    )


def _cosh(x: Any) -> Any:
    up, down = np.exp(x / 2), np.exp(-x / 2)
    return up / 2 * up + down / 2 * down


_is_nan = _on_parts(lambda x: x != x)
_is_inf = _on_parts(lambda x: abs(x) == math.inf)

# Ufuncs that are no single op. Their arguments have been cast to the dtypes of NumPy's loop.
_FORMULAS: dict[str, Callable[..., Any]] = {
    "positive": lambda x: x,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "divmod": lambda x, y: (x // y, x % y),
    "trunc": lambda x: np.where(x < 0, np.ceil(x), np.floor(x)),
    "exp2": lambda x: 2**x,
    "log2": lambda x: np.log(x) / math.log(2),
    "log10": lambda x: np.log(x) / math.log(10),
    "tan": _real_only("tan", lambda x: np.sin(x) / np.cos(x)),
    "sinh": _real_only("sinh", _sinh),
    "cosh": _real_only("cosh", _cosh),
    "arctanh": _real_only("arctanh", lambda x: (np.log1p(x) - np.log1p(-x)) / 2),
    "cbrt": _widened(lambda x: np.sign(x) * abs(x) ** (1 / 3)),
    "hypot": _hypot,
    "logaddexp": _logaddexp,
    "deg2rad": lambda x: x * (math.pi / 180),
    "rad2deg": lambda x: x * (180 / math.pi),
    "heaviside": lambda x, zero: np.where(x == 0, zero, np.maximum(np.sign(x), 0)),
    "fmax": lambda x, y: np.where((x >= y) | (y != y), x, y),
    "fmin": lambda x, y: np.where((x <= y) | (y != y), x, y),
    "isnan": _is_nan,
    "isinf": _is_inf,
    "isfinite": lambda x: ~(_is_nan(x) | _is_inf(x)),
    "logical_and": lambda x, y: cast(x, "bool") & cast(y, "bool"),
    "logical_or": lambda x, y: cast(x, "bool") | cast(y, "bool"),
    "logical_xor": lambda x, y: cast(x, "bool") ^ cast(y, "bool"),
    "logical_not": lambda x: ~cast(x, "bool"),
    "logit": _widened(lambda x: np.log(x / (1 - x))),
    "log_expit": lambda x: -np.logaddexp(0, -x),
    "xlogy": lambda x, y: x * np.log(np.where((x == 0) & (y == y), 1, y)),
}
_FORMULAS["radians"], _FORMULAS["degrees"] = _FORMULAS["deg2rad"], _FORMULAS["rad2deg"]

# Powers with a cheaper form, whose derivative is right at zero too.
_POWERS: dict[float, Callable[[Any], Any]] = {
    -1: lambda x: 1 / x,
    0.5: np.sqrt,
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    4: lambda x: np.square(x * x),
}


def _power(base: Any, exponent: Any, dtype: str) -> Tracer | None:
    if not isinstance(exponent, int | float | np.integer | np.floating):
        return None
    if exponent < 0 and not dtypes.is_inexact(dtype):
        raise ValueError("integers cannot be raised to a negative integer power")
    formula = _POWERS.get(float(exponent))
    return formula(cast(base, dtype)) if formula else None


def is_defined(name: str) -> bool:
    return name in _MODES or name in _FORMULAS


def compute(name: str, args: Sequence[Any], loop: Sequence[str]) -> Any:
    """The ufunc's result, or a tuple of them. It may be an argument, or wider than the loop's."""
    if name == "power" and (result := _power(args[0], args[1], loop[-1])) is not None:
        return result
    operands = converted(args, loop)
    if name in ("floor", "ceil", "trunc") and not dtypes.is_inexact(loop[0]):
        return operands[0]
    return elemwise(_MODES[name], *operands) if name in _MODES else _FORMULAS[name](*operands)
