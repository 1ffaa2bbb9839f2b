"""Where einjit meets the rest of PyTorch: freed storage, tracers, modes, and arrays that change."""

import pickle

import numpy as np
import pytest

import einjit

torch = pytest.importorskip("torch")
make_fx = pytest.importorskip("torch.fx.experimental.proxy_tensor").make_fx
FlopCounterMode = pytest.importorskip("torch.utils.flop_counter").FlopCounterMode
assert_close = torch.testing.assert_close

MATMUL = "ij,jk->ik"
ORIGINAL = torch.einsum


def patched(a, b):
    with einjit.patch():
        return torch.einsum(MATMUL, a, b)


PRODUCTS = {
    "einsum": lambda a, b: einjit.einsum(MATMUL, a, b),
    "keywords": lambda a, b: einjit.einsum(a, [0, 1], b, [1, 2], precision="highest"),
    "tensordot": lambda a, b: einjit.tensordot(a, b, 1),
    "subgraph": lambda a, b: einjit.einsum_graph(MATMUL, dtype=a.dtype)(a, b)[0],
    "jit": einjit.jit(lambda a, b: a @ b),
    "matrix": einjit.matrix.batch_dot,
    "patch": patched,
}
each_product = pytest.mark.parametrize("product", PRODUCTS.values(), ids=PRODUCTS)
takes_arrays = pytest.mark.parametrize("name", [name for name in PRODUCTS if name != "patch"])


def square(seed, **options):
    return torch.randn(4, 4, generator=torch.Generator().manual_seed(seed), **options)


class Subclass(torch.Tensor):
    pass


VIEWS = {
    "whole": lambda x: x.view(8, 4)[4:],
    "strided": lambda x: x.view(4, 8)[:, 1::2].T,
    "expanded": lambda x: x[-1].expand(4, 4),
    "conjugated": lambda x: x.view(8, 4)[4:].conj(),
    "negated": lambda x: x.view(8, 4)[4:].conj().imag,
    "parameter": lambda x: torch.nn.Parameter(x.view(8, 4)[4:]),
}


@each_product
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_tensor_must_fit_its_storage(product, view):
    base = torch.arange(32.0) * (1 + 1j)
    x, storage = view(base), base.untyped_storage()
    ones = torch.ones(4, 4, dtype=x.dtype)
    assert_close(product(ones, x), ones @ x)
    for size in (storage.nbytes() - 1, 0):
        storage.resize_(size)
        with pytest.raises(RuntimeError, match=f"operand 1 .* storage of {size} bytes"):
            product(ones, x)


def freed(x):
    x.untyped_storage().resize_(0)
    return x


@einjit.subgraph_fn("SumTo", "float32", "cpu", 2)
def sum_to(inputs, f, c):
    return (f(einjit.ops.Reduce("sum"), *inputs),), (True,)


@pytest.mark.parametrize(
    "use",
    [
        lambda x: einjit.einsum(MATMUL, square(0), square(1), out=x),
        lambda x: einjit.einsum("ij->i", x.as_subclass(Subclass)),
        lambda x: einjit.explain("ij->i", x, profile=True),
        lambda x: einjit.jit(lambda y: x * y)(np.ones(4)),
        lambda x: einjit.grad(lambda y: (y * y).sum())(x),
        lambda x: einjit.grad(lambda y: (y * x).sum())(np.ones(4)),
        lambda x: einjit.vjp(np.sin, x),
        lambda x: sum_to(square(0), freed(torch.tensor([1, 4]))),
        lambda x: einjit.einsum("ij->ji", square(0, requires_grad=True), dtype="f8").backward(
            freed(square(1).double())
        ),
    ],
)
def test_freed_storage_is_refused_wherever_it_is_read_or_written(use):
    x = square(2)
    alias = x.view(4, 4)
    freed(x)
    with pytest.raises(RuntimeError, match="storage"):
        use(alias)


