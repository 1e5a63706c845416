"""Get the user's data ready for `fit`: learn what it means, weigh it, and split it up."""

import inspect
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from autograd import Array, Tensor, Value, weigh
from nn.evaluation import as_dataset, as_inputs, chunks, evaluating, is_correct, outputs_of
from nn.fitting.labels import are_distributions, find_classes
from nn.fitting.steps import Loss
from nn.inputs import as_examples, column_names, in_dtype, is_one_hot, is_yes_or_no, show
from nn.layers import known_columns
from nn.losses import binary_cross_entropy_with_logits, cross_entropy, log_loss, mse_loss
from nn.module import Module, Task


@dataclass
class Examples:
    """Rows to train or to validate on."""

    x: Array
    y: Array
    ignored: Any  # the label that the loss does not count
    weights: Array | None = None  # one for each row
    weighs_all_rows: bool = False  # as runs of version 0.1 do: see older_runs.py

    def __post_init__(self) -> None:
        """Scale the weights over all rows, so that a batch of light examples takes a small step."""
        if self.weights is not None:
            if not (mean := (self.weights * self.shares_counted()).mean()):
                raise ValueError("all training or all validation examples have weight 0")
            self.weights = self.weights / mean

    def shares_counted(self) -> Any:
        """For each row, the share of its labels that the loss counts."""
        if self.ignored is None or self.weighs_all_rows:
            return 1
        return (self.y.reshape(len(self.y), -1) != self.ignored).mean(axis=1)

    def batch(self, rows: Array | slice) -> tuple[Array, Any]:
        """The arguments of a training step."""
        x = self.x[rows] if isinstance(rows, slice) else self.x.take(rows, 0)  # take is quicker
        y = self.y[rows]
        return (x, y) if self.weights is None else (x, (y, self.weights[rows]))

    def subset(self, rows: Array) -> "Examples":
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, x=self.x[rows], y=self.y[rows], weights=weights)

    def loss(self, model: Module, loss: Loss, rows: slice = slice(None)) -> float:
        """One loss over all these rows. A mean of the losses of chunks would be wrong for many."""
        x, target = self.batch(rows)
        with evaluating(model), np.errstate(all="ignore"):
            needs_chunks = len(chunks(len(x))) > 1 and model.task_ is not None
            value = loss(Tensor(outputs_of(model, x)) if needs_chunks else model(x), target)
        if np.size(value) != 1:
            raise ValueError(f"the loss must be one number, not shape {value.shape}: take its mean")
        return float(value.item())

    def accuracy(self, model: Module) -> list[float]:
        """The accuracy over the labels that the loss counts, in a list that is empty if none is."""
        if model.task_ != "multiclass" and not (model.task_ == "binary" and is_yes_or_no(self.y)):
            return []
        y, classes = self.y, np.asarray(model.classes_)
        counts = (y >= 0) & (y < classes.size) & (y != self.ignored)
        correct = is_correct(model, self.x, np.where(counts, y, 0))
        correct = correct[counts.reshape(correct.shape)] if counts.size == correct.size else correct
        return [float(np.mean(correct))] if correct.size else []


def count_held_out(share: Any, rows: int) -> int:
    """How many rows the `validation` of `fit` takes."""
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


def prepare(model: Module, x: Any, y: Any, loss: Loss, held_out: Any) -> list[Examples]:
    """The examples to train on, and then any that were given to validate on."""
    ignored = getattr(loss, "keywords", {}).get("ignore_index")  # of a functools.partial
    parts = [Examples(*_learn_meaning(model, x, y, loss, ignored), ignored)]
    if isinstance(held_out, tuple | list) and len(held_out) == 2:
        parts.append(Examples(*as_dataset(model, held_out[0], held_out[1], "validation "), ignored))
    return parts


def with_weights(
    model: Module, parts: list[Examples], class_weight: Any, sample_weight: Any
) -> list[Examples]:
    """The examples, with a weight for each row if the user asked for any."""
    if class_weight is None and sample_weight is None:
        return parts
    weights = [np.ones(len(part.y)) for part in parts]
    if sample_weight is not None:
        weights[0] = checked_weights(sample_weight, len(weights[0]), "sample_weight", "example")
    if class_weight is not None:
        counted = weights[0] * parts[0].shares_counted()
        if parts[0].weighs_all_rows:
            counted = np.ones(len(counted))
        by_class = class_weights(model, parts[0].y, class_weight, counted)
        weights = [w * weigh_by_class(part.y, by_class) for w, part in zip(weights, parts)]
    return [replace(part, weights=w) for w, part in zip(weights, parts)]


