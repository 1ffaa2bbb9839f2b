"""Arrays that a traced function makes, and then writes traced values to."""

import copy
import pickle
import threading
import types
from unittest import mock

import numpy as np
import pytest
import scipy.linalg
from numpy import zeros
from numpy.random import default_rng
from plain_and_jitted import assert_acts_alike, assert_same, function_of

import einjit

TABLE = np.arange(12.0).reshape(3, 4)


def arguments():
    rng = np.random.default_rng(0)
    return rng.normal(size=4), rng.normal(size=(3, 4)), np.array([2, 0, 2])


@pytest.mark.parametrize(
    "body",
    [
        *(
            f"a = np.{made}; b = a; a[1] = v.sum(); a += v[0]; return a, b"
            for made in (
                *("zeros(4)", "ones((2, 3), np.float32)", "full(3, 2.5)", "eye(3)", "arange(4.0)"),
                *("linspace(0, 1, 5)", "array([[1.0, 2], [3, 4]])", "array(TABLE)", "copy(TABLE)"),
                *("zeros_like(TABLE)", "zeros((2, 3), order='F')", "mgrid[0:1:3j, 0:1:2j][0]"),
                *("exp(np.arange(3))", "where(np.arange(3) > 1, 1.0, 2)", "r_[1.0, 2:4]"),
                *("arange(6.0).reshape(2, 3).T", "arange(9.0)[[1, 5]]", "hanning(4)"),
                *(
                    "sin(TABLE)",
                    "sort([3.0, 1])",
                    "fft.fftfreq(4)",
                    "random.RandomState(0).rand(3)",
                ),
                *("ones((3, 3))[:, [0, 1]]", "linalg.inv(np.eye(2))", "ones((2, 2)).sum(0)"),
                *("random.default_rng(0).normal(size=3) * 2", "meshgrid([1.0, 2], [3.0, 4])[0]"),
            )
        ),
        "a = np.empty(4); a[:2] = v[2:]; a[2:] = 1; return a",
        "a = np.zeros(4, int); a[:] = 3 * v; return a",
        "a = np.ones(2); a.resize(4, refcheck=False); a += v; return a",
        "a = np.zeros(()); a += v[0]; return a",
        "a = np.zeros((0, 4)); b = a[:, 1]; a += v; return a, b",
        "return np.array([v[0], 1, v[1]]), np.array([[v, v], [m[0], np.ones(4)]], 'f4')",
        "a = np.asarray(v); a[0] = 5; b = np.array(v); b[1] = 7; return b, np.asarray(v[0])",
        "return np.ascontiguousarray(m.T).ravel('K'), np.array(v, ndmin=3), np.full((2, 4), v)",
        "return np.r_[v, 0, 1:3, v[0]], np.c_[v, v], np.c_[m, m[:, 0]]",
        "return np.mean([v[0], 1]), np.sum([v, v], 0), np.sqrt([v * v]), np.linalg.norm((v[0], 2))",
        "return np.float32(v), np.float64(v[0]), np.int32(9 * v[0]), round(v[0], 2)",
        "return np.take(TABLE, i), np.full_like(TABLE, v[0]), np.concatenate([v, i])",
        "g = np.random.default_rng(0); return g.normal(v, 2), g.uniform(high=v[0] + 9, size=3)",
        "f = np.max; g = np.zeros; return f is np.max, np.zeros is g, np.float32 is np.single",
        # Views that were taken before the write.
        "a = np.zeros((3, 4)); r, c = a[1], a[::-1, 2]; a[...] = m; r += v; return a, r, c",
        "a = np.zeros(12); g = a.reshape(3, 4); t = g.T[1:]; g[1] = v; t *= 2; return a, g, t",
        "a = np.zeros((4, 4)); d = a.diagonal(); f = a.ravel(); a += v; f[3] = 9; return d + 0, a",
        "a = np.ones((3, 4), order='F'); f = a.T.ravel(); a *= m; return f, a.ravel('K')",
        "a = np.zeros(4); b = np.broadcast_to(a, (2, 4)); a += v; return b + 1",
        "a = np.zeros(4, complex); r = a.real; a.imag = v; r += m[0]; return a, r + 0",
        "a = np.zeros((3, 4)); [row.__setitem__(..., k * v) for k, row in enumerate(a)]; return a",
        "a = np.ones(4); b = np.asarray(a); c = a.copy(); b -= v; return a, c",
        "a = np.ones(4); early = a * v; a[0] = 2; later = a * v; a += v; return early, later, a",
        # Other ways to write.
        "a = np.zeros(4); np.add(v, 1, out=a); np.multiply(a, a, a); return a",
        "a = np.zeros(3); np.dot(m, v, a); b = np.zeros(4); m.sum(0, out=b); return a, b",
        "a = np.zeros(4); np.add.at(a, i, v[1:]); np.put(a, 1, v[0]); return a",
        "a = np.zeros((4, 4)); np.fill_diagonal(a, v); np.copyto(a[0], v); return a",
        "a = np.zeros(4); a.fill(v[0]); b = np.zeros(4); b[i] = 1; b[v > 0] += 2; return a, b",
        "a = np.zeros((3, 4)); row = a[i[0]]; row += 1; return a",
        "a = np.zeros(4); np.einsum('ij->j', m, out=a); return a",
        "a = np.zeros(4); einjit.jit(lambda o, x: o.__iadd__(x))(a, v); return a",
        # Once written, it serves wherever a traced value does.
        "a = np.zeros(4); a[:] = v; return v * a, TABLE @ a, np.stack([a, v]), {'a': [a]}, -a",
        "a = np.zeros(3, int); a[:] = i; return m[a], m[a, a], np.take(v, a), v.take(a), len(a)",
        "a = np.zeros(4); a[:] = v; return einjit.einsum('i,i', a, a), einjit.grad(np.sum)(a)",
        "a = np.zeros(4); a[:] = v; m[0] = a; return copy.deepcopy(a), np.array([a, a]), sum(a)",
        # Looking up in it does not make it traced.
        "a = np.eye(3); return a[i], a.take(i), np.arange(5.0).searchsorted(v), bool(a[0, 0])",
    ],
)
def test_it_acts_as_in_numpy(body):
    assert_acts_alike(function_of("v, m, i", body, TABLE=TABLE, copy=copy), arguments)
    assert TABLE.tolist() == np.arange(12.0).reshape(3, 4).tolist()


