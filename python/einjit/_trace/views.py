"""The views that can be written through, and the write itself."""

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from einjit import ops
from einjit._trace import layouts
from einjit._trace.footprints import Footprint
from einjit._trace.memory import Derivation, Stored, View
from einjit._trace.recorder import active, apply, lifted, native, shuffle, with_shape
from einjit._trace.tracer import Tracer


class _Steps(NamedTuple):
    """The ops of a selection. One that is not needed is None."""

    read: Any
    write: Any
    bounds: tuple[int, ...]
    shuffle: Any
    unshuffle: Any


def _shuffling(pattern: Sequence[int], ndim: int) -> Any:
    return None if list(pattern) == list(range(ndim)) else _slicing(ops.Dimshuffle, tuple(pattern))


@functools.lru_cache(maxsize=4096)
def _steps(shape: tuple[int, ...], ranges: tuple[range, ...], pattern: tuple[int, ...]) -> _Steps:
    items, bounds = [], []
    for axis, (chosen, extent) in enumerate(zip(ranges, shape, strict=True)):
        if chosen != range(extent):
            step = chosen.step if len(chosen) > 1 else 1
            stop = chosen[-1] + (1 if step > 0 else -1) if chosen else 0
            items.append((axis, True, stop >= 0, step != 1, False))
            bounds += [chosen.start if chosen else 0] + [stop] * (stop >= 0) + [step] * (step != 1)
    inverse = [pattern.index(axis) if axis in pattern else -1 for axis in range(len(shape))]
    return _Steps(
        _slicing(ops.Subtensor, tuple(items)) if items else None,
        _slicing(ops.SetSubtensor, tuple(items)) if items else None,
        tuple(bounds),
        _shuffling(pattern, len(shape)),
        _shuffling(inverse, len(pattern)),
    )


@functools.lru_cache(maxsize=256)
def _slicing(kind: Any, items: tuple[Any, ...]) -> Any:
    return native(kind(items))


def as_stored_in(base: Tracer, contents: Tracer) -> Tracer:
    """Halves are held wider between ops, but a part of an argument is written in its own memory."""
    if base._dtype in ("float16", "bfloat16") and base._path_to_owner()[-1]._parameter is not None:
        return apply(ops.TypeCvt(base._dtype), contents)
    return contents


class Selection(NamedTuple):
    """Slices, then a new order of axes: all that basic indexing and transposing can do."""

    ranges: Sequence[range]  # Per axis of the base. An integer is a range of one.
    pattern: Sequence[int]  # Per axis of the view, the base's axis, or -1 for a new one.

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple([1 if axis < 0 else len(self.ranges[axis]) for axis in self.pattern])

    def then(self, inner: "Selection") -> "Selection":
        """The one selection that equals this, followed by `inner`, which must not be empty."""
        ranges = list(self.ranges)
        for axis, chosen in zip(self.pattern, inner.ranges, strict=True):
            if axis >= 0:
                start, step = ranges[axis][chosen.start], ranges[axis].step * chosen.step
                ranges[axis] = range(start, start + len(chosen) * step, step)
        return Selection(ranges, [-1 if axis < 0 else self.pattern[axis] for axis in inner.pattern])

    def take(self, base: Tracer) -> Tracer:
        steps = _steps(base._shape, tuple(self.ranges), tuple(self.pattern))
        if steps.read is None and steps.shuffle is None:
            return base
        recorder = base._recorder
        recorder.check_open()
        if steps.read is not None:
            base = recorder.record(steps.read, (base._value, *recorder.bounds(steps.bounds)))
        return base if steps.shuffle is None else recorder.record(steps.shuffle, (base._value,))

    def put(self, base: Tracer, contents: Tracer) -> Tracer:
        steps = _steps(base._shape, tuple(self.ranges), tuple(self.pattern))
        base, contents = lifted(base, as_stored_in(base, contents))
        recorder = contents._recorder
        if steps.unshuffle is not None:
            contents = recorder.record(steps.unshuffle, (contents._value,))
        if steps.write is None:
            return contents
        values = base._current(), contents._value, *recorder.bounds(steps.bounds)
        return recorder.record(steps.write, values)  # type: ignore[no-any-return]

    def place(self, base: Footprint, dtype: np.dtype[Any]) -> Footprint:
        offset = sum(x.start * stride for x, stride in zip(self.ranges, base.strides, strict=True))
        strides = [
            0 if extent == 1 else base.strides[axis] * self.ranges[axis].step
            for axis, extent in zip(self.pattern, self.shape, strict=True)
        ]
        return base._replace(address=base.address + offset, shape=self.shape, strides=(*strides,))


