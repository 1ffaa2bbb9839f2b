"""Rules for einsum and the products that are special cases of it."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from einjit import _core, ops
from einjit._spelling import equation_of, operand_places, spell
from einjit._trace import dtypes
from einjit._trace.errors import unsupported
from einjit._trace.recorder import apply, broadcast, cast, converted, lifted, promoted
from einjit._trace.rules import ufuncs
from einjit._trace.rules.rehearsal import follows, written
from einjit._trace.rules.shaping import shell
from einjit._trace.tracer import RULES, TAKE_OUT, Tracer, implements, target_of

# The labels of a product's core axes lie beyond those of its batch axes.
_ROW, _SUM, _COLUMN = range(64, 67)
_einsum_op = functools.lru_cache(maxsize=256)(ops.Einsum)


def _contract(
    operands: Sequence[Tracer], terms: Iterable[Iterable[int]], output: Sequence[int]
) -> Any:
    return apply(_einsum_op(spell(terms, output)), *promoted(*operands))


def _einsum_dtype(
    operands: Sequence[Tracer], out: Any, dtype: Any, casting: str, is_optimized: bool
) -> str:
    """`out` takes part in the promotion. With `optimize`, NumPy is laxer about it."""
    promoting = operands if out is None or is_optimized else [*operands, out]
    name = dtypes.promote(x._dtype for x in promoting) if dtype is None else dtypes.name_of(dtype)
    for x in promoting:
        dtypes.check_cast(x._dtype, name, casting, "einsum")
    if out is not None:
        lax = is_optimized and casting != "unsafe"
        dtypes.check_cast(name, out._dtype, "same_kind" if lax else casting, "einsum")
    return name


TAKE_OUT.add(np.einsum)


@implements(np.einsum)
def _einsum(
    *args: Any,
    out: Any = None,
    dtype: Any = None,
    casting: Any = "safe",
    precision: str = "default",
    order: Any = "K",
    optimize: Any = False,
    gopt_level: Any = None,
    memory_limit: int | None = None,
) -> Tracer:
    """The layout, the order and the level belong to the whole graph, so theirs are ignored."""
    if precision not in ("default", "highest"):
        raise ValueError(f"precision must be 'default' or 'highest', not {precision!r}")
    if memory_limit is not None:
        raise unsupported("einsum with memory_limit=")
    out = target_of(out, "einsum")
    np.empty(0).astype(float, order, casting)  # Refuses what is no order or no rule.
    equation, operands = equation_of(args), lifted(*args[operand_places(args)])
    _core.label_extents(equation, [x.shape for x in operands])  # Its errors quote these labels.
    terms, output = _core.bind_equation(equation, [x.ndim for x in operands])
    if len(terms) == 1 and out is None and set(terms[0]) == set(output):
        return _rearranged(operands[0], terms[0], output) if output else operands[0][()]
    name = _einsum_dtype(operands, out, dtype, casting, bool(optimize))
    wide = precision == "highest" and dtypes.is_inexact(name)
    computed = dtypes.promote([name, "float64"]) if wide else name
    result = cast(_contract([cast(cast(x, name), computed) for x in operands], terms, output), name)
    return result if out is None else written(out, _repeated(result, out), "einsum")


def _repeated(result: Tracer, out: Tracer) -> Tracer:
    """`result` with its axes of extent 1 repeated along those of `out`, if that makes it fit."""
    pairs = zip(result.shape, out.shape, strict=False)
    fits = result.ndim == out.ndim and all(given in (1, held) for given, held in pairs)
    return broadcast(result, out.shape) if fits else result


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


def _tensordot(a: Any, b: Any, axes: Any, name: str = "tensordot") -> Any:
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


follows(np.tensordot)(lambda a, b, axes=2: _tensordot(a, b, axes))
follows(np.linalg.tensordot)(lambda x1, x2, *, axes=2: _tensordot(x1, x2, axes))


def _batched(name: str, x: Tracer, y: Tracer, x_core: Sequence[int], y_core: Sequence[int]) -> Any:
    """A product over broadcast batch axes."""
    x_batch, y_batch = x.ndim - len(x_core), y.ndim - len(y_core)
    if min(x_batch, y_batch) < 0:
        raise ValueError(f"{name}: operands of shapes {x.shape} and {y.shape} have too few axes")
    _check_extents(name, x, x_batch + x_core.index(_SUM), y, y_batch + y_core.index(_SUM))
    batch = len(np.broadcast_shapes(x.shape[:x_batch], y.shape[:y_batch]))
    terms = [*range(batch - x_batch, batch), *x_core], [*range(batch - y_batch, batch), *y_core]
    return _contract((x, y), terms, [*range(batch), *(n for n in (*x_core, *y_core) if n != _SUM)])


def _conjugate(x: Any) -> Any:
    return np.conjugate(x) if dtypes.is_complex(x._dtype) else x


def _core_places(axes: Any, axis: Any, counts: Sequence[int]) -> list[Any]:
    """Where the core axes of each operand and of the result are, by a generalised ufunc's rules."""
    places = [range(-count, 0) for count in counts]
    if axis is not None:
        return [[axis] * count for count in counts]
    return places if axes is None else [*axes, *places[len(axes) :]]


