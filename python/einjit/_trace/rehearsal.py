"""Lets NumPy judge a call, by making it on arrays of one element.

NumPy then refuses the keywords, axes and casts that it would refuse, and shows the result's dtype.
Extents are for the rules to check.
"""

import functools
import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from einjit._trace import dtypes
from einjit._trace.recorder import as_array, cast, dtype_of
from einjit._trace.tracer import RULES, TAKE_OUT, Tracer, check_out

_Rule = TypeVar("_Rule", bound=Callable[..., Any])

# NumPy's names for the parameters that take an array, and a sequence of arrays.
_ARRAYS = {"a", "b", "x", "x1", "x2", "array", "out", "where", "weights", "mean", "default"}
_ARRAYS |= {"a_min", "a_max", "min", "max", "rtol", "atol", "nan", "posinf", "neginf"}
_SEQUENCES = {"arrays", "condlist", "choicelist", "outs"}
OMITTED: Any = np._NoValue  # type: ignore[attr-defined]


class _NoSuchDtype(Exception):
    """NumPy has no rules of its own for bfloat16."""


def _numpy_name(name: str) -> str:
    if name == "bfloat16":
        raise _NoSuchDtype
    return name


def _miniature(value: Any) -> Any:
    if value is None or value is OMITTED or np.isscalar(value):
        return value
    array = as_array(value)
    ones = np.ones([min(extent, 1) for extent in array.shape], _numpy_name(dtype_of(array)))
    if isinstance(value, list | tuple) and not isinstance(array, Tracer) and ones.size:
        return ones.tolist()  # NumPy converts a list more freely than an array.
    return ones[()] if isinstance(value, Tracer) and value._is_scalar else ones


def _stand_in(name: str, value: Any) -> Any:
    if name in _SEQUENCES:
        return tuple(map(_miniature, value))
    if name == "dtype" and value is not None:
        return _numpy_name(dtypes.name_of(value))
    return _miniature(value) if name in _ARRAYS or isinstance(value, Tracer) else value


def rehearse(
    function: Callable[..., Any],
    names: Sequence[str],
    args: Sequence[Any],
    keywords: Mapping[str, Any],
) -> Any:
    """NumPy's result, or None if it cannot be asked. `names` are the positional parameters'."""
    try:
        args = list(map(_stand_in, names, args))
        keywords = {
            name: _stand_in("outs" if name == "out" and type(value) is tuple else name, value)
            for name, value in keywords.items()
        }
    except _NoSuchDtype:
        return None
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return function(*args, **keywords)


def _like(result: Any, example: Any) -> Any:
    if isinstance(example, tuple):
        return tuple(map(_like, result, example))
    if not isinstance(example, np.ndarray | np.generic):
        return result
    result = cast(result, dtypes.name_of(example.dtype))
    is_scalar = isinstance(example, np.generic)
    if result._is_scalar != is_scalar:
        result = result.copy()
        result._is_scalar = is_scalar
    return result


def written(out: Tracer, result: Tracer, action: str) -> Tracer:
    """Stores a result whose cast NumPy has allowed."""
    if result.shape != out.shape:
        raise ValueError(f"{action}: out has shape {out.shape}, but the result {result.shape}")
    out[...] = cast(result, out._dtype)
    return out


def rehearsed(function: Callable[..., Any], rule: Callable[..., Any]) -> Callable[..., Any]:
    """`rule` with NumPy's refusals and kinds of result. It has NumPy's parameters.

    The rule may look at `out`, which is then written here.
    """
    parameters = inspect.signature(rule).parameters
    names, action = list(parameters), function.__name__

    @functools.wraps(rule)
    def checked(*args: Any, **keywords: Any) -> Any:
        given = {
            name: value
            for name, value in (*zip(names, args, strict=False), *keywords.items())
            if value is not OMITTED
        }
        out = given.get("out")
        if type(out) is tuple and len(out) == 1:
            out = given["out"] = out[0]
        check_out(out, action)
        result = rule(**given)
        example = rehearse(function, names, args, keywords)
        if out is None:
            return _like(result, example)
        if example is None:
            dtypes.check_cast(result._dtype, out._dtype, "same_kind", action)
        written(out, result, action)
        return out[()] if isinstance(example, np.generic) else out

    return checked


def follows(*functions: Callable[..., Any]) -> Callable[[_Rule], _Rule]:
    """Registers a rule, `rehearsed`, for each of NumPy's `functions`."""

    def register(rule: _Rule) -> _Rule:
        RULES.update({function: rehearsed(function, rule) for function in functions})
        TAKE_OUT.update(functions)
        return rule

    return register
