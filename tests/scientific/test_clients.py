"""Packages that are written for HIPS autograd, and an environment that has both engines."""

import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import scipy.optimize
import scipy.stats

import autograd
import autograd.numpy as np
from autograd.numpy.numpy_vjps import unbroadcast_f
from tests.conftest import need


def client(name):
    need(importlib.util.find_spec(name), f"{name}, installed with --no-deps")
    return importlib.import_module(name)


def test_the_names_that_clients_use():
    from autograd.builtins import DictBox
    from autograd.differential_operators import make_jvp_reversemode
    from autograd.numpy.numpy_boxes import ArrayBox

    assert make_jvp_reversemode(lambda x, k: k * x**2)(3.0, 2)(0.5) == 6
    assert unbroadcast_f(np.ones((3, 1)), np.negative)(np.ones((2, 3, 4))).tolist() == [[-8]] * 3
    assert autograd.grad(lambda p: np.stack(p.values()).prod())({"a": 2.0, "b": 3.0})["a"] == 3
    assert isinstance({}, DictBox) and isinstance(autograd.Tensor(1.0), ArrayBox)


@pytest.mark.slow
def test_lifelines_fits_a_generalized_gamma_to_censored_times():
    """This model goes through autograd-gamma. The reference has SciPy's density and differences."""
    times = np.random.default_rng(0).gamma(3.0, 2.0, 300)
    times, is_seen = np.minimum(times, 10), times < 10
    fit = client("lifelines").GeneralizedGammaFitter().fit(times, is_seen)

    def log_likelihood(theta):
        mu, sigma, q = theta[0], np.exp(theta[1]), theta[2]
        law = scipy.stats.gengamma(q**-2, q / sigma, scale=np.exp(mu) * q ** (2 * sigma / q))
        return np.where(is_seen, law.logpdf(times), law.logsf(times)).sum()

    def differences(f, h=1e-4):
        return lambda x: np.array([(f(x + d) - f(x - d)) / (2 * h) for d in h * np.eye(3)])

    start = [1.5, -0.5, 0.5]
    best = scipy.optimize.fmin(lambda theta: -log_likelihood(theta), start, xtol=1e-6, disp=False)
    errors = np.sqrt(np.diag(np.linalg.inv(-differences(differences(log_likelihood))(best))))
    assert fit.summary["coef"].tolist() == pytest.approx(best, abs=1e-3)
    assert fit.log_likelihood_ == pytest.approx(log_likelihood(best), rel=1e-7)
    assert fit.summary["se(coef)"].tolist() == pytest.approx(errors, rel=1e-3)


@pytest.mark.slow
def test_pymanopt_finds_the_principal_subspace():
    pymanopt, data = client("pymanopt"), np.random.default_rng(0).normal(size=(20, 5))
    manifold = pymanopt.manifolds.Grassmann(5, 2)
    cost = pymanopt.function.autograd(manifold)(lambda w: np.sum((data - data @ w @ w.T) ** 2))
    optimizer = pymanopt.optimizers.TrustRegions(verbosity=0)  # it uses Hessian-vector products
    found = optimizer.run(pymanopt.Problem(manifold, cost), initial_point=np.eye(5, 2))
    _, s, vt = np.linalg.svd(data)
    assert found.cost == pytest.approx(np.sum(s[2:] ** 2), rel=1e-10)
    np.testing.assert_allclose(found.point @ found.point.T, vt[:2].T @ vt[:2], atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("is_ours_last", [True, False])
def test_both_packages_in_one_folder(tmp_path, is_ours_last):
    """pip writes the later package's files over the earlier one's. These stand for HIPS's."""
    theirs = {"__init__.py": "from autograd.core import primitive", "core.py": "primitive = None"}
    theirs |= dict.fromkeys(["scipy/stats/__init__.py", "scipy/stats/norm.py"], "import hips_name")
    shutil.copytree(Path(autograd.__file__).parent, tmp_path / "autograd")
    for name, text in theirs.items():
        if not (is_ours_last and (tmp_path / "autograd" / name).exists()):
            (tmp_path / "autograd" / name).write_text(text)
    code = "import autograd.scipy.stats.norm as n, autograd; print(autograd.grad(n.logpdf)(2.0))"
    run = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    if is_ours_last:
        assert run.stdout == "-2.0\n", run.stderr
    else:
        assert "pip uninstall -y autograd chalkgrad\n  pip install" in run.stderr


def test_nn_gives_the_cure_when_another_autograd_is_found_first(tmp_path):
    (tmp_path / "autograd.py").write_text("")
    run = subprocess.run([sys.executable, "-c", "import nn"], cwd=tmp_path, capture_output=True)
    assert b"pip uninstall -y autograd chalkgrad" in run.stderr
