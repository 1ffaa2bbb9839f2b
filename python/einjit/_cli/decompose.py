"""The command `decompose`."""

import argparse
import contextlib
import filecmp
import importlib
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from einjit._cli import arguments
from einjit._cli.files import replacing
from einjit.onnx import decompose


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=arguments.path, metavar="IN", help="an ONNX model")
    parser.add_argument(
        "target",
        type=arguments.path,
        metavar="OUT",
        help="external weights are copied to its folder",
    )


def _read_model(path: Path) -> Any:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except OSError as error:
        raise OSError(f"cannot read {path}: {error.strerror}") from error
    except DecodeError:
        model = None
    if model is None or not model.HasField("graph"):
        raise ValueError(f"{path} is not an ONNX model")
    return model


def _weight_files(message: Any) -> Iterator[str]:
    """Where the external tensors of any part of a model lie, relative to the model's folder."""
    if message.DESCRIPTOR.name == "TensorProto":
        if message.data_location == message.EXTERNAL:
            yield from (entry.value for entry in message.external_data if entry.key == "location")
        return
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _weight_files(part)


def _weights_to_copy(model: Any, source: Path, target: Path) -> list[tuple[Path, Path]]:
    copies = []
    for location in sorted(set(_weight_files(model))):
        original, copy = source.parent / location, target.parent / location
        if Path(location).is_absolute() or ".." in Path(location).parts:
            raise ValueError(f"{source} names weights outside its folder: {location}")
        if not original.is_file():
            raise ValueError(f"{source} keeps weights in {original}, which is missing")
        if target.resolve() in (original.resolve(), copy.resolve()):
            raise ValueError(f"{target} is where the model's weights belong")
        if not copy.exists():
            copies.append((original, copy))
        elif not copy.samefile(original) and not filecmp.cmp(original, copy, shallow=False):
            raise ValueError(f"copying the model's weights would overwrite another file, {copy}")
    return copies


def run(options: argparse.Namespace) -> None:
    importlib.import_module("einjit._onnx")  # Says what to install if onnx is missing.
    model = _read_model(options.source)
    copies = _weights_to_copy(model, options.source, options.target)
    data = decompose(model).SerializeToString()
    with contextlib.ExitStack() as files:  # The model appears last, after its weights.
        files.enter_context(replacing(options.target)).write_bytes(data)
        for original, copy in copies:
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(original, files.enter_context(replacing(copy)))
