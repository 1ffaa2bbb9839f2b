"""Copies of the arrays that traced code captures, shared while their contents are the same."""

import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from einjit import _operands

# A function that is traced for many shapes must not hold as many copies of its weights.
_by_source: weakref.WeakValueDictionary[Any, NDArray[Any]] = weakref.WeakValueDictionary()
_SMALL_BYTES = 4096  # Up to here, copying to compare costs less than a ufunc.


def _same_bits(a: NDArray[Any], b: NDArray[Any]) -> bool:
    if a.nbytes <= _SMALL_BYTES:
        return a.tobytes() == b.tobytes()
    if a.dtype.kind == "c":
        return _same_bits(a.real, b.real) and _same_bits(a.imag, b.imag)
    bits = f"u{a.itemsize}"
    return np.array_equal(a.view(bits), b.view(bits))


def snapshot(array: NDArray[Any]) -> NDArray[Any]:
    """The present contents of `array`, in memory that nobody writes to."""
    if _operands.is_frozen(array):
        return array
    source = (array.__array_interface__["data"][0], array.shape, array.strides, array.dtype)
    copy = _by_source.get(source)
    if copy is None or not _same_bits(copy, array):
        copy = array.copy(order="K")
        _by_source[source] = _operands.frozen_arrays[id(copy)] = copy
    return copy


class Twins:
    """Gives arrays of equal contents one snapshot, as a loop makes the same ones at every turn."""

    def __init__(self) -> None:
        self._by_sample: dict[Any, NDArray[Any]] = {}

    def snapshot(self, array: NDArray[Any]) -> NDArray[Any]:
        key = array.shape, array.strides, array.dtype, _sample(array).tobytes()
        twin = self._by_sample.get(key)
        if twin is None or not _same_bits(twin, array):
            twin = self._by_sample[key] = snapshot(array)
        return twin


def _sample(array: NDArray[Any]) -> NDArray[Any]:
    return array.flat[:: array.size // 61 + 1]


def is_uniform(array: NDArray[Any]) -> bool:
    parts = _sample(array), array
    return bool(array.size) and all(
        _same_bits(x, np.broadcast_to(array.flat[:1].reshape(()), x.shape)) for x in parts
    )


def without_repeats(array: NDArray[Any]) -> NDArray[Any]:
    """The smallest view that broadcasts to `array`."""
    if 0 not in array.strides:
        return array
    return array[tuple(slice(None if stride else 1) for stride in array.strides)]
