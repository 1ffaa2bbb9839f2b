"""Rules for ufuncs and the other functions that work element by element."""

import math
from typing import Any

import numpy as np

from einjit._trace import dtypes, formulas
from einjit._trace.recorder import (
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

_REDUCTIONS = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.maximum: np.max,
    np.minimum: np.min,
    np.logical_and: np.all,
    np.logical_or: np.any,
}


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
    if not formulas.is_defined(name):
        raise unsupported(f"the ufunc {name}")
    if keywords := {k: v for k, v in keywords.items() if k not in ("order", "casting", "subok")}:
        raise unsupported(f"the ufunc {name} with {', '.join(keywords)}=")
    if name in formulas.COMPARISONS and (answer := _compare_beyond_range(ufunc, args)) is not None:
        return answer
    if dtype is not None and name not in formulas.COMPARISONS:
        args = tuple(converted(args, [dtypes.name_of(dtype)] * len(args)))
    loop = dtypes.loop_of(ufunc, *map(kind_of, args))
    result = formulas.compute(name, args, loop)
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
    return as_ndarray(
        formulas.elemwise("where", *converted((condition, *choices), ("bool", dtype, dtype)))
    )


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
    return (
        formulas.elemwise("real", val)._as_view(val, np.real)
        if dtypes.is_complex(val._dtype)
        else val
    )


@implements(np.imag)
def _imag(val: Tracer) -> Any:
    if not dtypes.is_complex(val._dtype):
        return np.zeros_like(val)
    return formulas.elemwise("imag", val)._as_view(val, np.imag)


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
