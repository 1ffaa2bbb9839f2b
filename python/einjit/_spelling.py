"""Equations and the sublist form, converted in Python for the calls that need not be fast."""

import operator
import string
from collections.abc import Iterable, Sequence
from typing import Any

# In the order of NumPy's sublist labels, which is also the order of an implicit output.
LETTERS = string.ascii_uppercase + string.ascii_lowercase
_FIRST_IDEOGRAPH = 0x20000


def letter(label: int) -> str:
    return LETTERS[label] if label < len(LETTERS) else chr(_FIRST_IDEOGRAPH + label)


def spell(terms: Iterable[Iterable[int]], output: Iterable[int]) -> str:
    inputs = ",".join("".join(map(letter, term)) for term in terms)
    return f"{inputs}->{''.join(map(letter, output))}"


def is_sublist_form(args: Sequence[Any]) -> bool:
    return not isinstance(args[0], str | bytes)


def operand_places(args: Sequence[Any]) -> slice:
    return slice(0, len(args) - 1, 2) if is_sublist_form(args) else slice(1, None)


def equation_of(args: Sequence[Any]) -> str:
    """The equation of einsum's positional arguments, in either form."""
    if not is_sublist_form(args):
        return args[0] if isinstance(args[0], str) else str(args[0], "utf-8")
    sublists = [*args[1::2], args[-1]] if len(args) % 2 else args[1::2]
    labels = {operator.index(x) for sublist in sublists for x in sublist if x is not ...}
    names = {label: letter(rank) for rank, label in enumerate(sorted(labels))}
    terms = [
        "".join("..." if x is ... else names[operator.index(x)] for x in sublist)
        for sublist in sublists
    ]
    output = f"->{terms.pop()}" if len(args) % 2 else ""
    return ",".join(terms) + output
