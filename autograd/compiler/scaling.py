"""Apply a learning rate once, early, instead of once to every gradient.

In `w -= lr * gradient`, each gradient is linear in the values behind it. So the factor can move
upstream, to a small array that they all share.
"""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from autograd.ops import known
from autograd.program.program import Program, Step, call, example_of
from autograd.program.rewrites import drop_identities

LINEAR_IN_FIRST = (
    known.transpose,
    known.reshape,
    known.sum,
    known.keep,
    known.negative,
    known.divide,
)
LINEAR_IN_EACH = (known.matmul, known.outer, known.multiply)
ENTRIES_PER_CALL = 2000  # starting a NumPy call costs about as much as this many entries


def move_factors_upstream(program: Program) -> Program:
    program = program.rewrite(replace)  # a copy, whose steps we may edit
    scalings: defaultdict[Any, list[Step]] = defaultdict(list)
    for step in {x: None for value in program.writes.values() for x in value.operands}:
        if step.op is known.multiply:
            factor, array = sorted(step.args, key=_ndim)
            if not _ndim(factor) and _ndim(array) and step.same_form(array):
                scalings[factor].append(step)
    for factor, steps in scalings.items():
        _move(program, factor, steps)
        program = program.rewrite(lambda step: None)  # gives the new steps their places
    return drop_identities(program)


def _ndim(arg: Any) -> int:
    return np.ndim(example_of(arg))


def _move(program: Program, factor: Any, scalings: list[Step]) -> None:
    uses, depth = program.uses(), Counter[Step]()
    for step in program.steps:
        depth[step] = 1 + max((depth[x] for x in step.operands), default=0)

    # A step that is only ever wanted scaled can ask for one of its arguments scaled instead.
    passed_to = {step: int(_ndim(step.args[1]) > 0) for step in scalings}
    wanted = Counter(step.args[i] for step, i in passed_to.items())
    for step in reversed(program.steps):
        i = _linear_argument(step, depth)
        if i is not None and step not in passed_to and 0 < wanted[step] == uses[step]:
            passed_to[step] = i
            wanted[step.args[i]] += 1
    sources = [step for step in wanted if step not in passed_to or step in scalings]
    if _cost(sources) >= _cost(scalings):
        return

    scaled = {x: call(known.multiply, factor, x) for x in sources}
    for step, i in passed_to.items():
        argument = scaled.get(step.args[i], step.args[i])
        step.args = (*step.args[:i], argument, *step.args[i + 1 :])
    for step in scalings:
        step.op, step.args = known.identity, (step.args[passed_to[step]],)


def _linear_argument(step: Step, depth: Counter[Step]) -> int | None:
    """Where to pass the factor: to a single number, or else along the longest chain."""
    count = 2 if step.op in LINEAR_IN_EACH else int(step.op in LINEAR_IN_FIRST)
    choices = [
        i
        for i, x in enumerate(step.args[:count])
        if isinstance(x, Step) and str(x.dtype) == str(step.dtype)
    ]
    return max(choices, key=lambda i: (not step.args[i].shape, depth[step.args[i]]), default=None)


def _cost(steps: list[Step]) -> int:
    return sum(step.size + ENTRIES_PER_CALL * bool(step.shape) for step in steps)
