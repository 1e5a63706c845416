"""Compare one variable's claimed gradient with measured slopes, by entry or along directions."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from autograd.arrays import Array
from autograd.check.probe import Move, Probe
from autograd.check.slopes import Line, Slope, measure, slope_near
from autograd.check.subject import Variable

Status: TypeAlias = Literal["correct", "kink", "inconclusive", "wrong", "nondeterministic"]
SEVERITY: tuple[Status, ...] = ("correct", "kink", "inconclusive", "wrong", "nondeterministic")

MOST_ENTRIES = 5000  # in one input, to check it entry by entry
MOST_WORK = 10**8  # the same limit on its entries times those of all inputs
DIRECTIONS, SAMPLED_ENTRIES = 4, 24  # for a larger input
ENOUGH_FAULTS, MOST_FAULTS = 5, 100  # then entries get only the quick estimate; then none
SHARP = 1e-7  # a quick estimate this tight, relative to the slope, settles an entry
TINY = 1e-9  # a bound this small is enough for a gradient of 0
BLURRED = 0.02  # a bound above this share of the gradient's size settles nothing


class Comparison(NamedTuple):
    entry: int | None  # in the flattened variable; None for a direction
    claimed: float
    slope: Slope
    status: Status
    upstream: float | None  # if only one output moved, its upstream gradient

    @property
    def badness(self) -> tuple[int, bool, float]:
        """By verdict, then entries before directions, then by the size of the error or doubt."""
        size = (
            self.slope.bound if self.status == "inconclusive" else self.slope.distance(self.claimed)
        )
        size = size / abs(self.upstream or 1) if math.isfinite(self.claimed) else math.inf
        return SEVERITY.index(self.status), self.entry is not None, size


@dataclass
class Finding:
    """What was found for one variable."""

    variable: Variable
    claimed: Array | None
    method: str = "entry by entry"
    comparisons: list[Comparison] = field(default_factory=list)
    fault: str | None = None  # something wrong that needs no measuring

    @property
    def status(self) -> Status:
        return "wrong" if self.fault else self.worst.status if self.worst else "correct"

    @property
    def worst(self) -> Comparison | None:
        return max(self.comparisons, key=lambda c: c.badness, default=None)

    def measured(self) -> Array:
        """The finite differences in the variable's shape, with NaN where there is none."""
        values = np.full(self.variable.value.size, np.nan)
        for comparison in self.comparisons:
            slope = comparison.slope
            is_clear = slope.bound <= max(BLURRED * abs(slope.value), TINY) and not slope.is_kink
            if comparison.entry is not None and is_clear:
                values[comparison.entry] = slope.value
        return values.reshape(self.variable.value.shape)


