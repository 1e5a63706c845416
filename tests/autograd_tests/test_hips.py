"""The names that programs for HIPS autograd import."""

import pytest

import autograd as ag
import autograd.numpy as np
from autograd.extend import defjvp, defvjp, primitive
from autograd.misc import flatten
from autograd.misc.flatten import flatten_func
from autograd.misc.optimizers import adam, rmsprop, sgd
from autograd.test_util import check_equivalent, check_grads, combo_check, scalar_close

X, V = np.array([1.0, 2.0]), np.array([1.0, -1.0])


def cubes(scale, x):
    return scale * np.sum(x**3)


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (lambda: ag.make_vjp(cubes, 1)(2.0, X)[0](1.0), [6, 24]),
        (lambda: ag.make_vjp(cubes, (0, 1))(2.0, X)[0](1.0)[0], 9),
        (lambda: ag.make_jvp(cubes, 1)(2.0, X)(V), (18, -18)),
        (lambda: ag.make_hvp(cubes, 1)(2.0, X)[0](V), [12, -24]),
        (lambda: ag.hessian_vector_product(cubes, 1)(2.0, X, V), [12, -24]),
        (lambda: ag.vector_jacobian_product(np.cumsum)(X, V), [0, -1]),
        (lambda: ag.make_ggnvp(np.square)(X)(V), [4, -16]),
        (lambda: ag.deriv(np.cumsum)(X), [1, 2]),
        (lambda: ag.grad_named(cubes, "x")(2.0, X), [6, 24]),
        (lambda: ag.grad_and_aux(lambda x: (x @ x, -x))(X), ([2, 4], [-1, -2])),
    ],
)
def test_other_derivatives(found, expected):
    np.testing.assert_allclose(found(), expected)


def test_isinstance_sees_the_value():
    t = ag.Tensor(X, requires_grad=True)
    assert ag.isinstance(t, np.ndarray) and ag.isinstance(t[0], float) and ag.type(1) is int
    assert ag.list((1,)) == [1] and "list" not in ag.__all__


def power_with_slope(factor):
    @primitive
    def power(shape, x, p=2):
        assert type(shape) is tuple and not isinstance(x, ag.Tensor)
        return np.reshape(x**p, shape)

    defvjp(
        power, lambda ans, shape, x, p=2: lambda g: factor * p * x ** (p - 1) * g[0], argnums=[1]
    )
    defjvp(power, None)
    return power


def test_a_primitive_gets_its_other_arguments_as_they_are():
    check_grads(power_with_slope(1), 1)((1, 2), X, p=3)
    combo_check(power_with_slope(1), [1])([(1, 2)], [X, V], p=[2, 3])


def test_a_wrong_or_missing_rule_is_reported():
    with pytest.raises(AssertionError, match="power"):
        check_grads(power_with_slope(1.001), 1)((1, 2), X)
    with pytest.raises(AssertionError):
        combo_check(power_with_slope(2), [1])([(1, 2)], [X])
    with pytest.raises(NotImplementedError, match="argument 0.*defvjp"):
        ag.grad(primitive(lambda x: x))(1.0)


def test_flatten():
    tree = {"b": [X, 3.0], "a": (np.eye(2),)}
    vector, unflatten = flatten(tree)
    assert vector.tolist() == [1, 0, 0, 1, 1, 2, 3]
    check_equivalent(unflatten(vector), tree)
    assert ag.grad(lambda tree: flatten(tree)[0] @ vector)(tree)["b"][1] == 3
    assert flatten_func(lambda tree: tree["b"], tree)[0](vector).tolist() == [1, 2, 3]
    assert scalar_close(1, 1 + 1e-9) and not scalar_close(1, 1.1)


@pytest.mark.parametrize(
    ("optimize", "after_one_step"),
    [(sgd, 1 - 0.1 * 0.2), (rmsprop, 1 - 0.2 / np.sqrt(1.3)), (adam, 0.9)],
)
def test_optimizers(optimize, after_one_step):
    gradient, seen = ag.grad(lambda p, i: p["w"] ** 2), []
    end = optimize(gradient, {"w": 1.0}, lambda p, i, g: seen.append(p["w"]), 300, step_size=0.1)
    assert seen[1] == pytest.approx(after_one_step) and abs(end["w"]) < 0.06
