"""Use a model on data: in eval mode, in chunks, and without recording a graph."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from autograd import Array, no_grad, sigmoid, softmax
from nn.fitting.labels import encode
from nn.inputs import as_examples, is_one_hot, is_yes_or_no, with_columns
from nn.layers import Embedding, Linear, Sequential
from nn.losses import TargetError, class_target
from nn.module import Module, Task
from nn.normalization import Standardize

ROWS_AT_ONCE = 1024  # bounds the memory that the hidden layers take


def predict(model: Module, x: Any) -> Array:
    """For each row of x, its label as `fit` was given them or, for a regression, its values."""
    numbers: Array = predict_numbers(model, as_inputs(model, x))
    is_labelled = model.classes_ is not None and model.task_ != "regression"
    return np.asarray(model.classes_)[numbers] if is_labelled else numbers


def predict_numbers(model: Module, x: Array) -> Any:
    outputs = outputs_of(model, x)
    task = _task(model, x, outputs)
    if task == "regression":
        shape = () if model.target_shape_ is None else model.target_shape_.tolist()
        return outputs.reshape(-1, *shape) if outputs[0].size == np.prod(shape) else outputs
    if np.isnan(outputs).any():
        raise ValueError("the model's output has NaN, so it names no class: check its weights")
    if task == "multiclass":
        return outputs.argmax(axis=-1)
    numbers = _says_yes(model, x, outputs).astype(np.int64)
    return numbers.ravel() if numbers.size == len(x) else numbers


def predict_proba(model: Module, x: Any) -> Array:
    """For each row of x, the probability of each class in `model.classes_`, or of each label."""
    if model.task_ == "regression":
        raise ValueError("this model was trained as a regression, so use nn.predict for its values")
    x = as_inputs(model, x)
    p = outputs_of(model, x)
    is_ready = _gives_probabilities(model, x, p)
    with np.errstate(under="ignore"):
        if model.task_ != "binary" and p.size > len(p):
            is_ready = is_ready and (model.task_ is None or np.allclose(p.sum(-1), 1, atol=1e-3))
            return p if is_ready else np.asarray(softmax(p))
        yes, no = (p, 1 - p) if is_ready else (sigmoid(p), sigmoid(-p))
    return np.column_stack([no.ravel(), yes.ravel()]) if p.size == len(p) else yes


def accuracy(model: Module, x: Any, y: Any) -> float:
    """The share of examples, from 0 to 1, that get the right class, or all of their labels."""
    x, y = as_dataset(model, x, y)
    try:
        return float(np.mean(is_correct(model, x, y)))
    except TargetError as error:
        if model.task_ != "regression":  # which may have been trained on 0 and 1, or one-hot rows
            raise
        raise TargetError(
            "this model is a regression, which has no accuracy: compare nn.predict(model, x) with y"
        ) from error


def is_correct(model: Module, x: Array, y: Array) -> Any:
    outputs = outputs_of(model, x)
    if outputs.size == len(x):  # one output: class 1 against class 0
        outputs = outputs.reshape(-1, 1)
        y = class_target(y, np.empty((len(x), 2)))
        y = (y.argmax(axis=1) if y.ndim == 2 else y)[:, None]
    elif y.shape != outputs.shape or not _has_several_labels(model, y):
        y = class_target(y, outputs)
        labels = y.argmax(axis=-1) if y.shape == outputs.shape else y
        return (outputs.argmax(axis=-1) == labels) & ~np.isnan(outputs).any(axis=-1)
    return ((_says_yes(model, x, outputs) == y) & ~np.isnan(outputs)).all(axis=-1)


def _has_several_labels(model: Module, y: Array) -> bool:
    return is_yes_or_no(y) and (model.task_ == "binary" or not is_one_hot(y))


def _task(model: Module, x: Array, outputs: Array) -> Task:
    """What `fit` found, or else a guess."""
    if model.task_ is not None:
        return model.task_
    if outputs.size > len(x):
        return "multiclass"
    return "binary" if _gives_probabilities(model, x, outputs) else "regression"


def _says_yes(model: Module, x: Array, outputs: Array) -> Array:
    aims_at_0_and_1 = model.task_ == "regression" or _gives_probabilities(model, x, outputs)
    return outputs > (0.5 if aims_at_0_and_1 else 0)


def _gives_probabilities(model: Module, x: Array, outputs: Array) -> bool:
    """Whether the outputs are from 0 to 1 by construction, as after a sigmoid in any spelling.

    Scores may lie in that range by chance. They leave it when a copy is given huge weights.
    """

    def in_range(values: Array) -> bool:
        return not ((values < 0) | (values > 1)).any()

    if not in_range(outputs):
        return False
    twin = model
    with suppress(TypeError):  # it may hold something that cannot be copied
        twin = copy.deepcopy(model)
    originals = set(model.parameters())  # the copy shares any that a function holds
    weights = [(p, p.data) for p in twin.parameters() if p not in originals]
    rng, x = np.random.default_rng(0), x[:8]
    with np.errstate(all="ignore"):
        for _ in range(16):
            for p, values in weights:
                p.data = ((values + rng.normal()) * rng.normal(0, 1000)).astype(p.dtype)
            if not in_range(outputs_of(twin, x if weights else x * rng.normal(0, 1000))):
                return False
    return True


def outputs_of(model: Module, x: Array) -> Array:
    """The model's own output for every row of x."""
    with evaluating(model):
        parts = [np.atleast_1d(np.asarray(model(x[chunk]))) for chunk in chunks(len(x))]
    outputs = np.concatenate(parts)
    if len(outputs) != len(x):
        raise ValueError(
            f"x of shape {x.shape} gave an output of shape {outputs.shape}: the model must "
            "return a row for each example"
        )
    return outputs


