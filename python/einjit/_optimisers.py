"""Asks an optimiser object of opt_einsum's or cotengra's for a contraction path."""

from collections.abc import Callable, Sequence
from typing import Any

from einjit import _core, _operands, _spelling

_ShapeOf = Callable[[Any], tuple[int, ...]]


def path_by(optimiser: Any, args: Sequence[Any], shape_of: _ShapeOf = _operands.shape_of) -> Any:
    """`args` are einsum's positional arguments. The protocol is opt_einsum's PathOptimizer's."""
    equation = _spelling.equation_of(args)
    shapes = list(map(shape_of, args[_spelling.operand_places(args)]))
    terms, output = _core.bind_equation(equation, list(map(len, shapes)))
    extents = _core.label_extents(equation, shapes)
    if len(terms) <= 2:
        return [tuple(range(len(terms)))]
    inputs = [frozenset(map(_spelling.letter, term)) for term in terms]
    sizes = {_spelling.letter(label): extent for label, extent in enumerate(extents)}
    return list(optimiser(inputs, frozenset(map(_spelling.letter, output)), sizes))


def with_path(
    args: Sequence[Any], keywords: dict[str, Any], shape_of: _ShapeOf = _operands.shape_of
) -> dict[str, Any]:
    if not callable(optimiser := keywords.get("optimize")):
        return keywords
    return {**keywords, "optimize": path_by(optimiser, args, shape_of)}
