"""The value that stands for an array while a function is traced."""

import dataclasses
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import numpy as np
from numpy.typing import NDArray

from einjit._subgraph import Subgraph
from einjit._trace import dtypes

if TYPE_CHECKING:
    from einjit._trace.recorder import Recorder

_Rule = TypeVar("_Rule", bound=Callable[..., Any])

# How each NumPy function is recorded.
RULES: dict[Any, Callable[..., Any]] = {}


def implements(*functions: Any) -> Callable[[_Rule], _Rule]:
    def register(rule: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(functions, rule))
        return rule

    return register


def unsupported(name: str) -> TypeError:
    return TypeError(
        f"einjit cannot trace {name}. Write it with supported NumPy functions, or compute it "
        "outside the traced function and pass the result as an argument"
    )


@dataclasses.dataclass
class View:
    """How a value that NumPy would give as a view follows its base, and writes through to it."""

    base: "Tracer"
    take: Callable[[Any], Any]  # Works on tracers and on arrays.
    put: Callable[["Tracer"], "Tracer"] | None  # The base with new contents here, if writable.
    writes_seen: int


def _forward(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: "Tracer", *args: Any, **keywords: Any) -> Any:
        return function(self, *args, **keywords)

    return method


def _operators(ufunc: np.ufunc) -> tuple[Callable[..., Any], ...]:
    """An operator, its reflection and its in-place form."""

    def plain(self: "Tracer", other: Any) -> Any:
        return RULES[np.ufunc](ufunc, "__call__", self, other)

    def reflected(self: "Tracer", other: Any) -> Any:
        return RULES[np.ufunc](ufunc, "__call__", other, self)

    def in_place(self: "Tracer", other: Any) -> Any:
        result = plain(self, other)
        return result if self._is_scalar else self._store(result, ufunc.__name__)

    return plain, reflected, in_place


def _unpacked(values: tuple[Any, ...]) -> Any:
    return values[0] if len(values) == 1 else values


