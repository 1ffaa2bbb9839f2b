"""Tensors as operands: dtypes, views, modes, the compiler and the patch."""

import subprocess
import sys

import numpy as np
import pytest

import einjit

torch = pytest.importorskip("torch")
assert_close = torch.testing.assert_close

MATMUL = "ij,jk->ik"


@pytest.fixture
def a():
    return torch.arange(12.0).reshape(3, 4).sin().requires_grad_()


@pytest.fixture
def b():
    return torch.arange(20.0).reshape(4, 5).cos().requires_grad_()


def test_forms_of_the_call(a, b):
    for args in [(MATMUL, a, b), (MATMUL, [a, b]), (a, [0, 1], b, [1, 2])]:
        assert_close(einjit.einsum(*args), a @ b)
    assert_close(einjit.einsum(MATMUL, a, b.detach().numpy()[::-1]), a @ b.flip(0))
    assert_close(einjit.einsum("ij,->", a, 2.0), 2 * a.sum())
    assert_close(einjit.tensordot(a, b, 1), a @ b)
    assert_close(einjit.matrix.lower_triangle(a), a.tril())
    assert einjit.einsum(MATMUL, a[:0], b).shape == (0, 5)


def test_keywords(a, b):
    assert_close(einjit.einsum(MATMUL, a, b, dtype=torch.float64), a.double() @ b.double())
    result = einjit.einsum(MATMUL, a, b, order="F", optimize=[(0, 1)], precision="highest")
    assert result.T.is_contiguous()
    assert_close(torch.autograd.grad(result.sum(), a), torch.autograd.grad((a @ b).sum(), a))
    out = torch.empty(3, 5)
    with pytest.raises(RuntimeError, match="gradient"):
        einjit.einsum(MATMUL, a, b, out=out)
    with torch.no_grad():
        assert einjit.einsum(MATMUL, a, b, out=out) is out
    assert_close(out, a @ b)
    with pytest.raises(TypeError, match="cannot cast"):
        einjit.einsum(MATMUL, a, b, dtype="int32")


@pytest.mark.parametrize(
    "names", ["int64 float32", "bfloat16 bfloat16", "bfloat16 half", "uint8 int8", "double cfloat"]
)
def test_dtypes_promote_as_in_pytorch(names):
    first, second = (getattr(torch, name) for name in names.split())
    result = einjit.einsum("i,i", torch.arange(4).to(first), torch.arange(4).to(second))
    assert (result.dtype, result.item()) == (torch.promote_types(first, second), 14)


def test_conjugated_negated_and_expanded_views():
    z = torch.arange(9.0).reshape(3, 3) * (1 + 2j)
    assert_close(einjit.einsum(MATMUL, z.conj(), z.mH), z.conj() @ z.mH)
    assert_close(einjit.einsum("ij->j", z.conj().imag), -z.imag.sum(0))
    assert_close(einjit.einsum(MATMUL, z[1].expand(5, 3), z[:, 1:]), z[1].expand(5, 3) @ z[:, 1:])


def test_an_einsum_that_sums_nothing_is_a_view():
    x = torch.zeros(2, 3, 2)
    einjit.einsum("iji->ji", x)[1] = 1
    assert x.nonzero().tolist() == [[0, 1, 0], [1, 1, 1]]
    with pytest.raises(ValueError, match="'i'"):
        einjit.einsum("iij->ij", x)


@pytest.mark.parametrize("size", [3, 300])
def test_results_and_gradients_are_ordinary_tensors(size):
    x, y = torch.ones(size, size, requires_grad=True), torch.ones(size, size).T.requires_grad_()
    result = einjit.einsum(MATMUL, x, y)
    assert type(result) is torch.Tensor and not result._is_view()
    by_x, by_y = torch.autograd.grad(result.mul_(2).sum(), (x, y))
    assert (by_x.stride(), by_y.stride()) == (x.stride(), y.stride())
    assert by_x.share_memory_().eq(2 * size).all()
    assert x.untyped_storage().resizable()


def test_a_small_result_can_be_resized(a, b):
    assert einjit.einsum(MATMUL, a, b).detach().untyped_storage().resizable()


