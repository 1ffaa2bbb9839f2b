"""Einsums as ONNX models."""

import subprocess
import sys

import numpy as np
import pytest
from onnx_testing import (
    OPSETS,
    assert_same,
    op_types,
    random_equation,
    random_operands,
    runner,
    whole_numbers,
)

import einjit

RNG = np.random.default_rng(0)
# The extents to draw from, and the chance that an axis broadcasts.
SIZES = [((2, 3), 0), ((3, 4, 5), 0), ((2, 3), 0.3), ((0, 2, 3), 0), ((0, 1, 2), 0.3)]


def declared_shape(value):
    return [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]


@pytest.mark.parametrize("seed", range(150))
def test_one_model_serves_every_size(seed):
    rng = np.random.default_rng(seed)
    terms, output = random_equation(rng)
    equation = f"{','.join(terms)}->{output}"
    strategy = "matmul" if seed % 7 else "multiply"
    model = einjit.einsum_graph(equation, strategy=strategy).to_onnx(opset=OPSETS[seed % 5])
    forbidden = {"Einsum"} if strategy == "matmul" else {"Einsum", "MatMul", "Gemm"}
    assert not forbidden.intersection(op_types(model.graph))
    run = runner(model)
    for extents, broadcast in SIZES:
        operands = random_operands(rng, terms, extents, broadcast)
        assert_same(run(*operands)[0], np.einsum(equation, *operands))


@pytest.mark.parametrize("seed", range(100))
def test_known_sizes_and_initializers(seed):
    rng = np.random.default_rng(1000 + seed)
    terms, output = random_equation(rng)
    equation = f"{','.join(terms)}->{output}"
    operands = random_operands(rng, terms, *SIZES[rng.integers(len(SIZES))])
    shapes = [[extent if rng.random() < 0.7 else None for extent in x.shape] for x in operands]
    stored = {f"input{i}": x for i, x in enumerate(operands) if rng.random() < 0.3}
    graph = einjit.einsum_graph(equation)
    model = graph.to_onnx(shapes=shapes, initializers=stored, opset=OPSETS[seed % 5])
    fed = [x for i, x in enumerate(operands) if f"input{i}" not in stored]
    assert_same(runner(model)(*fed)[0], np.einsum(equation, *operands))


@pytest.mark.parametrize("opset", [12, 18])
@pytest.mark.parametrize(
    "dtype",
    ["bool", "float16", "float64", *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64))],
)
def test_dtypes_wrap_and_round_as_in_numpy(dtype, opset):
    equation = "bijk,blj,mm->bli"
    operands = [whole_numbers(RNG, shape, dtype) for shape in [(2, 3, 4, 2), (2, 5, 4), (2, 2)]]
    if "int" in dtype:
        limits = np.iinfo(dtype)
        operands = [RNG.integers(limits.min, limits.max, x.shape, dtype) for x in operands]
    model = einjit.einsum_graph(equation, dtype=dtype).to_onnx(opset=opset)
    assert_same(runner(model)(*operands)[0], np.einsum(equation, *operands))


@pytest.mark.parametrize(
    ("equation", "declared", "actual"),
    [
        ("ij,kj->ik", [(2, 0), (3, None)], [(2, 0), (3, 1)]),
        ("iji->ij", [(1, 3, None)], [(1, 3, 1)]),
        ("bijk,bkl->bijl", [(1, 0, None, 2), (1, 2, 3)], [(1, 0, 2, 2), (1, 2, 3)]),
    ],
)
def test_partly_known_extents_of_zero_and_one(equation, declared, actual):
    operands = [whole_numbers(RNG, shape) for shape in actual]
    model = einjit.einsum_graph(equation).to_onnx(shapes=declared)
    assert_same(runner(model)(*operands)[0], np.einsum(equation, *operands))


