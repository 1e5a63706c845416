"""Every method of a distribution of one variable, from formulas for its standard form."""

from dataclasses import dataclass
from functools import partialmethod
from typing import Any

import numpy as np

from autograd.graph import Value
from autograd.scipy.stats.tails import Formula, Tails
from autograd.support.operands import with_shape


def floats(x: Value) -> Value:
    return with_shape(x).astype(float, copy=False)


def density(logarithm: Value) -> Value:
    """A density of 0 has the gradient 0, although its logarithm has none."""
    return np.where(logarithm == -np.inf, 0, np.exp(logarithm))


@dataclass
class Family:
    """Each formula takes z = (x - loc) / scale, and then the shape parameters, which are positive.

    A distribution of counts has no scale, and has the last two fields too.
    """

    theirs: Any  # SciPy's, for the support and the names of the parameters
    log_density: Formula
    tails: Tails
    mass: Formula | None = None  # this can have a slope where its logarithm is -inf
    highest: Formula | None = None  # the last count; NaN if the shape parameters are not valid

    def _standardize(self, args: Any, named: Any) -> tuple[Value, ...]:
        """z, the end of its support, the scale and the shapes. z is NaN if they are not valid."""
        x = args[0] if args else named.pop("k" if self.mass else "x", None)
        if x is None:
            raise TypeError(f"give {self.theirs.name} the point as the first argument")
        shapes, loc, scale = self.theirs._parse_args(*args[1:], **named)
        x, loc, scale, *shapes = map(floats, (x, loc, scale, *shapes))
        end = self.highest(*shapes) if self.highest else self.theirs.b
        valid = scale > 0
        for value in shapes:
            valid = valid & (end >= 0 if self.highest else value > 0)
        is_unmoved = np.isinf(x) & np.isfinite(loc)  # so an infinite limit gives no NaN gradient
        z = np.where(is_unmoved, x, (x - loc) / scale)
        return z * np.where(valid, 1, np.nan), end, scale, *shapes

    def _at_point(self, is_log: bool, *args: Value, **named: Value) -> Value:
        z, end, scale, *shapes = self._standardize(args, named)
        is_outside = (z < self.theirs.a) | (z > end) | np.isinf(z)
        if self.mass:
            is_outside, z = is_outside | (z > np.floor(z)), np.floor(z)
        if self.mass and not is_log:
            return np.where(is_outside, 0, self.mass(z, *shapes))
        logarithm = np.where(is_outside, -np.inf, self.log_density(z, *shapes) - np.log(scale))
        return logarithm if is_log else density(logarithm)

    def _tail(self, which: str, before: float, after: float, *args: Value, **named: Value) -> Value:
        """`before` and `after` are the results outside the support."""
        z, end, _, *shapes = self._standardize(args, named)
        is_before = z < self.theirs.a if self.mass else z <= self.theirs.a
        within = getattr(self.tails, which)(np.floor(z) if self.mass else z, *shapes)
        return np.where(is_before, before, np.where(z >= end, after, within))

    pdf = pmf = partialmethod(_at_point, False)
    logpdf = logpmf = partialmethod(_at_point, True)
    cdf = partialmethod(_tail, "below", 0, 1)
    sf = partialmethod(_tail, "above", 1, 0)
    logcdf = partialmethod(_tail, "log_below", -np.inf, 0)
    logsf = partialmethod(_tail, "log_above", 0, -np.inf)
