"""Goes through NumPy by introspection: each function agrees with NumPy, or is a known refusal."""

import ast
import inspect
import pathlib
import warnings

import array_api_strict
import numpy as np
import pytest
import scipy.special
from numpy.testing.overrides import get_overridable_numpy_array_functions
from plain_and_jitted import assert_same, function_of

import einjit
from einjit._trace.errors import REFUSALS

REFUSED = {name for refusal in REFUSALS for name in refusal.names.split()}
PARAMETERS = "v, w, m, s, t, f, z, i, j, b, u"


def arguments():
    rng = np.random.default_rng(0)
    m = rng.normal(size=(4, 4))
    return (
        *(rng.normal(size=4), np.sort(rng.random(4)), m, m @ m.T + np.eye(4)),
        *(rng.normal(size=(3, 4, 4)), rng.random((3, 4)).astype("f4"), m[0] + 1j * m[1]),
        *(np.array([2, 0, 3, 1]), np.array([[5, -7, 0, 12], [3, 3, -1, 8]], "i4")),
        *(np.array([True, False, True, True]), np.array([7, 0, 200, 3], "u1")),
    )


# Each function is tried on all of these. Those that NumPy takes must work.
USUAL = [
    *PARAMETERS.split(", "),
    *("v, w", "m, s", "s, v", "f, f", "z, v", "i, i", "j, i", "u, u", "b, b", "m, 1", "t, 2"),
    *("np.linspace(0, 1, 4), v", "v, np.linspace(0, 1, 4)", "np.eye(4) + 1, m", "[2, 0, 3, 1], i"),
]
# Here an array in second place would be an axis, a size or an option, which cannot be traced.
TAKES_NO_SECOND_ARRAY = "needs the contents|would depend on the data|cannot trace|dtype|data type"
CALLS = {
    "apply_along_axis": ["lambda r: r * r.sum(), 1, t", "np.sum, 0, m", "np.diag, 0, m"],
    "apply_over_axes": ["np.sum, t, [0, -1]"],
    "astype": ["v, 'f4'"],
    "bincount": ["i, minlength=6"],
    "block": ["[[m, s], [s, np.eye(4)]]", "[v, 1, w]", "[[v], [w]]", "[[[1.0, v[0]]]]"],
    "broadcast_to": ["v, (2, 4)"],
    "can_cast": ["v, 'f4'"],
    "choose": ["i % 2, [v, w]"],
    "clip": ["v, 0, w"],
    "compress": ["[True, False], m, 0"],
    "copyto": ["m, v, where=b", "f, 1.5", "j, 3"],
    "corrcoef": ["f, rowvar=False", "m + 1j * s", "m, s, False"],
    "cov": [
        "m, ddof=0",
        "f.T, rowvar=False, bias=True",
        "m, fweights=i, aweights=w",
        "v, w, False",
    ],
    "cross": ["m[:, :3], v[:3]"],
    "dsplit": ["t, 2"],
    "ediff1d": ["v, w[:2], 1", "j, to_begin=[1, 2]"],
    "einsum": ["'ij,j', m, v"],
    "einsum_path": ["'ij,jk,k', m, s, v"],
    "fill_diagonal": ["m, v", "m[:, :2], 7, True", "t[:, 1:, 1:], v[:2]", "f, w[0]", "f.T, w[:2]"],
    "geomspace": ["w[0], w[1:], 5", "-w[0], -3, 4, False"],
    "gradient": [
        *("t, 0.5", "m, w, 2.0", "m, w, axis=0, edge_order=2", "j, axis=1, edge_order=2"),
        *("f, 0.1, edge_order=2", "m, v[0]"),
    ],
    "histogram": [
        *("t, 5, (-1, 1)", "t, [-1, 0, 0.5, 2]", "t, w", "t, 7, density=True", "f, 3, weights=f"),
        *("j, 19, (-7, 12)", "v * 0, 3", "t, 3, (v[0] - 2, v[0] + 2)", "i / 10, 30, (0, 0.3)"),
    ],
    "histogram2d": ["t.ravel(), t.T.ravel(), (3, 4)", "v, w, 2, [[-1, 1], [0, 1]], True, w"],
    "histogramdd": ["t.reshape(-1, 3), 2"],
    "insert": ["v, 1, w", "m, [0, 2, 2], 5, 1", "m, 1, v, 1", "m, slice(2), v, 0", "j, [1], 2.5"],
    "interp": [
        *("t, w, v", "t, w, z, -1, 5", "w, w, v", "t, v, w, period=1.5", "0.5, w, v"),
        *("v, [0], [2]", "v / 0 * b, w, v", "t, w, [0, np.inf, np.inf, 1]"),
    ],
    "isin": ["j, [3, 8], invert=True", "j, np.arange(100)"],
    "lexsort": ["(v, b)"],
    "linspace": [
        "v[0], v[1], 7, retstep=True",
        "v, 3, 5, False, axis=1",
        "j[0, 0], 20, 4, dtype=int",
    ],
    "logspace": ["v[0], 2, 4, base=2"],
    "lstsq": ["t.reshape(-1, 4), t.ravel()[:12]"],
    "matrix_norm": ["t, ord=2", "m, ord='nuc', keepdims=True"],
    "matrix_power": ["m, 5", "s, -2", "t, 0"],
    "median": [
        *("t, (0, 2), keepdims=True", "np.tile(t, (30, 1, 1)), 1", "np.tile(j, (50, 1)).T, 0"),
        *("np.where(m > 1, np.nan, m), 0", "np.tile(np.where(t > 1, np.nan, t), 20), 0"),
    ],
    "meshgrid": ["v, j, i, indexing='ij'", "v, w[:2], sparse=True"],
    "moveaxis": ["t, 0, -1"],
    "multi_dot": ["[m, s, v]"],
    "nan_to_num": ["z / (i > 0)"],
    "pad": [
        *(f"j, (1, 6), {x!r}" for x in ("edge", "wrap", "reflect", "symmetric", "mean", "median")),
        *("m, 2, 'maximum', stat_length=2", "m, 3, 'linear_ramp', end_values=(1, -1)"),
        *("v, 2, 'reflect', reflect_type='odd'", "m, 1, constant_values=v[0]", "f, 1, 'minimum'"),
    ],
    "piecewise": ["v, [v < 0, v > 0.5], [np.exp, lambda x: -x, 7]", "w, w < 0.5, [1, np.sqrt]"],
    "place": ["m, m > 0, v[:3]"],
    "polyfit": ["w, v, 2", "w, m, 1, cov=True"],
    "polyint": ["v, 2, [1, 2]"],
    "polyval": ["[1, 2, 3], f", "v, 2.0"],
    "put": ["m, i, v"],
    "put_along_axis": ["m, i[:, None], 0, 1"],
    "putmask": ["m, m > 0, v[:3]"],
    "ravel_multi_index": ["(i, i), (4, 5)"],
    "require": ["m.T, 'f4', 'C'"],
    "resize": ["v, (3, 3)"],
    "reshape": ["t, -1"],
    "rollaxis": ["t, 0, 2", "t, -1, -2"],
    "rot90": ["t, 3, (2, 0)"],
    "select": ["[b, v > 0], [v, w]"],
    "swapaxes": ["t, 0, 2"],
    "take_along_axis": ["v, i, 0"],
    "tensorinv": ["m.reshape(4, 2, 2), 1"],
    "trapezoid": ["t, w, axis=1", "m, dx=v[0]", "t, m"],
    "unravel_index": ["i, (2, 2)"],
    "unwrap": ["t * 9, axis=1", "j, period=4"],
    "vander": ["v, 3, True"],
    "where": ["b, v, w"],
    **{
        name: [
            *(f"t, {q} * {whole}, {rest}" for q in ("0.3", "w") for rest in ("", "(0, 2)", "1")),
            f"np.where(t > 1, np.nan, t), np.array([0, 0.5, 1]) * {whole}, 0, keepdims=True",
            *(f"j, 0.4 * {whole}, 1, method={x!r}" for x in ("lower", "nearest", "hazen")),
            *(f"f, w * {whole}, 1, method={x!r}" for x in ("higher", "midpoint", "weibull")),
            f"f, 0.25 * {whole}",
            f"v, [0.5 * {whole}], weights=w, method='inverted_cdf'",
        ]
        for name, whole in {"quantile": 1, "percentile": 100}.items()
        for name in (name, f"nan{name}")
    },
    **{
        f"nan{name}": [f"np.where(t > {x}, np.nan, t), 0" for x in (1.5, 0)[: 2 - ("arg" in name)]]
        for name in ("max", "min", "prod", "var", "std", "median", "argmax", "argmin")
    },
    **{name: ["3, like=v"] for name in ("zeros", "ones", "eye", "identity", "tri", "arange")},
    "full": ["(2, 4), v", "3, v[0], 'f4'"],
}
# Their results are not defined, or they read files.
UNCOMPARED = {"empty", "empty_like", "partition", "argpartition"}
MAKE_NO_USE_OF_ARRAYS = {"frombuffer", "fromfile", "fromfunction", "fromiter", "fromstring"}
MAKE_NO_USE_OF_ARRAYS |= {"genfromtxt", "loadtxt"}


