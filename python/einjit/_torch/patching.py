"""The PyTorch half of `einjit.patch()`."""

import functools
import inspect
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch

from einjit._spelling import equation_of, operand_places
from einjit._torch import programs
from einjit._torch.autograd import PLAIN_TYPES, apply
from einjit._torch.shortcut import try_einsum
from einjit._torch.views import view_of

# Whatever the caller could `view` in PyTorch's result, it can in a contiguous one.
_CONTIGUOUS = ("order", "C")

# The replacements whose patch has ended, and what each had replaced.
_ended: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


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
def _dtype_in_torch(original: Any, equation: str, specs: Any, _autocast: Any) -> torch.dtype:
    """PyTorch's dtype depends on how it splits the work, so ask it, with tiny operands."""
    operands = [torch.zeros(shape, dtype=dtype, device="cpu") for dtype, shape in specs]
    return inspect.unwrap(original)(equation, *operands).dtype


def _result_dtype(original: Any, equation: str, tensors: programs.Tensors) -> torch.dtype:
    autocast = torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu")
    dtype = tensors[0].dtype
    if not autocast and (dtype.is_floating_point or dtype.is_complex):
        for x in tensors:
            if x.dtype is not dtype:
                break
        else:
            return dtype
    specs = tuple((x.dtype, tuple(min(n, 2) for n in x.shape)) for x in tensors)
    return _dtype_in_torch(original, equation, specs, autocast)


def _through_einjit(original: Any, args: Sequence[Any]) -> torch.Tensor | None:
    if type(args[0]) is str and (result := try_einsum(args[0], args[1:], _CONTIGUOUS)) is not None:
        return result
    equation, tensors = equation_of(args), args[operand_places(args)]
    if len(tensors) == 1 and isinstance(tensors[0], list | tuple):
        tensors = tensors[0]
    if not _is_ours(tensors) or torch._C._is_tracing():
        return None
    if len(tensors) == 1 and (view := view_of(equation, tensors[0])) is not None:
        return view
    dtype = _result_dtype(original, equation, tensors)
    return apply(programs.einsum_program(equation, dtype, _CONTIGUOUS), tensors)[0]


def _replacement(original: Callable[..., Any], active: list[bool]) -> Callable[..., Any]:
    @functools.wraps(original)
    def einsum(*args: Any) -> Any:
        # A compiler or a tracer should record PyTorch's own op, which it can optimise and export.
        if not torch.compiler.is_compiling() and active[0] and len(args) > 1:
            try:
                result = _through_einjit(original, args)
            except (TypeError, ValueError):
                result = None  # PyTorch raises the exception that its callers expect.
            if result is not None:
                return result
        return original(*args)

    # TorchScript knows torch.einsum by the identity of the function.
    torch.jit._builtins._register_builtin(einsum, "aten::einsum")
    weakref.finalize(einsum, torch.jit._builtins._get_builtin_table().pop, id(einsum), None)
    return einsum


def patch() -> Callable[[], None]:
    """Replaces PyTorch's einsum, and gives the function that undoes it."""
    active = [True]
    originals = {owner: owner.einsum for owner in (torch, torch.functional)}
    replacements = {function: _replacement(function, active) for function in {*originals.values()}}
    for owner, original in originals.items():
        owner.einsum = replacements[original]

    def undo() -> None:
        active[0] = False
        for owner, original in originals.items():
            _ended[replacements[original]] = original
            while owner.einsum in _ended:  # Patches may end in any order.
                owner.einsum = _ended[owner.einsum]

    return undo
