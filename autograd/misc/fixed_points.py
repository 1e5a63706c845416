"""The x for which x = f(a)(x). Its gradient comes from that equation, and not from the search."""

from typing import Any

import numpy as np

from autograd import jacobian, primitive, vjp
from autograd.graph import Function, Value
from autograd.misc.flatten import flatten


def fixed_point(f: Function, a: Any, x0: Any, distance: Any, tol: float) -> Any:
    """Repeat `x = f(a)(x)` from x0, until the distance between two steps is at most tol."""
    (flat_a, nest_a), (flat_x0, nest_x) = flatten(a), flatten(x0)

    def step(a: Value, x: Value) -> Value:
        return flatten(f(nest_a(a))(nest_x(x)))[0]

    def search(a: Value, x: Value) -> Value:
        before, x = x, step(a, x)
        while distance(nest_x(x), nest_x(before)) > tol:
            before, x = x, step(a, x)
        return x

    def rule(g: Value, x: Value, a: Value, x0: Value) -> Value:
        g_step = np.linalg.solve(np.eye(len(x)) - jacobian(step, 1)(a, x).T, g)
        return vjp(lambda a: step(a, x), a)[1](g_step)[0]

    return nest_x(primitive("fixed_point", search, rule, None)(flat_a, flat_x0))
