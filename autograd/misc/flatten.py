"""Nested lists, tuples and dicts of arrays as one vector, for optimisers such as SciPy's."""

import itertools
from typing import Any

import numpy as np

from autograd.graph import Function, Value
from autograd.support.trees import leaves, rebuild


def _in_key_order(tree: Any) -> Any:
    """So that two dicts with the same keys give their entries in the same order."""
    if isinstance(tree, dict):
        return {key: _in_key_order(tree[key]) for key in sorted(tree)}
    if isinstance(tree, list | tuple) and not hasattr(tree, "_fields"):
        return type(tree)(map(_in_key_order, tree))
    return tree


def flatten(value: Any) -> tuple[Value, Function]:
    """All the numbers as one vector, and a function that nests such a vector again."""
    tree = _in_key_order(value)
    parts = leaves(tree)
    shapes = [np.shape(part) for part in parts]
    edges = [*itertools.accumulate(map(np.size, parts), initial=0)]

    def unflatten(vector: Value) -> Any:
        pieces = (vector[a:b] for a, b in itertools.pairwise(edges))
        return rebuild(tree, (piece.reshape(shape) for piece, shape in zip(pieces, shapes)))

    return np.concatenate(parts, axis=None) if parts else np.zeros(0), unflatten


def flatten_func(func: Function, example: Any) -> tuple[Function, Function, Value]:
    """func from vector to vector, the function that nests its argument, and the flat example."""
    vector, unflatten = flatten(example)
    return lambda x, *args: flatten(func(unflatten(x), *args))[0], unflatten, vector
