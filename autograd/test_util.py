"""HIPS autograd's gradient checks, done by ours. New code uses autograd.assert_gradients."""

import itertools
from typing import Any

import numpy as np

from autograd import assert_gradients, grad
from autograd.differential_operators import of_one_argument
from autograd.extend import getval
from autograd.graph import Function
from autograd.misc.flatten import flatten


def _agrees_along_one_line(f: Function, x: Any, order: int) -> bool:
    """HIPS autograd's tests make thousands of checks, so first try one difference per order."""
    rng = np.random.default_rng(0)
    weights, direction = rng.normal(size=np.shape(f(x))), rng.normal(size=x.shape)

    def on_line(t: Any) -> Any:
        return np.sum(weights * f(x + t * direction))

    g: Function = on_line
    for _ in range(order):
        difference, g = (g(1e-6) - g(-1e-6)) / 2e-6, grad(g)
        if not np.isclose(g(0.0), difference, rtol=1e-6, atol=1e-8):
            return False
    return True


def check_grads(fun: Function, argnum: Any = 0, modes: Any = None, order: int = 2) -> Function:
    """A function of fun's arguments, which raises AssertionError if a derivative is wrong.

    `modes` changes nothing: forward derivatives are worked out from the backward rules.
    """

    def check(f: Function, x: Any) -> None:
        numbers, unflatten = flatten(x)
        start = flatten(f(x))[0]

        def flat(v: Any) -> Any:
            y = flatten(f(unflatten(v)))[0]
            # The square makes the upstream gradient vary, so its way through a rule is checked too.
            return y + (y - getval(start)) ** 2 if order > 1 else y

        if numbers.size and not _agrees_along_one_line(flat, numbers, order):
            assert_gradients(flat, numbers, order=order)  # much slower, and says what is wrong

    return of_one_argument(check, fun, argnum)


def combo_check(fun: Function, *settings: Any, **named_settings: Any) -> Function:
    """`check_grads` for every combination: give a list of values for each argument of fun."""
    check = check_grads(fun, *settings, **named_settings)

    def check_all(*args: Any, **kwargs: Any) -> None:
        for values in itertools.product(*args, *kwargs.values()):
            check(*values[: len(args)], **dict(zip(kwargs, values[len(args) :])))

    return check_all


def scalar_close(a: float, b: float) -> bool:
    return bool(np.isclose(a, b, rtol=1e-6, atol=1e-6))


def check_equivalent(x: Any, y: Any) -> None:
    np.testing.assert_allclose(flatten(x)[0], flatten(y)[0], rtol=1e-6, atol=1e-6, strict=True)