class Tracer:
    """An array of known shape and dtype whose contents are a value of a graph."""

    __hash__ = None  # type: ignore[assignment]

    def __init__(
        self, recorder: "Recorder", value: int, dtype: str, shape: tuple[int, ...]
    ) -> None:
        self._recorder = recorder
        self._value = value
        self._dtype = dtype
        self._shape = shape
        self._is_scalar = not shape  # NumPy would give a scalar, not a 0-d array.
        self._view: View | None = None

    def _current(self) -> int:
        """The value of the graph that holds the contents now, after any writes to a base."""
        view = self._view
        if view is not None and view.writes_seen != self._recorder.writes:
            view.writes_seen = self._recorder.writes
            if self._shares_memory():
                self._value = view.take(view.base)._value
        return self._value

    def _as_view(
        self,
        base: "Tracer",
        take: Callable[[Any], Any],
        put: Callable[["Tracer"], "Tracer"] | None = None,
    ) -> "Tracer":
        view = self.copy()
        view._is_scalar = base._is_scalar and not self._shape
        if not base._is_scalar:
            view._view = View(base, take, put, self._recorder.writes)
        return view

    def _shares_memory(self) -> bool:
        """Whether NumPy's result is a view. For a reshape, that depends on the base's strides."""
        if self._view is None:
            return False
        base = self._view.base._with_numpy_strides()
        if not np.may_share_memory(self._view.take(base), base):
            self._view = None
        return self._view is not None

    def _with_numpy_strides(self) -> NDArray[Any]:
        if self._view is None:
            return np.empty(self._shape, bool)
        return np.asarray(self._view.take(self._view.base._with_numpy_strides()))

    def _assign(self, contents: "Tracer") -> None:
        if contents._recorder is not self._recorder:
            raise TypeError(
                "a traced function cannot change a traced value of its caller in place; "
                "return the new value instead"
            )
        if self._shares_memory() and self._view is not None:
            if self._view.put is None:
                raise ValueError(
                    "a traced diagonal, broadcast, or real or imaginary part is read-only; "
                    "write to a copy"
                )
            self._view.base._assign(self._view.put(contents))
        else:
            self._value = contents._current()
            self._recorder.writes += 1

    def _store(self, result: "Tracer", action: str, casting: str = "same_kind") -> "Tracer":
        """Makes this the `out` of an operation."""
        dtypes.check_cast(result._dtype, self._dtype, casting, action)
        if np.broadcast_shapes(result.shape, self._shape) != self._shape:
            raise ValueError(f"{action}: a result of shape {result.shape} does not fit {self!r}")
        self[...] = result
        return self

    def _call_subgraph(self, subgraph: Subgraph, args: Sequence[Any]) -> list["Tracer"]:
        results: list[Tracer] = RULES[Subgraph](subgraph, args)
        return results

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **keywords: Any) -> Any:
        (out, *others) = keywords.pop("out", (None,))
        if others:
            raise unsupported(f"numpy.{ufunc.__name__} with out=")
        return _deliver(RULES[np.ufunc](ufunc, method, *args, **keywords), out, ufunc.__name__)

    def __array_function__(
        self, function: Any, _types: Any, args: Sequence[Any], keywords: dict[str, Any]
    ) -> Any:
        if function not in RULES:
            raise unsupported(f"{function.__module__}.{function.__name__}")
        keywords = dict(keywords)
        out = keywords.pop("out", None)
        return _deliver(RULES[function](*args, **keywords), out, function.__name__)

    def _refuse(self, action: str, advice: str) -> NoReturn:
        raise TypeError(f"{action} needs the contents of {self!r}, which are not known; {advice}")

    def __bool__(self) -> NoReturn:
        self._refuse(
            "branching on a traced value (if, while, and, or, bool)",
            "choose with np.where, or pass the condition as a Python argument",
        )

    def _to_number(self, *_args: Any) -> NoReturn:
        self._refuse(
            "converting a traced value to a Python number (float, int, item, an index, math.*)",
            "use NumPy's functions on it, or return it and convert it outside",
        )

    __float__ = __int__ = __index__ = __complex__ = item = tolist = _to_number

    def __array__(self, *_args: Any, **_keywords: Any) -> NoReturn:
        self._refuse(
            "converting a traced value to a NumPy array (np.asarray, np.array, indexing an array "
            "with it, or assigning it into one)",
            "use it as it is, join values with np.stack, and make arrays that you will write to "
            "with np.zeros_like(traced, shape=...)",
        )

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and callable(getattr(np.ndarray, name, None)):

            def refuse(*_args: Any, **_keywords: Any) -> NoReturn:
                raise unsupported(f"the array method {name}")

            return refuse
        raise AttributeError(f"a traced value has no attribute {name!r}; it offers NumPy's API")

    def __repr__(self) -> str:
        return f"<traced {self._dtype}{list(self._shape)}>"

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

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
        copy = Tracer(self._recorder, self._current(), self._dtype, self._shape)
        copy._is_scalar = self._is_scalar
        return copy

    __copy__ = __deepcopy__ = copy

    def fill(self, value: Any) -> None:
        self[...] = value

    def astype(
        self, dtype: Any, order: str = "K", casting: str = "unsafe", *, copy: bool = True
    ) -> Any:
        dtypes.check_cast(self._dtype, dtypes.name_of(dtype), casting, "astype")
        return RULES[np.astype](self, dtype, copy=copy)

    def reshape(self, *shape: Any, order: str = "C") -> Any:
        return RULES[np.reshape](self, _unpacked(shape), order)

    def transpose(self, *axes: Any) -> Any:
        return RULES[np.transpose](self, _unpacked(axes) if axes else None)

    def flatten(self, order: str = "C") -> Any:
        return RULES[np.ravel](self, order).copy()

    def clip(self, min: Any = None, max: Any = None, out: Any = None) -> Any:
        return _deliver(RULES[np.clip](self, min, max), out, "clip")

    T = property(np.transpose)
    mT = property(np.matrix_transpose)
    real = property(np.real)
    imag = property(np.imag)

    sum, prod, mean = _forward(np.sum), _forward(np.prod), _forward(np.mean)
    max, min = _forward(np.max), _forward(np.min)
    argmax, argmin = _forward(np.argmax), _forward(np.argmin)
    var, std = _forward(np.var), _forward(np.std)
    any, all = _forward(np.any), _forward(np.all)
    dot, trace, diagonal = _forward(np.dot), _forward(np.trace), _forward(np.diagonal)
    swapaxes, squeeze, ravel = _forward(np.swapaxes), _forward(np.squeeze), _forward(np.ravel)
    repeat, round = _forward(np.repeat), _forward(np.round)
    conj = conjugate = _forward(np.conjugate)

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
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


def _deliver(result: Any, out: Any, action: str) -> Any:
    if out is None:
        return result
    if not isinstance(out, Tracer):
        raise TypeError(
            f"{action} cannot write a traced value into a NumPy array; write `a = a + b` for "
            "`a += b`, or make the array with np.zeros_like(traced, shape=...)"
        )
    return out._store(result, action)
