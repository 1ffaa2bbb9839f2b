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

from einjit import _dispatch
from einjit._torch import programs, views
from einjit._torch.autograd import PLAIN_TYPES, record_einsum

_INEXACT = frozenset(x for x in programs.DTYPES.values() if x.is_floating_point or x.is_complex)


def try_einsum(equation: str, tensors: Sequence[Any], *options: Any) -> torch.Tensor | None:
    """None, unless all are ordinary CPU tensors of one inexact dtype, and no mode is on."""
    if (
        type(tensors[0]) not in PLAIN_TYPES
        or (dtype := tensors[0].dtype) not in _INEXACT
        or forward_ad._current_level >= 0
        or _are_functorch_transforms_active()
        or _len_torch_dispatch_stack()
        or _is_any_autocast_enabled()
        or _is_tracing()
    ):
        return None
    requires_grad, capsules = False, []
    for x in tensors:
        if type(x) not in PLAIN_TYPES or x.dtype is not dtype or not x.is_cpu:
            return None
        if x.is_neg() or x.is_conj() or x._is_zerotensor():
            return None
        try:
            capsules.append(to_dlpack(x))
        except (RuntimeError, BufferError):  # It has no dense storage of its own.
            return None
        requires_grad = requires_grad or x.requires_grad
    if len(tensors) == 1 and (view := views.view_of(equation, x)) is not None:
        return view
    program = programs.einsum_program(equation, dtype, *options)
    if requires_grad and torch.is_grad_enabled():
        return record_einsum((program, capsules), *tensors)
    return program.run(capsules)[0]


_dispatch.shortcuts.update(dict.fromkeys(PLAIN_TYPES, try_einsum))
