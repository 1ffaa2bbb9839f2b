"""Runs a program so that autograd, torch.func and PyTorch's tracers all see it."""

from typing import Any

import torch

from einjit._torch import modes, programs
from einjit._torch.capsules import PLAIN_TYPES, export, export_ordinary
from einjit._torch.programs import Program, Tensors
from einjit._torch_private import (
    TransformType,
    add_batch_dim,
    are_functorch_transforms_active,
    is_functorch_wrapped_tensor,
    is_in_forward_mode,
    is_legacy_batchedtensor,
    peek_interpreter_stack,
    remove_batch_dim,
    unwrap_if_dead,
    vmapmode_decrement_nesting,
    vmapmode_increment_nesting,
)

# A smaller conjugated view is copied, which spares compiling another plan.
_COPIED_BYTES = 64 << 10

_library = torch.library.Library("einjit", "DEF")
_library.define("run(Tensor[] inputs, str program) -> Tensor[]")


def _run(program: Program, tensors: Tensors) -> tuple[torch.Tensor, ...]:
    """A large conjugated view is read in place, by a program that conjugates it."""
    lazy = [n for n, x in enumerate(tensors) if x.is_conj() and x.nbytes >= _COPIED_BYTES]
    if lazy and program.is_its_graph:
        program = programs.conjugating(program, programs.specs_of(tensors), tuple(lazy))
        tensors = [x.conj() if n in lazy else x for n, x in enumerate(tensors)]
    return program.run(list(map(export, tensors, range(len(tensors)))))


def _run_operator(inputs: Tensors, program: str) -> list[torch.Tensor]:
    results = _run(programs.from_text(program), inputs)
    return [x.contiguous() for x in results]  # A compiler relies on the strides it was promised.


def _describe_operator(inputs: Tensors, program: str) -> list[torch.Tensor]:
    results = programs.from_text(program).results(inputs)
    return [inputs[0].new_empty(shape, dtype=dtype) for dtype, shape in results]


def _execute(program: Program, tensors: Tensors) -> tuple[torch.Tensor, ...]:
    if not modes.is_watched():
        for x in tensors:
            if type(x) not in PLAIN_TYPES:
                break
        else:
            return _run(program, tensors)
    return tuple(torch.ops.einjit.run(tensors, program.text))


def _is_inexact(x: torch.Tensor) -> bool:
    return x.is_floating_point() or x.is_complex()


def _remember(ctx: Any, program: Program, tensors: Tensors, results: Tensors) -> None:
    ctx.program = program
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*tensors)
    if type(program) is programs.GraphProgram:
        ctx.mark_non_differentiable(
            *(x for n, x in enumerate(results) if program.stops_gradient(n))
        )


def _memory_order(x: torch.Tensor) -> tuple[int, ...]:
    """The axes from outermost to innermost. A gradient in its input's order needs no copy later."""
    axes = range(x.ndim)
    if type(x) not in PLAIN_TYPES or is_functorch_wrapped_tensor(x) or x.is_contiguous():
        return tuple(axes)
    strides = x.stride()
    return tuple(axes if 0 in strides else sorted(axes, key=lambda axis: -strides[axis]))


def _gradients(ctx: Any, needed: Any, cotangents: Any) -> list[torch.Tensor | None]:
    tensors = ctx.saved_tensors
    gradients: list[torch.Tensor | None] = [None] * len(tensors)
    seeded = tuple([n for n, x in enumerate(cotangents) if x is not None and _is_inexact(x)])
    declined = ctx.program.inputs_without_gradient
    wanted = tuple(
        [(n, _memory_order(x)) for n, x in enumerate(tensors) if needed[n] and n not in declined]
    )
    if seeded and wanted:
        program = ctx.program
        if program.shape_inputs:
            known = {n: tensors[n] for n in program.shape_inputs if type(tensors[n]) in PLAIN_TYPES}
            program = programs.with_values(program, tensors, known)
        program = programs.reverse(program, programs.specs_of(tensors), wanted, seeded)
        found = _derive(program, (*tensors, *[cotangents[n] for n in seeded]))
        for (n, order), x in zip(wanted, found, strict=True):
            is_sorted = list(order) == sorted(order)
            gradients[n] = x if is_sorted else x.permute([order.index(a) for a in range(x.ndim)])
    return gradients


class _Einjit(torch.autograd.Function):
    """The lean form, which torch.func does not accept."""

    @staticmethod
    def forward(ctx: Any, program: Program, *tensors: torch.Tensor) -> Any:
        results = _execute(program, tensors)
        _remember(ctx, program, tensors, results)
        return results

    @staticmethod
    def backward(ctx: Any, *cotangents: torch.Tensor | None) -> Any:
        return None, *_gradients(ctx, ctx.needs_input_grad[1:], cotangents)


class _EinjitExported(_Einjit):
    """For operands that have been checked and exported."""

    @staticmethod
    def forward(ctx: Any, call: Any, *tensors: torch.Tensor) -> Any:
        program, capsules = call
        results = program.run(capsules)
        _remember(ctx, program, tensors, results)
        return results


