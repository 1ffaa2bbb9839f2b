"""Pictures of subgraphs and plans, as Graphviz reads them."""

import json
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from optional_programs import needs_graphviz

import einjit
from einjit import ops


class Picture:
    def __init__(self, drawable):
        run = subprocess.run(
            ["dot", "-Tdot_json"], input=drawable.to_dot(), capture_output=True, encoding="utf-8"
        )
        assert (run.returncode, run.stderr) == (0, "")
        parsed = json.loads(run.stdout)
        labels = [x["label"].replace("\\n", " ") for x in parsed["objects"]]
        self.boxes = labels[: parsed["_subgraph_cnt"]]
        self.nodes = labels[parsed["_subgraph_cnt"] :]
        self.edges = [
            (labels[edge["tail"]], labels[edge["head"]], edge.get("label", "").strip())
            for edge in parsed.get("edges", [])
        ]

    def leaving(self, node):
        return {label for tail, _, label in self.edges if tail == node and label}

    def entering(self, node):
        return {label for _, head, label in self.edges if head == node and label}

    def reached_from(self, node):
        reached = {node}
        while more := {head for tail, head, _ in self.edges if tail in reached} - reached:
            reached |= more
        return reached


@needs_graphviz
def test_an_einsums_edges_carry_its_labels():
    graph = einjit.einsum_graph("ijl,lk->ijk")
    picture = Picture(graph)
    assert picture.leaving("in0") == {"ijl"}
    assert picture.leaving("in1") == {"lk"}
    assert picture.entering("out0") == {"ijk"}
    assert any("(ij)" in label for _, _, label in picture.edges)
    for node in graph.nodes:
        name = node.op.mode if isinstance(node.op, ops.Elemwise) else type(node.op).__name__
        assert any(label.startswith(name) for label in picture.nodes)


@needs_graphviz
@pytest.mark.parametrize("count", [14, 20])
def test_many_labels_still_mark_the_ends(count):
    labels = "ijklmnopqrstuvwxyzab"[:count]
    picture = Picture(einjit.einsum_graph(f"{labels[::-1]}->{labels}"))
    assert (picture.leaving("in0"), picture.entering("out0")) == ({labels[::-1]}, {labels})


@needs_graphviz
def test_a_subgraph_with_awkward_text():
    name = 'a "quoted" <name> &amp; \\N {}'

    @einjit.subgraph_fn(name, "float32", "cpu", 2)
    def layer(inputs, f, c):
        y = f(ops.Einsum("αβ, βγ -> αγ"), *inputs)
        return (f("+", f("*", y, c(0.5)), c(np.ones((3, 4)))), y), (True, True)

    picture = Picture(layer)
    assert (picture.leaving("in0"), picture.entering("out1")) == ({"αβ"}, {"αγ"})
    assert {"0.5", "float32 3×4", "mul"} <= set(picture.nodes)
    assert name in ElementTree.fromstring(layer._repr_svg_()).itertext()


@needs_graphviz
@pytest.mark.parametrize("profile", [False, True])
def test_a_plan_shows_each_steps_cost_and_back_end(profile):
    operands = [np.ones(shape) for shape in [(96, 80), (80, 72), (72, 64)]]
    plan = einjit.explain("ij,jk,kl->il", *operands, profile=profile)
    picture = Picture(plan)
    for number, step in enumerate(plan.steps, 1):
        (label,) = [x for x in picture.nodes + picture.boxes if x.startswith(f"{number}. ")]
        assert f"{step.kind} on {step.backend}" in label
        assert "FLOP" in label
        assert ("measured" if profile else "estimated") in label
    for index in range(3):
        assert "out0" in picture.reached_from(f"in{index}")
    assert any("96×64" in label for label in picture.entering("out0"))
    assert ElementTree.fromstring(plan._repr_svg_()).tag.endswith("svg")


@needs_graphviz
def test_fused_steps_are_boxed():
    @einjit.jit
    def softmax(x):
        p = np.exp(x - x.max(axis=-1, keepdims=True))
        return p / p.sum(axis=-1, keepdims=True)

    picture = Picture(einjit.explain(softmax, (4096, 512)))
    assert [box.split()[1] for box in picture.boxes] == ["fused"]
    assert any(label.startswith("1.2. ") for label in picture.reached_from("in0"))
    assert "out0" in picture.reached_from("in0")


def test_without_graphviz_a_notebook_falls_back_on_text(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    for drawable in (einjit.einsum_graph("ij,jk"), einjit.explain("ij,jk", (2, 3), (3, 4))):
        assert drawable._repr_svg_() is None
        assert drawable.to_dot().startswith("digraph")
