"""Rules for einsum and the products that are special cases of it."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from einjit import _core, ops
from einjit._spelling import equation_of, operand_places, spell
from einjit._trace import dtypes
from einjit._trace.recorder import apply, cast, lifted, promoted
from einjit._trace.tracer import RULES, Tracer, implements, unsupported

# The labels of a product's core axes lie beyond those of its batch axes.
_ROW, _SUM, _COLUMN = range(64, 67)


def _contract(
    operands: Sequence[Tracer], terms: Iterable[Iterable[int]], output: Sequence[int]
) -> Any:
    return apply(ops.Einsum(spell(terms, output)), *promoted(*operands))


@implements(np.einsum)
def _einsum(
    *args: Any,
    dtype: Any = None,
    casting: str = "safe",
    precision: str = "default",
    order: Any = "K",
    optimize: Any = True,
    gopt_level: Any = None,
    memory_limit: int | None = None,
) -> Tracer:
    """The layout, the order and the level belong to the whole graph, so theirs are ignored."""
    if precision not in ("default", "highest"):
        raise ValueError(f"precision must be 'default' or 'highest', not {precision!r}")
    if memory_limit is not None:
        raise unsupported("einsum with memory_limit=")
    equation, operands = equation_of(args), lifted(*args[operand_places(args)])
    _core.label_extents(
        equation, [x.shape for x in operands]
    )  # Its errors quote the user's labels.
    terms, output = _core.bind_equation(equation, [x.ndim for x in operands])
    if len(terms) == 1 and dtype is None and output and set(terms[0]) == set(output):
        return _rearranged(operands[0], terms[0], output)
    name = dtypes.promote(x._dtype for x in operands) if dtype is None else dtypes.name_of(dtype)
    for x in operands:
        dtypes.check_cast(x._dtype, name, casting, "einsum")
    wide = precision == "highest" and dtypes.is_inexact(name)
    computed = dtypes.promote([name, "float64"]) if wide else name
    return cast(_contract([cast(cast(x, name), computed) for x in operands], terms, output), name)


def _rearranged(x: Tracer, term: list[int], output: list[int]) -> Any:
    """An einsum that sums nothing, for which NumPy gives a view."""
    if len(term) == len(output):
        return x.transpose([term.index(label) for label in output])
    equation = spell([term], output)
    return _contract([x], [term], output)._as_view(x, lambda base: np.einsum(equation, base))


def _check_extents(name: str, a: Tracer, axis_a: int, b: Tracer, axis_b: int) -> None:
    if a.shape[axis_a] != b.shape[axis_b]:
        raise ValueError(
            f"{name}: shapes {a.shape} and {b.shape} do not match: axis {axis_a % a.ndim} has "
            f"size {a.shape[axis_a]}, but axis {axis_b % b.ndim} has size {b.shape[axis_b]}"
        )


@implements(np.tensordot, np.linalg.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2, *, name: str = "tensordot") -> Any:
    x, y = lifted(a, b)
    left, right = axes if np.iterable(axes) else (tuple(range(-axes, 0)), tuple(range(axes)))
    left, right = normalize_axis_tuple(left, x.ndim), normalize_axis_tuple(right, y.ndim)
    if len(left) != len(right):
        raise ValueError(f"{name} pairs {len(left)} axes with {len(right)}")
    labels = list(range(x.ndim, x.ndim + y.ndim))
    for axis_x, axis_y in zip(left, right, strict=True):
        _check_extents(name, x, axis_x, y, axis_y)
        labels[axis_y] = axis_x
    output = [label for label in (*range(x.ndim), *labels) if label not in left]
    return _contract((x, y), (range(x.ndim), labels), output)


def _batched(name: str, a: Any, b: Any, x_core: Sequence[int], y_core: Sequence[int]) -> Any:
    """A product over broadcast batch axes."""
    x, y = lifted(a, b)
    x_batch, y_batch = x.ndim - len(x_core), y.ndim - len(y_core)
    if min(x_batch, y_batch) < 0:
        raise ValueError(f"{name}: operands of shapes {x.shape} and {y.shape} have too few axes")
    _check_extents(name, x, x_batch + x_core.index(_SUM), y, y_batch + y_core.index(_SUM))
    batch = len(np.broadcast_shapes(x.shape[:x_batch], y.shape[:y_batch]))
    terms = [*range(batch - x_batch, batch), *x_core], [*range(batch - y_batch, batch), *y_core]
    return _contract((x, y), terms, [*range(batch), *(n for n in (*x_core, *y_core) if n != _SUM)])


@implements(np.matmul, np.linalg.matmul)
def _matmul(a: Any, b: Any, *, dtype: Any = None) -> Any:
    x, y = (x if dtype is None else x.astype(dtype) for x in lifted(a, b))
    x_core, y_core = [_ROW] * (x.ndim > 1) + [_SUM], [_SUM] + [_COLUMN] * (y.ndim > 1)
    return _batched("matmul", x, y, x_core, y_core)


def _conjugate(x: Any) -> Any:
    return np.conjugate(x) if dtypes.is_complex(x._dtype) else x


@implements(np.vecdot, np.linalg.vecdot)
def _vecdot(a: Any, b: Any, *, axis: int = -1) -> Any:
    x, y = (RULES[np.moveaxis](x, axis, -1) for x in lifted(a, b))
    return _batched("vecdot", _conjugate(x), y, [_SUM], [_SUM])


@implements(np.dot)
def _dot(a: Any, b: Any) -> Any:
    x, y = lifted(a, b)
    if not x.ndim or not y.ndim:
        return x * y
    return _tensordot(x, y, (-1, max(y.ndim - 2, 0)), name="dot")


@implements(np.inner)
def _inner(a: Any, b: Any) -> Any:
    x, y = lifted(a, b)
    return _tensordot(x, y, (-1, -1), name="inner") if x.ndim and y.ndim else x * y


@implements(np.vdot)
def _vdot(a: Any, b: Any) -> Any:
    x, y = lifted(a, b)
    return _tensordot(_conjugate(x).ravel(), y.ravel(), 1, name="vdot")


@implements(np.outer, np.linalg.outer)
def _outer(a: Any, b: Any) -> Any:
    x, y = lifted(a, b)
    return x.ravel()[:, None] * y.ravel()


@implements(np.kron)
def _kron(a: Any, b: Any) -> Any:
    x, y = lifted(a, b)
    ndim = max(x.ndim, y.ndim)
    pairs = list(zip(*((1,) * (ndim - z.ndim) + z.shape for z in (x, y)), strict=True))
    left = x.reshape([n for outer, _ in pairs for n in (outer, 1)])
    right = y.reshape([n for _, inner in pairs for n in (1, inner)])
    return (left * right).reshape([outer * inner for outer, inner in pairs])


@implements(np.cross, np.linalg.cross)
def _cross(a: Any, b: Any, *, axis: int = -1) -> Any:
    x, y = (RULES[np.moveaxis](x, axis, -1) for x in lifted(a, b))
    if x.shape[-1] != 3 or y.shape[-1] != 3:
        raise unsupported("a cross product of vectors whose length is not 3")
    parts = [x[..., i] * y[..., j] - x[..., j] * y[..., i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return np.stack(parts, axis)


@implements(np.linalg.multi_dot)
def _multi_dot(arrays: Sequence[Any]) -> Any:
    result, *others = lifted(*arrays)
    for other in others:
        result = _dot(result, other)
    return result


if hasattr(np, "matvec"):
    RULES[np.matvec] = lambda a, b: _batched("matvec", a, b, [_ROW, _SUM], [_SUM])
    RULES[np.vecmat] = lambda a, b: _batched(
        "vecmat", _conjugate(lifted(a, b)[0]), b, [_SUM], [_SUM, _COLUMN]
    )
