"""Weighted averages, covariances and counts."""

from typing import Any

import numpy as np

from autograd.graph import REGISTRY, Array, Value
from autograd.ops.declare import implements, operation
from autograd.ops.indexing import scatter_add
from autograd.ops.reductions import reduced_axes
from autograd.ops.shape import Axis
from autograd.support.operands import with_shape

REGISTRY[np.ptp] = lambda a, axis=None, *, keepdims=False: (
    np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)
)


@implements(np.average)
def _average(
    a: Value,
    axis: Axis = None,
    weights: Value = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Value:
    a = with_shape(a)
    weights = np.ones(a.shape, a.dtype) if weights is None else with_shape(weights)
    if weights.shape != a.shape:
        axes = reduced_axes(a, axis)
        if axis is None or weights.shape != tuple(a.shape[i] for i in axes):
            raise ValueError(f"weights of shape {weights.shape} do not fit {a.shape} on {axis=}")
        others = tuple(i for i in range(a.ndim) if i not in axes)
        weights = np.expand_dims(weights.transpose(np.argsort(axes).tolist()), others)
    weighted = a * weights
    total = np.sum(np.broadcast_to(weights, a.shape), axis, weighted.dtype, keepdims=keepdims)
    average = np.sum(weighted, axis, keepdims=keepdims) / total
    return (average, total.astype(average.dtype)) if returned else average


@implements(np.cov)
def _cov(
    m: Value,
    y: Value = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Value = None,
    aweights: Value = None,
) -> Value:
    def as_rows(x: Value) -> Value:
        if x.ndim > 2:
            raise ValueError(f"cov needs at most 2 axes, not the shape {x.shape}")
        return x.T if x.ndim == 2 and not rowvar else np.atleast_2d(x)

    rows = as_rows(with_shape(m))
    if y is not None and len(rows):  # with no variables in m, NumPy ignores y
        y = np.atleast_2d(with_shape(y))
        rows = np.concatenate([rows, y if len(y) == 1 else as_rows(y)])
    repeats, trust = (1.0 if w is None else with_shape(w) for w in (fweights, aweights))
    weights = np.ones(rows.shape[1]) * repeats * trust
    centered = rows - np.average(rows, 1, weights, keepdims=True)
    lost = (not bias if ddof is None else ddof) * np.sum(weights * trust) / np.sum(weights)
    return np.squeeze(centered @ (centered * weights).T / np.maximum(np.sum(weights) - lost, 0))


@implements(np.corrcoef)
def _corrcoef(x: Value, y: Value = None, rowvar: bool = True) -> Value:
    covariance = np.cov(x, y, rowvar)
    if not covariance.ndim:
        return covariance / covariance
    spread = np.sqrt(np.diagonal(covariance))
    return within_one(covariance / spread[:, None] / spread)


@operation(lambda g, out, x: g, kind="elementwise")
def within_one(x: Array) -> Any:
    """Undo the rounding that took x past 1 or -1. Unlike `clip`, this keeps every derivative."""
    return np.clip(x, -1, 1)


@implements(np.bincount)
def _bincount(x: Value, weights: Value = None, minlength: int = 0) -> Value:
    bins = np.asarray(x)
    counts = np.bincount(bins, minlength=minlength)
    if weights is None:
        return counts
    if np.shape(weights) != bins.shape:
        raise ValueError(f"bincount needs {len(bins)} weights, not the shape {np.shape(weights)}")
    weights = with_shape(weights).astype(float)
    return scatter_add(weights, bins.astype(np.intp), shape=counts.shape, lengths=(2,))
