"""What the tests of ONNX models share."""

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")
# Earlier releases fail or crash on some products with an extent of 0.
onnxruntime = pytest.importorskip("onnxruntime", minversion="1.32")

OPSETS = (12, 13, 17, 18, 21)


def op_types(graph):
    """Of a graph or function, and of the graphs nested in it."""
    types = [node.op_type for node in graph.node]
    for node in graph.node:
        for attribute in node.attribute:
            types += op_types(attribute.g) if attribute.HasField("g") else []
    return types


def runner(model):
    """Checks a model or a model's file, and gives a function that runs it."""
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    names = [x.name for x in session.get_inputs()]
    return lambda *arrays: session.run(None, dict(zip(names, map(np.asarray, arrays), strict=True)))


def whole_numbers(rng, shape, dtype="float32"):
    """Small enough that sums of their products are exact."""
    return np.asarray(rng.integers(-2, 4, shape)).astype(dtype)


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, np.asarray(expected), strict=True)


def random_equation(rng):
    """The operands' terms and the output, with diagonals, scalars and outer products."""
    terms = [
        "".join(rng.choice(list("abcdef"), rng.integers(5), replace=rng.random() < 0.2))
        for _ in range(rng.integers(1, 5))
    ]
    used = sorted(set("".join(terms)))
    return terms, "".join(rng.permutation(used)[: rng.integers(len(used) + 1)])


def random_operands(rng, terms, extents, broadcast=0.0, dtype="float32"):
    """Each label takes one of `extents`, or in some operands 1."""
    sizes = {label: rng.choice(extents) for label in "abcdef"}
    operands = []
    for term in terms:
        own = {label: 1 if rng.random() < broadcast else size for label, size in sizes.items()}
        operands.append(whole_numbers(rng, [own[label] for label in term], dtype))
    return operands
