"""Seeded random equations against NumPy, at each gopt level and on each back end."""

import os
import subprocess
import sys

import numpy as np
import pytest
from einsum_testing import assert_right, random_operands, random_problem

import einjit


def check_random_equations(seed, count, dtype, **keywords):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        equation, shapes = random_problem(rng, most_points=60_000)
        operands = random_operands(rng, shapes, dtype)
        assert_right(einjit.einsum(equation, *operands, **keywords), equation, operands)


@pytest.mark.parametrize("gopt_level", [0, 1, 2, 3, -1, -2, -3])
def test_gopt_levels(gopt_level):
    count = 150 if 0 <= gopt_level <= 2 else 15
    check_random_equations(gopt_level + 3, count, "float64", gopt_level=gopt_level)


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint16", "int32", "int64", "float32", "complex64", "complex128"]
)
def test_dtypes(dtype):
    check_random_equations(list(dtype.encode()), 60, dtype)


@pytest.mark.parametrize(
    "variable",
    ["BACKEND=xbyak", "BACKEND=onednn", "BACKEND=portable", "ISA=avx2", "ISA=portable"],
)
def test_back_ends(variable):
    name, value = variable.split("=")
    environment = {**os.environ, f"EINJIT_{name}": value}
    subprocess.run([sys.executable, __file__], env=environment, check=True, timeout=300)


@pytest.mark.parametrize("order", "KACF")
def test_layout_and_views_are_numpys(order):
    rng = np.random.default_rng(ord(order))
    for _ in range(600 if order == "K" else 150):
        equation, shapes = random_problem(rng, extents=(1, 2, 3, 3))
        operands = random_operands(rng, shapes, "float32")
        result = einjit.einsum(equation, *operands, order=order)
        expected = np.einsum(equation, *operands, order=order)
        assert type(result) is type(expected), equation
        assert result.dtype == expected.dtype, equation
        assert result.strides == expected.strides, equation
        assert np.shares_memory(result, operands[0]) == np.shares_memory(expected, operands[0])


if __name__ == "__main__":
    for dtype in ("float32", "float64"):
        check_random_equations(11, 80, dtype)
