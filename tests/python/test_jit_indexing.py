"""Indexing by arrays under jit gives NumPy's values, views and errors."""

import os
import random
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plain_and_jitted import assert_acts_alike, assert_same, function_of

import einjit

INTEGER_DTYPES = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
COUNT = int(os.environ.get("EINJIT_TEST_KEYS", "400"))


class RandomKey:
    """The text of an index, which is sometimes wrong. `traced` holds the arrays that it names."""

    def __init__(self, rng, shape):
        self.rng, self.traced = rng, []
        self.index_shape = rng.choices([1, 2, 3, 3, 0], [3, 3, 3, 3, 0.3], k=rng.randrange(3))
        items, rest = [], list(shape)
        while rest and rng.random() < 0.85:
            if rng.random() < 0.1 and "..." not in items:
                items.append("...")
                del rest[: rng.randint(0, len(rest))]
                while rest:
                    items.append(self._item(rest))
            else:
                items.append(self._item(rest))
        self.text = ", ".join(items) + "," * (rng.random() < 0.3) if items else "()"

    def _item(self, rest):
        rng, draw = self.rng, self.rng.random()
        if draw < 0.1:
            return rng.choice(["None", "None", "None", "True", "False"])
        if draw < 0.18:
            shape = [rest.pop(0) for _ in range(min(len(rest), rng.randint(1, 2)))]
            return f"np.array({self._drawn(shape, 0, 2).tolist()}, bool).reshape({shape})"
        extent = rest.pop(0)
        if draw < 0.45:
            return rng.choice([":", ":", "1:", "::-1", ":2", "::2", "-2::-3"])
        reach = extent + (rng.random() < 0.04 or not extent)
        if draw < 0.55:
            return str(rng.randrange(-reach, reach))
        shape = [n if rng.random() < 0.8 else 1 for n in self.index_shape[rng.randrange(2) :]]
        dtype = rng.choice(INTEGER_DTYPES)
        array = self._drawn(shape, 0 if "u" in dtype else -reach, reach).astype(dtype)
        if draw < 0.63:
            return str(array.tolist())
        if draw < 0.7:
            return f"np.array({array.tolist()}, {dtype!r})"
        self.traced.append(array)
        return f"k[{len(self.traced) - 1}]" + "[()]" * (rng.random() < 0.5)

    def _drawn(self, shape, low, high):
        return np.asarray(
            np.random.default_rng(self.rng.getrandbits(32)).integers(low, high, shape)
        )


def outcome(function, x, k):
    x = x.copy("K")
    try:
        return function(x, k), x
    except (IndexError, ValueError, TypeError) as error:
        return type(error).__name__, x


STATEMENTS = [
    "return {x}[{key}]",
    "y = {x}[{key}]; y += 1; return y",
    "y = {x}[{key}]; {x}[...] = 7; return y",
    "return {x}[{key}].ravel('K')",
    "{x}[{key}] = {value}",
    "{x}[{key}] = {value}",
    "{x}[{key}] += {value}",
    "np.{ufunc}.at({x}, np.s_[{key}], {value})",
    "np.{ufunc}.at({x}, np.s_[{key}], {value})",
]


def random_case(seed):
    rng = random.Random(seed)
    shape = rng.choices([1, 2, 3, 4, 5, 30, 0], [2, 3, 3, 3, 3, 2, 0.2], k=rng.randint(1, 4))
    x = np.random.default_rng(seed).integers(-9, 9, shape)
    x = x.astype(rng.choice(["float64", "float64", "int32"]), order=rng.choice("CCF"))
    view = rng.choice(["x", "x", "x", "x.T", "x[1:]", "x[..., ::-2]", "x[None, -1]", "x.ravel()"])
    view = view if x.size else "x"
    key = RandomKey(rng, eval(view).shape)
    zeros = list(map(np.zeros_like, key.traced))
    try:
        picked = eval(f"{view}[{key.text}]", {"np": np, "x": x, "k": zeros}).shape
    except IndexError:
        picked = ()
    if 0 in picked:  # A traced index through which nothing goes need not be checked.
        key.traced = zeros
    picked = [n if rng.random() < 0.8 else 1 for n in picked[rng.random() < 0.2 :]]
    value = f"(np.arange({np.prod(picked, dtype=int)}) % 5 - 2).reshape({picked})"
    ufunc = rng.choice(["add", "add", "subtract", "multiply", "maximum", "minimum"])
    body = rng.choice(STATEMENTS).format(x=view, key=key.text, value=value, ufunc=ufunc)
    return body, x, key.traced


