"""The `einjit` command."""

import argparse
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple, NoReturn

from einjit import __version__
from einjit._cli import bench, decompose, export, inspection


class _Command(NamedTuple):
    summary: str
    example: str
    add_arguments: Callable[[argparse.ArgumentParser], None]
    run: Callable[[argparse.Namespace], None]


_COMMANDS = {
    "explain": _Command(
        "print the plan that an einsum would run",
        "'ij,jk,kl->il' 64x32 32x900 900x8",
        inspection.add_explain_arguments,
        inspection.explain,
    ),
    "bench": _Command(
        "time an einsum beside the installed peers, and check that they agree",
        "'bhqd,bhkd->bhqk' 4x8x256x64 4x8x256x64",
        bench.add_arguments,
        bench.run,
    ),
    "normalize": _Command(
        "print an equation's canonical spelling",
        "'b a c -> a b c'",
        inspection.add_normalize_arguments,
        inspection.normalize,
    ),
    "export": _Command(
        "write an einsum as an ONNX model or a picture",
        "'bdn,in->bdi' model.onnx",
        export.add_arguments,
        export.run,
    ),
    "decompose": _Command(
        "replace the Einsum nodes of an ONNX model by standard ops",
        "model.onnx plain.onnx",
        decompose.add_arguments,
        decompose.run,
    ),
    "config": _Command(
        "print the CPU, the back ends and the settings in force",
        "",
        lambda parser: None,
        inspection.config,
    ),
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str, epilog: str) -> None:
        layout = argparse.RawDescriptionHelpFormatter
        super().__init__(prog, description=description, epilog=epilog, formatter_class=layout)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"einjit: error: {message} (see '{self.prog} --help')\n")


def _example(name: str) -> str:
    return f"example:\n  einjit {name} {_COMMANDS[name].example}".rstrip()


def _parse(arguments: Sequence[str]) -> tuple[_Command, argparse.Namespace]:
    listing = "".join(f"  {name:11}{command.summary}\n" for name, command in _COMMANDS.items())
    parser = _Parser(
        "einjit", "A subgraph JIT for the CPU.", f"commands:\n{listing}\n{_example('explain')}"
    )
    parser.add_argument("--version", action="version", version=f"einjit {__version__}")
    parser.add_argument("command", choices=_COMMANDS, metavar="COMMAND", help="one of those below")
    name = parser.parse_args(arguments[:1]).command

    # Not a subparser, since those cannot have options between their positional arguments.
    command = _COMMANDS[name]
    parser = _Parser(f"einjit {name}", command.summary, _example(name))
    command.add_arguments(parser)
    # A scalar's equation would be read as an option, but for a blank, which equations ignore.
    rest = [f" {word}" if word.startswith("->") else word for word in arguments[1:]]
    return command, parser.parse_intermixed_args(rest)


def _first_line(message: object) -> str:
    return str(message).strip().partition("\n")[0]


def _show_warning(message: Warning | str, *origin: object, **more: object) -> None:
    print(f"einjit: warning: {_first_line(message)}", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    command, options = _parse(sys.argv[1:] if arguments is None else arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            command.run(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader has left. Python would complain again as it flushes on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        print(f"einjit: error: {_first_line(error) or type(error).__name__}", file=sys.stderr)
        return 1
    return 0
