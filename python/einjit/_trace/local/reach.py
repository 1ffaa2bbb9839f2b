"""Hands the stand-ins to the code that is being traced, and to no other.

NumPy's namespace keeps its contents. While any trace is open, the module has a type that looks at
who asks for a name. A function that was imported by name is exchanged in its module's globals.
"""

import collections
import contextlib
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from einjit._trace import bytecode
from einjit._trace.local import calls, makers
from einjit._trace.local.makers import StandIn
from einjit._trace.local.scope import current_scope

_UNREACHED = frozenset(["numpy", "einjit", "torch", "pandas"])
_MODULES = ("numpy", "numpy.fft", "numpy.linalg", "numpy.random")
_attribute = types.ModuleType.__getattribute__

# The open traces that need each exchange. A lock could be left held by a fork, so each step on
# these is atomic, and a race costs at most an error that asks for `np.zeros` in place of `zeros`.
_users: dict[Any, list[object]] = collections.defaultdict(list)


class _Watched(types.ModuleType):
    def __getattribute__(self, name: str) -> Any:
        value, frame = _attribute(self, name), sys._getframe().f_back
        if type(value) is types.ModuleType and value.__name__ in _MODULES and _users[np]:
            value.__class__ = _Watched  # NumPy loads some on first use.
        if frame is None:
            return value
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package in _UNREACHED or frame.f_code.co_name == "<module>" or current_scope() is None:
            return value
        is_called = calls.uses_in(frame.f_code).get(frame.f_lasti)
        if is_called is None or (package == "scipy" and name not in makers.CONVERTERS):
            return value
        if _is_maker(value, name) or (is_called and makers.has_stand_in(value)):
            return makers.stand_in_for(value, only_converts=package == "scipy")
        return value


def _is_maker(value: Any, name: str) -> bool:
    is_function = callable(value) and not isinstance(value, type)
    return name in makers.MAKERS or (is_function and makers.is_random(value))


_MAKERS = {id(getattr(np, name, None)) for name in makers.MAKERS} - {id(None)}


def _imported_makers(function: Any) -> Iterator[tuple[dict[str, Any], str]]:
    for scope, names in bytecode.globals_reached(function):
        for name in names | (scope.keys() & makers.MAKERS):
            kind = type(value := scope.get(name))
            is_compiled = kind.__module__ == "builtins" or "cython" in kind.__name__
            is_draw = is_compiled and _is_maker(value, "")
            if id(value) in _MAKERS or issubclass(kind, StandIn) or is_draw:
                yield scope, name


def _set_types(kind: type) -> None:
    for name in _MODULES:
        if type(module := sys.modules.get(name)) in (types.ModuleType, _Watched):
            module.__class__ = kind  # type: ignore[assignment]


@contextlib.contextmanager
def reaching(function: Any) -> Iterator[None]:
    """While it lasts, `function` and its helpers make local arrays."""
    user, imported = object(), list(_imported_makers(function))
    try:
        _users[np].append(user)
        _set_types(_Watched)
        for scope, name in imported:
            _users[id(scope), name].append(user)
            if not isinstance(value := scope[name], StandIn):
                scope[name] = makers.stand_in_for(value)
        yield
    finally:
        for scope, name in imported:
            if _leave((id(scope), name), user) and isinstance(value := scope.get(name), StandIn):
                scope[name] = value.original
        if _leave(np, user):
            _set_types(types.ModuleType)
            if _users[np]:  # Another thread has come in meanwhile.
                _set_types(_Watched)


def _leave(key: Any, user: object) -> bool:
    """Whether it was the last."""
    with contextlib.suppress(ValueError):
        _users[key].remove(user)
    return not _users[key]
