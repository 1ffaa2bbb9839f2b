"""Collects the ops that are applied to tracers into a graph."""

import contextvars
import functools
import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from einjit import _core, _operands, _tensor_storage, ops
from einjit._subgraph import Subgraph
from einjit._subgraph_fn import user_line
from einjit._trace import captures, dtypes, snapshots, subclasses
from einjit._trace.errors import refused, unsupported
from einjit._trace.footprints import is_tensor
from einjit._trace.memory import moments
from einjit._trace.pace import Pace
from einjit._trace.promoted import Local, Promoted, is_spoilt, plain, resolved, root_of
from einjit._trace.tracer import SELECTED, Tracer, implements

WEAK_TYPES = (int, float, complex)

native = functools.lru_cache(maxsize=1024)(operator.methodcaller("_native"))
_BROADCAST = ops.Broadcast()
_dimshuffle = functools.lru_cache(maxsize=256)(ops.Dimshuffle)
_elemwise = functools.cache(ops.Elemwise)
_type_cvt = functools.cache(ops.TypeCvt)
active: contextvars.ContextVar["Recorder | None"] = contextvars.ContextVar("trace", default=None)


def as_array(value: Any) -> Any:
    """A tracer, a tensor or a plain array."""
    if type(value) is np.ndarray or isinstance(value, Tracer) or is_tensor(value):
        return value
    if type(value) is Local or type(value) is Promoted:
        return plain(value) if type(value) is Local else resolved(value)
    if type(value) in SELECTED:
        return np.asarray(value)  # It says why not.
    subclasses.check_is_plain(value)
    if isinstance(value, list | tuple) and holds_tracer(value):
        return np.stack([as_array(item) for item in value])
    return _operands.as_array(value)


def dtype_of(array: Any) -> str:
    return array._dtype if isinstance(array, Tracer) else dtypes.name_of(array.dtype)


def kind_of(value: Any) -> dtypes.Kind:
    if type(value) is Tracer:
        return value._dtype
    return type(value) if type(value) in WEAK_TYPES else dtype_of(as_array(value))


def _holds(values: Iterable[Any], kinds: Any) -> bool:
    for value in values:
        kind = type(value)
        if kind in kinds or (issubclass(kind, (list, tuple)) and _holds(value, kinds)):
            return True
    return False


def holds_tracer(values: Iterable[Any]) -> bool:
    return _holds(values, (Tracer, Promoted))


def holds_traced(values: Iterable[Any]) -> bool:
    """A tracer, or what a traced mask selects."""
    return _holds(values, (Tracer, Promoted, *SELECTED))


