"""Take the random draws out of a loop's body, so that its backward pass sees the same numbers.

They are all made before the loop, in the order of a Python loop, and handed to it as inputs.
"""

from typing import Any

import numpy as np
from numpy.random import Generator

from autograd.graph import Value, known
from autograd.program.program import Program, Step, draws
from autograd.support.outputs import SeveralOutputs


def draw_ahead(body: Program, position: int, length: int, reverse: bool) -> list[Value]:
    """Give the body new inputs at this position, in place of its draws. Return their values."""
    ahead: list[Step] = []
    for step in body.steps:
        if draws(step.options) or (step.op is known.output and step.args[0] in ahead):
            ahead.append(step)
    if not ahead:
        return []
    arrays = [step for step in ahead if step.dtype is not None]
    stand_ins = {step: Step(None, (), step.example) for step in arrays}
    body.inputs[position:position] = stand_ins.values()
    body.steps = [step for step in body.steps if step not in ahead]
    body.outputs = [stand_ins.get(x, x) for x in body.outputs]
    for step in body.steps:
        step.args = tuple(stand_ins.get(x, x) if type(x) is Step else x for x in step.args)

    # The Generators are options again, because that is how a tracer knows a draw.
    found = {id(x): x for step in ahead for x in step.options.values() if isinstance(x, Generator)}
    names = {key: f"rng{i}" for i, key in enumerate(found)}

    def forward(**given: Generator) -> Any:
        def apply(step: Any, args: Any) -> Any:
            own = {key: given[names[id(x)]] for key, x in step.options.items() if id(x) in names}
            return step.op.forward(*args, **step.options | own)

        stacks = tuple(np.empty((length, *x.shape), x.dtype) for x in arrays)
        for t in reversed(range(length)) if reverse else range(length):
            for stack, drawn in zip(stacks, Program([], ahead, arrays).run([], apply)):
                stack[t] = drawn
        return stacks

    op = SeveralOutputs("draws", forward, (None,), outputs=len(arrays))
    return list(op(**dict(zip(names.values(), found.values()))))
