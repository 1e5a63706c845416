"""From scores to probabilities. Subtracting the largest score first keeps exp from overflowing."""

from typing import Any, TypeVar

import numpy as np

from autograd.engine.rules import restore_axes
from autograd.graph import Array, Value
from autograd.ops.declare import operation
from autograd.ops.selection import keep
from autograd.ops.shape import Axis
from autograd.support.operands import with_shape
from autograd.support.refusals import refuse_keywords
from autograd.tensor import Tensor

Scores = TypeVar("Scores", Any, Tensor)  # a Tensor gives a Tensor, and an array gives an array


def _softmax_rule(g: Value, out: Value, x: Value, axis: Axis) -> Value:
    return out * (g - (g * out).sum(axis=axis, keepdims=True))


def _shifted(x: Array, axis: Axis) -> Any:
    x = x if x.dtype.kind == "f" else x.astype(float)
    return x - x.max(axis=axis, keepdims=True) if x.size else x


@operation(_softmax_rule, kind="along_axis", inline=True, smooth=True)
@np.errstate(under="ignore")  # a probability may round to 0
def _softmax(x: Array, axis: Axis) -> Any:
    weights = np.exp(_shifted(x, axis))
    return weights / weights.sum(axis=axis, keepdims=True)


def _log_softmax_rule(g: Value, out: Value, x: Value, axis: Axis) -> Value:
    return g - softmax(x, axis) * g.sum(axis=axis, keepdims=True)


@operation(_log_softmax_rule, kind="along_axis", inline=True, smooth=True)
@np.errstate(under="ignore")
def _log_softmax(x: Array, axis: Axis) -> Any:
    shifted = _shifted(x, axis)
    return shifted - np.log(np.exp(shifted).sum(axis=axis, keepdims=True))


def _logsumexp_rule(g: Value, out: Value, x: Value, axis: Axis, keepdims: bool) -> Value:
    return restore_axes(g, x, axis) * softmax_or_zero(x, axis=axis)


@operation(_logsumexp_rule, kind="along_axis", smooth=True)
def _logsumexp(x: Array, axis: Axis, keepdims: bool) -> Any:
    x = x if x.dtype.kind == "f" else x.astype(float)
    top = x.max(axis=axis, keepdims=True, initial=-np.inf)
    top = np.where(np.isfinite(top), top, 0)
    with np.errstate(all="ignore"):
        total = top + np.log(np.exp(x - top).sum(axis=axis, keepdims=True))
    return total if keepdims else np.squeeze(total, axis)


@operation(_softmax_rule, kind="along_axis")
def softmax_or_zero(x: Array, axis: Axis) -> Any:
    """softmax, carried to its limits: scores of -inf get 0 even if there are no others."""
    top = x.max(axis=axis, keepdims=True, initial=-np.inf)
    with np.errstate(all="ignore"):
        weights = np.exp(np.where(x == top, 0, x - top))
        return np.where(x == -np.inf, 0, weights / weights.sum(axis=axis, keepdims=True))


def softmax(x: Scores, axis: Axis = -1, **unknown: Any) -> Scores:
    """Turn scores into probabilities: exp(x) / sum(exp(x)).

    Args:
        x: the scores, as a Tensor or an array.
        axis: the axis along which the probabilities add up to 1.

    >>> softmax(Tensor([0.0, 0.0, 1000.0]))
    Tensor([0., 0., 1.])
    """
    refuse_keywords("softmax", unknown)
    return _softmax(x, axis=axis)


def log_softmax(x: Scores, axis: Axis = -1, **unknown: Any) -> Scores:
    """log(softmax(x)), exact even where softmax rounds to 0."""
    refuse_keywords("log_softmax", unknown)
    return _log_softmax(x, axis=axis)


def logsumexp(x: Scores, axis: Axis = None, keepdims: bool = False, **unknown: Any) -> Scores:
    """log(sum(exp(x))), over all entries unless an axis is given."""
    refuse_keywords("logsumexp", unknown)
    return _logsumexp(with_shape(x), axis=axis, keepdims=keepdims)  # type: ignore[no-any-return]


@operation(None)
def one_hot(labels: Array, classes: int, dtype: Any = float) -> Array:
    """For each class number, a row that is 1 at that class and 0 elsewhere."""
    labels = np.asarray(labels)
    rows = np.zeros((labels.size, classes), dtype)
    rows[np.arange(labels.size), labels.ravel()] = 1
    return rows.reshape(*labels.shape, classes)


def _pick_rule(g: Value, out: Value, x: Value, labels: Value) -> Value:
    return keep(g[..., None], one_hot(labels, classes=x.shape[-1], dtype=bool))


@operation(_pick_rule, None, kind="routing", drops=True)
def pick(x: Array, labels: Array) -> Any:
    """From each row of x, the entry at that row's class number."""
    labels = np.asarray(labels)
    if labels.shape != x.shape[:-1] or labels.dtype.kind not in "iu":
        raise ValueError("it needs one whole class number for each row")
    if x.ndim == 2:
        return x[np.arange(len(x)), labels]
    return np.take_along_axis(x, labels[..., None], axis=-1)[..., 0]
