"""Tells torch.compile about einjit as soon as both are loaded, without importing PyTorch.

torch.compile reads a function before it runs, so the first call on tensors would be too late.
"""

import importlib
import warnings

from einjit._imports import after_import


def _register() -> None:
    try:
        importlib.import_module("einjit._dynamo").register()
    except Exception as error:  # Whatever is wrong, it must not break the import of PyTorch.
        warnings.warn(f"torch.compile will not see through einjit: {error!r}", stacklevel=2)


def install() -> None:
    after_import("torch._dynamo", _register)
