"""Traced NumPy code gives what NumPy gives: values, shapes, dtypes and types."""

import itertools

import numpy as np
import plain_and_jitted
import pytest
import scipy.special
from plain_and_jitted import assert_same

import einjit

# Each is the body of a function of these arguments.
ARGUMENTS = "x, y, m, v, i, z"
EXPRESSIONS = """
x + y, x - y, x * y, x / y, x // y, x % y, abs(x) ** y, -x, +x, divmod(x, y)
2 - x, 2 / x, 2 ** x, x ** 2, x ** 3, x ** 4
abs(x) ** 0.5, x ** -1, x ** 1, x ** 0, i ** 2, i ** 0.5
x < y, x <= 0, x == x, x != y, 0 >= x, x > y, i < 2 ** 70, i == -2 ** 70, i.astype("u1") > -1
i & 3, i | 4, i ^ i, ~i, ~(x > 0), (x > 0) & (y > 0), i // 2, i % 3, i / 2, i * 0.5, i + True
x + np.arange(4), np.arange(4, dtype="f4") * x, x + [1, 2, 3, 4], np.float64(2) * x, x * 1j
np.exp(x), np.log(abs(x)), np.log1p(abs(x)), np.expm1(x)
np.sqrt(i), np.tanh(x), np.sin(x), np.cos(i)
np.square(x), np.reciprocal(x), np.exp2(x), np.log2(abs(x)), np.log10(abs(x)), np.cbrt(x), np.tan(x)
np.sinh(x), np.cosh(x), np.arctanh(np.tanh(x) / 2), np.hypot(x, y), np.logaddexp(x, y), np.fabs(i)
np.floor(x), np.ceil(x), np.rint(x), np.trunc(x)
np.sign(x), np.round(x, 1), np.round(i, -1), x.round()
np.maximum(x, 0), np.minimum(x, y), np.fmax(x, y)
np.fmin(x, y), np.heaviside(x, 0.5), np.deg2rad(x)
np.logical_and(i, x > 0), np.logical_or(i, 0)
np.logical_xor(i, x), np.logical_not(i), np.isclose(x, y)
special.erf(x), special.expit(x)
special.log_expit(x), special.logit(special.expit(v)), special.xlogy(x, 2)
np.where(x > 0, x, 0), np.where(i, 1.0, 2), np.where(v[0] > 0, 1, 2), np.where([1, 0, 1, 0], x, i)
np.clip(x, -0.5, 0.5), x.clip(0)
x.clip(max=y), np.clip(i, 0.5, 2), np.select([x > 1, x > 0], [x, -x], 7)
x.astype("i4"), i.astype(float), x.astype(bool), np.astype(x, "f2"), np.add(i, i, dtype="f4")
z.real, z.imag, z.conj(), abs(z), z * x, np.exp(z), x.real, x.imag, z.var(), np.isfinite(z)
x.sum(), x.sum(1), x.sum((0, -1), keepdims=True)
x.sum(()), i.sum(), (x > 0).sum(0), i.sum(dtype="i1")
x.prod(-1), x.max(), x.min(axis=(1, 2)), np.amax(i, 0, keepdims=True), np.ptp(x, 1), x.sum().sum()
x.mean(), x.mean((0, 1)), i.mean(0)
x.var(-1), x.std(1, ddof=1, keepdims=True), i.var(), x.mean(dtype="f8")
x.sum(where=x > 0), x.max(1, where=x < 0, initial=-9), x.mean(where=x > 0), x[:0].max(0, initial=1)
(x > 0).any(1), (x > -9).all(), np.count_nonzero(i, axis=0)
x.argmax(), i.argmin(1), x.argmax(0, keepdims=True)
np.add.reduce(x), np.maximum.reduce(x, axis=2)
np.multiply.outer(v, m), np.average(x, 2, v * v), x[:0].sum(0)
np.linalg.norm(x), np.linalg.norm(x, axis=1)
np.linalg.norm(v, 1), np.linalg.norm(m, np.inf), np.linalg.norm(z, 3, 0)
x @ m, v @ m, x @ v, v @ v, x @ x.mT, i @ i.T, x[:, None] @ x.mT, np.ones((2, 4)) @ m, z @ m
x.dot(m), np.dot(x, x.mT), np.dot(2, v)
np.inner(x, y), np.outer(v, m), np.vdot(z, z), np.vecdot(z, x)
np.tensordot(x, y), np.tensordot(x, m, 1)
np.tensordot(x, y, ([2, 1], [1, 0])), np.tensordot(v, v, 0)
np.kron(y, v), np.cross(x[..., :3], v[1:]), np.linalg.multi_dot([y, m, m.T, v])
np.einsum("bij,jk->bik", x, m), np.einsum("...j,j", x, v)
np.einsum("ii", m[:, :4]), np.einsum("ij->", i)
np.einsum(x, [..., 30, 1], m, [1, 2]), np.einsum(x, [0, 1, 2], [2, 0])
np.einsum("ii->i", m[:, :4]), np.einsum("ba", m)
np.einsum("ij,jk,lk->il", y, m, m, optimize=True)
np.einsum("ij,ij", i, i, dtype="f8"), np.einsum(",i", 2, v)
einjit.einsum("ij,jk", y, m), einjit.einsum("ij,j", y, v, precision="highest")
einjit.tensordot(x, m, 1), einjit.transpose(x)
x[0], x[-1, 1], x[1, 2, 3], x[..., 0], x[:, None, 1:]
x[::-1], x[:, ::-2, 3:0:-1], x[5:], x[..., None], x[np.int64(1)]
v[0], v[0, ...], v[0][...], v[0][None], x[()]
x[:, -10:10], x[:, 2:1], list(y), x[:, :, ::5], x[1:0:-1]
x.reshape(6, 4), x.reshape((-1, 2)), x.reshape(4, 6, order="F")
x.ravel(), x.T.flatten(), v[:1].reshape(())
x.T, x.transpose(1, 0, 2)
x.transpose((-1, 0, 1)), x.swapaxes(0, 2), np.moveaxis(x, [0, 1], [-1, 0])
x[:1].squeeze(), np.expand_dims(x, (0, -1))
np.atleast_2d(v), np.broadcast_to(v, (2, 4)), np.broadcast_arrays(v, x)
np.concatenate([x, x * 2], -1), np.concatenate([y, i])
np.concatenate([v, np.ones(2)]), np.concatenate([x, v], None)
np.stack([v, v], 1), np.stack([v[0], v[1]]), np.vstack([v, y])
np.hstack([y, y]), np.dstack([y, y]), np.column_stack([v, m])
np.split(x, 2, -1), np.split(v, [1, 3]), np.array_split(m, 3, 1), np.hsplit(y, 2), np.append(v, 1.0)
np.flip(x), np.flip(x, 1), np.roll(x, 1, 2)
np.roll(x, -5), np.tile(y, (2, 1, 3)), x.repeat(2, 1), np.repeat(y, 2)
np.pad(y, 1), np.pad(x, ((0, 0), (1, 2), (0, 1)), constant_values=3), np.diff(x), np.diff(x, 2, 1)
x.diagonal(), np.diagonal(x, 1, 1, 2), x.diagonal(-1, 2, 0)
m.diagonal(9), m.trace(), np.trace(i, 1), np.diag(m)
np.diag(v), np.diag(v, -2), np.diag(v, 1), np.tril(x)
np.triu(x, 1), np.tril(i, -1), np.triu(v), np.tril(x > 0, 9)
np.zeros_like(x), np.ones_like(i, float)
np.full_like(x, 2.5, shape=(2,)), np.zeros_like(v[0]), np.copy(x)
x.shape, x.ndim, x.size, len(x)
np.shape(x), x.dtype, np.result_type(x, i), x.nbytes, np.iscomplexobj(z)
""".strip().splitlines()

