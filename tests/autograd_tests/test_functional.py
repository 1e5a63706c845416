import numpy as np
import pytest
from scipy import optimize

from autograd import Tensor, grad, hessian, hvp, jacobian, jvp, no_grad, value_and_grad, vjp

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


def test_plain_results_beside_an_outer_graph_are_not_silent(recwarn):
    w = Tensor(2.0, requires_grad=True)
    with no_grad():
        assert grad(lambda x: w * x)(1.0) == 2
    assert not recwarn
    with pytest.warns(UserWarning, match="pass the argument as a Tensor"):
        assert grad(lambda x: w * x)(1.0) == 2
    assert w.grad is None


def test_mistakes():
    with pytest.raises(ValueError, match=r"shape \(3,\).*jacobian"):
        grad(np.sin)(X)
    with pytest.raises(TypeError, match="argnums"):
        grad(np.sin, 1)(1.0)
    with pytest.raises(ValueError, match=r"tangent has shape \(2,\)"):
        jvp(np.sin, X, V[:2])
