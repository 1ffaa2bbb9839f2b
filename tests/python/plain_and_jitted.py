"""Runs a function as it is and under jit, each on arguments of its own, and compares all."""

import numpy as np

import einjit
from einjit._trace import tree


def function_of(parameters, body, **namespace):
    """`body` has a statement between each two semicolons."""
    exec(f"def f({parameters}): {body}", namespace := {"np": np, "einjit": einjit, **namespace})
    return namespace["f"]


def _opens(value):
    is_tests_own = type(value).__module__.startswith("test_") and not hasattr(value, "__array__")
    return tree.is_container(value) or is_tests_own


def assert_same(actual, expected, tolerance=1e-12):
    """The same containers, shared in the same way, with the same types, shapes and values."""
    (ours, structure), (theirs, wanted) = (tree.flatten(x, {}, _opens) for x in (actual, expected))
    assert structure == wanted
    for place, (a, b) in enumerate(zip(ours, theirs, strict=True)):
        assert type(a) is type(b), place
        if hasattr(b, "dtype"):
            assert (a.dtype, a.shape) == (b.dtype, b.shape), place
            rtol = max(tolerance, 2e-5 * (b.dtype in ("float32", "complex64")))
            np.testing.assert_allclose(a, b, rtol=rtol, atol=rtol, err_msg=f"leaf {place}")
        else:
            assert a == b, place


def assert_acts_alike(function, *makers, calls=2):
    """Each maker gives arguments. One jitted function serves them all, several times over."""
    jitted = einjit.jit(function)
    for make in makers:
        ours, theirs = make(), make()
        for _ in range(calls):
            assert_same(jitted(*ours), function(*theirs))
            assert_same(ours, theirs)
