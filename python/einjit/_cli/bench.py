"""The command `bench`."""

import argparse
import json

import einjit
from einjit._bench import peers
from einjit._bench.problem import Problem
from einjit._bench.race import WRONG, Race, race_einsum
from einjit._bench.timing import format_seconds
from einjit._bench.workers import Workers
from einjit._cli import arguments, inspection

_BUDGET_SECONDS = 0.3
_TIMEOUT_SECONDS = 600


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_problem(parser)
    names = [name for name in peers.CONTENDERS if name != "einjit"]
    parser.add_argument(
        "--peers",
        nargs="*",
        choices=names,
        metavar="PEER",
        help=f"some of {', '.join(names)}; default: those installed",
    )


def _contenders(options: argparse.Namespace) -> list[str]:
    installed = peers.installed()
    if options.peers is None:
        return installed
    for name in options.peers:
        if name not in installed:
            raise ImportError(f"the peer {name} needs the package {peers.CONTENDERS[name].module}")
    return [name for name in installed if name == "einjit" or name in options.peers]


def _table(race: Race, flops: float) -> str:
    lines = [f"{'':12}{'time':>9}{'GFLOP/s':>10}{'vs einjit':>11}"]
    for name, seconds in sorted(race.seconds.items(), key=lambda entry: entry[1]):
        rate, relative = flops / seconds / 1e9, seconds / race.seconds["einjit"]
        lines.append(f"{name:12}{format_seconds(seconds):>9}{rate:10.1f}{relative:10.2f}x")
    lines += [f"{name:12}{why}" for name, why in race.failures.items()]
    if WRONG not in race.failures.values():
        lines.append("All results agree.")
    return "\n".join(lines)


def run(options: argparse.Namespace) -> None:
    contenders = _contenders(options)
    plan = inspection.plan_of(options)
    # The peers accept fewer spellings than einjit does.
    equation = einjit.normalize(options.equation, [len(shape) for shape in options.shapes])
    problem = Problem(equation, tuple(options.shapes), options.dtype)
    path = peers.find_path(problem)
    with Workers(einjit.get_num_threads(), _TIMEOUT_SECONDS) as workers:
        keywords = arguments.einsum_keywords(options)
        race = race_einsum(workers, problem, path, contenders, _BUDGET_SECONDS, **keywords)
    if "einjit" in race.failures:
        raise RuntimeError(f"einjit failed on this problem: {race.failures['einjit']}")
    if options.json:
        facts = {"threads": workers.threads, "flops": plan.flops}
        print(json.dumps(arguments.describe_problem(options) | facts | race.as_dict(), indent=2))
    else:
        print(_table(race, plan.flops))
