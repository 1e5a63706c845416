"""Put the lines of a derivation together: the givens, the forward pass and the backward pass."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from autograd.explain.printing.sheet import Line, Note, Sheet
from autograd.explain.recording.counts import Counts
from autograd.explain.recording.names import NO_ROLE, choose_lines, choose_names, users_of
from autograd.explain.recording.rules import trace_line
from autograd.explain.recording.values import Recording
from autograd.explain.simplifying import formulas
from autograd.explain.simplifying.algebra import Algebra
from autograd.explain.simplifying.formulas import (
    added,
    length,
    make,
    number,
    substituted,
    symbol,
    symbols_in,
)
from autograd.explain.simplifying.identities import joined
from autograd.explain.simplifying.recognise import normalised, reached_by_gradient
from autograd.ops import known
from autograd.program.program import Step
from autograd.support.arrays import Array

MOST_LINES = 40  # of the forward pass, the last ones
MOST_TERMS = 50  # in one sum of contributions, unless a handout will fold it
# Lengths of formulas, in symbols and operations.
SHORT, LONGEST_EXPANDED, LONGEST_CLOSED = 18, 80, 300
ZERO_RULE = ("here 0 / 0, and 0 times anything, count as 0",)
SO_THIS_IS = ", so this is "


class Working:
    """The sheet for a recording, and what marking and closed forms need to know about it."""

    def __init__(
        self, recording: Recording, counts: Counts, simplify: bool, most: int | None = MOST_LINES
    ) -> None:
        """For a handout, `most` lines is None: it folds its lines and its sums, so none is cut."""
        self.recording, self.counts, self.simplify = recording, counts, simplify
        lines = choose_lines(recording, simplify, cuts_sums=bool(most))
        self.folds = most is None
        inputs = [x for x in recording.program.inputs if "count" not in x.options]
        self.names = choose_names(recording, inputs, ())
        self.names |= choose_names(recording, lines, self.names.values())

        self.steps = {name: step for step, name in self.names.items()}
        self.symbols = {x: symbol(name, x.example) for x, name in self.names.items()}
        self.symbols |= {x: x for x in counts.symbols.values()}
        self.gradient_symbols = {x: formulas.gradient_of(self.symbols[x]) for x in self.names}
        self.values: dict[Step, Array] = {}  # of the symbols
        self.paths: defaultdict[Step, list[tuple[Step, Step]]] = defaultdict(list)  # user, formula
        self._closed: dict[Step, Step] = {}  # for gradient symbols
        self._formulas: dict[Step, Step] = {}  # the same, as their lines show them
        self._made_up: dict[Step, Step] = {}  # what u, u0, u1 and so on stand for
        self._tracked, self._users = reached_by_gradient(recording), users_of(recording)
        self._tidy = Algebra(False, counts)
        self._algebra = Algebra(simplify, counts)
        self.sheet = self._sheet(lines[-(most or 0) :])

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
            self._closed[upstream] = upstream
        backward = []
        for line in reversed(forward):  # a gradient is complete after the value's first use
            complete = [self.steps[x] for x in line.sources if first_users[x] == line.name]
            for x in sorted(complete, key=lambda x: x.op is not None):
                if x in self._tracked:
                    is_whole = shown_steps.issuperset(self._users[x])
                    is_whole = is_whole and x not in recording.has_unkept_uses
                    backward.append(self._backward_line(x, is_whole))

        left_out = len(recording.tracked().intersection(recording.program.steps) - shown_steps)
        left_out += recording.left_out
        cut = (
            f"Cut: this shows the last {recording.operations - left_out:,} of "
            f"{recording.operations:,} operations, and takes the earlier results as given. To see "
            "those, explain an earlier result."
        )
        for line in forward:  # x̂ = u / σ sends a gradient straight to x, but does not read x
            read = {x.name for x in symbols_in(line.right or line.left)}
            line.sources = [name for name in line.sources if name in read]
        closed = self._closed_lines([x for x in given if x.op is None], backward)
        return Sheet(given_lines, forward, backward, closed, cut if left_out else None)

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
        how = self.symbols, self._tracked, recording, self.counts
        formula, sources, paths = trace_line(step, upstream, *how)
        for source, term in paths if step in self._tracked else ():
            self.paths[source].append((step, term))
        line = self._line(own, self._tidy.simplify(formula), recording.value(step))
        self._algebra.define(own, formula)
        is_made_up = not step.name and self.names[step].rstrip("0123456789") == NO_ROLE
        if is_made_up and step.op and step.op.built_in:
            meaning = substituted(formula, self._made_up)
            self._made_up |= {own: meaning} if length(meaning) <= SHORT else {}
        line.sources = [self.names[x] for x in sources if x in self.names]
        line.notes = [(recording.notes[step],)] if step in recording.notes else []
        return line

    def _notes_on_uses(self, step: Step) -> Iterator[Note]:
        for user in self._users[step]:
            if user.op is normalised and user.args[0] is step:
                mean = " and the mean" if user.options["centres"] else ""
                yield "this includes the paths through ", self.symbols[user.args[2]], mean
            is_bias = user.op is known.linear and step in user.args[2:]
            if (formulas.is_elementwise(user) or is_bias) and user.size > step.size > 0:
                copies = user.size // step.size
                is_row = len(user.shape) == 2 and step.shape[-1:] == user.shape[1:]
                where = f"all {copies} rows" if is_row else f"shape {user.shape}"
                yield self.symbols[step], f" is broadcast to {where}, so their gradients are added"

    def _backward_line(self, step: Step, is_whole: bool) -> Line:
        own, paths = self.gradient_symbols[step], self.paths[step]
        terms = [formula for _, formula in (paths if self.folds else paths[-MOST_TERMS:])]
        is_whole = is_whole and len(terms) == len(paths)
        raw = added(terms or [make(known.broadcast_to, number(0), shape=step.shape)])
        notes = list(dict.fromkeys(self._notes_on_uses(step)))
        if self.simplify and (blocks := joined(terms)):
            raw, words = blocks, " was split into blocks, so their gradients are joined"
            notes.insert(0, (self.symbols[step], words))
        elif len(paths) > 1:
            times = "twice" if len(paths) == 2 else f"{len(paths)} times"
            words = f" is used {times}, so its contributions are added"
            notes.insert(0, (self.symbols[step], words))

        self.values |= self.counts.values()
        constants = {x: self._formulas[x] for x in formulas.symbols_in(raw) if self._is_constant(x)}
        formula = local = self.shortest(substituted(raw, constants))
        if is_whole:
            formula = self._shortened(own, local)
            if formula is not local and length(local) <= SHORT:
                notes.append(("before simplifying: ", local))
        value = self.recording.gradients.get(step)
        if value is None:  # the engine has not seen this step
            value = sum(formulas.evaluate(x, self.values) for _, x in paths) + np.zeros(step.shape)
        if is_whole:
            notes += self._special_case(formula)
            if not np.isfinite(formulas.evaluate(formula, self.values)[np.isfinite(value)]).all():
                notes.append(ZERO_RULE)
        line = self._line(own, formula if is_whole else added([formula, formulas.REST]), value)
        line.sources, line.notes = list(dict.fromkeys(self.names[x] for x, _ in paths)), notes
        return line

    def _is_constant(self, gradient: Step) -> bool:
        """Whether it is made only of numbers, such as 1, λ / 2 or 1 / n."""
        if not self.simplify or gradient not in self._formulas:
            return False
        inside = formulas.symbols_in(self._formulas[gradient])
        return not any(x.shape or self.steps.get(str(x.name)) in self._tracked for x in inside)

    def shortest(self, formula: Step, algebra: Algebra | None = None) -> Step:
        """Simplified, with its brackets multiplied out if that makes it shorter."""
        ways = [False, True] if self.simplify and length(formula) <= LONGEST_EXPANDED else [False]
        return min(((algebra or self._algebra).simplify(formula, x) for x in ways), key=length)

    def _shortened(self, own: Step, local: Step) -> Step:
        """Put in the formulas of the later gradients. Keep the result if that made it shorter."""
        candidates = [local]
        later = [x for x in formulas.symbols_in(local) if formulas.is_gradient(x)]
        one_back = substituted(local, self._formulas)
        if self.simplify and later and length(one_back) <= LONGEST_EXPANDED:
            candidates.append(self.shortest(one_back))
        if all(x in self._closed for x in later):
            closed = substituted(min(candidates, key=length), self._closed)
            if length(closed) <= LONGEST_CLOSED:
                self._closed[own] = self.shortest(closed)
                candidates += [self._closed[own]] if self.simplify else []
        # If the lengths are equal, keep the chain rule's form, unless something has cancelled.
        has_cancelled = min(map(length, candidates[1:2] or [one_back])) < length(one_back) - 1
        best = min(candidates[::-1] if has_cancelled else candidates, key=length)
        same = [x for x in later if self._formulas.get(x) is best is not local]
        self._formulas[own] = same[0] if same and length(best) > 2 else best
        return self._formulas[own]

    def closed_form(self, gradient: Step) -> Step | None:
        """With the made-up names written out, if it is still short then."""
        formula = self._closed.get(gradient)
        if formula and self.simplify and self._made_up.keys() & formulas.symbols_in(formula):
            plain = self.shortest(substituted(formula, self._made_up), Algebra(True, self.counts))
            return plain if length(plain) <= SHORT else formula
        return formula

    def _closed_lines(self, leaves: Collection[Step], backward: list[Line]) -> list[Line]:
        wanted = {self.gradient_symbols[x] for x in leaves} if self.simplify else set()
        pairs = [(x, self.closed_form(x.symbol)) for x in backward if x.symbol in wanted]
        short = [(line, x) for line, x in pairs if x and length(x) <= SHORT]
        if all(line.right is x for line, x in short):
            return []
        return [replace(x, right=y, sources=[], notes=[*self._special_case(y)]) for x, y in short]

    def _special_case(self, formula: Step) -> Iterator[Note]:
        """A formula holds for all data. A textbook assumes no ties, and targets that sum to 1."""
        known_here: dict[Step, Step] = {}
        reasons: dict[Note, None] = {}
        may_shorten = self.simplify and length(formula) > 4
        for x in formulas.program_of([formula]).steps if may_shorten else ():
            data = self.steps.get(str(x.args[0].name)) if x.op is known.sum else None
            is_targets = data and data not in self._tracked and data.size > x.size
            if is_targets and np.allclose(formulas.evaluate(x, self.values), 1, rtol=1e-7):
                reasons["the probabilities in ", x.args[0], " add up to 1"] = None
            elif x.op is known.equal and not formulas.evaluate(x, self.values).any():
                reasons["there are no ties",] = None
            else:
                continue
            known_here[x] = make(known.broadcast_to, number(x.op is known.sum), shape=x.shape)
        if known_here:
            because = [part for reason in reasons for part in (" and ", *reason)][1:]
            yield "here ", *because, SO_THIS_IS, self.shortest(substituted(formula, known_here))
