"""NumPy's and SciPy's functions at awkward points: ties, zeros, NaNs and far tails."""

import numpy as np
import pytest

import autograd as ag
from autograd import Tensor, grad, hessian
from autograd.scipy import linalg, special, stats

NAN, INF = np.nan, np.inf
TURN = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3))).Q
REPEATED = TURN @ np.diag([1.0, 1.0, 3.0]) @ TURN.T  # equal only up to rounding
TOP = np.outer(TURN[:, 2], TURN[:, 2])


def symmetric(a):
    return (a + a.T) / 2


# name: (function, input, gradient of the sum of its output)
EDGES = {
    "cumprod with a zero": (np.cumprod, [2.0, 0, 3], [1, 8, 0]),
    "cumprod with two": (np.cumprod, [0.0, 0, 3], [1, 0, 0]),
    "cumprod before a NaN": (lambda x: np.cumprod(x)[:2], [2.0, 3, NAN], [4, 2, 0]),
    "convolve over a gap": (
        lambda v: np.nansum(np.convolve([1, 2, 4, NAN, 8], v, "valid")),
        [1.0, 1],
        [6, 3],
    ),
    "normal rows with a gap": (
        lambda v: np.nansum(stats.multivariate_normal.logpdf([[2, 0], [NAN, 1]], [0, 0], v)),
        [1.0, 1],
        [1.5, -0.5],
    ),
    "a Dirichlet density of 0": (lambda a: stats.dirichlet.pdf([0, 1], a), [2.0, 2], [0, 0]),
    "running max with ties": (np.maximum.accumulate, [5.0, 5, 1, 5], [7 / 3, 4 / 3, 0, 1 / 3]),
    "tied median": (np.median, [2.0, 2, 2, 1, 9], [1 / 3, 1 / 3, 1 / 3, 0, 0]),
    "median beside infinity": (np.median, [1.0, 2, INF], [0, 1, 0]),
    "quantile's q at an entry": (lambda q: np.quantile([0.0, 2, 4], q), [0.0, 0.5, 1], [4, 4, 4]),
    "tied partition": (lambda x: np.partition(x, 0)[0], [1.0, 5, 1], [0.5, 0, 0.5]),
    "tied fmax": (lambda x: np.fmax(x, [1, NAN, 0]), [1.0, 2, NAN], [0.5, 1, 0]),
    "nanmean": (np.nanmean, [1.0, NAN, 3], [0.5, 0, 0.5]),
    "nansum after a product": (lambda x: np.nansum(x * [2, NAN]), [1.0, 1], [2, 0]),
    "nanmean after log": (lambda x: np.nanmean(np.log(x) ** 2), [-1.0, np.e], [0, 2 / np.e]),
    "nanmedian after sqrt": (lambda x: np.nanmedian(np.sqrt(x)), [-1.0, 4], [0, 0.25]),
    "nanstd of equals": (np.nanstd, [3.0, NAN, 3], [0, 0, 0]),
    "nanmax": (np.nanmax, [1.0, NAN, 1], [0.5, 0, 0.5]),
    "nan_to_num": (lambda x: np.nan_to_num(np.sqrt(x)), [-1.0, 4], [0, 0.25]),
    "where= in a sum": (lambda x: np.sum(np.log(x), where=x > 0), [0.0, 2], [0, 0.5]),
    "where= in a ufunc": (
        lambda x: np.divide(1, x, out=np.zeros_like(x), where=x != 0),
        [0.0, 2],
        [0, -0.25],
    ),
    "interp at a knot": (lambda x: np.interp(x, [0, 1, 2], [0, 1, 4]), [1.0, 5, INF], [2, 0, 0]),
    "sinc at 0": (np.sinc, [0.0, 1e-9], [0, -(np.pi**2) / 3 * 1e-9]),
    "polyval at 0": (lambda x: np.polyval([3, 2, 1], x) + np.vander(x, 3), [0.0], [7]),
    "equal eigenvalues": (lambda a: np.linalg.eigvalsh(a) ** 2, np.eye(3), 2 * np.eye(3)),
    "the largest of them": (lambda a: np.linalg.eigh(a)[0][-1], np.eye(2), np.eye(2) / 2),
    "nearly equal eigenvalues": (
        lambda a: np.log(np.linalg.eigvalsh(symmetric(a))),
        REPEATED,
        np.linalg.inv(REPEATED),
    ),
    "the vector beside them": (
        lambda a: ((TURN[:, 0] + TURN[:, 2]) @ np.linalg.eigh(symmetric(a))[1][:, -1]) ** 2,
        REPEATED,
        symmetric(np.outer(TURN[:, 0], TURN[:, 2])),
    ),
    "equal singular values": (lambda a: np.linalg.svd(a)[1], TURN[:, :2], TURN[:, :2]),
    "singular values of 0": (
        lambda a: np.linalg.norm(a, "nuc"),
        np.zeros((2, 3)),
        np.zeros((2, 3)),
    ),
    "spectral norm": (lambda a: np.linalg.norm(a, 2), REPEATED, TOP),
    "pinv of the identity": (np.linalg.pinv, np.eye(2), -np.ones((2, 2))),
    "pinv of it with rcond": (lambda a: np.linalg.pinv(a, 1e-3), np.eye(2), -np.ones((2, 2))),
    "expm at 0": (lambda a: 1e30 * linalg.expm(a), np.zeros((2, 2)), np.full((2, 2), 1e30)),
    "expit far out": (special.expit, [50.0, -1000], [np.exp(-50), 0]),
    "log_ndtr far out": (special.log_ndtr, [-1e10, 1e10], [1e10, 0]),
    "erfcx far out": (special.erfcx, [1e9], [-1e-18 / np.sqrt(np.pi)]),
    "xlogy at 0": (lambda y: special.xlogy(0, y), [0.0], [0]),
    "Bessel at 0": (special.j1, [0.0], [0.5]),
    "weights of 0": (lambda x: special.logsumexp(x, b=[0, 2]), [1e4, 1], [0, 1]),
    "outside the support": (lambda x: stats.gamma.pdf(x, 1), [-1.0, 1], [0, -1 / np.e]),
    "a cdf outside it": (lambda x: stats.beta.cdf(x, 0.5, 1), [-1.0, 0.25, 2], [0, 1, 0]),
    "a rate of 0": (lambda mu: stats.poisson.logpmf(0, mu), [0.0], [-1]),
    "one count at that rate": (lambda mu: stats.poisson.pmf([0, 1, 2], mu), [0.0] * 3, [-1, 1, 0]),
    "gammainc at its ends": (lambda x: special.gammainc(2, x), [0.0, INF], [0, 0]),
    "its slope at 0": (
        ag.elementwise_grad(lambda x: special.gammainc([2, 3], x)),
        [0.0, 0],
        [1, 0],
    ),
    "betainc's": (ag.elementwise_grad(lambda x: special.betainc(2, 2, x)), [0.0, 1], [6, -6]),
    "an open class": (
        ag.elementwise_grad(special.ndtr),
        [-INF, 1, INF],
        [0, -stats.norm.pdf(1), 0],
    ),
    "a censored limit": (lambda s: stats.norm.logcdf(INF, 0, s), [2.0], [0]),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", EDGES)
def test_gradient(name):
    f, x, expected = EDGES[name]
    value, gradient = ag.value_and_grad(lambda x: np.sum(f(x)))(np.array(x))
    np.testing.assert_allclose(value, np.sum(f(np.array(x))), rtol=1e-12)
    scale = np.abs(expected).max() if np.ndim(expected) > 1 else 0
    np.testing.assert_allclose(gradient, expected, rtol=1e-9, atol=1e-12 * scale)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "f",
    [np.median, np.nanmedian, np.nanmax, np.nanmean, np.nanstd, np.nansum, np.cumprod, np.cov]
    + [lambda x: np.quantile(x, [0, 0.25], axis=1), lambda x: np.nanquantile(x, 0.3, axis=1)]
    + [lambda x: np.nanmin(x, axis=1), lambda x: np.interp(x, [0, 1], [2, 3]), np.nan_to_num]
    + [lambda x: np.nanvar(x, 1, ddof=2), lambda x: np.interp([0.25, 1], [0, 1], x[1, :2])]
    + [np.maximum.accumulate, np.sinc, lambda x: np.fmin(x, x[::-1]), np.modf],
)
@pytest.mark.parametrize(
    "x", [[[NAN, NAN], [1, NAN], [2, 3]], [[INF, 1, 2], [-INF, -INF, 0]], [[3, 1], [2, 8]]]
)
def test_values_with_nan_infinity_and_whole_numbers(f, x):
    x = np.array(x)
    found = f(Tensor(x))
    np.testing.assert_allclose(np.array(found), np.array(f(x)), atol=1e-15, strict=True)


