"""Arrays as people have them, and the accuracy of long sums."""

import array
import fractions
import gc
import sys

import ml_dtypes
import numpy as np
import pytest
from einsum_testing import assert_right, random_values
from numpy.testing import assert_array_equal

import einjit
from einjit import einsum

MATRIX = np.arange(6.0).reshape(2, 3)


class OnlyDLPack:
    def __init__(self, values):
        self.values = values

    def __dlpack__(self, **keywords):
        return self.values.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return self.values.__dlpack_device__()


class Subclass(np.ndarray):
    pass


class Overriding:
    def __array_function__(self, function, types, args, keywords):
        return function, args, keywords


class OverridingSubclass(Overriding, np.ndarray):
    pass


@pytest.mark.parametrize(
    "wrap",
    [np.ndarray.tolist, memoryview, OnlyDLPack, np.ma.array, lambda x: x.view(Subclass)],
)
def test_array_likes_give_plain_arrays(wrap):
    for result in (
        einsum("ij,kj", wrap(MATRIX), MATRIX),
        einsum(wrap(MATRIX), [0, 1], MATRIX, [2, 1]),
    ):
        assert type(result) is np.ndarray
        assert_array_equal(result, MATRIX @ MATRIX.T, strict=True)


@pytest.mark.parametrize("scalar", [True, 2, 2.5, 1j, np.float32(3), np.int8(3), 2**63, 2**70])
def test_scalars_promote_as_arrays(scalar):
    vector = np.arange(3, dtype="float32")
    expected = np.einsum("i,->i", vector, np.asarray(scalar))
    result = einsum("i,->i", vector, scalar)
    assert_array_equal(result, expected)
    assert result.dtype == np.result_type(vector.dtype, np.asarray(scalar).dtype)


def test_a_buffer_keeps_its_dtype():
    result = einsum("i,i", array.array("h", [1, 2]), array.array("h", [3, 4]))
    assert (type(result), result) == (np.int16, 11)


@pytest.mark.parametrize("operand", [Overriding(), MATRIX.view(OverridingSubclass)])
def test_other_array_functions_get_the_call(operand):
    function, args, keywords = einsum("ij,kj", MATRIX, operand, optimize="greedy", gopt_level=1)
    assert function is np.einsum
    assert args[2] is operand
    assert keywords == {"optimize": "greedy"}


def test_read_only_memory_map(tmp_path):
    MATRIX.tofile(tmp_path / "matrix")
    mapped = np.memmap(tmp_path / "matrix", "float64", "r", shape=(2, 3))
    assert_array_equal(einsum("ij,kj", mapped, mapped), MATRIX @ MATRIX.T)
    assert not einsum("ij->ji", mapped).flags.writeable


def test_promotion_is_over_all_operands_at_once():
    operands = [np.ones(2, dtype) for dtype in ("int8", "uint8", "float16")]
    assert einsum("i,i,i", *operands).dtype == np.einsum("i,i,i", *operands).dtype == "float16"


@pytest.mark.parametrize(
    ("other", "promoted"),
    [
        ("bfloat16", "bfloat16"),
        ("int8", "bfloat16"),
        ("float16", "float32"),
        ("float64", "float64"),
    ],
)
def test_bfloat16(other, promoted):
    rng = np.random.default_rng(0)
    a, b = random_values(rng, (5, 300), ml_dtypes.bfloat16), random_values(rng, (300, 7), other)
    result = einsum("ij,jk", a, b)
    assert result.dtype == promoted
    assert_right(result, "ij,jk", [a, b])
    assert type(einsum("j,j", a[0], b[:, 0])) is result.dtype.type


def test_objects_and_long_doubles_go_to_numpy():
    third = np.full((2, 2), fractions.Fraction(1, 3))
    assert einsum("αβ,βγ,γα->", third, third, third) == fractions.Fraction(8, 27)
    assert einsum("...i->i", third).tolist() == [fractions.Fraction(2, 3)] * 2
    tiny = np.finfo(np.longdouble).eps
    assert einsum("i,i", np.array([1, tiny]), np.ones(2)) == 1 + tiny
    assert einsum("ij->", MATRIX, dtype=np.longdouble).dtype == np.longdouble


