"""The part of an array that arrays of indices pick, to read it or to update it."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from einjit import ops
from einjit._ops.indexing import index_items
from einjit._trace import keys, views
from einjit._trace.errors import shape_depends_on_data
from einjit._trace.footprints import Footprint
from einjit._trace.keys import Key
from einjit._trace.recorder import apply, cast, iota, lifted, shuffle
from einjit._trace.tracer import Tracer
from einjit._trace.views import Selection

# About how many elements can be copied out and back in the time that scattering one takes.
_SCATTER_COST = 8


@functools.lru_cache(maxsize=256)
def _op(kind: Any, axes: tuple[int, ...], **options: Any) -> Any:
    return kind(index_items(axes), **options)


def gather(x: Tracer, indices: dict[int, Tracer], *, wraps: bool = True) -> Tracer:
    return apply(_op(ops.IndexingMultiAxisVec, (*indices,), wraps=wraps), x, *indices.values())


def scatter(
    x: Tracer, indices: dict[int, Tracer], updates: Tracer, mode: str, *, wraps: bool = True
) -> Tracer:
    op = _op(ops.IndexingSetMultiAxisVec, (*indices,), mode=mode, wraps=wraps)
    return apply(op, x, updates, *indices.values())


def _gathered_order(ndim: int, indexed: Sequence[int], index_labels: Sequence[int]) -> list[int]:
    """The labels of the axes of a gather's result."""
    order = [axis for axis in range(ndim) if axis not in indexed]
    first = min(indexed) if max(indexed) - min(indexed) < len(indexed) else 0
    return [*order[:first], *index_labels, *order[first:]]


def _relabelled(x: Tracer, labels: Sequence[int], wanted: Sequence[int]) -> Tracer:
    """The last labels are those of x's axes. Axes that only one side has are of extent 1."""
    own = list(labels[len(labels) - x.ndim :])
    return shuffle(x, [own.index(label) if label >= 0 and label in own else -1 for label in wanted])


@dataclasses.dataclass(frozen=True, eq=False)
class Picking:
    """Slices, then indices into some of them, then a new order of axes.

    An axis has a label: the base's axes count from 0, and those of `index_shape` follow.
    """

    ranges: Sequence[range]  # Per axis of the base.
    indices: dict[int, Tracer]  # By axis of the base.
    index_shape: tuple[int, ...]
    pattern: Sequence[int]  # Per axis of the result, its label, or -1 for a new one.
    may_repeat: bool

    @property
    def shape(self) -> tuple[int, ...]:
        extents = [*map(len, self.ranges), *self.index_shape, 1]
        return tuple([extents[label] for label in self.pattern])

    @property
    def _index_labels(self) -> list[int]:
        return list(range(len(self.ranges), len(self.ranges) + len(self.index_shape)))

    @property
    def _slices(self) -> Selection:
        return Selection(self.ranges, range(len(self.ranges)))

    def take(self, base: Tracer) -> Tracer:
        order = _gathered_order(base.ndim, list(self.indices), self._index_labels)
        return _relabelled(gather(self._slices.take(base), self.indices), order, self.pattern)

    def put(self, base: Tracer, contents: Tracer, mode: str = "set") -> Tracer:
        """`contents` need only broadcast to the shape."""
        if mode == "set":
            contents = views.as_stored_in(base, contents)
        cut = [axis for axis, n in enumerate(base.shape) if self.ranges[axis] != range(n)]
        is_cut_to_one = all(len(self.ranges[n]) == 1 and n not in self.indices for n in cut)
        sliced_size = math.prod(map(len, self.ranges))
        if is_cut_to_one or 0 < _SCATTER_COST * math.prod(self.shape) < sliced_size:
            return self._scattered(base, *self._as_indices(base, cut), contents, mode)
        part = self._slices.take(base)
        return self._slices.put(
            base, self._scattered(part, self.indices, self._index_labels, contents, mode)
        )

    def place(self, base: Footprint, dtype: np.dtype[Any]) -> Footprint:
        """Where it lies if its indices, which are all scalars, are zero."""
        return Selection(self.ranges, self.pattern).place(base, dtype)

    def is_same(self, other: Any) -> bool:
        def parts(x: Picking) -> Any:
            indices = {axis: (n._recorder, n._current()) for axis, n in x.indices.items()}
            return list(x.ranges), list(x.pattern), indices

        return type(other) is Picking and parts(self) == parts(other)

    def _scattered(
        self,
        x: Tracer,
        indices: dict[int, Tracer],
        index_labels: Sequence[int],
        contents: Tracer,
        mode: str,
    ) -> Tracer:
        order = _gathered_order(x.ndim, list(indices), index_labels)
        return scatter(x, indices, _relabelled(contents, self.pattern, order), mode)

    def _as_indices(self, base: Tracer, cut: Sequence[int]) -> tuple[dict[int, Tracer], list[int]]:
        """Indices into the whole base that stand for the slices too, and their axes' labels."""
        recorder, own = base._recorder, self._index_labels
        labels = own + [n for n in cut if n not in self.indices and len(self.ranges[n]) > 1]
        indices = dict(self.indices)
        for axis in cut:
            chosen = self.ranges[axis]
            if axis in indices:  # Looking them up checks them against the slice.
                places = recorder.lift(np.arange(chosen.start, chosen.stop, chosen.step))
                indices[axis] = gather(places, {0: indices[axis]})
            elif axis in labels:
                line: Any = cast(iota(recorder, [len(chosen)], 0), "int64")
                line = line if chosen.step == 1 else line * chosen.step
                line = line + chosen.start if chosen.start else line
                indices[axis] = _relabelled(line, [axis], labels)
            else:
                indices[axis] = recorder.index(chosen.start)
        if labels != own:
            indices.update({axis: _relabelled(indices[axis], own, labels) for axis in self.indices})
        return dict(sorted(indices.items())), labels


