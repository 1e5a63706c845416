"""The training loop."""

import functools
import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from tqdm.auto import tqdm

from autograd import Array
from autograd.support.files import as_path, check_writable
from nn.augment import Augment
from nn.evaluation import in_mode, row_slices
from nn.fitting.batches import Examples, ignored_label, prepare, weighted
from nn.fitting.diagnosis import DivergenceError, diverged, warn_if_stuck
from nn.fitting.run import Run, digest
from nn.fitting.steps import Loss, compile_step, eager_step
from nn.fitting.validation import count_held_out, untrained_loss, validate
from nn.history import History
from nn.inputs import check_count
from nn.layers import Seed
from nn.losses import cross_entropy
from nn.module import Module, remembered
from nn.normalization import BatchNorm1d
from nn.optim import SGD, Optimizer

Schedule: TypeAlias = Callable[[float], float]  # share of the run done -> factor on the lr

SCHEDULES: dict[str | None, Schedule] = {
    None: lambda done: 1.0,
    "constant": lambda done: 1.0,
    "linear": lambda done: 1 - done,
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
}
STEADY_EPOCHS = 5  # without progress, which count as convergence
BLOW_UP = 1e6  # times the untrained loss that counts as divergence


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
    patience: int | None = None,
    class_weight: Any = None,
    sample_weight: Any = None,
    augment: Augment | None = None,
    callback: Callable[[History], Any] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    resume: bool = True,
    rng: Seed = None,
    progress: bool = True,
    compile: bool | str = False,
) -> History:
    """Train the model on the rows of x and their targets y.

    optimizer: by default SGD with lr 0.05 and momentum 0.9.
    batch_size: None for total gradient descent, 1 for one example at a time.
    validation: a pair (x, y), or the share of the rows to hold out.
    schedule: "cosine", "linear", or a function from the share of the run done to a factor on lr.
    tol: stop once five epochs in a row fail to lower the training loss by this much.
    patience: stop after this many epochs with no lower validation loss, and keep the best weights.
    class_weight: "balanced", a dict by label, or a list. sample_weight: a number for each row.
    augment: `augment(x, rng)` returns a changed batch to train on.
    callback: `callback(history)` runs after each epoch, and may return True to stop.
    checkpoint: a file that is written after each epoch. If it exists the run goes on from it,
        unless resume is False.
    compile: True for a step compiled to NumPy, "native" for one compiled to C.
    """
    _check_options(epochs, batch_size, schedule, patience, validation)
    _check_functions(loss=loss, augment=augment, callback=callback)
    optimizer = _checked_optimizer(model, optimizer, must_save=checkpoint is not None)
    path = None if checkpoint is None else as_path(checkpoint)
    if path:
        check_writable(path)
    factor = schedule if callable(schedule) else SCHEDULES[schedule]
    rng = np.random.default_rng(rng)
    undo, lr = _undoing(model, optimizer), optimizer.lr

    with _on(BaseException, undo):  # what can be refused is refused here, before any training
        data, held_out = prepare(model, x, y, loss, validation, class_weight, sample_weight)
        count = 0 if held_out else count_held_out(validation, len(data.x))
        objective = loss if data.weights is None else weighted(loss)
        backend = compile if isinstance(compile, str) else "numpy"
        make_step = functools.partial(compile_step, backend=backend) if compile else eager_step
        step = make_step(model, objective, optimizer)
        ceiling = BLOW_UP * max(abs(untrained_loss(model, objective, data, held_out)), 1)
        rows = rng.permutation(len(data.x)) if count else np.arange(len(data.x))
        run = Run(model, optimizer, rng, rows, lr, ceiling)
        if path:
            run.write_to(
                path, [data, held_out], loss=loss, batch_size=batch_size, held_out=count, tol=tol,
                patience=patience, augment=augment, **_schedule_settings(factor, epochs),
            )  # fmt: skip
            if resume and path.exists():
                run.resume(path, epochs)
        held_out = data.subset(run.rows[:count]) if count else held_out

    batches = _batches(model, len(data.x) - count, batch_size)
    history, steps = run.history, epochs * len(batches)
    done = len(history.loss) * len(batches)
    bar = tqdm(total=steps, initial=done, unit="step", disable=not progress)
    loop = Loop(step, data, run.rows[count:], batches, augment, lambda n: factor(n / steps), bar)
    with bar, _on(DivergenceError, undo), run.saved_if_interrupted(), ExitStack() as afterwards:
        afterwards.callback(setattr, optimizer, "lr", lr)
        if run.waits_for_callback:  # an earlier call was stopped by it, or while it ran
            run.ask(callback)
        while len(history.loss) < epochs and not run.should_stop(patience):
            with in_mode(model, training=True), np.errstate(all="ignore"):
                loop.train_one_epoch(run)
                status = f"epoch {len(history.loss)}, loss {history.loss[-1]:.4g}"
                if held_out:
                    status += validate(model, objective, ignored_label(loss), held_out, history)
            bar.set_postfix_str(status, refresh=False)
            history.converged = tol is not None and _has_converged(history.loss, tol)
            if patience:
                run.keep_if_best()
            run.waits_for_callback = callback is not None
            run.save()
            run.ask(callback)
    if run.best_weights is not None:
        model.load_state_dict(run.best_weights)
    warn_if_stuck(model, data, history, untrained=run.ceiling / BLOW_UP)
    return history


