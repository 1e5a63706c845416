"""All that a training run must remember between epochs, and the checkpoint that holds it."""

import dataclasses
import functools
import hashlib
import json
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from autograd import Array, Tensor
from autograd.support.files import remove_partial_files
from nn.files.architecture import describe
from nn.files.checkpoint import Checkpoint, reported_as_damage, take_prefixed, with_prefix
from nn.fitting.batches import Examples
from nn.history import History
from nn.module import Module, find
from nn.optim import Optimizer

# Settings that are kept only as a digest, and how to say that they differ.
DIGESTED = {"model": "another model", "data": "other data", "schedule": "another schedule"}


@dataclass
class Run:
    model: Module
    optimizer: Optimizer
    rng: np.random.Generator
    rows: Array  # the held-out rows, then those to train on
    lr: float  # before the schedule's factor
    ceiling: float  # a loss above it counts as divergence
    history: History = field(default_factory=History)
    best_weights: dict[str, Array] | None = None
    waits_for_callback: bool = False  # which has not yet let the run go past the last epoch
    path: Path | None = None
    settings: dict[str, str] = field(default_factory=dict)  # a checkpoint must have the same

    def keep_if_best(self) -> None:
        losses, best = self.history.validation_loss, self.history.best_epoch
        if best is None or losses[-1] < losses[best - 1] or math.isnan(losses[best - 1]):
            self.history.best_epoch, self.best_weights = len(losses), self.model.state_dict()

    def ask(self, callback: Callable[[History], Any] | None) -> None:
        """Run the user's callback, which may change the learning rate or stop the run."""
        self.waits_for_callback = False
        if callback is not None:
            self.optimizer.lr = self.lr
            answer = callback(self.history)
            self.lr = self.optimizer.lr
            self.waits_for_callback = answer is True or answer is np.True_
            self.save()

    def should_stop(self, patience: int | None) -> bool:
        best = self.history.best_epoch
        has_waited = bool(patience and best and len(self.history.loss) - best >= patience)
        return has_waited or self.history.converged or self.waits_for_callback

    def write_to(self, path: Path, data: list[Examples | None], **settings: Any) -> None:
        """Choose the checkpoint, and note what makes this run the one that it is."""
        model, optimizer = self.model, self.optimizer
        tensors = [(k, t.shape, t.dtype, t.requires_grad) for k, t in find(model, Tensor).items()]
        arrays = [array for part in data if part for array in (part.x, part.y, part.weights)]
        own = {key: getattr(optimizer, key) for key in ("lr", *getattr(optimizer, "_settings", ()))}
        self.path = path
        remove_partial_files(path)
        self.settings = {
            "model": digest(describe(model), str(tensors)),
            "data": digest(*arrays, model.classes_, model.columns_),
            "seed": name_of(_chosen_seed(self.rng)),
            **{key: name_of(x) for key, x in ({"optimizer": optimizer} | own | settings).items()},
        }

    def save(self) -> None:
        if self.path:
            self._checkpoint().write(self.path)

    @contextmanager
    def saved_if_interrupted(self) -> Iterator[None]:
        """Ctrl-C in the first epoch saves the start, since the model in memory has left it."""
        start = self._checkpoint() if self.path and not self.path.exists() else None
        try:
            yield
        except KeyboardInterrupt:
            if start and self.path and not self.path.exists():
                start.write(self.path)
            raise

    def _generators(self) -> list[np.random.Generator]:
        return [self.rng, *find(self.model, np.random.Generator).values()]

    def _checkpoint(self) -> Checkpoint:
        """It is also an ordinary saved model, with the weights that `fit` would end with now."""
        saved = Checkpoint.of(self.model)
        progress = {
            "settings": self.settings,
            "history": dataclasses.asdict(self.history),
            "numbers": [self.lr, self.ceiling, self.waits_for_callback],
            "random": [rng.bit_generator.state for rng in self._generators()],
        }
        text = json.dumps(progress, default=lambda array: array.tolist())
        saved.extras |= {"run": np.array(text), "rows": self.rows}
        saved.extras |= with_prefix(self.optimizer.state_dict(), "optimizer/")
        if self.best_weights is not None:
            saved.extras |= with_prefix(saved.weights, "latest/")
            saved.weights = self.best_weights
        return saved

    def resume(self, path: Path, epochs: int) -> None:
        """Go on from a checkpoint, unless it is from another run."""
        saved = Checkpoint.read(path)
        advice = "To start again, delete it or choose another file."
        if "run" not in saved.extras:
            raise ValueError(f"{path} is a saved model, not a run that can be resumed. {advice}")
        with reported_as_damage(path):
            progress = json.loads(str(saved.extras["run"]))
            theirs, history = dict(progress["settings"]), History(**progress["history"])
            numbers, states, rows = progress["numbers"], progress["random"], saved.extras["rows"]
        for name, ours in self.settings.items():
            if theirs.get(name) != ours:
                change = DIGESTED.get(name, f"{name}={theirs.get(name)}, not {ours}")
                raise ValueError(f"{path} is from a run with {change}. {advice}")
        if len(history.loss) > epochs:
            raise ValueError(f"{path} has {len(history.loss)} epochs, more than {epochs}. {advice}")
        latest = take_prefixed(saved.extras, "latest/")
        with reported_as_damage(path):
            self.optimizer.load_state_dict(take_prefixed(saved.extras, "optimizer/"))
            self.model.load_state_dict(latest or saved.weights)
            for rng, state in zip(self._generators(), states, strict=True):
                rng.bit_generator.state = state
            self.lr, self.ceiling, self.waits_for_callback = numbers
        self.rows, self.history = rows, history
        self.best_weights = saved.weights if latest else None


def _chosen_seed(rng: np.random.Generator) -> int | None:
    """None if NumPy chose the seed itself. Its own have 128 bits."""
    seed = getattr(rng.bit_generator.seed_seq, "entropy", None)
    return int(seed) if isinstance(seed, int | np.integer) and seed < 2**64 else None


def digest(*parts: Any) -> str:
    """A short text that changes if any of these arrays or plain values does."""
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray) and part.dtype.kind in "fiub":
            total.update(f"{part.dtype}{part.shape}".encode())
            total.update(np.ascontiguousarray(part).data)
        else:
            total.update(str(np.asarray(part, object).tolist()).encode())
    return total.hexdigest()


def name_of(value: Any) -> str:
    """A function or a setting as text that is the same in every process."""
    if isinstance(value, functools.partial):
        keywords = [f"{key}={name_of(x)}" for key, x in sorted(value.keywords.items())]
        return f"{name_of(value.func)}({', '.join([*map(name_of, value.args), *keywords])})"
    if value is None or isinstance(
        value, str | int | float | list | tuple | np.generic | np.ndarray
    ):
        return str(np.asarray(value, object).tolist())
    return str(getattr(value, "__name__", type(value).__name__))
