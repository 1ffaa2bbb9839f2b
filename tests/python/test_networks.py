"""Contraction orders, large networks and `memory_limit`, through the public API."""

import subprocess
import sys

import numpy as np
import opt_einsum
import pytest

import einjit
from benchmarks import networks
from benchmarks.einsum import load_cases

TETRAHEDRON = "ab,ac,ad,bc,bd,cd->"


def flops_of(equation, arrays, optimize):
    return float(opt_einsum.contract_path(equation, *arrays, optimize=optimize)[1].opt_cost)


def our_flops(equation, arrays):
    return flops_of(equation, arrays, einjit.einsum_path(equation, *arrays)[0][1:])


def sublists(operands, output):
    return [*(item for operand in operands for item in operand), output]


@pytest.mark.parametrize("gopt_level", [0, 1, 2])
def test_an_explicit_path_decides_the_rounding(gopt_level):
    big, small = np.float32([1e30, 1e30]), np.float32([1e-30, 1e-30])

    def product(*path):
        return einjit.einsum("i,i,i->i", big, big, small, optimize=path, gopt_level=gopt_level)

    assert np.isinf(product((0, 1), (0, 1))).all()
    np.testing.assert_allclose(product((1, 2), (0, 1)), big, rtol=1e-6)
    np.testing.assert_allclose(product("einsum_path", (0, 2), (0, 1)), big, rtol=1e-6)


def test_a_bad_explicit_path_is_not_improved():
    shapes = [(100, 100), (100, 100), (100,)]
    chosen = einjit.explain("ij,jk,k->i", *shapes)
    given = einjit.explain("ij,jk,k->i", *shapes, optimize=[(0, 1), (0, 1)])
    assert chosen.flops < 1e5 < 1e6 < given.flops


@pytest.mark.parametrize(
    "path", [[(0, 1, 2, 3)], [(3,), (0, 1, 2), (0, 1)], [(0, 3), (0, 1), (0, 1)]]
)
@pytest.mark.parametrize("extent", [0, 1, 5])
def test_explicit_steps_of_any_length(path, extent):
    rng = np.random.default_rng(0)
    arrays = [rng.integers(5, size=shape) for shape in [(3, extent), (extent, 4), (4, 4), (4, 6)]]
    result = einjit.einsum("ij,jk,kk,kl->i", *arrays, optimize=["einsum_path", *path])
    np.testing.assert_array_equal(result, np.einsum("ij,jk,kk,kl->i", *arrays))


@pytest.mark.parametrize(
    "case", [c for c in load_cases() if c.family in ("multi", "science")], ids=lambda c: c.name
)
def test_workloads_get_nearly_the_fewest_flops(case):
    problem = case.problem
    arrays = [np.broadcast_to(np.ones((), problem.dtype), shape) for shape in problem.shapes]
    fewest = flops_of(problem.equation, arrays, "dp" if len(arrays) < 20 else "greedy")
    assert our_flops(problem.equation, arrays) <= 1.1 * fewest


@pytest.mark.parametrize("family", ["chain", "lattice", "regular"])
def test_paths_cost_no_more_than_opt_einsums(family):
    ratios = []
    for network in networks.networks(seed=1):
        if network.family == family and len(network.shapes) <= 100:
            arrays = [np.ones(shape) for shape in network.shapes]
            theirs = flops_of(network.equation, arrays, "auto")
            ratios.append(our_flops(network.equation, arrays) / theirs)
    assert np.log(ratios).mean() < 0


@pytest.mark.parametrize(
    "network",
    [n for n in networks.networks(seed=2) if len(n.shapes) in (30, 50)],
    ids=lambda network: network.name,
)
def test_values_of_networks(network):
    rng = np.random.default_rng(0)
    arrays = [rng.random(shape) for shape in network.shapes]
    expected = opt_einsum.contract(network.equation, *arrays)
    np.testing.assert_allclose(einjit.einsum(network.equation, *arrays), expected, rtol=1e-10)


def test_a_chain_of_ten_thousand_operands():
    count, shear = 10_000, np.array([[1, 1], [0, 1]])
    result = einjit.einsum(*sublists([(shear, [i, i + 1]) for i in range(count)], [0, count]))
    np.testing.assert_array_equal(result, [[1, count], [0, 1]])


def test_ten_thousand_operands_that_share_a_label():
    rows = np.array([[0.5, 0.5], [0.25, 0.75], [-0.5, -0.5]])
    result = einjit.einsum(*sublists([(rows, [0, i + 1]) for i in range(10_001)], [0]))
    np.testing.assert_array_equal(result, [1, 1, -1])


def test_a_network_that_no_order_can_hold_is_refused():
    network = next(n for n in networks.networks(seed=0) if n.name.startswith("regular-1000"))
    with pytest.raises(MemoryError, match="intermediate"):
        einjit.einsum(network.equation, *map(np.ones, network.shapes))


@pytest.mark.parametrize("dtype", ["float32", "float16", "complex128", "int16", "bool"])
@pytest.mark.parametrize("output", ["", "a", "db"])
def test_memory_limit_keeps_the_value(dtype, output):
    rng = np.random.default_rng(0)
    arrays = [(rng.random((70, 70)) < 0.1).astype(dtype) for _ in range(6)]
    equation = TETRAHEDRON + output
    limit = einjit.explain(equation, *arrays).peak_bytes // 2
    assert einjit.explain(equation, *arrays, memory_limit=limit).peak_bytes <= limit
    expected = np.einsum(equation, *(x != 0 for x in arrays), dtype=float).astype(dtype)
    result = einjit.einsum(equation, *arrays, memory_limit=limit)
    np.testing.assert_array_equal(result, expected, strict=True)


def test_six_matrices_run_in_sixteen_mebibytes():
    program = f"""
import resource, numpy as np, einjit
rng = np.random.default_rng(0)
u = rng.random((4, 300)) + 0.5
matrices = [np.outer(u[i], u[j]) for i in range(4) for j in range(i + 1, 4)]
einjit.einsum("ij,jk", *matrices[:2])
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
result = einjit.einsum("{TETRAHEDRON}", *matrices, memory_limit=16 << 20)
grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
np.testing.assert_allclose(result, (u**3).sum(axis=1).prod(), rtol=1e-11)
assert grown < 20 << 10, grown
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=300)
    plan = einjit.explain(TETRAHEDRON, *[(300, 300)] * 6, dtype="float64", memory_limit=16 << 20)
    assert plan.peak_bytes <= 16 << 20
    assert plan.flops < 1.1 * 2 * 300**4


def test_a_limit_that_cannot_be_met_leaves_out_untouched():
    x, out = np.ones((200, 200)), np.full((200, 200), 7.0)
    with pytest.raises(MemoryError, match="memory_limit"):
        einjit.einsum("ij,jk,kl", x, x, x, out=out, memory_limit=1)
    assert (out == 7).all()


def test_the_benchmark_runs(capsys):
    assert networks.main(["--name", "chain-10-"]) == 0
    assert "| chain-10-" in capsys.readouterr().out
