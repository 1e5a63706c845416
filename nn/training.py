"""The training loop."""

import functools
import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from tqdm.auto import tqdm

from autograd import Array
from nn.augment import Augment
from nn.diagnosis import DivergenceError, diverged, scale_advice, warn_if_stuck
from nn.evaluation import chunks, evaluating, in_mode, is_correct, row_slices
from nn.examples import Examples, ignored_label, prepare, weighted
from nn.files import as_path, check_writable
from nn.history import History
from nn.inputs import check_count, is_yes_or_no
from nn.layers import Seed
from nn.losses import cross_entropy
from nn.module import Module, remembered
from nn.normalization import BatchNorm1d
from nn.optim import SGD, Optimizer
from nn.run import Run, digest
from nn.steps import Loss, compile_step, eager_step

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
    seed, rng = rng if isinstance(rng, Integral) else None, np.random.default_rng(rng)
    undo, lr = _undoing(model, optimizer), optimizer.lr

    with _on(BaseException, undo):  # what can be refused is refused here, before any training
        data, held_out = prepare(model, x, y, loss, validation, class_weight, sample_weight)
        count = 0 if held_out else _count_held_out(validation, len(data.x))
        objective = loss if data.weights is None else weighted(loss)
        backend = compile if isinstance(compile, str) else "numpy"
        make_step = functools.partial(compile_step, backend=backend) if compile else eager_step
        step = make_step(model, objective, optimizer)
        ceiling = BLOW_UP * max(abs(_untrained_loss(model, objective, data, held_out)), 1)
        rows = rng.permutation(len(data.x)) if count else np.arange(len(data.x))
        run = Run(model, optimizer, rng, rows, lr, ceiling)
        if path:
            run.write_to(
                path, [data, held_out], loss=loss, batch_size=batch_size, held_out=count, rng=seed,
                schedule=_sampled(factor, epochs), tol=tol, patience=patience, augment=augment,
            )  # fmt: skip
            if resume and path.exists():
                run.resume(path, epochs)
        held_out = data.subset(run.rows[:count]) if count else held_out

    training_rows = run.rows[count:]
    needs_pairs = batch_size != 1 and any(isinstance(m, BatchNorm1d) for m in model.modules())
    batches = row_slices(len(training_rows), batch_size or len(training_rows), needs_pairs)
    takes_all = len(batches) == 1 and not count and not augment  # so it needs no copy
    history, steps = run.history, epochs * len(batches)
    bar = tqdm(
        total=steps, initial=len(history.loss) * len(batches), unit="step", disable=not progress
    )

    def train_one_epoch() -> None:
        began, total, epoch = time.perf_counter(), 0.0, len(history.loss) + 1
        order = rng.permutation(training_rows) if len(batches) > 1 else training_rows
        for done, batch in enumerate(batches, start=(epoch - 1) * len(batches)):
            inputs, targets = data.batch(batch if takes_all else order[batch])
            optimizer.lr = run.lr * factor(done / steps)
            value = step(_augmented(inputs, augment, rng) if augment else inputs, targets)
            if not -math.inf < value <= run.ceiling:
                raise diverged(f"the loss reached {value:.3g}", done + 1, run, data)
            total += value * len(inputs)
            bar.update()
        if not all(np.isfinite(p.data).all() for p in model.parameters()):
            raise diverged("a weight is no longer finite", done + 1, run, data)
        history.loss.append(total / len(training_rows))
        history.lr.append(run.lr * factor((epoch - 1) / epochs))
        history.seconds.append(time.perf_counter() - began)

    with bar, _on(DivergenceError, undo), run.saved_if_interrupted(), ExitStack() as afterwards:
        afterwards.callback(setattr, optimizer, "lr", lr)
        if run.stopped_by_callback:  # in an earlier call, so ask again
            run.ask(callback)
        while len(history.loss) < epochs and not run.should_stop(patience):
            with in_mode(model, training=True), np.errstate(all="ignore"):
                train_one_epoch()
                status = f"epoch {len(history.loss)}, loss {history.loss[-1]:.4g}"
                if held_out:
                    status += _validate(model, objective, ignored_label(loss), held_out, history)
            bar.set_postfix_str(status, refresh=False)
            history.converged = tol is not None and _has_converged(history.loss, tol)
            if patience:
                run.keep_if_best()
            run.save()
            run.ask(callback)
    if run.best_weights is not None:
        model.load_state_dict(run.best_weights)
    warn_if_stuck(model, data, history, untrained=run.ceiling / BLOW_UP)
    return history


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
    if not set(model.parameters()) & set(getattr(optimizer, "params", model.parameters())):
        raise ValueError(
            "the optimiser holds none of this model's parameters: make a new one for it"
        )
    if must_save and not hasattr(optimizer, "state_dict"):
        raise TypeError("for a checkpoint, the optimiser needs state_dict and load_state_dict")
    return optimizer


