"""The operation behind `scan`. Its option `body` is the Program of one step.

Its inputs are the carries, then the arrays that are sliced along axis 0, then the shared values.
Its outputs are the last carries, and then the body's other outputs, stacked. Its backward rule is
another loop, which runs the other way.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from autograd.graph import Function, Value, mode, switched
from autograd.program.overwriting import write_in_place
from autograd.program.program import Program, Step, apply_step
from autograd.program.rewrites import checked_result, tidy
from autograd.program.source import Writer, function_source
from autograd.support.arrays import blank
from autograd.support.masks import WithMasks
from autograd.support.outputs import SeveralOutputs
from autograd.support.trees import leaves, rebuild
from autograd.transforms.batching import Args, Batch, rule_of, run_batched, stacked
from autograd.transforms.bodies import Gradient, arriving, leaving, run_again, sweep_back, with_body
from autograd.transforms.call import numbers_of, requires_grad
from autograd.transforms.saving import recall, steps_to_save
from autograd.transforms.tracing import Trace, VaryingTracer, example_in

MANY_ENTRIES = 2**21


class Scan(SeveralOutputs):
    """There is one of these for each number of outputs."""


@dataclass
class Body(Program):
    """One step of a loop. Its first inputs and outputs are the carries."""

    carries: int = 0

    @cached_property
    def function(self) -> Function:
        """The steps as a Python function on arrays, which is faster than a replay."""
        own = dict(zip(self.inputs, range(self.carries)))
        program = write_in_place(self.rewrite(checked_result), own)
        if sum(step.size for step in self.steps) > MANY_ENTRIES:  # a replay frees what is dead
            return lambda *inputs: program.run(inputs)
        writer = Writer(program, reserved=["body"])
        lines = writer.lines({}, may_nest=lambda step: False)
        lines.append(f"return [{', '.join(map(writer.operand, program.outputs))}]")
        names = {"__name__": __name__, "np": np, **writer.outside}
        exec(function_source("body", writer.parameters, lines), names)
        return names["body"]  # type: ignore[no-any-return]


@np.errstate(all="ignore")  # the steps may be those of a backward pass
def _forward(*args: Any, body: Body, carries: int, sliced: int, length: int, reverse: bool) -> Any:
    carry, xs, shared = args[:carries], args[carries : carries + sliced], args[carries + sliced :]
    carry = tuple(map(np.array, carry))  # the body may write into them
    ys = [np.empty((length, *y.shape), y.dtype) for y in body.outputs[carries:]]
    for t in reversed(range(length)) if reverse else range(length):
        results = body.function(*carry, *[x[t] for x in xs], *shared)
        carry = results[:carries]
        for y, result in zip(ys, results[carries:]):
            y[t] = result
    return *map(np.array, carry), *ys


def trace_step(step: Function, carry: Any, xs: Any, reverse: bool, masks: bool = True) -> Trace:
    """Trace `step(carry, x)`. A carry that needs no gradient now may need one a step later."""
    examples = [numbers_of(c) for c in leaves(carry)]
    tracked = [mode.recording and c.dtype.kind == "f" for c in examples]
    for x in leaves(xs):
        examples.append(example_in(x, -1 if reverse else 0))
        tracked.append(requires_grad(x))
    tracer = VaryingTracer("scan", masks)
    return tracer.trace(lambda *values: step(*rebuild((carry, xs), values)), examples, tracked)


def run_loop(traced: Trace, carry: Args, xs: Args, length: int, reverse: bool) -> list[Value]:
    """The last carries, and then the stacked outputs."""
    program, args = tidy(traced.program), (*carry, *xs, *traced.shared)
    outputs = list(program.outputs)
    is_tracked = traced.is_tracked and any(map(requires_grad, args))
    if is_tracked:
        outputs += [x for x in steps_to_save(program, len(carry)) if x not in outputs[len(carry) :]]
    if not outputs:
        return []
    body = Body(program.inputs, program.steps, outputs, carries=len(carry))
    with switched(recording=is_tracked):
        results = with_body(Scan, "scan", _forward, _backward, len(outputs))(
            *args, body=body, carries=len(carry), sliced=len(xs), length=length, reverse=reverse
        )
    return list(results[: len(program.outputs)])


def _loop(step: Function, carry: Any, xs: Any, length: int, reverse: bool, masks: bool) -> Any:
    """`scan` for our own steps, which need none of its checks."""
    traced = trace_step(step, carry, xs, reverse, masks)
    traced.program = traced.program.rewrite(lambda x: x.args[1] if x.op is recall else None)
    return rebuild(traced.nesting, run_loop(traced, leaves(carry), leaves(xs), length, reverse))


def _backward(wanted: Any, g: Any, out: Any, *args: Value, body: Body, **layout: Any) -> Any:
    """Each step computes one step of the body again, and sweeps back through it."""
    carries, length, reverse = layout["carries"], layout["length"], layout["reverse"]
    first_shared = carries + layout["sliced"]
    seeds, with_masks = arriving(g), isinstance(g, WithMasks)
    if not length:
        return leaving(g, {i: seed for i, seed in seeds.items() if i < carries}, args)

    # The positions of the inputs that get a gradient: carries, sliced arrays and shared values.
    reached = _reached_by_gradient(body, carries, list(seeds))
    flowing = [i for i in range(carries) if i in seeds or body.inputs[i] in reached]
    others = [i for i in range(carries, len(args)) if wanted[i] and body.inputs[i] in reached]
    per_step = [i for i in others if i < first_shared]
    summed = [i for i in others if i >= first_shared]
    is_tracked = mode.recording and any(map(requires_grad, leaves((seeds, args))))

    def completed(found: dict[int, Gradient], i: int) -> Gradient:
        """Each step of a loop needs the same arrays, so write out what is left unsaid."""
        x = body.inputs[i]
        value, mask = found.get(i) or (np.zeros(x.shape, x.dtype), None)
        if with_masks and mask is None:
            mask = np.full(x.shape, i in found)
        return Gradient(value, mask)

    def step_back(carry: Any, x: Any) -> Any:
        (g_carry, sums), (numbers, rows, g_y) = carry, x
        upstream, recalled = g_carry | g_y, dict(zip(saved, numbers))
        carried = [recalled.get(c, blank(c.shape, c.dtype)) for c in body.inputs[:carries]]
        inputs = [*carried, *rows, *args[first_shared:]]

        def apply(step: Step, args: list[Value]) -> Value:
            result = apply_step(step, args)
            return recall(result, recalled[step]) if step in recalled else result

        again = run_again(body, inputs, flowing + others, upstream, apply)
        with switched(recording=is_tracked):
            found = sweep_back(*again, upstream, g, is_tracked)
        g_carry = {i: completed(found, i) for i in flowing}
        sums = {i: _added(sums[i], completed(found, i)) for i in summed}
        return (g_carry, sums), {i: completed(found, i) for i in per_step}

    start = {i: completed(seeds, i) for i in flowing}, {i: completed({}, i) for i in summed}
    saved = steps_to_save(body, carries)
    g_ys = {i: seed for i, seed in seeds.items() if i >= carries}
    xs = [out[body.outputs.index(x, carries)] for x in saved], args[carries:first_shared], g_ys
    # With no masks, the sweep that called us looks for NaN, and tries again with masks if need be.
    with switched(recording=is_tracked):
        (g_init, sums), g_xs = _loop(step_back, start, xs, length, not reverse, with_masks)
    return leaving(g, g_init | g_xs | sums, args)


def _added(a: Gradient, b: Gradient) -> Gradient:
    return Gradient(a.value + b.value, None if a.mask is None else a.mask | b.mask)


def _reached_by_gradient(body: Program, carries: int, outputs: list[int]) -> set[Step]:
    """Leaving out the other steps saves work, and keeps their infinite derivatives out."""
    reached: set[Step] = set()
    queue = [body.outputs[i] for i in outputs]
    previous = dict(zip(body.inputs[:carries], body.outputs))
    for step in queue:  # the list grows as we walk it
        if step not in reached and (step.dtype is None or step.dtype.kind == "f"):
            reached.add(step)
            if step in previous:
                queue.append(previous[step])
            elif step.op is not None and any(step.op.rules):
                queue += step.operands
    return reached


@rule_of(Scan)
def _batched(step: Any, args: Any, size: int) -> Value:
    """Many loops side by side are one loop over a batched body."""
    body, carries, sliced, length, reverse = step.options.values()  # in run_loop's order
    carry = [stacked(c, size) for c in args[:carries]]
    xs, shared = args[carries : carries + sliced], args[carries + sliced :]
    varies = [True] * carries + [type(x) is Batch for x in xs]
    xs = [np.swapaxes(x.value, 0, 1) if type(x) is Batch else x for x in xs]

    def batched_step(carry: list[Value], x: list[Value]) -> list[Value]:
        inputs = [Batch(v) if is_batch else v for v, is_batch in zip(carry + x, varies)]
        return [stacked(y, size) for y in run_batched(body, [*inputs, *shared], size)]

    results = _loop(batched_step, carry, xs, length, reverse, masks=True)
    return *results[:carries], *(np.swapaxes(y, 0, 1) for y in results[carries:])
