"""The distributions of one variable, each in its standard form: loc is 0 and scale is 1."""

import math

import numpy as np
from scipy import stats

from autograd.graph import Value
from autograd.ops.elementwise import LOG_2
from autograd.ops.rare import special as rules
from autograd.ops.rare.special import ROOT_2, beta_log_density, gamma_log_density, special
from autograd.scipy.stats.location_scale import Family
from autograd.scipy.stats.tails import BETA, GAMMA, NORMAL, T, symmetric, with_logs

LOG_2PI = math.log(2 * math.pi)


def _log_bell(z: Value) -> Value:
    return -(z**2 + LOG_2PI) / 2


def _log_lognorm(z: Value, s: Value) -> Value:
    return np.where(z == 0, -np.inf, _log_bell(np.log(z) / s) - np.log(s * z))


def _log_logistic(z: Value) -> Value:
    return special.log_expit(z) + special.log_expit(-z)


def _log_chi2(z: Value, df: Value) -> Value:
    return gamma_log_density(z / 2, df / 2) - LOG_2


WEIBULL = with_logs(
    lambda z, c: -np.expm1(-(z**c)),
    lambda z, c: np.exp(-(z**c)),
    lambda z, c: c * np.log(z),
    lambda z, c: -(z**c),
)
LAPLACE = symmetric(
    lambda z: np.where(z < 0, np.exp(z) / 2, 1 - np.exp(-z) / 2),
    lambda z: np.where(z < 0, z - LOG_2, np.log1p(-np.exp(-z) / 2)),
)
CAUCHY = symmetric(lambda z: np.arctan2(1, -z) / np.pi)
HALF_NORMAL = with_logs(
    lambda z: special.erf(z / ROOT_2),
    lambda z: special.erfc(z / ROOT_2),
    lambda z: np.log(z) + _log_bell(0) + LOG_2,
    lambda z: special.log_ndtr(-z) + LOG_2,
)

FAMILIES = [
    Family(stats.norm, _log_bell, NORMAL),
    Family(stats.halfnorm, lambda z: _log_bell(z) + LOG_2, HALF_NORMAL),
    Family(stats.lognorm, _log_lognorm, NORMAL.at(lambda z, s: [np.log(z) / s])),
    Family(stats.t, rules.t_log_density, T),
    Family(stats.cauchy, lambda z: -2 * np.log(np.hypot(1, z)) - math.log(math.pi), CAUCHY),
    Family(stats.laplace, lambda z: -abs(z) - LOG_2, LAPLACE),
    Family(stats.logistic, _log_logistic, symmetric(special.expit, special.log_expit)),
    Family(stats.expon, np.negative, WEIBULL.at(lambda z: (z, 1))),
    Family(stats.weibull_min, lambda z, c: np.log(c) + special.xlogy(c - 1, z) - z**c, WEIBULL),
    Family(stats.gamma, gamma_log_density, GAMMA),
    Family(stats.chi2, _log_chi2, GAMMA.at(lambda z, df: (z / 2, df / 2))),
    Family(stats.beta, beta_log_density, BETA),
    # As functions of their rate, these two are a gamma and a beta distribution.
    Family(
        stats.poisson,
        lambda k, mu: gamma_log_density(mu, k + 1),
        GAMMA.swapped().at(lambda k, mu: (mu, k + 1)),
        mass=lambda k, mu: rules.gamma_density(k + 1, mu),
        highest=lambda mu: np.where(mu >= 0, np.inf, np.nan),
    ),
    Family(
        stats.binom,
        lambda k, n, p: beta_log_density(p, k + 1, n - k + 1) - np.log1p(n),
        BETA.swapped().at(lambda k, n, p: (p, k + 1, n - k)),
        mass=lambda k, n, p: rules.beta_density(k + 1, n - k + 1, p) / (n + 1),
        highest=lambda n, p: np.where((n == np.floor(n)) & (p >= 0) & (p <= 1), n, np.nan),
    ),
]
