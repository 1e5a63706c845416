"""A formula is a Step whose inputs are symbols. Here are small tools to make and inspect one."""

import functools
import math
from collections.abc import Container, Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from autograd.graph import Operation
from autograd.ops import known
from autograd.program.program import Program, Step, constant, form_of
from autograd.support.arrays import Array, blank

Shape: TypeAlias = tuple[int, ...]

NAMED_NUMBERS = {  # as text, and as LaTeX
    math.log(2): ("log(2)", r"\mathrm{log}(2)"),
    math.log(10): ("log(10)", r"\mathrm{log}(10)"),
    math.pi: ("π", r"\pi "),
}
SOFTMAXES = (known.softmax, known.log_softmax)
SMALL_MARKS = (known.cast, known.broadcast_to, known.negative)
# For index notation: x[i, j], and a sum, a product or a maximum over one index letter.
entry = Operation("entry", lambda x, *letters: x[letters], (None,))
over = Operation("over", lambda i, x, reduction: reduction.forward(x), (None,), "elementwise")


def symbol(name: str, example: Any = 0.0, **facts: Any) -> Step:
    return Step(None, (), form_of(np.asarray(example)), facts, name)


def gradient_of(x: Step) -> Step:
    return symbol(str(x.name), x.example, is_gradient=True)


def is_gradient(step: Step) -> bool:
    return step.op is None and "is_gradient" in step.options


BLANK = symbol("blank")  # for a student to fill in
REST = symbol("rest")  # the terms of a sum that are not shown


def number(value: float) -> Step:
    return constant(np.float64(value))


def number_in(step: Any) -> float | None:
    is_number = isinstance(step, Step) and step.is_constant and not step.shape
    return float(str(step.example + 0)) if is_number else None  # float32's 0.1 is 0.1


def make(op: Operation, *args: Any, like: Shape | None = None, **options: Any) -> Step:
    """A step of a built-in operation. Unless `like` says otherwise, its arguments broadcast."""
    if like is None:
        shapes = [x.shape for x in args if isinstance(x, Step)]
        like = options["shape"] if "shape" in options else np.broadcast_shapes(*shapes)
    keeps_type = op in (known.reshape, known.broadcast_to, known.transpose, entry)
    return Step(op, args, blank(like, args[0].dtype if keeps_type else float), options)


def added(formulas: Iterable[Step]) -> Step:
    return functools.reduce(functools.partial(make, known.add), formulas)


def is_scalar(step: Step) -> bool:
    return step.size == 1


def is_elementwise(step: Step) -> bool:
    return step.op is not None and step.op.kind in ("elementwise", "selection")


def is_ones(step: Step) -> bool:
    is_spread = step.op in (known.broadcast_to, known.reshape)
    return number_in(step.args[0] if is_spread else step) == 1


def is_one_entry(step: Step) -> bool:
    """Whether it is zeros with a single 1, as in the gradient of p[3, 0]."""
    key = step.args[1:] if step.op is known.scatter_add else [None]
    is_placed = all(type(i) is int or isinstance(i, Step) and not i.shape for i in key)
    return is_placed and step.args[0].size == 1 and is_ones(step.args[0])


def is_identity(step: Step) -> bool:
    is_matrix = step.is_constant and len(step.shape) == 2
    return is_matrix and np.array_equal(step.example, np.eye(step.shape[0]))


def is_range(step: Step) -> bool:
    is_whole = step.is_constant and step.dtype is not None and step.dtype.kind in "iu"
    return is_whole and np.array_equal(step.example, np.arange(step.size))


def lines_up(step: Step) -> bool:
    """Whether this is a reshape that only adds or removes axes of length 1."""
    return step.op is known.reshape and squeezed(step.shape) == squeezed(step.args[0].shape)


def squeezed(shape: Shape) -> Shape:
    return tuple(n for n in shape if n != 1)


def last_axes_swapped(shape: Shape) -> tuple[int, ...]:
    n = len(shape)
    return (*range(n - 2), n - 1, n - 2)


def swaps_last_axes(step: Step) -> bool:
    return step.op is known.transpose and step.options["axes"] == last_axes_swapped(step.shape)


def reduced_axes(step: Step) -> tuple[int, ...]:
    axis, rank = step.options.get("axis"), len(step.args[0].shape)
    axes = range(rank) if axis is None or not rank else axis
    return tuple(sorted(normalize_axis_tuple(axes, rank)))


def program_of(formulas: Iterable[Step], given: Container[Step] = ()) -> Program:
    """The steps that the formulas are made of. Its inputs are their symbols and the given steps."""
    program = Program([], [], list(formulas))
    seen: set[Step] = set()
    waiting = [(step, False) for step in reversed(program.outputs)]
    while waiting:
        step, is_ready = waiting.pop()
        if is_ready:
            program.steps.append(step)
        elif step not in seen:
            seen.add(step)
            if step in given or not (step.op or step.is_constant):
                program.inputs.append(step)
            else:
                waiting += [(step, True), *((x, False) for x in reversed(step.operands))]
    return program


def symbols_in(formula: Step) -> list[Step]:
    return program_of([formula]).inputs


def evaluate(formula: Step, values: Mapping[Step, Any]) -> Array:
    program = program_of([formula], values)
    with np.errstate(all="ignore"):
        return np.asarray(program.run(values[x] for x in program.inputs)[0])


def substituted(formula: Step, meanings: Mapping[Step, Step]) -> Step:
    program = program_of([formula], meanings)
    inputs = (meanings.get(x, x) for x in program.inputs)
    result: Step = program.run(inputs, lambda step, args: replace(step, args=tuple(args)))[0]
    return result


def length(formula: Step) -> int:
    """How many symbols and operations a reader sees. A repeated part counts each time."""

    def count(step: Step, args: list[Any]) -> int:
        inside: int = sum(n for n, x in zip(args, step.args) if isinstance(x, Step))
        is_small = step.op in SMALL_MARKS or lines_up(step) or swaps_last_axes(step)
        return inside + (not is_small) + 2 * (step.op is known.einsum)

    program = program_of([formula])
    total: int = program.run([1] * len(program.inputs), count)[0]
    return total
