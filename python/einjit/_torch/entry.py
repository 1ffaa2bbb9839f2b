"""einsum and subgraphs on tensors: from the caller's arguments to a program and its inputs."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from einjit import _arguments, _core, _operands, _tensor_storage
from einjit._torch import modes, programs
from einjit._torch.autograd import apply
from einjit._torch.capsules import export_ordinary
from einjit._torch.views import view_of
from einjit._torch_private import are_functorch_transforms_active

_AUTOCAST_TYPES = (torch.float32, torch.float16, torch.bfloat16)
_dtype_name = functools.lru_cache(maxsize=64)(_arguments.dtype_name)


def from_array(operand: Any, *, copy: bool = False) -> torch.Tensor:
    array = _operands.as_array(operand)
    name = _dtype_name(array.dtype)
    is_shareable = array.flags.writeable and array.flags.aligned and array.dtype.isnative
    if copy or not is_shareable or any(n < 0 or n % array.itemsize for n in array.strides):
        array = np.array(array, name)
    if name == "bfloat16":
        return torch.from_numpy(array.view("int16")).view(torch.bfloat16)
    return torch.from_numpy(array)


def _check_dense(tensor: torch.Tensor, place: int) -> None:
    if not tensor.is_cpu:
        raise ValueError(
            f"operand {place} is on the device {tensor.device}, but einjit runs on the CPU; "
            "move it with .cpu()"
        )
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise TypeError(f"operand {place} is sparse or nested, but einjit takes dense tensors")


def _may_be_saved(operands: Sequence[Any]) -> bool:
    """Whether autograd may keep them for `backward`. A batched tensor hides whether it will."""
    return are_functorch_transforms_active() or (
        torch.is_grad_enabled()
        and any(isinstance(x, torch.Tensor) and x.requires_grad for x in operands)
    )


def _as_tensors(operands: Sequence[Any]) -> list[torch.Tensor]:
    """Autograd cannot see a write to an array, so it is given a copy to keep."""
    tensors = list(operands)
    is_saved = None
    for place, x in enumerate(operands):
        if isinstance(x, torch.Tensor):
            _check_dense(x, place)
            continue
        if is_saved is None:
            is_saved = _may_be_saved(operands)
        tensors[place] = from_array(x, copy=is_saved and not _operands.is_frozen(x))
    return tensors


def run_graph(
    program: programs.GraphProgram, args: Sequence[Any], *, has_data: bool = True
) -> tuple[torch.Tensor, ...]:
    tensors = _as_tensors(args)
    if not program.shape_inputs:
        return apply(program, tensors)
    # A recorded graph must read a tensor anew on each run. torch.func cannot wait for that.
    is_fixed = has_data and (are_functorch_transforms_active() or not modes.is_recorded())
    known = {
        n: x if isinstance(x, torch.Tensor) else _operands.as_array(x)
        for n, x in enumerate(args)
        if n in program.shape_inputs and (is_fixed or not isinstance(x, torch.Tensor))
    }
    return apply(programs.with_values(program, tensors, known), tensors)


def call_graph(
    graph: _core.Graph, level: int | None, args: Sequence[Any]
) -> tuple[torch.Tensor, ...]:
    return run_graph(programs.graph_program(graph, level), args)


def update_in_place(
    graph: _core.Graph, operands: Sequence[Any], level: int | None, written: Sequence[int]
) -> tuple[Any, ...] | None:
    """Runs with the first outputs in the `written` tensors, unless autograd or a mode must see it.

    Gives None if it has not run.
    """
    tensors = _as_tensors(operands)
    capsules, is_recorded = export_ordinary(tensors, None)
    if not capsules or is_recorded:
        return None
    outputs = programs.run_in_place(graph, capsules, level, written)
    if outputs is not None:
        torch.autograd.graph.increment_version([tensors[place] for place in written])
    return outputs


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


def _check_out(out: Any, tensors: programs.Tensors) -> None:
    if not isinstance(out, torch.Tensor):
        raise TypeError(f"with tensor operands, out must be a tensor, not a {type(out).__name__}")
    if torch.is_grad_enabled() and any(x.requires_grad for x in (out, *tensors)):
        raise RuntimeError("einsum with out= does not take tensors that require a gradient")
    _check_dense(out, len(tensors))
    _tensor_storage.check(out, "out")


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
    _arguments.check_cast(
        name if dtype is None else programs.name_of(promoted), name, casting, "einsum"
    )
    if out is not None:
        _arguments.check_cast(name, programs.name_of(out.dtype), casting, "einsum")
    options = ((key, programs.hashable(value)) for key, value in keywords.items())
    (result,) = apply(programs.einsum_program(equation, programs.DTYPES[name], *options), tensors)
    if out is None:
        return result
    if out.shape != result.shape:
        raise ValueError(f"out has shape {tuple(out.shape)}, but the result {tuple(result.shape)}")
    return out.copy_(result)


def einsum(subscripts: str, operands: Sequence[Any], **keywords: Any) -> torch.Tensor:
    tensors = _as_tensors(operands)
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
