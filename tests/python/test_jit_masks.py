"""What a traced mask selects goes through pointwise work, and back under the same mask."""

import numpy as np
import pytest
import scipy.special
from plain_and_jitted import assert_acts_alike, assert_same, function_of

import einjit


def arguments():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 5, 3))
    return x, y, rng.normal(size=(2, 5, 3)), rng.integers(-3, 4, (5, 3))


@pytest.mark.parametrize(
    "body",
    [
        "m = x > 0; y[m] = np.log(x[m]) + 2 * y[m]",
        "x[x > 0] += 1; x[x < 0] = -x[x < 0] ** 2",
        "m = x > 0; a = np.zeros(x.shape); a[m] = 1 / x[m]; a[~m] = y[~m].clip(0, 1); return a",
        "m = x[:, 0] > 0; x[m] *= np.array([1, 2, 3]); y[m, 1] = x[m, 0]; y[m] -= x[m][:, :1]",
        "m = x[:, 0] > 0; y[m] = x[m] / y[m, 2][:, None]; t[:, m] += x[m]; t[0, m, 1] = y[m, 0]",
        "m = x > 0; t[:, m] = x[m]; t[1, m] *= 2; t[..., x[0] > 0] **= 2",
        "m = x[:, 0] > 0; t[0, :, 1][m] = 7; u = t.T; u[1, :, 0][m] -= x[m, 1]",
        "m = x[0] > 0; t[0, :, m] = t[1, :, m] + 1",
        "m = n != 0; n[m] = 12 // n[m] + x[m]; x[m] = n[m].astype('f4')",
        "m = x > 0; s = x[m]; s += 1; x[m] = 0; y[m] = np.where(s > 2, s, x.sum() * s)",
        "m = x > 0; y[m] = special.gammaln(x[m]) + np.interp(x[m], [0, 1], [2, 3]) * np.float32(2)",
        "m = x[1:] > 0; y[:-1][m] = np.polyval([1, 2, 3], x[1:][m])",
        "m = x > 0; a = np.ones(x.shape); y[m] = a[m] * x[m]; return a.sum() > 3",
        "m = x > 9; y[m] = x[m]; z = x + 0j; z[~m] = np.exp(1j * x[~m]).conj(); return z",
        "np.divide(1, x, out=y, where=x > 0); return x.max(where=x < 0, initial=-9)",
        "return np.divide(x, n, out=np.zeros(x.shape), where=n != 0), np.mean(x, where=n > 0)",
    ],
)
def test_it_acts_as_in_numpy(body):
    assert_acts_alike(function_of("x, y, t, n", body, special=scipy.special), arguments)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return x[x > 0]", "as an array"),
        ("return x[x > 0].sum()", "its sum"),
        ("return np.mean(x[x > 0])", "numpy.mean"),
        ("return len(x[x > 0])", "its length"),
        ("y[y > 0] = x[x > 0]", "another mask"),
        ("m = x > 0; s = x[m]; m[0] = True; y[m] = s", "another mask"),
        ("m = x > 0; y[m] = x[m] + y.ravel()", "fixed length"),
        ("m = x > 0; y[m] = x[m][::-1]", "indexing it"),
        ("m = x > 0; y[m] = x[m][:15]", "indexing it"),
        ("m = x > 0; y[m] = x[m][0]", "indexing it"),
        ("m = x > 0; y[m] = x[m][:, None] * x[m]", "against itself"),
        ("y[0] = x[x > 0]", "as an array"),
        ("y += x[x > 0]", "numpy.add"),
    ],
)
def test_anything_else_is_refused(body, message):
    given = arguments()
    with pytest.raises(TypeError, match=f"{message}.*depend on the data.*np.where.*\n  at "):
        einjit.jit(function_of("x, y, t, n", body))(*given)
    assert_same(given, arguments())


def test_what_is_left_out_does_not_spoil_a_gradient():
    def loss(x):
        y, m = np.zeros(3), x > 0
        y[m] = np.sqrt(x[m])
        return y.sum()

    x, expected = np.array([-1.0, 0, 4]), np.array([0, 0, 0.25])
    for gradient in einjit.grad(loss), einjit.grad(einjit.jit(loss)), einjit.jit(einjit.grad(loss)):
        assert_same(gradient(x), expected)
