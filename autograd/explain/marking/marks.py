"""Mark a student's own gradients. Which is the first wrong one, and which only follow from it?"""

import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from autograd.check.gradcheck import gradcheck
from autograd.check.hints import Target, slip_in_numbers
from autograd.check.report import Verdict
from autograd.explain.marking import evaluating, points, reading
from autograd.explain.printing.handout import Folder
from autograd.explain.printing.sheet import Line
from autograd.explain.recording.lines import Working
from autograd.explain.simplifying.formulas import REST, evaluate, program_of, symbols_in
from autograd.graph import Array
from autograd.program.program import Step

VERDICTS = ("right", "inherited", "wrong")  # the best first


class Mark(NamedTuple):
    """One answer's verdict and feedback. An inherited mistake comes from an earlier step."""

    verdict: Literal["right", "wrong", "inherited"]
    text: str


class Marking(Verdict):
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
        self.status = "correct" if self.first_wrong is None and is_finished else "wrong"
        self._tally = f"Score: {verdicts.count('right')} of {len(asked)}"

    def __repr__(self) -> str:
        rows = [f"First wrong step: {self.first_wrong}"] if self.first_wrong else []
        rows += ["All right."] if self.ok and not self.missing else []
        rows += [mark.text for mark in self.marks.values()]
        rows += [f"Missing: {', '.join(self.missing)}"] if self.missing else []
        credit = f". Credit: {self.credit:.0%}" if self.credit > self.score else ""
        return "\n".join([*rows, self._tally + credit])


