"""Rules for the functions that read or write through an array of indices."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from einjit._trace import dtypes, keys, views
from einjit._trace.errors import shape_depends_on_data
from einjit._trace.picking import gather, scatter
from einjit._trace.recorder import (
    as_array,
    broadcast,
    cast,
    dtype_of,
    holds_tracer,
    iota,
    is_tensor,
    known_contents,
    lifted,
    promoted,
    recorder_of,
)
from einjit._trace.rules.indexing import as_contents
from einjit._trace.rules.rehearsal import written
from einjit._trace.tracer import TAKE_OUT, Tracer, implements, target_of
from einjit._trace.views import reshaped

TAKE_OUT.update((np.take, np.choose, np.compress))


def _integers(indices: Any, action: str, casting: str = "safe") -> Any:
    """A tracer or an array of integers. Like NumPy, it converts lists and numbers more freely."""
    if holds_tracer([indices]):
        array = as_array(indices)
    elif isinstance(indices, np.ndarray) or is_tensor(indices):
        array = known_contents(indices)
    else:
        return np.asarray(indices, np.intp)
    dtypes.check_cast(dtype_of(array), "int64", casting, action)
    return array.astype(np.uint8) if dtype_of(array) == "bool" else array


def _in_mode(indices: Any, extent: int, mode: Any) -> Any:
    """The indices brought into range, unless the mode is to raise."""
    np.take([0], 0, mode=mode)  # NumPy checks it.
    name = {0: "clip", 1: "wrap"}.get(mode, mode)
    if name not in ("clip", "wrap") or not extent:
        return indices
    wide = indices if dtype_of(indices) == "int64" else indices.astype(np.int64)
    return as_array(wide % extent if name == "wrap" else np.clip(wide, 0, extent - 1))


def _known(values: Any, what: str, advice: str) -> Any:
    if holds_tracer([values]):
        raise shape_depends_on_data(what, advice)
    return known_contents(values)


def _flat_if_no_axis(a: Any, axis: Any) -> tuple[Tracer, int]:
    (x,) = [a] if isinstance(a, Tracer) else lifted(a)
    if axis is None or not x.ndim:
        x = reshaped(x, (x.size,))
    return x, normalize_axis_index(axis or 0, x.ndim)


def array_to_write(a: Any, action: str) -> Tracer:
    a = target_of(a, action)
    if a._is_scalar:
        raise TypeError(f"{action} needs an array to write to, but {a!r} is a scalar")
    return a  # type: ignore[no-any-return]


@implements(np.take)
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Tracer:
    out = target_of(out, "take")
    x, axis = _flat_if_no_axis(a, axis)
    indices = _in_mode(_integers(indices, "take", "same_kind"), x.shape[axis], mode)
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    if 0 in x.shape[:axis]:  # NumPy then looks at no index.
        result = reshaped(x, shape)
    else:
        result = x[(*[slice(None)] * axis, indices)].copy()
    if out is None:
        return result
    if "bfloat16" in (x._dtype, out._dtype):
        dtypes.check_cast(out._dtype, x._dtype, "safe", "take's out")
    else:  # Which casts NumPy allows depends on its release.
        np.ones(1, x._dtype).take([0], out=np.ones(1, out._dtype))
    return written(out, result, "take")


@implements(np.compress)
def _compress(condition: Any, a: Any, axis: Any = None, out: Any = None) -> Tracer:
    mask = _known(condition, "numpy.compress with a traced condition", "use np.where")
    if mask.ndim != 1:
        raise ValueError("condition must be a 1-d array")
    return take(a, np.flatnonzero(mask), axis, out)


def repeat_each(a: Tracer, repeats: Any, axis: int) -> Tracer:
    counts = _known(repeats, "numpy.repeat with traced counts", "index with an array instead")
    counts = repeats if isinstance(repeats, list | tuple) else counts
    return take(a, np.repeat(np.arange(a.shape[axis]), counts), axis)


@implements(np.delete)
def _delete(arr: Any, obj: Any, axis: Any = None) -> Tracer:
    if not isinstance(obj, slice):
        known = _known(obj, "numpy.delete with traced indices", "use np.where")
        obj = known if is_tensor(obj) else obj
    x, axis = _flat_if_no_axis(arr, axis)
    return take(x, np.delete(np.arange(x.shape[axis]), obj), axis)


def _put_flat(a: Tracer, indices: Any, values: Any) -> None:
    flat = reshaped(a, (a.size,))
    flat[indices] = values
    views.assign(a, reshaped(flat, a.shape))


@implements(np.put)
def _put(a: Any, ind: Any, v: Any, mode: Any = "raise") -> None:
    a = array_to_write(a, "put")
    indices, values = _in_mode(_integers(ind, "put"), a.size, mode).ravel(), as_contents(a, v)
    if indices.size and not a.size:
        raise IndexError("cannot replace elements of an empty array")
    if indices.size and values.size:
        values = reshaped(values, (values.size,))
        if 1 < values.size < indices.size:
            values = take(values, np.arange(indices.size), mode="wrap")
        _put_flat(a, indices, values[: indices.size])


def _key_along_axis(x: Tracer, indices: Any, axis: int) -> tuple[Any, ...]:
    if not hasattr(indices, "dtype"):
        raise TypeError(f"`indices` must be an array, not a {type(indices).__name__}")
    if dtypes.kind_letter(dtype_of(indices)) not in "iu":
        raise IndexError("`indices` must be an integer array")
    if indices.ndim != x.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    recorder, axis = recorder_of(x, indices), normalize_axis_index(axis, x.ndim)
    return tuple([indices if n == axis else iota(recorder, x.shape, n) for n in range(x.ndim)])


@implements(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Tracer:
    x = arr if isinstance(arr, Tracer) else recorder_of(indices).lift(arr)
    x = reshaped(x, (x.size,)) if axis is None else x
    return x[_key_along_axis(x, indices, axis or 0)]


@implements(np.put_along_axis)
def _put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    x = array_to_write(arr, "put_along_axis")
    if axis is None:
        _put_flat(x, _key_along_axis(reshaped(x, (x.size,)), indices, 0), values)
    else:
        x[_key_along_axis(x, indices, axis)] = values


@implements(np.choose)
def _choose(a: Any, choices: Any, out: Any = None, mode: Any = "raise") -> Tracer:
    out = target_of(out, "choose")
    if not (count := len(choices)):
        raise ValueError("choose needs at least one choice")
    which = _in_mode(_integers(a, "choose"), count, mode)
    if isinstance(which, Tracer):  # The look-up checks them.
        which = gather(which._recorder.constant(range(count), "int32"), {0: which}, wraps=False)
    elif which.size and not 0 <= which.min() <= which.max() < count:
        raise ValueError("invalid entry in choice array")
    options = promoted(*choices)
    result: Any = options[0]
    for number, option in enumerate(options):
        result = np.where(which == number, option, result)
    result._is_scalar = not result.shape
    return result if out is None else written(out, result, "choose")


@implements(np.bincount)
def _bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Tracer:
    bins, length = _integers(x, "bincount", "same_kind"), operator.index(minlength)
    if bins.ndim != 1:
        raise ValueError(f"bincount takes a vector, not an array of shape {bins.shape}")
    if length < 0:
        raise ValueError("'minlength' must not be negative")
    if not isinstance(bins, Tracer):
        length = len(np.bincount(bins, minlength=length))
    elif bins.size and not length:
        raise shape_depends_on_data(
            "numpy.bincount without minlength", "pass the number of bins as minlength"
        )
    bins, counts = lifted(bins, 1 if weights is None else weights)
    if weights is not None:
        dtypes.check_cast(counts._dtype, "float64", "safe", "bincount's weights")
        if counts.shape != bins.shape:
            raise ValueError("The weights and list don't have the same length.")
        counts = cast(counts, "float64" if bins.size else "int64")
    zeros = broadcast(bins._recorder.constant(0, counts._dtype), (length,))
    return scatter(zeros, {0: bins}, counts, "add", wraps=False)


@implements(np.ix_)
def _ix(*args: Any) -> tuple[Any, ...]:
    lines = []
    for place, given in enumerate(args):
        line = as_array(given) if holds_tracer([given]) else np.ix_(given)[0]
        if line.ndim != 1:
            raise ValueError("Cross index must be 1 dimensional")
        if keys.is_mask(line):
            raise shape_depends_on_data("numpy.ix_ of a traced mask", "use np.where")
        lines.append(line.reshape([line.size if n == place else 1 for n in range(len(args))]))
    return tuple(lines)
