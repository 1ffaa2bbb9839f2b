"""The parts of the benchmark, and how one case of a part is run and checked."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Callable, Sequence
from pathlib import Path

from einjit._bench.race import WRONG, Race
from einjit._bench.timing import tolerance_of
from einjit._bench.workers import WorkerError, Workers

from . import work
from .cases import CASES, Case

IN_PYTORCH = ("eager", "inductor", "einjit")
CONTENDERS = (*IN_PYTORCH, "onnxruntime", "openvino")
_ROUNDS = 3


@dataclasses.dataclass(frozen=True)
class Part:
    title: str
    work: Callable[[work.Entry], work.Outcome]
    contenders: Sequence[str]
    usual_cases: Sequence[str]
    is_timed: bool = True
    needs_new_processes: bool = False
    tolerance: float = tolerance_of("float32")


PARTS = {
    "inference": Part("Inference with freeze", work.inference, CONTENDERS, list(CASES)),
    "token": Part("One token", work.token, CONTENDERS, ["distilgpt2", "smollm2"]),
    "bfloat16": Part(
        "Inference in bfloat16",
        work.bfloat16_inference,
        IN_PYTORCH,
        ["minilm-1x128", "minilm-8x64", "t5-encoder", "dinov2", "resnet18"],
        tolerance=0.1,
    ),
    "int8-token": Part(
        "One token with int8 weights",
        work.int8_token,
        ("einjit", "einjit-float32", "inductor", "onnxruntime"),
        ["smollm2"],
        tolerance=0.2,
    ),
    "training": Part(
        "Forward and backward",
        work.training,
        IN_PYTORCH,
        ["minilm-8x64", "distilgpt2", "dinov2", "resnet18-8"],
        needs_new_processes=True,
        # A rounding that carries a ReLU's input across zero changes whole gradients. On ResNet-18,
        # eager's with channels last are up to 3% from those in float64.
        tolerance=5e-2,
    ),
    "first-call": Part(
        "The first call",
        work.first_call,
        ("inductor", "einjit"),
        ["minilm-1x128", "distilgpt2", "resnet18"],
        is_timed=False,
        needs_new_processes=True,
    ),
    "memory": Part(
        "Memory held with freeze",
        work.frozen_memory,
        ("einjit",),
        ["minilm-1x128", "distilgpt2", "smollm2", "resnet18"],
        is_timed=False,
        needs_new_processes=True,
    ),
}


@dataclasses.dataclass
class Result(Race):
    kind: str = ""
    bytes: dict[str, float] = dataclasses.field(default_factory=dict)
    weights: float | None = None  # In bytes.


def time_in_turns(workers: Workers, names: Sequence[str], budget: float, result: Result) -> None:
    """In several rounds, so that a slow spell of the machine does not fall on one contender."""
    for name in list(names) * _ROUNDS:
        if name in result.failures:
            continue
        try:
            seconds = workers.run(name, work.time_again, budget / _ROUNDS)
            result.seconds[name] = min(seconds, result.seconds.get(name, math.inf))
        except WorkerError as error:
            result.failures[name] = str(error)
            result.seconds.pop(name, None)


def run_case(
    workers: Workers,
    part: Part,
    name: str,
    case: Case,
    contenders: Sequence[str],
    folder: Path,
    budget: float,
) -> Result:
    result = Result(kind=case.kind)
    entered = [each for each in part.contenders if each in contenders]
    processes = list(dict.fromkeys(["eager", *entered]))
    expected = None
    for contender in processes:
        if part.needs_new_processes and contender in entered:
            with contextlib.suppress(KeyError):
                workers.end(contender)
        entry = work.Entry(contender, name, case, folder)
        try:
            found, figures = workers.run(contender, work.begin, part.work, entry)
        except WorkerError as error:
            result.failures[contender] = str(error)
            if expected is None:
                return result
            continue
        expected = expected or found
        if not found.matches(expected, part.tolerance):
            result.failures[contender] = WRONG
        elif contender in entered:
            result.weights = figures.pop("weights", None)
            for figure, value in figures.items():
                getattr(result, figure)[contender] = value
    if part.is_timed:
        time_in_turns(workers, entered, budget, result)
    return result
