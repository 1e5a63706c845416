"""Mark a student's own gradients. Which is the first wrong one, and which only follow from it?"""

import itertools
import re
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from autograd.check.gradcheck import gradcheck
from autograd.check.hints import slip_in_numbers
from autograd.explain.marking.evaluating import BadAnswer, limited, reason_for
from autograd.explain.marking.points import random_points
from autograd.explain.marking.reading import numbers_at, read, spellings
from autograd.explain.printing.notation import Notation
from autograd.explain.printing.sheet import Line
from autograd.explain.recording.lines import Working
from autograd.explain.simplifying.formulas import REST, evaluate, program_of, symbols_in
from autograd.program.program import Step
from autograd.support.arrays import Array

# Shares of the gradient's largest entry. A numeral in a printed formula has 7 digits.
NUMBERS_TOLERANCE, FORMULA_TOLERANCE = 1e-4, 2e-6
MOST_GUESSES = 60  # at a missing path
LUCKY = "It fits the numbers on this sheet only by chance."
VERDICTS = ("right", "inherited", "wrong")


class Mark(NamedTuple):
    """One answer's verdict and feedback. An inherited mistake comes from an earlier step."""

    verdict: Literal["right", "wrong", "inherited"]
    text: str


class Marking:
    """What `check` returns. It is true if it is `ok`.

    Attributes:
        marks: A Mark for each answer, by name, in the order of the backward pass.
        first_wrong: The name of the first answer that is not right, or None.
        missing: The names that were asked for and have no answer.
        score: The share of the asked gradients that is right, from 0 to 1.
        credit: The same, but a step that follows rightly from an earlier mistake counts too.
        ok: Whether no answer is wrong or None, and no blank of an exercise is missing.
    """

    def __init__(self, marks: dict[str, Mark], asked: list[str], is_finished: bool) -> None:
        verdicts = [marks[name].verdict for name in asked if name in marks]
        self.marks, self.missing = marks, [name for name in asked if name not in marks]
        self.first_wrong = next((x for x, mark in marks.items() if mark.verdict != "right"), None)
        self.score = verdicts.count("right") / len(asked)
        self.credit = (len(verdicts) - verdicts.count("wrong")) / len(asked)
        self.ok = self.first_wrong is None and is_finished
        self._tally = f"Score: {verdicts.count('right')} of {len(asked)}"

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        rows = [f"First wrong step: {self.first_wrong}"] if self.first_wrong else []
        rows += ["All right."] if self.ok and not self.missing else []
        rows += [mark.text for mark in self.marks.values()]
        rows += [f"Missing: {', '.join(self.missing)}"] if self.missing else []
        credit = f". Credit: {self.credit:.0%}" if self.credit > self.score else ""
        return "\n".join([*rows, self._tally + credit])

    def _repr_markdown_(self) -> str:
        return f"`````text\n{self!r}\n`````"


