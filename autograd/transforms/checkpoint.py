"""`checkpoint`: keep the steps of a function, and not their values."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from autograd.graph import Function, Node, Value, clock, is_tracing, mode, new_tensor, switched
from autograd.ops.elementwise import reordered_copy
from autograd.program.program import Program, apply_step, draws, from_graph
from autograd.program.tracer import Tracer
from autograd.support import writes
from autograd.support.outputs import SeveralOutputs, split
from autograd.support.trees import leaves, rebuild
from autograd.tensor import Tensor
from autograd.transforms.batching import rule_of, run_batched, stacked
from autograd.transforms.bodies import arriving, leaving, run_again, sweep_back, with_body
from autograd.transforms.call import numbers_of, requires_grad
from autograd.transforms.transformed import Transformed


def checkpoint(f: Function) -> Function:
    """Like f, but the graph keeps only f's inputs and its steps. Backward runs the steps again."""
    return Transformed(_checkpoint, f)


class Checkpoint(SeveralOutputs):
    """One node of this takes the place of f's whole graph."""

    def apply(self, inputs: tuple[Any, ...], options: dict[str, Any], hooks: bool = True) -> Value:
        """Run the body as one operation, unless it is being traced."""
        if hooks and is_tracing():  # a tracer must see the steps inside
            return tuple(checkpoint(options["body"].run)(inputs))
        return super().apply(inputs, options, hooks)


def _checkpoint(f: Function, args: Any, kwargs: Any) -> Any:
    start = next(clock)
    result = f(*args, **kwargs)
    tracked = {id(x): x for x in leaves(result) if requires_grad(x)}
    ends = [x for x in tracked.values() if x.op and x.node.time > start]
    tracer = mode.hook  # find the innermost one that has traced some of the ends
    while isinstance(tracer, Tracer) and not any(x.node.time in tracer.step_at for x in ends):
        tracer = tracer.outer
    if not ends or not mode.recording or not isinstance(tracer, Tracer | None):
        return result  # other tools must see every node
    ends = [x for x in ends if tracer is None or x.node.time in tracer.step_at]

    body, given, nodes = from_graph(ends, since=start)
    random_steps = [step for step in body.steps if draws(step.options)]
    if (tracer and random_steps) or any(_must_be_kept(node, start) for node in nodes.values()):
        return result
    for step in random_steps:  # it must not draw again
        step.op = replace(nodes[step].op, forward=partial(_same, nodes[step].value))
    inputs = tuple(new_tensor(nodes[x]) if x in nodes else given[x] for x in body.inputs)
    new = {id(x): y.named(x.name) for x, y in zip(ends, _one_node(body, inputs, ends, tracer))}
    return rebuild(result, (new.get(id(x), x) for x in leaves(result)))


def _one_node(body: Program, inputs: tuple[Value, ...], ends: list[Value], tracer: Any) -> Any:
    """Tensors with the values of the ends, which come from the inputs in one operation."""
    op = with_body(Checkpoint, "checkpoint", _forward, _backward, len(ends))
    if tracer is mode.hook and getattr(tracer, "name", None) == "vmap":  # see _batched
        return split(tracer.operation(op, inputs, {"body": body}))
    known_already = replace(op, forward=partial(_same, tuple(map(numbers_of, ends))))
    with switched(hook=None):
        whole = known_already.apply(inputs, {"body": body})
        whole.node.op, outputs = op, split(whole)
    if tracer:  # only the graph changes: the program keeps the steps that f made
        for x, y in zip(ends, outputs):
            tracer.step_at[y.node.time] = tracer.step_at[x.node.time]
    return outputs


def _must_be_kept(node: Node, start: int) -> bool:
    """Whether f asked for this node's gradient, or changed its numbers by way of .data."""
    was_changed = writes.changed_since(start, node) or writes.changed_since(start, node.value)
    return was_changed or (node.retains_grad and node.time > start)


def _same(value: Any, /, *inputs: Any, **options: Any) -> Any:
    return value


def _forward(*inputs: Any, body: Program) -> Any:
    return tuple(body.run(inputs))


def _backward(wanted: Any, g: Any, out: Any, *inputs: Value, body: Program) -> Any:
    seeds, targets = arriving(g), [i for i, is_wanted in enumerate(wanted) if is_wanted]
    if is_tracing():  # with copies, the compiler does not take the values from the forward pass
        with switched(recording=True):
            inputs = tuple(reordered_copy(x, order="K") if w else x for x, w in zip(inputs, wanted))
    variables, outputs = run_again(body, inputs, targets, seeds, apply_step)
    if not is_tracing() and not all(_agree(y, out[i]) for i, y in zip(seeds, outputs)):
        raise RuntimeError(
            "checkpoint ran its function again and got other numbers. Write `t[i] = ...` in place "
            "of `t.data[i] = ...`, and give a primitive that draws its Generator as an option."
        )
    return leaving(g, sweep_back(variables, outputs, seeds, g, isinstance(out[0], Tensor)), inputs)


def _agree(new: Value, old: Value) -> bool:
    new, old = numbers_of(new), numbers_of(old)
    largest = np.max(abs(old), initial=0, where=np.isfinite(old))
    return np.allclose(new, old, 0, np.finfo(old.dtype).eps ** 0.5 * largest, equal_nan=True)


@rule_of(Checkpoint)
def _batched(step: Any, args: Any, size: int) -> Value:
    """vmap(checkpoint(f)) is checkpoint(vmap(f))."""
    body = step.options["body"]
    return checkpoint(lambda: tuple(stacked(y, size) for y in run_batched(body, args, size)))()
