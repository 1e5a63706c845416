"""autograd.scipy.stats against SciPy, finite differences and exact sums."""

import copy
import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
import scipy.stats
from hypothesis import given, strategies as st

from autograd import Tensor, compile, grad, vmap
from autograd.scipy import stats

NAN, INF = np.nan, np.inf
TAILS = ["cdf", "logcdf", "sf", "logsf"]
SHAPES = {
    **dict.fromkeys(["norm", "halfnorm", "expon", "laplace", "logistic", "cauchy"], ()),
    **dict.fromkeys(["t", "gamma", "chi2", "lognorm", "weibull_min"], (1.5,)),
    "beta": (2, 3.5),
}


def difference(f, x, h=1e-6):
    return (f(x * (1 + h)) - f(x * (1 - h))) / (2 * h * x)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("family", "shapes"),
    [*SHAPES.items(), ("gamma", (1,)), ("gamma", (0.5,)), ("gamma", (-1,)), ("chi2", (2,))]
    + [("beta", (1, 3)), ("beta", (2, 0)), ("weibull_min", (1,)), ("weibull_min", (0.5,))]
    + [("lognorm", (0,))],
)
def test_densities_and_tails_equal_scipys_everywhere(family, shapes):
    x, scale = np.array([-INF, -30, 0, 1e-9, 0.5, 1, 30, INF, NAN]), np.array([[1], [0], [-1]])
    for method in ["pdf", "logpdf", *TAILS]:
        expected = getattr(getattr(scipy.stats, family), method)(x, *shapes, scale=scale)
        found = getattr(getattr(stats, family), method)(Tensor(x), *shapes, scale=scale).data
        is_compared = ~(np.isinf(x) & np.isnan(expected))  # SciPy's own inf - inf
        np.testing.assert_allclose(found[is_compared], expected[is_compared], 1e-11, err_msg=method)


@pytest.mark.parametrize("method", ["pmf", "logpmf", *TAILS])
def test_counts_equal_scipys_everywhere(method):
    k = np.array([-1, 0, 1, 2.5, 4, 5, 9, NAN])[:, None]
    rate = np.array([-0.1, 0, 0.3, 1, 1.5, NAN])
    for family, *shapes in [
        ("poisson",),
        ("binom", 5),
        ("binom", 0),
        ("binom", 2.5),
        ("binom", -1),
    ]:
        expected = getattr(getattr(scipy.stats, family), method)(k, *shapes, rate)
        is_valid = ~np.isnan(getattr(scipy.stats, family).pmf(0, *shapes, rate))
        expected = np.where(is_valid, expected, NAN)  # SciPy's logcdf forgets this beyond n
        found = getattr(getattr(stats, family), method)(k, *shapes, Tensor(rate)).data
        np.testing.assert_allclose(found, expected, 1e-12, 1e-15, err_msg=f"{family} {shapes}")


@pytest.mark.parametrize("family", SHAPES)
@given(st.sampled_from(["pdf", "logpdf", *TAILS]), st.floats(0.3, 0.9), st.floats(1, 2))
def test_two_derivatives_agree_with_differences(family, method, x, v):
    has_shape_gradient = "pdf" in method or family in ("lognorm", "weibull_min")

    def f(v):
        shapes = [shape * v if has_shape_gradient else shape for shape in SHAPES[family]]
        return getattr(getattr(stats, family), method)(x * v, *shapes, loc=v / 9 - 0.1, scale=v**2)

    assert grad(f)(v) == pytest.approx(difference(f, v), 1e-6, 1e-8)
    assert grad(grad(f))(v) == pytest.approx(difference(grad(f), v), 1e-6, 1e-8)


@given(st.sampled_from(["pmf", "logpmf", *TAILS]), st.integers(0, 6), st.floats(0.1, 0.9))
def test_binom_agrees_with_differences(method, k, p):
    def f(p):
        return getattr(stats.binom, method)(k, 6, p)

    assert grad(f)(p) == pytest.approx(difference(f, p), 1e-6, 1e-8)
    assert grad(grad(f))(p) == pytest.approx(difference(grad(f), p), 1e-6, 1e-7)


def test_binom_has_a_slope_at_both_ends_of_p():
    assert grad(lambda p: stats.binom.pmf(1, 5, p))(0.0) == pytest.approx(5)
    assert grad(lambda p: stats.binom.logpmf(5, 5, p))(1.0) == pytest.approx(5)
    assert grad(lambda p: stats.binom.sf(0, 5, p))(0.0) == pytest.approx(5)


def log_of_sum(terms):
    total = sum(terms)
    return math.log(total.numerator) - math.log(total.denominator)


def poisson_sum(counts, mu):
    return log_of_sum(Fraction(mu) ** k / math.factorial(k) for k in counts) - mu


