"""The methods of local arrays, before and after their promotion."""

from collections.abc import Callable
from typing import Any

import numpy as np

from einjit._trace.local.promotion import promote
from einjit._trace.local.scope import adopted, enrol, family_of
from einjit._trace.promoted import Local, Promoted, plain, resolved
from einjit._trace.recorder import holds_traced, lifted, recorder_of
from einjit._trace.tracer import Tracer, class_for_callers, recorded_call

_WRITERS = ("__setitem__", "fill", "put")
_READERS = ("choose", "clip", "compress", "dot", "repeat", "searchsorted", "take")
_OWN = {"__class__", "__dict__", "__doc__", "__getattr__", "__module__", "__weakref__"}


def _finalize(self: Any, _source: Any) -> None:
    enrol(self)


def _wrap(self: Any, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
    return array[()] if return_scalar and not array.ndim else adopted(array)


def _function(self: Any, function: Any, types: Any, args: Any, keywords: Any) -> Any:
    given = *args, *keywords.values()
    if all(issubclass(kind, np.ndarray) for kind in types) and holds_traced(given):
        # NumPy does not look at every argument, such as the value of `fill_diagonal`.
        if args and args[0] is self and function is not np.fill_diagonal:
            args = lifted(self)[0], *args[1:]
        return recorded_call(function, args, keywords)
    return adopted(np.ndarray.__array_function__(self, function, types, args, keywords), given)


def _getitem(self: Any, key: Any) -> Any:
    if not holds_traced((key,)):
        return np.ndarray.__getitem__(self, key)
    result = recorder_of(key).lift(self)[key]
    is_view = type(result) is Tracer and result._view is not None and self.flags.writeable
    return promote(self)[key] if is_view else result  # A write to the view must reach it.


def _method(name: str, traced_form: Callable[..., Any]) -> Callable[..., Any]:
    own = getattr(np.ndarray, name)

    def method(self: Any, *args: Any, **keywords: Any) -> Any:
        if holds_traced((*args, *keywords.values())):
            return getattr(traced_form(self), name)(*args, **keywords)
        return own(self, *args, **keywords)

    return method


def _component(name: str) -> property:
    own = getattr(np.ndarray, name)

    def assign(self: Any, value: Any) -> None:
        if holds_traced((value,)):
            setattr(promote(self), name, value)
        else:
            own.__set__(self, value)

    return property(own.__get__, assign)


def _resize(self: Any, *shape: Any, refcheck: bool = True) -> None:
    """NumPy would count this call's references and the family's as users of the memory."""
    family = family_of(self)
    members = family.dissolve() if family else []
    try:
        np.ndarray.resize(self, *shape, refcheck=refcheck and len(members) > 1)
    finally:
        for member in members:
            enrol(member)


def _forwarded(name: str) -> Callable[..., Any]:
    method = getattr(Tracer, name)
    return lambda self, /, *args, **keywords: method(resolved(self), *args, **keywords)


_LOCAL = {
    "__array_finalize__": _finalize,
    "__array_wrap__": _wrap,
    "__array_function__": _function,
    "__getitem__": _getitem,
    "resize": _resize,
    "__repr__": lambda self: repr(plain(self)),
    "__reduce_ex__": lambda self, protocol: plain(self).__reduce_ex__(protocol),
    **{name: _component(name) for name in ("real", "imag")},
    **{name: _method(name, promote) for name in _WRITERS},
    **{name: _method(name, lambda array: lifted(array)[0]) for name in _READERS},
}
_PROMOTED = {
    **{
        name: _forwarded(name)
        for name, member in vars(Tracer).items()
        if callable(member) and name.startswith("_") and name not in _OWN
    },
    "__hash__": None,
    "__getattr__": lambda self, name: getattr(resolved(self), name),
    "__setattr__": lambda self, name, value: setattr(resolved(self), name, value),
    "__getattribute__": lambda self, name: (
        class_for_callers(self) if name == "__class__" else object.__getattribute__(self, name)
    ),
}
for _kind, _members in (Local, _LOCAL), (Promoted, _PROMOTED):
    for _name, _member in _members.items():
        setattr(_kind, _name, _member)