def test_grad_modes(a, b):
    assert einjit.einsum(MATMUL, a, b).requires_grad
    with torch.no_grad():
        assert not einjit.einsum(MATMUL, a, b).requires_grad
    with torch.inference_mode():
        result = einjit.einsum(MATMUL, a * 1, b)
    assert result.is_inference() and not result.requires_grad


def test_a_call_uses_no_more_threads_than_pytorch(a, b, monkeypatch):
    counts, native, ours = [], einjit._core.einsum_dlpack, einjit.get_num_threads()

    def counting(*args, **keywords):
        counts.append(einjit.get_num_threads())
        return native(*args, **keywords)

    monkeypatch.setattr(einjit._core, "einsum_dlpack", counting)
    theirs = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        assert_close(einjit.einsum(MATMUL, a, b), a @ b)
    finally:
        torch.set_num_threads(theirs)
    assert (counts, einjit.get_num_threads()) == ([1], ours)


def test_changing_a_saved_input_raises(a, b):
    x = a * 1
    result = einjit.einsum(MATMUL, x, b)
    x += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


@pytest.mark.parametrize("equation", [MATMUL, "ij,jk->ijk"])
def test_autocast(a, b, equation):
    with torch.autocast("cpu"):
        ours, theirs = einjit.einsum(equation, a, b), torch.einsum(equation, a, b)
        assert einjit.einsum(equation, a.double(), b).dtype == torch.float64
    assert_close(ours, theirs)
    gradients = [torch.autograd.grad(x.sum(), (a, b)) for x in (ours, theirs)]
    assert_close(*gradients, atol=1e-2, rtol=1e-2)


def test_what_einjit_cannot_read_is_a_clear_error(a, b):
    with pytest.raises(ValueError, match="operand 1 is on the device meta"):
        einjit.einsum(MATMUL, a, b.to("meta"))
    with pytest.raises(TypeError, match="sparse"):
        einjit.einsum(MATMUL, a.to_sparse(), b)
    with pytest.raises(TypeError, match="pass the tensor as an argument"):
        einjit.jit(lambda x: x @ b)(a)


def test_a_jitted_function_freezes_captured_tensors_and_writes_to_arguments():
    weights, x = torch.ones(3), torch.zeros(3)

    @einjit.jit
    def add(x):
        x += weights

    add(x)
    weights += 1
    add(x)
    assert x.tolist() == [2, 2, 2]


SCALE = np.arange(5, dtype="float32")
product = einjit.einsum_graph(MATMUL)


@einjit.jit
def activation(x, *, shift):
    return {"y": np.tanh(x * SCALE + shift * SCALE[::-1]), "mean": x.mean()}


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: einjit.einsum("ij,jk->ki", a.exp(), b).relu() + einjit.einsum("ij->ji", a)[0],
        lambda a, b: product(a, b)[0] * einjit.tensordot(a, b, 1),
        lambda a, b: activation(a @ b, shift=1)["y"] + activation(b, shift=0.5)["mean"],
        lambda a, b: einjit.matrix.batch_dot(einjit.matrix.upper_triangle(a), b),
    ],
    ids=["einsum", "subgraph", "jit", "matrix"],
)
def test_compile(a, b, function):
    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    for x in (a, torch.cat([a, a]).detach().requires_grad_()):
        ours, expected = compiled(x, b), function(x, b)
        assert_close(ours, expected)
        assert_close(*(torch.autograd.grad(y.sum(), (x, b)) for y in (ours, expected)))


def test_one_compiled_einsum_serves_all_sizes(b):
    function = torch.compile(
        lambda x: einjit.einsum(MATMUL, x, b), fullgraph=True, backend="aot_eager", dynamic=True
    )
    function(torch.ones(7, 4))
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_close(function(torch.ones(9, 4)), torch.ones(9, 4) @ b)


