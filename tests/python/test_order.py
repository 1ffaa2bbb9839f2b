"""Running folds, sorts and searches under jit, against NumPy."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plain_and_jitted import assert_acts_alike, function_of

import einjit

REALS = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]
DTYPES = [*REALS, "c8", "c16"]
SPECIALS = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0]


def numbers(rng, shape, dtype):
    """With ties, the ends of the dtype's range, and now and then NaNs."""
    dtype = np.dtype(dtype)
    if dtype.kind == "c":
        parts = numbers(rng, (*shape, 2), dtype.char.lower())
        return parts.view(dtype)[..., 0]
    if dtype.kind == "f":
        values = rng.normal(size=shape).round(rng.choice([0, 1, 9]))
        ends = SPECIALS[rng.choice([0, 2]) :]
    elif dtype.kind == "b":
        return rng.random(shape) < rng.choice([0.02, 0.5, 0.98])
    else:
        limits = np.iinfo(dtype)
        values = rng.integers(limits.min, limits.max, shape, dtype) >> int(
            rng.integers(limits.bits)
        )
        ends = [limits.min, limits.max]
    rare = rng.random(shape) < rng.choice([0, 0.01, 0.2])
    return np.where(rare, rng.choice(np.array(ends, dtype), shape), values.astype(dtype))


def in_some_layout(rng, x):
    way = rng.integers(6)
    if way == 1:
        return np.asfortranarray(x)
    if way == 2:
        return np.flip(np.flip(x).copy())
    if way == 3:
        return np.repeat(x, 2, -1)[..., ::2]
    if way == 4:
        return x.astype(x.dtype.newbyteorder())
    if way == 5:
        return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)
    return x


def orderings(x, axis):
    return [
        np.sort(x, axis),
        np.argsort(x, axis, stable=True),
        np.argmax(x, axis),
        np.argmin(x, axis, keepdims=True),
        np.maximum.accumulate(x, axis or 0),
        np.minimum.accumulate(x, axis or 0),
    ]


