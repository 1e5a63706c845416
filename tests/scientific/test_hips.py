"""The names that programs for HIPS autograd import."""

import pytest
import scipy.signal

import autograd as ag
import autograd.numpy as np
from autograd.extend import defjvp, defvjp, defvjp_argnums, notrace_primitive, primitive
from autograd.misc import const_graph, flatten
from autograd.misc.fixed_points import fixed_point
from autograd.misc.flatten import flatten_func
from autograd.misc.optimizers import adam, rmsprop, sgd
from autograd.scipy.integrate import odeint
from autograd.scipy.linalg import expm
from autograd.scipy.signal import convolve
from autograd.test_util import check_equivalent, check_grads, combo_check, scalar_close
from autograd.tracer import getval, isbox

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


def test_other_ways_to_declare_a_step():
    @ag.primitive
    def product(a, b):
        return a * b

    defvjp_argnums(
        product, lambda wanted, ans, args, _: lambda g: [g * args[1 - i] for i in wanted]
    )
    check_grads(product, (0, 1))(X, V)
    assert ag.grad(lambda x: x * getval(x) * notrace_primitive(float)(x) * isbox(x))(3.0) == 9
    assert const_graph(cubes, 2.0)(X) == 18
    check_equivalent(np.make_diagonal([X, V], 0, -1, -2), np.array([np.diag(X), np.diag(V)]))


def test_a_fixed_point_has_its_gradient_even_if_the_search_starts_at_it():
    def root(a):
        return fixed_point(
            lambda a: lambda x: x - (x**2 - a) / 9, a, 2.0, lambda x, y: abs(x - y), 1e-9
        )

    assert root(9.0) == pytest.approx(3)
    assert [ag.grad(root)(4.0), ag.grad(ag.grad(root))(4.0)] == pytest.approx([1 / 4, -1 / 32])


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("shapes", [((5, 4), (2, 3)), ((2, 3), (4, 5))])
def test_convolve(mode, shapes):
    a, b = (np.random.default_rng(0).normal(size=shape) for shape in shapes)
    expected = scipy.signal.convolve(a, b, mode)
    check_equivalent(convolve(ag.Tensor(a), b, mode).data, expected)
    check_grads(lambda a, b: convolve(a, b, mode), (0, 1))(a, b)
    # One image with two channels, and three filters
    images, filters = np.array([[a, a]]), np.array([[b, b, b], [b, 2 * b, 3 * b]])
    found = convolve(images, filters, mode, axes=([2, 3], [2, 3]), dot_axes=([1], [0]))
    check_equivalent(found, np.array([[2 * expected, 3 * expected, 4 * expected]]))
    assert found.shape == (1, 3, *expected.shape)


@pytest.mark.parametrize(("rate", "scale"), [(1.0, 1.0), (40.0, 1e-12)])
def test_odeint_against_the_exact_solution(rate, scale):
    """Solved backwards, a fast decay leaves its path. A tiny gradient would be lost in atol."""
    args = X, np.array([0.0, 0.3, 1.0]), np.array([[-rate, 1.0], [0.5, -0.2]])

    def solved(y0, t, a):
        return odeint(lambda y, t, p, k: k * p["a"] @ y, y0, t, ({"a": a}, 1))

    def exact(y0, t, a):
        return np.array([expm(a * (time - t[0])) @ y0 for time in t])

    found, expected = (
        flatten(ag.grad(lambda args, f=f: scale * np.sum(f(*args) ** 2))(args))[0] / scale
        for f in (solved, exact)
    )
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)


def test_odeint_has_second_derivatives_and_refuses_hidden_tensors():
    def end(k):
        return odeint(lambda t, y, k: -k * t * y, 1.0, [0, 1], (k,), tfirst=True)[-1, 0]

    assert ag.grad(ag.grad(end))(2.0) == pytest.approx(np.exp(-1) / 4, rel=1e-5)
    with pytest.raises(TypeError, match="in args"):
        ag.grad(lambda k: odeint(lambda y, t: -k * y, 1.0, [0, 1]).sum())(2.0)


def test_a_wrong_rule_inside_a_rule_is_found_at_the_second_order():
    double, inner = primitive(lambda x: 2 * x), primitive(lambda g: 2 * g)
    defvjp(double, lambda ans, x: inner)
    defvjp(inner, lambda ans, g: lambda h: 2.01 * h)
    check_grads(double, order=1)(1.0)
    with pytest.raises(AssertionError):
        check_grads(double)(1.0)


@pytest.mark.filterwarnings("error")
def test_odeint_at_rest_when_its_gradient_needs_more_steps_than_allowed():
    turn = np.array([[0.0, 1], [-1, 0]])
    end = ag.grad(lambda y0: odeint(lambda y, t: turn @ y, y0, [0, 8], mxstep=50)[-1, 0])
    np.testing.assert_allclose(end(np.zeros(2)), [np.cos(8), np.sin(8)], rtol=1e-5)
