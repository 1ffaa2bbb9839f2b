"""Operands in every layout, random equations, and the reference that einsum is held to."""

import numpy as np

LAYOUTS = ("C", "F", "permuted", "reversed", "strided", "broadcast", "byteswapped", "unaligned")
AWKWARD_EXTENTS = (1, 2, 3, 5, 7, 9, 13, 17, 31, 33, 49, 65, 97)


def random_values(rng, shape, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.4)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    values = rng.uniform(-1, 1, shape)
    if dtype.kind == "c":
        values = values + 1j * rng.uniform(-1, 1, shape)
    return np.asarray(values).astype(dtype)


def in_layout(values, layout, rng=None):
    """The same values laid out otherwise, but for "broadcast", which repeats the first row."""
    if layout == "byteswapped":
        return values.astype(values.dtype.newbyteorder())
    if layout == "unaligned":
        array = np.zeros(values.shape, [("pad", "u1"), ("value", values.dtype)])["value"]
    elif layout == "C" or values.ndim == 0:
        return values.copy()
    elif layout == "F":
        return values.copy("F")
    elif layout == "broadcast":
        return np.broadcast_to(values[:1], values.shape)
    elif layout == "reversed":
        array = np.flip(np.zeros_like(values))
    elif layout == "strided":
        array = np.zeros([*values.shape[:-1], 2 * values.shape[-1]], values.dtype)[..., ::2]
    else:
        order = rng.permutation(values.ndim)
        array = np.zeros(np.take(values.shape, order), values.dtype).transpose(np.argsort(order))
    array[...] = values
    return array


def random_problem(rng, extents=AWKWARD_EXTENTS, most_points=200_000):
    """An equation with diagonals, scalars and broadcasting now and then, and its shapes."""
    labels = rng.permutation(list("abcdeFG"))[: rng.integers(1, 7)]
    sizes, points = {}, 1
    for label in labels:
        sizes[label] = int(rng.choice([n for n in extents if n * points <= most_points]))
        points *= max(sizes[label], 1)
    terms, shapes = [], []
    for _ in range(rng.choice([1, 2, 2, 2, 3, 3, 4, 5])):
        term = list(rng.permutation(labels)[: rng.integers(0, 5)])
        if term and sizes[term[0]] < 10 and rng.random() < 0.2:
            term.insert(rng.integers(len(term) + 1), term[0])
        own = {label: 1 if rng.random() < 0.08 else sizes[label] for label in term}
        terms.append("".join(term))
        shapes.append(tuple(own[label] for label in term))
    output = [label for label in labels if label in "".join(terms) and rng.random() < 0.5]
    arrow = "" if rng.random() < 0.1 else "->" + "".join(output)
    return ",".join(terms) + arrow, shapes


def random_operands(rng, shapes, dtype):
    return [in_layout(random_values(rng, x, dtype), rng.choice(LAYOUTS), rng) for x in shapes]


def assert_right(result, equation, operands, dtype=None):
    """Exact types must be equal, and others within a few roundings of the terms' magnitudes."""
    dtype = np.dtype(dtype or result.dtype)
    cast = [np.asarray(x).astype(dtype) for x in operands]
    if dtype.kind in "biu":
        expected = np.einsum(equation, *cast).astype(result.dtype)
        np.testing.assert_array_equal(result, expected, equation, strict=True)
        return
    wide = [x.astype(np.clongdouble if dtype.kind == "c" else np.longdouble) for x in cast]
    expected = np.einsum(equation, *wide)
    magnitude = np.einsum(equation, *map(abs, wide))
    if dtype.itemsize == 2:
        rounding, floor = (2**-10, 2**-24) if dtype == np.float16 else (2**-7, 0)
        allowed = 16 * 2**-23 * magnitude + rounding * abs(expected) + floor
    else:
        allowed = 16 * np.finfo(dtype).eps * magnitude
    assert result.shape == expected.shape, equation
    error = abs(np.asarray(result).astype(np.clongdouble) - expected)
    assert np.all(error <= allowed), (equation, [x.shape for x in cast], np.max(error))


def memory_order(array):
    return [s for s, n in zip(array.strides, array.shape, strict=True) if n > 1 and array.size]