class _EinjitEinsum(_Einjit):
    """The same and leaner still, for one result."""

    @staticmethod
    def forward(ctx: Any, call: Any, *tensors: torch.Tensor) -> Any:
        ctx.program, capsules = call
        ctx.save_for_backward(*tensors)
        return ctx.program.run(capsules)[0]


class _EinjitTransformed(_Einjit):
    @staticmethod
    def forward(program: Program, *tensors: torch.Tensor) -> Any:  # type: ignore[override]
        return _execute(program, tensors)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensors) -> None:
        program, *tensors = inputs
        _remember(ctx, program, tensors, output)
        ctx.save_for_forward(*tensors)
        ctx.has_tangent = [
            _is_inexact(x) and not program.stops_gradient(n) for n, x in enumerate(output)
        ]

    @staticmethod
    def jvp(ctx: Any, _program: None, *tangents: Any) -> Any:
        tensors = ctx.saved_tensors
        moved = tuple(n for n, x in enumerate(tangents) if x is not None and _is_inexact(x))
        program = programs.forward(ctx.program, programs.specs_of(tensors), moved)
        found = _derive(program, (*tensors, *(tangents[n].to(tensors[n].dtype) for n in moved)))
        return tuple(x if has else None for x, has in zip(found, ctx.has_tangent, strict=True))

    @staticmethod
    def vmap(info: Any, in_dims: Any, program: Program, *tensors: torch.Tensor) -> Any:
        results = _map(program, tensors, in_dims[1:], int(info.batch_size))
        return results, (0,) * len(results)


def _map(program: Program, tensors: Tensors, dims: Any, size: int) -> tuple[torch.Tensor, ...]:
    """Runs over axis `dims[n]` of each tensor that has one. The results have the batch first."""
    mapped = tuple(dim is not None for dim in dims)
    batches = [x if n is None else x.movedim(n, 0) for x, n in zip(tensors, dims, strict=True)]
    pairs = list(zip(batches, mapped, strict=True))
    specs = tuple((x.dtype, tuple(map(int, x.shape[is_mapped:]))) for x, is_mapped in pairs)
    whole = programs.batched(program, specs, mapped, size)
    if whole is not None:
        return apply(whole, batches)
    items = ([x[n] if is_mapped else x for x, is_mapped in pairs] for n in range(size))
    return tuple(map(torch.stack, zip(*(apply(program, item) for item in items), strict=True)))


def _derive(program: Program, tensors: Tensors) -> Tensors:
    """Runs a derivative. `vectorize` and `is_grads_batched` seed it with old-style batches."""
    if not any(map(is_legacy_batchedtensor, tensors)):
        return apply(program, tensors)
    vmapmode_increment_nesting()
    level = vmapmode_decrement_nesting()
    dims = [0 if is_legacy_batchedtensor(x) else None for x in tensors]
    batches = [
        x if n is None else remove_batch_dim(x, level, 1, 0)
        for x, n in zip(tensors, dims, strict=True)
    ]
    results = _map(program, batches, dims, len(batches[dims.index(0)]))
    return [add_batch_dim(x, 0, level) for x in results]


# Function.apply spends microseconds in Python on cases that our callers have ruled out.
_record = super(torch.autograd.Function, _Einjit).apply
_record_exported = super(torch.autograd.Function, _EinjitExported).apply
record_einsum = super(torch.autograd.Function, _EinjitEinsum).apply


def apply(program: Program, tensors: Tensors) -> tuple[torch.Tensor, ...]:
    capsules, is_recorded = export_ordinary(tensors, None)
    if capsules and is_recorded:
        return tuple(_record_exported((program, capsules), *tensors))
    if capsules:
        return program.run(capsules)
    if are_functorch_transforms_active() or is_in_forward_mode():
        transform = peek_interpreter_stack()
        if transform is not None and transform.key() == TransformType.Functionalize:
            return tuple(torch.ops.einjit.run(tensors, program.text))  # It takes no Function.
        return tuple(_EinjitTransformed.apply(program, *tensors))
    if modes.is_recorded_above_autograd():
        return tuple(torch.ops.einjit.run(tensors, program.text))
    tensors = tuple(map(unwrap_if_dead, tensors))
    if torch.is_grad_enabled():
        for x in tensors:
            if x.requires_grad:
                return tuple(_record(program, *tensors))
    return _execute(program, tensors)


def _remember_operator(ctx: Any, inputs: Any, output: Tensors) -> None:
    tensors, text = inputs
    _remember(ctx, programs.from_text(text), tensors, output)


def _differentiate_operator(ctx: Any, cotangents: Any) -> Any:
    return _gradients(ctx, ctx.needs_input_grad[0], cotangents), None


_library.impl("run", _run_operator, "CPU")
torch.library.register_fake("einjit::run", _describe_operator, lib=_library)
torch.library.register_autograd(
    "einjit::run", _differentiate_operator, setup_context=_remember_operator, lib=_library
)
