"""Finds a jump in the slope of an ODE, at a time that depends on the state or the parameters.

The time of such a jump has a gradient too, which the solve backwards would leave out. A jump at a
fixed time, or a kink, needs nothing more.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import integrate

from autograd.graph import Array, Function

MOVING_JUMP = (
    "odeint has no gradient here: the slope jumps near t = {:.6g}, a time that depends on y or on "
    "args. Smooth the jump with a sigmoid, or end one odeint at that time and start another."
)


def refuse_moving_jumps(slope: Function, solved: Any, settings: Any, rtol: Any, atol: Any) -> None:
    """Search each step of the solver. It takes short steps at a jump, so the jump stands out."""
    path, t, p = solved
    steps = _steps(slope, path, t, p, settings)
    scales, y = np.max(np.abs(steps), axis=0), slice(1, 1 + len(path[0]))
    scales[scales == 0] = 1
    weight = np.ptp(t) / (atol + rtol * scales[y])  # a weighted jump below 1 does not matter
    direction = np.r_[0, np.random.default_rng(0).uniform(0.5, 1, len(scales) - 1)]

    def bend(start: Array, end: Array) -> Any:
        """For a jump between the two points, this is its size. Else it shrinks with their gap."""
        a, b, c = (slope(x[y], x[0], x[y.stop :]) for x in (start, (start + end) / 2, end))
        return abs(a - 2 * b + c) * weight

    for start, end in pairwise(steps):
        limit = max(1, (jump := bend(start, end)).max() / 2)
        while jump.max() > limit and np.any(abs(end - start) > 1e-11 * scales):
            middle = (start + end) / 2
            start, end = max((start, middle), (middle, end), key=lambda ends: bend(*ends).max())
            jump = bend(start, end)
        if jump.max() > limit:  # if it moves, a small change of y and p either way takes it away
            nudge = (1e-4 * abs(start) + 1e-9 * scales) * direction
            rest = np.maximum(bend(start + nudge, end + nudge), bend(start - nudge, end - nudge))
            if np.any(rest + 0.5 < jump / 2):
                raise ValueError(MOVING_JUMP.format(start[0]))


def _steps(slope: Function, path: Array, t: Array, p: Array, settings: Any) -> Array:
    """The points (time, y, p) that the solver steps to."""
    points: list[Array] = []

    def watched(y: Array, time: float, p: Array) -> Any:
        while points and abs(points[-1][0] - t[0]) >= abs(time - t[0]):  # it tries that step again
            points.pop()
        points.append(np.concatenate([[time], y, p]))
        return slope(y, time, p)

    integrate.odeint(watched, path[0], t, (p,), **settings)
    inner = [x for x in points if 0 < abs(x[0] - t[0]) < np.ptp(t)]
    steps = np.array([np.r_[t[0], path[0], p], *inner, np.r_[t[-1], path[-1], p]])
    steps[0] += 1e-6 * (steps[1] - steps[0])  # y may begin on a jump, and leave it at once
    return steps
