"""What a derivation shows: lines in sections. Text, LaTeX, the picture and the page all read it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

import numpy as np

from autograd.explain.printing.notation import Notation
from autograd.explain.simplifying.formulas import BLANK, is_gradient, symbols_in
from autograd.graph import Array
from autograd.program.program import Step

LARGEST_SHOWN, LARGEST_GIVEN_IN_AN_EXERCISE, LONGEST_ROW = 6, 24, 8  # entries

Note = tuple[Step | str, ...]  # formulas and words, in reading order


@dataclass
class Line:
    """`left = right`, about one value or its gradient. A given value has no right side."""

    symbol: Step
    left: Step  # the symbol, or in index notation one entry of it
    right: Step | None
    value: Array | None  # None where an exercise hides it
    sources: list[str] = field(default_factory=list)  # the names of its neighbours in the graph
    notes: list[Note] = field(default_factory=list)
    largest_shown: int = LARGEST_SHOWN
    # A general line of a handout stands for several lines. It has the symbol of the first.
    members: list["Line"] = field(default_factory=list)
    rounds: str = ""  # such as "l = 3, …, 1"

    @property
    def name(self) -> str:
        """The name of the value that it is about."""
        return str(self.symbol.name)

    @property
    def names(self) -> list[str]:
        """The names of all the values that it is about."""
        return [x.name for x in self.members or [self]]

    @property
    def shape(self) -> str:
        """As text. It is empty if the members' shapes differ."""
        shape, *others = {x.symbol.shape for x in [self, *self.members]}
        return "" if others else str(shape or "scalar")

    @property
    def is_small(self) -> bool:
        """Whether its numbers are shown."""
        fits_a_row = max(self.symbol.shape[-1:], default=1) <= LONGEST_ROW
        return self.value is not None and 0 < self.value.size <= self.largest_shown and fits_a_row

    def right_side(self, write: Notation) -> str:
        """The right side, with its equals sign."""
        text = self.right and write.formula(self.right, as_coded=not is_gradient(self.symbol))
        in_latex = r" \quad {\text{for } " + self.rounds.replace("…", r"\ldots") + "}"
        rounds = self.rounds and write.either(f"  for {self.rounds}", in_latex)
        return f" = {text}{rounds}" if text else rounds

    def equation(self, write: Notation) -> str:
        """Both sides."""
        return write(self.left) + self.right_side(write)


@dataclass
class Sheet:
    """The lines of a derivation, by section."""

    given: list[Line]
    forward: list[Line]
    backward: list[Line]
    closed: list[Line]  # the gradients of the givens, each as one formula
    cut: str | None  # says what was left out of a long graph

    def sections(self) -> list[tuple[str, list[Line]]]:
        """The title and the lines of each section that has any."""
        titles = ("Given", "Forward", "Backward", "In closed form")
        parts = zip(titles, (self.given, self.forward, self.backward, self.closed))
        return [(title, lines) for title, lines in parts if lines]

    def gradients(self) -> dict[str, Line]:
        """The lines of the backward pass, by name."""
        return {line.name: line for line in self.backward}

    def with_blanks(self, hidden: Collection[str], one_step: Callable[[Line], Line]) -> "Sheet":
        """Hide these gradients, and whatever in the other lines would give them away.

        `one_step` writes a line in terms of the gradients just before it.
        """
        secrets = {_magnitudes(line) for line in self.backward if line.name in hidden}
        backward, spoiled = [], set(hidden)  # the blanks, and all that is computed from them
        for line in self.backward:
            used = {x.name for x in symbols_in(line.right or BLANK) if is_gradient(x)}
            if line.name in hidden:
                notes = [x for x in line.notes if _defines_a_symbol(x)]
                line = replace(line, right=BLANK, value=None, notes=notes)
            elif spoiled & {*line.sources, *used} or _magnitudes(line) in secrets:
                # If it names none of them, their formulas were written into it.
                is_safe = spoiled & used or spoiled.isdisjoint(line.sources) or line.members
                line = replace(line if is_safe else one_step(line), value=np.empty(0))
                spoiled.add(line.name)
            backward.append(line)
        given = [replace(x, largest_shown=LARGEST_GIVEN_IN_AN_EXERCISE) for x in self.given]
        return replace(self, given=given, backward=backward, closed=[])


def _defines_a_symbol(note: Note) -> bool:
    return " is " in note or "count" in getattr(note[0], "options", ())  # δ, or n


def _magnitudes(line: Line) -> bytes:
    """Equal for two gradients that differ only in their shapes and signs."""
    return np.unique(np.abs(np.asarray(line.value, np.float32))).tobytes()
