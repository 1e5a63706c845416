"""Rules for SciPy's special functions. This is imported when one first meets a Tensor."""

import inspect
import math
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.special

from autograd.graph import REGISTRY, Array, Rule, Value
from autograd.ops.activations import one_minus_sigmoid
from autograd.ops.declare import both_ways, built_in, elementwise, ufunc
from autograd.ops.elementwise import divide_keeping_zero, xlogy
from autograd.support.refusals import unsupported

# With SCIPY_ARRAY_API=1, SciPy wraps each ufunc in a function that does not take Tensors.
special = SimpleNamespace(**{name: inspect.unwrap(f) for name, f in vars(scipy.special).items()})
psi = special.psi  # the derivative of log gamma
ROOT_PI, ROOT_2 = math.sqrt(math.pi), math.sqrt(2)


def _no_rule(name: str, parameter: str) -> Rule:
    def refuse(*args: Value) -> Value:
        raise unsupported(f"the gradient of {name} for {parameter}")

    return refuse


# The gamma family


@elementwise(None, lambda g, out, n, x: g * polygamma(n + 1, x))
def polygamma(n: Array, x: Array) -> Any:
    return special.polygamma(n, x)


def gamma_log_density(x: Value, a: Value) -> Value:
    return special.xlogy(a - 1, x) - x - special.gammaln(a)


def beta_log_density(x: Value, a: Value, b: Value) -> Value:
    return special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b)


def gamma_density(a: Value, x: Value) -> Value:
    """A logarithm has no derivative at x = 0, so there the power of x stays outside of exp."""
    edge, inner = np.where(x == 0, x, 1), np.where(x == 0, 1, x)
    logarithm = special.xlogy(a - 1, inner) - x - special.gammaln(a)
    return np.where(x == np.inf, 0, edge ** (a - 1) * np.exp(logarithm))


def beta_density(a: Value, b: Value, x: Value) -> Value:
    edges = np.where(x == 0, x, 1) ** (a - 1) * np.where(x == 1, 1 - x, 1) ** (b - 1)
    left, right = np.where(x == 0, 1, x), np.where(x == 1, 0, -x)
    logarithm = special.xlogy(a - 1, left) + special.xlog1py(b - 1, right) - special.betaln(a, b)
    return edges * np.exp(logarithm)


def _rgamma_rule(g: Value, out: Value, x: Value) -> Value:
    """psi has poles at 0, -1, -2 and so on, where 1 / gamma is smooth. So reflect x to 1 - x."""
    is_left = x < 0.5
    y = np.where(is_left, 1 - x, x)
    waves = np.cos(np.pi * x) - np.sin(np.pi * x) * psi(y) / np.pi
    return g * np.where(is_left, special.gamma(y) * waves, -out * psi(y))


ufunc(special.gamma, lambda g, out, x: g * out * psi(x))
ufunc(special.rgamma, _rgamma_rule)
ufunc(special.gammaln, lambda g, out, x: g * psi(x))
ufunc(special.loggamma, lambda g, out, x: g * psi(x))
REGISTRY[special.gammasgn] = built_in("gammasgn", special.gammasgn, None)
ufunc(special.psi, lambda g, out, x: g * polygamma(1, x))
ufunc(
    special.poch,
    lambda g, out, x, m: g * out * (psi(x + m) - psi(x)),
    lambda g, out, x, m: g * out * psi(x + m),
)
ufunc(special.betaln, *both_ways(lambda g, out, a, b: g * (psi(a) - psi(a + b))))
ufunc(special.beta, *both_ways(lambda g, out, a, b: g * out * (psi(a) - psi(a + b))))


def _incomplete(function: Any, inverse: Any, slope: Any, shapes: int) -> None:
    """Declare function(*shape parameters, x) and its inverse. `slope` is the derivative for x."""
    refusals = [_no_rule(function.__name__, "a shape parameter")] * shapes
    ufunc(function, *refusals, lambda g, out, *args: g * slope(*args))
    ufunc(inverse, *refusals, lambda g, out, *args: g / slope(*args[:-1], out))


_incomplete(special.gammainc, special.gammaincinv, gamma_density, 1)
_incomplete(special.gammaincc, special.gammainccinv, lambda a, x: -gamma_density(a, x), 1)
_incomplete(special.betainc, special.betaincinv, beta_density, 2)
_incomplete(special.betaincc, special.betainccinv, lambda a, b, x: -beta_density(a, b, x), 2)


# The error function, and the normal and t distributions


def _bell(x: Value) -> Value:
    """exp(-x**2). It is 0 long before 40, and the limit keeps its derivative at infinity 0 too."""
    return np.exp(-(np.clip(x, -40, 40) ** 2))


