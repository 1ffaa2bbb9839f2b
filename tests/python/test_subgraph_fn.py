"""Building, calling and storing subgraphs."""

import copy
import pathlib
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import einjit
from einjit import ops, subgraph_fn

X = np.arange(12, dtype="float32").reshape(3, 4)
every_way = pytest.mark.parametrize(
    "way", [{"interpret": True}, *({"gopt_level": level} for level in (0, 1, 2, -2))], ids=str
)


def make_row_sums(**keywords):
    @subgraph_fn("RowSums", "float32", "cpu", 2, **keywords)
    def row_sums(inputs, f, c):
        x, w = inputs
        y = f(ops.Reduce(mode="sum", axis=1), f("*", f("+", x, c(1)), w))
        return (f(ops.RemoveAxis(axis=[1]), y),), (True,)

    return row_sums


@every_way
def test_one_subgraph_serves_any_shape_and_dtype(way):
    row_sums = make_row_sums(**way)
    for x, w in (X, X), (X.T, X[:, 0]), (np.ones((2, 5, 3), "int64"), 2.0), (X.tolist(), X[::-1]):
        (y,) = row_sums(x, w)
        assert_array_equal(y, ((np.asarray(x) + np.float32(1)) * w).sum(1), strict=True)


@every_way
def test_outputs_share_memory_with_nothing(way):
    @subgraph_fn("Copies", "float32", None, 1, **way)
    def copies(inputs, f, c):
        (x,) = inputs
        return (x, x, f(ops.Dimshuffle([1, 0]), x), c([1, 2])), [True] * 4

    x = X.copy()
    for output in copies(x):
        assert output.ravel("K")[1] != -1
        output[...] = -1
    assert_array_equal(x, X)
    assert_array_equal(copies(x)[3], [1, 2])


@every_way
def test_shapes_and_indices_may_be_inputs(way):
    @subgraph_fn("Rows", "float32", "cpu", 3, **way)
    def rows(inputs, f, c):
        x, shape, first = inputs
        return (f("[?:]", f(ops.Reshape(), x, shape), first),), (True,)

    for shape, first in ([2, 6], 1), ([6, 2], 1), ([6, 2], 4):
        assert_array_equal(*rows(X, np.int32(shape), first), X.reshape(shape)[first:])


@every_way
def test_a_hand_written_product(way):
    @subgraph_fn("Chain", "float64", "cpu", 2, **way)
    def chain(inputs, f, c):
        a, b = inputs
        i, k, j = (f(ops.GetVarShape(axis), a) for axis in range(3))
        one = c(1, dtype="int32")
        rows = f(ops.Concat(0, "cpu"), one, f("*", i, j), k)
        left = f(ops.Reshape(), f(ops.Dimshuffle([0, 2, 1]), a), rows)
        product = f(ops.BatchedMatrixMul(transposeB=True), left, f(ops.AddAxis([0]), b))
        shape = f(ops.Concat(0), i, j, f("[:?]", f(ops.GetVarShape(), b), one))
        return (f(ops.Dimshuffle([2, 0, 1]), f(ops.Reshape(), product, shape)),), (True,)

    rng = np.random.default_rng(0)
    a, b = rng.random((5, 6, 7)), rng.random((8, 6))
    assert_allclose(*chain(a, b), np.einsum("ikj,lk->lij", a, b), rtol=1e-13)
    assert len(einjit.explain(chain, a, b, gopt_level=2).steps) == 1


def test_a_subgraph_inside_another_is_inlined():
    row_sums, product = make_row_sums(), einjit.einsum_graph("i,j")

    @subgraph_fn("Outer", "float32", "cpu", 1)
    def outer(inputs, f, c):
        (y,) = row_sums(inputs[0], c(2))
        return (f("-", f(product, y, y)),), (True,)

    sums = 2 * (X + 1).sum(1)
    assert_array_equal(*outer(X), -np.outer(sums, sums))
    assert ops.Reduce("sum", 1) in [node.op for node in outer.nodes]


