"""Lets NumPy judge a call, by making it on arrays of one element.

NumPy then refuses the keywords, axes and casts that it would refuse, and shows the result's dtype.
Extents are for the rules to check.
"""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from einjit._trace import dtypes
from einjit._trace.promoted import resolved
from einjit._trace.recorder import as_array, cast, dtype_of
from einjit._trace.tracer import RULES, TAKE_OUT, Tracer, target_of

_Rule = TypeVar("_Rule", bound=Callable[..., Any])

# NumPy's names for the parameters that take an array, and a sequence of arrays.
_ARRAYS = {"a", "b", "x", "x1", "x2", "array", "out", "where", "weights", "mean", "default"}
_ARRAYS |= {"a_min", "a_max", "min", "max", "rtol", "atol", "nan", "posinf", "neginf"}
_SEQUENCES = {"arrays", "condlist", "choicelist"}
OMITTED: Any = np._NoValue  # type: ignore[attr-defined]


class _NoSuchDtype(Exception):
    """NumPy has no rules of its own for bfloat16."""


def _numpy_name(name: str) -> str:
    if name == "bfloat16":
        raise _NoSuchDtype
    return name


class _Ones(NamedTuple):
    """Describes an array of ones."""

    shape: tuple[int, ...]
    dtype: str
    form: type  # A list, which NumPy converts more freely, a scalar or an array.

    def made(self) -> Any:
        ones = np.ones(self.shape, self.dtype)
        return ones.tolist() if self.form is list else ones[()] if self.form is np.generic else ones


# Those whose equal values NumPy treats alike.
_KEYED_TYPES = {_Ones, bool, int, float, str, type, type(None), type(OMITTED)}


def _miniature(value: Any) -> Any:
    value = resolved(value)
    if value is None or value is OMITTED or (type(value) is not Tracer and np.isscalar(value)):
        return value
    array = as_array(value)
    form: type = np.generic if isinstance(value, Tracer) and value._is_scalar else np.ndarray
    if isinstance(value, list | tuple) and isinstance(array, np.ndarray) and array.size:
        form = list
    return _Ones(tuple([min(n, 1) for n in array.shape]), _numpy_name(dtype_of(array)), form)


def _stand_in(name: str, value: Any) -> Any:
    if name in _SEQUENCES or (name == "out" and type(value) is tuple):
        return tuple(map(_miniature, value))
    if name in ("ddof", "correction") and value is not OMITTED:
        # Of one element, a whole degree of freedom would draw a warning.
        return 0.5 if isinstance(value, Tracer) or value else 0
    if name == "include_initial":  # It would need an `out` of two elements.
        return False
    if name == "dtype" and value is not None:
        known = _numpy_name(dtypes.name_of(value))
        return known if type(value).__module__ == "torch" else value
    return _miniature(value) if name in _ARRAYS or isinstance(value, Tracer) else value


def _made(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_made, value))
    return value.made() if type(value) is _Ones else value


@functools.lru_cache(maxsize=512, typed=True)
def _result(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    with np.errstate(all="ignore"):
        return function(*_made(args), **{name: _made(value) for name, value in keywords.items()})


def rehearse(
    function: Callable[..., Any],
    names: Sequence[str],
    args: Sequence[Any],
    keywords: Mapping[str, Any],
) -> Any:
    """NumPy's result, or None if it cannot be asked. `names` are the positional parameters'."""
    try:
        args = list(map(_stand_in, names, args))
        keywords = {name: _stand_in(name, value) for name, value in keywords.items()}
    except _NoSuchDtype:
        return None
    is_keyed = _KEYED_TYPES.issuperset(map(type, (*args, *keywords.values())))
    return (_result if is_keyed else _result.__wrapped__)(function, *args, **keywords)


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
        if out is not None:
            out = given["out"] = target_of(out, action)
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
