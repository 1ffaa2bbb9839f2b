"""Pictures of subgraphs and plans, in Graphviz's language."""

import contextlib
import shutil
import subprocess
import textwrap
from collections.abc import Iterator, Sequence

import numpy as np

from einjit import _core, _edge_labels
from einjit._units import format_count, format_seconds

_RENDER_SECONDS = 60
_LONGEST_LINE = 44
_LONGEST_CONSTANT = 6
_VALUE_COLOUR = "#ffffff"
_SHAPE_COLOUR = "#9aa0a6"
_COLOURS = {
    **dict.fromkeys(("contraction", "MatrixMul", "BatchedMatrixMul", "Einsum"), "#fbd9b5"),
    **dict.fromkeys(("reduction", "Reduce"), "#cfe8cf"),
    **dict.fromkeys(("pointwise", "Elemwise", "TypeCvt"), "#d3e3fd"),
}
_OTHER_COLOUR = "#eceff1"


def _quoted(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
    return '"' + escaped.replace("\n", "\\n") + '"'


def _attributes(values: dict[str, str]) -> str:
    return ", ".join(f"{key}={_quoted(value)}" for key, value in values.items() if value)


def _paragraph(*lines: str) -> str:
    return "\n".join(part for line in lines for part in textwrap.wrap(line, _LONGEST_LINE))


class _Drawing:
    def __init__(self, name: str, title: str) -> None:
        self._lines = [
            f"digraph {_quoted(name)} {{",
            f'graph [label={_quoted(title)}, labelloc="t", fontname="Helvetica", ranksep=0.3];',
            'node [shape="box", style="filled,rounded", fontname="Helvetica", fontsize=11];',
            'edge [fontname="Helvetica", fontsize=10, arrowsize=0.7];',
        ]
        # An edge inside a box would pull both of its ends in, so all come last.
        self._edges: list[str] = []

    def node(self, name: str, label: str, **attributes: str) -> None:
        self._lines.append(f"{name} [{_attributes({'label': label, **attributes})}];")

    def value(self, name: str, label: str) -> None:
        self.node(name, label, shape="ellipse", style="filled", fillcolor=_VALUE_COLOUR)

    def edge(self, source: str, target: str, label: str = "", **attributes: str) -> None:
        shown = _attributes({"label": label and f" {label} ", **attributes})
        self._edges.append(f"{source} -> {target} [{shown}];")

    @contextlib.contextmanager
    def box(self, name: str, label: str) -> Iterator[None]:
        self._lines.append(f"subgraph cluster_{name} {{")
        look = 'style="dashed,rounded", fontsize=11, labelloc="b", labeljust="r"'
        self._lines.append(f"graph [label={_quoted(label)}, {look}];")
        yield
        self._lines.append("}")

    def __str__(self) -> str:
        return "\n  ".join([*self._lines, *self._edges]) + "\n}\n"


def _op_text(op: _core.Op) -> str:
    attributes = op.attributes()
    if op.name == "Constant":
        value = attributes["value"]
        shape = "×".join(map(str, value.shape))
        is_short = value.ndim <= 1 and value.size <= _LONGEST_CONSTANT
        return np.array2string(value, precision=6) if is_short else f"{attributes['dtype']} {shape}"
    if op.name == "CustomGrad":
        return op.name
    if op.name == "Elemwise":
        return str(attributes["mode"])
    shown = {k: v for k, v in attributes.items() if v is not None and v is not False}
    return _paragraph(op.name, ", ".join(f"{key}={value}" for key, value in shown.items()))


def _shape_values(nodes: Sequence[tuple[_core.Op, list[int], str]]) -> set[int]:
    """The values that follow from sizes, and from constants that they are combined with."""
    shapes: set[int] = set()
    for value, (op, arguments, _) in enumerate(nodes):
        variables = {i for i in arguments if nodes[i][0].name != "Constant"}
        makes_data = op.name in ("Iota", "Broadcast")
        if op.name == "GetVarShape" or (variables and variables <= shapes and not makes_data):
            shapes.add(value)
    return shapes


def graph_to_dot(graph: _core.Graph) -> str:
    """Data flows along solid edges. Arithmetic on shapes is grey and dashed."""
    title = graph.name if graph.equation in graph.name else f"{graph.name} {graph.equation}"
    drawing = _Drawing(graph.name, title)
    nodes = graph.nodes()
    labels = _edge_labels.edge_labels(graph)
    shapes = _shape_values(nodes)
    faint = {"color": _SHAPE_COLOUR, "fontcolor": _SHAPE_COLOUR}
    for value, (op, arguments, _) in enumerate(nodes):
        if op.name == "Input":
            drawing.value(f"v{value}", f"in{graph.inputs.index(value)}")
        elif op.name == "Constant":
            drawing.node(f"v{value}", _op_text(op), shape="plain", style="solid")
        elif value in shapes:
            drawing.node(f"v{value}", _op_text(op), style="rounded", fontsize="9", **faint)
        else:
            drawing.node(f"v{value}", _op_text(op), fillcolor=_COLOURS.get(op.name, _OTHER_COLOUR))
        for argument in arguments:
            if value in shapes or argument in shapes:
                drawing.edge(f"v{argument}", f"v{value}", style="dashed", **faint)
            else:
                drawing.edge(f"v{argument}", f"v{value}", labels.get(argument, ""), weight="8")
    for index, value in enumerate(graph.outputs):
        drawing.value(f"out{index}", f"out{index}")
        drawing.edge(f"v{value}", f"out{index}", labels.get(value, ""), weight="8")
    return str(drawing)


def _cost(step: _core.StepReport, seconds: float | None) -> str:
    time = format_seconds(step.estimated_seconds if seconds is None else seconds)
    source = "estimated" if seconds is None else "measured"
    return f"{format_count(step.flops)} FLOPs, {_core.format_bytes(step.bytes)}, {time} {source}"


def _buffer_text(buffer: _core.BufferReport) -> str:
    return f"{buffer.labels}\n {'×'.join(map(str, buffer.shape))}" if buffer.shape else "scalar"


class _PlanDrawing(_Drawing):
    def __init__(self, name: str, title: str) -> None:
        super().__init__(name, title)
        # For each buffer, the nodes that have written it, and how they did.
        self._writers: dict[str, list[tuple[str, _core.BufferReport]]] = {}
        self._sources: set[str] = set()

    def step(self, name: str, number: str, step: _core.StepReport, seconds: float | None) -> None:
        heading = f"{number}. {step.kind} on {step.backend}"
        text = _paragraph(heading, step.formula, step.sizes, step.kernel, _cost(step, seconds))
        if step.parts:
            with self.box(name, text):
                for index, part in enumerate(step.parts, 1):
                    self.step(f"{name}_{index}", f"{number}.{index}", part, None)
            return
        self.node(name, text, fillcolor=_COLOURS.get(step.kind, _OTHER_COLOUR))
        for buffer in step.inputs:
            writers = [writer for writer, _ in self._writers.get(buffer.name, [])]
            for source in writers or [_quoted(buffer.name)]:
                self.edge(source, name, _buffer_text(buffer))
            if not writers:
                self._sources.add(buffer.name)
        for buffer in step.outputs:
            self._writers.setdefault(buffer.name, []).append((name, buffer))

    def ends(self, output_count: int) -> None:
        for name in sorted(self._sources):
            self.value(_quoted(name), name)
        for name in (f"out{index}" for index in range(output_count)):
            self.value(name, name)
            for writer, buffer in self._writers.get(name, []):
                self.edge(writer, name, _buffer_text(buffer))


def plan_to_dot(plan: _core.Plan, name: str, seconds: Sequence[float | None]) -> str:
    """`seconds` has each step's measured time, or None. A fused step is a box of its parts."""
    totals = (
        f"{format_count(plan.flops)} FLOPs, {_core.format_bytes(plan.peak_bytes)} of intermediates"
    )
    drawing = _PlanDrawing(name, _paragraph(name, totals))
    for number, (step, time) in enumerate(zip(plan.steps(), seconds, strict=True), 1):
        drawing.step(f"step{number}", str(number), step, time)
    drawing.ends(len(plan.outputs))
    return str(drawing)


def render_svg(source: str) -> str | None:
    """None when Graphviz is missing or fails, so that a notebook falls back on text."""
    program = shutil.which("dot")
    if program is None:
        return None
    try:
        return subprocess.run(
            [program, "-Tsvg"],
            input=source,
            capture_output=True,
            encoding="utf-8",
            check=True,
            timeout=_RENDER_SECONDS,
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None
