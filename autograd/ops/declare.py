"""Shorthands for declaring the built-in operations and entering them in the registry."""

from collections.abc import Callable
from typing import Any, TypeVar

from autograd.graph import Operation, Rule, primitive
from autograd.tensor import REGISTRY

Function = TypeVar("Function", bound=Callable[..., Any])


def ufunc(function: Any, *rules: Rule | None, forward: Any = None, **traits: Any) -> Operation:
    """Give one of NumPy's ufuncs its rules."""
    if function.signature is None:
        traits.setdefault("kind", "elementwise")
    op = REGISTRY[function] = primitive(function.__name__, forward or function, *rules, **traits)
    return op


def implements(*functions: Any) -> Callable[[Function], Function]:
    """Use the decorated function for these NumPy functions. Its signature is what we support."""

    def register(ours: Function) -> Function:
        REGISTRY.update(dict.fromkeys(functions, ours))
        return ours

    return register


def operation(*rules: Rule | None, **traits: Any) -> Callable[[Callable[..., Any]], Operation]:
    """`primitive` as a decorator on the forward function."""
    return lambda forward: primitive(forward.__name__, forward, *rules, **traits)
