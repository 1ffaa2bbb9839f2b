"""Keeps einjit from touching a tensor whose storage has been freed or has shrunk.

Sharding and offloading do that with `untyped_storage().resize_`, and the tensor keeps its shape.
"""

import sys
from typing import Any

from einjit import _core, _torch_private


def checked_capsule(tensor: Any, name: str) -> object:
    """The DLPack capsule of a dense tensor. An error calls the tensor `name`."""
    capsule = _torch_private.to_dlpack(tensor)
    size = tensor.untyped_storage().nbytes()
    if tensor.is_cpu and not _core.fits_storage(capsule, tensor.storage_offset(), size):
        raise RuntimeError(
            f"{name} has shape {tuple(tensor.shape)}, which does not fit its storage of {size} "
            "bytes: the storage has been freed or resized"
        )
    return capsule


def check(value: Any, name: str = "a tensor") -> None:
    """Does nothing unless `value` is a tensor that keeps its elements in a storage of its own."""
    torch: Any = sys.modules.get("torch")
    if (
        issubclass(type(value), getattr(torch, "Tensor", ()))
        and type(value).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        and value.is_cpu
        and _torch_private.has_storage(value)
        and not value.is_nested
        and not _torch_private.is_zerotensor(value)
        and not _torch_private.is_functional_tensor(value)
    ):
        checked_capsule(value, name)