class Examiner:
    """Checks one variable. It remembers the last step that worked, to try it first next time."""

    def __init__(
        self, probe: Probe, variable: Variable, claimed: Array, rng: np.random.Generator
    ) -> None:
        self.probe, self.variable, self.rng = probe, variable, rng
        self.x = variable.value.reshape(-1).copy()
        self.finding = Finding(variable, claimed)
        self.claimed = np.zeros(self.x.size)
        if claimed.shape == variable.value.shape or claimed.size == self.x.size == 1:
            self.claimed = claimed.astype(float).ravel()
        else:
            self.finding.fault = f"the gradient has shape {claimed.shape}"
        self.entries = np.flatnonzero(np.isfinite(self.x))
        nonzero = np.abs(self.x[self.entries][self.x[self.entries] != 0])
        self.typical = float(np.median(nonzero)) if nonzero.size else 1.0
        self.largest = float(np.abs(self.claimed[np.isfinite(self.claimed)]).max(initial=0))
        # A gradient that was computed in float32 has been rounded to it.
        is_rounded = claimed.dtype.kind == "f" and claimed.dtype.itemsize < 8
        dtype = claimed.dtype if is_rounded else np.float32 if probe.subject.uses_float32 else None
        self.claim_error = (
            8 * float(np.finfo(dtype).eps) * self.largest if dtype is not None else 0.0
        )
        self.last: Slope | None = None
        self.faults = 0

    def examine(self) -> Finding:
        total = sum(variable.value.size for variable in self.probe.subject.variables)
        entries = self.entries
        if self.x.size > MOST_ENTRIES or (
            self.x.size > SAMPLED_ENTRIES and self.x.size * total > MOST_WORK
        ):
            entries = self.narrow_down()
        for i in entries:
            if self.faults < MOST_FAULTS:
                self.finding.comparisons.append(self.compare_entry(int(i)))
        if np.isnan(np.delete(self.claimed, self.entries)).any():
            self.finding.fault = "the gradient is NaN at an infinite entry"
        return self.finding

    def compare_entry(self, i: int) -> Comparison:
        size = abs(self.x[i]) or min(self.typical, 1.0)
        line = self.probe.line({self.variable: (i, 1.0)}, float(size), max(float(size), 1.0))
        return self.compare(line, i, float(self.claimed[i]), self.largest)

    def compare(self, line: Line, entry: int | None, claimed: float, scale: float) -> Comparison:
        slope = self.quick_slope(line, claimed, scale)
        if slope is None:
            # An output may depend on the line and yet not move, if rounding hides the change.
            for t in (math.nan, 1e3 * line.reach, -1e3 * line.reach):
                line(t)
            slope = measure(line, self.probe.noise(line.moved), claimed)
            self.last = slope if slope.step and not slope.is_kink else self.last
        status = self.judge(line, slope, claimed, scale)
        self.faults += status == "wrong"
        moved = self.probe.weights[np.broadcast_to(line.moved, self.probe.weights.shape)]
        weights = moved if moved.size else self.probe.weights
        return Comparison(
            entry, claimed, slope, status, weights[0] if len(set(weights[:9])) == 1 else None
        )

    def quick_slope(self, line: Line, claimed: float, scale: float) -> Slope | None:
        """A slope from a few steps, if it leaves no doubt."""

        def settles(slope: Slope, enough: float, allows_kink: bool = False) -> bool:
            agrees = slope.allows(claimed) or self.faults >= ENOUGH_FAULTS
            return agrees and slope.bound <= enough and (allows_kink or not slope.is_kink)

        for fraction in (3e-4, 3e-6):  # the second slips under most nearby kinks
            step = fraction * max(line.size, min(self.typical, line.reach))
            line(step)
            slope = slope_near(line, step, 2 * self.probe.noise(line.moved))
            size = max(abs(slope.low), abs(slope.high), 0.1 * scale * slope.is_at_noise)
            enough = TINY / line.reach if slope.low == slope.high == claimed == 0 else SHARP * size
            if settles(slope, enough, allows_kink=fraction < 1e-5):
                return slope
        if self.last and self.last.is_at_noise and self.last.bound > SHARP * 0.1 * scale:
            slope = slope_near(line, self.last.step, self.last.noise)
            if settles(slope, min(3 * self.last.bound, BLURRED * abs(slope.value))):
                return slope
        return None

    def judge(self, line: Line, slope: Slope, claimed: float, scale: float) -> Status:
        if math.isnan(claimed):
            return "wrong"
        if not math.isfinite(slope.bound):
            return "inconclusive"
        size = max(abs(slope.low), abs(slope.high))
        if math.isinf(claimed):
            return "wrong" if slope.bound <= BLURRED * size else "inconclusive"
        distance = slope.distance(claimed) - self.claim_error
        # Less than this was seen only by steps beyond the natural reach, which can miss a wiggle.
        if distance > slope.bound + 8 * slope.noise / line.reach:
            return "wrong"
        is_resolved = distance <= slope.bound <= BLURRED * max(size, scale)
        if is_resolved or is_negligible(line, slope, claimed):
            return "kink" if slope.is_kink else "correct"
        return "inconclusive"

    def narrow_down(self) -> Array:
        """Check along random directions. Returns the entries that deserve a closer look."""
        self.finding.method = f"{DIRECTIONS} random directions and {SAMPLED_ENTRIES} entries"
        entries = self.rng.choice(
            self.entries, min(SAMPLED_ENTRIES, len(self.entries)), replace=False
        )
        for k in range(DIRECTIONS * np.isfinite(self.claimed).all()):
            # Steps in proportion to each entry respect its domain, and leave kinks at 0 alone.
            lengths = np.abs(self.x) if k % 2 else np.full(self.x.size, self.typical)
            direction = np.where(np.isfinite(self.x), lengths, 0) * self.rng.uniform(
                0.5, 1, self.x.size
            )
            direction *= self.rng.choice([-1, 1], self.x.size)
            terms = self.claimed * direction
            line = self.direction_line(direction)
            found = self.compare(line, None, float(terms.sum()), float(np.linalg.norm(terms)))
            if found.status == "wrong":
                suspect = self.compare_entry(self.bisect(direction, found.slope))
                self.finding.method = "random directions, narrowed down to an entry"
                self.finding.comparisons.append(suspect)
                entries = entries[entries != suspect.entry]
                if not suspect.slope.is_kink or suspect.status == "wrong":
                    self.finding.comparisons.append(found)
                    break
            elif found.status != "inconclusive" or k % 2:
                self.finding.comparisons.append(found)
        self.last = None
        return np.union1d(entries, np.flatnonzero(~np.isfinite(self.claimed))[:1])

    def direction_line(self, direction: Array) -> Line:
        return self.probe.line(
            {self.variable: (slice(None), direction)}, 1.0, max(1.0, 1 / self.typical)
        )

    def bisect(self, direction: Array, whole: Slope) -> int:
        """The entry that is left after keeping, again and again, the half with the larger error."""

        def error(entries: Array) -> float:
            part = np.zeros_like(direction)
            part[entries] = direction[entries]
            slope = slope_near(self.direction_line(part), whole.step, whole.noise)
            return slope.distance(float(self.claimed @ part)) - slope.bound

        entries = np.flatnonzero(direction)
        while len(entries) > 1:
            entries = max(np.array_split(entries, 2), key=error)
        return int(entries[0])


