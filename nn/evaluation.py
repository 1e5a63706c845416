"""Use a model on data: in eval mode, in chunks, and without recording a graph."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from autograd import Array, Tensor, linear, no_grad, sigmoid, softmax
from autograd.backprop import history
from autograd.graph import switched
from nn.fitting.labels import are_distributions, encode
from nn.inputs import as_examples, is_one_hot, is_yes_or_no, with_columns
from nn.layers import Embedding, Linear, Sequential, known_columns
from nn.losses import class_target
from nn.module import Module, Task, functional_call
from nn.normalization import Standardize

ROWS_AT_ONCE = 1024  # bounds the memory that the hidden layers take


def predict(model: Module, x: Any) -> Array:
    """For each row of x, its label as `fit` was given them or, for a regression, its values.

    Args:
        model: any Module. If `fit` did not train it, you may have to set `model.task_` first.
        x: an array, a list or a DataFrame, with a row for each example.

    >>> predict(nn.Sequential(nn.Softmax()), [[0.0, 5.0], [2.0, 1.0]])
    array([1, 0])
    """
    numbers: Array = predict_numbers(model, as_inputs(model, x))
    is_labelled = model.classes_ is not None and model.task_ != "regression"
    return np.asarray(model.classes_)[numbers] if is_labelled else numbers


def predict_numbers(model: Module, x: Array) -> Any:
    """Like `predict`, with class numbers in place of the labels."""
    outputs = outputs_of(model, x)
    task = _task_of(model, x, outputs)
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
    """For each row of x, the probability of each class in `model.classes_`, or of each label.

    >>> predict_proba(nn.Sequential(nn.Softmax()), [[1.0, 1.0]])
    array([[0.5, 0.5]])
    """
    if model.task_ == "regression":
        raise ValueError("this model was trained as a regression, so use nn.predict for its values")
    x = as_inputs(model, x)
    p = outputs_of(model, x)
    is_ready = gives_probabilities(model, x, p)
    needs_task = p.size > len(p) and not (is_ready and model.task_ is None)
    with np.errstate(under="ignore"):
        if needs_task and _task_of(model, x, p) == "multiclass":
            return (
                p if is_ready and np.allclose(p.sum(-1), 1, atol=1e-3) else np.asarray(softmax(p))
            )
        yes, no = (p, 1 - p) if is_ready else (sigmoid(p), sigmoid(-p))
    return np.column_stack([no.ravel(), yes.ravel()]) if p.size == len(p) else yes


def accuracy(model: Module, x: Any, y: Any) -> float:
    """The share of examples, from 0 to 1, that get the right class, or all of their labels.

    Args:
        model: any Module.
        x: an array, a list or a DataFrame, with a row for each example.
        y: labels as `fit` takes them.

    >>> accuracy(nn.Sequential(), [[0.0, 5.0], [2.0, 1.0]], [1, 1])
    0.5
    """
    x, y = as_dataset(model, x, y)
    if model.task_ == "regression" and (y != np.floor(y)).any() and not are_distributions(y):
        raise ValueError("this model is a regression, which has no accuracy: use nn.predict")
    return float(np.mean(is_correct(model, x, y)))


def is_correct(model: Module, x: Array, y: Array) -> Any:
    """For each row, whether the model is right. It needs no `task_`, since y shows the task."""
    outputs = outputs_of(model, x)
    has_answer_for_each = y.shape == outputs.shape and is_yes_or_no(y)
    if outputs.size == len(x):  # one output: class 1 against class 0
        outputs = outputs.reshape(-1, 1)
        y = class_target(y, np.empty((len(x), 2)))
        y = (y.argmax(axis=1) if y.ndim == 2 else y)[:, None]
    elif not has_answer_for_each or (model.task_ != "binary" and is_one_hot(y)):
        y = class_target(y, outputs)
        labels = y.argmax(axis=-1) if y.shape == outputs.shape else y
        return (outputs.argmax(axis=-1) == labels) & ~np.isnan(outputs).any(axis=-1)
    return ((_says_yes(model, x, outputs) == y) & ~np.isnan(outputs)).all(axis=-1)


def _task_of(model: Module, x: Array, outputs: Array) -> Task:
    """If `fit` did not set it, the outputs must show it. One plain number is returned as it is."""
    if model.task_ is None:
        is_classifier = model.classes_ is not None or gives_probabilities(model, x, outputs)
        if outputs.size == len(x):
            return "binary" if is_classifier else "regression"
        if is_classifier and (
            model.classes_ is not None or np.allclose(outputs.sum(-1), 1, 0, 1e-3)
        ):
            return "multiclass"
    if model.task_ not in ("multiclass", "binary", "regression"):
        cure = 'set model.task_ to "multiclass", "binary" (a yes or no each) or "regression"'
        raise ValueError(f"the meaning of this model's outputs is not known: {cure}")
    return model.task_


def _says_yes(model: Module, x: Array, outputs: Array) -> Array:
    aims_at_0_and_1 = model.task_ == "regression" or gives_probabilities(model, x, outputs)
    return outputs > (0.5 if aims_at_0_and_1 else 0)


def gives_probabilities(model: Module, x: Array, outputs: Array) -> bool:
    """Whether the model ends in a sigmoid or a softmax, in any spelling.

    Scores may lie between 0 and 1 by chance. So the end of the graph, after the last linear
    layers, is computed again from numbers far above and below 0.
    """
    if ((outputs < 0) | (outputs > 1)).any():
        return False
    params = dict(model.named_parameters())
    with evaluating(model), switched(recording=True), np.errstate(all="ignore"):
        if any(p.requires_grad for p in params.values()):
            end = model(x[:8])
        else:  # a graph needs something that requires a gradient
            tracked = {key: Tensor(p, requires_grad=True) for key, p in params.items()}
            end = functional_call(model, tracked, x[:8] if params else Tensor(x[:8], True))
        if not getattr(end, "requires_grad", False):
            raise ValueError("no graph shows if this output is a probability: use model(x) itself")
        ends = []
        for size in -30, 30:
            values: dict[int, Any] = {}
            for i, node in enumerate(history([end.node])):
                if node.op in (None, linear):
                    far = size * np.cos(i + np.arange(node.value.size))
                    values[id(node)] = far.reshape(node.value.shape)
                else:
                    inputs = map(values.get, map(id, node.inputs), node.values)
                    values[id(node)] = node.op.forward(*inputs, **node.options)
            ends.append(values[id(end.node)])
    return bool(np.any(ends)) and not (np.less(ends, 0) | np.greater(ends, 1)).any()


def outputs_of(model: Module, x: Array) -> Array:
    """The model's own output for every row of x."""
    with evaluating(model):
        parts = [model(x[chunk]) for chunk in chunks(len(x))]
    if isinstance(parts[0], tuple | list | dict):
        raise ValueError("the model has several outputs: use Sequential(model, lambda y: y[0])")
    outputs = np.concatenate([np.atleast_1d(np.asarray(part)) for part in parts])
    if len(outputs) != len(x):
        raise ValueError(f"the output has shape {outputs.shape}, and not a row for each row of x")
    return outputs