def assert_equals_numpy(function, *args):
    with np.errstate(all="ignore"):
        expected = function(*args)
    for place, pair in enumerate(zip(einjit.jit(function)(*args), expected, strict=True)):
        ours, theirs = (np.asarray(x, x.dtype.newbyteorder("=")) for x in pair)
        assert_array_equal(ours, theirs, f"result {place}", strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_orderings_of_any_layout_and_axis(dtype):
    rng = np.random.default_rng(DTYPES.index(dtype))
    for shape in (5,), (700,), (3, 40), (300, 5), (2, 33, 70), (1, 9, 1), (4, 3, 2, 5):
        for axis in None, *range(len(shape)):
            assert_equals_numpy(orderings, in_some_layout(rng, numbers(rng, shape, dtype)), axis)


@pytest.mark.parametrize("dtype", ["i1", "f4", "f8"])
def test_every_short_length(dtype):
    x = numbers(np.random.default_rng(0), (3, 270), dtype)
    lengths = [*range(1, 70), *range(125, 132), *range(253, 270)]
    assert_equals_numpy(lambda x: [y for n in lengths for y in orderings(x[:, :n], 1)[:3]], x)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8", "u4"])
def test_long_lines_of_awkward_patterns(dtype):
    rng, n = np.random.default_rng(0), 100_003
    ramp = np.arange(n)
    patterns = [
        *(ramp, ramp[::-1], ramp * 0, ramp % 2, ramp % 16, np.minimum(ramp, ramp[::-1])),
        *(np.where(ramp % 999 == 0, ramp, 7), 2 ** (ramp % 31), numbers(rng, (n,), dtype)),
    ]

    def ends(x):
        return *orderings(x, 0), np.sort(x[1:])[n // 2], np.argsort(x[2:], stable=True)[-9:]

    for pattern in patterns:
        assert_equals_numpy(ends, pattern.astype(dtype))


def test_keys_that_differ_only_in_their_last_bits():
    rng = np.random.default_rng(0)
    for n in 40, 3000:
        low = rng.integers(0, 50, (3, n))
        close = 1 + low * 2.0**-52 + rng.integers(0, 3, (3, n))
        wide = low + rng.choice([-(2**63), 0, 2**62], (3, n))
        for x in close, wide:
            for part in np.s_[:], np.s_[:7], np.s_[-7:], np.s_[n // 2 : n // 2 + 3]:
                assert_equals_numpy(lambda x, part=part: [x.argsort(stable=True)[:, part]], x)


def test_only_a_stable_sort_keeps_the_order_of_zeros():
    x = np.array([0.0, -0.0, 1, 0.0, -np.nan, -0.0, -1])
    stable, plain = einjit.jit(lambda x: (np.sort(x, kind="stable"), np.sort(x)))(x)
    assert stable.tobytes() == np.sort(x, kind="stable").tobytes()
    assert plain.tobytes() == np.array([-1, -0.0, -0.0, 0.0, 0.0, 1, -np.nan]).tobytes()


@pytest.mark.parametrize("dtype", DTYPES)
def test_running_sums_and_products(dtype):
    rng = np.random.default_rng(0)

    def totals(terms, factors, axis):
        return [
            np.cumsum(terms, axis),
            np.flip(np.flip(terms, axis).cumsum(axis, terms.dtype), axis),
            np.cumprod(factors, axis),
            np.logical_and.accumulate(terms, axis or 0),
            np.logical_or.accumulate(terms, axis or 0),
        ]

    for shape in (300,), (9, 40), (2, 30, 3):
        for axis in None, *range(len(shape)):
            terms = in_some_layout(rng, rng.integers(0, 4, shape).astype(dtype))
            assert_equals_numpy(totals, terms, rng.choice([1, -1], shape).astype(dtype), axis)


def test_running_sums_are_accurate_and_never_fall():
    rng = np.random.default_rng(0)
    p = rng.random(1_000_003) * (rng.random(1_000_003) < 0.3)
    for x in p, p.astype("f4"):
        totals, exact = einjit.jit(np.cumsum)(x), np.cumsum(x, dtype=np.longdouble)
        assert (np.diff(totals) >= 0).all()
        assert abs(totals - exact).max() <= abs(np.cumsum(x) - exact).max()
    assert_allclose(totals, exact, rtol=2 * np.finfo("f4").eps)


def test_a_running_product_overflows_only_where_numpys_does():
    x = np.ones(500_000)
    x[[0, -2, -1]] = 1e-300, 1e200, 1e200
    assert_equals_numpy(lambda x: [np.cumprod(x)], x)


@pytest.mark.parametrize("dtype", DTYPES)
def test_searches(dtype):
    rng = np.random.default_rng(0)

    def places(table, values):
        return np.searchsorted(table, values), table.searchsorted(values, "right")

    for length, shape in (0, (3,)), (1, ()), (2, (0,)), (7, (5, 7)), (1000, (1100,)):
        both = numbers(rng, (length + int(np.prod(shape)),), dtype)
        table, values = in_some_layout(rng, np.sort(both[:length])), both[length:].reshape(shape)
        assert_equals_numpy(places, table, values)


@pytest.mark.parametrize(
    "body",
    [
        "x.sort(); return x",
        "x.T[1:].sort(0, kind='stable'); i[::-1].sort()",
        "y = x * 2; y.sort(axis=0); return y, x.cumsum(1), x.cumprod(), i.argsort(stable=True)",
        "x += x.cumsum(0); np.cumsum(x, 1, out=x)",
        "return np.nancumsum(np.where(x > 0, x, np.nan), 1), np.nancumprod(i), np.cumsum(x[0, 0])",
        "return np.sort(x[:0]), np.sort(x[:, :0]), x[:0].argmax(1), x[:, :0].cumsum(1)",
        "return np.sort(x)[:, -2:], np.argsort(-x, 0)[:2], np.sort(x, None)[::-3]",
        "k = np.argsort(x)[:, 1:3]; return k, np.take_along_axis(x, k, 1), np.sort(x).diagonal()",
        "return np.argsort(x, 0)[1], np.sort(i)[:, -1] * 2, np.sort(x)[::2, 3]",
        "return np.partition(x, 2)[:, 2], x.argpartition([1, -1], 0)[[1, -1]]",
        "x.partition(3); x[:, :3].sort(); x[:, 4:].sort()",
        "return np.lexsort((x[0], i[0] % 2)), np.lexsort(i % 2), np.lexsort([x, i // 3], 0)",
        "return np.searchsorted([-1, 0, 1], x), np.searchsorted(np.sort(x[0]), 0.1), x[0].argmin()",
        "return np.searchsorted(x[0], i, 'right', np.argsort(x[0])), np.sort(i[0]).searchsorted(x)",
        "return np.digitize(x, [-1, 0, 0, 1]), np.digitize(i, [4, 2, 1], True), np.digitize(x, [])",
        "s = np.sort(i[0]); return [np.digitize(i, b, r) for b in (s, s[::-1]) for r in (0, 1)]",
        "return np.argmin(abs(x[:, :, None] - x[0]), 1), np.argmax(x[:, None] + x[0, :, None])",
        "return np.cumsum(x.T.ravel()).reshape(4, 6) / 2, np.cumsum(x[i[0] % 4], 1)[i[1] % 4]",
        "return np.cumsum(x @ x.T, 0).sum(0), np.cumsum(x.sum(1)), np.cumsum(x, 1)[:, -1] > 0",
        "return np.sort(np.broadcast_to(x[:, :1], (3, 4, 5))), np.cumsum(np.ones_like(x), 1)",
        "return np.cumsum(x, 0).ravel('K'), np.sort(x.T).ravel('K'), np.argsort(x.T).ravel('K')",
        "return np.cumsum(i * 40, dtype='i1') * 1.5, np.cumsum(x > 0, dtype=bool) + 1",
    ],
)
def test_spellings(body):
    def arguments():
        rng = np.random.default_rng(0)
        return rng.normal(size=(4, 6)), rng.integers(0, 6, (4, 6))

    assert_acts_alike(function_of("x, i", body), arguments)


@pytest.mark.parametrize(
    "body",
    [
        *("np.sort(x, 2)", "np.sort(x[0, 0])", "np.sort(x, kind='bogus')", "x.sort(None)"),
        *("np.sort(x, order='a')", "x.argsort(kind='stable', stable=True)", "x[:0].argmax(0)"),
        *("np.partition(x, 3)", "np.argpartition(x, 1.0)", "np.add.accumulate(x[0, 0])"),
        *("np.add.accumulate(x, None)", "np.cumsum(x, out=x)", "np.cumsum(x, (0, 1))"),
        *("np.searchsorted(x, 1)", "np.searchsorted(x[0], 1, 'up')", "np.lexsort((x, x[0]))"),
        *("np.searchsorted(x[0], 1, sorter=[0])", "np.searchsorted(x[0], 1, sorter=x[0])"),
        *("np.digitize(x, [0, 2, 1])", "np.digitize(x * 1j, [0])", "np.digitize(x, x)"),
    ],
)
def test_what_numpy_refuses_is_refused_alike(body):
    function = function_of("x", f"return {body}")
    with pytest.raises((TypeError, ValueError)) as expected:
        function(np.ones((2, 3)))
    with pytest.raises(expected.type):
        einjit.jit(function)(np.ones((2, 3)))


def test_halves_tie_as_they_do_when_rounded():
    x = np.array([1, 1.001, 1.002, 1], "f2")
    assert_equals_numpy(lambda x: [np.argsort(x + 8, stable=True), np.argmax(x + 8)], x)


def plan_of(function, *args):
    return einjit.explain(einjit.jit(function), *args)


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("np.argmin(abs(x - y))", "argmin"),
        ("np.argmax(x.T * y.T, 0) + 1", "argmax"),
        ("np.cumsum(np.exp(x) * y, 0) / 2", "cumsum"),
        ("np.maximum.accumulate(x[::-1, ::2], 1)", "cummax"),
        ("np.sort(x * y)", "sort"),
        ("np.sort(x, None)", "sort"),
        ("np.argsort(-x)[:, :5]", "argsort"),
        ("np.searchsorted(x, y)", "search"),
    ],
)
def test_one_step_needs_no_temporary(body, kind):
    x, y = np.ones((2, 2000, 2000), "f4")
    plan = plan_of(function_of("x, y", f"return {body}"), x[0] if kind == "search" else x, y)
    assert [step.kind for step in plan.steps] == [kind]
    assert plan.peak_bytes < einjit.get_num_threads() * 2**20


def test_a_sort_that_is_read_twice_keeps_only_what_is_read():
    def top(x):
        order = np.argsort(-x)[:, :5]
        return order, np.take_along_axis(x, order, 1)

    x = np.random.default_rng(0).random((1000, 1000))
    assert plan_of(top, x).peak_bytes < x.nbytes / 8
    assert_equals_numpy(top, x)


@pytest.mark.parametrize(
    "body", ["((b * b).sum(1) - 2 * a @ b.T).argmin(1)", "np.sort(a @ b.T).cumsum(1).max(1)"]
)
def test_a_product_is_read_slice_by_slice(body):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-9, 9, (rows, 8)).astype("f4") for rows in (20_000, 300))
    function = function_of("a, b", f"return {body}")
    assert plan_of(function, a, b).peak_bytes <= 12_000_000
    assert einjit.explain(einjit.jit(function), a, b, memory_limit=200_000).peak_bytes <= 200_000
    assert_array_equal(einjit.jit(function)(a, b), function(a, b))


def test_ctrl_c_ends_long_lines():
    script = """
import os, signal, sys, threading, numpy as np, einjit
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
wide = np.lib.stride_tricks.sliding_window_view(np.random.rand(2 * 10**6), 10**6)
for function in np.argmax, lambda x: np.sort(x)[:, 5000]:
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        einjit.jit(function)(wide)
    except KeyboardInterrupt:
        continue
    sys.exit("not interrupted")
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.5.0", reason="new in NumPy 2.5")
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float64", "complex64"])
def test_descending_keeps_nans_last_and_equals_in_order(dtype):
    x = np.random.default_rng(0).integers(-3, 4, (3, 50)).astype(dtype)
    if x.dtype.kind in "fc":
        x[:, ::7] = np.nan
    elif x.dtype.kind == "i":
        x[:, ::7] = np.iinfo(dtype).min

    def descending(x):
        in_place = x.copy()
        in_place.sort(0, descending=True)
        stable = {"stable": True, "descending": True}
        return in_place, np.sort(x, descending=True), np.sort(x, **stable), x.argsort(**stable)

    for actual, expected in zip(einjit.jit(descending)(x), descending(x), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)
