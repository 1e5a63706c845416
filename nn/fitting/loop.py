"""The training loop."""

import math
import os
import time
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from tqdm.auto import tqdm

from autograd import Array
from autograd.support.files import as_path, check_writable
from nn.augment import Augment
from nn.evaluation import chunks
from nn.fitting import diagnosis, older_runs
from nn.fitting.data import count_held_out, prepare, shuffled_rows, weighted, with_weights
from nn.fitting.run import START_AGAIN, Run, digest, undoing
from nn.fitting.steps import Loss, all_parameters, compile_step, eager_step, training
from nn.history import History
from nn.inputs import check_count
from nn.layers import Seed
from nn.losses import cross_entropy
from nn.module import Module
from nn.normalization import BatchNorm1d
from nn.optim import SGD, DivergenceError, Optimizer

Schedule: TypeAlias = Callable[[float], float]  # share of the run done -> factor on the lr

SCHEDULES: dict[str, Schedule] = {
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

    Args:
        model: any Module.
        x: an array, a list or a DataFrame, with a row for each example.
        y: labels of any kind, or numbers for a regression.
        loss: `loss(model(x), y)` gives one number. For a regression, pass `nn.mse_loss`.
        optimizer: by default SGD with lr 0.05 and momentum 0.9.
        epochs: passes over the data.
        batch_size: None for total gradient descent, 1 for one example at a time.
        validation: a pair (x, y), or the share of the rows of each class to hold out.
        schedule: "cosine", "linear", or a function from the share done to a factor on lr.
        tol: stop once five epochs in a row fail to lower the training loss by this much.
        patience: stop after this many epochs with no lower validation loss, and keep the best.
        class_weight: "balanced", a dict by label, or a list.
        sample_weight: a number for each row.
        augment: `augment(x, rng)` returns a changed batch to train on.
        callback: `callback(history)` runs after each epoch, and may return True to stop.
        checkpoint: a file that is written after each epoch. If it exists, the run goes on from it.
        resume: False starts again, and replaces the checkpoint.
        rng: a seed or a NumPy Generator, for the order of the rows and for `augment`.
        progress: whether to show a progress bar.
        compile: True for a step compiled to NumPy, "native" for one compiled to C.

    >>> model, x = nn.MLP([1, 2], rng=0), [[-2.0], [3.0]]
    >>> history = fit(model, x, ["cold", "warm"], progress=False)
    >>> nn.predict(model, x).tolist()
    ['cold', 'warm']
    """
    check_count("epochs", epochs)
    check_count("batch_size", 1 if batch_size is None else batch_size)
    if patience is not None and check_count("patience", patience) and validation is None:
        raise ValueError("patience watches the validation loss: add validation=0.1, or a pair")
    factor = schedule if callable(schedule) else SCHEDULES.get(schedule or "constant")
    if factor is None:
        raise ValueError(f'schedule must be "cosine", "linear" or a function, not {schedule!r}')
    for name, function in ("loss", loss), ("augment", augment), ("callback", callback):
        if not callable(function) and (function is not None or name == "loss"):
            raise TypeError(f"{name} must be a function, not {function!r}")
    optimizer = optimizer or SGD(model.parameters(), lr=0.05, momentum=0.9)
    if path := None if checkpoint is None else as_path(checkpoint):
        check_writable(path)
    rng = np.random.default_rng(rng)
    undo, is_stranger = undoing(model, optimizer, rng), False

    try:  # what can be refused is refused here, before any training
        parts = prepare(model, x, y, loss, validation)
        if path and resume and path.exists():
            parts = older_runs.as_saved(path, model, y, parts, class_weight, sample_weight)
        data, *given = parts = with_weights(model, parts, class_weight, sample_weight)
        count = 0 if given or validation is None else count_held_out(validation, len(data.x))
        objective = loss if data.weights is None else weighted(loss)
        ceiling = BLOW_UP * max(abs(diagnosis.untrained_loss(model, objective, parts)), 1)
        sample = data.batch(slice(0, None, len(data.x) // max(batch_size or len(data.x), 32) or 1))
        if backend := "numpy" if compile is True else compile:
            step: Callable[[Any, Any], float] = compile_step(model, objective, optimizer, backend)
        else:
            step = eager_step(model, objective, optimizer)
        diagnosis.check_graph(model, sample[0], loss, all_parameters(model, optimizer))
        rows = shuffled_rows(model, data.y, rng) if count else np.arange(len(data.x))
        run = Run(model, optimizer, objective, sample, rng, rows, lr := optimizer.lr, ceiling)
        if path:
            settings = {"loss": loss, "augment": augment, "tol": tol, "patience": patience}
            settings |= {"batch_size": batch_size, "held_out": count}
            run.write_to(path, parts, settings | _schedule_settings(factor, epochs))
            is_stranger = resume and path.exists() and run.resume(path, epochs)
        held_out = given or ([data.subset(run.rows[:count])] if count else [])
        if run.waits_for_callback:  # an earlier call was stopped by it, or while it ran
            run.ask(callback)
        if is_stranger and run.is_over(epochs, patience):
            raise ValueError(f"{path} is a finished run from other starting weights. {START_AGAIN}")
        start = run.checkpoint() if path else None
    except BaseException:
        undo()
        raise

    has_batch_norm = any(isinstance(layer, BatchNorm1d) for layer in model.modules())
    size = batch_size or len(data.x)
    batches = chunks(len(data.x) - count, size, avoid_single=has_batch_norm and size != 1)
    history, steps = run.history, epochs * len(batches)
    bar = tqdm(total=steps, initial=len(history.loss) * len(batches), disable=not progress)

    def train_one_epoch() -> None:
        began, total, first = time.perf_counter(), 0.0, len(history.loss) * len(batches)
        order = rng.permutation(run.rows[count:]) if len(batches) > 1 else run.rows[count:]
        needs_copy = len(batches) > 1 or count or augment
        for done, batch in enumerate(batches, start=first):
            x, target = data.batch(order[batch] if needs_copy else batch)
            optimizer.lr = run.lr * factor(done / steps)
            value = step(_augmented(x, augment, rng) if augment else x, target)
            if not -math.inf < value <= run.ceiling:
                raise diagnosis.diverged(f"loss {value:.3g}", done + 1, run.lr, model, data)
            total += value * len(x)
            bar.update()
        if not all(np.isfinite(p.data).all() for p in model.parameters()):
            raise diagnosis.diverged("a weight is not finite", done + 1, run.lr, model, data)
        history.loss.append(total / len(order))
        history.lr.append(run.lr * factor(first / steps))
        history.seconds.append(time.perf_counter() - began)

    try:
        while not run.is_over(epochs, patience):
            with training(model, optimizer), np.errstate(all="ignore"):
                train_one_epoch()
            for part in held_out:
                history.validation_loss.append(part.loss(model, objective))
                history.validation_accuracy += part.accuracy(model)
            scores = history.validation_accuracy or history.validation_loss
            shown = {"validation": scores[-1]} if scores else {}
            bar.set_postfix({"loss": history.loss[-1], **shown}, refresh=False)
            history.converged = tol is not None and _has_converged(history.loss, tol)
            if patience:
                run.keep_if_best()
            run.waits_for_callback = callback is not None
            run.save()
            run.ask(callback)
        run.save(is_last=True)
    except DivergenceError:
        undo()
        raise
    except KeyboardInterrupt:  # in the first epoch, save the start, since the model has left it
        if start and path and not path.exists():
            start.write(path)
        raise
    finally:
        bar.close()
        optimizer.lr = lr
        for p in all_parameters(model, optimizer):
            p.grad = None  # a gradient can give away the rows of its batch
    if run.best_weights is not None:
        model.load_state_dict(run.best_weights)
    diagnosis.warn_if_stuck(model, data, history, untrained=run.ceiling / BLOW_UP)
    return history


def _schedule_settings(factor: Schedule, epochs: int) -> dict[str, Any]:
    """What a resumed run must share. Only a constant schedule is the same for a longer run."""
    factors = [f"{factor(done / 64):.6g}" for done in range(64)]
    return {"schedule": digest(factors), "epochs": epochs if len(set(factors)) > 1 else None}


def _augmented(x: Array, augment: Augment, rng: np.random.Generator) -> Array:
    changed = np.asarray(augment(x, rng))
    if changed.shape[:1] != x.shape[:1]:
        raise ValueError(f"augment must return the changed batch, not shape {changed.shape}")
    return changed


def _has_converged(losses: list[float], tol: float) -> bool:
    before, recent = losses[:-STEADY_EPOCHS], losses[-STEADY_EPOCHS:]
    return bool(before) and min(recent) > min(before) - tol and losses[-1] <= losses[0] + tol
