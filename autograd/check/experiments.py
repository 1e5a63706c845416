"""Name the slip behind a wrong gradient, by trying things on the user's code."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from autograd.check.hints import NOT_FINITE, Target, rearranged, slip_in_numbers
from autograd.check.paths import Derivation
from autograd.check.probe import Probe
from autograd.check.report import Comparison, Finding, Report
from autograd.check.subject import TensorFunction, Variable
from autograd.check.verdict import FEW, Examiner
from autograd.support.arrays import Array

MOST_HINTS = 6  # in one report


def add_hints(probe: Probe, report: Report) -> None:
    """Hints come from a random point nearby: at round numbers, a false one can fit by chance."""
    wrong = [f for f in report.findings if f.status == "wrong" and f.claimed is not None]
    for finding in wrong[:MOST_HINTS]:
        with suppress(Exception), probe.nearby(share=0.05):  # wrong code may well fail here
            finding.hint = next(filter(None, _hints(probe.of(probe.subject), finding)), None)
        if not np.isfinite(np.array(finding.claimed)).all():
            finding.hint = NOT_FINITE
    for hint in dict.fromkeys(f.hint for f in wrong if f.hint):
        names = ", ".join(f.variable.name for f in wrong if f.hint == hint)
        report.notes.append(f"Likely slip for {names}: {hint}.")


def _hints(probe: Probe, finding: Finding) -> Iterator[str | None]:
    """The answer of each test, the most telling first."""
    subject, variable, claims = probe.subject, finding.variable, probe.claims()
    claimed, examiner = claims[variable].astype(float), Examiner(probe, variable, claims[variable])
    examiner.is_wrong = True
    faults = {c.entry or 0 for c in finding.comparisons if c.status == "wrong"}
    examiner.compare_each({*faults, *probe.rng.permutation(examiner.entries)[:FEW]})
    target = Target(right := examiner.finding.measured, claimed)
    if target.fits(claimed) or not target.known.any():
        return
    for other, gradient in claims.items():
        if gradient is not None and target.fits(gradient):
            yield f"the wrong order: its gradient was returned in the place of {other.name}'s"
    if subject.takes_upstream and claimed.any():
        again = probe.claims(-2 * probe.weights)[variable]
        if np.array_equal(again, claims[variable]):
            yield "the upstream gradient g is ignored: multiply by it"
        if not np.allclose(again, -2 * claimed, 1e-4, 1e-6 * np.abs(claimed).max()):
            yield "the upstream gradient g is misused, or a term lacks it: every term needs g once"
    shapes = [*probe.shapes, *map(np.shape, subject.leaves), (probe.base.size // right.size,)]
    yield slip_in_numbers(claimed, right, [n for shape in shapes for n in (*shape, np.prod(shape))])
    if claimed.shape != right.shape:
        return
    # Not the variable itself: a flip of sorted numbers can also invert a mask.
    for other in (v for v in subject.variables[:8] if v is not variable and target.variety > 1):
        for words, value in rearranged(other.value):
            with probe.moved({other: value}):
                found = probe.claims()[variable]
            if target.fits(found):
                yield f"{other.name} is used the wrong way round: {words}"
    hints = [_penalty(variable, claimed, target, probe.weights)]
    if not isinstance(subject, TensorFunction):  # there, blame.py finds the faulty step
        hints.append(Derivation(probe, variable).slip(claimed, target))
    yield "; ".join(filter(None, hints))
    wrong = [c for c in examiner.finding.comparisons if c.status == "wrong" and c.claimed][:4]
    if wrong and all(_is_one_share(probe, variable, c) for c in wrong):
        yield "a missing sum, or overwriting instead of adding: only one contribution arrives"


def _is_one_share(probe: Probe, variable: Variable, comparison: Comparison) -> bool:
    """Whether the claim is one output's share of the slope, or that of the first or last slice."""
    move, claimed = {variable: (comparison.entry, 1.0)}, comparison.claimed
    step = comparison.slope.step / 256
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
