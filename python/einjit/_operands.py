"""Tells the kinds of operand apart, and turns those of NumPy's kind into arrays."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray


def any_instance(operands: Iterable[Any], module: str, name: str) -> bool:
    """Whether an operand is a `module.name`. There can be none before the module is imported."""
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and any(isinstance(operand, kind) for operand in operands)


def as_array(operand: Any) -> NDArray[Any]:
    """A plain array, on the operand's own memory where it has any."""
    offers_numpy = hasattr(operand, "__array__") or hasattr(operand, "__array_interface__")
    if hasattr(operand, "__dlpack__") and not offers_numpy:
        return np.from_dlpack(operand)
    return np.asarray(operand)
