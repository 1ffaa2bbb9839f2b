"""Takes nested containers apart, and puts them together again."""

import collections
import math
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

# All of a container but its children: its keys, its attributes' names, a setting such as a
# deque's maxlen, and what tells keys apart that are equal, such as 1 and 1.0.
Labels = tuple[tuple[Any, ...], tuple[str, ...], Any, tuple[Any, ...]]
# None for a leaf; the number of a container that was met before; else a container's type, its
# labels and its children's structures.
Structure = tuple[type, Labels, tuple[Any, ...]] | int | None
CallStructure = tuple[Structure, Structure]  # Of the positional arguments, and of the keywords.
# By id, the mutable containers that have been met, each with its number.
Seen = dict[int, tuple[int, Any]]

_PLAIN_LEAVES = frozenset([np.ndarray, bool, int, float, str])
_NO_LABELS: Labels = ((), (), None, ())
_IS_ITS_OWN_DICT = "self.__dict__ = self"
_BASES = (
    collections.OrderedDict,
    collections.defaultdict,
    dict,
    list,
    tuple,
    collections.deque,
    set,
    types.SimpleNamespace,
)
_UNHASHABLE_CONTAINERS = (
    dict,
    list,
    collections.deque,
    collections.UserDict,
    collections.UserList,
    types.SimpleNamespace,
)


def exactly(value: Any) -> Any:
    """Equal for two hashable values only if no code can tell them apart. NaN equals itself."""
    kind = type(value)
    if kind is str or kind is int or kind is bool:
        return kind, value
    if isinstance(value, float):
        return kind, float.hex(value), math.copysign(1, value)
    if isinstance(value, complex):
        return kind, exactly(value.real), exactly(value.imag)
    if isinstance(value, tuple | frozenset):
        return kind, *map(exactly, value)
    if isinstance(value, slice | range):
        return kind, exactly(value.start), exactly(value.stop), exactly(value.step)
    if hasattr(kind, "__dataclass_fields__") and kind.__hash__ is not object.__hash__:
        return kind, value, repr(value)
    if kind.__eq__ is not object.__eq__ and (attributes := getattr(value, "__dict__", None)):
        numbers = [x for x in attributes.values() if type(x) in (bool, int, float, complex, str)]
        return kind, value, *map(exactly, numbers)  # Its own `==` may overlook some.
    is_printable = isinstance(value, np.inexact) or kind.__module__ in ("decimal", "datetime")
    return kind, value, repr(value) if is_printable else None


def is_container(value: Any) -> bool:
    kind = type(value)
    if kind is tuple or kind is list or kind is dict or value is None:
        return True
    if kind.__hash__ is None and isinstance(value, _UNHASHABLE_CONTAINERS):
        return True
    return hasattr(kind, "__dataclass_fields__") or (
        isinstance(value, tuple) and hasattr(kind, "_make")
    )


def base_of(kind: type) -> Any:
    """The built-in type that holds an instance's items. Its own methods may do more than that."""
    for base in _BASES:
        if issubclass(kind, base):
            return base
    return object


def _attributes(value: Any) -> dict[str, Any]:
    found = dict(vars(value)) if hasattr(value, "__dict__") else {}
    if hasattr(type(value), "__slots__") and not isinstance(value, tuple):
        for kind in type(value).__mro__:
            for name, slot in vars(kind).items() if "__slots__" in vars(kind) else ():
                if isinstance(slot, types.MemberDescriptorType) and hasattr(value, name):
                    found[name] = getattr(value, name)
    return found


def _key_tags(keys: tuple[Any, ...]) -> tuple[Any, ...]:
    for key in keys:
        if type(key) is not str:
            return tuple([exactly(key) for key in keys])
    return ()


def parts(container: Any) -> tuple[Labels, Iterable[Any]]:
    """The labels and the children of any object: its items, and then its attributes."""
    kind = type(container)
    if kind is tuple or kind is list:
        return _NO_LABELS, container
    if kind is dict:
        keys = tuple(container)
        return (keys, (), None, _key_tags(keys)), container.values()
    if container is None:
        return _NO_LABELS, ()
    base, keys, setting, attributes = base_of(kind), (), None, _attributes(container)
    if issubclass(base, dict):
        keys, items = tuple(base.keys(container)), list(base.values(container))
        if base is collections.defaultdict:
            setting = container.default_factory
        elif getattr(container, "__dict__", None) is container:
            setting, attributes = _IS_ITS_OWN_DICT, {}
    else:
        items = list(base.__iter__(container)) if hasattr(base, "__iter__") else []
        setting = container.maxlen if base is collections.deque else None
    return (keys, tuple(attributes), setting, _key_tags(keys)), [*items, *attributes.values()]


def flatten(
    tree: Any, seen: Seen | None = None, opens: Callable[[Any], bool] = is_container
) -> tuple[list[Any], Structure]:
    """With `seen`, a container that occurs twice is taken apart once."""
    leaves: list[Any] = []
    return leaves, _collect(tree, leaves, seen, opens)


def flatten_call(
    args: tuple[Any, ...], keywords: dict[str, Any], seen: Seen
) -> tuple[list[Any], CallStructure]:
    """The usual call has no keywords, and its structure then has no dict for them."""
    leaves: list[Any] = []
    structure = _collect(args, leaves, seen, is_container)
    return leaves, (structure, _collect(keywords, leaves, seen, is_container) if keywords else None)


