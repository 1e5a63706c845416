"""Finds a jump in the slope of an ODE, at a time that depends on the state or the parameters.

The time of such a jump has a gradient too, which the solve backwards would leave out. A jump at a
fixed time, or a kink, needs nothing more.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import integrate

from autograd.graph import Function
from autograd.support.arrays import Array

MOVING_JUMP = (
    "odeint has no gradient here: the slope jumps near t = {:.6g}, a time that depends on y or on "
    "args. Smooth the jump with a sigmoid, or end one odeint at that time and start another."
)


def refuse_moving_jumps(slope: Function, solved: Any, settings: Any, rtol: Any, atol: Any) -> None:
    """Search each step of the solver. It takes short steps at a jump, so the jump stands out."""
    path, t, p = solved
    steps = _steps(slope, path, t, p, settings)
    scales = np.max(np.abs(steps), axis=0)
    scales[scales == 0] = 1
    nudge = 1e-9 * scales * np.random.default_rng(0).uniform(0.5, 1, len(scales))
    nudge[0], y = 0, slice(1, 1 + len(path[0]))
    unit = (atol + rtol * scales[y]) / np.ptp(t)  # a smaller change of the slope does not matter

    def at(point: Array) -> Any:
        return slope(point[y], point[0], point[y.stop :]) / unit

    def bend(ends: tuple[Array, Array]) -> Any:
        """For a jump between the two points, this is its size. Else it shrinks with their gap."""
        return np.max(abs(at(ends[0]) - 2 * at((ends[0] + ends[1]) / 2) + at(ends[1])))

    for ends in pairwise(steps):
        size = first = bend(ends)
        while size > max(1, first / 2) and np.any(abs(ends[1] - ends[0]) > 1e-11 * scales):
            middle = (ends[0] + ends[1]) / 2
            ends = max((ends[0], middle), (middle, ends[1]), key=bend)
            size = bend(ends)
        is_jump = size > max(1, first / 2)  # if it moves, a small change of y and p crosses it too
        if is_jump and 0.5 < np.max(abs(at(ends[0] + nudge) - at(ends[0] - nudge))) / size < 2:
            raise ValueError(MOVING_JUMP.format(ends[0][0]))


def _steps(slope: Function, path: Array, t: Array, p: Array, settings: Any) -> list[Array]:
    """The points (time, y, p) that the solver steps to, after the start."""
    points: list[Array] = []

    def watched(y: Array, time: float, p: Array) -> Any:
        while points and abs(points[-1][0] - t[0]) >= abs(time - t[0]):  # it tries that step again
            points.pop()
        points.append(np.concatenate([[time], y, p]))
        return slope(y, time, p)

    integrate.odeint(watched, path[0], t, (p,), **settings)
    return [*(x for x in points if 0 < abs(x[0] - t[0]) < np.ptp(t)), np.r_[t[-1], path[-1], p]]
