"""Where a function's captured arrays came from, so that a write to that memory can be refused."""

import contextlib
import dis
import functools
import inspect
import sys
import types
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from einjit._trace import footprints
from einjit._trace.footprints import Footprint, is_tensor
from einjit._trace.memory import Stored

_DESCRIPTIONS = {"shape", "dtype", "ndim", "size", "itemsize", "nbytes", "strides"}
_DESCRIBERS = {"len", "shape", "ndim", "zeros_like", "ones_like", "empty_like"}
_LIBRARIES = sys.stdlib_module_names - {"__main__"} | {"einjit", "numpy", "scipy", "torch"}


class Capture(NamedTuple):
    owner: "weakref.ref[Any]"  # Once that is gone, the addresses may be another array's.
    part: Footprint | None  # None for all of the owner.


def capture_of(array: Any) -> Capture:
    if type(array) is np.ndarray and array.base is None:
        return Capture(weakref.ref(array), None)
    footprint, owner = footprints.of_array(array), array
    while isinstance(owner, np.ndarray) and (
        isinstance(owner.base, np.ndarray) or is_tensor(owner.base)
    ):
        owner = owner.base
    if is_tensor(owner) and footprint.space == footprints.PROCESS:
        owner = owner.untyped_storage()
    return Capture(weakref.ref(owner), footprint)


def distinct(captures: Iterable[Capture]) -> list[Capture]:
    """Those whose memory still exists, once each."""
    alive = [(x.owner(), x) for x in captures]
    return list({(id(owner), x.part): x for owner, x in alive if owner is not None}.values())


def overlaps_any(array: Any, captures: Iterable[Capture]) -> bool:
    footprint = None
    for capture in captures:
        owner = capture.owner()
        if owner is None or (
            type(owner) is type(array) is np.ndarray and not np.may_share_memory(owner, array)
        ):
            continue
        footprint = footprint or footprints.of_array(array)
        if footprint.overlaps(capture.part or footprints.of_array(owner)):
            return True
    return False


def with_named(
    met: list[Capture], function: Any, args: Sequence[Any], keywords: dict[str, Any]
) -> list[Capture]:
    """Adds the arrays that the code names, such as `state`, `self.w` or `table["w"]`.

    In `x * (2 * state)` the tracer meets only the product, so the code has to tell. Where it has
    met a part of an array, as in `x * state[1:]`, that part is taken to be all that is read.
    """
    owners = {id(capture.owner()) for capture in met}
    return met + [x for x in _named_by(function, args, keywords) if id(x.owner()) not in owners]


def _named_by(function: Any, args: Sequence[Any], keywords: dict[str, Any]) -> list[Capture]:
    found, visited = [], set()
    pending = [(function, args, keywords)]
    while pending:
        code, scope = _code_and_scope(*pending.pop())
        if code is None or code in visited or not any(map(_may_lead_to_array, scope.values())):
            continue
        visited.add(code)
        for value in _values_read(code, scope):
            if isinstance(value, np.ndarray) or (is_tensor(value) and value.layout == _strided()):
                found.append(capture_of(value))
            elif callable(value):
                pending.append((value, (), {}))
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


def _strided() -> Any:
    return sys.modules["torch"].strided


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
    value, callee = None, None
    steps = [x for x in dis.get_instructions(code) if x.opname not in ("EXTENDED_ARG", "PUSH_NULL")]
    for previous, step, following in zip([None, *steps], steps, [*steps[1:], None], strict=False):
        is_array = isinstance(value, np.ndarray) or is_tensor(value)
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            if not is_array or step.argval in _DESCRIPTIONS:
                value = None if is_array or value is None else _member(value, step.argval)
        elif _is_constant(step) and following is not None and _is_subscript(following):
            value = _item(value, step.argval)
        elif not (_is_subscript(step) and previous is not None and _is_constant(previous)):
            if callee not in _DESCRIBERS:
                yield value
            is_name = step.opname.startswith(("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST"))
            name = step.argval[-1] if is_name and isinstance(step.argval, tuple) else step.argval
            value = scope.get(name) if is_name else None
            callee = (
                previous.argval if is_name and previous and previous.opcode in dis.hasname else None
            )
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _values_read(constant, {**scope, **dict.fromkeys(constant.co_varnames)})


def _is_constant(step: dis.Instruction) -> bool:
    return step.opname in ("LOAD_CONST", "LOAD_SMALL_INT")


def _is_subscript(step: dis.Instruction) -> bool:
    return step.opname == "BINARY_SUBSCR" or step.argrepr == "[]"
