"""Name the slip behind a wrong gradient, by trying things on the user's code."""

import ast
import math
import time
import warnings
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress

import numpy as np

from autograd.check.hints import LEFT_AT_0, NOT_FINITE, Target, rearranged, slip_in_numbers
from autograd.check.paths import PathSearch
from autograd.check.probe import Probe
from autograd.check.repairs import Piece, edits, pieces
from autograd.check.report import Finding, Report
from autograd.check.subject import TensorFunction, Variable
from autograd.check.verdict import Examiner
from autograd.check.witness import Witness
from autograd.support.arrays import Array

MOST_HINTS, ENTRIES = 6, 10  # in one report; of each input that are measured at each point
MOST_SECONDS = 2.0  # of processor time, for trying edits
DIGITS = "The gradient agrees to {} digits. If that is enough, as after rounding, pass rtol={:g}."
JACOBIAN = "it has the shape of a Jacobian or a Hessian. To check that of f, give it as jacobian="


class Point:
    """A random point near the user's, with the right gradients there."""

    def __init__(self, probe: Probe, findings: list[Finding]) -> None:
        with probe.nearby(share=0.05):
            self.values = {v: v.value for v in probe.subject.variables}
            self.probe = probe.of(probe.subject)
            if probe.derived:
                Witness(self.probe)
            self.claims = self.probe.claims()
            self.targets = {finding.variable: self._target(finding) for finding in findings}

    def _target(self, finding: Finding) -> Target:
        """The graph's gradient, if a few measured entries confirm it. Otherwise, measure more."""
        examiner = Examiner(self.probe, finding.variable, self.claims[finding.variable])
        examiner.is_wrong, claimed = True, self.claims[finding.variable].astype(float)
        entries = self.probe.rng.permutation(examiner.entries)
        faults = [c.entry or 0 for c in finding.comparisons if c.status == "wrong"]
        examiner.compare_each({*faults[:3], *entries[:2]})
        derived = examiner.derived.reshape(finding.variable.value.shape)
        if self.probe.is_vouched and Target(examiner.finding.measured, claimed).fits(derived):
            return Target(derived, claimed)
        examiner.compare_each({*faults[3:8], *entries[2:ENTRIES]})
        return Target(examiner.finding.measured, claimed)

    def comes_right(self, variables: list[Variable]) -> list[Variable]:
        """Those whose gradient is right with the code as it is now, if f's value is as it was."""
        with self.probe.moved(self.values):
            claims = self.probe.claims() if variables else {}
            right = [v for v in variables if self.targets[v].fits(claims[v])]
            return right if right and self.probe.is_repeatable(times=1) else []

    def suspects(self, piece: Piece, wrong: set[Variable], right: set[Variable]) -> bool:
        """Spoiling a suspect reaches a wrong gradient, but no right one, and not f's value."""
        spoiled = piece.replaced(f"({ast.unparse(piece.node)}) * float('nan')")
        with suppress(Exception), self.probe.moved(self.values), spoiled:
            reached = {v for v, g in self.probe.claims().items() if np.any(g != self.claims[v])}
            return bool(reached & wrong and not reached & right and self.probe.is_repeatable(1))
        return True

    def gives(self, hint: str, variable: Variable) -> bool:
        with self.probe.moved(self.values):
            return hint in _hints(self, variable)


def add_hints(probe: Probe, report: Report) -> None:
    """A hint must hold at two random points nearby: at one, a false hint can fit by chance."""
    wrong = [f for f in report.findings if f.status == "wrong" and f.claimed is not None]
    if not (wrong := wrong[:MOST_HINTS]):
        return
    faults = [(c, np.abs(np.array(f.claimed)).max()) for f in wrong for c in f.comparisons]
    errors = [c.slope.distance(c.claimed) / size for c, size in faults if c.status == "wrong"]
    is_close = errors and np.max(errors) < 0.01
    with suppress(Exception):  # wrong code may well fail there
        first, second = Point(probe, wrong), Point(probe, wrong)
        for finding in wrong:
            with suppress(Exception), probe.moved(first.values):
                hints = filter(None, _hints(first, finding.variable))
                finding.hint = next((h for h in hints if second.gives(h, finding.variable)), None)
        if not (is_close or isinstance(probe.subject, TensorFunction)):
            with warnings.catch_warnings(action="ignore"), redirect_stdout(None):
                _repair(first, second, report)
    for finding in (f for f in wrong if not np.isfinite(np.array(f.claimed)).all()):
        finding.hint = NOT_FINITE
    for hint in dict.fromkeys(f.hint for f in wrong if f.hint):
        names = ", ".join(f.variable.name for f in wrong if f.hint == hint)
        report.notes.append(f"Likely slip for {names}: {hint}.")
    if is_close:
        digits = math.floor(-math.log10(max(errors)))
        report.notes.append(DIGITS.format(digits, 10.0 ** (1 - digits)))


