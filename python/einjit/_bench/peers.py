"""Each library's einsum at its best: order found, code compiled, operands converted beforehand."""

from __future__ import annotations

import functools
import importlib.util
import itertools
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from einjit import _torch_private

from .problem import Problem
from .timing import Call

Path = list[tuple[int, ...]]


def _in_pairs(path: Sequence[Sequence[int]], count: int) -> Path:
    """Rewrites a path so that each step takes two operands, which every peer can follow."""
    theirs, ours = list(range(count)), list(range(count))
    pairs: Path = []
    for step in path:
        merged, *others = (theirs.pop(i) for i in sorted(step, reverse=True))
        for other in others:
            pairs.append(tuple(sorted((ours.index(merged), ours.index(other)))))
            ours = [*(name for name in ours if name not in (merged, other)), merged]
        theirs.append(merged)
    return pairs or [(0,)]


def find_path(problem: Problem) -> Path:
    """A good contraction order from opt_einsum, or else NumPy, for all peers to share."""
    path: Sequence[Any]
    if importlib.util.find_spec("opt_einsum"):
        import opt_einsum

        search = functools.partial(
            opt_einsum.contract_path, problem.equation, *problem.shapes, shapes=True
        )
        # Its exhaustive search can lose to its greedy one where two operands have equal labels.
        found = (search(optimize=method) for method in ("auto-hq", "greedy"))
        path, _ = min(found, key=lambda each: each[1].opt_cost)
    else:
        operands = [np.broadcast_to(0.0, shape) for shape in problem.shapes]
        path = np.einsum_path(problem.equation, *operands, optimize=("greedy", sys.maxsize))[0][1:]
    return _in_pairs(path, len(problem.shapes))


def import_jax() -> Any:
    import jax

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)
    return jax


def jitted_by_jax(
    function: Callable[..., Any], operands: Sequence[np.ndarray], ahead_of_time: bool
) -> Call:
    jax = import_jax()
    arrays = jax.block_until_ready([jax.device_put(operand) for operand in operands])
    jitted = jax.jit(function)
    if ahead_of_time:
        jitted = jitted.lower(*arrays).compile()
    return lambda: jitted(*arrays).block_until_ready()


def _einjit(problem: Problem, path: Path, **options: Any) -> Call:
    import einjit

    return functools.partial(einjit.einsum, problem.equation, *problem.operands(), **options)


def _numpy(problem: Problem, path: Path) -> Call:
    return functools.partial(np.einsum, problem.equation, *problem.operands())


def _numpy_optimized(problem: Problem, path: Path) -> Call:
    return functools.partial(
        np.einsum, problem.equation, *problem.operands(), optimize=["einsum_path", *path]
    )


def _opt_einsum(problem: Problem, path: Path) -> Call:
    import opt_einsum

    expression = opt_einsum.contract_expression(problem.equation, *problem.shapes, optimize=path)
    return functools.partial(expression, *problem.operands())


def _torch(problem: Problem, path: Path) -> Call:
    import torch

    tensors = [torch.from_numpy(operand) for operand in problem.operands()]
    flat_path = list(itertools.chain(*path)) if len(tensors) > 2 else None
    # What torch.einsum calls once it has searched for a path, which it does on every call.
    return functools.partial(_torch_private.VF.einsum, problem.equation, tensors, path=flat_path)


def _jax(problem: Problem, path: Path) -> Call:
    einsum = functools.partial(import_jax().numpy.einsum, problem.equation, optimize=path)
    return jitted_by_jax(einsum, problem.operands(), ahead_of_time=True)


def _tblis(problem: Problem, path: Path) -> Call:
    import pytblis

    return functools.partial(
        pytblis.einsum, problem.equation, *problem.operands(), optimize=["einsum_path", *path]
    )


class Contender(NamedTuple):
    module: str
    prepare: Callable[..., Call]


# Plain NumPy comes last, when it is known whether it stands a chance.
CONTENDERS = {
    "einjit": Contender("einjit", _einjit),
    "numpy-opt": Contender("numpy", _numpy_optimized),
    "torch": Contender("torch", _torch),
    "jax": Contender("jax", _jax),
    "opt_einsum": Contender("opt_einsum", _opt_einsum),
    "tblis": Contender("pytblis", _tblis),
    "numpy": Contender("numpy", _numpy),
}


def installed() -> list[str]:
    return [name for name, each in CONTENDERS.items() if importlib.util.find_spec(each.module)]


def reference(problem: Problem, path: Path) -> np.ndarray:
    """NumPy's result, in double precision unless the arithmetic is exact."""
    operands = problem.operands()
    if operands[0].dtype.kind not in "biu":
        wide = np.complex128 if operands[0].dtype.kind == "c" else np.float64
        operands = [operand.astype(wide, copy=False) for operand in operands]
    return np.einsum(problem.equation, *operands, optimize=["einsum_path", *path])
