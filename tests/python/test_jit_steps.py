"""The step of a plan that calls NumPy or SciPy."""

import threading

import numpy as np
import pytest
import scipy.special
import torch
from plain_and_jitted import assert_acts_alike, assert_same

import einjit
from einjit import _core


def system():
    rng = np.random.default_rng(0)
    return rng.normal(size=(6, 6)), rng.normal(size=6)


def solved(a, b):
    return np.tanh(np.linalg.solve(2 * a + 1, np.exp(b))) * 3


@pytest.mark.parametrize("level", [0, 1, 2, 3, -2])
def test_each_level_runs_it(level):
    assert_same(einjit.jit(solved, gopt_level=level)(*system()), solved(*system()), 1e-10)


def test_the_code_around_it_fuses():
    steps = einjit.explain(einjit.jit(solved), *system()).steps
    assert [x.backend == "numpy" for x in steps] == [False, False, True, False]
    assert steps[2].kernel == "numpy.linalg.solve"


def test_several_results_keep_their_names_and_types():
    def function(a, b):
        u, s, _ = np.linalg.svd(a)
        halves = np.frexp(b.astype("f2"))
        return np.linalg.slogdet(a), abs(u) * s, halves, np.fft.rfft(b, n=np.int64(8), norm="ortho")

    assert_acts_alike(function, system)


def test_types_that_numpy_takes_from_the_data_are_fixed():
    assert einjit.jit(np.linalg.eigvals)(np.eye(2)).dtype == np.complex128
    _, residuals, rank, _ = einjit.jit(np.linalg.lstsq)(np.ones((3, 2)), np.ones(3))
    assert (rank, np.isnan(residuals).tolist()) == (1, [True])


def test_its_exception_reaches_the_caller_and_nothing_is_written():
    @einjit.jit
    def function(a, b):
        b += 1
        return np.linalg.solve(a, b)

    b = np.zeros(2)
    assert_same(function(np.eye(2), b), np.ones(2))
    for _ in range(3):
        with pytest.raises(np.linalg.LinAlgError, match="Singular"):
            function(np.zeros((2, 2)), b)
    assert b.tolist() == [1, 1]


def test_a_function_that_catches_the_exception_runs_uncompiled():
    @einjit.jit
    def is_positive_definite(a):
        try:
            np.linalg.cholesky(a)
        except np.linalg.LinAlgError:
            return False
        return True

    with pytest.warns(RuntimeWarning, match="may catch a LinAlgError from numpy.linalg.cholesky"):
        assert is_positive_definite(np.eye(2))
    assert not is_positive_definite(-np.eye(2))


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (np.linalg.inv, "numpy.linalg.inv"),
        (lambda a: np.linalg.eigh(a)[0], "numpy.linalg.eigh"),
        (scipy.special.gammaln, "scipy.special.gammaln"),
    ],
)
def test_its_derivative_and_its_onnx_form_are_errors(function, name):
    a = system()[0]
    with pytest.raises(TypeError, match=f"{name}.*no derivative"):
        einjit.grad(lambda x: function(x).sum())(a)
    with pytest.raises(TypeError, match=f"{name}.*no derivative"):
        einjit.jvp(function, (a,), (a,))
    with pytest.raises(TypeError, match=f"{name}.*no ONNX form"):
        einjit.jit(function).to_onnx(a)


def test_a_derivative_may_pass_beside_it():
    a, b = system()
    gradient = einjit.jit(einjit.grad(lambda x, a: (np.linalg.inv(a) @ x).sum()))
    assert_same(gradient(b, a), np.linalg.inv(a).sum(0), 1e-10)


def test_tensors_and_threads_take_it():
    jitted, results = einjit.jit(solved), []
    assert_same(jitted(*map(torch.from_numpy, system())).numpy(), solved(*system()), 1e-10)
    batch = [torch.from_numpy(np.stack([x, x])) for x in system()]
    assert_same(torch.vmap(jitted)(*batch)[1].numpy(), solved(*system()), 1e-10)
    threads = [
        threading.Thread(target=lambda: results.extend(jitted(*system()) for _ in range(50)))
        for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_same(results, [solved(*system())] * 200, 1e-10)


@pytest.mark.parametrize("name", ["os.getcwd", "numpy.load", "numpy.add.__class__"])
def test_a_graph_can_call_only_the_listed_functions(name):
    builder = _core.GraphBuilder("stored", "float64")
    op = _core.Op("External", {"function": name, "arguments": '{"list": [{"list": []}, null]}'})
    graph = builder.finish([builder.add(op, [builder.add_input()])])
    with pytest.raises(ValueError, match="not among the functions"):
        einjit.Subgraph(_core.Graph.deserialize(graph.serialize()))(np.ones(1))
