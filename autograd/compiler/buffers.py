"""Decide where each step puts its result: in a reused buffer, in place, or in a new array."""

from collections import defaultdict
from typing import Any

import numpy as np

from autograd.compiler.calls import argmax, dot, take, view
from autograd.ops import known
from autograd.program.program import Program, Step
from autograd.program.source import function_of


def is_elementwise(step: Step) -> bool:
    return isinstance(function := function_of(step), np.ufunc) and function.signature is None


def makes_new_array(step: Step) -> bool:
    """Whether the result is sure to share no memory with an argument. These all take out=."""
    function = getattr(function_of(step), "__self__", function_of(step))  # np.add.reduce -> np.add
    return isinstance(function, np.ufunc) and function.nout == 1 or step.op is dot


class Lifetimes:
    """Whose memory each step may be looking at, and when each piece of memory is last used."""

    def __init__(self, program: Program) -> None:
        self.position = {step: i for i, step in enumerate(program.steps)}
        self.owners: dict[Step, set[Step]] = {x: {x} for x in program.inputs}
        self.last_use: dict[Step, int] = {}
        for i, step in enumerate(program.steps):
            seen = set().union(*(self.owners[x] for x in step.operands))
            self.last_use.update(dict.fromkeys([*seen, step], i))
            is_own = makes_new_array(step) or step.is_constant or step.op in (take, argmax)
            self.owners[step] = {step} if is_own else seen
        for result in program.results:
            self.last_use.update(dict.fromkeys(self.owners[result], len(program.steps)))

    def may_overwrite(self, step: Step, old: Step) -> bool:
        """Whether step can put its result into the memory of old."""
        last_use = self.last_use.get(old, -1)
        if last_use != self.position[step]:
            return last_use < self.position[step]
        return is_elementwise(step) and all(
            x is old or x.shape == old.shape == step.shape and _reinterprets(x, old)
            for x in step.operands
            if old in self.owners[x]
        )


def _reinterprets(step: Step, old: Step) -> bool:
    return step.op is view and step.args[0] is old


def update_in_place(program: Program) -> dict[Step, Step]:
    """Compute each input's new value straight into that input, once its old value is dead."""
    lives = Lifetimes(program)
    # Nothing is changed until every step that might refuse its arguments has run.
    risky = [i for i, s in enumerate(program.steps) if s.op and not _cannot_fail(s)]
    safe_from = max(risky, default=-1) + 1
    places: dict[Step, Step] = {}

    def fits(step: Step, target: Step) -> bool:
        return (
            makes_new_array(step)
            and step.op is not dot  # which is particular about its output's layout
            and step not in places
            and step.same_form(target)
            and lives.position[step] >= safe_from
            and lives.may_overwrite(step, target)
        )

    for target, value in program.writes.items():
        step: Step | None = value if fits(value, target) else None
        while step:  # and so too the steps that lead up to it, as in v *= m; v += g
            places[step] = target
            earlier = (x for x in step.operands if fits(x, target) and lives.may_overwrite(step, x))
            step = next(earlier, None)
    return places


def _cannot_fail(step: Step) -> bool:
    harmless = (known.cast, known.identity, known.reshape, known.transpose, view)
    return makes_new_array(step) or step.op in harmless


def reuse_buffers(program: Program, in_place: dict[Step, Step]) -> dict[Step, Step]:
    """Give each temporary array a buffer that no live value is using.

    A buffer is a Step that belongs to no program. Outputs get none: the caller keeps them.
    """
    lives = Lifetimes(program)
    places: dict[Step, Step] = {}
    free: defaultdict[Any, list[Step]] = defaultdict(list)
    expiring: defaultdict[int, list[Step]] = defaultdict(list)
    outputs = set(program.outputs)
    for i, step in enumerate(program.steps):
        dying = expiring.pop(i, [])
        if makes_new_array(step) and step.shape and step not in outputs and step not in in_place:
            reusable = [x for x in dying if step.same_form(x) and lives.may_overwrite(step, x)]
            if reusable:
                dying.remove(reusable[0])
                places[step] = places[reusable[0]]
            elif pool := free[step.shape, step.dtype]:
                places[step] = pool.pop()
            else:
                places[step] = Step(None, (), step.example)
            expiring[lives.last_use[step]].append(step)
        for x in dying:
            free[x.shape, x.dtype].append(places[x])
    return in_place | places
