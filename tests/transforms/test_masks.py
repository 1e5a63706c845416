"""An entry that is left out brings no NaN, on whichever side of a transform it is."""

import numpy as np
import pytest

from autograd import (
    AnomalyError,
    checkpoint,
    compile,
    custom_vjp,
    detect_anomaly,
    grad,
    hessian,
    jacobian,
    scan,
    softmax,
    vmap,
)
from tests.transforms.test_scan import python_scan

X = np.array([0.0, 4, 1, 9, 16])

WRAPPERS = {
    "checkpoint": checkpoint,
    "two checkpoints": lambda f: checkpoint(checkpoint(f)),
    "sliced": lambda f: lambda x: scan(lambda c, x: (c, f(x)), 0, x[None])[1][0],
    "carried": lambda f: lambda x: scan(lambda c, _: (f(c), None), x, length=1)[0],
    "shared": lambda f: lambda x: scan(lambda c, _: (c + f(x * c[1]), None), X / 4, length=1)[0],
    "mapped": lambda f: lambda x: vmap(WRAPPERS["carried"](f))(np.stack([x, x]))[1],
}
every_wrapper = pytest.mark.parametrize("name", WRAPPERS)


def assert_same(found, expected):
    assert not np.isnan(found).any()
    np.testing.assert_allclose(found, expected, rtol=1e-12)


@every_wrapper
@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_an_infinite_derivative_stays_in_its_own_row(name, mode):
    def f(x, wrap):
        return wrap(np.sin)(wrap(np.sqrt)(np.sqrt(x)) - offset) - offset

    offset = X / 4 if name == "shared" else 0
    expected = jacobian(lambda x: np.sin(x**0.25))(X)
    assert_same(jacobian(f, mode=mode)(X, WRAPPERS[name]), expected)


@every_wrapper
@pytest.mark.parametrize("transform", [grad, hessian, lambda f: compile(grad(f))])
def test_selecting_after_or_inside(name, transform):
    def select(y):
        return np.where(X > 0, y, 0)

    wrap, expected = WRAPPERS[name], transform(lambda x: select(np.sqrt(x)).sum())(X)
    assert_same(transform(lambda x: select(wrap(np.sqrt)(x)).sum())(X), expected)
    assert_same(transform(lambda x: wrap(select)(np.sqrt(x)).sum())(X), expected)


@every_wrapper
def test_zero_times_infinity_is_still_not_zero(name):
    found = grad(lambda x: np.sum(WRAPPERS[name](np.sqrt)(x)[:2] ** 2))(X)
    assert np.isnan(found[0]) and not found[2:].any()


@pytest.mark.parametrize("transform", [grad, hessian, lambda f: compile(grad(f), "native")])
def test_missing_data_and_a_last_carry_that_nothing_uses(transform):
    series = np.array([1.0, np.nan, 2, 0])

    def misfit(w, loop):
        def step(level, x):
            return np.sqrt(w * level * np.nan_to_num(x, nan=1)), (x - level) ** 2

        return loop(step, w, series)[1][~np.isnan(series)].sum()

    found = transform(lambda w: misfit(w, scan))(0.5)
    assert_same(found, (hessian if transform is hessian else grad)(misfit)(0.5, python_scan))


def by_hand(f, slope):
    return custom_vjp(lambda x: (f(x), x), lambda g, x: g * slope(x))


@pytest.mark.parametrize("run", [lambda f: f, compile, lambda f: lambda x: vmap(f)(x[None])[0]])
@pytest.mark.parametrize("size", [2, 5])
def test_masks_cross_a_custom_vjp_that_is_left_out_whole(run, size):
    sqrt, sin = by_hand(np.sqrt, lambda x: 0.5 / np.sqrt(x)), by_hand(np.sin, np.cos)
    expected = jacobian(lambda x: np.sin(x**0.25))(X[:size])
    assert_same(run(jacobian(vmap(lambda x: sin(sqrt(np.sqrt(x))))))(X[:size]), expected)


def test_a_custom_vjp_hides_no_real_nan_and_gets_only_the_real_gradient():
    square, seen = by_hand(np.square, lambda x: 2 * x), []
    assert np.isnan(grad(lambda x: square(np.sqrt(x))[0])(X)[0])
    double = custom_vjp(lambda x: (2 * x, None), lambda g, _: seen.append(g.tolist()) or 2 * g)
    assert_same(grad(lambda x: double(np.sqrt(x))[1:].sum())(X)[1:], X[1:] ** -0.5)
    assert seen and all(g == [0, 1, 1, 1, 1] for g in seen)


@pytest.mark.parametrize(
    "each", [vmap, lambda f: lambda xs: scan(lambda c, x: (c, f(x)), 0, xs)[1]]
)
def test_detect_anomaly_sees_the_gradients_inside(each):
    with pytest.raises(AnomalyError, match="inf"), detect_anomaly():
        each(grad(np.sqrt))(X[::-1])
    with detect_anomaly():
        found = each(grad(lambda x: np.where(x > 0, np.sqrt(x), 0)))(X[::-1])
    assert type(found) is np.ndarray and found[-1] == 0


def test_detect_anomaly_lets_a_shared_infinity_be_absorbed():
    with detect_anomaly():
        found = vmap(lambda x, weights: softmax(x + np.log(weights)), (0, None))(np.eye(5), X)
    assert not found[:, 0].any()
