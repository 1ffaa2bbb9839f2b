"""The usual einsum on tensors, in one function: a small call's time is all overhead."""

from collections.abc import Sequence
from typing import Any

import torch
from torch._C import (
    _are_functorch_transforms_active,
    _is_any_autocast_enabled,
    _is_tracing,
    _len_torch_dispatch_stack,
)
from torch.autograd import forward_ad
from torch.utils.dlpack import to_dlpack

from einjit._core import fits_storage
from einjit._torch import programs, views
from einjit._torch.autograd import PLAIN_TYPES, record_einsum
from einjit._torch.modes import has_pre_dispatch_mode

_INEXACT = frozenset(x for x in programs.DTYPES.values() if x.is_floating_point or x.is_complex)


def try_einsum(equation: str, tensors: Sequence[Any], *options: Any) -> torch.Tensor | None:
    """None, unless all are ordinary CPU tensors of one inexact dtype, and no mode is on."""
    if (
        type(tensors[0]) not in PLAIN_TYPES
        or (dtype := tensors[0].dtype) not in _INEXACT
        or forward_ad._current_level >= 0
        or _are_functorch_transforms_active()
        or _len_torch_dispatch_stack()
        or has_pre_dispatch_mode()
        or _is_any_autocast_enabled()
        or _is_tracing()
    ):
        return None
    requires_grad, is_complex, capsules = False, dtype.is_complex, []
    for x in tensors:
        if type(x) not in PLAIN_TYPES or x.dtype is not dtype:
            return None
        if x.is_neg() or (is_complex and x.is_conj()):
            return None
        try:
            capsule = to_dlpack(x)
            if not fits_storage(capsule, x.storage_offset(), x.untyped_storage().nbytes()):
                return None
        except (RuntimeError, BufferError):  # It has no dense storage of its own.
            return None
        capsules.append(capsule)
        requires_grad = requires_grad or x.requires_grad
    if len(tensors) == 1 and (view := views.view_of(equation, x)) is not None:
        return view
    program = programs.einsum_program(equation, dtype, *options)
    if requires_grad and torch.is_grad_enabled():
        return record_einsum((program, capsules), *tensors)
    return program.run(capsules)[0]


SHORTCUTS = dict.fromkeys(PLAIN_TYPES, try_einsum)
