"""scipy.stats: densities and tail probabilities that take Tensors, for likelihoods."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from inspect import Parameter, Signature
from typing import Any

import numpy as np
from scipy import special, stats

from autograd.graph import Value
from autograd.numpy.wrapping import names_of
from autograd.ops.declare import built_in
from autograd.ops.elementwise import divide_keeping_zero, weigh
from autograd.ops.rare.special import gamma_density, t_log_density
from autograd.scipy.linalg import solve_triangular
from autograd.support.operands import holds_tensor, with_shape

__all__ = list(stats.__all__)
__getattr__ = names_of(stats, globals())

Formula = Callable[..., Value]
LOG_2PI = math.log(2 * math.pi)


@dataclass
class Distribution:
    """One of SciPy's distributions. A method that `ours` has too is ours when it gets a Tensor."""

    name: str
    ours: Any
    frozen: tuple[tuple[Value, ...], dict[str, Value]] | None = None

    def __call__(self, *parameters: Value, **named: Value) -> "Distribution":
        """Fill in the parameters, as in `norm(mean, spread).logpdf(x)`."""
        return replace(self, frozen=(parameters, named))

    def __reduce__(self) -> Any:
        return _named, (self.name, self.frozen)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        family, (parameters, named) = getattr(stats, self.name), self.frozen or ((), {})
        if name.startswith("_") or not hasattr(self.ours, name):
            return getattr(family(*parameters, **named) if self.frozen else family, name)
        theirs = getattr(family, name)

        def method(*args: Value, **kwargs: Value) -> Value:
            args, kwargs = (*args, *parameters), kwargs | named
            kwargs.pop("seed", None)  # it is only for drawing samples
            if not holds_tensor([args, *kwargs.values()]):
                return theirs(*args, **kwargs)
            with np.errstate(all="ignore"):  # formulas also run where they are not selected
                return getattr(self.ours, name)(*args, **kwargs)

        return method


def _named(name: str, frozen: Any) -> Distribution:
    return replace(globals()[name], frozen=frozen)  # type: ignore[no-any-return]


def _exp(logarithm: Value) -> Value:
    """A density of 0 has the gradient 0, although its logarithm has none."""
    return np.where(logarithm == -np.inf, 0, np.exp(logarithm))


@dataclass
class OneVariable:
    """Every method, from three formulas of (z, *shape parameters), where z = (x - loc) / scale."""

    family: Any  # SciPy's, for the support and the names of the parameters
    log_density: Formula
    below: Formula
    above: Formula
    log_below: Formula | None = None
    log_above: Formula | None = None

    def __post_init__(self) -> None:
        self.is_discrete = isinstance(self.family, stats.rv_discrete)
        needed = ["k" if self.is_discrete else "x"]
        needed += self.family.shapes.split(", ") if self.family.shapes else []
        optional = ["loc"] if self.is_discrete else ["loc", "scale"]
        self.parameters = Signature(
            [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in needed]
            + [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=None) for name in optional]
        )

    def _standardize(self, *args: Value, **named: Value) -> tuple[Value, ...]:
        """z, the scale and the shape parameters. z is NaN where the parameters are not valid."""
        given = {"scale": 1.0} | self.parameters.bind(*args, **named).arguments
        scale, loc = _floats(given.pop("scale")), _floats(given.pop("loc", 0.0))
        x, *shapes = map(_floats, given.values())
        valid = scale > 0
        for value in shapes:
            valid = valid & (value >= 0 if self.is_discrete else value > 0)
        is_unmoved = np.isinf(x) & np.isfinite(loc)  # so an infinite limit gives no NaN gradient
        z = np.where(is_unmoved, x, (x - loc) / scale)
        return z * np.where(valid, 1, np.nan), scale, *shapes

    def logpdf(self, *args: Value, **named: Value) -> Value:
        z, scale, *shapes = self._standardize(*args, **named)
        outside = (z < self.family.a) | (z > self.family.b) | np.isinf(z)
        return np.where(outside, -np.inf, self.log_density(z, *shapes) - np.log(scale))

    def pdf(self, *args: Value, **named: Value) -> Value:
        return _exp(self.logpdf(*args, **named))

    logpmf = logpdf

    def pmf(self, *args: Value, **named: Value) -> Value:
        """Poisson's. At a rate of 0 it has a slope, although its logarithm is -inf."""
        k, _, rate = self._standardize(*args, **named)
        is_impossible = (k < 0) | (k > np.floor(k)) | np.isinf(k)
        return np.where(is_impossible, 0, gamma_density(np.floor(k) + 1, rate))

    def _tail(self, formula: Formula, ends: tuple[float, float], args: Any, named: Any) -> Value:
        z, _, *shapes = self._standardize(*args, **named)
        is_before = z < self.family.a if self.is_discrete else z <= self.family.a
        within = np.where(z >= self.family.b, ends[1], formula(z, *shapes))
        return np.where(is_before, ends[0], within)

    def cdf(self, *args: Value, **named: Value) -> Value:
        return self._tail(self.below, (0, 1), args, named)

    def sf(self, *args: Value, **named: Value) -> Value:
        return self._tail(self.above, (1, 0), args, named)

    def logcdf(self, *args: Value, **named: Value) -> Value:
        formula = self.log_below or _logarithm(self.below, self.above)
        return self._tail(formula, (-np.inf, 0), args, named)

    def logsf(self, *args: Value, **named: Value) -> Value:
        formula = self.log_above or _logarithm(self.above, self.below)
        return self._tail(formula, (0, -np.inf), args, named)


