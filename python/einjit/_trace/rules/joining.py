"""Rules for the functions that join, split and repeat arrays."""

import itertools
import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from einjit import ops
from einjit._trace import dtypes
from einjit._trace.errors import shape_depends_on_data
from einjit._trace.recorder import (
    WEAK_TYPES,
    apply,
    as_ndarray,
    broadcast,
    cast,
    dtype_of,
    holds_tracer,
    kind_of,
    lifted,
)
from einjit._trace.rules.rehearsal import written
from einjit._trace.rules.shaping import extents, moveaxis, reshape, shell
from einjit._trace.rules.taking import repeat_each
from einjit._trace.tracer import RULES, TAKE_OUT, Tracer, implements, target_of
from einjit._trace.views import reshaped


def along(x: Any, axis: int, chosen: Any) -> Any:
    return x[(*[slice(None)] * normalize_axis_index(axis, x.ndim), chosen)]


TAKE_OUT.update((np.concatenate, np.stack))


@implements(np.concatenate)
def _concatenate(
    arrays: Any,
    axis: int | None = 0,
    out: Any = None,
    *,
    dtype: Any = None,
    casting: str = "same_kind",
) -> Tracer:
    out = target_of(out, "concatenate")
    parts = lifted(*arrays)
    if out is not None and dtype is not None:
        raise TypeError("concatenate takes out or dtype, but not both")
    if out is not None:
        name = dtype_of(out)
    else:
        name = dtypes.promote(map(kind_of, arrays)) if dtype is None else dtypes.name_of(dtype)
    for x, given in zip(parts, arrays, strict=True):
        if type(given) not in WEAK_TYPES:
            dtypes.check_cast(x._dtype, name, casting, "concatenate")
    parts = [cast(x, name) for x in parts]
    if axis is None:
        parts, axis = [reshaped(x, (x.size,)) for x in parts], 0
    if not all(x.ndim for x in parts):
        raise ValueError("0-d arrays cannot be concatenated")
    result = apply(ops.Concat(normalize_axis_index(axis, parts[0].ndim)), *parts).copy()
    return result if out is None else written(out, result, "concatenate")


@implements(np.stack)
def _stack(arrays: Any, axis: int = 0, out: Any = None, **keywords: Any) -> Tracer:
    parts = lifted(*arrays)
    if len(shapes := {x.shape for x in parts}) > 1:
        raise ValueError(f"stack needs arrays of one shape, but has {sorted(shapes)}")
    shape = np.expand_dims(shell(parts[0].shape), operator.index(axis)).shape
    return _concatenate([reshaped(x, shape) for x in parts], axis, out, **keywords)


@implements(np.hstack)
def _hstack(tup: Any, **keywords: Any) -> Tracer:
    parts: list[Any] = [np.atleast_1d(x) for x in lifted(*tup)]
    return _concatenate(parts, min(parts[0].ndim - 1, 1), **keywords)


@implements(np.vstack)
def _vstack(tup: Any, **keywords: Any) -> Tracer:
    return _concatenate([np.atleast_2d(x) for x in lifted(*tup)], **keywords)


RULES[np.dstack] = lambda tup: _concatenate([np.atleast_3d(x) for x in lifted(*tup)], 2)
RULES[np.append] = lambda arr, values, axis=None: _concatenate(lifted(arr, values), axis)
RULES[np.column_stack] = lambda tup: _concatenate(
    [x if x.ndim > 1 else reshape(x, (x.size, 1)) for x in lifted(*tup)], 1
)


def _check_known(cuts: Any) -> None:
    if holds_tracer([cuts]):
        raise shape_depends_on_data("a split at traced places", "pass them as Python integers")


@implements(np.array_split)
def _array_split(ary: Tracer, indices_or_sections: Any, axis: int = 0) -> list[Tracer]:
    _check_known(indices_or_sections)
    if np.ndim(indices_or_sections):
        cuts = [0, *indices_or_sections, None]
    else:
        pieces = np.array_split(shell([ary.shape[axis]]), indices_or_sections)
        cuts = [0, *itertools.accumulate(map(len, pieces))]
    return [along(ary, axis, slice(*ends)) for ends in itertools.pairwise(cuts)]


@implements(np.split)
def _split(ary: Tracer, indices_or_sections: Any, axis: int = 0) -> list[Tracer]:
    _check_known(indices_or_sections)
    np.split(shell(ary.shape), indices_or_sections, axis)  # Refuses unequal sections.
    return _array_split(ary, indices_or_sections, axis)


def _split_along(function: Any, axis: int) -> None:
    @implements(function)
    def rule(ary: Tracer, indices_or_sections: Any) -> list[Tracer]:
        _check_known(indices_or_sections)
        function(shell(ary.shape), indices_or_sections)  # Refuses too few dimensions.
        return _split(ary, indices_or_sections, min(axis, ary.ndim - 1))


_split_along(np.vsplit, 0)
_split_along(np.hsplit, 1)
_split_along(np.dsplit, 2)
if hasattr(np, "unstack"):
    RULES[np.unstack] = lambda x, axis=0: tuple(moveaxis(x, axis, 0))


@implements(np.roll)
def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return reshape(_roll(a.ravel(), shift, 0), a.shape)
    if (pairs := np.broadcast(shift, axis)).ndim > 1:
        raise ValueError("roll's shift and axis must be numbers or flat sequences")
    for steps, place in pairs:
        cut = -int(steps) % max(a.shape[normalize_axis_index(place, a.ndim)], 1)
        a = _concatenate([along(a, place, slice(cut, None)), along(a, place, slice(cut))], place)
    return a.copy()


@implements(np.tile)
def _tile(A: Tracer, reps: Any) -> Tracer:
    counts = shell(extents(reps)).shape
    counts = (1,) * (A.ndim - len(counts)) + counts
    pairs = list(zip(counts, (1,) * (len(counts) - A.ndim) + A.shape, strict=True))
    spaced = reshaped(A, tuple(n for _, extent in pairs for n in (1, extent)))
    tiled = broadcast(spaced, [n for pair in pairs for n in pair])
    return as_ndarray(reshaped(tiled, tuple(map(math.prod, pairs))))


@implements(np.repeat)
def _repeat(a: Any, repeats: Any, axis: int | None = None) -> Tracer:
    if axis is None or not a.ndim:
        a, axis = a.ravel(), axis or 0
    axis = normalize_axis_index(axis, a.ndim)
    if holds_tracer([repeats]) or math.prod(np.shape(repeats)) != 1:
        return repeat_each(a, repeats, axis)
    before, extent, after = a.shape[:axis], a.shape[axis], a.shape[axis + 1 :]
    count = np.repeat(np.empty((1, 0)), repeats, 0).shape[0]  # NumPy converts and checks it.
    repeated = broadcast(
        reshaped(a, (*before, extent, 1, *after)), (*before, extent, count, *after)
    )
    return reshaped(repeated, (*before, extent * count, *after))


@implements(np.rot90)
def _rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    np.rot90(shell(m.shape), k, axes)  # NumPy checks them.
    for _ in range(k % 4):
        m = np.flip(m, axes[1]).swapaxes(*axes)
    return m[...]


def _shifted(sign: int) -> Any:
    def rule(x: Any, axes: Any = None) -> Any:
        axes = list(range(x.ndim)) if axes is None else np.atleast_1d(axes).tolist()
        return _roll(x, [sign * (x.shape[axis] // 2) for axis in axes], axes)

    return rule


RULES[np.fft.fftshift], RULES[np.fft.ifftshift] = _shifted(1), _shifted(-1)
