"""Arguments that several commands take."""

import argparse
import importlib
import os
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np

_BYTE_UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30}


def shape(text: str) -> tuple[int, ...]:
    """Reads 64x32, 64,32 or (64, 32). A scalar's shape is ()."""
    body = text.strip()
    if body[:1] + body[-1:] in ("()", "[]"):
        body = body[1:-1].strip()
    extents = re.split(r"\s*[,xX×]\s*", body.removesuffix(",")) if body else []
    if not all(extent.isdecimal() for extent in extents):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a shape: write it as 64x32, 64,32 or '(64, 32)'"
        )
    if re.search(r",0\d\d", body) or (re.search(r",\d{3}", body) and re.search("[xX×]", body)):
        raise argparse.ArgumentTypeError(
            f"{text!r} seems to have a comma between thousands, but a comma separates extents"
        )
    if any(int(extent) > sys.maxsize for extent in extents):
        raise argparse.ArgumentTypeError(f"an extent of {text} is too large")
    return tuple(map(int, extents))


def ranks(text: str) -> tuple[int, ...]:
    parts = [part.strip() for part in text.split(",")]
    if not all(part.isdecimal() for part in parts):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of ranks, such as 3,2")
    return tuple(map(int, parts))


def path(text: str) -> Path:
    """A shell leaves a ~ alone in quotes, and in --output=~/model.onnx."""
    return Path(os.path.expanduser(text))


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _dtype(text: str) -> str:
    try:
        if text == "bfloat16":
            importlib.import_module("ml_dtypes")
        return np.dtype(text).name
    except ImportError:
        raise argparse.ArgumentTypeError("bfloat16 needs the package ml_dtypes") from None
    except (TypeError, ValueError, SyntaxError):
        raise argparse.ArgumentTypeError(f"{text!r} is not a dtype") from None


def _byte_count(text: str) -> int:
    match = re.fullmatch(r"(\d+) *(?:([kmg])i?)?b?", text.lower())
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size, such as 65536 or 16MiB")
    return int(match[1]) * _BYTE_UNITS[match[2] or ""]


def add_equation(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("equation", help="in quotes, or the shell takes its > for a redirection")


def add_dtype(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dtype", type=_dtype, default="float32", help="default: float32")


def add_ndims(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--ndims",
        type=ranks,
        nargs="+",
        metavar="RANKS",
        help="each operand's rank, such as 3,2, to expand an ellipsis",
    )


def ndims(options: argparse.Namespace) -> tuple[int, ...] | None:
    return sum(options.ndims, ()) if options.ndims else None


def add_problem(parser: argparse.ArgumentParser) -> None:
    """An equation, its operands' shapes, and einsum's keywords."""
    add_equation(parser)
    parser.add_argument(
        "shapes", type=shape, nargs="+", metavar="SHAPE", help="64x32, 64,32 or '(64, 32)'"
    )
    add_dtype(parser)
    parser.add_argument("--gopt-level", type=int, default=2, metavar="LEVEL", help="default: 2")
    parser.add_argument("--precision", choices=("default", "highest"), default="default")
    parser.add_argument(
        "--memory-limit", type=_byte_count, metavar="SIZE", help="for intermediates, such as 16MiB"
    )
    parser.add_argument("--threads", type=positive, help="default: as `einjit config` shows")
    parser.add_argument("--json", action="store_true", help="print JSON in place of a table")


def einsum_keywords(options: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(options, name) for name in ("gopt_level", "precision", "memory_limit")}


def describe_problem(options: argparse.Namespace) -> dict[str, Any]:
    """How the JSON of a command begins."""
    return {name: getattr(options, name) for name in ("equation", "shapes", "dtype")}
