"""Calls of NumPy and SciPy as their users write them. Each line is one test of every kind."""

import re

import numpy as np

_rng = np.random.default_rng(0)
ARRAYS = {
    "s": np.array(0.7),  # single numbers
    "r": np.array(1.9),
    "u": _rng.normal(size=3),  # vectors
    "v": _rng.normal(size=3),
    "w": _rng.normal(size=6),
    "p": _rng.uniform(0.1, 0.9, 3),  # between 0 and 1
    "k": _rng.uniform(1.2, 4, 3),  # above 1
    "A": _rng.normal(size=(3, 3)),
    "B": _rng.normal(size=(3, 3)),
    "S": np.cov(_rng.normal(size=(3, 9))),  # positive definite
    "W": _rng.normal(size=(2, 3)),  # wide
    "X": _rng.normal(size=(5, 3)),  # tall
    "Y": _rng.normal(size=(5, 2)),
    "T": _rng.normal(size=(2, 3, 4)),
}
MASK = np.array([[True, False, True], [False, False, True]])
CONSTANTS = {
    "MASK": MASK,
    "GAPS": np.where(MASK, 0, np.nan).astype(np.float32),  # adding it makes entries NaN
    "join": lambda parts: np.concatenate([*parts], axis=None),
    "windows": np.lib.stride_tricks.sliding_window_view,
}


def lines(text):
    return [call.strip() for call in re.split(r"[;\n]", text) if call.strip()]


def function_of(call, **modules):
    """The call as a function of the ARRAYS that it names, and those arrays."""
    names = [name for name in ARRAYS if re.search(rf"(?<![\w.\"]){name}(?![\w=])", call)]
    f = eval(f"lambda {', '.join(names)}: {call}", {"np": np, **CONSTANTS, **modules})
    return f, [ARRAYS[name].copy() for name in names]


