"""The table from ATen operators to their lowerings."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch

from einjit._torch_private import OpOverload, schema_of

aten = torch.ops.aten
prims = torch.ops.prims

# A lowering takes an `Emitter` and the operator's arguments, with a `Value` for each tensor. Its
# results have the shapes of `g.result`, and are cast to its dtypes. It may raise `Unsupported`.
LOWERINGS: dict[Any, Callable[..., Any]] = {}
# Operators written in others, on tensors. They come before PyTorch's own decompositions.
DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {}

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _overloads(operator: Any) -> list[Any]:
    if isinstance(operator, OpOverload):
        return [operator]
    overloads = (getattr(operator, name) for name in operator.overloads())
    return [overload for overload in overloads if not schema_of(overload).is_mutable]


def _entering(table: dict[Any, Any], operators: Any) -> Callable[[_Function], _Function]:
    def enter(function: _Function) -> _Function:
        table.update({overload: function for x in operators for overload in _overloads(x)})
        return function

    return enter


def lowers(*operators: Any) -> Callable[[_Function], _Function]:
    """An operator is one overload, or a name, which stands for all that write no argument."""
    return _entering(LOWERINGS, operators)


def decomposes(*operators: Any) -> Callable[[_Function], _Function]:
    return _entering(DECOMPOSITIONS, operators)


def named(name: str) -> list[Any]:
    """The operator on tensors with this name, and the primitive that decompositions call for it."""
    overloads = [
        x
        for space in (aten, prims)
        if hasattr(space, name)
        for x in _overloads(getattr(space, name))
    ]
    return [x for x in overloads if "Tensor" in str(schema_of(x).returns[0].type)]
