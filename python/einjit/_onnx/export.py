"""A subgraph as an ONNX model."""

import collections
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from einjit import _core, _signature
from einjit._onnx import translate
from einjit._onnx.builder import MIN_OPSET, Builder, Tensor, element_type

_BFLOAT16_OPSET = 13
_PRODUCTS = {"MatrixMul", "BatchedMatrixMul", "Einsum"}


def _names(given: Any, role: str, count: int) -> list[str]:
    if given is None:
        return _signature.default_names(role, count)
    names = [given] if isinstance(given, str) else list(given)
    if len(names) != count:
        raise ValueError(f"{role}_names has {len(names)} entries for {count} {role}s")
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"{role}_names holds {name!r}, which is not a string")
        if not name:
            raise ValueError(f"{role}_names holds an empty name")
    return names


def _check_distinct(names: Sequence[str]) -> None:
    for name, count in collections.Counter(names).items():
        if count > 1:
            raise ValueError(f"{count} inputs or outputs have the name {name!r}")


def _checked_opset(opset: int) -> int:
    newest = onnx.defs.onnx_opset_version()
    if not MIN_OPSET <= operator.index(opset) <= newest:
        raise ValueError(f"opset must be between {MIN_OPSET} and {newest}, not {opset}")
    return operator.index(opset)


def _stored(graph: _core.Graph, value: Any) -> np.ndarray:
    """An initializer as the model holds it. An einsum casts its operands, here once and for all."""
    array = np.asarray(value.detach() if hasattr(value, "detach") else value)
    translate.refuse_complex(array.dtype.name)
    if graph.equation:
        return array.astype(helper.tensor_dtype_to_np_dtype(element_type(graph.dtype)))
    return array.astype(array.dtype.newbyteorder("="))


def _declare(x: Tensor, name: str) -> onnx.ValueInfoProto:
    shape = [f"{name}_{axis}" if extent is None else extent for axis, extent in enumerate(x.shape)]
    return helper.make_value_info(name, helper.make_tensor_type_proto(element_type(x.dtype), shape))


def _results(
    b: Builder, graph: _core.Graph, inputs: Sequence[Tensor], known: Sequence[_core.ValueInfo]
) -> list[Tensor]:
    if graph.equation:
        translate.refuse_complex(graph.dtype)
        use_matmul = any(op.name in _PRODUCTS for op, _, _ in graph.nodes())
        operands = [translate.convert(b, x, graph.dtype) for x in inputs]
        result = translate.einsum_in(b, graph.dtype, graph.equation, operands, use_matmul)
        return [b.cast(result, graph.dtype)]
    infos = graph.infer(known)
    results = translate.translate(b, graph, inputs, infos)
    return [b.cast(x, infos[value].dtype) for x, value in zip(results, graph.outputs, strict=True)]


def _model(graph: onnx.GraphProto, opset: int) -> onnx.ModelProto:
    imports = [helper.make_opsetid("", opset)]
    # The oldest format that knows the opset, so that older runtimes load the model.
    version = helper.find_min_ir_version_for(imports)
    return helper.make_model(
        graph, opset_imports=imports, ir_version=version, producer_name="einjit"
    )


def to_onnx(
    graph: _core.Graph,
    output_names: Sequence[str] | None,
    input_names: Sequence[str] | None,
    initializers: Mapping[str, Any],
    opset: int,
    **description: Any,
) -> onnx.ModelProto:
    input_names = _names(input_names, "input", len(graph.inputs))
    output_names = _names(output_names, "output", len(graph.outputs))
    _check_distinct([*input_names, *output_names])
    _signature.check_known(initializers, "initializers", input_names)
    arrays = {name: _stored(graph, value) for name, value in initializers.items()}
    described = _signature.describe_inputs(graph, input_names, arrays, **description)

    inputs = []
    for name, (dtype, shape) in zip(input_names, described, strict=True):
        translate.refuse_complex(dtype)
        named = tuple(f"{name}_{axis}" if e is None else e for axis, e in enumerate(shape))
        inputs.append(Tensor(name, dtype, named, is_weight=name in arrays))
    b = Builder(_checked_opset(opset), {*input_names, *output_names})
    results = _results(b, graph, inputs, [x.info() for x in described])
    if b.opset < _BFLOAT16_OPSET and any(x.dtype == "bfloat16" for x in [*inputs, *results]):
        raise ValueError(f"bfloat16 needs opset {_BFLOAT16_OPSET} or later, not {opset}")

    body = helper.make_graph(
        b.finish(results, output_names),
        graph.name or "subgraph",
        [_declare(x, x.name) for x in inputs if not x.is_weight],
        list(map(_declare, results, output_names)),
        [numpy_helper.from_array(array, name) for name, array in arrays.items()],
    )
    return _model(body, b.opset)
