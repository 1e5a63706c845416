"""Get the user's data ready for `fit`: learn what it means, weigh it, and cut batches from it."""

import inspect
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from autograd import Array, Tensor, Value, weigh
from nn.evaluation import as_dataset, as_inputs, chunks, evaluating, known_columns
from nn.fitting.labels import are_class_numbers, find_classes
from nn.fitting.steps import Loss
from nn.inputs import (
    as_examples,
    column_names,
    in_dtype,
    is_one_hot,
    is_yes_or_no,
    show,
    with_columns,
)
from nn.losses import binary_cross_entropy_with_logits, cross_entropy, log_loss, mse_loss
from nn.module import Module, Task


@dataclass
class Examples:
    x: Array
    y: Array
    weights: Array | None = None  # one for each row, with a mean of 1

    def batch(self, rows: Array | slice) -> tuple[Array, Any]:
        """The arguments of a training step."""
        x = self.x[rows] if isinstance(rows, slice) else self.x.take(rows, 0)  # take is quicker
        y = self.y[rows]
        return (x, y) if self.weights is None else (x, (y, self.weights[rows]))

    def subset(self, rows: Array) -> "Examples":
        weights = None if self.weights is None else with_mean_1(self.weights[rows])
        return Examples(self.x[rows], self.y[rows], weights)


def prepare(
    model: Module,
    x: Any,
    y: Any,
    loss: Loss,
    validation: Any,
    class_weight: Any,
    sample_weight: Any,
) -> tuple[Examples, Examples | None]:
    """The examples, and those to validate on if they were given as a pair."""
    data, held_out = Examples(*learn_meaning(model, x, y, loss)), None
    if isinstance(validation, tuple | list) and len(validation) == 2:
        held_out = Examples(*as_dataset(model, validation[0], validation[1], "validation "))
    if class_weight is None and sample_weight is None:
        return data, held_out
    by_class = None if class_weight is None else class_weights(model, data.y, class_weight)
    for part, by_row in (data, sample_weight), (held_out, None):
        if part:
            weights = np.ones(len(part.y)) if by_class is None else weigh_by_class(part.y, by_class)
            if by_row is not None:
                weights = weights * checked_weights(by_row, len(part.y), "sample_weight", "example")
            part.weights = with_mean_1(weights)
    return data, held_out


def learn_meaning(model: Module, x: Any, y: Any, loss: Loss) -> tuple[Array, Array]:
    """Let the model remember its columns, classes and task. Return x and y as numbers."""
    columns = known_columns(model)
    model.columns_ = column_names(x) if columns is None else columns
    x = as_inputs(model, x)
    sample = x[chunks(len(x))[0]]
    with evaluating(model), np.errstate(all="ignore"):
        output = model(sample)
    shape: tuple[int, ...] = getattr(output, "shape", ())
    if shape[:1] != (len(sample),):  # such as a tuple, which only the user's own loss understands
        return as_dataset(model, x, y)

    function, width = getattr(loss, "func", loss), shape[-1] if len(shape) > 1 else 1
    if function is mse_loss:
        model.classes_ = None
    elif are_class_numbers(model.classes_) or np.asarray(model.classes_).size != max(width, 2):
        is_ours = function in (cross_entropy, log_loss, binary_cross_entropy_with_logits)
        model.classes_ = find_classes(y, max(width, 2), is_ours and ignored_label(loss) is None)
    names = column_names(y)
    if names is None or len(names) == 1:
        model.target_columns_ = None
    elif model.target_columns_ is None or set(names) != set(model.target_columns_):
        model.target_columns_ = names
    table, (x, y) = with_columns(y, model.target_columns_, "y"), as_dataset(model, x, y)
    if function in (cross_entropy, log_loss) and y.shape[1:] == shape[1:] and width > 1:
        _warn_unless_distributions(y)
    model.task_ = _task(loss, y, (len(y), *shape[1:]))
    model.target_shape_ = np.array(y.shape[1:], int)
    if model.task_ == "regression":
        model.classes_ = None
    elif model.task_ == "multiclass" and model.target_columns_ is not None and len(shape) == 2:
        model.classes_ = np.asarray(table.columns)  # one-hot, as from pd.get_dummies
    elif model.classes_ is None:
        model.classes_ = np.arange(width if model.task_ == "multiclass" else 2)
    return x, y


