"""grad, value_and_grad, vjp and jvp: the function is traced, and its graph is differentiated."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from einjit import _tensor_storage
from einjit._subgraph import Subgraph
from einjit._trace import dtypes, snapshots, tree
from einjit._trace.call import Call
from einjit._trace.jitted import Jitted
from einjit._trace.promoted import resolved
from einjit._trace.recorder import (
    WEAK_TYPES,
    Recorder,
    as_array,
    broadcast,
    cast,
    dtype_of,
    is_tensor,
)
from einjit._trace.tracer import Tracer
from einjit._trace.wrappers import Wrapper, function_name

_Function = Callable[..., Any]


def _level_of(function: _Function) -> int | None:
    if isinstance(function, Subgraph):
        return function._run_level
    return function._gopt_level if isinstance(function, Jitted) else 2


def _is_symbolic(leaf: Any) -> bool:
    """An argument that is held constant stays as it is, unless NumPy could not work on it."""
    return isinstance(resolved(leaf), Tracer) or is_tensor(leaf)


def _ready(call: Call, result: Any, gopt_level: int | None) -> Callable[[], Any]:
    """What computes `result`, once the trace has ended."""
    traced, arrays, given = call.finish(result, gopt_level), call.parameters.operands, call.given
    return lambda: traced(arrays, given)


def _inexact_places(tracers: Sequence[Tracer]) -> list[int]:
    return [place for place, x in enumerate(tracers) if dtypes.is_inexact(x._dtype)]


def _split_aux(result: Any, has_aux: bool) -> tuple[Any, ...]:
    if not has_aux:
        return (result,)
    if not (isinstance(result, tuple | list) and len(result) == 2):
        raise TypeError("with has_aux=True the function must return a pair (result, aux)")
    return tuple(result)


def _loss(recorder: Recorder, function: _Function, result: Any) -> Tracer:
    if isinstance(function, Subgraph):  # It gives a tuple, and its reductions keep their axes.
        result = result[0] if isinstance(result, tuple) and len(result) == 1 else result
        result = result.reshape(())[()] if getattr(result, "size", 0) == 1 else result
    advice = "sum it, or use vjp"
    if tree.flatten(result)[1] is not None:
        found = f"a {type(result).__name__}"
        advice = "use has_aux=True for further results, or vjp"
    elif (loss := recorder.lift(result)).shape:
        found = f"shape {loss.shape}"
    elif "float" not in loss._dtype:
        found, advice = f"dtype {loss._dtype}", "return a real floating-point value, or use vjp"
    else:
        return loss
    raise TypeError(
        f"grad needs a real scalar, but {function_name(function)} returned {found}; {advice}"
    )


def _positions(argnums: Any, count: int) -> list[int]:
    numbers = list(map(operator.index, argnums if isinstance(argnums, Sequence) else [argnums]))
    for number in numbers:
        if not -count <= number < count:
            raise TypeError(f"argnums is {argnums}, but there are {count} positional arguments")
    positions = [number % count for number in numbers]
    if len(set(positions)) != len(positions):
        raise ValueError(f"argnums names an argument twice: {argnums}")
    return positions


def _lend(value: Any) -> Any:
    """A read-only view, whose memory the graph can read after the trace without a copy."""
    if type(value) is not np.ndarray:
        return value
    view = value.view()
    view.flags.writeable = False
    return view


class Differentiated(Wrapper):
    """A function's gradient, and with `with_value` its value too."""

    def __init__(self, function: _Function, argnums: Any, has_aux: bool, with_value: bool) -> None:
        if not callable(function):
            raise TypeError(f"a function or a Subgraph is needed, not a {type(function).__name__}")
        super().__init__(function, argnums, has_aux, with_value)

    def __repr__(self) -> str:
        return f"<gradient of {function_name(self._function)}>"

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        function, (argnums, has_aux, with_value) = self._function, self._settings
        positions = _positions(argnums, len(args))
        held = tuple(0 if n in positions else _lend(x) for n, x in enumerate(args))
        lent = [x for x in held if type(x) is np.ndarray]
        with Call(function_name(function), freeze=False, borrowed=lent) as call:
            recorder, moving = call.recorder, call.private(tuple(args[n] for n in positions))
            wanted, structure = list(range(len(recorder.inputs))), tree.flatten(moving)[1]
            if exact := [x for x in recorder.inputs if not dtypes.is_inexact(x._dtype)]:
                raise TypeError(
                    f"grad needs floating-point or complex arguments, not {exact[0]._dtype}"
                )
            held, keywords = call.shared(held, keywords, _is_symbolic)
            arguments = {**dict(enumerate(held)), **dict(zip(positions, moving, strict=True))}
            result, *aux = _split_aux(
                call.run_traced(function, *arguments.values(), **keywords), has_aux
            )
            loss = _loss(recorder, function, result)
            backward = recorder.graph([loss]).vjp(recorder.input_infos(), wanted, [0])
            one = recorder.constant(1, loss._dtype)
            found = tree.unflatten(structure, recorder.inline(backward, [*recorder.inputs, one]))
            gradients = found if isinstance(argnums, Sequence) else found[0]
            if with_value:
                result = (loss.copy(), *aux) if has_aux else loss.copy(), gradients
            else:
                result = (gradients, *aux) if has_aux else gradients
            run = _ready(call, result, _level_of(function))
        return run()


