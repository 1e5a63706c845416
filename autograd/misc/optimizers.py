"""Loops that minimise a function, given its gradient as `grad(parameters, step number)`."""

from typing import Any

import numpy as np

from autograd.graph import Function, Value
from autograd.misc.flatten import flatten


def _descend(grad: Function, start: Any, callback: Any, steps: int, change: Function) -> Any:
    x, unflatten = flatten(start)
    for i in range(steps):
        gradient = grad(unflatten(x), i)
        if callback:
            callback(unflatten(x), i, gradient)
        x = x - change(flatten(gradient)[0], i + 1)
    return unflatten(x)


def _running_mean(memory: float, mean: Value = 0.0) -> Function:
    def update(value: Value) -> Value:
        nonlocal mean
        mean = memory * mean + (1 - memory) * value
        return mean

    return update


def sgd(
    grad: Function,
    x: Any,
    callback: Function | None = None,
    num_iters: int = 200,
    step_size: float = 0.1,
    mass: float = 0.9,
) -> Any:
    velocity = _running_mean(mass)
    return _descend(grad, x, callback, num_iters, lambda g, n: step_size * velocity(g))


def rmsprop(
    grad: Function,
    x: Any,
    callback: Function | None = None,
    num_iters: int = 100,
    step_size: float = 0.1,
    gamma: float = 0.9,
    eps: float = 1e-8,
) -> Any:
    squares = _running_mean(gamma, 1.0)
    return _descend(
        grad, x, callback, num_iters, lambda g, n: step_size * g / (np.sqrt(squares(g**2)) + eps)
    )


def adam(
    grad: Function,
    x: Any,
    callback: Function | None = None,
    num_iters: int = 100,
    step_size: float = 0.001,
    b1: float = 0.9,
    b2: float = 0.999,
    eps: float = 1e-8,
) -> Any:
    means, squares = _running_mean(b1), _running_mean(b2)

    def change(g: Value, n: int) -> Value:
        size = np.sqrt(squares(g**2) / (1 - b2**n))  # the means start at 0, so scale them up
        return step_size * means(g) / (1 - b1**n) / (size + eps)

    return _descend(grad, x, callback, num_iters, change)
