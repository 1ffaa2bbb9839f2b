"""einsum's keywords, its errors and its limits."""

import inspect
import pickle

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_allclose, assert_array_equal

import einjit
from einjit import einsum

A = np.arange(6.0).reshape(2, 3)
B = np.arange(12.0).reshape(3, 4)
C = np.arange(8.0).reshape(4, 2)


def test_einsum_is_an_ordinary_function():
    assert inspect.signature(einsum).parameters["gopt_level"].default == 2
    assert pickle.loads(pickle.dumps(einsum)) is einsum


@pytest.mark.parametrize("size", [4, 150])
@pytest.mark.parametrize("target", [np.asarray, np.transpose, np.flipud])
def test_out_may_be_an_operand(size, target):
    a = np.arange(size * size, dtype="float64").reshape(size, size) % 7
    einsum("ij,jk", a, a, out=target(np.empty_like(a)))  # The same layouts, with no overlap.
    expected = a @ a
    assert_array_equal(einsum("ij,jk", a, a, out=target(a)), expected)


def test_transposing_in_place():
    a = np.arange(10000.0).reshape(100, 100)
    expected = a.T.copy()
    assert_array_equal(einsum("ij->ji", a, out=a), expected)


def test_out_that_overlaps_itself_holds_some_of_the_results():
    out = as_strided(np.zeros(2), (2, 4), (8, 0))
    einsum("ij,jk", A, np.ones((3, 4)), out=out)
    assert_array_equal(out, A @ np.ones((3, 4)))


def test_an_extent_of_one_is_repeated_along_out():
    assert_array_equal(einsum("ij,jk", A[:1], B, out=np.empty((2, 4))), [A[0] @ B] * 2)


def test_an_empty_sum_clears_out():
    assert_array_equal(einsum("ij,jk", A[:, :0], B[:0], out=np.full((2, 4), np.nan)), 0)


def test_a_byte_swapped_dtype():
    assert_array_equal(einsum("ij->i", A, dtype=">f8"), A.sum(1).astype(">f8"), strict=True)


@pytest.mark.parametrize("gopt_level", range(-3, 4))
def test_views_write_through(gopt_level):
    a = np.zeros((3, 3))
    einsum("ii->i", a, gopt_level=gopt_level)[:] = 1
    assert_array_equal(a, np.eye(3))


@pytest.mark.parametrize(
    "optimize",
    [
        *(
            True,
            False,
            None,
            np.True_,
            "greedy",
            "optimal",
            "auto",
            ("greedy", 10),
            ["optimal", 1e9],
        ),
        ["einsum_path", (1, 2), (0, 1)],
        ("einsum_path", (0, 1, 2)),
        [(2, 0), [0, 1]],
        [(0,), (0, 1), (0, 1)],
        np.array([[0, 1], [0, 1]]),
    ],
    ids=str,
)
def test_forms_of_optimize(optimize):
    assert_array_equal(einsum("ij,jk,kl", A, B, C, optimize=optimize), A @ B @ C)


def test_a_path_is_followed():
    shapes = (200, 200), (200, 200), (200,)
    chosen = einjit.explain("ij,jk,k", *shapes)
    forced = einjit.explain("ij,jk,k", *shapes, optimize=[(0, 1), (0, 1)])
    assert chosen.flops < 200**3 < forced.flops


def test_a_large_result_keeps_numpys_layout_without_optimize():
    a, b = np.ones((60, 50, 8), order="F"), np.ones((8, 70))
    expected = np.einsum("abk,kc->cab", a, b)
    assert einsum("abk,kc->cab", a, b, optimize=False).strides == expected.strides
    free = einsum("abk,kc->cab", a, b)
    assert free.transpose(np.argsort(free.strides)).flags.f_contiguous


def test_memory_limit_is_met():
    equation, edges = "ab,ac,ad,bc,bd,cd->", [np.full((60, 60), 0.5)] * 6
    limit = einjit.explain(equation, *edges).peak_bytes // 2
    assert einjit.explain(equation, *edges, memory_limit=limit).peak_bytes <= limit
    assert einsum(equation, *edges, memory_limit=float(limit)) == 60**4 / 64


