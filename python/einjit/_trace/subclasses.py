"""Array types with arithmetic of their own, which a tracer cannot stand for."""

import functools
import operator
from typing import Any

import numpy as np

from einjit import _operands
from einjit._trace import tree
from einjit._trace.promoted import Local

_PROTOCOLS = ("__array_ufunc__", "__array_function__")
_OPERATORS = [
    f"__{side}{name}__"
    for name in ("add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "pow")
    for side in ("", "r", "i")
]


def is_never_traced(value: Any) -> bool:
    return isinstance(value, np.matrix) or _operands.any_instance(
        [value], "numpy.ma", "MaskedArray"
    )


def is_refused(value: Any) -> bool:
    """NumPy's own two are, so that their users learn that nothing would be compiled."""
    return is_never_traced(value) and type(value).__name__ in ("matrix", "MaskedArray")


def overrides_arithmetic(value: Any) -> bool:
    kind: Any = type(value)
    return kind is not np.ndarray and _overrides(kind)


@functools.lru_cache(maxsize=256)
def _overrides(kind: type) -> bool:
    if not issubclass(kind, np.ndarray):
        return any(getattr(kind, name, None) is not None for name in _PROTOCOLS)
    return kind is not np.memmap and kind is not Local


@functools.lru_cache(maxsize=256)
def has_own_operators(kind: type) -> bool:
    """Whether it converts to an array, and yet its operators need not be an array's."""
    if issubclass(kind, np.generic) or hasattr(kind, "__dlpack__"):
        return False
    defers = getattr(kind, "__array_ufunc__", True) is None
    return hasattr(kind, "__array__") and (defers or any(hasattr(kind, x) for x in _OPERATORS))


def _labels(result: Any) -> dict[str, str]:
    """Its public attributes, among which a unit would be."""
    (_, names, *_), attributes = tree.parts(result)
    return {
        name: repr(x)
        for name, x in zip(names, attributes, strict=True)
        if not (name.startswith("_") or x is None or isinstance(x, np.ndarray))
    }


def _passes_through(value: Any) -> bool:
    """Whether a few ufuncs give an ndarray's values. A subclass may carry constant labels along."""
    plain, is_subclass = np.asarray(value), isinstance(value, np.ndarray)
    multiply = operator.mul if is_subclass else np.multiply
    try:
        with np.errstate(all="ignore"):
            found = np.add(value, 1), np.add(value, value), multiply(value, value)
            expected = plain + 1, plain + plain, plain * plain
        pairs = zip(map(np.asarray, found), expected, strict=True)
        is_equal = all(np.array_equal(a, b, equal_nan=True) for a, b in pairs)
    except Exception:  # Whatever it raises, an ndarray would not have.
        return False
    return is_equal and _labels(found[2]) == (_labels(found[1]) if is_subclass else {})


def check_is_plain(value: Any) -> None:
    """Refuses an operand whose meaning `np.asarray` would lose."""
    if overrides_arithmetic(value) and (is_never_traced(value) or not _passes_through(value)):
        kinds = [x.__name__ for x in type(value).__mro__]
        family = "".join(f" (a {x})" for x in kinds[1:] if x in ("matrix", "MaskedArray"))
        raise TypeError(
            f"einjit cannot trace a {kinds[0]}{family}, whose arithmetic is not an ndarray's; "
            "pass np.asarray of it if its plain values are meant"
        )
