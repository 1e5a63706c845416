"""Right verdicts where plain finite differences mislead."""

import math

import numpy as np
import pytest

import autograd as ag
import nn
from autograd import gradcheck
from benchmarks.checker_layers import affine_backward, affine_forward, inputs
from tests.check.cases.networks import deep_relu_net, relu_loss, saturated_sigmoid_net, sigmoid
from tests.check.test_check import seeds

rng = np.random.default_rng(0)
X, W, Y = rng.normal(size=(6, 4)), rng.normal(size=(4, 3)), np.eye(3)[[0, 1, 2, 2, 1, 0]]


def first_line(report):
    return str(report).splitlines()[0]


@pytest.mark.parametrize(
    ("spelling", "b"), [*(("numpy", b) for b in (20, 25, 28, 31, 35)), ("math", 22), ("math", 25)]
)
def test_a_saturated_sigmoid(spelling, b):
    def f(w):
        if spelling == "math":  # so that f does not run on Tensors
            return sum(-math.log(1 - 1 / (1 + math.exp(-c - 0.01 * w))) for c in (b, 0))
        return np.sum(-np.log(1 - sigmoid(np.array([b, 0]) + 0.01 * w)))

    right = gradcheck(f, 0.5, grad=lambda w: 0.0150125)
    assert right.status == "correct" if b <= 25 else right.status != "wrong"
    assert not gradcheck(f, 0.5, grad=lambda w: 0.0050125)
    assert spelling == "math" or gradcheck(f, 0.5).status != "wrong"


@pytest.mark.parametrize("seed", seeds(1, 20))
def test_right_backprop_of_a_saturated_sigmoid_net(seed):
    report = gradcheck(*saturated_sigmoid_net(seed + 4, batch=1 + seed % 4), grad=True)
    assert report.status == "correct"


@pytest.mark.parametrize("seed", seeds(1, 20))
def test_right_backprop_of_a_deep_relu_net(seed):
    assert gradcheck(*deep_relu_net(seed + 1, width=(6, 3, 16)[seed % 3]), grad=True)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_deep_relu_net_of_tensors(seed):
    _, weights, biases, x, y = deep_relu_net(seed, width=3)
    assert gradcheck(lambda w, b: relu_loss(w, b, x, y)[0], weights, biases)


@pytest.mark.parametrize("net", [deep_relu_net, saturated_sigmoid_net])
def test_one_entry_that_is_off_by_a_thousandth_in_such_a_net(net):
    loss, *arguments = net(3)

    def spoiled(*arguments):
        value, gradients = loss(*arguments)
        g = gradients["W2"] if isinstance(gradients, dict) else gradients[1][-1]
        g[np.unravel_index(np.argmax(np.abs(g)), g.shape)] *= 1.001
        return value, gradients

    assert gradcheck(spoiled, *arguments, grad=True).status == "wrong"


@pytest.mark.parametrize("scale", [1, 5])
@pytest.mark.parametrize("epsilon", [1e-5, 1e-8, 1e-10])
def test_the_textbooks_gradient_passes_with_an_epsilon_in_the_log(epsilon, scale):
    def loss(W, X, Y, penalty):
        p = np.exp(X @ W) / np.exp(X @ W).sum(axis=1, keepdims=True)
        value = -np.sum(Y * np.log(p + epsilon)) / len(X) + penalty * np.sum(W**2)
        return value, X.T @ (p - Y) / len(X)

    report = gradcheck(loss, scale * W, X, Y, 0, grad=True)
    assert report.status == "correct" and "tiny constant" in str(report)
    report = gradcheck(loss, scale * W, X, Y, 1e-6, grad=True)
    assert report.status == "wrong" and "1 times" not in str(report)


@pytest.mark.parametrize(("eps", "penalty"), [(1e-8, 0), (1e-6, 0), (1e-6, 1e-6), (1e-3, 0)])
def test_an_epsilon_in_the_log_of_code_that_refuses_tensors(eps, penalty):
    def loss(W):
        p = np.exp(X @ np.asarray(W))
        p /= p.sum(axis=1, keepdims=True)
        value = -sum(math.log(q + eps) for q in p[Y == 1]) - np.sum(Y * np.log(1e-8 + p))
        return value + penalty * np.sum(W**2), 2 * X.T @ (p - Y)

    code, report = loss.__code__, gradcheck(loss, W, grad=True)
    assert report.status == ("wrong" if penalty or eps > 1e-5 else "correct")
    assert ("tiny constant" in str(report)) == report.ok and loss.__code__ is code


def test_an_epsilon_that_matters_is_not_excused():
    def check(epsilon, scale):
        def back(g, x):
            return (g - x * (g @ x) / (x @ x)) / np.sqrt(x @ x)

        return gradcheck(lambda x: x / np.sqrt(x @ x + epsilon), scale * X[0], vjp=back)

    assert check(1e-8, 1) and not check(1e-8, 1e-3) and not check(1e-5, 1)


def test_an_epsilon_does_not_excuse_one_weak_entry_of_an_exact_gradient():
    def length(x):
        return np.sqrt(x @ x + 1e-8)

    x = np.array([1e-5, 1, -2, 0.5])
    assert gradcheck(length, x, grad=lambda x: x / np.sqrt(x @ x))
    assert gradcheck(length, x, grad=lambda x: x / length(x) * [1.001, 1, 1, 1]).status == "wrong"


