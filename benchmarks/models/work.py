"""What a contender does in its own process, for each part of the benchmark."""

from __future__ import annotations

import dataclasses
import functools
import gc
import os
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from einjit._bench.timing import Call, Fingerprint, best_seconds, fingerprint

from . import decoding, memory
from .cases import Case
from .runtimes import RUNTIMES, Inputs


@dataclasses.dataclass(frozen=True)
class Entry:
    """One contender on one case."""

    contender: str
    name: str
    case: Case
    folder: Path  # For exported models and Inductor's cache.

    def in_precision(self, precision: str) -> Entry:
        return dataclasses.replace(self, case=dataclasses.replace(self.case, precision=precision))

    def compiled(self, model: nn.Module, freeze: bool = True) -> nn.Module:
        if self.contender == "eager":
            return model
        if self.contender.startswith("einjit"):
            options = {"freeze": freeze, "fallback": False}
            return torch.compile(model, backend="einjit", fullgraph=True, options=options)
        import torch._inductor.config as inductor

        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(self.folder / "inductor")
        inductor.freezing = freeze  # Dynamo reads it too, so it cannot be an option.
        return torch.compile(model, fullgraph=True)

    def laid_out(self, model: nn.Module) -> tuple[nn.Module, Inputs]:
        """PyTorch's own convolutions are faster with channels last."""
        inputs = self.case.inputs()
        if self.case.kind != "image" or self.contender == "einjit":
            return model, inputs
        last = {"memory_format": torch.channels_last}
        return model.to(**last), tuple(image.contiguous(**last) for image in inputs)

    def exported(self, part: str, build: Callable[[], tuple[nn.Module, Inputs]]) -> Call:
        return RUNTIMES[self.contender].call(build, self.folder / self.contender / part / self.name)


class Outcome(NamedTuple):
    result: Fingerprint
    figures: dict[str, float]
    calls: tuple[Call, ...] = ()  # Ways to do the work again, of which the fastest counts.


def _to_be_timed(*calls: Call) -> Outcome:
    return Outcome(fingerprint(torch.as_tensor(calls[0]()).float()), {}, calls)


def inference(entry: Entry) -> Outcome:
    case = entry.case
    if entry.contender in RUNTIMES:
        return _to_be_timed(entry.exported("inference", lambda: (case.forward(), case.inputs())))
    model, inputs = entry.laid_out(case.forward())
    calls = [functools.partial(entry.compiled(model), *inputs)]
    if entry.contender == "eager" and case.kind == "image":
        calls.append(functools.partial(case.forward(), *case.inputs()))
    return _to_be_timed(*calls)


def token(entry: Entry) -> Outcome:
    (prompt,) = entry.case.inputs()

    def build() -> tuple[nn.Module, Inputs]:
        step = decoding.ExportedStep(entry.case.model(), prompt)
        return step, step.inputs

    if entry.contender in RUNTIMES:
        return _to_be_timed(entry.exported("token", build))
    model = entry.case.model()
    calls = [decoding.with_static_cache(model, entry.compiled(model), prompt)]
    if entry.contender == "eager":
        calls.append(decoding.with_growing_cache(model, prompt))
    return _to_be_timed(*calls)


def bfloat16_inference(entry: Entry) -> Outcome:
    return inference(entry.in_precision("bfloat16"))


def int8_token(entry: Entry) -> Outcome:
    """ONNX Runtime quantises the float32 model itself."""
    if entry.contender == "onnxruntime":
        return token(dataclasses.replace(entry, contender="onnxruntime-int8"))
    return token(entry if entry.contender == "einjit-float32" else entry.in_precision("int8"))


def _bytes_before_compiling(entry: Entry, grad: bool) -> int:
    """A small model goes first, so that the compiler's own code is not counted."""
    with torch.set_grad_enabled(grad):
        output = entry.compiled(nn.Linear(8, 8), freeze=not grad)(torch.ones(8, 8))
        if grad:
            output.sum().backward()
    return memory.held_bytes()


def training(entry: Entry) -> Outcome:
    """Dropout is off, since each contender draws other masks. Batch norms are in training mode."""
    is_decoder = entry.case.kind == "decoder"
    model, inputs = entry.laid_out(entry.case.model() if is_decoder else entry.case.forward())
    for module in model.modules():
        module.training = isinstance(module, nn.BatchNorm2d)
    before = _bytes_before_compiling(entry, grad=True)
    compiled = entry.compiled(model, freeze=False)

    @functools.cache
    def cotangent(shape: torch.Size) -> Tensor:
        return torch.randn(shape, generator=torch.Generator().manual_seed(2))

    @torch.enable_grad()
    def step() -> None:
        model.zero_grad()
        if is_decoder:
            compiled(*inputs, labels=inputs[0], use_cache=False).loss.backward()
        else:
            output = compiled(*inputs)
            output.backward(cotangent(output.shape))

    step()
    model.zero_grad()
    peak = memory.peak_bytes(step) - before
    gradients = [p.grad.flatten() for p in model.parameters() if p.grad is not None]
    return Outcome(fingerprint(torch.cat(gradients)), {"bytes": peak}, (step,))


def first_call(entry: Entry) -> Outcome:
    model, inputs = entry.laid_out(entry.case.forward())
    with tempfile.TemporaryDirectory() as empty:
        tempfile.tempdir = empty  # Inductor keeps its precompiled headers here, not in its cache.
        try:
            start = time.perf_counter()
            result = dataclasses.replace(entry, folder=Path(empty)).compiled(model)(*inputs)
            seconds = time.perf_counter() - start
        finally:
            tempfile.tempdir = None
    return Outcome(fingerprint(result), {"seconds": seconds})


def frozen_memory(entry: Entry) -> Outcome:
    """What stays after a prompt and a token, or else after batches of two sizes."""
    is_decoder = entry.case.kind == "decoder"
    model, inputs = entry.laid_out(entry.case.model() if is_decoder else entry.case.forward())
    before = _bytes_before_compiling(entry, grad=False)
    compiled = entry.compiled(model)
    if is_decoder:
        result = decoding.with_static_cache(compiled, compiled, *inputs)()
    else:
        compiled(*(torch.cat([tensor, tensor]) for tensor in inputs))
        result = compiled(*inputs)
    weights = sum(parameter.nbytes for parameter in model.parameters())
    figures = {"bytes": memory.held_bytes() - before, "weights": weights}
    return Outcome(fingerprint(result), figures)


_calls: list[Call] = []


def begin(work: Callable[[Entry], Outcome], entry: Entry) -> tuple[Fingerprint, dict[str, Any]]:
    """Does the work once, and keeps it for `time_again` in place of the last case's."""
    warnings.simplefilter("ignore", FutureWarning)
    _calls.clear()
    if entry.contender.startswith(("einjit", "inductor")) and work is not first_call:
        torch.compiler.reset()
    gc.collect()
    with torch.no_grad():
        outcome = work(entry)
    _calls.extend(outcome.calls)
    return outcome.result, outcome.figures


def time_again(budget: float) -> float:
    with torch.no_grad():
        return min(best_seconds(call, budget / len(_calls)) for call in _calls)
