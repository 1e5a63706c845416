import pickle

import numpy as np
import pytest
from scipy import optimize

from autograd import (
    Tensor,
    checkpoint,
    elementwise_grad,
    grad,
    gradients,
    hessian,
    hvp,
    jacobian,
    jvp,
    no_grad,
    value_and_grad,
    vjp,
    vmap,
)

X = np.array([-1.2, 1.0, 0.5])
V = np.array([1.0, -2.0, 0.5])


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def test_against_scipys_own_derivatives():
    np.testing.assert_allclose(grad(rosenbrock)(X), optimize.rosen_der(X))
    np.testing.assert_allclose(hessian(rosenbrock)(X), optimize.rosen_hess(X))
    np.testing.assert_allclose(hvp(rosenbrock, X, V), optimize.rosen_hess_prod(X, V))


@pytest.mark.parametrize("method", ["BFGS", "L-BFGS-B", "SLSQP"])
def test_minimize(method):
    found = optimize.minimize(value_and_grad(rosenbrock), X, jac=True, method=method, tol=1e-12)
    np.testing.assert_allclose(found.x, 1, atol=1e-4)


def test_any_order():
    f = np.sin
    for expected in (np.cos(1), -np.sin(1), -np.cos(1), np.sin(1), np.cos(1)):
        f = grad(f)
        assert isinstance(f(1), float) and f(1) == pytest.approx(expected)


def test_nested_derivatives_keep_their_variables_apart():
    assert grad(lambda x: x * grad(lambda y: x + y)(1.0))(1.0) == 1
    assert grad(lambda x: x * grad(lambda y: x * y)(x))(3.0) == 6
    assert grad(lambda x: jvp(lambda y: x * y * y, 2.0, x)[1])(3.0) == 24
    assert grad(lambda x: vjp(lambda y: y * y, 2.0)[1](x * x)[0])(3.0) == 24
    assert jvp(lambda x: jvp(lambda y: x * y**2, x, 1.0)[1], 3.0, 1.0)[1] == 12


def test_nested_containers():
    def f(p, scale):
        return scale * p["a"] * np.sum(p["rest"][0] ** 2)

    found = grad(f)({"a": 2, "rest": [np.float32([1, 3]), (5.0,)]}, scale=10)
    assert found["a"] == 100 and found["rest"][1] == (0,)
    np.testing.assert_array_equal(found["rest"][0], np.float32([40, 120]), strict=True)
    assert grad(lambda a, b, c: a * b * c, (2, 0))(2.0, 3.0, 5.0) == (6, 15)
    assert hessian(lambda a, b: a * a * b, (0, 1))(2.0, 3.0) == ((6, 4), (4, 0))


def test_jacobian_vjp_and_jvp_agree():
    def f(x):
        return np.outer(np.sin(x), x[:2])

    matrix, upstream = jacobian(f)(X), np.arange(6.0).reshape(3, 2)
    assert matrix.shape == (3, 2, 3)
    np.testing.assert_allclose(jvp(f, X, V)[1], matrix @ V)
    np.testing.assert_allclose(vjp(f, X)[1](upstream)[0], np.tensordot(upstream, matrix))
    _, pullback = vjp(lambda a, b: {"sum": a + b, "same": a}, 1.0, 2.0)
    assert pullback({"same": 10.0, "sum": 1.0}) == (11, 1)


def test_an_infinite_derivative_stays_in_its_own_row():
    assert jacobian(np.sqrt)(np.array([0.0, 4.0])).tolist() == [[np.inf, 0], [0, 0.25]]


def test_constant_functions_have_zero_derivatives():
    assert grad(lambda x: 3)(1.0) == grad(grad(lambda x: 3 * x))(1.0) == 0
    assert jvp(lambda x: 3.0, 1.0, 1.0) == (3, 0)


