"""Turns NumPy code into subgraphs by running it on tracers."""

from einjit._trace import array_api, rules  # noqa: F401
from einjit._trace.derivatives import grad, jvp, value_and_grad, vjp
from einjit._trace.jitted import Jitted, jit

__all__ = ["Jitted", "grad", "jit", "jvp", "value_and_grad", "vjp"]