def chunks(count: int, size: int = ROWS_AT_ONCE, avoid_single: bool = True) -> list[slice]:
    """Runs of rows. A last row on its own can join the run before it, as BatchNorm1d needs."""
    starts = range(0, max(count - avoid_single, 1), size)
    return [slice(start, stop) for start, stop in zip(starts, [*starts[1:], count])]


@contextmanager
def evaluating(model: Module) -> Iterator[None]:
    """Eval mode and no graph, inside a `with` block."""
    with in_mode(model, training=False), no_grad(), np.errstate(under="ignore"):
        yield


# For each module that is in use, the modes to put back. Threads share these stacks, so the mode
# from before the first thread comes back only when the last thread is done.
_earlier_modes: dict[int, list[bool]] = {}
_lock = threading.RLock()


@contextmanager
def in_mode(model: Module, training: bool) -> Iterator[None]:
    """Put the model in training or eval mode inside a `with` block."""
    modules = model.modules()
    with _lock:
        for module in modules:
            _earlier_modes.setdefault(id(module), []).append(module.training)
        model.train(training)
    try:
        yield
    finally:
        with _lock:
            for module in modules:
                module.training = _earlier_modes[id(module)].pop()
                if not _earlier_modes[id(module)]:
                    del _earlier_modes[id(module)]


def as_inputs(model: Module, x: Any, what: str = "x") -> Array:
    """x as an array, with its columns in the order that the model was trained on."""
    inputs = as_examples(with_columns(x, known_columns(model), what), what)
    first = next((m for m in model.modules() if isinstance(m, Linear | Embedding)), None)
    if inputs.ndim == 1 and isinstance(first, Linear):
        if first.in_features == 1:
            return inputs[:, None]
        if isinstance(model, Sequential) and isinstance(model[0], Linear | Standardize):
            raise ValueError(f"{what} needs a row for each example. Pass one example as [{what}].")
    return inputs


def as_dataset(model: Module, x: Any, y: Any, prefix: str = "") -> tuple[Array, Array]:
    """x and y as the arrays that the model was trained on."""
    x, what = as_inputs(model, x, f"{prefix}x"), f"{prefix}y"
    classes = None if model.classes_ is None else np.asarray(model.classes_)
    y = encode(with_columns(y, model.target_columns_, what), classes, what)
    if len(x) != len(y):
        raise ValueError(f"{prefix}x has {len(x)} examples but {what} has {len(y)}")
    return x, y