class Marker:
    """Marks numbers at the sheet's own data, and formulas at random points too."""

    def __init__(
        self, working: Working, write: Notation, styled: Callable[[Line], Line], reveal: bool
    ) -> None:
        self.working, self.write, self.styled, self.reveal = working, write, styled, reveal
        self.lines = {working.steps[line.name]: line for line in working.sheet.backward}
        self.formulas: dict[str, bool] = {}  # for each formula: does it use an earlier gradient?

    @np.errstate(all="ignore")
    def mark(self, answers: dict[str, Any]) -> dict[str, Mark]:
        """A mark for each answer. A formula gets the worst of its marks at the random points."""
        has_text = any(isinstance(x, str) for x in answers.values())
        points = [self.working.values, *(random_points(self.working) if has_text else ())]
        lines, marks = [x for x in self.lines.values() if answers.get(x.name) is not None], {}
        numbers: list[dict[str, Array]] = [{} for _ in points]
        for line in lines:
            try:
                for at, value in zip(numbers, self._numbers(answers[line.name], line, points)):
                    at[line.name] = value
            except Exception as error:  # whatever an answer holds, it gets a mark
                marks[line.name] = Mark("wrong", f"cannot be marked: {reason_for(error)}.")
        runs = list(map(self._marks_at, points, numbers))
        for name, at_data in runs[0].items():
            others = [run[name] for run in runs[1:] if name in run]
            marks[name] = max(others, key=lambda x: VERDICTS.index(x.verdict), default=at_data)
            if at_data.verdict == "right" != marks[name].verdict:
                marks[name] = Mark("wrong", f"{marks[name].text}\n    {LUCKY}")
        found = ((x.name, self.write(x.symbol), *marks[x.name]) for x in lines)
        return {name: Mark(verdict, f"  {left} {text}") for name, left, verdict, text in found}

    def _numbers(self, answer: Any, line: Line, points: list[dict[Step, Array]]) -> list[Array]:
        """The answer's value at each point where it has one."""
        if not isinstance(answer, str):
            return [_as_numbers(answer, points[0][line.symbol])]
        names, left = spellings(points[0], self.write), self.write(self.styled(line).left)
        _, used, _ = formula = read(answer, names, left)
        order = [x.symbol for x in self.lines.values()]
        if later := [x for x in order[order.index(line.symbol) :] if x in used.values()]:
            raise BadAnswer(f"it uses {self.write(later[0])}, which is not known at this step")
        if used and (len(points) == 1 or REST in symbols_in(line.right or REST)):
            raise BadAnswer("this line cannot be worked out for other numbers, so give numbers")
        has_mask = any(x.symbol.dtype == bool for x in self.working.sheet.given)
        if has_mask and re.search("[<>≤≥|]|relu|sign|abs|clip|max|min", answer):
            points = points[:2]  # the code made the mask from its data, so it holds only near that
        values = numbers_at(points, formula, line.symbol, self.working.recording.program.steps)
        if not used:  # such as "1/3"
            return self._numbers(values[0], line, points)
        self.formulas[line.name] = any(x in order for x in used.values())
        return values

    def _marks_at(self, values: dict[Step, Array], answers: dict[str, Array]) -> dict[str, Mark]:
        """Go through the backward pass at one point, and carry each mistake on."""
        self.values, marks = values, {}
        gradients = [np.asarray(values[x.symbol]) for x in self.lines.values()]
        # Where contributions cancel, what is left is the rounding in the largest of them.
        self.noise = max((100 * np.finfo(g.dtype).eps * _largest(g) for g in gradients), default=0)
        own = dict(values)  # with the student's gradients
        causes: dict[Step, list[str]] = {}  # the wrong answers that each gradient depends on
        for (step, line), right in zip(self.lines.items(), gradients):
            paths = self.working.paths[step]
            causes[step] = list(dict.fromkeys(x for user, _ in paths for x in causes.get(user, [])))
            own[line.symbol] = follows = self._follows(step, own)
            if (given := answers.get(line.name)) is None:
                continue
            self.is_numbers = line.name not in self.formulas  # these may be rounded
            is_consistent = self._agrees(given, follows) and not self._agrees(given, 0 * right)
            if self._agrees(given, right) or is_consistent and not causes[step]:
                marks[line.name] = Mark("right", "is right.")
            elif self.is_numbers and self._is_subgradient(step, given):
                marks[line.name] = Mark("right", "is right: at this kink, it is one valid choice.")
            elif is_consistent and not self.formulas.get(line.name):
                earlier = ", ".join(map(self.write.name, causes[step]))
                text = f"is wrong only because of the mistake in {earlier}. This step is right."
                marks[line.name] = Mark("inherited", text)
            else:
                even = ", even after allowing for the earlier mistake" if causes[step] else ""
                unanswered = [x for x in causes if x is step or self.lines[x].name not in answers]
                missing = self._missing_path(given, own, unanswered)
                rows = [f"is wrong{even}.", *self._advice(line, given, follows, missing)]
                marks[line.name] = Mark("wrong", "\n    ".join(rows))
                causes[step].append(line.name)
            passes_on = self.formulas.get(line.name) and marks[line.name].verdict == "right"
            if given.size == right.size and not passes_on:
                turned = given.T if given.shape == right.shape[::-1] != right.shape else given
                own[line.symbol] = turned.reshape(right.shape)
        return marks

    def _follows(self, step: Step, own: dict[Step, Array], gone: tuple[Any, ...] = ()) -> Array:
        """The gradient that follows from the student's earlier ones, if some paths are gone."""
        total, both = self.values[self.lines[step].symbol], (own, self.values)
        for path in self.working.paths[step]:
            yours, right = (np.nan_to_num(evaluate(path[1], x), posinf=0, neginf=0) for x in both)
            total = total + ((0 if path in gone else yours) - right)
        return np.asarray(total)

    def _agrees(self, given: Array, right: Array) -> bool:
        error = _largest(right) * (NUMBERS_TOLERANCE if self.is_numbers else FORMULA_TOLERANCE)
        error += self.noise if _largest(right) <= self.noise or not self.is_numbers else 0
        allowed = [error, *(_roundings(given, self.write.digits) if self.is_numbers else ())]
        is_close = (np.allclose(given, right, 0, x, equal_nan=True) for x in allowed)
        return given.shape == right.shape and any(is_close)

    def _is_subgradient(self, step: Step, given: Array) -> bool:
        """Whether the result has a kink in this value, and the answer lies between the slopes."""
        recording = self.working.recording
        program = program_of([recording.result], {step})
        is_small = given.shape == step.shape and given.size * len(program.steps) <= 2000
        if not is_small or any(x.has_effect for x in program.steps):
            return False

        def loss(value: Array) -> Any:
            (out,) = program.run(value if x is step else recording.value(x) for x in program.inputs)
            return np.sum(out * recording.gradients[recording.result])

        return gradcheck(loss, recording.value(step), grad=lambda _: given).status == "kink"

    def _missing_path(self, given: Array, own: dict[Step, Array], steps: list[Step]) -> str | None:
        """Would leaving out some uses of one of these steps give this answer for the last?"""
        paths, names, order = self.working.paths, self.working.names, steps[-20:]
        counts = ((x, n) for x in order[::-1] for n in (1, len(paths[x]) - 1) if paths[x][1:])
        guesses = ((x, gone) for x, n in counts for gone in itertools.combinations(paths[x], n))
        for start, gone in itertools.islice(guesses, MOST_GUESSES if given.any() else 0):
            trial = dict(own)
            for x in order[order.index(start) :]:
                trial[self.lines[x].symbol] = self._follows(x, trial, gone if x is start else ())
            if self._agrees(given, trial[self.lines[order[-1]].symbol]):
                users = " and ".join({self.write.name(names[x]): 0 for x, _ in gone})
                return f"you left out the path from {self.write.name(names[start])} to {users}"
        return None

    def _advice(self, line: Line, given: Array, follows: Array, hint: str | None) -> list[str]:
        sizes = [n for x in self.working.names for n in (*x.shape, x.size)]
        hint = hint or slip_in_numbers(given, follows, sizes, tolerance=2e-3)
        if given.shape != follows.shape:
            hint = hint or f"a gradient has the shape of its value, {follows.shape}"
        elif hint and not self.reveal:  # a factor would give the answer away
            hint = hint.partition(":")[0]
        rows = [f"Likely slip: {hint}."] if hint else []
        if self.reveal:
            rows.append(f"The rule: {self.styled(line).equation(self.write)}")
        if self.reveal and self.is_numbers and line.is_small and given.size <= 12:
            yours, right = (self.write.numbers(x, 6) for x in (given, line.value))
            rows.append(f"Yours is {yours}; the right one is {right}.")
        return rows