def test_one_that_meets_no_traced_value_is_ordinary():
    def function(v):
        grid = np.linspace(0, 1, 4)
        assert isinstance(grid, np.ndarray)
        assert type(grid.sum()) is type(grid @ grid) is type(grid.std()) is np.float64
        assert repr(grid) == repr(pickle.loads(pickle.dumps(grid)))
        roots = scipy.linalg.solve(np.eye(4) + np.outer(grid, grid), grid)
        kept = np.unique(grid[grid > 0.5])
        names = np.array(["a", "b"])
        both = einjit.einsum("i,i->i", grid, grid, out=np.zeros(4), precision="highest")
        return v * roots * both + (kept.sum() if grid.max() > 0.5 and names[0] == "a" else 0), grid

    assert_acts_alike(function, lambda: arguments()[:1])


def test_types_keep_their_meaning():
    def function(v):
        a = np.zeros(4, dtype=np.float32)
        a += v
        tests = isinstance(a, np.ndarray), isinstance(v, np.ndarray), isinstance(v[0], np.ndarray)
        return a, *tests, a.dtype == np.float32, np.isscalar(v[0]), isinstance(v[0], float)

    assert_acts_alike(function, lambda: arguments()[:1])


def helper_with_imported_names(v):
    out = zeros(4) + default_rng(0).random(4)
    out += v
    return out


class Model:
    def start(self, v):
        from numpy import ones

        self.state = ones(4)
        self.state *= v
        self.plain = np.ones(2)
        return helper_with_imported_names(self.state)


def test_helpers_and_import_styles_are_reached():
    model, plain, v = Model(), Model(), arguments()[0]
    assert_same(einjit.jit(model.start)(v), plain.start(v))
    assert_same(einjit.jit(Model.start)(model, v), plain.start(v))
    assert_same(vars(model), vars(plain))


