"""The commands `explain`, `normalize` and `config`."""

import argparse
import dataclasses
import json

import einjit
from einjit._cli import arguments


def add_explain_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_problem(parser)
    parser.add_argument("--profile", action="store_true", help="also run and time each step")


def plan_of(options: argparse.Namespace, profile: bool = False) -> einjit.Plan:
    if options.threads:
        einjit.set_num_threads(options.threads)
    keywords = arguments.einsum_keywords(options)
    return einjit.explain(
        options.equation, *options.shapes, dtype=options.dtype, profile=profile, **keywords
    )


def explain(options: argparse.Namespace) -> None:
    plan = plan_of(options, options.profile)
    if not options.json:
        print(plan)
        return
    facts = {name: getattr(plan, name) for name in ("output_shapes", "flops", "peak_bytes")}
    steps = [dataclasses.asdict(step) for step in plan.steps]
    print(json.dumps({**arguments.describe_problem(options), **facts, "steps": steps}, indent=2))


def add_normalize_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_equation(parser)
    arguments.add_ndims(parser)
    parser.add_argument("--short", action="store_true", help="drop an output that is implied")


def normalize(options: argparse.Namespace) -> None:
    print(einjit.normalize(options.equation, arguments.ndims(options), short=options.short))


def config(options: argparse.Namespace) -> None:
    einjit.show_config()
