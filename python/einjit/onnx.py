"""Rewrites ONNX models for runtimes that lack Einsum or run it slowly."""

import typing as _t
import warnings as _warnings

if _t.TYPE_CHECKING:
    import onnx

__all__ = ["decompose"]


def decompose(model: "onnx.ModelProto") -> "onnx.ModelProto":
    """A copy of `model` with each Einsum node replaced by standard ops of the model's opset.

    Nested graphs and functions are rewritten too. Names, metadata and weights stay, and external
    weights need not be loaded. A node whose ranks cannot be inferred is left, with a warning.
    """
    from einjit._onnx import decompose as rewriting

    result, messages = rewriting.decompose(model)
    for message in messages:
        _warnings.warn(message, stacklevel=2)
    return result
