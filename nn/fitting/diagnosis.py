"""Notice a training run that has gone wrong, and say what is likely to cure it."""

import warnings

import numpy as np

from autograd import Array
from nn.evaluation import ROWS_AT_ONCE, predict_numbers
from nn.fitting.batches import Examples
from nn.fitting.run import Run
from nn.history import History
from nn.layers import Embedding
from nn.module import Module
from nn.normalization import Standardize

LARGE = 20  # numbers beyond it are far from the size of about 1 that starting weights suit


class DivergenceError(FloatingPointError, RuntimeError):
    """The loss blew up. The model and the optimiser are as they were before `fit`."""


def scale_advice(model: Module, data: Examples) -> str:
    """What to scale, or "" if the data is of about the right size."""
    advice = ""
    is_scaled = any(isinstance(layer, Standardize | Embedding) for layer in model.modules())
    if not is_scaled and (size := _largest(data.x)) > LARGE:
        advice += (
            f" x is not scaled: it reaches {size:.4g}. Put nn.Standardize(x) first, as in "
            "nn.Sequential(nn.Standardize(x), model)."
        )
    if model.task_ == "regression" and (size := _largest(data.y)) > LARGE:
        advice += (
            f" The target y is not scaled: it reaches {size:.4g}. Train on "
            "(y - y.mean()) / y.std(), and scale the predictions back."
        )
    return advice


def _largest(values: Array) -> float:
    return max(float(values.max()), -float(values.min()))


def diverged(what: str, step: int, run: Run, data: Examples) -> DivergenceError:
    advice = scale_advice(run.model, data)
    return DivergenceError(
        f"training diverged at step {step} (epoch {len(run.history.loss) + 1}): {what}.{advice} "
        f"{'Or lower' if advice else 'Lower'} the learning rate from {run.lr:g} to "
        f"{run.lr / 10:g} or less."
    )


def warn_if_stuck(model: Module, data: Examples, history: History, untrained: float) -> None:
    """A model whose units have died has a steady loss, but that is not convergence."""
    advice = scale_advice(model, data)
    if model.task_ is None or not (advice or history.converged):
        return
    if _gives_one_answer(model, data):
        problem = "the model gives nearly every row the same answer"
    elif advice and history.loss[-1] > untrained:
        problem = "the loss is higher than before training"
    else:
        return
    history.converged = history.converged and not advice
    advice = advice or " If x does tell the rows apart, try another learning rate."
    warnings.warn(f"{problem}.{advice}", stacklevel=3)


def _gives_one_answer(model: Module, data: Examples) -> bool:
    rows = np.sort(np.random.default_rng(0).permutation(len(data.x))[:ROWS_AT_ONCE])
    with np.errstate(all="ignore"):
        answers = predict_numbers(model, data.x[rows])
    return _share_of_commonest(answers) >= 0.98 > _share_of_commonest(data.y[rows])


def _share_of_commonest(rows: Array) -> float:
    counts = np.unique(rows.reshape(len(rows), -1), axis=0, return_counts=True)[1]
    return float(counts.max() / len(rows))