class Recorder:
    """One trace. Its graph's inputs are the arguments, then what the function captured.

    With `freeze`, the graph outlives the call, so a captured scalar becomes a constant. Without,
    it is an input, and the next call's graph is the same whatever the scalar is then.
    """

    def __init__(self, name: str, *, freeze: bool, borrowed: Iterable[Any] = ()) -> None:
        self.age = next(moments)
        self.outer = active.get()
        self.freezes = freeze
        self.is_open = True
        self.has_promoted: bool = self.outer is not None and self.outer.has_promoted
        self.pace = Pace(name)
        self.is_reusable = freeze  # Whether the graph is right for other operands too.
        self.operands: list[Any] = []
        self.inputs: list[Tracer] = []
        self.captures: list[captures.Capture | Tracer] = []  # What it has read, in order.
        self._builder = _core.GraphBuilder(name, "float32")
        self._borrowed = {id(array if array.base is None else array.base) for array in borrowed}
        self._captured: dict[Any, Tracer] = {}
        self._indices: dict[Any, Tracer] = {}
        self._bounds: dict[tuple[int, ...], list[int]] = {}
        self._snapshots = snapshots.Twins()

    def __enter__(self) -> "Recorder":
        self._token = active.set(self)
        return self

    def __exit__(self, *_exception: object) -> None:
        active.reset(self._token)
        self.is_open = False
        # Tracers refer back to it, and such a cycle would hold the operands until a collection.
        self.operands, self.inputs, self.captures = [], [], []
        self._captured, self._indices, self._snapshots = {}, {}, snapshots.Twins()

    def check_open(self) -> None:
        if not self.is_open:
            raise TypeError(
                "a traced value was used after its trace had ended; return it from the traced "
                "function instead of storing it elsewhere"
            )

    def argument(self, operand: Any, *, is_scalar: bool = False) -> Tracer:
        """A new input, for which `operand` will be passed."""
        info: Any = _core.ValueInfo(dtype_of(operand), tuple(operand.shape))
        tracer = Tracer(self, self._builder.add_input(info), info.dtype, info.shape)
        tracer._is_scalar = is_scalar
        self.operands.append(operand)
        self.inputs.append(tracer.copy())
        return tracer

    def index(self, value: int | tuple[int, ...]) -> Tracer:
        """A bound of a slice, or a shape. The same few are needed again and again."""
        if value not in self._indices:
            self._indices[value] = self.constant(value, "int64")
        return self._indices[value]

    def bounds(self, values: tuple[int, ...]) -> list[int]:
        if values not in self._bounds:
            self._bounds[values] = [self.index(value)._value for value in values]
        return self._bounds[values]

    def constant(self, value: Any, dtype: str) -> Tracer:
        if type(value) is int and dtype == "float64":
            value = float(value)
        if type(value) is float and (
            dtype == "float64" or (dtype == "float32" and abs(value) < 1e38)
        ):
            return Tracer(self, self._builder.add_number(value, dtype), dtype, ())
        array = np.asarray(value, "float64" if dtype == "bfloat16" else dtype)
        value = self._builder.add(_core.Op.constant(array, dtype), ())
        return Tracer(self, value, dtype, array.shape)

    def lift(self, value: Any) -> Tracer:
        """`value` as a tracer of this trace."""
        if type(value) is Tracer and value._recorder is self:
            return value
        if type(value) is bool or type(value) in WEAK_TYPES:
            return self.constant(value, dtypes.name_of(type(value)))
        array = as_array(value)
        if isinstance(array, Tracer):
            if array._recorder is self:
                return array
            array._recorder.check_open()
            self.is_reusable = False
            self.captures.append(array)
            return self._capture((array._recorder.age, array._current()), array.copy())
        if type(value) is Local:
            return self.lift_own(array)
        tracer = self._capture_tensor(array) if is_tensor(array) else self._capture_array(array)
        if array is value or not isinstance(value, np.generic | list | tuple):
            self.captures.append(captures.capture_of(array))
        return tracer

    def lift_own(self, array: NDArray[Any]) -> Tracer:
        """An array that the function has made. Often it is all one number."""
        if array.ndim and snapshots.is_uniform(array):
            return broadcast(self._capture_array(np.array(array.flat[0])), array.shape)
        return self._capture_array(array)

    def _capture_tensor(self, tensor: Any) -> Tracer:
        _tensor_storage.check(tensor, "a captured tensor")
        if not self.freezes:
            return self.argument(tensor.clone())
        if tensor.requires_grad:
            raise TypeError(
                "a jitted function captured a tensor that requires a gradient, and would freeze "
                "it; pass the tensor as an argument, or detach it"
            )
        if dtype_of(tensor) == "bfloat16":
            return cast(self._capture_tensor(tensor.float()), "bfloat16")
        return self._capture_array(tensor.clone().numpy(force=True))

    def _capture_array(self, array: NDArray[Any]) -> Tracer:
        if self.has_promoted and (type(root_of(array)) is Promoted or is_spoilt(array)):
            raise refused(
                "a library took a view of an array before a traced value was written to that, so "
                "the view is stale; take the view afterwards"
            )
        dtype = dtype_of(array)
        if self.freezes and not array.ndim:
            return self.constant(array, dtype)
        owner = array if array.base is None else array.base
        if id(owner) in self._borrowed and not array.flags.writeable:
            return self._capture(id(array), array)
        snapshot = self._snapshots.snapshot if self.freezes else snapshots.snapshot
        frozen = snapshot(snapshots.without_repeats(array))
        return broadcast(self._capture(id(frozen), frozen), array.shape)

    def _capture(self, key: Any, operand: Any) -> Tracer:
        if key not in self._captured:
            self._captured[key] = self.argument(operand)
        return self._captured[key].copy()

    def inline(self, graph: _core.Graph, args: Sequence[Any]) -> list[Tracer]:
        values = [self.lift(arg)._current() for arg in args]
        return [self._tracer(value) for value in self._builder.inline(graph, values)]

    def record(self, op: _core.Op, values: Sequence[int]) -> Tracer:
        return Tracer(self, *self._builder.record(op, values, user_line()))

    def are_alike(self, a: Tracer, b: Tracer) -> bool:
        """Whether they are sure to be equal."""
        return self._builder.are_computed_alike(a._current(), b._current())

    def graph_as_recorded(self, outputs: Sequence[Tracer]) -> _core.Graph:
        return self._builder.finish([self.lift(output)._current() for output in outputs])

    def graph(self, outputs: Sequence[Tracer]) -> _core.Graph:
        return self.graph_as_recorded(outputs).simplify()

    def evaluate(self, tracer: Tracer) -> NDArray[Any]:
        """What `tracer` is for this trace's operands."""
        info: Any = self._builder.info(tracer._current())
        if info.elements is not None and None not in info.elements:
            return np.array(info.elements, info.dtype).reshape(info.shape)
        self.is_reusable = False
        graph = self.graph([tracer])
        used = {*graph.outputs, *(value for _, inputs, _ in graph.nodes() for value in inputs)}
        arrays = [
            _contents(operand) if value in used else 0
            for value, operand in zip(graph.inputs, self.operands, strict=True)
        ]
        return np.asarray(Subgraph(graph, interpret=True)(*arrays)[0])

    def input_infos(self) -> list[_core.ValueInfo]:
        return [_core.ValueInfo(tracer._dtype, tracer.shape) for tracer in self.inputs]

    def _tracer(self, value: int) -> Tracer:
        info: Any = self._builder.info(value)
        return Tracer(self, value, info.dtype, info.shape)


