"""The engine's gradients agree with finite differences, and it can train a network.

The slope of f at x is close to (f(x + h) - f(x - h)) / 2h for a small h. That needs no calculus,
so it is an independent check. Hypothesis tries each check on many shapes and numbers.
"""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra.numpy import array_shapes, mutually_broadcastable_shapes

from autograd.engine import Tensor, exp, log, relu

seeds = st.integers(0, 1000)


def finite_differences(loss, x, h=1e-6):
    """Move each entry of the Tensor x a little, and see how much the loss changes."""
    slopes = np.zeros(x.data.shape)
    for i in np.ndindex(slopes.shape):
        middle = x.data[i]
        x.data[i] = middle + h
        above = loss().data
        x.data[i] = middle - h
        below = loss().data
        x.data[i] = middle
        slopes[i] = (above - below) / (2 * h)
    return slopes


def check(f, shapes, seed):
    """Give f random inputs of these shapes, and compare the two kinds of gradient."""
    rng = np.random.default_rng(seed)
    inputs = [Tensor(rng.uniform(0.5, 2, shape), requires_grad=True) for shape in shapes]
    weights = rng.normal(size=f(*inputs).data.shape)  # so that each result counts differently

    def loss():
        return (f(*inputs) * weights).sum()

    loss().backward()
    for x in inputs:
        np.testing.assert_allclose(x.grad, finite_differences(loss, x), atol=1e-6, strict=True)


@pytest.mark.parametrize(
    "f", [lambda a, b: a + b, lambda a, b: a - b, lambda a, b: a * b, lambda a, b: a / b]
)
@given(mutually_broadcastable_shapes(num_shapes=2, max_dims=3, max_side=3), seeds)
def test_arithmetic_with_broadcasting(f, shapes, seed):
    check(f, shapes.input_shapes, seed)


@pytest.mark.parametrize(
    "f", [exp, log, lambda x: relu(x - 1), lambda x: -x, lambda x: 2 / x + (1 - x) * x]
)
@given(array_shapes(min_dims=0, max_side=3), seeds)
def test_functions_of_one_input(f, shape, seed):
    check(f, [shape], seed)


@settings(max_examples=40)
@given(mutually_broadcastable_shapes(signature=np.matmul.signature, max_side=3), seeds)
def test_matrix_products(shapes, seed):
    check(lambda a, b: a @ b, shapes.input_shapes, seed)


@pytest.mark.parametrize("axis", [None, 0, -1, (0, 1)])
@given(array_shapes(min_dims=2, max_side=3), st.booleans(), seeds)
def test_sums(axis, shape, keepdims, seed):
    check(lambda x: x.sum(axis, keepdims), [shape], seed)


def test_a_value_that_is_used_twice_gets_both_gradients():
    x = Tensor(3.0, requires_grad=True)
    (x * x + x).backward()
    assert x.grad == 2 * 3 + 1


def test_a_change_after_the_forward_pass_does_not_change_the_gradient():
    x, array = Tensor([1.0, 2.0], requires_grad=True), np.array([3.0, 4.0])
    loss = (array * x * x).sum()
    x.data[0] = array[0] = 100
    loss.backward()
    assert x.grad.tolist() == [6, 16]


def test_a_long_chain_needs_no_recursion():
    x = y = Tensor(0.0, requires_grad=True)
    for _ in range(5000):
        y = y + x
    y.backward()
    assert x.grad == 5001


def test_a_network_learns_exclusive_or():
    x, y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.eye(2)[[0, 1, 1, 0]]
    rng = np.random.default_rng(0)
    shapes = [(2, 8), (8,), (8, 2), (2,)]
    W1, b1, W2, b2 = [Tensor(rng.normal(size=shape), requires_grad=True) for shape in shapes]

    for _ in range(300):
        scores = relu(x @ W1 + b1) @ W2 + b2
        log_p = scores - log(exp(scores).sum(axis=1, keepdims=True))
        loss = -(y * log_p).sum() / len(x)
        loss.backward()
        for weight in W1, b1, W2, b2:
            weight.data -= 0.3 * weight.grad
            weight.grad = None

    assert loss.data < 0.05
