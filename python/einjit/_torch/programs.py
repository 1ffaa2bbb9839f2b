"""What a call on tensors computes, and the programs that are derived from it."""

import base64
import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from einjit import _arguments, _core, _runtime, _tensor_storage, ops
from einjit._torch_private import from_dlpack, has_symbolic_layout

DTYPES = {name: getattr(torch, name) for name in _arguments.DTYPE_NAMES}
_NAMES = {dtype: name for name, dtype in DTYPES.items()}

# A result below this size is copied into PyTorch's own memory, which alone can be resized.
_POOLED_BYTES = 32 << 10

Tensors = Sequence[torch.Tensor]


class Spec(NamedTuple):
    dtype: torch.dtype
    shape: tuple[Any, ...]


def name_of(dtype: torch.dtype) -> str:
    if dtype not in _NAMES:
        raise TypeError(f"tensors of dtype {dtype} are not supported")
    return _NAMES[dtype]


def specs_of(tensors: Tensors) -> tuple[tuple[torch.dtype, Any], ...]:
    """Hashable dtypes and shapes, with None for a size that torch.compile keeps symbolic."""
    return tuple(
        [
            (x.dtype, x.shape)
            if type(x) is torch.Tensor and not has_symbolic_layout(x)
            else (x.dtype, tuple(n if type(n) is int else None for n in x.shape))
            for x in tensors
        ]
    )


def _infos(specs: Sequence[tuple[torch.dtype, Any]]) -> list[_core.ValueInfo]:
    return [_core.ValueInfo(name_of(dtype), shape) for dtype, shape in specs]


def _adopt(capsule: object) -> torch.Tensor:
    tensor = from_dlpack(capsule)
    return tensor.clone() if tensor.nbytes < _POOLED_BYTES else tensor


def run_in_place(
    graph: _core.Graph, capsules: Sequence[object], level: int | None, written: Sequence[int]
) -> tuple[Any, ...] | None:
    """As `_core.run_dlpack`, within PyTorch's thread count."""
    outer = _core.exchange_thread_limit(min(torch.get_num_threads(), _core.get_num_threads()))
    try:
        outputs = _core.run_dlpack(graph, capsules, level, written)
    finally:
        _core.exchange_thread_limit(outer)
    return outputs and tuple([x and _adopt(x) for x in outputs])


class Program:
    """A computation from tensors to a tuple of tensors."""

    level: int | None
    inputs_without_gradient: frozenset[int] = frozenset()
    shape_inputs: Sequence[int] = ()
    is_its_graph = True  # Whether running `graph` honours all that was asked for.

    def run(self, capsules: Sequence[object]) -> tuple[torch.Tensor, ...]:
        """Computes on the DLPack capsules of tensors, within PyTorch's thread count."""
        threads = torch.get_num_threads()
        if threads >= _core.get_num_threads():
            return self._compute(capsules)
        outer = _core.exchange_thread_limit(threads)
        try:
            return self._compute(capsules)
        finally:
            _core.exchange_thread_limit(outer)

    def _compute(self, capsules: Sequence[object]) -> tuple[torch.Tensor, ...]:
        raise NotImplementedError

    def graph(self, infos: Sequence[_core.ValueInfo]) -> _core.Graph:
        raise NotImplementedError

    def results(self, tensors: Tensors) -> list[Spec]:
        """The results' dtypes and shapes, from tensors that may have no data."""
        raise NotImplementedError

    def stops_gradient(self, output: int) -> bool:
        return False

    @property
    def text(self) -> str:
        """All that `from_text` needs, so that a compiled or exported model stands alone."""
        raise NotImplementedError