@each_product
def test_storage_may_be_freed_between_forward_and_backward(product):
    a, weight = square(0, requires_grad=True), square(1)
    total = product(a, weight).sum()
    freed(weight)
    with pytest.raises(RuntimeError, match="storage"):
        total.backward(retain_graph=True)
    weight.untyped_storage().resize_(weight.nbytes)
    weight.data.copy_(square(1))
    total.backward()
    assert_close(a.grad, torch.ones(4, 4) @ weight.T)


def test_tensors_that_need_no_storage():
    assert einjit.einsum("ij->i", freed(torch.ones(3, 4)[:, 4:])).tolist() == [0, 0, 0]
    zeros = torch._efficientzerotensor((5, 4))
    assert_close(einjit.einsum(MATMUL, zeros[1:], square(0)), torch.zeros(4, 4))


@each_product
@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("pre_dispatch", [False, True])
@pytest.mark.parametrize("mode", ["real", "fake"])
def test_make_fx_records_the_call(product, requires_grad, pre_dispatch, mode):
    trace = make_fx(lambda a, b: product(a, b) + 1, tracing_mode=mode, pre_dispatch=pre_dispatch)
    traced = trace(square(0, requires_grad=requires_grad), square(1))
    a, b = square(2, requires_grad=True), square(3)
    assert_close(traced(a, b), a @ b + 1)
    assert_close(torch.autograd.grad(traced(a, b).sum(), a)[0], torch.ones(4, 4) @ b.T)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize(
    "trace",
    [
        lambda f, *args: make_fx(f)(*args),
        lambda f, *args: make_fx(f, pre_dispatch=True)(*args),
        lambda f, *args: torch.jit.trace(f, args),
    ],
)
def test_a_trace_reads_a_shape_from_its_tensor_on_each_run(trace):
    traced = trace(lambda x, shape: sum_to(x, shape)[0], square(0), torch.tensor([1, 4]))
    x = square(1, requires_grad=True)
    result = traced(x, torch.tensor([4, 1]))
    assert_close(result, x.sum(1, keepdim=True))
    assert_close(torch.autograd.grad(result, x, x[:, :1])[0], x[:, :1].expand(4, 4))


@takes_arrays
def test_an_array_may_change_before_backward(name):
    def gradient_despite_a_write(forward):
        a, array = square(0, requires_grad=True), square(1).numpy()
        total = forward(a, array).sum()
        array[...] = 0
        return torch.autograd.grad(total, a)[0]

    product, expected = PRODUCTS[name], torch.ones(4, 4) @ square(1).T
    assert_close(gradient_despite_a_write(product), expected)
    mapped = lambda a, b: torch.vmap(lambda item: product(item, b))(a[None])  # noqa: E731
    assert_close(gradient_despite_a_write(mapped), expected)

    array = square(1).numpy()
    _, pullback = torch.func.vjp(lambda a: product(a, array), square(0))
    array[...] = 0
    assert_close(pullback(torch.ones(4, 4))[0], expected)


def test_arrays_are_copied_only_if_they_could_change_unseen():
    def address_saved(function, *args):
        saved = function(square(0, requires_grad=True), *args).grad_fn.saved_tensors
        return saved[1].data_ptr(), saved

    weights = square(1).numpy()
    layer = einjit.jit(lambda x: x @ weights)
    first, second = address_saved(layer), address_saved(layer)
    assert first[0] == second[0] != weights.ctypes.data


class Handler:
    """Knows torch.einsum in both of the usual ways."""

    rules = frozenset([ORIGINAL])

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return func is torch.einsum and func in cls.rules


def test_torch_function_receives_torch_einsum_under_the_patch():
    with einjit.patch():
        assert torch.einsum(MATMUL, square(0), Handler()) is True
        assert torch.functional.einsum(MATMUL, [Handler(), square(0)]) is True
        assert type(torch.einsum("ij->i", square(0).as_subclass(Subclass))) is Subclass


