"""The reference interpreter against NumPy, for every dtype and on awkward values."""

import itertools

import numpy as np
import pytest

from einjit import ops, subgraph_fn

DTYPES = [np.dtype(code) for code in "?bhiqBHIQefdFD"]
UFUNCS = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.true_divide,
    "//": np.floor_divide,
    "%": np.remainder,
    "**": np.power,
    "max": np.maximum,
    "min": np.minimum,
    "<": np.less,
    "<=": np.less_equal,
    "==": np.equal,
    "!=": np.not_equal,
    ">=": np.greater_equal,
    ">": np.greater,
    "&": np.bitwise_and,
    "|": np.bitwise_or,
    "^": np.bitwise_xor,
    "~": np.invert,
    "neg": np.negative,
    "abs": np.absolute,
    "conj": np.conjugate,
} | {
    name: getattr(np, name)
    for name in ["sign", "exp", "log", "log1p", "expm1", "sqrt", "tanh", "sin", "cos"]
}


def interpret(op, *arrays):
    @subgraph_fn("Reference", "float32", "cpu", len(arrays), interpret=True)
    def graph(inputs, f, c):
        return (f(op, *inputs),), (True,)

    return graph(*arrays)[0]


def awkward_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        small = np.array([-7, -1, 0, 1, 2, 3]).astype(dtype)
        return np.append(small, np.array([limits.min, limits.max], dtype))
    if dtype.kind == "f":
        return np.array([-np.inf, -7, -1, -0.0, 0, 0.1, 1, 2, 2.5, np.inf, np.nan], dtype)
    return np.array([0, 1, -2, 0.25 + 0.125j, 1 - 3j, -1.5 + 2j, complex(np.nan, np.nan)], dtype)


def assert_agrees(actual, expected):
    assert actual.dtype == expected.dtype
    if expected.dtype.kind not in "fc":
        np.testing.assert_array_equal(actual, expected)
        return
    np.testing.assert_allclose(actual, expected, rtol=8 * np.finfo(expected.dtype).eps)


@pytest.mark.parametrize("mode", UFUNCS)
def test_elemwise(mode):
    ufunc = UFUNCS[mode]
    for dtype in DTYPES:
        values = awkward_values(dtype)
        arrays = [values[:, None], values][: ufunc.nin]
        if mode == "**" and dtype.kind == "i":
            arrays[1] = values[values >= 0]
        try:
            with np.errstate(all="ignore"):
                expected = ufunc(*arrays)
        except TypeError:
            with pytest.raises(TypeError):
                interpret(mode, *arrays)
        else:
            assert_agrees(interpret(mode, *arrays), expected)


def test_promotion_and_casts():
    for source, target in itertools.product(DTYPES, repeat=2):
        values = np.array([0, 1, 2.75, 100]).astype(source)
        expected = (values if target.kind == "c" else values.real).astype(target)
        assert_agrees(interpret(ops.TypeCvt(target), values), expected)
        assert_agrees(interpret("+", values, expected), values + expected)


@pytest.mark.parametrize(
    ("mode", "function"),
    [("sum", np.sum), ("product", np.prod), ("mean", np.mean), ("max", np.max), ("min", np.min)],
)
def test_reduce(mode, function):
    for dtype, axis in itertools.product(DTYPES, range(3)):
        values = (np.arange(24).reshape(2, 3, 4) * 5 % 7 - 2).astype(dtype)
        expected = function(values, axis=axis, keepdims=True)
        assert_agrees(interpret(ops.Reduce(mode, axis), values), expected)
