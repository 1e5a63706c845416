"""The training loop."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from tqdm.auto import tqdm

from autograd import Array, no_grad
from nn.evaluation import ROWS_AT_ONCE, as_dataset, in_mode, predict, share_correct
from nn.history import History
from nn.layers import Seed
from nn.losses import binary_cross_entropy_with_logits, cross_entropy, log_loss
from nn.module import Module
from nn.optim import SGD, Optimizer
from nn.steps import Loss, compile_step, eager_step

Schedule: TypeAlias = Callable[[float], float]  # share of the run done -> factor on the lr

SCHEDULES: dict[str | None, Schedule] = {
    None: lambda done: 1.0,
    "constant": lambda done: 1.0,
    "linear": lambda done: 1 - done,
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
}
PATIENCE = 5  # epochs without progress that count as convergence
BLOW_UP = 1e6  # times the untrained loss that counts as divergence


class DivergenceError(FloatingPointError, RuntimeError):
    """The loss blew up. The model and the optimiser are as they were before `fit`."""


def fit(
    model: Module,
    x: Any,
    y: Any,
    *,
    loss: Loss = cross_entropy,
    optimizer: Optimizer | None = None,
    epochs: int = 10,
    batch_size: int | None = 32,
    validation: tuple[Any, Any] | float | None = None,
    schedule: str | Schedule | None = None,
    tol: float | None = None,
    rng: Seed = None,
    progress: bool = True,
    compile: bool = False,
) -> History:
    """Train the model on the rows of x and their targets y.

    optimizer: by default SGD with lr 0.05 and momentum 0.9.
    batch_size: None for total gradient descent, 1 for one example at a time.
    validation: a pair (x, y), or the share of the rows to hold out.
    schedule: "cosine", "linear", or a function from the share of the run done to a factor on lr.
    tol: stop once five epochs in a row fail to lower the training loss by this much.
    """
    for name, count in (
        ("epochs", epochs),
        ("batch_size", 1 if batch_size is None else batch_size),
    ):
        if not isinstance(count, Integral) or count < 1:
            raise ValueError(f"{name} must be a whole number from 1 up, not {count!r}")
    if not callable(schedule) and schedule not in SCHEDULES:
        raise ValueError(f'schedule must be "cosine", "linear" or a function, not {schedule!r}')
    if not callable(loss):
        raise TypeError(f"loss must be a function, such as nn.mse_loss, not {loss!r}")
    factor = schedule if callable(schedule) else SCHEDULES[schedule]
    optimizer = optimizer or SGD(model.parameters(), lr=0.05, momentum=0.9)
    if not set(model.parameters()) & set(getattr(optimizer, "params", model.parameters())):
        raise ValueError(
            "the optimiser holds none of this model's parameters: make a new one for it"
        )
    rng = np.random.default_rng(rng)
    x, y = as_dataset(model, x, y)
    rows, held_out = _split(model, x, y, validation, rng)
    batch_size = min(batch_size or len(rows), len(rows))
    starts = range(0, len(rows), batch_size)

    # Measuring first also refuses a bad label before any weight has changed.
    untrained = _mean_loss(model, loss, x, y)
    if held_out:
        _mean_loss(model, loss, *held_out)
    if not math.isfinite(untrained):
        raise ValueError(
            f"the loss is {untrained} before any training: check the weights and scale the data"
        )
    ceiling = BLOW_UP * max(abs(untrained), 1)

    step = (compile_step if compile else eager_step)(model, loss, optimizer)
    history, base_lr, steps_done = History(), optimizer.lr, 0
    bar = tqdm(total=epochs * len(starts), unit="step", disable=not progress)
    with (
        bar,
        in_mode(model, True),
        _undone_on_divergence(model, optimizer),
        np.errstate(all="ignore"),
    ):
        for epoch in range(1, epochs + 1):
            began, total = time.perf_counter(), 0.0
            order = rng.permutation(rows) if len(starts) > 1 else rows
            history.lr.append(base_lr * factor((epoch - 1) / epochs))
            for start in starts:
                batch = order[start : start + batch_size]
                optimizer.lr = base_lr * factor(steps_done / (epochs * len(starts)))
                value = (
                    step(x, y) if len(batch) == len(x) else step(x.take(batch, 0), y.take(batch, 0))
                )
                steps_done += 1
                if not -math.inf < value <= ceiling:
                    raise _diverged(f"the loss reached {value:.3g}", steps_done, epoch, base_lr)
                total += value * len(batch)
                bar.update()
            if not all(np.isfinite(p.data).all() for p in model.parameters()):
                raise _diverged("a weight is no longer finite", steps_done, epoch, base_lr)
            history.loss.append(total / len(rows))
            history.seconds.append(time.perf_counter() - began)
            status = f"epoch {epoch}, loss {history.loss[-1]:.4g}"
            if held_out:
                status += _validate(model, loss, held_out, history)
            bar.set_postfix_str(status, refresh=False)
            if tol is not None and _has_converged(history.loss, tol):
                history.converged = True
                break
    return history


def _split(
    model: Module, x: Array, y: Array, validation: Any, rng: np.random.Generator
) -> tuple[Array, tuple[Array, Array] | None]:
    """The rows to train on, and the data to validate on."""
    if validation is None:
        return np.arange(len(x)), None
    if isinstance(validation, tuple | list) and len(validation) == 2:
        return np.arange(len(x)), as_dataset(model, validation[0], validation[1], "validation ")
    count = round(float(validation) * len(x)) if isinstance(validation, Real) else 0
    if not 0 < count < len(x):
        raise ValueError(
            "validation must be a pair (x, y), or a share between 0 and 1 that leaves examples on "
            f"both sides, not {validation!r}"
        )
    held, rows = np.split(rng.permutation(len(x)), [count])
    return rows, (x[held], y[held])


def _mean_loss(model: Module, loss: Loss, x: Array, y: Array) -> float:
    chunks = [slice(i, i + ROWS_AT_ONCE) for i in range(0, len(x), ROWS_AT_ONCE)]
    with in_mode(model, training=False), no_grad():
        values = [loss(model(x[chunk]), y[chunk]) for chunk in chunks]
    if np.size(values[0]) != 1:
        raise ValueError(
            f"the loss must be one number, not of shape {np.shape(values[0])}: take its mean"
        )
    return sum(float(v.item()) * len(x[chunk]) for v, chunk in zip(values, chunks)) / len(x)


def _validate(model: Module, loss: Loss, data: tuple[Array, Array], history: History) -> str:
    history.validation_loss.append(_mean_loss(model, loss, *data))
    x, y = data
    plain_loss = getattr(loss, "func", loss)  # through functools.partial
    outputs = np.size(predict(model, x[:1]))
    has_labels = y.size == len(y) and np.isin(y, range(max(outputs, 2))).all()
    is_classifier = outputs > 1 or plain_loss is binary_cross_entropy_with_logits
    if not (plain_loss in (cross_entropy, log_loss) or (has_labels and is_classifier)):
        return f", validation {history.validation_loss[-1]:.4g}"
    history.validation_accuracy.append(share_correct(model, x, y))
    return f", validation {history.validation_accuracy[-1]:.2%}"


def _has_converged(losses: list[float], tol: float) -> bool:
    before, recent = losses[:-PATIENCE], losses[-PATIENCE:]
    return bool(before) and min(recent) > min(before) - tol and losses[-1] <= losses[0] + tol


def _diverged(what: str, step: int, epoch: int, lr: float) -> DivergenceError:
    return DivergenceError(
        f"training diverged at step {step} (epoch {epoch}): {what}. Lower the learning rate from "
        f"{lr:g} to {lr / 10:g} or less, or scale the data to about 1."
    )


@contextmanager
def _undone_on_divergence(model: Module, optimizer: Optimizer) -> Iterator[None]:
    """Put the learning rate back afterwards and, if training diverges, everything else too."""
    lr, weights = optimizer.lr, model.state_dict()
    ours = isinstance(optimizer, Optimizer)
    state = optimizer.snapshot() if ours else {}
    try:
        yield
    except DivergenceError:
        model.load_state_dict(weights)
        if ours:
            optimizer.restore(state)
        raise
    finally:
        optimizer.lr = lr
