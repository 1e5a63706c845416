"""What vmap and scan share: trace the body if one run can stand for all, and else run a loop."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd.graph import Value, mode
from autograd.program.guards.effects import change_in, likely_write
from autograd.program.guards.pins import Unrepeatable
from autograd.program.guards.reach import Reach
from autograd.program.program import draws
from autograd.support.masks import NeedsMasks
from autograd.support.trees import leaves, leaves_like
from autograd.tensor import Tensor
from autograd.transforms.tracing import Trace, WritesOutside, as_output


class NeedsLoop(Exception):
    """f must run once for each step. If it has run for the first step, `traced` repeats that."""

    def __init__(self, traced: Trace | None = None) -> None:
        self.traced = traced


def trace_once(given: Sequence[Any], length: int, make_trace: Callable[[], Trace]) -> Trace:
    """`given` is f, and what it gets besides arrays. With no steps, the trace gives the shapes."""
    if not length:
        return make_trace()
    reach = Reach(mode.hook is not None and mode.hook.assume_constant)
    try:
        reach.add(tuple(given), "f")
    except Unrepeatable:
        raise NeedsLoop from None
    if likely_write(reach, to_tensors=True):
        raise NeedsLoop
    try:
        traced = make_trace()
    except (NeedsLoop, NeedsMasks, WritesOutside) as reason:
        if change := change_in(reach):  # a second run would make that change twice
            raise TypeError(f"write a Python loop here, for f cannot be traced: {change}") from None
        raise reason if isinstance(reason, NeedsMasks) else NeedsLoop from None
    if not (change := change_in(reach)):
        if any(step.operands for step in traced.program.steps if draws(step.options)):
            raise NeedsLoop  # this draw needs the step's values, so it cannot be made ahead
        return traced
    after = Reach(assume_constant=True)
    after.add(tuple(given), "f")
    if any(x.node.time > traced.start for x in after.tensors):  # these are in no graph
        raise TypeError(f"write a Python loop here, for f keeps a value that it got: {change}")
    raise NeedsLoop(traced)


def private_copy(x: Value) -> Value:
    """f may assign to its arguments."""
    return x.copy() if isinstance(x, Tensor | np.ndarray) else x


def by_leaf(name: str, results: list[Any]) -> list[tuple[Value, ...]]:
    """For each leaf of the results, its value at each step."""
    rows = [leaves_like(results[0], x, "each result of f, like the first,") for x in results]
    if any(len(leaves(x)) != len(rows[0]) for x in results):
        raise ValueError(f"{name} stacks f's results, so each must have None in the same places")
    columns = [tuple(as_output(name, x) for x in column) for column in zip(*rows)]
    if any(np.shape(x) != np.shape(column[0]) for column in columns for x in column):
        cure = "pad them, or give init the shape that f returns" if name == "scan" else "pad them"
        raise ValueError(f"{name} stacks f's results, but their shapes differ: {cure}")
    return columns