@pytest.mark.parametrize("part", range(4))
def test_random_keys_act_as_in_numpy(part):
    for seed in range(part, COUNT, 4):
        body, x, k = random_case(seed)
        function = function_of("x, k", body)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            expected = outcome(function, x, k)
            try:
                assert_same(outcome(einjit.jit(function), x, k), expected)
            except Exception as error:
                raise AssertionError(f"seed {seed}: {body} on {x.shape}, {k}") from error


def arguments():
    rng = np.random.default_rng(0)
    return (
        rng.normal(size=(5, 4)),
        rng.normal(size=6).astype("float32"),
        np.arange(5, dtype="int32"),
        np.array([3, 0, 3, -1, 1, 3]),
        np.array(2),
        rng.integers(4, size=(5, 3)).astype("uint8"),
    )


def jitted_body(body):
    return einjit.jit(function_of("x, v, n, ids, i, cols", body))


@pytest.mark.parametrize(
    "body",
    [
        "return x[np.ix_(ids, cols[0])], x[np.ix_([True, False] * 2 + [True], ids)]",
        "return x[[i, i - 1]], x[[[i], [0]], ids], x[i + np.arange(3)], x[range(2)], x[[]]",
        "return x[i, i], x[i, i, ...], x[ids[0], 1], x[i, None], x[np.array(1)], v[i]",
        "row = x[ids[0]]; row *= 2; x[3, 0] = 9; return row",
        "row = x[i]; row *= 2; x[2, 0] = 9; return row",
        "row = x[ids[0], ::-1]; ids[0] = 0; row[1:][ids[4]] = 5; return x[3]",
        "a, b = x[ids[0]], x[ids[2]]; a += 1; b *= a; x[ids[1]] -= b; return a",
        "x[[0, 1]] = x[[1, 0]]; x[ids] = x[ids[::-1]]; x[:, ids[:2]] = np.ones((1, 1, 2))",
        "x[:, v[:4] > 0] = x[:, :1]; x[n > 2, 1:] = [1, 2, 3]; x[0, x[1] > 0] = 7; n[i > 1] = 3",
        "m = np.eye(5, 4) > 0; x[m] = v[:4]; x[np.eye(5, 4, 3, bool)] = 0; return x[m]",
        "return np.array(np.arange(8.0) ** 2, like=ids)[ids], np.array([1, 2], 'f4', like=i)",
        "return x.take(ids), np.take(x, cols, 1), x.take(i), x.take([1.5]), x.take(n > 1, -1)",
        "return x.take(ids * 9, 0, mode='wrap'), x.take(ids * 9, mode='clip'), i.take([0], 0)",
        "return x.take(cols * 50, 1, mode='wrap'), x[:0].take([9], 1), x.take(-7, mode='clip')",
        "y = x.take(ids[0], 0); y += 1; return np.take(x, ids, None, v), v",
        "return np.take_along_axis(x, cols, 1), np.take_along_axis(x, ids, None)",
        "return np.take_along_axis(np.eye(5), cols, -1), np.take_along_axis(x[:1], cols, 1)",
        "return np.take_along_axis(x[:, :1], cols * 0, 1).ravel('K')",
        "return x[:1].take(cols * 0, 0).ravel('K')",
        "np.put_along_axis(x, cols, x[:, 1:] * 2, 1); np.put_along_axis(x, ids, v, None)",
        "x.put(ids, v); np.put(x.T, cols, v[:2]); n.put(ids * 7, [1.5], 'wrap'); v.put(0, x)",
        "x.put([], 1); x.put(ids, []); np.put(v, ids * 5, 3, mode='clip')",
        "return np.choose(cols, [x[:, 1:], 2, v[:3], n[:, None]]), i.choose(1, 2, 3.0)",
        "return np.choose(ids, x[:2, :1], mode='wrap'), np.choose([0, 1] * 3, [v, 2.0])",
        "return np.choose(ids, (v, 1), mode='clip'), np.choose(v > 0, [v, -v], out=v)",
        "return x.compress([1, 0, 1], 0), np.compress([0, 0, 1], x), np.delete(x, [0, -1], 1)",
        "return np.repeat(x, [2, 0, 1, 3], 1), n.repeat(np.arange(5)), np.delete(v, np.s_[::2])",
        "return np.bincount(n, minlength=7), np.bincount(abs(ids), v, 4)",
        "return np.bincount([4] * 5, n), np.bincount(n[:0], v[:0]), np.bincount(n > 1, n, 2)",
        "np.add.at(n, ids, 1.0); np.subtract.at(n, ids, cols[0, 0]); np.add.at(v, ids, 0.1)",
        "np.divide.at(x, ids, v[:, None]); np.multiply.at(n, ids, ids); np.add.at(x, (i, ...), 2)",
        "np.maximum.at(cols, ids, -1); np.minimum.at(n, ids, v + 1); np.maximum.at(v, ids, np.nan)",
        "m = n > 2; np.logical_or.at(m, ids, v > 0); np.logical_and.at(m, ids, v < 1); return m",
        "np.negative.at(x, [0, 2]); np.power.at(n, i, 2); np.add.at(n, [0, 1], 1.5)",
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value encountered in at")
def test_a_function_acts_as_in_numpy(body):
    assert_acts_alike(function_of("x, v, n, ids, i, cols", body), arguments)


@pytest.mark.parametrize(
    "body",
    [
        *("x[v]", "x[1.0]", "x[[0.5]]", "x['a']", "x[2**70]", "x[v[0]]", "x[ids, cols]"),
        *("x[[True]]", "x[[], 9]", "x[[9], :0]", "x[ids, ids, ids]", "x[ids] = v", "x[i, i] = v"),
        *("x[v > 0] = 1", "x[np.eye(5, 4) > 0] = x", "n[ids] = np.nan", "cols[ids] = 300"),
        *("x.take(v)", "x.take(ids, 2)", "x.take(0, mode='x')", "x[:0].take([0], mode='clip')"),
        *("x.take(ids, out=x)", "x[:0].put(0, 1)", "x.put(v, 1)"),
        *("np.take_along_axis(x, ids, 0)", "np.take_along_axis(x, x, 0)", "x.compress([[1]])"),
        *("np.choose([2], [x, x])", "np.choose(v, [1])", "np.choose(i, [])", "np.ix_(cols)"),
        *("x.compress([1] * 6, 0)", "x.repeat([1, 2], 0)", "n.repeat([1, 1, 1, 1, -1])"),
        *("np.bincount(v, None, 3)", "np.bincount(cols, None, 9)", "np.bincount(n, v, 9)"),
        *("np.add.at(x, ids)", "np.add.at(x, ids, v)", "np.subtract.at(n > 0, ids, True)"),
    ],
)
def test_a_mistake_raises_numpys_error(body):
    if body == "x[[9], :0]" and np.lib.NumpyVersion(np.__version__) < "2.3.0":
        pytest.skip("this NumPy only warns")
    with pytest.raises((IndexError, ValueError, TypeError, OverflowError)) as plain:
        function_of("x, v, n, ids, i, cols", body)(*arguments())
    with pytest.raises(plain.type):
        jitted_body(body)(*arguments())


def test_take_casts_to_out_where_numpy_does():
    body = "n.take(ids, out=v)"
    if np.lib.NumpyVersion(np.__version__) >= "2.5.0":
        assert_acts_alike(function_of("x, v, n, ids, i, cols", body), arguments)
    else:
        with pytest.raises(TypeError, match="safe"):
            jitted_body(body)(*arguments())


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("x[i : i + 2]", r"x\[i \+ np.arange\(n\)\]"),
        ("np.ones(9)[i:]", r"i \+ np.arange\(n\)"),
        ("x[n > 1] = x[:3]", "traced mask.*np.where"),
        ("np.compress(n > 1, n)", "depend on the data"),
        ("np.repeat(n, n)", "traced counts"),
        ("np.repeat(n, i)", "traced counts"),
        ("np.bincount(n)", "minlength"),
    ],
)
def test_what_cannot_be_traced_says_what_to_write(body, message):
    with pytest.raises(TypeError, match=message):
        jitted_body(body)(*arguments())