def test_tensor_arguments_give_tracked_results_and_leave_grad_alone():
    x, w = Tensor(3.0, requires_grad=True), Tensor(2.0, requires_grad=True)
    slope = grad(lambda x: w * x**3)(x)
    assert x.grad is None and w.grad is None
    (slope + grad(lambda z: w * z * z)(Tensor(5.0))).backward()
    assert (x.grad, w.grad) == (36, 27 + 10)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "transform", [grad, hessian, elementwise_grad, lambda f: lambda x: jvp(f, x, 1.0)[1]]
)
def test_a_result_that_depends_on_a_tracked_tensor_has_a_gradient(transform):
    w = Tensor(3.0, requires_grad=True)
    derivative = transform(lambda x: w * x**2)
    with no_grad():
        assert type(derivative(1.0)) is np.float64
    (derivative(1.0) ** 2).backward()
    assert w.grad == 24


def test_mistakes():
    with pytest.raises(ValueError, match=r"shape \(3,\).*jacobian"):
        grad(np.sin)(X)
    with pytest.raises(TypeError, match="argnums"):
        grad(np.sin, 1)(1.0)
    with pytest.raises(ValueError, match=r"tangent has shape \(2,\)"):
        jvp(np.sin, X, V[:2])
    with pytest.raises(ValueError, match="has_aux=True"):
        grad(lambda x: (x, x))(1.0)
    with pytest.raises(TypeError, match="must return a pair"):
        grad(np.sin, has_aux=True)(1.0)
    with pytest.raises(TypeError, match="only one"):
        grad(np.add, 1, argnum=0)


def test_has_aux():
    def f(x):
        return np.sum(x**2), {"cube": x**3, "note": "text"}

    gradient, aux = grad(f, has_aux=True)(V)
    assert (gradient == 2 * V).all() and type(aux["cube"]) is np.ndarray and aux["note"] == "text"
    (value, aux), gradient = value_and_grad(f, has_aux=True)(2.0)
    assert (value, aux["cube"], gradient) == (4, 8, 4)
    assert grad(lambda x: grad(f, has_aux=True)(x)[1]["cube"])(2.0) == 12


def test_elementwise_grad():
    np.testing.assert_allclose(elementwise_grad(elementwise_grad(np.sin))(X), -np.sin(X))
    np.testing.assert_allclose(elementwise_grad(np.multiply, argnum=1)(X, V), X)


def test_create_graph():
    x, unused = Tensor(X, requires_grad=True), Tensor(1.0, requires_grad=True)
    assert type(gradients(np.sum(x**3), [x])[0]) is np.ndarray
    slope, none = gradients(np.sum(x**3), [x, unused], create_graph=True)
    slope.sum().backward()
    np.testing.assert_allclose(x.grad, 6 * X)
    assert none is None and type(gradients(x.sum(), [x], create_graph=True)[0]) is Tensor


@grad
def decorated(x):
    return x**3


@pytest.mark.parametrize(
    "transform", [grad, value_and_grad, elementwise_grad, jacobian, hessian, checkpoint]
)
def test_pickling(transform):
    f = transform(rosenbrock)
    np.testing.assert_equal(pickle.loads(pickle.dumps(f))(X), f(X))
    assert f.__name__ == "rosenbrock"
    assert pickle.loads(pickle.dumps(vmap(decorated)))(V).tolist() == [3, 12, 0.75]


def test_methods():
    class Model:
        scale = 2

        def cube(self, x):
            return self.scale * x**3

        slope, counting_self, curvature = grad(cube), grad(cube, 1), hessian(cube)
        each, each_slope, saving = vmap(cube, (0,)), vmap(slope), checkpoint(cube)

    model = Model()
    assert (model.slope(1.0), model.counting_self(1.0), model.curvature(1.0)) == (6, 6, 12)
    assert grad(model.cube)(1.0) == grad(model.saving)(1.0) == 6
    assert (model.each(V) == 2 * V**3).all() and (model.each_slope(V) == 6 * V**2).all()


def test_a_result_that_scipy_cannot_take_names_no_grad():
    weights = Tensor([1.0, 2.0], requires_grad=True)
    misfit = value_and_grad(lambda x: np.sum((weights * x - 1) ** 2))
    with pytest.raises(TypeError, match="under no_grad"):
        np.asarray(misfit(np.zeros(2))[1])
    with no_grad():
        best = optimize.minimize(misfit, np.zeros(2), jac=True).x
    np.testing.assert_allclose(best, [1, 0.5], atol=1e-5)