class EinsumProgram(Program):
    def __init__(self, equation: str, keywords: dict[str, Any], casts: bool = True) -> None:
        """`keywords` are einsum's, and name the dtype. Without `casts`, all inputs have it."""
        self._equation = equation
        self._keywords = keywords
        self._passed = {k: v for k, v in keywords.items() if casts or k not in ("dtype", "casting")}
        self.level = _arguments.check_gopt_level(keywords.get("gopt_level"))
        others = keywords.keys() - {"dtype", "casting", "gopt_level", "order"}
        self.is_its_graph = not others and keywords.get("order", "C") == "C"

    def _compute(self, capsules: Sequence[object]) -> tuple[torch.Tensor, ...]:
        return (_adopt(_core.einsum_dlpack(self._equation, *capsules, **self._passed)),)

    def graph(self, infos: Sequence[_core.ValueInfo]) -> _core.Graph:
        # An error should name the caller's labels, not the normalised ones.
        _core.einsum_shape(self._equation, [info.shape for info in infos])
        dtype = self._keywords["dtype"]
        casts = [dtype]
        if self._keywords.get("precision") == "highest" and "int" not in dtype and dtype != "bool":
            casts.append(_core.promote([dtype, "float64"]))
        builder = _core.GraphBuilder("einsum", dtype)

        def cast(value: int, target: str) -> int:
            info: Any = builder.info(value)
            is_same = info.dtype == target
            return value if is_same else builder.add(ops.TypeCvt(target)._native(), [value])

        operands = [functools.reduce(cast, casts, builder.add_input(info)) for info in infos]
        equation = _core.normalize(self._equation, [len(info.shape) for info in infos], False)
        return builder.finish([cast(builder.add(ops.Einsum(equation)._native(), operands), dtype)])

    def results(self, tensors: Tensors) -> list[Spec]:
        terms, output = _core.bind_equation(self._equation, [x.ndim for x in tensors])
        _core.einsum_shape(self._equation, [shape for _, shape in specs_of(tensors)])
        extents: dict[int, Any] = {}
        for term, x in zip(terms, tensors, strict=True):
            for label, extent in zip(term, x.shape, strict=True):
                if extents.get(label, 1) == 1:
                    extents[label] = extent
        return [Spec(DTYPES[self._keywords["dtype"]], tuple(extents[n] for n in output))]

    @functools.cached_property
    def text(self) -> str:
        return json.dumps({"equation": self._equation, "keywords": self._keywords})


def _declined_inputs(graph: _core.Graph) -> frozenset[int]:
    """The inputs for which the graph's own gradient yields None."""
    nodes, inputs = graph.nodes(), graph.inputs
    declined = set(range(len(inputs)))
    for output in graph.outputs:
        op, arguments, _ = nodes[output]
        backward = op.custom_backward()
        if backward is None or arguments[1 : 1 + len(backward.outputs)] != inputs:
            return frozenset()
        declined -= {n for n, has_grad in enumerate(backward.output_has_grad) if has_grad}
    return frozenset(declined)


class GraphProgram(Program):
    def __init__(
        self, graph: _core.Graph, level: int | None, shapes: Sequence[Any] | None = None
    ) -> None:
        """`shapes`, where known, gives for each result an input and an order of its axes."""
        self._graph = graph
        self._shapes = shapes
        self._has_grad = graph.output_has_grad
        self.shape_inputs = graph.shape_inputs()
        self.inputs_without_gradient = _declined_inputs(graph)
        self.level = level

    def _compute(self, capsules: Sequence[object]) -> tuple[torch.Tensor, ...]:
        return tuple(map(_adopt, _core.run_dlpack(self._graph, capsules, self.level)))

    def graph(self, infos: Sequence[_core.ValueInfo]) -> _core.Graph:
        return self._graph

    def results(self, tensors: Tensors) -> list[Spec]:
        if self._shapes is not None:
            return [
                Spec(tensors[n].dtype, tuple(tensors[n].shape[axis] for axis in order))
                for n, order in self._shapes
            ]
        # int() ties the compiled code to these sizes: a graph may do any arithmetic on them.
        infos = self._graph.infer(_infos([(x.dtype, list(map(int, x.shape))) for x in tensors]))
        if any(None in infos[n].shape for n in self._graph.outputs):
            raise ValueError(
                f"subgraph {self._graph.name!r} takes a shape or an index as a tensor, whose value "
                "a compiler does not know; pass an integer or a tuple of integers"
            )
        return [Spec(DTYPES[infos[n].dtype], infos[n].shape) for n in self._graph.outputs]

    def stops_gradient(self, output: int) -> bool:
        return not self._has_grad[output]

    @functools.cached_property
    def text(self) -> str:
        graph = base64.b64encode(self._graph.serialize()).decode()
        return json.dumps({"graph": graph, "level": self.level, "shapes": self._shapes})


def _cached(function: Any) -> Any:
    cached = functools.lru_cache(maxsize=1024)(function)
    _runtime.clear_hooks.append(cached.cache_clear)
    return cached


graph_program = _cached(GraphProgram)


