"""Containers, objects and array subclasses as the arguments and results of traced functions."""

import collections
import dataclasses
import decimal
import functools
import gc
import pickle
import random
import types
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from plain_and_jitted import assert_acts_alike, assert_same, function_of

from einjit import grad, jit, jvp, value_and_grad, vjp

X = np.arange(3.0)


@dataclasses.dataclass
class Fields:
    w: object


@dataclasses.dataclass(slots=True)
class Slots:
    w: object


class Plain:
    def __init__(self, w):
        self.w = w


class PlainSlots:
    __slots__ = ("__hidden", "unset", "w")

    def __init__(self, w):
        self.w, self.__hidden = w, w


class AttributeDict(dict):
    def __init__(self, w):
        super().__init__(w=w)
        self.__dict__ = self


class NamedList(list):
    def __init__(self, w):
        super().__init__([w, 1])
        self.w = w


HOLDERS = [Fields, Slots, Plain, PlainSlots, AttributeDict, NamedList]
HOLDERS += [lambda w: types.SimpleNamespace(w=w)]
MAPPINGS = [dict, collections.OrderedDict, functools.partial(collections.defaultdict, list)]
MAPPINGS += [collections.UserDict]


@pytest.mark.parametrize("mapping", MAPPINGS)
@pytest.mark.parametrize(
    "body",
    [
        "p['w'] = p['w'] - g",
        "p['w'] -= g; p['n'] += 1; return p['w'].sum()",
        "p['new'] = [g * 2, {'s': g.sum()}]; p.pop('b', None)",
        "p['w'] = p.pop('w') * 2; return list(p)",
        "p['w'], p['b'] = p['b'], p['w']; p['w'] += 1",
        "p['w'] = p['b'] = p['w'] + g; return p",
        "p['b'] += 1; p['w'] = p['b'] = p['w'] * 2",
        "p.clear(); p[1.0] = np.ones(2)",
    ],
)
def test_changes_to_a_mapping_take_effect(mapping, body):
    assert_acts_alike(function_of("p, g", body), lambda: (mapping(w=X + 1, b=X * 2, n=0), X + 5))


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("body", ["p.w = p.w - g", "p.w = p.w * 2; return g + p.w, p"])
def test_changes_to_attributes_take_effect(holder, body):
    assert_acts_alike(function_of("p, g", body), lambda: (holder(X + 1), X * 2), calls=3)


@pytest.mark.parametrize("sequence", [list, lambda items: collections.deque(items, 3)])
@pytest.mark.parametrize(
    "body", ["p.append(p[-1] * 2)", "p.reverse(); p[0] += 1", "return p.pop() + 1", "p[0] = [p]"]
)
def test_changes_to_a_sequence_take_effect(sequence, body):
    assert_acts_alike(function_of("p", body), lambda: [sequence([X + 1, X * 2])])


def test_containers_that_are_nested_or_shared():
    def shared():
        inner = {"w": X + 1}
        return [inner, (inner,)], inner

    def apart():
        return [{"w": X + 1}, ({"w": X + 1},)], {"w": X + 1}

    def function(outer, inner):
        inner["w"] = inner["w"] * 2
        outer[1][0]["v"] = outer[0]["w"] + 1
        return len(inner)

    assert_acts_alike(function, apart, shared, apart)


def test_what_the_function_moves_or_leaves_is_the_callers_own():
    a, b, inner = X + 1, X + 2, [X + 3]
    p = {"a": a, "inner": inner}
    function = jit(function_of("p, b", "p['old'] = p['a']; p['a'] = b; return p, p['inner']"))
    first, second = function(p, b)
    assert first is p and second is inner is p["inner"]
    assert p["old"] is a and p["a"] is b


