"""Whether something is watching PyTorch's operators, and would miss a call that bypassed them."""

import functools

from einjit._torch_private import (
    DispatchKey,
    TorchDispatchModeKey,
    dispatch_tls_is_dispatch_key_included,
    get_dispatch_mode,
    is_tracing,
    len_torch_dispatch_stack,
)

# The modes of `make_fx(pre_dispatch=True)` and `torch.export` are on a stack of their own.
has_pre_dispatch_mode = functools.partial(
    dispatch_tls_is_dispatch_key_included, DispatchKey.PreDispatch
)


def is_watched() -> bool:
    return bool(len_torch_dispatch_stack() or has_pre_dispatch_mode() or is_tracing())


def is_recorded_above_autograd() -> bool:
    return bool(is_tracing() or has_pre_dispatch_mode())


def is_recorded() -> bool:
    """Whether the operators become a graph, which will run on other tensors."""
    has_proxies = get_dispatch_mode(TorchDispatchModeKey.PROXY) is not None
    return has_proxies or is_recorded_above_autograd()
