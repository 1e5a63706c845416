"""The slips that show in a wrong gradient's numbers. A hint must explain the whole error."""

from collections.abc import Iterable, Iterator
from itertools import combinations

import numpy as np

from autograd.graph import Array

NOT_FINITE = "NaN or infinity: look for 0/0, 0 times infinity, or an overflow"
TRANSPOSED = "a transpose: the axes are the wrong way round"


class Target:
    """Numbers to explain, in which NaN marks an unknown one, and the guess that failed to."""

    def __init__(self, right: Array, failed: Array, tolerance: float = 1e-5) -> None:
        self.right, self.known = right, np.isfinite(right)
        sizes = np.abs(right[self.known])
        self.scale = sizes.max(initial=0)
        self.variety = len(set(np.round(sizes / (self.scale or 1), 4)) - {0})  # of the evidence
        error = np.abs(failed - right)[self.known] if failed.shape == right.shape else sizes
        # A slip must explain the error, not hide in it.
        self.tolerance = min(tolerance, max(error.max(initial=0) / (self.scale or 1) / 30, 1e-9))

    def fits(self, guess: Array) -> bool:
        """Whether the guess has the right shape, and agrees with all the known numbers."""
        slack = self.tolerance * (np.abs(self.right) + 0.01 * self.scale)
        is_like = bool(self.scale) and guess.shape == self.right.shape
        return is_like and bool(np.all(np.abs(guess - self.right) <= slack, where=self.known))

    def factors(self, term: Array, plus: Array | float = 0.0) -> list[float]:
        """The factor with which this term makes up the target, if there is one."""
        x, y = term[self.known], (self.right - plus)[self.known]
        factor = float(x @ y / (x @ x))
        return [factor] if self.fits(plus + factor * term) else []


@np.errstate(all="ignore")
def slip_in_numbers(claimed: Array, target: Target, sizes: Iterable[int]) -> str | None:
    """What the two arrays alone show. `sizes` are the lengths that a mean may divide by."""
    if not target.scale or target.fits(claimed):
        return None
    if not (np.isfinite(claimed).all() and claimed.any()):
        return NOT_FINITE if claimed.any() else "the gradient is all zeros"
    if claimed.shape == target.right.shape and (found := target.factors(claimed)):
        return _constant_factor(1 / found[0], set(sizes), target)
    cures = (_in_place if claimed.shape == target.right.shape else _reshaped)(claimed, target)
    return next((slip for slip, cured in cures if target.fits(cured)), None)


def _reshaped(claimed: Array, target: Target) -> Iterator[tuple[str, Array]]:
    """Each slip that gives a wrong shape, and the gradient with that slip undone."""
    shape = target.right.shape
    for axes in [(), *_axis_sets(claimed)]:
        if (total := claimed.sum(axis=axes)).size == target.right.size:
            summed = f"a missing sum: add it up over {_named(axes)}, where it was broadcast"
            yield summed if axes else f"only the shape: reshape it to {shape}", total.reshape(shape)
    yield TRANSPOSED, claimed.T
    middle = [slice((n - m) // 2, (n + m) // 2) for n, m in zip(claimed.shape, shape)]
    if target.variety > 3:
        yield "the padding is not cut off", claimed[*middle]


def _in_place(claimed: Array, target: Target) -> Iterator[tuple[str, Array]]:
    """Each slip that leaves the shape right, and the gradient with that slip undone."""
    right, is_zero = target.right, np.abs(target.right) <= 1e-9 * target.scale
    if claimed.ndim > 1 and target.variety > 1:
        yield TRANSPOSED, claimed.mT
    for axes in _axis_sets(claimed) if target.variety > 2 else ():
        yield f"the right numbers, but flipped along {_named(axes)}", np.flip(claimed, axes)
        for by in (1, -1, 2, -2, 3, -3):
            inside = right.copy()
            for axis in axes:  # what is shifted in from outside can be anything
                inside.swapaxes(axis, 0)[slice(by) if by > 0 else slice(by, None)] = np.nan
            if (part := Target(inside, claimed)).variety > 3 and not part.fits(claimed):
                shifted = np.where(part.known, np.roll(claimed, by, axes), right)
                yield f"the right numbers, but shifted by {abs(by)} along {_named(axes)}", shifted
    if np.abs(claimed[is_zero]).max(initial=0) > 1e-3 * target.scale:
        yield "a missing mask: some entries must be 0, and the others are right", claimed * ~is_zero
        if target.variety > 1 and (is_zero != (claimed == 0))[target.known].all():
            yield "a mask the wrong way round: it is 0 exactly where it must not be", right


def _constant_factor(factor: float, sizes: set[int], target: Target) -> str | None:
    digits, size = f"{factor:.6g}", max(abs(factor), 1 / abs(factor))
    n = round(size) if abs(size - round(size)) < target.tolerance * size else None
    text = f"a constant factor: it is {digits} times the right gradient"
    if n == 1:
        return "the sign is flipped" if factor < 0 else None
    if n not in sizes - {2} or factor < 0:
        return text if target.variety > 1 or n == 2 else None  # one number fits any factor
    cause = "a missing division by it" if factor > 1 else "a mean where a sum belongs"
    return f"{text}. {n} is the batch size or another length here, which suggests {cause}"


def _axis_sets(array: Array) -> list[tuple[int, ...]]:
    return [axes for n in range(1, 5) for axes in combinations(range(array.ndim), n)][:15]


def _named(axes: tuple[int, ...]) -> str:
    return f"axis {axes[0]}" if len(axes) == 1 else f"axes {axes}"
