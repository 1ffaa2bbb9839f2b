"""Lowers one call of an ATen operator: by its lowering, or else through a decomposition."""

import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from einjit._backend.table import DECOMPOSITIONS, LOWERINGS
from einjit._backend.values import Emitter, Unsupported, Value
from einjit._torch.programs import DTYPES
from einjit._torch_private import (
    GuardOnDataDependentSymNode,
    OpOverload,
    TorchDispatchMode,
    decomposition_table,
    detect_fake_mode,
    disable_current_modes,
    enable_python_dispatcher,
    schema_of,
    tree_leaves,
    tree_map_only,
)

_DTYPES = frozenset(DTYPES.values())
# A decomposition of these would read data, or draw numbers that no seed governs.
_OPAQUE_TAGS = frozenset(
    [
        torch.Tag.data_dependent_output,
        torch.Tag.dynamic_output_shape,
        torch.Tag.nondeterministic_seeded,
    ]
)


class OnAnotherDevice(Unsupported):
    pass


def check_tensor(example: torch.Tensor) -> None:
    if example.device.type != "cpu":
        raise OnAnotherDevice(f"a tensor is on the device {example.device}")
    if example.layout != torch.strided or example.is_nested:
        raise Unsupported("a tensor is sparse or nested")
    if example.dtype not in _DTYPES:
        raise Unsupported(f"a tensor has the dtype {example.dtype}")


def check_operator(operator: Any, example: Any) -> None:
    """Refuses what can be refused without a look at the arguments."""
    for tensor in example if isinstance(example, tuple | list) else [example]:
        if isinstance(tensor, torch.Tensor):
            check_tensor(tensor)
    if operator not in LOWERINGS and _decomposition_of(operator) is None:
        raise Unsupported("it has no lowering")


def lower_call(
    g: Emitter,
    operator: Any,
    args: Sequence[Any],
    keywords: Mapping[str, Any],
    example: Any,
    enclosing: tuple[Any, ...] = (),
) -> Any:
    """`enclosing` are the operators whose decompositions have led to this one."""
    g.result = example
    try:
        if _has_no_elements(example):
            return tree_map_only(torch.Tensor, functools.partial(_empty, g), example)
        if operator in LOWERINGS:
            return _described(LOWERINGS[operator](g, *args, **keywords), example)
        if operator in enclosing:
            raise Unsupported("it has no lowering")
        return _described(
            _Expansion(g, (*enclosing, operator)).run(args, keywords, example), example
        )
    except GuardOnDataDependentSymNode:
        raise Unsupported("a choice depends on a size that is known only at run time") from None


def _has_no_elements(example: Any) -> bool:
    tensors = example if isinstance(example, tuple | list) else [example]
    return bool(tensors) and all(
        isinstance(x, torch.Tensor) and any(type(n) is int and n == 0 for n in x.shape)
        for x in tensors
    )


def _empty(g: Emitter, example: torch.Tensor) -> Value:
    return g.full(example.shape, 0, example.dtype).described_by(example)


def _described(result: Any, example: Any) -> Any:
    if isinstance(example, tuple | list):
        return [_described(*pair) for pair in zip(result, example, strict=True)]
    return None if result is None or example is None else result.described_by(example)


def _decomposition_of(operator: Any) -> Callable[..., Any] | None:
    if operator in DECOMPOSITIONS:
        return DECOMPOSITIONS[operator]
    if not isinstance(operator, OpOverload) or schema_of(operator).is_mutable:
        return None
    if not _OPAQUE_TAGS.isdisjoint(operator.tags):
        return None
    is_composite = operator.has_kernel_for_dispatch_key(torch.DispatchKey.CompositeImplicitAutograd)
    return decomposition_table.get(operator, operator.decompose if is_composite else None)


class _Expansion(TorchDispatchMode):
    """Runs a decomposition on fake tensors, and lowers each operator that it calls."""

    def __init__(self, g: Emitter, operators: tuple[Any, ...]) -> None:
        super().__init__()
        self._g = g
        self._operators = operators
        self._values: dict[int, Value] = {}  # By the id of the example, which each keeps alive.

    def run(self, args: Sequence[Any], keywords: Mapping[str, Any], example: Any) -> Any:
        decomposition: Any = _decomposition_of(self._operators[-1])
        args, keywords = tree_map_only(Value, self._example_of, (args, dict(keywords)))
        args = [list(x) if isinstance(x, list) else x for x in args]  # FX's cannot be changed.
        fake_mode = detect_fake_mode([args, keywords, example])
        try:
            with fake_mode, enable_python_dispatcher(), torch.no_grad(), self:
                result = decomposition(*args, **keywords)
        except (RuntimeError, AssertionError, TypeError, ValueError, IndexError) as error:
            raise Unsupported(f"its decomposition fails: {error}".splitlines()[0]) from error
        if result is NotImplemented:
            raise Unsupported("it has no lowering for these arguments")
        return tree_map_only(torch.Tensor, self._value_of, result)

    def __torch_dispatch__(
        self, operator: Any, _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        keywords = kwargs or {}
        example = operator(*args, **keywords)
        is_query = not any(isinstance(x, torch.Tensor) for x in tree_leaves(example))
        if is_query and _OPAQUE_TAGS.isdisjoint(operator.tags):
            return example
        if operator is torch.ops.aten.lift_fresh.default:
            return example
        try:
            check_operator(operator, example)
            args, keywords = tree_map_only(torch.Tensor, self._value_of, (args, keywords))
            self._g.used = range(sys.maxsize)
            result = lower_call(self._g, operator, args, keywords, example, self._operators)
        except Unsupported as error:
            raise Unsupported(f"it needs {operator}, and {error}") from error
        tree_map_only(Value, self._example_of, result)
        return example

    def _example_of(self, value: Value) -> Any:
        self._values[id(value.example)] = value
        return value.example

    def _value_of(self, tensor: torch.Tensor) -> Value:
        if id(tensor) in self._values:
            return self._values[id(tensor)]
        if (constant := getattr(tensor, "constant", None)) is None:
            raise Unsupported("its decomposition reads a tensor from elsewhere")
        with disable_current_modes():
            elements = constant.tolist()
        return self._g.constant(elements, tensor.dtype).described_by(tensor)
