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

LINEAR_IN_FIRST = {known.transpose, known.reshape, known.sum, known.keep, known.negative}
LINEAR_IN_FIRST |= {known.divide}
LINEAR_IN_EACH = {known.matmul, known.outer, known.multiply}
ENTRIES_PER_CALL = 2000  # starting a NumPy call costs about as much as this many entries


def move_factors_upstream(program: Program) -> Program:
    scalings = _scalings(program)
    passes = _passes(program, scalings)
    # Where a factor stops: the arguments that must be multiplied by it.
    stops: defaultdict[Any, dict[Step, None]] = defaultdict(dict)
    for step, (factor, i) in passes.items():
        if step.args[i] not in passes or step.args[i] in scalings:
            stops[factor][step.args[i]] = None
    saving = Counter[Any]()
    for step, (factor, _) in scalings.items():
        saving[factor] += _cost(step)
    for factor, steps in stops.items():
        saving[factor] -= sum(map(_cost, steps))

    originals = iter(program.steps)
    scaled: dict[tuple[Any, Step], Step] = {}

    def move(step: Step) -> Step | None:
        factor, i = passes.get(original := next(originals), (None, 0))
        if saving[factor] <= 0:
            return None
        argument: Step = step.args[i]
        if original.args[i] in stops[factor]:
            if (factor, argument) not in scaled:
                scaled[factor, argument] = call(known.multiply, factor, argument)
            argument = scaled[factor, argument]
        if original in scalings:
            return argument
        return replace(step, args=(*step.args[:i], argument, *step.args[i + 1 :]))

    return program.rewrite(move)


def _scalings(program: Program) -> dict[Step, tuple[Any, int]]:
    """The products of a number and an array in updates: each one's number and array's position."""
    is_early = dict.fromkeys(program.inputs, True)  # whether it comes from single numbers alone
    for step in program.steps:
        is_early[step] = not step.has_effect and all(
            is_early[x] and not x.shape for x in step.operands
        )
    found = {}
    for step in (x for value in program.writes.values() for x in value.operands):
        if step.op is known.multiply and step.shape:
            i = int(np.ndim(example_of(step.args[1])) > 0)
            factor, array = step.args[1 - i], step.args[i]
            is_number = not np.ndim(example_of(factor)) and is_early.get(factor, True)
            if is_number and step.same_form(array):
                found[step] = factor, i
    return found


def _passes(program: Program, scalings: dict[Step, tuple[Any, int]]) -> dict[Step, tuple[Any, int]]:
    """A step that is only ever wanted times one factor can pass that factor to an argument."""
    uses, depth = program.uses(), Counter[Step]()
    for step in program.steps:
        depth[step] = 1 + max((depth[x] for x in step.operands), default=0)
    passes: dict[Step, tuple[Any, int]] = {}
    wanted: defaultdict[Step, list[Any]] = defaultdict(list)
    for step in reversed(program.steps):
        factors, i = wanted[step], _linear_argument(step, depth)
        if step in scalings:
            passes[step] = scalings[step]
        elif i is not None and len(factors) == uses[step] and len(set(factors)) == 1:
            passes[step] = factors[0], i
        if step in passes:
            wanted[step.args[passes[step][1]]].append(passes[step][0])
    return passes


def _linear_argument(step: Step, depth: Counter[Step]) -> int | None:
    """Where to pass the factor: to a single number, or else along the longest chain."""
    count = 2 if step.op in LINEAR_IN_EACH else int(step.op in LINEAR_IN_FIRST)
    choices = [
        i
        for i, x in enumerate(step.args[:count])
        if isinstance(x, Step) and x.dtype is not None and x.dtype == step.dtype
    ]
    return max(choices, key=lambda i: (not step.args[i].shape, depth[step.args[i]]), default=None)


def _cost(step: Step) -> int:
    return step.size + ENTRIES_PER_CALL * bool(step.shape)