NUMPY = lines("""
windows(w, 2); windows(w, 5); windows(T, (2, 3), (1, 2)); windows(w, (2, 3), (0, 0))
np.fliplr(T); np.flipud(W); np.rot90(W); np.rot90(T, 2, (2, 0)); np.rot90(T, -1, (1, 2))
np.rot90(W, 4); np.rollaxis(T, 2); np.atleast_3d(W); join(np.atleast_1d(s, u, 2.0))
np.hsplit(W, 3)[1]; np.hsplit(w, [2])[1]; np.vsplit(X, [1])[1]; np.dsplit(T, 2)[0]
np.unstack(T, axis=1)[2]; np.stack(np.broadcast_arrays(W, u, 1.0)); np.dstack([u, v])
np.stack(np.meshgrid(u, w)); np.meshgrid(u, w, v, indexing="ij", sparse=True)[1]
np.append(W, s); np.append(W, [u], axis=0); np.delete(T, [0, 2], -1); np.delete(w, slice(1, 4))
np.insert(W, 1, u, 0); np.insert(w, [1, 1], 5); np.resize(u, (2, 4)); np.diagflat(W, 1)
np.block([[A, u[:, None]], [v, s]]); np.block([u, 1]); np.compress([0, 1, 1], W, 1)
np.extract(MASK, W); W.compress([True, False], 0); np.choose([1, 0, 1], [u, v])
np.select([MASK, ~MASK], [u, 2]); np.pad(W, 1, constant_values=(s, r)); W.T.flatten("A")
np.take(w, [7, -9], mode="wrap"); w[np.lexsort((w, w > 0))]
np.select([u > 0, v > 0], [u, v], s); np.select([MASK], [W]); np.pad(s, 2)
np.apply_along_axis(lambda row: np.outer(row, row[:2]), 1, T); np.apply_along_axis(np.sum, -2, T)
W.T.copy(); W.copy("F"); np.copy(W, "C"); w[::2].ravel(); W.reshape(6, copy=True)
W.flatten("F"); W.astype(np.float32, "C", copy=False).shape[0] * W; np.full_like(W, s, shape=4)
np.real(u) + np.imag(u); u.real * u.conj() + u.imag; np.conjugate(u); np.real_if_close(u)
np.array([s, r], like=s); np.asarray(u, like=u); np.asanyarray([u, v], like=u)
np.ascontiguousarray(W.T, like=W); np.full((2, 3), u, like=u); u * [s, r, 1.0]
np.dot(u, [s, 2, r]); np.concatenate([u, [s, r]]); np.where(u > 0, [s, r, s], u)

np.fmax(W + GAPS, u); np.fmin(u, W + GAPS); np.fmax(u, 0.1); np.fmod(3 * u, p); np.copysign(u, v)
np.float_power(k, u); np.float_power(u, 2); np.sinc(w); np.sinc(u / 10); np.sinc(u - u[0])
np.logaddexp2(W, u); join(divmod(3 * u, p)); join(divmod(7, k)); join(np.modf(3 * u))
np.ldexp(u, [1, -2, 3]); np.heaviside([-1, 0, 2], u); np.nan_to_num(W + GAPS)
np.nan_to_num(u + [0, np.inf, -np.inf], posinf=s, neginf=-9)

np.cumprod(w); W.cumprod(1); np.cumprod(T, 1); np.cumprod(w - w[2]); np.cumprod(s)
np.cumulative_sum(W, axis=1, include_initial=True); np.cumulative_prod(u, include_initial=True)
np.partition(w, 2); np.partition(X, [1, 3], axis=0); np.partition(W, 2, None); np.ptp(T, 1)
np.median(w); np.median(X, 0); np.median(T, (0, 2), keepdims=True); np.median(s)
np.quantile(w, 0.3); np.quantile(T, [0.1, 1.0], 1, keepdims=True); np.quantile(X, p, axis=0)
np.percentile(w, [[5, 50]]); np.quantile(w, 0.3, method="nearest"); np.quantile(w, [0.0, 1.0])
np.quantile(X, 0.4, 0, method="median_unbiased"); np.percentile(X, 30, 0, None, False, "midpoint")
np.nanmedian(W + GAPS, 1); np.nanquantile(W + GAPS, [0.3, 1], 1); np.nanpercentile(W + GAPS, 40)
np.nansum(W + GAPS, 0); np.nanprod(W + GAPS); np.nanmean(W + GAPS, 1, keepdims=True)
np.nanmax(W + GAPS, 1); np.nanmin(W + GAPS); np.nanvar(W + GAPS, ddof=1); np.nanstd(W + GAPS)
np.nancumsum(W + GAPS, 1); np.nancumprod(W + GAPS); np.nanmax(W + GAPS, 0, initial=0)
np.average(W); np.average(W, 1, p); join(np.average(T, (1, 0), abs(W.T), True, keepdims=True))
np.average([1, 2, 3], weights=p); np.cov(X.T); np.cov(u); np.cov(u, v, bias=True)
np.cov(X, Y, rowvar=False, ddof=2); np.cov(W, fweights=[1, 2, 3], aweights=p)
np.corrcoef(X, rowvar=False); np.corrcoef(u, v); np.bincount([2, 0, 2], u, minlength=4)

np.sum(W, 1, where=MASK); np.sum(W, initial=s); np.prod(W, where=MASK, initial=2)
np.max(W, 0, where=MASK, initial=-9); np.min(W, initial=0.0); np.max(W[:0], 0, initial=s)
np.mean(W, 1, where=MASK); np.var(W, where=MASK, ddof=1); np.std(T, (0, 1), where=MASK[..., None])
np.std(W, correction=1); np.var(W, 1, mean=W.mean(1, keepdims=True)); W.sum(0, None)
W.sum(0, float, None, True); W.std(1, None, None, 1); np.mean(W, dtype=float); W.max(1, None, True)
np.cumsum(W, 0, float); np.trace(A, 0, 0, 1, float); np.concatenate([u, v], dtype=float)
np.einsum("i,i", u, v, dtype=float); np.stack([u, v], 1, None); np.multiply(u, v, dtype=float)
np.divide(u, v, out=np.zeros(3, like=u), where=v > 0); np.sum(W, 0, out=np.ones(3, like=W))
np.sort(w, kind="stable"); np.take(w, [1], None, None, "raise"); np.diff(W, 1, 1, s, W[:, :2])
np.add.reduce(T, (0, 2)); np.multiply.reduce(W); np.maximum.reduce(W, 1, keepdims=True)
np.logaddexp.reduce(W, 1); np.subtract.reduce(X); np.hypot.reduce(W, 1, initial=2)
np.fmin.reduce(W); np.logaddexp2.accumulate(T, -1); np.subtract.accumulate(W, 1)
np.add.accumulate(W, 1); np.multiply.accumulate(X); np.maximum.accumulate(w)
np.minimum.accumulate(X, 0); np.logaddexp.accumulate(w); np.subtract.outer(W, u)
np.multiply.outer([1, 2], u); np.add.reduceat(w, [0, 4, 1])

np.linspace(s, r, 5); np.linspace(u, 2, 4, False, axis=1); join(np.linspace(0, r, 3, retstep=True))
np.linspace(s, r, 1); np.logspace(s, r, 3, base=2); np.logspace(0, 1, 4, base=k)
np.geomspace(s, r, 4); np.geomspace(k, 9, 3, axis=1); np.logspace(u, 2, 3, axis=1)
np.interp(w, [-np.inf, 0, np.inf], u); np.convolve(w, u, 1)
np.ediff1d(W, s, [1, 2]); np.trapezoid(w); np.trapezoid(W, u); np.trapezoid(T, dx=s, axis=1)
np.trapezoid(X, X**2, axis=0); np.trapezoid(T, u, axis=1); np.gradient(w); np.gradient(w, s)
np.gradient(w, np.cumsum(w**2 + 1), edge_order=2); np.gradient(W[:, 0]); join(np.gradient(X, s))
join(np.gradient(T, np.cumsum(k), 2.0, axis=(1, 2), edge_order=2)); np.gradient(u, [0, 1, 3])
np.interp(2 * w, np.sort(u), v); np.interp(s, [0, 1, 2], u); np.interp(3 * W, [-1, 0, 1], u, s, r)
np.interp(5 * w, k, v, period=2.5); np.interp([0, 1, 2], [0, 1, 2], u); np.interp(w, [0.0], u[:1])
np.convolve(w, u); np.convolve(u, w, "valid"); np.convolve(w, u[:2], "same"); np.convolve(s, u)
np.convolve(u, v, "valid"); np.convolve([1, 2], w, "same"); np.correlate(w, u)
np.correlate(u[:2], w, "same"); np.correlate(w, u[:2], "same"); np.correlate(u, w, "full")
np.polyval(u, W); np.polyval([1, 2, 3], u); np.polyval([s, r], u); np.vander(u); np.polyder(w, 2)
np.vander(u, 4, True); np.polyfit(X[:, 0], Y, 2); np.polyfit(u, v, 1, w=k)

np.kron(W, A); np.kron(u, T); np.kron(s, u); np.vdot(W, w); np.vecdot(W, u); np.cross(u, v)
np.cross(X, u); np.cross(W.T, u, axisa=0, axisc=0); np.linalg.cross(A, B, axis=0)
np.linalg.vecdot(A, B, axis=0); np.linalg.matmul(A, u); np.linalg.outer(u, w)
np.linalg.matrix_transpose(T); np.linalg.tensordot(W, A, axes=1); np.linalg.diagonal(T, offset=1)
np.take(A, [0, 0], 1); np.inner(A, X); np.gradient(A, axis=0); np.linalg.cholesky(S, upper=True)
np.linalg.trace(T); np.linalg.multi_dot([u, X.T, Y, W, v]); np.linalg.multi_dot([X, A])
np.linalg.matrix_power(A, 5); np.linalg.matrix_power(S, -2); np.linalg.matrix_power(A, 0) * A
np.linalg.matrix_power(T[..., :3], 2); np.linalg.tensorinv(A.reshape(3, 1, 3), 1)
np.linalg.tensorsolve(A.reshape(3, 1, 3), u); np.linalg.cond(X); np.linalg.cond(A, -2)
np.linalg.cond(A, 1); np.linalg.cond(A, "fro"); np.linalg.norm(X, 2); np.linalg.norm(W, -2)
np.linalg.norm(T, "nuc", (2, 0), True); np.linalg.norm(u, 0) * u; np.linalg.matrix_norm(T)
np.linalg.matrix_norm(T, ord=2); np.linalg.vector_norm(T)
np.linalg.vector_norm(T, axis=(0, 2), ord=3)
np.linalg.vector_norm(T, axis=1, keepdims=True, ord=np.inf)
np.linalg.eigvalsh(A); np.linalg.eigvalsh(T[..., :3], "U"); join(np.linalg.eigh(A))
np.linalg.eigh(T[..., :3], "U").eigenvectors; np.linalg.svdvals(T); join(np.linalg.svd(A))
join(np.linalg.svd(X, False)); join(np.linalg.svd(T)); np.linalg.svd(X).U[:, :3]; np.linalg.svd(X).S
np.linalg.svd(X.T, full_matrices=False).Vh; np.linalg.svd(W, compute_uv=False)
join(np.linalg.svd(A, hermitian=True)); np.linalg.svd(A, compute_uv=False, hermitian=True)
np.linalg.pinv(T, [0.5, 1e-6]); np.vecdot(W, u, keepdims=True)
join(np.linalg.qr(X)); join(np.linalg.qr(T)); np.linalg.qr(A, "r")
join(np.linalg.qr(W.T, "complete"))
np.linalg.pinv(X); np.linalg.pinv(T); np.linalg.pinv(Y @ W, 1e-6); np.linalg.pinv(X, rtol=0.5)
np.linalg.pinv(A, hermitian=True); join(np.linalg.lstsq(X, Y)); np.linalg.lstsq(X, Y[:, 0])[0]
np.linalg.lstsq(W, u[:2])[0]; np.linalg.lstsq(Y @ W, Y, 1e-6)[0]; np.linalg.lstsq(X, Y, 0.5)[0]
""") + (lines("np.matvec(T, w[:4]); np.vecmat(u, T)") if hasattr(np, "matvec") else [])