def chunks(count: int) -> list[slice]:
    return row_slices(count, ROWS_AT_ONCE, avoid_single=True)


def row_slices(count: int, size: int, avoid_single: bool) -> list[slice]:
    """Runs of rows. A last row on its own can join the run before it, as BatchNorm1d needs."""
    starts = range(0, max(count - avoid_single, 1), size)
    return [slice(start, stop) for start, stop in zip(starts, [*starts[1:], count])]


@contextmanager
def evaluating(model: Module) -> Iterator[None]:
    with in_mode(model, training=False), no_grad(), np.errstate(under="ignore"):
        yield


@contextmanager
def in_mode(model: Module, training: bool) -> Iterator[None]:
    before = [(module, module.training) for module in model.modules()]
    model.train(training)
    try:
        yield
    finally:
        for module, was_training in before:
            module.training = was_training


def known_columns(model: Any) -> Array | None:
    """The names of the columns that the model, or else its first layer, was made for."""
    while getattr(model, "columns_", None) is None and isinstance(model, Sequential) and len(model):
        model = model[0]
    return getattr(model, "columns_", None)


def as_inputs(model: Module, x: Any, what: str = "x") -> Array:
    inputs = as_examples(with_columns(x, known_columns(model), what), what)
    first = next((m for m in model.modules() if isinstance(m, Linear | Embedding)), None)
    if inputs.ndim == 1 and isinstance(first, Linear):
        if first.in_features == 1:
            return inputs[:, None]
        if isinstance(model, Sequential) and isinstance(model[0], Linear | Standardize):
            raise ValueError(
                f"{what} has shape {inputs.shape}, but the model takes a row of "
                f"{first.in_features} features for each example. Pass one example as [{what}], "
                "or one row of a table as table.iloc[[i]]."
            )
    return inputs


def as_dataset(model: Module, x: Any, y: Any, prefix: str = "") -> tuple[Array, Array]:
    """x and y as the arrays that the model was trained on."""
    x, what = as_inputs(model, x, f"{prefix}x"), f"{prefix}y"
    classes = None if model.classes_ is None else np.asarray(model.classes_)
    y = encode(with_columns(y, model.target_columns_, what), classes, what)
    if len(x) != len(y):
        raise ValueError(
            f"{prefix}x has {len(x)} examples but {prefix}y has {len(y)}: give one target for each"
        )
    return x, y
