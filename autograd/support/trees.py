"""Nested lists, tuples and dicts of values, taken apart and put together again."""

from collections.abc import Callable, Iterable
from typing import Any


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same nesting, with the function applied to each leaf in order."""
    if isinstance(tree, dict):
        return {key: map_leaves(function, item) for key, item in tree.items()}
    if isinstance(tree, list | tuple):
        items = [map_leaves(function, item) for item in tree]
        return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)
    return None if tree is None else function(tree)


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, tree)
    return found


def rebuild(tree: Any, new_leaves: Iterable[Any]) -> Any:
    """The nesting of tree, filled with other leaves."""
    supply = iter(new_leaves)
    return map_leaves(lambda _: next(supply), tree)


def leaves_like(tree: Any, other: Any, what: str) -> list[Any]:
    """The parts of other that stand where tree has its leaves."""
    if tree is None:
        return []
    if isinstance(tree, dict):
        if not isinstance(other, dict) or other.keys() != tree.keys():
            raise ValueError(f"{what} must be a dict with the keys {list(tree)}")
        return [leaf for key in tree for leaf in leaves_like(tree[key], other[key], what)]
    if isinstance(tree, list | tuple):
        if not isinstance(other, list | tuple) or len(other) != len(tree):
            raise ValueError(f"{what} must be a list or tuple of {len(tree)} items")
        return [leaf for pair in zip(tree, other) for leaf in leaves_like(*pair, what)]
    return [other]
