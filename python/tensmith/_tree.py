"""Trees: tuples, lists, dicts, named tuples and dataclasses, with anything else as their leaves."""

import dataclasses
from collections import OrderedDict
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, TypeAlias

from ._errors import LimitError

MAX_DEPTH = 100

# None for a leaf, or a container's type, its keys and its children. It can be a dict's key.
Structure: TypeAlias = tuple[type, tuple[Hashable, ...] | None, tuple["Structure", ...]] | None


def flatten(tree: object) -> tuple[list[Any], Structure]:
    """The leaves in order, and what `unflatten` needs to put others in their places."""
    leaves: list[Any] = []
    return leaves, _flatten(tree, leaves, MAX_DEPTH)


def _flatten(tree: Any, leaves: list[Any], room: int) -> Structure:
    kind = type(tree)
    keys = None
    children: Iterable[Any] = tree
    if kind is dict or kind is OrderedDict:
        keys, children = tuple(tree), tree.values()
    elif hasattr(kind, "__dataclass_fields__"):
        keys = tuple(field.name for field in dataclasses.fields(tree))
        children = [getattr(tree, key) for key in keys]
    elif kind is not tuple and kind is not list and not (isinstance(tree, tuple) and hasattr(kind, "_make")):
        leaves.append(tree)
        return None
    if room == 0:
        raise LimitError(f"containers are nested deeper than the limit of {MAX_DEPTH}, or one holds itself")
    return kind, keys, tuple([_flatten(child, leaves, room - 1) for child in children])


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    return _unflatten(structure, iter(leaves))


def _unflatten(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind: Any = structure[0]
    keys, children = structure[1], [_unflatten(child, leaves) for child in structure[2]]
    if keys is None:
        return kind(children) if kind is tuple or kind is list else kind._make(children)
    if issubclass(kind, dict):
        return kind(zip(keys, children, strict=True))
    # Its own __init__ may check or convert what it is given.
    made = object.__new__(kind)
    for key, child in zip(keys, children, strict=True):
        object.__setattr__(made, str(key), child)
    return made


def paths(structure: Structure, prefix: str) -> Iterator[str]:
    """A name for each leaf, such as "layers.0.weight"."""
    if structure is None:
        yield prefix
        return
    kind, keys, children = structure
    names: Iterable[Hashable] = keys or getattr(kind, "_fields", None) or range(len(children))
    for key, child in zip(names, children, strict=True):
        yield from paths(child, f"{prefix}.{key}" if prefix else str(key))
