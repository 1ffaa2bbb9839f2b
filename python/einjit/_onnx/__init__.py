"""Writes subgraphs and einsums as standard ONNX ops."""

try:
    import onnx  # noqa: F401
except ImportError as error:
    raise ImportError(
        "ONNX support needs the onnx package: pip install onnx", name="onnx"
    ) from error
