"""Builds a subgraph by running its body once, on variables."""

import functools
import inspect
import linecache
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from einjit import _arguments, _core, ops
from einjit._subgraph import Subgraph

_SLICES = {"[?:]": (0, True, False, False, False), "[:?]": (0, False, True, False, False)}


@functools.lru_cache(maxsize=1024)
def _is_library(module: str | None) -> bool:
    return (module or "").startswith(("einjit.", "numpy.", "scipy."))


@functools.lru_cache(maxsize=4096)
def _line_at(file: str, line: int) -> str:
    text = linecache.getline(file, line).strip()
    return f"{file}:{line}: {text}" if text else f"{file}:{line}"


def user_line() -> str:
    """Where the innermost code outside einjit and the array libraries stands, with its text."""
    frame = sys._getframe(1)
    while _is_library(frame.f_globals.get("__name__")) and (caller := frame.f_back):
        frame = caller
    return _line_at(frame.f_code.co_filename, frame.f_lineno)


class Variable:
    """A value of the subgraph that is being built."""

    def __init__(self, body: "_Body", value: int) -> None:
        self._body = body
        self._value = value

    def _call_subgraph(self, subgraph: Subgraph, args: Sequence[Any]) -> tuple["Variable", ...]:
        return self._body.inline(subgraph, args)

    def _refuse_to_read(self, *_args: Any, **_keywords: Any) -> NoReturn:
        raise TypeError(
            f"subgraph {self._body.name!r}: a variable has no value while the body runs; "
            "apply ops to it with f(...), and choose between values with f('where', ...)"
        )

    __bool__ = __array__ = _refuse_to_read

    def __repr__(self) -> str:
        return f"<variable %{self._value} of subgraph {self._body.name!r}>"


def _op_for_string(text: str, arity: int) -> ops._Op:
    if text in _SLICES:
        return ops.Subtensor([_SLICES[text]])
    return ops.Elemwise("neg" if text == "-" and arity == 1 else text)


class _Body:
    """The `f` and `c` that a body is given, and the graph that they add to."""

    def __init__(self, name: str, dtype: str) -> None:
        self.name = name
        self._dtype = dtype
        self._builder = _core.GraphBuilder(name, dtype)

    def new_inputs(self, count: int) -> list[Variable]:
        return [Variable(self, self._builder.add_input()) for _ in range(count)]

    def apply(self, op: Any, *args: Any, nr_out: int | None = None) -> Any:
        """Applies an op, a string that stands for one, or a subgraph."""
        results = self.inline(op, args) if isinstance(op, Subgraph) else (self._add(op, args),)
        if nr_out is None:
            return results[0] if len(results) == 1 else results
        if nr_out != len(results):
            raise ValueError(self._blame(f"{op!r} has {len(results)} outputs, not {nr_out}"))
        return results

    def constant(self, value: Any, dtype: Any = None, device: Any = None) -> Variable:
        """Makes a constant, by default of the subgraph's dtype."""
        _arguments.check_device(device)
        name = self._dtype if dtype is None else _arguments.dtype_name(dtype)
        array = np.asarray(value, dtype="float64" if name == "bfloat16" else name)
        return Variable(self, self._builder.add(_core.Op.constant(array, name), (), user_line()))

    def inline(self, callee: Subgraph, args: Sequence[Any]) -> tuple[Variable, ...]:
        expected = len(callee._graph.inputs)
        if len(args) != expected:
            raise ValueError(
                self._blame(f"subgraph {callee.name!r} takes {expected} inputs, not {len(args)}")
            )
        outputs = self._builder.inline(callee._graph, self._values(args, "an argument"))
        return tuple(Variable(self, value) for value in outputs)

    def finish(self, outputs: Sequence[Any], has_grad: Sequence[Any]) -> _core.Graph:
        if len(has_grad) != len(outputs):
            raise ValueError(
                f"subgraph {self.name!r} has {len(outputs)} outputs, "
                f"but {len(has_grad)} flags that say which carry a gradient"
            )
        return self._builder.finish(self._values(outputs, "an output"), list(map(bool, has_grad)))

    def _add(self, op: Any, args: Sequence[Any]) -> Variable:
        if isinstance(op, str):
            try:
                op = _op_for_string(op, len(args))
            except ValueError as error:
                raise ValueError(self._blame(str(error))) from None
        if not isinstance(op, ops._Op):
            raise TypeError(self._blame(f"f takes an op of einjit.ops or a string, not {op!r}"))
        values = self._values(args, f"an argument of {op!r}")
        return Variable(self, self._builder.add(op._native(), values, user_line()))

    def _values(self, variables: Sequence[Any], role: str) -> list[int]:
        for variable in variables:
            if not isinstance(variable, Variable):
                kind = type(variable).__name__
                raise TypeError(
                    self._blame(f"{role} is a {kind}, not a variable; c(...) makes a constant")
                )
            if variable._body is not self:
                raise ValueError(self._blame(f"{role} is {variable!r}, which is another graph's"))
        return [variable._value for variable in variables]

    def _blame(self, mistake: str) -> str:
        return f"subgraph {self.name!r}: {mistake} (at {user_line()})"


