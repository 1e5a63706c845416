"""odeint with SciPy's options, and with slopes that jump."""

import pytest
import scipy.integrate

import autograd.numpy as np
from autograd import Tensor, grad
from autograd.scipy.integrate import odeint


def end_of(slope, y0=0.0, t=(0, 2), **options):
    return lambda p: odeint(slope, y0, t, (p,), **options)[-1, 0]


def test_the_solve_backwards_keeps_the_limit_on_steps():
    end = end_of(lambda y, t, a: a * np.exp(-(((t - 5) / 0.05) ** 2)), t=[0, 10], hmax=0.02)
    assert grad(end)(0.0) == pytest.approx(0.05 * np.sqrt(np.pi), rel=1e-5)


def test_the_slope_is_not_used_before_the_start():
    assert grad(end_of(lambda y, t, p: p * np.sqrt(t), t=[0, 1]))(1.0) == pytest.approx(2 / 3, 1e-5)


@pytest.mark.parametrize(
    ("t", "options"),
    [
        ([0, 1, 1, 2], {"atol": np.array([1e-9, 1e-10]), "rtol": [1e-8, 1e-9]}),
        ([0, 1, 2], {"tcrit": np.array([1.0, 2.0]), "h0": 1e-3}),
        ([0, 2], {"Dfun": lambda y, t, k: -k * np.eye(2), "col_deriv": True, "atol": None}),
        ([0, 2], {"ml": 0, "mu": 0, "mxordn": 4}),
        ([0, -1, -2], {"h0": -1e-3}),
    ],
)
def test_scipys_options(t, options):
    def decay(y, t, k):
        return -k * y

    expected = scipy.integrate.odeint(decay, [1, 2], t, (0.5,), **options)
    np.testing.assert_array_equal(
        odeint(decay, [1, 2], t, (Tensor(0.5),), **options).data, expected
    )
    slope = grad(end_of(decay, [1, 2], t, **options))(0.5)
    assert slope == pytest.approx(-t[-1] * np.exp(-0.5 * t[-1]), rel=1e-5)


def test_options_by_position_and_the_one_that_is_refused():
    call = lambda y, t, k: -k * y, 1.0, [0, 1]  # noqa: E731
    path, report = odeint(*call, (1.0,), lambda y, t, k: [[-k]], 0, True)
    assert path[-1, 0] == pytest.approx(np.exp(-1)) and "successful" in report["message"]
    with pytest.raises(TypeError, match="full_output"):
        odeint(*call, (Tensor(1.0),), None, 0, True)


@pytest.mark.parametrize(
    "f",
    [
        end_of(lambda y, t, p: np.where(t < p, 1.0, 0.0)),
        end_of(lambda y, t, p: np.cos(y) + (0.001 if t < p else 0)),
        end_of(lambda y, t, p: np.floor(t / p) - y, rtol=1e-3),
        end_of(lambda y, t, p: t % p),
        end_of(lambda y, t, p: 1.0 * (t > 1 + 1e-5 * p)),  # p hardly moves it
        end_of(lambda y, t, p: 1.0 * (t > 1e-5 * p)),  # within the solver's first step
        end_of(lambda y, t, p: np.where(y < 0, p, 2), y0=-0.5),
        end_of(lambda y, t, p: np.where(t < p, 1.0, 0.0), t=[2, 0]),
        lambda y0: odeint(lambda y, t: np.where(y < 1, 1.0, 3.0), y0, [0, 2])[-1, 0],
        grad(end_of(lambda y, t, p: np.maximum(y, p))),  # the slope of its gradient jumps
    ],
)
def test_a_jump_that_moves_is_refused(f):
    with pytest.raises(ValueError, match="slope jumps near t = .*sigmoid"):
        grad(f)(0.7)


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (end_of(lambda y, t, p: np.where(t < 0.5, p, 3 * p)), 5),
        (end_of(lambda y, t, p: (t > 1) * 1e9 * (p - 0.7 + 1e-9)), 1e9),  # p only scales it
        (end_of(lambda y, t, p: np.where(t < p + 1.4, p, 0)), 2),  # after the end
        (end_of(lambda y, t, p: np.where(t < p, p - t, 0)), 0.7),  # a kink
        (end_of(lambda y, t, p: p + np.sign(y)), 2),  # it starts on the level, and leaves it
        (end_of(lambda y, t, p: np.tanh(200 * (p - t))), 2),
        (
            lambda p: odeint(
                lambda y, t: 3 * np.ones(1), end_of(lambda *_: 1, t=[0, p])(1), [p, 2]
            )[1],
            -2,
        ),
    ],
)
def test_other_switches_have_their_gradient(f, expected):
    assert grad(f)(0.7) == pytest.approx(expected, rel=1e-4)
