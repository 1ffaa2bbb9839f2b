"""The `einjit` command."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from optional_programs import needs_graphviz

import einjit
from einjit._cli import main

CHAIN = "'ij,jk,kl->il' 64x32 32x900 900x8"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command line in an empty folder, and gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        try:
            status = main(shlex.split(line))
        except SystemExit as exit:
            status = exit.code
        return (status, *capsys.readouterr())

    return run


@pytest.fixture
def output(run):
    def output(line):
        status, out, err = run(line)
        assert (status, err) == (0, "")
        return out

    return output


@pytest.fixture
def refusal(run, tmp_path):
    """The one line with which a command fails, having left no file behind."""

    def refusal(line):
        before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
        status, out, err = run(line)
        assert status != 0
        assert out == ""
        assert re.fullmatch(r"einjit: error: .+\n", err)
        assert before == {
            path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")
        }
        return err

    return refusal


def run_model(path, *operands):
    session = pytest.importorskip("onnxruntime").InferenceSession(path)
    names = [value.name for value in session.get_inputs()]
    return session.run(None, dict(zip(names, operands, strict=True)))[0]


def save_einsum_model(path, weights, **storage):
    onnx = pytest.importorskip("onnx")
    make, real = onnx.helper, onnx.TensorProto.FLOAT
    graph = make.make_graph(
        [make.make_node("Einsum", ["x", "w"], ["y"], equation="ij,kj->ik")],
        "layer",
        [make.make_tensor_value_info("x", real, ["rows", weights.shape[1]])],
        [make.make_tensor_value_info("y", real, ["rows", len(weights)])],
        [onnx.numpy_helper.from_array(weights, "w")],
    )
    model = make.make_model(graph, opset_imports=[make.make_opsetid("", 17)], ir_version=8)
    Path(path).parent.mkdir(exist_ok=True)
    onnx.save(model, path, **storage)


def test_runs_as_a_module():
    command = [sys.executable, "-m", "einjit", "normalize", "b a c -> a b c"]
    assert subprocess.check_output(command, text=True) == "jik->ijk\n"


@pytest.mark.parametrize(
    "command", ["", "explain", "bench", "normalize", "export", "decompose", "config"]
)
def test_help_shows_an_example(output, command):
    assert f"example:\n  einjit {command}" in output(f"{command} --help")


def test_an_equation_may_start_with_its_arrow(output):
    assert output("normalize '->'").strip() == "->"
    assert json.loads(output("explain '->' '()' --json"))["output_shapes"] == [[]]


def test_explain_prints_the_plan(output):
    plan = einjit.explain("ij,jk,kl->il", (64, 32), (32, 900), (900, 8), dtype="float32")
    assert output(f"explain {CHAIN}") == f"{plan}\n"


@pytest.mark.parametrize("shape", ["64x32", "64,32", "'(64, 32)'", "[64,32]", "64×32"])
def test_explain_reads_each_spelling_of_a_shape(output, shape):
    plan = json.loads(output(f"explain 'ij,j,->i' {shape} --json '(32,)' '()' --dtype float64"))
    assert plan["shapes"] == [[64, 32], [32], []]
    assert plan["output_shapes"] == [[64]]
    assert plan["flops"] == sum(step["flops"] for step in plan["steps"]) > 0
    assert {step["backend"] for step in plan["steps"]} <= {"xbyak", "onednn", "portable"}


def test_explain_keeps_to_a_memory_limit(output):
    line = f"explain 'ab,ac,ad,bc,bd,cd->' {'300x300 ' * 6} --memory-limit 16MiB --json"
    assert json.loads(output(line))["peak_bytes"] <= 16 << 20


def test_explain_profiles(output):
    steps = json.loads(output(f"explain {CHAIN} --profile --json"))["steps"]
    assert all(step["seconds"] > 0 for step in steps)


def test_bench_times_einjit_and_the_peers(output):
    result = json.loads(output("bench '...β , βc' 2x8x4 4x3 --peers numpy numpy-opt --json"))
    assert set(result["seconds"]) == {"einjit", "numpy", "numpy-opt"}
    assert result["failures"] == {}


def test_bench_prints_a_table(output):
    table = output("bench 'ij->j' 8x4 --dtype int8 --peers")
    assert re.search(r"^einjit .* 1\.00x\nAll results agree", table, re.MULTILINE)


def test_normalize(output):
    assert output("normalize 'b a c -> a b c' --short") == "jik\n"
    expanded = einjit.normalize("...a,...a->...", [3, 2])
    assert output("normalize '...a,...a->...' --ndims 3,2") == f"{expanded}\n"
    assert output("normalize '...a,...a->...' --ndims 3 2") == f"{expanded}\n"


def test_config(output, capsys):
    einjit.show_config()
    expected = capsys.readouterr().out
    assert output("config") == expected != ""


@pytest.mark.parametrize(
    "arguments",
    ["m.onnx", "-o m.onnx --strategy multiply", "2x3x4 5x4 m.onnx", "--ndims 3,2 --output m.onnx"],
)
def test_export_writes_a_model_that_runs(output, arguments):
    pytest.importorskip("onnx")
    output(f"export 'bdn,in->bdi' {arguments}")
    x, w = np.arange(24, dtype="f").reshape(2, 3, 4), np.arange(20, dtype="f").reshape(5, 4)
    np.testing.assert_array_equal(run_model("m.onnx", x, w), x @ w.T)


def test_export_draws_the_graph_or_with_shapes_the_plan(output):
    output("export 'ij,jk,kl->il' graph.dot")
    assert Path("graph.dot").read_text() == einjit.einsum_graph("ij,jk,kl->il").to_dot()
    output(f"export {CHAIN} plan.dot")
    assert "900" in Path("plan.dot").read_text()


@needs_graphviz
def test_export_renders_an_svg(output):
    output(f"export {CHAIN} plan.SVG")
    assert ElementTree.parse("plan.SVG").getroot().tag.endswith("svg")


def test_export_says_that_an_svg_needs_graphviz(refusal, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "Graphviz" in refusal(f"export {CHAIN} plan.svg")


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("target", ["a/model.onnx", "a/plain.onnx", "b/plain.onnx"])
def test_decompose_keeps_the_weights(output, external, target):
    weights = np.arange(40 * 50, dtype="f").reshape(40, 50) % 7
    save_einsum_model("a/model.onnx", weights, save_as_external_data=external, location="w.bin")
    Path("b").mkdir()
    output(f"decompose a/model.onnx {target}")
    model = pytest.importorskip("onnx").load(target, load_external_data=False)
    assert "Einsum" not in [node.op_type for node in model.graph.node]
    assert (Path(target).stat().st_size < weights.nbytes) == external
    np.testing.assert_array_equal(run_model(target, weights[:3]), weights[:3] @ weights.T)


def test_decompose_overwrites_no_weights(refusal):
    storage = {"save_as_external_data": True, "location": "w.bin"}
    save_einsum_model("a/model.onnx", np.ones((40, 50), "f"), **storage)
    save_einsum_model("b/other.onnx", np.zeros((40, 50), "f"), **storage)
    assert "would overwrite" in refusal("decompose a/model.onnx b/plain.onnx")
    assert "weights belong" in refusal("decompose a/model.onnx a/w.bin")
    Path("a/w.bin").unlink()
    assert "missing" in refusal("decompose a/model.onnx plain.onnx")


@pytest.mark.parametrize("content", [b"", b"not a model"])
def test_decompose_refuses_other_files(refusal, content):
    pytest.importorskip("onnx")
    Path("in.onnx").write_bytes(content)
    assert "not an ONNX model" in refusal("decompose in.onnx out.onnx")
    assert "cannot read" in refusal("decompose absent.onnx out.onnx")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "COMMAND"),
        ("explian", "explian"),
        ("explain 'ij,jk->ik' 2x3 4x5", "'j'"),
        ("explain 'ij,jk->ik' 2x3", "operand"),
        ("explain 'ij->i' 2by3", "not a shape"),
        ("explain '...->' 1,024", "thousands"),
        ("explain '...->' 4x16,384", "thousands"),
        ("explain 'ij->i' 2x3 --dtype real", "not a dtype"),
        ("explain 'ij->i' 2x3 --gopt-level 9", "gopt_level"),
        ("explain 'ij->i' 2x99999999999999999999", "too large"),
        ("bench 'ij,jk->ik' 2x3 4x5", "'j'"),
        ("bench 'ij->i' 2x3 --threads 0", "positive"),
        ("normalize 'i$j'", "$"),
        ("export 'ij->i'", "file"),
        ("export 'ij->i' out.png", ".onnx, .dot or .svg"),
        ("export 'ij->k' out.dot", "'k'"),
        ("export 'ij->i' absent/out.dot", "cannot write absent/out.dot"),
    ],
)
def test_bad_input_gives_one_line(refusal, line, cause):
    assert cause in refusal(line)


@pytest.mark.parametrize("command", [["export", "ij->i", "m.onnx"], ["decompose", "a", "b"]])
def test_a_missing_extra_gives_one_line(tmp_path, command):
    code = "import sys; sys.modules['onnx'] = None; import einjit.__main__"
    run = subprocess.run(
        [sys.executable, "-c", code, *command], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.returncode == 1
    assert re.fullmatch(r"einjit: error: .*pip install.*onnx.*\n", run.stderr)
    assert list(tmp_path.iterdir()) == []


def test_a_tilde_that_the_shell_left_is_the_home_folder(output, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    save_einsum_model("home/in.onnx", np.ones((2, 3), "f"))
    output("export 'ij->i' --output=~/graph.dot")
    output("decompose '~/in.onnx' '~/out.onnx'")
    assert {path.name for path in Path("home").iterdir()} == {"in.onnx", "out.onnx", "graph.dot"}