@_cached
def einsum_program(equation: str, dtype: torch.dtype, *keywords: tuple[str, Any]) -> Program:
    return EinsumProgram(equation, {"casting": "unsafe", **dict(keywords), "dtype": name_of(dtype)})


@_cached
def uniform_einsum_program(
    equation: str, dtype: torch.dtype, *keywords: tuple[str, Any]
) -> Program:
    """For operands that all have `dtype`, which the engine then need not be told."""
    return EinsumProgram(equation, {**dict(keywords), "dtype": name_of(dtype)}, casts=False)


@_cached
def from_text(text: str) -> Program:
    fields = json.loads(text)
    if "equation" in fields:
        return EinsumProgram(fields["equation"], fields["keywords"])
    graph = _core.Graph.deserialize(base64.b64decode(fields["graph"]))
    return GraphProgram(graph.interned(), fields["level"], fields["shapes"])


@_cached
def _bound(program: GraphProgram, values: Any) -> Program:
    """The program with constants for some inputs. Each of `values` is (input, dtype, elements)."""
    graph = program.graph(())
    builder = _core.GraphBuilder(graph.name, graph.dtype)
    arguments = [builder.add_input() for _ in graph.inputs]
    for n, dtype, elements in values:
        name = name_of(dtype)
        arguments[n] = builder.add(_core.Op.constant(np.array(elements, name), name), ())
    outputs = builder.inline(graph, arguments)
    result = GraphProgram(builder.finish(outputs, graph.output_has_grad).interned(), program.level)
    result.inputs_without_gradient = program.inputs_without_gradient
    return result


def hashable(value: Any) -> Any:
    """An equal of nested lists, such as a path."""
    return tuple(map(hashable, value)) if isinstance(value, list | tuple) else value


def with_values(program: Program, tensors: Tensors, known: Mapping[int, Any]) -> Program:
    """Inputs that decide shapes become constants, since derivatives and batching need the sizes.

    `known` has an array or a tensor with the elements of each such input.
    """
    values = []
    for n, source in known.items():
        if not (tensors[n].is_floating_point() or tensors[n].is_complex()):
            _tensor_storage.check(source, f"operand {n}")
            values.append((n, tensors[n].dtype, hashable(source.tolist())))
    return _bound(program, tuple(values)) if values else program


@_cached
def conjugating(program: Program, specs: Any, places: tuple[int, ...]) -> Program:
    """The program on the conjugates of the inputs at `places`."""
    graph = program.graph(_infos(specs))
    builder = _core.GraphBuilder(graph.name, graph.dtype)
    arguments = [builder.add_input() for _ in specs]
    for n in places:
        arguments[n] = builder.add(ops.Elemwise("conj")._native(), [arguments[n]])
    return GraphProgram(builder.finish(builder.inline(graph, arguments)).interned(), program.level)


@_cached
def reverse(program: Program, specs: Any, wanted: Any, seeded: tuple[int, ...]) -> Program:
    """From the inputs and the cotangents of `seeded` to gradients.

    `wanted` pairs each input that needs a gradient with the order in which to give its axes.
    """
    infos = _infos(specs)
    backward = program.graph(infos).vjp(infos, [n for n, _ in wanted], seeded)
    builder = _core.GraphBuilder(backward.name, backward.dtype)
    gradients = builder.inline(backward, [builder.add_input() for _ in backward.inputs])
    for place, (_, order) in enumerate(wanted):
        if list(order) != sorted(order):
            gradients[place] = builder.add(ops.Dimshuffle(order)._native(), [gradients[place]])
    return GraphProgram(builder.finish(gradients).simplify().interned(), program.level, wanted)


@_cached
def forward(program: Program, specs: Any, moved: tuple[int, ...]) -> Program:
    """From the inputs and the tangents of `moved` to the results' tangents."""
    infos = _infos(specs)
    return GraphProgram(program.graph(infos).jvp(infos, moved).interned(), program.level)


@_cached
def batched(program: Program, specs: Any, mapped: tuple[bool, ...], size: int) -> Program | None:
    """The program over a leading axis of the `mapped` inputs, unless it must go item by item."""
    infos = _infos(specs)
    graph = program.graph(infos)
    if any(op.name in ("CustomGrad", "External") for op, _, _ in graph.nodes()):
        return None
    return GraphProgram(graph.batched(infos, mapped, size).interned(), program.level)