def grad(fn: _Function, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> _Function:
    """The gradient of `fn`, which returns a real scalar, by the arguments at `argnums`.

    Arguments may be nested tuples, lists and dicts of arrays. For a complex argument the gradient
    is d/dRe + i d/dIm. With `has_aux`, `fn` returns (loss, aux) and this gives (gradient, aux).
    """
    return Differentiated(fn, argnums, has_aux, False)


def value_and_grad(
    fn: _Function, argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> _Function:
    """As `grad`, but gives (value, gradient), computed by one graph."""
    return Differentiated(fn, argnums, has_aux, True)


def _matched(value: Any, like: Tracer, role: str) -> Any:
    """A tangent or cotangent as an array, checked against the value that it belongs to."""
    array = as_array(value)
    if type(value) in WEAK_TYPES and like._dtype != "bfloat16":
        array = np.asarray(value, dtypes.promote([like._dtype, type(value)]))
    if tuple(array.shape) != like.shape:
        raise ValueError(f"a {role} has shape {tuple(array.shape)}, but must have {like.shape}")
    if dtypes.is_complex(dtype_of(array)) and not dtypes.is_complex(like._dtype):
        raise TypeError(f"a {role} is complex, but belongs to a value of dtype {like._dtype}")
    return array


def _saved(operand: Any) -> Any:
    """The operand as it is now, whatever happens to it before the pullback is called."""
    if isinstance(operand, np.ndarray):
        return snapshots.snapshot(operand)
    _tensor_storage.check(operand)
    return operand.copy() if isinstance(operand, Tracer) else operand.clone()


def _zeros_like(x: Tracer) -> Tracer:
    return broadcast(x._recorder.constant(0, x._dtype), x.shape)


def _outputs(recorder: Recorder, result: Any) -> tuple[list[Tracer], tree.Structure]:
    leaves, structure = tree.flatten(result)
    return [recorder.lift(x).copy() for x in leaves], structure


def vjp(fn: _Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Gives (out, pullback), and aux with `has_aux`.

    `pullback(cotangent)` takes a value like `out`, and gives a tuple with the gradient for each
    primal; that of an integer or bool primal is zero.
    """
    level = _level_of(fn)
    with Call(function_name(fn), freeze=False) as call:
        recorder, arguments = call.recorder, call.private(primals)
        moving, input_structure = list(recorder.inputs), tree.flatten(arguments)[1]
        result, *aux = _split_aux(call.run_traced(fn, *arguments), has_aux)
        outputs, structure = _outputs(recorder, result)
        forward = _ready(call, (tree.unflatten(structure, outputs), *aux), level)
        wanted, seeded = _inexact_places(moving), _inexact_places(outputs)
        backward = recorder.graph(outputs).vjp(recorder.input_infos(), wanted, seeded)
        saved = list(map(_saved, recorder.operands))
    count = len(moving)

    def pullback(cotangent: Any) -> tuple[Any, ...]:
        if isinstance(fn, Subgraph) and not isinstance(cotangent, tuple | list):
            cotangent = (cotangent,)
        given = tree.flatten_like(structure, cotangent, "the cotangent must be like the result")
        with Call(f"pullback of {function_name(fn)}", freeze=False) as call:
            inner = call.recorder
            inputs = list(map(inner.argument, saved))
            for place in seeded:
                seed = inner.argument(_matched(given[place], outputs[place], "cotangent"))
                inputs.append(cast(seed, outputs[place]._dtype))
            found = dict(zip(wanted, inner.inline(backward, inputs), strict=True))
            gradients = [found[n] if n in found else _zeros_like(inputs[n]) for n in range(count)]
            run = _ready(call, tree.unflatten(input_structure, gradients), level)
        return tuple(run())

    out, *aux = forward()
    return out, pullback, *aux


def jvp(
    fn: _Function, primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """Gives (out, tangent): `fn(*primals)` and its derivative in the direction `tangents`."""
    if not (isinstance(primals, tuple | list) and isinstance(tangents, tuple | list)):
        raise TypeError("jvp takes its primals and its tangents as tuples or lists")
    with Call(function_name(fn), freeze=False) as call:
        recorder, arguments = call.recorder, call.private(tuple(primals))
        moving = list(recorder.inputs)
        given = tree.flatten_like(
            tree.flatten(arguments)[1], tangents, "the tangents must be like the primals"
        )
        result, *aux = _split_aux(call.run_traced(fn, *arguments), has_aux)
        outputs, structure = _outputs(recorder, result)
        moved = _inexact_places(moving)
        derivative = recorder.graph(outputs).jvp(recorder.input_infos(), moved)
        inputs = list(recorder.inputs)
        for place in moved:
            tangent = recorder.argument(_matched(given[place], moving[place], "tangent"))
            inputs.append(cast(tangent, moving[place]._dtype))
        trees = [
            tree.unflatten(structure, x) for x in (outputs, recorder.inline(derivative, inputs))
        ]
        run = _ready(call, (*trees, *aux), _level_of(fn))
    return tuple(run())
