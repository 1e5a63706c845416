"""The probabilities below and above a point, with logarithms that stay finite far out."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from autograd.graph import Handle, Value
from autograd.ops.rare.special import beta_log_density, gamma_log_density, special, t_log_density

Formula = Callable[..., Value]  # of the point z and the shape parameters
FAR = 1e-100  # a smaller probability, or its square in a second derivative, may underflow


class Tails(NamedTuple):
    """The cdf, the survival function and their logarithms."""

    below: Formula
    above: Formula
    log_below: Formula
    log_above: Formula

    def at(self, change: Formula) -> "Tails":
        """The tails of another distribution, whose arguments `change` turns into these ones."""
        return Tails(*(lambda *args, f=f: f(*change(*args)) for f in self))

    def swapped(self) -> "Tails":
        return Tails(self.above, self.below, self.log_above, self.log_below)


def symmetric(below: Formula, log_below: Formula | None = None) -> Tails:
    """Leave out log_below if the probability never underflows."""
    logarithm = log_below or _logarithm(below, lambda z: below(-z), lambda z: np.log(below(z)))
    return Tails(below, lambda z: below(-z), logarithm, lambda z: logarithm(-z))


def with_logs(below: Formula, above: Formula, far_below: Formula, far_above: Formula) -> Tails:
    """The two `far` formulas give the logarithms where the probability is less than FAR."""
    logs = _logarithm(below, above, far_below), _logarithm(above, below, far_above)
    return Tails(below, above, *logs)


def _logarithm(probability: Formula, complement: Formula, far: Formula) -> Formula:
    def formula(*args: Value) -> Value:
        p = probability(*args)
        # Near 1, the complement has the digits that the probability has lost.
        near, is_far = np.where(p < 0.5, np.log(p), np.log1p(-complement(*args))), p < FAR
        if not isinstance(is_far, Handle) and not is_far.any():  # a traced one may change
            return near
        return np.where(is_far, far(*args), near)

    return formula


# Far out, a tail of the gamma or the beta distribution is the density times a continued fraction.


def _log_fraction(pair: Callable[[int], tuple[Value, Value]]) -> Value:
    """log(1 / (1 + d1 / (1 + d2 / ...))), where pair(m) gives d(2m + 1) and d(2m + 2)."""
    rest = 1.0
    for odd, even in map(pair, reversed(range(8))):  # beyond FAR, these give every digit
        rest = 1 + odd / (1 + even / rest)
    return -np.log(rest)


def _lower_fraction(a: Value, slope: Value, x: Value) -> Value:
    """For I(a, b, x), slope is (a + b) x. The gamma's lower tail is the limit as x goes to 0."""

    def pair(m: int) -> tuple[Value, Value]:
        odd = -(a + m) / (a + 2 * m) * (slope + m * x)
        even = (m + 1) / (a + 2 * m + 2) * (slope - (a + m + 1) * x)
        return odd / (a + 2 * m + 1), even / (a + 2 * m + 1)

    return _log_fraction(pair) - np.log(a)


def _far_in_t(z: Value, df: Value) -> Value:
    x = df / (df + z**2)
    rest = np.log(abs(z) / 2) + _lower_fraction(df / 2, (df + 1) / 2 * x, x)
    return np.where(np.isinf(df), special.log_ndtr(-abs(z)), t_log_density(z, df) + rest)


def _far_in_beta(z: Value, a: Value, b: Value, x: Value, own: Value) -> Value:
    """x is the distance from the nearer end, and `own` is the parameter of that end."""
    return beta_log_density(z, a, b) + np.log(z * (1 - z)) + _lower_fraction(own, (a + b) * x, x)


NORMAL = symmetric(special.ndtr, special.log_ndtr)
T = with_logs(
    lambda z, df: special.stdtr(df, z), lambda z, df: special.stdtr(df, -z), _far_in_t, _far_in_t
)
GAMMA = with_logs(
    lambda z, a: special.gammainc(a, z),
    lambda z, a: special.gammaincc(a, z),
    lambda z, a: gamma_log_density(z, a) + np.log(z) + _lower_fraction(a, z, 0),
    lambda z, a: gamma_log_density(z, a) + _log_fraction(lambda m: ((m + 1 - a) / z, (m + 1) / z)),
)
BETA = with_logs(
    lambda z, a, b: special.betainc(a, b, z),
    lambda z, a, b: special.betaincc(a, b, z),
    lambda z, a, b: _far_in_beta(z, a, b, z, a),
    lambda z, a, b: _far_in_beta(z, a, b, 1 - z, b),
)
