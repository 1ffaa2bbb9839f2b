"""Over equations, dtypes, layouts and keywords, einsum does what NumPy's does."""

import warnings

import numpy as np
import pytest
from einsum_testing import LAYOUTS, assert_right, in_layout, memory_order, random_values
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import einjit

seeded = settings(
    max_examples=250,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
dtypes = st.sampled_from("?bhilqBHILefdFD").map(np.dtype)
layouts = st.sampled_from(LAYOUTS)


@st.composite
def problems(draw, operand_dtypes=dtypes):
    rng = np.random.default_rng(draw(st.integers(0, 100)))
    extents = {label: draw(st.sampled_from([2, 3, 5, 1, 0, 9])) for label in "abCd"}
    batch = draw(st.lists(st.integers(1, 3), max_size=2))
    terms, operands = [], []
    for _ in range(draw(st.integers(1, 4))):
        term = draw(st.lists(st.sampled_from("abCd"), max_size=3))
        stretched = draw(st.sampled_from([None, None, *"abCd"]))
        shape = [1 if label == stretched else extents[label] for label in term]
        if draw(st.booleans()):
            place = draw(st.integers(0, len(term)))
            term.insert(place, "...")
            shape[place:place] = batch[draw(st.integers(0, len(batch))) :]
        terms.append("".join(term))
        operands.append(
            in_layout(random_values(rng, shape, draw(operand_dtypes)), draw(layouts), rng)
        )
    equation = ",".join(terms)
    if draw(st.integers(0, 4)):
        output = [x for x in draw(st.permutations("abCd")) if x in equation and draw(st.booleans())]
        output.insert(draw(st.integers(0, len(output))), "...")
        equation += "->" + "".join(output)
    return equation, operands


@seeded
@given(
    problems(),
    st.sampled_from("KCFA"),
    st.sampled_from([True, False, "greedy", "optimal"]),
    st.sampled_from([2, 1, 0]),
    st.sampled_from(["default", "highest"]),
)
def test_values_dtype_and_layout(problem, order, optimize, gopt_level, precision):
    equation, operands = problem
    expected = np.einsum(equation, *operands, order=order)
    result = einjit.einsum(
        equation,
        *operands,
        order=order,
        optimize=optimize,
        gopt_level=gopt_level,
        precision=precision,
    )
    assert (type(result), result.dtype) == (type(expected), expected.dtype)
    if result.nbytes < 65536 or optimize is False:
        assert memory_order(result) == memory_order(expected)
    if np.isfinite(expected).all():
        native = result.dtype.newbyteorder("=")
        assert_right(result.astype(native), equation, operands)


@seeded
@given(
    problems(),
    st.none() | dtypes,
    st.none() | dtypes,
    layouts.filter(lambda layout: layout != "broadcast"),
    st.sampled_from(["unsafe", "safe", "same_kind", "equiv", "no"]),
)
def test_dtype_out_and_casting(problem, dtype, out_dtype, out_layout, casting):
    equation, operands = problem
    # Small whole numbers are exact in every dtype, and in any order of summing.
    operands = [
        x if x.dtype.kind == "b" else np.asarray(x.real > 0.5).astype(x.dtype) for x in operands
    ]
    shape = np.shape(np.einsum(equation, *operands))
    rng = np.random.default_rng(0)

    def call(einsum):
        out = None if out_dtype is None else in_layout(np.ones(shape, out_dtype), out_layout, rng)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            result = einsum(equation, *operands, dtype=dtype, out=out, casting=casting)
        assert out is None or result is out
        return result

    try:
        expected = call(np.einsum)
    except TypeError:
        with pytest.raises(TypeError, match="cannot cast"):
            call(einjit.einsum)
    else:
        np.testing.assert_array_equal(call(einjit.einsum), expected, strict=True)


@seeded
@given(problems(st.just(np.dtype("int64"))), st.data())
def test_sublists_and_paths(problem, data):
    equation, operands = problem
    numbers = {"a": 27, "b": 30, "C": 2, "d": 51, "_": ...}
    sublists = [
        [numbers[x] for x in term]
        for term in equation.replace("...", "_").replace("->", ",").split(",")
    ]
    args = [x for pair in zip(operands, sublists, strict=False) for x in pair]
    args += sublists[len(operands) :]
    path, left = [], len(operands)
    while left > 1 or not path:
        step = data.draw(st.sets(st.integers(0, left - 1), min_size=1 if not path else 2))
        path.append(tuple(step))
        left -= len(step) - 1
    np.testing.assert_array_equal(einjit.einsum(*args, optimize=path), np.einsum(*args))
