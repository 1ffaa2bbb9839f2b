"""grad, value_and_grad, vjp and jvp on NumPy arrays."""

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import einjit
from einjit import grad, jit, jvp, matrix, ops, value_and_grad, vjp

X = np.random.default_rng(0).normal(size=(3, 4))
Y = np.random.default_rng(1).normal(size=(4, 4))


def difference(function, x, direction, step=1e-6):
    return (function(x + step * direction) - function(x - step * direction)) / (2 * step)


def with_assignments(x):
    result = np.zeros_like(x)
    result[1:, ::2] = x[:2, 1::2] ** 2
    result[0] += x[2]
    return result


FUNCTIONS = {
    "softmax": lambda x: np.exp(x - x.max(1, keepdims=True)) / np.exp(x).sum(1, keepdims=True),
    "norm": lambda x: (x - x.mean(0)) / np.sqrt(x.var(0) + 0.1) + np.linalg.norm(x),
    "gelu": lambda x: x * (1 + scipy.special.erf(x)) + np.logaddexp(x, 0) + np.hypot(x, 2),
    "products": lambda x: np.einsum("ij,jk,lk,ll->il", x, Y, x, x[:, :3]) @ x,
    "layout": lambda x: np.concatenate([x.T.reshape(2, 6), np.tile(x[::-2, 1:], 2)]),
    "selection": lambda x: np.where(x > 0, x**3, np.clip(x, -1, 0)) + np.tril(x).prod(0),
    "matrix": lambda x: matrix.set_diagonal(x, matrix.diagonal(x, 1) ** 2),
    "assignments": with_assignments,
}


@pytest.mark.parametrize("wrap", [lambda f: f, jit], ids=["plain", "jitted"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_both_modes_agree_with_differences(name, wrap):
    function, rng = FUNCTIONS[name], np.random.default_rng(2)
    direction = rng.normal(size=X.shape)
    expected = difference(function, X, direction)
    out, tangent = jvp(wrap(function), (X,), (direction,))
    assert_allclose(out, function(X), atol=1e-12)
    assert_allclose(tangent, expected, atol=1e-6)
    cotangent = rng.normal(size=out.shape)
    (gradient,) = vjp(wrap(function), X)[1](cotangent)
    assert np.sum(gradient * direction) == pytest.approx(np.sum(cotangent * expected), abs=1e-6)


def test_argnums_trees_keywords_and_aux():
    def loss(parameters, x, *, scale):
        return scale * (x @ parameters["w"] + parameters["b"][0]).sum(), {"size": x.size, "x": -x}

    parameters = {"w": Y.astype("float32"), "b": [np.zeros(4)], "unused": np.ones(2)}
    (value, aux), (found, by_x) = value_and_grad(loss, (0, -1), True)(parameters, X, scale=2)
    assert type(value) is np.float64 and value == pytest.approx(loss(parameters, X, scale=2)[0])
    assert aux["size"] == 12 and np.array_equal(aux["x"], -X)
    assert found["w"].dtype == np.float32
    assert_allclose(found["w"], 2 * X.sum(0)[:, None] * np.ones(4), rtol=1e-6)
    assert_array_equal(found["b"], [np.full(4, 6.0)])
    assert_array_equal(found["unused"], [0, 0])
    assert_allclose(by_x, np.tile(2 * Y.sum(1), (3, 1)), rtol=1e-6)


def test_other_arguments_stay_concrete():
    def loss(w, labels, covariance):
        return (w * np.eye(4)[labels] @ np.linalg.inv(covariance)).sum() if labels[0] else 0.0

    assert_allclose(grad(loss)(X, np.array([1, 2, 3]), 2 * np.eye(4)), np.eye(4)[1:] / 2)
    assert_array_equal(grad(loss)(X, np.array([0, 2, 3]), np.eye(4)), 0 * X)


def test_a_plain_function_sees_new_captured_values_with_the_same_plan():
    data = X.copy()
    gradient = grad(lambda w: (w * data).sum() * data.mean())
    gradient(X)
    misses = einjit.cache_info().misses
    data += 1
    assert_allclose(gradient(X), data * data.mean())
    assert einjit.cache_info().misses == misses


def test_nesting_in_any_order():
    def f(x):
        return np.sin(x) * x**2

    x = 0.7
    second = (2 - x**2) * np.sin(x) + 4 * x * np.cos(x)

    def forward(g):
        return lambda x: jvp(g, (x,), (1.0,))[1]

    def backward(g):
        return lambda x: vjp(g, x)[1](1.0)[0]

    ways = [grad, forward, backward, lambda g: jit(grad(jit(g)))]
    for outer in ways:
        for inner in ways:
            assert outer(inner(f))(np.float64(x)) == pytest.approx(second)
    assert grad(grad(grad(lambda x: x**4)))(2.0) == 48


def test_closures_over_traced_values_are_not_confused():
    assert grad(lambda x: x * grad(lambda y: x + y)(1.0))(1.0) == 1
    assert grad(lambda x: grad(lambda y: x * y * y)(x))(3.0) == 12
    assert jvp(lambda x: x * jvp(lambda y: x * y, (x,), (1.0,))[1], (3.0,), (1.0,)) == (9, 6)
    assert grad(lambda seed: vjp(np.square, 3.0)[1](seed)[0])(1.0) == 6


def test_hessian_vector_product():
    gradient = grad(lambda x: np.tanh(x @ Y).var())
    assert_allclose(jvp(gradient, (X,), (X,))[1], difference(gradient, X, X), atol=1e-7)


def test_complex_gradients_follow_pytorch():
    z = X + 1j * Y[:3]
    assert_allclose(grad(lambda z: (abs(z) ** 2).sum())(z), 2 * z)
    assert_allclose(grad(lambda z: (z * (2 + 3j)).real.sum())(z), np.full(z.shape, 2 - 3j))
    assert_allclose(grad(lambda x: (x * z).imag.sum())(X), z.imag, strict=True)


def test_ties_share_the_gradient():
    assert_array_equal(grad(np.max)(np.array([[1.0, 3], [3, 3]])), np.array([[0, 1], [1, 1]]) / 3)
    assert grad(lambda x: np.logaddexp(x, 0.0))(0.0) == 0.5


def test_subgraphs():
    product = einjit.einsum_graph("ij,jk->ik", dtype="float64")
    (out,), pullback = vjp(product, X, Y)
    for cotangent in [(out,), out]:
        assert_allclose(pullback(cotangent)[1], X.T @ out)
    assert_allclose(jvp(product, (X, Y), (X, 0 * Y))[1][0], out)
    assert_allclose(grad(einjit.einsum_graph("ij,ij->", dtype="float64"), 1)(X, 2 * X), X)

    @einjit.subgraph_fn("Halved", "float64", "cpu", 1, custom_grad=True)
    def halved(inputs, f, c):
        (dy,) = yield (f("*", inputs[0], c(1)),)
        yield (f("*", dy, c(0.5)),)

    assert_allclose(grad(jit(lambda x: (halved(x)[0] ** 2).sum()))(X), X)


def test_a_pullback_keeps_the_primals_as_they_were():
    x = X.copy()
    _, pullback = vjp(lambda x, n: x * x * n, x, np.arange(4))
    x[:] = 0
    by_x, by_n = pullback(np.ones_like(X))
    assert_allclose(by_x, 2 * X * np.arange(4))
    assert_array_equal(by_n, [0, 0, 0, 0])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: grad(np.exp)(X), TypeError, r"real scalar.*\(3, 4\)"),
        (lambda: grad(lambda x: x.sum() * 1j)(X), TypeError, "complex128"),
        (lambda: grad(lambda x: (x.sum(), x))(X), TypeError, "has_aux"),
        (lambda: grad(np.sum)(np.arange(3)), TypeError, "int64"),
        (lambda: grad(np.sum, 1)(X), TypeError, "argnums"),
        (lambda: vjp(np.exp, X)[1](Y), ValueError, r"cotangent has shape \(4, 4\)"),
        (lambda: vjp(lambda x: (x, x), X)[1]((X,)), TypeError, "like the result"),
        (lambda: jvp(np.exp, X, X), TypeError, "tuples or lists"),
        (lambda: jvp(np.exp, (X,), (X[0],)), ValueError, "tangent has shape"),
    ],
)
def test_mistakes(call, error, message):
    with pytest.raises(error, match=message):
        call()


