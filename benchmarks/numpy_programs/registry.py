"""The list of programs, each with what makes its arguments."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

_Function = TypeVar("_Function", bound=Callable[..., Any])
Maker = Callable[[np.random.Generator], tuple[Any, ...]]


class Program(NamedTuple):
    function: Callable[..., Any]
    make_arguments: Maker

    def arguments(self) -> tuple[Any, ...]:
        return self.make_arguments(np.random.default_rng(0))


PROGRAMS: dict[str, Program] = {}


def program(make_arguments: Maker) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        PROGRAMS[function.__name__] = Program(function, make_arguments)
        return function

    return register
