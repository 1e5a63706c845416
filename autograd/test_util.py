"""HIPS autograd's gradient checks, done by ours. New code uses autograd.assert_gradients."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd import assert_gradients
from autograd.differential_operators import of_one_argument
from autograd.misc.flatten import flatten

Function = Callable[..., Any]


def check_grads(fun: Function, argnum: Any = 0, modes: Any = None, order: int = 2) -> Function:
    """A function of fun's arguments, which raises AssertionError if a derivative is wrong.

    `modes` changes nothing: forward derivatives are worked out from the backward rules.
    """

    def check(f: Function, x: Any) -> None:
        numbers, unflatten = flatten(x)
        if numbers.size:
            assert_gradients(lambda v: flatten(f(unflatten(v)))[0], numbers, order=order)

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
