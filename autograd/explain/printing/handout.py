"""Turn a sheet into a handout: the textbook's forms, and each loop written once."""

import functools
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from autograd.explain.printing.notation import Notation
from autograd.explain.printing.sheet import Line, Sheet
from autograd.explain.recording.lines import SO_THIS_IS, Working
from autograd.explain.recording.loops import SUMS, Turn, name_in_round
from autograd.explain.simplifying import formulas
from autograd.explain.simplifying.formulas import make, substituted, symbol, symbols_in
from autograd.graph import known
from autograd.program.program import Step

OUTSIDE_LOOPS = Turn(None, "", 0)


def textbook_sheet(working: Working) -> Sheet:
    """The sheet with no remarks, and with only the gradients that the weights' gradients need."""
    sheet, given = working.sheet, {line.name for line in working.sheet.given}
    backward, read = list[Line](), set[Step]()
    for line in map(_with_assumptions, reversed(sheet.backward)):
        if line.symbol in read or line.name in given:
            backward.insert(0, line)
            read.update(symbols_in(line.right or line.left))
    is_complete = len(sheet.closed) == len(given & {line.name for line in backward}) <= 2
    closed = list(map(_with_assumptions, sheet.closed)) if is_complete else []
    was = {x.name: symbol(name) for x, name in working.recording.notes.items() if not x.op}
    givens = [replace(line, right=was.get(line.name)) for line in sheet.given]  # h⁽⁰⁾ = x
    return Sheet(givens, list(map(_with_assumptions, sheet.forward)), backward, closed, sheet.cut)


def _with_assumptions(line: Line) -> Line:
    """The textbook's formula takes the place of the one that holds for all data."""
    cases: list[Any] = [note for note in line.notes if SO_THIS_IS in note]
    notes = [("assuming that ", *note[1:-2]) for note in cases]
    return replace(line, right=cases[0][-1] if cases else line.right, notes=notes)


