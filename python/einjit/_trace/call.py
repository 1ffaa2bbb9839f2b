"""One run of a function on tracers: what it is given, and all that it does to that."""

import gc
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from einjit._trace import aliases, bytecode, captures, tree
from einjit._trace.bytecode import Use
from einjit._trace.local.reach import reaching
from einjit._trace.local.scope import Scope
from einjit._trace.parameters import Parameters
from einjit._trace.promoted import resolved
from einjit._trace.recorder import Recorder, as_array, is_tensor
from einjit._trace.traced import ARRAY, FIXED, GIVEN, SCALAR, Recipe, Traced
from einjit._trace.tracer import SELECTED, Tracer
from einjit._trace.watch import Contents, Watch, arrays_within


def is_scalar(leaf: Any) -> bool:
    return leaf._is_scalar if isinstance(leaf, Tracer) else np.isscalar(leaf)


def _is_output(leaf: Any) -> bool:
    is_array = isinstance(resolved(leaf), Tracer | np.ndarray) or is_tensor(leaf)
    return is_array or type(leaf) in SELECTED


class Call:
    """Used as a context manager, within which the function runs and `finish` is called.

    On leaving it, no argument holds a tracer. The `Traced` puts arrays there when it is called.
    """

    def __init__(self, name: str, *, freeze: bool, borrowed: Sequence[Any] = ()) -> None:
        self.recorder = Recorder(name, freeze=freeze, borrowed=borrowed)
        self.parameters = Parameters(self.recorder)
        self.given: list[Any] = []  # The arguments' leaves, and then their mutable containers.
        self.name = name
        self.stand_ins: list[Any] = []  # What the function gets for each.
        self.places: dict[int, int] = {}  # Of the stand-ins, by id.
        self._watch = Watch()
        self._replayed: list[Contents] = []  # The changes that the `Traced` makes.

    def __enter__(self) -> "Call":
        self.recorder.__enter__()
        self._scope = Scope(self.recorder)
        return self

    def __exit__(self, error: type | None, *_details: object) -> None:
        self._scope.close()
        self.recorder.__exit__()
        self.parameters.release()
        if error is not None:
            self._watch.restore_all()
        for change in self._replayed:
            if not self.is_copy(change.container):
                self._watch.restore(change.container)

    def run_traced(self, function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
        try:
            with reaching(function):
                result = function(*args, **keywords)
        except ValueError as error:
            # NumPy reports a traced value that is assigned to an element as a sequence.
            if isinstance(error.__cause__, TypeError) and "<traced" in str(error.__cause__):
                raise error.__cause__.with_traceback(error.__traceback__) from None
            raise
        self._scope.close()
        return result

    def private(self, value: Any) -> Any:
        """A copy of `value` with a tracer for every leaf. Changes to it stay inside the call."""
        leaves, structure = tree.flatten(value)
        return tree.unflatten(structure, [self._tracer(x, is_private=True) for x in leaves])

    def shared(
        self, args: tuple[Any, ...], keywords: dict[str, Any], is_traced: Callable[[Any], bool]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments with tracers for some leaves. Changes to them reach the caller."""
        seen: tree.Seen = {}
        leaves, structure = tree.flatten_call(args, keywords, seen)
        stand_ins = [self._tracer(x, is_private=False) if is_traced(x) else x for x in leaves]
        self.given = tree.with_containers(leaves, seen)
        containers = self.given[len(leaves) :]
        untraced = [x for x in stand_ins if type(x) is not Tracer]
        if self.recorder.freezes or len(untraced) < len(leaves):
            containers = []
            args, keywords = tree.unflatten_call(structure, stand_ins, containers)
        self.stand_ins = stand_ins + containers
        self.places = {id(x): place for place, x in enumerate(self.stand_ins)}
        self._watch.add(containers, untraced, data=self.recorder.freezes)
        if self.recorder.freezes and any(hasattr(type(x), "__next__") for x in untraced):
            self.recorder.is_reusable = False  # An iterator does not show whether it has moved.
        return args, keywords

    def _tracer(self, leaf: Any, *, is_private: bool) -> Tracer:
        return self.parameters.add(as_array(leaf), is_scalar=is_scalar(leaf), is_private=is_private)

    def is_copy(self, value: Any) -> bool:
        """Whether the function was given it in place of something of the caller's."""
        return id(value) in self.places and self.given[self.places[id(value)]] is not value

    def finish(self, result: Any, gopt_level: int | None) -> Traced:
        self._check_captures()
        changes, describer = self._watch.changes(), _Describer(self, self._watch)
        overwritten = self._watch.written_arrays()
        has_changed_data = overwritten or (
            self.recorder.freezes and self._watch.has_changed_other_data()
        )
        if has_changed_data or not all(self.is_copy(x.container) for x in changes):
            self.recorder.is_reusable = False  # The function may have read what it changed.
        self._replayed = list(filter(describer.needs_replay, changes))
        recipe, outputs = describer.describe(result, self._replayed)
        traced = Traced(self.recorder, recipe, outputs, gopt_level, len(self.parameters.operands))
        if not self.recorder.is_reusable:
            traced.roll_back = self._watch.restore_all
        if overwritten:  # The graph would read an argument among them only after the change.
            traced.suspects = list(map(captures.capture_of, overwritten))
            traced.exposed = range(len(self.parameters.operands))
        return traced

    def guard_captures(self, traced: Traced, function: Any, *call: Any) -> None:
        """Tells a trace which of the things that it froze it must never be used to change."""
        met = [x for x in self.recorder.captures if isinstance(x, captures.Capture)]
        changed = [
            self.places[id(x.container)] for x in self._replayed if self.is_copy(x.container)
        ]
        if traced.written or changed:
            named = bytecode.values_named(function, *call)
            met = captures.with_named(met, [x for x, use in named if use is Use.WHOLE])
            reached = arrays_within(x for x, use in named if use is not Use.FOLLOWED)
            traced.suspects = captures.distinct(
                [*traced.suspects, *map(captures.capture_of, reached)]
            )
            traced.exposed = traced.exposed or traced.written
            containers = [x for x, _ in named if tree.is_container(x) and not self.is_copy(x)]
            traced.forbidden = [
                (place, x)
                for place in changed
                for x in containers
                if type(x) is type(self.given[place])
            ]
        traced.captures = captures.distinct(met)
        if traced.suspects and set(traced.exposed) <= set(traced.written):
            certain = {(id(x.owner()), x.part) for x in traced.captures}  # These are refused.
            traced.suspects = [x for x in traced.suspects if (id(x.owner()), x.part) not in certain]

    def _check_captures(self) -> None:
        """Refuses a read of captured memory that the trace has not seen change."""
        if not self.recorder.captures:
            return
        for place, earlier in self.parameters.written.items():
            operand, later = self.parameters.operands[place], self.recorder.captures[earlier:]
            if isinstance(operand, Tracer):
                tracers = [x for x in later if isinstance(x, Tracer)]
                overlaps = bool(tracers and aliases.overlapping([operand, *tracers], [0]))
            else:
                arrays = [x for x in later if isinstance(x, captures.Capture)]
                overlaps = captures.overlaps_any(operand, arrays)
            if overlaps:
                raise ValueError(
                    f"{self.name} writes to an argument, and then reads a captured or constant "
                    "array that shares memory with it; pass a copy"
                )


class _Describer:
    """Writes the recipe for a call's result and for its changes to containers."""

    def __init__(self, call: Call, watch: Watch) -> None:
        self._recorder, self._name, self._watch = call.recorder, call.name, watch
        self._given, self._is_copy = call.places, call.is_copy
        parameters = call.parameters
        self._written = tuple(sorted(parameters.written.keys() - parameters.private))
        self._outputs: list[Any] = [parameters.tracers[place] for place in self._written]
        # The arrays that are the same object wherever they turn up.
        self._identified = {id(x): (GIVEN, self._given[id(x)]) for x in self._outputs}

    def needs_replay(self, change: Contents) -> bool:
        """If not, the function has made the change to the caller's own object, and it can stay."""
        values = [change.container, *change.children]
        return any(map(self._is_copy, values)) or self._holds_tracer(change.children)

    def describe(self, result: Any, changes: Sequence[Contents]) -> tuple[Recipe, list[Any]]:
        seen: tree.Seen = {}
        stored = tuple([(x.container, *x.children) for x in changes])
        kept, changed = tree.flatten(stored, seen, self._opens_stored) if changes else ([], None)
        leaves, structure = tree.flatten(result, seen, self._opens)
        sources = [self._stored_source(resolved(x)) for x in kept]
        sources += [self._source(resolved(x)) for x in leaves]
        labels = tuple(x.labels for x in changes)
        return (self._written, labels, changed, structure, tuple(sources)), self._outputs

    def _opens(self, value: Any) -> bool:
        if value is None or type(value) is Tracer or id(value) in self._given or _is_output(value):
            return False
        if tree.is_container(value) or type(value) is set:
            return self._recorder.is_reusable or value not in self._watch or type(value) is tuple
        if value in self._watch or not self._holds_tracer(value):
            return False
        try:
            if not isinstance(value, tuple):
                tree.empty(type(value))
        except TypeError:
            raise TypeError(
                f"{self._name} gives back a {type(value).__name__} that holds traced values, and "
                "einjit cannot rebuild one; use tuples, lists, dicts or objects with attributes"
            ) from None
        return True

    def _opens_stored(self, value: Any) -> bool:
        """A trace that serves one call can store the very objects that the function stored."""
        is_wanted = self._recorder.is_reusable or type(value) is tuple
        return self._opens(value) and (is_wanted or self._holds_tracer(value))

    def _holds_tracer(self, value: Any) -> bool:
        pending, visited = [value], set()
        while pending:
            value = resolved(pending.pop())
            if isinstance(value, Tracer):
                if value._recorder is self._recorder:
                    return True
                if value._recorder.is_open:
                    self._recorder.is_reusable = False
            elif id(value) not in visited and not self._is_boundary(value):
                visited.add(id(value))
                pending += gc.get_referents(value)
        return False

    def _is_boundary(self, value: Any) -> bool:
        if isinstance(value, type | types.ModuleType | types.TracebackType | Recorder):
            return True
        if type(value) is dict and "__builtins__" in value:
            return True
        return value in self._watch and not self._is_copy(value) and not isinstance(value, tuple)

    def _source(self, leaf: Any) -> tuple[int, Any]:
        if id(leaf) in self._identified:
            return self._identified[id(leaf)]
        if _is_output(leaf):
            self._outputs.append(leaf)
            return SCALAR if is_scalar(leaf) else ARRAY, len(self._outputs) - 1
        return (GIVEN, self._given[id(leaf)]) if id(leaf) in self._given else (FIXED, leaf)

    def _stored_source(self, leaf: Any) -> tuple[int, Any]:
        if id(leaf) in self._given:
            return GIVEN, self._given[id(leaf)]
        is_ours = isinstance(leaf, Tracer) and leaf._recorder is self._recorder
        if not (is_ours or self._recorder.is_reusable):
            return FIXED, leaf
        source = self._identified[id(leaf)] = self._source(leaf)
        return source
