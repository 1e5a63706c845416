"""The norms of vectors and of matrices."""

from typing import Any

import numpy as np

from autograd.engine.rules import restore_axes
from autograd.graph import Value
from autograd.ops.declare import implements
from autograd.ops.elementwise import divide_or_zero
from autograd.ops.reductions import as_rows, reduced_axes, reduction, unit_vector
from autograd.ops.shape import Axis


def _norm_rule(g: Value, out: Value, x: Value, axis: Axis, ord: float | None) -> Value:
    if ord is None:
        return g * unit_vector(x, axis=axis)
    return g * np.sign(x) * np.where(x == 0, 1, divide_or_zero(abs(x), out)) ** (ord - 1)


norm = reduction(np.linalg.norm, _norm_rule, lambda x, axis, ord: x if ord is None else None)


@implements(np.linalg.norm)
def _norm(x: Value, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Value:
    axes = reduced_axes(x, axis)
    x = x if x.dtype.kind == "f" else x.astype(float)
    is_empty = not x.size and ord in (1, 2, np.inf)  # then every length is 0
    if ord is None or is_empty or (ord, len(axes)) in ((2, 1), ("fro", 2), ("f", 2)):
        return norm(x, axis=axis, keepdims=keepdims, ord=None)
    if len(axes) == 2 and ord in (1, -1, 2, -2, np.inf, -np.inf, "nuc"):
        result = _matrix_norm(np.moveaxis(x, axes, (-2, -1)), ord)
        return np.expand_dims(result, axes) if keepdims else result
    if len(axes) != 1 or isinstance(ord, str):
        raise ValueError(f"there is no norm with ord={ord!r} over {len(axes)} axes")
    if ord == 0:
        return np.sum(x != 0, axis, x.dtype, keepdims=keepdims)
    if ord in (1, np.inf, -np.inf):
        combine: Any = {1: np.sum, np.inf: np.max, -np.inf: np.min}[ord]
        return combine(abs(x), axis, keepdims=keepdims)
    return norm(x, axis=axis, keepdims=keepdims, ord=ord)


def _matrix_norm(x: Value, ord: Any) -> Value:
    if ord == "nuc":
        return np.linalg.svdvals(x).sum(axis=-1)
    sizes = np.linalg.svdvals(x) if abs(ord) == 2 else abs(x).sum(axis=-2 if abs(ord) == 1 else -1)
    return sizes.max(axis=-1) if ord > 0 else sizes.min(axis=-1)


@implements(np.linalg.matrix_norm)
def _of_matrices(x: Value, *, keepdims: bool = False, ord: Any = "fro") -> Value:
    return _norm(x, ord, (-2, -1), keepdims)


@implements(np.linalg.vector_norm)
def _of_vectors(x: Value, *, axis: Axis = None, keepdims: bool = False, ord: Any = 2) -> Value:
    result = _norm(as_rows(x, axis), ord, -1)
    return restore_axes(result, x, axis) if keepdims else result
