"""Rules for polynomials, whose coefficients start at the highest power."""

import operator
from typing import Any

import numpy as np

from einjit._trace import dtypes
from einjit._trace.recorder import as_array, cast, lifted
from einjit._trace.tracer import RULES, implements


@implements(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    (points,) = lifted(x)
    total: Any = np.zeros_like(points)
    for coefficient in as_array(p):
        total = total * points + coefficient
    return total


def _aligned(a1: Any, a2: Any) -> list[Any]:
    pair: list[Any] = [np.atleast_1d(x) for x in lifted(a1, a2)]
    return [np.pad(x, (max(map(len, pair)) - len(x), 0)) for x in pair]


RULES[np.polyadd] = lambda a1, a2: operator.add(*_aligned(a1, a2))
RULES[np.polysub] = lambda a1, a2: operator.sub(*_aligned(a1, a2))


@implements(np.polyder)
def _polyder(p: Any, m: int = 1) -> Any:
    np.polyder([1], min(m, 0))  # NumPy checks it.
    for _ in range(int(m)):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


@implements(np.polyint)
def _polyint(p: Any, m: int = 1, k: Any = None) -> Any:
    constants = np.atleast_1d(0.0 if k is None else as_array(k))
    np.polyint([1], m, np.zeros(constants.shape))  # NumPy checks them.
    for order in range(int(m)):
        constant = constants[order if len(constants) > 1 else 0]
        p = np.concatenate([p / np.arange(len(p), 0, -1), constant[None]])
    return p


@implements(np.vander)
def _vander(x: Any, N: Any = None, increasing: bool = False) -> Any:
    if x.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    x, count = cast(x, dtypes.promote([x._dtype, "int64"])), len(x) if N is None else N
    powers = np.ones_like(x, shape=(len(x), count))
    powers[:, 1:] = x[:, None]
    powers = powers.cumprod(1)
    return powers if increasing else powers[:, ::-1]
