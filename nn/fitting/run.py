"""All that a training run must remember between epochs, and the checkpoint that holds it."""

import functools
import hashlib
import json
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from autograd import Array, Tensor, gradients
from autograd.support.files import remove_partial_files
from nn.files.architecture import describe
from nn.files.checkpoint import Checkpoint, reported_as_damage, take_prefixed, with_prefix
from nn.fitting.data import Examples
from nn.fitting.steps import Loss, params_of, training
from nn.history import History
from nn.module import Layer, Module, find, tensors_by_key
from nn.optim import Optimizer

# Settings that are kept only as a digest, and how to say that they differ.
DIGESTED = {"model": "another model", "data": "other data", "schedule": "another schedule"}
START_AGAIN = "To start again, delete it or choose another file."


@dataclass
class Run:
    """The state of one call of `fit`."""

    model: Module
    optimizer: Optimizer
    loss: Loss
    sample: tuple[Array, Any]  # one batch, on which an edit of the model or the loss shows
    rng: np.random.Generator
    rows: Array  # the held-out rows, then those to train on
    lr: float  # before the schedule's factor
    ceiling: float  # a loss above it counts as divergence
    history: History = field(default_factory=History)
    best_weights: dict[str, Array] | None = None
    waits_for_callback: bool = False  # which has not yet let the run go past the last epoch
    path: Path | None = None
    settings: dict[str, str] = field(default_factory=dict)  # a checkpoint must have the same
    start: str = ""  # a digest of the weights that the run began with
    saved_at: float = 0.0

    def keep_if_best(self) -> None:
        """Copy the weights if the latest validation loss is the lowest so far."""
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

    def is_over(self, epochs: int, patience: int | None) -> bool:
        """Whether any of the reasons to stop holds."""
        done, best = len(self.history.loss), self.history.best_epoch
        has_waited = bool(patience and best and done - best >= patience)
        return done >= epochs or has_waited or self.history.converged or self.waits_for_callback

    def write_to(self, path: Path, parts: list[Examples], settings: dict[str, Any]) -> None:
        """Choose the checkpoint, and note what makes this run the one that it is."""
        model, optimizer, tensors = self.model, self.optimizer, tensors_by_key(self.model)
        kinds = [(key, t.shape, t.dtype, t.requires_grad) for key, t in tensors.items()]
        keys, groups = {t: key for key, t in tensors.items()}, getattr(optimizer, "_groups", {})
        own = {key: getattr(optimizer, key) for key in ("lr", *getattr(optimizer, "_settings", ()))}
        self.path, self.start = path, digest(*model.state_dict().values())
        remove_partial_files(path)
        self.settings = {
            "model": digest(describe(model), str(kinds)),
            "trained parameters": str([(keys.get(p), groups.get(p)) for p in params_of(optimizer)]),
            "data": digest_of_data(model, parts),
            "seed": name_of(_chosen_seed(self.rng)),
            **{key: name_of(x) for key, x in ({"optimizer": optimizer} | own | settings).items()},
        }

    def save(self, is_last: bool = False) -> None:
        """The history grows, so a long run of very quick epochs is saved after only some."""
        is_due = len(self.history.loss) % (len(self.history.loss) // 100 or 1) == 0
        if self.path and (is_last or is_due or time.monotonic() > self.saved_at + 1):
            self.checkpoint().write(self.path)
            self.saved_at = time.monotonic()

    def _generators(self) -> list[np.random.Generator]:
        return [self.rng, *find(self.model, np.random.Generator, every_path=True).values()]

    def _fingerprint(self) -> list[float]:
        """The loss on the sample, and two numbers from each gradient. It leaves no trace."""
        undo = undoing(self.model, self.optimizer, self.rng)
        with training(self.model, self.optimizer), np.errstate(all="ignore"):
            value = self.loss(self.model(self.sample[0]), self.sample[1])
            found = gradients(value, [p for p in self.model.parameters() if p.requires_grad])
        undo()
        grads = [np.ravel(0.0 if g is None else g) for g in found]
        return [value.item(), *(float(n) for g in grads for n in (abs(g).sum(), g.sum()))]

    def checkpoint(self) -> Checkpoint:
        """It is also an ordinary saved model, with the weights that `fit` would end with now."""
        saved = Checkpoint.of(self.model)
        progress = {
            "settings": self.settings,
            "history": vars(self.history),
            "start": self.start,
            "fingerprint": self._fingerprint(),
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

    def resume(self, path: Path, epochs: int) -> bool:
        """Go on from a checkpoint of this run. Return whether the model was a stranger to it."""
        saved = Checkpoint.read(path)
        if "run" not in saved.extras:
            raise ValueError(f"{path} is a saved model, not a run to resume. {START_AGAIN}")
        with reported_as_damage(path):
            progress = json.loads(str(saved.extras["run"]))
            theirs, self.history = dict(progress["settings"]), History(**progress["history"])
        for name, ours in self.settings.items():
            if theirs.get(name, ours) != ours:
                change = DIGESTED.get(name, f"{name}={theirs.get(name)}, not {ours}")
                raise ValueError(f"{path} is from a run with {change}. {START_AGAIN}")
        if (done := len(self.history.loss)) > epochs:
            raise ValueError(f"{path} has {done} epochs, more than {epochs}. {START_AGAIN}")

        self.optimizer.load_state_dict(take_prefixed(saved.extras, "optimizer/"))
        latest = take_prefixed(saved.extras, "latest/")
        given, self.start = self.start, progress.get("start", self.start)
        self.best_weights = saved.weights if latest else None
        classes = self.model.classes_  # the same as the saved ones, which may be only text
        replace(saved, weights=latest or saved.weights).put_into(self.model, path)
        self.model.classes_ = classes
        with reported_as_damage(path):
            for key, tensor in tensors_by_key(self.model).items():  # a callback may change these
                tensor.requires_grad = key not in saved.description["frozen"]
            for name, layer in find(self.model, Layer).items():
                arguments = saved.description["layers"][name]
                vars(layer).update({k: arguments[k] for k in ("p", "momentum") if k in arguments})
            for rng, state in zip(self._generators(), progress["random"], strict=True):
                rng.bit_generator.state = state
            self.lr, self.ceiling, self.waits_for_callback = progress["numbers"]
            self.rows = saved.extras["rows"]
        now = self._fingerprint()  # it tells nothing if it has random numbers from elsewhere
        if _differ(now, progress.get("fingerprint", now)) and not _differ(now, self._fingerprint()):
            raise ValueError(f"{path} is from a run with another loss or forward. {START_AGAIN}")
        return given not in (self.start, digest(*saved.weights.values()), digest(*latest.values()))


def undoing(model: Module, optimizer: Optimizer, rng: np.random.Generator) -> Callable[[], None]:
    """A function that puts the model, the optimiser and the random state back as they are now."""
    memories = optimizer.memories() if isinstance(optimizer, Optimizer) else {}
    tensors = [*find(model, Tensor).values(), *memories.values()]
    values = [(tensor, tensor.data.copy(), tensor.requires_grad) for tensor in tensors]
    attributes = [(vars(owner), dict(vars(owner))) for owner in [*model.modules(), optimizer]]
    generators = [rng, *find(model, np.random.Generator).values()]
    states = [(x.bit_generator, x.bit_generator.state) for x in generators]

    def undo() -> None:  # the objects stay the same, so that a compiled step stays valid
        for tensor, data, requires_grad in values:
            tensor.requires_grad = requires_grad
            if not np.array_equal(tensor.data, data):
                tensor.data = data
        for now, before in attributes:
            now.clear()
            now.update(before)
        for generator, state in states:
            generator.state = state

    return undo


def _differ(a: list[float], b: list[float]) -> bool:
    """By more than rounding, which may be different on another computer."""
    return len(a) != len(b) or not np.allclose(a, b, 1e-4, 1e-5 * max(a) + 1e-7, equal_nan=True)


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


def digest_of_data(model: Module, parts: list[Examples]) -> str:
    """A digest of the examples, and of what the model learned about their meaning."""
    arrays = [array for part in parts for array in (part.x, part.y, part.weights)]
    return digest(*arrays, model.classes_, model.columns_)


def name_of(value: Any) -> str:
    """A function or a setting as text that is the same in every process."""
    if isinstance(value, functools.partial):
        keywords = [f"{key}={name_of(x)}" for key, x in sorted(value.keywords.items())]
        return f"{name_of(value.func)}({', '.join([*map(name_of, value.args), *keywords])})"
    if isinstance(value, str | int | float | list | tuple | np.generic | np.ndarray | None):
        return str(np.asarray(value, object).tolist())
    return str(getattr(value, "__name__", type(value).__name__))
