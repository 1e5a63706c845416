"""Symbols for lengths, such as n for the number of examples."""

from typing import Any

import numpy as np

from autograd.explain.recording.values import Recording
from autograd.explain.simplifying.formulas import symbol
from autograd.ops import known
from autograd.program.program import Step

USUAL_NAMES = ("n", "N", "m", "B", "batch_size")


class Counts:
    def __init__(self, recording: Recording, variables: dict[str, Any], has_indices: bool) -> None:
        self.symbols: dict[int, Step] = {}
        self.in_means: set[Step] = set()
        self._has_indices = has_indices  # then n is an index, and not a length
        self._whole_numbers = {name: x for name, x in variables.items() if type(x) is int}
        lengths = {n for x in recording.program.inputs for n in x.shape}
        held = [name for name in USUAL_NAMES if self._whole_numbers.get(name) in lengths]
        self.held = [self._whole_numbers[name] for name in held]  # by the caller's variables
        usable = [name for name in held if name != "n" or not has_indices]
        self.own_names = {self._whole_numbers[name]: name for name in reversed(usable)}
        data = _shape_of_data(recording)
        self.examples = ([n for n in data if n in self.held] or [*data])[:1]
        self.likely = [self.symbol(n) for n in dict.fromkeys(self.examples + self.held) if n > 2]

    def symbol(self, count: int) -> Step:
        """It gets its name when it is first written, so that the first one is called n."""
        return self.symbols.setdefault(count, symbol("", count, count=count))

    def values(self) -> dict[Step, Any]:
        return {x: np.asarray(float(n)) for n, x in self.symbols.items()}

    def give_name(self, x: Step, taken: set[str]) -> None:
        count = x.options["count"]
        is_other = self.examples and count not in self.examples
        letter = "n" if not self._has_indices else "M" if is_other else "N"
        letters = [letter, *(("N", "m") if letter in self._whole_numbers else ())]
        letters += [f"{letter}{i}" for i in range(1, len(taken) + len(self.symbols) + 9)]
        names = [y for y in letters if y not in self._whole_numbers]
        used = {None, *taken, *(y.name for y in self.symbols.values())}
        x.name = x.name or next(y for y in [self.own_names.get(count), *names] if y not in used)

    def meaning(self, x: Step) -> str:
        count = x.options["count"]
        what = "examples" if count in self.examples else "terms"
        return f" is {count}, the number of {what}" + (" in the mean" if x in self.in_means else "")


def _shape_of_data(recording: Recording) -> tuple[int, ...]:
    """The data is the first input that is no weight and not square. A sequence comes last."""
    rank = min(2, max(len(x.shape) for x in recording.program.inputs))
    sliced = {x.args[0] for x in recording.program.steps if x.op is known.index}
    for x in sorted(recording.program.inputs, key=sliced.__contains__):
        is_called_x = x.name in ("x", "X")
        is_data = x not in recording.gradients or rank > 1 and is_called_x
        is_square = x.shape[:1] == x.shape[1:] and not is_called_x
        if is_data and len(x.shape) >= rank > 0 and not is_square:
            return x.shape
    return ()
