"""The command `export`."""

import argparse

import einjit
from einjit._cli import arguments
from einjit._cli.files import replacing

_FORMATS = (".onnx", ".dot", ".svg")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] equation [SHAPE ...] FILE"
    arguments.add_equation(parser)
    parser.add_argument(
        "rest",
        nargs="*",
        metavar="[SHAPE ...] FILE",
        help="FILE ends in .onnx, .dot or .svg; with shapes, a model follows the best order for "
        "them, and a picture shows the plan in place of the graph",
    )
    parser.add_argument("-o", "--output", metavar="FILE", help="another way to name the file")
    arguments.add_dtype(parser)
    arguments.add_ndims(parser)
    parser.add_argument("--strategy", choices=("matmul", "multiply"), default="matmul")
    parser.add_argument("--opset", type=arguments.positive, help="of the ONNX model")


def _render(options: argparse.Namespace, shapes: list[tuple[int, ...]], suffix: str) -> bytes:
    ndims = arguments.ndims(options)
    if shapes:
        einjit.einsum_shape(options.equation, *shapes)  # Its errors quote the user's own labels.
        ndims = ndims or tuple(map(len, shapes))
    graph = einjit.einsum_graph(options.equation, ndims, options.dtype, strategy=options.strategy)
    if suffix == ".onnx":
        opset = {"opset": options.opset} if options.opset else {}
        return graph.to_onnx(shapes=shapes or None, **opset).SerializeToString()

    picture = einjit.explain(options.equation, *shapes, dtype=options.dtype) if shapes else graph
    text = picture.to_dot() if suffix == ".dot" else picture._repr_svg_()
    if text is None:
        raise RuntimeError("an SVG needs Graphviz's `dot` on the PATH; a .dot file does not")
    return text.encode()


def run(options: argparse.Namespace) -> None:
    words = [*options.rest, options.output] if options.output else options.rest
    if not words:
        raise ValueError("name the file to write, such as model.onnx")
    path = arguments.path(words[-1])
    if path.suffix.lower() not in _FORMATS:
        raise ValueError(f"the file to write must end in .onnx, .dot or .svg, unlike {words[-1]!r}")
    data = _render(options, [arguments.shape(word) for word in words[:-1]], path.suffix.lower())
    with replacing(path) as partial:
        partial.write_bytes(data)
