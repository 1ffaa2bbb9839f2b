"""A subgraph JIT for the CPU, and einsum built on it."""

from einjit import _core, _dispatch, _threadpoolctl, _torch_hook, matrix, onnx, ops
from einjit._core import einsum, einsum_path
from einjit._equations import einsum_graph, einsum_shape, normalize
from einjit._explain import explain
from einjit._patch import patch
from einjit._plan import Plan
from einjit._runtime import cache_clear, cache_info, get_num_threads, set_num_threads, show_config
from einjit._subgraph import Subgraph
from einjit._subgraph_fn import subgraph_fn
from einjit._tensordot import tensordot, transpose
from einjit._trace import grad, jit, jvp, value_and_grad, vjp

__version__ = _core.version

__all__ = [
    "Plan",
    "Subgraph",
    "cache_clear",
    "cache_info",
    "einsum",
    "einsum_graph",
    "einsum_path",
    "einsum_shape",
    "explain",
    "get_num_threads",
    "grad",
    "jit",
    "jvp",
    "matrix",
    "normalize",
    "onnx",
    "ops",
    "patch",
    "set_num_threads",
    "show_config",
    "subgraph_fn",
    "tensordot",
    "transpose",
    "value_and_grad",
    "vjp",
]

_dispatch.install()
_threadpoolctl.install()
_torch_hook.install()
