"""Arguments that share memory: finding them, and tracing them as views of one flat array."""

import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from einjit import ops
from einjit._trace import footprints, layouts
from einjit._trace.footprints import Footprint
from einjit._trace.picking import Picking
from einjit._trace.recorder import apply, as_ndarray, broadcast
from einjit._trace.tracer import Tracer
from einjit._trace.views import Reshape, Selection

# With more arrays written than this, sorting by address beats comparing each with all others.
_MAX_PAIRWISE = 8
_MOVES = "moves with a traced index"


def _owner(array: Any) -> int | None:
    """Arrays can overlap only if this is equal. Finding it needs no layout."""
    if not isinstance(array, Tracer):
        return None
    while array._view is not None:
        array = array._view.base
    return id(array)


def _moving_views(array: Any) -> list[Any]:
    """The views on the way to the owner that lie where a traced index says."""
    found = []
    while isinstance(array, Tracer) and array._view is not None:
        found += [array] * (type(array._view.step) is Picking)
        array = array._view.base
    return found


def _placed(arrays: dict[int, Any]) -> dict[int, Footprint]:
    """Unless they all move together, one that moves stands for all that it could cover."""
    moving = {place: _moving_views(x) for place, x in arrays.items()}
    placed = {place: layouts.footprint_of(x) for place, x in arrays.items()}
    if len({tuple(map(id, found)) for found in moving.values()}) > 1:
        for place, found in moving.items():
            if found:
                placed[place] = layouts.footprint_of(found[-1]._view.base)._replace(encoding=_MOVES)
    return placed


def overlapping(arrays: Sequence[Any], written: Collection[int]) -> list[dict[int, Footprint]]:
    """Each set of arrays that overlap and include one of `written`, by their places."""
    for place in written:
        if isinstance(arrays[place], Tracer):
            arrays[place]._path_to_owner()  # The caller's own arguments may overlap.
    by_owner: dict[int | None, list[int]] = {}
    for place, array in enumerate(arrays):
        by_owner.setdefault(_owner(array), []).append(place)
    found = []
    for places in by_owner.values():
        if len(places) > 1 and any(place in written for place in places):
            placed = _placed({place: arrays[place] for place in places})
            found += [
                {place: placed[place] for place in group}
                for group in footprints.overlapping_groups(placed)
                if any(place in written for place in group)
            ]
    return found


def _are_apart(arrays: Sequence[Any], written: Collection[int]) -> bool:
    """A quick test for plain arrays, or tensors. False means that they need a closer look."""
    for array in arrays:
        if type(array) is not np.ndarray:
            return footprints.have_separate_storages(arrays)
    if len(written) > _MAX_PAIRWISE:
        return all(x.base is None for x in arrays) and len(set(map(id, arrays))) == len(arrays)
    for place in written:
        target = arrays[place]
        for other, array in enumerate(arrays):
            may_share = array is target or array.base is not None or target.base is not None
            if may_share and other != place and np.shares_memory(target, array):
                return False
    return True


def sharing(arrays: Sequence[Any], written: Collection[int]) -> list[Any]:
    """How `written` overlap the others, in a form that does not depend on where they all lie."""
    if _are_apart(arrays, written):
        return []
    return [
        [
            (n, x.address - group[min(group)].address, x.strides, x.encoding)
            for n, x in group.items()
        ]
        for group in overlapping(arrays, written)
    ]


class _Padded(NamedTuple):
    """Zeros at the end of the last axis, up to `extent`."""

    extent: int

    def take(self, base: Tracer) -> Tracer:
        shape = (*base.shape[:-1], self.extent - base.shape[-1])
        zeros = broadcast(base._recorder.constant(0, base._dtype), shape)
        return apply(ops.Concat(base.ndim - 1), base, zeros)

    def put(self, base: Tracer, contents: Tracer) -> Tracer:
        return _head(contents.shape, base.shape[-1]).take(contents)


class _Repeated(NamedTuple):
    """Axes whose stride is 0."""

    shape: tuple[int, ...]

    def take(self, base: Tracer) -> Tracer:
        return broadcast(base, self.shape)

    def put(self, base: Tracer, contents: Tracer) -> Tracer:
        return Selection(list(map(range, base.shape)), range(base.ndim)).take(contents)


def _head(shape: Sequence[int], extent: int) -> Selection:
    return Selection([*map(range, shape[:-1]), range(extent)], range(len(shape)))


