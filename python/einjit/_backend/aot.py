"""From the graph that Dynamo captures to ATen graphs, forward and backward."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import fx

from einjit._backend import freezing
from einjit._backend.foreach import unroll_foreach
from einjit._backend.options import Options, read_options
from einjit._backend.partition import CompiledGraph, compile_graph
from einjit._backend.seeds import seed_random_operators
from einjit._backend.training import split_passes
from einjit._torch_private import aot_autograd

Compiler = Callable[[fx.GraphModule, Options], CompiledGraph]


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Any:
    return compile_captured(module, example_inputs, read_options(mode, options))


def compile_captured(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    options: Options,
    compiler: Compiler = compile_graph,
) -> Any:
    """Operators are not decomposed here, so each keeps eager's strides and can fall back whole."""

    def compile_aten(graph: fx.GraphModule, _examples: Sequence[Any]) -> CompiledGraph:
        return compiler(graph, options)

    def compile_inference(graph: fx.GraphModule, _examples: Sequence[Any]) -> CompiledGraph:
        seed_random_operators(graph.graph)
        unroll_foreach(graph.graph)
        if options.freeze:
            freezing.mark_frozen(graph, freezing.module_state(module, example_inputs))
        return compiler(graph, options)

    trace = aot_autograd(
        fw_compiler=compile_aten,
        inference_compiler=compile_inference,
        partition_fn=split_passes,
        keep_inference_input_mutations=True,
    )
    return trace(module, example_inputs)
