"""Times einjit against torch.einsum on tensors: with gradients, on small calls and in models."""

from __future__ import annotations

import functools
import importlib.util
import sys
from collections.abc import Callable, Sequence
from typing import Any

import einjit
from einjit._bench.problem import Problem, random_array
from einjit._bench.race import Judge, Race
from einjit._bench.timing import Call, Fingerprint, fingerprint, tolerance_of
from einjit._bench.workers import Workers

from . import harness
from .einsum import load_cases

# Takes whether to use einjit, and gives the call to time.
Case = Callable[[bool], Call]

_CONTENDERS = ["einjit", "torch"]
_BUDGETS = {"backward": 0.3, "small": 0.1, "models": 2.0}


class _Gradients:
    """Joined only when the result is checked, and not while it is timed."""

    def __init__(self, tensors: Sequence[Any]) -> None:
        self._tensors = tensors

    def __array__(self, *_args: Any, **_keywords: Any) -> Any:
        import torch

        return torch.cat([x.detach().flatten() for x in self._tensors]).numpy()


def _einsum_call(problem: Problem, ours: bool, *, requires_grad: bool, backward: bool) -> Call:
    import torch

    operands = [torch.from_numpy(x).requires_grad_(requires_grad) for x in problem.operands()]
    call = functools.partial(einjit.einsum if ours else torch.einsum, problem.equation, *operands)
    if not backward:
        return (lambda: call().detach()) if requires_grad else call
    shape: Any = einjit.einsum_shape(problem.equation, *problem.shapes)
    cotangent = torch.from_numpy(random_array(shape, problem.dtype, seed=len(operands)))
    return lambda: _Gradients(torch.autograd.grad(call(), operands, cotangent))


def xlnet_step(width: int = 256, length: int = 128) -> Callable[[], list[Any]]:
    """A forward and backward pass of XLNet, which gives the logits and then the gradients."""
    import torch
    from transformers import XLNetConfig, XLNetLMHeadModel

    torch.manual_seed(0)
    config = XLNetConfig(
        vocab_size=500, d_model=width, n_layer=2, n_head=4, d_inner=2 * width, dropout=0.0
    )
    model = XLNetLMHeadModel(config)
    tokens, segments = torch.randint(500, (4, length)), torch.randint(2, (4, length))

    def step() -> list[Any]:
        model.zero_grad()
        output = model(tokens, token_type_ids=segments, labels=tokens, use_mems=False)
        output.loss.backward()
        return [output.logits, *(p.grad for p in model.parameters() if p.grad is not None)]

    return step


def _xlnet() -> Call:
    step = xlnet_step()
    return lambda: _Gradients(step())


def _pair_model() -> Call:
    from examples.train_pair_model import training_step

    step = training_step()
    for _ in range(3):  # So that the loss which is checked depends on the gradients.
        step()
    return step


def _model_call(make: Callable[[], Call], ours: bool) -> Call:
    if ours:
        importlib.import_module("torch")
        einjit.patch()
    return make()


def _cases(part: str) -> dict[str, Case]:
    if part == "models":
        models = {"training step": _pair_model}
        if importlib.util.find_spec("transformers"):
            models["XLNet"] = _xlnet
        else:
            print("XLNet: skipped, as transformers is not installed", file=sys.stderr)
        return {name: functools.partial(_model_call, make) for name, make in models.items()}
    backward = part == "backward"
    return {
        case.name + suffix: functools.partial(
            _einsum_call, case.problem, requires_grad=requires_grad, backward=backward
        )
        for case in load_cases()
        if case.family == ("dl" if backward else "tiny")
        for suffix, requires_grad in (
            {"": True} if backward else {"": False, ", grad": True}
        ).items()
    }


def _expected(case: Case) -> Fingerprint:
    return fingerprint(case(False)())


def _race(workers: Workers, budget: float, case: Case) -> Race:
    judge = Judge(workers, workers.run("torch", _expected, case), tolerance_of("float32"), budget)
    for name in _CONTENDERS:
        judge.enter(name, functools.partial(case, name == "einjit"))
    return judge.race


def main(arguments: Sequence[str] | None = None) -> int:
    parser = harness.argument_parser(__doc__)
    harness.add_name_filter(parser)
    parser.add_argument("--part", choices=_BUDGETS, default="backward")
    options = parser.parse_args(arguments)
    cases = {name: case for name, case in _cases(options.part).items() if options.name.search(name)}
    with Workers(options.threads, timeout=300) as workers:
        races = harness.run_races(cases, functools.partial(_race, workers, _BUDGETS[options.part]))
    return harness.finish(options, races, _CONTENDERS)


if __name__ == "__main__":
    raise SystemExit(main())
