"""Notice a training run that cannot work or has gone wrong, and say what is likely to cure it."""

import math
import warnings

import numpy as np

from autograd import Array, Tensor
from autograd.backprop import history as nodes_behind
from autograd.support.trees import leaves
from nn.evaluation import ROWS_AT_ONCE, chunks, gives_probabilities, in_mode, predict_numbers
from nn.fitting.data import Examples
from nn.fitting.steps import Loss
from nn.history import History
from nn.layers import Embedding
from nn.losses import NOT_SCORES, binary_cross_entropy_with_logits, cross_entropy
from nn.module import Module
from nn.normalization import Standardize
from nn.optim import DivergenceError

LARGE = 20  # numbers beyond it are far from the size of about 1 that starting weights suit


def untrained_loss(model: Module, loss: Loss, parts: list[Examples]) -> float:
    """The loss on the first part. Every part is measured, since that finds any bad label."""
    values = [[part.loss(model, loss, rows) for rows in chunks(len(part.x))] for part in parts]
    if not math.isfinite(value := sum(values[0]) / len(values[0])):
        advice = scale_advice(model, parts[0]) or " Check the weights."
        raise ValueError(f"the loss is {value} before any training.{advice}")
    return value


def check_graph(model: Module, x: Array, loss: Loss, params: list[Tensor]) -> None:
    """Refuse a model whose output does not suit the loss, or that hides some of its weights."""
    with in_mode(model, training=False), np.errstate(all="ignore"):
        ends = [end for end in leaves(model(x)) if getattr(end, "requires_grad", False)]
    takes_scores = getattr(loss, "func", loss) in (cross_entropy, binary_cross_entropy_with_logits)
    if takes_scores and ends and gives_probabilities(model, x, ends[0].data):
        raise ValueError(f"{NOT_SCORES}. For scores that stay in 0 to 1, put the loss in a lambda")
    known = {p.node for p in params}
    for node in nodes_behind(end.node for end in ends):
        if node not in known and node.op is None and node.handle and node.handle() is not None:
            cause = f"parameters() misses a weight of shape {node.value.shape}, as inside a lambda"
            raise ValueError(f"{cause}. To train it, make its layer an attribute. Or freeze it.")


def scale_advice(model: Module, data: Examples) -> str:
    """What to scale, or "" if the data is of about the right size."""
    advice = ""
    is_scaled = any(isinstance(layer, Standardize | Embedding) for layer in model.modules())
    if not is_scaled and (size := _largest(data.x)) > LARGE:
        advice += f" x reaches {size:.4g}, so use nn.Sequential(nn.Standardize(x), model)."
    if model.task_ == "regression" and _largest(data.y) > LARGE:
        advice += " The target y is not scaled: train on (y - y.mean()) / y.std()."
    return advice


def _largest(values: Array) -> float:
    return max(float(values.max()), -float(values.min()))


def diverged(what: str, step: int, lr: float, model: Module, data: Examples) -> DivergenceError:
    """The error for a run that blew up at this step."""
    cause = f"training diverged at step {step} ({what}).{scale_advice(model, data)}"
    return DivergenceError(f"{cause} Lower the learning rate from {lr:g} to {lr / 10:g} or less.")


def warn_if_stuck(model: Module, data: Examples, history: History, untrained: float) -> None:
    """A model whose units have died has a steady loss, but that is not convergence."""
    advice = scale_advice(model, data)
    if model.task_ is None or not (advice or history.converged):
        return
    rows = np.sort(np.random.default_rng(0).permutation(len(data.x))[:ROWS_AT_ONCE])
    with np.errstate(all="ignore"):
        answers = predict_numbers(model, data.x[rows])
    if _share_of_commonest(answers) >= 0.98 > _share_of_commonest(data.y[rows]):
        problem = "the model gives nearly every row the same answer."
    elif advice and history.loss[-1] > untrained:
        problem = "the loss is higher than before training."
    else:
        return
    history.converged = history.converged and not advice
    warnings.warn(problem + (advice or " Try another learning rate."), stacklevel=3)


def _share_of_commonest(rows: Array) -> float:
    counts = np.unique(rows.reshape(len(rows), -1), axis=0, return_counts=True)[1]
    return float(counts.max() / len(rows))
