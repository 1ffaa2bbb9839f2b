"""einsum and subgraphs on tensors: from the caller's arguments to a program and its inputs."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from einjit import _arguments, _core, _operands
from einjit._subgraph import Subgraph
from einjit._torch import programs
from einjit._torch.autograd import apply
from einjit._torch.views import view_of
from einjit._trace import dtypes

_AUTOCAST_TYPES = (torch.float32, torch.float16, torch.bfloat16)


def from_array(operand: Any) -> torch.Tensor:
    array = _operands.as_array(operand)
    name = _arguments.dtype_name(array.dtype)
    is_shareable = array.flags.writeable and array.flags.aligned and array.dtype.isnative
    if not is_shareable or any(n < 0 or n % array.itemsize for n in array.strides):
        array = np.array(array, name)
    if name == "bfloat16":
        return torch.from_numpy(array.view("int16")).view(torch.bfloat16)
    return torch.from_numpy(array)


def as_tensor(operand: Any, place: int) -> torch.Tensor:
    if not isinstance(operand, torch.Tensor):
        return from_array(operand)
    if not operand.is_cpu:
        raise ValueError(
            f"operand {place} is on the device {operand.device}, but einjit runs on the CPU; "
            "move it with .cpu()"
        )
    if operand.layout is not torch.strided or operand.is_nested:
        raise TypeError(f"operand {place} is sparse or nested, but einjit takes dense tensors")
    return operand


def run_graph(
    program: programs.GraphProgram, args: Sequence[Any], *, has_data: bool = True
) -> tuple[torch.Tensor, ...]:
    """Inputs that decide shapes become constants, since derivatives and batching need the sizes."""
    tensors = list(map(as_tensor, args, range(len(args))))
    values = []
    for n in program.shape_inputs:
        if n >= len(args) or tensors[n].is_floating_point() or tensors[n].is_complex():
            continue
        if not isinstance(args[n], torch.Tensor):
            values.append((n, tensors[n].dtype, _frozen(_operands.as_array(args[n]).tolist())))
        elif has_data:
            values.append((n, tensors[n].dtype, _frozen(args[n].tolist())))
    return apply(programs.bound(program, tuple(values)) if values else program, tensors)


def call_subgraph(subgraph: Subgraph, args: Sequence[Any]) -> tuple[torch.Tensor, ...]:
    return run_graph(programs.graph_program(subgraph._graph, subgraph._run_level), args)


def _promoted(operands: Sequence[Any], tensors: programs.Tensors) -> torch.dtype:
    """A Python number gives only its kind, as in PyTorch's arithmetic."""
    numbers = [x for x in operands if type(x) in (int, float, complex)]
    strong = [
        x.dtype
        for x, given in zip(tensors, operands, strict=True)
        if type(given) not in (int, float, complex)
    ]
    dtype = functools.reduce(torch.promote_types, strong)
    for number in numbers:
        dtype = torch.result_type(torch.empty(0, dtype=dtype), number)
    return dtype


def _contracts(equation: str, tensors: programs.Tensors) -> bool:
    """Whether operands are multiplied and summed, which is the work that autocast lowers."""
    terms, output = _core.bind_equation(equation, [x.ndim for x in tensors])
    seen: set[int] = set()
    for term in terms:
        if seen.intersection(term).difference(output):
            return True
        seen.update(term)
    return False


def _frozen(value: Any) -> Any:
    """A hashable equal of a keyword's value, such as a path."""
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


def _check_out(out: Any, tensors: programs.Tensors) -> None:
    if not isinstance(out, torch.Tensor):
        raise TypeError(f"with tensor operands, out must be a tensor, not a {type(out).__name__}")
    if torch.is_grad_enabled() and any(x.requires_grad for x in (out, *tensors)):
        raise RuntimeError("einsum with out= does not take tensors that require a gradient")
    as_tensor(out, len(tensors))


def _einsum_with_keywords(
    equation: str,
    tensors: programs.Tensors,
    promoted: torch.dtype,
    out: Any = None,
    dtype: Any = None,
    casting: str = "safe",
    **keywords: Any,
) -> torch.Tensor:
    if out is not None:
        _check_out(out, tensors)
        promoted = torch.promote_types(promoted, out.dtype)
    name = programs.name_of(promoted) if dtype is None else _arguments.dtype_name(dtype)
    dtypes.check_cast(
        name if dtype is None else programs.name_of(promoted), name, casting, "einsum"
    )
    if out is not None:
        dtypes.check_cast(name, programs.name_of(out.dtype), casting, "einsum")
    options = ((key, _frozen(value)) for key, value in keywords.items())
    (result,) = apply(programs.einsum_program(equation, programs.DTYPES[name], *options), tensors)
    if out is None:
        return result
    if out.shape != result.shape:
        raise ValueError(f"out has shape {tuple(out.shape)}, but the result {tuple(result.shape)}")
    return out.copy_(result)


def einsum(subscripts: str, operands: Sequence[Any], **keywords: Any) -> torch.Tensor:
    tensors = list(map(as_tensor, operands, range(len(operands))))
    if len(tensors) == 1 and keywords.get("out") is None and keywords.get("dtype") is None:
        view = view_of(subscripts, tensors[0])
        if view is not None:
            return view
    dtype = tensors[0].dtype
    for x, given in zip(tensors, operands, strict=True):
        if x.dtype is not dtype or x is not given:
            dtype = _promoted(operands, tensors)
            break
    if (
        torch.is_autocast_enabled("cpu")
        and dtype in _AUTOCAST_TYPES
        and _contracts(subscripts, tensors)
    ):
        dtype = torch.get_autocast_dtype("cpu")
    if keywords:
        return _einsum_with_keywords(subscripts, tensors, dtype, **keywords)
    return apply(programs.einsum_program(subscripts, dtype), tensors)[0]
