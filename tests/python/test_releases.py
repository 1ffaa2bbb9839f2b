"""Every released name, argument and pickle still works. `releases.py` makes the records."""

import inspect
import json
import pickle
import pkgutil
from inspect import Parameter

import numpy as np
import pytest
import releases
from numpy.testing import assert_array_equal
from releases import MATRIX

import einjit

POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


@pytest.fixture(params=sorted(releases.DATA.glob("release-*")), ids=lambda path: path.name)
def release(request):
    return request.param


@pytest.fixture
def surface(release):
    return json.loads((release / "surface.json").read_text())


@pytest.fixture
def load(release):
    pickles = pickle.loads((release / "objects.pickle").read_bytes())
    return lambda name: pickle.loads(pickles[name])


def parsed(signature):
    return inspect.signature(eval(f"lambda {signature[1:-1]}: None")).parameters


def breaks_calls(old, new):
    """Whether some call that the signature `old` took is refused by `new`, or means another."""
    if old is None or new is None:
        return old is not None
    old, new = parsed(old), parsed(new)
    for place, was in enumerate(old.values()):
        if was.kind in VARIADIC:
            now = next((p for p in new.values() if p.kind is was.kind), None)
        elif was.kind is Parameter.POSITIONAL_ONLY:
            now = next(iter(list(new.values())[place:]), None)
        else:
            now = new.get(was.name)
        if now is None or now.kind not in (was.kind, Parameter.POSITIONAL_OR_KEYWORD):
            return True
        if was.kind in (*POSITIONAL, VARIADIC[0]) and list(new).index(now.name) != place:
            return True
        if was.default is not was.empty and now.default != was.default:
            return True
    required = [
        sum(p.default is p.empty and p.kind not in VARIADIC for p in each.values())
        for each in (old, new)
    ]
    return required[1] > required[0]


@pytest.mark.parametrize(
    ("new", "is_broken"),
    [
        ("(x, b=1, d=0, *, c=2, e=3)", False),
        ("(a, /, b=1, c=2)", False),
        ("(a, /, *, b=1, c=2)", True),
        ("(a, /, d=0, b=1, *, c=2)", True),
        ("(a, /, b=2, *, c=2)", True),
        ("(a, /, b=1)", True),
        ("(a, /, b=1, *, c=2, e)", True),
    ],
)
def test_the_comparison_of_signatures(new, is_broken):
    assert breaks_calls("(a, /, b=1, *, c=2)", new) == is_broken


def test_python_names_and_arguments(surface):
    old, new = surface["python"], releases.python_surface()
    assert old.keys() - new.keys() == set()
    assert {name: new[name] for name in old if breaks_calls(old[name], new[name])} == {}


def test_commands_flags_and_keys(surface):
    new = releases.listed_names()
    for key, names in surface["names"].items():
        assert set(names.split()) - set(new[key].split()) == set(), key


def test_pickled_functions_and_classes(load):
    for name, value in load("public").items():
        assert value is pkgutil.resolve_name(name)
    assert load("patched einsum") is np.einsum


def test_pickled_values(load):
    now = releases.picklable_objects()
    assert load("ops") == now["ops"]
    assert [node.op for node in load("nodes")] == [node.op for node in now["nodes"]]
    assert load("cache_info")._asdict() == now["cache_info"]._asdict()
    (step,) = load("steps")
    assert type(step) is type(now["steps"][0]) and step.flops == 48 and repr(step)


def test_pickled_subgraphs(load):
    x, ones = MATRIX, np.ones(2)
    assert_array_equal(load("einsum_graph")(x, x), [[5, 50]])
    assert_array_equal(load("backward")(x, x + 1, ones), [x + 1, x])
    assert_array_equal(load("layout")(x), [[[-1, -1, -1], [5, 2, 5], [7, 4, 7]]])
    squared = load("custom_grad")
    assert_array_equal(squared(x), [x * x])
    assert_array_equal(einjit.grad(lambda y: squared(y)[0].sum())(x), np.full((2, 3), 0.5))


def test_pickled_jitted_functions(load):
    assert load("jitted")(MATRIX) == 15
    assert_array_equal(load("jitted subgraph")(MATRIX, MATRIX), [[5, 50]])
    assert load("decorator")(np.max)(MATRIX) == 5


def test_the_tasks_of_a_pickled_dask_graph(load):
    pytest.importorskip("dask.array")
    tasks = load("dask tasks")
    part = tasks["_contract_blocks"]([(0, 1)], (1,), 1, {"dtype": MATRIX.dtype}, MATRIX)
    assert_array_equal(tasks["_add_blocks"]([part, part], axis=(0,), keepdims=False), [6, 10, 14])


def test_the_operators_of_an_exported_model(load):
    torch = pytest.importorskip("torch")
    values = [einjit.einsum("ij,->ij", torch.tensor(MATRIX).float(), 1)]  # Defines the operator.
    for program in load("operator programs"):
        values = torch.ops.einjit.run(values, program)
    assert values[0].tolist() == [-3, -5, -7]
