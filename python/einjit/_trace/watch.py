"""Notices what a function changes in the containers and objects that it is given."""

import collections
import operator
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from einjit._trace import generators, tree
from einjit._trace.captures import is_in_memory

# An object may refer to any amount of data, and it is looked over at every trace.
_MAX_VALUES = 20_000
_MAX_ARRAY_BYTES = 1 << 20
_SAMPLED_ELEMENTS = 256  # Of each array beyond that.
_CLOSED_PACKAGES = sys.stdlib_module_names - {"__main__"} | {"einjit", "numpy"}


class Contents(NamedTuple):
    container: Any
    labels: tree.Labels
    children: list[Any]


def _contents(container: Any) -> Contents:
    labels, children = tree.parts(container)
    return Contents(container, labels, list(children))


def _has_parts(value: Any) -> bool:
    kind = type(value)
    if value is None or kind is int or kind is float or kind is str or kind is np.ndarray:
        return False
    if tree.is_container(value) or tree.base_of(kind) is not object:
        return True
    if isinstance(value, type | types.ModuleType) or hasattr(kind, "__array__"):
        return False
    return kind.__module__.partition(".")[0] not in _CLOSED_PACKAGES


def _leaves(objects: Iterable[Any], opened: dict[int, Contents]) -> Iterator[Any]:
    """The values without parts that `objects` lead to, nearest first. It adds to `opened`."""
    values, queue = _MAX_VALUES, collections.deque(objects)
    while queue:
        value = queue.popleft()
        if not _has_parts(value):
            yield value
        elif id(value) not in opened and _length(value) <= values:
            contents = opened[id(value)] = _contents(value)
            values -= len(contents.children)
            queue += contents.children if values >= 0 else ()


def arrays_within(objects: Iterable[Any]) -> list[Any]:
    return list(filter(is_in_memory, _leaves(objects, {})))


class Watch:
    def __init__(self) -> None:
        self._before: dict[int, Contents] = {}
        self._arrays: list[tuple[NDArray[Any], bytes]] = []
        self._samples: list[tuple[NDArray[Any], bytes]] = []
        self._generators: list[generators.SavedState] = []

    def add(self, containers: Iterable[Any], objects: Iterable[Any], *, data: bool) -> None:
        """Notes the present contents of `containers`, and of all that `objects` lead to.

        With `data`, that includes the elements of arrays and the state of generators.
        """
        self._before.update({id(x): _contents(x) for x in containers})
        leaves, room = list(_leaves(objects, self._before)), _MAX_ARRAY_BYTES
        for value in leaves if data else ():
            if type(value) is not np.ndarray:
                if (state := generators.saved_state(value)) is not None:
                    self._generators.append(state)
            elif value.flags.writeable and not value.dtype.hasobject:
                if value.nbytes <= room:
                    room -= value.nbytes
                    self._arrays.append((value, value.tobytes()))
                else:
                    self._samples.append((value, _sample(value)))

    def __contains__(self, value: Any) -> bool:
        return id(value) in self._before

    def changes(self) -> list[Contents]:
        """The present contents of the containers that have changed."""
        pairs = [(before, _contents(before.container)) for before in self._before.values()]
        return [now for before, now in pairs if not _same(before, now)]

    def written_arrays(self) -> list[NDArray[Any]]:
        """Those that can be restored."""
        return [array for array, old in self._arrays if array.tobytes() != old]

    def has_changed_other_data(self) -> bool:
        has_drawn = any(state.has_changed() for state in self._generators)
        return has_drawn or any(_sample(array) != old for array, old in self._samples)

    def restore(self, container: Any) -> None:
        tree.refill(*self._before[id(container)])

    def restore_all(self) -> None:
        for change in self.changes():
            self.restore(change.container)
        for array, old in self._arrays:
            if array.tobytes() != old:
                array[...] = np.frombuffer(old, array.dtype).reshape(array.shape)
        for state in self._generators:
            state.restore()


def _sample(array: NDArray[Any]) -> bytes:
    return array.flat[np.linspace(0, array.size - 1, _SAMPLED_ELEMENTS, dtype=np.intp)].tobytes()


def _length(value: Any) -> int:
    base = tree.base_of(type(value))
    return base.__len__(value) if hasattr(base, "__len__") else 0


def _same(a: Contents, b: Contents) -> bool:
    is_alike = a.labels == b.labels and len(a.children) == len(b.children)
    return is_alike and all(map(operator.is_, a.children, b.children))
