"""Everyday scientific jobs, written as they would be for plain NumPy and SciPy."""

import pytest

import autograd as ag
import autograd.numpy as np
from autograd.scipy import linalg, special, stats

rng = np.random.default_rng(0)
TIMES = np.linspace(0, 3, 8)
SIGNAL = np.sin(TIMES) + 0.1 * rng.normal(size=8)
TABLE = rng.normal(size=(8, 3))


def gaussian_process(theta):
    amplitude, length, noise = np.exp(theta)
    K = amplitude * np.exp(-0.5 * np.subtract.outer(TIMES, TIMES) ** 2 / length**2)
    K[np.diag_indices_from(K)] += noise
    factor = linalg.cho_factor(K, lower=True)
    return 0.5 * SIGNAL @ linalg.cho_solve(factor, SIGNAL) + np.log(np.diag(factor[0])).sum()


def ode_fit(theta):
    def rates(y):
        prey, hunters = y
        return np.array([theta[0] * prey - theta[1] * prey * hunters, hunters * (prey - theta[2])])

    path = np.zeros((len(TIMES), 2))
    path[0] = 1, 0.5
    for i, h in enumerate(np.diff(TIMES)):
        path[i + 1] = path[i] + h * rates(path[i] + h / 2 * rates(path[i]))
    return np.mean((np.interp([0.5, 1.7], TIMES, path[:, 0]) - [1.2, 0.9]) ** 2)


def hidden_markov_model(theta):
    stay = special.expit(theta[0])
    log_moves = np.log([[stay, 1 - stay], [1 - stay, stay]])
    emissions = stats.norm.logpdf(SIGNAL[:, None], loc=[0, theta[1]], scale=theta[2])
    alpha = np.empty((len(SIGNAL), 2))
    alpha[0] = np.log(0.5) + emissions[0]
    for i in range(1, len(SIGNAL)):
        for j in range(2):
            alpha[i, j] = special.logsumexp(alpha[i - 1] + log_moves[:, j]) + emissions[i, j]
    return -np.logaddexp.reduce(alpha[-1])


def kalman_filter(theta):
    F, H = np.eye(2), np.array([[1.0, 0.0]])
    F[0, 1] = theta[0]
    Q, R = np.diag([theta[1], theta[1] / 2]), np.atleast_2d(theta[2])
    x, P, total = np.zeros(2), np.eye(2), 0
    for z in SIGNAL:
        x, P = F @ x, F @ P @ F.T + Q
        S = H @ P @ H.T + R
        total += stats.multivariate_normal.logpdf([z], H @ x, S)
        K = P @ H.T @ np.linalg.inv(S)
        x += K @ (z - H @ x)
        P -= K.dot(H).dot(P)
    return -total


def likelihoods(theta):
    counts, censored = np.array([0, 3, 1, 7]), SIGNAL > 0.8
    r, p = theta[0], special.expit(theta[1])
    binomial = special.gammaln(counts + r) - special.gammaln(r) + special.xlog1py(counts, -p)
    noise = stats.t(4, theta[1], theta[2])
    survival = np.where(censored, noise.logsf(0.8), noise.logpdf(SIGNAL))
    return binomial.sum() + survival.sum() + stats.gamma.logpdf(theta[2], a=r, scale=2)


def spectral_losses(theta):
    features = np.tanh(TABLE * theta)
    weights = np.exp(-np.sum((features[:, None] - features) ** 2, axis=-1))
    np.fill_diagonal(weights, 0)
    values, vectors = np.linalg.eigh(np.diag(weights.sum(1)) - weights)
    U, s, Vt = np.linalg.svd(features - features.mean(0))
    low_rank = U[:, :2] * s[:2] @ Vt[:2]
    errors = np.linalg.norm(features - low_rank) + np.linalg.norm(features, "nuc")
    return values[1] + (vectors[:, 1] @ SIGNAL) ** 2 + errors + np.linalg.cond(np.cov(features.T))


def heat_equation(theta):
    u = np.zeros((6, 6))
    u[0, :], u[2:4, 2:4] = theta[1], theta[2]
    for _ in range(5):
        laplacian = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        u[1:-1, 1:-1] += 0.2 * theta[0] * laplacian
        u[:, -1] = u[:, -2]
    down, across = np.gradient(u, 0.2)
    return np.trapezoid(np.trapezoid(down**2 + across**2, dx=0.2), dx=0.2)


def robust_curve_fit(theta):
    model = np.polyval(theta[:2], TIMES) * special.j0(theta[2] * TIMES)
    residuals = np.convolve(model, np.ones(3) / 3, mode="same") - np.where(
        TIMES < 2.5, SIGNAL, np.nan
    )
    trend = np.linalg.lstsq(np.c_[np.ones(8), model], SIGNAL, rcond=None)[0]
    return np.nanmedian(np.abs(residuals)) + np.nanstd(residuals) + trend[1]


def molecular_energy(theta):
    angle, depth, size = theta
    turn = linalg.expm(np.array([[0, -angle, 0], [angle, 0, 0], [0, 0, 0]]))
    atoms = np.vstack([TABLE[:3] @ turn, TABLE[3:6] + 3])
    distances = np.linalg.norm(atoms[:, None] - atoms[None], axis=-1)
    r = distances[np.triu_indices(len(atoms), k=1)]
    energy = np.sum(4 * depth * ((size / r) ** 12 - (size / r) ** 6))
    return energy + np.cross(atoms[0], atoms[1]) @ atoms[4]


def portfolio(theta):
    returns = 0.05 * TABLE @ special.softmax(theta)
    wealth = np.r_[1, np.cumprod(1 + returns)]
    drawdown = np.max(1 - wealth / np.maximum.accumulate(wealth))
    sharpe = np.average(returns, weights=np.linspace(1, 2, 8)) / returns.std(ddof=1)
    return drawdown - sharpe - np.percentile(returns, 5) + np.corrcoef(returns, SIGNAL)[0, 1]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "job",
    [gaussian_process, ode_fit, hidden_markov_model, kalman_filter, likelihoods, spectral_losses]
    + [heat_equation, robust_curve_fit, molecular_energy, portfolio],
)
def test_value_gradient_and_hessian_also_compiled(job):
    theta, steps = np.array([0.9, 0.4, 0.7]), 1e-6 * np.eye(3)

    def differences(f):
        return np.array([(f(theta + step) - f(theta - step)) / 2e-6 for step in steps])

    value, gradient = ag.value_and_grad(job)(theta)
    assert value == pytest.approx(job(theta), rel=1e-12)
    assert gradient == pytest.approx(differences(job), rel=1e-6)
    assert ag.hessian(job)(theta) == pytest.approx(differences(ag.grad(job)), rel=1e-5, abs=1e-6)

    compiled = ag.compile(ag.grad(job))
    compiled(theta + 0.1)
    assert compiled(theta) == pytest.approx(gradient, rel=1e-9)
