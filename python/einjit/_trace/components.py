"""The real and imaginary parts of complex values, as views that can be written through."""

import math
from typing import Any, NamedTuple

import numpy as np

from einjit._trace.footprints import Footprint
from einjit._trace.recorder import cast, elemwise, lifted
from einjit._trace.tracer import Tracer


def has_sign_bit(x: Any) -> Any:
    return np.copysign(1, x) < 0


def complex_of(real: Any, imaginary: Any) -> Any:
    """Unlike `real + 1j * imaginary`, it keeps infinities and the signs of zeros."""
    dtype = "complex128" if real._dtype == "float64" else "complex64"
    is_negative = has_sign_bit(imaginary)
    size = np.copysign(imaginary, 1)  # Unlike `abs`, it has a slope at 0.
    down: Any = np.conjugate(cast(size, dtype) * 1j)
    for is_special, value in (size == math.inf, -math.inf), (size != size, math.nan):
        down = np.where(is_special, complex(0, value), down)
    upper = cast(real, dtype) - down
    return np.where(is_negative, np.conjugate(upper), upper)


class Component(NamedTuple):
    name: str  # "real" or "imag".

    def take(self, base: Tracer) -> Tracer:
        return elemwise(self.name, base)

    def put(self, base: Tracer, contents: Tracer) -> Any:
        base, contents = lifted(base, contents)
        if self.name == "real":
            return complex_of(contents, elemwise("imag", base))
        return complex_of(elemwise("real", base), contents)

    def place(self, base: Footprint, dtype: np.dtype[Any]) -> Footprint:
        half = base.itemsize // 2
        return base._replace(address=base.address + half * (self.name == "imag"), itemsize=half)
