"""Finds the values that a function's code names, such as `state`, `self.w` or `table["w"]`.

In `x * (2 * state)` a tracer meets only the product, so only the code can tell what was read.
"""

import dis
import enum
import functools
import inspect
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from einjit._trace.footprints import is_tensor
from einjit._trace.memory import Stored

# These attributes and functions do not read an array's contents.
_DESCRIPTIONS = {"shape", "dtype", "ndim", "size", "itemsize", "nbytes", "strides"}
_DESCRIBERS = {"len", "shape", "ndim", "zeros_like", "ones_like", "empty_like"}
_LIBRARIES = sys.stdlib_module_names - {"__main__"} | {"einjit", "numpy", "scipy", "torch"}
_ABSENT = object()


class Use(enum.Enum):
    WHOLE = enum.auto()
    FOLLOWED = enum.auto()  # Only for an attribute or an item, which is named in its turn.
    UNKNOWN = enum.auto()  # For some part of it, or none: only running the code would tell.


Named = tuple[Any, Use]


def values_named(function: Any, args: Sequence[Any], keywords: dict[str, Any]) -> list[Named]:
    """In this call, and in the functions that it names, unless they are a library's."""
    found: list[Named] = []
    visited = set()
    pending = [(function, args, keywords, True)]
    while pending:
        function, args, keywords, is_certain = pending.pop()
        code, scope = _code_and_scope(function, args, keywords)
        visit = code, is_certain, id(getattr(function, "__self__", None))
        if code is None or visit in visited or not any(map(_may_lead_to_array, scope.values())):
            continue
        visited.add(visit)
        for value, use in _values_read(code, scope):
            if callable(value):
                pending.append((value, (), {}, is_certain and use is not Use.UNKNOWN))
            if value is not None:
                found.append((value, use if is_certain or use is Use.FOLLOWED else Use.UNKNOWN))
    return found


def globals_reached(function: Any) -> Iterator[tuple[dict[str, Any], set[str]]]:
    """The globals of the function and of those that it names, with the names that each uses."""
    visited, pending = set(), [function]
    while pending:
        found, _, _ = _unwrapped(pending.pop(), (), {})
        if found is None or found in visited:
            continue
        visited.add(found)
        names = set(_names_in(found.__code__))
        yield found.__globals__, names
        cells = [x.cell_contents for x in found.__closure__ or () if x != types.CellType()]
        for value in (*map(found.__globals__.get, names), *cells):
            if not _may_lead_to_array(value):
                continue
            if isinstance(value, types.ModuleType | type):
                pending += filter(callable, map(vars(value).get, {*names, "__init__"}))
            elif callable(value):
                pending.append(value)


def _is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES


def _may_lead_to_array(value: Any) -> bool:
    """Most functions name only their arguments and NumPy, and reading their code takes time."""
    if isinstance(value, types.ModuleType | type):
        return not _is_library(getattr(value, "__module__", value.__name__))
    return not (value is None or isinstance(value, int | float | str | Stored))


def _names_in(code: types.CodeType) -> list[str]:
    inner = (x for x in code.co_consts if isinstance(x, types.CodeType))
    return [*code.co_names, *(name for x in inner for name in _names_in(x))]


def _unwrapped(
    function: Any, args: Sequence[Any], keywords: dict[str, Any]
) -> tuple[types.FunctionType | None, Sequence[Any], dict[str, Any]]:
    """The Python function that a call comes to, unless it is a library's, and its arguments."""
    while not isinstance(function, types.FunctionType) or "__wrapped__" in vars(function):
        if isinstance(function, functools.partial):
            args, keywords = (*function.args, *args), {**function.keywords, **keywords}
            function = function.func
        elif isinstance(function, types.MethodType):
            function, args = function.__func__, (function.__self__, *args)
        elif (wrapped := inspect.getattr_static(function, "__wrapped__", None)) is not None:
            function = wrapped
        elif isinstance(method := _member(function, "__call__"), types.MethodType):
            function = method
        else:
            return None, args, keywords
    return None if _is_library(function.__module__) else function, args, keywords


def _code_and_scope(
    function: Any, args: Sequence[Any], keywords: dict[str, Any]
) -> tuple[types.CodeType | None, dict[str, Any]]:
    function, args, keywords = _unwrapped(function, args, keywords)
    if function is None:
        return None, {}
    code = function.__code__
    names = code.co_varnames[: code.co_argcount]
    scope = {name: function.__globals__.get(name) for name in _names_in(code)}
    scope.update(dict.fromkeys(code.co_varnames + code.co_cellvars))
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        scope[name] = None if cell == types.CellType() else cell.cell_contents
    scope.update(zip(reversed(names), reversed(function.__defaults__ or ()), strict=False))
    scope.update({**(function.__kwdefaults__ or {}), **keywords})
    scope.update(zip(names, args, strict=False))
    return code, scope