def binom_sum(counts, n):
    return log_of_sum(Fraction(math.comb(n, k) * 3 ** (n - k), 4**n) for k in counts)


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (lambda x: stats.gamma.logsf(x, 2), 800.0, math.log(801) - 800),
        (lambda x: stats.gamma.logsf(x, 0.5), 240.0, scipy.stats.gamma.logsf(240, 0.5)),
        (lambda x: stats.gamma.logcdf(x, 1e4), 7.9e3, scipy.stats.gamma.logcdf(7.9e3, 1e4)),
        (lambda x: stats.chi2.logsf(x, 2), 1e5, -5e4),
        (lambda mu: stats.poisson.logcdf(0, mu), 800.0, -800),
        (lambda mu: stats.poisson.logcdf(90, mu), 2000.0, poisson_sum(range(91), 2000)),
        (lambda mu: stats.poisson.logsf(400, mu), 3.0, poisson_sum(range(401, 420), 3)),
        (lambda p: stats.binom.logcdf(20, 4000, p), 0.25, binom_sum(range(21), 4000)),
        (lambda p: stats.binom.logsf(1900, 2000, p), 0.25, binom_sum(range(1901, 2001), 2000)),
        (lambda x: stats.beta.logcdf(x, 900, 1), 0.1, 900 * math.log(0.1)),
        (lambda x: stats.beta.logsf(x, 1, 900), 0.9, 900 * math.log(0.1)),
        (lambda x: stats.t.logsf(x, 300), 40.0, scipy.stats.t.logsf(40, 300)),
        (lambda x: stats.t.logcdf(x, 4), -1e90, math.log(3) - 360 * math.log(10)),
        (lambda x: stats.t.logsf(x, INF), 50.0, scipy.stats.norm.logsf(50)),
        (stats.expon.logsf, 900.0, -900),
        (lambda x: stats.weibull_min.logsf(x, 3), 20.0, -8000),
        (lambda x: stats.weibull_min.logcdf(x, 50), 1e-9, 50 * math.log(1e-9)),
        (lambda x: stats.lognorm.logsf(x, 0.1), math.exp(5), scipy.stats.norm.logsf(50)),
        (stats.laplace.logsf, 900.0, -900 - math.log(2)),
        (stats.logistic.logcdf, -900.0, -900),
        (stats.cauchy.logsf, 1e30, -math.log(math.pi * 1e30)),
        (stats.halfnorm.logsf, 50.0, scipy.stats.norm.logsf(50) + math.log(2)),
    ],
)
def test_log_tails_stay_finite(f, x, expected):
    def value(x):
        return f(Tensor(x)).item()

    assert value(x) == pytest.approx(expected, rel=1e-12)
    assert grad(f)(x) == pytest.approx(difference(value, x), rel=1e-6, abs=0)
    assert grad(grad(f))(x) == pytest.approx(difference(grad(f), x, 1e-4), rel=1e-4, abs=1e-12)


def test_traced_code_takes_the_far_formula_when_it_needs_it():
    slope = grad(lambda x: stats.gamma.logsf(x, 2))
    compiled, x = compile(slope), np.array([1.0, 800.0])
    assert [compiled(v) for v in x] == pytest.approx(-x / (1 + x))
    assert vmap(slope)(x) == pytest.approx(-x / (1 + x))


@pytest.mark.parametrize(
    "freeze",
    [
        lambda stats: stats.multivariate_normal([0, 0], seed=1),
        lambda stats: stats.multivariate_normal([0, 0], 2, False, 1),
        lambda stats: stats.dirichlet([1, 2], 1),
        lambda stats: stats.wishart(3, seed=1),
    ],
)
def test_a_frozen_distribution_keeps_its_random_state(freeze):
    ours, theirs = freeze(stats), freeze(scipy.stats)
    np.testing.assert_array_equal([ours.rvs(), ours.rvs()], [theirs.rvs(), theirs.rvs()])
    copies = pickle.loads(pickle.dumps(ours)), copy.deepcopy(ours)
    np.testing.assert_array_equal([twin.rvs() for twin in copies], [theirs.rvs()] * 2)


@pytest.mark.filterwarnings("error")
def test_compiled_code_can_use_a_frozen_distribution():
    prior = stats.multivariate_normal([0.0, 1], 2)
    slope = compile(grad(lambda x: prior.logpdf(x) + stats.expon(scale=2).logsf(x[0])))
    assert [slope(np.full(2, v)).tolist() for v in (1.0, 3.0)] == [
        pytest.approx([-1, 0]),
        pytest.approx([-2, -1]),
    ]


def test_the_random_state_can_be_set():
    ours, theirs = stats.norm(1, 2), scipy.stats.norm(1, 2)
    ours.random_state = theirs.random_state = 5
    assert [ours.rvs(), ours.rvs()] == [theirs.rvs(), theirs.rvs()]


def test_a_frozen_distribution_with_a_seed_takes_tensors():
    def f(mean):
        return stats.multivariate_normal(mean, 2, False, 1).logpdf([1, 3])

    assert grad(f)(np.zeros(2)) == pytest.approx([0.5, 1.5])
    covariance = scipy.stats.Covariance.from_diagonal([2, 4])
    assert grad(stats.multivariate_normal(cov=covariance).logpdf)(np.ones(2)) == pytest.approx(
        [-0.5, -0.25]
    )


def test_scipy_takes_our_distributions_for_its_own():
    assert isinstance(stats.expon, scipy.stats.rv_continuous) and not hasattr(stats.norm, "pmf")
    assert isinstance(stats.uniform(0, 1), scipy.stats.distributions.rv_frozen)
    assert stats.make_distribution(stats.gamma)(a=2).mean() == 2
    assert stats.expon.fit([1, 2, 3], floc=0) == (0, 2)
    with pytest.raises(ValueError, match="positive semidefinite"):
        stats.multivariate_normal([0], [[-1]])
