"""Where the elements of an array lie, and NumPy's rules about that."""

import itertools
import math
import sys
import types
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from einjit import _torch_private

# The space of real addresses. Any other value names a memory whose addresses start at 0.
PROCESS = "process"


class Footprint(NamedTuple):
    """Addresses and strides count bytes."""

    space: Hashable
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    itemsize: int
    encoding: Hashable = None  # What else decides the meaning of the bytes, such as their order.

    def bounds(self) -> tuple[int, int]:
        low = high = self.address
        for extent, stride in zip(self.shape, self.strides, strict=True):
            if stride < 0:
                low += (extent - 1) * stride
            else:
                high += (extent - 1) * stride
        return low, high + self.itemsize

    def overlaps(self, other: "Footprint") -> bool:
        if self.space != other.space:
            return False
        (low, high), (other_low, other_high) = self.bounds(), other.bounds()
        return (
            low < other_high
            and other_low < high
            and np.shares_memory(self._ghost(), other._ghost())
        )

    def may_repeat(self) -> bool:
        """False if no two elements have the same address, as in any slice of a dense array."""
        reach = self.itemsize
        for stride, extent in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if extent > 1 and stride < reach:
                return 0 not in self.shape
            reach += (extent - 1) * stride
        return False

    def _ghost(self) -> NDArray[Any]:
        """An array with no memory behind it, which must never be read."""
        interface = {
            "version": 3,
            "data": (self.address + 1, True),  # NumPy gives address 0 a meaning of its own.
            "shape": self.shape,
            "strides": self.strides,
            "typestr": f"V{self.itemsize}",
        }
        return np.asarray(types.SimpleNamespace(__array_interface__=interface))

    def stand_in(self, dtype: np.dtype[Any]) -> NDArray[Any]:
        """An array of this layout, in new memory whose pages are untouched."""
        if 0 in self.shape:
            return np.empty(self.shape, dtype)
        low, high = self.bounds()
        memory = np.empty(high - low, np.uint8)
        return np.ndarray(self.shape, dtype, memory, self.address - low, self.strides)

    def miniature(self) -> "Footprint":
        """Extents of at most 2, with strides that compare as these do."""
        pairs = list(zip(self.shape, map(abs, self.strides), strict=True))
        ranks = sorted({stride for extent, stride in pairs if extent > 1})
        strides = [self.itemsize << ranks.index(s) if n > 1 and s else 0 for n, s in pairs]
        return self._replace(shape=tuple(min(n, 2) for n in self.shape), strides=tuple(strides))

    def is_contiguous(self, order: str = "C") -> bool:
        flags = self._ghost().flags
        return flags.c_contiguous if order == "C" else flags.f_contiguous

    def memory_order(self) -> list[int]:
        """The axes from outermost to innermost, as NumPy's order "K" walks them."""
        return outermost_first(np.zeros((), bool) | self.miniature().stand_in(np.dtype(bool)))

    def reshaped(self, shape: tuple[int, ...]) -> "Footprint | None":
        """The view of this shape in C order, or None where NumPy has to copy."""
        runs: list[tuple[int, int]] = []  # Evenly spaced elements: how many, and how far apart.
        for extent, stride in zip(self.shape, self.strides, strict=True):
            if extent != 1:
                continues = runs and runs[-1][1] == extent * stride
                runs.append((runs.pop()[0] * extent if continues else extent, stride))
        strides, left, stride = [], 1, self.itemsize
        for extent in shape:
            if left == 1 and extent != 1:
                left, stride = runs.pop(0)
            if left % extent:
                return None
            left //= extent
            strides.append(left * stride)
        return self._replace(shape=shape, strides=tuple(strides))


def outermost_first(array: NDArray[Any]) -> list[int]:
    return sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))


def dense(
    space: Hashable, shape: tuple[int, ...], itemsize: int, order: Sequence[int] | None = None
) -> Footprint:
    """A new array whose axes lie in `order`, by default C's."""
    axes = list(range(len(shape)) if order is None else order)
    inner = [axes[axes.index(axis) + 1 :] for axis in range(len(shape))]
    strides = tuple(itemsize * math.prod(shape[n] for n in faster) for faster in inner)
    return Footprint(space, 0, shape, strides, itemsize)


def is_tensor(value: Any) -> bool:
    """There can be none before PyTorch is imported."""
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def of_array(array: Any) -> Footprint:
    """Of a NumPy array or a tensor."""
    if isinstance(array, np.ndarray):
        address = array.__array_interface__["data"][0]
        encoding = None if array.dtype.isnative else "swapped"
        return Footprint(PROCESS, address, array.shape, array.strides, array.itemsize, encoding)
    size = array.element_size()
    place = (
        (PROCESS, array.data_ptr())
        if _has_address(array)
        else (storage_of(array), array.storage_offset() * size)
    )
    has_gradient = array.requires_grad and sys.modules["torch"].is_grad_enabled()
    flags = array.is_conj(), array.is_neg(), has_gradient
    strides = tuple([n * size for n in array.stride()])
    return Footprint(*place, tuple(array.shape), strides, size, flags if any(flags) else None)


def storage_of(tensor: Any) -> Hashable:
    """Equal for the views of one tensor."""
    while _torch_private.is_functorch_wrapped_tensor(tensor):
        tensor = _torch_private.get_unwrapped(tensor)
    return _torch_private.storage_identity(tensor)


def have_separate_storages(tensors: Sequence[Any]) -> bool:
    """False unless all are plain tensors, and their storages' addresses do not meet."""
    torch, spans = sys.modules.get("torch"), []
    try:
        for tensor in tensors:
            if torch is None or type(tensor) not in (torch.Tensor, torch.nn.Parameter):
                return False
            storage = tensor.untyped_storage()
            spans.append((storage.data_ptr(), storage.nbytes()))
    except RuntimeError:  # The wrappers of torch.func have no storage.
        return False
    spans.sort()
    return all(
        start and start + size <= after for (start, size), (after, _) in itertools.pairwise(spans)
    )


def _has_address(tensor: Any) -> bool:
    try:
        return not (tensor.is_meta or hasattr(tensor, "fake_mode")) and tensor.data_ptr() != 0
    except RuntimeError:  # The wrappers of torch.func have no storage.
        return False


def overlapping_groups(footprints: dict[int, Footprint]) -> list[list[int]]:
    """The sets of two or more keys that shared elements connect."""
    spaces: dict[Hashable, list[tuple[int, int, int]]] = {}
    for key, footprint in footprints.items():
        if 0 not in footprint.shape:
            spaces.setdefault(footprint.space, []).append((*footprint.bounds(), key))
    group_of: dict[int, set[int]] = {}
    for spans in spaces.values():
        reaching: list[tuple[int, int]] = []
        for low, high, key in sorted(spans):
            reaching = [(end, other) for end, other in reaching if end > low]
            group = {key}
            for _, other in reaching:
                if other not in group and footprints[key].overlaps(footprints[other]):
                    group |= group_of[other]
            group_of.update(dict.fromkeys(group, group))
            reaching.append((high, key))
    groups = {id(group): group for group in group_of.values() if len(group) > 1}
    return sorted(map(sorted, groups.values()))
