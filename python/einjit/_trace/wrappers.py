"""What the callables that `jit` and `grad` make have in common."""

import functools
import sys
import types
from collections.abc import Callable
from typing import Any

from einjit._subgraph import Subgraph


def function_name(function: Any) -> str:
    if isinstance(function, Subgraph):
        return function.name
    return str(getattr(function, "__name__", type(function).__name__))


class Wrapper:
    """Stands in for a function: it has its name, binds as a method, and can be pickled."""

    def __init__(self, function: Callable[..., Any], *settings: Any) -> None:
        functools.update_wrapper(self, function, updated=())  # type: ignore[arg-type]
        self._function = function
        self._settings = settings

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)  # type: ignore[arg-type]

    def __reduce__(self) -> Any:
        """A decorated function is pickled by name, since the name no longer finds the original."""
        name = getattr(self, "__qualname__", "")
        found: Any = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        return name if found is self else (type(self), (self._function, *self._settings))
