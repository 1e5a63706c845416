"""Compare one variable's claimed gradient with measured slopes, by entry or along directions."""

import math
from collections import defaultdict, deque
from dataclasses import replace
from typing import Literal

import numpy as np

from autograd.check.probe import Move, Probe
from autograd.check.report import Comparison, Finding, Status, severity
from autograd.check.slopes import Line, Slope, measure, slope_near
from autograd.check.subject import Variable
from autograd.graph import Array

FEW = 24  # an input with no more entries is checked entry by entry
MOST_ENTRIES, MOST_WORK = 5000, 10**8  # in an input, and that times the entries of all inputs
MOST_GROUPS = 16  # that are split in an input past those limits
SHARP = 1e-7  # a bound this tight, relative to the slope, settles an entry
TINY = 1e-9  # a bound this small is enough for a gradient of 0
BLURRED = 0.02  # a bound above this share of the gradient's size settles nothing
FAINT = 1e-6  # a slope that changes f by less than this share may hide behind a kink
# A quick estimate may reject the claim; it may only accept it; or it is not tried.
Effort = Literal["hasty", "careful", "thorough"]


class Examiner:
    """Checks one variable. It remembers the last step that worked, to try it first next time."""

    def __init__(self, probe: Probe, variable: Variable, claimed: Array) -> None:
        self.probe, self.variable, self.x = probe, variable, probe.subject.value(variable).ravel()
        self.finding = Finding(variable, "correct", "entry by entry", claimed=claimed)
        # A wrong shape is reported by `examine`.
        self.claimed = np.resize(claimed, self.x.size).astype(float) + probe.shifts.get(variable, 0)
        self.derived = probe.derived.get(variable, np.full(self.x.size, np.nan))
        self.is_vouched = np.isclose(self.claimed, self.derived, 1e-10, 0) & probe.is_vouched
        self.entries = np.flatnonzero(np.isfinite(self.x))
        nonzero = np.abs(self.x[np.isfinite(self.x) & (self.x != 0)])
        self.typical = min(float(np.median(nonzero)), 1.0) if nonzero.size else 1.0
        self.sizes = np.where(self.x == 0, self.typical, np.abs(self.x))
        self.largest = float(np.abs(self.claimed[np.isfinite(self.claimed)]).max(initial=0))
        # A gradient that was computed in float32 has been rounded to it.
        dtype = np.float32 if probe.subject.uses_float32 else np.result_type(claimed, 1.0)
        self.claim_error = 0.0 if dtype == np.float64 else 8 * float(np.finfo(dtype).eps)
        # A gradient that is exact in most entries has not left out a tiny constant.
        exact = np.abs(self.claimed / self.derived - 1)[self.claimed != 0] < 1e-13
        self.rtol = max(probe.rtol, probe.epsilon_share if 2 * exact.sum() <= exact.size else 0)
        self.last: dict[bool, Slope] = {}  # from the last ladder, for an entry and for a group
        # After the first fault, a quick estimate is enough to show another.
        self.is_wrong, self.splits_left = False, 0

    def examine(self, is_brief: bool = False) -> Finding:
        """The verdict. A brief examination splits a group of entries only if it is wrong."""
        self.probe.progress.set_description_str(f"gradcheck, {self.variable.name}", refresh=False)
        finding, is_small = self.finding, len(self.entries) <= FEW and not is_brief
        work = self.x.size * sum(variable.value.size for variable in self.probe.subject.variables)
        is_affordable = self.x.size <= MOST_ENTRIES and work <= MOST_WORK
        self.splits_left = 0 if is_brief else self.x.size if is_affordable else MOST_GROUPS
        shape = np.array(finding.claimed).shape
        if shape != self.variable.value.shape and not math.prod(shape) == self.x.size == 1:
            return replace(finding, status="wrong", detail=f"the gradient has shape {shape}")
        if np.isnan(np.delete(self.claimed, self.entries)).any():
            return replace(finding, status="wrong", detail="NaN at an infinite entry")
        (self.compare_each if is_small else self.search)(self.entries)
        statuses = [comparison.status for comparison in finding.comparisons]
        finding.status = max(statuses, key=severity, default="correct")
        if not is_small:
            narrowed = ", narrowed down to an entry" if self.is_wrong else ""
            finding.detail = f"random directions{narrowed}"
        elif finding.status != "correct":
            finding.detail += f": {statuses.count(finding.status)} of {len(statuses)} tried"
        return finding

    def search(self, entries: Array) -> None:
        """Check whole groups of entries at once. Split a group only if that can show more."""
        found = self.finding.comparisons
        # Weak entries go together, as strong ones would hide them. So do zeros: kinks are there.
        entries = entries[np.lexsort((self.sizes[entries], np.abs(self.claimed[entries])))]
        kinds = 2 * (self.x[entries] == 0) + (self.claimed[entries] == 0)
        groups = deque(entries[kinds == kind] for kind in np.unique(kinds))
        while groups and not self.is_wrong and sum(c.status == "inconclusive" for c in found) < FEW:
            group = groups.popleft()
            if len(group) <= 2 or not np.isfinite(self.claimed[group[-1]]):
                self.compare_each(group[-2:])
                groups.extend([group[:-2]] if len(group) > 2 else [])
                continue
            may_follow = self.splits_left > -8 * MOST_GROUPS
            whole, is_settled = self.compare_group(group, "hasty" if may_follow else "careful")
            self.splits_left -= not is_settled
            if whole.status == "wrong" and may_follow:  # follow a fault before anything else
                groups.extendleft(np.array_split(group[1:], 2))
            elif is_settled or self.splits_left < 0:
                found.append(whole)
            else:
                groups.extend(np.array_split(group[1:], 2))
        # The first fault may be the smallest. Two more entries show how large the error is.
        self.compare_each(entries[[len(entries) // 2, -1]] if self.is_wrong else set())

    def compare_group(self, group: Array, effort: Effort) -> tuple[Comparison, bool]:
        """Also says if the group is settled. Unless that is plain, its first entry goes alone."""
        # Each entry moves about as far as it would alone, but a tiny one must not cross 0.
        steps, rng = np.maximum(self.sizes[group], self.typical), self.probe.rng
        lengths = np.minimum(steps, 300 * self.sizes[group]) * rng.uniform(0.7, 1, len(group))
        lengths /= lengths.max()
        direction = lengths * rng.choice([-1, 1], len(group))
        whole = self.compare(group, direction, effort)
        if whole.status == "correct" and self.is_vouched[group].all():
            return whole, True
        enough = SHARP * np.abs(self.claimed[group])
        if whole.status != "correct" or (whole.slope.bound > enough * lengths).any():
            self.compare_each(group[:1])
            alone = self.finding.comparisons[-1].slope
            if whole.status == "correct" and alone.step > 30 * whole.slope.step:
                whole = self.compare(group, direction, "thorough")
            limit = max(SHARP * self.largest, TINY * whole.slope.allows(0))
            enough = np.minimum(100 * alone.bound * steps[0] / steps, limit)
        return whole, whole.status == "correct" and (whole.slope.bound <= enough * lengths).all()

    def compare_each(self, entries: Array | set[int]) -> None:
        """Measure the slope of each entry alone."""
        for i in entries:
            effort: Effort = "hasty" if self.is_wrong else "careful"
            self.finding.comparisons.append(self.compare(np.array([i]), np.ones(1), effort))
            self.is_wrong |= self.finding.comparisons[-1].status == "wrong"

    def compare(self, group: Array, direction: Array, effort: Effort) -> Comparison:
        """Measure the slope along one direction, and judge the claim by it."""
        line = self.probe.line({self.variable: (group, direction)}, float(self.sizes[group].max()))
        claimed, derived = (float(g[group] @ direction) for g in (self.claimed, self.derived))
        slope = self.quick_slope(line, group, claimed, effort) if effort != "thorough" else None
        slope = slope or self.slow_slope(line, claimed, len(group) > 1)
        # Where f loses digits, short steps stay on one tread of a staircase and miss a term.
        if self.probe.hidden_noise > 10 * slope.noise and not slope.allows(derived):
            slope = measure(line, self.probe.hidden_noise, claimed)
        # Errors add up along a direction. While groups can be split, let no entry hide in that.
        root = math.sqrt(len(group))
        share = self.claim_error * root + self.rtol * (root if self.splits_left <= 0 else 1)
        status = self.judge(line, slope, claimed, share * self.largest)
        is_excused = status == "correct" or self.is_faint(line, group, slope, claimed)
        status = "correct" if is_excused or self.is_zero(group, line, slope) else status
        weights = set(self.probe.weights[np.flatnonzero(line.moved)[:9]]) or set(self.probe.weights)
        upstream = weights.pop() if len(weights) == 1 else None
        return Comparison(None if len(group) > 1 else group[0], claimed, slope, status, upstream)

    def is_faint(self, line: Line, group: Array, slope: Slope, claimed: float) -> bool:
        """Whether the graph confirms the claim, and so does the slope but for a faint part."""
        faint = FAINT * min(np.abs(self.probe.base).max(initial=0), 1) / line.reach
        is_close = max(abs(slope.low - claimed), abs(slope.high - claimed)) < slope.bound + faint
        return bool(is_close and slope.bound < 1e3 * faint and self.is_vouched[group].all())

    def quick_slope(self, line: Line, group: Array, claimed: float, effort: Effort) -> Slope | None:
        """A slope from a few steps, if it leaves no doubt. In haste, it may reject the claim."""
        coarse = None
        # The second step slips under most nearby kinks. With a round ratio between the two, both
        # could see the same false slope on a staircase of rounding.
        for fraction in (3e-4, math.pi * 1e-6):
            line(step := fraction * max(line.size, self.typical))  # to see which outputs move
            slope = slope_near(line, step, 2 * self.probe.noise(line.moved))
            size = max(abs(slope.low), abs(slope.high), 0.1 * self.largest * slope.is_at_noise)
            enough = TINY / line.reach if slope.low == slope.high == claimed == 0 else SHARP * size
            is_sharp = slope.bound <= enough and (fraction < 1e-5 or not slope.is_kink)
            agrees = not coarse and (effort == "hasty" or slope.allows(claimed))
            if (is_sharp and agrees) or self.is_faint(line, group, slope, claimed):
                return slope
            if slope.is_at_noise and (coarse or slope.bound > enough):
                # A smaller step has only more rounding. Two steps that agree may reject a claim
                # that is far off: there is no room for a hidden term.
                is_far = slope.distance(claimed) * step > 1e5 * self.probe.noise(True)
                return coarse if coarse and is_far and slope.allows(coarse.value) else None
            coarse = slope if is_sharp and slope.value else None
        return None

    def slow_slope(self, line: Line, claimed: float, is_group: bool) -> Slope:
        """Try the steps that were best last time. If they leave a doubt, climb the whole ladder."""
        if (last := self.last.get(is_group)) and last.is_at_noise and not last.is_kink:
            slope = slope_near(line, 2 * last.step, last.noise, rungs=8)
            is_sharp = slope.bound <= min(3 * last.bound, BLURRED * abs(slope.value))
            agrees = self.is_wrong or slope.distance(claimed) < slope.bound / 4
            if is_sharp and agrees and not slope.is_kink:
                return slope
        # An output may depend on the line and yet not move, if rounding hides the change.
        for t in (math.nan, 1e3 * line.reach, -1e3 * line.reach):
            line(t)
        self.last[is_group] = measure(line, self.probe.noise(line.moved), claimed)
        return self.last[is_group]

    def judge(self, line: Line, slope: Slope, claimed: float, allowance: float) -> Status:
        """The verdict on one claim, which may be off by the allowance."""
        size = max(abs(slope.low), abs(slope.high))
        if not math.isfinite(claimed + slope.bound):
            is_clear = math.isnan(claimed) or slope.bound <= BLURRED * size < math.inf
            return "wrong" if is_clear else "inconclusive"
        distance = slope.distance(claimed) - allowance
        # Less than this was seen only by steps beyond the natural reach, which can miss a wiggle.
        if distance > slope.bound + 8 * slope.noise / line.reach:
            return "wrong"
        is_resolved = distance <= slope.bound <= BLURRED * max(size, self.largest)
        if is_resolved or is_negligible(line, slope, claimed):
            # Rounding can part the two sides too, but only by a little.
            is_rounding = 0 < slope.high - slope.low < SHARP * self.largest
            return "kink" if slope.is_kink and not is_rounding else "correct"
        return "inconclusive"

    def is_zero(self, group: Array, line: Line, slope: Slope) -> bool:
        """Whether the slope is 0 and the claim is only what rounding left of terms that cancel."""
        if slope.is_kink or not abs(slope.value) <= 4 * slope.bound < math.inf:
            return False
        rounding = np.ravel(self.probe.claim_rounding[self.variable])[group]
        limit = max(TINY / line.reach, 1e4 * min(rounding.max(), slope.noise / line.reach))
        is_small = max(rounding.max(), slope.bound) <= limit  # a jump at a kink is not rounding
        unseen = min(1e-13 / line.reach, 8 * slope.bound)  # rounding can be the same every time
        return bool(is_small and (np.abs(self.claimed[group]) <= 10 * rounding + unseen).all())


def is_negligible(line: Line, slope: Slope, claimed: float) -> bool:
    """Whether a slope lost in rounding is as good as 0: in a flat tail, or of an unused input."""
    is_tiny = slope.bound * line.reach < TINY
    multiples = (1, 2, 30, 1000) if is_tiny else (1, 2)
    steps = [side * multiple * line.reach for multiple in multiples for side in (-1, 1)]
    secants = [abs(line(t) / t) for t in steps if abs(line(t)) > 8 * slope.noise]
    is_unused = claimed == 0 and (is_tiny or line(math.nan) == 0)  # NaN passes a used input
    return is_unused or slope.bound <= 1e-4 * max(secants, default=0)


def check_ties(probe: Probe, findings: list[Finding]) -> None:
    """Tied entries that move together stay tied, so their shares must add up to the whole."""
    groups: defaultdict[float, list[tuple[Finding, Comparison]]] = defaultdict(list)
    for f, c in ((g, c) for g in findings for c in g.comparisons if c.status == "kink"):
        # Separate kinks at 0 are not a tie.
        if c.entry is not None and (value := probe.subject.value(f.variable).flat[c.entry]):
            groups[float(value)].append((f, c))
    for value, tied in [(value, tied) for value, tied in groups.items() if len(tied) > 1][:20]:
        move: Move = {f.variable: ([c.entry for g, c in tied if g is f], 1.0) for f, _ in tied}
        claimed, bound = sum(c.claimed for _, c in tied), sum(c.slope.bound for _, c in tied)
        slope = measure(probe.line(move, abs(value)), probe.noise(True), claimed)
        if not slope.is_kink and slope.distance(claimed) > slope.bound + bound:
            first, ratio = tied[0][0], np.divide(claimed, slope.value)
            shares = f"the shares of the {len(tied)} entries tied at {value:g}"
            first.status, first.detail = "wrong", f"{shares} add up to {ratio:.3g} times the whole"
