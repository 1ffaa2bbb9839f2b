"""What traced code gets in place of NumPy's functions.

The arrays that they make are local, and they take traced values that NumPy would not pass on.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from einjit._trace.local.scope import adopted, current_scope
from einjit._trace.promoted import Local, all_resolved
from einjit._trace.recorder import as_array, holds_traced, holds_tracer, lifted
from einjit._trace.tracer import RULES, recorded_call

CONVERTERS = frozenset(
    [
        *("array", "asarray", "asanyarray", "ascontiguousarray", "asfortranarray", "require"),
        *("asarray_chkfinite", "full", "isscalar"),
    ]
)
# Their whole purpose is a new array, so they are reached by every style of import.
MAKERS = CONVERTERS | {
    *("zeros", "ones", "empty", "eye", "identity", "tri", "arange", "indices", "fromiter"),
    *("linspace", "logspace", "geomspace", "zeros_like", "ones_like", "empty_like", "full_like"),
    *("copy", "diag", "tile", "repeat", "pad", "meshgrid", "r_", "c_", "mgrid", "ogrid"),
    *("hanning", "hamming", "blackman", "bartlett", "kaiser", "fftfreq", "rfftfreq"),
}
_SEEDERS = {"default_rng": "Generator", "RandomState": "RandomState"}
_TAKE_SEQUENCES = {np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack}
_TAKE_SEQUENCES |= {np.block, np.select, np.lexsort, np.choose, np.piecewise, np.linalg.multi_dot}
_TAKE_SEQUENCES |= {np.histogramdd, np.ravel_multi_index}
# NumPy looks at their first argument alone.
_LED_BY_THE_FIRST = (np.full_like, np.pad, np.take)
_UNSET = (np.empty, np.empty_like)
_ALWAYS_NEW = (np.zeros_like, np.ones_like, np.empty_like, np.full_like, np.copy)


class StandIn:
    """It equals the original, and acts as that does outside a trace."""

    def __init__(self, original: Any) -> None:
        self.original = original

    def __getattr__(self, name: str) -> Any:
        return getattr(self.original, name)

    def __eq__(self, other: object) -> bool:
        return bool(self.original == (other.original if isinstance(other, StandIn) else other))

    def __hash__(self) -> int:
        return hash(self.original)

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, ((self.original,), 0)

    def __repr__(self) -> str:
        return repr(self.original)

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        function, given = self.original, (*args, *keywords.values())
        if current_scope() is None:
            return function(*args, **keywords)
        if holds_traced(given):
            return _traced(function, args, keywords)
        result = function(*args, **keywords)
        if function in (np.asarray, np.ascontiguousarray) and args and type(args[0]) is Local:
            is_same = result.shape == args[0].shape and np.may_share_memory(result, args[0])
            return args[0] if is_same else adopted(result)
        if function in _UNSET and type(result) in (np.ndarray, Local):
            result = _zeroed(result)
        is_new = function in _ALWAYS_NEW or (function is np.array and "copy" not in keywords)
        return adopted(result, () if is_new else given)

    def __getitem__(self, key: Any) -> Any:
        if self.original in RULES and holds_traced((key,)):
            return RULES[self.original](all_resolved(key))
        return adopted(self.original[key], (key,))


def _zeroed(array: Any) -> Any:
    """Unset elements would be captured as they happen to be."""
    return array if array.dtype.hasobject else np.zeros_like(array)


def _traced(function: Any, args: Any, keywords: dict[str, Any]) -> Any:
    if isinstance(function, type):  # As in np.float32(x).
        return as_array(*args).astype(function)[()]
    if function.__name__ in CONVERTERS:
        dtype = keywords.get("dtype", args[1] if args[1:] and function is not np.full else None)
        if dtype is not None and np.dtype(dtype).hasobject:
            return function(*args, **keywords)
        keywords.pop("like", None)
        return recorded_call(function, args, keywords)
    if function in _LED_BY_THE_FIRST and args:
        args = lifted(args[0])[0], *args[1:]
    elif function is np.lexsort and args and type(args[0]) is list:  # It looks only into tuples.
        args = tuple(args[0]), *args[1:]
    elif function not in _TAKE_SEQUENCES and (function in RULES or type(function) is np.ufunc):
        args = *map(_joined, args[:2]), *args[2:]
    elif getattr(function, "__name__", "") in ("normal", "uniform"):
        return _drawn(function, args, keywords)
    return function(*args, **keywords)


def _joined(value: Any) -> Any:
    """As in np.mean([x, y])."""
    return as_array(value) if type(value) in (list, tuple) and holds_tracer(value) else value


def _drawn(draw: Any, args: Any, keywords: dict[str, Any]) -> Any:
    """The same numbers, from the standard form of the distribution."""
    names = ("loc", "scale") if draw.__name__ == "normal" else ("low", "high")
    given = {**dict(zip((*names, "size"), args, strict=False)), **keywords}
    start, second = as_array(given.pop(names[0], 0.0)), as_array(given.pop(names[1], 1.0))
    if given.get("size") is None:
        given["size"] = np.broadcast_shapes(start.shape, second.shape)
    return start + (second if draw.__name__ == "normal" else second - start) * draw(**given)


class _Converter(StandIn):
    """For a library whose own arrays are better left plain."""

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        if holds_traced(args):
            return _traced(self.original, args, keywords)
        return self.original(*args, **keywords)


@functools.cache
def _with_local_draws(base: type) -> type:
    def drawing(draw: Any) -> Callable[..., Any]:
        return lambda self, /, *args, **keywords: StandIn(draw.__get__(self))(*args, **keywords)

    draws = {name: drawing(x) for name, x in vars(base).items() if callable(x) and name[0] != "_"}
    return type(base.__name__, (base,), {**draws, "__module__": "numpy.random"})


class _Seeder(StandIn):
    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        kind = _with_local_draws(getattr(np.random, _SEEDERS[self.original.__name__]))
        if isinstance(self.original, type):
            return kind(*args, **keywords)
        made = self.original(*args, **keywords)
        is_given = any(made is x for x in (*args, *keywords.values()))
        return made if is_given else kind(made.bit_generator)


def is_random(value: Any) -> bool:
    """Whether it is a draw of `np.random`, or makes a generator."""
    owner = type(getattr(value, "__self__", None))
    return owner.__name__ == "RandomState" or getattr(value, "__name__", "") in _SEEDERS


def has_stand_in(value: Any) -> bool:
    """Beside the makers."""
    if type(value) is type and issubclass(value, np.number | np.bool):
        return True
    return type(value) in (np.ufunc, type(np.sum)) or (callable(value) and is_random(value))


def stand_in_for(original: Any, *, only_converts: bool = False) -> StandIn:
    if getattr(original, "__name__", "") in _SEEDERS:
        return _Seeder(original)
    return _Converter(original) if only_converts else StandIn(original)
