"""ONNX Runtime and OpenVINO, each on a model from its own exporter, with fixed sizes."""

from __future__ import annotations

import logging
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from einjit._bench.timing import Call

Inputs = tuple[Tensor, ...]
_INPUTS_FILE = "inputs.npz"
_ONNX_OPSET = 23  # The first with attention, RMS norm and rotary embeddings as single operators.


def _threads() -> int:
    return int(os.environ.get("OMP_NUM_THREADS", torch.get_num_threads()))


def _export_onnx(model: nn.Module, inputs: Inputs, folder: Path) -> None:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    torch.onnx.export(
        model, inputs, folder / "model.onnx", opset_version=_ONNX_OPSET, verbose=False
    )


def _export_onnx_int8(model: nn.Module, inputs: Inputs, folder: Path) -> None:
    """Its fastest form of 8-bit weights, which rounds the activations to int8 too."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    _export_onnx(model, inputs, folder)
    logging.getLogger(MatMulNBitsQuantizer.__module__).setLevel(logging.ERROR)
    path = str(folder / "model.onnx")
    quantiser = MatMulNBitsQuantizer(
        path, bits=8, block_size=64, is_symmetric=True, accuracy_level=4
    )
    quantiser.process()
    (folder / "model.onnx.data").unlink(missing_ok=True)
    quantiser.model.save_model_to_file(path, use_external_data_format=True)


def _load_onnx(folder: Path, inputs: list[np.ndarray]) -> Call:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = _threads()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(folder / "model.onnx", options, ["CPUExecutionProvider"])
    feed = {port.name: array for port, array in zip(session.get_inputs(), inputs, strict=True)}
    return lambda: session.run(None, feed)[0]


def _export_openvino(model: nn.Module, inputs: Inputs, folder: Path) -> None:
    import openvino

    traced = torch.jit.trace(model, inputs, check_trace=False)
    shapes = [list(tensor.shape) for tensor in inputs]
    converted = openvino.convert_model(traced, example_input=inputs, input=shapes)
    openvino.save_model(converted, folder / "model.xml", compress_to_fp16=False)


def _load_openvino(folder: Path, inputs: list[np.ndarray]) -> Call:
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": _threads(),
    }
    compiled = openvino.Core().compile_model(folder / "model.xml", "CPU", settings)
    request = compiled.create_infer_request()
    for index, array in enumerate(inputs):
        request.set_input_tensor(index, openvino.Tensor(array))
    return lambda: request.infer(share_outputs=True)[0]


class Runtime(NamedTuple):
    export: Callable[[nn.Module, Inputs, Path], None]
    load: Callable[[Path, list[np.ndarray]], Call]

    def call(self, build: Callable[[], tuple[nn.Module, Inputs]], folder: Path) -> Call:
        """Exports what `build` makes, unless an earlier run left that in `folder`."""
        if not (folder / _INPUTS_FILE).exists():
            folder.mkdir(parents=True, exist_ok=True)
            model, inputs = build()
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self.export(model.eval(), inputs, folder)
            np.savez(folder / _INPUTS_FILE, *(tensor.numpy() for tensor in inputs))
        with np.load(folder / _INPUTS_FILE) as saved:
            return self.load(folder, list(saved.values()))


RUNTIMES = {
    "onnxruntime": Runtime(_export_onnx, _load_onnx),
    "onnxruntime-int8": Runtime(_export_onnx_int8, _load_onnx),
    "openvino": Runtime(_export_openvino, _load_openvino),
}