class Marker:
    """Marks numbers at the sheet's own data, and formulas at random points."""

    def __init__(self, working: Working, shown: list[Line], folder: Folder, reveal: bool) -> None:
        """`shown` has the answered lines as the student sees them, but without the blanks."""
        self.working, self.folder, self.write, self.reveal = working, folder, folder.write, reveal
        self.shown = {name: line for line in shown for name in line.names}
        self.causes: dict[Step, list[str]] = {}  # the wrong answers that each gradient depends on

    @np.errstate(all="ignore")
    def mark(self, answers: dict[str, Any]) -> dict[str, Mark]:
        """Go through the backward pass, and carry each mistake on.

        A general line of a handout is marked in each of its rounds, and gets its worst mark.
        """
        self.points = [points.Point(self.working, self.working.values, self.write.digits)]
        if any(isinstance(x, str) for x in answers.values()):
            self.points += points.random_points(self.working)
        marks: dict[str, list[Mark]] = {}
        for line in self.working.sheet.backward:
            step, shown = self.working.steps[line.name], self.shown.get(line.name, line)
            earlier = (x for user, _ in self.working.paths[step] for x in self.causes.get(user, []))
            self.causes[step] = list(dict.fromkeys(earlier))
            for point in self.points:
                point.yours[line.symbol] = point.follows(step)
            if answers.get(shown.name) is not None:
                verdict, text = self._mark(answers[shown.name], line, step)
                mark = Mark(verdict, f"  {self.write(symbols_in(shown.left)[0])} {text}")
                marks.setdefault(shown.name, []).append(mark)
        return {name: max(marks[name], key=lambda x: VERDICTS.index(x.verdict)) for name in marks}

    def _mark(self, answer: Any, line: Line, step: Step) -> Mark:
        try:
            numbers, uses_gradients = self._numbers(answer, line)
        except Exception as error:  # whatever an answer holds, it gets a mark
            return Mark("wrong", f"cannot be marked: {evaluating.reason_for(error)}.")
        own, pairs = line.symbol, list(zip(self.points, numbers))
        tries = pairs[1:] or pairs  # a formula is judged only at the random points
        is_right = all(point.agrees(x, point.right[own]) for point, x in tries)
        is_zero = all(point.agrees(x, np.zeros(own.shape)) for point, x in tries)
        follows = not is_zero and all(point.agrees(x, point.yours[own]) for point, x in tries)
        if len(numbers) == 1 and not (is_right or is_zero or follows):  # the sheet is rounded
            follows = self.points[0].fits_on_paper(numbers[0], step, line.right or REST)
        if is_right or follows and not self.causes[step]:
            mark = Mark("right", "is right.")
        elif len(numbers) == 1 and self._is_subgradient(step, numbers[0]):
            mark = Mark("right", "is right: at this kink, it is one valid choice.")
        elif follows and not uses_gradients:
            cause = f"the mistake in {', '.join(self.causes[step])}"
            mark = Mark("inherited", f"is wrong only because of {cause}. This step is right.")
        else:
            mark = Mark("wrong", "\n    ".join(self._feedback(line, step, numbers)))
            self.causes[step].append(self.write.name(line.name))
        for point, x in pairs:  # a right formula passes the earlier mistakes on
            if x.shape == own.shape and not (is_right and uses_gradients):
                point.yours[own] = x
        return mark

    def _numbers(self, answer: Any, line: Line) -> tuple[list[Array], bool]:
        """The answer's value at each point where it has one. And does it use a gradient?"""
        right = [point.right for point in self.points]
        if not isinstance(answer, str):
            return [_as_numbers(answer, right[0][line.symbol])], False
        order = [x.symbol for x in self.working.sheet.backward]
        notes: list[Any] = self.shown[line.name].notes
        slopes = {x[0]: x[2] for x in notes if "of" in getattr(x[0], "options", ())}
        right = [at | {x: evaluate(y, at) for x, y in slopes.items()} for at in right]  # ∂q/∂a
        known = right[0].keys() - order[order.index(line.symbol) :]
        formula = reading.read(answer, line.name, self.shown[line.name].left, known, self.folder)
        if formula.used and (len(right) == 1 or REST in symbols_in(line.right or REST)):
            raise evaluating.BadAnswer("a formula cannot be tested on this line, so give numbers")
        has_mask = any(x.symbol.dtype == bool for x in self.working.sheet.given)
        if has_mask and re.search("[<>≤≥|]|relu|sign|abs|clip|max|min|heaviside", answer):
            right = right[:2]  # the code made the mask from its data, so it holds only near that
        values = formula.values(right, line.symbol, self.working.recording.program.steps)
        uses_gradients = any(x in order for x in formula.used.values())
        return (values, uses_gradients) if formula.used else self._numbers(values[0], line)  # "1/3"

    def _is_subgradient(self, step: Step, given: Array) -> bool:
        """Whether the result has a kink in this value, and the answer lies between the slopes."""
        recording = self.working.recording
        program = program_of([recording.result], {step})

        def f(value: Array) -> Any:
            (out,) = program.run(value if x is step else recording.value(x) for x in program.inputs)
            return np.sum(out * recording.gradients[recording.result])

        is_small = given.shape == step.shape and given.size * len(program.steps) <= 2000
        is_ok = is_small and not any(x.has_effect for x in program.steps)
        return is_ok and gradcheck(f, recording.value(step), grad=lambda _: given).status == "kink"

    def _feedback(self, line: Line, step: Step, numbers: list[Array]) -> Iterator[str]:
        """The rows that say what is wrong with an answer."""
        even = ", even after allowing for the earlier mistake" if self.causes[step] else ""
        yield f"is wrong{even}."
        point, given = self.points[len(numbers) - 1], numbers[-1]
        sizes = [n for x in self.working.names for n in (*x.shape, x.size)]
        hint = self._missing_path(step, point, given)
        hint = hint or slip_in_numbers(given, Target(point.yours[line.symbol], given, 2e-3), sizes)
        if given.shape != step.shape:
            yield f"Likely slip: {hint or f'a gradient has the shape of its value, {step.shape}'}."
        elif hint:  # after its colon, a hint may have a factor that gives the answer away
            yield f"Likely slip: {hint if self.reveal else hint.partition(':')[0]}."
        if self.points[0].agrees(numbers[0], self.points[0].right[line.symbol]):
            yield "It fits the numbers on this sheet only by chance."
        if self.reveal:
            yield f"The rule: {self.shown[line.name].equation(self.write)}"
        if self.reveal and len(numbers) == 1 and line.is_small and given.size <= 12:
            yours, right = (self.write.numbers(x, 6) for x in (given, line.value))
            yield f"Yours is {yours}; the right one is {right}."

    def _missing_path(self, step: Step, point: points.Point, given: Array) -> str | None:
        """Does the answer leave out one use of the value, or all uses but one?"""
        paths, names = self.working.paths[step][:10], self.working.names  # more would be slow
        for gone in [*([x] for x in paths), *(set(paths) - {x} for x in paths)]:
            if gone and given.any() and point.agrees(given, point.follows(step, gone)):
                users = " and ".join(sorted({self.write.name(names[user]) for user, _ in gone}))
                return f"you left out the path from {self.write.name(names[step])} to {users}"
        return None


def _as_numbers(answer: Any, right: Array) -> Array:
    """One number may stand for a gradient whose entries are all equal."""
    row, size, most = answer, 1, 10**5 + 100 * right.size
    while isinstance(row, list | tuple | range) and row:  # a list may repeat one row many times
        size, row = evaluating.limited(size * len(row) + 1, most=most)[0], row[0]
    evaluating.limited(size * np.size(row), most=most)
    given = np.asarray(answer.data if hasattr(answer, "requires_grad") else answer)
    given = (given.astype(str) if given.dtype in (np.float32, complex) else given).astype(float)
    is_uniform = given.size == 1 and right.size and (right == right.flat[0]).all()
    return np.full(right.shape, given.item()) if is_uniform else given
