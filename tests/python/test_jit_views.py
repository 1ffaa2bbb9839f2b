"""Views, copies and writes under jit follow NumPy's rules, for the arguments' real memory."""

import copy
import cProfile
import functools
import itertools
import pstats

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from numpy.testing import assert_array_equal
from plain_and_jitted import assert_acts_alike, assert_same, function_of

import einjit
from einjit import grad, jit, jvp, value_and_grad, vjp


def numbers(*shape):
    return np.arange(1.0, np.prod(shape) + 1).reshape(shape).copy()


LAYOUTS = [
    lambda: [numbers(2, 4, 6)],
    lambda: [numbers(6, 4, 2).T],
    lambda: [numbers(4, 2, 6).swapaxes(0, 1)],
    lambda: [numbers(2, 4, 12)[..., ::2]],
    lambda: [numbers(2, 5, 6)[:, 1:]],
    lambda: [numbers(2, 4, 6)[::-1, ::-1, ::-1]],
    lambda: [numbers(6, 4, 2).T[:, ::-1]],
]

VIEWS_OR_COPIES = """
x[:, 0, 0].ravel(); x[0, 0].ravel(); x[:, 0, 0].reshape(-1); x.ravel(); x.flatten(); x.reshape(-1)
x.reshape(8, 6); x.reshape(2, 24); x.reshape(2, 2, 2, 6); x.T.reshape(-1); x[:1].reshape(24, 1)
x.ravel("F"); x.ravel("A"); x.ravel("K"); x.flatten("K"); x.flatten("a"); x[::-1].ravel("K")
x.reshape(8, 6, order="F"); x.reshape(8, 6, order="A"); x.reshape(-1).reshape(6, 8).T.ravel("K")
x.astype(float, copy=False); x.astype(float, "C", copy=False); x.astype(float, "A", copy=False)
x.conj(); np.conj(x); x.real; +x; np.diff(x, 0); np.atleast_2d(x); np.squeeze(x); np.flip(x, 1)
np.broadcast_arrays(x, x[0])[0]; np.einsum("ijk->kij", x); np.split(x, 2, 1)[1]; np.roll(x, 0, ())
np.tile(x, 1); x.repeat(1, 0); np.pad(x, 0); np.concatenate([x]); x.clip(None, 99); x.sum(())
""".strip().replace("\n", "; ").split("; ")  # fmt: skip


@pytest.mark.parametrize("expression", VIEWS_OR_COPIES)
def test_view_or_copy_follows_the_arguments_strides(expression):
    through_the_view = function_of("x", f"v = {expression}; v += 100; return v * 1")
    through_the_base = function_of("x", f"v = {expression}; x *= 2; return v * 1")
    assert_acts_alike(through_the_view, *LAYOUTS, calls=1)
    assert_acts_alike(through_the_base, *LAYOUTS[:2], calls=1)


INTERMEDIATES = """
x * 2; np.exp(x.T / 99); x + x[0]; x + np.ones((6, 4, 2)).T; np.add(x, 1, order="F"); x.T > 3
np.where(x > 3, x, 0); x.sum(1); x.T.max(0); x.mean(2); x.copy(); x.copy("K"); np.copy(x)
copy.copy(x); copy.deepcopy(x); x.astype("f4"); x.astype("f4", "F"); np.zeros_like(x)
np.ones_like(x, order="C"); np.concatenate([x, x], 1); np.stack([x[0], x[1]], 1); np.roll(x, 1, 2)
np.pad(x, 1); np.diff(x); x @ x.mT; np.einsum("ijk,ijl->lki", x, x); np.tril(x); x.clip(0, 9)
x * [1, 2, 3, 4, 5, 6]; np.where([1, 0, 1, 0, 1, 0], x, 2); x.imag + x
np.tensordot(x, x, (0, 0)); (x.T * 2).T + 1; np.broadcast_to(x[0], x.shape) * 2; (x * 1j).imag * 1
""".strip().replace("\n", "; ").split("; ")  # fmt: skip