@pytest.mark.parametrize(
    ("f", "x", "message"),
    [
        (lambda a: np.linalg.eigh(a)[1][0, 0], REPEATED, "repeated eigenvalue.*eigvalsh"),
        (lambda a: np.linalg.svd(a)[0][0, 0], TURN, "repeated singular value"),
        (lambda a: np.linalg.svd(a)[0][0, -1], TURN[:, :1], "full_matrices=False"),
        (lambda a: np.linalg.qr(a, "complete").Q.sum(), TURN[:, :1], "reduced"),
        (
            lambda a: ((e := np.linalg.eigh(a))[1] * np.log(e[0]) @ e[1].T)[0, 0],
            np.eye(2),
            "repeat",
        ),
    ],
)
def test_vectors_that_are_not_determined_are_refused(f, x, message):
    with pytest.raises(np.linalg.LinAlgError, match=message):
        grad(f)(x)


@pytest.mark.parametrize("shift", [0, 1])
def test_a_second_derivative_at_repeated_eigenvalues_is_not_wrong_in_silence(shift):
    try:
        found = hessian(lambda a: np.sum((np.linalg.eigvalsh(a) - shift) ** 2))(np.eye(2))
    except np.linalg.LinAlgError:
        return
    assert np.isnan(found).any()


@pytest.mark.parametrize("p", [None, -2, 1, "fro"])
def test_the_condition_number_of_singular_matrices(p):
    x = np.array([np.zeros((2, 2)), [[1, 0], [2, 0]], [[1, 2], [3, 4]]])
    np.testing.assert_allclose(np.linalg.cond(Tensor(x), p).data, np.linalg.cond(x, p))


