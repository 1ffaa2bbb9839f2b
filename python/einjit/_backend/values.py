"""What lowerings compute with: the values of a graph that is being built."""

import contextlib
import functools
import math
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch

from einjit import _core, ops
from einjit._torch.programs import DTYPES, name_of
from einjit._torch_private import FloorDiv, free_unbacked_symbols, statically_known_true

# Comparing a SymInt adds a guard, and `int` of one ties the compiled code to that size.
Extent: TypeAlias = "int | torch.SymInt | Value"
SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
_SYMBOLIC_DTYPES = dict(zip(SYMBOLIC, (torch.int64, torch.float64, torch.bool), strict=True))
_VIEWS = {ops.Reshape, ops.Broadcast, ops.Dimshuffle, ops.AddAxis, ops.RemoveAxis, ops.Subtensor}


class Unsupported(Exception):
    """An operator cannot be lowered with these arguments. The message says why."""


def opmath(dtype: torch.dtype) -> torch.dtype:
    """The dtype in which PyTorch computes results of this one."""
    return torch.float32 if dtype in (torch.float16, torch.bfloat16) else dtype


def is_known(extent: Any, value: Any) -> bool:
    """Whether the two are equal at every size. It adds no guard."""
    return not isinstance(extent, Value) and bool(statically_known_true(extent == value))


def check_not_empty(extent: Any) -> None:
    """For an axis whose maximum is taken. A size that depends on data has no guard against 0."""
    is_unguarded = isinstance(extent, torch.SymInt) and free_unbacked_symbols(extent)
    if is_unguarded and not statically_known_true(extent > 0):
        raise Unsupported("its axis may be empty")


def lowest(dtype: torch.dtype) -> Any:
    if dtype == torch.bool:
        return False
    return -math.inf if dtype.is_floating_point else torch.iinfo(dtype).min


def highest(dtype: torch.dtype) -> Any:
    if dtype == torch.bool:
        return True
    return math.inf if dtype.is_floating_point else torch.iinfo(dtype).max


def check_fits(number: Any, dtype: torch.dtype) -> None:
    """Where eager checks this, it is left to raise its error."""
    if type(number) not in (int, float) or dtype == torch.bool:
        return
    if dtype.is_floating_point or dtype.is_complex:
        fits = not torch.finfo(dtype).max < abs(number) < math.inf
    else:
        limits = torch.iinfo(dtype)
        fits = (limits.min or -limits.max) <= number <= limits.max
    if not fits:
        raise Unsupported(f"{number} does not fit {dtype}")


@functools.lru_cache(maxsize=4096)
def _native(kind: Callable[..., ops._Op], *parameters: Any) -> _core.Op:
    return kind(*parameters)._native()


def _binary(mode: str, *, reflected: bool = False) -> Callable[["Value", Any], "Value"]:
    def method(self: "Value", other: Any) -> "Value":
        return self.g.pointwise(mode, *((other, self) if reflected else (self, other)))

    return method


