"""Symbols for lengths, such as n for the number of examples."""

from typing import Any

import numpy as np

from autograd.explain.recording.values import Recording
from autograd.explain.simplifying.formulas import symbol
from autograd.graph import known
from autograd.program.program import Step

USUAL_NAMES = ("n", "N", "m", "B", "batch_size", "T")


class Counts:
    """The lengths that have a symbol, and which of them counts the examples."""

    def __init__(self, recording: Recording, variables: dict[str, Any], has_indices: bool) -> None:
        self.symbols: dict[int, Step] = {}
        self.has_indices = has_indices  # then n is an index, and not a length
        self._whole_numbers = {name: x for name, x in variables.items() if type(x) is int}
        lengths = {n for x in recording.program.inputs for n in x.shape}
        usual = [name for name in USUAL_NAMES if self._whole_numbers.get(name) in lengths]
        self.held = {self._whole_numbers[name]: name for name in reversed(usual)}  # by the caller
        data = _shape_of_data(recording)
        self.examples = ([n for n in data if n in self.held] or [*data])[:1]
        self.likely = [self.symbol(n) for n in dict.fromkeys([*self.examples, *self.held]) if n > 2]

    def symbol(self, count: int) -> Step:
        """It gets its name when it is first written, so that the first one is called n."""
        return self.symbols.setdefault(count, symbol("", count, count=count))

    def values(self) -> dict[Step, Any]:
        """The number that each symbol stands for."""
        return {x: np.asarray(float(n)) for n, x in self.symbols.items()}

    def give_name(self, x: Step, taken: set[str]) -> None:
        """Name a length as the caller does, or else with a letter that is free."""
        count = x.options["count"]
        letter = "n" if not self.has_indices else "N" if self.examples in ([], [count]) else "M"
        letters = [letter, "N", "M"] if letter in self._whole_numbers else [letter]
        letters += [f"{letter}{i}" for i in range(1, len(taken) + len(self.symbols) + 9)]
        names = [y for y in letters if y not in self._whole_numbers]
        used = {None, "n" * self.has_indices, *taken, *(y.name for y in self.symbols.values())}
        x.name = x.name or next(y for y in [self.held.get(count), *names] if y not in used)

    def meaning(self, x: Step) -> str:
        """The words that follow the symbol in a note."""
        is_examples = x.options["count"] in self.examples and x.name != "T"
        return f" is {x.options['count']}, the number of {'examples' if is_examples else 'terms'}"


def _shape_of_data(recording: Recording) -> tuple[int, ...]:
    """The data is the first input that is no weight and not square. A sequence comes last."""
    if items := {str(x.name).partition("[")[2] for x in recording.program.inputs} - {""}:
        return (len(items),)  # a list of examples
    rank = min(2, max(len(x.shape) for x in recording.program.inputs))
    sliced = {x.args[0] for x in recording.program.steps if x.op is known.index}
    for x in sorted(recording.program.inputs, key=sliced.__contains__):
        is_called_x = x.name in ("x", "X")
        is_data = x not in recording.gradients or rank > 1 and is_called_x
        is_square = x.shape[:1] == x.shape[1:] and (x in recording.gradients or not is_called_x)
        if is_data and len(x.shape) >= rank > 0 and not is_square:
            return x.shape
    return ()
