"""Measures the rounding errors of traced functions, their slopes, and sums.

As a program it prints them as JSON, so that each instruction set can have a process of its own.
"""

import itertools
import json

import activations
import exact_results
import numpy as np
import scipy.special
from einsum_testing import in_layout

import einjit
from einjit._trace.rules import formulas

PI = 4 * np.arctan(np.longdouble(1))
LN2, LN10 = np.log(np.longdouble(2)), np.log(np.longdouble(10))
DTYPES = ("float32", "float64", "complex64", "complex128")


def erf(x):
    """A series of positive terms, which loses nothing to cancellation."""
    x = np.clip(x, -7, 7)
    term = total = x
    for n in range(1, 180):
        term = term * 2 * x * x / (2 * n + 1)
        total = total + term
    return 2 / np.sqrt(PI) * np.exp(-x * x) * total


def cosh_of_arcsinh(x):
    """The root is the more exact, but on a cut it has lost the side."""
    root = np.sqrt(1 + 1j * x) * np.sqrt(1 - 1j * x)
    return np.where((root * np.conj(np.cosh(np.arcsinh(x)))).real < 0, -root, root)


def share(wins, ties):
    return np.where(ties, 0.5, wins)


# In extended precision, where the ufunc itself has none or too little.
VALUES = {
    "erf": erf,
    "expit": lambda x: np.where(x < 0, np.exp(x), 1) / (1 + np.exp(-abs(x))),
    "logit": lambda x: np.where(x < 0.25, np.log(x / (1 - x)), 2 * np.arctanh(2 * x - 1)),
    "xlogy": lambda x, y: np.where((x == 0) & (y == y), 0, x * np.log(y)),
    "log1p": lambda x: np.where(abs(x) < 0.5, 2 * np.arctanh(x / (2 + x)), np.log(1 + x)),
    "reciprocal": lambda x: 1 / x,
    "ndtr": activations.normal_cdf,
}
# By each argument. For a complex one, the conjugate of the gradient of the result's real part.
SLOPES = {
    **dict.fromkeys(("floor", "ceil", "trunc", "rint"), lambda x: [0]),
    **dict.fromkeys(("positive", "conjugate"), lambda x: [1]),
    **dict.fromkeys(("absolute", "fabs"), lambda x: [np.conj(np.sign(x))]),
    **dict.fromkeys(("deg2rad", "radians"), lambda x: [PI / 180]),
    **dict.fromkeys(("rad2deg", "degrees"), lambda x: [180 / PI]),
    **dict.fromkeys(
        ("power", "float_power"),
        lambda x, y: [y * x**y / x, np.where((x == 0) & (y.real > 0), 0, x**y * np.log(x))],
    ),
    "add": lambda x, y: [1, 1],
    "subtract": lambda x, y: [1, -1],
    "multiply": lambda x, y: [y, x],
    "divide": lambda x, y: [1 / y, -x / y / y],
    "floor_divide": lambda x, y: [0, 0],
    "remainder": lambda x, y: [1, -(x // y)],
    "maximum": lambda x, y: [share(x > y, x == y), share(x < y, x == y)],
    "minimum": lambda x, y: [share(x < y, x == y), share(x > y, x == y)],
    "fmax": lambda x, y: [x >= y, x < y],
    "fmin": lambda x, y: [x <= y, x > y],
    "heaviside": lambda x, y: [0, x == 0],
    "hypot": lambda x, y: [np.where(z == 0, 0, z / np.hypot(x, y)) for z in (x, y)],
    "logaddexp": lambda x, y: [VALUES["expit"](x - y), VALUES["expit"](y - x)],
    "xlogy": lambda x, y: [np.where((x == 0) & (y == 0), 0, np.log(y)), np.where(x == 0, 0, x / y)],
    "negative": lambda x: [-1],
    "sign": lambda x: [np.where(x == 0, 0, x.imag * (x.imag + 1j * x.real) / abs(x) ** 3)],
    "square": lambda x: [2 * x],
    "reciprocal": lambda x: [-1 / x / x],
    "sqrt": lambda x: [0.5 / np.sqrt(x)],
    "cbrt": lambda x: [1 / (3 * np.cbrt(x) ** 2)],
    "exp": lambda x: [np.exp(x)],
    "expm1": lambda x: [np.exp(x)],
    "exp2": lambda x: [np.exp2(x) * LN2],
    "log": lambda x: [1 / x],
    "log1p": lambda x: [1 / (1 + x)],
    "log2": lambda x: [1 / (x * LN2)],
    "log10": lambda x: [1 / (x * LN10)],
    "sin": lambda x: [np.cos(x)],
    "cos": lambda x: [-np.sin(x)],
    "tan": lambda x: [1 / np.cos(x) ** 2],
    "sinh": lambda x: [np.cosh(x)],
    "cosh": lambda x: [np.sinh(x)],
    "tanh": lambda x: [1 / np.cosh(x) ** 2],
    "arctanh": lambda x: [1 / ((1 - x) * (1 + x))],
    "arcsin": lambda x: [1 / np.sqrt(-(x - 1)) / np.sqrt(x - (-1))],
    "arccos": lambda x: [-1 / np.sqrt(-(x - 1)) / np.sqrt(x - (-1))],
    "arctan": lambda x: [1 / ((1 + 1j * x) * (1 - 1j * x))],
    "arcsinh": lambda x: [1 / cosh_of_arcsinh(x)],
    "arccosh": lambda x: [1 / np.sqrt(x - 1) / np.sqrt(x - (-1))],
    "arctan2": lambda y, x: [np.where(z == 0, 0, z / (x * x + y * y)) for z in (x, -y)],
    "copysign": lambda x, y: [np.copysign(1, x) * np.copysign(1, y), 0],
    "fmod": lambda x, y: [1, -np.copysign(abs(x) // abs(y), x) * np.sign(y)],
    "logaddexp2": lambda x, y: [VALUES["expit"](LN2 * z) for z in (x - y, y - x)],
    "ndtr": lambda x: [activations.normal_pdf(x)],
    "erf": lambda x: [2 / np.sqrt(PI) * np.exp(-x * x)],
    "expit": lambda x: [0.25 / np.cosh(x / 2) ** 2],
    "log_expit": lambda x: [VALUES["expit"](-x)],
    "logit": lambda x: [1 / (x * (1 - x))],
}
# These may also be off by what moving an argument by four units would do.
SENSITIVE = {"logaddexp", "logaddexp2"}
SENSITIVE_IF_COMPLEX = {"power", "float_power", "exp2", "expm1"}


def traced_ufuncs():
    found = {
        value.__name__: value
        for module in (scipy.special, np)
        for value in vars(module).values()
        if isinstance(value, np.ufunc) and formulas.is_defined(value.__name__)
    }
    return {name: ufunc for name, ufunc in found.items() if ufunc.nout == 1}


def real_samples(rng, dtype):
    """Every exponent, the ranges where functions bend, and around zeros, poles and overflows."""
    limits = np.finfo(dtype)
    exponents = np.linspace(limits.minexp - limits.nmant, limits.maxexp - 1, 280).astype(int)
    spread = [size * rng.random(100) for size in (0.5, 1, 2, 7, 30, 110, 750, 2e5)]
    logs = np.log([limits.max, limits.tiny])
    edges = [0.25, 0.5, 1, 2, 40, *logs, logs[0] + np.log(2), *np.arange(1, 7) * np.pi / 2]
    offsets = np.append(np.arange(3) * limits.eps, 2.0 ** -np.arange(2, limits.nmant, 3))
    near = np.outer(edges, 1 + np.append(offsets, -offsets)).ravel()
    special = [0, limits.tiny, limits.max, np.inf, np.nan]
    sizes = np.concatenate([special, np.ldexp(1 + rng.random(280), exponents), *spread, near])
    return np.append(sizes, -sizes).astype(dtype)


def samples(rng, dtype, count):
    """Arguments. Some pairs are ties, or close, or have a zero."""
    x = real_samples(rng, np.finfo(dtype).dtype)
    if np.dtype(dtype).kind == "c":
        x = x[np.isfinite(x)]
        parts = [rng.permutation(x), x * rng.uniform(-1, 1, len(x))]
        x = (x + 1j * np.choose(rng.integers(2, size=len(x)), parts)).astype(dtype)
    if count == 1:
        return [x]
    others = [rng.permutation(x), x, x * rng.uniform(-2, 2, len(x)), rng.uniform(-9, 9, len(x))]
    y = np.choose(rng.integers(4, size=len(x)), others).astype(dtype)
    special = np.array([0, 1, -1, 7, 0.5] + [np.inf, -np.inf, np.nan] * (x.dtype.kind == "f"))
    grid = np.array(list(itertools.product(special, repeat=2)), dtype)
    return [np.concatenate(pair) for pair in ((x, y, grid[:, 0]), (y, x, grid[:, 1]))]


def ulps(actual, exact, allowance=0):
    """Of the modulus, for complex values. Infinite for a wrong NaN or infinity."""
    if actual.dtype == bool:
        return np.where(actual == exact, 0, np.inf)
    limits, rounded = np.finfo(actual.dtype), exact.astype(actual.dtype)
    _, exponent = np.frexp(np.clip(abs(exact), limits.tiny, limits.max))
    unit = np.ldexp(np.longdouble(limits.eps), exponent - 1)
    error = np.maximum(abs(actual - exact) - allowance, 0) / unit
    agrees = (actual == rounded) | (np.isnan(actual) & np.isnan(exact))
    if actual.dtype.kind == "c":  # There is one infinity, and NumPy may give NaN for a part of it.
        agrees |= ~np.isfinite(actual) & ~np.isfinite(abs(rounded))
    return np.where(agrees, 0, np.where(np.isnan(error), np.inf, error))


def sensitivity(function, wide, eps):
    centre = function(*wide)
    moved = (
        function(*(x * (1 + eps * (n == place)) for n, x in enumerate(wide)))
        for place in range(len(wide))
    )
    return np.nan_to_num(sum(abs(value - centre) for value in moved), nan=np.inf)


def worst(errors, arguments):
    at = np.argmax(errors)
    return float(errors[at]), str([x[at] for x in arguments])


def measure(name, ufunc, dtype):
    """The worst error and its arguments, of the value and of each slope in both modes."""
    arguments = samples(np.random.default_rng(0), dtype, ufunc.nin)
    if np.iscomplexobj(arguments[-1]) and name in ("power", "float_power", "exp2"):
        # A unit of a larger exponent would turn the result far around the origin.
        arguments = [x[abs(arguments[-1]) < 1e4] for x in arguments]
    wide = [x.astype(np.promote_types(dtype, np.longdouble)) for x in arguments]
    is_complex, limits = dtype.startswith("complex"), np.finfo(dtype)

    def allowance(function):
        is_sensitive = name in SENSITIVE or (is_complex and name in SENSITIVE_IF_COMPLEX)
        return sensitivity(function, wide, 4 * limits.eps) if is_sensitive else 0

    reference = VALUES.get(name, ufunc)
    value, exact = einjit.jit(lambda *xs: ufunc(*xs))(*arguments), reference(*wide)
    found = {"value": worst(ulps(value, exact, allowance(reference)), arguments)}
    if value.dtype == bool:
        return found

    has_slope = np.isfinite([exact.astype(dtype), *arguments]).all(0)
    has_slope &= np.all([(x == 0) | (abs(x) >= limits.tiny) for x in arguments], 0)
    for place in range(ufunc.nin):

        def slope(*xs, place=place):
            expected = SLOPES[name](*xs)[place] + np.zeros_like(wide[0])
            return np.conj(expected) if is_complex else expected.real

        expected = slope(*wide)
        counts = has_slope & np.isfinite(expected.astype(dtype))
        for mode, actual in traced_slopes(ufunc, arguments, place).items():
            errors = ulps(actual, expected, limits.tiny + allowance(slope))
            found[f"{mode} slope {place}"] = worst(np.where(counts, errors, 0), arguments)
    return found


def traced_slopes(ufunc, arguments, place):
    @einjit.jit
    def in_both_modes(*xs):
        def real_part(x):
            return ufunc(*xs[:place], x, *xs[place + 1 :]).real

        def along(direction):
            return einjit.jvp(real_part, (xs[place],), (np.full_like(xs[place], direction),))[1]

        forward = along(1) + 1j * along(1j) if np.iscomplexobj(xs[place]) else along(1)
        return {"forward": forward, "reverse": einjit.grad(lambda x: real_part(x).sum())(xs[place])}

    return in_both_modes(*arguments)


def is_traced(ufunc, dtype):
    try:
        einjit.jit(lambda x: ufunc(*[x] * ufunc.nin))(np.ones(1, dtype))
    except TypeError:
        return False
    return True


def ulps_of_ufuncs():
    return {
        f"{name} {dtype} {part}": result
        for name, ufunc in traced_ufuncs().items()
        for dtype in DTYPES
        if formulas.is_defined(name, dtype) and is_traced(ufunc, dtype)
        for part, result in measure(name, ufunc, dtype).items()
    }


def measure_activation(mode, dtype):
    reference, terms = activations.VALUES[mode], activations.SLOPES[mode]
    arguments = samples(np.random.default_rng(0), dtype, einjit._core.mode_arities()[mode])
    wide, limits = [x.astype(np.longdouble) for x in arguments], np.finfo(dtype)
    value, slope = activations.value_and_slope(mode, arguments)

    def allowance(function):
        return sensitivity(function, wide, 4 * limits.eps) if mode == "log_sum_exp" else 0

    def exact_slope(*xs):
        return sum(terms(*xs))

    underflow = limits.tiny * (mode in ("gelu", "silu"))
    value_errors = ulps(value, reference(*wide), underflow + allowance(reference))
    cancelled = sum(map(abs, terms(*wide))) - abs(exact_slope(*wide))
    slack = limits.tiny + np.nan_to_num(4 * limits.eps * cancelled) + allowance(exact_slope)
    slope_errors = np.where(np.isnan(value), 0, ulps(slope, exact_slope(*wide), slack))
    return {"value": worst(value_errors, arguments), "slope": worst(slope_errors, arguments)}


def ulps_of_activations():
    return {
        f"{mode} {dtype} {part}": result
        for mode in activations.VALUES
        for dtype in DTYPES[:2]
        for part, result in measure_activation(mode, dtype).items()
    }


def inexact_results():
    found = {}
    for dtype in DTYPES[:2]:
        for ufunc, (*arguments, expected) in exact_results.cases(dtype).items():
            is_wrong = einjit.jit(lambda *xs, ufunc=ufunc: ufunc(*xs))(*arguments) != expected
            if is_wrong.any():
                found[f"{ufunc.__name__} {dtype}"] = worst(is_wrong, arguments)
    return found


def errors_of_sums():
    """Relative errors on equal terms, whose roundings do not cancel."""
    sums = {
        "scaled": lambda x, axis: (x * 2).sum(axis),
        "squared": lambda x, axis: (x * x).sum(axis),
        "weighted": lambda x, axis: (x * x[:1]).mean(axis),
        "fused": lambda x, axis: abs(x).sum(axis),
    }
    shapes = (10_000,), (10_000, 3), (100, 5000), (30, 30, 30)
    found = {}
    for dtype, shape, layout in itertools.product(DTYPES[::2], shapes, ("C", "F", "strided")):
        x = in_layout(np.full(shape, 0.1, dtype), layout)
        for (name, total), axis in itertools.product(sums.items(), {None, 0, x.ndim - 1}):
            ratio = einjit.jit(total)(x, axis) / total(x.astype(np.promote_types(dtype, "d")), axis)
            found[f"{name} {dtype} {shape} {layout} {axis}"] = float(np.max(abs(ratio - 1)))
    return found


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        errors = ulps_of_ufuncs() | ulps_of_activations()
        print(json.dumps({"ulps": errors, "inexact": inexact_results(), "sums": errors_of_sums()}))
