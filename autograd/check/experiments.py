"""Name the slip behind a wrong gradient, by trying things on the user's code."""

import ast
import time
import warnings
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from functools import cache

import numpy as np

from autograd.check.hints import NOT_FINITE, Target, slip_in_numbers
from autograd.check.probe import Probe
from autograd.check.repairs import Piece, edits, pieces
from autograd.check.report import Finding, Report
from autograd.check.subject import TensorFunction, Variable
from autograd.check.verdict import Examiner
from autograd.check.witness import PathSearch

# Hints in one report; slopes of each input that are wanted at each point; and tries to find them.
MOST_HINTS, ENTRIES, TRIES = 6, 7, 40
MOST_SECONDS = 2.0  # of processor time, for trying edits
DIGITS = "The gradient agrees to {} digits. If that is enough, as after rounding, pass rtol={:g}."


class Point:
    """A random point near the user's, with some entries of the right gradients measured there."""

    def __init__(self, probe: Probe, findings: list[Finding]) -> None:
        self.probe = probe = probe.nearby(0.05)
        self.claims, self.targets = probe.claims(), {}
        for finding in findings:
            examiner = Examiner(probe, v := finding.variable, self.claims[v])
            examiner.is_wrong = True
            faults = [c.entry or 0 for c in finding.comparisons if c.status == "wrong"]
            # Zeros tell little, so go on until enough slopes are not 0.
            for i in dict.fromkeys([*probe.rng.permutation(examiner.entries)[:TRIES], *faults]):
                if i in faults or np.sum(np.abs(examiner.finding.measured) > 0) < ENTRIES:
                    examiner.compare_each({i})
            self.targets[v] = Target(examiner.finding.measured, self.claims[v].astype(float))

    def comes_right(self, wrong: list[Variable], right: set[Variable]) -> list[Variable]:
        """Those that are right with the code as it is now, if it spoils nothing else."""
        claims = self.probe.claims() if wrong else {}
        cured = [v for v in wrong if self.targets[v].fits(claims[v])]
        is_kept = cured and all(np.allclose(claims[v], self.claims[v]) for v in right)
        return cured if is_kept and self.probe.is_repeatable(times=1) else []

    def suspects(self, piece: Piece, wrong: list[Variable], right: set[Variable]) -> bool:
        """Spoiling a suspect reaches a wrong gradient, but no right one, and not f's value."""
        with suppress(Exception), piece.replaced(f"({piece.text}) * float('nan')"):
            reached = {v for v, g in self.probe.claims().items() if np.any(g != self.claims[v])}
            return bool(reached & {*wrong} and not reached & right and self.probe.is_repeatable(1))
        return True

    def hints(self, variable: Variable) -> Iterator[str | None]:
        """The answer of each test, the most telling first."""
        probe, target, subject = self.probe, self.targets[variable], self.probe.subject
        claimed, right = self.claims[variable].astype(float), target.right
        if target.fits(claimed) or not target.known.any():
            return
        for other, gradient in self.claims.items():
            if gradient is not None and target.fits(gradient) and not target.fits(-claimed):
                yield f"the wrong order: its gradient was returned in the place of {other.name}'s"
        is_hessian = claimed.shape == 2 * right.shape and np.allclose(claimed, claimed.T)
        is_matrix = is_hessian or claimed.shape == probe.shapes[0] + right.shape
        if is_matrix and not subject.takes_upstream and claimed.ndim > right.ndim:
            yield "a Jacobian or a Hessian, by its shape: give the Jacobian of f as jacobian="
        if subject.takes_upstream and claimed.any():
            again, lone = (probe.claims(c * probe.weights)[variable] for c in (-2, 0))
            if np.array_equal(again, claimed):
                yield "the upstream gradient g is ignored: multiply by it"
            if not np.allclose(again, -2 * claimed, 1e-4, 1e-6 * np.abs(claimed).max()):
                how = "a term lacks it" if lone.any() else "it goes into a function or a mask"
                yield f"the upstream gradient g is misused: {how}. Each term needs g as a factor"
        shapes = [*probe.shapes, *map(np.shape, subject.leaves), (probe.base.size // right.size,)]
        yield slip_in_numbers(claimed, target, [n for s in shapes for n in (*s, np.prod(s))])
        # In a function of Tensors, `blame` finds the faulty step.
        if claimed.shape == right.shape and not isinstance(subject, TensorFunction):
            yield from PathSearch(probe, variable).slips(claimed, target)


def add_hints(probe: Probe, report: Report) -> None:
    """A hint must hold at two random points nearby: at one, a false hint can fit by chance."""
    wrong = [f for f in report.findings if f.status == "wrong" and f.claimed is not None]
    faults = [(c, np.abs(np.array(f.claimed)).max()) for f in wrong for c in f.comparisons]
    errors = [c.slope.distance(c.claimed) / size for c, size in faults if c.status == "wrong"]
    digits = np.floor(-np.log10(np.max(errors or 1)))
    with suppress(Exception), warnings.catch_warnings(action="ignore"), redirect_stdout(None):
        first, second = (Point(probe, wrong[:MOST_HINTS]) for _ in range(2))
        for v, finding in zip(first.targets, wrong):
            with suppress(Exception):  # wrong code may well fail here
                finding.hint = next(h for h in first.hints(v) if h and h in second.hints(v))
        if digits < 2 and not isinstance(probe.subject, TensorFunction):
            _repair(first, second, {finding.variable: finding for finding in report.findings})
    for finding in (f for f in wrong if not np.isfinite(np.array(f.claimed)).all()):
        finding.hint = NOT_FINITE
    for hint in dict.fromkeys(f.hint for f in wrong if f.hint):
        names = ", ".join(f.variable.name for f in wrong if f.hint == hint)
        report.notes.append(f"Likely slip for {names}: {hint}.")
    if 2 <= digits < np.inf and not any(f.hint for f in wrong):
        report.notes.append(DIGITS.format(int(digits), 10 ** (1 - digits)))


def _repair(first: Point, second: Point, findings: dict[Variable, Finding]) -> None:
    """Give each finding with no hint the first small edit of the code that makes it right."""
    right, end = {v for v in findings if findings[v].ok}, time.process_time() + MOST_SECONDS
    left = [v for v in first.targets if not (findings[v].hint or first.comes_right([v], set()))]
    is_suspect = cache(lambda p: time.process_time() < end and first.suspects(p, left, right))
    for slip, piece, new in edits(list(pieces(first.probe.claims)), is_suspect) if left else ():
        if not left or time.process_time() > end:
            break
        with suppress(Exception), piece.replaced(new):
            for v in second.comes_right(first.comes_right(left, right), right):
                old = f"{slip}: `{piece.text}` (line {piece.node.lineno})"
                findings[v].hint = f"{old} should be `{ast.unparse(ast.parse(new))}`"
                left.remove(v)
