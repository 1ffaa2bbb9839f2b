"""The value that stands for an array while a function is traced."""

import math
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, TypeVar

import numpy as np

from einjit._subgraph import Subgraph
from einjit._trace import dtypes, layouts
from einjit._trace.errors import refused, unsupported
from einjit._trace.memory import ReadOnly, Stored, moments
from einjit._trace.promoted import Local, Promoted, all_resolved, resolved

_Rule = TypeVar("_Rule", bound=Callable[..., Any])

# How each NumPy function is recorded.
RULES: dict[Any, Callable[..., Any]] = {}
# The functions whose rules see to `out` themselves.
TAKE_OUT: set[Any] = set()
# The type of what a traced mask selects, which sees to all that it takes part in.
SELECTED: set[type] = set()
_MAKE_IT_INSIDE = "make an array that you write to inside the function, with np.array or np.zeros"
# These would hand whatever says that it is an ndarray to compiled code.
_TOLD_THE_TRUTH = ("einjit.", "numpy.", "scipy.", "torch.", "copy.", "pickle.")


def implements(*functions: Any) -> Callable[[_Rule], _Rule]:
    def register(rule: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(functions, rule))
        return rule

    return register


def _placed(result: Any, since: int, function: Any, args: Any, keywords: dict[str, Any]) -> Any:
    """Notes that what has been made since that moment has the layout that this call gives it."""
    if type(result) is Tracer:
        result._own_if_new(since, function, args, keywords, None)
    elif type(result) is tuple or type(result) is list:
        for place, item in enumerate(result):
            if type(item) is Tracer:
                item._own_if_new(since, function, args, keywords, place)
    return result