def unflatten_call(
    structure: CallStructure, leaves: Iterable[Any], made: list[Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    leaves = iter(leaves)
    args = _build(structure[0], leaves, made)
    return args, {} if structure[1] is None else _build(structure[1], leaves, made)


def with_containers(leaves: list[Any], seen: Seen) -> list[Any]:
    return leaves + [container for _, container in seen.values()] if seen else leaves


def _collect(
    tree: Any, leaves: list[Any], seen: Seen | None, opens: Callable[[Any], bool]
) -> Structure:
    kind = type(tree)
    if kind in _PLAIN_LEAVES or not opens(tree):
        leaves.append(tree)
        return None
    if kind is tuple:
        labels, children = _NO_LABELS, tree
    else:
        if seen is not None and tree is not None and not isinstance(tree, tuple):
            if id(tree) in seen:
                return seen[id(tree)][0]
            seen[id(tree)] = len(seen), tree
        labels, children = parts(tree)
    structures: list[Structure] = []
    for child in children:
        if type(child) in _PLAIN_LEAVES:  # Most are, and a warm call is spared the recursion.
            leaves.append(child)
            structures.append(None)
        else:
            structures.append(_collect(child, leaves, seen, opens))
    return kind, labels, tuple(structures)


def unflatten(structure: Structure, leaves: Iterable[Any], made: list[Any] | None = None) -> Any:
    """`made` receives the mutable containers, in the order in which `flatten` numbers them."""
    return _build(structure, iter(leaves), [] if made is None else made)


def _build(structure: Structure, leaves: Iterator[Any], made: list[Any]) -> Any:
    if structure is None:
        return next(leaves)
    if isinstance(structure, int):
        return made[structure]
    kind: Any = structure[0]
    _, labels, structures = structure
    if kind is type(None):
        return None
    if kind is tuple:
        return tuple([_build(x, leaves, made) for x in structures])
    if kind is dict:
        mapping: dict[Any, Any] = {}
        made.append(mapping)  # Before its children, which may refer to it.
        for key, child in zip(labels[0], structures, strict=True):
            mapping[key] = _build(child, leaves, made)
        return mapping
    if issubclass(kind, tuple):
        children = [_build(x, leaves, made) for x in structures]
        items = children[: len(children) - len(labels[1])]
        container = kind._make(items) if hasattr(kind, "_make") else tuple.__new__(kind, items)
    else:
        container = empty(kind, labels[2])
        made.append(container)
        children = [_build(x, leaves, made) for x in structures]
    _fill(container, labels, children)
    return container


def empty(kind: Any, setting: Any = None) -> Any:
    """An instance with nothing in it. Its own __init__ has run already, on real arrays."""
    if kind is list or kind is dict or kind is collections.OrderedDict:
        return kind()
    base = base_of(kind)
    container = base.__new__(kind)
    if base is collections.deque:
        base.__init__(container, (), setting)
    elif base is collections.defaultdict:
        container.default_factory = setting
    elif setting == _IS_ITS_OWN_DICT:
        object.__setattr__(container, "__dict__", container)
    return container


def _fill(container: Any, labels: Labels, children: Sequence[Any]) -> None:
    keys, names = labels[:2]
    kind, count = type(container), len(children) - len(names)
    if kind is list:
        container[:] = children
    elif kind is dict or kind is collections.OrderedDict:
        container.update(zip(keys, children, strict=False))
    elif keys:
        for key, child in zip(keys, children, strict=False):
            base_of(kind).__setitem__(container, key, child)
    elif count and not issubclass(kind, tuple):
        (set.update if issubclass(kind, set) else base_of(kind).extend)(container, children[:count])
    for name, child in zip(names, children[count:], strict=True):
        object.__setattr__(container, name, child)


def refill(container: Any, labels: Labels, children: Sequence[Any]) -> None:
    """Makes these the parts of an existing container."""
    base, old = base_of(type(container)), parts(container)[0]
    if hasattr(base, "clear") and (old != labels or not issubclass(base, dict)):
        container.clear() if base is type(container) else base.clear(container)
    if old[1] != labels[1][: len(old[1])]:
        for name in old[1]:
            object.__delattr__(container, name)
    _fill(container, labels, children)


def flatten_like(structure: Structure, tree: Any, role: str) -> list[Any]:
    """The leaves of `tree`, in the order of `structure`, which it must match."""
    if not isinstance(structure, tuple):
        return [tree]
    kind, (keys, names, *_), children = structure
    count = len(children) - len(names)
    if issubclass(kind, tuple | list | collections.deque):
        matches = isinstance(tree, tuple | list | collections.deque) and len(tree) == count
        items = tree
    elif issubclass(kind, dict):
        matches = isinstance(tree, dict) and tree.keys() == set(keys)
        items = (tree[key] for key in keys)
    else:
        matches, items = type(tree) is kind, ()
    if not (matches and all(hasattr(tree, name) for name in names)):
        wanted = f"{kind.__name__} of {[*keys, *names] or count}"
        raise TypeError(f"{role}: expected a {wanted}, but got a different {type(tree).__name__}")
    pairs = zip(children, [*items, *(getattr(tree, name) for name in names)], strict=True)
    return [leaf for child, part in pairs for leaf in flatten_like(child, part, role)]
