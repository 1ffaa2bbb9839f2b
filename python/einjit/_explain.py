"""Compiles a call without making it, to show its plan."""

import importlib
import inspect
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from einjit import _arguments, _core, _operands, _optimisers, _tensor_storage
from einjit._plan import Plan
from einjit._subgraph import Subgraph

_DEFAULT_DTYPE = "float32"


def _is_shape(operand: Any) -> bool:
    return isinstance(operand, tuple) and all(isinstance(n, int | np.integer) for n in operand)


def _shape_of(operand: Any) -> tuple[int, ...]:
    return operand if _is_shape(operand) else _operands.shape_of(operand)


def _info_for_shape(shape: Sequence[int], dtype: str) -> _core.ValueInfo:
    extents = list(map(operator.index, shape))
    if any(abs(extent) >= 2**63 for extent in extents):
        raise ValueError(f"the shape {tuple(shape)} has an extent that overflows 64 bits")
    return _core.ValueInfo(dtype, extents)


def _as_planned(operand: Any, dtype: str) -> Any:
    """The operand in a form that the engine plans for. Nothing lazy is computed."""
    if _is_shape(operand):
        return _info_for_shape(operand, dtype)
    if isinstance(operand, tuple) and any(n is None or isinstance(n, str) for n in operand):
        raise TypeError(f"a plan needs every extent as an integer, but one shape is {operand}")
    if isinstance(operand, _core.ValueInfo | np.ndarray):
        return operand
    if _operands.any_instance([operand], "torch", "Tensor"):
        _tensor_storage.check(operand)
        tensor = operand.detach().resolve_conj().resolve_neg()
        return importlib.import_module("torch.utils.dlpack").to_dlpack(tensor)
    if _operands.overrides_numpy(operand):
        return _info_for_shape(operand.shape, _arguments.dtype_name(operand.dtype))
    return _operands.as_array(operand)


def _dtype_for_shapes(dtype: Any, operands: Sequence[Any], default: str) -> str:
    """`dtype`, else that of the arrays beside the shapes, else the default."""
    if dtype is not None:
        return _arguments.dtype_name(dtype)
    arrays = [x for x in operands if isinstance(getattr(x, "shape", None), tuple)]
    names = [_arguments.dtype_name(x.dtype) for x in arrays]
    return _core.promote(names) if names else default


def _trace(
    jitted: Any, args: Sequence[Any], keywords: dict[str, Any], dtype: str
) -> tuple[Any, list[Any]]:
    """A shape is traced as an array that takes no memory, and planned for as a dense one."""
    stand_ins = [np.broadcast_to(np.zeros((), dtype), x) if _is_shape(x) else x for x in args]
    shapes = {id(x): given for x, given in zip(stand_ins, args, strict=True) if x is not given}
    traced, arrays = jitted._traced_for(tuple(stand_ins), keywords)
    return traced, [shapes.get(id(x), x) for x in (*arrays, *traced.captured)]


def explain(
    what: Any,
    *operands: Any,
    gopt_level: int | None = None,
    dtype: Any = None,
    profile: bool = False,
    **keywords: Any,
) -> Plan:
    """The plan that a call would run. `what` is an equation, a `Subgraph`, a jitted function or a
    PyTorch module.

    An operand is an array, or a shape tuple that stands for a C-ordered array of `dtype`. An
    equation takes einsum's keywords, and the others `precision` and `memory_limit`. With
    `profile`, the plan also runs, on memory of its own for the results, and each step is timed.
    """
    if isinstance(what, str):
        name = what if len(what) <= 80 else f"{what[:77]}..."
        shape_dtype = _dtype_for_shapes(dtype, operands, _DEFAULT_DTYPE)
        planned = tuple(_as_planned(x, shape_dtype) for x in operands)
        keywords = _optimisers.with_path((what, *operands), keywords, _shape_of)
        compute = None if dtype is None else shape_dtype
        plan = _core.plan_einsum(what, *planned, gopt_level=gopt_level, dtype=compute, **keywords)
        return Plan(plan, name, plan.profile(planned) if profile else None)

    if _operands.any_instance([what], "torch.nn", "Module") or hasattr(what, "get_compiler_config"):
        backend = importlib.import_module("einjit._backend.explain")
        keywords |= {} if dtype is None else {"dtype": dtype}
        report: Plan = backend.explain_model(what, operands, keywords, gopt_level, profile)
        return report

    names: Sequence[str] = "precision", "memory_limit"
    options = {x: keywords.pop(x) for x in names if x in keywords}
    if inspect.ismethod(what):
        what, operands = what.__func__, (what.__self__, *operands)
    if isinstance(what, Subgraph):
        if keywords:
            raise TypeError(f"explain() of a subgraph does not take {', '.join(keywords)}")
        shape_dtype = _dtype_for_shapes(dtype, (), what._graph.dtype)
        subgraph, inputs = what, list(operands)
    elif hasattr(what, "_traced_for"):
        shape_dtype = _dtype_for_shapes(dtype, operands, _DEFAULT_DTYPE)
        traced, inputs = _trace(what, operands, keywords, shape_dtype)
        subgraph = traced.subgraph if gopt_level in (3, -3) else traced.executed
        options["written"] = traced.updated
    else:
        raise TypeError(
            "explain() takes an equation, a Subgraph or a function under einjit.jit, or a PyTorch "
            f"module, not {what!r}"
        )
    planned = tuple(_as_planned(x, shape_dtype) for x in inputs)
    level = subgraph._gopt_level if gopt_level is None else gopt_level
    plan = _core.plan_graph(subgraph._graph, planned, level, **options)
    return Plan(plan, subgraph.name, plan.profile(planned) if profile else None)
