"""Losses. Each takes predictions and targets, and returns their mean over the examples."""

from dataclasses import replace
from typing import Any, Literal, TypeAlias

import numpy as np

import autograd
from autograd import Tensor, Value, log_softmax, one_hot, pick, primitive, softmax, weigh
from nn.inputs import as_floats, as_indices, as_numbers, check_entries, in_dtype

Reduction: TypeAlias = Literal["mean", "sum", "none"]


def cross_entropy(
    scores: Value,
    target: Value,
    reduction: Reduction = "mean",
    label_smoothing: float = 0.0,
    weight: Any = None,
    ignore_index: int | None = None,
) -> Tensor:
    """-sum(y log softmax(scores)): the loss for choosing one of several classes.

    Args:
        scores: the model's output, with the classes on the last axis and no softmax applied.
        target: class numbers, or distributions in the shape of the scores.
        reduction: "mean" or "sum" over the examples, or "none" for a loss for each.
        label_smoothing: the share of each target that is spread evenly over all classes.
        weight: a factor for each class.
        ignore_index: examples with this label do not count.

    >>> round(cross_entropy(Tensor([[0.0, 0.0]]), [1]).item(), 3)
    0.693
    """
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing must be from 0 to 1, not {label_smoothing}")
    s = _as_scores(scores)
    if weight is not None or ignore_index is not None:
        return _weighted(s, target, reduction, label_smoothing, weight, ignore_index)
    target = class_target(target, s)
    if label_smoothing:
        target = _smoothed(target, s, label_smoothing)
    if target.shape == s.shape:
        return _cross_entropy_of_distributions(s, target, reduction=reduction)
    return _cross_entropy_of_labels(s, target, reduction=reduction)


def mse_loss(prediction: Value, target: Value, reduction: Reduction = "mean") -> Tensor:
    """The square loss, (prediction - target)**2, for a regression.

    Args:
        prediction: the model's output.
        target: values of the same shape. Shapes (n,) and (n, 1) are matched by example.
        reduction: "mean" or "sum" over the entries, or "none" for a loss for each.

    >>> mse_loss(Tensor([1.0, 2.0]), [1.0, 4.0]).item()
    2.0
    """
    prediction = as_floats(prediction, "the prediction")
    return _reduce((prediction - _matched(target, prediction)) ** 2, reduction)


def binary_cross_entropy_with_logits(
    scores: Value, target: Value, reduction: Reduction = "mean"
) -> Tensor:
    """-y log p - (1 - y) log(1 - p), where p = sigmoid(scores): the loss for yes or no.

    Args:
        scores: the model's output, with no sigmoid applied.
        target: y, a number from 0 to 1 for each score.
        reduction: "mean" or "sum" over the entries, or "none" for a loss for each.

    >>> round(binary_cross_entropy_with_logits(Tensor([0.0]), [1]).item(), 3)
    0.693
    """
    s = _as_scores(scores)
    y = _matched(target, s)
    if not getattr(y, "requires_grad", False):
        check_entries(y, lambda y: (y >= 0) & (y <= 1), "a binary target is from 0 to 1, not {:g}")
    return _reduce(_binary(s, y), reduction)


def log_loss(probabilities: Value, target: Value, reduction: Reduction = "mean") -> Tensor:
    """-sum(y log p), for a model that ends in Softmax. The target is as for cross_entropy.

    >>> round(log_loss(Tensor([[0.5, 0.5]]), [1]).item(), 3)
    0.693
    """
    p = as_floats(probabilities, "the probabilities")
    y = class_target(target, p)
    message = "log_loss takes probabilities, not {:g}: for scores, use cross_entropy"
    check_entries(p, lambda p: ~((p < 0) | (p > 1.001)), message)
    if y.shape != p.shape:
        return _reduce(-np.log(pick(p, y)), reduction)
    return _reduce(-autograd.xlogy(y, p).sum(axis=-1), reduction)


def _reduce(losses: Tensor, reduction: Reduction) -> Tensor:
    if str(reduction) not in ("mean", "sum", "none"):
        raise ValueError(f'reduction must be "mean", "sum" or "none", not {reduction!r}')
    if reduction == "none" or losses.ndim == 0:
        return losses
    return losses.sum() if reduction == "sum" else losses.mean()


