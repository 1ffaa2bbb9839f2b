"""`jit`: a function that is traced once per signature, and then runs as a subgraph."""

import functools
import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np

from einjit import _arguments, _core, _runtime
from einjit._signature import default_names
from einjit._subgraph import Subgraph
from einjit._trace import dtypes, subclasses, tree
from einjit._trace.call import Call, is_scalar
from einjit._trace.errors import RunsPlain
from einjit._trace.promoted import Local, Promoted
from einjit._trace.recorder import active, as_array, dtype_of, is_tensor
from einjit._trace.traced import Replay, Traced
from einjit._trace.tracer import Tracer, target_of
from einjit._trace.wrappers import Wrapper, function_name

if TYPE_CHECKING:
    import onnx

# The bounds on what one function keeps for signatures other than its latest.
_MAX_TRACES = 256
_MAX_TRACES_PER_SIGNATURE = 16
_MAX_CAPTURED_BYTES = 256 << 20
_PYTHON_SCALARS = frozenset([bool, int, float, str])
_USUAL_TYPES = _PYTHON_SCALARS | {np.ndarray, Tracer, Local, Promoted}

_all_jitted: "weakref.WeakValueDictionary[int, Jitted]" = weakref.WeakValueDictionary()
_numbers = itertools.count()


class WarmCalls(NamedTuple):
    """The engine's cache finds a warm call by this number, and holds its place in the list."""

    number: int
    replays: list[Replay]


def _no_warm_calls() -> WarmCalls:
    return WarmCalls(next(_numbers), [])


def _forget_traces() -> None:
    for reference in _all_jitted.valuerefs():
        if (jitted := reference()) is not None:
            jitted._traces, jitted._plain, jitted._warm_calls = {}, set(), _no_warm_calls()


_runtime.clear_hooks.append(_forget_traces)


def _is_array(leaf: Any) -> bool:
    """Whether an argument is traced. NumPy's integers are not: they serve as sizes and axes."""
    if isinstance(leaf, np.generic):
        return isinstance(leaf, np.inexact) or leaf.dtype.name == "bfloat16"
    return hasattr(type(leaf), "__array__") or hasattr(type(leaf), "__dlpack__")


def _static_key(value: Any) -> Any:
    kind = type(value)
    if kind.__hash__ is object.__hash__ and kind.__weakrefoffset__:
        return weakref.ref(value)  # A method's traces must not keep its instance alive.
    if kind.__hash__ is None and kind is not slice:
        raise TypeError(
            f"an argument of a jitted function must be an array or hashable, but one is a "
            f"{kind.__name__}; use a tuple, a dict or a dataclass, or capture it in a closure"
        )
    return tree.exactly(value)


def _needs_plain_function(leaves: Sequence[Any]) -> bool:
    """Whether only the plain function can tell what an argument means, and it can be run."""
    for leaf in leaves:
        kind: Any = type(leaf)
        if kind not in _USUAL_TYPES and (
            subclasses.overrides_arithmetic(leaf) or subclasses.has_own_operators(kind)
        ):
            return not any(subclasses.is_refused(x) or is_tensor(x) for x in leaves)
    return False


def _signature(leaves: Sequence[Any], structure: tree.CallStructure) -> tuple[Any, list[Any]]:
    """What a trace depends on, and the arrays that it takes."""
    key: list[Any] = [structure]
    arrays = []
    for leaf in leaves:
        if type(leaf) is np.ndarray:
            arrays.append(leaf)
            key.append((leaf.shape, dtypes.name_of(leaf.dtype), False))
        elif type(leaf) in _PYTHON_SCALARS:
            key.append(tree.exactly(leaf))
        elif _is_array(leaf):
            arrays.append(array := as_array(leaf))
            key.append((array.shape, dtype_of(array), is_scalar(leaf)))
        else:
            key.append(_static_key(leaf))
    return tuple(key), arrays


def _promotes(leaves: Sequence[Any], written: Sequence[int]) -> bool:
    """Makes tracers of the local arrays that are written to, if there are any."""
    arrays = list(filter(_is_array, leaves))
    targets = [arrays[place] for place in written if type(arrays[place]) is Local]
    for target in targets:
        target_of(target, "a jitted function")
    return bool(targets)


def _kept_bytes(traces: Sequence[Traced]) -> int:
    sizes = {id(array): array.nbytes for traced in traces for array in traced.captured}
    return sum(sizes.values()) + sum(traced.unrolled_bytes for traced in traces)


