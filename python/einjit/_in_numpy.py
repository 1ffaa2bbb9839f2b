"""einsum in the dtypes that only NumPy computes in, such as object and long double."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from einjit import _core, _spelling
from einjit._operands import numpy_einsum

_MOST_OPERANDS = 31  # In one call of NumPy 1's.
_Labels = Sequence[int]


def einsum(
    equation: str, arrays: Sequence[NDArray[Any]], optimize: Any, keywords: dict[str, Any]
) -> Any:
    keywords = {x: keywords[x] for x in ("out", "dtype", "order", "casting") if x in keywords}
    terms, output = _core.bind_equation(equation, [x.ndim for x in arrays])
    label_count = len(_core.label_extents(equation, [x.shape for x in arrays]))
    is_view = len(arrays) == 1 and label_count == len(output)
    if not is_view and keywords.get("dtype") is None:
        _check_are_numbers(arrays)
    remaining = list(zip(arrays, terms, strict=True))
    if len(arrays) > 2:
        if keywords.get("dtype") is None:
            dtypes = {x.dtype for x in (*arrays, keywords.get("out")) if x is not None}
            keywords["dtype"] = np.result_type(*dtypes)
        # Objects need not commute, so a call that asks for no optimising keeps their order.
        keeps_order = not optimize and np.dtype(keywords["dtype"]).kind == "O"
        if not keeps_order or len(arrays) > _MOST_OPERANDS or label_count > len(_spelling.LETTERS):
            path = _core.einsum_path(equation, *arrays, optimize=optimize or True)[0]
            _contract_along(path[1:-1], remaining, output, keywords)
    return _contract(remaining, output, keywords)


def _check_are_numbers(arrays: Sequence[NDArray[Any]]) -> None:
    if any(x.dtype.kind == "O" for x in arrays):
        return  # All become objects, which may have their own arithmetic.
    for index, array in enumerate(arrays):
        if array.dtype.kind in "SUTMm":
            raise TypeError(f"einsum needs numbers, but operand {index} has dtype {array.dtype}")


def _contract_along(
    steps: Sequence[Sequence[int]],
    remaining: list[tuple[NDArray[Any], Any]],
    output: _Labels,
    keywords: dict[str, Any],
) -> None:
    typing: dict[str, Any] = {x: keywords[x] for x in ("dtype", "casting") if x in keywords}
    uses = Counter(output) + Counter(label for _, term in remaining for label in term)
    for positions in steps:
        taken = [remaining.pop(position) for position in reversed(positions)][::-1]
        labels = [label for _, term in taken for label in term]
        uses.subtract(labels)
        kept = [label for label in dict.fromkeys(labels) if uses[label] > 0]
        uses.update(kept)
        # With `out`, a result of no axes stays an array whatever object it holds.
        out = None if kept else np.empty((), typing["dtype"])
        remaining.append((_contract(taken, kept, {**typing, "out": out}), kept))


def _contract(
    factors: Sequence[tuple[NDArray[Any], _Labels]], output: _Labels, keywords: dict[str, Any]
) -> Any:
    labels = dict.fromkeys(label for _, term in factors for label in term)
    numbers = {label: number for number, label in enumerate(labels)}
    args = [x for array, term in factors for x in (array, [numbers[label] for label in term])]
    return numpy_einsum(*args, [numbers[label] for label in output], **keywords)