def _generalised(name: str, has_rows: bool, has_columns: bool) -> Callable[..., Any]:
    def rule(
        args: Sequence[Any],
        loop: Sequence[str],
        axes: Any = None,
        axis: Any = None,
        keepdims: bool = False,
        out_shape: Sequence[int] | None = None,
    ) -> Any:
        x, y = converted(args, loop)
        is_matmul = has_rows and has_columns
        rows = [_ROW] * (has_rows and (x.ndim > 1 or not is_matmul))
        columns = [_COLUMN] * (has_columns and (y.ndim > 1 or not is_matmul))
        counts = len(rows) + 1, len(columns) + 1, len(rows) + len(columns) + keepdims
        x_places, y_places, places = _core_places(axes, axis, counts)
        if axes is not None or axis is not None:
            x = RULES[np.moveaxis](x, x_places, range(-counts[0], 0))
            y = RULES[np.moveaxis](y, y_places, range(-counts[1], 0))
        result = _batched(
            name, x if has_rows else _conjugate(x), y, [*rows, _SUM], [_SUM, *columns]
        )
        result = result[..., None] if keepdims else result
        if out_shape is not None:
            result = _batch_repeated(name, result, out_shape, places)
        if axes is not None or axis is not None:
            result = np.moveaxis(result, range(-counts[2], 0), places)
        return result

    return rule


def _batch_repeated(name: str, result: Tracer, out_shape: Sequence[int], places: Any) -> Tracer:
    """`out` may have more batch axes than the result, but its core axes must be the same."""
    core = normalize_axis_tuple(places, len(out_shape))
    shape = (
        *(n for axis, n in enumerate(out_shape) if axis not in core),
        *(out_shape[n] for n in core),
    )
    is_same_core = result.shape[result.ndim - len(core) :] == shape[len(shape) - len(core) :]
    if not is_same_core or np.broadcast_shapes(result.shape, shape) != shape:
        raise ValueError(f"{name}: out has shape {out_shape}, but the result {result.shape}")
    return broadcast(result, shape)


ufuncs.SPECIAL.update(
    (getattr(np, name), _generalised(name, *axes))
    for name, axes in {
        "matmul": (True, True),
        "matvec": (True, False),
        "vecmat": (False, True),
        "vecdot": (False, False),
    }.items()
    if hasattr(np, name)
)
RULES[np.linalg.matmul] = lambda x1, x2: np.matmul(x1, x2)
RULES[np.linalg.vecdot] = lambda x1, x2, *, axis=-1: ufuncs.call(np.vecdot, (x1, x2), axis=axis)


@follows(np.dot)
def _dot(a: Any, b: Any, out: Any = None) -> Any:
    x, y = lifted(a, b)
    if not x.ndim or not y.ndim:
        return x * y
    return _tensordot(x, y, (-1, max(y.ndim - 2, 0)), "dot")


@follows(np.inner)
def _inner(a: Any, b: Any) -> Any:
    x, y = lifted(a, b)
    return _tensordot(x, y, (-1, -1), "inner") if x.ndim and y.ndim else x * y


@follows(np.vdot)
def _vdot(a: Any, b: Any) -> Any:
    x, y = lifted(a, b)
    return _tensordot(_conjugate(x).ravel(), y.ravel(), 1, "vdot")


TAKE_OUT.add(np.outer)


@implements(np.outer)
def _outer(a: Any, b: Any, out: Any = None) -> Any:
    x, y = lifted(a, b)
    return np.multiply(x.ravel()[:, None], y.ravel(), out)


follows(np.linalg.outer)(lambda x1, x2: _outer(x1, x2))


@follows(np.kron)
def _kron(a: Any, b: Any) -> Any:
    x, y = lifted(a, b)
    ndim = max(x.ndim, y.ndim)
    pairs = list(zip(*((1,) * (ndim - z.ndim) + z.shape for z in (x, y)), strict=True))
    left = x.reshape([n for outer, _ in pairs for n in (outer, 1)])
    right = y.reshape([n for _, inner in pairs for n in (1, inner)])
    return (left * right).reshape([outer * inner for outer, inner in pairs])


@implements(np.cross)
def _cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    x, y = map(RULES[np.moveaxis], promoted(*lifted(a, b)), (axisa, axisb), (-1, -1))
    if {x.shape[-1], y.shape[-1]} - {2, 3}:
        raise ValueError(f"cross takes vectors of length 3, not {x.shape[-1]} and {y.shape[-1]}")
    if x.shape[-1] != 3 or y.shape[-1] != 3:
        raise unsupported("a cross product of vectors of length 2")
    parts = [x[..., i] * y[..., j] - x[..., j] * y[..., i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return np.stack(parts, axisc)


@implements(np.linalg.cross)
def _linalg_cross(x1: Any, x2: Any, *, axis: Any = -1) -> Any:
    if axis is None:  # NumPy refuses it before 2.5.
        np.linalg.cross(np.ones(3), np.ones(3), axis=None)  # type: ignore[call-overload]
    return _cross(x1, x2, axis=axis)


@follows(np.linalg.multi_dot)
def _multi_dot(arrays: Sequence[Any], *, out: Any = None) -> Any:
    return functools.reduce(_dot, lifted(*arrays))


@implements(np.linalg.matrix_power)
def _matrix_power(a: Any, n: Any) -> Any:
    np.linalg.matrix_power(shell(a.shape), n if not hasattr(n, "__index__") else 1)  # Its checks.
    if n == 0:
        return np.zeros_like(a) + np.eye(a.shape[-1], dtype=a.dtype)
    square, power = np.linalg.inv(a) if n < 0 else a, None
    for place, digit in enumerate(f"{abs(n):b}"[::-1]):
        square = square @ square if place else square
        if digit == "1":
            power = square if power is None else power @ square
    return power


RULES[np.einsum_path] = lambda *args, **keywords: np.einsum_path(
    *(shell(x.shape) if isinstance(x, Tracer) else x for x in args), **keywords
)
