"""A process for each contender, stopped while another one works."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, TypeVar
from unittest import mock

T = TypeVar("T")

_EXIT_SECONDS = 3
_THREAD_VARIABLES = [
    f"{library}_NUM_THREADS" for library in ("EINJIT", "OMP", "OPENBLAS", "MKL", "BLIS", "TBLIS")
]


class WorkerError(Exception):
    """A task raised an exception, crashed its process or was cut off."""


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _attempt(function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[Any, str | None]:
    try:
        return function(*arguments), None
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0]
        return None, f"{type(error).__name__}: {first_line}"


def _serve(connection: Connection, threads: int) -> None:
    # In a group of its own, a stopped worker is hung up on by the kernel if its parent is killed.
    os.setpgid(0, 0)
    if hasattr(os, "sched_setaffinity"):  # JAX has no setting for its threads.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            connection.send(_attempt(*connection.recv()))


class _Worker:
    def __init__(self, threads: int) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, threads))
        with mock.patch.dict(os.environ, dict.fromkeys(_THREAD_VARIABLES, str(threads))):
            self._process.start()
        theirs.close()
        self._idle = False

    def run(self, task: object, timeout: float) -> tuple[Any, str | None]:
        self._set_idle(False)
        try:
            self._connection.send(task)
            if not self._connection.poll(timeout):
                raise WorkerError(f"cut off after {timeout:g} s")
            reply = self._connection.recv()
        except (EOFError, ConnectionError):
            raise WorkerError("crashed") from None
        self._set_idle(True)
        return reply

    def close(self) -> None:
        self._connection.close()
        if self._idle:
            self._set_idle(False)
            self._process.join(_EXIT_SECONDS)
        self._process.kill()
        self._process.join()

    def _set_idle(self, idle: bool) -> None:
        assert self._process.pid is not None
        os.kill(self._process.pid, signal.SIGSTOP if idle else signal.SIGCONT)
        self._idle = idle


class Workers:
    """Named processes, started on first use. Idle thread pools spin, so idle ones are stopped."""

    def __init__(self, threads: int | None = None, timeout: float = 60.0) -> None:
        self.threads = threads or usable_cores()
        self._timeout = timeout
        self._workers: dict[str, _Worker] = {}

    def __enter__(self) -> Workers:
        return self

    def __exit__(self, *exception: object) -> None:
        for name in list(self._workers):
            self.end(name)

    def run(self, name: str, function: Callable[..., T], *arguments: object) -> T:
        """Returns `function(*arguments)`, as computed by the process called `name`."""
        if name not in self._workers:
            self._workers[name] = _Worker(self.threads)
        try:
            value, failure = self._workers[name].run((function, arguments), self._timeout)
        except WorkerError:
            self.end(name)
            raise
        if failure:
            raise WorkerError(failure)
        return value

    def end(self, name: str) -> None:
        """Ends a process, so that the next task of that name starts in a fresh one."""
        self._workers.pop(name).close()
