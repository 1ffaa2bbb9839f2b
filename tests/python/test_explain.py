"""explain, and the functions on caches, threads and configuration."""

import numpy as np
import pytest

import einjit


def test_a_plan_has_the_facts_of_the_call():
    plan = einjit.explain("ij,jk,kl->il", (64, 32), (32, 900), (900, 8))
    assert plan.flops == 2 * (32 * 900 * 8 + 64 * 32 * 8) == sum(step.flops for step in plan.steps)
    assert list(plan.output_shapes) == [(64, 8)]
    assert plan.peak_bytes >= 32 * 8 * 4
    assert {step.backend for step in plan.steps} <= {"xbyak", "onednn", "portable"}
    text = str(plan)
    assert all(step.kernel in text and step.formula in text for step in plan.steps)
    assert "900" in text and "naive" in text


def test_explaining_compiles_the_plan_that_the_call_runs():
    a = np.ones((30, 40), "float32")
    einjit.cache_clear()
    einjit.explain("ij,kj", a.shape, a)
    einjit.einsum("ij,kj", a, a)
    assert einjit.cache_info().misses == 1


def test_shapes_need_no_memory():
    assert einjit.explain("ij,jk", (10**6, 10**6), (10**6, 10**6)).flops == 2e18


def test_a_view_has_no_steps():
    plan = einjit.explain("ii->i", (5, 5), profile=True)
    assert (plan.steps, plan.flops, plan.output_shapes) == ((), 0, ((5,),))


def test_profiling_times_each_step_and_leaves_out_alone():
    out = np.full((60, 50), 7.0)[::-1]
    plan = einjit.explain("ij,jk,kl", np.ones((60, 70)), (70, 80), (80, 50), out=out, profile=True)
    assert all(step.seconds > 0 for step in plan.steps)
    assert "GFLOP/s" in str(plan)
    assert np.all(out == 7)


def test_a_subgraph_is_explained_at_its_own_level_or_another():
    graph = einjit.einsum_graph("abc,cd->dba", gopt_level=0)
    shapes = (4, 5, 6), (6, 7)
    assert len(einjit.explain(graph, *shapes).steps) > 1
    assert len(einjit.explain(graph, *shapes, gopt_level=2, profile=True).steps) == 1


@pytest.mark.parametrize(
    ("args", "error", "message"),
    [
        (("ij,jk", (2, 3), (4, 5)), ValueError, "'j'"),
        (("i", (-2,)), ValueError, "negative"),
        (("ij->", (2**40, 2**40)), ValueError, "64 bits"),
        ((len, (2,)), TypeError, "einjit.jit"),
    ],
)
def test_bad_arguments(args, error, message):
    with pytest.raises(error, match=message):
        einjit.explain(*args)


def test_the_cache_counts_and_clears():
    a = np.ones((5, 5))
    einjit.cache_clear()
    assert set(einjit.cache_info()) == {0}
    for operand in a, a + 1, a, a.T:
        einjit.einsum("ij,jk", a, operand)
    info = einjit.cache_info()
    assert (info.graphs, info.plans, info.hits, info.misses) == (1, 2, 2, 2)
    assert info.bytes > 0


def test_threads():
    before = einjit.get_num_threads()
    try:
        einjit.set_num_threads(3)
        for bad in 0, -1, 2**40:
            with pytest.raises(ValueError, match="thread"):
                einjit.set_num_threads(bad)
        assert einjit.get_num_threads() == 3
    finally:
        einjit.set_num_threads(before)


def test_show_config(capsys):
    einjit.show_config()
    shown = capsys.readouterr().out
    assert all(word in shown for word in (einjit.__version__, "Xbyak", "oneDNN", "threads"))


@pytest.mark.parametrize("extent", [None, "n"])
def test_a_plan_needs_known_extents(extent):
    with pytest.raises(TypeError, match="every extent"):
        einjit.explain("ij,jk", (3, extent), (4, 5))
