"""einjit.onnx.decompose on models that others made."""

import io

import numpy as np
import pytest
from onnx_testing import (
    OPSETS,
    assert_same,
    onnx,
    op_types,
    random_equation,
    random_operands,
    runner,
    whole_numbers,
)

import einjit

RNG = np.random.default_rng(0)
helper = onnx.helper
pytestmark = pytest.mark.filterwarnings("error:.*Einsum")


def parse(text, opset=17):
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>'
    return onnx.parser.parse_model(header + text)


def decomposed(model):
    before = model.SerializeToString()
    result = einjit.onnx.decompose(model)
    assert model.SerializeToString() == before
    assert not any("Einsum" in op_types(body) for body in (result.graph, *result.functions))
    assert result.opset_import == model.opset_import
    return result


def one_einsum(equation, shapes, rank, dtype="float32", opset=17):
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    inputs = [helper.make_tensor_value_info(f"x{i}", element, s) for i, s in enumerate(shapes)]
    node = helper.make_node("Einsum", [x.name for x in inputs], ["y"], "mix", equation=equation)
    output = helper.make_tensor_value_info("y", element, [None] * rank)
    graph = helper.make_graph([node], "g", inputs, [output])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


@pytest.mark.parametrize("seed", range(60))
def test_random_equations(seed):
    rng = np.random.default_rng(2000 + seed)
    terms, output = random_equation(rng)
    equation = f"{', '.join(terms)} -> {output}"
    dtype = ["float32", "float64", "int32", "int64", "float16", "uint8"][seed % 6]
    calls = [random_operands(rng, terms, (1, 2), 0.2, dtype) for _ in range(2)]
    shapes = [
        [m if m == n else None for m, n in zip(x.shape, y.shape, strict=True)]
        for x, y in zip(*calls, strict=True)
    ]
    run = runner(decomposed(one_einsum(equation, shapes, len(output), dtype, OPSETS[seed % 5])))
    for operands in calls:
        assert_same(run(*operands)[0], np.einsum(equation, *operands))


def test_names_and_metadata_stay():
    model = one_einsum("ij,kj", [("n", 3), (4, 3)], 2)
    model.doc_string, model.producer_name, model.graph.node[0].doc_string = "model", "tool", "node"
    helper.set_model_props(model, {"author": "someone"})
    model.graph.node[0].metadata_props.add(key="layer", value="3")
    model.graph.node.append(helper.make_node("Relu", ["y"], ["mix/Gemm_0"], "after"))
    result = decomposed(model)
    product, after = result.graph.node
    assert (product.name, product.doc_string, product.output) == ("mix", "node", ["y"])
    assert product.metadata_props == model.graph.node[0].metadata_props
    assert after == model.graph.node[1]
    for each in (model, result):
        each.graph.ClearField("node")
    assert result == model


def test_extents_pass_from_one_einsum_to_the_next_with_broadcasting():
    model = parse("""g (float[1, 3] a, float[4, 3] b, float[4, 2] c) => (float[?, ?] y) {
        t = Einsum <equation = "ij,ij->ji"> (a, b)
        y = Einsum <equation = "...i,ik->...k"> (t, c)
    }""")
    a, b, c = (whole_numbers(RNG, shape) for shape in [(1, 3), (4, 3), (4, 2)])
    result = decomposed(model)
    assert "Expand" not in op_types(result.graph)
    assert_same(runner(result)(a, b, c)[0], (a * b).T @ c)


@pytest.mark.parametrize("opset", [12, 17])
def test_if_inside_loop(opset):
    text = """g (int64 count, bool flip, float[n, n] x, float[n, n] w) => (float[n, n] y) {
        y = Loop <body = step (int64 i, bool go, float[n, n] h) => (bool on, float[n, n] next) {
            on = Identity (go)
            p = Einsum <equation = "...j,jk->...k"> (h, w)
            next = If <
                then_branch = yes () => (float[n, n] r) { r = Einsum <equation = "ji"> (p) },
                else_branch = no () => (float[n, n] r) { r = Einsum <equation = "ij,jj->ij">(p, w) }
            > (flip)
        }> (count, , x)
    }"""
    model = parse(text, opset)
    before, after = runner(model), runner(decomposed(model))
    for flip, n in [(True, 2), (False, 3)]:
        arrays = [np.int64(3), np.bool_(flip), *whole_numbers(RNG, (2, n, n))]
        assert_same(after(*arrays)[0], before(*arrays)[0])


def test_functions_stay_unless_their_einsum_depends_on_the_call():
    model = parse("""g (float[2, 3] a, float[4, 2, 3] b)
        => (float[2, 2] x, float[2] y, float[4, 2] z, float[3] w) {
        x = local.gram (a)
        y = local.outer (a)
        z = local.norms (b)
        w = local.any <rule = "ij->j"> (a)
    }
    <domain: "local", opset_import: ["" : 17]>
    gram (p) => (q) { q = Einsum <equation = "ij,kj->ik"> (p, p) }
    <domain: "local", opset_import: ["" : 17]>
    norms (p) => (q) { q = Einsum <equation = "...i,...i->..."> (p, p) }
    <domain: "local", opset_import: ["local" : 1]>
    outer (p) => (q) { q = local.norms (p) }
    <domain: "local", opset_import: ["" : 17]>
    any <rule> (p) => (q) { q = Einsum <equation: string = @rule> (p) }
    """)
    result = decomposed(model)
    assert [function.name for function in result.functions] == ["gram"]
    a, b = whole_numbers(RNG, (2, 3)), whole_numbers(RNG, (4, 2, 3))
    expected = [a @ a.T, (a * a).sum(-1), (b * b).sum(-1), a.sum(0)]
    for pair in zip(runner(result)(a, b), expected, strict=True):
        assert_same(*pair)


