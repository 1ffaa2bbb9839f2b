"""One plan serves a class of sizes."""

import numpy as np
import pytest
from einsum_testing import assert_right, random_operands, random_problem, random_values
from unmapped_pages import before_an_unmapped_page

import einjit
from einjit import ops

# Every remainder of the widest register tile, and both ends of each kind of class.
LENGTHS = [*range(131), 254, 255, 257, 511, 513, 767, 769, 1023, 1025, 2047, 2049, 2559, 2561]
FIXED = {"b": 2, "h": 3, "d": 32, "e": 5}  # Any other label has the length.
EQUATIONS = [
    "hnd,hmd->hnm",
    "hnm,mhd->nhd",
    "bnd,de->ben",
    "hd,hnd->hn",
    "hn,hnd->hd",
    "ne,nd->ed",
    "nd,de,me->nm",
    "bn,bn->b",
    "bn,n->nb",
    "nn,nd->dn",
]


def shapes_of(equation, length):
    terms = equation.partition("->")[0].split(",")
    return [tuple(FIXED.get(label, length) for label in term) for term in terms]


def guarded_values(rng, shapes, dtype="float32"):
    return [before_an_unmapped_page(random_values(rng, shape, dtype)) for shape in shapes]


def plans_made(call, lengths):
    einjit.cache_clear()
    for length in lengths:
        call(length)
    return einjit.cache_info().plans


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "int16"])
@pytest.mark.parametrize("equation", EQUATIONS)
def test_every_remainder_and_the_ends_of_each_class(equation, dtype):
    rng = np.random.default_rng(0)
    is_square = "m" in equation or "nn" in equation
    for length in LENGTHS[: 134 if is_square else None : 1 if dtype == "float32" else 3]:
        operands = guarded_values(rng, shapes_of(equation, length), dtype)
        expected = np.einsum(equation, *operands, optimize=True)
        out = before_an_unmapped_page(np.ones_like(expected, order="C"))
        einjit.einsum(equation, *operands, out=out)
        np.testing.assert_allclose(out, expected, 0, 0 if dtype == "int16" else 1e-4, strict=True)


