"""Turns a local array, and all that share its memory, into tracers."""

from typing import Any

from einjit._trace import aliases, footprints, promoted, views
from einjit._trace.errors import refused
from einjit._trace.footprints import Footprint
from einjit._trace.local.scope import family_of
from einjit._trace.promoted import Local, plain
from einjit._trace.recorder import as_ndarray
from einjit._trace.tracer import Tracer, implements
from einjit._trace.views import Selection


def _selection(whole: Footprint, part: Footprint) -> Selection | None:
    """The slices of a dense array that give `part`, if any do."""
    axes = sorted(
        (axis for axis, extent in enumerate(whole.shape) if extent > 1),
        key=lambda axis: -whole.strides[axis],
    )
    ranges, offset = [range(1)] * len(whole.shape), part.address - whole.address
    for axis in axes:
        start, offset = divmod(offset, whole.strides[axis])
        ranges[axis] = range(start, start + 1)
    pattern: list[int] = []
    for extent, stride in zip(part.shape, part.strides, strict=True):
        axis = next((n for n in axes if stride % whole.strides[n] == 0), -1) if extent > 1 else -1
        if extent > 1:
            if axis < 0 or not stride or axis in pattern:
                return None
            start, step = ranges[axis].start, stride // whole.strides[axis]
            ranges[axis] = range(start, start + extent * step, step)
            if not 0 <= ranges[axis][-1] < whole.shape[axis]:
                return None
        pattern.append(axis)
    return None if offset else Selection(ranges, pattern)


def _view(owner: Any, root: Any, part: Footprint) -> Any:
    """None if its rows overlap."""
    whole = footprints.of_array(root)
    if (selection := _selection(whole, part)) is not None:
        return views.select(owner, selection)
    step: Any = aliases.strided(part, whole.address, whole.itemsize)
    in_memory_order = views.transposed(owner, footprints.outermost_first(root))
    return step and views.derived(views.reshape(in_memory_order, (root.size,)), step)


def _tracer_for(array: Any, owner: Any, root: Any) -> Tracer:
    part, itemsize = footprints.of_array(array), root.itemsize
    offset = part.address - footprints.of_array(root).address
    within = offset % itemsize
    is_component = root.dtype.kind == "c" and array.dtype == root.real.dtype
    is_whole = array.dtype == root.dtype and not within
    view = None
    if not array.size:
        view = owner._recorder.lift(array).copy()
    elif (is_whole or is_component) and not any(stride % itemsize for stride in part.strides):
        view = _view(owner, root, part._replace(address=part.address - within, itemsize=itemsize))
    if view is None:
        return aliases.unreadable(
            owner,
            array,
            "a view with overlapping rows or another dtype was taken before a traced value was "
            "written to its array; take the view afterwards",
        )
    if is_component and array.size:
        view = view.imag if within else view.real
    view._is_scalar = False
    view._footprint = part._replace(space=owner._born, address=offset)
    return view  # type: ignore[no-any-return]


@implements(Local)
def promote(array: Any) -> Tracer:
    if not array.flags.writeable:
        raise ValueError("assignment destination is read-only")
    family, root = family_of(array), promoted.root_of(array)
    if family is None:
        raise refused("a traced value cannot be written to an array that another thread made")
    recorder, memory = family.scope.recorder, plain(root)
    owner = as_ndarray(recorder.lift_own(memory))
    owner._born = recorder.age  # It is that trace's, whichever is innermost now.
    owner._footprint = footprints.of_array(memory)._replace(space=owner._born, address=0)
    pairs = [(x, _tracer_for(plain(x), owner, memory)) for x in family.dissolve() if x is not root]
    promoted.spoil(memory)  # For any plain view that was made unseen.
    recorder.has_promoted = True
    for each, tracer in (*pairs, (root, owner)):
        promoted.stand_for(each, tracer)
    return promoted.resolved(array)  # type: ignore[no-any-return]
