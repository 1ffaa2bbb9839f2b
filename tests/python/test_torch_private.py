"""PyTorch's private names are used in one module, and each still means what einjit takes it for."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import einjit
from einjit import _torch_private as private

torch = pytest.importorskip("torch")


@pytest.mark.parametrize("name", private.PLACES)
def test_pytorch_has(name):
    assert getattr(private, name) is not None


def test_a_missing_name_is_told_with_both_releases():
    code = "import torch, einjit; del torch._C._vmapmode_increment_nesting\n"
    code += "einjit.einsum('i->', torch.ones(3))"
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert f"needs torch._C._vmapmode_increment_nesting, which PyTorch {torch.__version__}" in error
    assert f"tested with PyTorch {private.TESTED_RELEASE}" in error


def test_no_other_module_reaches_into_pytorch():
    def names_in(node):
        if isinstance(node, ast.ImportFrom):
            return [f"{node.module}.{alias.name}" for alias in node.names]
        return [ast.unparse(node)] if isinstance(node, ast.Attribute) else []

    def is_private(name):
        parts = name.split(".")
        hidden = (x == "experimental" or (x[:1] == "_" and x[-2:] != "__") for x in parts)
        return parts[0] == "torch" and parts[1] != "ops" and any(hidden)

    found = [
        f"{path.name}: {name}"
        for path in Path(einjit.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        for name in names_in(node)
        if is_private(name)
    ]
    assert not found


def test_is_in_forward_mode():
    assert not private.is_in_forward_mode()
    with torch.autograd.forward_ad.dual_level():
        assert private.is_in_forward_mode()


def test_storage_identity():
    x = torch.ones(4)
    assert private.storage_identity(x) == private.storage_identity(x[1:])
    assert private.storage_identity(x) != private.storage_identity(x.clone())


def test_schema_of():
    assert private.schema_of(torch.ops.aten.add_.Tensor).is_mutable
    assert not private.schema_of(torch.ops.aten.add.Tensor).is_mutable
    assert private.schema_of(len) is None


def test_the_version_that_the_extension_reads_counts_writes():
    x = torch.ones(4)
    before = x._version
    x[1:].add_(1)
    assert x._version > before


def captured_inputs(function, *arguments, **options):
    inputs = []

    def backend(graph, _examples):
        inputs.extend(graph.graph.find_nodes(op="placeholder"))
        sources.extend(map(private.source_of, inputs))
        return graph

    sources = []
    torch.compile(function, backend=backend, **options)(*arguments)
    return [node.meta["example_value"] for node in inputs], sources


def test_source_of():
    _, sources = captured_inputs(torch.nn.Linear(2, 3), torch.ones(2))
    bases = [getattr(source, "base", None) for source in sources]
    assert sum(isinstance(base, private.UnspecializedParamBufferSource) for base in bases) == 2


def test_has_symbolic_layout():
    values, _ = captured_inputs(lambda x: x + 1, torch.ones(5), dynamic=True)
    assert private.has_symbolic_layout(values[-1])
    assert not private.has_symbolic_layout(torch.ones(5))


def test_trace_in_place_of():
    def original(x):
        return x + 1

    private.trace_in_place_of(original, lambda x: x + 2)
    assert torch.compile(lambda x: original(x) * 1, backend="eager")(torch.zeros(1)) == 2


def test_unwrap_compiled():
    module = torch.nn.Linear(2, 3)
    assert private.unwrap_compiled(module) == (module, None)
    for model in (module, test_schema_of):
        inner, wrapper = private.unwrap_compiled(torch.compile(model, backend="eager"))
        assert inner is model and callable(wrapper)


def test_compiling_backward_at_once():
    graphs = []
    backend = private.aot_autograd(fw_compiler=lambda graph, _: graphs.append(graph) or graph)
    with private.compiling_backward_at_once():
        torch.compile(lambda x: x.sin(), backend=backend)(torch.ones(3, requires_grad=True))
    assert len(graphs) == 2