def test_an_object_that_counts_or_writes_to_its_own_arrays():
    def make():
        model = Plain(X + 1)
        model.steps, model.log, model.part = 0, [], Plain(None)
        return model, X * 2

    for body in [
        "p.steps += 1; return x * p.steps",
        "p.w += 1; return x * p.w",
        "p.log.append(x.sum()); p.part.w = {'x': x, 'names': np.array(['a']).tolist()}",
    ]:
        assert_acts_alike(function_of("p, x", body), make, calls=3)


def test_an_object_that_writes_to_a_large_array():
    function = function_of("p, x", "p.w *= 2; return x * p.w[:3]")
    assert_acts_alike(function, lambda: (Plain(np.ones(1 << 18)), X), calls=3)


GENERATORS = [np.random.default_rng, np.random.RandomState, random.Random]


@pytest.mark.parametrize("seeded", GENERATORS)
@pytest.mark.parametrize("holder", [Fields, Plain])
def test_a_generator_among_the_arguments_moves_on(seeded, holder):
    def run(wrap):
        p, function = holder(seeded(0)), wrap(lambda p, x: x * p.w.random())
        return [function(p, X) for _ in range(3)], p.w.random()

    assert_same(run(jit), run(lambda f: f))


@pytest.mark.parametrize("seeded", GENERATORS)
def test_a_generator_is_left_as_it_was_by_an_error_or_if_unused(seeded):
    generator, traces = seeded(0), []
    with pytest.raises(IndexError):
        jit(lambda g, x: g.random() * x[7])(generator, X)
    unused = jit(lambda g, x: traces.append(1) or x * 2)
    unused(generator, X), unused(generator, X)
    assert len(traces) == 1 and generator.random() == seeded(0).random()


def test_an_iterator_among_the_arguments_moves_on():
    rates, function = iter([1, 2, 3]), jit(lambda rates, x: x * next(rates))
    assert [function(rates, X)[1] for _ in range(3)] == [1, 2, 3]


def test_an_object_that_stops_changing_is_no_longer_traced():
    traces, model = [], Plain(None)

    @jit
    def function(model, x):
        traces.append(1)
        if model.w is None:
            model.w = np.arange(3.0)
        return x * model.w

    for _ in range(4):
        assert_array_equal(function(model, X), X * X)
    assert len(traces) == 2


@pytest.mark.parametrize("holder", HOLDERS)
def test_an_error_leaves_the_arguments_as_they_were(holder):
    args = [holder(X + 1), [X + 2], X + 3]
    body = "p.w += 1; p.w = x * 2; q.append(x); x += 1; return x[7]"
    with pytest.raises(IndexError):
        jit(function_of("p, q, x", body))(*args)
    assert_same(args, [holder(X + 1), [X + 2], X + 3])


@pytest.mark.parametrize(
    "make",
    [
        *HOLDERS,
        lambda w: Plain([Plain({"w": w}), w.sum()]),
        lambda w: collections.deque([w], 2),
        lambda w: collections.defaultdict(list, w=w),
        lambda w: collections.UserList([w]),
    ],
)
def test_a_result_in_any_container_holds_arrays(make):
    function = jit(lambda x: make(x * 2))
    first = function(X)
    assert_same(function(X + 1), make(2 * X + 2))
    assert_same(first, make(2 * X))


@pytest.mark.parametrize(
    "result", ["lambda: x", "(v for v in [x])", "{'x': x}.values()", "Plain(iter([x]))", "x.sum"]
)
def test_a_result_that_cannot_be_rebuilt_is_refused(result):
    with pytest.raises(TypeError, match="gives back a .* that holds traced values"):
        jit(function_of("x", f"return {result}", Plain=Plain))(X)


def test_objects_without_traced_values_are_returned_themselves():
    given, captured = Plain(X), Plain(X)
    assert jit(lambda p, x: (p, captured, np.sum, x))(given, X)[:3] == (given, captured, np.sum)


EQUAL_VALUES = [
    [1, 1.0, True, 1 + 0j, np.int8(1), np.True_, decimal.Decimal("1"), decimal.Decimal("1.0")],
    [0.0, -0.0, 0, False, complex(0, -0.0)],
    [frozenset([1]), frozenset([1.0]), (1,), (True,), range(0), range(1, 1)],
]


