"""scipy.integrate, with an `odeint` for Tensors. Its gradient solves a second ODE, backwards."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import integrate

from autograd import vjp
from autograd.graph import Value, switched
from autograd.misc.flatten import flatten
from autograd.numpy.wrapping import names_of
from autograd.ops.declare import primitive
from autograd.support.operands import holds_tensor, is_tracked, with_shape
from autograd.support.trees import leaves, rebuild

__all__ = list(integrate.__all__)
__getattr__ = names_of(integrate, globals())

TOLERANCE = 1.49012e-8  # SciPy's default rtol and atol
MOST_HALVINGS = 10


def _on_plain_arrays(func: Callable[..., Value]) -> Callable[..., Value]:
    def slope(*args: Any) -> Value:
        with switched(nesting=0):  # no derivative is taken through these calls
            found = func(*args)
        if is_tracked(found):
            raise TypeError("odeint's func uses a tracked Tensor from outside: pass it in args")
        return found

    return slope


def _solve(y0: Value, t: Value, p: Value, slope: Any, settings: dict[str, Any]) -> Any:
    settings = settings | {"full_output": True}
    path, report = integrate.odeint(_on_plain_arrays(slope), y0, t, (p,), **settings)
    has_failed = not report["message"].startswith(("Integration successful", "Nothing was done"))
    return path * np.nan if has_failed else path  # SciPy warns, and leaves arbitrary numbers


def _rule(
    wanted: Any, g: Value, path: Value, y0: Value, t: Value, p: Value, slope: Any, settings: Any
) -> Any:
    n = len(y0)
    rtol, atol = (np.min(settings.get(name) or TOLERANCE) for name in ("rtol", "atol"))

    def with_gradients(state: Value, time: Value, p: Value) -> Value:
        """The state holds y, the gradient of y, and the gradient of p."""
        of_y, pull_back = vjp(lambda y, p: slope(y, time, p), state[:n], p)
        return np.concatenate([of_y, *pull_back(-state[n : 2 * n])])

    def go_back(gradients: Value, start: Value, end: Value, times: Value, halvings: int) -> Value:
        """From the gradients at the end of an interval to those at its start."""
        size = 2.0 ** np.ceil(np.log2(np.max(abs(gradients[:n])) + 1e-100))  # as atol is absolute
        state = np.concatenate([end, gradients[:n] / size, np.zeros(len(p))])
        limits = {"rtol": rtol, "atol": atol, "mxstep": settings.get("mxstep", 0)}
        with warnings.catch_warnings(action="ignore", category=integrate.ODEintWarning):
            state = _odeint(state, times[::-1], p, slope=with_gradients, settings=limits)[-1]
        if np.allclose(state[:n], start, 100 * rtol, 100 * atol):
            return state[n:] * size + np.pad(gradients[n:], (n, 0))
        # Solved backwards, y has left its path. So go from a point of the path that is nearer.
        if halvings == MOST_HALVINGS:
            raise RuntimeError("odeint cannot follow this ODE backwards: ask for more times t")
        times = np.linspace(times[0], times[1], 3)
        middle = _odeint(start, times[:2], p, slope=slope, settings=settings)[-1]
        gradients = go_back(gradients, middle, end, times[1:], halvings + 1)
        return go_back(gradients, start, middle, times[:2], halvings + 1)

    gradients = np.zeros(n + len(p))
    for i in reversed(range(1, len(t))):
        gradients = gradients + np.pad(g[i], (0, len(p)))
        gradients = go_back(gradients, path[i - 1], path[i], t[i - 1 : i + 1], 0)
    pulls = [-gradients[:n], *g[1:]]  # a later start is like an earlier end
    g_t = np.stack([slope(y, time, p) @ v for y, time, v in zip(path, t, pulls)])
    return gradients[:n] + g[0], g_t, gradients[n:]


_odeint: Any = primitive("odeint", _solve, _rule, joint=True)


def odeint(
    func: Callable[..., Value], y0: Value, t: Value, args: Any = (), **settings: Any
) -> Value:
    """There are gradients for y0, t and args. Pass every Tensor that func uses in args."""
    parts = leaves(args)
    if not holds_tensor([y0, t, parts]):
        return integrate.odeint(_on_plain_arrays(func), y0, t, args, **settings)
    if refused := sorted({"Dfun", "full_output", "tcrit"} & {k for k in settings if settings[k]}):
        raise TypeError(f"odeint on Tensors does not take {refused[0]}=: leave it out")
    time_is_first = settings.pop("tfirst", False)
    p, unflatten = flatten([x for x in parts if holds_tensor(x)])
    others = [(False, None) if holds_tensor(x) else (True, x) for x in parts]

    def slope(y: Value, time: Value, p: Value) -> Value:
        tensors = iter(unflatten(p))
        given = rebuild(args, (x if is_plain else next(tensors) for is_plain, x in others))
        found = func(time, y, *given) if time_is_first else func(y, time, *given)
        return np.ravel(with_shape(found))

    y0, t = (np.ravel(with_shape(x)).astype(float) for x in (y0, t))
    return _odeint(y0, t, p, slope=slope, settings=settings)
