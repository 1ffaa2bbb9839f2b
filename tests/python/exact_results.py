"""Arguments on which a traced function's result is a float, and must be just that float."""

import numpy as np


def _powers(dtype):
    limit = 2 ** (np.finfo(dtype).nmant + 1)
    found = [(n, k, n**k) for n in range(2, 3000) for k in range(53) if n**k <= limit]
    found += [(n**4, k / 4, n**k) for n in range(2, 64) for k in (1, 2, 3, 5) if n**k <= limit]
    return found + [(0.5**n, -k, 2 ** (n * k)) for n in range(1, 8) for k in range(16)]


def _triples(dtype):
    rng = np.random.default_rng(0)
    sides = rng.integers(1, 2 ** (np.finfo(dtype).nmant // 2), (2, 4000))
    m, n = np.maximum(sides >> rng.integers(10, size=4000), 1)
    return zip(m * m - n * n, 2 * m * n, m * m + n * n, strict=True)


def cases(dtype):
    """Each function with its arguments and results."""
    limits = np.finfo(dtype)
    exponents = range(limits.minexp - limits.nmant, limits.maxexp)
    roots = np.arange(-(2 ** (limits.nmant // 3)), 2 ** ((limits.nmant + 1) // 3))
    scales = 2.0 ** (roots % (limits.maxexp // 2) - limits.maxexp // 4)
    decades = range(int(np.log10(limits.tiny)), int(np.log10(limits.max)) + 1)
    rows = {
        np.log2: [(2.0**n, n) for n in exponents],
        np.exp2: [(n, 2.0**n) for n in exponents],
        np.log10: [(float(f"1e{n}"), n) for n in decades],
        np.cbrt: np.stack([roots**3 * scales**3, roots * scales], 1),
        np.power: _powers(dtype),
        np.hypot: list(_triples(dtype)),
    }
    return {function: np.array(table, dtype).T.copy() for function, table in rows.items()}
