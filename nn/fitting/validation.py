"""What `fit` measures without training: the loss at the start, and results on held-out rows."""

import math
from numbers import Real
from typing import Any

import numpy as np

from nn.evaluation import chunks, evaluating, is_correct
from nn.fitting.batches import Examples
from nn.fitting.diagnosis import scale_advice
from nn.fitting.steps import Loss
from nn.history import History
from nn.inputs import is_yes_or_no
from nn.module import Module


def count_held_out(share: Any, rows: int) -> int:
    if share is None:
        return 0
    count = round(float(share) * rows) if isinstance(share, Real) and 0 < float(share) < 1 else 0
    if not 0 < count < rows:
        raise ValueError(
            "validation must be a pair (x, y), or a share between 0 and 1 that leaves examples on "
            f"both sides, not {share!r}"
        )
    return count


def untrained_loss(model: Module, loss: Loss, data: Examples, held_out: Examples | None) -> float:
    """Measuring it also finds any bad label."""
    with np.errstate(all="ignore"):
        value = _mean_loss(model, loss, data)
        if held_out:
            _mean_loss(model, loss, held_out)
    if not math.isfinite(value):
        advice = scale_advice(model, data) or " Check the weights."
        raise ValueError(f"the loss is {value} before any training.{advice}")
    return value


def validate(model: Module, loss: Loss, ignored: Any, data: Examples, history: History) -> str:
    """Add this epoch's results to the history, and return them as text for the progress bar."""
    history.validation_loss.append(_mean_loss(model, loss, data))
    if (share := _share_correct(model, data, ignored)) is None:
        return f", validation {history.validation_loss[-1]:.4g}"
    history.validation_accuracy.append(share)
    return f", validation {share:.2%}"


def _mean_loss(model: Module, loss: Loss, data: Examples) -> float:
    total = 0.0
    with evaluating(model):
        for x, target in map(data.batch, chunks(len(data.x))):
            value = loss(model(x), target)
            if np.size(value) != 1:
                raise ValueError(
                    f"the loss must be one number, not of shape {np.shape(value)}: take its mean"
                )
            total += float(value.item()) * len(x)
    return total / len(data.x)


def _share_correct(model: Module, data: Examples, ignored: Any) -> float | None:
    """The accuracy, if there is one, over the labels that the loss counts."""
    if model.task_ != "multiclass" and not (model.task_ == "binary" and is_yes_or_no(data.y)):
        return None
    counts = (data.y >= 0) & (data.y < np.asarray(model.classes_).size) & (data.y != ignored)
    correct = is_correct(model, data.x, np.where(counts, data.y, 0))
    if counts.size == correct.size:
        correct = correct[counts.reshape(correct.shape)]
    return float(np.mean(correct)) if correct.size else None