def _warn_unless_distributions(y: Array) -> None:
    """The default loss accepts any target of the scores' shape, even one of measurements."""
    sums = y.sum(axis=-1)
    if y.min() < 0 or ((sums != 0) & (abs(sums - 1) > 0.05)).any():
        warnings.warn(
            "this loss expects each row of y to be probabilities that add up to 1. For a "
            "regression, pass loss=nn.mse_loss. For several labels in a row, pass "
            "loss=nn.binary_cross_entropy_with_logits.",
            stacklevel=5,
        )


def _task(loss: Loss, y: Array, shape: tuple[int, ...]) -> Task:
    """What outputs of this shape mean. Our own losses say so; for others, y must show it."""
    function = getattr(loss, "func", loss)
    if function in (mse_loss, cross_entropy, log_loss):
        return "regression" if function is mse_loss else "multiclass"
    if y.size != np.prod(shape):
        are_labels = y.size * shape[-1] == np.prod(shape) and (y == np.floor(y)).all()
        return "multiclass" if are_labels and y.max() < shape[-1] else "regression"
    if function is not binary_cross_entropy_with_logits:
        if not is_yes_or_no(y):
            return "regression"
        sample = y[chunks(len(y))[0]]
        with np.errstate(all="ignore"):
            at_target = loss(Tensor(sample.reshape(-1, *shape[1:]), dtype=float), sample)
        if at_target.sum().item() == 0:  # it measures a distance from the target
            return "regression"
    return "multiclass" if y.size > len(y) and is_one_hot(y) else "binary"


def ignored_label(loss: Loss) -> Any:
    return getattr(loss, "keywords", {}).get("ignore_index")  # of a functools.partial


def class_weights(model: Module, y: Array, class_weight: Any) -> Array:
    """A weight for each class, from "balanced", a dict by label, or a list."""
    classes = np.asarray(model.classes_)
    if model.classes_ is None or (model.task_ == "binary" and y.size != len(y)):
        raise ValueError("class_weight needs one class for each example: use sample_weight")
    if isinstance(class_weight, str):
        if class_weight != "balanced":
            raise ValueError(f'class_weight is "balanced", a dict or a list, not {class_weight!r}')
        counts = np.array([weigh_by_class(y, row).sum() for row in np.eye(len(classes))])
        return 1 / np.where(counts > 0, counts, np.inf)
    if hasattr(class_weight, "to_dict"):  # a pandas Series, whose index holds the labels
        class_weight = class_weight.to_dict()
    if isinstance(class_weight, Mapping):
        if unknown := [label for label in class_weight if label not in classes.tolist()]:
            raise ValueError(
                f"class_weight has {unknown[0]!r}, but the classes are {show(classes)}"
            )
        class_weight = [class_weight.get(label, 1) for label in classes.tolist()]
    return checked_weights(class_weight, len(classes), "class_weight", "class")


def weigh_by_class(y: Array, weights: Array) -> Any:
    """Each example's weight. For a distribution over the classes, it is the expected weight."""
    if y.shape[1:] == weights.shape:
        return y @ weights
    if y.size != len(y):
        raise ValueError(
            "class_weight needs one label for each example: use cross_entropy's weight"
        )
    return np.interp(y.ravel(), np.arange(len(weights)), weights)


def checked_weights(weights: Any, count: int, what: str, each: str) -> Array:
    array = as_examples(weights, what).astype(float)
    if array.shape not in ((count,), (count, 1)):
        raise ValueError(
            f"{what} needs one number for each {each}: {count}, not shape {array.shape}"
        )
    if array.min() < 0:
        raise ValueError(f"{what} has {array.min():g}, but a weight cannot be negative")
    return array.ravel()


def with_mean_1(weights: Array) -> Any:
    """Scaled over all rows, not in each batch: a batch of light examples takes a small step."""
    if not weights.any():
        raise ValueError("all training or all validation examples have weight 0: give some more")
    return weights / weights.mean()


def weighted(loss: Loss) -> Loss:
    """The loss for a target of (y, a weight for each example)."""
    reduction = inspect.signature(loss).parameters.get("reduction")
    options = {} if reduction is None else {"reduction": "none"}
    is_sum = reduction is not None and reduction.default == "sum"

    def weighted_loss(output: Value, target: tuple[Value, Value]) -> Value:
        y, weights = target
        losses = loss(output, y, **options)
        if losses.shape[:1] != weights.shape:
            raise ValueError(
                "to weigh examples, the loss must return a value for each one, or take "
                'reduction="none" as functools.partial(nn.cross_entropy, ...) does'
            )
        weights = in_dtype(weights, losses.dtype, "the weights")
        losses = weigh(weights.reshape(-1, *[1] * (losses.ndim - 1)), losses)
        return losses.sum() if is_sum else losses.mean()

    return weighted_loss