def _floats(x: Value) -> Value:
    x = with_shape(x)
    return x if x.dtype == float else x.astype(float)


def _logarithm(probability: Formula, complement: Formula) -> Formula:
    """Near 1, the complement has the digits that the probability has lost."""

    def formula(*args: Value) -> Value:
        p = probability(*args)
        return np.where(p < 0.5, np.log(p), np.log1p(-complement(*args)))

    return formula


def _one_variable(family: Any, *formulas: Formula) -> Distribution:
    return Distribution(family.name, OneVariable(family, *formulas))


def _gamma_log_density(z: Value, a: Value) -> Value:
    return special.xlogy(a - 1, z) - z - special.gammaln(a)


norm = _one_variable(
    stats.norm,
    lambda z: -(z**2 + LOG_2PI) / 2,
    special.ndtr,
    lambda z: special.ndtr(-z),
    special.log_ndtr,
    lambda z: special.log_ndtr(-z),
)
t = _one_variable(
    stats.t, t_log_density, lambda z, df: special.stdtr(df, z), lambda z, df: special.stdtr(df, -z)
)
gamma = _one_variable(
    stats.gamma,
    _gamma_log_density,
    lambda z, a: special.gammainc(a, z),
    lambda z, a: special.gammaincc(a, z),
)
chi2 = _one_variable(
    stats.chi2,
    lambda z, df: _gamma_log_density(z / 2, df / 2) - math.log(2),
    lambda z, df: special.gammainc(df / 2, z / 2),
    lambda z, df: special.gammaincc(df / 2, z / 2),
)
beta = _one_variable(
    stats.beta,
    lambda z, a, b: special.xlogy(a - 1, z) + special.xlog1py(b - 1, -z) - special.betaln(a, b),
    lambda z, a, b: special.betainc(a, b, z),
    lambda z, a, b: special.betaincc(a, b, z),
)
poisson = _one_variable(
    stats.poisson,
    lambda k, mu: np.where(k > np.floor(k), -np.inf, _gamma_log_density(mu, np.floor(k) + 1)),
    lambda k, mu: special.gammaincc(np.floor(k) + 1, mu),
    lambda k, mu: special.gammainc(np.floor(k) + 1, mu),
)


