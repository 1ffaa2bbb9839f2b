"""The PyTorch half of `einjit.patch()`.

`torch.einsum` stays the same object, and is given other code. `__torch_function__`, pickle,
TorchScript and the compiler all know it by its identity, from before the patch or during it.
"""

import functools
import inspect
import types
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from einjit._spelling import equation_of, operand_places
from einjit._torch import modes, programs
from einjit._torch.autograd import apply
from einjit._torch.capsules import PLAIN_TYPES
from einjit._torch.shortcut import try_einsum
from einjit._torch.views import view_of
from einjit._torch_private import is_torch_function_mode_enabled

# Whatever the caller could `view` in PyTorch's result, it can in a contiguous one.
_CONTIGUOUS = ("order", "C")

_EINSUM = inspect.unwrap(torch.functional.einsum)
_IS_PYTORCHS = getattr(_EINSUM, "__globals__", None) is vars(torch.functional)
_unpatched = types.FunctionType(_EINSUM.__code__, _EINSUM.__globals__) if _IS_PYTORCHS else _EINSUM

_patches_in_effect: set[object] = set()


def _is_ours(operands: Sequence[Any]) -> bool:
    for x in operands:
        if (
            type(x) not in PLAIN_TYPES
            or not x.is_cpu
            or x.layout is not torch.strided
            or x.is_nested
        ):
            return False
    return bool(operands)


@functools.lru_cache(maxsize=256)
def _dtype_in_torch(equation: str, specs: Any, _autocast: Any) -> torch.dtype:
    """PyTorch's dtype depends on how it splits the work, so ask it, with tiny operands."""
    operands = [torch.zeros(shape, dtype=dtype, device="cpu") for dtype, shape in specs]
    return _unpatched(equation, *operands).dtype


def _result_dtype(equation: str, tensors: programs.Tensors) -> torch.dtype:
    autocast = torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu")
    dtype = tensors[0].dtype
    if not autocast and (dtype.is_floating_point or dtype.is_complex):
        for x in tensors:
            if x.dtype is not dtype:
                break
        else:
            return dtype
    specs = tuple((x.dtype, tuple(min(n, 2) for n in x.shape)) for x in tensors)
    return _dtype_in_torch(equation, specs, autocast)


def _through_einjit(args: Sequence[Any]) -> torch.Tensor | None:
    equation, tensors = equation_of(args), args[operand_places(args)]
    if len(tensors) == 1 and isinstance(tensors[0], list | tuple):
        tensors = tensors[0]
    if not _is_ours(tensors) or modes.is_watched():
        return None
    if len(tensors) == 1 and (view := view_of(equation, tensors[0])) is not None:
        return view
    program = programs.einsum_program(equation, _result_dtype(equation, tensors), _CONTIGUOUS)
    return apply(program, tensors)[0]


def _einjit_einsum(args: Sequence[Any]) -> Any:
    # A compiler, a tracer or a mode should see PyTorch's own op. A function mode that passes the
    # call on comes back here, with itself turned off.
    if len(args) > 1 and not (is_dynamo_compiling() or is_torch_function_mode_enabled()):
        try:
            result = try_einsum(args[0], args[1:], _CONTIGUOUS) if type(args[0]) is str else None
            if result is None:
                result = _through_einjit(args)
        except (TypeError, ValueError):
            result = None  # PyTorch raises the exception that its callers expect.
        if result is not None:
            return result
    return _unpatched(*args)


def einsum(*args: Any) -> Any:
    """The code of the patched function, which runs among the globals of `torch.functional`."""
    return _einjit_einsum(args)


def patch() -> Callable[[], None]:
    """Routes PyTorch's einsum, and gives the function that undoes it."""
    if not _IS_PYTORCHS:
        warnings.warn(
            f"torch.functional.einsum has been replaced by {_EINSUM!r}, so einjit leaves it alone",
            stacklevel=5,
        )
        return lambda: None
    token = object()
    _patches_in_effect.add(token)
    _EINSUM.__globals__[_einjit_einsum.__name__] = _einjit_einsum
    _EINSUM.__code__ = einsum.__code__

    def undo() -> None:
        _patches_in_effect.discard(token)
        if not _patches_in_effect:
            _EINSUM.__code__ = _unpatched.__code__

    return undo
