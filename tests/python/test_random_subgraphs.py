"""Random subgraphs and every pointwise mode, against NumPy, at each level and on each back end."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from einjit import ops, subgraph_fn
from tests.python.random_subgraphs import DTYPES, POINTWISE, RandomSubgraph, arity

GRAPHS = int(os.environ.get("EINJIT_TEST_GRAPHS", "120"))
WAYS = {"interpreted": {"interpret": True}} | {f"level{n}": {"gopt_level": n} for n in range(3)}
each_way = pytest.mark.parametrize("options", WAYS.values(), ids=WAYS)


def check_graphs(seeds, smooth, **options):
    for seed in seeds:
        try:
            RandomSubgraph(seed, smooth).check(**options)
        except Exception as error:
            raise AssertionError(f"seed {seed}, smooth={smooth}, {options}") from error


def pointwise(mode, **options):
    @subgraph_fn(mode, "float32", "cpu", arity(mode), **options)
    def body(inputs, f, c):
        return (f(mode, *inputs),), (True,)

    return body


def check_special_values(mode, dtype, **options):
    tiny = np.finfo(dtype).smallest_subnormal
    values = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 8 * tiny, np.inf, -np.inf, np.nan]
    inputs = np.array(list(itertools.product(values, repeat=arity(mode))), dtype).T.copy()
    if mode.startswith("fma"):
        inputs[inputs == 8 * tiny] = 2  # A fused multiply-add rounds subnormals only once.
    with np.errstate(all="ignore"):
        expected = POINTWISE[mode](*inputs)
    (actual,) = pointwise(mode, **options)(*inputs)
    tolerance = 5 * np.finfo(dtype).eps
    np.testing.assert_allclose(actual, expected, tolerance, tiny, err_msg=mode, strict=True)
    if mode in ("max", "min", "relu"):
        first, second = inputs if mode != "relu" else (inputs[0], np.zeros_like(actual))
        ties = first == second
        np.testing.assert_array_equal(np.signbit(actual[ties]), np.signbit(second[ties]), mode)


@each_way
@pytest.mark.parametrize("smooth", [False, True], ids=["exact", "smooth"])
def test_random_graphs_agree_with_numpy(smooth, options):
    check_graphs(range(GRAPHS), smooth, **options)


@pytest.mark.parametrize("level", [3, -1, -2])
def test_tuned_and_checked_levels(level, tmp_path, monkeypatch):
    monkeypatch.setenv("EINJIT_CACHE_DIR", str(tmp_path))
    check_graphs(range(10), smooth=True, gopt_level=level)


@pytest.mark.parametrize("way", ["interpreted", "level2"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_modes_on_zeros_infinities_and_nan(dtype, way):
    for mode in POINTWISE:
        check_special_values(mode, dtype, **WAYS[way])


@pytest.mark.parametrize("way", ["interpreted", "level2"])
@pytest.mark.parametrize("mode", ["+", "*", "/", "max", "<"])
def test_every_pair_of_dtypes_promotes_as_in_numpy(mode, way):
    subgraph = pointwise(mode, **WAYS[way])
    for left, right in itertools.product(DTYPES, repeat=2):
        a, b = np.arange(11).astype(left), (2 ** (np.arange(11) % 3)).astype(right)
        np.testing.assert_array_equal(subgraph(a, b)[0], POINTWISE[mode](a, b), strict=True)


@pytest.mark.parametrize("dtype", [*DTYPES, ml_dtypes.bfloat16])
def test_every_mode_of_every_dtype_agrees_with_the_interpreter(dtype):
    parts = np.random.default_rng(0).integers(-9, 10, (2, 4, 37))
    inputs = (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)
    for mode in POINTWISE:
        arrays, compiled = inputs[: arity(mode)], pointwise(mode)
        try:
            (expected,) = pointwise(mode, interpret=True)(*arrays)
        except TypeError:
            with pytest.raises(TypeError, match="not defined"):
                compiled(*arrays)
            continue
        (actual,) = compiled(*arrays)
        assert actual.dtype == expected.dtype
        if actual.dtype.kind in "biu":
            np.testing.assert_array_equal(actual, expected, mode)
        else:
            tolerance = 4 * float(ml_dtypes.finfo(actual.dtype).eps)
            wide = (x.astype("complex128") for x in (actual, expected))
            np.testing.assert_allclose(*wide, tolerance, err_msg=mode)


@each_way
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_types_are_rounded_only_by_casts_and_outputs(dtype, options):
    @subgraph_fn("Halves", dtype, "cpu", 1, **options)
    def body(inputs, f, c):
        shifted = f("+", inputs[0], c(4096))
        rounded = f(ops.TypeCvt(dtype), shifted)
        total = f(ops.Reduce("sum", 0), inputs[0])
        return (f("-", shifted, c(4096)), f("-", rounded, c(4096)), total), (True,) * 3

    kept, lost, total = body(np.ones(8192, dtype))
    assert {kept.dtype, lost.dtype, total.dtype} == {np.dtype(dtype)}
    assert (kept == 1).all() and (lost == 0).all() and total[0] == 8192


@each_way
@pytest.mark.parametrize("mode", ["sum", "max", "min", "mean", "product"])
def test_folds_propagate_nan_and_infinity(mode, options):
    x = np.ones((37, 41), "float32")
    x[3, 40], x[36, 0], x[20, 17], x[20, 18] = np.nan, np.inf, np.inf, -np.inf

    @subgraph_fn("Folds", "float32", "cpu", 1, **options)
    def body(inputs, f, c):
        return [f(ops.Reduce(mode, axis), *inputs) for axis in (0, 1)], (True, True)

    with np.errstate(invalid="ignore"):
        for axis, actual in enumerate(body(x)):
            expected = getattr(np, mode.replace("product", "prod"))(x, axis, keepdims=True)
            np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize(
    "setting",
    ["BACKEND=portable", "BACKEND=onednn", "BACKEND=xbyak", "ISA=portable", "NUM_THREADS=3"],
)
def test_each_back_end(setting):
    name, value = setting.split("=")
    run = subprocess.run(
        [sys.executable, "-m", "tests.python.test_random_subgraphs"],
        env={**os.environ, f"EINJIT_{name}": value},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert run.returncode == 0, run.stderr


if __name__ == "__main__":
    for smooth in (False, True):
        check_graphs(range(GRAPHS, GRAPHS + GRAPHS // 2), smooth, gopt_level=2)
    for mode, dtype in itertools.product(POINTWISE, ["float32", "float64"]):
        check_special_values(mode, dtype, gopt_level=2)