@pytest.mark.parametrize("expression", INTERMEDIATES)
def test_intermediate_results_have_numpys_layouts(expression):
    body = f"y = {expression}; y.reshape(-1)[1] = 0; y.T.ravel()[2] = 0; return y, y.ravel('K')"
    assert_acts_alike(function_of("x", body, copy=copy), *LAYOUTS[:4], calls=1)


def test_strides_cause_a_new_trace_only_where_they_matter():
    traces = []

    @jit
    def function(x, y):
        traces.append(1)
        flat = x.reshape(-1)
        flat += y.reshape(-1)

    c, fortran = numbers(2, 3), numbers(3, 2).T
    for x, y in [(c, c + 1), (c, fortran), (fortran, c), (c, fortran), (fortran, c)]:
        function(x, y)
    assert len(traces) == 2


@pytest.mark.parametrize(
    "step",
    ["v[1:]", "v[::-1].T[None][0]", "v.reshape(2, -1).ravel()", "v.reshape(-1, 2)[1:].ravel()"],
)
def test_a_write_through_a_thousand_nested_views(step):
    def function(x):
        v = functools.reduce(function_of("v, _", f"return {step}"), range(1000), x)
        x *= 2
        v += 1
        return v.sum()

    assert_acts_alike(function, lambda: [numbers(2010)], calls=1)


@pytest.mark.parametrize("step", ["v[1:]", "v.reshape(2, -1)[:].reshape(-1, 4).ravel()"])
def test_the_graph_of_nested_writes_grows_linearly(step):
    def node_count(steps):
        def function(v):
            for _ in range(steps):
                v = eval(step)
                v[0] += 1

        return len(jit(function)._subgraph_for(numbers(400))[0].nodes)

    assert node_count(200) < 2.1 * node_count(100)


@pytest.mark.parametrize("is_alias", [False, True])
def test_writes_do_not_slow_a_long_chain_of_reshapes(is_alias):
    square = numbers(4, 4)

    def calls(steps):
        def function(x, y):
            for _ in range(steps):
                y[0] = 1
                x = x.T.reshape(-1).reshape(4, 4)
            return x

        with cProfile.Profile() as profile:
            jit(function)._subgraph_for(square, square[0] if is_alias else numbers(4))
        return pstats.Stats(profile).total_calls

    assert calls(200) < 2.1 * calls(100)


OVERLAPS = """
x, x; x, x.T; x[::-1], x; x[1:], x[:-1]; x[:, 1:], x[:, :-1]; x[0], x[:, 1]; x, x[2]; x[0], x[1]
x[::2, ::2], x[1:3, 1:3]; x[:, ::2], x[:, 1::2]; x.ravel()[2:6], x[:, 0]; x.ravel()[::5], x[::-1, 1]
x, np.broadcast_to(x[1], (4, 4)); x[1], x.diagonal(); x[1:, 1:], x[1, 1, ...]; x[:0], x[:0]
""".strip().replace("\n", "; ").split("; ")  # fmt: skip


def overlapping(pair, base=lambda: numbers(4, 4)):
    return lambda: function_of("x", f"return {pair}")(base())


@pytest.mark.parametrize(
    "body", ["a += 1; return a * b", "a += b; a *= b", "c = b * 1; a[-1:] = 0; return b - c"]
)
def test_arguments_that_overlap(body):
    assert_acts_alike(function_of("a, b", body), *map(overlapping, OVERLAPS))


def test_overlapping_arguments_that_are_all_written():
    function = function_of("a, b", "a *= 2; b += 1; a[:1] -= b[-1:]; return a + b")
    assert_acts_alike(function, *map(overlapping, OVERLAPS[:6]))


@pytest.mark.parametrize("pair", OVERLAPS)
def test_overlaps_reach_a_nested_jitted_function(pair):
    plain = function_of("a, b", "a += 1; return a * b")
    make = overlapping(pair)
    for function, args in [
        (lambda f, a, b: f(a, b), make),
        (function_of("f, x", f"return f({pair})"), lambda: [numbers(4, 4).T]),
    ]:
        ours, theirs = args(), args()
        assert_same(jit(function)(jit(plain), *ours), function(plain, *theirs))
        assert_same(ours, theirs)


