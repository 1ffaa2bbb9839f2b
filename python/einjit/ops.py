"""The ops from which subgraphs are built. Each is an immutable value that holds parameters."""

import dataclasses as _dataclasses
import operator as _operator
import typing as _t
from collections import abc as _abc

from einjit import _arguments, _core

__all__ = [
    "AddAxis",
    "BatchedMatrixMul",
    "Broadcast",
    "Concat",
    "Diagonal",
    "Dimshuffle",
    "Einsum",
    "Elemwise",
    "GetVarShape",
    "Iota",
    "MatrixMul",
    "Reduce",
    "RemoveAxis",
    "Reshape",
    "SetSubtensor",
    "StopGradient",
    "Subtensor",
    "TypeCvt",
]

_SLICE_ITEM_LENGTH = 5
_CLASSES: dict[str, type["_Op"]] = {}

# Operators, and the names that MegEngine and NumPy use.
_MODE_SPELLINGS = {
    "+": "add",
    "additive": "add",
    "-": "sub",
    "*": "mul",
    "/": "div",
    "true_div": "div",
    "//": "floor_div",
    "%": "mod",
    "**": "pow",
    "<": "lt",
    "<=": "le",
    "leq": "le",
    "==": "eq",
    "!=": "ne",
    "neq": "ne",
    ">=": "ge",
    ">": "gt",
    "&": "and",
    "|": "or",
    "^": "xor",
    "~": "not",
    "negate": "neg",
    "maximum": "max",
    "minimum": "min",
    "fuse_mul_add3": "fma3",
    "fuse_mul_add4": "fma4",
}


def _integers(values: _t.Any) -> tuple[int, ...]:
    if not isinstance(values, _abc.Iterable):
        values = [values]
    return tuple(map(_operator.index, values))


class _Op:
    def __init_subclass__(cls) -> None:
        _CLASSES[cls.__name__.lstrip("_")] = cls

    def __post_init__(self) -> None:
        vars(self).update(self._normalized())
        self._native()  # A bad parameter raises on the line that wrote it.

    def _normalized(self) -> dict[str, _t.Any]:
        """The parameters whose stored form differs from what may be passed."""
        return {}

    def _attributes(self) -> dict[str, _t.Any]:
        return vars(self)

    @classmethod
    def _from_attributes(cls, attributes: dict[str, _t.Any]) -> "_Op":
        return cls(**attributes)

    def _native(self) -> _core.Op:
        return _core.Op(type(self).__name__.lstrip("_"), self._attributes())


def _from_native(op: _core.Op) -> _Op:
    if op.name == "CustomGrad":
        return _CustomGrad(op)
    return _CLASSES[op.name]._from_attributes(op.attributes())


@_dataclasses.dataclass(frozen=True)
class GetVarShape(_Op):
    """The shape as an int64 vector, of one element when `axis` is given."""

    axis: int | None = None


@_dataclasses.dataclass(frozen=True)
class Reduce(_Op):
    """Reduces `axis` to extent 1, or, with no axis, to the shape given as a second input.

    `mode` is sum, sum_sqr, product, mean, max or min. The result has NumPy's dtype, unless
    `keep_dtype` is set: then integers wrap, and a sum of bools is their "or".
    """

    mode: str = "sum"
    axis: int | None = None
    keep_dtype: bool = False

    def _normalized(self) -> dict[str, _t.Any]:
        return {"mode": str(self.mode).lower()}


@_dataclasses.dataclass(frozen=True)
class _AxisList(_Op):
    axis: _abc.Sequence[int]

    def _normalized(self) -> dict[str, _t.Any]:
        return {"axis": _integers(self.axis)}


class RemoveAxis(_AxisList):
    """Removes axes of extent 1, one after the other in the order given."""


class AddAxis(_AxisList):
    """Adds axes of extent 1, one after the other in the order given."""


@_dataclasses.dataclass(frozen=True)
class Dimshuffle(_Op):
    """Permutes axes. In `pattern`, -1 (or "x") inserts a new one."""

    pattern: _abc.Sequence[int]

    def _normalized(self) -> dict[str, _t.Any]:
        return {"pattern": _integers(-1 if str(axis) == "x" else axis for axis in self.pattern)}


@_dataclasses.dataclass(frozen=True)
class Reshape(_Op):
    """Reshapes to the second input, of which one extent may be -1."""


@_dataclasses.dataclass(frozen=True)
class Broadcast(_Op):
    """Broadcasts to the shape given as the second input."""


