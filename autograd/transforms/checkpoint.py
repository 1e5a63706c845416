"""`checkpoint`: keep the steps of a function, and not their values."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from autograd.graph import Node, Operation, Value, clock, mode, new_tensor, switched
from autograd.program.program import Program, draws, from_graph
from autograd.support.outputs import SeveralOutputs, split
from autograd.support.trees import leaves, map_leaves, rebuild
from autograd.tensor import Tensor
from autograd.transforms.call import numbers_of, own_handle, requires_grad, sweep_to, variable
from autograd.transforms.transformed import Function, Transformed


def checkpoint(f: Function) -> Function:
    """f, with less memory: the backward pass computes the values inside f again."""
    return Transformed(_checkpoint, f)


def _checkpoint(f: Function, args: Any, kwargs: Any) -> Any:
    args, kwargs = map_leaves(_private, (args, kwargs))
    start = next(clock)
    result = f(*args, **kwargs)
    ends = {id(x): x for x in leaves(result) if requires_grad(x) and x.node.time > start}
    ends = {key: x for key, x in ends.items() if x.op is not None}
    if not ends or mode.hook is not None or not mode.recording:  # a tool must see every step
        return result

    # One node takes the place of f's whole graph.
    program, given, nodes = from_graph(list(ends.values()), since=start)
    for step in program.steps:
        if step.op and draws(step.options):  # it must not draw again
            step.op = replace(step.op, forward=partial(_same, nodes[step].value))
    inputs = tuple(new_tensor(nodes[x]) if x in nodes else given[x] for x in program.inputs)
    op = _operation(program)
    values = tuple(x.node.value for x in ends.values())
    whole = replace(op, forward=partial(_same, values)).apply(inputs, {"program": program})
    whole.node.op = op
    outputs = {key: y.named(x.name) for (key, x), y in zip(ends.items(), split(whole))}
    return rebuild(result, (outputs.get(id(x), x) for x in leaves(result)))


def _private(x: Any) -> Any:
    """f may assign to its arguments, as it may under grad."""
    return x.copy() if type(x) is np.ndarray else own_handle(x)


def _same(value: Any, /, *inputs: Any, **options: Any) -> Any:
    return value


def _is_ours(program: Program) -> bool:
    return all(step.op and step.op.built_in for step in program.steps)


def _agree(new: Value, old: Value) -> bool:
    new, old = numbers_of(new), numbers_of(old)
    largest = np.max(abs(old), initial=0, where=np.isfinite(old))
    return np.allclose(new, old, 0, np.finfo(old.dtype).eps ** 0.5 * largest, equal_nan=True)


def _operation(program: Program) -> Operation:
    # Forward mode can rely on the rule as far as it can rely on the rules of the steps.
    traits: Any = {"built_in": _is_ours(program), "joint": True, "outputs": len(program.outputs)}
    return SeveralOutputs("checkpoint", _forward, (_backward,), **traits)


def _forward(*inputs: Any, program: Program) -> Any:
    return tuple(program.run(inputs))


def _backward(wanted: Any, g: Any, out: Any, *inputs: Value, program: Program) -> Any:
    on_tensors = any(isinstance(x, Tensor) for x in out)
    with switched(recording=True):
        given = [_leaf(x) if w else x for x, w in zip(inputs, wanted)]
        outputs = program.run(given)
    if not _is_ours(program) and not all(map(_agree, outputs, out)):
        raise RuntimeError(
            "checkpoint computed its function again and got other numbers, so the gradient would "
            "be wrong. A primitive in it keeps state or draws random numbers: give it its "
            "Generator as an option, as nn.Dropout does."
        )
    seeds = [(y, seed) for y, seed in zip(outputs, g) if seed is not None and requires_grad(y)]
    found = iter(sweep_to([x for x, w in zip(given, wanted) if w], seeds, on_tensors))
    return [next(found) if w else None for w in wanted]


def _leaf(x: Value) -> Tensor:
    """A variable that shares the array of x."""
    return variable(x if isinstance(x, Tensor) else new_tensor(Node(x)))
