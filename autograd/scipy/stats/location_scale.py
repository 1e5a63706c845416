"""Every method of a distribution of one variable, from formulas for its standard form."""

from dataclasses import dataclass
from inspect import Parameter, Signature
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

    def __post_init__(self) -> None:
        needed = ["k" if self.mass else "x", *(self.theirs.shapes or "").replace(",", " ").split()]
        optional = ["loc"] if self.mass else ["loc", "scale"]
        self.parameters = Signature(
            [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in needed]
            + [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=None) for name in optional]
        )

    def _standardize(self, args: Any, named: Any) -> tuple[Value, ...]:
        """z, the end of its support, the scale and the shapes. z is NaN if they are not valid."""
        given = {"scale": 1.0} | self.parameters.bind(*args, **named).arguments
        scale, loc = floats(given.pop("scale")), floats(given.pop("loc", 0.0))
        x, *shapes = map(floats, given.values())
        end = self.highest(*shapes) if self.highest else self.theirs.b
        valid = scale > 0
        for value in shapes:
            valid = valid & (end >= 0 if self.highest else value > 0)
        is_unmoved = np.isinf(x) & np.isfinite(loc)  # so an infinite limit gives no NaN gradient
        z = np.where(is_unmoved, x, (x - loc) / scale)
        return z * np.where(valid, 1, np.nan), end, scale, *shapes

    def _at_point(self, formula: Any, args: Any, named: Any, is_log: bool) -> Value:
        z, end, scale, *shapes = self._standardize(args, named)
        is_outside = (z < self.theirs.a) | (z > end) | np.isinf(z)
        if self.mass:
            is_outside, z = is_outside | (z > np.floor(z)), np.floor(z)
        within = formula(z, *shapes) - np.log(scale)  # only a mass is no logarithm: its scale is 1
        return np.where(is_outside, -np.inf if is_log else 0, within)

    def _tail(self, formula: Formula, ends: tuple[float, float], args: Any, named: Any) -> Value:
        z, end, _, *shapes = self._standardize(args, named)
        is_before = z < self.theirs.a if self.mass else z <= self.theirs.a
        within = formula(np.floor(z) if self.mass else z, *shapes)
        return np.where(is_before, ends[0], np.where(z >= end, ends[1], within))

    def logpdf(self, *args: Value, **named: Value) -> Value:
        return self._at_point(self.log_density, args, named, is_log=True)

    logpmf = logpdf

    def pdf(self, *args: Value, **named: Value) -> Value:
        return density(self.logpdf(*args, **named))

    def pmf(self, *args: Value, **named: Value) -> Value:
        return self._at_point(self.mass, args, named, is_log=False)

    def cdf(self, *args: Value, **named: Value) -> Value:
        return self._tail(self.tails.below, (0, 1), args, named)

    def sf(self, *args: Value, **named: Value) -> Value:
        return self._tail(self.tails.above, (1, 0), args, named)

    def logcdf(self, *args: Value, **named: Value) -> Value:
        return self._tail(self.tails.log_below, (-np.inf, 0), args, named)

    def logsf(self, *args: Value, **named: Value) -> Value:
        return self._tail(self.tails.log_above, (0, -np.inf), args, named)