def _repair(first: Point, second: Point, report: Report) -> None:
    """Give each finding with no hint the first small edit of the code that makes it right."""
    findings, end = {f.variable: f for f in report.findings}, time.process_time() + MOST_SECONDS
    right = {v for v, finding in findings.items() if finding.ok}
    left = [
        v for v, t in first.targets.items() if not (findings[v].hint or t.fits(first.claims[v]))
    ]
    found = (p for p in pieces(first.probe.claims) if time.process_time() < end) if left else ()
    for slip, piece, new in edits([p for p in found if first.suspects(p, set(left), right)]):
        if not left or time.process_time() > end:
            break
        with suppress(Exception), piece.replaced(new):
            for v in second.comes_right(first.comes_right(left)):
                old, cure = ast.unparse(piece.node), ast.unparse(ast.parse(new))
                findings[v].hint = f"{slip}: `{old}` (line {piece.node.lineno}) should be `{cure}`"
                left.remove(v)


def _hints(point: Point, variable: Variable) -> Iterator[str | None]:
    """The answer of each test, the most telling first."""
    probe, target, subject = point.probe, point.targets[variable], point.probe.subject
    claimed, right = point.claims[variable].astype(float), target.right
    if target.fits(claimed) or not target.known.any():
        return
    for other, gradient in point.claims.items():
        if gradient is not None and target.fits(gradient) and not target.fits(-claimed):
            yield f"the wrong order: its gradient was returned in the place of {other.name}'s"
    is_hessian = claimed.shape == 2 * right.shape and np.allclose(claimed, claimed.T)
    is_jacobian = is_hessian or claimed.shape == probe.shapes[0] + right.shape
    if is_jacobian and claimed.shape != right.shape and not subject.takes_upstream:
        yield JACOBIAN
    if subject.takes_upstream and claimed.any():
        again, slack = probe.claims(-2 * probe.weights)[variable], 1e-6 * np.abs(claimed).max()
        if np.array_equal(again, claimed):
            yield "the upstream gradient g is ignored: multiply by it"
        elif np.any(probe.claims(0 * probe.weights)[variable]):
            yield "the upstream gradient g is misused: a term lacks it, and every term needs g once"
        elif not np.allclose(again, -2 * claimed, 1e-4, slack):
            yield "the upstream gradient g is misused: relu or another function is applied to it"
    shapes = [*probe.shapes, *map(np.shape, subject.leaves), (probe.base.size // right.size,)]
    symptom = slip_in_numbers(claimed, right, [n for s in shapes for n in (*s, np.prod(s))])
    yield None if symptom == LEFT_AT_0 else symptom  # that one says little, so it comes later
    if claimed.shape != right.shape:
        return
    # Not the variable itself: a flip of sorted numbers can also invert a mask.
    for other in (v for v in subject.variables[:8] if v is not variable and target.variety > 1):
        for words, value in rearranged(other.value):
            with probe.moved({other: value}):
                found = probe.claims()[variable]
            if target.fits(found):
                yield f"{other.name} is used the wrong way round: {words}"
    yield _penalty(variable, claimed, target, probe.weights)
    if not isinstance(subject, TensorFunction):  # there, blame.py finds the faulty step
        yield from PathSearch(probe, variable).slips(claimed, target)
    yield symptom
    wrong = np.flatnonzero((np.abs(claimed - right) > 0.01 * target.scale) & (claimed != 0))[:4]
    if wrong.size and all(_is_one_share(probe, variable, i, claimed.flat[i]) for i in wrong):
        yield "a missing sum, or overwriting instead of adding: only one contribution arrives"


def _is_one_share(probe: Probe, variable: Variable, entry: int, claimed: float) -> bool:
    """Whether the claim is one output's share of the slope, or that of the first or last slice."""
    move, step = {variable: (entry, 1.0)}, 1e-5 * abs(variable.value.flat[entry])
    parts = probe.upstream((probe.changes(move, step) - probe.changes(move, -step)) / (2 * step))
    ends = [p.take(i, axis).sum() for p in parts for axis in range(p.ndim) for i in (0, -1)]
    return bool(np.isclose([*ends, *(x for p in parts for x in p.flat)], claimed, 1e-6, 0).any())


def _penalty(variable: Variable, claimed: Array, target: Target, g: Array) -> str | None:
    """If f is a loss, fit the error against the gradients of the L2 and the L1 penalty."""
    terms = {variable.name: variable.value, f"sign({variable.name})": np.sign(variable.value)}
    for words, term in terms.items() if g.size == 1 else ():
        if np.ptp(term[target.known]) and (found := target.factors(g * term, plus=claimed)):
            return f"a penalty is left out or has a wrong factor: add {found[0]:.6g} * {words}"
        if np.ptp(term) and target.variety > 3 and (found := target.factors(claimed, term)):
            return f"the term beside the penalty is {1 / found[0]:.6g} times what it should be"
    return None
