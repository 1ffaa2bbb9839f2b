"""A finished trace: a subgraph, and how its outputs become what the function did and returned."""

import functools
import importlib
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from einjit import _core
from einjit._operands import is_symbolic
from einjit._subgraph import Subgraph
from einjit._trace import captures, footprints, tree
from einjit._trace.parameters import Assumptions
from einjit._trace.recorder import Recorder, active, is_tensor
from einjit._trace.tracer import Tracer

# What a leaf is: an output, an output's one element, the same at every call, or the caller's own.
ARRAY, SCALAR, FIXED, GIVEN = range(4)

_TUNED_LEVEL = 3
# A loop that leaves fewer nodes stays unrolled, and its turns may fuse. Level 3 tunes only that.
_LEAST_ROLLED_NODES = 1000
_LEAST_ROLLED_NODES_TO_TUNE = 20_000

# Plain tuples, which torch.compile can read:
# - the places of the arrays that were written to, whose new contents are the first outputs;
# - the new labels of each container that changed;
# - the structure of those containers, each followed by its new children;
# - the structure of the result;
# - the source of each leaf of the two.
Recipe = tuple[
    tuple[int, ...], tuple[tree.Labels, ...], tree.Structure, tree.Structure, tuple[Any, ...]
]


class Replay(NamedTuple):
    """What python/bindings/jitted_call.cpp needs to make a call without Python, in its order."""

    graph: _core.Graph
    gopt_level: int
    captured: tuple[Any, ...]
    written: tuple[int, ...]
    watched: tuple[int, ...]  # These must lie apart from the other arguments,
    foreign: tuple[Any, ...]  # and from this memory.
    unless: Any  # A context variable that must be None.
    leaves: tuple[Any, ...]  # The sources of the result, which is one leaf
    is_tuple: bool  # or a tuple of them.
    assemble: Callable[..., Any] | None  # Makes any other from the arguments and the outputs.


