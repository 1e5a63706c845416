"""Symbols for lengths, such as n for the number of examples."""

import itertools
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
        self.own_names = {
            self._whole_numbers[name]: name for name in held[::-1] if name != "n" or not has_indices
        }
        data = _shape_of_data(recording)
        self.examples = ([n for n in data if n in self.held] or [*data])[:1]
        rows = [x.args[0] for x in recording.program.steps if x.op is known.index]
        loops = [x.shape[0] for x in rows if x not in recording.gradients and not x.op and not data]
        self.likely = [
            self.symbol(n) for n in dict.fromkeys(self.examples + self.held + loops) if n > 2
        ]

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
        made_up = itertools.chain(letters, (f"{letter}{i}" for i in itertools.count(1)))
        own = [self.own_names[count]] if count in self.own_names else []
        names = itertools.chain(own, (y for y in made_up if y not in self._whole_numbers))
        used = taken | {y.name for y in self.symbols.values()}
        x.name = x.name or next(name for name in names if name not in used)

    def meaning(self, x: Step) -> str:
        count = x.options["count"]
        what = "examples" if count in self.examples else "terms"
        return f" is {count}, the number of {what}" + " in the mean" * (x in self.in_means)


def _shape_of_data(recording: Recording) -> tuple[int, ...]:
    """The data is the first input that is not a weight, a square matrix or a sequence."""
    rank = min(2, max(len(x.shape) for x in recording.program.inputs))
    sliced = {x.args[0] for x in recording.program.steps if x.op is known.index}
    for x in recording.program.inputs:
        is_called_x = x.name in ("x", "X")
        is_data = x not in recording.gradients or rank > 1 and is_called_x
        is_square = x.shape[:1] == x.shape[1:] and not is_called_x
        if is_data and len(x.shape) >= rank > 0 and x not in sliced and not is_square:
            return x.shape
    return ()
