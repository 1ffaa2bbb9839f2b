"""How a jitted function takes its arguments, gives its results and keeps its traces."""

import collections
import dataclasses
import gc
import inspect
import math
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import einjit
from einjit._trace import jitted

X = np.arange(6.0).reshape(2, 3)


@einjit.jit
def attention(q, k, v):
    """Scaled dot-product attention."""
    s = np.einsum("bhqd,bhkd->bhqk", q, k) / math.sqrt(q.shape[-1])
    p = np.exp(s - s.max(axis=-1, keepdims=True))
    return np.einsum("bhqk,bhkd->bhqd", p / p.sum(axis=-1, keepdims=True), v)


def counting(function):
    """The jitted function, and a list that grows each time it is traced."""
    traces = []
    return einjit.jit(lambda *args, **kw: traces.append(1) or function(*args, **kw)), traces


def test_attention():
    q, k, v = np.random.default_rng(0).normal(size=(3, 2, 3, 17, 8)).astype("float32")
    assert_allclose(attention(q, k, v), attention.__wrapped__(q, k, v), atol=1e-5, strict=True)


def test_keeps_the_name_the_signature_and_survives_pickle():
    assert (attention.__name__, attention.__doc__) == ("attention", "Scaled dot-product attention.")
    assert list(inspect.signature(attention).parameters) == ["q", "k", "v"]
    assert pickle.loads(pickle.dumps(attention)) is attention
    assert pickle.loads(pickle.dumps(einjit.jit(np.sum)))(X) == 15


def test_traces_again_only_for_a_new_signature():
    scale, traces = counting(lambda x, by=1: x * by)
    calls = [(X,), (X + 1,), (X.T.copy().T,), (X[:1],), (X.astype("f4"),), (X, 2), (X, 2), (X, 2.0)]
    counts = []
    for args in calls:
        assert_array_equal(scale(*args), scale.__wrapped__(*args), strict=True)
        traces.pop()
        counts.append(len(traces))
    assert counts == [1, 1, 1, 2, 3, 4, 4, 5]


def test_tells_zeros_apart_and_finds_nan_again():
    divide, traces = counting(lambda x, by: x / by)
    assert [divide(np.ones(1), by)[0] for by in (0.0, -0.0)] == [np.inf, -np.inf]
    divide(X, float("nan")), divide(X, float("nan"))
    assert len(traces) == 3


def test_numpy_floats_are_traced_and_numpy_integers_are_sizes():
    function, traces = counting(lambda x, by, n: (x * by).reshape(n, -1))
    assert_array_equal(function(X, np.float64(2), np.int64(3)), 2 * X.reshape(3, 2))
    assert_array_equal(function(X, np.float64(3), np.int64(3)), 3 * X.reshape(3, 2))
    assert len(traces) == 1


def test_nested_arguments_and_results():
    Pair = collections.namedtuple("Pair", "a b")

    @dataclasses.dataclass
    class Layer:
        weights: np.ndarray
        name: str

    @einjit.jit(gopt_level=1)
    def function(parts, *, layer):
        total = parts["pair"].a + parts["list"][0] * parts["pair"].b
        return {"total": [total, None], "layer": Layer(layer.weights.sum(), layer.name.upper())}

    result = function({"pair": Pair(X, 2), "list": [X]}, layer=Layer(X, "one"))
    assert_array_equal(result["total"][0], 3 * X)
    assert result["total"][1] is None
    assert result["layer"] == Layer(15.0, "ONE")


def test_results_are_fresh_arrays():
    function = einjit.jit(lambda x: (x, x, np.zeros(2)))
    first, second, zeros = function(X)
    assert not np.shares_memory(first, X) and not np.shares_memory(first, second)
    zeros += 1
    assert_array_equal(function(X)[2], [0, 0])
    assert einjit.jit(lambda x: "text")(X) == "text"


