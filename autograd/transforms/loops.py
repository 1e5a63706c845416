"""The operation behind `scan`. Its option `body` is the Program of one step.

Its inputs are the carries, then the arrays that are sliced along axis 0, then the shared values.
Its outputs are the last carries, and then the body's other outputs, stacked. Its backward rule is
another loop, which runs the other way.
"""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np

from autograd.graph import Operation, Value, mode, switched
from autograd.program.program import Program, Step
from autograd.program.rewrites import drop_dead_code, tidy
from autograd.program.source import Writer, function_source
from autograd.support.outputs import SeveralOutputs
from autograd.transforms.batching import Batch, rule_of, run_batched, stacked
from autograd.transforms.call import numbers_of, pull_back, requires_grad, variable
from autograd.transforms.tracing import Trace, first_of, trace


class Loop(SeveralOutputs):
    """There is one of these for each number of outputs."""


class Body(Program):
    @cached_property
    def function(self) -> Callable[..., Any]:
        """The steps as a Python function on arrays, which is faster than a replay."""
        writer = Writer(self, reserved=["body"])
        lines = writer.lines({}, may_nest=lambda step: False)
        lines.append(f"return [{', '.join(map(writer.operand, self.outputs))}]")
        names = {"np": np, **writer.outside}
        exec(function_source("body", writer.parameters, lines), names)
        return names["body"]  # type: ignore[no-any-return]


@np.errstate(all="ignore")  # the steps may be those of a backward pass
def _forward(*args: Any, body: Body, carries: int, sliced: int, length: int, reverse: bool) -> Any:
    carry, xs, shared = args[:carries], args[carries : carries + sliced], args[carries + sliced :]
    ys = [np.empty((length, *y.shape), y.dtype) for y in body.outputs[carries:]]
    for t in reversed(range(length)) if reverse else range(length):
        results = body.function(*carry, *[x[t] for x in xs], *shared)
        carry = results[:carries]
        for y, result in zip(ys, results[carries:]):
            y[t] = result
    return *map(np.array, carry), *ys


@cache
def _operation(outputs: int) -> Operation:
    return Loop("scan", _forward, (_backward,), built_in=True, joint=True, outputs=outputs)


def trace_step(step: Callable[..., Any], carry: Sequence[Value], xs: Sequence[Value]) -> Trace:
    """Trace `step(*carry, *x)`. A carry that needs no gradient now may need one a step later."""
    tracked = [mode.recording and c.dtype.kind == "f" for c in carry]
    examples = [*map(numbers_of, carry), *map(first_of, xs)]
    return trace("scan", step, examples, [*tracked, *map(requires_grad, xs)])


def run_loop(
    traced: Trace, carry: Sequence[Value], xs: Sequence[Value], length: int, reverse: bool
) -> list[Value]:
    """The last carries, and then the stacked outputs."""
    program, args = tidy(traced.program), (*carry, *xs, *traced.shared)
    outputs, is_tracked = program.outputs, traced.is_tracked and any(map(requires_grad, args))
    if is_tracked:  # the backward pass needs the carries that each step started from
        outputs = outputs + [
            c for c in program.inputs[: len(carry)] if c not in outputs[len(carry) :]
        ]
    body = Body(program.inputs, program.steps, outputs)
    with switched(recording=is_tracked):
        results = _operation(len(outputs))(
            *args, body=body, carries=len(carry), sliced=len(xs), length=length, reverse=reverse
        )
    return list(results[: len(program.outputs)])


def _backward(wanted: Any, g: Any, out: Any, *args: Value, body: Body, **layout: Any) -> Any:
    """Each step computes one step of the body again, and sweeps back through it."""
    carries, sliced, length = layout["carries"], layout["sliced"], layout["length"]
    if not length:
        return [*g[:carries], *[None] * (len(args) - carries)]
    reached = _reached_by_gradient(body, carries, g)
    flowing = [i for i in range(carries) if g[i] is not None or body.inputs[i] in reached]
    wanted = [w and x in reached for w, x in zip(wanted, body.inputs)]
    seeded = [i for i in range(carries, len(g)) if g[i] is not None]
    per_step = [i for i in range(carries, carries + sliced) if wanted[i]]
    summed = [i for i in range(carries + sliced, len(args)) if wanted[i]]
    targets = flowing + summed + per_step
    if not targets:
        return [None] * len(args)

    # The new loop carries the gradients of the carries, and the sums for the shared values.
    start = [np.zeros(args[i].shape, args[i].dtype) for i in flowing + summed]
    start[: len(flowing)] = [zero if g[i] is None else g[i] for i, zero in zip(flowing, start)]
    saved = [out[body.outputs.index(c, carries)] for c in body.inputs[:carries]]
    xs = [*saved, *args[carries : carries + sliced], *(g[i] for i in seeded)]
    steps = [step for step in body.steps if step.example is not None]  # the checks have been made
    again = drop_dead_code(Program(body.inputs, steps, [body.outputs[i] for i in flowing + seeded]))
    is_tracked = mode.recording and any(map(requires_grad, [*g, *args]))

    def step_back(*values: Value) -> list[Value]:
        g_carry, sums = values[: len(flowing)], values[len(flowing) : len(start)]
        x, g_y = values[len(start) :][: carries + sliced], values[len(start) + carries + sliced :]
        with switched(recording=True):
            given = [*x, *args[carries + sliced :]]
            inputs = [variable(v) if i in targets else v for i, v in enumerate(given)]
            results = again.run(inputs)
        seeds = [(y, seed) for y, seed in zip(results, (*g_carry, *g_y)) if requires_grad(y)]
        found = pull_back([inputs[i] for i in targets], seeds, is_tracked)
        for i, total in enumerate(sums, len(flowing)):
            found[i] = total + found[i]
        return found

    with switched(recording=is_tracked):
        found = run_loop(trace_step(step_back, start, xs), start, xs, length, not layout["reverse"])
    return list(map(dict(zip(targets, found)).get, range(len(args))))


def _reached_by_gradient(body: Program, carries: int, g: Any) -> set[Step]:
    """Leaving out the other steps saves work, and keeps their infinite derivatives out."""
    reached: set[Step] = set()
    queue = [y for y, seed in zip(body.outputs, g) if seed is not None]
    previous = dict(zip(body.inputs[:carries], body.outputs))
    for step in queue:  # the list grows as we walk it
        if step not in reached and (step.dtype is None or step.dtype.kind == "f"):
            reached.add(step)
            if step in previous:
                queue.append(previous[step])
            elif step.op is not None and any(step.op.rules):
                queue += step.operands
    return reached


@rule_of(Loop)
def _batched(step: Any, args: Any, size: int) -> Value:
    """Many loops side by side are one loop over a batched body."""
    body, carries, sliced = (step.options[name] for name in ("body", "carries", "sliced"))
    carry = [stacked(c, size) for c in args[:carries]]
    xs, shared = args[carries : carries + sliced], args[carries + sliced :]
    varies = [True] * carries + [type(x) is Batch for x in xs]
    xs = [np.swapaxes(x.value, 0, 1) if type(x) is Batch else x for x in xs]

    def batched_step(*values: Value) -> list[Value]:
        inputs = [Batch(v) if is_batch else v for v, is_batch in zip(values, varies)]
        return [stacked(y, size) for y in run_batched(body, [*inputs, *shared], size)]

    traced = trace_step(batched_step, carry, xs)
    results = run_loop(traced, carry, xs, step.options["length"], step.options["reverse"])
    return *results[:carries], *(np.swapaxes(y, 0, 1) for y in results[carries:])