def test_an_overlap_that_cannot_be_followed_is_an_error_only_if_it_is_read():
    x, z = numbers(6), numbers(4) * 1j
    for a, b in [
        (x, sliding_window_view(x, 3)),
        (z, z.imag),
        (x, x.view("int64")),
        (x, x.view(">f8")),
    ]:
        before = a.copy()
        with pytest.raises(ValueError, match="reads another that shares memory"):
            jit(function_of("a, b", "a += 1; return b.sum()"))(a, b)
        assert_array_equal(a, before)
        total = b[0].sum()
        assert jit(function_of("a, b", "s = b[0].sum(); a += 1; return s"))(a, b) == total
        assert_array_equal(a, before + 1)


def test_an_argument_whose_own_elements_overlap():
    x = numbers(3)
    repeated = as_strided(x, (2, 3), (0, 8))
    jit(function_of("a", "a += 1"))(repeated)
    with pytest.raises(ValueError, match="elements share memory"):
        jit(function_of("a", "a[0] = 0"))(repeated)
    assert_array_equal(x, [2, 3, 4])


def test_no_argument_changes_if_one_cannot():
    a, b = numbers(3), numbers(3)
    b.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        jit(function_of("a, b", "a += 1; b += 1"))(a, b)
    with pytest.raises(IndexError):
        jit(function_of("a", "a += 1; return a[3]"))(a)
    assert_array_equal(a, b)


def test_an_argument_that_was_written_to_is_returned_itself():
    out = np.empty(3)
    assert jit(lambda x, out: np.multiply(x, 2, out=out))(numbers(3), out) is out


class Holder:
    def __init__(self, state):
        self.state, self.other = state, numbers(4)

    def doubled(self):
        return 2 * self.state

    @property
    def seen(self):
        return self.state

    @property
    def rate(self):
        return 0.5


@pytest.mark.parametrize(
    "read",
    ["state", "state[::-1]", "(2 * state)", "state.sum()", "table['a'] ** 2", "holder.doubled()",
     "helper(x)", "jitted(x)", "sum(v * state[0] for v in [1])"],
)  # fmt: skip
@pytest.mark.parametrize("is_warm", [False, True])
def test_a_write_to_an_argument_that_aliases_a_capture_is_refused(read, is_warm):
    state = numbers(4)
    names = {"state": state, "table": {"a": state}, "holder": Holder(state)}
    names |= {"helper": lambda x: x + np.exp(state), "jitted": jit(lambda x: x * state)}
    function = jit(function_of("x", f"x += 1; return x * {read}", **names))
    if is_warm:
        function(numbers(4))
    for argument in state, state[::-1]:
        with pytest.raises(ValueError, match="shares memory with .*captures|reads a captured"):
            function(argument)
    assert_array_equal(state, numbers(4))


@pytest.mark.parametrize(
    "read", ["state[1]", "state[1:].sum() * state[1:][0]", "state.shape[0]", "len(state)",
             "table['b']", "holder.other"],
)  # fmt: skip
def test_memory_beside_the_captured_may_be_written(read):
    state = numbers(2, 4)
    names = {"state": state, "table": {"a": state, "b": 2.0}, "holder": Holder(state)}
    function = function_of("x", f"x += 1; return x * {read}", **names)
    assert_array_equal(jit(function)(state[0]), function(numbers(4)))
    assert_array_equal(state[0], numbers(4) + 1)


@pytest.mark.parametrize(
    "read",
    ["(2 * holder.seen)", "(2 * table[key])", "(2 * table.get('a'))", "vars(holder)['state'].sum()",
     "sum(2 * v for v in table.values())", "state[1:].sum()", "state[len(key)]",
     "state[2:].sum()", "holder.seen.shape[0]", "state[2:] + state.sum()"],
)  # fmt: skip
def test_a_write_to_memory_that_the_function_may_reach_is_as_in_numpy(read):
    def run(wrap):
        state = numbers(4)
        names = {"state": state, "table": {"a": state}, "holder": Holder(state), "key": "a"}
        function = wrap(function_of("x", f"x += 1; return x * {read}", **names))
        return function(numbers(1)), function(state[:1]), function(state[:1]), state

    assert_same(run(jit), run(lambda f: f))


