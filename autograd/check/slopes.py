"""Measure the slope of a function of one number, with a bound on the error.

A small step loses to rounding and a large one to curvature. So we climb a ladder of steps from
the smallest, where the slope is surely the local one, and keep the tightest estimate that agrees
with those below it.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from autograd.graph import Array

CENTRAL, LEFT, RIGHT = 0, -1, 1
# The powers of the step in a difference quotient's error, which extrapolation removes in turn.
ERROR_POWERS = {CENTRAL: (2, 4, 6), LEFT: (1, 2, 3, 4), RIGHT: (1, 2, 3, 4)}


class Slope(NamedTuple):
    """The derivative lies within `bound` of [low, high]. They differ only at a kink."""

    low: float
    high: float
    bound: float
    step: float  # the largest step behind the value
    noise: float
    is_kink: bool = False
    stopped: float = 0.0  # the step at which the climb ended

    @property
    def value(self) -> float:
        return (self.low + self.high) / 2

    @property
    def is_at_noise(self) -> bool:
        """Whether rounding, not curvature, set the bound."""
        return self.bound * self.step < 50 * self.noise

    def distance(self, claimed: float) -> float:
        return max(self.low - claimed, claimed - self.high, 0.0)

    def allows(self, claimed: float) -> bool:
        return self.distance(claimed) <= self.bound


class Line:
    """A function along one direction.

    `changes(t)` gives each output's weighted change after a step t. `size` is how large the moved
    inputs are in units of t, and `reach` is how far it is natural to move them.
    """

    def __init__(self, changes: Callable[[float], Array], size: float) -> None:
        self.changes, self.size, self.reach = changes, size, max(size, 1.0)
        self._totals = {0.0: 0.0}
        self.moved: Array | bool = False  # which outputs have been seen to change

    def __call__(self, t: float) -> float:
        if t not in self._totals:
            changes = self.changes(t)
            self.moved = self.moved | (changes != 0)
            self._totals[t] = float(changes.sum())
        return self._totals[t]


def climb(line: Line, side: int, steps: list[float], noise: float) -> Slope:
    """The best Richardson extrapolation of one kind of quotient, over steps that double."""
    best = Slope(math.nan, math.nan, math.inf, 0.0, noise)
    rows: list[list[float]] = [[], []]  # rows[k][m] extrapolates rung k and the m rungs below it
    h, low, high = 0.0, -math.inf, math.inf  # what all the accepted estimates allow
    for h in steps:
        row = [line(side * h) / (side * h) if side else (line(h) - line(-h)) / (2 * h)]
        if not math.isfinite(row[0]):
            break
        finer, middle = rows[-2:]
        for m, power in enumerate(ERROR_POWERS[side][: len(middle)]):
            row.append(middle[m] + (middle[m] - row[m]) / (2**power - 1))
        rows.append(row)

        bound, value = math.inf, math.nan
        for m, (below, guess, above) in enumerate(zip(finer, middle, row)):
            rounding = (noise + math.ulp(1.0) * abs(guess) * (line.size + h)) / (h / 2 ** (m + 1))
            disagreement = max(abs(guess - below), abs(guess - above))
            error = 2 * disagreement + (4 if side else 1.5) * rounding
            bound, value = min((bound, value), (error, guess))
        if value + bound < low or value - bound > high or bound > 100 * best.bound:
            break
        if bound <= best.bound and bound < math.inf:
            best = Slope(value, value, bound, h / 2, noise)
            low, high = max(low, value - bound), min(high, value + bound)
    return best._replace(stopped=h)


def slope_over(line: Line, steps: list[float], noise: float) -> tuple[Slope, list[Slope]]:
    """The slope from central and one-sided quotients, and the two one-sided estimates."""
    central, left, right = (climb(line, side, steps, noise) for side in (CENTRAL, LEFT, RIGHT))
    if left.step and right.step and left.distance(right.value) > left.bound + right.bound:
        step = min(left.step, right.step)
        low, high = sorted((left.value, right.value))
        # Kinks in several outputs may cancel in the total. Each output has a range of its own.
        bends = (line.changes(step) + line.changes(-step)) / step
        slack = float(np.abs(bends).sum() - abs(bends.sum())) / 2
        bound = max(left.bound, right.bound)
        return Slope(low - slack, high + slack, bound, step, noise, is_kink=True), [left, right]
    best = min(left, right, key=lambda estimate: estimate.bound)
    best = central if central.bound <= 1000 * best.bound else best
    # At the edge of the domain, or at a jump, only one side has a slope.
    expected = 1e4 * (noise + (abs(best.value) + best.bound) * steps[0])
    is_edge = not all(abs(line(t)) <= expected for t in (steps[0], -steps[0]))
    return best._replace(is_kink=is_edge and best is not central), [left, right]


def slope_near(line: Line, step: float, noise: float, rungs: int = 4) -> Slope:
    """A quick estimate from a short ladder, which ends at twice the given step."""
    return slope_over(line, [step * 2.0**k for k in range(2 - rungs, 2)], noise)[0]


def measure(line: Line, noise: float, claimed: float) -> Slope:
    """The slope from the whole ladder, with the noise raised to what the function really has."""
    steps = [max(line.size * 2.0**-50 * 0.618, 1e-320)]  # not a power of 2, which hides rounding
    while steps[-1] < 4 * line.reach:
        steps.append(2 * steps[-1])
    for _ in range(8):
        slope, sides = slope_over(line, steps, noise)
        if not slope.step:
            break
        smooth = [side * min(slope.step, e.step) for side, e in zip((LEFT, RIGHT), sides)]
        # Rounding inside f, as to float32, makes a fine staircase. Its flat treads are not the
        # slope, but the wide ones of functions like floor and remainder are.
        is_doubted = slope.allows(0) and not slope.allows(claimed)
        widths = {2 * e.stopped for e in sides if is_doubted or e.stopped <= 1e-3 * line.reach}
        jumps = [max((jump(line, side * w) for w in widths), default=0) for side in (LEFT, RIGHT)]
        # A jump on one side alone is a feature of f.
        found = max(*(scatter(line, width / 32) for width in smooth), min(jumps))
        if not found > 1.5 * noise:
            break
        noise = found
    return slope._replace(noise=noise)


def scatter(line: Line, width: float) -> float:
    """How far the function strays from a quartic between 0 and width."""
    places = np.sqrt([2, 3, 5, 7, 11, 13, 19, 23, 29, 31, 47, 62]) % 1
    values = np.array([line(width * t) for t in places])
    basis = np.vander(places, 5)
    residual = values - basis @ (np.linalg.pinv(basis) @ values)
    return 4 * float(np.abs(residual).max()) if np.isfinite(residual).all() else 0.0


def jump(line: Line, width: float) -> float:
    """The height of a jump between 0 and width, or 0. Only a jump survives zooming in."""

    def bend(start: float, length: float) -> float:
        a, b, c = (line(width * (start + length * k / 2)) for k in range(3))
        return abs(a - 2 * b + c) if math.isfinite(a + b + c) else 0.0

    start, length, heights = 0.0, 1.0, []
    for _ in range(16):
        length /= 2
        start = max((start, start + length / 2, start + length), key=lambda s: bend(s, length))
        heights.append(bend(start, length))
    return heights[-1] if heights[-1] > 0.3 * max(heights[-6:]) else 0.0
