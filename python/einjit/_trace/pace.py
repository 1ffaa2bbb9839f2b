"""Notices a trace that would take minutes, and says so early."""

import math
import warnings

from einjit._subgraph_fn import user_line
from einjit._trace.errors import RunsPlain

# Reads and writes of single elements, with no work on whole arrays between them.
_ELEMENTS_TO_WARN = 1_000
_ELEMENTS_TO_GIVE_UP = 30_000
_NODES_TO_WARN = 1_000_000
_LEAST_WHOLE_ARRAY = 8


class Pace:
    def __init__(self, name: str) -> None:
        self.may_run_plain = False
        self._elements = 0
        self._name = name
        self._has_warned = False

    def note_element(self) -> None:
        self._elements += 1
        if self._elements == _ELEMENTS_TO_WARN:
            outcome = f" After {_ELEMENTS_TO_GIVE_UP:,} of them, it runs uncompiled."
            self._warn(
                "loops over single elements, and einjit traces each of them; write the loop with "
                f"whole arrays, or use Numba for it.{outcome * self.may_run_plain}"
            )
        elif self._elements == _ELEMENTS_TO_GIVE_UP and self.may_run_plain:
            raise RunsPlain

    def note_result(self, shape: tuple[int, ...], nodes: int) -> None:
        if math.prod(shape) >= _LEAST_WHOLE_ARRAY:
            self._elements = 0
        if nodes > _NODES_TO_WARN:
            self._warn(
                "takes long to trace, as every turn of its loops is run once; jit a function of "
                "fewer turns, and call that in a loop."
            )

    def run_plain_if_possible(self, reason: str) -> None:
        if self.may_run_plain:
            self._has_warned = False
            self._warn(f"{reason}, so it runs uncompiled.")
            raise RunsPlain

    def _warn(self, problem: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            message = f"{self._name} {problem}\n  at {user_line()}"
            warnings.warn(message, RuntimeWarning, stacklevel=1)