class MultivariateNormal:
    """As in SciPy, only the lower triangle of cov is read."""

    def logpdf(
        self, x: Value, mean: Value = None, cov: Value = 1, allow_singular: bool = False
    ) -> Value:
        mean, cov = self._parameters(mean, cov)
        x = _floats(x)
        x = x[..., None] if not x.ndim or (x.ndim == 1 and len(mean) == 1) else x
        rows = (x - mean).reshape(-1, len(mean))
        if allow_singular:
            return np.squeeze(self._in_subspace(rows, cov).reshape(x.shape[:-1]))
        factor = np.linalg.cholesky(cov)
        # As a product, so that a row of NaN that is left out later leaves no NaN in the gradient.
        white = rows @ solve_triangular(factor, np.eye(len(mean)), lower=True, check_finite=False).T
        logs = -(np.sum(white**2, axis=1) + len(mean) * LOG_2PI) / 2 - np.log(np.diag(factor)).sum()
        return np.squeeze(logs.reshape(x.shape[:-1]))

    def _in_subspace(self, rows: Value, cov: Value) -> Value:
        """The density within the space that cov spans. The two limits are SciPy's."""
        cov, small = np.tril(cov) + np.tril(cov, -1).T, 1e6 * np.finfo(float).eps
        variances, inverse = np.linalg.eigvalsh(cov), np.linalg.pinv(cov, small)
        rank = np.sum(variances > small * variances[-1])
        # The logarithm of the product of the variances that are not 0. The others become `unit`.
        unit = 2.0 ** np.ceil(np.log2(variances[-1]))
        filled = np.linalg.slogdet(cov + unit * (np.eye(len(cov)) - cov @ inverse))[1]
        volume = filled - (len(cov) - rank) * np.log(unit) + rank * LOG_2PI
        logs = -(np.sum((rows @ inverse) * rows, axis=1) + volume) / 2
        gaps = np.linalg.norm(rows - rows @ inverse @ cov, axis=1)
        logs = np.where((gaps > 1e3 * small * variances[-1]) & (rank < len(cov)), -np.inf, logs)
        return np.where(variances[0] < -small * variances[-1], np.nan, logs)

    def pdf(self, *args: Value, **named: Value) -> Value:
        return _exp(self.logpdf(*args, **named))

    def entropy(self, mean: Value = None, cov: Value = 1) -> Value:
        mean, cov = self._parameters(mean, cov)
        return len(mean) * (1 + LOG_2PI) / 2 + np.log(np.diag(np.linalg.cholesky(cov))).sum()

    def _parameters(self, mean: Value, cov: Value) -> tuple[Value, Value]:
        cov = _floats(1 if cov is None else cov)
        size = len(cov) if cov.ndim == 2 else 1
        mean = np.zeros(size) if mean is None else np.atleast_1d(_floats(mean))
        if mean.ndim != 1 or cov.shape not in [mean.shape * n for n in range(3)]:
            raise ValueError(
                f"a mean of shape {mean.shape} does not fit a cov of shape {cov.shape}"
            )
        return mean, cov if cov.ndim == 2 else cov * np.eye(len(mean))


def _dirichlet_rule(wanted: Any, g: Value, out: Value, x: Value, alpha: Value) -> Any:
    g, pull = g[..., None], special.psi(alpha.sum()) - special.psi(alpha)
    return divide_keeping_zero(g * (alpha - 1), x.T).T, weigh(g, np.log(x.T) + pull)


class Dirichlet:
    """SciPy's own function computes the value, and so checks that x lies on the simplex."""

    _logpdf = built_in(
        "dirichlet_logpdf",
        lambda x, alpha: np.reshape(stats.dirichlet.logpdf(x, alpha), x.shape[1:]),
        _dirichlet_rule,
        joint=True,
    )

    def logpdf(self, x: Value, alpha: Value) -> Value:
        x, alpha = with_shape(x), _floats(alpha)
        if len(x) == len(alpha) - 1:
            x = np.concatenate([x, 1 - x.sum(axis=0, keepdims=True)])
        return np.squeeze(self._logpdf(x, alpha))

    def pdf(self, x: Value, alpha: Value) -> Value:
        return _exp(self.logpdf(x, alpha))


multivariate_normal = Distribution("multivariate_normal", MultivariateNormal())
dirichlet = Distribution("dirichlet", Dirichlet())

# HIPS autograd has a module for each: `import autograd.scipy.stats.norm as norm`.
for _name, _value in list(globals().items()):
    if isinstance(_value, Distribution):
        sys.modules[f"{__name__}.{_name}"] = _value  # type: ignore[assignment]
