"""The bounds on rounding that the manual states."""

import json
import os
import pathlib
import subprocess
import sys

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import einjit
from einjit import subgraph_fn
from einjit._trace.rules import formulas


@pytest.fixture(scope="module", params=["avx512", "avx2", "portable"])
def measured(request):
    program = pathlib.Path(__file__).with_name("rounding_errors.py")
    environment = {**os.environ, "EINJIT_ISA": request.param}
    return json.loads(subprocess.check_output([sys.executable, program], env=environment))


def test_functions_and_slopes_are_within_their_bounds(measured):
    def bound(case):
        is_doubled = "complex" in case or "gelu" in case or "ndtr" in case
        return (4 if case.endswith("value") else 8) * (2 if is_doubled else 1)

    errors = measured["ulps"]
    assert {case: error for case, error in errors.items() if error[0] > bound(case)} == {}
    assert {"cosh float32 reverse slope 0", "log10 complex128 value"} <= set(errors)


def test_results_that_a_float_can_hold_are_exact(measured):
    assert measured["inexact"] == {}


def test_long_sums_do_not_round_like_one_accumulator(measured):
    assert {case: error for case, error in measured["sums"].items() if error > 1e-5} == {}
    assert measured["sums"]["scaled float32 (10000,) C None"] < 3e-6


@pytest.mark.parametrize("name", formulas.COMPARISONS)
@pytest.mark.parametrize("options", [{"interpret": True}, {"gopt_level": 0}, {"gopt_level": 2}])
def test_signed_and_unsigned_integers_compare_exactly(name, options):
    compare, mode = getattr(np, name), formulas.COMPARISONS[name]
    signed = np.array([[-(2**63)], [-1], [0], [2**53], [2**53 + 1], [2**63 - 1]])
    unsigned = np.array([0, 2**53, 2**53 + 1, 2**63 - 1, 2**63, 2**64 - 1], "uint64")
    graph = subgraph_fn("Compare", "int64", "cpu", 2, **options)(
        lambda inputs, f, c: ((f(mode, *inputs),), (False,))
    )
    for x, y in (signed, unsigned), (unsigned, signed), (signed.astype("int32"), unsigned):
        expected = compare(x.astype(object), y.astype(object))
        assert_array_equal(*graph(x, y), expected, strict=True)
        assert_array_equal(einjit.jit(lambda x, y: compare(x, y))(x, y), expected, strict=True)
    assert_array_equal(
        einjit.jit(lambda x: compare(x, unsigned[4]))(signed), compare(signed, 2**63)
    )


def slopes(function, x):
    forward = [einjit.jvp(function, (x,), (unit,))[1] for unit in np.eye(len(x), dtype=x.dtype)]
    return np.array([forward, einjit.grad(function)(x)])


@pytest.mark.parametrize("order", [None, 1, 2, 3, 0.5, -1, np.inf])
def test_a_norm_is_flat_at_zero(order):
    assert_array_equal(slopes(lambda x: np.linalg.norm(x, order), np.zeros(3)), 0)
    x = np.array([0, -3.0, 0])
    assert_allclose(slopes(lambda x: np.linalg.norm(x, order), x), [[0, -(order != -1), 0]] * 2)


def test_other_lengths_are_flat_at_zero():
    x = np.array([0, 0, 3, 4.0])
    for length in (
        lambda rows: np.linalg.norm(rows, axis=1),
        lambda rows: np.linalg.norm(rows * 1j, axis=1),
        lambda rows: np.hypot(*rows.T),
    ):
        found = slopes(lambda x, length=length: length(x.reshape(2, 2)).sum(), x)
        assert_allclose(found, [[0, 0, 0.6, 0.8]] * 2)
    assert_array_equal(slopes(np.std, np.ones(3)), 0)


def test_slopes_where_a_composition_would_lose_them():
    assert_allclose(einjit.grad(lambda x: scipy.special.xlogy(x, 7.0))(0.0), np.log(7))
    assert einjit.grad(np.cosh)(np.float32(1e-8)) == np.float32(1e-8)
    assert einjit.grad(einjit.grad(einjit.grad(np.tanh)))(0.0) == -2


@pytest.mark.parametrize("exponent", [-2.3, -1, -0.5, 0.1, 1 / 3, 0.5, 1.5, 2, 3, 4, 7])
def test_constant_powers_and_their_slopes(exponent):
    x = np.geomspace(
        *2.0 ** (np.array([-100, 100]) / max(abs(exponent), abs(exponent - 1), 1)),
        999,
        dtype="float32",
    )
    wide, power, eps = x.astype("float64"), float(np.float32(exponent)), np.finfo("float32").eps
    assert_allclose(einjit.jit(lambda x: x**exponent)(x), wide**power, 2 * eps)
    assert_allclose(
        einjit.grad(lambda x: (x**exponent).sum())(x), power * wide ** (power - 1), 4 * eps
    )
