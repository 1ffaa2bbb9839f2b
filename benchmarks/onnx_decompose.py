"""Times models from PyTorch in ONNX Runtime, before and after einjit.onnx.decompose."""

from __future__ import annotations

import functools
import io
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
import torch

import einjit
from benchmarks import harness
from einjit._bench import timing

_BUDGET_SECONDS = 0.5


class Case(NamedTuple):
    """`forward` takes the input, whose first axis stays symbolic, and then the weights."""

    forward: Callable[..., Any]
    input_shape: tuple[int, ...]
    weight_shapes: Sequence[tuple[int, ...]]


def _attention(x: Any, query: Any, key: Any, value: Any, out: Any) -> Any:
    q, k, v = (torch.einsum("btd,dhk->bthk", x, w) for w in (query, key, value))
    scores = torch.einsum("bqhk,bthk->bhqt", q, k).softmax(-1)
    return torch.einsum("bqhk,hkd->bqd", torch.einsum("bhqt,bthk->bqhk", scores, v), out)


def _einsum(equation: str) -> Callable[..., Any]:
    return functools.partial(torch.einsum, equation)


CASES = {
    "attention": Case(_attention, (4, 128, 512), [(512, 8, 64)] * 3 + [(8, 64, 512)]),
    "linear": Case(_einsum("bdn,in->bdi"), (4, 64, 768), [(768, 768)]),
    "experts": Case(_einsum("becd,edf->becf"), (2, 8, 32, 256), [(8, 256, 512)]),
    "low_rank": Case(_einsum("bti,ri,or->bto"), (4, 128, 1024), [(16, 1024), (1024, 16)]),
    "graph_convolution": Case(_einsum("nkctv,kvw->nctw"), (4, 3, 64, 75, 25), [(3, 25, 25)]),
    "tensor_train": Case(
        _einsum("bijk,ipr,rjqs,sko->bpqo"), (64, 8, 16, 8), [(8, 8, 8), (8, 16, 16, 8), (8, 8, 8)]
    ),
}


class _Layer(torch.nn.Module):
    def __init__(self, case: Case) -> None:
        super().__init__()
        self.function = case.forward
        self.weights = torch.nn.ParameterList(torch.randn(s) / 16 for s in case.weight_shapes)

    def forward(self, x: Any) -> Any:
        return self.function(x, *self.weights)


def _export(case: Case, x: np.ndarray) -> onnx.ModelProto:
    file = io.BytesIO()
    options = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}, "dynamo": False}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The exporter warns of tracing and of its own age.
        torch.onnx.export(_Layer(case), (torch.from_numpy(x),), file, **options)
    return onnx.load_from_string(file.getvalue())


def _measure(model: onnx.ModelProto, x: np.ndarray, threads: int) -> timing.Measurement:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return timing.measure(lambda: lambda: session.run(None, {"x": x})[0], _BUDGET_SECONDS, np.inf)


def _run(name: str, threads: int) -> dict[str, Any]:
    torch.manual_seed(0)
    x = torch.randn(CASES[name].input_shape).numpy()
    model = _export(CASES[name], x)
    before, after = (_measure(m, x, threads) for m in (model, einjit.onnx.decompose(model)))
    return {
        "name": name,
        "before": before.seconds,
        "after": after.seconds,
        "ratio": before.seconds / after.seconds,
        "agrees": after.fingerprint.matches(before.fingerprint, timing.tolerance_of(x.dtype)),
    }


def main(arguments: Sequence[str] | None = None) -> int:
    parser = harness.argument_parser(__doc__)
    harness.add_name_filter(parser)
    options = parser.parse_args(arguments)
    torch.set_num_threads(1)  # Its idle threads would spin through the timings.
    cases = [_run(name, options.threads) for name in CASES if options.name.search(name)]
    harness.save(options, {"cases": cases, "onnxruntime": onnxruntime.__version__})
    rows = [
        [
            case["name"],
            harness.format_time(case["before"]),
            harness.format_time(case["after"]),
            harness.format_ratio(case["ratio"]) if case["agrees"] else "differs",
        ]
        for case in cases
    ]
    mean = harness.geometric_mean(case["ratio"] for case in cases)
    rows.append(["Geometric mean", "", "", harness.format_ratio(mean)])
    print(harness.markdown_table(["Case", "With Einsum", "Decomposed", "Ratio"], rows))
    return int(not all(case["agrees"] for case in cases))


if __name__ == "__main__":
    sys.exit(main())
