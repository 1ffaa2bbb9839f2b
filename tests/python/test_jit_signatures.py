"""A jitted call honours each of NumPy's keywords, and refuses what NumPy refuses."""

import inspect
import re
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from numpy_calls import FUNCTIONS, REDUCERS, UFUNCS, Call

import einjit
from einjit._trace.tracer import RULES

CALLS_EACH = 12
DECLINED = re.compile(
    "einjit cannot trace|not defined for complex|300 out of bounds|more dimensions than"
    r"|cum\w+: out has shape"  # NumPy's running folds let some wrong shapes pass.
)
# NumPy finds these in the elements, which a trace does not have.
BY_VALUE = re.compile("negative integer powers|sum to zero")
EVERYTHING = [*UFUNCS, *FUNCTIONS, *(ufunc.reduce for ufunc in REDUCERS), np.subtract.outer]


def outcome(function, arrays):
    """The result or the exception, the arguments afterwards, and the warnings."""
    arrays = [x.copy() for x in arrays]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function(*arrays)
        except Exception as error:
            result = error
    return result, arrays, " ".join(str(warning.message) for warning in caught)


def assert_same(actual, expected, tolerance):
    if isinstance(expected, tuple | list):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, tolerance)
        return
    assert (type(actual), actual.dtype) == (type(expected), expected.dtype)
    assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, strict=True)


def check(call):
    expected, expected_arrays, warned = outcome(call, call.arrays)
    actual, arrays, _ = outcome(einjit.jit(call, gopt_level=0), call.arrays)
    if isinstance(actual, Exception):
        if not isinstance(expected, Exception) and not DECLINED.search(str(actual)):
            raise actual
        assert isinstance(actual, TypeError | ValueError | IndexError | ArithmeticError)
        assert_same(arrays, call.arrays, 0)
        return
    if isinstance(expected, Exception) and BY_VALUE.search(f"{expected} {expected.__cause__}"):
        return
    assert not isinstance(expected, Exception), f"NumPy refuses it: {expected!r}"
    if "invalid value" in warned:
        return  # NumPy does not define all of its result.
    has_halves = re.search(r"float16|f2|int8|True|False|e->", repr(call) + repr(expected))
    assert_same([actual, arrays], [expected, expected_arrays], 1e-2 if has_halves else 1e-5)


needs_signatures = pytest.mark.skipif(
    not hasattr(np.add, "__signature__"), reason="NumPy states its C signatures from 2.4"
)


def name_of(function):
    owner = getattr(function, "__self__", None)
    return f"{owner.__name__}.{function.__name__}" if owner else function.__name__


@needs_signatures
@pytest.mark.parametrize("function", EVERYTHING, ids=name_of)
def test_random_calls_agree_with_numpy(function):
    is_plain_ufunc = isinstance(function, np.ufunc) and not function.signature
    rng = np.random.default_rng(list(name_of(function).encode()))
    for _ in range(CALLS_EACH * (1 if is_plain_ufunc else 3)):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            call = Call(function, rng)
        try:
            check(call)
        except Exception as error:
            raise AssertionError(call) from error


