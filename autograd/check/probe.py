"""A subject reduced to one number, the sum of its outputs times a random upstream gradient."""

from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from autograd.check.slopes import Line
from autograd.check.subject import Subject, Variable
from autograd.graph import Array, Function

# For each variable that moves: which of its flattened entries, and by how much for a step of 1.
Move = dict[Variable, tuple[Any, Any]]


class Probe:
    # The witness sets these.
    derived: dict[Variable, Array] = {}  # the flattened gradients from f's graph
    shifts: dict[Variable, Array] = {}  # the part of them that tiny constants in f cause
    is_vouched = False  # whether a claim that agrees with them needs only a rough measurement
    # The rounding inside f, if that is far more than its last digit; and the share of a gradient
    # that other tiny constants in f may explain.
    hidden_noise = epsilon_share = 0.0

    def __init__(self, subject: Subject, seed: Any, rtol: float, progress: Any) -> None:
        self.subject, self.rtol, self.progress = subject, rtol, progress
        self.rng = rng = np.random.default_rng(seed)
        outputs = subject.arrays()
        self.base, self.shapes = _joined(outputs), [out.shape for out in outputs]
        self.finite = np.isfinite(self.base)  # a masked score of -inf has no slope to check

        # Never 1 and not all positive, so that a rule must really multiply by it.
        weights = rng.uniform(1.2, 2.0, self.base.size) * rng.choice([-1, 0.4], self.base.size)
        weights[:1] = -np.abs(weights[:1])
        self.weights = (weights if subject.takes_upstream else np.ones_like(weights)) * self.finite
        last_digits = _joined([np.abs(out.astype(float)) * _precision(out) for out in outputs])
        self.rounding = np.where(self.finite, np.abs(self.weights) * last_digits, 0)

    def of(self, other: Subject) -> "Probe":
        return Probe(other, self.rng, self.rtol, self.progress)

    def upstream(self, weights: Array | None = None) -> list[Array]:
        """The weights, in the shapes of the outputs."""
        ends = np.cumsum([np.prod(shape, dtype=int) for shape in self.shapes])
        parts = np.split(self.weights if weights is None else weights, ends[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, self.shapes)]

    def claims(self, weights: Array | None = None) -> dict[Variable, Any]:
        return dict(zip(self.subject.variables, self.subject.claims(self.upstream(weights))))

    @cached_property
    def claim_rounding(self) -> dict[Variable, Array]:
        """The rounding in each claimed gradient: how it changes when the inputs barely do."""
        factors = self.rng.uniform(1, 2, 8) if self.subject.takes_upstream else np.ones(8)
        samples = [(self.nearby(1e-12).claims(c * self.weights), c) for c in factors]
        return {v: np.ptp([np.float64(g[v]) / c for g, c in samples], 0) for v in self.claims()}

    def nearby(self, share: float) -> "Probe":
        """A probe where each entry has moved at random by up to a share of it (of 1, for a 0)."""
        values = {}
        for v in (v for v in self.subject.variables if not v.is_skipped):
            # Ties and symmetry may be meant, so equal entries stay equal, unless all are equal.
            distinct, which = np.unique(x := self.subject.value(v), return_inverse=True)
            t = self.rng.random(x.size)[which] if len(distinct) > 1 else self.rng.random(x.shape)
            values[v] = np.array(x * (1 - share * t) + share * t * (x == 0), order="C")
        return self.of(self.subject.at(values))

    def is_repeatable(self, times: int) -> bool:
        slack = 1e-14 * np.abs(self.base[self.finite]).max(initial=0)
        again = (_joined(self.subject.arrays()) for _ in range(times))
        is_same = partial(np.allclose, self.base, rtol=0, atol=slack, equal_nan=True)
        return all(out.shape == self.base.shape and is_same(out) for out in again)

    def difference_from(self, other: Function) -> str | None:
        """Where f's value is not that of another function."""
        ours, theirs = self.subject.arrays(), self.subject.arrays(other)
        if [a.shape for a in ours] != [b.shape for b in theirs]:
            return f"shapes {[a.shape for a in ours]} against {[b.shape for b in theirs]}"
        for a, b in zip(ours, theirs):
            slack = max(1e-6, 100 * _precision(a), 100 * _precision(b))
            slack *= np.abs(b[np.isfinite(b)]).max(initial=1e-7)
            for place in np.argwhere(~np.isclose(a, b, 0, slack, equal_nan=True)).tolist()[:1]:
                return f"{a[*place]:.9g} against {b[*place]:.9g} at {place}".removesuffix(" at []")
        return None

    def changes(self, move: Move, t: float) -> Array:
        """Each output's weighted change. Subtracting first makes untouched outputs exactly 0."""
        self.progress.update()
        values = {variable: self.subject.value(variable).copy() for variable in move}
        for variable, (where, amount) in move.items():
            values[variable].reshape(-1)[where] += t * amount
        with suppress(Exception):
            change = _joined(self.subject.at(values).arrays()) - self.base
            return np.where(self.finite, change * self.weights, 0)
        return np.full(self.base.shape, np.nan)  # f refuses this point, so it is outside the domain

    def line(self, move: Move, size: float) -> Line:
        return Line(lambda t: self.changes(move, t), size)

    def everywhere(self) -> Move:
        """A direction that moves every entry: of the Tensors in wrt, or else of all inputs."""
        moving = self.subject.variables[: len(self.subject.closed_over) or None]
        return {v: (slice(None), np.cos(np.arange(v.value.size))) for v in moving}

    def is_constant(self) -> bool:
        """Whether f gives the same result, however its inputs change."""
        changes = (self.changes(self.everywhere(), t).any() for t in (1e3, -1e3, np.nan))
        return bool(self.finite.any()) and not any(changes)

    def noise(self, outputs: Array | bool) -> float:
        """The rounding in the total of these outputs, or of all if none is given."""
        return float(np.hypot.reduce(self.rounding, where=outputs if np.any(outputs) else True))


def _joined(arrays: list[Array]) -> Array:
    return np.concatenate([array.ravel() for array in arrays], dtype=float)


def _precision(array: Array) -> float:
    return float(np.finfo(np.result_type(array, 1.0)).eps)