@einjit.subgraph_fn("TrailingSquares", "float64", "cpu", 2)
def trailing_squares(inputs, f, c):
    x, kept = inputs
    leading = f("[:?]", f(ops.GetVarShape(), x), kept)
    rows = f(ops.Reshape(), x, f(ops.Concat(0), leading, c(-1, dtype="int32")))
    return (f(ops.Reduce("sum_sqr", -1), rows),), (True,)


@pytest.mark.parametrize("make", [int, np.array, lambda n: np.array([n], "int32")])
def test_an_input_that_decides_shapes_is_followed_through_every_transformation(make):
    x = np.arange(24.0).reshape(2, 3, 4)

    def mean(x, kept):
        (y,) = trailing_squares(x, kept + 1)
        return y.sum() / y.size

    jitted, jitted_gradient = jit(mean), jit(grad(mean))
    for kept, count in (0, 2), (1, 6), (0, 2):
        assert_allclose(jitted(x, make(kept)), (x * x).sum() / count)
        for gradient in grad(mean), grad(jitted), jitted_gradient:
            assert_allclose(gradient(x, make(kept)), 2 * x / count)
        (y,), pullback = vjp(trailing_squares, x, make(kept + 1))
        assert y.shape == (*x.shape[: kept + 1], 1)
        assert_allclose(pullback((np.ones_like(y),))[0], 2 * x)


def test_sizes_that_depend_on_floating_point_values_cannot_be_traced():
    @einjit.subgraph_fn("Head", "float64", "cpu", 2)
    def head(inputs, f, c):
        return (f("[:?]", inputs[0], f(ops.TypeCvt("int32"), inputs[1])),), (True,)

    with pytest.raises(TypeError, match="'Head', whose sizes depend"):
        jit(head)(np.ones(3), np.float64(2))
