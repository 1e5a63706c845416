"""A Program is a traced computation: a list of steps, each of which holds its Operation."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from autograd.backprop import history
from autograd.graph import Handle, Node, Operation, Value
from autograd.support.arrays import blank, is_array_like


@dataclass(eq=False, repr=False)
class Step:
    """One value in a program: `op(*args, **options)`. Inputs and constants have no op."""

    op: Operation | None
    args: tuple[Any, ...]  # earlier steps, and plain things like numbers and slices
    example: Any  # a constant's value. For any other step, only its shape and dtype count
    options: dict[str, Any] = field(default_factory=dict)
    name: str | None = None
    is_constant: bool = False
    order: tuple[int, ...] = ()  # its axes in memory, the slowest first, unless that is C's order

    @property
    def shape(self) -> tuple[int, ...]:
        return getattr(self.example, "shape", ())

    @property
    def size(self) -> int:
        return getattr(self.example, "size", 1)

    @property
    def dtype(self) -> Any:
        """None for several outputs, and for a Python number, which takes the dtype it meets."""
        return getattr(self.example, "dtype", None)

    @property
    def operands(self) -> list["Step"]:
        return [arg for arg in self.args if isinstance(arg, Step)]

    @property
    def has_effect(self) -> bool:
        """A check returns nothing, and a random draw moves its generator on."""
        return self.example is None or draws(self.options)

    def same_form(self, other: Any) -> bool:
        if not isinstance(other, Step) or self.shape != other.shape:
            return False
        return (self.dtype is None) == (other.dtype is None) and self.dtype == other.dtype


def draws(options: dict[str, Any]) -> bool:
    return any(isinstance(value, np.random.Generator) for value in options.values())


def form_of(value: Any) -> Any:
    """An example with the value's shape and dtype, that does not keep its memory."""
    if isinstance(value, tuple):
        return tuple(map(form_of, value))
    is_numbers = isinstance(value, np.ndarray) and value.dtype != object
    return blank(value.shape, value.dtype) if is_numbers else value


def results_in(value: Any) -> tuple[Any, ...]:
    """What an operation returned, as a tuple: a check returns nothing, and `svd` three arrays."""
    if isinstance(value, tuple):
        return value
    return () if value is None else (value,)


def order_of(value: Any) -> tuple[int, ...]:
    """`Step.order` for this value."""
    if not isinstance(value, np.ndarray) or value.flags.c_contiguous or 0 in value.strides:
        return ()
    order = sorted(range(value.ndim), key=lambda axis: -abs(value.strides[axis]))
    return () if order == sorted(order) else tuple(order)


def constant(value: Any, name: str | None = None) -> Step:
    return Step(None, (), value, name=name, is_constant=True)


def example_of(arg: Any) -> Any:
    return arg.example if isinstance(arg, Step) else arg


def call(op: Operation, *args: Any, **options: Any) -> Step:
    """A new step. Its shape and dtype come from running the operation on the examples."""
    with np.errstate(all="ignore"):
        return Step(op, args, form_of(op.forward(*map(example_of, args), **options)), options)


Apply = Callable[[Step, list[Value]], Value]


def apply_step(step: Step, args: Sequence[Value]) -> Value:
    return step.example if step.op is None else step.op.apply(tuple(args), step.options)


@dataclass
class Program:
    inputs: list[Step]
    steps: list[Step]  # in the order they run
    outputs: list[Step]
    writes: dict[Step, Step] = field(default_factory=dict)  # input -> the value it is left with

    @property
    def results(self) -> list[Step]:
        return [*self.outputs, *self.writes.values()]

    def uses(self) -> Counter[Step]:
        return Counter([*(x for step in self.steps for x in step.operands), *self.results])

    def run(self, inputs: Iterable[Value], apply: Apply = apply_step) -> list[Value]:
        """Replay the steps on arrays or Tensors, and return the outputs.

        A tool gives the steps another meaning with its own `apply(step, args)`. Nothing is
        written to the inputs.
        """
        values = dict(zip(self.inputs, inputs, strict=True))
        last_user = {x: step for step in self.steps for x in step.operands}
        for step in self.outputs:
            last_user.pop(step, None)
        for step in self.steps:
            values[step] = apply(step, [values[x] if type(x) is Step else x for x in step.args])
            for x in step.args:
                if type(x) is Step and last_user.get(x) is step:
                    values.pop(x, None)  # free its memory
        return [values[step] for step in self.outputs]

    def rewrite(self, rule: Callable[[Step], Step | None]) -> "Program":
        """Offer each step to the rule, which may return another step to replace it.

        The rule sees the step with its arguments already rewritten, and may build on new steps.
        """
        moved: dict[Step, Step] = {}
        placed: dict[Step, None] = dict.fromkeys(self.inputs)

        def place(steps: Iterable[Step]) -> None:
            for step in steps:
                if step not in placed:
                    place(step.operands)
                    placed[step] = None

        for step in self.steps:
            current = step
            if any(moved.get(x, x) is not x for x in step.operands):
                args = tuple(moved.get(x, x) if isinstance(x, Step) else x for x in step.args)
                current = replace(step, args=args)
            new = moved[step] = rule(current) or current
            new.name = new.name or step.name
            place([new])
        outputs = [moved.get(x, x) for x in self.outputs]
        writes = {target: moved.get(x, x) for target, x in self.writes.items()}
        return Program(self.inputs, list(placed)[len(self.inputs) :], outputs, writes)


def from_graph(
    tensors: Sequence[Handle], since: int = -1
) -> tuple[Program, dict[Step, Value], dict[Step, Node]]:
    """The program behind some tracked Tensors, the value of each input, and each step's node.

    The inputs are the leaves, the untracked Tensors and the plain arrays that operations used.
    A node that is not newer than `since` counts as a leaf.
    """
    program, given, nodes = Program([], [], []), {}, {}
    steps: dict[int, Step] = {}

    def step_of(x: Any, value: Any) -> Any:
        if type(x) is not Node and not is_array_like(x):
            return x
        if id(x) not in steps:
            step = steps[id(x)] = Step(None, (), form_of(value), name=getattr(x, "name", None))
            program.inputs.append(step)
            given[step] = value
            if type(x) is Node:
                nodes[step] = x
        return steps[id(x)]

    roots = [tensor.node for tensor in tensors]
    for node in history(roots, since):
        if node.op is not None and node.time > since:
            args = tuple(map(step_of, node.inputs, node.values))
            step = Step(node.op, args, form_of(node.value), node.options, node.name)
            program.steps.append(step)
            steps[id(node)], nodes[step] = step, node
    program.outputs = [step_of(root, root.value) for root in roots]
    return program, given, nodes
