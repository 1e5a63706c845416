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


def nesting_of(tree: Any) -> Any:
    """The tree with 0 for each leaf, so that it keeps no values alive."""
    return map_leaves(lambda _: 0, tree)


def take_out(tree: Any, is_wanted: Callable[[Any], bool]) -> tuple[list[Any], Callable[..., Any]]:
    """The wanted leaves, and a function that makes the tree again with others in their places."""
    hole = object()
    rest = map_leaves(lambda x: hole if is_wanted(x) else x, tree)

    def refill(*new: Any) -> Any:
        supply = iter(new)
        return map_leaves(lambda x: next(supply) if x is hole else x, rest)

    return list(filter(is_wanted, leaves(tree))), refill


def leaves_like(tree: Any, other: Any, what: str, serves_all: Any = ()) -> list[Any]:
    """The parts of other that stand where tree has its leaves.

    A value whose type is in `serves_all` may stand for a whole part of the tree.
    """
    if tree is None or isinstance(other, serves_all):
        return [other] * len(leaves(tree))
    if isinstance(tree, dict):
        if not isinstance(other, dict) or other.keys() != tree.keys():
            raise ValueError(f"{what} must be a dict with the keys {list(tree)}")
        tree, other = list(tree.values()), [other[key] for key in tree]
    if not isinstance(tree, list | tuple):
        return [other]
    if not isinstance(other, list | tuple) or len(other) != len(tree):
        raise ValueError(f"{what} must be a list or tuple of {len(tree)} items")
    return [leaf for a, b in zip(tree, other) for leaf in leaves_like(a, b, what, serves_all)]