ASSIGNMENTS = """
a = x * 1; b = a; a += y; a *= 2; a -= 1; a /= 3; a **= 2; r = a, b
a = x.copy(); a[0] = 1; a[:, 1:, ::2] = v[:2]; a[1, 2, 3] = 9; a[..., ::-1][0, 0] = v; r = a
a = x.copy(); row = a[0]; a += 1; row *= 2; r = a, row
a = x.copy(); a[:, 0] += v; a.T[1] = 0; a.reshape(-1)[::5] = 7; r = a
a = x.copy(); b = a.T.reshape(-1); b += 1; a *= 2; r = a, b
a = x.copy(); d = a[0].diagonal(); a[0, 1, 1] = 5; r = d
a = x.copy(); a[a < 0] = 0; a[np.array([True, False])] = y; r = a
a = np.zeros_like(y); a[1:] = y[:-1]; np.multiply(a, 2, out=a); x.sum(0, out=a[::-1]); r = a
s = x.sum(); t = s; s += 1; r = s, t
a = x.astype("f4"); a += y.astype("f8"); a.fill(2); a[None, 0] = i[None]; r = a
a = z.copy(); b = a.real; c = a.imag; a *= 2; r = b, c
""".strip().splitlines()


def arguments(dtype):
    rng = np.random.default_rng(0)
    x, y, m, v = (rng.normal(size=s).astype(dtype) for s in [(2, 3, 4), (3, 4), (4, 5), (4,)])
    return x, y, m, v, rng.integers(0, 9, (3, 4), "int32"), y + 1j * x[0]