def _count_held_out(share: Any, rows: int) -> int:
    if share is None:
        return 0
    count = round(float(share) * rows) if isinstance(share, Real) and 0 < float(share) < 1 else 0
    if not 0 < count < rows:
        raise ValueError(
            "validation must be a pair (x, y), or a share between 0 and 1 that leaves examples on "
            f"both sides, not {share!r}"
        )
    return count


def _sampled(factor: Schedule, epochs: int) -> str:
    """A schedule as text. Only a constant one is the same for a longer run."""
    factors = [f"{factor(done / 64):.6g}" for done in range(64)]
    if len(set(factors)) == 1:
        return f"constant {factors[0]}"
    return f"curve {digest(factors)[:6]} over {epochs} epochs"


def _augmented(x: Array, augment: Augment, rng: np.random.Generator) -> Array:
    changed = np.asarray(augment(x, rng))
    if changed.shape[:1] != x.shape[:1]:
        raise ValueError(
            f"augment(x, rng) must return the changed batch, with its {len(x)} rows, not "
            f"something of shape {changed.shape}"
        )
    return changed


def _untrained_loss(model: Module, loss: Loss, data: Examples, held_out: Examples | None) -> float:
    """Measuring it also finds any bad label."""
    with np.errstate(all="ignore"):
        value = _mean_loss(model, loss, data)
        if held_out:
            _mean_loss(model, loss, held_out)
    if not math.isfinite(value):
        advice = scale_advice(model, data) or " Check the weights."
        raise ValueError(f"the loss is {value} before any training.{advice}")
    return value


def _mean_loss(model: Module, loss: Loss, data: Examples) -> float:
    total = 0.0
    with evaluating(model):
        for x, target in map(data.batch, chunks(len(data.x))):
            value = loss(model(x), target)
            if np.size(value) != 1:
                raise ValueError(
                    f"the loss must be one number, not of shape {np.shape(value)}: take its mean"
                )
            total += float(value.item()) * len(x)
    return total / len(data.x)


def _validate(model: Module, loss: Loss, ignored: Any, data: Examples, history: History) -> str:
    history.validation_loss.append(_mean_loss(model, loss, data))
    if (share := _share_correct(model, data, ignored)) is None:
        return f", validation {history.validation_loss[-1]:.4g}"
    history.validation_accuracy.append(share)
    return f", validation {share:.2%}"


def _share_correct(model: Module, data: Examples, ignored: Any) -> float | None:
    """The accuracy, if there is one, over the labels that the loss counts."""
    if model.task_ != "multiclass" and not (model.task_ == "binary" and is_yes_or_no(data.y)):
        return None
    counts = (data.y >= 0) & (data.y < np.asarray(model.classes_).size) & (data.y != ignored)
    correct = is_correct(model, data.x, np.where(counts, data.y, 0))
    if counts.size == correct.size:
        correct = correct[counts.reshape(correct.shape)]
    return float(np.mean(correct)) if correct.size else None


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
