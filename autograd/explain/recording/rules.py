"""The formulas of one line: the engine's own sweep runs the real rules under the tracer."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from autograd.backprop import chain_rule, history, sweep
from autograd.engine.rules import restore_axes
from autograd.explain.recording.counts import Counts
from autograd.explain.recording.names import WRITTEN_BY_NAME
from autograd.explain.recording.values import Recording
from autograd.explain.simplifying import formulas
from autograd.explain.simplifying.formulas import Shape, is_elementwise, make, number, reduced_axes
from autograd.graph import Function, Node, Operation, Value, known, no_grad, switched
from autograd.program.program import Step, apply_step, constant, example_of
from autograd.program.tracer import Tracer, varies

# Operations that exist for the computer's sake, as a textbook writes them. These are values, not
# derivatives. They hold with the rule that 0 / 0, and 0 times anything, count as 0.
TEXTBOOK: dict[Operation, Function] = {
    **dict.fromkeys((known.identity, known.positive), lambda x: x),
    **dict.fromkeys((known.divide_or_zero, known.divide_keeping_zero), lambda a, b: a / b),
    **dict.fromkeys((known.weigh, known.keep), lambda a, b: a * b),
    known.reordered_copy: lambda x, order: x,
    known.fabs: np.absolute,
    known.square: lambda x: x**2,
    known.reciprocal: lambda x: 1 / x,
    known.log1p: lambda x: np.log(1 + x),
    known.expm1: lambda x: np.exp(x) - 1,
    known.one_minus_sigmoid: lambda x: 1 - known.sigmoid(x),
    known.softmax_of_pair: lambda a, b: known.sigmoid(a - b),
    known.sech_squared: lambda x: 1 - np.tanh(x) ** 2,
    known.xlogy: lambda x, y: x * np.log(y),
    known.log_or_zero: np.log,
    known.exponent_minus_one: lambda p, x: p - 1,
    known.equals_extreme: lambda x, extreme: x == extreme,
    known.centered: lambda x, axis: x - x.mean(axis=axis, keepdims=True),
    known.unit_vector: lambda x, axis: x / _length(x, axis),
    known.share_of_maximum: lambda a, b: (a > b) + (a == b) / 2,
    known.softmax_or_zero: lambda x, axis: known.softmax(x, axis=axis),
}
ON_TRUTH_VALUES: Any = {known.logical_not: lambda a: 1.0 - a, known.bitwise_and: lambda a, b: a * b}


def _length(x: Value, axis: Any) -> Value:
    squares = (x**2).sum(axis=axis, keepdims=True)
    return np.linalg.norm(x) if squares.size == 1 else np.sqrt(squares)


def _std_rule(g: Value, out: Value, x: Value, axis: Any, keepdims: bool, ddof: int) -> Value:
    g, out = restore_axes(g, x, axis), restore_axes(out, x, axis)
    return g * known.centered(x, axis=axis) / out / (x.size // out.size - ddof)


std = replace(known.std, rules=(_std_rule,))  # the engine's own rule guards against overflow


def trace_line(
    line: Step, upstream: Step, symbols: dict[Step, Step], recording: Recording, counts: Counts
) -> tuple[Step, list[Step], list[tuple[Step, Step]]]:
    """The line's formula, the named values in it, and what each use of one adds to its gradient."""
    tracer = Tracer(expands=lambda op: op.inline and op not in WRITTEN_BY_NAME)
    uses: dict[Node, Step] = {}

    def replay(step: Step) -> Value:
        if step is not line and step in symbols:  # each use gets a leaf, so paths stay apart
            leaf = tracer.argument(recording.value(step))
            leaf.requires_grad, uses[leaf.node] = step in recording.tracked, step
            return leaf
        args = [replay(x) if isinstance(x, Step) else x for x in step.args]
        if step.op is known.divide and type(args[1]) is int:
            args[1] = float(args[1])  # so that only a rule divides by a whole number
        return apply_step(replace(step, op=std) if step.op is known.std else step, args)

    with tracer.tracing(), switched(recording=True):
        out = replay(line)
        order = history([out.node])
        g = tracer.argument(recording.gradients.get(line, np.ones(line.shape, line.dtype)))
        with no_grad():
            found = sweep(order, {out.node: g}, set(), partial(chain_rule, on_tensors=True))
        reached = [node for node in uses if node in found]
        program = tracer.program([out, *(found[node] for node in reached)])

    forward = set(formulas.program_of(program.outputs[:1]).steps)
    means = [x for x in forward if x.op in (known.mean, known.var, std)]
    sizes = {math.prod(x.args[0].shape[i] for i in reduced_axes(x)) for x in means} - {0, 1}
    has_only_built_ins = all(node.op.built_in for node in order if node.op)

    def read(step: Step, args: list[Any]) -> Step:
        if step.op is known.divide and type(args[1]) is int and args[1] in sizes:
            args[1] = counts.symbol(args[1])
        is_guard = step.op is known.clip and step not in forward and has_only_built_ins
        return args[0] if is_guard else as_textbook(step, args)

    inputs = [*(symbols[x] for x in uses.values()), upstream]
    inputs += [as_textbook(constant(t.node.value), []) for t in tracer.closed_over]
    formula, *terms = program.run(inputs, read)
    as_name = {formula: symbols[line]} if formula.op else {}  # this is `out` in the rules
    paths = [(uses[node], formulas.substituted(x, as_name)) for node, x in zip(reached, terms)]
    return formula, list(dict.fromkeys(uses.values())), paths


