"""Random einsum problems. Their values are small integers, so every order of summation is exact."""

import functools
import importlib.util
import math
import random
import string
from typing import NamedTuple

import numpy as np

COMMON_DTYPES = ["float32", "float64", "complex64", "complex128"]
NUMPY_DTYPES = [*COMMON_DTYPES, "float16", "bool"] + [
    f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)
]
ALL_DTYPES = list(NUMPY_DTYPES)
if importlib.util.find_spec("ml_dtypes"):
    ALL_DTYPES.append(np.dtype(importlib.import_module("ml_dtypes").bfloat16).name)

POOL_ELEMENTS = 1 << 22
MAX_ELEMENTS = 1 << 19
# Primes, and extents on and beside the edges of vectors, tiles and cache blocks.
EXTENTS = [1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 13, 15, 16, 17, 23, 24, 31, 32, 33, 48, 49, 63, 64, 65]
LONG_EXTENTS = [97, 128, 129, 145, 255, 257, 385, 513, 1025, 4099, 70001]
# Bounds on the naive loop's length, and how often each is drawn.
ITERATION_LIMITS, ITERATION_WEIGHTS = [300, 5000, 100_000, 20_000_000], [45, 45, 9.7, 0.3]


class Layout(NamedTuple):
    """An array's place in a flat buffer. Strides and offset count elements."""

    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    storage: str = "native"  # Or "swapped", or "unaligned".

    def span(self):
        reach = (max(0, (n - 1) * step) for n, step in zip(self.shape, self.strides, strict=True))
        return self.offset + sum(reach) + 1

    def view(self, buffer):
        size = buffer.itemsize
        strides = [step * size for step in self.strides]
        return np.ndarray(self.shape, buffer.dtype, buffer, self.offset * size, strides)

    def __str__(self):
        storage = "" if self.storage == "native" else f" {self.storage}"
        return f"{self.dtype}{list(self.shape)} strides {list(self.strides)}{storage}"


class Problem(NamedTuple):
    equation: str
    operands: list[Layout]
    keywords: dict
    out: Layout | None
    iterations: int

    def __str__(self):
        keywords = [f"{name}={value!r}" for name, value in self.keywords.items()]
        out = [f"out={self.out}"] if self.out else []
        return ", ".join([repr(self.equation), *map(str, self.operands), *keywords, *out])


@functools.cache
def pool(dtype, storage):
    """Read-only random values, of which every operand is a view."""
    dtype = np.dtype(dtype)
    rng = np.random.default_rng(0)
    values = rng.integers(0 if dtype.kind in "bu" else -2, 3, (2, 65521))
    block = values[0] + 1j * values[1] if dtype.kind == "c" else values[0]
    stored = dtype.newbyteorder() if storage == "swapped" else dtype
    memory = np.empty(POOL_ELEMENTS * dtype.itemsize + 1, np.uint8)
    array = (memory[1:] if storage == "unaligned" else memory[:-1]).view(stored)
    array[:] = np.resize(block.astype(dtype), POOL_ELEMENTS)
    array.flags.writeable = False
    return array


def random_layout(rng, dtype, shape, writable=False):
    inner_first = list(reversed(range(len(shape))))
    if rng.random() < 0.4:
        rng.shuffle(inner_first)
    irregular = rng.random() < 0.3
    strides, step, offset = [0] * len(shape), 1, 0 if writable else rng.randrange(1024)
    for axis in inner_first:
        twist = rng.randrange(8) if irregular else None
        if twist == 0 and not writable:
            continue
        if twist in (1, 2) and step * math.prod(shape[: axis + 1]) < MAX_ELEMENTS:
            step = step * 2 if twist == 1 else step + 3
        strides[axis] = -step if twist == 3 else step
        offset += step * max(shape[axis] - 1, 0) if twist == 3 else 0
        step *= max(shape[axis], 1)
    odd = not writable and dtype != "bfloat16" and rng.random() < 0.03
    storage = rng.choice(["swapped", "unaligned"]) if odd else "native"
    layout = Layout(dtype, shape, tuple(strides), offset, storage)
    return layout if layout.span() <= POOL_ELEMENTS else random_layout(rng, dtype, shape, writable)


def random_terms(rng):
    """The labels of each operand, and of the output."""
    count = rng.choices([1, 2, 3, 4, 6], [15, 55, 20, 7, 3])[0]
    labels = rng.sample(string.ascii_letters, rng.randint(1, 7))
    terms = [rng.sample(labels, rng.randint(1, min(len(labels), 5))) for _ in range(count)]
    for term in terms:
        draw = rng.random()
        if draw < 0.05:
            term.insert(rng.randint(0, len(term)), rng.choice(term))
        elif draw < 0.07:
            term.clear()
    uses = [label for term in terms for label in term]
    output = [
        x for x in labels if x in uses and rng.random() < (0.85 if uses.count(x) == 1 else 0.4)
    ]
    return terms, output


def random_extents(rng, terms, output):
    limit = rng.choices(ITERATION_LIMITS, ITERATION_WEIGHTS)[0]
    choices = EXTENTS + LONG_EXTENTS * (limit > 5000)
    extents = {label: rng.choice(choices) for term in terms for label in term}
    for labels, bound in [(list(extents), limit), *((t, MAX_ELEMENTS) for t in (*terms, output))]:
        while math.prod(map(extents.get, labels)) > bound:
            label = max(rng.choice(labels), rng.choice(labels), key=extents.get)
            extents[label] = extents[label] // 3 + 1 if extents[label] > 2 else 1
    if extents and rng.random() < 0.005:
        extents[rng.choice(list(extents))] = 0
    return extents


def random_dtypes(rng, count):
    draw = rng.random()
    if draw < 0.1:
        return rng.choices(NUMPY_DTYPES, k=count)
    return [rng.choice(COMMON_DTYPES if draw < 0.75 else ALL_DTYPES)] * count


def random_keywords(rng, iterations):
    keywords = {}
    if iterations <= 100_000 and rng.random() < 0.1:
        keywords["gopt_level"] = rng.randrange(2)
    if rng.random() < 0.15:
        keywords["order"] = rng.choice("CFA")
    if rng.random() < 0.05:
        keywords["precision"] = "highest"
    if rng.random() < 0.05:
        keywords["optimize"] = False
    return keywords


def random_problem(seed, index):
    rng = random.Random(seed << 40 | index)
    terms, output = random_terms(rng)
    extents = random_extents(rng, terms, output)
    shapes = [tuple(map(extents.get, term)) for term in terms]
    if len(terms) > 1 and terms[0] and rng.random() < 0.08:
        broadcast = rng.choice(terms[0])
        if any(broadcast in term for term in terms[1:]):
            shapes[0] = tuple(1 if x == broadcast else extents[x] for x in terms[0])

    equation = ",".join(map("".join, terms)) + "->" + "".join(output)
    if output and all(term.count(output[0]) < 2 for term in terms) and rng.random() < 0.05:
        equation = equation.replace(output[0], "...")

    dtypes = random_dtypes(rng, len(terms))
    operands = [random_layout(rng, *operand) for operand in zip(dtypes, shapes, strict=True)]
    out = None
    if rng.random() < 0.12:
        shape = tuple(map(extents.get, output))
        out = random_layout(rng, np.result_type(*dtypes).name, shape, writable=True)
    iterations = math.prod(extents.values())
    return Problem(equation, operands, random_keywords(rng, iterations), out, iterations)
