"""The benchmarks run and check their results. No test here depends on a time."""

import functools
import json
import os
import time
from xml.etree import ElementTree

import numpy as np
import pytest

import einjit
from benchmarks import (
    convolution,
    einsum,
    fit_costs,
    fusion,
    indexing,
    integers,
    many_cores,
    narrow,
    new_sizes,
    order,
    planning,
    report,
)
from benchmarks.fusion_cases import CASES
from benchmarks.numpy_programs import command as numpy_programs
from benchmarks.on_paper import all_jobs
from einjit._bench import peers
from einjit._bench.problem import Problem, random_array
from einjit._bench.race import WRONG, Judge
from einjit._bench.timing import fingerprint, tolerance_of
from einjit._bench.workers import WorkerError, Workers


def test_einsum_benchmark_saves_results_that_the_report_reads(tmp_path, capsys):
    saved, chart = tmp_path / "results.json", tmp_path / "chart.svg"
    arguments = "--name rank2|sum-all --contenders einjit numpy --scale 0.5 --budget 0.001"
    assert einsum.main([*arguments.split(), "--no-roofline", "--json", str(saved)]) == 0
    cases = json.loads(saved.read_text())["cases"]
    assert [case["name"] for case in cases] == ["sum-all", "rank2-rotation"]
    assert cases[0]["shapes"] == [[100, 200, 200]]
    for case in cases:
        assert case["ratio"] == case["seconds"]["numpy"] / case["seconds"]["einjit"]

    capsys.readouterr()
    assert report.main([str(saved), "--cases", "--chart", str(chart)]) == 0
    assert "| rank2-rotation | tiny " in capsys.readouterr().out
    assert ElementTree.parse(chart).getroot().tag.endswith("svg")


def test_fusion_benchmark_runs(capsys):
    assert fusion.main(["--name", "distance-sum", "--contenders", "einjit"]) == 0
    assert "| distance-sum " in capsys.readouterr().out


def test_the_benchmark_of_numpy_programs_runs(capsys):
    assert numpy_programs.main(["--name", "flocking", "--peers"]) == 0
    assert "flocking" in capsys.readouterr().out


@pytest.mark.parametrize("name", numpy_programs.PROGRAMS)
def test_a_numpy_program_runs_unchanged_and_agrees(name):
    program = numpy_programs.PROGRAMS[name]
    ours, theirs = (
        numpy_programs.Results(name, function(*program.arguments()))
        for function in (einjit.jit(program.function), program.function)
    )
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=numpy_programs.TOLERANCE)


def test_integer_benchmark_runs(capsys):
    assert integers.main(["--name", "(arrays-int64|dropout)-100$"]) == 0
    assert "| dropout-100 " in capsys.readouterr().out


def test_narrow_benchmark_runs(capsys):
    pytest.importorskip("torch")
    assert narrow.main(["--name", "(bfloat16|int8) 4x768x768|neighbours 32", "--side", "256"]) == 0
    assert "| 4-bit neighbours 32 " in capsys.readouterr().out


def test_convolution_benchmark_runs(capsys):
    assert convolution.main(["--name", "numpy/convolve-100"]) == 0
    assert "| numpy/convolve-100 " in capsys.readouterr().out


def test_indexing_benchmark_runs(capsys):
    assert indexing.main(["--name", "cache-slot 8x"]) == 0
    assert "| cache-slot 8x" in capsys.readouterr().out


def test_order_benchmark_runs(capsys):
    assert order.main(["--name", "^sort-0 float32 20000"]) == 0
    assert "| sort-0 float32 20000 " in capsys.readouterr().out


def test_no_benchmark_plan_leaves_most_of_many_cores_idle():
    for job in all_jobs():
        for target, cores in many_cores.MACHINES.items():
            assert many_cores.shares_of(job.plan(cores, target), cores).busy > 0.5, job.name


def test_the_many_cores_report_has_a_row_for_each_machine(capsys):
    assert many_cores.main(["--name", "^softmax"]) == 0
    assert capsys.readouterr().out.count("| softmax ") == 2


def test_the_planning_benchmark_runs(capsys):
    assert planning.main(["--rounds", "1"]) == 0
    assert "| rows, gradient " in capsys.readouterr().out