@_dataclasses.dataclass(frozen=True)
class Concat(_Op):
    """Joins tensors or shape vectors along `axis`."""

    axis: int = 0
    comp_node: _t.Any = _dataclasses.field(default=None, compare=False, repr=False)

    def _attributes(self) -> dict[str, _t.Any]:
        _arguments.check_device(self.comp_node)
        return {"axis": self.axis}


@_dataclasses.dataclass(frozen=True)
class _Slicing(_Op):
    items: _abc.Sequence[tuple[int, bool, bool, bool, bool]]

    def _normalized(self) -> dict[str, _t.Any]:
        items = [_integers(item) for item in self.items]
        if any(len(item) != _SLICE_ITEM_LENGTH for item in items):
            raise ValueError(
                f"each item of {type(self).__name__} is (axis, has_begin, has_end, has_step, "
                f"has_index), but the items are {self.items!r}"
            )
        return {"items": tuple((axis, *map(bool, flags)) for axis, *flags in items)}

    def _attributes(self) -> dict[str, _t.Any]:
        return {"items": [int(field) for item in self.items for field in item]}

    @classmethod
    def _from_attributes(cls, attributes: dict[str, _t.Any]) -> _Op:
        fields = attributes["items"]
        starts = range(0, len(fields), _SLICE_ITEM_LENGTH)
        return cls([fields[start : start + _SLICE_ITEM_LENGTH] for start in starts])


class Subtensor(_Slicing):
    """Slices by items of (axis, has_begin, has_end, has_step, has_index). Values are inputs."""


class SetSubtensor(_Slicing):
    """A copy of the first input with the second in a slice; the items' values follow as inputs."""


@_dataclasses.dataclass(frozen=True)
class Diagonal(_Op):
    """The diagonal over `axes`, as the first axis. With `strict`, unequal extents raise."""

    axes: _abc.Sequence[int]
    offset: int = 0
    strict: bool = False

    def _normalized(self) -> dict[str, _t.Any]:
        return {"axes": _integers(self.axes)}


@_dataclasses.dataclass(frozen=True)
class _Product(_Op):
    transposeA: bool = False
    transposeB: bool = False

    def _attributes(self) -> dict[str, _t.Any]:
        return {"transpose_a": bool(self.transposeA), "transpose_b": bool(self.transposeB)}

    @classmethod
    def _from_attributes(cls, attributes: dict[str, _t.Any]) -> _Op:
        return cls(attributes["transpose_a"], attributes["transpose_b"])


class MatrixMul(_Product):
    """The product of two matrices."""


class BatchedMatrixMul(_Product):
    """The product of two stacks of matrices, each of rank 3. It never broadcasts."""


@_dataclasses.dataclass(frozen=True)
class Einsum(_Op):
    """An einsum of the inputs."""

    equation: str


@_dataclasses.dataclass(frozen=True)
class Elemwise(_Op):
    """Pointwise maths with NumPy's broadcasting and promotion. `mode` is a name or an operator."""

    mode: str

    def _normalized(self) -> dict[str, _t.Any]:
        mode = str(self.mode).lower()
        return {"mode": _MODE_SPELLINGS.get(mode, mode)}


@_dataclasses.dataclass(frozen=True)
class TypeCvt(_Op):
    """A cast, as NumPy's `astype`."""

    dtype: _t.Any

    def _normalized(self) -> dict[str, _t.Any]:
        return {"dtype": _arguments.dtype_name(self.dtype)}


@_dataclasses.dataclass(frozen=True)
class Iota(_Op):
    """The indices along `axis` of the shape given as input."""

    axis: int = 0
    dtype: _t.Any = "int64"

    def _normalized(self) -> dict[str, _t.Any]:
        return {"dtype": _arguments.dtype_name(self.dtype)}


@_dataclasses.dataclass(frozen=True)
class StopGradient(_Op):
    """The identity, through which no gradient flows."""


@_dataclasses.dataclass(frozen=True)
class _Input(_Op):
    cast: str | None = None
    ndim: int | None = None


@_dataclasses.dataclass(frozen=True, eq=False)
class _Constant(_Op):
    value: _t.Any
    dtype: str

    def _native(self) -> _core.Op:
        return _core.Op.constant(self.value, self.dtype)


@_dataclasses.dataclass(frozen=True, eq=False)
class _CustomGrad(_Op):
    """The identity on its first input, which has a gradient of its own."""

    _op: _core.Op = _dataclasses.field(repr=False)

    def _native(self) -> _core.Op:
        return self._op
