"""Times models whose sequence length changes on every call."""

from __future__ import annotations

import random
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._inductor import config as inductor

from einjit._bench.workers import Workers

from .. import harness
from .cases import CASES

_ENCODERS = ("minilm-1x128", "t5-encoder")
_DECODERS = ("distilgpt2", "smollm2")
_LENGTHS = range(8, 257)
_FIRST_CALLS = 20
_PROMPTS = (16, 80, 144, 208)
_TOKENS = 64
_FIRST_TOKENS = 3  # Dynamo traces again for the first two.


def _seconds_of(call: Callable[..., object], *arguments: Tensor) -> float:
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def _compiled(model: Any, contender: str) -> Any:
    if contender == "einjit":
        return torch.compile(model, backend=contender, dynamic=True, options={"freeze": True})
    # Dynamo reads this setting too, so it cannot be an option.
    return inductor.patch(freezing=True)(torch.compile(model, dynamic=True))


@torch.no_grad()
def _encoder(name: str) -> dict[str, float]:
    """The mean time of a call at a new length, of the next at that length, and of Inductor's."""
    ours, theirs = (_compiled(CASES[name].forward(), x) for x in ("einjit", "inductor"))
    rows = []
    for length in random.Random(0).sample(_LENGTHS, len(_LENGTHS)):
        tokens = torch.randint(1000, (1, length))
        inputs = tokens, torch.ones_like(tokens)
        rows.append([_seconds_of(call, *inputs) for call in (ours, ours, theirs, theirs)])
        # Ours runs last, so that its next call finds its own weights in the caches.
        torch.testing.assert_close(theirs(*inputs), ours(*inputs), rtol=1e-3, atol=1e-3)
    unseen, seen, _, peer = map(statistics.mean, zip(*rows[_FIRST_CALLS:], strict=True))
    return {"unseen": unseen, "seen": seen, "inductor": peer}


def _generate(model: Any, prompt: Tensor, **settings: Any) -> tuple[Tensor, float]:
    """The tokens, and the mean time of one."""
    moments = []

    def note(_tokens: Tensor, scores: Tensor) -> Tensor:
        moments.append(time.perf_counter())
        return scores

    settings |= {"min_new_tokens": _TOKENS, "max_new_tokens": _TOKENS, "pad_token_id": 0}
    tokens = model.generate(
        prompt, attention_mask=torch.ones_like(prompt), logits_processor=[note], **settings
    )
    return tokens, (moments[-1] - moments[_FIRST_TOKENS]) / (_TOKENS - 1 - _FIRST_TOKENS)


def _decoder(name: str) -> dict[str, float]:
    """The growing cache never has the same length twice. The static one is just long enough."""
    torch._dynamo.config.recompile_limit = 32
    model: Any = CASES[name].model()
    model.compile(backend="einjit", options={"freeze": True})
    times: dict[str, list[float]] = {"growing": [], "static": []}
    for length in _PROMPTS:
        prompt = torch.randint(1000, (1, length), generator=torch.Generator().manual_seed(1))
        tokens, seconds = _generate(model, prompt, do_sample=False)
        times["growing"].append(seconds)
        same, seconds = _generate(model, prompt, do_sample=False, cache_implementation="static")
        times["static"].append(seconds)
        torch.testing.assert_close(tokens, same)
    return {cache: statistics.mean(seconds) for cache, seconds in times.items()}


def _table(results: dict[str, dict[str, float]], *ratios: tuple[str, str]) -> str:
    header = ["Model", *next(iter(results.values())), *(f"{a} / {b}" for a, b in ratios)]
    rows = [
        [name, *map(harness.format_time, row.values())]
        + [harness.format_ratio(row[a] / row[b]) for a, b in ratios]
        for name, row in results.items()
    ]
    return harness.markdown_table(header, rows)


def main(arguments: Sequence[str] | None = None) -> int:
    options = harness.argument_parser(__doc__).parse_args(arguments)

    def alone(measure: Callable[[str], dict[str, float]], name: str) -> dict[str, float]:
        with Workers(options.threads, timeout=900) as workers:
            return workers.run("einjit", measure, name)

    encoders = {name: alone(_encoder, name) for name in _ENCODERS}
    print(_table(encoders, ("unseen", "seen"), ("inductor", "unseen")), end="\n\n")
    decoders = {name: alone(_decoder, name) for name in _DECODERS}
    print(_table(decoders, ("growing", "static")))
    harness.save(options, {"encoders": encoders, "decoders": decoders})
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
