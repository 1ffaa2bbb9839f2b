"""Compiles a model as a call would, and runs it on copies of what it writes, to show its plans."""

import dataclasses
import inspect
import time
import types
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch
from torch import fx
from torch.utils.dlpack import to_dlpack

from einjit import _arguments, _core
from einjit._backend import freezing
from einjit._backend.aot import backend, compile_captured
from einjit._backend.model_plan import ModelPlan, Pass
from einjit._backend.options import Options, read_options
from einjit._backend.part import Part
from einjit._backend.partition import CompiledGraph, compile_graph
from einjit._torch_private import (
    compiling_backward_at_once,
    innermost_backend,
    schema_of,
    unwrap_compiled,
)


class _Reached(Exception):
    """Ends the call where it reaches the forward graph, and carries that graph's inputs."""


def _stop(arguments: list[Any]) -> NoReturn:
    raise _Reached(*arguments)


def _call(model: Any, args: Any, keywords: Any) -> Any:
    return model(*args, **keywords)


def _uncompiled(model: Any) -> tuple[Any, Options]:
    """The model itself, and the options with which it was compiled for einjit, if it was."""
    inner, wrapper = unwrap_compiled(model)
    context = wrapper and inspect.getclosurevars(wrapper).nonlocals.get("self")
    chosen = innermost_backend(getattr(context, "callback", None) or backend)
    if getattr(chosen, "compiler_fn", None) is not backend:
        return inner, Options()
    return inner, read_options(chosen.kwargs.get("mode"), chosen.kwargs.get("options"))


def _capture(
    model: Any, args: Sequence[Any], keywords: dict[str, Any], options: Options
) -> tuple[list[tuple[fx.Graph, CompiledGraph]], Sequence[Any]]:
    """The forward graph, the backward one if gradients are needed, and the first's inputs."""
    graphs = []

    def compiler(module: fx.GraphModule, *others: Any) -> Any:
        graphs.append((module.graph, compile_graph(module, *others)))
        return CompiledGraph(_stop, [], [])

    # Dynamo keeps its results with the code, and only so many.
    call = types.FunctionType(_call.__code__.replace(), _call.__globals__)
    capture = torch.compile(
        call,
        backend=lambda module, examples: compile_captured(module, examples, options, compiler),
        fullgraph=True,
        dynamic=False,
    )
    try:
        with compiling_backward_at_once():
            capture(model, tuple(args), keywords)
    except _Reached as reached:
        return graphs, reached.args
    return [], ()


def _planned(operand: Any) -> Any:
    return to_dlpack(operand.detach() if isinstance(operand, torch.Tensor) else _number(operand))


def _number(number: Any) -> torch.Tensor:
    return torch.tensor(number, dtype=torch.float64 if isinstance(number, float) else None)


class _Rehearsal(fx.Interpreter):
    """Runs the host's graph, and notes each part's plan and the time that PyTorch takes."""

    def __init__(self, compiled: Any, profile: bool) -> None:
        super().__init__(compiled.run.__self__, garbage_collect_values=True)
        self.extra_traceback = False
        self.plans: list[tuple[_core.Plan, Sequence[float] | None]] = []
        self.host_seconds = 0.0
        self._profile = profile

    def call_function(self, target: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if isinstance(target, Part):
            operands = target.operands(args)
            plan = target.function.plan(operands, torch.get_num_threads())
            seconds = plan.profile(tuple(map(_planned, operands))) if self._profile else None
            self.plans.append((plan, seconds))
            return target(*args)
        start = time.perf_counter()
        result = target(*args, **kwargs)
        self.host_seconds += time.perf_counter() - start
        return result


def _is_written(node: fx.Node) -> bool:
    schemas = (schema_of(user.target) for user in node.users)
    return any(schema is not None and schema.is_mutable for schema in schemas)


def _rehearse(
    name: str, graph: fx.Graph, compiled: CompiledGraph, known: dict[str, Any], profile: bool
) -> Pass:
    """`known` has values by their nodes' names, and gains the outputs. Gradients are zeros."""
    inputs = []
    for node in graph.find_nodes(op="placeholder"):
        example = node.meta.get("val")
        if node.name not in known:
            known[node.name] = torch.zeros(
                example.shape, dtype=example.dtype, device=example.device
            )
        inputs.append(known[node.name].clone() if _is_written(node) else known[node.name])
    rehearsal = _Rehearsal(compiled, profile)
    outputs = zip(graph.output_node().args[0], rehearsal.run(inputs), strict=True)
    known.update((node.name, value) for node, value in outputs if isinstance(node, fx.Node))
    return Pass(name, rehearsal.plans, compiled.fallbacks, rehearsal.host_seconds)


def explain_model(
    model: Any, args: Sequence[Any], keywords: dict[str, Any], gopt_level: int | None, profile: bool
) -> ModelPlan:
    model, options = _uncompiled(model)
    level = options.gopt_level if gopt_level is None else _arguments.check_gopt_level(gopt_level)
    options = dataclasses.replace(options, fallback=True, gopt_level=level)
    graphs, inputs = _capture(model, args, keywords, options)
    places = graphs[0][0].find_nodes(op="placeholder") if graphs else ()
    known = {node.name: value for node, value in zip(places, inputs, strict=True)}
    with torch.random.fork_rng(devices=()), torch.no_grad(), torch.autocast("cpu", enabled=False):
        passes = [
            _rehearse(name, *pair, known, profile)
            for name, pair in zip(("Forward", "Backward"), graphs, strict=False)
        ]
    frozen = freezing.held_bytes(part.frozen for _, each in graphs for part in each.parts)
    return ModelPlan(getattr(model, "__name__", type(model).__name__), passes, frozen, profile)
