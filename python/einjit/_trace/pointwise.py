"""Rules for the functions, other than ufuncs, that work element by element."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from einjit._trace import dtypes, formulas, ufuncs
from einjit._trace.recorder import as_ndarray, cast, converted, kind_of, lifted, promoted
from einjit._trace.rehearsal import OMITTED, follows, rehearse
from einjit._trace.tracer import RULES, TAKE_OUT, Tracer, implements, unsupported

_CLIP: np.ufunc = np._core.umath.clip  # type: ignore[attr-defined]


@implements(np.where)
def _where(condition: Any, *choices: Any) -> Tracer:
    if len(choices) != 2:
        raise unsupported("numpy.where with one argument, whose size depends on the values")
    dtype = dtypes.promote(map(kind_of, choices))
    if "int" in dtype:  # Whether a Python int beyond the range wraps depends on NumPy's version.
        zero = np.zeros((), dtype)
        choices = tuple(np.where(True, x, zero)[()] if type(x) is int else x for x in choices)
    return as_ndarray(
        formulas.elemwise("where", *converted((condition, *choices), ("bool", dtype, dtype)))
    )


@follows(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Tracer:
    if len(condlist) != len(choicelist):
        raise ValueError(f"select has {len(condlist)} conditions, but {len(choicelist)} choices")
    *choices, result = promoted(*choicelist, default)
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        result = _where(condition, choice, result)
    return result


def _between(args: Sequence[Any], loop: Sequence[str]) -> Any:
    x, low, high = converted(args, loop)
    return np.minimum(np.maximum(x, low), high)


ufuncs.SPECIAL[_CLIP] = _between
TAKE_OUT.add(np.clip)


@implements(np.clip)
def _clip(
    a: Any,
    a_min: Any = OMITTED,
    a_max: Any = OMITTED,
    out: Any = None,
    *,
    min: Any = OMITTED,
    max: Any = OMITTED,
    **keywords: Any,
) -> Any:
    spelled = {"a_min": a_min, "a_max": a_max, "min": min, "max": max}
    given = {name: value for name, value in spelled.items() if value is not OMITTED}
    rehearse(np.clip, ["a"], [0.0], dict.fromkeys(given, 0.0))  # Some spellings do not mix.
    low, high = given.get("a_min", given.get("min")), given.get("a_max", given.get("max"))
    (x,) = lifted(a)
    if "int" in x._dtype:  # A Python int beyond the dtype's range bounds nothing.
        limits = np.iinfo(x._dtype)
        low = None if type(low) is int and low <= limits.min else low
        high = None if type(high) is int and high >= limits.max else high
    if out is not None:
        keywords["out"] = out if type(out) is tuple else (out,)
    bounds = [bound for bound in (low, high) if bound is not None]
    ufunc = (np.positive, np.minimum if low is None else np.maximum, _CLIP)[len(bounds)]
    return ufuncs.call(ufunc, [x, *bounds], **keywords)


@implements(np.astype)
def _astype(x: Tracer, dtype: Any, *, copy: bool = True, device: Any = None) -> Tracer:
    np.empty(0, device=device)  # Refuses all but the CPU.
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
        return RULES[np.zeros_like](val)._as_view(val, np.imag)
    return formulas.elemwise("imag", val)._as_view(val, np.imag)


@follows(np.round, np.around)
def _round(a: Any, decimals: int = 0, out: Any = None) -> Any:
    x: Any = lifted(a)[0]
    if out is not None and out.size == x.size:
        x = np.broadcast_to(x, out.shape)
    if decimals >= 0 and not dtypes.is_inexact(x._dtype):
        return x.copy()
    if not decimals:
        return np.rint(x)
    scale = float(f"1e{abs(decimals)}")
    scaled = x * scale if decimals > 0 else x / scale
    whole = np.rint(scaled if out is None else cast(scaled, out._dtype))
    return whole / scale if decimals > 0 else whole * scale


@implements(np.nan_to_num)
def _nan_to_num(
    x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    if dtypes.is_complex(x._dtype):
        raise unsupported("numpy.nan_to_num of complex values")
    rehearse(
        np.nan_to_num, ["x", "copy", "nan", "posinf", "neginf"], [x, copy, nan, posinf, neginf], {}
    )
    result = x
    if dtypes.is_inexact(x._dtype):
        top = float.fromhex("0x1.fep127") if x._dtype == "bfloat16" else np.finfo(x._dtype).max
        for found, value in (
            (x != x, nan),
            (x == math.inf, float(top) if posinf is None else posinf),
            (x == -math.inf, -float(top) if neginf is None else neginf),
        ):
            result = _where(found, converted((value, x), [x._dtype])[0], result)
        if result.shape != x.shape:
            raise ValueError(f"nan_to_num: the replacements do not broadcast to {x.shape}")
    if not (copy or x._is_scalar):
        if result is not x:
            x[...] = result
        result = x
    else:
        result = result.copy()
    return result if x.ndim else result[()]


def _weak_or_lifted(value: Any) -> Any:
    return value if np.isscalar(value) else lifted(value)[0]


@follows(np.isclose)
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    x, y, rtol, atol = map(_weak_or_lifted, (a, b, rtol, atol))
    y = promoted(y, 1.0)[0] if isinstance(y, Tracer) else y * 1.0
    close = ((abs(x - y) <= atol + rtol * abs(y)) & np.isfinite(y)) | (x == y)
    return close | (np.isnan(x) & np.isnan(y)) if equal_nan else close


@implements(np.result_type)
def _result_type(*values: Any) -> np.dtype[Any]:
    return np.result_type(*(x.dtype if isinstance(x, Tracer) else x for x in values))


RULES[np.iscomplexobj] = lambda x: dtypes.is_complex(x._dtype)
RULES[np.isrealobj] = lambda x: not dtypes.is_complex(x._dtype)