def _member(value: Any, name: str) -> Any:
    """An attribute, if getting it runs none of the user's code."""
    member = inspect.getattr_static(value, name, None)
    if isinstance(member, types.MemberDescriptorType) and not isinstance(value, type):
        return getattr(value, name, None)
    is_method = callable(member) and member is inspect.getattr_static(type(value), name, None)
    return types.MethodType(member, value) if is_method and _is_python(member) else member


def _is_python(method: Callable[..., Any]) -> bool:
    return isinstance(method, types.FunctionType) or hasattr(method, "__wrapped__")


def _uses_for_attribute(value: Any, name: str) -> Iterator[Named]:
    """A property's getter is read in place of its object."""
    descriptor = inspect.getattr_static(type(value), name, None)
    code = descriptor.fget if isinstance(descriptor, property) else descriptor
    if code is not None and _is_python(code) and not _is_library(getattr(code, "__module__", "")):
        if code is not descriptor:
            yield types.MethodType(code, value), Use.UNKNOWN
        is_followed = True
    elif hasattr(type(descriptor), "__get__"):
        is_followed = isinstance(descriptor, types.MemberDescriptorType)
    else:
        is_followed = inspect.getattr_static(value, name, _ABSENT) is not _ABSENT
    yield value, Use.FOLLOWED if is_followed else Use.UNKNOWN


def _item(value: Any, key: Any) -> Any:
    """An item, if getting it runs none of the user's code."""
    if isinstance(value, dict):
        return dict.get(value, key, _ABSENT)
    if type(value) in (list, tuple, np.ndarray) and type(key) is int:
        try:
            return value[key, ...] if type(value) is np.ndarray else value[key]
        except IndexError:
            return None
    return value if is_tensor(value) else _ABSENT


def _is_subscripted(following: Sequence[dis.Instruction]) -> bool:
    """Whether the first of these steps to use the top of the stack takes an item or a slice."""
    depth = 0
    for step in following:
        depth += dis.stack_effect(step.opcode, step.arg, jump=False)
        if depth <= 0:
            return depth == 0 and (_is_subscript(step) or step.opname == "BINARY_SLICE")
    return False


def _values_read(code: types.CodeType, scope: dict[str, Any]) -> Iterator[Named]:
    """What each name stands for, with the attributes and constant subscripts that follow it."""
    value, is_described = None, False
    steps = [x for x in dis.get_instructions(code) if x.opname not in ("EXTENDED_ARG", "PUSH_NULL")]
    for place, step in enumerate(steps):
        previous, following = steps[max(place - 1, 0)], steps[min(place + 1, len(steps) - 1)]
        is_array = isinstance(value, np.ndarray) or is_tensor(value)
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            if is_array:
                value = None if step.argval in _DESCRIPTIONS else value
            elif value is not None:
                yield from _uses_for_attribute(value, step.argval)
                value = _member(value, step.argval)
        elif _is_constant(step) and _is_subscript(following):
            item = _item(value, step.argval)
            yield value, Use.UNKNOWN if item is _ABSENT else Use.FOLLOWED
            value = None if item is _ABSENT else item
        elif not (_is_subscript(step) and _is_constant(previous)):
            is_sliced = isinstance(value, np.ndarray) and _is_subscripted(steps[place:])
            if not is_described:
                is_returned = step.opname == "RETURN_VALUE"  # Perhaps only for its shape.
                yield value, Use.UNKNOWN if is_sliced or is_returned else Use.WHOLE
            *others, value = map(scope.get, _names_loaded(step))
            yield from ((x, Use.WHOLE) for x in others)
            is_described = previous.opcode in dis.hasname and previous.argval in _DESCRIBERS
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _values_read(constant, {**scope, **dict.fromkeys(constant.co_varnames)})


def _names_loaded(step: dis.Instruction) -> Sequence[str]:
    if not any(kind in step.opname for kind in ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST")):
        return [""]
    return step.argval if isinstance(step.argval, tuple) else [step.argval]


def _is_constant(step: dis.Instruction) -> bool:
    return step.opname in ("LOAD_CONST", "LOAD_SMALL_INT")


def _is_subscript(step: dis.Instruction) -> bool:
    return step.opname == "BINARY_SUBSCR" or step.argrepr == "[]"
