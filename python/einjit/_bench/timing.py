"""Times a call, and condenses its result so that another process can check it."""

from __future__ import annotations

import math
import time
import timeit
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

Call = Callable[[], Any]

_SAMPLES = 4096
_BATCH_SECONDS = 1e-3
_MIN_REPEATS = 3
_HOPELESS_RATIO = 2.0


def best_seconds(call: Call, budget: float, rival: float = math.inf) -> float:
    """The least time of a warm call. One that is far behind `rival` is not repeated."""
    timer = timeit.Timer(call)
    best = spent = timer.timeit(1)
    if best > max(budget / _MIN_REPEATS, _HOPELESS_RATIO * rival):
        return best
    repeats = 1
    while spent < budget or repeats < _MIN_REPEATS:
        batch = math.ceil(_BATCH_SECONDS / max(best, 1e-8))
        seconds = timer.timeit(batch)
        best, spent, repeats = min(best, seconds / batch), spent + seconds, repeats + 1
    return best


class Fingerprint(NamedTuple):
    """Sampled elements of a result, and a random projection to which all contribute."""

    shape: tuple[int, ...]
    values: np.ndarray

    def matches(self, expected: Fingerprint, tolerance: float) -> bool:
        if self.shape != expected.shape:
            return False
        scale = np.abs(expected.values).max(initial=0)
        return bool(np.all(np.abs(self.values - expected.values) <= tolerance * scale))


def fingerprint(result: Any) -> Fingerprint:
    array = np.asarray(result)
    wide = np.complex128 if array.dtype.kind == "c" else np.float64
    if array.size <= _SAMPLES:
        return Fingerprint(array.shape, array.astype(wide).ravel())
    rng = np.random.default_rng(0)
    samples = array[tuple(rng.integers(extent, size=_SAMPLES) for extent in array.shape)]
    signs = [rng.choice((-1.0, 1.0), extent) for extent in array.shape]
    outermost_first = np.argsort(array.strides)[::-1]
    projection = array.transpose(outermost_first)
    for axis in outermost_first:
        # Not through BLAS, whose threads would spin on into the next timing.
        projection = np.einsum("i,i...->...", signs[axis], projection, dtype=wide)
    return Fingerprint(array.shape, np.append(samples, projection / math.sqrt(array.size)))


def tolerance_of(dtype: np.typing.DTypeLike) -> float:
    """The error allowed, relative to the largest value. Some peers sum long axes naively."""
    dtype = np.dtype(dtype)
    if dtype.kind in "biu":
        return 1e-12
    real_bytes = dtype.itemsize // (2 if dtype.kind == "c" else 1)
    return {2: 3e-2, 4: 2e-4}.get(real_bytes, 1e-10)


class Measurement(NamedTuple):
    seconds: float
    first_seconds: float
    fingerprint: Fingerprint


def measure(prepare: Callable[[], Call], budget: float, rival: float) -> Measurement:
    call = prepare()
    start = time.perf_counter()
    result = call()
    first_seconds = time.perf_counter() - start
    summary = fingerprint(result)
    del result
    return Measurement(best_seconds(call, budget, rival), first_seconds, summary)


def format_seconds(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} us"
