"""Name the slip behind a wrong gradient, by trying things on the user's code."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from autograd.check.hints import NOT_FINITE, Target, rearranged, slip_in_numbers
from autograd.check.paths import Derivation
from autograd.check.probe import Probe
from autograd.check.report import Comparison, Finding, Report
from autograd.check.subject import Variable
from autograd.check.verdict import FEW, Examiner

MOST_HINTS = 6  # in one report


def add_hints(probe: Probe, report: Report) -> None:
    """Hints come from a random point nearby: at round numbers, a false one can fit by chance."""
    wrong = [f for f in report.findings if f.status == "wrong" and f.claimed is not None]
    if not wrong:
        return
    with suppress(Exception), probe.nearby(share=0.05):  # wrong code may well fail here
        near = probe.of(probe.subject)
        trials = cache(lambda: list(_with_inputs_rearranged(near)))
        for finding in wrong[:MOST_HINTS]:
            examiner = Examiner(near, finding.variable, near.claims()[finding.variable])
            examiner.is_wrong = True
            faults = {c.entry or 0 for c in finding.comparisons if c.status == "wrong"}
            examiner.compare_each({*faults, *probe.rng.permutation(examiner.entries)[:FEW]})
            finding.hint = next(filter(None, _hints(near, examiner.finding, trials)), None)
    for f in wrong:
        f.hint = f.hint if np.isfinite(np.array(f.claimed)).all() else NOT_FINITE
        report.notes += [f"Likely slip for {f.variable.name}: {f.hint}."] * bool(f.hint)


def _with_inputs_rearranged(probe: Probe) -> Iterator[tuple[str, Any]]:
    for other in probe.subject.variables[:8]:
        for words, value in rearranged(other.value):
            with probe.moved({other: value}):
                claims = probe.claims()
            # Leave out its own gradient: a flip of sorted numbers can also invert a mask.
            yield (
                f"{other.name} is used the wrong way round: {words}",
                claims | {other: np.zeros(())},
            )


def _hints(probe: Probe, finding: Finding, trials: Callable[[], Any]) -> Iterator[str | None]:
    """The answer of each test, the most telling first."""
    variable, claims, right = finding.variable, probe.claims(), finding.measured
    claimed = claims[variable].astype(float)
    target = Target(right, claimed)
    if target.fits(claimed) or not target.known.any():
        return
    for other, gradient in claims.items():
        if gradient is not None and target.fits(gradient):
            yield f"the wrong order: its gradient was returned in the place of {other.name}'s"
    if probe.subject.takes_upstream and claimed.any():
        again = probe.claims(-2 * probe.weights)[variable]
        if np.array_equal(again, claims[variable]):
            yield "the upstream gradient g is ignored: multiply by it"
        if not np.allclose(again, -2 * claimed, 1e-4, 1e-6 * np.abs(claimed).max()):
            yield "the upstream gradient g is misused: the result must be proportional to it"
    shapes = [*probe.shapes, *map(np.shape, probe.subject.leaves)]
    yield slip_in_numbers(claimed, right, [n for shape in shapes for n in (*shape, np.prod(shape))])
    if claimed.shape != right.shape:
        return
    if target.variety > 1:
        yield from (words for words, found in trials() if target.fits(found[variable]))
    wrong = [c for c in finding.comparisons if c.status == "wrong" and c.claimed][:4]
    if wrong and all(_is_one_share(probe, variable, c) for c in wrong):
        yield "a missing sum, or overwriting instead of adding: only one contribution arrives"
    penalty = _penalty(finding, target, probe.weights[0]) if probe.base.size == 1 else None
    yield "; ".join(filter(None, [penalty, Derivation(probe, variable).slip(claimed, target)]))


def _is_one_share(probe: Probe, variable: Variable, comparison: Comparison) -> bool:
    """Whether the claim is one output's share of the slope, or that of the first or last slice."""
    move, claimed = {variable: (comparison.entry, 1.0)}, comparison.claimed
    step = comparison.slope.step / 256
    parts = probe.upstream((probe.changes(move, step) - probe.changes(move, -step)) / (2 * step))
    ends = [p.take(i, axis).sum() for p in parts for axis in range(p.ndim) for i in (0, -1)]
    return bool(np.isclose([*ends, *(x for p in parts for x in p.flat)], claimed, 1e-6, 0).any())


def _penalty(finding: Finding, target: Target, g: float) -> str | None:
    """Fit the error against the gradients of the L2 and the L1 penalty."""
    name, x, claimed = finding.variable.name, finding.variable.value, np.array(finding.claimed)
    for words, term in {name: x, f"sign({name})": np.sign(x)}.items():
        if np.ptp(term[target.known]) and (found := target.factors(g * term, plus=claimed)):
            return f"a penalty is left out or has a wrong factor: add {found[0]:.6g} * {words}"
        if np.ptp(term) and target.variety > 3 and (found := target.factors(claimed, term)):
            return f"the term beside the penalty is {1 / found[0]:.6g} times what it should be"
    return None