def test_a_custom_gradient_leaves_the_forward_values_alone():
    @subgraph_fn("Scaled", "float32", "cpu", 2, custom_grad=True)
    def scaled(inputs, f, c):
        (dy,) = yield (f("*", *inputs),)
        yield (f("*", dy, c(10)), None)

    assert_array_equal(*scaled(X, X), X * X)
    assert_array_equal(*pickle.loads(pickle.dumps(scaled))(X, X), X * X)


def test_name_nodes_and_text():
    row_sums = make_row_sums()
    assert row_sums.name == "RowSums"
    assert [node.op for node in row_sums.nodes] == [
        ops.Elemwise("+"),
        ops.Elemwise("MUL"),
        ops.Reduce("sum", 1),
        ops.RemoveAxis([1]),
    ]
    assert "RowSums" in repr(row_sums) and "Reduce" in str(row_sums)


def test_copies_and_pickles():
    row_sums = make_row_sums(gopt_level=1)
    for other in copy.deepcopy(row_sums), pickle.loads(pickle.dumps(row_sums)):
        assert (str(other), other.nodes) == (str(row_sums), row_sums.nodes)
        assert_array_equal(other(X, X), row_sums(X, X))


def test_pickles_of_format_version_1_still_load():
    stored = pickle.loads((pathlib.Path(__file__).parent / "data/subgraphs_v1.pickle").read_bytes())
    assert_array_equal(*stored["row_sums"](X, X), ((X + 1) * X).sum(1))
    assert_array_equal(*stored["einsum"](X[:, :3], X), np.einsum("ii,ij->j", X[:, :3], X))
    assert_array_equal(*stored["custom_grad"](X, X), X[1:] * X[1:])


def test_a_mistake_at_run_time_names_its_line():
    with pytest.raises(ValueError) as raised:
        make_row_sums()(X, X.T)
    for part in "RowSums", "mul", "(3, 4)", "(4, 3)", "test_subgraph_fn.py:", 'f("+", x, c(1))':
        assert part in str(raised.value)


def test_bad_calls():
    with pytest.raises(ValueError, match="takes 2 inputs"):
        make_row_sums()(X)
    with pytest.raises(TypeError, match="object"):
        make_row_sums()(X, X.astype(object))


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        (lambda x, f, c: ([f("^^", *x)], [True]), ValueError, r"Bad.*\^\^.*test_subgraph_fn.py"),
        (lambda x, f, c: ([f("+", *x)], [True]), ValueError, "Bad"),
        (lambda x, f, c: ([f("+", *x, 1)], [True]), TypeError, r"c\(...\)"),
        (lambda x, f, c: ([f(ops.Reshape, *x)], [True]), TypeError, "an op of einjit.ops"),
        (lambda x, f, c: ([c(1, device="gpu0")], [True]), ValueError, "gpu0"),
        (lambda x, f, c: ([x[0] or x[0]], [True]), TypeError, "no value"),
        (lambda x, f, c: (x, []), ValueError, "flags"),
        (lambda x, f, c: x[0], TypeError, "must return"),
        (lambda x, f, c: (yield x), TypeError, "custom_grad"),
    ],
)
def test_mistakes_in_a_body(body, error, message):
    with pytest.raises(error, match=message):
        subgraph_fn("Bad", "float32", "cpu", 1)(body)(X)


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda: ops.Reduce("median", 0), ValueError),
        (lambda: ops.Reduce("sum", 0.5), TypeError),
        (lambda: ops.Subtensor([(0, True)]), ValueError),
        (lambda: ops.TypeCvt("str"), TypeError),
        (lambda: ops.Einsum("i->j"), ValueError),
        (lambda: subgraph_fn("G", "float32", "gpu0", 1), ValueError),
        (lambda: subgraph_fn("G", "float32", "cpu", 1, gopt_level=7), ValueError),
    ],
)
def test_bad_parameters(make, error):
    with pytest.raises(error):
        make()
