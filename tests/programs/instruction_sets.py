"""Repeats each run of a graph on the processor's narrower instruction sets.

A process keeps to one, so each has a process of its own. Tracing is the same on all, and is most
of a small program's cost, so only the graphs are sent there.
"""

import contextlib
import functools
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from einjit import _core
from einjit._trace import footprints

NAMES = ["portable", "avx2", "avx512"]

_run = _core.run


def narrower() -> list[str]:
    return NAMES[: NAMES.index(_core.configuration()["isa"])]


@functools.cache
def _server(name: str) -> "subprocess.Popen[bytes]":
    """It ends when this process does, which closes its input."""
    return subprocess.Popen(
        [sys.executable, "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=Path(__file__).parents[2],
        env={**os.environ, "EINJIT_ISA": name, "PYTHONPATH": os.pathsep.join(sys.path)},
    )


def _send(message: Any, stream: Any) -> None:
    pickle.dump(message, stream)
    stream.flush()


def _reply(name: str) -> Any:
    server: Any = _server(name)
    try:
        return pickle.load(server.stdout)
    except EOFError:
        _server.cache_clear()
        return f"crashed with status {server.wait()}"


def _results(graph: _core.Graph, operands: Sequence[Any], *options: Any) -> Any:
    """The outputs, then the operands that have been written to."""
    outputs = _run(graph, operands, *options)
    written = [operands[place] for places in options[1:] for place in places]
    return outputs, written


@contextlib.contextmanager
def repeated(difference: Callable[[Any, Any], str | None]) -> Iterator[None]:
    """Within it, a run raises if another instruction set gives results that differ.

    A jitted function takes the way through Python, where its run can be seen.
    """
    names = narrower()

    def run_on_all(graph: _core.Graph, operands: Sequence[Any], *options: Any) -> Any:
        if not all(issubclass(type(x), np.ndarray) for x in operands):
            return _run(graph, operands, *options)
        before = [(footprints.of_array(x), x.copy()) for x in operands]
        results = _results(graph, operands, *options)
        for name in names:
            _send((graph.serialize(), before, options), _server(name).stdin)
        for name, reply in [(name, _reply(name)) for name in names]:
            if failure := reply if isinstance(reply, str) else difference(reply, results):
                raise AssertionError(f"with EINJIT_ISA={name}, {failure}")
        return results[0]

    with mock.patch.multiple(_core, run=run_on_all, run_and_keep_warm=lambda *_: None):
        yield


def _serve() -> None:
    while sys.stdin.buffer.peek(1):
        graph, pickled, options = pickle.load(sys.stdin.buffer)
        operands = [
            footprint.stand_in(x.dtype) for footprint, x in pickled
        ]  # Pickle drops strides.
        for operand, (_, values) in zip(operands, pickled, strict=True):
            operand[...] = values
        try:
            reply = _results(_core.Graph.deserialize(graph), operands, *options)
        except Exception as error:
            reply = f"{type(error).__name__}: {error}"
        _send(reply, sys.stdout.buffer)


if __name__ == "__main__":
    _serve()