def test_external_weights_need_not_be_loaded(tmp_path):
    x, w = whole_numbers(RNG, (2, 40)), whole_numbers(RNG, (3, 40, 20))
    model = one_einsum("bi,hio->bho", [("b", 40), w.shape], 3)
    model.graph.input.pop()
    model.graph.initializer.append(onnx.numpy_helper.from_array(w, "x1"))
    onnx.save(model, tmp_path / "in.onnx", save_as_external_data=True, location="weights.bin")
    unloaded = onnx.load(tmp_path / "in.onnx", load_external_data=False)
    result = decomposed(unloaded)
    assert result.graph.initializer == unloaded.graph.initializer
    onnx.save(result, tmp_path / "out.onnx")
    assert_same(runner(str(tmp_path / "out.onnx"))(x)[0], np.einsum("bi,hio->bho", x, w))


def test_only_a_node_of_unknown_rank_is_left():
    model = parse("""g (float[6] x, int64[r] shape) => (float[?] y, float[?] z) {
        t = Reshape (x, shape)
        y = Einsum <equation = "...i->..."> (t)
        z = Einsum <equation = "ij->j"> (t)
    }""")
    model.graph.node[1].name = "mystery"
    with pytest.warns(UserWarning, match="'mystery'.*rank of its input 't'") as caught:
        result = einjit.onnx.decompose(model)
    assert len(caught) == 1
    assert [node.name for node in result.graph.node if node.op_type == "Einsum"] == ["mystery"]
    x = whole_numbers(RNG, (2, 3))
    assert_same(runner(result)(x.ravel(), np.array([2, 3]))[1], x.sum(0))


@pytest.mark.parametrize("equation", ["ij,jk", "ij", "ij,kj->z", "ijk,kj"])
def test_an_invalid_node_is_named(equation):
    with pytest.raises(ValueError, match="Einsum node 'mix' is not valid"):
        einjit.onnx.decompose(one_einsum(equation, [(2, 3), (4, 3)], 2))


def test_a_path_is_not_a_model():
    with pytest.raises(TypeError, match="onnx.load"):
        einjit.onnx.decompose("model.onnx")


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:Converting a tensor")
def exported_by_tracing(torch, module, example, axes):
    file = io.BytesIO()
    torch.onnx.export(
        module, example, file, input_names=["x"], dynamic_axes={"x": axes}, dynamo=False
    )
    return onnx.load_from_string(file.getvalue())


def exported_by_dynamo(torch, module, example, axes):
    pytest.importorskip("onnxscript")
    # Searching for a path would fix the sizes.
    with torch.backends.opt_einsum.flags(enabled=False):
        return torch.onnx.export(module, example, dynamic_shapes=(axes,), dynamo=True).model_proto


@pytest.mark.parametrize("export", [exported_by_tracing, exported_by_dynamo])
def test_a_model_from_pytorch(export):
    torch = pytest.importorskip("torch")

    class Attention(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weights = torch.nn.Parameter(torch.randn(4, 2, 8, 4) / 3)

        def forward(self, x):
            q, k, v = (torch.einsum("btd,hdk->bhtk", x, self.weights[i]) for i in range(3))
            scores = torch.einsum("...qk,...tk->...qt", q, k).softmax(-1)
            return torch.einsum("bhqt,bhtk,hdk->bqd", scores, v, self.weights[3])

    torch.manual_seed(0)
    module = Attention().eval()
    model = export(torch, module, (torch.randn(2, 5, 8),), {0: "batch", 1: "tokens"})
    assert op_types(model.graph).count("Einsum") == 5
    run = runner(decomposed(model))
    for x in (torch.randn(2, 5, 8), torch.randn(1, 9, 8), torch.randn(3, 1, 8)):
        np.testing.assert_allclose(run(x.numpy())[0], module(x).detach(), rtol=1e-4, atol=1e-5)


needs_bfloat16_einsum = pytest.mark.skipif(
    onnx.defs.onnx_opset_version() < 28, reason="Einsum takes bfloat16 from opset 28"
)


@needs_bfloat16_einsum
@pytest.mark.parametrize("equation", ["ij,jk", "ij,kj->ki", "ij,ij->ij", "ij,kl->ik", "ii,jk"])
@pytest.mark.parametrize("call", ["Einsum", "local.product"])
def test_a_bfloat16_einsum_still_loads(equation, call):
    einsum = f'Einsum <equation = "{equation}">'
    text = f"""
        g (float[n, n] x, float[m, m] y) => (float[?, ?] z) {{
            a = Cast <to = 16> (x)
            b = Cast <to = 16> (y)
            c = {einsum if call == "Einsum" else call} (a, b)
            z = Cast <to = 1> (c)
        }}
        <domain: "local", opset_import: ["" : 28]>
        product (p, q) => (r) {{ r = {einsum} (p, q) }}"""
    x, y = whole_numbers(RNG, (2, 3, 3))
    assert_same(runner(decomposed(parse(text, 28)))(x, y)[0], np.einsum(equation, x, y))


@needs_bfloat16_einsum
def test_an_einsum_that_may_be_bfloat16_is_left():
    text = """
        g (bfloat16[2, 2] x) => (bfloat16[2] z) {
            a = local.unknown (x)
            b = Einsum <equation = "ij->i"> (a)
            z = local.unknown (b)
        }"""
    with pytest.warns(UserWarning, match="may be bfloat16"):
        assert "Einsum" in op_types(einjit.onnx.decompose(parse(text, 28)).graph)
