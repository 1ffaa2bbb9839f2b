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


def without_repeats(array: NDArray[Any]) -> NDArray[Any]:
    """The smallest view that broadcasts to `array`."""
    if 0 not in array.strides:
        return array
    return array[tuple(slice(None if stride else 1) for stride in array.strides)]
