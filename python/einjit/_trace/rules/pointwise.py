"""Rules for the functions, other than ufuncs, that work element by element."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from einjit._trace import dtypes, views
from einjit._trace.components import Component, complex_of
from einjit._trace.errors import unsupported
from einjit._trace.recorder import as_ndarray, cast, converted, kind_of, lifted, promoted
from einjit._trace.rules import formulas, ufuncs
from einjit._trace.rules.in_numpy import in_numpy
from einjit._trace.rules.rehearsal import OMITTED, follows, rehearse
from einjit._trace.tracer import RULES, TAKE_OUT, Tracer, implements

_MOST_COMPARED = 64  # With each element, in `isin`. NumPy sorts more.
_CLIP: np.ufunc = np._core.umath.clip  # type: ignore[attr-defined]


@implements(np.where)
def _where(condition: Any, *choices: Any) -> Tracer:
    if len(choices) != 2:
        raise unsupported("numpy.where with one argument", "nonzero")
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
    return views.derived(val, Component("real")) if dtypes.is_complex(val._dtype) else val


@implements(np.imag)
def _imag(val: Tracer) -> Any:
    if not dtypes.is_complex(val._dtype):
        return RULES[np.zeros_like](val)._as_view(val, np.imag)
    return views.derived(val, Component("imag"))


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
        x = x.copy() if copy or x._is_scalar else x
        parts = (_nan_to_num(part, True, nan, posinf, neginf) for part in (x.real, x.imag))
        views.assign(x, complex_of(*parts))
        return x if x.ndim else x[()]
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


@implements(np.array_equiv)
def _array_equiv(a1: Any, a2: Any) -> Any:
    x, y = lifted(a1, a2)
    pairs = zip(x.shape[::-1], y.shape[::-1], strict=False)
    return all(1 in pair or pair[0] == pair[1] for pair in pairs) and (x == y).all()


@implements(np.array_equal)
def _array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    x, y = lifted(a1, a2)
    return x.shape == y.shape and ((x == y) | (np.isnan(x) & np.isnan(y) & equal_nan)).all()


@implements(np.isin)
def _isin(
    element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False, **kw: Any
) -> Any:
    x, tests = lifted(element, test_elements)
    if tests.size > _MOST_COMPARED:
        return in_numpy("numpy.isin", x, tests, assume_unique, invert, **kw)
    return as_ndarray((x[..., None] == tests.ravel()).any(-1) != bool(invert))


@implements(np.angle)
def _angle(z: Any, deg: bool = False) -> Any:
    angle = np.arctan2(z.imag if dtypes.is_complex(z._dtype) else 0, z.real)
    return angle * (180 / math.pi) if deg else angle


@implements(np.sinc)
def _sinc(x: Any) -> Any:
    angle = math.pi * x
    safe = np.where(angle == 0, 1, angle)
    return np.where(angle == 0, 1 - angle * angle / 6, np.sin(safe) / safe)[()]


def _is_infinity(sign: int) -> Any:
    def rule(x: Any, out: Any = None) -> Any:
        np.isposinf(np.zeros((), lifted(x)[0].dtype))  # NumPy refuses complex numbers.
        return np.equal(x, sign * math.inf, out)

    return rule


RULES[np.isposinf], RULES[np.isneginf] = _is_infinity(1), _is_infinity(-1)
if "in1d" in vars(np):  # Until NumPy 2.4.
    RULES[vars(np)["in1d"]] = lambda *args, **keywords: _isin(*args, **keywords).ravel()
RULES[np.allclose] = lambda *args, **keywords: np.all(np.isclose(*args, **keywords))
RULES[np.fix] = lambda x, out=None: np.trunc(x, out)
RULES[np.isreal], RULES[np.iscomplex] = (lambda x: x.imag == 0), (lambda x: x.imag != 0)
RULES[np.can_cast] = lambda from_, *args, **keywords: np.can_cast(from_.dtype, *args, **keywords)
RULES[np.common_type] = lambda *arrays: np.common_type(*(np.empty(0, x.dtype) for x in arrays))


@implements(np.result_type)
def _result_type(*values: Any) -> np.dtype[Any]:
    return np.result_type(*(x.dtype if isinstance(x, Tracer) else x for x in values))


RULES[np.iscomplexobj] = lambda x: dtypes.is_complex(x._dtype)
RULES[np.isrealobj] = lambda x: not dtypes.is_complex(x._dtype)
