"""The slips that show in a wrong gradient's numbers. A hint must explain the whole error."""

from collections.abc import Iterable, Iterator
from itertools import combinations, product

import numpy as np

from autograd.support.arrays import Array

LEFT_AT_0 = "some entries are left at 0, and the others are right: check masks and loop ends"
NOT_FINITE = "NaN or infinity: look for 0/0, 0 times infinity, or an overflow"
OVERWRITING = "overwriting instead of adding: an entry used n times needs n shares (see np.add.at)"
TRANSPOSED = "a transpose: the axes are the wrong way round"


class Target:
    """Numbers to explain, in which NaN marks an unknown one, and the guess that failed to."""

    def __init__(self, right: Array, failed: Array, tolerance: float = 1e-5) -> None:
        self.right, self.known = right, np.isfinite(right)
        sizes = np.abs(right[self.known])
        self.scale = sizes.max(initial=0)
        self.variety = len(set(np.round(sizes / self.scale, 4)) - {0})  # how much evidence there is
        error = np.abs(failed - right)[self.known] if failed.shape == right.shape else sizes
        # A slip must explain the error, not hide in it.
        self.tolerance = min(tolerance, max(error.max(initial=0) / self.scale / 30, 1e-9))

    def misses(self, guess: Array) -> Array:
        slack = self.tolerance * (np.abs(self.right) + 0.01 * self.scale)
        return np.asarray(self.known & ~(np.abs(guess - self.right) <= slack))

    def fits(self, guess: Array) -> bool:
        return bool(self.scale) and guess.shape == self.right.shape and not self.misses(guess).any()

    def factors(self, *terms: Array, plus: Array | float = 0.0) -> list[float]:
        """The factors with which these terms add up to the target, if there are any."""
        columns = np.stack([term[self.known] for term in terms], axis=1)
        found = np.linalg.lstsq(np.nan_to_num(columns), (self.right - plus)[self.known])[0]
        return list(found) if self.fits(plus + np.stack(terms, axis=-1) @ found) else []


@np.errstate(all="ignore")
def slip_in_numbers(
    claimed: Array, right: Array, sizes: Iterable[int], tolerance: float = 1e-5
) -> str | None:
    """What the two arrays alone show. `sizes` are the lengths that a mean may divide by."""
    target = Target(right, claimed, tolerance)
    if claimed.shape != right.shape:
        for axes in _axis_sets(claimed) if claimed.size > right.size else ():
            total = claimed.sum(axis=axes)
            if total.size == right.size and target.fits(total.reshape(right.shape)):
                return f"a missing sum: add it up over {_named(axes)}, where it was broadcast"
        if claimed.size == right.size and target.fits(claimed.reshape(right.shape)):
            return f"only the shape: reshape it to {right.shape}"
        middle = [slice((n - m) // 2, (n + m) // 2) for n, m in zip(claimed.shape, right.shape)]
        if target.variety > 3 and target.fits(claimed[*middle]):
            return "the padding is not cut off"
        return TRANSPOSED if target.fits(claimed.T) else None
    if not np.isfinite(claimed).all():
        return NOT_FINITE
    if not target.scale or not (wrong := target.misses(claimed)).any():
        return None
    if not claimed.any():
        return "the gradient is all zeros"
    if target.fits(-claimed):
        return "the sign is flipped"
    if found := target.factors(claimed):
        return _constant_factor(1 / found[0], set(sizes), target)
    for words, guess in _rearranged(claimed) if target.variety > 1 else ():
        if target.fits(guess):
            return TRANSPOSED if words == "transposed" else f"the right numbers, but {words}"
    for axes, by in product(_axis_sets(right), (1, -1, 2, -2, 3, -3)):
        inside = right.copy()
        for axis in axes:  # what is shifted in from outside can be anything
            inside.swapaxes(axis, 0)[slice(by) if by > 0 else slice(by, None)] = np.nan
        part = Target(inside, claimed, tolerance)
        if part.variety > 3 and not part.fits(claimed) and part.fits(np.roll(claimed, by, axes)):
            return f"the right numbers, but shifted by {abs(by)} along {_named(axes)}"
    is_zero = np.abs(right) <= 1e-9 * target.scale
    if is_zero[wrong].all() and np.abs(claimed[wrong]).max() > 1e-3 * target.scale:
        return "a missing mask: some entries must be 0, and the others are right"
    if (is_zero != (claimed == 0))[target.known].all() and is_zero.any() and wrong.sum() > 3:
        return "a mask the wrong way round: it is 0 exactly where it must not be"
    if (target.known & ~wrong & ~is_zero).any():
        if not claimed[wrong].any():
            return LEFT_AT_0
        if all(n > 1 and _whole(n, tolerance) for n in right[wrong] / claimed[wrong]):
            return OVERWRITING
    return None


def _whole(factor: float, tolerance: float) -> int | None:
    """n, if the factor is n or 1/n."""
    size = max(abs(factor), 1 / abs(factor))
    return round(size) if 1.5 < size < 1e9 and abs(size - round(size)) < tolerance * size else None


def _constant_factor(factor: float, sizes: set[int], target: Target) -> str | None:
    n = _whole(factor, target.tolerance)
    text = f"a constant factor: it is {factor:.6g} times the right gradient"
    if f"{factor:.6g}" == "1":
        return None
    if n not in sizes - {2} or factor < 0:
        return text if target.variety > 1 or n == 2 else None  # one number fits any factor
    cause = "a missing division by it" if factor > 1 else "a mean where a sum belongs"
    return f"{text}. {n} is the batch size or another length here, which suggests {cause}"


def _axis_sets(array: Array) -> list[tuple[int, ...]]:
    return [axes for n in range(1, 5) for axes in combinations(range(array.ndim), n)][:15]


def _named(axes: tuple[int, ...]) -> str:
    return f"axis {axes[0]}" if len(axes) == 1 else f"axes {axes}"


def _rearranged(array: Array) -> Iterator[tuple[str, Array]]:
    """The same numbers in the same shape, in the orders that a slip can give."""
    if array.ndim > 1 and array.mT.shape == array.shape:
        yield "transposed", array.mT
    elif array.ndim > 1:
        shape, rows = array.shape, array.reshape(len(array), -1)
        words = "with a reshape and a transpose mixed up"
        yield from ((words, x.T.reshape(shape)) for x in (rows, rows.reshape(-1, len(rows))))
    for axes in (axes for axes in _axis_sets(array) if axes[-1] - axes[0] < 2):
        yield f"flipped along {_named(axes)}", np.flip(array, axes)