def _erfcx_rule(g: Value, out: Value, x: Value) -> Value:
    """Far to the right the two terms cancel, so use the asymptotic series there."""
    is_far = x > 10
    r = 0.5 / np.where(is_far, x, 1) ** 2
    series = 0.0
    for odd in range(29, 0, -2):
        series = -odd * r * (1 + series)
    return g * 2 / ROOT_PI * np.where(is_far, series, ROOT_PI * x * out - 1)


def _log_ndtr_rule(g: Value, out: Value, x: Value) -> Value:
    """The density over the probability. On the left both underflow, but erfcx is their ratio."""
    on_left = ROOT_2 / ROOT_PI / special.erfcx(-np.where(x < 0, x, 0) / ROOT_2)
    return g * np.where(x < 0, on_left, _bell(x / ROOT_2) / np.exp(out) / (ROOT_2 * ROOT_PI))


def t_log_density(x: Value, df: Value) -> Value:
    is_normal = np.isinf(df)
    df = np.where(is_normal, 1.0, df)
    peak = np.log(special.poch(df / 2, 0.5)) - np.log(df * np.pi) / 2
    normal = -(x**2) / 2 - math.log(ROOT_2 * ROOT_PI)
    return np.where(is_normal, normal, peak - (df + 1) / 2 * np.log1p(x**2 / df))


ufunc(special.erf, lambda g, out, x: g * 2 / ROOT_PI * _bell(x))
ufunc(special.erfc, lambda g, out, x: -g * 2 / ROOT_PI * _bell(x))
ufunc(special.erfi, lambda g, out, x: g * 2 / ROOT_PI * np.exp(x**2))
ufunc(special.erfcx, _erfcx_rule)
ufunc(special.dawsn, lambda g, out, x: g * (1 - 2 * x * out))
ufunc(special.erfinv, lambda g, out, y: g * ROOT_PI / 2 * np.exp(out**2))
ufunc(special.erfcinv, lambda g, out, y: -g * ROOT_PI / 2 * np.exp(out**2))
ufunc(special.ndtr, lambda g, out, x: g * _bell(x / ROOT_2) / (ROOT_2 * ROOT_PI))
ufunc(special.log_ndtr, _log_ndtr_rule)
ufunc(special.ndtri, lambda g, out, p: g * ROOT_2 * ROOT_PI * np.exp(out**2 / 2))
ufunc(
    special.stdtr,
    _no_rule("the t distribution's cdf", "its degrees of freedom"),
    lambda g, out, df, x: g * np.exp(t_log_density(x, df)),
)

# Logarithms and their relatives

ufunc(special.expit, lambda g, out, x: g * out * one_minus_sigmoid(x))
ufunc(special.log_expit, lambda g, out, x: g * one_minus_sigmoid(x))
ufunc(special.logit, lambda g, out, p: g / (p * (1 - p)))
REGISTRY[special.log1p], REGISTRY[special.expm1] = np.log1p, np.expm1
ufunc(special.entr, lambda g, out, x: -g * (np.log(x) + 1))
ufunc(special.xlogy, *xlogy.rules, key="scipy_xlogy")
ufunc(
    special.xlog1py,
    lambda g, out, x, y: g * np.log1p(y),
    lambda g, out, x, y: g * divide_keeping_zero(x, 1 + y),
)
ufunc(
    special.rel_entr,
    lambda g, out, x, y: g * (np.log(x / y) + 1),
    lambda g, out, x, y: -g * divide_keeping_zero(x, y),
)

# Bessel functions. Each derivative is a sum of the two neighbouring orders, even at x = 0.


def _bessel(family: Any, below: int, above: int, fixed: Any = (), scaling: Any = None) -> None:
    """Declare family(v, x). `fixed` holds SciPy's faster functions for the orders 0 and 1."""

    def scaled(slope: Value, out: Value, x: Value) -> Value:
        return slope + scaling(x) * out if scaling else slope

    def rule(g: Value, out: Value, v: Value, x: Value) -> Value:
        return g * scaled((below * family(v - 1, x) + above * family(v + 1, x)) / 2, out, x)

    ufunc(family, _no_rule(family.__name__, "its order"), rule)
    if fixed:
        ufunc(fixed[0], lambda g, out, x: g * scaled(above * fixed[1](x), out, x))
        ufunc(fixed[1], lambda g, out, x: rule(g, out, 1, x))


_bessel(special.jv, 1, -1, (special.j0, special.j1))
_bessel(special.yv, 1, -1, (special.y0, special.y1))
_bessel(special.iv, 1, 1, (special.i0, special.i1))
_bessel(special.kv, -1, -1, (special.k0, special.k1))
_bessel(special.ive, 1, 1, (special.i0e, special.i1e), lambda x: -np.sign(x))  # times exp(-|x|)
_bessel(special.kve, -1, -1, (special.k0e, special.k1e), lambda x: 1)  # times exp(x)
_bessel(special.jve, 1, -1)  # for real x, these two are jv and yv
_bessel(special.yve, 1, -1)
_bessel(special.yn, 1, -1)
_bessel(special.kn, -1, -1)
