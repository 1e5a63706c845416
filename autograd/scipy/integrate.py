"""scipy.integrate, with an `odeint` for Tensors. Its gradient solves a second ODE, backwards."""

import inspect
import warnings
from typing import Any

import numpy as np
from scipy import integrate

from autograd import vjp
from autograd.extend import getval
from autograd.graph import Function, Value, switched
from autograd.misc.flatten import flatten
from autograd.numpy.wrapping import names_of
from autograd.ops.declare import primitive
from autograd.scipy.jumps import refuse_moving_jumps
from autograd.support.operands import holds_tensor, is_tracked, with_shape
from autograd.support.trees import take_out

__getattr__ = names_of(integrate, globals())

SIGNATURE = inspect.signature(integrate.odeint)
TOLERANCE = 1.49012e-8  # SciPy's default rtol and atol
STEP_LIMITS = {"hmax", "mxstep", "mxordn", "mxords"}  # these hold for the solve backwards too
MOST_STEPS = 100_000  # with hmax, SciPy's 500 steps may not even cross an interval
MOST_HALVINGS = 10


def _on_plain_arrays(func: Function) -> Function:
    def slope(*args: Any) -> Value:
        with switched(nesting=0):  # no derivative is taken through these calls
            found = func(*args)
        if is_tracked(found):
            raise TypeError("odeint's func uses a tracked Tensor from outside: pass it in args")
        return found

    return slope


def _solve(y0: Value, t: Value, p: Value, slope: Function, settings: dict[str, Any]) -> Any:
    path, report = integrate.odeint(_on_plain_arrays(slope), y0, t, (p,), full_output=1, **settings)
    has_failed = not report["message"].startswith(("Integration successful", "Nothing was done"))
    return path * np.nan if has_failed else path  # SciPy warns, and leaves arbitrary numbers


def _rule(
    wanted: Any, g: Value, path: Value, y0: Value, t: Value, p: Value, slope: Any, settings: Any
) -> Any:
    n = len(y0)
    rtol, atol = (np.asarray(settings.get(name, TOLERANCE)) for name in ("rtol", "atol"))
    limits = {name: settings[name] for name in STEP_LIMITS & settings.keys()}
    limits |= {"rtol": rtol.min() or TOLERANCE, "atol": atol.min() or TOLERANCE}
    rtol, atol = np.maximum(rtol, limits["rtol"]), np.maximum(atol, limits["atol"])
    refuse_moving_jumps(_on_plain_arrays(slope), getval((path, t, p)), settings, rtol, atol)

    def with_gradients(state: Value, time: Value, p: Value) -> Value:
        """The state holds y, the gradient of y, and the gradient of p."""
        of_y, pull_back = vjp(lambda y, p: slope(y, time, p), state[:n], p)
        return np.concatenate([of_y, *pull_back(-state[n : 2 * n])])

    def solved(slope: Function, start: Value, times: Value, settings: dict[str, Any]) -> Value:
        """The solver may not step past the last time, since the slope may have no value there."""
        settings = settings | {"tcrit": getval(times[1:]), "h0": 0.0}
        return _odeint(start, times, p, slope=slope, settings=settings)[-1]

    def go_back(gradients: Value, start: Value, end: Value, times: Value, halvings: int) -> Value:
        """From the gradients at the end of an interval to those at its start."""
        size = 2.0 ** np.ceil(np.log2(np.max(abs(gradients[:n])) + 1e-100))  # as atol is absolute
        state = np.concatenate([end, gradients[:n] / size, np.zeros(len(p))])
        with warnings.catch_warnings(action="ignore", category=integrate.ODEintWarning):
            state = solved(with_gradients, state, times[::-1], limits)
        if np.all(abs(state[:n] - start) <= 100 * (atol + rtol * abs(start))):
            return state[n:] * size + np.pad(gradients[n:], (n, 0))
        # Solved backwards, y has left its path. So go from a point of the path that is nearer.
        if halvings == MOST_HALVINGS:
            raise RuntimeError(
                "odeint cannot follow this ODE backwards: add times to t, or raise mxstep"
            )
        times = np.linspace(times[0], times[1], 3)
        middle = solved(slope, start, times[:2], settings)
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


def odeint(func: Function, y0: Value, t: Value, args: Any = (), *more: Any, **named: Any) -> Value:
    """SciPy's, with gradients for y0, t and args. Pass every Tensor that func uses in args."""
    tensors, refill = take_out(args, holds_tensor)
    if not holds_tensor([y0, t, tensors]):
        return integrate.odeint(_on_plain_arrays(func), y0, t, args, *more, **named)
    given = SIGNATURE.bind(func, y0, t, args, *more, **named).arguments
    settings = {name: getval(value) for name, value in [*given.items()][4:] if value is not None}
    if settings.get("hmax") and not settings.get("mxstep"):
        settings["mxstep"] = MOST_STEPS
    if settings.pop("full_output", False):
        raise TypeError("odeint on Tensors does not take full_output=: leave it out")
    time_is_first = settings.pop("tfirst", False)
    p, unflatten = flatten(tensors)

    def call(function: Function, y: Value, time: Value, p: Value) -> Value:
        given = refill(*unflatten(p))
        return function(time, y, *given) if time_is_first else function(y, time, *given)

    def slope(y: Value, time: Value, p: Value) -> Value:
        return np.ravel(with_shape(call(func, y, time, p)))

    if jacobian := settings.get("Dfun"):
        settings["Dfun"] = _on_plain_arrays(lambda *point: call(jacobian, *point))
    y0, t = (np.ravel(with_shape(x)).astype(float) for x in (y0, t))
    return _odeint(y0, t, p, slope=slope, settings=settings)


odeint.__signature__ = SIGNATURE  # type: ignore[attr-defined]
