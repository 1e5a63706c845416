"""autograd.scipy has SciPy's signatures. Each option is honoured, or refused by its name."""

import inspect
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy
from hypothesis import given, strategies as st

import autograd.scipy as ours
from autograd import Tensor, assert_gradients, grad
from autograd.scipy import integrate, linalg, signal, special, stats

rng = np.random.default_rng(0)
A, STACK = rng.normal(size=(3, 3)) + 5 * np.eye(3), rng.normal(size=(2, 3, 3)) + 5 * np.eye(3)


@pytest.mark.parametrize("part", ["integrate", "linalg", "signal", "special", "stats"])
def test_every_function_has_scipys_signature(part):
    module, theirs = getattr(ours, part), getattr(scipy, part)
    names = [name for name in theirs.__all__ if inspect.isfunction(getattr(theirs, name))]
    assert len(names) > 10
    for name in names:
        found = dict(inspect.signature(getattr(module, name)).parameters)
        if name == "convolve":  # these two are HIPS autograd's
            del found["axes"], found["dot_axes"]
        expected = inspect.signature(getattr(theirs, name)).parameters
        assert [(p.name, p.kind, repr(p.default)) for p in found.values()] == [
            (p.name, p.kind, repr(p.default)) for p in expected.values()
        ], name


@pytest.mark.parametrize("name", stats.OURS)
def test_every_distribution_has_scipys_signatures(name):
    found, expected = getattr(stats, name), getattr(scipy.stats, name)
    assert inspect.signature(found) == inspect.signature(expected)
    for method in {"pdf", "logpdf", "pmf", "logpmf", "cdf", "logsf", "rvs"} & set(dir(expected)):
        ours, theirs = getattr(found, method), getattr(expected, method)
        assert inspect.signature(ours) == inspect.signature(theirs)


def agrees(call, x):
    expected = call(scipy, x.copy())
    np.testing.assert_array_equal(call(ours, x.copy()), expected)
    np.testing.assert_allclose(call(ours, Tensor(x)).data, expected, 1e-12, 1e-14, strict=True)
    assert_gradients(lambda x: call(ours, x), x)


@pytest.mark.parametrize(
    "call",
    [
        lambda sp, a: sp.linalg.inv(a, assume_a="sym"),
        lambda sp, a: sp.linalg.inv(a, False, False, assume_a="pos", lower=True),
        lambda sp, a: sp.linalg.solve(a, A[0], True, assume_a="pos", transposed=True),
        lambda sp, a: sp.linalg.solve(b=A, a=a, assume_a="gen", overwrite_b=False),
        lambda sp, a: sp.linalg.det(a * 1, overwrite_a=True),
        lambda sp, a: sp.linalg.solve_banded((1, 1), a[0] + 3, a * 1, False, True, False),
        lambda sp, a: sp.linalg.cho_solve(sp.linalg.cho_factor(STACK), a),
        lambda sp, a: sp.linalg.cho_solve(sp.linalg.cho_factor(a, True), A[0]),
        lambda sp, a: sp.linalg.solve_triangular(a, A[0], "T"),
        lambda sp, a: sp.linalg.solve_sylvester(a, A, q=A),
        lambda sp, a: sp.linalg.sqrtm(A=a),
        lambda sp, a: sp.signal.convolve(in1=a[0], in2=a[1, :2], mode="valid", method="direct"),
        lambda sp, a: sp.signal.convolve(a[0, 0, 0], a[1, 1, 1]),
        lambda sp, a: sp.special.softmax(x=a),
    ],
)
def test_options_and_stacks(call):
    agrees(call, STACK)


@given(
    st.sampled_from([(0, 0), (1, 1), (2, 0), (1, 2)]),
    st.sampled_from([(), (2,), (2, 1)]),
    st.sampled_from([(4,), (4, 2), (2, 4, 3)]),
)
def test_solve_banded_with_stacks(bands, stack, shape):
    b = np.cos(np.arange(np.prod(shape))).reshape(shape)
    ab = np.random.default_rng(0).uniform(-1, 1, (*stack, sum(bands) + 1, 4))
    ab[..., bands[1], :] += 4
    agrees(lambda sp, ab: sp.linalg.solve_banded(bands, ab, b), ab)
    agrees(lambda sp, b: sp.linalg.solve_banded(bands, ab, b), b)