class Traced:
    """Calling it gives the function's result, and repeats its changes to the arguments."""

    assumptions: Assumptions | None = None
    older: Sequence["Traced"] = ()  # Traces of the same signature, under other assumptions.
    # Captured containers, each with the place of an argument that changes and must not be it.
    forbidden: Sequence[tuple[int, Any]] = ()
    # Memory that the function may use unseen, and the arguments for which that would matter.
    suspects: Sequence[captures.Capture] = ()
    exposed: Sequence[int] = ()
    roll_back: Callable[[], None] | None = None  # Undoes what the function did while traced.

    def __init__(
        self,
        recorder: Recorder,
        recipe: Recipe,
        outputs: Sequence[Any],
        gopt_level: int | None,
        parameter_count: int,
    ) -> None:
        """No `gopt_level` means the interpreter."""
        self.recipe = recipe
        self._recorded, self._inputs = recorder.graph_as_recorded(outputs), recorder.input_infos()
        is_tuned = abs(gopt_level or 0) == _TUNED_LEVEL
        least = _LEAST_ROLLED_NODES_TO_TUNE if is_tuned else _LEAST_ROLLED_NODES
        rolled = None if gopt_level is None else self._recorded.rolled(self._inputs, least)
        if gopt_level and is_tuned and (rolled or self._recorded.calls_numpy()):
            gopt_level = 2 if gopt_level > 0 else -2  # Tuning would call NumPy on made-up data.
        self._gopt_level = gopt_level
        # What a call on NumPy's arrays runs.
        self.executed = self._subgraph_of(rolled) if rolled else self.shared
        self._graph = self.executed._graph
        self.unrolled_bytes = self._recorded.nbytes if rolled else 0
        self.captured = tuple(recorder.operands[parameter_count:])
        self.captures: list[captures.Capture] = []  # The memory that `captured` was frozen from.
        self.written, changes, _, structure, sources = recipe
        self._is_one_array = not changes and structure is None and sources == ((ARRAY, 0),)

    def _subgraph_of(self, graph: _core.Graph) -> Subgraph:
        level = self._gopt_level
        return Subgraph(graph.interned(), level or 0, level is None)  # Equal graphs share plans.

    @functools.cached_property
    def subgraph(self) -> Subgraph:
        """As it was traced, which can be differentiated and exported."""
        self._recorded = self._recorded.simplify()
        return self._subgraph_of(self._recorded)

    @functools.cached_property
    def shared(self) -> Subgraph:
        """The same for other sizes too, where that is safe."""
        graph = self.subgraph._graph
        # Level 3 has a plan for each size, and saved its results under the graph as it was traced.
        if self._gopt_level is None or abs(self._gopt_level) == _TUNED_LEVEL or graph.calls_numpy():
            return self.subgraph
        return self._subgraph_of(graph.with_relative_sizes(self._inputs))

    @functools.cached_property
    def updated(self) -> tuple[int, ...]:
        """The arguments that the plan may write to itself: they are known to overlap no other."""
        return self.written if self.assumptions and not self.assumptions.sharing else ()

    @functools.cached_property
    def replay(self) -> "Replay | None":
        """None unless arguments that lie apart are all that a call has to be checked for."""
        watched = self.assumptions.watched if self.assumptions else frozenset()
        shares = self.assumptions is not None and self.assumptions.sharing
        needs_python = self.roll_back or self.forbidden or shares
        if needs_python or self._gopt_level is None or not watched >= {*self.exposed}:
            return None
        _, changes, _, structure, sources = self.recipe
        is_tuple = structure == tree.flatten((0,) * len(sources))[1]
        is_flat = not changes and (structure is None or is_tuple)
        return Replay(
            self._graph,
            self._gopt_level,
            self.captured,
            self.written,
            tuple(watched),
            captures.address_ranges([*self.captures, *self.suspects]),
            active if self.captures else None,
            sources if is_flat else (),
            is_tuple,
            None if is_flat else functools.partial(_result, self.recipe),
        )

    def __call__(self, arrays: Sequence[Any], given: Sequence[Any]) -> Any:
        """`given` are the leaves and containers of the arguments, and `arrays` the traced ones."""
        if self._is_one_array:
            return self._outputs(arrays)[0]
        try:
            for place in self.written:
                self._check_target(arrays[place])
            for place, container in self.forbidden:
                if given[place] is container:
                    raise ValueError(
                        f"{self.subgraph.name} changes a {type(container).__name__} that it both "
                        "is given and captures; use only the argument, or pass a copy"
                    )
            if self.updated and (outputs := self._outputs_in_place(arrays)) is not None:
                return _result(self.recipe, given, outputs)
            outputs = self._outputs(arrays)
            for place, contents in zip(self.written, outputs, strict=False):
                self._check_contents(arrays[place], contents)
        except Exception:
            if self.roll_back is not None:
                self.roll_back()
            raise
        return assemble(self.recipe, arrays, given, outputs)

    def _outputs(self, arrays: Sequence[Any]) -> Any:
        outputs = _core.run(self._graph, (*arrays, *self.captured), self._gopt_level)
        if outputs is not NotImplemented:
            return outputs
        operands = _spared_from_writes(arrays, self.written) if self.written else arrays
        is_recorded = any(map(is_symbolic, operands))
        return (self.subgraph if is_recorded else self.shared)(*operands, *self.captured)

    def _outputs_in_place(self, arrays: Sequence[Any]) -> Any:
        """None if nothing has been run."""
        call = self._graph, (*arrays, *self.captured), self._gopt_level, self.updated
        if (outputs := _core.run(*call)) is not NotImplemented:
            return outputs
        if Tracer in map(type, call[1]) or not all(is_tensor(arrays[n]) for n in self.updated):
            return None
        return importlib.import_module("einjit._torch").update_in_place(*call)

    def is_in_doubt_for(self, arrays: Sequence[Any]) -> bool:
        """Whether it may be wrong for these arguments, and yet will not refuse them."""

        def overlaps(places: Sequence[int], memory: Sequence[captures.Capture]) -> bool:
            known = (arrays[n] for n in places if not isinstance(arrays[n], Tracer))
            return any(captures.overlaps_any(x, memory) for x in known)

        return overlaps(self.exposed, self.suspects) and not overlaps(self.written, self.captures)

    def _check_target(self, target: Any) -> None:
        """Whatever would stop a write must stop the first one."""
        if isinstance(target, Tracer):
            return
        if self.captures and captures.overlaps_any(target, self.captures):
            self._refuse("it shares memory with an array that the function captures; pass a copy")
        if not isinstance(target, np.ndarray):
            _check_tensor(target)
        elif not target.flags.writeable:
            self._refuse("it is read-only")

    def _check_contents(self, target: Any, contents: Any) -> None:
        if isinstance(contents, Tracer) and not isinstance(target, Tracer):
            self._refuse("it is not traced, and its new contents are; make it with np.zeros_like")
        if isinstance(target, np.ndarray) and not _can_hold(target, contents):
            self._refuse("its elements share memory with each other; pass a copy")

    def _refuse(self, problem: str) -> NoReturn:
        raise ValueError(f"{self.subgraph.name} changes an argument in place, but {problem}")