class _Strided(NamedTuple):
    """An argument's elements within the flat array."""

    steps: list[Any]

    def take(self, base: Tracer) -> Tracer:
        for step in self.steps:
            base = step.take(base)
        return base

    def put(self, base: Tracer, contents: Tracer) -> Tracer:
        bases = [base]
        for step in self.steps[:-1]:
            bases.append(step.take(bases[-1]))
        for step in reversed(self.steps):
            contents = step.put(bases.pop(), contents)
        return contents


def strided(footprint: Footprint, start: int, unit: int) -> _Strided | None:
    """Cuts the flat array into rows, one axis at a time. None if the rows interleave."""
    shape, (low, high) = footprint.shape, footprint.bounds()
    strides = [abs(stride) // unit for stride in footprint.strides]
    axes = [axis for axis, extent in enumerate(shape) if extent > 1 and strides[axis]]
    axes.sort(key=lambda axis: -strides[axis])
    first, span = (low - start) // unit, (high - footprint.itemsize - low) // unit + 1
    steps: list[Any] = [Selection([range(first, first + span)], [0])]
    rows: tuple[int, ...] = ()
    for axis in axes:
        extent, stride = shape[axis], strides[axis]
        span -= (extent - 1) * stride
        if span > stride:
            return None
        rows += (extent,)
        steps += [_Padded(extent * stride)] * (span < stride)
        steps += [Reshape((*rows, stride)), *[_head((*rows, stride), span)] * (span < stride)]
    ranges = [range(shape[axis])[:: -1 if footprint.strides[axis] < 0 else 1] for axis in axes]
    pattern = [axes.index(axis) if axis in axes else -1 for axis in range(len(shape))]
    return _Strided([*steps, Selection([*ranges, range(1)], pattern), _Repeated(shape)])


class _Unreadable(NamedTuple):
    """An argument that a write to another leaves with contents that the trace cannot know."""

    message: str

    def take(self, base: Tracer) -> NoReturn:
        raise ValueError(self.message)

    def put(self, base: Tracer, contents: Tracer) -> Tracer:
        return contents


def unreadable(owner: Tracer, like: Any, message: str) -> Tracer:
    """A view of `owner` that can be read only until that is written to."""
    view = as_ndarray(owner._recorder.lift(like))
    step: Any = _Unreadable(message)
    view._view_of(owner, step)
    return view


def keep_apart(tracers: Sequence[Tracer], reason: str) -> None:
    """After a write to one of these, reading another is an error."""
    owner = _as_owner(tracers[0], tracers)
    step: Any = _Unreadable(
        f"the function writes to an argument, and then reads another that shares memory with it, "
        f"{reason}; pass a copy"
    )
    for tracer in tracers:
        tracer._view_of(owner, step)


def _as_owner(contents: Tracer, tracers: Sequence[Tracer]) -> Tracer:
    owner = contents.copy()
    owner._born = tracers[0]._born  # It has been there all along.
    return owner


def join(tracers: Sequence[Tracer], placed: Sequence[Footprint]) -> None:
    """Makes arguments to which nothing has been written yet views of one flat array."""
    if any(x.encoding == _MOVES for x in placed):
        return keep_apart(tracers, "or may do so, as a traced index decides")
    start, itemsize = min(x.bounds()[0] for x in placed), placed[0].itemsize
    distances = [x.address - start for x in placed] + [
        stride for x in placed for n, stride in zip(x.shape, x.strides, strict=True) if n > 1
    ]
    unit = math.gcd(*distances) or itemsize
    if len({x._dtype for x in tracers}) > 1 or unit < itemsize:
        return keep_apart(tracers, "but not whole elements of the same dtype")
    if len({x.encoding for x in placed}) > 1:
        return keep_apart(tracers, "but one is conjugated, negated, byte-swapped or detached")
    steps: list[Any] = [strided(x, start, unit) for x in placed]
    if None in steps:
        return keep_apart(tracers, "and one of them has rows that overlap or interleave")
    size = (max(x.bounds()[1] for x in placed) - itemsize - start) // unit + 1
    flat = broadcast(tracers[0]._recorder.constant(0, tracers[0]._dtype), (size,))
    whole = [n for n, x in enumerate(placed) if tracers[n].size == size and not x.may_repeat()]
    for n in whole[:1] or range(len(tracers)):
        flat = steps[n].put(flat, tracers[n])
    owner = _as_owner(flat, tracers)
    for tracer, step in zip(tracers, steps, strict=True):
        tracer._view_of(owner, step)
    return None
