"""grad, value_and_grad, vjp and jvp: the function is traced, and its graph is differentiated."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from einjit import _tensor_storage
from einjit._subgraph import Subgraph
from einjit._trace import dtypes, snapshots, tree
from einjit._trace.jitted import Jitted
from einjit._trace.recorder import (
    WEAK_TYPES,
    Recorder,
    as_array,
    broadcast,
    cast,
    dtype_of,
    is_tensor,
)
from einjit._trace.traced import Traced, function_name, is_scalar
from einjit._trace.tracer import Tracer

_Function = Callable[..., Any]


def _level_of(function: _Function) -> int | None:
    if isinstance(function, Subgraph):
        return function._run_level
    return function._gopt_level if isinstance(function, Jitted) else 2


def _traced_tree(recorder: Recorder, value: Any) -> Any:
    leaves, structure = tree.flatten(value)
    return tree.unflatten(
        structure, [recorder.argument(as_array(x), is_scalar=is_scalar(x)) for x in leaves]
    )


def _traced_tensors(recorder: Recorder, value: Any) -> Any:
    """An argument that is held constant stays as it is, unless NumPy could not work on it."""
    leaves, structure = tree.flatten(value)
    if not any(map(is_tensor, leaves)):
        return value
    return tree.unflatten(structure, [recorder.argument(x) if is_tensor(x) else x for x in leaves])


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


def _differentiated(
    function: _Function, argnums: Any, has_aux: bool, returned: Callable[..., Any]
) -> _Function:
    """`returned` makes the call's result from the gradients, the value, and any aux."""
    if not callable(function):
        raise TypeError(f"a function or a Subgraph is needed, not a {type(function).__name__}")

    @functools.wraps(function, updated=())
    def differentiated(*args: Any, **keywords: Any) -> Any:
        positions = _positions(argnums, len(args))
        arguments = [_lend(x) for x in args]
        lent = [x for n, x in enumerate(arguments) if n not in positions and type(x) is np.ndarray]
        with Recorder(function_name(function), freeze=False, borrowed=lent) as recorder:
            for n in positions:
                arguments[n] = _traced_tree(recorder, args[n])
            wanted = list(range(len(recorder.inputs)))
            if exact := [x for x in recorder.inputs if not dtypes.is_inexact(x._dtype)]:
                raise TypeError(
                    f"grad needs floating-point or complex arguments, not {exact[0]._dtype}"
                )
            structure = tree.flatten(tuple(arguments[n] for n in positions))[1]
            arguments = [_traced_tensors(recorder, x) for x in arguments]
            result = function(*arguments, **_traced_tensors(recorder, keywords))
            result, *aux = _split_aux(result, has_aux)
            loss = _loss(recorder, function, result)
            backward = recorder.graph([loss]).vjp(recorder.input_infos(), wanted, [0])
            one = recorder.constant(1, loss._dtype)
            found = tree.unflatten(structure, recorder.inline(backward, [*recorder.inputs, one]))
            gradients = found if isinstance(argnums, Sequence) else found[0]
            traced = Traced(recorder, returned(gradients, loss, *aux), _level_of(function))
        return traced()

    return differentiated


def grad(fn: _Function, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> _Function:
    """The gradient of `fn`, which returns a real scalar, by the arguments at `argnums`.

    Arguments may be nested tuples, lists and dicts of arrays. For a complex argument the gradient
    is d/dRe + i d/dIm. With `has_aux`, `fn` returns (loss, aux) and this gives (gradient, aux).
    """
    return _differentiated(
        fn, argnums, has_aux, lambda gradients, _, *aux: (gradients, *aux) if aux else gradients
    )


def value_and_grad(
    fn: _Function, argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> _Function:
    """As `grad`, but gives (value, gradient), computed by one graph."""
    return _differentiated(
        fn, argnums, has_aux, lambda gradients, *value: (value if has_aux else value[0], gradients)
    )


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
    return list(map(recorder.lift, leaves)), structure


def vjp(fn: _Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Gives (out, pullback), and aux with `has_aux`.

    `pullback(cotangent)` takes a value like `out`, and gives a tuple with the gradient for each
    primal; that of an integer or bool primal is zero.
    """
    level = _level_of(fn)
    with Recorder(function_name(fn), freeze=False) as recorder:
        arguments = _traced_tree(recorder, primals)
        moving, input_structure = list(recorder.inputs), tree.flatten(arguments)[1]
        result, *aux = _split_aux(fn(*arguments), has_aux)
        outputs, structure = _outputs(recorder, result)
        forward = Traced(recorder, (tree.unflatten(structure, outputs), *aux), level)
        wanted, seeded = _inexact_places(moving), _inexact_places(outputs)
        backward = recorder.graph(outputs).vjp(recorder.input_infos(), wanted, seeded)
    saved = list(map(_saved, recorder.operands))

    def pullback(cotangent: Any) -> tuple[Any, ...]:
        if isinstance(fn, Subgraph) and not isinstance(cotangent, tuple | list):
            cotangent = (cotangent,)
        given = tree.flatten_like(structure, cotangent, "the cotangent must be like the result")
        with Recorder(f"pullback of {function_name(fn)}", freeze=False) as inner:
            inputs = list(map(inner.argument, saved))
            for place in seeded:
                seed = inner.argument(_matched(given[place], outputs[place], "cotangent"))
                inputs.append(cast(seed, outputs[place]._dtype))
            found = dict(zip(wanted, inner.inline(backward, inputs), strict=True))
            gradients = [
                found[n] if n in found else _zeros_like(inputs[n]) for n in range(len(moving))
            ]
            traced = Traced(inner, tree.unflatten(input_structure, gradients), level)
        return tuple(traced())

    out, *aux = forward()
    return out, pullback, *aux


def jvp(
    fn: _Function, primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """Gives (out, tangent): `fn(*primals)` and its derivative in the direction `tangents`."""
    if not (isinstance(primals, tuple | list) and isinstance(tangents, tuple | list)):
        raise TypeError("jvp takes its primals and its tangents as tuples or lists")
    with Recorder(function_name(fn), freeze=False) as recorder:
        arguments = _traced_tree(recorder, tuple(primals))
        moving = list(recorder.inputs)
        given = tree.flatten_like(
            tree.flatten(arguments)[1], tangents, "the tangents must be like the primals"
        )
        result, *aux = _split_aux(fn(*arguments), has_aux)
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
        traced = Traced(recorder, (*trees, *aux), _level_of(fn))
    return tuple(traced())
