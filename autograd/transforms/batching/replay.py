"""Replay a Program on a whole batch at once. A value that varies gets one more axis, in front.

A rule, `rule(step, args, size)`, does one step for all `size` examples. It returns None for a case
that it does not cover. A step with no rule runs once for each example, which is slow but right.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from autograd.graph import Operation, Value, enter_in, known, mode
from autograd.program.program import Program, apply_step
from autograd.transforms.call import requires_grad
from autograd.transforms.tracing import has_users_rule, stop_gradient

Args: TypeAlias = Sequence[Any]
Rule: TypeAlias = Callable[[Any, Args, int], Value]

RULES: dict[Any, Rule] = {}  # by operation, or by a class of operations


@dataclass(slots=True)
class Batch:
    """A value that varies with the example."""

    value: Value  # value[i] belongs to example i. It is a list if the items are no arrays

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one example."""
        return tuple(self.value.shape[1:])

    @property
    def ndim(self) -> int:
        """The number of axes of one example."""
        return len(self.shape)

    def reshape(self, shape: tuple[int, ...]) -> "Batch":
        """Give each example this shape."""
        return Batch(reshaped(self.value, (len(self.value), *shape)))


def run_batched(program: Program, inputs: Args, size: int) -> list[Any]:
    """The program's outputs. Each input and output is a Batch, or is the same for all examples."""

    def apply(step: Any, args: Args) -> Any:
        if mode.recording and has_users_rule(step.op, step.options):  # each example's own gradient
            is_shared = not any(type(x) is Batch for x in args)
            args = [Batch(stacked(x, size)) if is_shared and requires_grad(x) else x for x in args]
        if not any(type(x) is Batch for x in args):
            return apply_step(step, args)
        rule = _rule_for(step.op, step.options)
        result = rule(step, args, size) if rule else None
        return Batch(_one_by_one(step, args, size) if result is None else result)

    with np.errstate(all="ignore"):  # the steps may be those of a backward pass
        return program.run(inputs, apply)


def _rule_for(op: Operation, options: dict[str, Any]) -> Rule | None:
    if rule := RULES.get(op) or RULES.get(type(op)):
        return rule
    if op.kind in ("elementwise", "selection") and op.built_in:
        return _elementwise
    if isinstance(op.forward, np.ufunc) and not (op.forward.signature or op.outputs):
        return _elementwise
    return _along_axis if op.built_in and "axis" in options else None


def rule_of(*operations: Any) -> Callable[[Rule], Rule]:
    """A decorator that makes a function the batching rule of these operations."""
    return enter_in(RULES, operations)


def _one_by_one(step: Any, args: Args, size: int) -> Value:
    op, is_batch = step.op, [type(x) is Batch for x in args]

    def for_each(run: Callable[..., Any], *values: Any, **options: Any) -> Any:
        results = [
            run(*(x[i] if varies else x for x, varies in zip(values, is_batch)), **options)
            for i in range(size)
        ]
        if step.dtype is None or step.dtype.hasobject:
            return None if step.example is None else results
        return np.stack(results) if size else np.zeros((0, *step.shape), step.dtype)

    values = [x.value if type(x) is Batch else x for x in args]
    if any(op.rules) or op.outputs or any(type(x) is list for x in values):
        return for_each(lambda *xs: op.apply(xs, step.options), *values)
    # With no gradient to record, the whole loop can be one operation.
    looped = Operation(op.name, lambda *xs, **kw: for_each(op.forward, *xs, **kw), (None,))
    return looped(*values, **step.options)


def reshaped(x: Value, shape: tuple[int, ...]) -> Value:
    """x in this shape. If it has that already, no operation is recorded."""
    return x if x.shape == shape else known.reshape.apply((x,), {"shape": shape})


def stacked(x: Any, size: int) -> Value:
    """The values of all examples, as one array."""
    return x.value if type(x) is Batch else np.broadcast_to(x, (size, *np.shape(x)))


def lined_up(x: Any, ndim: int) -> Value:
    """Give each example ndim axes, so that broadcasting cannot mix the batch axis with another."""
    return x.reshape((1,) * (ndim - x.ndim) + x.shape).value if type(x) is Batch else x


@rule_of(stop_gradient, known.share_of_maximum, known.equals_extreme, known.cofactors_change)
@rule_of(known.round, known.around, known.fix, known.isposinf, known.isneginf, known.isclose)
def _elementwise(step: Any, args: Args, size: int) -> Value:
    return step.op.apply(tuple(lined_up(x, len(step.shape)) for x in args), step.options)


@rule_of(known.output)
def _output(step: Any, args: Args, size: int) -> Value:
    whole = args[0].value
    return None if type(whole) is list else step.op.apply((whole,), step.options)


@rule_of(known.argmax, known.argmin, known.argsort, known.any, known.all, known.count_nonzero)
def _along_axis(step: Any, args: Args, size: int) -> Value:
    """Each axis number goes up by one. An axis of None means all of one example's entries."""
    axis = step.options.get("axis", -1 if step.op is known.argsort else None)
    if len(args) == 2 and "axis" not in step.options and isinstance(args[1], int):
        *args, axis = args  # as in np.argmax(x, 0)
    if not all(hasattr(x, "ndim") and x.ndim == args[0].ndim for x in args):
        return None
    arrays = [stacked(x, size) for x in args]
    if axis is not None and args[0].ndim:
        moved: Any = np.mod(axis, args[0].ndim) + 1
        axis = tuple(map(int, moved)) if np.ndim(axis) else int(moved)
        return step.op.apply(tuple(arrays), step.options | {"axis": axis})
    if step.op.outputs:
        return None
    rows = tuple(reshaped(x, (size, math.prod(x.shape[1:]))) for x in arrays)
    result = step.op.apply(rows, step.options | {"axis": 1 if axis != () else (1,)})
    return reshaped(result, (size, *step.shape))