def _can_hold(target: Any, contents: Any) -> bool:
    if target.flags.forc or not (footprint := footprints.of_array(target)).may_repeat():
        return True
    trial = footprint.stand_in(target.dtype)
    _write(trial, contents)
    return np.array_equal(trial, _as_numpy(contents), equal_nan=True)


def _check_tensor(target: Any) -> None:
    torch = sys.modules["torch"]
    owner = target if target._base is None else target._base
    if torch.is_grad_enabled() and target.requires_grad and owner.is_leaf:
        raise RuntimeError(
            "a leaf tensor that requires a gradient, or a view of one, cannot be changed in-place; "
            "call the function under torch.no_grad(), or pass a clone"
        )
    if target.is_inference() and not torch.is_inference_mode_enabled():
        raise RuntimeError("an inference tensor cannot be changed in place outside inference mode")
    if not target.is_contiguous() and footprints.of_array(target).may_repeat():
        raise RuntimeError("a tensor whose elements share memory cannot be changed in place")


def _spared_from_writes(arrays: Sequence[Any], written: Sequence[int]) -> Sequence[Any]:
    """Autograd saves a subgraph's inputs, so those in memory that will change must be copies."""
    tensors = [x for x in arrays if is_tensor(x)]
    if not (any(x.requires_grad for x in tensors) and sys.modules["torch"].is_grad_enabled()):
        return arrays
    changing = {footprints.storage_of(arrays[n]) for n in written if is_tensor(arrays[n])}
    return [
        x.clone() if is_tensor(x) and footprints.storage_of(x) in changing else x for x in arrays
    ]


def _as_numpy(contents: Any) -> Any:
    return contents if isinstance(contents, np.ndarray) else contents.numpy(force=True)


def _write(target: Any, contents: Any) -> None:
    if type(contents) is np.ndarray or isinstance(target, Tracer):
        target[...] = contents
    elif isinstance(target, np.ndarray):
        target[...] = _as_numpy(contents)
    else:
        target.copy_(contents)


def assemble(
    recipe: Recipe, arrays: Sequence[Any], given: Sequence[Any], outputs: Sequence[Any]
) -> Any:
    """The function's result, from its subgraph's outputs. It also changes the arguments."""
    for number, place in enumerate(recipe[0]):
        _write(arrays[place], outputs[number])
    return _result(recipe, given, outputs)


def _result(recipe: Recipe, given: Sequence[Any], outputs: Sequence[Any]) -> Any:
    """The same, once the arrays have been written."""
    _, changes, changed, structure, sources = recipe
    leaves = []
    for kind, source in sources:
        if kind in (FIXED, GIVEN):
            leaves.append(source if kind == FIXED else given[source])
        else:
            leaves.append(outputs[source] if kind == ARRAY else outputs[source][()])
    if structure is None and not changes:
        return leaves[0]
    remaining = iter(leaves)
    made: list[Any] = []
    if changes:
        for labels, stored in zip(changes, tree.unflatten(changed, remaining, made), strict=True):
            tree.refill(stored[0], labels, stored[1:])
    return tree.unflatten(structure, remaining, made)
