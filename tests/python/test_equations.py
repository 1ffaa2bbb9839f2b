"""normalize, einsum_shape, einsum_graph, einsum_path, tensordot and transpose."""

import numpy as np
import opt_einsum.testing
import pytest
from einsum_testing import assert_right, random_operands, random_problem
from numpy.testing import assert_allclose, assert_array_equal

import einjit
from einjit import ops


@pytest.mark.parametrize(
    ("args", "short", "expected"),
    [
        (("b a c -> a b c",), False, "jik->ijk"),
        (("b a c -> a b c",), True, "jik"),
        (("xy,yz",), False, "ik,kj->ij"),
        (("...a,...a", (3, 2)), False, "ijk,jk->ij"),
    ],
)
def test_normalize(args, short, expected):
    assert einjit.normalize(*args, short=short) == expected


def test_einsum_shape():
    assert einjit.einsum_shape("bij,bjk->bik", ("n", 2, None), (1, 3, None)) == ("n", 2, None)
    assert einjit.einsum_shape("...i,...i", (4, 1, 3), np.array([5, 3])) == (4, 5)
    assert einjit.einsum_shape("ii", (None, 3)) == ()
    with pytest.raises(ValueError, match="'j'"):
        einjit.einsum_shape("ij,jk", ("n", 3), (4, None))
    with pytest.raises(TypeError, match="tuple"):
        einjit.einsum_shape("ij", "nm")
    with pytest.raises(ValueError, match="-1"):
        einjit.einsum_shape("i", (-1,))


def test_spellings_share_a_graph_and_its_plans():
    einjit.cache_clear()
    graph = einjit.einsum_graph("ij,jk")
    assert einjit.einsum_graph("ab, bc -> ac", (2, 2), np.float32, "xpux") is graph
    assert einjit.einsum_graph("...b,bc", (2, 2)) is graph
    assert einjit.einsum_graph("ij,jk", dtype="float64") is not graph
    assert einjit.einsum_graph("ij,jk", gopt_level=0) is not graph
    a = np.ones((3, 3), "float32")
    einjit.einsum("ij,jk", a, a)
    before = einjit.cache_info()
    einjit.einsum("xy,yz->xz", a, a)
    einjit.einsum(a, [0, 1], a, [1, 2])
    after = einjit.cache_info()
    assert (after.graphs, after.plans, after.misses) == (before.graphs, 1, 1)
    assert after.hits == before.hits + 2


@pytest.mark.parametrize("strategy", ["matmul", "multiply"])
def test_one_graph_serves_all_sizes(strategy):
    graph = einjit.einsum_graph("bii,bij,jk->kb", dtype="float64", strategy=strategy)
    kinds = {type(node.op) for node in graph.nodes}
    assert bool(kinds & {ops.BatchedMatrixMul, ops.MatrixMul}) == (strategy == "matmul")
    rng = np.random.default_rng(0)
    for b, i, j, k in (2, 3, 4, 5), (7, 1, 20, 3):
        operands = random_operands(rng, [(b, i, i), (b, i, j), (j, k)], "float64")
        assert_right(*graph(*operands), "bii,bij,jk->kb", operands)


@pytest.mark.parametrize(
    ("args", "keywords", "message"),
    [
        (("...i",), {}, "ndims"),
        (("ij,jk", (2,)), {}, "operand"),
        (("ij", (3,)), {}, "operand 0"),
        (("...", (-1,)), {}, "ndims"),
        (("ij",), {"strategy": "fast"}, "'multiply'"),
        (("ij",), {"device": "gpu0"}, "gpu0"),
    ],
)
def test_bad_graph_arguments(args, keywords, message):
    with pytest.raises(ValueError, match=message):
        einjit.einsum_graph(*args, **keywords)


