"""Decide where each step puts its result: in a reused buffer, in place, or in a new array."""

from collections import defaultdict
from typing import Any

import numpy as np

from autograd.compiler.calls import argmax, dot, take
from autograd.graph import known
from autograd.program.overwriting import WRITES, copy_op
from autograd.program.program import Program, Step
from autograd.program.source import function_of


def takes_out(step: Step) -> bool:
    """Whether the step can be given the array to put its result in."""
    is_ufunc = isinstance(function := function_of(step), np.ufunc) and function.nout == 1
    return is_ufunc or step.op in (dot, known.concatenate)


def has_own_memory(step: Step) -> bool:
    """Whether the result is sure to share no memory with an argument."""
    others = (take, argmax, copy_op, known.where, known.keep, known.cast, known.scatter_add)
    is_entry = step.op is known.index and isinstance(step.example, np.generic)
    return takes_out(step) or step.op in (*others, known.sum, known.max) or is_entry


class Lifetimes:
    """The position of the last step that needs each step's memory."""

    def __init__(self, program: Program) -> None:
        self.position = {step: i for i, step in enumerate(program.steps)}
        self.last_use = dict.fromkeys(program.results, len(program.steps))
        self.last_use_of_view: dict[Step, int] = {}  # by way of a step that may be a view of it
        for i, step in reversed(list(enumerate(program.steps))):
            end = self.last_use.setdefault(step, i)
            is_own = has_own_memory(step)
            for x in step.operands:
                self.last_use[x] = max(self.last_use.get(x, -1), i if is_own else end)
                if not is_own:
                    self.last_use_of_view[x] = max(self.last_use_of_view.get(x, -1), end)

    def may_overwrite(self, step: Step, old: Step) -> bool:
        """Whether step can put its result into the memory of old."""
        last_use, now = self.last_use.get(old, -1), self.position[step]
        if last_use != now or self.last_use_of_view.get(old) == now:
            return last_use < now
        return isinstance(function := function_of(step), np.ufunc) and not function.signature


def update_in_place(program: Program, lives: Lifetimes) -> dict[Step, Step]:
    """Compute each input's new value straight into that input, once its old value is dead."""
    last_risk = _last_risk(program)
    return {
        step: target
        for target, step in program.writes.items()
        if takes_out(step) and step.op is not dot  # which is particular about its output's layout
        if step.same_form(target) and lives.position[step] > last_risk
        if lives.may_overwrite(step, target)
    }


def inputs_to_overwrite(program: Program) -> dict[Step, int]:
    """The inputs that `write_in_place` may change, with the positions of their new values."""
    early = program.steps[: max(_last_risk(program), 0)]
    too_soon = {x for step in early if step.op in (known.assign, known.add) for x in step.operands}
    return {x: i for i, x in enumerate(program.writes, len(program.outputs)) if x not in too_soon}


def _last_risk(program: Program) -> int:
    """No input may change until every step that might refuse its arguments has run."""
    return max((i for i, step in enumerate(program.steps) if _may_fail(step)), default=-1)


def _may_fail(step: Step) -> bool:
    if step.op in (known.index, known.assign, *WRITES):  # an index that varies may be out of range
        varying = [x for x in step.operands[1:] if not x.is_constant]
        return any(np.asarray(x.example).dtype.kind != "f" for x in varying)
    harmless = (known.cast, known.identity, known.reshape, known.transpose, known.sum, copy_op)
    return not takes_out(step) and step.op not in (None, *harmless)


def places_of_results(program: Program) -> dict[Step, Step]:
    """Give each new value of an input that input, and each temporary array a free buffer.

    A buffer is a Step that belongs to no program. Outputs get none: the caller keeps them.
    """
    lives = Lifetimes(program)
    places = update_in_place(program, lives)
    free: defaultdict[Any, list[Step]] = defaultdict(list)
    expiring: defaultdict[int, list[Step]] = defaultdict(list)
    outputs = set(program.outputs)

    def form(step: Step) -> Any:
        return step.shape, step.dtype, step.order

    for i, step in enumerate(program.steps):
        dying = expiring.pop(i, [])
        if takes_out(step) and step.shape and step not in outputs and step not in places:
            reusable = [x for x in dying if form(x) == form(step) and lives.may_overwrite(step, x)]
            if reusable:
                dying.remove(reusable[0])
                places[step] = places[reusable[0]]
            elif pool := free[form(step)]:
                places[step] = pool.pop()
            else:
                places[step] = Step(None, (), step.example, order=step.order)
            expiring[lives.last_use[step]].append(step)
        for x in dying:
            free[form(x)].append(places[x])
    return places
