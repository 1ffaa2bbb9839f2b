"""Calls of ufuncs: their loops, their keywords and their methods."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from einjit import ops
from einjit._trace import dtypes
from einjit._trace.errors import unsupported
from einjit._trace.promoted import all_resolved
from einjit._trace.recorder import as_array, broadcast, cast, converted, kind_of, lifted, native
from einjit._trace.rules import formulas, reductions
from einjit._trace.rules.in_numpy import in_numpy, name_of_ufunc, with_out
from einjit._trace.rules.rehearsal import rehearse, rehearsed, written
from einjit._trace.tracer import RULES, Tracer, implements, target_of

# Ufuncs that `formulas` lacks. Each takes its arguments, its loop, and its keywords for core axes.
SPECIAL: dict[np.ufunc, Callable[..., Any]] = {}

_CORE_KEYWORDS = ("axes", "axis", "keepdims")
# These have no fold among the ops, but are associative and have derivatives.
_BY_HALVES = (np.fmax, np.fmin, np.logaddexp, np.logaddexp2)
_REDUCE = {
    ufunc: rehearsed(ufunc.reduce, reductions.reduce_rule(ufunc)) for ufunc in reductions.MODES
}


def _compare_beyond_range(ufunc: np.ufunc, args: Sequence[Any], loop: Sequence[str]) -> Any:
    """NumPy compares integers with a Python int that their dtype cannot hold."""
    for place, number in enumerate(args):
        if type(number) is int and "int" in loop[place]:
            limits = np.iinfo(loop[place])
            if not limits.min <= number <= limits.max:
                x = lifted(args[1 - place])[0]
                answer = ufunc(*(np.sign(number) if n == place else 0 for n in range(2)))
                return broadcast(x._recorder.constant(answer, "bool"), x.shape)
    return None


def _check_known_exponents(exponents: Any) -> None:
    if isinstance(exponents, np.ndarray) and (exponents < 0).any():
        raise ValueError("integers cannot be raised to a negative integer power")


def _results(
    ufunc: np.ufunc, args: Sequence[Any], loop: Sequence[str], **core: Any
) -> list[Tracer]:
    name, result = ufunc.__name__, None
    if ufunc in SPECIAL:
        result = SPECIAL[ufunc](args, loop, **core)
    elif not formulas.is_defined(name, loop[0]):
        result = in_numpy(name_of_ufunc(ufunc), *converted(args, loop))
    elif name in formulas.COMPARISONS and loop[0] != "bool":
        result = _compare_beyond_range(ufunc, args, loop)
    elif ufunc is np.power and "int" in loop[1]:
        _check_known_exponents(as_array(args[1]))
    if result is None:
        result = formulas.compute(name, args, loop)
    results = [
        cast(x, dtype).copy()
        for x, dtype in zip(result if ufunc.nout > 1 else [result], loop[ufunc.nin :], strict=True)
    ]
    for x in results:
        x._is_scalar = not x._shape
    x._recorder.pace.note_result(x._shape, x._value)
    return results


def _masked(x: Any, mask: Tracer) -> Any:
    """Keeps the infinite slopes at elements that are left out from spoiling a gradient."""
    return np.where(mask, x, 1) if isinstance(x, Tracer) and dtypes.is_inexact(x._dtype) else x


def _shape_with(shape: tuple[int, ...], outs: Sequence[Any], name: str) -> tuple[int, ...]:
    for out in outs:
        if out is not None:
            if np.broadcast_shapes(shape, out.shape) != out.shape:
                raise ValueError(f"{name}: a result of shape {shape} does not fit {out!r}")
            shape = out.shape
    return shape


@functools.lru_cache(maxsize=1024)
def _single_op(ufunc: np.ufunc, dtype: str) -> Any:
    mode = formulas.mode_of(ufunc.__name__) if dtype in ("float32", "float64") else None
    if (
        mode is None
        or ufunc.nin != 2
        or f"{np.dtype(dtype).char * 2}->" not in " ".join(ufunc.types)
    ):
        return None
    return native(ops.Elemwise(mode))


def _arithmetic(ufunc: np.ufunc, left: Any, right: Any) -> Tracer | None:
    """The short way for most of a long trace: floats of one dtype and shape, or a Python number."""
    x, other = (left, right) if type(left) is Tracer else (right, left)
    if type(x) is not Tracer or (op := _single_op(ufunc, x._dtype)) is None:
        return None
    recorder = x._recorder
    if type(other) is np.float64 and x._dtype == "float64" and recorder.freezes and other == other:
        other = float(other)
    if type(other) is float or type(other) is int:
        other = recorder.constant(other, x._dtype)
    elif not (
        type(other) is Tracer
        and other._recorder is recorder
        and other._dtype == x._dtype
        and other._shape in (x._shape, ())
    ):
        return None
    recorder.check_open()
    values = (x._value, other._value) if x is left else (other._value, x._value)
    result: Tracer = recorder.record(op, values)
    recorder.pace.note_result(result._shape, result._value)
    return result


def call(ufunc: np.ufunc, args: Sequence[Any], **keywords: Any) -> Any:
    if not keywords and len(args) == 2 and (result := _arithmetic(ufunc, *args)) is not None:
        return result
    name = ufunc.__name__
    if ufunc is np.isnat or (ufunc.signature and ufunc not in SPECIAL):
        raise unsupported(f"the ufunc {name}", name)
    if keywords:
        results = _call_with_keywords(ufunc, args, keywords)
    else:
        results = _results(ufunc, args, dtypes.loop_of(ufunc, *map(kind_of, args)))
    return tuple(results) if ufunc.nout > 1 else results[0]


def _call_with_keywords(
    ufunc: np.ufunc, args: Sequence[Any], keywords: dict[str, Any]
) -> list[Tracer]:
    name = ufunc.__name__
    outs = [target_of(out, name) for out in keywords.get("out", (None,) * ufunc.nout)]
    args = all_resolved(args)
    rehearse(ufunc, ["x"] * len(args), args, keywords)
    loop = dtypes.chosen_loop(
        ufunc,
        [*map(kind_of, args), *(out if out is None else out._dtype for out in outs)],
        **{key: keywords[key] for key in ("dtype", "signature", "casting") if key in keywords},
    )
    mask = keywords.get("where", True)
    if mask is not True:
        mask = cast(lifted(mask, *args, *(out for out in outs if out is not None))[0], "bool")
        args = [_masked(x, mask) for x in args]
    core = {key: keywords[key] for key in _CORE_KEYWORDS if key in keywords}
    if ufunc.signature and outs[0] is not None:
        core["out_shape"] = outs[0].shape
    results = _results(ufunc, args, loop, **core)
    shape = _shape_with(np.broadcast_shapes(results[0].shape, np.shape(mask)), outs, name)
    results = [broadcast(x, shape) for x in results]
    for place, out in enumerate(outs):
        if out is not None:
            new: Any = cast(results[place], out._dtype)
            results[place] = written(out, new if mask is True else np.where(mask, new, out), name)
    return results


def _reduced_by_halves(ufunc: np.ufunc, x: Any, axis: Any, keepdims: bool) -> Any:
    example = ufunc.reduce(np.ones([1] * x.ndim, x.dtype), axis)
    x, axes = cast(x, dtypes.name_of(example.dtype)), reductions.axes_of(x, axis)
    for each in axes:
        while (half := x.shape[each] // 2) > 0:
            left, right, rest = np.split(x, [half, 2 * half], each)
            x = np.concatenate([ufunc(left, right), rest], each)
    x = x if keepdims else x.squeeze(axes)
    return x.copy() if x.ndim else x[()]


@implements(np.ufunc)
def _ufunc(ufunc: np.ufunc, method: str, *args: Any, **keywords: Any) -> Any:
    if method == "__call__":
        return call(ufunc, args, **keywords)
    if method == "reduce" and ufunc in _REDUCE:
        keywords.pop("array", None)  # NumPy passes it among `args` too.
        return _REDUCE[ufunc](*args, **keywords)
    if method == "accumulate" and ufunc.accumulate in RULES:
        keywords.pop("array", None)
        return RULES[ufunc.accumulate](*args, **keywords)
    if method == "outer" and not ufunc.signature:
        x, y = lifted(*args)
        return call(ufunc, (x[(..., *[None] * y.ndim)], y), **keywords)
    keywords.pop("array", None)
    if method == "reduce" and ufunc in _BY_HALVES and keywords.keys() <= {"axis", "keepdims"}:
        (x,), axis = lifted(*args), keywords.get("axis", 0)
        if x.size and x.ndim:
            return _reduced_by_halves(ufunc, x, axis, keywords.get("keepdims", False))
    return with_out(f"{name_of_ufunc(ufunc)}.{method}", *args, **keywords)
