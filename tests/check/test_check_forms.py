"""Code as people write it: Jacobians, layers that are classes, PyTorch and JAX."""

import importlib
import pickle
import subprocess
import sys

import numpy as np
import pytest

from autograd import gradcheck
from tests.conftest import need

rng = np.random.default_rng(0)
X, T = rng.normal(size=(5, 3)), np.linspace(0, 1, 20)


def residuals(p, t):
    return p[0] * np.exp(p[1] * t)


def jacobian(p, t):
    return np.stack([np.exp(p[1] * t), p[0] * t * np.exp(p[1] * t)], axis=1)


def test_a_jacobian():
    def check(change):
        return gradcheck(residuals, [2.0, -1], T, jacobian=lambda p, t: change(jacobian(p, t)))

    assert check(lambda J: J) and check(np.float32) and check(np.ndarray.tolist)
    assert check(lambda J: J * (1 + 1e-3 * (J[7, 1] == J))).status == "wrong"
    assert check(lambda J: J[::-1]).status == "wrong"
    assert "transposed" in str(check(np.transpose))
    assert gradcheck(np.sin, X, jacobian=lambda x: np.diag(np.cos(x).ravel()))
    assert gradcheck(np.multiply, T, 2.0, jacobian=lambda a, b: (b * np.eye(20), a))
    assert gradcheck(lambda v: (v[0] * v[1], v[1]), [2.0, 3], jacobian=lambda v: [v[::-1], [0, 1]])


def test_a_jacobian_or_a_hessian_as_grad_names_jacobian():
    for report in (
        gradcheck(residuals, [2.0, -1], T, grad=jacobian),
        gradcheck(lambda x: 4 * x**3, X[0], grad=lambda x: np.diag(12 * x**2)),
        gradcheck(lambda x: np.sum(x**4), X[0], grad=lambda x: np.diag(12 * x**2)),
        gradcheck(lambda x: np.sum(x**2), X[0], grad=lambda x: 2 * np.eye(3)),
    ):
        assert not report and "jacobian=" in str(report) and "missing sum" not in str(report)


class Dense:
    def __init__(self, n=3, m=4):
        self.W, self.b = rng.normal(size=(n, m)), np.zeros(m)
        self.dW, self.momentum = np.zeros((n, m)), np.ones((n, m))

    def forward(self, x):
        self.x = x
        return x @ self.W + self.b

    def backward(self, g):
        self.dW += self.x.T @ g
        self.db = g.sum(axis=0)
        return g @ self.W.T


class Norm:
    def __init__(self):
        self.params, self.grads = {"gamma": np.ones(4), "shift": 0.0}, {}
        self.running_mean = np.ones(4)

    def forward(self, x):
        self.centered = x - self.running_mean
        self.running_mean *= 0.9
        return self.params["gamma"] * self.centered + self.params["shift"]

    def backward(self, g):
        self.grads = {"gamma": (g * self.centered).sum(axis=0), "shift": g.sum()}
        return g * self.params["gamma"]


class Chain:
    def __init__(self, *layers):
        self.layers = list(layers)

    def forward(self, x):
        for layer in self.layers:
            x = layer.forward(x)
        return x

    def backward(self, g):
        for layer in reversed(self.layers):
            g = layer.backward(g)
        return g


def statuses(report):
    return {name: finding.status for name, finding in report.inputs.items()}


def test_a_layer_is_checked_and_left_as_it_was():
    layer = Dense()
    layer.backward(layer.forward(X))
    before = pickle.dumps(layer)
    assert statuses(gradcheck(layer, X)) == dict.fromkeys("xWb", "correct")
    assert pickle.dumps(layer) == before


def test_layers_inside_a_layer():
    report = gradcheck(Chain(Dense(), Norm()), X)
    assert report and report.unchecked == ["layers[1].running_mean"]
    assert len(report.inputs) == 5 and report.inputs["layers[1].params['shift']"]


def test_mistakes_in_a_layer():
    class Mean(Dense):
        def backward(self, g):
            self.dW, self.db = self.x.T @ g, g.mean(axis=0)
            return g @ self.W.T

    class Forgets(Dense):
        def backward(self, g):
            self.dW = self.x.T @ g
            return g @ self.W.T

    class NoGain(Norm):
        def backward(self, g):
            super().backward(g)
            return g

    assert "a mean where a sum" in gradcheck(Mean(), X).inputs["b"].hint
    assert statuses(gradcheck(Forgets(), X))["b"] == "wrong"
    assert gradcheck(Forgets(), X, constants=["b"])
    assert statuses(gradcheck(NoGain(), X @ Dense().W))["x"] == "wrong"
    assert "return x @ self.W" in str(gradcheck(Dense(), X.T))


def test_a_loss_whose_backward_takes_no_gradient():
    class Loss:
        def forward(self, x, labels):
            self.error = x - labels
            return np.mean(self.error**2)

        def backward(self):
            return 2 * self.error / self.error.size

    assert gradcheck(Loss(), X, np.ones((5, 3), int))
    assert gradcheck(Loss(), X, X**2, constants=["labels"])