def function_of(body):
    return plain_and_jitted.function_of(ARGUMENTS, body, special=scipy.special)


@pytest.mark.parametrize(("dtype", "level"), [("float32", 2), ("float64", 2), ("float64", 0)])
@pytest.mark.parametrize(
    "body", [f"return {line}" for line in EXPRESSIONS] + [f"{a}; return r" for a in ASSIGNMENTS]
)
def test_agrees_with_numpy(body, dtype, level):
    function = function_of(body)
    actual = einjit.jit(function, gopt_level=level)(*arguments(dtype))
    assert_same(actual, function(*arguments(dtype)), 2e-5 if dtype == "float32" else 1e-12)


DTYPES = ["bool", "int8", "uint8", "int64", "float16", "float32", "float64", "complex64"]


@pytest.mark.parametrize("dtype", DTYPES)
def test_promotes_as_numpy_does(dtype):
    def function(x, others):
        pairs = itertools.product([np.add, np.divide, np.greater_equal], others)
        return (
            [ufunc(x, other) for ufunc, other in pairs if ufunc is np.add or x.dtype.kind != "c"],
            [np.where(x, x, other) for other in others],
            (x.sum(), x.mean(), x.prod(), np.sqrt(x), x @ x, x * 1j),
        )

    x = np.array([1, 2, 3]).astype(dtype)
    others = [True, 2, 2.5, np.int16(2), np.float32(2), np.array(2.0)]
    others += [np.ones(3, name) for name in DTYPES[:-1]]
    assert_same(einjit.jit(function)(x, others), function(x, others), 2e-3)


def test_bfloat16_stays_bfloat16_beside_python_numbers():
    x = np.arange(4).astype(pytest.importorskip("ml_dtypes").bfloat16)
    half, wide = einjit.jit(lambda x: (np.maximum(x * 2.0, 1), x + np.ones(4, "f4")))(x)
    assert (half.dtype, wide.dtype) == (x.dtype, np.float32)
    assert half.astype(float).tolist() == [1, 2, 4, 6]


def test_formulas_hold_at_special_values():
    def function(x, y):
        unary = np.isnan, np.isinf, np.isfinite, np.sinh, np.cosh, np.cbrt, np.trunc, np.nan_to_num
        binary = np.logaddexp, np.hypot, np.fmax, np.fmin, np.heaviside, np.isclose
        return [f(x) for f in unary], [f(x, y) for f in binary], x.argmax(), np.nansum(x[3:])

    values = np.array([np.inf, -np.inf, 1e300, np.nan, 0.0, -1.5, 1e-300, 710.2])
    with np.errstate(all="ignore"):
        expected = function(values[:, None], values)
    assert_same(einjit.jit(function)(values[:, None], values), expected, 1e-12)


def test_a_mean_of_many_halves_does_not_overflow():
    assert einjit.jit(np.mean)(np.full(100_000, 2, "float16")) == 2


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("return x if x.sum() > 0 else -x", TypeError, "branching.*np.where"),
        ("return float(v[0])", TypeError, "Python number"),
        ("return x.byteswap()", TypeError, "byteswap"),
        ("return x[x > 0]", TypeError, "traced mask.*np.where"),
        ("return np.where(x > 0)", TypeError, "where with one argument"),
        ("a = i * 1; a += 0.5", TypeError, "cannot cast float64 to int32"),
        ("a = v * 1; a += x", ValueError, "does not fit"),
        ("m.diagonal()[0] = 1", ValueError, "read-only"),
        ("return x[2]", IndexError, "out of bounds"),
        ("return v[0, 0]", IndexError, "too many"),
        ("return x + m", ValueError, r"add.*\[2, 3, 4\].*\[4, 5\]"),
        ("return x[..., :1] @ m", ValueError, "size 1.*size 4"),
        ("return v[0] @ v", ValueError, "too few axes"),
        ("return np.einsum('ab,bc', m, m)", ValueError, "'b'"),
        ("return x.reshape(5, -1)", ValueError, "reshape"),
        ("return x.sum(3)", np.exceptions.AxisError, "axis 3"),
        ("return x[:0].max()", ValueError, "size 0"),
        ("return i ** -1", ValueError, "negative"),
        ("return i.astype('i1') + 300", OverflowError, "300"),
    ],
)
def test_mistakes_are_named(body, error, message):
    with pytest.raises(error, match=message):
        einjit.jit(function_of(body))(*arguments("float32"))


def test_a_complex_product_of_constants_alone():
    function = function_of("a = np.full_like(z, 3); return a.T @ a, np.tensordot(a, a, (0, 0))")
    assert_same(einjit.jit(function)(*arguments("float64")), function(*arguments("float64")))