def _resolved_call(args: Sequence[Any], keywords: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    return all_resolved(args), {name: all_resolved(value) for name, value in keywords.items()}


def recorded_call(function: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
    if function not in RULES:
        key = "emath" if function.__module__.endswith("math") else function.__name__
        raise unsupported(f"{function.__module__}.{function.__name__}", key)
    args, keywords = _resolved_call(args, keywords)
    out = None if function in TAKE_OUT else keywords.pop("out", None)
    since = next(moments)
    result = _deliver(RULES[function](*args, **keywords), out, function.__name__)
    return _placed(result, since, function, args, keywords)


def _defers_to(other: Any) -> bool:
    """Whether an ndarray's operator would leave the work to the other operand's reflected one."""
    kind = type(other)
    if hasattr(kind, "__array_ufunc__"):
        return kind.__array_ufunc__ is None
    return not hasattr(kind, "__array__") and getattr(other, "__array_priority__", 0) > 0


def _forward(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: "Tracer", *args: Any, **keywords: Any) -> Any:
        return function(self, *args, **keywords)

    return method


def _operators(ufunc: np.ufunc) -> tuple[Callable[..., Any], ...]:
    """An operator, its reflection and its in-place form."""

    def plain(self: "Tracer", other: Any, *, is_reflected: bool = False) -> Any:
        if type(other) not in (Tracer, float, int):
            other = resolved(other)
            if type(other) in SELECTED or _defers_to(other):
                return NotImplemented
        since, args = next(moments), (other, self) if is_reflected else (self, other)
        return _placed(RULES[np.ufunc](ufunc, "__call__", *args), since, ufunc, args, {})

    def reflected(self: "Tracer", other: Any) -> Any:
        return plain(self, other, is_reflected=True)

    def in_place(self: "Tracer", other: Any) -> Any:
        if self._is_scalar:
            return plain(self, other)
        if type(other) in SELECTED:
            return ufunc(self, other, out=self)
        if not _defers_to(other):
            result = plain(self, other)
            if ufunc.signature and result.shape != self._shape:  # Core axes do not broadcast.
                raise ValueError(f"a product of shape {result.shape} does not fit {self!r}")
            return self._store(result, ufunc.__name__)
        if hasattr(type(other), "__array_ufunc__"):
            raise TypeError(f"operand {type(other).__name__!r} does not support ufuncs")
        return NotImplemented

    return plain, reflected, in_place


def _missing(name: str) -> property:
    """An attribute that would change an array if it were set, so it must not be merely stored."""

    def refuse(_self: "Tracer", _value: Any) -> NoReturn:
        raise unsupported(f"assigning to an array's {name}")

    return property(fset=refuse)  # Reading it falls back on __getattr__.


def class_for_callers(value: Any) -> type:
    """What `isinstance` falls back on. To the traced code, it is what the plain function has."""
    if f"{sys._getframe(2).f_globals.get('__name__')}.".startswith(_TOLD_THE_TRUTH):
        return type(value)
    return value.dtype.type if value._is_scalar else np.ndarray  # type: ignore[no-any-return]


def order_name(order: Any, default: str) -> str:
    """One of C, F, A and K, from any spelling that NumPy takes."""
    np.empty(0).copy(order)
    return default if order is None else np.bytes_(order).decode().upper()


def _unpacked(values: tuple[Any, ...]) -> Any:
    return values[0] if len(values) == 1 else values


class Tracer(Stored):
    """NumPy's interface to an array whose contents are a value of a graph."""

    __hash__ = None  # type: ignore[assignment]
    device = "cpu"

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return class_for_callers(self)

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        np.empty(0).__array_namespace__(api_version=api_version)  # type: ignore[arg-type]
        return RULES[np.ndarray.__array_namespace__]()

    def to_device(self, device: Any, /, *, stream: Any = None) -> "Tracer":
        np.empty(0, device=device)  # Refuses all but the CPU.
        return self

    def _as_view(self, base: "Tracer", take: Callable[[Any], Any]) -> "Tracer":
        """These contents as the read-only view `take(base)`. It works on arrays too."""
        view = self.copy()
        view._is_scalar = base._is_scalar and not self._shape
        if not view._is_scalar:
            view._view_of(base, ReadOnly(take))
        return view

    def _store(self, result: "Tracer", action: str, casting: str = "same_kind") -> "Tracer":
        """Makes this the `out` of an operation."""
        dtypes.check_cast(result._dtype, self._dtype, casting, action)
        shape = self._shape
        if result._shape != shape and np.broadcast_shapes(result._shape, shape) != shape:
            raise ValueError(f"{action}: a result of shape {result.shape} does not fit {self!r}")
        self[...] = result
        return self

    def _call_subgraph(self, subgraph: Subgraph, args: Sequence[Any]) -> list["Tracer"]:
        results: list[Tracer] = RULES[Subgraph](subgraph, args)
        return results

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **keywords: Any) -> Any:
        if not SELECTED.isdisjoint(map(type, (*args, *keywords.get("out", ())))):
            return NotImplemented
        args, keywords = _resolved_call(args, keywords)
        if method == "at":
            return RULES[np.ufunc.at](ufunc, *args)
        since = next(moments)
        result = RULES[np.ufunc](ufunc, method, *args, **keywords)
        return _placed(result, since, getattr(ufunc, method), args, keywords)

    def __array_function__(
        self, function: Any, types: Any, args: Sequence[Any], keywords: dict[str, Any]
    ) -> Any:
        if not SELECTED.isdisjoint(types):
            return NotImplemented
        return recorded_call(function, args, keywords)

    def _refuse(self, action: str, advice: str) -> NoReturn:
        raise refused(f"{action} needs the contents of {self!r}, which are not known; {advice}")

    def __bool__(self) -> NoReturn:
        self._refuse(
            "branching on a traced value (if, while, and, or, bool)",
            "choose with np.where, or pass the condition as a Python argument",
        )

    def _to_number(self, *_args: Any) -> NoReturn:
        self._refuse(
            "converting a traced value to a Python number (float, item, tolist, an index, math.*)",
            f"use NumPy's functions on it, or return it and convert it outside; {_MAKE_IT_INSIDE}"
            + ("; for a slice from it, index with i + np.arange(n)" * ("int" in self._dtype)),
        )

    __float__ = __int__ = __index__ = __complex__ = item = tolist = _to_number

    def __array__(self, *_args: Any, **_keywords: Any) -> NoReturn:
        advice = f"use it as it is, cast it with .astype, and {_MAKE_IT_INSIDE}"
        if "int" in self._dtype:
            advice += (
                ". To look up in a table, pass it as an argument, or write np.array(table)[ids]"
            )
        self._refuse(
            "converting a traced value to a NumPy array (in a library, by indexing a captured "
            "array with it, or by assigning it into one)",
            advice,
        )

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and callable(getattr(np.ndarray, name, None)):

            def refuse(*_args: Any, **_keywords: Any) -> NoReturn:
                raise unsupported(
                    f"the array method {name}", "ndarray." * (name == "resize") + name
                )

            return refuse
        if not name.startswith("_") and hasattr(np.ndarray, name):
            raise AttributeError(*unsupported(f"an array's {name}", name).args)
        raise AttributeError(f"a traced value has no attribute {name!r}; it offers NumPy's API")

    def __repr__(self) -> str:
        return f"<traced {self._dtype}{list(self._shape)}>"

    def __round__(self, ndigits: int | None = None) -> Any:
        return self._to_number() if ndigits is None else np.round(self, ndigits)

    def __format__(self, _specification: str) -> str:
        return repr(self)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @shape.setter
    def shape(self, _shape: Any) -> NoReturn:
        raise refused("einjit cannot trace assigning to an array's shape; write a = a.reshape(...)")

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtypes.numpy_dtype(self._dtype)

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("len() of a 0-d traced value")
        return self._shape[0]

    def __iter__(self) -> Iterator["Tracer"]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Any) -> "Tracer":
        result: Tracer = RULES[operator.getitem](self, key)
        return result

    def __setitem__(self, key: Any, contents: Any) -> None:
        RULES[operator.setitem](self, key, contents)

    def copy(self, order: Any = "C") -> "Tracer":
        copy = Tracer(self._recorder, self._value, self._dtype, self._shape)
        copy._is_scalar = self._is_scalar
        if order != "C" and order_name(order, "C") != "C":
            copy._own_if_new(-1, np.ndarray.copy, (self, order), {}, None)
        return copy

    def __copy__(self) -> "Tracer":
        return self.copy("K")

    def __deepcopy__(self, _memo: Any) -> "Tracer":
        return self.copy("K")

    def fill(self, value: Any) -> None:
        if np.ndim(value):
            raise ValueError(f"fill takes one value, not an array of shape {np.shape(value)}")
        if not self._is_scalar:
            self[...] = value

    def astype(
        self,
        dtype: Any,
        order: Any = "K",
        casting: str = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> Any:
        name, order = dtypes.name_of(dtype), order_name(order, "K")
        dtypes.check_cast(self._dtype, name, casting, "astype")
        if not copy and name == self._dtype and self._has_order(order):
            return self
        result = RULES[np.astype](self, dtype)
        result._own_if_new(-1, np.ndarray.copy, (self, order), {}, None)
        return result

    def _has_order(self, order: str) -> bool:
        orders = order.replace("A", "CF")
        return order == "K" or any(map(layouts.footprint_of(self).is_contiguous, orders))

    def reshape(self, *shape: Any, order: Any = "C", copy: bool | None = None) -> Any:
        if not shape:
            raise TypeError("reshape() needs a shape")
        keywords = {"order": order} if copy is None else {"order": order, "copy": copy}
        return recorded_call(np.reshape, (self, _unpacked(shape)), keywords)

    def transpose(self, *axes: Any) -> Any:
        return RULES[np.transpose](self, _unpacked(axes) if axes else None)

    def view(self, *args: Any, **keywords: Any) -> Any:
        return RULES[np.ndarray.view](self, *args, **keywords)

    def flatten(self, order: Any = "C") -> Any:
        return RULES[np.ravel](self, order).copy()

    def clip(self, min: Any = None, max: Any = None, out: Any = None, **keywords: Any) -> Any:
        return recorded_call(np.clip, (self, min, max), {**keywords, "out": out})

    def choose(self, *choices: Any, **keywords: Any) -> Any:
        return np.choose(self, _unpacked(choices), **keywords)

    def compress(self, condition: Any, *args: Any, **keywords: Any) -> Any:
        return np.compress(condition, self, *args, **keywords)

    def put(self, indices: Any, values: Any, mode: Any = "raise") -> None:
        RULES[np.put](self, indices, values, mode)

    def sort(self, axis: Any = -1, *args: Any, **keywords: Any) -> None:
        self[...] = np.sort(self, operator.index(axis), *args, **keywords)

    def partition(self, kth: Any, axis: Any = -1, *args: Any, **keywords: Any) -> None:
        self[...] = np.partition(self, kth, operator.index(axis), *args, **keywords)

    def __pow__(self, other: Any) -> Any:
        """NumPy's operator squares an array with np.square, which gives bools another dtype."""
        is_square = type(other) is int and other == 2 and not self._is_scalar
        return np.square(self) if is_square and self._dtype == "bool" else self._power(other)

    def conjugate(self, out: Any = None, /) -> Any:
        """The method, unlike the ufunc, gives a real array itself."""
        if dtypes.is_complex(self._dtype):
            return np.conjugate(self, out)
        out = target_of(out, "conjugate")
        return self if out is None else out._store(self, "conjugate")

    conj = conjugate
    T = property(np.transpose)
    mT = property(np.matrix_transpose)
    real = property(np.real, lambda self, value: self.real.__setitem__(..., value))
    imag = property(np.imag, lambda self, value: self.imag.__setitem__(..., value))
    flat = property(
        lambda self: RULES[np.flatiter](self),
        lambda self, value: self.flat.__setitem__(slice(None), value),
    )
    strides = _missing("strides")

    sum, prod, mean = _forward(np.sum), _forward(np.prod), _forward(np.mean)
    max, min = _forward(np.max), _forward(np.min)
    argmax, argmin = _forward(np.argmax), _forward(np.argmin)
    cumsum, cumprod = _forward(np.cumsum), _forward(np.cumprod)
    argsort, argpartition = _forward(np.argsort), _forward(np.argpartition)
    searchsorted = _forward(np.searchsorted)
    var, std = _forward(np.var), _forward(np.std)
    any, all = _forward(np.any), _forward(np.all)
    dot, trace, diagonal = _forward(np.dot), _forward(np.trace), _forward(np.diagonal)
    swapaxes, squeeze, ravel = _forward(np.swapaxes), _forward(np.squeeze), _forward(np.ravel)
    repeat, round, take = _forward(np.repeat), _forward(np.round), _forward(np.take)

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    _power, __rpow__, __ipow__ = _operators(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _operators(np.matmul)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(np.right_shift)
    __divmod__, __rdivmod__ = _operators(np.divmod)[:2]
    __lt__, __gt__ = _operators(np.less)[:2]
    __le__, __ge__ = _operators(np.less_equal)[:2]
    __eq__, __ne__ = _operators(np.equal)[0], _operators(np.not_equal)[0]
    __neg__, __pos__ = _forward(np.negative), _forward(np.positive)
    __abs__, __invert__ = _forward(np.absolute), _forward(np.invert)


def target_of(out: Any, action: str) -> Any:
    """The tracer that a result is written to, or None."""
    if type(out) is Local:
        return RULES[Local](out)
    if out is None or type(out) in (Tracer, Promoted):
        return resolved(out)
    raise refused(
        f"{action} cannot write a traced value into a NumPy array from outside the trace; write "
        f"`a = a + b` for `a += b`, pass the array as an argument, or {_MAKE_IT_INSIDE}"
    )


def _deliver(result: Any, out: Any, action: str) -> Any:
    out = target_of(out, action)
    return result if out is None else out._store(result, action)
