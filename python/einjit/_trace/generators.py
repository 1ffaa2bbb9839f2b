"""The state of random number generators, which is not among their attributes."""

import functools
import pickle
import random
import sys
from collections.abc import Callable
from typing import Any, NamedTuple


class SavedState(NamedTuple):
    read: Callable[[], Any]
    write: Callable[[Any], None]
    pickled: bytes  # A state may hold arrays, which `==` does not compare as a whole.

    def has_changed(self) -> bool:
        return pickle.dumps(self.read()) != self.pickled

    def restore(self) -> None:
        self.write(pickle.loads(self.pickled))


def saved_state(value: Any) -> SavedState | None:
    """None, unless `value` is a generator of Python's or NumPy's."""
    numpy_random = sys.modules.get("numpy.random")  # NumPy loads it on first use.
    read: Callable[[], Any]
    write: Callable[[Any], None]
    if isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
        read, write = value.getstate, value.setstate
    elif numpy_random is None:
        return None
    elif isinstance(value, numpy_random.RandomState):
        read, write = functools.partial(value.get_state, legacy=False), value.set_state
    elif isinstance(value, numpy_random.Generator | numpy_random.BitGenerator):
        bits = getattr(value, "bit_generator", value)
        read, write = (lambda: bits.state), functools.partial(setattr, bits, "state")
    else:
        return None
    return SavedState(read, write, pickle.dumps(read()))