@pytest.mark.parametrize(
    "imports",
    [
        "import einjit, sys; assert 'torch' not in sys.modules; import torch",
        "import torch._dynamo, einjit",
    ],
)
def test_compile_may_be_the_first_use(imports):
    program = f"""{imports}
function = torch.compile(lambda x: einjit.einsum("i,i", x, x), fullgraph=True, backend="eager")
assert function(torch.ones(3)) == 3
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


def through_einjit(result):
    return "Einjit" in result.grad_fn.name()


def test_the_patch_routes_both_names_until_it_ends(a, b):
    original = torch.einsum
    with einjit.patch():
        captured = torch.einsum
        assert through_einjit(torch.einsum(MATMUL, [a, b]))
        assert through_einjit(torch.functional.einsum(a, [0, 1], b, [1, 2]))
        assert_close(torch.einsum("ij,jk->ki", a, b).view(-1), (a @ b).T.flatten())
    assert torch.einsum is original and torch.functional.einsum is original
    assert not through_einjit(captured(MATMUL, a, b))


def test_patches_may_end_in_any_order():
    original = torch.einsum
    first, second = einjit.patch(), einjit.patch()
    first.undo()
    second.undo()
    assert torch.einsum is original


def test_the_patch_leaves_the_rest_to_pytorch(a, b):
    with einjit.patch():
        assert torch.einsum(MATMUL, a.to("meta"), b.to("meta")).is_meta
        with pytest.raises(RuntimeError, match="einsum"):
            torch.einsum(MATMUL, a, a)


@pytest.mark.parametrize(
    ("equation", "names"),
    [
        ("ij->i", "int32"),
        ("ij->", "bool"),
        ("ij,jk", "int8 int8"),
        ("ij,kl->ik", "int32 uint8"),
        ("ij,->ij", "float32 float64"),
        ("ij,ij->ij", "int64 float16"),
    ],
)
def test_the_patch_gives_pytorchs_dtype(equation, names):
    pairs = zip(equation.partition("->")[0].split(","), names.split(), strict=True)
    operands = [torch.full([3] * len(term), 5).to(getattr(torch, name)) for term, name in pairs]
    expected = torch.einsum(equation, *operands)
    with einjit.patch():
        assert_close(torch.einsum(equation, *operands), expected)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_scripting_tracing_and_compiling_work_under_the_patch(a, b):
    def function(x, y):
        return torch.einsum("ij,jk->ik", x, y)

    with einjit.patch():
        assert_close(torch.jit.script(function)(a, b), a @ b)
        assert_close(torch.jit.trace(function, (a, b))(-a, b), -a @ b)
        assert_close(torch.compile(function, fullgraph=True, backend="eager")(a, b), a @ b)
    traced = torch.jit.trace(lambda x, y: einjit.einsum(MATMUL, x, y), (a, b))
    assert_close(torch.autograd.grad(traced(-a, b).sum(), b)[0], -a.sum(0)[:, None].expand(4, 5))


@pytest.mark.parametrize("equation", ["ij,jk->ik", "ij,ij->", "ij,ij->ji"])
def test_a_large_conjugated_view_is_read_in_place(equation):
    x = torch.randn(80, 80, dtype=torch.complex128, requires_grad=True)
    expected = torch.einsum(equation, x.mH, x)
    einjit.einsum(equation, x.mH, x)
    with torch.profiler.profile(record_shapes=True) as profile:
        result = einjit.einsum(equation, x.mH, x)
    assert not any(e.name == "aten::clone" and [80, 80] in e.input_shapes for e in profile.events())
    assert_close(result, expected)
    assert_close(*(torch.autograd.grad(y.abs().sum(), x) for y in (result, expected)))
    with einjit.patch():
        assert torch.einsum(equation, x.mH, x.T).is_contiguous()
    assert einjit.einsum("ij,jk", x.mH, x, order="F").T.is_contiguous()
    assert_close(einjit.jit(lambda z: 1j * z)(x.conj()), 1j * x.conj())


def test_a_mismatch_with_a_conjugated_view_names_the_callers_label():
    x = torch.ones(100, 100, dtype=torch.complex64)
    with pytest.raises(ValueError, match="label 'b'"):
        einjit.einsum("ab,bc", x.mH, x[:5])


def test_the_compiler_takes_a_shape_input_as_a_tuple(a):
    @einjit.subgraph_fn("SumTo", "float32", "cpu", 2)
    def sum_to(inputs, f, c):
        return (f(einjit.ops.Reduce("sum"), *inputs),), (True,)

    compiled = torch.compile(lambda x: sum_to(x, (1, 4))[0], fullgraph=True, backend="aot_eager")
    assert_close(compiled(a), a.sum(0, keepdim=True))
    assert_close(torch.autograd.grad(compiled(a).sum(), a)[0], torch.ones_like(a))
