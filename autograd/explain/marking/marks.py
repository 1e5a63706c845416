"""Mark a student's own gradients. Which is the first wrong one, and which only follow from it?"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from autograd.check.gradcheck import gradcheck
from autograd.check.hints import slip_in_numbers
from autograd.explain.printing.notation import Notation
from autograd.explain.printing.sheet import Line
from autograd.explain.recording.lines import Working
from autograd.explain.simplifying.formulas import added, evaluate, program_of
from autograd.program.program import Step
from autograd.support.arrays import Array, real_array
from autograd.tensor import Tensor

TOLERANCE = 1e-4  # of the gradient's largest entry
MOST_GUESSES = 60  # at a missing path


class Mark(NamedTuple):
    verdict: Literal["right", "wrong", "inherited"]
    text: str


@dataclass(repr=False)
class Marking:
    """`marks` has an entry for each gradient that was given, in the order of the backward pass."""

    marks: dict[str, Mark]
    missing: list[str] = field(default_factory=list)  # the names that have no answer
    is_finished: bool = True  # False if an answer is None, or a blank of an exercise has none

    @property
    def first_wrong(self) -> str | None:
        return next((name for name, mark in self.marks.items() if mark.verdict != "right"), None)

    @property
    def score(self) -> float:
        """The share of the gradients that are right, from 0 to 1. A missing one is not right."""
        return self._right / (len(self.marks) + len(self.missing))

    @property
    def credit(self) -> float:
        """As `score`, but a step that follows rightly from an earlier mistake counts too."""
        earned = sum(mark.verdict != "wrong" for mark in self.marks.values())
        return earned / (len(self.marks) + len(self.missing))

    @property
    def _right(self) -> int:
        return sum(mark.verdict == "right" for mark in self.marks.values())

    @property
    def ok(self) -> bool:
        return self.first_wrong is None and self.is_finished

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        rows = [f"First wrong step: {self.first_wrong}"] if self.first_wrong else []
        rows += ["All right."] if self.score == 1 else []
        rows += [mark.text for mark in self.marks.values()]
        rows += [f"Missing: {', '.join(self.missing)}"] if self.missing else []
        return "\n".join([*rows, f"Score: {self._right} of {len(self.marks) + len(self.missing)}"])


class Marker:
    def __init__(
        self, working: Working, write: Notation, styled: Callable[[Line], Line], reveal: bool
    ) -> None:
        self.working, self.write, self.styled, self.reveal = working, write, styled, reveal
        self.lines = {working.steps[line.name]: line for line in working.sheet.backward}
        self.values = working.values
        # Where contributions cancel, what is left is the rounding in the largest of them.
        self.noise = max(
            100 * np.finfo(g.dtype).eps * np.abs(g[np.isfinite(g)]).max(initial=0)
            for g in working.recording.gradients.values()
        )

    def mark(self, answers: dict[str, Any]) -> dict[str, Mark]:
        marks: dict[str, Mark] = {}
        errors: dict[Step, Array] = {}  # the student's gradient minus the right one
        causes: dict[Step, list[str]] = {}  # the wrong answers that each gradient depends on
        for step, line in self.lines.items():
            right, paths = self.values[line.symbol], self.working.paths[step]
            causes[step] = list(dict.fromkeys(x for user, _ in paths for x in causes.get(user, [])))
            errors[step] = self._error_from_users(step, errors)
            if answers.get(line.name) is None:
                continue
            given = _as_numbers(answers[line.name], right, line.name)
            follows, left = right + errors[step], f"  {self.write(line.symbol)}"
            is_consistent = self._agrees(given, follows)
            if self._agrees(given, right) or (is_consistent and not causes[step]):
                is_rounded = not self._agrees(given, right, may_be_rounded=False)
                mark = Mark("right", f"{left} is right{', to the digits given' * is_rounded}.")
            elif self._is_subgradient(step, given):
                mark = Mark("right", f"{left} is right: at this kink, it is one valid choice.")
            elif is_consistent and given.any():
                earlier = ", ".join(map(self.write.name, causes[step]))
                text = (
                    f"{left} is wrong only because of the mistake in {earlier}. This step is right."
                )
                mark = Mark("inherited", text)
            else:
                missing = self._missing_path(step, given, errors, answers)
                mark = Mark("wrong", self._advice(line, given, follows, missing, causes[step]))
                causes[step] = [*causes[step], line.name]
            marks[line.name] = mark
            if given.size == right.size:
                turned = given.T if given.shape == right.shape[::-1] != right.shape else given
                errors[step] = turned.reshape(right.shape) - right
        return marks

    def _along(self, user: Step, formula: Step, g: Array) -> Array:
        """What one path sends back, if the user's gradient is g."""
        values = self.values | {self.working.gradient_symbols[user]: g}
        return np.nan_to_num(evaluate(formula, values), posinf=0, neginf=0)

    def _error_from_users(self, step: Step, errors: dict[Step, Array]) -> Array:
        """The rules are linear, so an error goes back along the same paths as a gradient."""
        paths = [(x, f) for x, f in self.working.paths[step] if x in errors and errors[x].any()]
        return sum((self._along(x, f, errors[x]) for x, f in paths), np.zeros(step.shape))

    def _agrees(self, given: Array, right: Array, may_be_rounded: bool = True) -> bool:
        if given.shape != right.shape:
            return False
        scale = np.abs(right[np.isfinite(right)]).max(initial=0)
        allowed = [max(TOLERANCE * scale, self.noise * (scale <= self.noise))]
        allowed += list(_roundings(given, self.write.digits)) if may_be_rounded else []
        return any(np.isclose(given, right, 0, error, equal_nan=True).all() for error in allowed)

    def _is_subgradient(self, step: Step, given: Array) -> bool:
        """Whether the result has a kink in this value, and the answer lies between the slopes."""
        recording = self.working.recording
        program = program_of([recording.result], {step})
        if given.shape != step.shape or given.size * len(program.steps) > 2000:
            return False
        if any(x.has_effect for x in program.steps):
            return False

        def loss(value: Array) -> Any:
            (out,) = program.run(value if x is step else recording.value(x) for x in program.inputs)
            return np.sum(out * recording.gradients[recording.result])

        return gradcheck(loss, recording.value(step), grad=lambda _: given).status == "kink"

    def _missing_path(
        self, step: Step, given: Array, errors: dict[Step, Array], answers: dict[str, Any]
    ) -> str | None:
        """Would leaving out some uses of this value, or of a later one, give this answer?"""
        order = [x for x in errors if x is step or answers.get(self.lines[x].name) is None][-20:]
        guesses = ((x, gone) for x in order[::-1] for gone in _some_of(self.working.paths[x]))
        for start, gone in itertools.islice(guesses, MOST_GUESSES if given.any() else 0):
            trial = dict(errors)
            for user, formula in gone:
                g = self.values.get(self.working.gradient_symbols[user], 1) + errors.get(user, 0)
                trial[start] = trial[start] - self._along(user, formula, np.asarray(g))
            for x in order[order.index(start) + 1 :]:
                trial[x] = self._error_from_users(x, trial)
            if self._agrees(given, self.values[self.lines[step].symbol] + trial[step]):
                return self._name_the_paths(start, gone)
        return None

    def _name_the_paths(self, step: Step, gone: tuple[tuple[Step, Step], ...]) -> str:
        name, uses = self.write.name(self.lines[step].name), len(self.working.paths[step])
        users = " and ".join({self.write.name(self.working.names[x]): 0 for x, _ in gone})
        term = self.working.shortest(added([formula for _, formula in gone]))
        line = self.styled(replace(self.lines[step], right=term, notes=[]))
        adds = f", which adds {line.right_side(self.write).removeprefix(' = ')}" * self.reveal
        which = f"the path from {name} to {users}{adds}"
        return f"a missing path. {name} is used {uses} times, and you left out {which}"

    def _advice(
        self, line: Line, given: Array, follows: Array, hint: str | None, causes: list[str]
    ) -> str:
        write = self.write
        even = ", even after allowing for the earlier mistake" * bool(causes)
        rows = [f"  {write(line.symbol)} is wrong{even}."]
        sizes = [n for x in self.working.names for n in (*x.shape, x.size)]
        hint = hint or slip_in_numbers(given.astype(float), follows, sizes, tolerance=2e-3)
        if given.shape != follows.shape:
            hint = hint or f"a gradient has the shape of its value, {follows.shape}"
        elif hint and not self.reveal:  # a factor would give the answer away
            hint = hint.partition(":")[0]
        rows += [f"Likely slip: {hint}."] if hint else []
        if self.reveal:
            rows.append(f"The rule: {self.styled(line).equation(write)}")
        if self.reveal and line.is_small and given.size <= 12:
            digits = next(
                (n for n in range(write.digits, 17) if _look_different(write, given, line, n)), None
            )
            yours, right = (write.numbers(x, digits) for x in (given, line.value))
            rows.append(f"Yours is {yours}; the right one is {right}.")
        return "\n    ".join(rows)


