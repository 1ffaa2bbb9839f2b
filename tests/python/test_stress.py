"""A short run of the stress command, and proof that it notices a wrong answer."""

import numpy as np

import einjit
from tests.stress import check, run
from tests.stress.problems import random_problem


def test_random_problems_agree_with_numpy(capfd):
    assert run.main(["--count", "2000", "--jobs", "2"]) == 0, capfd.readouterr().out
    assert "2,000 problems, 0 failed" in capfd.readouterr().err


def test_one_wrong_element_is_reported(monkeypatch):
    def spoilt_einsum(equation, *operands, **keywords):
        result = np.array(np.einsum(equation, *operands), order="C")
        result.flat[-1] += 1
        return result

    problems = (random_problem(0, index) for index in range(100))
    problem = next(
        p for p in problems if {x.dtype for x in p.operands} == {"float64"} and not p.out
    )
    monkeypatch.setattr(einjit, "einsum", spoilt_einsum)
    assert check.failure_of(problem).startswith("1 of ")
