"""The distributions of several variables."""

import numpy as np
from scipy import stats

from autograd.graph import Value
from autograd.ops.plain import require
from autograd.ops.rare.special import special
from autograd.scipy.linalg import solve_triangular
from autograd.scipy.stats.families import LOG_2PI
from autograd.scipy.stats.location_scale import density, floats


class MultivariateNormal:
    """As in SciPy, only the lower triangle of cov is read."""

    def logpdf(
        self, x: Value, mean: Value = None, cov: Value = 1, allow_singular: bool = False
    ) -> Value:
        mean, cov = self._parameters(mean, cov)
        x = floats(x)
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
        return density(self.logpdf(*args, **named))

    def entropy(self, mean: Value = None, cov: Value = 1, allow_singular: bool = False) -> Value:
        """A singular cov raises LinAlgError, even if it is allowed."""
        mean, cov = self._parameters(mean, cov)
        return len(mean) * (1 + LOG_2PI) / 2 + np.log(np.diag(np.linalg.cholesky(cov))).sum()

    def _parameters(self, mean: Value, cov: Value) -> tuple[Value, Value]:
        cov = floats(1 if cov is None else getattr(cov, "covariance", cov))  # of a stats.Covariance
        size = len(cov) if cov.ndim == 2 else 1
        mean = np.zeros(size) if mean is None else np.atleast_1d(floats(mean))
        if mean.ndim != 1 or cov.shape not in [mean.shape * n for n in range(3)]:
            raise ValueError(f"a mean of shape {mean.shape} does not fit a cov of {cov.shape}")
        return mean, cov if cov.ndim == 2 else cov * np.eye(len(mean))


def _is_on_simplex(x: Value, alpha: Value) -> Value:
    is_allowed = (alpha > 0) & ((x.T > 0) | ((x.T == 0) & (alpha >= 1)))
    return is_allowed.T & (abs(x.sum(axis=0) - 1) <= 1e-9) & (alpha.shape == x.shape[:1])


class Dirichlet:
    """The entries of a point lie along the first axis. SciPy says what is wrong with a bad one."""

    def logpdf(self, x: Value, alpha: Value) -> Value:
        x, alpha = floats(x), floats(alpha)
        if len(x) == len(alpha) - 1:
            x = np.concatenate([x, 1 - x.sum(axis=0, keepdims=True)])
        require(x, alpha, valid=_is_on_simplex, complain=stats.dirichlet.logpdf)
        log_volume = special.gammaln(alpha).sum() - special.gammaln(alpha.sum())
        return np.squeeze(special.xlogy(alpha - 1, x.T).sum(axis=-1).T - log_volume)

    def pdf(self, x: Value, alpha: Value) -> Value:
        return density(self.logpdf(x, alpha))
