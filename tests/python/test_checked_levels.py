"""The negative levels must not raise for what is only rounding."""

import numpy as np
import pytest

import einjit

pytestmark = pytest.mark.parametrize("level", [-1, -2])

RNG = np.random.default_rng(0)
MATRIX = 100 * RNG.standard_normal((60, 60), "float32")
SENSITIVE = {
    "associativity": (lambda a: (a @ a) @ a - a @ (a @ a), MATRIX),
    "variance": (lambda a: (a * a).mean(0) - a.mean(0) ** 2, MATRIX / 1e4 + 1e4),
    "two sums": (lambda a: a.sum(0).sum() - a.sum(1).sum(), np.abs(MATRIX)),
    "close comparison": (lambda a, b: a @ a > b, MATRIX, MATRIX @ MATRIX),
    "narrow inside": (lambda a: a.astype("f4").sum(0).astype("f8"), MATRIX.astype("f8")),
    "subnormal": (lambda a: a @ a, MATRIX * 1e-24),
}


@pytest.mark.parametrize("name", SENSITIVE)
def test_results_that_rounding_moves_far(name, level):
    function, *arrays = SENSITIVE[name]
    np.testing.assert_array_equal(
        einjit.jit(function, gopt_level=level)(*arrays),
        einjit.jit(function, gopt_level=-level)(*arrays),
    )


def test_a_long_sum_that_cancels(level):
    half = RNG.random(200_000, "float32")
    terms = np.concatenate([half, -RNG.permutation(half)])
    assert abs(einjit.einsum("i,i->", terms, np.ones_like(terms), gopt_level=level)) < 1


def test_an_empty_sum_beside_an_infinity(level):
    result = einjit.einsum("i,j->j", np.ones(0), [np.inf, 1], gopt_level=level)
    np.testing.assert_array_equal(result, [0, 0])
