"""How values of a graph, which never change, stand for arrays that are viewed and written to.

An array either owns its memory, or is a view: one `Derivation` from a base. A write makes a new
value for each array from the view up to the owner. Other views catch up when they are next read.
"""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from einjit._trace import footprints
from einjit._trace.footprints import Footprint

# Numbers arrays, traces and writes in the order in which they come about.
moments = itertools.count()
# Catching up walks a chain of views, so a long one is cut wherever NumPy has copied.
_MAX_DOUBTED_DEPTH = 16


class Derivation(Protocol):
    """How a view derives from its base. Arrays are passed and returned as tracers."""

    def take(self, base: Any) -> Any:
        """The view's contents."""

    def put(self, base: Any, contents: Any) -> Any:
        """The base's contents once the view holds `contents`."""

    def place(self, base: Footprint, dtype: np.dtype[Any]) -> Footprint | None:
        """Where the view lies, or None if NumPy makes a copy of a base that lies so."""


class Parameter(Protocol):
    """The link from an argument's tracer to the array that was passed."""

    def footprint(self) -> Footprint: ...

    def join_aliases(self) -> None:
        """Makes it and the arguments that overlap it views of one owner."""

    def note_write(self) -> None: ...


class Origin(NamedTuple):
    """The NumPy call that made an array, and so decided its layout."""

    function: Callable[..., Any]
    args: Any
    keywords: dict[str, Any]
    place: int | None  # Among several results.


@dataclasses.dataclass(slots=True)
class Clock:
    """The latest write to some arrays that may share memory. Other writes cost them nothing."""

    time: int = 0
    followers: tuple["Clock", ...] = ()


@dataclasses.dataclass(slots=True)
class View:
    base: "Stored"
    step: Derivation
    # Unless `in_doubt` is None, NumPy may have copied. It tells, and is asked only when it matters.
    in_doubt: Callable[["Stored"], bool] | None
    clock: Clock
    checked: int  # The clock's time when the view was last known to be up to date.
    base_version: int
    owner_born: int
    depth: int  # The steps from the owner, when it was made.
    is_written: bool = False


@dataclasses.dataclass(frozen=True)
class ReadOnly:
    """A view given by a function that works on both tracers and arrays."""

    function: Callable[[Any], Any]

    def take(self, base: Any) -> Any:
        return self.function(base)

    def put(self, base: Any, contents: Any) -> Any:
        raise ValueError(
            "a traced diagonal, broadcast, window, or view in another dtype is read-only; write to "
            "a copy"
        )

    def place(self, base: Footprint, dtype: np.dtype[Any]) -> Footprint:
        whole = base.stand_in(dtype)
        part = footprints.of_array(view := self.function(whole))
        if not np.may_share_memory(view, whole):  # The imaginary part of a real array, say.
            return part._replace(space=next(moments), address=0)
        offset = part.address - footprints.of_array(whole).address
        return part._replace(
            space=base.space, address=base.address + offset, encoding=base.encoding
        )


class Stored:
    """An array of known shape and dtype whose contents are, at each moment, a value of a graph."""

    _view: View | None = None
    _parameter: Parameter | None = None
    _origin: Origin | None = None  # Without one, an owner is in C order.
    _footprint: Footprint | None = None
    _clock: Clock | None = None  # It has one from when it has, or is, a view.
    _version = 0

    def __init__(self, recorder: Any, value: int, dtype: str, shape: tuple[int, ...]) -> None:
        self._value_recorder = recorder
        self._value = value
        self._dtype = dtype
        self._shape = shape
        self._is_scalar = not shape  # NumPy would give a scalar, not a 0-d array.
        self._born = next(moments)

    @property
    def _recorder(self) -> Any:
        """The trace whose graph holds the contents now."""
        if self._view is not None:
            self._catch_up()
        return self._value_recorder

    def _current(self) -> int:
        """The value of the graph that holds the contents now."""
        if self._view is not None:
            self._catch_up()
        return self._value

    def _catch_up(self) -> None:
        array, behind = self, []
        while (view := array._view) is not None and view.checked != view.clock.time:
            behind.append((array, view))
            array = view.base
        for array, view in reversed(behind):
            if view.base_version != view.base._version and array._shares_memory():
                contents = view.step.take(view.base)
                array._value, array._value_recorder = contents._current(), contents._recorder
                array._version = view.base._version
            view.base_version, view.checked = view.base._version, view.clock.time

    def _shares_memory(self) -> bool:
        """Whether it is a view. One that turns out to be a copy becomes an owner."""
        view = self._view
        if view is not None and view.in_doubt is not None:
            if view.in_doubt(self):
                view.in_doubt = None
            else:
                self._view = None
        return self._view is not None

    def _view_of(
        self, base: "Stored", step: Derivation, in_doubt: Callable[["Stored"], bool] | None = None
    ) -> None:
        """Makes it a view of `base`, of whose present contents it must hold its part already."""
        parent = base._view
        born, depth = (base._born, 1) if parent is None else (parent.owner_born, parent.depth + 1)
        base._clock = base._clock or Clock()
        if self._clock is not None:  # An argument that has views of its own joins its aliases.
            base._clock.followers += (self._clock,)
        clock = self._clock = self._clock or base._clock
        self._view = View(base, step, in_doubt, clock, clock.time, base._version, born, depth)
        if depth > _MAX_DOUBTED_DEPTH:
            self._shares_memory()

    def _path_to_owner(self) -> list["Stored"]:
        """Itself and each base in turn, ready for a write."""
        path = [self]
        while True:
            array = path[-1]
            if array._parameter is not None:
                array._parameter.join_aliases()
            if not array._shares_memory() or array._view is None:
                return path
            path.append(array._view.base)

    def _write(self, contents: "Stored", path: list["Stored"]) -> None:
        self._current()
        values = [contents]
        for array in path:
            if array._view is not None:
                values.append(array._view.step.put(array._view.base, values[-1]))
        # Any of them may be one of the arrays that are about to change.
        held = [(value._current(), value._recorder) for value in values]
        now = next(moments)
        if (clock := path[-1]._clock) is not None:
            for each in clock, *clock.followers:
                each.time = now
        for array, (value, recorder) in zip(path, held, strict=True):
            array._value, array._value_recorder, array._version = value, recorder, now
            if array._view is not None:
                array._view.base_version = array._view.checked = now
                array._view.is_written = True
            if array._parameter is not None:
                array._parameter.note_write()

    def _own_if_new(self, since: int, *origin: Any) -> None:
        """A call's result is an owner, however it was built, unless it views an older array."""
        if (self._born if self._view is None else self._view.owner_born) > since:
            if self._view is not None:
                self._catch_up()
            self._view = self._footprint = None
            self._origin = (
                Origin._make(origin) if len(self._shape) - self._shape.count(1) > 1 else None
            )
