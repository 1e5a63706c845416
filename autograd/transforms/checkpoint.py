"""`checkpoint`: keep the steps of a function, and not their values."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from autograd.graph import Value, clock, mode, new_tensor
from autograd.program.program import Program, draws, from_graph
from autograd.support.masks import WithMasks
from autograd.support.outputs import SeveralOutputs, split
from autograd.support.trees import leaves, rebuild
from autograd.tensor import Tensor
from autograd.transforms.bodies import arriving, leaving, run_again, sweep_back, with_body
from autograd.transforms.call import numbers_of, requires_grad
from autograd.transforms.transformed import Function, Transformed


def checkpoint(f: Function) -> Function:
    """f, with less memory: the backward pass computes the values inside f again."""
    return Transformed(_checkpoint, f)


def _checkpoint(f: Function, args: Any, kwargs: Any) -> Any:
    start = next(clock)
    result = f(*args, **kwargs)
    ends = {id(x): x for x in leaves(result) if requires_grad(x) and x.op and x.node.time > start}
    if not ends or mode.hook is not None or not mode.recording:  # a tool must see every step
        return result

    # One node takes the place of f's whole graph. Its value is known already.
    body, given, nodes = from_graph(list(ends.values()), since=start)
    for step in body.steps:
        if step.op and draws(step.options):  # it must not draw again
            step.op = replace(step.op, forward=partial(_same, nodes[step].value))
    inputs = tuple(new_tensor(nodes[x]) if x in nodes else given[x] for x in body.inputs)
    op = with_body(SeveralOutputs, "checkpoint", _forward, _backward, len(ends))
    values = tuple(x.node.value for x in ends.values())
    whole = replace(op, forward=partial(_same, values)).apply(inputs, {"body": body})
    whole.node.op = op
    outputs = {key: y.named(x.name) for (key, x), y in zip(ends.items(), split(whole))}
    return rebuild(result, (outputs.get(id(x), x) for x in leaves(result)))


def _same(value: Any, /, *inputs: Any, **options: Any) -> Any:
    return value


def _forward(*inputs: Any, body: Program) -> Any:
    return tuple(body.run(inputs))


def _backward(wanted: Any, g: Any, out: Any, *inputs: Value, body: Program) -> Any:
    seeds, targets = arriving(g), [i for i, is_wanted in enumerate(wanted) if is_wanted]
    variables, outputs = run_again(body, inputs, targets, list(seeds))
    has_primitive = not all(step.op and step.op.built_in for step in body.steps)
    if has_primitive and not all(_agree(y, out[i]) for i, y in outputs.items()):
        raise RuntimeError(
            "checkpoint computed its function again and got other numbers, so the gradient would "
            "be wrong. A primitive in it keeps state or draws random numbers: give it its "
            "Generator as an option, as nn.Dropout does."
        )
    on_tensors = isinstance(out[0], Tensor)
    found = sweep_back(variables, outputs, seeds, on_tensors, isinstance(g, WithMasks))
    return leaving(g, found, inputs)


def _agree(new: Value, old: Value) -> bool:
    new, old = numbers_of(new), numbers_of(old)
    largest = np.max(abs(old), initial=0, where=np.isfinite(old))
    return np.allclose(new, old, 0, np.finfo(old.dtype).eps ** 0.5 * largest, equal_nan=True)