def count_of(call):
    return len(ast.parse(f"f({call})", mode="eval").body.args)


def outcome(function):
    given = arguments()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return function(*given), given


def agrees(body, **names):
    """False if NumPy refuses the call."""
    function = function_of(PARAMETERS, body, **names)
    try:
        expected = outcome(function)
    except Exception:
        return False
    result, given = outcome(einjit.jit(function))
    if type(expected[0]) in (bool, int) and isinstance(result, np.generic):
        result = result.item()  # A trace gives NumPy's kind of number.
    if isinstance(expected[0], type):
        return result is expected[0]
    if ".eig(" in body or ".eigvals(" in body:  # A trace gives complex values, whatever the data.
        parts = (result, expected[0]) if ".eig(" in body else ([result], [expected[0]])
        assert_same(list(parts[0]), [x.astype(np.result_type(x, "c8")) for x in parts[1]], 1e-9)
        return True
    try:
        assert_same((result, given), expected, 2e-3 if "float16" in repr(expected[0]) else 1e-9)
    except AssertionError as error:
        raise AssertionError(f"{body}: {error}") from None
    return True


def count_agreements(template, name, **names):
    count = 0
    for call in CALLS.get(name, []):
        assert agrees(template.format(call), **names), call
        count += 1
    for call in USUAL:
        if (name, call) == ("fix", "f, f") and np.lib.NumpyVersion(np.__version__) < "2.4.0":
            continue  # An older one rounds up in place, and then reads that as its input.
        try:
            count += agrees(template.format(call), **names)
        except TypeError as error:
            with pytest.raises(TypeError, match=TAKES_NO_SECOND_ARRAY):
                raise error
    return count