@needs_signatures
@pytest.mark.parametrize("function", [f for f in FUNCTIONS if f is not np.where], ids=name_of)
def test_a_rule_has_all_of_numpys_parameters(function):
    ours, numpys = (inspect.signature(f).parameters for f in (RULES[function], function))
    named = [name for name, p in numpys.items() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    assert [name for name in named if name not in ours] == []


X = np.array([[1.5, np.nan, -2.0], [4.0, 0.0, 8.0]])
SMALL = np.full(4, 100, "int8")


@pytest.mark.parametrize(
    ("function", "argument", "expected"),
    [
        (lambda z: np.abs(z, dtype="f8"), np.array([3 + 4j]), [5.0]),
        (lambda x: np.isnan(x[0], dtype=bool), X, [False, True, False]),
        (lambda x: np.logical_not(x[1] / 16, dtype=bool), X, [False, True, False]),
        (lambda x: np.less(x[0], 1.9, signature="ll->?", casting="unsafe")[0], X[:, ::2], False),
        (lambda i: np.add(i, i, dtype=np.dtypes.Int64DType)[0], SMALL, 200),
        (lambda i: np.add(i, i, dtype="i2")[0], SMALL, np.int16(200)),
        (lambda i: np.sum(i, out=np.zeros_like(i, "f4", shape=())), SMALL, np.float32(400)),
        (lambda i: np.einsum("i,i", i, i, out=np.zeros_like(i, int, shape=())), SMALL, 40000),
        (
            lambda x: np.divide(2, x[1], out=-np.ones_like(x[1]), where=x[1] != 0),
            X,
            [0.5, -1, 0.25],
        ),
        (lambda i: (np.concatenate([i[:2] // 4, i[2:]], 0, i), i)[1][1], SMALL, np.int8(25)),
        (lambda i: np.stack([i[0] / 3] * 4, out=i, casting="unsafe")[0], SMALL, np.int8(33)),
        (lambda x: x[1].conj(None), X, X[1]),
        (lambda x: (x[1].conj(x[0]), x[0])[1], X, X[1]),
        (lambda x: np.linalg.norm(x[1:, :2], "f"), X, 4.0),
        (lambda x: np.nansum(x, where=x != 4, initial=10), X, 17.5),
        (lambda x: np.var(x[1], mean=0, correction=1), X, 40.0),
        (lambda x: np.average(x[1], weights=[1, 5, 2], returned=True)[1], X, 8.0),
        (lambda x: (np.nan_to_num(x[0], False, 7), x[0])[1], X, [1.5, 7, -2]),
        (lambda x: np.vecdot(x[:, ::2], x[:, ::2], axis=0, keepdims=True), X, [[18.25, 68]]),
    ],
)
@pytest.mark.filterwarnings("error")
def test_keywords_give_these_values(function, argument, expected):
    assert_array_equal(einjit.jit(function)(argument.copy()), expected, strict=True)


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: np.add(x, x, dtype=int), TypeError, "Cannot cast"),
        (lambda x: np.add(x, SMALL[0], casting="no"), TypeError, "Cannot cast"),
        (lambda x: np.sqrt(x, order="X"), ValueError, "order"),
        (lambda x: np.sum(x, where=x), TypeError, "Cannot cast"),
        (lambda x: np.sum(x[0], where=x > 0), ValueError, "where has shape"),
        (lambda x: np.sum(x, 0, out=x), ValueError, "dimensions"),
        (lambda x: np.sum(x, 1, out=x[0]), ValueError, r"out has shape \(3,\)"),
        (lambda x: np.var(x, ddof=1, correction=1), ValueError, "ddof and correction"),
        (lambda x: np.average(x, 0, [1, -1]), ZeroDivisionError, "sum to zero"),
        (lambda x: x.astype(int) ** [1, -1, 2], ValueError, "negative"),
        (lambda x: setattr(x, "strides", 0), TypeError, "assigning to an array's strides"),
        (lambda x: np.linalg.outer(x, x), ValueError, "one-dimensional"),
    ],
)
def test_what_numpy_refuses_is_refused_before_any_write(function, error, message):
    def writes_first(x):
        x += 1
        return function(x)

    argument = X.copy()
    with pytest.raises(error, match=message):
        einjit.jit(writes_first)(argument)
    assert_array_equal(argument, X)


def test_elements_that_a_mask_leaves_out_have_no_gradient():
    def total(x):
        inverse = np.divide(1, x, out=np.zeros_like(x), where=abs(x) > 1)
        return inverse.sum() + np.var(x, where=x > 3) + np.nansum(x)

    slopes = [[1 - 1 / 1.5**2, 0, 0.75], [1 - 1 / 16 - 2, 1, 1 - 1 / 64 + 2]]
    assert_allclose(einjit.grad(total)(X), slopes)


def test_keywords_with_bfloat16():
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    x = np.array([256, 1, 1], bfloat16)

    @einjit.jit
    def function(x):
        wide = np.add(x, x[::-1], dtype="f4")
        return wide, np.negative(wide, dtype=bfloat16), x.sum(), x.mean(dtype="f8"), np.dot(x, x)

    results = function(x)
    assert [r.dtype for r in results] == [np.float32, bfloat16, bfloat16, np.float64, bfloat16]
    assert (results[0].tolist(), float(results[2]), results[3]) == ([257, 2, 257], 258, 86)