_OF_ANY_NUMBER = (
    "erf erfc erfcx erfi dawsn ndtr log_ndtr expit log_expit expm1 rgamma gamma gammaln"
)
_OF_A_FRACTION = "erfinv erfcinv ndtri logit entr log1p psi loggamma y0 y1 k0 k1 k0e k1e"
SCIPY = [
    *(f"special.{name}(3 * w)" for name in f"{_OF_ANY_NUMBER} j0 j1 i0 i1 i0e i1e".split()),
    *(f"special.{name}(p)" for name in _OF_A_FRACTION.split()),
    *(
        f"special.{name}(k, p)"
        for name in ["beta", "betaln", "poch", "xlogy", "xlog1py", "rel_entr"]
    ),
    *(
        f"special.{name}(2.5, k)"
        for name in ["gammainc", "gammaincc", "jv", "yv", "iv", "kv", "ive", "kve", "stdtr"]
    ),
    *(
        f"stats.{family}.{method}({arguments})"
        for family, arguments in [
            ("norm", "W, u, k"),
            ("t", "W, 3.5, s, scale=r"),
            ("gamma", "3 * W, 2.5, u, k"),
            ("chi2", "3 * W, df=3, loc=s"),
            ("beta", "W, 2, 3.5, -p, k"),
        ]
        for method in ("pdf", "logpdf", "cdf", "logcdf", "sf", "logsf")
    ),
    *(
        f"stats.poisson.{method}([[-1], [0], [2], [2.5]], k)"
        for method in ("pmf", "logpmf", "cdf", "logcdf", "sf", "logsf")
    ),
    *lines("""
special.yn(2, k); special.kn(2, k); special.betainc(2, 3.5, p); special.betaincc(2, 3.5, p)
special.jve(1, k); special.yve(1, k); special.gammaincinv(2, p); special.gammainccinv(2, p)
special.betainccinv(2, 3, p)
special.betaincinv(2, 3, p); special.erf([s, r]); stats.poisson.cdf(k=2, mu=r)
stats.multivariate_normal.logpdf(X, u, r * np.eye(3), allow_singular=True)
linalg.solve_banded((1, 1), A + [[0], [5], [0]], u); linalg.solve_banded((2, 0), A + 3, W.T)
special.j1(u - u[0]); special.i1(u - u[0]); special.rgamma(u - u[0] - 2); special.erfcx(60 * k)
special.log_ndtr(-12 * k); special.gammasgn(u) * u; special.polygamma(2, k); special.digamma(k)
special.polygamma([0, 1, 3], r); special.multigammaln(k, 3); special.logsumexp(W)
special.logsumexp([u, v], axis=0); special.logsumexp(W + 900, 1, p, True); special.softmax(W)
join(special.logsumexp(W, 1, u, return_sign=True)); special.log_softmax(W, axis=1)
stats.t.logpdf(W, k, u, r); stats.t.logpdf(u, np.inf); stats.gamma.logpdf(p, k, scale=r)
stats.beta.pdf([0, 0.5, 1], k, r); stats.chi2.logpdf(p, k); stats.norm(s, r).logpdf(u)
stats.norm.cdf([-np.inf, 0, np.inf], s, r); stats.norm.logsf(12 * k); stats.poisson(r).pmf(3)
stats.multivariate_normal.logpdf(X, u, S); stats.multivariate_normal.pdf(v, u, S)
stats.multivariate_normal(u, k).logpdf(T.mT); stats.multivariate_normal.logpdf(w, s, r)
stats.multivariate_normal.logpdf(u, cov=S); stats.multivariate_normal.entropy(u, S)
stats.multivariate_normal.logpdf(u, v); stats.dirichlet.logpdf(p / p.sum(), k)
stats.dirichlet.pdf(p[:2] / 2, k); stats.dirichlet(k).logpdf(special.softmax(X.T, 0))
stats.multivariate_normal.logpdf(X, u, S, True)
stats.multivariate_normal.pdf(Y @ W, None, W.T @ W, True)
linalg.solve_triangular(A, u); linalg.solve_triangular(A, W.T, "T", True)
linalg.solve_triangular(A, B, lower=True, unit_diagonal=True); linalg.cholesky(S)
linalg.cholesky(S, lower=True); np.triu(linalg.cho_factor(S)[0]); linalg.expm(A)
linalg.cho_solve(linalg.cho_factor(S), u); linalg.cho_solve((A, True), B); linalg.expm(T[..., :3])
linalg.expm([[s, r], [0, s]]); linalg.sqrtm(S); linalg.solve_sylvester(S, S + A / 9, B)
linalg.solve(A, u); linalg.solve(S, B, assume_a="pos"); linalg.inv(A); linalg.det(A)
"""),
]
