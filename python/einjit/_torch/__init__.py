"""einjit on PyTorch tensors. Imported when the first tensor is seen."""

from einjit._torch.entry import call_subgraph, einsum
from einjit._torch.patching import patch

__all__ = ["call_subgraph", "einsum", "patch"]