def test_numpy_follows_our_paths():
    rng = np.random.default_rng(0)
    for _ in range(100):
        equation, shapes = random_problem(rng, extents=(1, 2, 3, 5))
        operands = random_operands(rng, shapes, "int64")
        path, report = einjit.einsum_path(equation, *operands)
        assert path[0] == "einsum_path" and "Optimized FLOP count" in report
        assert_right(np.einsum(equation, *operands, optimize=path), equation, operands)
        assert_right(einjit.einsum(equation, *operands, optimize=path), equation, operands)


def test_einsum_path_options():
    operands = np.ones((50, 50)), np.ones((50, 50)), [1] * 50

    def path(optimize):
        return einjit.einsum_path("ij,jk,k", *operands, optimize=optimize)[0][1:]

    with pytest.raises(TypeError, match="memory_limit"):
        einjit.einsum_path("ij,jk,k", *operands, memory_limit=1)
    assert path(True) == [(1, 2), (0, 1)]
    assert path(False) == path(("greedy", 10)) == [(0, 1, 2)]
    assert path(["einsum_path", (0, 1), (0, 1)]) == [(0, 1), (0, 1)]
    assert (
        "AB,BC,C->A"
        in einjit.einsum_path(operands[0], [0, 1], operands[1], [1, 2], operands[2], [2])[1]
    )


@pytest.mark.parametrize(
    "axes", [0, 1, 2, (2, 0), ([1, 2], [1, 0]), ([-1], [-2]), ([0, 1, 2], [2, 0, 1]), ((), ())]
)
def test_tensordot(axes):
    a, b = np.arange(18).reshape(2, 3, 3), np.arange(18.0).reshape(2, 3, 3).T
    result = einjit.tensordot(a.tolist(), b, axes)
    assert type(result) is np.ndarray and result.flags.c_contiguous
    assert_array_equal(result, np.tensordot(a, b, axes), strict=True)


@pytest.mark.parametrize("axes", [1, (0, 0), ([0, 1], [1]), ([1, 1], [1, 1]), (2, 0), 3])
def test_tensordot_refuses_axes_that_do_not_pair_up(axes):
    with pytest.raises(ValueError, match="axis|axes"):
        einjit.tensordot(np.ones((2, 3)), np.ones((1, 3)), axes)


def test_transpose():
    a = np.ones((2, 3, 4))
    for axes in None, (1, 0, 2), [-1, 0, 1]:
        view = einjit.transpose(a, axes)
        assert view.base is a and view.strides == np.transpose(a, axes).strides
    for axes in (0, 1), (0, 0, 1), (0, 1, 3):
        with pytest.raises(ValueError):
            einjit.transpose(a, axes)


def test_as_opt_einsums_back_end():
    rng = np.random.default_rng(1)
    equation, shapes = opt_einsum.testing.rand_equation(8, 3, n_out=2, seed=1, global_dim=False)
    operands = [rng.random(shape) for shape in shapes]
    einjit.cache_clear()
    result = opt_einsum.contract(equation, *operands, backend="einjit")
    assert einjit.cache_info().misses > 0
    assert_allclose(result, opt_einsum.contract(equation, *operands), rtol=1e-12)


@pytest.mark.parametrize("mark", "\ufeff\u200b\u200d\u200e\u202a\u2060\u2069\xad", ids=ascii)
@pytest.mark.parametrize("text", ["{}ij,jk", "ij,{}jk{}", "{0}i{0}j,jk->ik{0}\r\n"])
def test_invisible_marks_are_blanks(mark, text):
    equation, a = text.format(mark, mark), np.arange(4.0).reshape(2, 2)
    assert einjit.normalize(equation) == einjit.normalize("ij,jk")
    assert np.array_equal(einjit.einsum(equation, a, a), a @ a)
    assert np.array_equal(einjit.einsum(equation.encode(), a, a), a @ a)
    assert np.array_equal(einjit.jit(lambda x: np.einsum(equation, x, x))(a), a @ a)


def test_no_canonical_label_is_a_blank():
    labels = [chr(0x20000 + n) for n in range(45000)]
    normal = einjit.normalize(",".join(labels) + "->")
    assert "\ufeff" not in normal and einjit.normalize(normal) == normal
