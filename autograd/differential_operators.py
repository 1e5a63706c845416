"""HIPS autograd's other derivatives, each a few lines of ours. New code needs none of them."""

import inspect
from typing import Any

import numpy as np

from autograd import elementwise_grad, grad, hessian, jacobian, jvp, value_and_grad, vjp  # noqa: F401
from autograd.graph import Function
from autograd.support.refusals import ONLY_REAL
from autograd.support.trees import map_leaves


def of_one_argument(transform: Function, fun: Function, argnum: Any) -> Function:
    """A function of fun's arguments, which calls `transform(f, x)` for the chosen one."""

    def at(*args: Any, **kwargs: Any) -> Any:
        several = isinstance(argnum, tuple | list)
        places = [i % len(args) for i in (argnum if several else [argnum])]

        def f(x: Any) -> Any:
            chosen = dict(zip(places, x if several else [x]))
            return fun(*(chosen.get(i, arg) for i, arg in enumerate(args)), **kwargs)

        return transform(f, tuple(args[i] for i in places) if several else args[argnum])

    return at


def _vjp_and_value(f: Function, x: Any) -> tuple[Function, Any]:
    value, pullback = vjp(f, x)
    return lambda g: pullback(g)[0], value


def make_vjp(fun: Function, argnum: Any = 0) -> Function:
    """At some arguments: a function from an upstream gradient to the gradient, and fun's value."""
    return of_one_argument(_vjp_and_value, fun, argnum)


def make_jvp(fun: Function, argnum: Any = 0) -> Function:
    """At some arguments: a function from a direction to fun's value and its derivative."""
    return of_one_argument(lambda f, x: lambda v: jvp(f, (x,), (v,)), fun, argnum)


def make_jvp_reversemode(fun: Function, argnum: Any = 0) -> Function:
    """At some arguments: a function from a direction to fun's derivative."""
    return of_one_argument(lambda f, x: lambda v: jvp(f, (x,), (v,))[1], fun, argnum)


def make_hvp(fun: Function, argnum: Any = 0) -> Function:
    """At some arguments: a function from v to the Hessian times v, and the gradient."""
    return make_vjp(grad(fun, argnum), argnum)


def deriv(fun: Function, argnum: Any = 0) -> Function:
    """The derivative of each result, when every entry of the argument grows at the rate 1."""
    return of_one_argument(
        lambda f, x: jvp(f, (x,), (map_leaves(lambda v: np.ones(np.shape(v)), x),))[1], fun, argnum
    )


def grad_and_aux(fun: Function, argnum: Any = 0) -> Function:
    return grad(fun, argnum, has_aux=True)


def grad_named(fun: Function, argname: str) -> Function:
    return grad(fun, [*inspect.signature(fun).parameters].index(argname))


def tensor_jacobian_product(fun: Function, argnum: Any = 0) -> Function:
    """A function of fun's arguments and then v, which gives v times the Jacobian."""
    return lambda *args, **kwargs: make_vjp(fun, argnum)(*args[:-1], **kwargs)[0](args[-1])


def hessian_tensor_product(fun: Function, argnum: Any = 0) -> Function:
    """A function of fun's arguments and then v, which gives the Hessian times v."""
    return tensor_jacobian_product(grad(fun, argnum), argnum)


vector_jacobian_product, hessian_vector_product = tensor_jacobian_product, hessian_tensor_product


def make_ggnvp(
    f: Function, g: Function = lambda y: np.sum(y**2, axis=-1) / 2, f_argnum: Any = 0
) -> Function:
    """At some arguments: a function from v to J.T @ H @ J @ v, for f's Jacobian and g's Hessian."""

    def product(f: Function, x: Any) -> Function:
        pull_back, y = _vjp_and_value(f, x)
        hessian_times = make_hvp(g)(y)[0]
        return lambda v: pull_back(hessian_times(jvp(f, (x,), (v,))[1]))

    return of_one_argument(product, f, f_argnum)


def holomorphic_grad(fun: Function, argnum: Any = 0) -> Function:
    raise TypeError(ONLY_REAL)