@pytest.mark.parametrize("equation", [MATMUL, "ij,jk,kl", "ij->ji"])
def test_modes_see_the_same_with_and_without_the_patch(equation):
    class Log(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            seen.append(func)
            return func(*args, **(kwargs or {}))

    def flops():
        with FlopCounterMode(display=False) as counter:
            torch.einsum(equation, *operands).sum().backward()
        return counter.get_flop_counts()

    seen, operands = [], [square(n, requires_grad=True) for n in range(equation.count(",") + 1)]
    expected, counts = torch.einsum(equation, *operands), flops()
    with einjit.patch():
        with Log():
            result = torch.einsum(equation, *operands)
        assert flops() == counts
    assert seen == [ORIGINAL]
    assert_close(result, expected)


def test_a_default_device_does_not_turn_the_patch_off():
    with einjit.patch(), torch.device("cpu"):
        assert "Einjit" in torch.einsum("ij->i", square(0, requires_grad=True)).grad_fn.name()


def test_a_reference_pickles_whenever_it_was_taken():
    with einjit.patch():
        during = torch.einsum
        pickled = pickle.dumps([ORIGINAL, during])
    assert pickle.loads(pickled) == [ORIGINAL, ORIGINAL]
    assert pickle.loads(pickle.dumps(during)) is ORIGINAL


def test_the_patch_goes_beneath_another_wrapper(monkeypatch):
    monkeypatch.setattr(torch, "einsum", lambda *args: [ORIGINAL(*args)])
    (result,) = patched(square(0, requires_grad=True), square(1))
    assert "Einjit" in result.grad_fn.name()


def test_the_compiler_meets_the_patch_after_a_graph_break():
    def function(a, b):
        torch._dynamo.graph_break()
        return torch.einsum(MATMUL, a, b)

    a, b = square(0), square(1)
    with einjit.patch():
        assert_close(torch.compile(function, backend="eager")(a, b), a @ b)
        assert_close(torch.compile(torch.einsum, backend="eager")(MATMUL, a, b), a @ b)
        assert_close(torch.fx.symbolic_trace(lambda a, b: torch.einsum(MATMUL, a, b))(a, b), a @ b)


@pytest.fixture
def two_threads():
    ours, theirs = einjit.get_num_threads(), torch.get_num_threads()
    einjit.set_num_threads(2)
    torch.set_num_threads(2)
    yield
    torch.set_flush_denormal(False)
    einjit.set_num_threads(ours)
    torch.set_num_threads(theirs)


@pytest.mark.parametrize("kind", [np.asarray, torch.from_numpy])
def test_every_thread_flushes_subnormals_as_the_caller_does(two_threads, kind):
    x = kind(np.full(1 << 21, 1e-20, "float32"))
    for flush in (False, True, False):
        if not torch.set_flush_denormal(flush):
            pytest.skip("this CPU has no such mode")
        for _ in range(3):
            bits = np.asarray(einjit.einsum("i,i->i", x, x)).view("int32")
            assert np.count_nonzero(bits) == (0 if flush else len(x))


def test_a_plan_does_not_keep_the_mode_that_it_was_made_in(two_threads):
    @einjit.subgraph_fn("Tiny", "float32", "cpu", 1)
    def add_tiny(inputs, f, c):
        return (f("+", inputs[0], f("*", c(1e-20), c(1e-20))),), (True,)

    zeros = np.zeros(3, "float32")
    for flush in (True, False):
        torch.set_flush_denormal(flush)
        (result,) = add_tiny(zeros)
    assert np.all(result == np.float32(1e-20) ** 2) and result.all()


@pytest.mark.parametrize("name", ["einsum", "tensordot", "subgraph", "jit"])
def test_an_array_may_change_before_a_compiled_backward(name):
    graph = einjit.einsum_graph(MATMUL)
    product = (lambda a, b: graph(a, b)[0]) if name == "subgraph" else PRODUCTS[name]
    compiled = torch.compile(lambda a, b: product(a, b) * 2, backend="aot_eager", fullgraph=True)
    for seed in (1, 2):
        a, array = square(0, requires_grad=True), square(seed).numpy()
        result = compiled(a, array)
        array[...] = 0
        assert_close(result, 2 * a @ square(seed))
        assert_close(torch.autograd.grad(result.sum(), a)[0], 2 * torch.ones(4, 4) @ square(seed).T)
