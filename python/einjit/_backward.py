"""The reverse graph of a subgraph, for all sizes."""

from typing import Any

from einjit import _core, _signature


def _is_inexact(dtype: str) -> bool:
    return "float" in dtype or "complex" in dtype


def backward_graph(graph: _core.Graph, ndims: Any, dtypes: Any) -> _core.Graph:
    names = _signature.default_names("input", len(graph.inputs))
    inputs = [x.info() for x in _signature.describe_inputs(graph, names, {}, ndims, None, dtypes)]
    infos = graph.infer(inputs)
    results = [infos[value] for value in graph.outputs]
    wanted = [index for index, x in enumerate(inputs) if _is_inexact(x.dtype)]
    outputs = [
        index
        for index, has_grad in enumerate(graph.output_has_grad)
        if has_grad and _is_inexact(results[index].dtype)
    ]
    if not (wanted and outputs):
        raise TypeError(f"subgraph {graph.name!r} has no gradient for these dtypes")

    # The reverse graph holds for these ranks only, so its inputs state them.
    builder = _core.GraphBuilder(f"{graph.name}.backward", graph.dtype)
    taken = [*inputs, *(results[index] for index in outputs)]
    arguments = [builder.add_input(ndim=len(x.shape)) for x in taken]
    return builder.finish(builder.inline(graph.vjp(inputs, wanted, outputs), arguments)).simplify()