def _look_different(write: Notation, given: Array, line: Line, digits: int) -> bool:
    return write.numbers(given, digits) != write.numbers(line.value, digits)


def _as_numbers(answer: Any, right: Array, name: str) -> Array:
    """One number may stand for a gradient whose entries are all equal."""
    given = real_array(
        answer.data if isinstance(answer, Tensor) else answer, f"your gradient of {name}"
    )
    given = given.astype(str).astype(float) if given.dtype == np.float32 else given.astype(float)
    if given.size == 1 and right.size and (right == right.flat[0]).all():
        return np.full(right.shape, given.item())
    return given


def _roundings(given: Array, digits: int) -> Iterator[Any]:
    """Half of the last digit, if the answer was rounded to some decimals or to some digits."""
    if not given.any() or not np.isfinite(given).all():
        return
    for decimals in range(9):
        if np.array_equal(np.round(given, decimals), given):
            if decimals or np.abs(given).max() >= 10:  # an answer of 3 does not look rounded
                yield 0.501 * 10.0**-decimals
            break
    first = np.floor(np.log10(np.abs(np.where(given == 0, 1e-300, given))))
    for kept in range(min(digits, 2), 9):
        last = 10.0 ** (first + 1 - kept)
        if np.allclose(np.round(given / last) * last, given, rtol=1e-12, atol=0):
            yield 0.501 * last
            break


def _some_of(paths: list[Any]) -> Iterator[tuple[Any, ...]]:
    """The likely ways to forget some paths: one of them, all but one, or two."""
    for count in dict.fromkeys((1, len(paths) - 1, 2)):
        if 0 < count < len(paths):
            yield from itertools.combinations(paths, count)
