"""Operations on the last two axes of arrays and tensors, which fuse inside `jit`."""

import operator as _operator
import typing as _t

import numpy as _np

from einjit import _core
from einjit._trace import dtypes as _dtypes
from einjit._trace import jit as _jit
from einjit._trace import recorder as _recorder
from einjit._trace.rules import diagonals as _diagonals

__all__ = [
    "batch_dot",
    "diagonal",
    "diagonal_mask",
    "identity",
    "lower_triangle",
    "set_diagonal",
    "transpose",
    "triangle_mask",
    "upper_triangle",
]


def _matrices(x: _t.Any) -> _t.Any:
    array = _recorder.as_array(x)
    if array.ndim < 2:
        raise ValueError(f"a matrix needs two axes, but the shape is {tuple(array.shape)}")
    return array


def _mask(shape: tuple[int, ...], k: int, comparison: _np.ufunc, dtype: str) -> _t.Any:
    mask = _diagonals.compare_with_diagonal(_recorder.recorder_of(), shape, k, comparison)
    return _recorder.broadcast(_recorder.cast(mask, dtype), shape)


_stored_mask = _jit(_mask)
_mask_like = _jit(lambda x, k, comparison: _mask(x.shape, k, comparison, "bool"))
_diagonal = _jit(lambda x, k: x.diagonal(k, -2, -1))
_lower_triangle = _jit(_np.tril)
_upper_triangle = _jit(_np.triu)
_transpose = _jit(_np.matrix_transpose)


@_jit
def _set_diagonal(x: _t.Any, d: _t.Any, k: int) -> _t.Any:
    shape = x.diagonal(k, -2, -1).shape
    pairs = zip(d.shape[::-1], shape[::-1], strict=False)
    if d.ndim > len(shape) or any(given not in (1, extent) for given, extent in pairs):
        raise ValueError(f"diagonal {k} of {x.shape} has shape {shape}, but d has shape {d.shape}")
    return _diagonals.with_diagonal(x, _recorder.cast(d, x._dtype), k) if shape[-1] else x


def identity(m: int, n: int | None = None, dtype: _t.Any = "float64") -> _t.Any:
    """An `m` by `n` matrix, square by default, with ones on its diagonal."""
    shape = (_operator.index(m), _operator.index(m if n is None else n))
    if min(shape) < 0:
        raise ValueError(f"a matrix cannot have the shape {shape}")
    make = _stored_mask if _recorder.active.get() is None else _mask
    return make(shape, 0, _np.equal, _dtypes.name_of(dtype))


def diagonal(x: _t.Any, k: int = 0) -> _t.Any:
    """The elements where `column == row + k`, along the last axis."""
    return _diagonal(_matrices(x), _operator.index(k))


def set_diagonal(x: _t.Any, d: _t.Any, k: int = 0) -> _t.Any:
    """A copy of `x` whose diagonal `k` is `d`, broadcast and cast to fit."""
    return _set_diagonal(_matrices(x), _recorder.as_array(d), _operator.index(k))


def diagonal_mask(x: _t.Any, k: int = 0) -> _t.Any:
    """Bools of `x`'s shape, true where `column == row + k`."""
    return _mask_like(_matrices(x), _operator.index(k), _np.equal)


def triangle_mask(x: _t.Any, k: int = 0) -> _t.Any:
    """Bools of `x`'s shape, true where `column <= row + k`."""
    return _mask_like(_matrices(x), _operator.index(k), _np.less_equal)


def lower_triangle(x: _t.Any) -> _t.Any:
    """`x` with zeros above the diagonal."""
    return _lower_triangle(_matrices(x))


def upper_triangle(x: _t.Any) -> _t.Any:
    """`x` with zeros below the diagonal."""
    return _upper_triangle(_matrices(x))


def transpose(x: _t.Any) -> _t.Any:
    """`x` with its last two axes swapped."""
    return _transpose(_matrices(x))


def batch_dot(
    x: _t.Any,
    y: _t.Any,
    transpose_x: bool = False,
    transpose_y: bool = False,
    precision: str = "default",
) -> _t.Any:
    """The matrix products of `x` and `y`, whose leading axes broadcast."""
    x, y = _matrices(x), _matrices(y)
    columns, rows = x.shape[-2 if transpose_x else -1], y.shape[-1 if transpose_y else -2]
    if columns != rows:
        raise ValueError(
            f"batch_dot of shapes {tuple(x.shape)} and {tuple(y.shape)} would multiply "
            f"{columns} columns with {rows} rows"
        )
    equation = f"...{'ki' if transpose_x else 'ik'},...{'jk' if transpose_y else 'kj'}->...ij"
    return _core.einsum(equation, x, y, precision=precision)
