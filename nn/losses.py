"""Losses. Each takes predictions and targets, and returns their mean over the examples."""

import warnings
from collections.abc import Callable
from typing import Any, Literal, NoReturn, TypeAlias

import numpy as np

from autograd import (
    Array,
    Value,
    log_softmax,
    one_hot,
    pick,
    primitive,
    require,
    sigmoid,
    softmax,
    softplus,
    weigh,
    xlogy,
)
from nn.inputs import as_floats, as_indices, as_numbers, in_dtype

Reduction: TypeAlias = Literal["mean", "sum", "none"]


class TargetError(ValueError):
    """The targets or predictions are not what this loss is defined for."""


def _reduce(losses: Value, reduction: Reduction) -> Value:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f'reduction must be "mean", "sum" or "none", not {reduction!r}')
    if reduction == "none" or losses.ndim == 0:
        return losses
    if reduction == "sum":
        return losses.sum()
    # On a small array, NumPy's mean takes three times as long as its sum.
    return (
        losses.sum() / losses.size
        if type(losses) is np.ndarray and losses.itemsize > 2
        else losses.mean()
    )


def _per_example(g: Value, scores: Value, reduction: Reduction) -> Value:
    """The gradient of each example's loss, lined up with its row of scores."""
    if reduction == "none":
        return g[..., None]
    return g / (scores.size // scores.shape[-1]) if reduction == "mean" else g


# Softmax and the logarithm in one operation, because their rules cancel to p - y.
_cross_entropy_of_labels = primitive(
    "cross_entropy",
    lambda s, y, reduction: -_reduce(pick(log_softmax(s), y), reduction),
    lambda g, out, s, y, reduction: (
        (softmax(s) - one_hot(y, classes=s.shape[-1], dtype=s.dtype))
        * _per_example(g, s, reduction)
    ),
    None,
    inline=True,
)
_cross_entropy_of_distributions = primitive(
    "cross_entropy",
    lambda s, y, reduction: _reduce(-weigh(y, log_softmax(s)).sum(axis=-1), reduction),
    lambda g, out, s, y, reduction: (
        (softmax(s) * y.sum(axis=-1, keepdims=True) - y) * _per_example(g, s, reduction)
    ),
    lambda g, out, s, y, reduction: -log_softmax(s) * _per_example(g, s, reduction),
    inline=True,
)


def cross_entropy(
    scores: Value,
    target: Value,
    reduction: Reduction = "mean",
    label_smoothing: float = 0.0,
    weight: Any = None,
    ignore_index: int | None = None,
) -> Value:
    """-sum(y log softmax(scores)). The target is class numbers, or distributions like the scores.

    label_smoothing moves that share of each target to the uniform distribution. weight has a
    factor for each class. Examples whose label is ignore_index do not count.
    """
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing must be from 0 to 1, not {label_smoothing}")
    _warn_if_after("softmax", scores, "cross_entropy", "Softmax, or use log_loss")
    scores = as_floats(scores, "the scores")
    if weight is not None or ignore_index is not None:
        return _weighted(scores, target, reduction, label_smoothing, weight, ignore_index)
    target = class_target(target, scores)
    if label_smoothing:
        target = _smoothed(target, scores, label_smoothing)
    if target.shape == scores.shape:
        return _cross_entropy_of_distributions(scores, target, reduction=reduction)
    return _cross_entropy_of_labels(scores, target, reduction=reduction)


def _warn_if_after(function: str, scores: Value, loss: str, layer: str) -> None:
    if getattr(getattr(scores, "op", None), "name", None) == function:
        warnings.warn(
            f"{loss} applies {function} itself, and these scores have been through one already. "
            f"Remove the model's {layer}.",
            stacklevel=3,
        )


def _smoothed(target: Value, scores: Value, share: float) -> Value:
    classes = scores.shape[-1]
    if target.shape != scores.shape:
        target = one_hot(target, classes=classes, dtype=scores.dtype)
    return target * float(1 - share) + float(share / classes)


def _weighted(
    scores: Value, target: Value, reduction: Reduction, smoothing: float, weight: Any, ignored: Any
) -> Value:
    """As in PyTorch, the mean over labels divides by the sum of their weights."""
    weight = np.ones(scores.shape[-1:]) if weight is None else weight
    weight = in_dtype(weight, scores.dtype, "weight")
    if weight.shape != scores.shape[-1:]:
        raise ValueError(
            f"weight needs a number for each class: shape {scores.shape[-1:]}, not {weight.shape}"
        )
    target = as_numbers(target, "the target")
    if target.shape == scores.shape and scores.shape[-1:] != (1,):
        target = _smoothed(class_target(target, scores), scores, smoothing) * weight
        return _cross_entropy_of_distributions(scores, target, reduction=reduction)
    counts = np.full(target.shape, True) if ignored is None else target != ignored
    labels = class_target(np.where(counts, target, 0), scores)
    counts = counts.reshape(*labels.shape, 1)
    scores = np.where(counts, scores, 0)  # an ignored row may hold anything, even NaN
    target = _smoothed(labels, scores, smoothing) * weight * counts
    if reduction != "mean":
        return _cross_entropy_of_distributions(scores, target, reduction=reduction)
    total = (_smoothed(labels, scores, 0) * weight * counts).sum()
    return _cross_entropy_of_distributions(scores, target, reduction="sum") / (total + (total == 0))


def log_loss(probabilities: Value, target: Value, reduction: Reduction = "mean") -> Value:
    """-sum(y log p), for a model that ends in Softmax. The target is as for cross_entropy."""
    p = as_floats(probabilities, "the probabilities")
    y = class_target(target, p)
    message = "log_loss takes probabilities, not {:g}: for scores, use cross_entropy"
    _require(p, lambda p: ~((p < 0) | (p > 1.001)), message)
    if y.shape != p.shape:
        return _reduce(-np.log(pick(p, y)), reduction)
    return _reduce(-xlogy(y, p).sum(axis=-1), reduction)


def mse_loss(prediction: Value, target: Value, reduction: Reduction = "mean") -> Value:
    """The square loss, (prediction - target)**2."""
    prediction = as_floats(prediction, "the prediction")
    return _reduce((prediction - _matched(target, prediction)) ** 2, reduction)


_binary = primitive(
    "binary_cross_entropy",
    lambda s, y: weigh(y, softplus(-s)) + weigh(1 - y, softplus(s)),
    lambda g, out, s, y: g * (sigmoid(s) - y),
    lambda g, out, s, y: -g * s,
    kind="elementwise",
    inline=True,
)


def binary_cross_entropy_with_logits(
    scores: Value, target: Value, reduction: Reduction = "mean"
) -> Value:
    """-y log p - (1 - y) log(1 - p), where p = sigmoid(scores) and y is from 0 to 1."""
    _warn_if_after("sigmoid", scores, "binary_cross_entropy_with_logits", "Sigmoid")
    scores = as_floats(scores, "the scores")
    target = _matched(target, scores)
    if not getattr(target, "requires_grad", False):
        _require(
            target, lambda y: (y >= 0) & (y <= 1), "binary targets must be from 0 to 1, not {:g}"
        )
    return _reduce(_binary(scores, target), reduction)


def _matched(target: Any, prediction: Value) -> Value:
    """One target for each prediction. Broadcasting would compare every pair of examples."""
    target = in_dtype(target, prediction.dtype, "the target")
    if target.shape == prediction.shape or target.ndim == 0:
        return target
    if (*target.shape, 1) != prediction.shape and (*prediction.shape, 1) != target.shape:
        raise TargetError(
            f"the prediction has shape {prediction.shape} and the target {target.shape}: "
            "give one target for each prediction"
        )
    return target.reshape(prediction.shape)


def class_target(target: Any, scores: Value) -> Value:
    """Distributions in the scores' shape and dtype, or checked class numbers, one for each row."""
    shape = scores.shape
    if not shape or not shape[-1]:
        raise TargetError(f"there must be a score for each class, but the shape is {scores.shape}")
    rows, classes = shape[:-1], shape[-1]
    try:
        target = as_numbers(target, "the target")
    except ValueError as error:
        raise TargetError(f"{error}. {_label_advice(classes)}") from None
    if target.shape == scores.shape and classes > 1:
        return in_dtype(target, scores.dtype, "the target")
    if target.shape == (*rows, 1):
        target = target.reshape(rows)
    if target.shape != rows:
        raise TargetError(
            f"scores of shape {scores.shape} need {int(np.prod(rows))} labels "
            f"from 0 to {classes - 1} "
            f"or distributions of shape {scores.shape}, but the target has shape {target.shape}"
        )
    return as_indices(target, classes, _refuse_label)


def _label_advice(classes: int) -> str:
    if classes == 1:
        return "A model with one output needs mse_loss or binary_cross_entropy_with_logits."
    return (
        f"With {classes} classes, labels are whole numbers from 0 to {classes - 1}. "
        "For a regression, use mse_loss. fit also takes any labels as text or a pd.Categorical."
    )


def _refuse_label(label: Any, classes: int) -> NoReturn:
    raise TargetError(f"label {label} is not a class. {_label_advice(classes)}")


def _require(values: Value, valid: Callable[[Value], Value], message: str) -> None:
    """A check that compiled code repeats at every call. The message shows the first bad value."""

    def complain(x: Array) -> NoReturn:
        raise TargetError(message.format(x[~valid(x)].flat[0]))

    require(values, valid=valid, complain=complain)
