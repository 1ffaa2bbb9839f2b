"""What a release offers and what it pickles, for later ones to be tested against.

`python tests/python/releases.py` records the installed einjit under `data/release-VERSION/`.
"""

import contextlib
import inspect
import io
import json
import pickle
import re
import sys
from pathlib import Path

import numpy as np

import einjit
from einjit import ops
from einjit._cli import main

DATA = Path(__file__).parent / "data"
MATRIX = np.arange(6.0).reshape(2, 3)


def printed(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        main(arguments)
    return text.getvalue()


def examples():
    """An instance of each class that the public functions hand out."""
    found = {}

    @einjit.subgraph_fn("Example", "float32", "cpu", 1)
    def subgraph(inputs, f, c):
        found["Variable"] = inputs[0]
        return (f("exp", inputs[0]),), (True,)

    plan = einjit.explain("ij,jk", (2, 3), (3, 4))
    with einjit.patch() as patch:
        found |= {"Patch": patch, "Jitted": einjit.jit(np.sum), "CacheInfo": einjit.cache_info()}
    found |= {"Subgraph": subgraph, "Node": subgraph.nodes[0], "Plan": plan, "Step": plan.steps[0]}
    return found | {type(op).__name__: op for op in each_op()}


def each_op():
    return [
        *(ops.GetVarShape(1), ops.Reduce("max", 0), ops.RemoveAxis([0]), ops.AddAxis([1, 2])),
        *(ops.Dimshuffle([1, -1, 0]), ops.Reshape(), ops.Broadcast(), ops.Concat(1)),
        *(ops.MatrixMul(True), ops.BatchedMatrixMul(False, True), ops.Einsum("ij->j")),
        *(ops.Subtensor([(0, True, False, False, False)]), ops.Diagonal([0, 1])),
        *(ops.SetSubtensor([(1, False, False, False, True)]), ops.Iota(0, "int32")),
        *(ops.Elemwise("+"), ops.TypeCvt("int8"), ops.StopGradient()),
    ]


def parameters(function):
    """The signature without annotations, or None for what has none."""
    if not callable(function):
        return None
    try:
        signature = inspect.signature(function)
    except ValueError:
        return None
    plain = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return str(inspect.Signature(plain))


def python_surface():
    surface = {}
    for module in (einjit, einjit.ops, einjit.matrix, einjit.onnx):
        for name in module.__all__:
            surface[f"{module.__name__}.{name}"] = parameters(getattr(module, name))
    surface |= {"einjit.Plan": None, "einjit.Subgraph": None}  # Only einjit constructs them.
    for kind, example in examples().items():
        for name in set(dir(example)).difference(dir(())):
            if not name.startswith("_") or name in ("__call__", "__enter__", "_repr_svg_"):
                surface[f"{kind}().{name}"] = parameters(getattr(example, name))
    return dict(sorted(surface.items()))


def listed_names():
    """The names in each list that the command line prints, and those of a traced value."""
    commands = re.findall(r"^  ([a-z]+)  ", printed("--help"), re.MULTILINE)
    names = {"commands": commands}
    for words in [[], *([command] for command in commands)]:
        usage = printed(*words, "--help")
        names[" ".join(["einjit", *words])] = re.findall(r"(?<![\w'-])--?[a-z][a-z-]*", usage)
    names["config"] = [row.partition("  ")[0] for row in printed("config").splitlines()]
    plan = json.loads(printed("explain", "ij->i", "2x3", "--json"))
    names |= {"explain --json": list(plan), "explain --json, a step": list(plan["steps"][0])}
    einjit.jit(lambda x: names.update(traced=[n for n in dir(x) if n[0] != "_"]))(MATRIX)
    return {key: " ".join(sorted({x.replace(" ", "_") for x in xs})) for key, xs in names.items()}


def picklable_objects():
    @einjit.subgraph_fn("Halved", "float64", "cpu", 1, gopt_level=1, custom_grad=True)
    def halved_gradient(inputs, f, c):
        (dy,) = yield (f("*", inputs[0], inputs[0]),)
        yield (f("*", dy, c(0.5)),)

    @einjit.subgraph_fn("Layout", "float64", "cpu", 1, interpret=True)
    def layout(inputs, f, c):
        x = f(ops.Concat(0), f(ops.StopGradient(), inputs[0]), c(MATRIX))
        x = f(ops.Subtensor([(0, True, False, False, False)]), x, c(1, "int32"))
        x = f(ops.SetSubtensor([(1, False, False, False, True)]), x, c(-1.0), c(0, "int32"))
        indices = f(ops.Iota(0, "int32"), f(ops.GetVarShape(), x))
        return (f("+", f(ops.Einsum("ij->ji"), x), f(ops.TypeCvt("float64"), indices)),), (True,)

    gram, public = einjit.einsum_graph("ij,ij->i", dtype="float64"), {}
    for module in (einjit, einjit.ops, einjit.matrix, einjit.onnx):
        values = {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
        public |= {name: value for name, value in values.items() if callable(value)}
    return {
        "public": public,
        "ops": each_op(),
        "nodes": layout.nodes,
        "steps": einjit.explain("ij,jk", (2, 3), (3, 4)).steps,
        "cache_info": type(einjit.cache_info())(*range(6)),
        "einsum_graph": gram,
        "backward": gram.backward(),
        "custom_grad": halved_gradient,
        "layout": layout,
        "jitted": einjit.jit(np.sum, gopt_level=1),
        "jitted subgraph": einjit.jit(gram),
        "decorator": einjit.jit(gopt_level=0),
    }


def saved_by_other_packages():
    """What a Dask graph's tasks hold, and the `program` of an exported `einjit::run`."""
    import dask.array
    import torch
    from torch.fx.experimental.proxy_tensor import make_fx

    x = dask.array.ones((4, 4), chunks=2)
    saved = re.findall(rb"einjit\._dask\W+(\w+)", pickle.dumps(einjit.einsum("ij,jk", x, x), 0))
    tasks = {name.decode(): getattr(sys.modules["einjit._dask"], name.decode()) for name in saved}
    traced = make_fx(lambda a: einjit.jit(np.negative)(einjit.einsum("ij->j", a)))(torch.ones(2, 3))
    nodes = [node for node in traced.graph.nodes if "einjit" in str(node.target)]
    return {"dask tasks": tasks, "operator programs": [node.args[1] for node in nodes]}


def record():
    folder = DATA / f"release-{einjit.__version__}"
    folder.mkdir(exist_ok=True)
    surface = {"python": python_surface(), "names": listed_names()}
    (folder / "surface.json").write_text(json.dumps(surface, indent=1) + "\n")
    objects = picklable_objects() | saved_by_other_packages()
    pickles = {name: pickle.dumps(value, 4) for name, value in objects.items()}
    with einjit.patch():
        pickles["patched einsum"] = pickle.dumps(np.einsum, 4)
    (folder / "objects.pickle").write_bytes(pickle.dumps(pickles, 4))


if __name__ == "__main__":
    record()