def test_the_largest_size_of_no_entries_is_0():
    assert np.linalg.norm(Tensor(np.zeros(0)), np.inf).item() == 0


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "f",
    [np.linalg.eigh, np.linalg.svd, np.logaddexp.accumulate]
    + [lambda x: np.linalg.tensorsolve(x, np.zeros(0)), lambda x: np.add.reduceat(x, [])]
    + [lambda x: np.cov(x, np.zeros(0)), lambda x: np.corrcoef(x, np.zeros(0))]
    + [lambda x: special.logsumexp(x.ravel(), return_sign=True)],
)
def test_a_matrix_with_no_entries(f):
    x = Tensor(np.zeros((0, 0)), requires_grad=True)
    found, expected = (y if isinstance(y, tuple) else (y,) for y in (f(x), f(x.data)))
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ag.stop_gradient(ours), theirs, strict=True)
    sum(np.sum(part) for part in found).backward()
    assert x.grad.shape == (0, 0)


@pytest.mark.parametrize("method", ["linear", "lower", "nearest", "inverted_cdf", "hazen"])
@pytest.mark.parametrize("q", [0.3, [0.3, 0.5]])
def test_a_quantile_has_numpys_dtype(method, q):
    for x in np.float32([3, 1, 2]), np.array([3, 1, 2]):
        found = np.quantile(Tensor(x), q, method=method).data
        np.testing.assert_allclose(found, np.quantile(x, q, method=method), 1e-6, strict=True)


def test_a_quantile_that_picks_an_infinite_entry():
    assert np.quantile(Tensor([1, INF]), 0.9, method="higher").item() == INF


def test_a_mask_that_is_a_tensor_on_a_plain_array():
    assert np.sum(np.array([1.0, 2]), where=Tensor([False, True])).item() == 2


@pytest.mark.parametrize(
    "f",
    [lambda x: np.delete(x, 0, 1), lambda x: np.insert(x, 0, 1, 1), lambda x: np.block([[x, x]])]
    + [lambda x: np.select([x > 2], [x]), lambda x: np.polyval([1, 2], x)]
    + [lambda x: np.full_like(x, x[0, 0])],
)
def test_a_write_through_ravel_reaches_what_it_does_in_numpy(f):
    def written(x):
        y = f(x.T)
        y.ravel()[0] = 7 * x[1, 1]
        return y.sum()

    x = np.arange(6.0).reshape(3, 2)
    assert ag.value_and_grad(written)(x)[0] == written(x)


def test_an_rcond_that_drops_nothing_allows_equal_singular_values():
    found = hessian(lambda a: np.linalg.pinv(a, 1e-6)[0, 1])(np.eye(2))
    np.testing.assert_allclose(found, hessian(lambda a: np.linalg.inv(a)[0, 1])(np.eye(2)))


def test_a_gradient_for_a_shape_parameter_is_refused():
    with pytest.raises(TypeError, match="shape parameter"):
        grad(lambda a: stats.gamma.cdf(1.0, a))(2.0)


A = np.array([[1.0, 2], [3, 4], [0, 1]])
norm = np.linalg.norm


@pytest.mark.parametrize(
    ("f", "smooth"),
    [
        (lambda r: norm(r) ** 2, lambda r: r @ r),
        (lambda r: np.square(norm(r, 2) / 3), lambda r: r @ r / 9),
        (lambda r: 0.5 * (n := norm(r)) * n, lambda r: r @ r / 2),
        (lambda r: np.cos(norm(r[:, None], "fro")), lambda r: -r @ r / 2),
        (lambda r: np.mean(norm(np.stack([r, r + 1]), axis=1) ** 2), lambda r: r @ r),
        (lambda r: (1 + (d := norm(r))) * np.exp(-d), lambda r: -r @ r / 2),
        (lambda r: np.sum(abs(r) ** 2), lambda r: r @ r),
        (lambda r: np.hypot(r[0], r[1]) ** 2, lambda r: r[:2] @ r[:2]),
        (lambda r: np.std(r, ddof=1) ** 2, lambda r: np.var(r, ddof=1)),
        (lambda r: np.nanstd(r) ** 2, np.var),
        (lambda r: norm(r) ** 3 + abs(r).sum(), lambda r: 0 * r.sum()),
    ],
)
def test_the_hessian_of_a_smooth_function_of_a_length_at_zero(f, smooth):
    w = np.array([1.0, -1.0])
    expected = hessian(lambda v: smooth(A @ v - A @ w))(w)

    def loss(v):
        return f(A @ v - A @ w)

    np.testing.assert_allclose(hessian(loss)(w), expected, atol=1e-12)
    np.testing.assert_allclose(ag.hvp(loss, w, w), expected @ w, atol=1e-12)
    np.testing.assert_allclose(ag.compile(hessian(loss))(w), expected, atol=1e-12)