class Folder:
    """Writes rounds as l, l − 1 and so on. Lines or terms that then read the same become one."""

    def __init__(self, turns: dict[str, Turn], deltas: dict[str, str], write: Notation) -> None:
        self.turns, self.deltas, self.write = turns, deltas, write

    def sheet(self, sheet: Sheet) -> Sheet:
        """The sheet folded, and with each note only where it first applies."""
        parts = sheet.given, sheet.forward, sheet.backward, sheet.closed
        given, forward, backward, closed = map(self._lines, parts)
        boxes = {name: line.name for line in given + forward for name in line.names}
        if self.turns:  # first the recurrence, then the weights
            backward.sort(key=lambda line: any(line.name in x.names for x in given))
        said: dict[tuple[str, ...], Any] = {}
        for line in given + forward + backward + closed:
            notes = {tuple(map(self.write, note)): note for note in line.notes}
            line.notes = [note for words, note in notes.items() if words not in said]
            line.sources = list(dict.fromkeys(boxes[name] for name in line.sources))
            line.value = np.empty(0) if self.turns else line.value  # a general line has no numbers
            said |= notes
        return Sheet(given, forward, backward, closed, sheet.cut)

    def turn(self, name: str | None) -> Turn:
        """Where the value of this name is in its loop."""
        return self.turns.get(str(name), OUTSIDE_LOOPS)

    def _lines(self, lines: list[Line]) -> list[Line]:
        alike: dict[Any, dict[str, list[Line]]] = defaultdict(lambda: defaultdict(list))
        for line in lines:
            turn = self.turn(line.name)
            family = turn.family if turn.round else line.symbol
            alike[family][self.line(line, turn).equation(self.write)].append(line)
        return [self._merged(members) for ways in alike.values() for members in ways.values()]

    def _merged(self, members: list[Line]) -> Line:
        general = [self.line(line, self.turn(line.name)) for line in members]
        notes = [note for line in general for note in line.notes]
        stem, letter, _ = turn = self.turn(members[0].name)
        if stem in self.deltas and formulas.is_gradient(members[0].symbol):
            meaning = symbol(name_in_round(stem, letter, letter), is_gradient=True)
            notes.insert(0, (self.general(members[0].symbol, turn), " is ", meaning))
        if len(members) == 1:
            return replace(self.line(members[0]), notes=notes)
        rounds: list[Any] = [self.turn(line.name).round for line in members]
        if len(rounds) > 2 and set(np.diff(rounds)) in ({1}, {-1}):
            rounds[1:-1] = ["…"]
        sources = [name for line in members for name in line.sources]
        where = f"{letter} = {', '.join(map(str, rounds))}"
        return replace(general[0], sources=sources, notes=notes, members=members, rounds=where)

    def line(self, line: Line, now: Turn = OUTSIDE_LOOPS) -> Line:
        """The line with its sums folded, and with the round `now` written as a letter."""
        right = self.general(self._with_sums(line.right, self.turn(line.name).letter), now)
        notes = [tuple(self.general(x, now) for x in note) for note in line.notes]
        return replace(line, left=self.general(line.left, now), right=right, notes=notes)

    def general(self, formula: Any, now: Turn) -> Any:
        """The formula with δ for the gradient of z, and the round `now` as a letter."""
        renamed = {}
        for x in symbols_in(formula) if isinstance(formula, Step) else ():
            stem, letter, number = self.turn(x.name)
            index, is_now = str(number), stem and letter == now.letter
            if is_now:
                index = f"{letter}{number - now.round:+}".removesuffix("+0").replace("-", "−")
            if formulas.is_gradient(x) and stem in self.deltas:
                name = name_in_round(self.deltas[stem], letter, index)
                renamed[x] = symbol(name, x.example, is_delta=True)
            elif is_now:
                renamed[x] = replace(x, name=name_in_round(stem, letter, index))
        return substituted(formula, renamed) if renamed else formula

    def _with_sums(self, step: Any, letter: str) -> Any:
        """Fold the sums over each loop but the line's own, which has this letter."""
        if not isinstance(step, Step) or not step.op:
            return step
        if step.op not in SUMS:
            return replace(step, args=tuple(self._with_sums(x, letter) for x in step.args))
        terms = []
        while step.op in SUMS:
            terms.append((step.op, step.args[1]))
            step = step.args[0]
        first = (known.subtract, step.args[0]) if step.op is known.negative else (known.add, step)
        alike = defaultdict(list)
        for op, term in [first, *terms[::-1]]:
            term = self._with_sums(term, letter)
            looped = [x for x in symbols_in(term) if self.turn(x.name).letter not in ("", letter)]
            # A label comes last: it may be the next word of a text.
            turns = [self.turn(x.name) for x in [y for y in looped if y.dtype != int] or looped]
            turn = max(turns, key=lambda x: x.round, default=OUTSIDE_LOOPS)
            alike[op, turn.letter, self.write(self.general(term, turn))].append((term, turn))
        (op, total), *rest = [(key[0], x) for key in alike for x in self._summed(alike[key])]
        total = total if op is known.add else make(known.negative, total)
        return functools.reduce(lambda total, part: make(part[0], total, part[1]), rest, total)

    def _summed(self, terms: list[tuple[Step, Turn]]) -> list[Step]:
        """Terms that read the same as one Σ, if no round between them is missing."""
        rounds, letter = sorted(turn.round for _, turn in terms), terms[0][1].letter
        if set(np.diff(rounds)) != {1}:
            return [term for term, _ in terms]
        last = max(x.round for x in self.turns.values() if x.letter == letter)
        is_whole = rounds[0] == 1 and rounds[-1] == last
        index = letter if is_whole else f"{rounds[0]}≤{letter}≤{rounds[-1]}"
        body = self.general(*terms[0])
        return [make(formulas.over, symbol(index, rounds=rounds), body, reduction=known.sum)]