def public_functions():
    found = {f.__name__ for f in get_overridable_numpy_array_functions()}
    modules = {"np": np, "np.fft": np.fft, "np.linalg": np.linalg}
    return [
        f"{path}.{name}"
        for path, module in modules.items()
        for name in sorted(found - UNCOMPARED - MAKE_NO_USE_OF_ARRAYS - REFUSED)
        if callable(function := getattr(module, name, None)) and not isinstance(function, np.ufunc)
    ]


@pytest.mark.parametrize("path", public_functions())
def test_a_function_agrees(path):
    assert count_agreements(f"return {path}({{}})", path.split(".")[-1])


UFUNCS = {x.__name__: x for x in vars(np).values() if isinstance(x, np.ufunc)}


@pytest.mark.parametrize("name", sorted(UFUNCS.keys() - REFUSED))
def test_a_ufunc_agrees_with_all_its_methods(name):
    ufunc = UFUNCS[name]
    calls = [call for call in USUAL if count_of(call) == ufunc.nin and call != "j, i"]
    calls += ["m, v", "v, i"] * (ufunc.nin == 2)
    assert sum(agrees(f"return g({call})", g=ufunc) for call in calls)
    for x in "v", "f", "z", "u", "b":
        for body in (
            f"return g.reduce({x}), g.reduce({x}, -1, keepdims=True), g.accumulate({x})",
            f"return g.outer({x}, {x}), g.reduceat({x}, [0, 2, 1])",
            f"g.at({x}, i % 2{f', {x}[1]' * (ufunc.nin - 1)})",
        ):
            agrees(body, g=ufunc)


@pytest.mark.parametrize("name", ["gammaln", "ndtr", "erfc", "jv", "fresnel", "lambertw", "erf"])
def test_a_special_function_agrees(name):
    function = getattr(scipy.special, name)
    calls = ["v, w"] if name == "jv" else ["v", "f", "z", "i"]
    assert sum(agrees(f"return g({call})", g=function) for call in calls)


METHODS = [x for x in dir(np.ndarray) if x[0] != "_" and callable(getattr(np.ndarray, x))]
METHOD_CALLS = {
    "astype": ["v.astype('f4')"],
    "choose": ["(i % 2).choose([v, w])"],
    "compress": ["m.compress([True, False], 0)"],
    "put": ["m.put(i, v)"],
    "reshape": ["t.reshape(-1)"],
    "swapaxes": ["t.swapaxes(0, 2)"],
    "to_device": ["v.to_device('cpu')"],
    "view": ["m.view('i8')", "z.view(float)", "j.view(np.uint8)"],
}


@pytest.mark.parametrize("name", sorted(set(METHODS) - REFUSED - UNCOMPARED - {"resize", "ptp"}))
def test_a_method_agrees(name):
    usual = [f"{x}.{name}()" for x in "vmtzjb"] + [f"{x}.{name}(1)" for x in "mj"]
    usual += [f"w.{name}(v)"] * (name in ("dot", "searchsorted"))
    calls = METHOD_CALLS.get(name, usual)
    assert sum(agrees(f"return {call}") for call in calls) or name in ("itemset", "newbyteorder")