def _learn_meaning(model: Module, x: Any, y: Any, loss: Loss, ignored: Any) -> tuple[Array, Array]:
    """Let the model remember its columns, classes and task. Return x and y as numbers."""
    model.columns_ = column_names(x) if (columns := known_columns(model)) is None else columns
    x = as_inputs(model, x)
    sample = x[chunks(len(x))[0]]
    with evaluating(model), np.errstate(all="ignore"):
        output = model(sample)
    shape: tuple[int, ...] = getattr(output, "shape", ())
    if shape[:1] != (len(sample),):  # such as a tuple, which only the user's own loss understands
        return as_dataset(model, x, y)

    function, width = getattr(loss, "func", loss), shape[-1] if len(shape) > 1 else 1
    names, known = column_names(y), model.target_columns_
    if function is mse_loss:
        model.classes_ = None
    elif model.classes_ is None or len(model.classes_) != max(width, 2):
        is_ours = function in (cross_entropy, log_loss, binary_cross_entropy_with_logits)
        model.classes_ = find_classes(y, max(width, 2), is_ours and ignored is None)
        known = None if model.task_ == "multiclass" else known
    elif model.task_ == "multiclass" and len(shape) == 2:  # each trained output keeps its label
        known = np.asarray(model.classes_).astype(str)
    if names is None or len(names) == 1:
        model.target_columns_ = None
    else:
        model.target_columns_ = names if known is None or len(known) != len(names) else known
    table, (x, y) = y, as_dataset(model, x, y)
    is_like_output = y.shape[1:] == shape[1:] and width > 1  # which these losses always accept
    if function in (cross_entropy, log_loss) and is_like_output and not are_distributions(y):
        cure = "loss=nn.mse_loss or, for several labels, nn.binary_cross_entropy_with_logits"
        raise ValueError(f"y is not classes, or probabilities that add up to 1: pass {cure}")
    model.task_ = _task(loss, y, (len(y), *shape[1:]))
    model.target_shape_ = np.array(y.shape[1:], int)
    if model.task_ == "regression":
        model.classes_ = None
    elif model.classes_ is None and model.task_ == "binary":
        model.classes_ = np.arange(2)
    elif model.classes_ is None:
        is_table = model.target_columns_ is not None and len(shape) == 2  # from pd.get_dummies
        model.classes_ = np.asarray(table.columns) if is_table else np.arange(width)
    return x, y


def _task(loss: Loss, y: Array, shape: tuple[int, ...]) -> Task:
    """What outputs of this shape mean. Our own losses say so. Another one is asked."""
    function, sample = getattr(loss, "func", loss), y[chunks(len(y))[0]]
    if function in (mse_loss, cross_entropy, log_loss):
        return "regression" if function is mse_loss else "multiclass"
    if y.size != np.prod(shape):
        are_labels = y.size * shape[-1] == np.prod(shape) and (y == np.floor(y)).all()
        if not are_labels or y.max() >= shape[-1]:
            return "regression"
        itself = sample.reshape(-1, *shape[1:-1], 1).repeat(shape[-1], axis=-1)
        chosen = itself == np.arange(shape[-1])
        is_distance = _prefers(loss, sample, itself, [chosen, 60 * chosen - 30])
        return "regression" if is_distance else "multiclass"
    if function is not binary_cross_entropy_with_logits:
        itself = sample.reshape(-1, *shape[1:])
        if not is_yes_or_no(y) or _prefers(loss, sample, itself, [60.0 * itself - 30]):
            return "regression"
    return "multiclass" if y.size > len(y) and is_one_hot(y) else "binary"


@np.errstate(all="ignore")
def _prefers(loss: Loss, y: Array, best: Array, others: list[Array]) -> bool:
    """A regression's loss is lowest at y itself. A classifier's is lower at confident scores."""
    with suppress(ValueError):  # a loss of probabilities may refuse scores
        first, *rest = (loss(Tensor(x, dtype=float), y).sum().item() for x in [best, *others])
        return all(first < value for value in rest)
    return False


def class_weights(model: Module, y: Array, class_weight: Any, row_weights: Array) -> Array:
    """A weight for each class, from "balanced", a dict by label, or a list."""
    classes = np.asarray(model.classes_)
    is_distributions = model.task_ == "multiclass" and y.shape[1:] == classes.shape
    if model.classes_ is None or not (y.size == len(y) or is_distributions):
        raise ValueError("class_weight needs one class for each row: use sample_weight instead")
    if isinstance(class_weight, str):
        if class_weight != "balanced":
            raise ValueError(f'class_weight is "balanced", a dict or a list, not {class_weight!r}')
        if is_distributions or model.task_ == "binary":
            counts = row_weights @ (y if is_distributions else np.column_stack([1 - y, y]))
        else:  # a bad label is reported later, by the loss
            labels = y.ravel().clip(0, len(classes) - 1).astype(int)
            counts = np.bincount(labels, row_weights, len(classes))
        return 1 / np.where(counts > 0, counts, np.inf)
    if hasattr(class_weight, "keys"):  # a dict, or a pandas Series whose index holds the labels
        by_label = dict(class_weight)
        if extra := list(by_label.keys() - classes.tolist()):
            raise ValueError(f"class_weight has {extra[0]!r}, but the classes are {show(classes)}")
        class_weight = [by_label.get(label, 1) for label in classes.tolist()]
    return checked_weights(class_weight, len(classes), "class_weight", "class")


def weigh_by_class(y: Array, weights: Array) -> Any:
    """Each example's weight. For a distribution over the classes, it is the expected weight."""
    if y.shape[1:] == weights.shape:
        return y @ weights
    return np.interp(y.ravel(), np.arange(len(weights)), weights)


def checked_weights(weights: Any, count: int, what: str, each: str) -> Array:
    array = as_examples(weights, what).astype(float)
    if array.shape not in ((count,), (count, 1)):
        raise ValueError(f"{what} needs a number for each {each}: {count}, not shape {array.shape}")
    if array.min() < 0:
        raise ValueError(f"{what} has {array.min():g}, but a weight cannot be negative")
    return array.ravel()


def weighted(loss: Loss) -> Loss:
    """The loss for a target of (y, a weight for each example)."""
    reduction = inspect.signature(loss).parameters.get("reduction")
    options = {} if reduction is None else {"reduction": "none"}
    is_sum = reduction is not None and reduction.default == "sum"

    def weighted_loss(output: Value, target: tuple[Value, Value]) -> Value:
        y, weights = target
        losses = loss(output, y, **options)
        if losses.shape[:1] != weights.shape:
            raise ValueError('for weights, the loss needs reduction="none" or a value for each row')
        weights = in_dtype(weights, losses.dtype, "the weights")
        losses = weigh(weights.reshape(-1, *[1] * (losses.ndim - 1)), losses)
        return losses.sum() if is_sum else losses.mean()

    return weighted_loss