@pytest.mark.parametrize("values", EQUAL_VALUES)
def test_values_that_are_equal_do_not_share_a_trace(values):
    describe = jit(lambda x, value: repr(value))
    keys = jit(lambda table: [(repr(key), x) for key, x in table.items()])
    for value in values:
        assert describe(X, value) == repr(value)
        assert keys({value: X})[0][0] == repr(value)


class Setting(Plain):
    def __eq__(self, other):
        return self.w == other.w

    def __hash__(self):
        return hash(self.w)


def test_objects_that_are_equal_do_not_share_a_trace():
    scale = jit(lambda x, setting: x * setting.w)
    assert [scale(np.arange(3), Setting(w)).dtype.kind for w in (1, 1.0, 1)] == ["i", "f", "i"]


def test_the_order_of_keys_is_part_of_a_signature():
    first = jit(lambda table: next(iter(table.values())))
    assert first({"a": X, "b": -X})[1] == 1
    assert first({"b": -X, "a": X})[1] == -1


@pytest.mark.parametrize("wrap", [lambda f: f, jit], ids=["plain", "jitted"])
@pytest.mark.parametrize("holder", [Fields, Plain, AttributeDict])
def test_a_derivative_changes_the_containers_that_it_holds_constant(wrap, holder):
    def loss(parameters, state):
        parameters["w"] = parameters["w"] * 2
        state.w = state.w + parameters["w"].mean()
        return (parameters["w"] * state.w).sum(), Plain(state.w * 1)

    parameters, state, gradient = {"w": X}, holder(np.ones(3)), wrap(grad(loss, has_aux=True))
    for expected in 3, 5:
        found, aux = gradient(parameters, state)
        assert_same([state.w, aux.w], [np.full(3, float(expected))] * 2)
        assert_array_equal(found["w"], np.full(3, 2 * expected + 4))
    assert parameters["w"] is X


class Masked(np.ma.MaskedArray):
    pass


class Matrix(np.matrix):
    pass


class Tagged(np.ndarray):
    pass


class PassesThrough(np.ndarray):
    def __array_ufunc__(self, ufunc, method, *args, **keywords):
        return getattr(ufunc, method)(*map(np.asarray, args), **keywords)


class Labelled(PassesThrough):
    def __array_ufunc__(self, ufunc, method, *args, **keywords):
        result = np.asarray(super().__array_ufunc__(ufunc, method, *args, **keywords))
        result = result.view(type(self))
        result.label = self.label_after(ufunc)
        return result

    def label_after(self, ufunc):
        return "sample"


class WithUnit(Labelled):
    def label_after(self, ufunc):
        return "m²" if ufunc is np.multiply else "m"


class Modular(np.ndarray):
    def __array_ufunc__(self, ufunc, method, *args, **keywords):
        return getattr(ufunc, method)(*map(np.asarray, args), **keywords) % 2


class Metres(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, values, power=1):
        self.values, self.power = values, power

    def __array__(self, dtype=None, copy=None):
        return self.values

    def __array_ufunc__(self, ufunc, method, *args, **keywords):
        power = sum(getattr(x, "power", 0) for x in args) if ufunc is np.multiply else self.power
        return Metres(ufunc(*map(np.asarray, args)), power)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_arrays_with_arithmetic_of_their_own_never_lose_it():
    square = jit(lambda x: x * x)
    assert square(Metres(X)).power == 2
    assert_array_equal(square(X.view(Modular)), [0, 1, 0])
    assert square(Masked(X, X > 0)).tolist() == (Masked(X, X > 0) ** 2).tolist()
    assert square(Matrix([[1.0, 2], [3, 4]])).tolist() == [[7, 10], [15, 22]]
    for x in np.ma.MaskedArray(X, X > 0), np.matrix(np.eye(2)):
        with pytest.raises(TypeError, match=r"a (MaskedArray|matrix), whose arithmetic"):
            square(x)
    for x in Metres(X), X.view(WithUnit), X.view(Modular), Masked(X, X > 0):
        for call in lambda x: jit(lambda y: y * x)(X), grad(np.sum), lambda x: vjp(np.sum, x):
            with pytest.raises(TypeError, match=f"{type(x).__name__}.*whose arithmetic"):
                call(x)


