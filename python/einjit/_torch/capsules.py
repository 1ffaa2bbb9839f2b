"""Hands tensors to the engine as DLPack capsules."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils.dlpack import to_dlpack

from einjit._core import fits_storage
from einjit._tensor_storage import checked_capsule
from einjit._torch.modes import has_pre_dispatch_mode
from einjit._torch_private import (
    are_functorch_transforms_active,
    is_in_forward_mode,
    is_tracing,
    is_zerotensor,
    len_torch_dispatch_stack,
)

PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)


def export(x: torch.Tensor, place: int) -> object:
    """A capsule whose memory holds the values. PyTorch keeps some signs and zeros as flags."""
    if not is_zerotensor(x):
        capsule = checked_capsule(x, f"operand {place}")
        if not (x.is_conj() or x.is_neg()):
            return capsule
    return to_dlpack(x.clone())


def export_ordinary(tensors: Sequence[Any], dtype: torch.dtype | None) -> tuple[list[object], bool]:
    """Their capsules, and whether autograd must record the call.

    There are none unless all are ordinary CPU tensors, of `dtype` if given, and no mode is on.
    """
    if (
        is_in_forward_mode()
        or are_functorch_transforms_active()
        or len_torch_dispatch_stack()
        or has_pre_dispatch_mode()
        or is_tracing()
    ):
        return [], False
    requires_grad, capsules = False, []
    for x in tensors:
        if type(x) not in PLAIN_TYPES:
            return [], False
        own = x.dtype
        if (dtype and own is not dtype) or x.is_neg() or (own.is_complex and x.is_conj()):
            return [], False
        try:
            capsule = to_dlpack(x)
            if not fits_storage(capsule, x.storage_offset(), x.untyped_storage().nbytes()):
                return [], False
        except (RuntimeError, BufferError):  # It has no dense storage of its own.
            return [], False
        capsules.append(capsule)
        requires_grad = requires_grad or x.requires_grad
    return capsules, requires_grad and torch.is_grad_enabled()
