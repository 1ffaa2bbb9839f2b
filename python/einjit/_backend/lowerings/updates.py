"""The pointwise steps of optimisers."""

from typing import Any

from einjit._backend.lowerings.pointwise import promoted
from einjit._backend.table import lowers
from einjit._backend.values import Emitter, Value
from einjit._torch_private import inductor_prims


@lowers(inductor_prims.fma)
def multiply_add(g: Emitter, *operands: Any) -> Value:
    return g.pointwise("fma3", *promoted(g, *operands))