def _per_example(g: Value, scores: Value, reduction: Reduction) -> Value:
    """The gradient of each example's loss, lined up with its row of scores."""
    if reduction == "none":
        return g[..., None]
    return g / (scores.size // scores.shape[-1]) if reduction == "mean" else g


@np.errstate(under="ignore")  # a probability may round to 0
def _loss_of_labels(s: Value, y: Value, reduction: Reduction) -> Value:
    is_usual = type(s) is type(y) is np.ndarray and s.ndim == 2 and s.size and s.itemsize > 2
    if not is_usual or str(reduction) != "mean":
        return -_reduce(pick(log_softmax(s), y), reduction)
    # The same formula in fewer calls. It keeps the softmax, which the gradient needs too.
    shifted, places = s - np.maximum.reduce(s, axis=1, keepdims=True), (np.arange(len(y)), y)
    powers = np.exp(shifted)
    totals = np.add.reduce(powers, axis=1)
    loss = np.add.reduce(np.log(totals) - shifted[places]) / len(y)
    _latest[:] = loss, powers, totals, places
    return loss


def _gradient_of_labels(g: Value, out: Value, s: Value, y: Value, reduction: Reduction) -> Value:
    loss, powers, totals, places = _latest
    if out is loss:
        difference = powers / totals[:, None]
        difference[places] -= 1
    else:
        difference = softmax(s) - one_hot(y, classes=s.shape[-1], dtype=s.dtype)
    return difference * _per_example(g, s, reduction)


_latest: list[Any] = [None] * 4  # the latest loss of labels, and the parts of its softmax

# Softmax and the logarithm in one operation, because their rules cancel to p - y.
_cross_entropy_of_labels = replace(
    primitive("cross_entropy", _loss_of_labels, _gradient_of_labels, None, inline=True),
    built_in=True,  # so its rule is not checked at each call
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
_binary = primitive(
    "binary_cross_entropy",
    lambda s, y: weigh(y, autograd.softplus(-s)) + weigh(1 - y, autograd.softplus(s)),
    lambda g, out, s, y: g * (autograd.sigmoid(s) - y),
    lambda g, out, s, y: -g * s,
    kind="elementwise",
    inline=True,
)


NOT_SCORES = "this loss takes scores: remove the model's last Softmax or Sigmoid, or use log_loss"


def _as_scores(scores: Value) -> Tensor:
    node = scores.node if isinstance(scores, Tensor) else None
    while node and node.inputs and node.op.kind == "routing" and not node.op.variadic:
        node = node.inputs[0] if type(node.inputs[0]) is type(node) else None  # as in a reshape
    if node and node.op and node.op.name in ("softmax", "sigmoid"):
        raise ValueError(NOT_SCORES)
    return as_floats(scores, "the scores")  # type: ignore[no-any-return]


def _smoothed(target: Value, scores: Value, share: float) -> Value:
    classes = scores.shape[-1]
    if target.shape != scores.shape:
        target = one_hot(target, classes=classes, dtype=scores.dtype)
    return target * float(1 - share) + float(share / classes)


def _weighted(
    scores: Any, target: Value, reduction: Reduction, smoothing: float, weight: Any, ignored: Any
) -> Tensor:
    """As in PyTorch, the mean over labels divides by the sum of their weights."""
    weight = np.ones(scores.shape[-1:]) if weight is None else weight
    weight = in_dtype(weight, scores.dtype, "weight")
    if weight.shape != scores.shape[-1:]:
        raise ValueError(f"weight has shape {weight.shape}, but needs a number for each class")
    target, total = as_numbers(target, "the target"), None
    if target.shape == scores.shape and scores.shape[-1:] != (1,):
        target = class_target(target, scores)
    else:
        counts = np.full(target.shape, True) if ignored is None else target != ignored
        target = class_target(np.where(counts, target, 0), scores)
        counts = counts.reshape(*target.shape, 1)
        scores = np.where(counts, scores, 0)  # an ignored row may hold anything, even NaN
        weight = weight * counts
        if reduction == "mean":
            reduction, total = "sum", (_smoothed(target, scores, 0) * weight).sum()
    target = _smoothed(target, scores, smoothing) * weight
    loss: Tensor = _cross_entropy_of_distributions(scores, target, reduction=reduction)
    return loss if total is None else loss / (total + (total == 0))


def _matched(target: Any, prediction: Value) -> Value:
    """One target for each prediction. Broadcasting would compare every pair of examples."""
    target = in_dtype(target, prediction.dtype, "the target")
    if target.shape == prediction.shape or target.ndim == 0:
        return target
    if (*target.shape, 1) != prediction.shape and (*prediction.shape, 1) != target.shape:
        shapes = f"the prediction has shape {prediction.shape} and the target {target.shape}"
        raise ValueError(f"{shapes}: give one target for each prediction")
    return target.reshape(prediction.shape)


def class_target(target: Any, scores: Value) -> Value:
    """Distributions in the scores' shape and dtype, or checked class numbers, one for each row."""
    if not (shape := scores.shape) or not shape[-1]:
        raise ValueError(f"there must be a score for each class, but the shape is {scores.shape}")
    rows, classes = shape[:-1], shape[-1]
    try:
        target = as_numbers(target, "the target")
    except ValueError as error:
        raise ValueError(f"{error}. {_label_advice(classes)}") from None
    if target.shape == shape and classes > 1:
        if len(shape) > 2:
            message = "the classes must be on the last axis, not axis 1: use np.moveaxis(x, 1, -1)"
            check_entries(target, _has_classes_last, message)
        return in_dtype(target, scores.dtype, "the target")
    if target.shape == (*rows, 1):
        target = target.reshape(rows)
    if target.shape != rows:
        need = f"need {int(np.prod(rows))} labels from 0 to {classes - 1}, or distributions"
        raise ValueError(f"scores of shape {shape} {need}, but the target has shape {target.shape}")
    return as_indices(target, classes, "label {} is not a class. " + _label_advice(classes))


def _has_classes_last(y: Value) -> Value:
    """False if y is distributions along axis 1, and not along the last. Rows of 0 are padding."""
    last, second = y.sum(axis=-1), y.sum(axis=1)
    misses = [((abs(total - 1) > 0.01) & (total != 0)).sum() for total in (last, second)]
    return (misses[0] == 0) | (misses[1] > 0)


def _label_advice(classes: int) -> str:
    if classes == 1:
        return "A model with one output needs mse_loss or binary_cross_entropy_with_logits."
    return f"Labels are from 0 to {classes - 1}, or text in fit. For a regression, use mse_loss."