def test_methods_have_a_trace_per_instance_and_let_it_go():
    class Model:
        def __init__(self, scale):
            self.weights = np.full(3, scale)

        @einjit.jit
        def forward(self, x):
            return x @ self.weights

    one, two = Model(1.0), Model(2.0)
    assert (one.forward(X).tolist(), two.forward(x=X).tolist()) == ([3, 12], [6, 24])
    assert einjit.explain(one.forward, X).output_shapes[0] == (2,)
    reference = weakref.ref(one)
    del one
    gc.collect()
    assert reference() is None


def test_captured_arrays_are_frozen_until_the_next_trace():
    weights = np.ones(3)
    function = einjit.jit(lambda x: x * weights)
    assert_array_equal(function(X), X)
    weights[:] = 2
    assert_array_equal(function(X), X)
    assert_array_equal(function(X[:1]), 2 * X[:1])
    einjit.cache_clear()
    assert_array_equal(function(X), 2 * X)


def test_a_buffer_that_is_reused_while_tracing_is_read_each_time():
    def function(x):
        buffer = np.zeros(3)
        for step in range(3):
            buffer[:] = step
            x = x + buffer
        return x

    assert_array_equal(einjit.jit(function)(X), X + 3)


def test_traces_are_bounded_and_share_captured_arrays(monkeypatch):
    monkeypatch.setattr(jitted, "_MAX_TRACES", 4)
    weights = np.ones(3)
    function = einjit.jit(lambda x: x[:, None] * weights)
    for size in range(1, 10):
        function(np.ones(size))
    assert len(function._traces) == 4
    assert len({id(traced.captured[0]) for traced in function._traces.values()}) == 1

    monkeypatch.setattr(jitted, "_MAX_CAPTURED_BYTES", 1000)
    function = einjit.jit(lambda x: x + np.arange(len(x)))
    for size in range(100, 110):
        function(np.ones(size))
    assert len(function._traces) == 2


def test_writes_to_an_argument_reach_the_caller():
    @einjit.jit
    def step(weights, gradient):
        weights[0] -= 0.5 * gradient[0]

    weights = X.copy()
    assert step(weights, X) is None
    assert_array_equal(weights, X * [[0.5], [1]])
    step(weights, weights)
    assert_array_equal(weights, X * [[0.25], [1]])


def test_jitted_functions_and_subgraphs_are_inlined():
    product = einjit.einsum_graph("ij,kj->ik", dtype="float64")
    double = einjit.jit(lambda x: 2 * x)

    @einjit.jit
    def outer(x, y):
        closure = einjit.jit(lambda z: z + y)
        return product(double(x), X)[0], closure(x) + closure(X)

    for y in (X, -X):
        first, second = outer(X, y)
        assert_array_equal(first, 2 * X @ X.T)
        assert_array_equal(second, 2 * X + 2 * y)


def test_a_tracer_is_of_no_use_after_its_trace():
    leaked = []
    einjit.jit(leaked.append)(X)
    with pytest.raises(TypeError, match="after its trace had ended"):
        leaked[0] + 1
    with pytest.raises(TypeError, match="after its trace had ended"):
        einjit.jit(lambda x: x + leaked[0])(X)


def test_bad_arguments():
    with pytest.raises(TypeError, match="hashable.*set"):
        einjit.jit(lambda x, s: x)(X, {1})
    with pytest.raises(TypeError, match="object"):
        einjit.jit(np.sum)(X.astype(object))
    with pytest.raises(TypeError, match="MaskedArray"):
        einjit.jit(np.sum)(np.ma.masked_less(X, 2))
    with pytest.raises(ValueError, match="gopt_level"):
        einjit.jit(gopt_level=7)


def test_explain_takes_arrays_or_shapes():
    function = einjit.jit(lambda x, y: np.tanh(x * y + np.arange(3.0)).sum(1))
    for operands in [(X, X), ((2, 3), (2, 3))]:
        plan = einjit.explain(function, *operands)
        assert list(plan.output_shapes) == [(2,)]
        assert len(plan.steps) == 1


def test_threads_trace_and_call_at_once():
    function = einjit.jit(lambda x: (x * x).sum())

    def work(size):
        if size % 16 == 0:
            einjit.cache_clear()
        return function(np.ones(size % 7 + 1))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(100))) == [size % 7 + 1 for size in range(100)]
