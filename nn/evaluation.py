"""Measure a model on data, without dropout and without recording a graph."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from autograd import Array, no_grad
from nn.inputs import as_examples
from nn.layers import Linear
from nn.losses import class_target
from nn.module import Module

ROWS_AT_ONCE = 1024  # bounds the memory that the hidden layers take


@contextmanager
def in_mode(model: Module, training: bool) -> Iterator[None]:
    before = [(module, module.training) for module in model.modules()]
    model.train(training)
    try:
        yield
    finally:
        for module, was_training in before:
            module.training = was_training


def as_dataset(model: Module, x: Any, y: Any, prefix: str = "") -> tuple[Array, Array]:
    x, y = as_examples(x, f"{prefix}x"), as_examples(y, f"{prefix}y")
    if len(x) != len(y):
        raise ValueError(
            f"{prefix}x has {len(x)} examples but {prefix}y has {len(y)}: give one target for each"
        )
    first = next((module for module in model.modules() if isinstance(module, Linear)), None)
    is_one_feature = x.ndim == 1 and first is not None and first.in_features == 1
    return x[:, None] if is_one_feature else x, y


def predict(model: Module, x: Array) -> Array:
    """The model's output for every row of x."""
    with in_mode(model, training=False), no_grad():
        return np.concatenate(
            [np.asarray(model(x[i : i + ROWS_AT_ONCE])) for i in range(0, len(x), ROWS_AT_ONCE)]
        )


def share_correct(model: Module, x: Array, y: Array) -> float:
    scores = predict(model, x)
    if scores.ndim == 1 or scores.shape[-1] == 1:  # one score: class 1 against class 0
        with in_mode(model, training=False):
            is_probability = getattr(getattr(model(x[:1]), "op", None), "name", "") == "sigmoid"
        scores = (scores.reshape(len(scores), 1) - 0.5 * is_probability) * np.array([-1, 1])
    target = class_target(y, scores)
    labels = target.argmax(axis=-1) if target.shape == scores.shape else target
    return float(np.mean((scores.argmax(axis=-1) == labels) & ~np.isnan(scores).any(axis=-1)))


def accuracy(model: Module, x: Any, y: Any) -> float:
    """The share of examples, from 0 to 1, whose highest score is for the right class."""
    x, y = as_dataset(model, x, y)
    return share_correct(model, x, y)