class Value:
    """A tensor. Its operators broadcast, and a number beside it takes its dtype.

    `==` and `!=` are `eq` and `ne`. A `dim` may be negative.
    """

    def __init__(self, g: "Emitter", index: int, example: torch.Tensor | None = None) -> None:
        self.g = g
        self.index = index
        self.example = example  # PyTorch's fake tensor, if this is an ATen operator's result.
        info: Any = g.builder.info(index)
        self._info = info
        self.dtype: torch.dtype = DTYPES[self._info.dtype]
        self.ndim = len(self._info.shape)

    @functools.cached_property
    def shape(self) -> tuple[Any, ...]:
        """Each `Extent`. One that is symbolic is a SymInt if there is an example."""
        if self.example is not None:
            return tuple(self.example.shape)
        known = enumerate(self._info.shape)
        return tuple(self._extent(dim) if n is None else n for dim, n in known)

    def _extent(self, dim: int) -> "Value":
        return self.g.emit(ops.GetVarShape, (dim,), self).squeeze([0])

    def described_by(self, example: torch.Tensor) -> "Value":
        """The value as an operator's result, in that result's dtype."""
        ours, theirs = self._info.shape, example.shape
        pairs = zip(ours, theirs, strict=False)
        if len(ours) != len(theirs) or any(type(n) is type(m) is int and n != m for n, m in pairs):
            raise Unsupported(f"it would have the shape {ours} in place of {tuple(theirs)}")
        return Value(self.g, self.to(example.dtype).index, example)

    def to(self, dtype: torch.dtype) -> "Value":
        return self if dtype == self.dtype else self.g.emit(ops.TypeCvt, (name_of(dtype),), self)

    def rounded(self) -> "Value":
        """As eager holds it. A bfloat16 value may have more digits, but dot products need none."""
        if self.dtype != torch.bfloat16 or self.index in self.g.exact:
            return self
        cast = self.g.emit(ops.TypeCvt, ("bfloat16",), self)
        return Value(self.g, cast.index, self.example)

    def as_factor(self, dtype: torch.dtype) -> "Value":
        """Widened, as a product takes it within an operator on tensors of `dtype`."""
        return (self.to(dtype).rounded() if dtype == torch.bfloat16 else self).widened()

    def widened(self) -> "Value":
        return self.to(opmath(self.dtype))

    def reshape(self, shape: Sequence[Extent]) -> "Value":
        return self.g.emit(ops.Reshape, (), self, self.g.extents(shape))

    def expand(self, shape: Sequence[Extent]) -> "Value":
        return self.g.emit(ops.Broadcast, (), self, self.g.extents(shape))

    def permute(self, dims: Iterable[int]) -> "Value":
        pattern = tuple(dim % self.ndim for dim in dims)
        is_same = pattern == tuple(range(self.ndim))
        return self if is_same else self.g.emit(ops.Dimshuffle, (pattern,), self)

    def transpose(self, first: int, second: int) -> "Value":
        dims = list(range(self.ndim))
        if dims:
            dims[first], dims[second] = dims[second], dims[first]
        return self.permute(dims)

    def unsqueeze(self, dims: Iterable[int]) -> "Value":
        """Adds axes that stand at `dims` in the result."""
        dims = list(dims)
        axes = tuple(sorted(dim % (self.ndim + len(dims)) for dim in dims))
        return self.g.emit(ops.AddAxis, (axes,), self) if axes else self

    def squeeze(self, dims: Iterable[int]) -> "Value":
        axes = tuple(sorted({dim % self.ndim for dim in dims}, reverse=True))
        return self.g.emit(ops.RemoveAxis, (axes,), self) if axes else self

    def slice(self, dim: int, start: Any = None, end: Any = None, step: Any = None) -> "Value":
        """As Python's slices."""
        items, bounds = self._slicing(dim, start, end, step)
        return self.g.emit(ops.Subtensor, (items,), self, *bounds)

    def with_slice(
        self, part: "Value", dim: int, start: Any = None, end: Any = None, step: Any = None
    ) -> "Value":
        items, bounds = self._slicing(dim, start, end, step)
        return self.g.emit(ops.SetSubtensor, (items,), self, part.to(self.dtype).rounded(), *bounds)

    def _slicing(self, dim: int, *bounds: Any) -> tuple[Any, list["Value"]]:
        item = (dim % self.ndim, *(bound is not None for bound in bounds), False)
        return (item,), [self.g.scalar(x, torch.int64) for x in bounds if x is not None]

    def reduce(self, mode: str, dims: Iterable[int], keepdim: bool = True) -> "Value":
        """`mode` is one of `ops.Reduce`'s. As in PyTorch, a 0-d tensor has a dim 0.

        A sum of bools is their "or".
        """
        if self.ndim == 0:
            return self.unsqueeze([0]).reduce(mode, [0], keepdim=False)
        axes = {dim % self.ndim for dim in dims}
        keeps_dtype = self.dtype == torch.bool and mode == "sum"
        if len(axes) == 1:
            result = self.g.emit(ops.Reduce, (mode, *axes, keeps_dtype), self)
        else:
            shape = [1 if dim in axes else n for dim, n in enumerate(self.shape)]
            result = self.g.emit(ops.Reduce, (mode, None, keeps_dtype), self, self.g.extents(shape))
        return result if keepdim else result.squeeze(axes)

    def any(self, dims: Iterable[int], keepdim: bool = True) -> "Value":
        return self.to(torch.bool).reduce("sum", dims, keepdim)

    def is_nan(self) -> "Value":
        return self.g.pointwise("ne", self, self)

    def __abs__(self) -> "Value":
        return self.g.pointwise("abs", self)

    def __neg__(self) -> "Value":
        return self.g.pointwise("neg", self)

    def __invert__(self) -> "Value":
        return self.g.pointwise("not", self)

    def __bool__(self) -> bool:
        raise Unsupported("a choice depends on a value that is known only at run time")

    __add__, __radd__ = _binary("add"), _binary("add", reflected=True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", reflected=True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", reflected=True)
    __truediv__, __rtruediv__ = _binary("div"), _binary("div", reflected=True)
    __floordiv__, __rfloordiv__ = _binary("floor_div"), _binary("floor_div", reflected=True)
    __mod__, __and__, __or__ = _binary("mod"), _binary("and"), _binary("or")
    __xor__, eq, ne = _binary("xor"), _binary("eq"), _binary("ne")
    __lt__, __le__, __gt__, __ge__ = _binary("lt"), _binary("le"), _binary("gt"), _binary("ge")


