"""Put the lines of a derivation together: the givens, the forward pass and the backward pass."""

import functools
import math
from collections import defaultdict
from collections.abc import Collection, Iterator

import numpy as np

from autograd.explain.algebra import Algebra
from autograd.explain.formulas import (
    REST,
    evaluate,
    gradient_of,
    is_gradient,
    length,
    make,
    number,
    program_of,
    substituted,
    symbol,
    symbols_in,
)
from autograd.explain.names import Counts, choose_lines, choose_names, users_of
from autograd.explain.recognise import normalised, reached_by_gradient
from autograd.explain.recording import Recording
from autograd.explain.rules import Broadcast, trace_line
from autograd.explain.sheet import Line, Note, Sheet
from autograd.ops import known
from autograd.program.program import Step
from autograd.support.arrays import Array

MOST_LINES = 40  # of the forward pass, the last ones
MOST_TERMS = 50  # in one sum of contributions
# Lengths of formulas, in symbols and operations.
SHORT, LONGEST_EXPANDED, LONGEST_CLOSED = 16, 80, 300


class Working:
    """The sheet for a recording, and what marking and closed forms need to know about it."""

    def __init__(
        self, recording: Recording, counts: Counts, simplify: bool, most_lines: int = MOST_LINES
    ) -> None:
        self.recording, self.counts, self.simplify = recording, counts, simplify
        lines = choose_lines(recording, simplify)
        inputs = [x for x in recording.program.inputs if "count" not in x.options]
        self.names = choose_names(recording, inputs, ())
        self.names |= choose_names(recording, lines, self.names.values())

        self.steps = {name: step for step, name in self.names.items()}
        self.symbols = {x: symbol(name, x.example) for x, name in self.names.items()}
        self.symbols |= {x: x for x in counts.symbols.values()}
        self.gradient_symbols = {x: gradient_of(self.symbols[x]) for x in self.names}
        self.values: dict[Step, Array] = {}  # of the symbols
        self.paths: defaultdict[Step, list[tuple[Step, Step]]] = defaultdict(list)  # user, formula
        self.closed: dict[Step, Step] = {}  # for gradient symbols
        self._formulas: dict[Step, Step] = {}  # the same, as their lines show them
        self.used_counts: dict[int, Step] = {}
        self._notes: defaultdict[Step, list[Note]] = defaultdict(list)
        self._tracked = reached_by_gradient(recording)
        self._tidy = Algebra(False, counts)
        self._algebra = Algebra(simplify, counts)
        self.sheet = self._sheet(lines[-most_lines:])

    def _sheet(self, shown: list[Step]) -> Sheet:
        recording, result = self.recording, self.recording.result
        forward = [self._forward_line(step) for step in shown]
        first_users = {name: line.name for line in reversed(forward) for name in line.sources}
        sources = dict.fromkeys(self.steps[name] for line in forward for name in line.sources)
        shown_steps = {y for x in shown for y in self._inside(x)}
        given = [x for x in sources if x not in shown_steps] if shown else [result]
        given_lines = [self._line(self.symbols[x], None, recording.value(x)) for x in given]
        if not recording.is_loss:
            upstream = self.gradient_symbols[result]
            given_lines.append(self._line(upstream, None, recording.gradients[result]))
            self.closed[upstream] = upstream
        users = users_of(recording)
        backward = []
        for line in reversed(forward):  # a gradient is complete after the value's first use
            complete = [self.steps[x] for x in line.sources if first_users[x] == line.name]
            for x in sorted(complete, key=lambda x: x.op is not None):
                if x in self._tracked:
                    is_whole = (
                        shown_steps.issuperset(users[x]) and x not in recording.has_unkept_uses
                    )
                    backward.append(self._backward_line(x, is_whole))

        left_out = len(recording.tracked().intersection(recording.program.steps) - shown_steps)
        left_out += recording.left_out
        cut = (
            f"Cut: this shows the last {recording.operations - left_out:,} of "
            f"{recording.operations:,} operations, and takes the earlier results as given. To see "
            "those, explain an earlier result."
        )
        closed = self._closed_lines([x for x in given if x.op is None], backward)
        sheet = Sheet(given_lines, forward, backward, closed, cut if left_out else None)
        self._explain_counts([*forward, *backward, *closed])
        return sheet

    def _inside(self, line: Step) -> list[Step]:
        found = [line]
        for step in found:
            found += [x for x in step.operands if x not in self.symbols]
        return found

    def _line(self, left: Step, right: Step | None, value: Array) -> Line:
        self.values[left] = value
        return Line(left, left, right, np.asarray(value))

    def _forward_line(self, step: Step) -> Line:
        recording, own = self.recording, self.symbols[step]
        upstream = self.gradient_symbols[step]
        if step is recording.result and recording.is_loss:
            upstream = make(known.broadcast_to, number(1), shape=step.shape)
        traced = trace_line(step, upstream, self.symbols, self._tracked, recording, self.counts)
        for source, formula in traced.paths if step in self._tracked else ():
            self.paths[source].append((step, formula))
        for broadcast in traced.broadcasts:
            self._notes[broadcast.source].append(self._broadcast_note(step, broadcast))
        if step.op is normalised and step.args[0] in self.names:
            scale = self.symbols[step.args[2]]
            how = " and the mean" * step.options["centres"]
            self._notes[step.args[0]].append(("this includes the paths through ", scale, how))

        line = self._line(own, self._tidy.simplify(traced.formula), recording.value(step))
        self._algebra.define(own, traced.formula)
        line.sources = [self.names[x] for x in traced.sources if x in self.names]
        line.notes = [(recording.notes[step],)] if step in recording.notes else []
        return line

    def _broadcast_note(self, user: Step, broadcast: Broadcast) -> Note:
        source, is_itself, shape, wider = broadcast
        copies = math.prod(wider) // math.prod(shape)
        if not is_itself:
            return self.symbols[user], f" uses a value {copies} times, so there is a sum"
        if len(wider) == 2 and shape in (wider[1:], (1, wider[1])):
            rows = "rows of the batch" if user.op is known.linear else "rows"
            words = f"all {copies} {rows}, so its gradient is their sum"
        else:
            words = f"shape {wider}, so its gradient is the sum over the {copies} copies"
        return self.symbols[source], f" is broadcast to {words}"

    def _backward_line(self, step: Step, is_whole: bool) -> Line:
        own, paths = self.gradient_symbols[step], self.paths[step]
        is_whole = is_whole and len(paths) <= MOST_TERMS
        terms = [formula for _, formula in paths[-MOST_TERMS:]]
        raw = added(terms or [make(known.broadcast_to, number(0), shape=step.shape)])
        notes = list(dict.fromkeys(self._notes[step]))
        if len(paths) > 1:
            times = "twice" if len(paths) == 2 else f"{len(paths)} times"
            notes.insert(
                0, (self.symbols[step], f" is used {times}, so its contributions are added")
            )

        self.values |= {x: np.asarray(float(n)) for n, x in self.counts.symbols.items()}
        constants = {x: self._formulas[x] for x in symbols_in(raw) if self._is_constant(x)}
        formula = local = self.shortest(substituted(raw, constants))
        if is_whole:
            formula = self._shortened(own, local)
            if formula is not local and length(local) <= SHORT:
                notes.append(("the chain rule gives ", local, ", which simplifies to this"))
        value = self.recording.gradients.get(step)
        if value is None:  # the engine has not seen this step
            value = sum(evaluate(x, self.values) for _, x in paths) + np.zeros(step.shape)
        notes += self._notes_on_the_data(formula, value) if is_whole else ()
        line = self._line(own, formula if is_whole else make(known.add, formula, REST), value)
        line.sources, line.notes = list(dict.fromkeys(self.names[x] for x, _ in paths)), notes
        return line

    def _is_constant(self, gradient: Step) -> bool:
        """Whether it is made only of numbers, such as 1, λ / 2 or 1 / n."""
        if not self.simplify or gradient not in self._formulas:
            return False
        inside = symbols_in(self._formulas[gradient])
        return not any(x.shape or self.steps.get(str(x.name)) in self._tracked for x in inside)

    def shortest(self, formula: Step) -> Step:
        """Simplified, with its brackets multiplied out if that makes it shorter."""
        ways = [False, True] if self.simplify and length(formula) <= LONGEST_EXPANDED else [False]
        return min((self._algebra.simplify(formula, expands) for expands in ways), key=length)

    def _shortened(self, own: Step, local: Step) -> Step:
        """Put in the formulas of the later gradients. Keep the result if that made it shorter."""
        candidates, later = [local], [x for x in symbols_in(local) if is_gradient(x)]
        if self.simplify and any(x in self._formulas for x in later):
            one_back = substituted(local, self._formulas)
            if length(one_back) <= LONGEST_EXPANDED:
                candidates.append(self.shortest(one_back))
        if all(x in self.closed for x in later):
            closed = substituted(min(candidates, key=length), self.closed)
            if length(closed) <= LONGEST_CLOSED:
                self.closed[own] = self.shortest(closed)
                candidates += [self.closed[own]] * self.simplify
        # If the lengths are equal, keep the chain rule's form, unless it has a gradient twice.
        uses = program_of([local]).uses()
        has_repeats = any(uses[x] > 1 and self._formulas.get(x, x).op for x in later)
        best = min(candidates[::-1] if has_repeats else candidates, key=length)
        same = [x for x in later if self._formulas.get(x) is best is not local]
        self._formulas[own] = same[0] if same and length(best) > 2 else best
        return self._formulas[own]

    def _closed_lines(self, leaves: Collection[Step], backward: list[Line]) -> list[Line]:
        wanted = {self.gradient_symbols[x] for x in leaves} & self.closed.keys()
        lines = [
            x for x in backward if x.symbol in wanted and length(self.closed[x.symbol]) <= SHORT
        ]
        if not self.simplify or all(line.right is self.closed[line.symbol] for line in lines):
            return []
        return [Line(x.symbol, x.symbol, self.closed[x.symbol], x.value) for x in lines]

    def _explain_counts(self, lines: list[Line]) -> None:
        """Say what n is, where it first appears."""
        for line in lines:
            notes = [x for note in line.notes for x in note if isinstance(x, Step)]
            for x in program_of([line.right or line.left, *notes]).inputs:
                if (n := x.options.get("count")) and n not in self.used_counts:
                    self.used_counts[n] = x
                    self.counts.give_name(x, self.steps)
                    what = "examples" if n in self.counts.examples else "terms"
                    where = " in the mean" * (x in self.counts.in_means)
                    line.notes.insert(0, (x, f" is {n}, the number of {what}{where}"))

    def _notes_on_the_data(self, formula: Step, value: Array) -> Iterator[Note]:
        """A formula holds for all data. Say what is special about this data."""
        if not np.isfinite(evaluate(formula, self.values)[np.isfinite(value)]).all():
            yield ("here 0 / 0, and 0 times anything, count as 0",)
        for x in program_of([formula]).steps:
            given = self.steps.get(str(x.args[0].name)) if x.op is known.sum else None
            is_targets = given and given not in self._tracked and x.size > 1 < given.size / x.size
            if is_targets and np.allclose(evaluate(x, self.values), 1):
                yield x, " is 1 for this data, as it is for any probabilities"


def added(formulas: list[Step]) -> Step:
    return functools.reduce(lambda a, b: make(known.add, a, b), formulas)
