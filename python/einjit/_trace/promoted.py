"""The two types that an array has in turn, if a traced function makes it.

A `Local` is an ndarray that notices when a traced value is written to it. At that moment the very
object becomes a `Promoted`, which stands for a tracer. That is no ndarray, so that no compiled code
can read its stale memory. `einjit._trace.local` gives both their methods.
"""

import weakref
from typing import Any

import numpy as np

from einjit import _core

Local: Any = _core.LocalArray
Promoted: Any = _core.PromotedArray

_tracers: dict[int, tuple[Any, Any]] = {}


# A NaN of our own. It outlives arithmetic, and marks all that is computed from stale memory.
_STALE_BITS = 0x7FC5_7A1E


def spoil(memory: Any) -> None:
    if memory.dtype.kind in "fc" and memory.flags.writeable:
        memory.fill(np.uint32(_STALE_BITS).view(np.float32))


def is_spoilt(array: Any) -> bool:
    if array.dtype.kind not in "fc" or not (is_nan := np.isnan(array.real)).any():
        return False
    bits = array.real[is_nan].astype(np.float32).view(np.uint32)
    return bool((bits & 0x7FFF_FFFF == _STALE_BITS).any())


def stand_for(array: Any, tracer: Any) -> None:
    key, forget = id(array), _tracers.pop
    _tracers[key] = weakref.ref(array, lambda _: forget(key)), tracer
    _core.retype(array, Promoted)


def resolved(value: Any) -> Any:
    return _tracers[id(value)][1] if type(value) is Promoted else value


def all_resolved(value: Any) -> Any:
    """The same within tuples and lists. A list is copied, since the caller may reuse it."""
    kind = type(value)
    if kind is tuple or kind is list:
        return kind(map(all_resolved, value))
    return _tracers[id(value)][1] if kind is Promoted else value


def plain(array: Any) -> Any:
    return np.ndarray.view(array, np.ndarray)


def root_of(array: Any) -> Any:
    """The array that owns the memory."""
    while type(array) is not Promoted:
        base = array.base
        if type(base) is not Promoted and not isinstance(base, np.ndarray):
            base = getattr(base, "base", None)  # As a sliding window has.
            if type(base) is not Promoted and not isinstance(base, np.ndarray):
                break
        array = base
    return array