def test_the_legacy_generator_gives_local_arrays():
    @einjit.jit
    def function(v):
        np.random.seed(0)  # noqa: NPY002
        weights = np.random.randn(4)  # noqa: NPY002
        weights -= v
        return weights

    assert_same(function(np.ones(4)), np.random.RandomState(0).randn(4) - 1)


@pytest.mark.parametrize("fails", [False, True])
def test_nothing_stays_changed_and_other_threads_see_numpy(fails):
    original, kept, seen = np.zeros, [], []

    def look():
        seen.extend([np.zeros is original, type(np.zeros(2)), type(zeros(2)), type(kept[0] + 1)])

    def function(v):
        kept.extend([np.ones(3)[1:], zeros])
        (thread := threading.Thread(target=look)).start()
        thread.join()
        return v + zeros(4) / (1 // (not fails))

    with pytest.raises(ZeroDivisionError) if fails else mock.patch.dict({}):
        einjit.jit(function)(np.ones(4))
    assert seen == [True, np.ndarray, np.ndarray, np.ndarray]
    assert type(np) is type(np.random) is types.ModuleType
    assert np.zeros is zeros is original
    assert type(kept[0]) is type(kept[0].base) is type(kept[1](2)) is np.ndarray


def test_threads_trace_at_once():
    barrier, results = threading.Barrier(4), {}

    def function(v, k):
        a = np.zeros(4)
        barrier.wait(30)
        a += k * v
        return a + zeros(4)

    def run(k):
        results[k] = einjit.jit(function)(np.ones(4), k)[0]

    threads = [threading.Thread(target=run, args=(k,)) for k in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {k: k for k in range(4)}
    assert type(np) is types.ModuleType


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("a = TABLE; a += v", TypeError, "outside the trace.*np.array"),
        ("a = np.asarray(TABLE); a += v", TypeError, "outside the trace"),
        ("a = np.asarray(Frame()); a += v", TypeError, "outside the trace"),
        ("return TABLE[i]", TypeError, r"np.array\(table\)\[ids\]"),
        ("a = np.zeros(4); a += v; return a if a[0] else v", TypeError, "branching"),
        ("a = np.zeros(4); a += v; return scipy.linalg.lu(np.diag(a))", Exception, "at <string>"),
        ("a = np.zeros(4); b = a.view(np.ndarray); a += v; return b * v", TypeError, "stale"),
        ("a = np.zeros(4); b = np.frombuffer(a); a += v; return b.sum() * v", TypeError, "stale"),
        ("a = TABLE * 0; a[0, 0] = v[0]", TypeError, "inside the function"),
        ("a = np.zeros(4); b = a.view(int); a += v; return b + 1", ValueError, "another dtype"),
        ("a = np.zeros(4); a.flags.writeable = False; a += v", ValueError, "read-only"),
        ("a = np.zeros(4, int); a += v", TypeError, "annot cast"),
        ("a = np.zeros(4); einjit.grad(lambda x: a.__iadd__(x).sum())(v)", TypeError, "captured"),
    ],
)
def test_a_mistake_is_named(body, error, message):
    frame = type("Frame", (), {"__array__": lambda *_, **__: TABLE})
    with pytest.raises(error, match=message):
        einjit.jit(function_of("v, m, i", body, TABLE=TABLE, Frame=frame, scipy=scipy))(
            *arguments()
        )
    assert type(TABLE) is np.ndarray
    assert TABLE[1, 1] == 5


def test_a_derivative_passes_through():
    def loss(v):
        out = np.ones(3)
        out[1:] *= v[:2] ** 2
        return np.array([out.sum(), v[3]]).prod()

    assert_same(einjit.grad(loss)(np.array([1.0, 2, 3, 4])), np.array([8.0, 16, 0, 6]))


def test_zeros_take_no_memory_in_the_trace():
    jitted = einjit.jit(lambda v: np.zeros((500, 4)) + v)
    assert jitted._traced_for((np.ones(4),), {})[0].captured == ()