@pytest.mark.parametrize(
    "call",
    [
        lambda sp, a: sp.signal.convolve(a[:2], a[:, :2], "valid"),
        lambda sp, a: sp.signal.convolve(a, a[0]),
        lambda sp, a: sp.signal.convolve(a, a, method="fast"),
        lambda sp, a: sp.linalg.solve(a, A * np.nan),
        lambda sp, a: sp.linalg.cholesky(a + np.triu(np.full((3, 3), np.inf), 1), True),
        lambda sp, a: sp.linalg.cho_solve((a * np.nan, True), A),
        lambda sp, a: sp.stats.dirichlet.logpdf(a[0], [1, 2, 3]),
        lambda sp, a: sp.stats.dirichlet.logpdf(a[0] * 0 + [0, 0.5, 0.5], [0.5, 2, 3]),
        lambda sp, a: sp.stats.dirichlet.logpdf(a[0] * 0 + [0.2, 0.3, 0.5], [2]),
        lambda sp, a: sp.stats.dirichlet.logpdf([0.2, 0.3, 0.5], -abs(a[0])),
        lambda sp, a: sp.linalg.solve(-a, A, assume_a="pos"),
    ],
)
def test_what_scipy_refuses_is_refused(call):
    with pytest.raises(ValueError) as theirs:
        call(scipy, A)
    with pytest.raises(theirs.type):
        call(ours, Tensor(A))


def test_det_is_float64_as_in_scipy():
    assert linalg.det(Tensor(np.float32(1e30 * np.eye(2)))).item() == pytest.approx(1e60)


def test_nan_passes_without_check_finite():
    found = linalg.solve_banded((0, 0), Tensor([[1.0, 2]]), [1, np.nan], check_finite=False)
    assert np.isnan(found.data[1])


@pytest.mark.parametrize(
    ("f", "name"),
    [
        (lambda a: linalg.sqrtm(a, disp=False), "disp="),
        (lambda a: linalg.inv(a, assume_a="diagonal"), "assume_a='diagonal'"),
        (linalg.logm, "scipy.linalg.logm"),
        (lambda a: linalg.block_diag([[a[0, 0]]], A), "scipy.linalg.block_diag"),
        (stats.skew, "scipy.stats.skew"),
        (lambda a: stats.skewnorm.logpdf(a, 1), "skewnorm.logpdf"),
        (lambda a: stats.norm(a).ppf(0.5), "norm.ppf"),
        (lambda a: stats.multivariate_normal(a[0]).rvs(), "multivariate_normal"),
        (lambda a: special.exp1(a), "exp1"),
        (lambda a: integrate.quad(lambda x: x * a[0, 0], 0, 1), "scipy.integrate.quad"),
        (lambda a: signal.lfilter([1], [1, 2], a), "scipy.signal.lfilter"),
    ],
)
def test_what_has_no_gradient_says_so_by_its_name(f, name):
    with pytest.raises((TypeError, ValueError), match=name) as caught:
        grad(f)(A)
    assert "autograd.scipy" not in str(caught.value)


@pytest.mark.parametrize("f", [linalg.det, linalg.logm, special.softmax, integrate.odeint])
def test_functions_can_be_pickled(f):
    assert pickle.loads(pickle.dumps(f)) is f


@pytest.mark.slow
def test_with_scipys_array_api_switched_on():
    code = """
from autograd import grad
from autograd.scipy import special, stats
f = lambda x: special.gammaln(x) + stats.gamma.logsf(x, 2) + special.multigammaln(x, 1)
print(grad(f)(1.0))
"""
    environment = os.environ | {"SCIPY_ARRAY_API": "1"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment)
    assert float(printed) == pytest.approx(-2 * np.euler_gamma - 0.5)
