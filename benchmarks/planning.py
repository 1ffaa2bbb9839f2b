"""Times planning alone, on long programs and their gradients, and on ones ten times as long."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import einjit
from einjit import _core

from . import harness
from .fusion_cases import softmax

Round = Callable[[Any, Any, int], Any]


def _update_a_row(x: Any, w: Any, index: int) -> Any:
    x[index % len(x)] = x[(index - 1) % len(x)] * w[0] + 1
    return x


ROUNDS: dict[str, Round] = {
    "pointwise": lambda x, w, index: np.tanh(x) * w + index,
    "layers": lambda x, w, index: np.tanh(x @ w),
    "products": lambda x, w, index: x @ w,
    "softmax": lambda x, w, index: softmax(np, x * w) + x,
    "means": lambda x, w, index: x.mean(0, keepdims=True) + w,
    "rolls": lambda x, w, index: x + np.roll(x * w, index, 0),
    "rows": _update_a_row,
}


def _seconds_to_plan(step: Round, rounds: int, gradient: bool) -> float:
    def program(x: Any, w: Any) -> Any:
        x = x * 2
        for index in range(rounds):
            x = step(x, w, index)
        return x.sum()

    jitted: Any = einjit.jit(einjit.grad(program, argnums=(0, 1)) if gradient else program)
    subgraph, arrays = jitted._subgraph_for(*np.ones((2, 256, 256), "float32"))
    einjit.cache_clear()
    start = time.thread_time()
    _core.plan_graph(subgraph._graph, tuple(arrays), 2)
    return time.thread_time() - start


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    harness.add_name_filter(parser)
    parser.add_argument("--rounds", type=int, default=200, help="of the shorter program")
    options = parser.parse_args(arguments)
    rows = []
    for name in filter(options.name.search, ROUNDS):
        for gradient in (False, True):
            short, long = (
                _seconds_to_plan(ROUNDS[name], factor * options.rounds, gradient)
                for factor in (1, 10)
            )
            times = map(harness.format_time, (short, long))
            rows.append([f"{name}{', gradient' * gradient}", *times, f"{long / short:.1f}x"])
    print(harness.markdown_table(["Program", "Short", "Ten times as long", "Ratio"], rows))
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