def recorder_of(*values: Any) -> Recorder:
    """The innermost trace among `values`. It captures the tracers of those around it."""
    recorder: Recorder | None = None
    for value in values:
        if type(value) is Tracer:
            own = value._value_recorder if value._view is None else value._recorder
        elif type(value) is Promoted:
            own = resolved(value)._recorder
        elif issubclass(type(value), (list, tuple)) and holds_tracer(value):
            own = recorder_of(*value)
        else:
            continue
        if recorder is None or own.age > recorder.age:
            recorder = own
    recorder = recorder or active.get()
    if recorder is None:
        raise TypeError("a traced value was used after its trace had ended")
    if not recorder.is_open:
        recorder.check_open()
    return recorder


def lifted(*values: Any) -> list[Tracer]:
    """The values as tracers of one trace, each with the dtype that np.asarray would give it."""
    return list(map(recorder_of(*values).lift, values))


def converted(values: Sequence[Any], names: Iterable[str]) -> list[Tracer]:
    """The values as tracers of one trace, with the given dtypes."""
    recorder = recorder_of(*values)
    tracers = []
    for value, name in zip(values, names, strict=False):
        x = recorder.constant(value, name) if type(value) in WEAK_TYPES else recorder.lift(value)
        tracers.append(x if x._dtype == name else cast(x, name))
    return tracers


def promoted(*values: Any) -> list[Tracer]:
    return converted(values, itertools.repeat(dtypes.promote(map(kind_of, values))))


def apply(op: ops._Op, *args: Tracer) -> Tracer:
    recorder = recorder_of(*args)
    values = []
    for x in args:  # Finding the recorder has brought views up to date.
        is_own = type(x) is Tracer and x._value_recorder is recorder
        values.append(x._value if is_own else recorder.lift(x)._current())
    try:
        return recorder.record(native(op), values)
    except ValueError as error:
        raise ValueError(f"{op} of {', '.join(map(repr, args))}: {error}") from None


def elemwise(mode: str, *args: Tracer) -> Tracer:
    return apply(_elemwise(mode), *args)


def cast(x: Tracer, dtype: str) -> Tracer:
    return x if x._dtype == dtype else apply(_type_cvt(dtype), x)


def with_shape(op: ops._Op, x: Tracer, shape: Sequence[int]) -> Tracer:
    """Applies an op whose second input is a shape."""
    return apply(op, x, x._recorder.index(tuple(shape)))


def broadcast(x: Tracer, shape: Sequence[int]) -> Tracer:
    return x if x.shape == tuple(shape) else with_shape(_BROADCAST, x, shape)


def shuffle(x: Tracer, pattern: Sequence[int]) -> Tracer:
    return x if list(pattern) == list(range(x.ndim)) else apply(_dimshuffle(tuple(pattern)), x)


def iota(recorder: Recorder, shape: Sequence[int], axis: int) -> Tracer:
    """The indices along `axis`, with extent 1 on every other axis."""
    axis %= len(shape)
    extents = [extent if place == axis else 1 for place, extent in enumerate(shape)]
    dtype = "int32" if shape[axis] < 2**30 else "int64"  # Twice the lanes, and room for an offset.
    return apply(ops.Iota(axis, dtype), recorder.constant(extents, "int64"))


def as_ndarray(x: Tracer) -> Tracer:
    """A new value that is returned as an array even when it has no axes."""
    result = x.copy()
    result._is_scalar = False
    return result


def _contents(value: Any) -> NDArray[Any]:
    array = as_array(value)
    if isinstance(array, Tracer):
        return array._recorder.evaluate(array)
    _tensor_storage.check(array)
    return np.asarray(array.numpy(force=True) if is_tensor(array) else array)


def known_contents(value: Any) -> NDArray[Any]:
    """A value that is not traced, as an array that a rule may read while it is traced."""
    array = as_array(value)
    if array is value and (recorder := active.get()) is not None:
        recorder.captures.append(captures.capture_of(array))
    return _contents(array)


@implements(Subgraph)
def _call_subgraph(subgraph: Subgraph, args: Sequence[Any]) -> list[Tracer]:
    expected = len(subgraph._graph.inputs)
    if len(args) != expected:
        raise ValueError(f"subgraph {subgraph.name!r} takes {expected} inputs, not {len(args)}")
    recorder, arguments = recorder_of(*args), list(args)
    for place in subgraph._graph.shape_inputs():  # Every traced value has a known shape.
        dtype = dtype_of(as_array(args[place]))
        if not dtypes.is_inexact(dtype):
            arguments[place] = recorder.constant(_contents(args[place]), dtype)
    results = recorder.inline(subgraph._graph, arguments)
    if any(None in result.shape for result in results):
        raise unsupported(f"subgraph {subgraph.name!r}, whose sizes depend on floating-point input")
    return list(map(as_ndarray, results))
