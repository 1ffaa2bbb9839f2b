"""Rules for ufuncs and the other functions that work element by element."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from einjit import ops
from einjit._trace import dtypes
from einjit._trace.recorder import (
    apply,
    as_ndarray,
    broadcast,
    cast,
    converted,
    kind_of,
    lifted,
    promoted,
    recorder_of,
)
from einjit._trace.tracer import RULES, Tracer, implements, unsupported

_COMPARISONS = {
    "less": "lt",
    "less_equal": "le",
    "equal": "eq",
    "not_equal": "ne",
    "greater_equal": "ge",
    "greater": "gt",
}
_SAME_NAMES = "sign floor ceil exp log log1p expm1 sqrt tanh sin cos erf".split()  # noqa: SIM905
_MODES = {
    **_COMPARISONS,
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
_REDUCTIONS = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.maximum: np.max,
    np.minimum: np.min,
    np.logical_and: np.all,
    np.logical_or: np.any,
}
_elemwise = functools.cache(ops.Elemwise)


def _map(mode: str, *args: Tracer) -> Tracer:
    return apply(_elemwise(mode), *args)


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
    scale = apply(ops.StopGradient(), _where(largest > 0, largest, 1))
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


def _compare_beyond_range(ufunc: np.ufunc, args: tuple[Any, ...]) -> Tracer | None:
    """NumPy compares integers with a Python int that their dtype cannot hold."""
    for x, number in (args, args[::-1]):
        if type(number) is int and "int" in x._dtype:
            limits = np.iinfo(x._dtype)
            if not limits.min <= number <= limits.max:
                answer = ufunc(*(0.0 if arg is x else float(number) for arg in args))
                return broadcast(x._recorder.constant(answer, "bool"), x.shape)
    return None


def _call(ufunc: np.ufunc, args: tuple[Any, ...], dtype: Any = None, **keywords: Any) -> Any:
    name = ufunc.__name__
    if name not in _MODES and name not in _FORMULAS:
        raise unsupported(f"the ufunc {name}")
    if keywords := {k: v for k, v in keywords.items() if k not in ("order", "casting", "subok")}:
        raise unsupported(f"the ufunc {name} with {', '.join(keywords)}=")
    if name in _COMPARISONS and (answer := _compare_beyond_range(ufunc, args)) is not None:
        return answer
    if dtype is not None and name not in _COMPARISONS:
        args = tuple(converted(args, [dtypes.name_of(dtype)] * len(args)))
    loop = dtypes.loop_of(ufunc, *map(kind_of, args))
    result = _power(args[0], args[1], loop[-1]) if name == "power" else None
    if result is None:
        operands = converted(args, loop)
        if name in ("floor", "ceil", "trunc") and not dtypes.is_inexact(loop[0]):
            result = operands[0]
        else:
            result = _map(_MODES[name], *operands) if name in _MODES else _FORMULAS[name](*operands)
    if isinstance(result, tuple):
        return result
    result = cast(result, loop[-1]).copy()
    result._is_scalar = not result.shape
    return result


@implements(np.ufunc)
def _ufunc(ufunc: np.ufunc, method: str, *args: Any, **keywords: Any) -> Any:
    if method == "__call__":
        return RULES[ufunc](*args, **keywords) if ufunc in RULES else _call(ufunc, args, **keywords)
    if method == "reduce" and ufunc in _REDUCTIONS:
        return RULES[_REDUCTIONS[ufunc]](*args, **{"axis": 0, **keywords})
    if method == "outer":
        x, y = lifted(*args)
        return ufunc(x[(..., *[None] * y.ndim)], y, **keywords)
    raise unsupported(f"numpy.{ufunc.__name__}.{method}")


@implements(np.where)
def _where(condition: Any, *choices: Any) -> Tracer:
    if len(choices) != 2:
        raise unsupported("numpy.where with one argument, whose size depends on the values")
    dtype = dtypes.promote(map(kind_of, choices))
    return as_ndarray(_map("where", *converted((condition, *choices), ("bool", dtype, dtype))))


@implements(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Tracer:
    *choices, result = promoted(*choicelist, default)
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        result = _where(condition, choice, result)
    return result


@implements(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    result = recorder_of(a, a_min, a_max, min, max).lift(a).copy()
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if "int" in result._dtype:  # A Python int beyond the dtype's range bounds nothing.
        limits = np.iinfo(result._dtype)
        low = None if type(low) is int and low <= limits.min else low
        high = None if type(high) is int and high >= limits.max else high
    result = result if low is None else np.maximum(result, low)
    return result if high is None else np.minimum(result, high)


@implements(np.astype)
def _astype(x: Tracer, dtype: Any, *, copy: bool = True) -> Tracer:
    result = cast(x, dtypes.name_of(dtype))
    result._is_scalar = x._is_scalar
    return result.copy() if copy else result


@implements(np.real)
def _real(val: Tracer) -> Tracer:
    return _map("real", val)._as_view(val, np.real) if dtypes.is_complex(val._dtype) else val


@implements(np.imag)
def _imag(val: Tracer) -> Any:
    if not dtypes.is_complex(val._dtype):
        return np.zeros_like(val)
    # The array that stands in for `val`'s strides is real, and its imaginary part is no view.
    return _map("imag", val)._as_view(val, lambda x: x.imag if isinstance(x, Tracer) else x)


@implements(np.round, np.around)
def _round(a: Any, decimals: int = 0) -> Any:
    if decimals >= 0 and not dtypes.is_inexact(a._dtype):
        return a.copy()
    scale = 10.0 ** abs(decimals)
    rounded = np.rint(a * scale) / scale if decimals > 0 else np.rint(a / scale) * scale
    return cast(rounded, a._dtype)


@implements(np.nan_to_num)
def _nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if dtypes.is_complex(x._dtype):
        raise unsupported("numpy.nan_to_num of complex values")
    if not dtypes.is_inexact(x._dtype):
        return x.copy()
    largest = float.fromhex("0x1.fep127") if x._dtype == "bfloat16" else np.finfo(x._dtype).max
    x = np.where(x == math.inf, float(largest if posinf is None else posinf), x)
    x = np.where(x == -math.inf, float(-largest if neginf is None else neginf), x)
    return np.where(x != x, float(nan), x)


@implements(np.isclose)
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    x, y = promoted(a, b, 0.0)[:2]
    close = ((abs(x - y) <= atol + rtol * abs(y)) & np.isfinite(y)) | (x == y)
    return close | (np.isnan(x) & np.isnan(y)) if equal_nan else close


@implements(np.result_type)
def _result_type(*values: Any) -> np.dtype[Any]:
    return np.result_type(*(x.dtype if isinstance(x, Tracer) else x for x in values))


RULES[np.iscomplexobj] = lambda x: dtypes.is_complex(x._dtype)
RULES[np.isrealobj] = lambda x: not dtypes.is_complex(x._dtype)