class Reshape(NamedTuple):
    """The same elements in C order. NumPy copies them unless the strides allow a view."""

    shape: tuple[int, ...]
    needs_contiguous: bool = False  # As ravel does.

    def take(self, base: Tracer) -> Tracer:
        return reshaped(base, self.shape)

    def put(self, base: Tracer, contents: Tracer) -> Tracer:
        return reshaped(contents, base.shape)

    def place(self, base: Footprint, dtype: np.dtype[Any]) -> Footprint | None:
        if 0 in self.shape or (self.needs_contiguous and not base.is_contiguous()):
            return None
        return base.reshaped(self.shape)


def _unit_axes_pattern(old: Sequence[int], new: Sequence[int]) -> list[int] | None:
    """How to reshape by adding and dropping axes of extent 1, if that is all it takes."""
    kept = [axis for axis, extent in enumerate(old) if extent != 1]
    if [old[axis] for axis in kept] != [extent for extent in new if extent != 1]:
        return None
    axes = iter(kept)
    return [-1 if extent == 1 else next(axes) for extent in new]


def reshaped(x: Tracer, shape: tuple[int, ...]) -> Tracer:
    """The contents in another shape, with no tie to `x`."""
    if shape == x.shape:
        return x.copy()
    pattern = _unit_axes_pattern(x.shape, shape)
    return with_shape(ops.Reshape(), x, shape) if pattern is None else shuffle(x, pattern)


def derived(base: Tracer, step: Derivation, in_doubt: Any = None) -> Tracer:
    view: Tracer = step.take(base).copy()
    view._is_scalar = base._is_scalar and not view.shape
    if not base._is_scalar:
        view._view_of(base, step, in_doubt)
    return view


def merged(x: Any, selection: Selection) -> tuple[Tracer, Selection]:
    """A selection of a selection is one step from the first base, however deeply they nest."""
    view = x._view
    if view is not None and type(view.step) is Selection and all(selection.ranges):
        return view.base, view.step.then(selection)
    return x, selection


def select(x: Tracer, selection: Selection) -> Tracer:
    return derived(*merged(x, selection))


def transposed(x: Tracer, pattern: Sequence[int]) -> Tracer:
    return select(x, Selection(list(map(range, x.shape)), pattern))


def _is_view(x: Any) -> bool:
    return bool(layouts.footprint_of(x).space == layouts.footprint_of(x._view.base).space)


def _only_splits(old: Sequence[int], new: Sequence[int]) -> bool:
    return {*itertools.accumulate(old, operator.mul)} <= {
        *itertools.accumulate(new, operator.mul, initial=1)
    }


def _keeps_order(view: View, x: Tracer) -> bool:
    """Whether it has all of its base's elements, in the same order."""
    step = view.step
    if not isinstance(step, Selection):
        return isinstance(step, Reshape)
    axes = [axis for axis, extent in zip(step.pattern, x.shape, strict=True) if extent != 1]
    is_whole = list(step.ranges) == list(map(range, view.base._shape))
    return is_whole and axes == sorted(axes)


def reshape(x: Any, shape: tuple[int, ...], *, needs_contiguous: bool = False) -> Tracer:
    """A view where NumPy gives one, and else a copy."""
    while (view := x._view) is not None and view.in_doubt is None and _keeps_order(view, x):
        x = view.base  # A loop that reshapes back and forth must not build a chain.
    pattern = _unit_axes_pattern(x.shape, shape)
    if pattern is not None and not (needs_contiguous and x.size > 1):
        return transposed(x, pattern)
    is_sure = not needs_contiguous and _only_splits(x.shape, shape)
    return derived(x, Reshape(shape, needs_contiguous), None if is_sure else _is_view)


def assign(x: Tracer, contents: Tracer) -> None:
    """Gives `x`, and so all that shares its memory, contents of its own shape and dtype."""
    path = x._path_to_owner()
    _check_owner(path[-1], contents)
    x._write(lifted(x, contents)[1], path)


def assign_to(x: Tracer, selection: Selection, contents: Tracer) -> None:
    base, step = merged(x, selection)
    view = contents._view
    if view is not None and view.base is base and view.step == step and view.is_written:
        return  # `x[i] += y` has written already, and now assigns x[i] to itself.
    assign(base, step.put(base, contents))


def _check_owner(owner: Stored, contents: Tracer) -> None:
    if owner._born < contents._recorder.age:
        raise TypeError(
            "a traced function cannot write its own values into a traced array that it captured "
            "from its caller; pass the array as an argument, or write to a copy"
        )
    trace = active.get()
    while trace is not None and trace.age > owner._born:
        trace.is_reusable = False  # Its graph does not hold this write.
        trace = trace.outer
