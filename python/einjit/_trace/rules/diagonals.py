"""Rules for the diagonals and triangles of matrices."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from einjit import ops
from einjit._trace.recorder import Recorder, apply, iota, shuffle
from einjit._trace.rules.shaping import full_like, shell
from einjit._trace.tracer import RULES, Tracer, implements


@implements(np.diagonal)
def diagonal(a: Tracer, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tracer:
    axes = normalize_axis_tuple((axis1, axis2), a.ndim)
    offset = max(-a.shape[axis1], min(operator.index(offset), a.shape[axis2]))
    result = apply(ops.Diagonal(axes, offset), a)
    return shuffle(result, [*range(1, result.ndim), 0])._as_view(
        a, lambda base: base.diagonal(offset, axis1, axis2)
    )


RULES[np.linalg.diagonal] = lambda x, *, offset=0: diagonal(x, offset, -2, -1)


def compare_with_diagonal(
    recorder: Recorder, shape: Sequence[int], k: int, comparison: np.ufunc
) -> Any:
    """`comparison(column, row + k)` over the last two axes of `shape`."""
    rows, columns = shape[-2:]
    k = max(-rows - 1, min(operator.index(k), columns + 1))
    row = iota(recorder, (rows, columns), 0)
    return comparison(iota(recorder, (rows, columns), 1), row + k if k else row)


def _triangle(m: Any, k: int, comparison: np.ufunc) -> Any:
    shape = m.shape if m.ndim > 1 else (len(m), len(m))
    keep = compare_with_diagonal(m._recorder, shape, k, comparison)
    return np.where(keep, m, m._recorder.constant(0, m._dtype))


RULES[np.tril] = lambda m, k=0: _triangle(m, k, np.less_equal)
RULES[np.triu] = lambda m, k=0: _triangle(m, k, np.greater_equal)


def with_diagonal(x: Any, values: Any, k: int) -> Any:
    """`x` with `values` on the k-th diagonal of its last two axes."""
    rows = x.shape[-2]
    if values.ndim and values.shape[-1] not in (1, rows):
        first = min(max(-k, 0), rows)
        values = np.pad(
            values, [(0, 0)] * (values.ndim - 1) + [(first, rows - first - values.shape[-1])]
        )
    on_diagonal = compare_with_diagonal(x._recorder, x.shape, k, np.equal)
    return np.where(on_diagonal, values[..., None], x)


@implements(np.diag)
def _diag(v: Tracer, k: int = 0) -> Any:
    if v.ndim not in (1, 2):
        raise ValueError(f"numpy.diag takes 1 or 2 dimensions, not {v.ndim}")
    if v.ndim == 2:
        return diagonal(v, k)
    return with_diagonal(full_like(v, 0, shape=[len(v) + abs(k)] * 2), v, k)


RULES[np.diagflat] = lambda v, k=0: _diag(v.ravel(), k)
RULES[np.diag_indices_from] = lambda arr: np.diag_indices_from(shell(arr.shape))
RULES[np.tril_indices_from] = lambda arr, k=0: np.tril_indices_from(shell(arr.shape), k)
RULES[np.triu_indices_from] = lambda arr, k=0: np.triu_indices_from(shell(arr.shape), k)
