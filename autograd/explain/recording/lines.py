"""Put the lines of a derivation together: the givens, the forward pass and the backward pass."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from autograd.explain.printing.sheet import Line, Note, Sheet
from autograd.explain.recording.counts import Counts
from autograd.explain.recording.names import NO_ROLE, choose_lines, choose_names
from autograd.explain.recording.rules import trace_line
from autograd.explain.recording.values import Recording
from autograd.explain.simplifying import formulas
from autograd.explain.simplifying.algebra import Algebra
from autograd.explain.simplifying.formulas import added, evaluate, length, make, number, substituted
from autograd.explain.simplifying.identities import joined
from autograd.explain.simplifying.recognise import normalised, reached_by_gradient
from autograd.graph import Array, known
from autograd.program.program import Step

MOST_LINES = 40  # of the forward pass, the last ones
MOST_TERMS = 50  # in one sum of contributions, unless a handout will fold it
# Lengths of formulas, in symbols and operations.
SHORT, LONGEST_EXPANDED, LONGEST_CLOSED = 18, 80, 300
CUT = "Cut: the last {:,} of {:,} operations are shown. For the rest, explain an earlier result."
SO_THIS_IS = ", so this is "


class Working:
    """The sheet for a recording, and what marking and closed forms need to know about it."""

    def __init__(
        self, recording: Recording, counts: Counts, simplify: bool, most: int | None = MOST_LINES
    ) -> None:
        """For a handout, `most` lines is None: it folds its lines and its sums, so none is cut."""
        self.recording, self.counts, self.simplify = recording, counts, simplify
        self.folds = most is None
        lines = choose_lines(recording, simplify, self.folds)
        inputs = [x for x in recording.program.inputs if "count" not in x.options]
        self.names = choose_names(recording, inputs, ())
        self.names |= choose_names(recording, lines, self.names.values())

        self.steps = {name: step for step, name in self.names.items()}
        self.symbols = {x: formulas.symbol(name, x.example) for x, name in self.names.items()}
        facts = {"is_gradient": True}
        self.gradient_symbols = {x: replace(y, options=facts) for x, y in self.symbols.items()}
        self.symbols |= {x: x for x in counts.symbols.values()}
        self.values: dict[Step, Array] = {}  # of the symbols
        self.paths: defaultdict[Step, list[tuple[Step, Step]]] = defaultdict(list)  # user, formula
        self._closed: dict[Step, Step] = {}  # for gradient symbols
        self._formulas: dict[Step, Step] = {}  # the same, as their lines show them
        self._made_up: dict[Step, Step] = {}  # what u, u0, u1 and so on stand for
        self._tracked = reached_by_gradient(recording)
        self._tidy, self._algebra = Algebra(False, counts), Algebra(simplify, counts)
        self.sheet = self._sheet(lines[-(most or 0) :])

    def _sheet(self, shown: list[Step]) -> Sheet:
        recording, result = self.recording, self.recording.result
        forward = [self._forward_line(step) for step in shown]
        first_users = {name: line.name for line in reversed(forward) for name in line.sources}
        sources = dict.fromkeys(self.steps[name] for line in forward for name in line.sources)
        on_sheet = set(formulas.program_of(shown, self.symbols.keys() - shown).steps)
        given = [x for x in sources if x not in on_sheet] if shown else [result]
        given_lines = [self._line(self.symbols[x], None, recording.value(x)) for x in given]
        if not recording.is_loss:
            upstream = self.gradient_symbols[result]
            given_lines.append(self._line(upstream, None, recording.gradients[result]))
            self._closed[upstream] = upstream
        backward = []
        for line in reversed(forward):  # a gradient is complete after the value's first use
            complete = [self.steps[x] for x in line.sources if first_users[x] == line.name]
            complete.sort(key=lambda x: x.op is not None)
            backward += [self._backward_line(x, on_sheet) for x in complete if x in self._tracked]

        left_out = recording.left_out + sum(bool(x.op) for x in recording.tracked - on_sheet)
        cut = CUT.format(recording.operations - left_out, recording.operations)
        for line in forward:  # x̂ = u / σ sends a gradient straight to x, but does not read x
            read = {x.name for x in formulas.symbols_in(line.right or line.left)}
            line.sources = [name for name in line.sources if name in read]
        closed = self._closed_lines(backward) if self.simplify else []
        return Sheet(given_lines, forward, backward, closed, cut if left_out else None)

    def _line(self, left: Step, right: Step | None, value: Array) -> Line:
        self.values[left] = value
        return Line(left, left, right, np.asarray(value))

    def _forward_line(self, step: Step) -> Line:
        recording, own, upstream = self.recording, self.symbols[step], self.gradient_symbols[step]
        if step is recording.result and recording.is_loss:
            upstream = make(known.broadcast_to, number(1), shape=step.shape)
        formula, sources, paths = trace_line(step, upstream, self.symbols, recording, self.counts)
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
        for user in self.recording.users[step]:
            if user.op is normalised and user.args[0] is step:
                mean = " and the mean" if user.options["centres"] else ""
                yield "this includes the paths through ", self.symbols[user.args[2]], mean
            is_bias = user.op is known.linear and step in user.args[2:]
            if (formulas.is_elementwise(user) or is_bias) and user.size > step.size > 0:
                is_row = len(user.shape) == 2 and step.shape[-1:] == user.shape[1:]
                where = f"all {user.size // step.size} rows" if is_row else f"shape {user.shape}"
                yield self.symbols[step], f" is broadcast to {where}, so its gradient is a sum"

    def _backward_line(self, step: Step, on_sheet: set[Step]) -> Line:
        own, paths = self.gradient_symbols[step], self.paths[step]
        terms = [formula for _, formula in (paths if self.folds else paths[-MOST_TERMS:])]
        is_whole = len(terms) == len(paths) and on_sheet.issuperset(self.recording.users[step])
        is_whole = is_whole and step not in self.recording.has_unkept_uses
        raw = added(terms or [make(known.broadcast_to, number(0), shape=step.shape)])
        notes = list(dict.fromkeys(self._notes_on_uses(step)))
        times = "twice" if len(paths) == 2 else f"{len(paths)} times"
        words = f" is used {times}, so its contributions are added"
        if self.simplify and (blocks := joined(terms)):
            raw, words = blocks, " was split into blocks, so their gradients are joined"
        if len(paths) > 1:
            notes.insert(0, (self.symbols[step], words))

        self.values |= self.counts.values()
        put_in = {x: self._formulas[x] for x in formulas.symbols_in(raw) if self._is_put_in(x)}
        local = self.shortest(substituted(raw, put_in))
        formula = self._shortened(own, local) if is_whole else added([local, formulas.REST])
        value = self.recording.gradients.get(step)
        if value is None:  # the engine has not seen this step
            value = sum(evaluate(x, self.values) for _, x in paths) + np.zeros(step.shape)
        if is_whole and formula is not local and length(local) <= SHORT:
            notes.append(("before simplifying: ", local))
        notes += self._special_case(formula) if is_whole else []
        line = self._line(own, formula, value)
        line.sources, line.notes = list(dict.fromkeys(self.names[x] for x, _ in paths)), notes
        return line

    def _is_put_in(self, gradient: Step) -> bool:
        """Whether other lines show its formula in place of its name.

        That is so if it is made only of numbers, such as λ / 2 or 1 / n. In a handout, it is also
        so for the gradient of an activation.
        """
        if not self.simplify or gradient not in self._formulas:
            return False
        step, inside = self.steps[str(gradient.name)], formulas.symbols_in(self._formulas[gradient])
        sources = [x for x in self.paths if self.folds and step in dict(self.paths[x])]
        is_activation = formulas.is_elementwise(step) and step.op not in (known.add, known.subtract)
        if is_activation and len(sources) == 1 and sources[0].op:
            return True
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
        return self._formulas.setdefault(own, same[0] if same and length(best) > 2 else best)

    def closed_form(self, gradient: Step) -> Step | None:
        """With the made-up names written out, if it is still short then."""
        formula = self._closed.get(gradient)
        if formula and self.simplify and self._made_up.keys() & formulas.symbols_in(formula):
            plain = self.shortest(substituted(formula, self._made_up), Algebra(True, self.counts))
            return plain if length(plain) <= SHORT else formula
        return formula

    def _closed_lines(self, backward: list[Line]) -> list[Line]:
        pairs = [(x, self.closed_form(x.symbol)) for x in backward if not self.steps[x.name].op]
        short = [(line, x) for line, x in pairs if x and length(x) <= SHORT]
        if all(line.right is x for line, x in short):
            return []
        return [replace(x, right=y, sources=[], notes=[*self._special_case(y)]) for x, y in short]

    def _special_case(self, formula: Step) -> Iterator[Note]:
        """A formula holds for all data. A textbook assumes no ties, and targets that sum to 1."""
        known_here, reasons = dict[Step, Step](), dict[Note, None]()
        may_shorten = self.simplify and length(formula) > 4
        for x in formulas.program_of([formula]).steps if may_shorten else ():
            is_sum = x.op is known.sum  # a sum is 1, and a test for equality fails
            data = self.steps.get(str(x.args[0].name)) if is_sum else None
            is_targets = data and data not in self._tracked and data.size > x.size
            is_count = is_sum and x.args[0].op is known.cast and x.args[0].args[0].op is known.equal
            if is_targets or is_count or x.op is known.equal:
                usual = make(known.broadcast_to, number(is_sum), shape=x.shape)
                # After a relu, zeros tie but get no gradient. A handout leaves them out too.
                part = formula if is_count and self.folds else x
                a, b = (evaluate(y, self.values) for y in (part, substituted(part, {x: usual})))
                if np.allclose(a, b, rtol=1e-7):
                    targets = "the probabilities in ", x.args[0], " add up to 1"
                    reasons[targets if is_targets else ("there are no ties",)] = None
                    known_here[x] = usual
        if known_here:
            because = [part for reason in reasons for part in (" and ", *reason)][1:]
            yield "here ", *because, SO_THIS_IS, self.shortest(substituted(formula, known_here))


def local_sheet(working: Working, digits: int) -> Sheet:
    """The sheet with ∂L/∂x = ∂L/∂q ∂q/∂x, and with each ∂q/∂x in a note."""
    algebra, backward = Algebra(True, working.counts), []
    for line in working.sheet.backward:
        step, terms, notes = working.steps[line.name], [], list[Note]()
        for user in dict.fromkeys(user for user, _ in working.paths[step]):
            term = algebra.simplify(added(y for x, y in working.paths[step] if x is user))
            upstream = working.gradient_symbols[user]
            is_entrywise = formulas.is_elementwise(user) and user.shape == step.shape
            # For other steps, the local derivative would be a matrix.
            if (is_entrywise or not user.shape) and upstream in formulas.symbols_in(term):
                ones = make(known.broadcast_to, number(1), shape=user.shape)
                slope = algebra.simplify(substituted(term, {upstream: ones}))
                local = replace(line.symbol, options={"is_gradient": True, "of": upstream.name})
                value = "" if slope.shape else f" = {evaluate(slope, working.values):.{digits}g}"
                notes.append((local, " = ", slope, value if formulas.symbols_in(slope) else ""))
                term = make(known.multiply, upstream, local)
            terms.append(term)
        is_whole = notes and formulas.REST not in formulas.symbols_in(line.right or line.left)
        backward.append(replace(line, right=added(terms), notes=notes) if is_whole else line)
    return replace(working.sheet, backward=backward)