class Emitter:
    """Adds ops to one graph. It is the `g` of a lowering."""

    def __init__(self, name: str, number_input: Callable[[Any, torch.dtype], Value]) -> None:
        """`number_input` gives the input that holds a symbolic expression's value."""
        self.builder = _core.GraphBuilder(name, "float32")
        self.origin = ""
        self.result: Any = None  # The example of what the operator being lowered returns.
        self.used: Container[int] = ()  # Which of several results are read. Others may be None.
        self.number_input = number_input
        self.exact: set[int] = set()  # Values that have no more digits than their dtype.
        self._constants: dict[tuple[str, torch.dtype], Value] = {}

    def input(self, dtype: torch.dtype, shape: Sequence[Any], example: Any = None) -> Value:
        known = [n if type(n) is int else None for n in shape]
        index = self.builder.add_input(_core.ValueInfo(name_of(dtype), known))
        self.exact.add(index)
        return Value(self, index, example)

    def apply(self, op: ops._Op, *arguments: Value) -> Value:
        return self._add(op._native(), arguments)

    def emit(self, kind: Any, parameters: tuple[Any, ...], *arguments: Value) -> Value:
        """`apply(kind(*parameters), ...)`, which makes each op once."""
        result = self._add(_native(kind, *parameters), arguments)
        if kind is ops.TypeCvt or (kind in _VIEWS and arguments[0].index in self.exact):
            self.exact.add(result.index)
        return result

    def _add(self, op: _core.Op, arguments: Sequence[Value]) -> Value:
        try:
            return Value(self, self.builder.add(op, [x.index for x in arguments], self.origin))
        except (ValueError, TypeError, IndexError) as error:
            raise Unsupported(str(error).splitlines()[0]) from error

    def constant(self, value: Any, dtype: torch.dtype) -> Value:
        """From a number or nested lists, cast as C does."""
        key = repr(value), dtype
        if key not in self._constants:
            self._constants[key] = self._add(_core.Op.constant(np.array(value), name_of(dtype)), ())
        return self._constants[key]

    def scalar(self, x: Any, dtype: torch.dtype) -> Value:
        """A `Value`, a number or a symbolic number, as a value of `dtype`."""
        if isinstance(x, Value):
            return x.to(dtype)
        if isinstance(x, SYMBOLIC):
            return self._expression(x.node.expr, _SYMBOLIC_DTYPES[type(x)]).to(dtype)
        return self.constant(x, dtype)

    def _expression(self, expr: Any, dtype: torch.dtype) -> Value:
        if expr.is_Integer:
            return self.constant(int(expr), dtype)
        if (expr.is_Add or expr.is_Mul) and all(term.is_integer for term in expr.args):
            join = functools.partial(self.pointwise, "add" if expr.is_Add else "mul")
            terms = [self._expression(term, torch.int64) for term in expr.args]
            return functools.reduce(join, terms)
        # As an input of its own, a size would hide from the planner how it follows from others.
        if isinstance(expr, FloorDiv) and expr.args[1].is_Integer and expr.args[0].is_integer:
            with contextlib.suppress(Unsupported):
                terms = [self._expression(term, torch.int64) for term in expr.args]
                return self.pointwise("floor_div", *terms)
        return self.number_input(expr, dtype)

    def extents(self, shape: Sequence[Extent]) -> Value:
        if all(type(n) is int for n in shape):
            return self.constant(list(shape), torch.int64)
        return self.concat([self.scalar(n, torch.int64) for n in shape], 0)

    def pointwise(self, mode: str, *arguments: Any) -> Value:
        """Numbers take the dtype of the first `Value`. Values promote as in NumPy."""
        dtype = next(x.dtype for x in arguments if isinstance(x, Value))
        values = [x if isinstance(x, Value) else self.scalar(x, dtype) for x in arguments]
        return self.emit(ops.Elemwise, (mode,), *values)

    def where(self, condition: Value, x: Any, y: Any) -> Value:
        """One of `x` and `y` is a `Value`, and gives the dtype."""
        dtype = (x if isinstance(x, Value) else y).dtype
        return self.pointwise("where", condition, self.scalar(x, dtype), self.scalar(y, dtype))

    def full(self, shape: Sequence[Extent], fill: Any, dtype: torch.dtype) -> Value:
        return self.scalar(fill, dtype).expand(shape)

    def iota(self, shape: Sequence[Extent], dim: int = 0) -> Value:
        return self.emit(ops.Iota, (dim,), self.extents(shape))

    def positions(self, extent: Extent, dim: int) -> Value:
        """0, 1, 2... along `dim`, which counts from the end, for broadcasting."""
        return self.iota([extent, *[1] * (-1 - dim)])

    def concat(self, parts: Sequence[Value], dim: int) -> Value:
        return self.emit(ops.Concat, (dim,), *(part.rounded() for part in parts))

    def einsum(self, equation: str, *operands: Value) -> Value:
        return self.emit(ops.Einsum, (equation,), *operands)