@pytest.mark.slow
@pytest.mark.parametrize("factor", [3, 3.003])
def test_pytorch_functions(torch, factor):
    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, scale=1.0):
            ctx.save_for_backward(x)
            ctx.scale = scale
            return scale * x**3

        @staticmethod
        def backward(ctx, g):
            return g * ctx.scale * factor * ctx.saved_tensors[0] ** 2, None

    model, x = torch.nn.Linear(3, 2), torch.tensor(X, dtype=torch.float32, requires_grad=True)
    for f, *arguments in [
        (Cube.apply, X, 2.0),
        (Cube.apply, x, 2.0),
        (lambda x: 2 * Cube.apply(x, 1.0), X),
        (
            lambda x, y: torch.nn.functional.cross_entropy(Cube.apply(x, 1.0), y),
            X,
            np.arange(5) % 3,
        ),
        (lambda x: model(Cube.apply(x, 1.0)).sum(), X),
    ]:
        assert gradcheck(f, *arguments).status == ("correct" if factor == 3 else "wrong")
    assert x.grad is None and model.weight.grad is None and model.weight.dtype == torch.float32
    assert "the graph is cut" in str(gradcheck(lambda x: x * x.detach(), X))  # ours, still


@pytest.mark.slow
@pytest.mark.parametrize("factor", [1, 1.001])
def test_jax_functions(factor):
    need(importlib.util.find_spec("jax"), "JAX")
    jax = importlib.import_module("jax")
    sine, square = jax.custom_vjp(jax.numpy.sin), jax.custom_jvp(lambda x: x * x)
    sine.defvjp(lambda x: (sine(x), x), lambda x, g: (g * factor * jax.numpy.cos(x),))
    square.defjvp(lambda xs, ts: (square(*xs), 2 * factor * xs[0] * ts[0]))
    for f, x in [
        (sine, X),
        (square, X),
        (jax.jit(sine), jax.numpy.asarray(X)),
        (lambda p: sine(p["w"]).sum(), {"w": X}),
    ]:
        assert gradcheck(f, x).status == ("correct" if factor == 1 else "wrong")
    assert jax.numpy.ones(1).dtype == np.float32


def test_neither_library_is_imported():
    code = (
        "import sys, autograd; assert autograd.gradcheck(lambda x: x * x, 2.0); "
        "assert not {'torch', 'jax'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


class Param:
    def __init__(self, data):
        self.data, self.grad = data, None


class WithParam:
    def __init__(self, sign):
        self.W, self.sign = Param(rng.normal(size=(3, 4))), sign

    def forward(self, x):
        self.cache = x, self.W.data
        return x @ self.W.data

    def backward(self, g):
        self.W.grad = self.sign * self.cache[0].T @ g if self.sign else None
        return g @ self.W.data.T


class WithTuple(WithParam):
    def __init__(self, sign):
        self.Ws, self.sign = (np.arange(12.0).reshape(3, 4), np.arange(4)), sign

    def forward(self, x):
        self.x = x
        return x @ self.Ws[0] + self.Ws[1]

    def backward(self, g):
        self.dWs = self.sign * self.x.T @ g, g.sum(axis=0)
        return g @ self.Ws[0].T


@pytest.mark.parametrize("kind", [WithParam, WithTuple])
@pytest.mark.parametrize("sign", [1, -1, 0])
def test_weights_are_found_in_tuples_and_in_objects(kind, sign):
    net = Chain()
    net.layers = (kind(sign),)
    net.first = net.layers[0]  # a second name for the same layer
    net.forward(X)
    before = pickle.dumps(net)
    report = gradcheck(net, X)
    assert report.status == ("correct" if sign == 1 else "wrong") and not report.unchecked
    assert pickle.dumps(net) == before


@pytest.mark.parametrize(
    ("slots", "status"),
    [
        ({}, "correct"),
        ({"cache": None}, "correct"),
        ({"dW": None}, "wrong"),
        ({"db": None}, "wrong"),
    ],
)
def test_a_gradient_that_has_a_place_must_be_filled(slots, status):
    class Lazy:
        def forward(self, x):
            return x[:, self.order] * self.W + self.b

        def backward(self, g):
            return (g * self.W)[:, self.order]

    layer = Lazy()
    vars(layer).update(slots, W=X[0], b=0.5, order=np.array([2, 1, 0]))
    assert gradcheck(layer, X).status == status


def test_an_empty_dict_of_gradients_fails():
    class Lazy(Norm):
        def backward(self, g):
            return g * self.params["gamma"]

    assert statuses(gradcheck(Lazy(), X @ Dense().W))["params['gamma']"] == "wrong"


def test_whole_numbers_need_a_gradient_unless_they_are_labels_or_indices():
    x, k = np.array([[1, 2], [3, 4]]), np.array([1, 0])

    def status(f, x, backward=lambda g, cache: g):
        return gradcheck(f, x, k, backward=backward).status

    assert status(lambda x, shift: (x + shift, None), x) == "wrong"
    assert status(lambda x, b: (x + b, None), x, lambda g, _: (g, g.sum(axis=0))) == "correct"
    assert status(lambda x, offset: (x + offset, None), x + 0.5) == "correct"
    assert status(lambda x, y: (x - y, None), x) == "correct"
    assert status(lambda x, y: (x - y, None), x + 0.5) == "correct"
    assert status(lambda x, k: (x[k], k), x + 0.5, lambda g, k: g[k]) == "correct"


def test_strict_asks_for_every_gradient_beside_a_loss():
    def loss(w, v, X):
        return np.sum(X @ (w * v)), X.sum(axis=0) * v

    assert gradcheck(loss, X[0], X[1], X, grad=True)
    assert statuses(gradcheck(loss, X[0], X[1], X, grad=True, strict=True))["v"] == "wrong"
    assert gradcheck(loss, X[0], X[1], X, grad=True, strict=True, constants=["v"])


def test_a_notebook_shows_a_report_with_its_columns_in_line():
    report = gradcheck(np.sin, X, grad=np.sin)
    assert report._repr_markdown_() == f"`````text\n{report}\n`````"
