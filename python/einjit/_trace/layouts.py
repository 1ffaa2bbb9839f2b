"""The layout that a traced value would have in NumPy, worked out when something depends on it."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from einjit import _operands
from einjit._trace import footprints
from einjit._trace.dtypes import name_of
from einjit._trace.footprints import Footprint
from einjit._trace.memory import Origin, Stored
from einjit._trace.promoted import resolved


def footprint_of(array: Any) -> Footprint:
    """Of a tracer, a NumPy array or a tensor. The trace then assumes the strides it rests on."""
    if not isinstance(array, Stored):
        return footprints.of_array(array)
    pending = [array]
    while array._footprint is None:
        last = pending[-1]
        if unknown := [x for x in _sources(last) if x._footprint is None]:
            pending += unknown
        elif pending.pop()._footprint is None:
            last._footprint = _placed(last)
    return array._footprint


def strides_of(array: Any) -> tuple[int, ...]:
    return array.strides if type(array) is np.ndarray else footprint_of(array).strides


def layout_dtype(name: str) -> np.dtype[Any]:
    """A dtype of the same size, which NumPy has without ml_dtypes."""
    return np.dtype(name.replace("bfloat16", "float16"))


def _sources(x: Stored) -> list[Stored]:
    if x._parameter is not None:
        return []
    if x._view is not None:
        return [x._view.base]
    found: list[Stored] = []
    if x._origin is not None:
        _with_arrays_replaced((x._origin.args, x._origin.keywords), found.append)
    return [source for source in found if isinstance(source, Stored)]


def _placed(x: Stored) -> Footprint:
    if x._parameter is not None:
        return x._parameter.footprint()
    placed = None
    if x._view is not None:
        base = x._view.base
        placed = x._view.step.place(footprint_of(base), layout_dtype(base._dtype))
    elif x._origin is not None:
        placed = _replayed(x, x._origin)
    return placed or footprints.dense(x._born, x._shape, layout_dtype(x._dtype).itemsize)


def _with_arrays_replaced(value: Any, replace: Callable[[Any], Any]) -> Any:
    if type(value) is tuple or type(value) is list:
        return type(value)(_with_arrays_replaced(item, replace) for item in value)
    if type(value) is dict:
        return {key: _with_arrays_replaced(item, replace) for key, item in value.items()}
    value = resolved(value)
    is_array = isinstance(value, Stored | np.ndarray) or footprints.is_tensor(value)
    return replace(value) if is_array else value


def _can_shrink(operand: Any) -> bool:
    return isinstance(operand, Stored | np.ndarray) or np.isscalar(operand)


def _ignores_sizes(origin: Origin) -> bool:
    """Whether the result's axis order follows from the operands' alone, whatever their sizes."""
    if origin.keywords.get("order") in ("A", "a") or origin.keywords.get("optimize"):
        return False
    if not all(map(_can_shrink, [*origin.args, origin.keywords.get("where", True)])):
        return False
    function = getattr(origin.function, "__self__", origin.function)
    return isinstance(function, np.ufunc) or function in (np.where, _operands.numpy_einsum)


def _replayed(x: Stored, origin: Origin, element: int = 1) -> Footprint | None:
    """Asks NumPy, by making the same call on arrays of the same layouts."""
    is_small = _ignores_sizes(origin)

    def stand_in(array: Any) -> Any:
        if isinstance(array, np.ndarray) and not is_small:
            return array
        footprint = footprint_of(array)
        dtype = layout_dtype(array._dtype if isinstance(array, Stored) else name_of(array.dtype))
        made = (footprint.miniature() if is_small else footprint).stand_in(dtype)
        made[...] = element
        return made[()] if getattr(array, "_is_scalar", False) else made

    args, keywords = _with_arrays_replaced((origin.args, origin.keywords), stand_in)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            result = origin.function(*args, **keywords)
        except (TypeError, np.linalg.LinAlgError):  # Only einjit knows a keyword or a dtype.
            return None
        except (IndexError, ValueError):  # An index of 1 is out of range.
            if not element:
                raise
            return _replayed(x, origin, 0)
    result = result if origin.place is None else result[origin.place]
    itemsize = layout_dtype(x._dtype).itemsize
    if is_small:
        return footprints.dense(x._born, x._shape, itemsize, footprints.outermost_first(result))
    strides = tuple(stride * itemsize // result.itemsize for stride in result.strides)
    return Footprint(x._born, 0, x._shape, strides, itemsize)