@dataclass
class Loop:
    """What stays the same from one epoch to the next."""

    step: Callable[[Any, Any], float]
    data: Examples
    rows: Array  # those to train on
    batches: list[slice]
    augment: Augment | None
    lr_factor: Callable[[int], float]  # of the number of steps done
    bar: Any

    def train_one_epoch(self, run: Run) -> None:
        began, total, history = time.perf_counter(), 0.0, run.history
        first = len(history.loss) * len(self.batches)
        order = run.rng.permutation(self.rows) if len(self.batches) > 1 else self.rows
        needs_copy = len(self.batches) > 1 or len(order) < len(self.data.x) or self.augment
        for done, batch in enumerate(self.batches, start=first):
            x, target = self.data.batch(order[batch] if needs_copy else batch)
            run.optimizer.lr = run.lr * self.lr_factor(done)
            loss = self.step(_augmented(x, self.augment, run.rng) if self.augment else x, target)
            if not -math.inf < loss <= run.ceiling:
                raise diverged(f"the loss reached {loss:.3g}", done + 1, run, self.data)
            total += loss * len(x)
            self.bar.update()
        if not all(np.isfinite(p.data).all() for p in run.model.parameters()):
            raise diverged("a weight is no longer finite", done + 1, run, self.data)
        history.loss.append(total / len(order))
        history.lr.append(run.lr * self.lr_factor(first))
        history.seconds.append(time.perf_counter() - began)


def _batches(model: Module, count: int, batch_size: int | None) -> list[slice]:
    has_batch_norm = any(isinstance(layer, BatchNorm1d) for layer in model.modules())
    return row_slices(count, batch_size or count, avoid_single=has_batch_norm and batch_size != 1)


def _check_options(
    epochs: Any, batch_size: Any, schedule: Any, patience: Any, validation: Any
) -> None:
    check_count("epochs", epochs)
    check_count("batch_size", 1 if batch_size is None else batch_size)
    check_count("patience", 1 if patience is None else patience)
    if patience and validation is None:
        raise ValueError("patience watches the validation loss: add validation=0.1, or a pair")
    if not callable(schedule) and schedule not in SCHEDULES:
        raise ValueError(f'schedule must be "cosine", "linear" or a function, not {schedule!r}')


def _check_functions(**functions: Any) -> None:
    examples = {"loss": "nn.mse_loss", "augment": "nn.random_shift", "callback": "print"}
    for name, function in functions.items():
        if not callable(function) and (function is not None or name == "loss"):
            raise TypeError(
                f"{name} must be a function, such as {examples[name]}, not {function!r}"
            )


def _checked_optimizer(model: Module, optimizer: Optimizer | None, must_save: bool) -> Optimizer:
    optimizer = optimizer or SGD(model.parameters(), lr=0.05, momentum=0.9)
    if isinstance(optimizer, type | str):
        raise TypeError(f"optimizer must be like nn.Adam(model.parameters()), not {optimizer!r}")
    if not set(model.parameters()) & set(getattr(optimizer, "params", model.parameters())):
        raise ValueError(
            "the optimiser holds none of this model's parameters: make a new one for it"
        )
    if must_save and not hasattr(optimizer, "state_dict"):
        raise TypeError("for a checkpoint, the optimiser needs state_dict and load_state_dict")
    return optimizer


def _schedule_settings(factor: Schedule, epochs: int) -> dict[str, Any]:
    """What a resumed run must share. Only a constant schedule is the same for a longer run."""
    factors = [f"{factor(done / 64):.6g}" for done in range(64)]
    return {"schedule": digest(factors), "epochs": epochs if len(set(factors)) > 1 else None}


def _augmented(x: Array, augment: Augment, rng: np.random.Generator) -> Array:
    changed = np.asarray(augment(x, rng))
    if changed.shape[:1] != x.shape[:1]:
        raise ValueError(
            f"augment(x, rng) must return the changed batch, with its {len(x)} rows, not "
            f"something of shape {changed.shape}"
        )
    return changed


def _has_converged(losses: list[float], tol: float) -> bool:
    before, recent = losses[:-STEADY_EPOCHS], losses[-STEADY_EPOCHS:]
    return bool(before) and min(recent) > min(before) - tol and losses[-1] <= losses[0] + tol


def _undoing(model: Module, optimizer: Optimizer) -> Callable[[], None]:
    """A function that puts the model and the optimiser back as they are now."""
    weights, attributes = model.state_dict(), remembered(model)
    state = optimizer.snapshot() if isinstance(optimizer, Optimizer) else None

    def undo() -> None:
        model.load_state_dict(weights)
        vars(model).update(attributes)
        if state is not None:
            optimizer.restore(state)

    return undo


@contextmanager
def _on(failure: type[BaseException], undo: Callable[[], None]) -> Iterator[None]:
    try:
        yield
    except failure:
        undo()
        raise
