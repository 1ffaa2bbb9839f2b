"""Rules for covariances and correlations."""

from typing import Any

import numpy as np

from einjit._trace import dtypes
from einjit._trace.components import complex_of
from einjit._trace.recorder import cast, lifted
from einjit._trace.tracer import implements


def _variables(x: Any, rowvar: bool, dtype: str) -> Any:
    if x.ndim > 2:
        raise ValueError(f"a covariance takes at most 2 dimensions, not {x.ndim}")
    rows: Any = np.atleast_2d(cast(x, dtype))
    return rows if rowvar or x.ndim < 2 else rows.T


def _checked_weights(weights: Any, count: int) -> Any:
    w = cast(lifted(weights)[0], "float64")
    if w.shape != (count,):
        raise RuntimeError(f"weights of shape {w.shape} do not fit {count} observations")
    return w


@implements(np.cov)
def _cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    if ddof is not None and ddof != int(ddof):
        raise ValueError("ddof must be integer")
    given = lifted(m, *([] if y is None else [y]))
    name = dtypes.promote([*(x._dtype for x in given), "float64"])
    x = np.concatenate([_variables(x, rowvar, dtypes.name_of(dtype or name)) for x in given])
    count, lost = x.shape[1], int(not bias) if ddof is None else int(ddof)
    weights = [_checked_weights(w, count) for w in (fweights, aweights) if w is not None]
    if not weights:
        x = x - x.mean(1, keepdims=True)
        return np.squeeze(x @ x.T.conj() / max(count - lost, 0))
    w = weights[0] * weights[1] if len(weights) > 1 else weights[0]
    total = w.sum()
    freedom = total - lost * (1 if aweights is None else (w * weights[-1]).sum() / total)
    x = x - (x * w).sum(1, keepdims=True) / total
    return np.squeeze(x @ (x * w).T.conj() / np.maximum(freedom, 0))


@implements(np.corrcoef)
def _corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    c = _cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    deviations = np.sqrt(c.diagonal().real)
    c = c / deviations[:, None] / deviations
    if dtypes.is_complex(c._dtype):
        return complex_of(c.real.clip(-1, 1), c.imag.clip(-1, 1))
    return c.clip(-1, 1)
