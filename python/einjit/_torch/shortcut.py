"""The usual einsum on tensors, with the fewest checks: a small call's time is all overhead."""

from collections.abc import Sequence
from typing import Any

import torch

from einjit._torch import programs, views
from einjit._torch.autograd import record_einsum
from einjit._torch.capsules import PLAIN_TYPES, export_ordinary
from einjit._torch_private import is_any_autocast_enabled

_INEXACT = frozenset(x for x in programs.DTYPES.values() if x.is_floating_point or x.is_complex)


def try_einsum(equation: str, tensors: Sequence[Any], *options: Any) -> torch.Tensor | None:
    """None, unless the tensors are ordinary, and of one inexact dtype."""
    first = tensors[0]
    if type(first) not in PLAIN_TYPES or (dtype := first.dtype) not in _INEXACT:
        return None
    capsules, is_recorded = export_ordinary(tensors, dtype)
    if not capsules or is_any_autocast_enabled():
        return None
    if len(tensors) == 1 and (view := views.view_of(equation, first)) is not None:
        return view
    program = programs.uniform_einsum_program(equation, dtype, *options)
    if is_recorded:
        return record_einsum((program, capsules), *tensors)
    return program.run(capsules)[0]


SHORTCUTS = dict.fromkeys(PLAIN_TYPES, try_einsum)
