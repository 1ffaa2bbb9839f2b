"""Inverse trigonometric functions, and others that need care with signs, zeros and large values."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from einjit._trace import dtypes
from einjit._trace.components import complex_of, has_sign_bit
from einjit._trace.recorder import cast, elemwise

_LARGE = 2.0**30  # Beside its square, 1 is nothing.
_Formula = Callable[..., Any]


def _is_float(x: Any) -> bool:
    return "float" in x._dtype


def _size(x: Any) -> Any:
    """Unlike `abs`, it has a slope at 0."""
    return np.copysign(x, 1)


def _times_i(z: Any) -> Any:
    return complex_of(-z.imag, z.real)


def _over_i(z: Any) -> Any:
    return complex_of(z.imag, -z.real)


def _cosine_of(sine: Any) -> Any:
    return np.sqrt((1 - sine) * (1 + sine))


def _log_of_sum(size: Any, excess: Callable[[Any], Any]) -> Any:
    """log(1 + excess(size)), where that is log(2 * size) for large sizes."""
    is_large = size > _LARGE
    argument = np.where(is_large, size, excess(np.where(is_large, 2, size)))
    return np.log1p(argument) + np.where(is_large, -1 / np.maximum(size, 1) + math.log(2), 0)


def _arcsinh(x: Any) -> Any:
    size = _log_of_sum(_size(x), lambda a: a + a * a / (1 + np.sqrt(1 + a * a)))
    return np.copysign(size, x)


def _arccosh(x: Any) -> Any:
    return _log_of_sum(x, lambda a: (a - 1) + np.sqrt(a - 1) * np.sqrt(a + 1))


# These follow Kahan's "Branch cuts for complex elementary functions". Subtracting, unlike adding,
# keeps the sign of an imaginary zero, which says on which side of a cut the point lies.
def _roots(z: Any, first: Any) -> tuple[Any, Any, Any]:
    """Those of `first` and of z + 1, shrunk where their product could overflow, and the logarithm
    of what that has lost."""
    is_huge = abs(z.real) + abs(z.imag) > _LARGE**2
    scale: Any = np.where(is_huge, 0.5, np.ones_like(z.real))
    roots = _scaled(np.sqrt(first), scale), _scaled(np.sqrt(z - (-1)), scale)
    return *roots, -2 * np.log(scale)


def _scaled(z: Any, scale: Any) -> Any:
    return complex_of(z.real * scale, z.imag * scale)


def _arcsinh_plus(x: Any, excess: Any) -> Any:
    return _arcsinh(x) + np.copysign(excess, x)


def _complex_arcsin(z: Any) -> Any:
    a, b, excess = _roots(z, -(z - 1))
    real = np.arctan2(np.where(excess > 0, z.real / 4, z.real), a.real * b.real - a.imag * b.imag)
    return complex_of(real, _arcsinh_plus(a.real * b.imag - a.imag * b.real, excess))


def _complex_arccos(z: Any) -> Any:
    a, b, excess = _roots(z, -(z - 1))
    imaginary = _arcsinh_plus(b.real * a.imag - b.imag * a.real, excess)
    return complex_of(2 * np.arctan2(a.real, b.real), imaginary)


def _complex_arccosh(z: Any) -> Any:
    a, b, excess = _roots(z, z - 1)
    real = _arcsinh_plus(a.real * b.real + a.imag * b.imag, excess)
    return complex_of(real, 2 * np.arctan2(a.imag, b.real))


def _complex_arctanh(z: Any) -> Any:
    """Far out, the two logarithms would cancel, so it is taken of the inverse there."""
    is_far = abs(z) > 2
    near = np.where(is_far, 1 / np.where(is_far, z, 1), z)
    twice = np.log1p(near) - np.log1p(-near)
    turn = np.where(is_far, np.copysign(math.pi, z.imag), 0)
    return complex_of(twice.real / 2, (twice.imag + turn) / 2)


def _fmod(x: Any, y: Any) -> Any:
    if _is_float(x):
        return np.copysign(_size(x) % _size(y), x)
    rest = x % y
    return np.where((rest != 0) & ((x < 0) != (y < 0)), rest - y, rest)


def _modf(x: Any) -> Any:
    whole = np.trunc(x)
    return np.copysign(np.where(np.isinf(x), 0, x - whole), x), whole


def _widened(formula: _Formula) -> _Formula:
    """Its constants do not fit a half type."""
    return lambda *args: formula(*(cast(x, dtypes.carrier_of(x._dtype)) for x in args))


def _by_kind(real: _Formula, complex_: _Formula) -> _Formula:
    return _widened(lambda x: complex_(x) if dtypes.is_complex(x._dtype) else real(x))


FORMULAS: dict[str, _Formula] = {
    "arcsin": _by_kind(lambda x: elemwise("atan2", x, _cosine_of(x)), _complex_arcsin),
    "arccos": _by_kind(lambda x: elemwise("atan2", _cosine_of(x), x), _complex_arccos),
    "arctan": _by_kind(
        lambda x: np.arctan2(x, 1), lambda z: _over_i(_complex_arctanh(_times_i(z)))
    ),
    "arcsinh": _by_kind(_arcsinh, lambda z: _times_i(_complex_arcsin(_over_i(z)))),
    "arccosh": _by_kind(_arccosh, _complex_arccosh),
    "arctanh": _by_kind(lambda x: (np.log1p(x) - np.log1p(-x)) / 2, _complex_arctanh),
    "tan": _by_kind(lambda x: np.sin(x) / np.cos(x), lambda z: _over_i(np.tanh(_times_i(z)))),
    "sinh": _by_kind(lambda x: elemwise("sinh", x), lambda z: _over_i(np.sin(_times_i(z)))),
    "cosh": _by_kind(lambda x: elemwise("cosh", x), lambda z: np.cos(_times_i(z))),
    "signbit": has_sign_bit,
    "fmod": _fmod,
    "modf": _modf,
}