@pytest.mark.parametrize(
    ("equation", "dtype", "limit"),
    [
        ("ij,jk->ik", "f4", 0),
        ("ij->", "f4", 0),
        ("ij,jk->ik", "f2", 1000),
        ("ij,ji,ij->", ">u2", 4000),
        ("ij,jk,kl->il", "f8", 4000),
    ],
)
def test_a_tiny_memory_limit_is_met(equation, dtype, limit):
    operands = [np.random.default_rng(0).integers(0, 2, (150, 150)).astype(dtype)]
    operands *= equation.count(",") + 1
    assert einjit.explain(equation, *operands, memory_limit=limit).peak_bytes <= limit
    expected = np.einsum(equation, *operands, optimize=True)
    assert_array_equal(einsum(equation, *operands, memory_limit=limit), expected)


def test_memory_limit_counts_the_temporary_for_an_overlapping_out():
    x = np.random.default_rng(0).integers(0, 3, (150, 150)).astype(float)
    before, limit = x.copy(), x.nbytes + 40_000
    with pytest.raises(MemoryError, match=f"overlap.*{x.nbytes} bytes"):
        einsum("ij,jk,kl", x, x, x, out=x, memory_limit=x.nbytes - 1)
    assert_array_equal(x, before)
    plan = einjit.explain("ij,jk,kl", x, x, x, out=x, memory_limit=limit)
    assert x.nbytes <= plan.peak_bytes <= limit
    einsum("ij,jk,kl", x, x, x, out=x, memory_limit=limit)
    assert_array_equal(x, before @ before @ before)


def test_dropping_imaginary_parts_warns_on_every_call():
    shared = np.zeros((2, 4), complex)
    shared[:, :3] = A + 1j
    for a, keywords in [
        (A + 1j, {"dtype": float}),
        (A + 1j, {"dtype": float}),
        (A + 1j, {"out": np.zeros((2, 4))}),
        (shared[:, :3], {"out": shared.real}),
    ]:
        with pytest.warns(np.exceptions.ComplexWarning) as caught:
            assert_array_equal(einsum("ij,jk", a, B, casting="unsafe", **keywords), A @ B)
        assert len(caught) == 1


def test_einsum_path_returns_an_explicit_path_as_written():
    path = ["einsum_path", (2, 1), (1, 0)]
    assert einjit.einsum_path("ij,jk,kl", A, B, C, optimize=path)[0] == path


def test_transpose_keeps_a_subclass():
    masked = np.ma.array(A, mask=A > 3)
    assert_array_equal(einjit.transpose(masked).mask, masked.mask.T)


@pytest.mark.parametrize("labels", [(52, 1000, 7), (2**62, 2**70, 0), np.array([9, 99, 3])])
def test_any_integer_is_a_label(labels):
    i, j, k = labels
    assert_array_equal(einsum(A, [i, j], B, [j, k]), (A @ B).T)


def test_other_spellings():
    assert_array_equal(einsum("α中, 中😀 -> α😀", A, B), A @ B)
    assert_array_equal(einsum(b"ij,jk", A, B), A @ B)
    assert_array_equal(einsum(np.str_("ij,jk"), A, B), A @ B)


