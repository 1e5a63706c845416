"""A subject reduced to one number, the sum of its outputs times a random upstream gradient."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np

from autograd.arrays import Array
from autograd.check.slopes import Line
from autograd.check.subject import Subject, Variable

# For each variable that moves: which of its flattened entries, and by how much for a step of 1.
Move: TypeAlias = dict[Variable, tuple[Any, Any]]


class Probe:
    def __init__(self, subject: Subject, rng: np.random.Generator) -> None:
        self.subject = subject
        outputs = subject.arrays()
        self.shapes = [out.shape for out in outputs]
        self.base = _joined(outputs)
        self.finite = np.isfinite(self.base)  # a masked score of -inf has no slope to check

        # Never 1 and not all positive, so that a rule must really multiply by it.
        weights = rng.uniform(1.2, 2.0, self.base.size) * rng.choice([-1, 0.4], self.base.size)
        weights[:1] = -np.abs(weights[:1])
        self.weights = (weights if subject.takes_upstream else np.ones_like(weights)) * self.finite
        precision = [np.full(out.size, np.finfo(np.result_type(out, 1.0)).eps) for out in outputs]
        self.rounding = np.abs(self.weights * np.where(self.finite, self.base, 0)) * _joined(
            precision
        )

    def upstream(self, weights: Array | None = None) -> list[Array]:
        """The weights, in the shapes of the outputs."""
        ends = np.cumsum([math.prod(shape) for shape in self.shapes])
        parts = np.split(self.weights if weights is None else weights, ends[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, self.shapes)]

    def is_repeatable(self, times: int) -> bool:
        slack = 1e-14 * np.abs(self.base[self.finite]).max(initial=0)
        again = (_joined(self.subject.arrays()) for _ in range(times))
        return all(
            out.shape == self.base.shape and np.allclose(out, self.base, 0, slack, equal_nan=True)
            for out in again
        )

    def changes(self, move: Move, t: float) -> Array:
        """Each output's weighted change. Subtracting first makes untouched outputs exactly 0."""
        before = {v: v.value.reshape(-1)[where].copy() for v, (where, _) in move.items()}
        try:
            for variable, (where, amount) in move.items():
                variable.value.reshape(-1)[where] += t * amount
            change = _joined(self.subject.arrays()) - self.base
            return np.where(self.finite, change * self.weights, 0)
        except Exception:  # f refuses this point, so it is outside the domain
            return np.full(self.base.shape, np.nan)
        finally:
            for variable, (where, _) in move.items():
                variable.value.reshape(-1)[where] = before[variable]

    def line(self, move: Move, size: float, reach: float) -> Line:
        return Line(lambda t: self.changes(move, t), size, reach)

    def noise(self, outputs: Array | bool) -> float:
        """The rounding in the total of these outputs, or of all if none is given."""
        parts = self.rounding * outputs if np.any(outputs) else self.rounding
        largest = parts.max(initial=0)
        return float(largest * np.linalg.norm(parts / largest)) if largest else 0.0


def _joined(arrays: list[Array]) -> Array:
    return np.concatenate([array.ravel() for array in arrays], dtype=float)
