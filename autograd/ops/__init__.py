"""The built-in operations, a family to a file. Importing a family registers it."""

from autograd.ops import (
    activations,
    elementwise,
    indexing,
    linalg,
    plain,
    products,
    reductions,
    selection,
    shape,
    softmax,
    windows,
)

__all__ = [
    "activations",
    "elementwise",
    "indexing",
    "linalg",
    "plain",
    "products",
    "reductions",
    "selection",
    "shape",
    "softmax",
    "windows",
]
