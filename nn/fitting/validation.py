"""Hold out rows for `fit`, and measure the model on them."""

from numbers import Real
from typing import Any

import numpy as np

from autograd import Array, Tensor
from nn.evaluation import ROWS_AT_ONCE, evaluating, is_correct, outputs_of
from nn.fitting.data import Examples
from nn.fitting.steps import Loss
from nn.history import History
from nn.inputs import is_one_hot, is_yes_or_no
from nn.module import Module


def count_held_out(share: Any, rows: int) -> int:
    if share is None:
        return 0
    count = round(float(share) * rows) if isinstance(share, Real) and 0 < float(share) < 1 else 0
    if not 0 < count < rows:
        raise ValueError(f"validation needs (x, y), or a share between 0 and 1 of the {rows} rows")
    return count


def shuffled_rows(model: Module, y: Array, rng: np.random.Generator) -> Array:
    """A random order in which each class is spread evenly, so the first rows have its share."""
    rows = rng.permutation(len(y))
    if model.classes_ is None or not (y.size == len(y) or (y.ndim == 2 and is_one_hot(y))):
        return rows
    labels = (y.ravel() if y.size == len(y) else y.argmax(axis=1))[rows]
    by_class, counts = labels.argsort(kind="stable"), np.unique(labels, return_counts=True)[1]
    places = np.empty(len(y))  # from 0 to 1, among the rows of the same class
    places[by_class] = np.concatenate([(np.arange(n) + 0.5) / n for n in counts])
    return rows[places.argsort(kind="stable")]


def validate(model: Module, loss: Loss, data: Examples, history: History) -> str:
    """Add this epoch's results to the history, and return them as text for the progress bar."""
    history.validation_loss.append(loss_of(model, loss, data, slice(None)))
    if (share := _share_correct(model, data)) is None:
        return f", validation {history.validation_loss[-1]:.4g}"
    history.validation_accuracy.append(share)
    return f", validation {share:.2%}"


def loss_of(model: Module, loss: Loss, data: Examples, rows: slice) -> float:
    """One loss over all these rows. A mean of the losses of chunks would be wrong for many."""
    x, target = data.batch(rows)
    with evaluating(model), np.errstate(all="ignore"):
        needs_chunks = len(x) > ROWS_AT_ONCE and model.task_ is not None
        value = loss(Tensor(outputs_of(model, x)) if needs_chunks else model(x), target)
    if np.size(value) != 1:
        raise ValueError(f"the loss must be one number, not shape {np.shape(value)}: take its mean")
    return float(value.item())


def _share_correct(model: Module, data: Examples) -> float | None:
    """The accuracy, if there is one, over the labels that the loss counts."""
    if model.task_ != "multiclass" and not (model.task_ == "binary" and is_yes_or_no(data.y)):
        return None
    counts = (data.y >= 0) & (data.y < np.asarray(model.classes_).size) & (data.y != data.ignored)
    correct = is_correct(model, data.x, np.where(counts, data.y, 0))
    if counts.size == correct.size:
        correct = correct[counts.reshape(correct.shape)]
    return float(np.mean(correct)) if correct.size else None