@pytest.mark.parametrize("dtype", INTEGER_DTYPES)
@pytest.mark.parametrize(
    "body", ["return x[:, ids] * 2", "x += 1; x[:, ids] = 0", "np.add.at(x[1:], (0, ids), 1)"]
)
def test_indices_at_and_past_both_ends(body, dtype):
    function, limits = function_of("x, ids", body), np.iinfo(dtype)
    jitted, x = einjit.jit(function), np.arange(15.0).reshape(3, 5)
    jitted(x, np.zeros(20, dtype))
    misses = einjit.cache_info().misses
    for index in sorted({limits.min, -6, -5, -1, 0, 4, 5, limits.max // 2 + 1, limits.max}):
        if index < limits.min:
            continue
        ids, before = np.array([1] * 18 + [index, 2], dtype), x.copy()
        if -5 <= index < 5:
            assert_same(jitted(x, ids), function(before, ids))
        else:
            with pytest.raises(IndexError, match=f"index {index} is out of bounds .* size 5"):
                jitted(x, ids)
        assert_array_equal(x, before)
    assert einjit.cache_info().misses == misses


@pytest.mark.parametrize("body", ["np.bincount(ids, minlength=3)", "np.choose(ids, [1, 2, 3])"])
@pytest.mark.parametrize("index", [-1, 3])
def test_bins_and_choices_do_not_wrap(body, index):
    with pytest.raises(IndexError, match=f"index {index} .* size 3"):
        einjit.jit(function_of("ids", f"return {body}"))(np.array([0, index]))


def test_a_row_at_a_traced_index_may_be_any_row_to_a_jitted_callee():
    shift = einjit.jit(function_of("a, b", "a += b"))
    shift_and_read = einjit.jit(function_of("a, b", "a += 1; return b.sum()"))
    for body in "shift(x[ids[0]], x[ids[1]])", "r = x[ids[0]]; return read(r[:2], r[1:])":
        function = function_of("x, v, n, ids, i, cols", body, shift=shift, read=shift_and_read)
        assert_acts_alike(function, arguments)
    with pytest.raises(ValueError, match="traced index"):
        einjit.jit(lambda x, ids: shift_and_read(x[ids[0]], x[3]))(np.ones((5, 2)), np.array([3]))


def test_a_gradient_by_a_table_serves_every_index():
    gradient = einjit.grad(lambda table, ids, i: (table[ids] ** 2).sum() + table[i].sum())
    table, misses = np.arange(8.0).reshape(4, 2), []
    for ids, i in ([0, 3, 3], 1), ([-1, 1, 2], 2):
        expected = 2 * table * np.bincount(np.mod(ids, 4), minlength=4)[:, None]
        expected[i] += 1
        assert_array_equal(gradient(table, np.array(ids), np.array(i)), expected)
        misses.append(einjit.cache_info().misses)
    assert misses[0] == misses[1]


def test_tensors_and_their_gradients_agree_with_pytorch():
    torch = pytest.importorskip("torch")
    mask, columns = torch.tensor([True, False, True]), torch.tensor([2, 0])

    def function(table, ids):
        y = table * 1
        y[ids[:2], 1:] = table[ids[2], columns] ** 2
        return y[ids][:, mask]

    table, ids = torch.randn(4, 3, dtype=torch.float64, requires_grad=True), torch.tensor([3, 0, 3])
    results = [f(table, ids) for f in (einjit.jit(function), function)]
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(y.sin().sum(), table) for y in results))
    batch = torch.tensor([[3, 0, 3], [1, 2, -1]])
    mapped = torch.func.vmap(einjit.jit(function), (None, 0))(table, batch)
    assert_allclose(mapped.detach(), [function(table, row).detach().numpy() for row in batch])