class Convertible:
    def __array__(self, dtype=None, copy=None):
        return X + 1


class Reflecting(Convertible):
    __array_ufunc__ = None

    def __rmul__(self, other):
        return other * 7


class Shifting(Convertible):
    def __mul__(self, other):
        return other + 7


def test_an_object_that_converts_to_an_array_keeps_its_own_operators():
    product = jit(lambda a, b: a * b)
    assert_array_equal(product(X, Reflecting()), X * 7)
    assert_array_equal(product(Shifting(), X), X + 7)
    assert_array_equal(product(X, Convertible()), X * (X + 1))
    with pytest.raises(TypeError, match="does not support ufuncs"):
        jit(np.multiply)(X, Reflecting())


@pytest.mark.parametrize("kind", [Tagged, PassesThrough, Labelled, np.memmap])
def test_subclasses_that_change_no_value_work(kind):
    x = X.view(kind)
    assert_array_equal(jit(lambda x: x * x)(x), X * X)
    assert_array_equal(jit(lambda y: y * x)(X), X * X)
    assert_array_equal(grad(lambda w, y: (w * w * y).sum())(x, x), 2 * X * X)


def loss(x, y=2.0):
    x = x.T.reshape(-1)
    x *= 2
    return (x * y).sum()


@pytest.mark.parametrize(
    "call",
    [
        lambda x, y: jit(loss)(x, y),
        lambda x, y: jit(lambda p: p.update(y=loss(**p)))({"x": x, "y": y}),
        grad(loss),
        value_and_grad(loss, (0, 1)),
        lambda x, y: jit(grad(jit(loss)))(x, y),
        lambda x, y: vjp(loss, x, y),
        lambda x, y: jvp(loss, (x, y), (x, y)),
    ],
)
def test_arguments_are_let_go_without_a_collection(call):
    arrays = [np.ones((2, 2)), np.ones(4)]
    references = list(map(weakref.ref, arrays))
    gc.disable()
    try:
        result = call(*arrays)
        del arrays
        assert [reference() for reference in references] == [None, None], result
    finally:
        gc.enable()


@grad
def decorated(x):
    return (x * x).sum()


def test_derivatives_can_be_pickled():
    assert pickle.loads(pickle.dumps(decorated)) is decorated
    for function in jit(grad(loss)), grad(jit(loss)), jit(value_and_grad(loss, (0, 1))):
        assert_same(pickle.loads(pickle.dumps(function))(X + 1, X), function(X + 1, X))


def test_a_derivative_binds_as_a_method():
    class Model(Plain):
        slope = grad(lambda self, x: (self.w * x).sum(), 1)

    assert_array_equal(Model(X).slope(X), X)


@pytest.mark.parametrize("read", ["table['w']", "model.w['w']", "sum(table.values())"])
def test_a_change_to_a_container_that_is_also_captured_is_refused(read):
    table = {"w": X}
    body = f"p['w'] = p['w'] * 2; return p['w'] + {read}"
    function = jit(function_of("p", body, table=table, model=Plain(table)))
    assert_array_equal(function({"w": X}), 3 * X)
    with pytest.raises(ValueError, match="changes a dict that it both is given and captures"):
        function(table)
    assert table["w"] is X


def test_an_object_is_left_as_it_was_when_a_write_is_refused():
    model = Plain(0)
    with pytest.raises(ValueError, match="read-only"):
        jit(function_of("p, x", "p.w += 1; p.last = x * 2; x += 1"))(model, np.broadcast_to(X, 3))
    assert vars(model) == {"w": 0}