def _is_sequence(value: Any) -> bool:
    return isinstance(value, tuple | list)


def _build_plain(body: _Body, returned: Any) -> _core.Graph:
    if inspect.isgenerator(returned):
        raise TypeError(f"subgraph {body.name!r}: a body that yields needs custom_grad=True")
    if not (_is_sequence(returned) and len(returned) == 2 and all(map(_is_sequence, returned))):
        raise TypeError(
            f"subgraph {body.name!r}: the body must return its outputs and which of them carry a "
            f"gradient, as in `return (y,), (True,)`, not {returned!r}"
        )
    return body.finish(*returned)


def _build_with_custom_grad(body: _Body, steps: Any, inputs: list[Variable]) -> _core.Graph:
    misuse = TypeError(
        f"subgraph {body.name!r}: with custom_grad=True the body is a generator that yields twice: "
        "`(dy,) = yield (y,)`, then `yield (dx, dw)`"
    )

    def advance(sent: Any) -> Sequence[Any]:
        try:
            yielded: Sequence[Any] = steps.send(sent)
        except StopIteration:
            raise misuse from None
        if not _is_sequence(yielded):
            raise misuse
        return yielded

    if not inspect.isgenerator(steps):
        raise misuse
    outputs = advance(None)
    forward = body.finish(outputs, [True] * len(outputs))
    gradients = advance(body.new_inputs(len(outputs)))
    if len(gradients) != len(inputs):
        raise ValueError(
            f"subgraph {body.name!r} has {len(inputs)} inputs, but yields {len(gradients)} "
            "gradients; yield None for an input that has none"
        )
    backward = body.finish(
        [x if dx is None else dx for x, dx in zip(inputs, gradients, strict=True)],
        [dx is not None for dx in gradients],
    )
    return forward.with_custom_grad(backward.simplify())


def subgraph_fn(
    name: str,
    dtype: Any,
    device: Any,
    nr_inputs: int,
    gopt_level: int | None = None,
    jit_fusion: bool = False,
    custom_grad: bool = False,
    *,
    interpret: bool = False,
) -> Callable[[Callable[..., Any]], Subgraph]:
    """Turns `body(inputs, f, c)` into a `Subgraph`.

    The body runs once, before any size is known. `f(op, *variables)` applies an op and
    `c(value)` makes a constant of `dtype`. It returns the outputs and, for each, whether it
    carries a gradient. With `custom_grad` it yields the outputs instead, receives their
    gradients, and yields the inputs' gradients.
    """
    _arguments.check_device(device)
    dtype_name = _arguments.dtype_name("float32" if dtype is None else dtype)
    level = _arguments.check_gopt_level(gopt_level)
    if jit_fusion and abs(level) < 2:
        level = -2 if level < 0 else 2
    if operator.index(nr_inputs) < 0:
        raise ValueError(f"nr_inputs must not be negative, but is {nr_inputs}")

    def build(function: Callable[..., Any]) -> Subgraph:
        body = _Body(name, dtype_name)
        inputs = body.new_inputs(nr_inputs)
        returned = function(list(inputs), body.apply, body.constant)
        if custom_grad:
            graph = _build_with_custom_grad(body, returned, inputs)
        else:
            graph = _build_plain(body, returned)
        subgraph = Subgraph(graph, level, interpret)
        subgraph.__doc__ = function.__doc__
        return subgraph

    return build
