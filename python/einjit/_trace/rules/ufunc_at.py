"""The rule for `ufunc.at`, which applies a ufunc in place once for each repeat of an index."""

from typing import Any

import numpy as np

from einjit._trace import dtypes, keys, views
from einjit._trace.keys import Key
from einjit._trace.picking import Picking, picking_of
from einjit._trace.recorder import as_array, cast, dtype_of, lifted
from einjit._trace.rules.in_numpy import in_numpy, name_of_ufunc
from einjit._trace.rules.indexing import check_fits
from einjit._trace.tracer import Tracer, implements, target_of

# Each one's scatter, and what it does to the operand first.
_SCATTERS: dict[np.ufunc, tuple[str, Any]] = {
    np.add: ("add", None),
    np.subtract: ("add", np.negative),
    np.multiply: ("mul", None),
    np.divide: ("mul", np.reciprocal),
    np.maximum: ("max", None),
    np.minimum: ("min", None),
}
_ON_BOOLS: dict[np.ufunc, np.ufunc] = {
    np.logical_or: np.maximum,
    np.bitwise_or: np.maximum,
    np.logical_and: np.minimum,
    np.bitwise_and: np.minimum,
}


def _is_known_to_be_distinct(key: Key) -> bool:
    arrays = list(key.arrays.values())
    if not all(isinstance(x, np.ndarray) and not keys.is_mask(x) for x in arrays):
        return False
    extents = [key.selection.shape[axis] for axis in key.arrays]
    places = np.ravel_multi_index([x.astype(np.intp) for x in arrays], extents, mode="wrap")
    return bool(np.unique(places).size == places.size)


def _in_dtype_if_exact(values: Any, dtype: str) -> Any:
    """So that `np.add.at(counts, ids, 1.0)` is arithmetic on integers."""
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "iuf":
        return values
    with np.errstate(all="ignore"):
        narrowed = values.astype(dtype)
    return narrowed if (narrowed == values).all() else values


def _scattered(ufunc: np.ufunc, base: Tracer, picking: Picking, given: Any) -> Tracer | None:
    """None unless one scatter gives what NumPy does, which casts back after every step."""
    own, kind = base._dtype, dtypes.kind_letter(base._dtype)
    if kind in "biu":
        given = _in_dtype_if_exact(given, own)
    if kind == "b":
        ufunc = _ON_BOOLS.get(ufunc, ufunc)
    if ufunc not in _SCATTERS or (ufunc is np.subtract and kind == "b"):
        return None
    mode, prepare = _SCATTERS[ufunc]
    loop = dtypes.loop_of(ufunc, own, dtype_of(given))[-1]
    loop_kind, updates = dtypes.kind_letter(loop), lifted(base, given)[1]
    if prepare is not None:
        updates = prepare(cast(updates, loop))
    if loop != own and kind in "iu" and mode in ("max", "min") and loop_kind != "c":
        widened = picking.put(cast(base, loop), updates, mode)
        return picking.put(base, cast(picking.take(widened), own))
    is_same_kind = kind == loop_kind or {kind, loop_kind} == {"i", "u"}
    return picking.put(base, updates, mode) if is_same_kind else None


@implements(np.ufunc.at)
def _at(ufunc: np.ufunc, x: Any, given: Any, *others: Any) -> None:
    name = f"numpy.{ufunc.__name__}.at"
    x = target_of(x, name)
    if x._is_scalar:
        raise TypeError(f"{name} needs an array to write to, but {x!r} is a scalar")
    if len(others) != ufunc.nin - 1 or ufunc.nout != 1 or ufunc.signature:
        ufunc.at(np.ones(1), 0, *[1] * len(others))  # NumPy refuses it.
    operands = list(map(as_array, others))  # Here a Python number is not weak.
    dtypes.loop_of(ufunc, x._dtype, *map(dtype_of, operands))
    key = keys.read(given, x.shape)
    base, picking = picking_of(x, key, from_base=True) if key.arrays else (x, None)
    for operand in operands:
        check_fits(operand, (picking or key.selection).shape)
    if picking is not None and picking.may_repeat:
        if operands and (result := _scattered(ufunc, base, picking, *operands)) is not None:
            return views.assign(base, result)
        if not _is_known_to_be_distinct(key):
            at = f"{name_of_ufunc(ufunc)}.at"
            return views.assign(x, in_numpy(at, x, key.items, *operands))
    x[key.items] = ufunc(x[key.items], *operands)
    return None