def test_an_object_may_pass_its_own_array_to_a_compiled_method():
    holder, traces = Holder(numbers(4)), []
    body = "traces.append(1); x *= self.rate; x += self.other"
    function = jit(function_of("self, x", body, traces=traces))
    for _ in range(3):
        function(holder, holder.state)
    assert_array_equal(holder.state, numbers(4) * 1.875)
    assert len(traces) == 1


def test_a_write_through_an_object_to_another_argument():
    def make():
        holder = Holder(numbers(4))
        return holder, holder.state[1:]

    body = "before = x * 2; holder.state += 1; return before, x * 2"
    assert_acts_alike(function_of("holder, x", body), make)


def test_a_capture_may_be_passed_to_a_function_that_only_reads():
    state = numbers(4)
    assert_array_equal(jit(lambda x: x * state)(state), state**2)


@pytest.mark.parametrize(
    "make", ["data.copy()", "data * 1", "data.T.reshape(-1).reshape(3, 2).T", "data + 0 * data[0]"]
)
def test_a_derivative_writes_to_new_arrays_made_from_its_callers_values(make):
    loss = function_of(
        "w, data", f"y = {make}; last = y[:, 2]; y[0] = w; return (y * y).sum() + last[0]"
    )
    w, data = numbers(3) * 3, numbers(2, 3)
    expected = 2 * w + [0, 0, 1]
    for gradient in [
        grad(loss),
        lambda w, data: grad(lambda w: loss(w, data))(w),
        lambda w, data: vjp(lambda w: loss(w, data), w)[1](1.0)[0],
        lambda w, data: grad(jit(lambda w: loss(w, data)))(w),
        lambda w, data: np.stack([jvp(lambda w: loss(w, data), (w,), (e,))[1] for e in np.eye(3)]),
    ]:
        assert_array_equal(jit(gradient)(w, data), expected)
    assert_array_equal(data, numbers(2, 3))


def test_a_nested_function_that_writes_to_a_captured_tracer():
    def outer(wrap, x):
        y = x * 1
        inner = wrap(lambda z: (y.__iadd__(1), z * 2)[1])
        return inner(x) + inner(x) + y

    assert_array_equal(jit(outer)(jit, numbers(3)), outer(lambda f: f, numbers(3)))
    with pytest.raises(TypeError, match="captured from its caller"):
        jit(lambda x: grad(lambda w: x.__iadd__(w).sum())(x * 2))(numbers(3))


@pytest.mark.parametrize("wrap", [lambda f: f, jit], ids=["plain", "jitted"])
def test_a_write_to_a_differentiated_argument_stays_inside(wrap):
    x = numbers(3)
    early = wrap(value_and_grad(function_of("a, b", "a -= b / 2; return (a * a).sum()")))
    assert_same(early(x, x), (np.float64(3.5), x))
    for argnums in 0, (0, 1):
        late = wrap(value_and_grad(function_of("a, b", "a += 1; return (a * b).sum()"), argnums))
        assert late(x, x.copy())[0] == 20
        with pytest.raises(ValueError, match="shares memory"):
            late(x, x)
    assert_array_equal(x, numbers(3))


def test_gradients_follow_the_strides():
    loss = function_of("x", "x.reshape(-1)[0] = 0; return x.sum()")
    for gradient, x in itertools.product(
        [grad(loss), jit(grad(loss))], [numbers(2, 2), numbers(2, 2).T]
    ):
        assert gradient(x)[0, 0] == (not x.flags.c_contiguous)


def test_explain_changes_no_argument():
    x, table = numbers(3), {"w": numbers(3)}
    einjit.explain(jit(function_of("x, p", "x += 1; p['w'] = x * 2")), x, table)
    assert_same([x, table], [numbers(3), {"w": numbers(3)}])
