"""Takes nested tuples, lists, dicts and dataclasses apart, and puts them together again."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

# None for a leaf; else the container's type, its keys and its children's structures.
Structure = tuple[type, tuple[Any, ...], tuple[Any, ...]] | None


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    leaves: list[Any] = []
    return leaves, _collect(tree, leaves)


def _collect(tree: Any, leaves: list[Any]) -> Structure:
    kind = type(tree)
    keys: tuple[Any, ...] = ()
    if kind is tuple or kind is list or (isinstance(tree, tuple) and hasattr(kind, "_make")):
        children = tree
    elif kind is dict or kind is collections.OrderedDict:
        keys, children = tuple(tree), tree.values()
    elif hasattr(kind, "__dataclass_fields__"):
        fields = [field.name for field in dataclasses.fields(tree)]
        keys = tuple(vars(tree) if hasattr(tree, "__dict__") else fields)
        children = [getattr(tree, key) for key in keys]
    elif tree is None:
        children = ()
    else:
        leaves.append(tree)
        return None
    return kind, keys, tuple([_collect(child, leaves) for child in children])


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    return _build(structure, iter(leaves))


def _build(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind: Any = structure[0]
    children = [_build(child, leaves) for child in structure[2]]
    if kind is type(None):
        return None
    if kind is tuple or kind is list:
        return kind(children)
    if issubclass(kind, tuple):
        return kind(*children)
    items = zip(structure[1], children, strict=True)
    if issubclass(kind, dict):
        return kind(items)
    instance = object.__new__(kind)  # Its __post_init__ has run already, on real arrays.
    for key, child in items:
        object.__setattr__(instance, key, child)
    return instance


def flatten_like(structure: Structure, tree: Any, role: str) -> list[Any]:
    """The leaves of `tree`, in the order of `structure`, which it must match."""
    if structure is None:
        return [tree]
    kind, keys, children = structure
    if issubclass(kind, tuple | list):
        matches = isinstance(tree, tuple | list) and len(tree) == len(children)
        parts = tree
    elif issubclass(kind, dict):
        matches = isinstance(tree, dict) and tree.keys() == set(keys)
        parts = (tree[key] for key in keys)
    else:
        matches = type(tree) is kind
        parts = (getattr(tree, key) for key in keys)
    if not matches:
        wanted = f"{kind.__name__} of {list(keys) or len(children)}"
        raise TypeError(f"{role}: expected a {wanted}, but got a different {type(tree).__name__}")
    pairs = zip(children, parts, strict=True)
    return [leaf for child, part in pairs for leaf in flatten_like(child, part, role)]
