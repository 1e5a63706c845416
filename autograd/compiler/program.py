"""A recording: straight-line steps, each one call on earlier steps and literal values."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np


@dataclass(eq=False, repr=False)
class Step:
    """A value in a program. Inputs and constants have no function."""

    function: Callable[..., Any] | None
    args: tuple[Any, ...]
    example: Any  # the value while recording; later runs share only its shape and dtype
    options: dict[str, Any] = field(default_factory=dict)
    label: str = ""  # the operation's name
    name: str | None = None
    is_constant: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(np.shape(self.example))

    @property
    def size(self) -> int:
        return int(np.size(self.example))

    @property
    def dtype(self) -> Any:
        """None for a Python number, which takes on the dtype of whatever it meets."""
        return getattr(self.example, "dtype", None)

    @property
    def operands(self) -> list["Step"]:
        return [arg for arg in self.args if isinstance(arg, Step)]

    @property
    def has_effect(self) -> bool:
        """A check returns nothing, and a random draw moves its generator on."""
        is_random = any(isinstance(v, np.random.Generator) for v in self.options.values())
        return is_random or self.example is None

    def same_form(self, other: Any) -> bool:
        return isinstance(other, Step) and (self.shape, str(self.dtype)) == (
            other.shape,
            str(other.dtype),
        )


def constant(value: Any) -> Step:
    return Step(None, (), value, is_constant=True)


def example_of(arg: Any) -> Any:
    return arg.example if isinstance(arg, Step) else arg


def call(function: Callable[..., Any], *args: Any, **options: Any) -> Step:
    """A new step, tried at once on the examples."""
    with np.errstate(all="ignore"):
        example = function(*map(example_of, args), **options)
    return Step(function, args, example, options, function.__name__)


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

    def rewrite(self, rule: Callable[[Step], Step | None]) -> "Program":
        """Offer each step to the rule, which may return another to stand in for it.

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
        return Program(
            self.inputs,
            list(placed)[len(self.inputs) :],
            [moved.get(x, x) for x in self.outputs],
            {target: moved.get(x, x) for target, x in self.writes.items()},
        )
