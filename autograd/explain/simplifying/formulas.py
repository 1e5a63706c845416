"""A formula is a Step whose inputs are symbols. Here are small tools to make and inspect one."""

import functools
import math
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias, cast

import numpy as np

from autograd.graph import Array, Operation, known
from autograd.ops import reductions
from autograd.program.program import Program, Step, constant, form_of
from autograd.program.tracer import Tracer
from autograd.support.arrays import blank

Shape: TypeAlias = tuple[int, ...]

# As text, and as LaTeX.
NAMED_NUMBERS = {math.log(n): (f"log({n})", rf"\mathrm{{log}}({n})") for n in (2, 10)}
NAMED_NUMBERS[math.pi] = "π", r"\pi "
SOFTMAXES = (known.softmax, known.log_softmax)
SMALL_MARKS = (known.cast, known.broadcast_to, known.negative)
# For index notation: x[i, j], and a sum, a product or a maximum over one index letter.
entry = Operation("entry", lambda x, *letters: x[letters], (None,), built_in=True)
over = Operation("over", lambda i, x, reduction: x, (None,), "elementwise", built_in=True)


def symbol(name: str, example: Any = 0.0, **facts: Any) -> Step:
    """A name for a value with the example's shape and dtype."""
    return Step(None, (), form_of(np.asarray(example)), facts, name)


def is_gradient(step: Step) -> bool:
    """Whether it is a symbol such as ∂L/∂x."""
    return step.op is None and "is_gradient" in step.options


BLANK = symbol("blank")  # for a student to fill in
REST = symbol("rest")  # the terms of a sum that are not shown


def number(value: float) -> Step:
    """A number as a formula."""
    return constant(np.float64(value))


def number_in(step: Any) -> float | None:
    """The number that a step is, or None."""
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
    """The sum of the formulas."""
    return functools.reduce(functools.partial(make, known.add), formulas)


def kind_of(step: Step) -> str:
    """The name of a built-in operation. A user's operation never passes for one."""
    return "leaf" if step.op is None else step.op.name if step.op.built_in else "other"


def is_scalar(step: Step) -> bool:
    """Whether it has one entry, in any shape."""
    return step.size == 1


def is_elementwise(step: Step) -> bool:
    """Whether it works entry by entry."""
    return step.op is not None and step.op.kind in ("elementwise", "selection")


def is_ones(step: Step) -> bool:
    """Whether it is 1, or an array of ones."""
    return number_in(step.args[0] if step.op in (known.broadcast_to, known.reshape) else step) == 1


def is_one_entry(step: Step) -> bool:
    """Whether it is zeros with a single 1, as in the gradient of p[3, 0]."""
    key = step.args[1:] if step.op is known.scatter_add else [None]
    is_placed = all(type(i) is int or isinstance(i, Step) and not i.shape for i in key)
    return is_placed and step.args[0].size == 1 and is_ones(step.args[0])


def is_identity(step: Step) -> bool:
    """Whether it is the identity matrix."""
    is_matrix = step.is_constant and len(step.shape) == 2
    return is_matrix and np.array_equal(step.example, np.eye(step.shape[0]))


def is_range(step: Step) -> bool:
    """Whether it is the constant 0, 1, 2 and so on."""
    is_whole = step.is_constant and step.dtype is not None and step.dtype.kind in "iu"
    return is_whole and np.array_equal(step.example, np.arange(step.size))


def lines_up(step: Step) -> bool:
    """Whether this is a reshape that only adds or removes axes of length 1."""
    return step.op is known.reshape and squeezed(step.shape) == squeezed(step.args[0].shape)


def squeezed(shape: Shape) -> Shape:
    """Without the axes of length 1."""
    return tuple(n for n in shape if n != 1)


def kept_shape(shape: Shape, axes: Container[int]) -> Shape:
    """The shape of a sum along these axes, with keepdims=True."""
    return tuple(1 if i in axes else n for i, n in enumerate(shape))


def last_axes_swapped(shape: Shape) -> tuple[int, ...]:
    """The order of axes that transposes each matrix."""
    return (*range(len(shape) - 2), len(shape) - 1, len(shape) - 2)


def swaps_last_axes(step: Step) -> bool:
    """Whether it transposes each matrix."""
    return step.op is known.transpose and step.options["axes"] == last_axes_swapped(step.shape)


def reduced_axes(step: Step) -> tuple[int, ...]:
    """The axes that a sum or a softmax works along, counted from 0."""
    return tuple(sorted(reductions.reduced_axes(step.args[0], step.options.get("axis"))))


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
    """The symbols in a formula, in reading order."""
    return program_of([formula]).inputs


def evaluate(formula: Step, values: Mapping[Step, Any]) -> Array:
    """The numbers of a formula, from the numbers of its symbols."""
    program = program_of([formula], values)
    with np.errstate(all="ignore"):
        return np.asarray(program.run(values[x] for x in program.inputs)[0])


def with_args(step: Step, args: Iterable[Any]) -> Step:
    """The same operation on other arguments."""
    return replace(step, args=tuple(args))


def substituted(formula: Step, meanings: Mapping[Step, Step]) -> Step:
    """The formula with other formulas in place of some of its parts."""
    program = program_of([formula], meanings)
    return cast(Step, program.run((meanings.get(x, x) for x in program.inputs), with_args)[0])


def formula_of(function: Callable[..., Any], *args: Any, read: Any = with_args, **how: Any) -> Step:
    """The formula that a function of arrays makes. `read` may change each of its steps."""
    tracer = Tracer(expands=lambda op: False)
    with tracer.tracing():
        inputs = [tracer.argument(np.array(x.example)) if isinstance(x, Step) else x for x in args]
        program = tracer.program([function(*inputs, **how)])
    return cast(Step, program.run([x for x in args if isinstance(x, Step)], read)[0])


def length(formula: Step) -> int:
    """How many symbols and operations a reader sees. A repeated part counts each time."""

    def count(step: Step, args: list[Any]) -> int:
        inside: int = sum(n for n, x in zip(args, step.args) if isinstance(x, Step))
        is_small = step.op in SMALL_MARKS or lines_up(step) or swaps_last_axes(step)
        is_small = is_small or step.op is known.index and step.dtype == int  # a label, as in y[0]
        return inside + (not is_small) + 2 * (step.op is known.einsum)

    program = program_of([formula])
    return int(program.run([1] * len(program.inputs), count)[0])
