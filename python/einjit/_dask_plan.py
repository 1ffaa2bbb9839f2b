"""Decides how an einsum of chunked arrays is cut into blocks and stages. It needs no Dask."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

Labels = tuple[int, ...]
Chunks = tuple[int, ...]


class Stage(NamedTuple):
    """An einsum that runs block by block. Values are numbered as in a path: operands first."""

    inputs: list[int]
    result: int


def value_labels(
    operands: Sequence[Labels], output: Labels, path: Sequence[Sequence[int]]
) -> list[Labels]:
    """The labels of each operand and then of each step's result."""
    labels = list(operands)
    users = Counter(label for term in (*operands, output) for label in set(term))
    for step in path[:-1]:
        for value in step:
            users.subtract(set(labels[value]))
        touched = dict.fromkeys(label for value in step for label in labels[value])
        labels.append(tuple(label for label in touched if users[label]))
        users.update(labels[-1])
    return [*labels, output]


def common_chunks(
    operands: Iterable[tuple[Labels, Sequence[Chunks]]], extents: Sequence[int]
) -> list[Chunks]:
    """Per label, the chunks of the largest operand that is cut along it, so that it stays put.

    Cutting at every operand's boundaries instead would leave slivers.
    """
    chunks: list[Chunks] = [(extent,) for extent in extents]
    for labels, own in sorted(operands, key=lambda operand: math.prod(map(sum, operand[1]))):
        for label, pieces in zip(labels, own, strict=True):
            if len(pieces) > 1:
                chunks[label] = pieces
    return chunks


def bound_blocks(chunks: list[Chunks], values: Iterable[Labels], elements: int) -> None:
    """Halves the longest chunks of each value until its blocks have at most so many elements."""
    for labels in values:
        while math.prod(max(chunks[label]) for label in labels) > max(elements, 1):
            longest = max(labels, key=lambda label: max(chunks[label]))
            half = (max(chunks[longest]) + 1) // 2
            chunks[longest] = tuple(
                part
                for size in chunks[longest]
                for part in ((size,) if size <= half else (size - size // 2, size // 2))
            )


def stages(
    path: Sequence[Sequence[int]], labels: Sequence[Labels], chunks: Sequence[Chunks], fuse: bool
) -> list[Stage]:
    """The path's steps. With `fuse`, a step joins its reader where its result need not move."""

    def grid(values: Iterable[int]) -> set[int]:
        return {label for value in values for label in labels[value] if len(chunks[label]) > 1}

    def joins(value: int, reader: Sequence[int]) -> bool:
        """If it is cut into the reader's blocks, or sums nothing and so is cheap to repeat."""
        own = inputs_of[value]
        sums_nothing = all(label in labels[value] for other in own for label in labels[other])
        return sums_nothing or grid(own) == grid([value]) == grid(reader)

    inputs_of: dict[int, list[int]] = {}
    for result, step in enumerate(path, len(labels) - len(path)):
        inputs: list[int] = []
        for value in step:
            is_fused = fuse and value in inputs_of and joins(value, step)
            inputs += inputs_of.pop(value) if is_fused else [value]
        inputs_of[result] = inputs
    return [Stage(inputs, result) for result, inputs in inputs_of.items()]