def test_ellipses_of_unequal_rank():
    x, y = whole_numbers(RNG, (2, 1, 3, 4)), whole_numbers(RNG, (5, 4, 2))
    model = einjit.einsum_graph("...ij,...jk", ndims=(4, 3)).to_onnx()
    assert_same(runner(model)(x, y)[0], x @ y)


@pytest.mark.parametrize("opset", OPSETS)
@pytest.mark.parametrize("stored", [False, True])
def test_a_linear_layer_needs_no_transpose(stored, opset):
    x, w = whole_numbers(RNG, (2, 3, 4)), whole_numbers(RNG, (5, 4))
    model = einjit.einsum_graph("bdn,in->bdi").to_onnx(
        "y", ["x", "w"], initializers={"w": w.astype("float64")} if stored else None, opset=opset
    )
    assert "Transpose" not in op_types(model.graph)
    assert [value.name for value in model.graph.input] == ["x", "w"][: 2 - stored]
    assert [value.name for value in model.graph.initializer] == ["w"] * stored
    assert declared_shape(model.graph.output[0]) == ["x_0", "x_1", 5 if stored else "w_0"]
    assert_same(runner(model)(*[x, w][: 2 - stored])[0], x @ w.T)


def test_named_extents_spare_the_broadcast():
    graph = einjit.einsum_graph("bij,bjk->bik")
    model = graph.to_onnx(shapes=[("batch", 3, "n"), ("batch", "n", 5)])
    assert op_types(model.graph) == ["MatMul"]
    assert declared_shape(model.graph.output[0]) == ["batch", 3, 5]


@pytest.mark.parametrize(
    ("shapes", "first"),
    [
        ([(200, 2), (2, 200), (200, 2)], {"input1", "input2"}),
        ([(2, 200), (200, 2), (2, 200)], {"input0", "input1"}),
    ],
)
def test_known_sizes_choose_the_order(shapes, first):
    model = einjit.einsum_graph("ij,jk,kl->il").to_onnx(shapes=shapes)
    assert op_types(model.graph) == ["MatMul", "MatMul"]
    assert set(model.graph.node[0].input) == first


def test_a_long_chain_in_shuffled_order():
    terms = [chr(0x4E00 + i) + chr(0x4E01 + i) for i in RNG.permutation(70)]
    equation = ",".join(terms)
    rotation = np.array([[0, 1], [-1, 0]], "float32")
    model = einjit.einsum_graph(equation).to_onnx()
    assert_same(runner(model)(*[rotation] * 70)[0], np.linalg.matrix_power(rotation, 70))


def test_a_diagonal_of_unequal_extents_fails_to_run():
    run = runner(einjit.einsum_graph("ii->i").to_onnx())
    with pytest.raises(Exception, match="invalid index"):
        run(np.ones((2, 3), "float32"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input_names": ["x"]}, "1 entries for 2 inputs"),
        ({"input_names": ["x", "x"]}, "the name 'x'"),
        ({"output_names": ["input0"]}, "the name 'input0'"),
        ({"output_names": [""]}, "empty name"),
        ({"initializers": {"w": np.ones((2, 2))}}, "initializers names 'w'"),
        ({"initializers": {"input1": np.ones(2)}}, "operand 1"),
        ({"ndims": [2, 3]}, "operand 1"),
        ({"ndims": [2]}, "1 entries for 2 inputs"),
        ({"shapes": [(2, 3), (4, 5)]}, "3.*4|4.*3"),
        ({"shapes": [(2, -1), (4, 5)]}, "negative extent"),
        ({"opset": 11}, "opset must be between 12"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        einjit.einsum_graph("ij,jk").to_onnx(**options)


def test_complex_is_refused():
    with pytest.raises(TypeError, match="complex64"):
        einjit.einsum_graph("ij,jk", dtype="complex64").to_onnx()


def test_onnx_is_imported_only_when_used():
    program = (
        "import sys; sys.modules['onnx'] = None; import einjit; einjit.onnx.decompose;"
        "einjit.einsum_graph('ij').to_onnx()"
    )
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "pip install onnx" in run.stderr.splitlines()[-1]
