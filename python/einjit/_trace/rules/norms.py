"""Rules for norms."""

import math
from typing import Any

import numpy as np

from einjit._trace.rules import formulas
from einjit._trace.rules.in_numpy import in_numpy
from einjit._trace.rules.reductions import axes_of, count, inexact, reduce, squared_magnitude
from einjit._trace.rules.rehearsal import follows
from einjit._trace.tracer import RULES, Tracer


def _extreme(sizes: Tracer, ord: Any, axis: Any, keepdims: bool) -> Any:
    """The largest of no sizes is 0."""
    largest = "max" if count(sizes, axis) else "sum"
    return reduce(largest if ord > 0 else "min", sizes, axis, keepdims)


@follows(np.linalg.vector_norm)
def _vector_norm(x: Tracer, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    values, axis = inexact(x), axes_of(x, axis)
    if ord in (2, None):
        return formulas.length(np.sum(squared_magnitude(values), axis, keepdims=keepdims))
    size = abs(values)
    if ord in (math.inf, -math.inf):
        return _extreme(size, ord, axis, keepdims)
    if ord == 0:
        return np.sum(size != 0, axis, size._dtype, keepdims=keepdims)
    if ord == 1:
        return np.sum(size, axis, keepdims=keepdims)
    powers = size ** float(ord) if ord > 1 else formulas.power_flat_at(size, float(ord), size == 0)
    total = np.sum(powers, axis, keepdims=keepdims)
    return formulas.power_flat_at(total, 1 / float(ord), (total == 0) | (total == math.inf))


@follows(np.linalg.norm)
def _norm(x: Tracer, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    axes = axes_of(x, axis)
    if len(axes) not in (1, 2) and not (ord is None and axis is None):
        raise ValueError(f"a norm is taken over 1 or 2 axes, not {len(axes)}")
    if ord is None or (ord in ("fro", "f") and len(axes) == 2):
        return _vector_norm(x, axis=axes, keepdims=keepdims)
    if len(axes) == 1:
        return _vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if ord not in (1, -1, math.inf, -math.inf):
        return in_numpy("numpy.linalg.norm", x, ord, axes, keepdims)
    sums = np.sum(abs(inexact(x)), axes[0 if abs(ord) == 1 else 1], keepdims=True)
    return _extreme(sums, ord, axes, keepdims)


RULES[np.linalg.matrix_norm] = lambda x, *, keepdims=False, ord="fro": np.linalg.norm(
    x, ord, (-2, -1), keepdims
)