def is_negligible(line: Line, slope: Slope, claimed: float) -> bool:
    """Whether a slope lost in rounding is as good as 0: in a flat tail, or of an unused input."""

    def largest_secant(*multiples: float) -> float:
        steps = [side * multiple * line.reach for multiple in multiples for side in (-1, 1)]
        return max((abs(line(t) / t) for t in steps if abs(line(t)) > 8 * slope.noise), default=0)

    is_tiny = slope.bound * line.reach < TINY
    if slope.bound <= 1e-4 * largest_secant(*((1, 2, 30, 1000) if is_tiny else (1, 2))):
        return True
    if claimed == 0:
        return is_tiny or line(math.nan) == 0  # not even NaN gets through an unused input
    return is_tiny and not largest_secant(1e3, 1e9, 1e30)


def check_ties(probe: Probe, findings: list[Finding]) -> None:
    """Tied entries that move together stay tied, so their shares must add up to the whole."""
    groups: defaultdict[float, list[tuple[Finding, Comparison]]] = defaultdict(list)
    for finding in findings:
        for comparison in finding.comparisons:
            if comparison.status == "kink" and comparison.entry is not None:
                groups[float(finding.variable.value.flat[comparison.entry])].append(
                    (finding, comparison)
                )
    for value, tied in list(groups.items())[:20]:
        if len(tied) < 2 or value == 0:  # separate kinks at 0 are not a tie
            continue
        move: Move = {f.variable: ([c.entry for g, c in tied if g is f], 1.0) for f, _ in tied}
        claimed = sum(comparison.claimed for _, comparison in tied)
        line = probe.line(move, abs(value), max(abs(value), 1.0))
        slope = measure(line, probe.noise(True), claimed)
        if not slope.is_kink and slope.distance(claimed) > slope.bound + sum(
            c.slope.bound for _, c in tied
        ):
            tied[0][0].fault = (
                f"the shares of the {len(tied)} entries tied at {value:g} add up to "
                f"{claimed / slope.value if slope.value else math.inf:.3g} times the whole"
            )
