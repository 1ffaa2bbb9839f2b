"""Finds the values that a function's code names, such as `state`, `self.w` or `table["w"]`.

In `x * (2 * state)` a tracer meets only the product, so only the code can tell what was read.
"""

import contextlib
import dis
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


def values_named(function: Any, args: Sequence[Any], keywords: dict[str, Any]) -> list[Any]:
    """In this call, and in the functions that it names, unless they are a library's."""
    found: list[Any] = []
    visited = set()
    pending = [(function, args, keywords)]
    while pending:
        code, scope = _code_and_scope(*pending.pop())
        if code is None or code in visited or not any(map(_may_lead_to_array, scope.values())):
            continue
        visited.add(code)
        values = [x for x in _values_read(code, scope) if x is not None]
        pending += [(x, (), {}) for x in values if callable(x)]
        found += values
    return found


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


def _code_and_scope(
    function: Any, args: Sequence[Any], keywords: dict[str, Any]
) -> tuple[types.CodeType | None, dict[str, Any]]:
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
            return None, {}
    if _is_library(function.__module__):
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


def _item(value: Any, key: Any) -> Any:
    if isinstance(value, dict):
        return dict.get(value, key)
    if type(value) in (list, tuple, np.ndarray) and type(key) is int:
        with contextlib.suppress(IndexError):
            return value[key, ...] if type(value) is np.ndarray else value[key]
    return value


def _values_read(code: types.CodeType, scope: dict[str, Any]) -> Iterator[Any]:
    """What each name stands for, with the attributes and constant subscripts that follow it."""
    value, is_described = None, False
    steps = [x for x in dis.get_instructions(code) if x.opname not in ("EXTENDED_ARG", "PUSH_NULL")]
    for previous, step, following in zip([steps[0], *steps], steps, steps[1:], strict=False):
        is_array = isinstance(value, np.ndarray) or is_tensor(value)
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD") and is_array:
            value = None if step.argval in _DESCRIPTIONS else value
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            yield value
            value = None if value is None else _member(value, step.argval)
        elif _is_constant(step) and _is_subscript(following):
            yield None if is_array else value
            value = _item(value, step.argval)
        elif not (_is_subscript(step) and _is_constant(previous)):
            yield None if is_described else value
            *others, value = map(scope.get, _names_loaded(step))
            yield from others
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