@pytest.mark.parametrize(
    ("args", "keywords", "error", "message"),
    [
        (("xy,yz", A, C), {}, ValueError, r"(?s)(?=.*'y')(?=.*\b3\b)(?=.*\b4\b)(?=.*operand)"),
        ((A, [7, 80], C, [80, 9]), {}, ValueError, "80"),
        (("ij,jk→ik", A, B), {}, ValueError, "->"),
        (("…j,jk", A, B), {}, ValueError, r"\.\.\."),
        (("..j,jk", A, B), {}, ValueError, r"\.\.\."),
        (("ij jk->ik", A, B), {}, ValueError, "comma.*'ij,jk->ik'"),
        (("ij,jkkl", A, B, C), {}, ValueError, "comma.*'ij,jk,kl'"),
        (("ijk", A, B), {}, ValueError, r"comma missing\?$"),
        (("ij,j$", A, B), {}, ValueError, r"(?s)'\$'.*\^"),
        (("ij,jk", [A, B]), {}, ValueError, r"one list.*\*operands"),
        (("ij,jk", A), {}, ValueError, "2 operands, but 1 was given$"),
        (("ijk,jk", A, B), {}, ValueError, "operand 0"),
        ((A, [0, -1], B, [-1, 2]), {}, ValueError, "negative"),
        ((A, [..., ...], B, [1, 2]), {}, ValueError, "ellipsis"),
        ((A, [0, 1], B, [1, 2], [0, 0]), {}, ValueError, "repeated"),
        ((A, [0, 1], B, [1, 2], [0, 5]), {}, ValueError, "5"),
        ((A, [0, 1.0], B, [1, 2]), {}, TypeError, "integer"),
        ((A, [0, True], B, [1, 2]), {}, TypeError, "bool"),
        ((A, B), {}, TypeError, "sublist"),
        ((A, 3), {}, TypeError, "sublist"),
        (("ij,jk->ki", A, B), {}, ValueError, r"out has shape \(2, 4\).*\(4, 2\)"),
        (("ij,jk->i", A, B), {}, ValueError, "out has shape"),
        (("ij,jk", A, B * 1j), {}, TypeError, "complex128 to float64.*'safe'"),
        (("ij,jk", A, B), {"dtype": "float32"}, TypeError, "operand 0 from float64 to float32"),
        (("ij,jk", A, B), {"dtype": "nonsense"}, TypeError, "nonsense"),
        (("ij,jk", A, B), {"order": "Z"}, ValueError, "order"),
        (("ij,jk", A, B), {"casting": "Z"}, ValueError, "casting"),
        (("ij,jk", A, B), {"precision": "high"}, ValueError, "'highest'"),
        (("ij,jk", A, B), {"gopt_level": 4}, ValueError, "gopt_level"),
        (("ij,jk", A, B), {"gopt_level": "2"}, TypeError, "gopt_level"),
        (("ij,jk", A, B), {"memory_limit": -1}, ValueError, "memory_limit"),
        (("ij,jk", A, B), {"memory_limit": "1G"}, TypeError, "memory_limit"),
        (("ij,jk", A, B), {"optimise": True}, TypeError, "optimise"),
        (("ij,jk", A, B), {"optimize": 3}, TypeError, "optimize"),
        (("ij,jk", A, B), {"optimize": []}, TypeError, "no steps"),
        (("ij,jk,", A, B, 1), {"optimize": "optimall"}, KeyError, "optimall"),
        (("ij,jk,", A, B, 1), {"optimize": "best"}, KeyError, "best"),
        (("ij,jk,", A, B, 1), {"optimize": [(0, 1)]}, RuntimeError, "leaves 2"),
        (("ij,jk", A, B), {"optimize": [(0, 2)]}, IndexError, "position 2"),
        (("ij,jk", A, B), {"optimize": [(1, 1)]}, ValueError, "distinct"),
    ],
)
def test_a_bad_call_is_explained_and_leaves_out_alone(args, keywords, error, message):
    out = np.full((2, 4), 7.0)
    with pytest.raises(error, match=message):
        einsum(*args, out=out, **keywords)
    assert_array_equal(out, 7)


def test_out_must_be_a_writable_array():
    with pytest.raises(TypeError, match="out must be"):
        einsum("ij->i", A, out=[0, 0])
    out = np.zeros(2)
    einsum("ij->i", A, out=out)
    out.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        einsum("ij->i", A, out=out)


def test_impossible_sizes_are_refused_at_once():
    long = np.broadcast_to(1.0, 1 << 25)
    with pytest.raises(MemoryError, match="PiB"):
        einsum("i,j", long, long)
    with pytest.raises(ValueError, match="64 bits"):
        einsum("i,j,k", long, long, long)
    with pytest.raises(ValueError, match="limit"):
        einsum(*[x for label in range(65) for x in (np.ones(1), [label])])
    with pytest.raises(ValueError, match="at most 100000 operands"):
        einsum("," * 100_000, *[np.ones(())] * 100_001)


def test_ten_thousand_operands():
    angle = 1e-4
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    result = einsum(*[x for link in range(10_000) for x in (turn, [link, link + 1])])
    assert_allclose(result[:, 0], [np.cos(1), np.sin(1)], rtol=1e-10)


@pytest.mark.skipif(np.__version__ < "2", reason="NumPy 1 has at most 32 axes")
def test_rank_64():
    a = np.arange(16.0).reshape((2,) * 4 + (1,) * 60)
    assert_array_equal(einsum(a, range(64), a, range(64), range(64)[::-1]), (a * a).T)