def _integer_arrays(key: Key) -> dict[int, Any]:
    arrays = {}
    for axis, array in key.arrays.items():
        if not keys.is_mask(array):
            arrays[axis] = array
        elif isinstance(array, Tracer):
            raise shape_depends_on_data(
                "a traced mask beside other arrays of indices",
                "keep the shape, with np.where(mask, x, 0)",
            )
        else:
            arrays.update(enumerate(np.nonzero(array), axis))
    return arrays


def _index_shape(arrays: Sequence[Any]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(*(x.shape for x in arrays))
    except ValueError:
        raise IndexError(
            "shape mismatch: indexing arrays could not be broadcast together with shapes "
            + " ".join(str(x.shape) for x in arrays)
        ) from None


def _check_known_indices(key: Key, arrays: dict[int, Any], index_shape: tuple[int, ...]) -> None:
    """As in NumPy, arrays that broadcast to nothing are not checked."""
    extents = key.selection.shape
    for axis, array in arrays.items():
        if 0 in index_shape and array.ndim:
            continue
        label = key.selection.pattern[axis]
        if not isinstance(array, Tracer):
            for index in array.max(), array.min():
                keys.check_bounds(int(index), label, extents[axis])
        elif not extents[axis]:
            raise IndexError(f"every index is out of bounds for axis {label} with size 0")


def picking_of(x: Tracer, key: Key, *, from_base: bool = False) -> tuple[Tracer, Picking]:
    """The array to pick from, and how. With `from_base`, it is the one that `x` is a slice of."""
    arrays = _integer_arrays(key)
    index_shape = _index_shape(list(arrays.values()))
    _check_known_indices(key, arrays, index_shape)
    base, selection = views.merged(x, key.selection) if from_base else (x, key.selection)
    if any(selection.pattern[axis] < 0 for axis in arrays):
        base = views.select(x, key.selection)
        selection = Selection(list(map(range, base.shape)), range(base.ndim))
    indices = lifted(base, *arrays.values())[1:]
    pattern = [label for axis, label in enumerate(selection.pattern) if axis not in arrays]
    pattern[key.first : key.first] = range(base.ndim, base.ndim + len(index_shape))
    by_axis = {selection.pattern[axis]: x for axis, x in zip(arrays, indices, strict=True)}
    may_repeat = math.prod(index_shape) > 1 and key.lone_mask is None
    return base, Picking(selection.ranges, by_axis, index_shape, pattern, may_repeat)
