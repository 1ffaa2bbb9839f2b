"""The option `freeze`: which inputs it covers, and the results of the work on them alone."""

import dataclasses
import operator
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import fx

from einjit import _core
from einjit._torch_private import ChainedSource, UnspecializedParamBufferSource, source_of

# Runs a graph of one output.
Runner = Callable[..., tuple[Any, ...]]

_MARK = "einjit_frozen"
_tensor_of = operator.attrgetter("tensor")


def module_state(captured: fx.GraphModule, examples: Sequence[Any]) -> set[int]:
    """The places of the parameters and buffers among the inputs of Dynamo's graph."""
    inputs = zip(captured.graph.find_nodes(op="placeholder"), examples, strict=True)
    return {
        place
        for place, (node, example) in enumerate(inputs)
        if isinstance(example, torch.nn.Parameter) or _is_member(node)
    }


def _is_member(node: fx.Node) -> bool:
    """Other tensors with a static address, such as a decoder's cache, do change."""
    source = source_of(node)
    return isinstance(source, ChainedSource) and isinstance(
        source.base, UnspecializedParamBufferSource
    )


def mark_frozen(module: fx.GraphModule, state: set[int]) -> None:
    """Marks the inputs of an ATen graph that come from `state`, unless the graph writes them."""
    for node in module.graph.find_nodes(op="placeholder"):
        origin = node.meta.get("desc")
        while hasattr(origin, "base"):  # A part of a tensor subclass.
            origin = origin.base
        is_written = any(
            user.target is torch.ops.aten.copy_.default and user.args[0] is node
            for user in node.users
        )
        node.meta[_MARK] = getattr(origin, "idx", None) in state and not is_written


def is_frozen(node: fx.Node) -> bool:
    return bool(node.meta.get(_MARK))


class _Result:
    """Of one recipe on some tensors. It lasts while the weights of any graph hold it."""

    def __init__(self, sources: Sequence[torch.Tensor]) -> None:
        self.sources = [weakref.ref(x) for x in sources]
        self.storages: list[weakref.ref[Any]] = []
        self.watch: _core.TensorWatch | None = None
        self.tensor: torch.Tensor | None = None

    def is_of(self, sources: Sequence[torch.Tensor]) -> bool:
        return all(known() is x for known, x in zip(self.sources, sources, strict=True))

    def refresh(self, sources: tuple[torch.Tensor, ...], run: Runner) -> None:
        is_current = self.watch is not None and self.watch.sees_no_change(sources)
        # A new storage may have the address of one that is gone.
        if not is_current or any(storage() is None for storage in self.storages):
            watch = _core.TensorWatch(sources, range(len(sources)), torch.Tensor)
            (self.tensor,) = run(*sources)
            self.watch = watch
            self.storages = [weakref.ref(x.untyped_storage()) for x in sources]


class _Shared:
    """Through which graphs find each other's results."""

    def __init__(self) -> None:
        self.results = weakref.WeakValueDictionary[Any, _Result]()
        self.renew_lock()
        os.register_at_fork(after_in_child=self.renew_lock)

    def renew_lock(self) -> None:
        self.lock = threading.RLock()


_shared = _Shared()


@dataclasses.dataclass(frozen=True)
class _Weights:
    """One graph's results for one instance of a model."""

    results: list[_Result]
    watch: _core.TensorWatch
    obituaries: list[weakref.ref[Any]]  # They drop this when a source or its storage dies.


def _picker(places: Sequence[int]) -> Callable[[Sequence[Any]], tuple[Any, ...]]:
    if len(places) > 1:
        return operator.itemgetter(*places)
    return lambda items: tuple(items[place] for place in places)


class FrozenWork:
    """Turns the arguments of a graph into those of `graph`, which has no work on frozen ones."""

    def __init__(
        self,
        graph: _core.Graph,
        inputs: Sequence[_core.ValueInfo],
        frozen: Sequence[int],
        compile_recipe: Callable[[_core.Graph], Runner],
    ) -> None:
        self.graph, self.kept, recipes = _core.freeze(graph, inputs, frozen)
        self._recipes = [(recipe.serialize(), places) for recipe, places in recipes]
        distinct = {code: x[0] for (code, _), x in zip(self._recipes, recipes, strict=True)}
        self._runners = {code: compile_recipe(recipe) for code, recipe in distinct.items()}
        self._pick_kept = _picker(self.kept)
        self._sources = sorted({place for _, places in recipes for place in places})
        self._instances: dict[tuple[int, ...], _Weights] = {}  # By the sources' identities.
        self._latest: tuple[int, ...] = ()

    def __call__(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        weights = self._unchanged(self._latest, arguments) or self._weights_for(arguments)
        return (*self._pick_kept(arguments), *map(_tensor_of, weights.results))

    def _unchanged(self, key: tuple[int, ...], arguments: tuple[Any, ...]) -> _Weights | None:
        weights = self._instances.get(key)
        return weights if weights and weights.watch.sees_no_change(arguments) else None

    def _weights_for(self, arguments: tuple[Any, ...]) -> _Weights:
        key = self._latest = tuple([id(arguments[place]) for place in self._sources])
        weights = self._unchanged(key, arguments)
        if weights is None:
            with _shared.lock:
                weights = self._instances[key] = self._prepared(arguments, key)
        return weights

    def _prepared(self, arguments: tuple[Any, ...], key: tuple[int, ...]) -> _Weights:
        sources = [arguments[place] for place in self._sources]
        watch = _core.TensorWatch(arguments, self._sources, torch.Tensor)
        results = [
            self._result(code, tuple(arguments[place] for place in places))
            for code, places in self._recipes
        ]
        owner = weakref.ref(self)

        def forget(_: Any) -> None:
            if (work := owner()) is not None:
                work._instances.pop(key, None)

        watched = [*sources, *(x.untyped_storage() for x in sources)]
        return _Weights(results, watch, [weakref.ref(x, forget) for x in watched])

    def _result(self, code: bytes, sources: tuple[torch.Tensor, ...]) -> _Result:
        key = (code, *((id(x), x.dtype, x.shape, x.stride()) for x in sources))
        result = _shared.results.get(key)
        if result is None or not result.is_of(sources):
            result = _shared.results[key] = _Result(sources)
        result.refresh(sources, self._runners[code])
        return result


def held_bytes(works: Iterable[FrozenWork | None]) -> int:
    """Of the results that these keep for models that are alive, each counted once."""
    instances = [x for work in works if work for x in list(work._instances.values())]
    results = {result for weights in instances for result in weights.results}
    return sum(result.tensor.nbytes for result in results if result.tensor is not None)