def test_a_refit_rewrites_one_column_of_the_table_that_the_build_reads():
    column, costs = einjit._core.host_costs()
    table = fit_costs.TABLE.read_text()
    assert fit_costs.with_column(table, column, {}) == table
    lines = fit_costs.with_column(table, "amd", {"call_cycles": 62.5}).splitlines()
    (changed,) = set(lines) - set(table.splitlines())
    assert changed.split()[:2] == ["COST(call_cycles,", "50,"] and changed.endswith(" 62.5)")
    assert table.count("\nCOST(") == len(costs)


def test_a_refit_follows_a_gain_and_ignores_noise():
    class Simulated:
        def __init__(self, seed):
            self.noise = np.random.default_rng(seed)

        def log_time(self, costs, samples):
            return abs(np.log(costs["tile_cycles"] / 400)) + self.noise.normal(0, 0.02)

    start = {"tile_cycles": 100, "call_cycles": 50}
    fitted = fit_costs.fit([Simulated(seed) for seed in range(40)], start, list(start), 60)
    assert fitted == {"tile_cycles": 410, "call_cycles": 50}


def test_a_sweep_of_new_sizes_agrees_with_numpy():
    with Workers() as workers:
        for case in ("row-norms", "decoding-step"):
            assert set(new_sizes._race(workers, case).seconds) == {"einjit", "numpy-opt"}


@pytest.mark.parametrize("name", CASES)
def test_both_spellings_of_a_fusion_case_compute_the_same(name):
    torch = pytest.importorskip("torch")
    case = CASES[name]
    shapes = tuple(tuple(min(extent, 24) for extent in shape) for shape in case.shapes)
    operands = case._replace(shapes=shapes, causal_mask=min(case.causal_mask, 24)).operands()
    theirs = case.torch_code(torch, *map(torch.from_numpy, operands))
    np.testing.assert_allclose(case.array_code(np, *operands), theirs, rtol=1e-4, atol=1e-4)


def test_every_workload_stays_valid_when_scaled():
    for case in einsum.load_cases():
        scaled = case.problem.scaled(10)
        einjit.einsum_shape(scaled.equation, *scaled.shapes)
        assert scaled.naive_iterations() == 10 * case.problem.naive_iterations()


def test_a_path_is_rewritten_in_pairs():
    assert peers._in_pairs([(0,)], 1) == [(0,)]
    assert peers._in_pairs([(0,), (0, 1), (0, 1)], 3) == [(1, 2), (0, 1)]
    assert peers._in_pairs([(0, 1, 3), (0, 1)], 4) == [(1, 3), (0, 2), (0, 1)]


def test_the_roofline_is_the_longer_of_arithmetic_and_traffic():
    machine = einsum.Roofline({"float32": 1e9, "float64": 5e8}, bytes_per_second=1e9)
    product = Problem("ij,jk->ik", ((100, 100), (100, 100)), "complex64")
    assert machine.seconds(product, [(0, 1)]) == pytest.approx(8e6 / 1e9)
    outer = Problem("i,j->ij", ((100,), (100,)), "float64")
    assert machine.seconds(outer, [(0, 1)]) == pytest.approx(8 * 10200 / 1e9)


def test_a_fingerprint_ignores_layout_and_notices_any_one_element():
    array = random_array((70, 50, 30), "float32", seed=0)
    expected, tolerance = fingerprint(array), tolerance_of("float32")
    assert fingerprint(np.asfortranarray(array)).matches(expected, tolerance)
    for position, error in [((0, 0, 0), 1), ((69, 49, 29), 1), ((31, 7, 2), np.nan)]:
        spoilt = array.copy()
        spoilt[position] += error
        assert not fingerprint(spoilt).matches(expected, tolerance)


def test_a_wrong_result_gets_no_time():
    with Workers() as workers:
        judge = Judge(workers, fingerprint(np.ones(3)), 1e-6, budget=0)
        judge.enter("einjit", functools.partial(functools.partial, np.zeros, 3))
    assert judge.race.failures == {"einjit": WRONG}
    assert judge.race.seconds == {}


def test_a_worker_is_replaced_after_a_crash_and_cut_off_when_late():
    with Workers(threads=1) as workers:
        with pytest.raises(WorkerError, match="crashed"):
            workers.run("peer", os._exit, 1)
        assert workers.run("peer", os.getenv, "OMP_NUM_THREADS") == "1"
    with Workers(timeout=0.05) as workers, pytest.raises(WorkerError, match="cut off"):
        workers.run("peer", time.sleep, 60)