def as_textbook(step: Step, args: list[Any]) -> Step:
    """A traced step as a formula, in the operations that a textbook has."""
    if (op := step.op) is None:
        value = np.asarray(step.example)
        if value.ndim and value.size and value.dtype.kind == "f" and (value == value.flat[0]).all():
            return make(known.broadcast_to, number(float(str(value.flat[0]))), shape=value.shape)
        return replace(step, example=value)
    is_logic = op in ON_TRUTH_VALUES and all(x.dtype == bool for x in step.operands)
    if function := (ON_TRUTH_VALUES if is_logic else TEXTBOOK).get(op):
        formula = formulas.formula_of(function, *args, read=as_textbook, **step.options)
        is_whole = formula.shape == step.shape
        return formula if is_whole else make(known.broadcast_to, formula, shape=step.shape)
    if op is known.solve:
        inverse = make(known.inv, args[0], like=args[0].shape)
        if formulas.swaps_last_axes(args[0]):  # so that a second transpose cancels it
            inverse = replace(args[0], args=(replace(inverse, args=args[0].args),))
        return make(known.matmul, inverse, args[1], like=step.shape)
    is_cleared = op is known.assign and not varies(args[1]) and not np.any(example_of(args[1]))
    if is_cleared and (labels := _labels(step.shape, args[2:])) is not None:  # as in a hinge loss
        rows = make(known.one_hot, labels, classes=step.shape[-1], like=step.shape)
        return make(known.multiply, args[0], make(known.subtract, number(1), rows))
    is_selection = op is known.index or len(step.options.get("lengths", ())) == 1
    if is_selection and step.dtype.kind == "f":
        return _as_selection(step, args[0], args[1:])
    if is_elementwise(step):
        args = [number(x) if isinstance(x, int | float) else x for x in args]
    example = np.asarray(step.example) if isinstance(step.example, float) else step.example
    return replace(step, args=tuple(args), example=example, name=None)


def _as_selection(step: Step, x: Step, key: list[Any]) -> Step:
    """x[:, None] is a reshape. Taking one class from each row goes back as a one-hot row."""
    if all(part is None or part is ... or part == slice(None) for part in key):
        return make(known.reshape, x, shape=step.shape)
    table = x.shape if step.op is known.index else step.shape
    is_by_columns = len(key) == 2 and getattr(key[0], "shape", None) == table[1:]
    if step.op is known.scatter_add and is_by_columns and _labels(table[::-1], key[::-1]):
        rows = make(known.one_hot, key[0], classes=table[0], like=table[::-1])
        return make(known.multiply, x, make(known.transpose, rows, axes=(1, 0), like=table))
    if (labels := _labels(table, key)) is None:
        return replace(step, args=(x, *key), name=None)
    if step.op is known.index:
        return make(known.reshape, make(known.pick, x, labels, like=table[:-1]), shape=step.shape)
    one_hot = make(known.one_hot, labels, classes=table[-1], like=table)
    return make(known.multiply, make(known.reshape, x, shape=(*table[:-1], 1)), one_hot)


def _labels(table: Shape, key: list[Any]) -> Any:
    """The class numbers, if the key is `y` for a vector or `arange(n), y` for a matrix."""
    *rows, labels = key
    if type(labels) is int and len(table) == len(key) == 1:
        return labels % table[0]
    if len(key) != len(table) or not isinstance(labels, Step) or labels.dtype.kind not in "iu":
        return None
    if len(rows) != 1:
        return None if rows or labels.shape else labels
    is_range = isinstance(rows[0], Step) and rows[0].is_constant and rows[0].shape == labels.shape
    if not is_range or not np.array_equal(rows[0].example.ravel(), np.arange(table[0])):
        return None
    labels = labels.args[0] if labels.op is known.reshape else labels
    return labels if labels.shape == table[:1] else make(known.reshape, labels, shape=table[:1])
