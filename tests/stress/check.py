"""Runs one problem on einjit and on NumPy."""

import numpy as np

import einjit

from .problems import pool

NAIVE_LIMIT = 100_000
GUARD_ELEMENTS = 64
GUARD_VALUE = 77


def expected_result(problem, operands):
    """NumPy's result in exact arithmetic, rounded once to the result's dtype."""
    dtype = np.result_type(*(layout.dtype for layout in problem.operands))
    wide = dtype if dtype.kind in "biu" else np.complex128 if dtype.kind == "c" else np.float64
    optimize = problem.iterations > NAIVE_LIMIT and dtype.kind != "b"
    result = np.einsum(problem.equation, *(x.astype(wide) for x in operands), optimize=optimize)
    with np.errstate(over="ignore"):
        return np.asarray(result).astype(dtype, copy=False)


def compare(result, expected):
    if result.dtype.name != expected.dtype.name or result.shape != expected.shape:
        return (
            f"gave {result.dtype}{list(result.shape)}, not {expected.dtype}{list(expected.shape)}"
        )
    wrong = result != expected
    if not wrong.any():
        return None
    first = tuple(map(int, np.argwhere(wrong)[0]))
    return (
        f"{wrong.sum()} of {wrong.size} wrong, first {result[first]} for {expected[first]} "
        f"at {first}"
    )


def compare_with_out(problem, operands, expected):
    layout = problem.out._replace(offset=problem.out.offset + GUARD_ELEMENTS)
    buffer = np.full(layout.span() + GUARD_ELEMENTS, GUARD_VALUE).astype(layout.dtype)
    guard = buffer[0]
    out = layout.view(buffer)
    einjit.einsum(problem.equation, *operands, out=out, **problem.keywords)
    failure = compare(out, expected)
    out[...] = guard
    return failure or (None if (buffer == guard).all() else "wrote outside of out")


def failure_of(problem):
    """What einjit gets wrong on this problem, or None."""
    operands = [layout.view(pool(layout.dtype, layout.storage)) for layout in problem.operands]
    expected = expected_result(problem, operands)
    try:
        if problem.out:
            return compare_with_out(problem, operands, expected)
        result = einjit.einsum(problem.equation, *operands, **problem.keywords)
    except Exception as error:
        return " ".join(f"{type(error).__name__}: {error}".split())
    return compare(np.asarray(result), expected)
