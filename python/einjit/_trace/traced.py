"""A finished trace: a subgraph, and how its outputs become what the function returned."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from einjit._subgraph import Subgraph
from einjit._trace import tree
from einjit._trace.recorder import Recorder, is_tensor
from einjit._trace.tracer import Tracer

# What a leaf of the result is: an output, an output's one element, or the same at every call.
_ARRAY, _SCALAR, _FIXED = range(3)


def function_name(function: Any) -> str:
    if isinstance(function, Subgraph):
        return function.name
    return str(getattr(function, "__name__", type(function).__name__))


def is_array(leaf: Any) -> bool:
    """Whether an argument is traced. NumPy's integers are not: they serve as sizes and axes."""
    if isinstance(leaf, np.generic):
        return isinstance(leaf, np.inexact) or leaf.dtype.name == "bfloat16"
    return hasattr(type(leaf), "__array__") or hasattr(type(leaf), "__dlpack__")


def is_scalar(leaf: Any) -> bool:
    return leaf._is_scalar if isinstance(leaf, Tracer) else np.isscalar(leaf)


def _write_back(arrays: Sequence[Any], place: int, contents: Any) -> None:
    target = arrays[place]
    if is_tensor(target):
        target.copy_(contents)
    else:
        target[...] = contents


def _check_writable(arrays: Sequence[Any], place: int) -> None:
    target = arrays[place]
    if not isinstance(target, np.ndarray):
        return
    if not target.flags.writeable:
        raise ValueError("the jitted function changes an argument in place, but it is read-only")
    others = (x for n, x in enumerate(arrays) if n != place and isinstance(x, np.ndarray))
    if any(np.shares_memory(target, other) for other in others):
        raise ValueError(
            "the jitted function changes an argument in place that shares memory with another; "
            "pass a copy"
        )


class Traced:
    """Calling it with arrays for `arguments` gives `result`, and repeats the writes to them."""

    def __init__(
        self,
        recorder: Recorder,
        result: Any,
        gopt_level: int | None,
        arguments: Sequence[Tracer] = (),
    ) -> None:
        """No `gopt_level` means the interpreter."""
        self._written = tuple(
            place for place, x in enumerate(arguments) if x._value != recorder.inputs[place]._value
        )
        outputs = [arguments[place] for place in self._written]
        leaves, structure = tree.flatten(result)
        sources = []
        for leaf in leaves:
            if isinstance(leaf, Tracer | np.ndarray) or is_tensor(leaf):
                sources.append((_SCALAR if is_scalar(leaf) else _ARRAY, len(outputs)))
                outputs.append(leaf)
            else:
                sources.append((_FIXED, leaf))
        # Plain tuples, which torch.compile can read.
        self.recipe = (self._written, structure, tuple(sources))
        graph = recorder.graph(outputs).interned()  # Equal graphs share their plans.
        self.subgraph = Subgraph(graph, gopt_level or 0, interpret=gopt_level is None)
        self.captured = tuple(recorder.operands[len(arguments) :])
        self._is_one_array = (
            self.recipe[1] is None and sources[0][0] == _ARRAY and len(outputs) == 1
        )

    def __call__(self, arrays: Sequence[Any] = ()) -> Any:
        if self._is_one_array:
            return self.subgraph(*arrays, *self.captured)[0]
        for place in self._written:
            _check_writable(arrays, place)
        return assemble(self.recipe, arrays, self.subgraph(*arrays, *self.captured))


def assemble(recipe: Any, arrays: Sequence[Any], outputs: Sequence[Any]) -> Any:
    """The function's result, from its subgraph's outputs."""
    written, structure, sources = recipe
    for place, contents in zip(written, outputs, strict=False):
        _write_back(arrays, place, contents)
    leaves = [
        source if kind == _FIXED else outputs[source] if kind == _ARRAY else outputs[source][()]
        for kind, source in sources
    ]
    return tree.unflatten(structure, leaves)
