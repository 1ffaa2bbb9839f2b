"""What each ufunc computes, as ops."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from einjit import ops
from einjit._trace import dtypes
from einjit._trace.recorder import apply, cast, converted, elemwise
from einjit._trace.rules import elementary
from einjit._trace.tracer import Tracer

COMPARISONS = {
    "less": "lt",
    "less_equal": "le",
    "equal": "eq",
    "not_equal": "ne",
    "greater_equal": "ge",
    "greater": "gt",
}
# Not every mode's name: another package's ufunc may have one and mean something else.
_SAME_NAMES = (
    *("add", "sign", "floor", "ceil", "sqrt", "cbrt", "hypot", "copysign", "erf", "logit"),
    *("exp", "expm1", "log", "log1p", "log2", "log10", "sin", "cos", "tanh"),
)
_MODES = {
    **{name: name for name in _SAME_NAMES},
    **COMPARISONS,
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
    "left_shift": "shl",
    "right_shift": "shr",
    "negative": "neg",
    "absolute": "abs",
    "fabs": "abs",
    "rint": "round",
    "conjugate": "conj",
    "arctan2": "atan2",
    "expit": "sigmoid",
    "ndtr": "normal_cdf",
}


def _on_parts(test: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: test(x.real) | test(x.imag) if dtypes.is_complex(x._dtype) else test(x)


def _logaddexp(x: Any, y: Any, log_of_base: float = 1) -> Any:
    # Equal infinities have no difference. Both choices share one test, for the gradient at a tie.
    first = x > y
    high, low = np.where(first, x, y), np.where(first, y, x)
    gap = np.where((x == y) & np.isinf(x), 0, low - high)
    if log_of_base == 1:
        return high + np.log1p(np.exp(gap))
    return high + np.log1p(np.exp(gap * log_of_base)) / log_of_base


def _xlogy(x: Any, y: Any) -> Any:
    # Where x is 0 the logarithm is still the slope, so it is left out only where it is not finite.
    has_no_logarithm = (y == 0 if dtypes.is_complex(y._dtype) else y <= 0) | _is_inf(y)
    product = x * np.log(np.where((x == 0) & has_no_logarithm, 1, y))
    return product + 0  # Not -0.


_is_nan = _on_parts(lambda x: x != x)
_is_inf = _on_parts(lambda x: abs(x) == math.inf)

# Ufuncs that are no single op. Their arguments have been cast to the dtypes of NumPy's loop.
_FORMULAS: dict[str, Callable[..., Any]] = {
    **elementary.FORMULAS,
    "positive": lambda x: x,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "divmod": lambda x, y: (x // y, x % y),
    "trunc": lambda x: np.where(x < 0, np.ceil(x), np.floor(x)),
    "exp2": lambda x: 2**x,
    "logaddexp": _logaddexp,
    "logaddexp2": lambda x, y: _logaddexp(x, y, math.log(2)),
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
    "log_expit": lambda x: -np.logaddexp(0, -x),
    "xlogy": _xlogy,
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


def power_flat_at(x: Any, exponent: float, is_corner: Any) -> Any:
    """x ** exponent, with the slope 0 at corners, where the chain rule would give 0 * inf."""

    def frozen_there(value: Any) -> Any:
        return elemwise("where", is_corner, apply(ops.StopGradient(), value), value)

    # A cotangent is stopped on its way out of the power at the input, and a tangent at the output.
    return frozen_there(frozen_there(x) ** exponent)


def length(squares: Any) -> Any:
    """The root of a sum of squares. At 0 its slope is 0, as in PyTorch."""
    return power_flat_at(squares, 0.5, squares == 0)


def mode_of(name: str) -> str | None:
    """The op that is all of the ufunc on floating-point arguments, whatever they are."""
    return None if "power" in name else _MODES.get(name)


def is_defined(name: str, dtype: str = "float64") -> bool:
    if name in ("erf", "ndtr") and dtypes.is_complex(dtype):
        return False
    return name in _MODES or name in _FORMULAS


def compute(name: str, args: Sequence[Any], loop: Sequence[str]) -> Any:
    """The ufunc's result, or a tuple of them. It may be an argument, or wider than the loop's."""
    if name == "power" and (result := _power(args[0], args[1], loop[-1])) is not None:
        return result
    operands = converted(args, loop)
    if name in ("floor", "ceil", "trunc") and not dtypes.is_inexact(loop[0]):
        return operands[0]
    return elemwise(_MODES[name], *operands) if name in _MODES else _FORMULAS[name](*operands)