@pytest.mark.parametrize("seed", range(12))
def test_the_order_of_calls_changes_no_bit(seed):
    rng = np.random.default_rng(seed)
    calls = []
    for _ in range(4):
        equation, shapes = random_problem(rng, [1, 3, 8, 20, 40, 70], 400_000)
        dtype = rng.choice(["float32", "float32", "float64", "complex64"])
        for _ in range(6):
            lengths = {n: int(rng.integers(n // 2, n + n // 2)) for n in (20, 40, 70)}
            resized = [tuple(lengths.get(n, n) for n in shape) for shape in shapes]
            calls.append((equation, random_operands(rng, resized, dtype)))
    results = []
    for order in range(len(calls)), rng.permutation(len(calls)):
        einjit.cache_clear()
        results.append({n: einjit.einsum(calls[n][0], *calls[n][1]) for n in order})
    for n, (equation, operands) in enumerate(calls):
        assert results[0][n].tobytes() == results[1][n].tobytes()
        assert_right(results[0][n], equation, operands)


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def causal_attention(x):
    heads = x.reshape(len(x), 2, 16).transpose(1, 0, 2)
    mask = np.arange(len(x))[:, None] >= np.arange(len(x))
    return softmax(np.where(mask, heads @ heads.transpose(0, 2, 1), -np.inf)) @ heads


def stencil(x):
    y = x.copy()
    y[1:-1] = (x[2:] + x[:-2]) / 2
    return y


FUNCTIONS = {
    "attention": causal_attention,
    "statistics": lambda x: (x - x.mean(0)) / x.std() + x.var(0, ddof=1),
    "stencil": stencil,
    "joins": lambda x: np.concatenate([x, x[::-1], x[:1]]).ravel(),
    "ends": lambda x: x[-10:] * x[:10] + (x[30:] * x[:-30]).mean(),
    "steps": lambda x: x[::3].sum(0) + x[1::2].max(0),
    "lines": lambda x: np.cumsum(np.sort(x, axis=0), axis=0)[x.argmax(0)],
    "windows": lambda x: np.convolve(x[:, 0], x[0, :5], "same"),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_traces_of_a_function_share_their_plans(name):
    function, jitted = FUNCTIONS[name], einjit.jit(FUNCTIONS[name])
    lengths, results = [*range(129, 190), 255, 257, 300, 511], {}

    def call(length):
        (x,) = guarded_values(np.random.default_rng(length), [(length, 32)])
        result = jitted(x)
        np.testing.assert_allclose(result, function(x), 1e-4, 1e-4, strict=True)
        assert results.setdefault(length, result).tobytes() == result.tobytes()

    assert plans_made(call, lengths) < len(lengths) / 3
    plans_made(call, lengths[::-5])


@einjit.subgraph_fn("Standardised", "float32", "cpu", 2)
def standardised(inputs, f, _c):
    product = f(ops.MatrixMul(), *inputs)
    return [f("tanh", f("-", product, f(ops.Reduce("mean", 0), product)))], [True]


def test_a_subgraph_and_its_derivative_share_their_plans():
    backward = standardised.backward([2, 2])

    def call(length):
        shapes = [(length, 32), (32, 8), (length, 8)]
        arrays = guarded_values(np.random.default_rng(length), shapes)
        for subgraph, given in (standardised, arrays[:2]), (backward, arrays):
            expected = einjit.Subgraph(subgraph._graph, interpret=True)(*given)
            for ours, theirs in zip(subgraph(*given), expected, strict=True):
                np.testing.assert_allclose(ours, theirs, 1e-4, 1e-4)

    assert plans_made(call, range(129, 160)) == 2


@einjit.subgraph_fn("Window", "float32", "cpu", 3)
def window(inputs, f, _c):
    return [f("neg", f(ops.Subtensor([(0, True, True, False, False)]), *inputs))], [True]


def test_sizes_that_are_inputs_may_lie_either_side_of_an_end():
    x = np.arange(100, dtype="float32")

    def call(end):
        np.testing.assert_array_equal(window(x, np.array(3), np.array(end))[0], -x[3:end])

    plans_made(call, range(-130, 130))
    assert plans_made(call, range(33, 64)) == 1


def test_views_of_a_longer_array_share_their_plans():
    cache = np.random.default_rng(0).standard_normal((3, 1000, 40))

    def call(length):
        for view in cache[:, :length], cache[:, :length].copy()[:, 1:, :3]:
            np.testing.assert_allclose(einjit.einsum("hnd->hd", view), view.sum(1), atol=1e-12)

    assert plans_made(call, range(130, 160)) <= 4


def test_plans_and_code_grow_with_the_logarithm_of_the_length():
    x, w = np.ones((10_000, 8), "float32"), np.ones((8, 8), "float32")
    einjit.cache_clear()
    counts = []
    for lengths in range(100), range(100, 1000), range(1000, 10_000):
        for length in lengths:
            assert einjit.einsum("ni,ij->j", x[:length], w)[0] == 8 * length
        counts.append((einjit.cache_info().plans, einjit.cache_info().kernels))
    plans, kernels = np.diff(counts, axis=0, prepend=0).T
    assert plans.max() <= 30 and kernels.max() <= 100


@pytest.mark.parametrize("equation", ["ij,jk->ik", "ij,ja->ia"])
def test_long_work_has_narrower_classes(equation):
    rng = np.random.default_rng(0)
    for length in 287, 288, 289, 300, 303:
        shapes = (
            [(length, length)] * 2 if "k" in equation else [(70 * length, 32), (32, length // 8)]
        )
        operands = guarded_values(rng, shapes)
        np.testing.assert_allclose(einjit.einsum(equation, *operands), np.dot(*operands), atol=1e-4)


def test_a_large_workspace_is_for_the_sizes_of_the_call():
    def centred(x):
        sums = x.cumsum(0)
        return (sums - sums.mean()).max()

    peaks = [einjit.explain(einjit.jit(centred), (n, n, 64)).peak_bytes for n in (257, 511)]
    assert 257**2 * 256 <= peaks[0] < 1.1 * 257**2 * 256 and peaks[1] > 3 * peaks[0]
    x = np.random.default_rng(0).standard_normal((257, 257, 64))
    np.testing.assert_allclose(einjit.jit(centred)(x), centred(x))


def test_a_long_open_sum_is_accurate_on_one_thread():
    value, threads = 1 + 8196 * np.finfo(float).eps, einjit.get_num_threads()
    einjit.set_num_threads(1)
    try:
        total = einjit.einsum("i->", np.broadcast_to(value, 10**6))
    finally:
        einjit.set_num_threads(threads)
    assert abs(total / 10**6 - value) < 1.5e-15


def test_explain_tells_the_sizes_of_the_call():
    for length in 65, 100, 127:
        plan = einjit.explain("nd,md->nm", (length, 32), (length, 32))
        assert plan.flops == sum(step.flops for step in plan.steps) == 2 * 32 * length**2
        assert plan.steps[0].sizes.count(f"={length}") == 2


def test_errors_name_the_sizes_of_the_call():
    for length in 70, 71:
        with pytest.raises(ValueError, match=f"sizes {length} and 90 differ"):
            standardised(np.ones((3, length), "float32"), np.ones((90, 2), "float32"))
        with pytest.raises(IndexError, match=f"index {length} .* with size {length}"):
            einjit.jit(lambda x, i: x[i])(np.ones(length), np.array([0, length]))


def test_a_memory_limit_is_for_the_sizes_of_the_call():
    shapes = [(130, 130)] * 3
    limit = einjit.explain("ij,jk,kl->il", *shapes, memory_limit=1 << 30).peak_bytes
    assert einjit.explain("ij,jk,kl->il", *shapes, memory_limit=limit).peak_bytes <= limit