class Jitted(Wrapper):
    """A function that runs as a compiled subgraph. `jit` makes one."""

    def __init__(self, function: Callable[..., Any], gopt_level: int) -> None:
        super().__init__(function, gopt_level)
        self._gopt_level = gopt_level
        self._traces: dict[Any, Traced] = {}
        self._plain: set[Any] = set()  # The signatures that are left to NumPy.
        self._warm_calls = _no_warm_calls()
        _all_jitted[id(self)] = self

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        """A call that has been made before, on plain arguments, does not come here."""
        warm_calls = self._warm_calls
        seen: tree.Seen = {}
        leaves, structure = tree.flatten_call(args, keywords, seen)
        if _needs_plain_function(leaves):
            return self._function(*args, **keywords)
        key, arrays = _signature(leaves, structure)
        traced = self._find(key, arrays) or self._trace_unless_plain(key, arrays, args, keywords)
        if traced is None:
            return self._function(*args, **keywords)
        if traced.written and Tracer in map(type, arrays) and _promotes(leaves, traced.written):
            return self(*args, **keywords)
        if traced.suspects and traced.is_in_doubt_for(arrays):
            return self._call_in_place_of(traced, arrays, args, keywords)
        if traced.captures and (outer := active.get()) is not None:
            outer.captures += traced.captures
        replay = traced.replay
        if replay and (results := _core.run_and_keep_warm(warm_calls, replay, args, keywords)):
            return results[0]
        return traced(arrays, tree.with_containers(leaves, seen))

    def _call_in_place_of(
        self, traced: Traced, arrays: Sequence[Any], args: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        """Runs the plain function, from the state in which the trace found the arguments."""
        if traced.roll_back is not None:
            traced.roll_back()
        if any(map(is_tensor, arrays)):
            raise ValueError(
                f"{function_name(self._function)} changes an array in place that it is given, and "
                "that it may also reach by another name; pass a copy"
            )
        return self._function(*args, **keywords)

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
        key, arrays = _signature(*tree.flatten_call(args, keywords, {}))
        return self._find(key, arrays) or self._trace(key, args, keywords), arrays

    def _find(self, key: Any, arrays: Sequence[Any]) -> Traced | None:
        latest = self._traces.get(key)
        if latest is None or latest.assumptions is None or latest.assumptions.hold_for(arrays):
            return latest
        return next(
            (x for x in latest.older if x.assumptions and x.assumptions.hold_for(arrays)), None
        )

    def _trace_unless_plain(
        self, key: Any, arrays: Sequence[Any], args: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Traced | None:
        are_plain = all(type(x) is np.ndarray for x in arrays)
        if are_plain and key in self._plain:
            return None
        try:
            return self._trace(key, args, keywords, may_run_plain=are_plain)
        except RunsPlain:
            if not are_plain:
                raise
            self._plain = {key, *itertools.islice(self._plain.copy(), _MAX_TRACES - 1)}
            return None

    def _trace(
        self, key: Any, args: tuple[Any, ...], keywords: dict[str, Any], may_run_plain: bool = False
    ) -> Traced:
        with Call(function_name(self._function), freeze=True) as call:
            outer = call.recorder.outer
            call.recorder.pace.may_run_plain = may_run_plain or bool(
                outer and outer.pace.may_run_plain
            )
            stand_ins, keyword_stand_ins = call.shared(args, keywords, _is_array)
            result = call.run_traced(self._function, *stand_ins, **keyword_stand_ins)
            traced = call.finish(result, self._gopt_level)
            traced.assumptions = call.parameters.assumptions()
            call.guard_captures(traced, self._function, stand_ins, keyword_stand_ins)
        if call.recorder.is_reusable:
            self._remember(key, traced)
        return traced

    def _remember(self, key: Any, traced: Traced) -> None:
        # Each step on the shared dict is atomic. A lock could be left held by a fork.
        older = self._traces.copy()
        if (rival := older.pop(key, None)) is not None and traced.assumptions is not None:
            traced.older, rival.older = [rival, *rival.older][: _MAX_TRACES_PER_SIGNATURE - 1], ()
        count, limit = len(older), _MAX_CAPTURED_BYTES + _kept_bytes([traced])
        while len(older) >= _MAX_TRACES or _kept_bytes([traced, *older.values()]) > limit:
            oldest = next(iter(older))
            del older[oldest]
            self._traces.pop(oldest, None)
        self._traces[key] = traced
        if (
            rival is not None or len(older) < count
        ):  # The warm calls may hold a trace that has gone.
            self._warm_calls = _no_warm_calls()


_core.call_natively(Jitted)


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