@pytest.mark.parametrize("optimize", [True, False])
def test_a_long_chain_of_objects_is_contracted_in_pairs(optimize):
    step = np.array([[1, 1], [1, 0]], object)
    args = [x for link in range(100) for x in (step, [link, link + 1])]
    assert einsum(*args, optimize=optimize)[0, 1] == 354224848179261915075


@pytest.mark.parametrize("values", [["a", "b"], [b"a", b"b"], np.zeros(2, "datetime64[s]")])
def test_text_and_dates_are_refused(values):
    with pytest.raises(TypeError, match="operand 0 has dtype"):
        einsum("i,i", values, values)


@pytest.mark.parametrize(
    ("equation", "shape"), [("i->", (10**8,)), ("ij->j", (10**8, 2)), ("ij->", (10**4, 10**4))]
)
def test_a_hundred_million_ones(equation, shape):
    assert np.all(einsum(equation, np.broadcast_to(np.float32(1), shape)) == 1e8)


@pytest.mark.parametrize("equation", ["ij,ij->", "ij,ij->j", "ij,ik->jk"])
def test_long_sums_of_products_are_blocked(equation):
    tenths = np.full((1 << 21, 3), 0.1, "float32")
    terms = tenths.size if equation.endswith(">") else len(tenths)
    np.testing.assert_allclose(einsum(equation, tenths, tenths), terms * 0.01, rtol=1e-5)


def test_highest_precision_rounds_once():
    rng = np.random.default_rng(0)
    a, b, c = (random_values(rng, (40, 40), "float32") for _ in range(3))
    exact = a.astype("float64") @ b.astype("float64") @ c.astype("float64")
    assert_array_equal(einsum("ij,jk,kl", a, b, c, precision="highest"), exact.astype("float32"))


@pytest.mark.parametrize("size", [3, 70])
def test_only_values_that_are_read_matter(size):
    a = np.where(np.eye(size), 2.0, np.nan)
    assert_array_equal(einsum("ii,ij->j", a, np.ones((size, size))), 2 * size)
    b = np.ones((size, size))
    b[0, 0], b[1, 1] = np.inf, np.nan
    assert_array_equal(einsum("ij,jk", b, np.eye(size)), np.einsum("ij,jk", b, np.eye(size)))


def test_more_elements_than_32_bits_count():
    ones = np.broadcast_to(np.ones(1 << 16, "float64"), ((1 << 15) + 1, 1 << 16))
    assert einsum("ij->", ones) == ones.size > 2**31


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8"])
def test_offsets_beyond_32_bits(dtype, tmp_path):
    mapped = np.memmap(tmp_path / "sparse", dtype, "w+", shape=(9, 1 << 29))
    a, out = mapped[:, :20], mapped[:, -9:]
    a[...] = random_values(np.random.default_rng(0), a.shape, dtype)
    assert_right(einsum("ij,kj->ik", a, a[::-1], out=out), "ij,kj->ik", [a, a[::-1]])
    assert_right(einsum("ij->j", a), "ij->j", [a])


def test_a_large_result_is_an_ordinary_array():
    result = einsum("i,j", np.arange(300.0), np.ones(300))
    assert result.flags.owndata and result.flags.writeable and result.base is None
    result.resize(400, 300, refcheck=False)
    einjit.cache_clear()
    assert_array_equal(result[:, 7], [*range(300), *[0] * 100])


def test_calls_leak_no_references():
    a, out, dtype = np.ones((3, 3), ">f4"), np.ones(3), np.dtype("float64")
    path = [(0, 1)]

    def calls():
        einsum("ii->i", a)
        einsum("ij,ij", a, a, dtype=dtype, optimize=path)
        einsum(a, [0, 1], 2.0, [], [0], out=out)
        einsum("ij,j", a, out, out=out)
        with pytest.raises(TypeError):
            einsum("ij,j", a, out, dtype="int8")
        einjit.cache_clear()
        gc.collect(0)

    calls()
    gc.collect()
    before = [sys.getrefcount(x) for x in (a, a.dtype, out, dtype, path)]
    for _ in range(20):
        calls()
    assert [sys.getrefcount(x) for x in (a, a.dtype, out, dtype, path)] == before
