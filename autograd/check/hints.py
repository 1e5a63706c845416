"""Guess the slip behind a wrong gradient, where the numbers show it."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from autograd.arrays import Array
from autograd.check.probe import Probe
from autograd.check.verdict import Finding


def slip_in_numbers(
    claimed: Array, right: Array, sizes: Iterable[int], tolerance: float = 1e-4
) -> str | None:
    """Compare a gradient with the right one, in which NaN marks an entry that is not known."""
    known = np.isfinite(right)
    scale = np.abs(right[known]).max(initial=0)

    def agrees(guess: Array) -> Array:
        return np.asarray(np.abs(guess - right) <= tolerance * (np.abs(right) + 0.01 * scale))

    def fits(guess: Array) -> bool:
        return guess.shape == right.shape and bool(agrees(guess)[known].all())

    if claimed.shape != right.shape:
        for axes in [*range(claimed.ndim), tuple(range(claimed.ndim - right.ndim))]:
            total = claimed.sum(axis=axes)
            if right.size == total.size < claimed.size and fits(total.reshape(right.shape)):
                return f"a missing sum: add it up over axis {axes}, where it was broadcast"
        if claimed.shape == right.shape[::-1]:
            return "a transpose: the axes are the wrong way round"
        if claimed.size == right.size and fits(claimed.reshape(right.shape)):
            return f"only the shape: reshape it to {right.shape}"
        return f"a gradient has the shape of its value, {right.shape}"
    if not np.isfinite(claimed).all():
        return "NaN or infinity: look for 0/0, 0 times infinity, or an overflow"
    if not scale:
        return None
    error = np.abs(claimed - right)[known].max() / scale
    tolerance = min(tolerance, error / 30)  # a slip must explain the error, not hide in it
    if not claimed[known].any():
        return "the gradient is all zeros"
    if fits(-claimed):
        return "the sign is flipped"
    if claimed.ndim > 1 and not fits(claimed) and fits(claimed.mT):
        return "a transpose: the axes are the wrong way round"
    factor = float(
        np.sum(claimed[known] / scale * right[known] / scale) / np.sum((right[known] / scale) ** 2)
    )
    if (
        factor
        and abs(factor - 1) > 1e-5
        and fits(claimed / factor)
        and (np.count_nonzero(right[known]) > 1 or _whole(factor))
    ):
        return _constant_factor(factor, set(sizes))
    if error < 1e-6 and not agrees(claimed)[known].all() and (claimed != right)[known].all():
        return "about float32's rounding: a weak term is missing, or only the gradient uses float32"
    wrong = known & ~agrees(claimed)
    copies = right[wrong] / np.where(claimed[wrong] == 0, np.nan, claimed[wrong])
    if 0 < wrong.sum() < known.sum() and all(n > 1 and _whole(n) for n in copies):
        return OVERWRITING
    return None


OVERWRITING = "overwriting instead of adding: an entry used twice gets both gradients (np.add.at)"


def _whole(factor: float) -> int | None:
    """n, if the factor is n or 1/n."""
    size = max(abs(factor), 1 / abs(factor))
    return round(size) if 1.5 < size < 1e9 and abs(size - round(size)) < 1e-3 * size else None


def _constant_factor(factor: float, sizes: set[int]) -> str:
    n = _whole(factor)
    text = f"a constant factor: it is {factor:.6g} times the right gradient"
    if n in (None, 2) or n not in sizes or factor < 0:
        return text
    cause = "a missing division by it" if factor > 1 else "a mean where a sum belongs"
    return f"{text}. {n} is the batch size or another length here, which suggests {cause}"


def likely_slip(probe: Probe, finding: Finding) -> str | None:
    """The numbers first, then a few experiments on the user's gradient."""
    if finding.claimed is None:
        return None
    shapes = [*probe.shapes, *(variable.value.shape for variable in probe.subject.variables)]
    sizes = [n for shape in shapes for n in (*shape, int(np.prod(shape)))]
    right = finding.measured()
    with suppress(Exception):  # a wrong gradient may well fail on other arguments
        if misuse := _misused_upstream(probe, finding):
            return misuse
    hint = slip_in_numbers(finding.claimed.astype(float), right, sizes)
    for experiment in (_transposed_factor, _transposed_jacobian, _lost_contributions):
        with suppress(Exception):
            hint = hint or experiment(probe, finding)
    return hint


def _claim(probe: Probe, finding: Finding, weights: Array) -> Array:
    position = probe.subject.variables.index(finding.variable)
    return np.asarray(probe.subject.claims(probe.upstream(weights))[position])


def _misused_upstream(probe: Probe, finding: Finding) -> str | None:
    claimed = np.asarray(finding.claimed)
    if not probe.subject.takes_upstream or not np.isfinite(claimed).all():
        return None
    doubled = _claim(probe, finding, -2 * probe.weights)
    if np.allclose(doubled, -2 * claimed, rtol=1e-4, atol=1e-6 * np.abs(claimed).max()):
        return None
    if np.array_equal(doubled, claimed):
        return "the upstream gradient g is ignored: multiply by it"
    return "the upstream gradient g is misused: the result must be proportional to it"


def _lost_contributions(probe: Probe, finding: Finding) -> str | None:
    """Several outputs depend on the worst entry. Does the gradient hear from only one of them?"""
    worst = finding.worst
    if not probe.subject.takes_upstream or worst is None or worst.entry is None:
        return None
    move, step = {finding.variable: (worst.entry, 1.0)}, worst.slope.step / 16
    parts = (probe.changes(move, step) - probe.changes(move, -step)) / (2 * step)
    if (
        np.count_nonzero(parts) < 2
        or not np.isclose(parts[parts != 0], worst.claimed, 1e-4, 0).any()
    ):
        return None
    if any(c.status == "correct" and c.claimed for c in finding.comparisons):
        return OVERWRITING
    count = np.count_nonzero(parts)
    return (
        f"a missing sum, or overwriting instead of adding: only 1 of {count} contributions arrives"
    )


def _transposed_jacobian(probe: Probe, finding: Finding) -> str | None:
    if probe.shapes != [finding.variable.value.shape] or finding.worst is None:
        return None
    move, step = {finding.variable: (slice(None), probe.weights)}, finding.worst.slope.step / 64
    forward = (probe.changes(move, step) - probe.changes(move, -step)) / (2 * step * probe.weights)
    misfit = np.abs(forward - np.ravel(np.asarray(finding.claimed))).max()
    if misfit < finding.worst.slope.distance(finding.worst.claimed) / 100:
        return "a transpose: this is the Jacobian times g, and backward needs its transpose times g"
    return None


def _transposed_factor(probe: Probe, finding: Finding) -> str | None:
    right = finding.measured()
    for other in probe.subject.variables:
        value = other.value
        if value.ndim < 2 or value.shape[-1] != value.shape[-2]:
            continue
        try:
            other.value = value.mT.copy()
            guess = _claim(probe, finding, probe.weights)
        finally:
            other.value = value
        known = np.isfinite(right)
        if known.any() and np.allclose(guess[known], right[known], rtol=1e-4, atol=0):
            return f"a transpose: {other.name} is used the wrong way round"
    return None
