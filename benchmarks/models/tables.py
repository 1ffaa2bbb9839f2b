"""A table for each part, and one of the geometric means."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from .. import harness
from .parts import Result

Results = Mapping[str, Result]

_FAMILIES = {"text": ("text", "decoder"), "image": ("image",), "speech": ("speech",)}


def _ratio(figures: Mapping[str, float], peers: Sequence[str]) -> float | None:
    """The least of the peers' figures over einjit's."""
    known = [figures[peer] for peer in peers if peer in figures]
    return min(known) / figures["einjit"] if known and "einjit" in figures else None


def _copies(result: Result) -> float | None:
    held = result.bytes.get("einjit")
    return held / result.weights if held and result.weights else None


def _megabytes(count: float | None) -> str:
    return "-" if count is None else f"{count / 1e6:.0f} MB"


def memory_table(results: Results, contenders: Sequence[str]) -> str:
    has_weights = any(result.weights for result in results.values())
    rows = [
        [name, *(_megabytes(result.bytes.get(each)) for each in contenders)]
        + [_megabytes(result.weights)] * has_weights
        for name, result in results.items()
    ]
    return harness.markdown_table(["Memory", *contenders] + ["Weights"] * has_weights, rows)


def _comparisons(part: str, results: Results) -> Iterator[tuple[str, list[float | None]]]:
    def speed(*peers: str, kinds: Sequence[str] = ()) -> list[float | None]:
        chosen = (each for each in results.values() if not kinds or each.kind in kinds)
        return [_ratio(each.seconds, peers) for each in chosen]

    if part == "inference":
        for family, kinds in _FAMILIES.items():
            best = speed("eager", "inductor", "onnxruntime", "openvino", kinds=kinds)
            yield f"Inference, {family}: speed over the best peer's", best
            yield f"Inference, {family}: speed over Inductor's", speed("inductor", kinds=kinds)
    elif part == "token":
        yield "Token: speed over ONNX Runtime's or OpenVINO's", speed("onnxruntime", "openvino")
        yield "Token: speed over eager's or Inductor's", speed("eager", "inductor")
    elif part == "bfloat16":
        yield "bfloat16: speed over eager's or Inductor's", speed("eager", "inductor")
    elif part == "int8-token":
        yield "Token in int8: speed over einjit's in float32", speed("einjit-float32")
        yield "Token in int8: speed over ONNX Runtime's", speed("onnxruntime")
    elif part == "training":
        yield "Training: speed over eager's or Inductor's", speed("eager", "inductor")
        peaks = [_ratio(each.bytes, ["eager"]) for each in results.values()]
        yield "Training: eager's peak memory over einjit's", peaks
    elif part == "first-call":
        yield "First call: speed over Inductor's", speed("inductor")
    else:
        yield "Freeze: memory held over the weights' size", list(map(_copies, results.values()))


def summary(parts: Mapping[str, Results]) -> str:
    rows = []
    for part, results in parts.items():
        for label, ratios in _comparisons(part, results):
            known = [ratio for ratio in ratios if ratio]
            if known:
                figures = (harness.geometric_mean(known), min(known), max(known))
                count = f"{len(known)} of {len(ratios)}"
                rows.append([label, *map(harness.format_ratio, figures), count])
    return harness.markdown_table(["Measure", "Geometric mean", "Least", "Most", "Cases"], rows)
