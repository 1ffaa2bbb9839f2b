"""Keeps track of the local arrays of one trace, and of which share their memory."""

import contextvars
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np

from einjit import _core
from einjit._trace.promoted import Local, root_of
from einjit._trace.recorder import Recorder

_current: contextvars.ContextVar["Scope | None"] = contextvars.ContextVar("scope", default=None)
_families: dict[int, "Family"] = {}  # By the id of the array that owns the memory.


class Family:
    """The local arrays on one block of memory. It ends with the last of them."""

    def __init__(self, scope: "Scope", key: int) -> None:
        self.scope = scope
        self._key = key
        self._members: dict[int, weakref.ref[Any]] = {}
        _families[key] = scope.families[key] = self

    def add(self, array: Any) -> None:
        key = id(array)
        self._members[key] = weakref.ref(array, lambda _: self._remove(key))

    def dissolve(self) -> list[Any]:
        """Gives its members."""
        members = [reference() for reference in list(self._members.values())]
        self._members.clear()
        _families.pop(self._key, None)
        self.scope.families.pop(self._key, None)
        return [array for array in members if array is not None]

    def _remove(self, key: int) -> None:
        if self._members.pop(key, None) is not None and not self._members:
            self.dissolve()


class Scope:
    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self.families: dict[int, Family] = {}
        self._outer = _current.get()
        self._token: Any = _current.set(self)

    def close(self) -> None:
        """What is still local passes to the trace around this one, or becomes a plain ndarray."""
        if self._token is None:
            return
        _current.reset(self._token)
        self._token = None
        for family in list(self.families.values()):
            for array in family.dissolve():
                enrol(array)


def current_scope() -> Scope | None:
    scope = _current.get()
    return None if scope is None or scope._token is None else scope  # A task may outlive it.


def family_of(array: Any) -> Family | None:
    return _families.get(id(root_of(array)))


def enrol(array: Any) -> None:
    """Notes an array that has just become local. Outside a trace it is made plain instead."""
    root = root_of(array)
    family = _families.get(id(root))
    if family is None and (scope := current_scope()) is not None and _is_promotable(root):
        family = Family(scope, id(root))
    if family is None:
        _core.retype(array, np.ndarray)
    else:
        family.add(array)


def _is_promotable(root: Any) -> bool:
    return type(root) in (Local, np.ndarray) and root.base is None and _core.has_dtype(root.dtype)


def _may_hold(given: Iterable[Any], root: Any) -> bool:
    for value in given:
        if type(value) is tuple or type(value) is list:
            if value and not np.isscalar(value[0]) and _may_hold(value, root):
                return True
        elif isinstance(value, np.ndarray):
            if root_of(value) is root:
                return True
        elif hasattr(type(value), "__array__") and not isinstance(value, np.generic):
            return True  # A data frame, say, may have lent its own.
    return False


def adopted(result: Any, given: Iterable[Any] = ()) -> Any:
    """Makes the arrays of a call's result local, unless they are in the memory of `given`."""
    if type(result) is np.ndarray:
        root = root_of(result)
        if id(root) in _families or (_is_promotable(root) and not _may_hold(given, root)):
            _core.retype(result, Local)
            enrol(result)
    elif isinstance(result, tuple | list):
        for item in result:
            adopted(item, given)
    return result