@pytest.mark.parametrize("size", [3, 400])
def test_a_rounded_gradient_names_rtol(size):
    def check(error=0.0, **options):
        def rounded(x):
            return np.round(np.cos(x), 6) + error * (np.arange(size) == 2)

        return gradcheck(np.sin, np.linspace(-1, 2, size), grad=rounded, **options)

    report = check()
    assert not report and "6 digits" in str(report) and "rtol=" in str(report)
    assert "slip" not in str(report)
    assert check(rtol=1e-5) and check(rtol=1e-3) and not check(error=1e-4, rtol=1e-5)
    with pytest.raises(ValueError, match="rtol must be"):
        check(rtol=-1)


def test_a_large_error_is_not_taken_for_rounding_where_it_starts_small():
    x = np.linspace(0.01, 2, 40)
    report = gradcheck(np.tanh, x, grad=lambda x: 1 + np.tanh(x) ** 2)
    assert "should be `1 - np.tanh(x) ** 2`" in str(report) and "digits" not in str(report)


def test_other_gradients_in_a_dict_are_listed():
    def backward(g, cache, names=("dx", "dw", "db")):
        return dict(zip(names, affine_backward(g, cache)), dZ2=g, dA1=g)

    report = gradcheck(affine_forward, *inputs("affine"), backward=backward)
    assert report and list(report.inputs) == ["x", "w", "b"] and "dZ2, dA1" in str(report)
    misnamed = ("dx", "dw", "dbias")
    assert not gradcheck(
        affine_forward, *inputs("affine"), backward=lambda *a: backward(*a, misnamed)
    )


def test_a_forgotten_gradient_fails_unless_the_array_is_a_constant():
    def check(**options):
        def backward(g, cache):
            return affine_backward(g, cache)[:2]

        return gradcheck(affine_forward, *inputs("affine"), backward=backward, **options)

    assert not check() and "constants=['b']" in str(check())
    report = check(constants=["b"])
    assert report and first_line(report) == "Gradient check: correct (not checked: b)"
    with pytest.raises(ValueError, match=r"\['bias'\], but the inputs are \['x', 'w', 'b'\]"):
        check(constants="bias")


@pytest.mark.parametrize("gap", [[], [None]])
def test_constants_and_labels_need_no_place_among_the_gradients(gap):
    def forward(x, mask, w):
        return x * mask * w, (x, mask, w)

    def backward(g, cache):
        x, mask, w = cache
        return g * mask * w, *gap, g * mask * x

    assert gradcheck(forward, X, X**2, -X, backward=backward, constants=["mask"])
    assert gradcheck(forward, X, X > 0, -X, backward=backward)


def test_the_first_line_names_what_was_not_checked():
    for report in (
        gradcheck(lambda a, b: a * b, 2.0, 3.0, grad=lambda a, b: b),
        gradcheck(lambda a, b: (a * b, b), 2.0, 3.0, grad=True),
        gradcheck(lambda a, b: a * b, 2.0, 3),
        gradcheck(lambda a, b: a * b, ag.Tensor(2.0, True), ag.Tensor(3.0)),
    ):
        assert first_line(report) == "Gradient check: correct (not checked: b)"


@pytest.mark.parametrize("forgotten", ["nothing", "gamma", "beta", "beta in the mask"])
def test_a_formula_that_is_right_only_at_the_usual_starting_values(forgotten):
    def forward(x, gamma, beta):
        return np.maximum(np.sin(gamma * x + beta), 0), (x, gamma, beta)

    def backward(g, cache):
        x, gamma, beta = cache
        g = g * (np.sin(gamma * x + (0 if forgotten == "beta in the mask" else beta)) > 0)
        g = g * np.cos(gamma * x + (0 if forgotten == "beta" else beta))
        return g * (1 if forgotten == "gamma" else gamma), (g * x).sum(0), g.sum(0)

    x = np.linspace(-1, 1, 40).reshape(10, 4)
    report = gradcheck(forward, x, np.ones(4), np.zeros(4), backward=backward)
    assert report.status == ("correct" if forgotten == "nothing" else "wrong")


def test_the_second_point_raises_no_false_alarm():
    beforehand = np.cos(X)
    assert gradcheck(np.sin, X, grad=lambda x: beforehand)
    assert gradcheck(np.arccosh, 1 + 1e-9, grad=lambda x: 1 / np.sqrt((x - 1) * (x + 1)))
    assert gradcheck(lambda a: np.linalg.slogdet(a)[1], X.T @ X, grad=np.linalg.inv)

    def clipped(w, x, y):
        p = np.clip(sigmoid(x @ w), 1e-7, 1 - 1e-7)
        return -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p)), x.T @ (p - y) / len(y)

    assert gradcheck(clipped, np.zeros(4), 255 * np.abs(X), Y[:, 0], grad=True)


def test_a_function_that_does_not_use_its_argument():
    model = nn.Linear(4, 3, rng=0)
    for report in (
        gradcheck(lambda _: (np.sum(W**2), 2 * W), W, grad=True),
        gradcheck(lambda _: model(X).sum(), model.weight),
        gradcheck(model, X, wrt=nn.Linear(4, 3).parameters()),
    ):
        assert report.status == "inconclusive" and "does not use its argument" in str(report)
