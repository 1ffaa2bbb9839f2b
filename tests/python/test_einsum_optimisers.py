"""einsum follows the path that another package's optimiser object finds."""

import cotengra
import numpy as np
import opt_einsum
import pytest
import torch

import einjit

EQUATION = "ab,bc,cd,...d->a..."
OPERANDS = [np.random.default_rng(0).random(x) for x in ((3, 4), (4, 5), (5, 6), (2, 6))]


class FromTheRight(opt_einsum.paths.PathOptimizer):
    calls = 0

    def __call__(self, inputs, output, size_dict, memory_limit=None):
        self.calls += 1
        assert sorted(size_dict[label] for label in output) == [2, 3]
        return [(n - 1, n) for n in range(len(inputs) - 1, 0, -1)]


@pytest.mark.parametrize(
    "make",
    [
        opt_einsum.DynamicProgramming,
        opt_einsum.BranchBound,
        lambda: opt_einsum.RandomGreedy(max_repeats=4),
        cotengra.GreedyOptimizer,
        lambda: cotengra.HyperOptimizer(["greedy"], max_repeats=4, parallel=False, optlib="random"),
    ],
)
def test_an_optimiser_gives_the_result(make):
    expected = np.einsum(EQUATION, *OPERANDS)
    np.testing.assert_allclose(einjit.einsum(EQUATION, *OPERANDS, optimize=make()), expected)
    tensors = map(torch.from_numpy, OPERANDS)
    np.testing.assert_allclose(einjit.einsum(EQUATION, *tensors, optimize=make()), expected)


def test_it_is_asked_once_and_its_path_is_followed():
    optimiser, path = FromTheRight(), [(2, 3), (1, 2), (0, 1)]
    einjit.einsum(EQUATION, *OPERANDS, optimize=optimiser)
    assert optimiser.calls == 1
    assert einjit.einsum_path(EQUATION, *OPERANDS, optimize=optimiser)[0][1:] == path
    shapes = [x.shape for x in OPERANDS]
    plans = [str(einjit.explain(EQUATION, *shapes, optimize=x)) for x in (optimiser, path)]
    assert plans[0] == plans[1]


def test_a_bad_path_is_refused():
    with pytest.raises(IndexError, match="position 9"):
        einjit.einsum(EQUATION, *OPERANDS, optimize=lambda *_: [(0, 9)])
