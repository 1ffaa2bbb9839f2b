"""All that einjit takes from PyTorch which PyTorch does not promise to keep.

Each name is looked up when it is first asked for, so tensors alone never load the compiler. One
that a release lacks is an error here. The ATen operators that the back end lowers are not listed.
"""

import functools
import importlib
import sys
from typing import Any

TESTED_RELEASE = "2.13"

# Each is offered under its last part, without the leading underscore.
_MEMBERS = {
    "torch": [
        "_add_batch_dim",
        "_is_functional_tensor",
        "_remove_batch_dim",
        "_VF",
        "Tensor._is_zerotensor",
    ],
    "torch._C": [
        "_are_functorch_transforms_active",
        "_dispatch_tls_is_dispatch_key_included",
        "_from_dlpack",
        "_functorch.get_unwrapped",
        "_functorch.is_functorch_wrapped_tensor",
        "_functorch.is_legacy_batchedtensor",
        "_functorch.peek_interpreter_stack",
        "_functorch.TransformType",
        "_functorch.unwrap_if_dead",
        "_get_dispatch_mode",
        "_has_storage",
        "_is_any_autocast_enabled",
        "_is_torch_function_mode_enabled",
        "_is_tracing",
        "_jit_resolve_packet",
        "_len_torch_dispatch_stack",
        "_to_dlpack",
        "_TorchDispatchModeKey",
        "_vmapmode_decrement_nesting",
        "_vmapmode_increment_nesting",
        "DispatchKey",
    ],
    "torch._decomp": ["decomposition_table"],
    "torch._dispatch.python": ["enable_python_dispatcher"],
    "torch._dynamo": ["allow_in_graph", "assume_constant_result", "substitute_in_graph"],
    "torch._dynamo.backends.common": ["aot_autograd"],
    "torch._dynamo.eval_frame": ["innermost_backend", "OptimizedModule"],
    "torch._dynamo.source": ["ChainedSource", "UnspecializedParamBufferSource"],
    "torch._functorch.partitioners": ["default_partition"],
    "torch._guards": ["detect_fake_mode"],
    "torch._inductor": ["inductor_prims"],
    "torch._ops": ["OperatorBase", "OpOverload"],
    "torch._prims_common": ["suggest_memory_format"],
    "torch.fx.experimental.symbolic_shapes": [
        "free_unbacked_symbols",
        "guard_scalar",
        "GuardOnDataDependentSymNode",
        "optimization_hint",
        "statically_known_true",
        "sym_eq",
        "SYMPY_INTERP",
    ],
    "torch.utils._python_dispatch": ["_disable_current_modes", "TorchDispatchMode"],
    "torch.utils._pytree": ["tree_leaves", "tree_map_only"],
    "torch.utils._sympy.functions": ["FloorDiv"],
    "torch.utils._sympy.printers": ["PythonPrinter"],
}
PLACES = {
    path.rpartition(".")[2].removeprefix("_"): (module, path)
    for module, paths in _MEMBERS.items()
    for path in paths
}


def _missing(name: str) -> ImportError:
    release = getattr(sys.modules.get("torch"), "__version__", "here")
    return ImportError(
        f"einjit needs {name}, which PyTorch {release} does not have. einjit is tested with "
        f"PyTorch {TESTED_RELEASE}: install that, or a later einjit."
    )


def _find(module: str, path: str) -> Any:
    *parents, last = path.split(".")
    try:
        parent = functools.reduce(getattr, parents, importlib.import_module(module))
        return getattr(parent, last, None) or importlib.import_module(f"{module}.{path}")
    except (ImportError, AttributeError) as error:
        raise _missing(f"{module}.{path}") from error


def __getattr__(name: str) -> Any:
    if name not in PLACES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals().setdefault(name, _find(*PLACES[name]))


def _attribute(owner: Any, name: str) -> Any:
    try:
        return getattr(owner, name)
    except AttributeError as error:
        raise _missing(f"{type(owner).__name__}.{name}") from error


def is_in_forward_mode() -> bool:
    return _attribute(sys.modules["torch.autograd.forward_ad"], "_current_level") >= 0


def has_symbolic_layout(tensor: Any) -> bool:
    return _attribute(tensor, "_has_symbolic_sizes_strides")


def storage_identity(tensor: Any) -> int:
    return int(_attribute(tensor.untyped_storage(), "_cdata"))


def schema_of(target: Any) -> Any:
    """None unless the target of a graph's node is an operator."""
    return getattr(target, "_schema", None)


def source_of(placeholder: Any) -> Any:
    """How Dynamo reaches an input of its graph, or None."""
    return getattr(placeholder, "_dynamo_source", None)


def trace_in_place_of(function: Any, substitute: Any) -> None:
    """Has Dynamo trace `substitute` wherever the code calls `function`."""
    function._torchdynamo_inline = substitute


def unwrap_compiled(model: Any) -> tuple[Any, Any]:
    """The module or function that was given to `compile`, and Dynamo's wrapper of it or None."""
    if isinstance(model, __getattr__("OptimizedModule")):
        return _attribute(model, "_orig_mod"), model.forward
    if isinstance(model, sys.modules["torch"].nn.Module):
        return model, _attribute(model, "_compiled_call_impl")
    return _attribute(model, "_torchdynamo_orig_callable"), model


def compiling_backward_at_once() -> Any:
    """A context in which a backward graph reaches the back end without being run."""
    patch = _find("torch._functorch.config", "patch")
    return patch(force_non_lazy_backward_lowering=True)
