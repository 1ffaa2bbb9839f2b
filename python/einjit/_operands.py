"""Tells the kinds of operand apart, and turns those of NumPy's kind into arrays."""

import operator
import sys
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from einjit import _core, _tensor_storage

# Taken before `patch` can replace it.
numpy_einsum: Any = np.einsum

# By id, einjit's own copies of arrays, to which nobody writes.
frozen_arrays: weakref.WeakValueDictionary[int, NDArray[Any]] = weakref.WeakValueDictionary()


def any_instance(operands: Iterable[Any], module: str, name: str) -> bool:
    """Whether an operand is a `module.name`. There can be none before the module is imported."""
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and any(isinstance(operand, kind) for operand in operands)


def overrides_numpy(operand: Any) -> bool:
    """Whether it has an `__array_function__` of its own."""
    kind, default = type(operand), np.ndarray.__array_function__
    is_own = getattr(kind, "__array_function__", default) is not default
    return is_own and kind is not _core.LocalArray


def is_symbolic(operand: Any) -> bool:
    """Whether it stands for an array in a graph that is being built."""
    return hasattr(type(operand), "_call_subgraph")


def is_frozen(operand: Any) -> bool:
    return frozen_arrays.get(id(operand)) is operand


def as_array(operand: Any) -> NDArray[Any]:
    """A plain array, on the operand's own memory where it has any."""
    if type(operand) is np.ndarray:
        return operand
    if hasattr(operand, "__dlpack__"):
        _tensor_storage.check(operand)
        if not (hasattr(operand, "__array__") or hasattr(operand, "__array_interface__")):
            return np.from_dlpack(operand)
    return np.asarray(operand)


def shape_of(operand: Any) -> tuple[int, ...]:
    shape = operand.shape if hasattr(operand, "shape") else as_array(operand).shape
    return tuple(map(operator.index, shape))
