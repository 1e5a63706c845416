"""HIPS autograd's way to declare an operation, built on ours. New code uses autograd.primitive."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from autograd.graph import Function, Handle, Value
from autograd.ops import declare
from autograd.support.arrays import copied
from autograd.support.trees import map_leaves


def primitive(function: Function) -> Function:
    """Treat the function as one step. Give it its gradient with `defvjp`."""
    name = getattr(function, "__name__", "primitive")

    def rule(position: int, g: Value, out: Value, *tensors: Value, call: "_Call") -> Value:
        return wrapper.make_vjp(call.places[position], out, call.args(tensors), call.kwargs)(g)

    def forward(*tensors: Value, call: "_Call") -> Any:
        return function(*call.args(tensors), **call.kwargs)

    op = declare.primitive(name, forward, rule, variadic=True)

    def either(*args: Any, **kwargs: Any) -> Value:
        call = _Call(args, kwargs)
        tensors = [args[i] for i in call.places]
        return op(*tensors, call=call) if tensors else function(*args, **kwargs)

    wrapper: Any = functools.wraps(function)(either)
    defvjp(wrapper)
    return wrapper  # type: ignore[no-any-return]


class _Call:
    """The arguments that are not Tensors. They reach the function and its rules as they are."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.places = [i for i, x in enumerate(args) if isinstance(x, Handle)]
        self.others = [None if isinstance(x, Handle) else copied(x) for x in args]
        self.kwargs = {key: copied(x) for key, x in kwargs.items()}

    def args(self, tensors: tuple[Value, ...]) -> tuple[Any, ...]:
        given = dict(zip(self.places, tensors))
        return tuple(given.get(i, x) for i, x in enumerate(self.others))


def defvjp_argnum(function: Any, make_vjp: Function) -> None:
    """`make_vjp(argnum, ans, args, kwargs)` returns a function from g to that gradient."""
    function.make_vjp = make_vjp


def defvjp_argnums(function: Any, make_vjp: Function) -> None:
    """`make_vjp(argnums, ans, args, kwargs)` returns a function from g to those gradients."""
    defvjp_argnum(function, lambda i, *rest: lambda g: next(iter(make_vjp((i,), *rest)(g))))


def defvjp(function: Any, *makers: Function | None, argnums: Iterable[int] | None = None) -> None:
    """Each `maker(ans, *args, **kwargs)` returns a function from g to one argument's gradient."""
    by_position = dict(zip(range(len(makers)) if argnums is None else argnums, makers))

    def make_vjp(argnum: int, ans: Value, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if argnum not in by_position:
            raise NotImplementedError(f"argument {argnum} of {function.__name__} needs a defvjp")
        maker = by_position[argnum]
        return maker(ans, *args, **kwargs) if maker else lambda g: np.zeros(args[argnum].shape)

    defvjp_argnum(function, make_vjp)


def defjvp(function: Any, *rules: Any, argnums: Iterable[int] | None = None) -> None:
    """Accepted and not needed: forward derivatives are worked out from the rules of `defvjp`."""


def_linear = defjvp_argnum = defjvp_argnums = defjvp


def isbox(x: Any) -> bool:
    return isinstance(x, Handle)


def getval(x: Any) -> Any:
    """The numbers of each Tensor in x, with no gradient."""
    return map_leaves(lambda leaf: leaf.data.copy()[()] if isbox(leaf) else leaf, x)


def notrace_primitive(function: Function) -> Function:
    """The function, called on plain numbers. No gradient flows through it."""
    return functools.wraps(function)(lambda *args, **kwargs: function(*getval(args), **kwargs))