def standard_functions():
    modules = {
        "": array_api_strict,
        "fft.": array_api_strict.fft,
        "linalg.": array_api_strict.linalg,
    }
    return [
        prefix + name
        for prefix, module in modules.items()
        for name in module.__all__
        if inspect.isfunction(getattr(module, name)) and "strict" not in name and name[0] != "_"
        if name not in REFUSED | UNCOMPARED and (prefix or hasattr(np, name))
    ]


STANDARD_CALLS = {
    **dict.fromkeys(("zeros", "ones", "eye", "arange", "fftfreq", "rfftfreq"), "3"),
    "full": "3, 1.5",
    "linspace": "0, 1, 3",
    "isdtype": "v.dtype, 'real floating'",
    "finfo": "v.dtype",
    "iinfo": "i.dtype",
    "broadcast_shapes": "m.shape, v.shape",
}


@pytest.mark.parametrize("path", standard_functions())
def test_a_function_of_the_array_api_agrees(path):
    template, name = f"return v.__array_namespace__().{path}({{}})", path.split(".")[-1]
    if name in STANDARD_CALLS:
        assert agrees(template.format(STANDARD_CALLS[name]) + ".bits" * name.endswith("info"))
    elif isinstance(function := getattr(np, path, None), np.ufunc):
        calls = [call for call in USUAL if count_of(call) == function.nin and call != "j, i"]
        assert sum(agrees(template.format(call)) for call in calls)
    elif name in ("sort", "argsort"):
        assert agrees(template.format("m, axis=0"))
    else:
        assert count_agreements(template, name)


def test_the_array_api_sorts_downwards_and_stably():
    @einjit.jit
    def downwards(x):
        xp = x.__array_namespace__()
        return xp.sort(x, descending=True), xp.argsort(x, descending=True)

    assert [x.tolist() for x in downwards(np.array([1, 3, 1, 3]))] == [[3, 3, 1, 1], [1, 3, 0, 2]]


def refused_calls():
    for name in sorted(REFUSED):
        if name == "emath":
            yield "np.emath.sqrt(v)"
        elif name == "ndarray.resize" or name in METHODS:
            yield f"v.{name.split('.')[-1]}()"
        if callable(function := getattr(np, name, None)):
            parameters = [] if name == "isnat" else inspect.signature(function).parameters.values()
            needed = [x for x in parameters if x.default is x.empty and x.kind < x.KEYWORD_ONLY]
            yield f"np.{name}({', '.join('v' * max(len(needed), 1))})"


@pytest.mark.skipif(not hasattr(np.add, "__signature__"), reason="NumPy has signatures from 2.4")
def test_a_refusal_names_the_function_the_line_and_a_way_out():
    for call in refused_calls():
        with pytest.raises(TypeError, match=r"; .*\n  at <string>:1") as caught:
            einjit.jit(function_of("v", f"return {call}"))(np.ones(3))
        assert call.partition("(")[0].split(".")[-1] in str(caught.value)


def test_the_manual_has_the_table_of_refusals():
    manual = (pathlib.Path(__file__).parents[2] / "docs" / "numpy.md").read_text()
    rows = [f"| `{names}` | {why} | {advice} |" for names, why, advice in REFUSALS]
    assert "\n".join(rows) in manual, "\n".join(rows)


@pytest.mark.parametrize(
    "body",
    [
        *("np.median(m, 0)", "np.median(np.tile(m, (1, 20)), 0)", "np.percentile(m, [30, 80], 1)"),
        *("np.nanmedian(m, 1)", "np.nanstd(m, 0)", "np.nanmax(m, 0)", "np.cov(m)"),
        *("np.corrcoef(m)", "np.interp(m[0], np.sort(m[1]), m[2])", "np.gradient(m, 0.5)[1]"),
        *("np.polyval(m[0], m[1])", "np.meshgrid(m[0], m[1])[1]", "np.block([[m, m], [m, m]])"),
        *("np.pad(m, 2, 'reflect')", "np.pad(m, 1, 'mean')", "np.r_[m[0], 1, m[1, 0]]"),
        *("np.trapezoid(m, m[0])", "np.sinc(m)", "np.angle(m + 1j * m.T)", "np.unwrap(4 * m)"),
        *("np.histogram(m[0], 3, (-2, 2), weights=m[1])[0]", "np.logaddexp.reduce(m)"),
        *("np.linalg.matrix_power(m, 3)", "np.linspace(m[0], m[1], 3)", "np.vander(m[0])"),
    ],
)
def test_an_everyday_function_has_its_derivative(body):
    function, m = function_of("m", f"return np.sin({body}).sum()"), arguments()[2]
    steps = 1e-6 * np.eye(m.size).reshape(-1, *m.shape)
    slopes = [(function(m + step) - function(m - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(einjit.grad(function)(m).ravel(), slopes, rtol=1e-5, atol=1e-6)
