"""NumPy's tensordot and transpose, as einsums."""

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.exceptions import AxisError

from einjit import _core, _operands, _spelling

_Axes = tuple[int, ...]


def _with_shape(operand: Any) -> Any:
    return operand if hasattr(operand, "shape") else _operands.as_array(operand)


def _as_axes(axes: Any) -> _Axes:
    return tuple(map(operator.index, axes)) if np.iterable(axes) else (operator.index(axes),)


def _normalized(axes: _Axes, ndim: int) -> _Axes:
    for axis in axes:
        if not -ndim <= axis < ndim:
            raise AxisError(axis, ndim)
    normalized = tuple(axis % ndim for axis in axes)
    if len(set(normalized)) < len(axes):
        raise ValueError(f"the axes {axes} name one axis twice")
    return normalized


@functools.lru_cache(maxsize=256)
def _tensordot_equation(a_ndim: int, b_ndim: int, a_axes: _Axes, b_axes: _Axes) -> str:
    if len(a_axes) != len(b_axes):
        raise ValueError(f"shape-mismatch for sum: the axes {a_axes} and {b_axes} do not pair up")
    shared = dict(zip(_normalized(b_axes, b_ndim), _normalized(a_axes, a_ndim), strict=True))
    b_labels = [shared.get(axis, a_ndim + axis) for axis in range(b_ndim)]
    output = [x for x in (*range(a_ndim), *b_labels) if x not in shared.values()]
    return _spelling.spell((range(a_ndim), b_labels), output)


def _kept_an_array(result: Any) -> Any:
    return np.asarray(result) if isinstance(result, np.generic) else result


def tensordot(a: Any, b: Any, axes: int | Sequence[int | Sequence[int]] = 2) -> Any:
    """Sums the products of `a` and `b` over pairs of axes, as `numpy.tensordot` does.

    `axes` is a count (the last axes of `a` with the first of `b`), or the two operands' axes.
    """
    a, b = _with_shape(a), _with_shape(b)
    pairs: Any = axes
    if not np.iterable(pairs):
        pairs = range(-operator.index(pairs), 0), range(pairs)
    a_axes, b_axes = map(_as_axes, pairs)
    a_shape, b_shape = a.shape, b.shape
    equation = _tensordot_equation(len(a_shape), len(b_shape), a_axes, b_axes)
    for i, j in zip(a_axes, b_axes, strict=True):
        if a_shape[i] != b_shape[j]:  # einsum would broadcast an extent of 1.
            raise ValueError(
                f"shape-mismatch for sum: axis {i} of a has extent {a_shape[i]}, "
                f"but axis {j} of b has {b_shape[j]}"
            )
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return _kept_an_array(_core.einsum(equation, a, b, order="C"))
    return _kept_an_array(_core.einsum(equation, a, b))


def transpose(a: Any, axes: Iterable[int] | None = None) -> Any:
    """A view of `a` with its axes permuted, by default reversed."""
    a = _with_shape(a)
    ndim = len(a.shape)
    order = range(ndim)[::-1] if axes is None else _normalized(_as_axes(axes), ndim)
    if len(order) != ndim:
        raise ValueError(f"axes don't match array: {tuple(order)} for {ndim} axes")
    # einsum would give a scalar for no axes, and would drop a subclass's mask or units.
    if isinstance(a, np.ndarray) and (ndim == 0 or type(a) is not np.ndarray):
        return a.transpose(order)
    return _core.einsum(_spelling.spell([range(ndim)], order), a)
