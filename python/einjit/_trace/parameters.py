"""The arrays that a traced function is given, and what its trace comes to assume about them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from einjit._trace import aliases, layouts
from einjit._trace.footprints import Footprint
from einjit._trace.recorder import Recorder
from einjit._trace.tracer import Tracer


class Assumptions(NamedTuple):
    """Beyond shapes and dtypes. A function that only reads its arguments usually makes none."""

    strides: dict[int, tuple[int, ...]]  # Of those on which a view, a copy or an order depended.
    watched: frozenset[int]  # Those that may be written to,
    sharing: list[Any]  # and how they overlap the others.

    def hold_for(self, arrays: Sequence[Any]) -> bool:
        for place, strides in self.strides.items():
            if layouts.strides_of(arrays[place]) != strides:
                return False
        return aliases.sharing(arrays, self.watched) == self.sharing if self.watched else True


class Parameters:
    """They are the first inputs of the recorder's graph. Overlaps matter from the first write."""

    def __init__(self, recorder: Recorder) -> None:
        self.operands: list[Any] = []
        self.tracers: list[Tracer] = []
        self.private: set[int] = set()  # Writes to these do not reach the caller.
        self.written: dict[int, int] = {}  # With the number of captures before the first write.
        self._recorder = recorder
        self._strides: dict[int, tuple[int, ...]] = {}
        self._watched: set[int] = set()
        self._unjoined: dict[int, dict[int, Footprint]] = {}

    def add(self, operand: Any, *, is_scalar: bool, is_private: bool) -> Tracer:
        tracer = self._recorder.argument(operand, is_scalar=is_scalar)
        tracer._parameter = _Parameter(self, len(self.tracers))
        if is_private:
            self.private.add(len(self.tracers))
        self.operands.append(operand)
        self.tracers.append(tracer)
        return tracer

    def assumptions(self) -> Assumptions | None:
        if not (self._strides or self._watched):
            return None
        watched = frozenset(self._watched)
        return Assumptions(self._strides, watched, aliases.sharing(self.operands, watched))

    def release(self) -> None:
        """Ends the cycle with the tracers, which would keep the operands until a collection."""
        for tracer in self.tracers:
            tracer._parameter = None

    def footprint(self, place: int) -> Footprint:
        footprint = layouts.footprint_of(self.operands[place])
        self._strides[place] = footprint.strides
        return footprint

    def join_aliases(self, place: int) -> None:
        if not self._watched:
            groups = aliases.overlapping(self.operands, range(len(self.operands)))
            self._unjoined = {member: group for group in groups for member in group}
        self._watched.add(place)
        if (group := self._unjoined.get(place)) is None:
            return
        tracers = [self.tracers[member] for member in group]
        for member in group:
            del self._unjoined[member]
        if self.private.isdisjoint(group):
            aliases.join(tracers, list(group.values()))
        else:
            aliases.keep_apart(tracers, "which leaves the derivative undefined")

    def note_write(self, place: int) -> None:
        self.written.setdefault(place, len(self._recorder.captures))


class _Parameter(NamedTuple):
    parameters: Parameters
    place: int

    def footprint(self) -> Footprint:
        return self.parameters.footprint(self.place)

    def join_aliases(self) -> None:
        self.parameters.join_aliases(self.place)

    def note_write(self) -> None:
        self.parameters.note_write(self.place)
