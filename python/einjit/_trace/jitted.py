"""`jit`: a function that is traced once per signature, and then runs as a subgraph."""

import functools
import sys
import types
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from einjit import _arguments, _runtime
from einjit._signature import default_names
from einjit._subgraph import Subgraph
from einjit._trace import tree
from einjit._trace.recorder import Recorder, as_array, dtype_of
from einjit._trace.traced import Traced, function_name, is_array, is_scalar
from einjit._trace.tracer import Tracer

# The bounds on what one function keeps for signatures other than its latest.
if TYPE_CHECKING:
    import onnx

_MAX_TRACES = 256
_MAX_CAPTURED_BYTES = 256 << 20

_all_jitted: "weakref.WeakValueDictionary[int, Jitted]" = weakref.WeakValueDictionary()


def _forget_traces() -> None:
    for reference in _all_jitted.valuerefs():
        if (jitted := reference()) is not None:
            jitted._traces = {}


_runtime.clear_hooks.append(_forget_traces)


def _static_key(value: Any) -> Any:
    kind = type(value)
    if isinstance(value, float | complex | slice):
        return kind, repr(value)  # Tells 0.0 from -0.0, and finds NaN again.
    if kind.__hash__ is object.__hash__ and kind.__weakrefoffset__:
        return weakref.ref(value)  # A method's traces must not keep its instance alive.
    if kind.__hash__ is None:
        raise TypeError(
            f"an argument of a jitted function must be an array or hashable, but one is a "
            f"{kind.__name__}; use a tuple, a dict or a dataclass, or capture it in a closure"
        )
    return kind, value


def _signature(args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, list[Any]]:
    """What a trace depends on, and the arrays that it takes."""
    leaves, structure = tree.flatten((args, keywords))
    key: list[Any] = [structure]
    arrays = []
    for leaf in leaves:
        if is_array(leaf):
            array = as_array(leaf)
            arrays.append(array)
            key.append((array.shape, dtype_of(array), is_scalar(leaf)))
        else:
            key.append(_static_key(leaf))
    return tuple(key), arrays


def _captured_bytes(traces: Sequence[Traced]) -> int:
    sizes = {id(array): array.nbytes for traced in traces for array in traced.captured}
    return sum(sizes.values())


class Jitted:
    """A function that runs as a compiled subgraph. `jit` makes one."""

    def __init__(self, function: Callable[..., Any], gopt_level: int) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._gopt_level = gopt_level
        self._traces: dict[Any, Traced] = {}
        _all_jitted[id(self)] = self

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        key = tuple([(x.shape, x.dtype) for x in args if type(x) is np.ndarray])
        if keywords or len(key) != len(args):
            traced, arrays = self._traced_for(args, keywords)
            return traced(arrays)
        return (self._traces.get(key) or self._trace(key, args, keywords))(args)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        """A decorated function is pickled by name, since the name no longer finds the original."""
        name = getattr(self, "__qualname__", "")
        found: Any = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        return name if found is self else (Jitted, (self._function, self._gopt_level))

    def __repr__(self) -> str:
        return f"<jitted {function_name(self._function)}>"

    def to_onnx(
        self, *args: Any, input_names: Sequence[str] | None = None, **options: Any
    ) -> "onnx.ModelProto":
        """The trace for `args` as an ONNX model of fixed sizes, with captured arrays inside.

        `input_names` name the arrays among `args`. The other options are `Subgraph.to_onnx`'s.
        """
        traced, arrays = self._traced_for(args, {})
        names = default_names("input", len(arrays)) if input_names is None else list(input_names)
        if len(names) != len(arrays):
            raise ValueError(f"input_names has {len(names)} entries for {len(arrays)} arrays")
        captured = {f"captured{index}": array for index, array in enumerate(traced.captured)}
        return traced.subgraph.to_onnx(
            input_names=[*names, *captured],
            shapes={name: x.shape for name, x in zip(names, arrays, strict=True)},
            dtypes=dict(zip(names, map(dtype_of, arrays), strict=True)),
            initializers={**captured, **(options.pop("initializers", None) or {})},
            **options,
        )

    def _subgraph_for(self, *args: Any, **keywords: Any) -> tuple[Subgraph, list[Any]]:
        traced, arrays = self._traced_for(args, keywords)
        return traced.subgraph, [*arrays, *traced.captured]

    def _traced_for(
        self, args: tuple[Any, ...], keywords: dict[str, Any]
    ) -> tuple[Traced, list[Any]]:
        key, arrays = _signature(args, keywords)
        return self._traces.get(key) or self._trace(key, args, keywords), arrays

    def _trace(self, key: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Traced:
        leaves, structure = tree.flatten((args, keywords))
        with Recorder(function_name(self._function), freeze=True) as recorder:
            arguments = []
            for place, leaf in enumerate(leaves):
                if is_array(leaf):
                    leaves[place] = recorder.argument(as_array(leaf), is_scalar=is_scalar(leaf))
                    arguments.append(leaves[place])
            args, keywords = tree.unflatten(structure, leaves)
            result = self._function(*args, **keywords)
            traced = Traced(recorder, result, self._gopt_level, arguments)
        has_captured_tracer = any(isinstance(operand, Tracer) for operand in traced.captured)
        if not (has_captured_tracer or recorder.has_read_values):
            self._remember(key, traced)
        return traced

    def _remember(self, key: Any, traced: Traced) -> None:
        # Each step on the shared dict is atomic. A lock could be left held by a fork.
        older = self._traces.copy()
        limit = _MAX_CAPTURED_BYTES + _captured_bytes([traced])
        while len(older) >= _MAX_TRACES or _captured_bytes([traced, *older.values()]) > limit:
            oldest = next(iter(older))
            del older[oldest]
            self._traces.pop(oldest, None)
        self._traces[key] = traced


@overload
def jit(function: Callable[..., Any], *, gopt_level: int | None = None) -> Jitted: ...
@overload
def jit(*, gopt_level: int | None = None) -> Callable[[Callable[..., Any]], Jitted]: ...
def jit(function: Callable[..., Any] | None = None, *, gopt_level: int | None = None) -> Any:
    """Compiles a function of NumPy code into one subgraph.

    The function runs on tracers, once for each combination of shapes, dtypes and arguments that
    are not arrays. Whatever else it reads is frozen at that moment.
    """
    level = _arguments.check_gopt_level(gopt_level)
    if function is None:
        return functools.partial(jit, gopt_level=level)
    if not callable(function):
        raise TypeError(f"jit takes a function, not a {type(function).__name__}")
    return Jitted(function, level)
