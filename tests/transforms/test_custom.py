import numpy as np
import pytest
from scipy.optimize import brentq

import autograd as ag
from autograd import Tensor, custom_vjp, grad, hessian, jacobian, jvp, scan, vmap
from tests.cases.operations import assert_all_close

X = np.linspace(0.5, 2, 6)


def root_forward(a):
    x = brentq(lambda x: x**3 - float(a), 0, 10, xtol=1e-15)
    return x, {"slope": grad(lambda x: x**3)(x)}


root = custom_vjp(root_forward, lambda g, cache: float(g) / cache["slope"])


@pytest.mark.parametrize(
    "use",
    [
        lambda f: f(2.0),
        lambda f: grad(f)(2.0),
        lambda f: jvp(f, 2.0, 3.0)[1],
        lambda f: vmap(grad(f))(X),
        lambda f: vmap(vmap(grad(f)))(X.reshape(2, 3)),
        lambda f: jacobian(vmap(f))(X),
        lambda f: jacobian(lambda a: f(a) * X)(2.0),
        lambda f: jacobian(vmap(f), mode="forward")(X),
        lambda f: grad(lambda a: scan(lambda c, x: (f(c + x), None), a, X)[0])(2.0),
        lambda f: grad(ag.checkpoint(lambda a: f(a * a)))(2.0),
        lambda f: grad(lambda w: grad(lambda a: w * w * f(a))(2.0))(3.0),
    ],
)
def test_a_root_finder_equals_the_formula(use):
    assert_all_close([use(root)], [use(np.cbrt)])


def test_a_second_derivative_is_refused():
    for second in (grad(grad(root)), hessian(root), lambda a: vmap(grad(grad(root)))(X)):
        with pytest.raises(TypeError, match="no second derivative"):
            second(2.0)


def test_nested_inputs_several_outputs_and_one_call_of_each_function():
    calls = []

    def forward(p, x, name, *, scale):
        calls.append(name)
        out = scale * p["w"] * x, x.sum()
        x[:] = 0  # each function has its own copies
        return out, (p["w"], out[0] / p["w"], scale)

    def backward(g, cache):
        calls.append("backward")
        w, scaled_x, scale = cache
        return {"w": g[0] @ scaled_x, "unused": None}, g[0] * w * scale + g[1], None

    w, x = Tensor(2.0, requires_grad=True), Tensor(X, requires_grad=True)
    y, _ = custom_vjp(forward, backward)({"w": w, "unused": X}, x, "forward", scale=3)
    y.sum().backward()
    assert_all_close([w.grad, x.grad, x.data], [3 * X.sum(), np.full(6, 6.0), X])
    assert calls == ["forward", "backward"] and X.all()


W = Tensor(2.0, requires_grad=True)


@pytest.mark.parametrize(
    ("forward", "backward", "message"),
    [
        (lambda a, b: a * b, lambda g, c: (g, g), r"pair \(out, cache\)"),
        (lambda a, b: (a * b, None), lambda g, c: g, "for each input"),
        (lambda a, b: (a * b, None), lambda g, c: (g[1:], g), r"shape \(5,\) for .* shape \(6,\)"),
        (lambda a, b: (a * W, None), lambda g, c: (g, g), "not one of its inputs"),
        (lambda a, b: (a, None), None, "two functions"),
    ],
)
def test_mistakes(forward, backward, message):
    with pytest.raises((TypeError, ValueError), match=message):
        grad(lambda x: custom_vjp(forward, backward)(x, x).sum())(X)