def _largest(array: Array) -> float:
    return float(np.max(np.abs(array), initial=0, where=np.isfinite(array)))


def _as_numbers(answer: Any, right: Array) -> Array:
    """One number may stand for a gradient whose entries are all equal."""
    row, size, most = answer, 1, 10**5 + 100 * right.size
    while isinstance(row, list | tuple | range) and row:  # a list may repeat one row many times
        size, row = limited(size * len(row) + 1, most=most)[0], row[0]
    given = np.asarray(answer.data if hasattr(answer, "requires_grad") else answer)
    limited(given.size, most=most)
    given = (given.astype(str) if given.dtype in (np.float32, complex) else given).astype(float)
    is_uniform = given.size == 1 and right.size and (right == right.flat[0]).all()
    return np.full(right.shape, given.item()) if is_uniform else given


def _roundings(given: Array, digits: int) -> list[Any]:
    """Half of the last digit, if the answer was rounded to some decimals or to some digits."""
    first = np.floor(np.log10(np.abs(np.where(given == 0, 1e-300, given))))
    # An answer of 3 does not look rounded, but 148 does.
    units = [10.0**-n for n in range(0 if _largest(given) >= 10 else 1, 9)]
    units += [10.0 ** (first + 1 - n) for n in range(min(digits, 2), 9)]
    fitting = (x for x in units if np.allclose(np.round(given / x) * x, given, 1e-12, 0))
    return [0.501 * x for x in fitting] if given.any() and np.isfinite(given).all() else []
