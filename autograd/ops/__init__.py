"""The built-in operations, a family to a file. Importing a family registers it."""

from autograd.ops import (
    activations,
    checks,
    copying,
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
from autograd.support.registry import known

__all__ = [
    "activations",
    "checks",
    "copying",
    "elementwise",
    "indexing",
    "known",
    "linalg",
    "plain",
    "products",
    "reductions",
    "selection",
    "shape",
    "softmax",
    "windows",
]
