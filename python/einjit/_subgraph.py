"""A graph that can be called."""

import dataclasses
import functools
import importlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from einjit import _backward, _core, _operands, ops

if TYPE_CHECKING:
    import onnx


@dataclasses.dataclass(frozen=True)
class Node:
    """One application of an op. Values are numbered as `str(subgraph)` shows them."""

    op: ops._Op
    inputs: tuple[int, ...]
    output: int
    origin: str = dataclasses.field(repr=False)


class Subgraph:
    """A graph of ops that serves arrays of any size. Calling it gives a tuple of results.

    `subgraph_fn` and `einsum_graph` make one.
    """

    def __init__(self, graph: _core.Graph, gopt_level: int = 2, interpret: bool = False) -> None:
        self._graph = graph
        self._gopt_level = gopt_level
        self._interpret = interpret
        self._run_level = None if interpret else gopt_level

    @property
    def name(self) -> str:
        return self._graph.name

    @functools.cached_property
    def nodes(self) -> tuple[Node, ...]:
        """The ops in the order in which they were added, without inputs and constants."""
        return tuple(
            Node(ops._from_native(op), tuple(inputs), value, origin)
            for value, (op, inputs, origin) in enumerate(self._graph.nodes())
            if op.name not in ("Input", "Constant")
        )

    def __call__(self, *args: Any) -> tuple[Any, ...]:
        results: tuple[Any, ...] = _core.run(self._graph, args, self._run_level)
        return self._call_on_others(args) if results is NotImplemented else results

    def _call_on_others(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        for arg in args:
            # A value that stands for an array records the call in its own graph.
            if _operands.is_symbolic(arg):
                return tuple(arg._call_subgraph(self, args))
        if _operands.any_instance(args, "torch", "Tensor"):
            adapter = importlib.import_module("einjit._torch")
            return tuple(adapter.call_graph(self._graph, self._run_level, args))
        return self(*map(_operands.as_array, args))

    def backward(self, ndims: Any = None, *, dtypes: Any = None) -> "Subgraph":
        """The subgraph of the gradients, for inputs of these ranks and of any size.

        It takes the inputs, then the gradient of each output that carries one, and gives the
        gradient of each floating-point or complex input.
        """
        graph = _backward.backward_graph(self._graph, ndims, dtypes)
        return Subgraph(graph, self._gopt_level, self._interpret)

    def to_onnx(
        self,
        output_names: Sequence[str] | None = None,
        input_names: Sequence[str] | None = None,
        *,
        ndims: Any = None,
        shapes: Any = None,
        dtypes: Any = None,
        initializers: Mapping[str, Any] | None = None,
        opset: int = 18,
    ) -> "onnx.ModelProto":
        """An ONNX model of standard ops, with symbolic sizes and no Einsum node.

        The names default to input0, ... and output0, .... `ndims`, `shapes` and `dtypes` describe
        the inputs, in order or as a dict by name; an extent is a number, a name or None.
        `initializers` maps input names to arrays, which the model then holds.
        """
        from einjit._onnx.export import to_onnx

        description = {"ndims": ndims, "shapes": shapes, "dtypes": dtypes}
        return to_onnx(
            self._graph, output_names, input_names, initializers or {}, opset, **description
        )

    def to_dot(self) -> str:
        """A picture of the ops, in Graphviz's language."""
        from einjit._dot import graph_to_dot

        return graph_to_dot(self._graph)

    def _repr_svg_(self) -> str | None:
        from einjit._dot import render_svg

        return render_svg(self.to_dot())

    def __str__(self) -> str:
        return str(self._graph)

    def __repr__(self) -> str:
        graph = self._graph
        return f"<Subgraph {self.name!r}: {len(graph.inputs)} in, {len(graph.outputs)} out>"

    def __getstate__(self) -> dict[str, Any]:
        return {
            "graph": self._graph.serialize(),
            "gopt_level": self._gopt_level,
            "interpret": self._interpret,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        graph = _core.Graph.deserialize(state["graph"])
        Subgraph.__init__(self, graph, state["gopt_level"], state["interpret"])


# Pickles and reprs name the public path, which does not change.
Subgraph.__module__ = "einjit"
