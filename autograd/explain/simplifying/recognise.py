"""Recognise a sigmoid, a softmax or a normalisation that was written by hand.

The spelling does not matter: the steps are replayed on test inputs, and compared with the function.
"""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from autograd.explain.recording.values import Recording
from autograd.explain.simplifying.formulas import evaluate, make, program_of
from autograd.graph import Value
from autograd.ops import known
from autograd.ops.declare import primitive
from autograd.program.program import Program, Step, call, draws, example_of
from autograd.program.rewrites import fingerprint
from autograd.program.tracer import varies
from autograd.support.arrays import Array
from autograd.tensor import Tensor

MOST_STEPS = 16  # in one hand-written function
MOST_SEARCHED = 1500  # steps, the last ones
FUNCTIONS = {
    known.sigmoid: "the sigmoid",
    known.tanh: "tanh",
    known.softplus: "softplus",
    known.softmax: "softmax",
    known.log_softmax: "log softmax",
    known.logsumexp: "log-sum-exp",
}
EXPONENTIALS = (known.exp, known.expm1, known.logaddexp, known.tanh, known.cosh, known.max)
TOTALS = (known.sum, known.mean, known.var, known.std, known.norm, known.logsumexp, known.softmax)
PARTS = {
    *(*FUNCTIONS, *EXPONENTIALS, *TOTALS),
    *(known.add, known.subtract, known.negative, known.multiply, known.divide, known.reciprocal),
    *(known.power, known.square, known.sqrt, known.log, known.log1p, known.sinh),
    *(known.absolute, known.maximum, known.minimum, known.relu, known.where),
    *(known.reshape, known.index, known.transpose, known.broadcast_to),
}
# Any other number, such as 1e-12 or a limit of 500, makes a slightly different function.
PLAIN_NUMBERS = (0, 0.5, 1, 2)
SIGN_TESTS = (np.greater_equal, np.greater, np.less, np.less_equal)


def _normalised_rule(g: Value, out: Value, x: Value, _: Value, scale: Value, **how: Any) -> Value:
    along = {"axis": how["axes"], "keepdims": True}
    is_mean = how["divisor"] * scale.size == x.size
    share = np.mean(g * out, **along) if is_mean else np.sum(g * out, **along) / how["divisor"]
    total = (g - np.mean(g, **along) if how["centres"] else g) - out * share
    return total / scale if how["divides"] else total * scale


# The centred value and the scale both come from x, and the rule for x includes those two paths.
def _normalise(x: Value, centred: Value, scale: Value, divides: bool, **how: Any) -> Value:
    return centred / scale if divides else centred * scale


normalised = primitive("normalised", _normalise, _normalised_rule, None, None, inline=True)


trace = primitive("tr", np.trace, lambda g, out, a: g * np.eye(len(a), dtype=a.dtype))


def reached_by_gradient(recording: Recording) -> set[Step]:
    found = {recording.result, *recording.has_unkept_uses}
    for step in reversed(recording.program.steps):
        if step in found:
            found.update(step.operands[:1] if step.op is normalised else step.operands)
    return found & recording.tracked()


def without_repeats(recording: Recording) -> Recording:
    """A value that is computed twice, and has no name, is computed once."""
    seen: dict[Hashable, Step] = {}

    def share(step: Step, old: Step) -> Step | None:
        if step.op is None or not step.op.built_in or step.name or draws(step.options):
            return None
        is_short = step.op in (known.index, known.transpose, known.reshape, known.negative)
        is_short |= step.op in (known.power, known.square) and not step.operands[0].op
        if is_short or step.dtype is None:  # writing it twice is no longer than naming it
            return None
        return seen.setdefault((step.op, fingerprint((step.args, step.options))), step)

    return recording.rewrite(share)


def with_functions_recognised(recording: Recording) -> Recording:
    protected = set(recording.has_unkept_uses)
    while True:
        search = _Search(recording, protected)
        found = recording.rewrite(search.replace)
        # A named part that is also used elsewhere must keep all of its gradient.
        still_used = search.parts & reached_by_gradient(found)
        if not (named := {search.olds[x] for x in still_used if x.name}):
            break
        protected |= named
    found.notes |= search.notes
    for step in still_used:
        found.gradients.pop(step, None)
    return found


class _Search:
    def __init__(self, recording: Recording, protected: set[Step]) -> None:
        self.recording, self.protected = recording, protected
        self.olds: dict[Step, Step] = {}  # for the tracked steps
        self.parts: set[Step] = set()  # of the functions that were recognised
        self.notes: dict[Step, str] = {}
        self._tracked, self._uses = recording.tracked(), recording.program.uses()
        self._searched = set(recording.program.steps[-MOST_SEARCHED:])

    def replace(self, step: Step, old: Step) -> Step | None:
        if old not in self._tracked:
            return None
        self.olds[step] = old
        if old not in self._searched or step.op not in (*PARTS, known.output) or not step.size:
            return None
        with np.errstate(all="ignore"):
            finders = self._trace, self._log_det, self._function, self._normalisation
            new = next(filter(None, (find(step) for find in finders)), None)
        if new is not None:
            for part in program_of([new], self.olds).steps:
                self.olds[part] = old
        return new

    def _trace(self, step: Step) -> Step | None:
        diagonal = step.args[0]
        if step.op is not known.sum or diagonal.op is not known.diagonal or step.shape:
            return None
        is_whole = diagonal.args[0].shape == diagonal.shape * 2 and not diagonal.name
        if not is_whole or self._uses[self.olds[diagonal]] > 1:
            return None
        return call(trace, diagonal.args[0])

    def _log_det(self, step: Step) -> Step | None:
        pair = step.args[0]
        if step.op is not known.output or pair.op is not known.slogdet or step.shape:
            return None
        found = call(known.log, call(known.absolute, call(known.det, pair.args[0])))
        is_same = np.isclose(self.recording.value(found), self.recording.value(step))
        return found if is_same else None  # the sign is not, nor a determinant that overflows

    def _can_be_part(self, step: Step) -> bool:
        old = self.olds[step]
        stands_alone = step.op in FUNCTIONS and (old.name or self._uses[old] > 1)
        return step.op in PARTS and old not in self.protected and not stands_alone

    def _readings(self, outputs: list[Step]) -> Iterator[tuple[Step, Program]]:
        """Each x that the outputs depend on alone, the earliest first, with the steps from x."""
        near = list(outputs)
        for step in near:
            if len(near) < 2 * MOST_STEPS and (step in outputs or self._can_be_part(step)):
                near += [x for x in step.operands if x in self.olds and x not in near]
        border = {x for step in near for x in step.operands if x not in near}
        border |= {x for x in near if x not in outputs and not self._can_be_part(x)}
        border -= {x for x in border if x.is_constant}
        readings = [(x, program_of(outputs, border | {x})) for x in near]
        for x, program in sorted(readings, key=lambda reading: -len(reading[1].steps)):
            is_alone = [y for y in program.inputs if y in self.olds] == [x]
            if is_alone and len(program.steps) <= MOST_STEPS:
                yield x, program

    def _function(self, step: Step) -> Step | None:
        for x, program in self._readings([step]):
            if not any(y.op in EXPONENTIALS or y in self.notes for y in program.steps):
                continue
            args = [y for part in program.steps if part.op is not known.index for y in part.args]
            numbers = [example_of(y) for y in args if not varies(y) and not np.ndim(example_of(y))]
            if any(abs(number) not in PLAIN_NUMBERS for number in numbers):
                continue
            for function, candidate in _candidates(step, x, program):
                if candidate.shape != step.shape:
                    continue
                if candidate.op is step.op and len(program.steps) == 1:
                    return None  # it is not written by hand
                if self._agree(program, x, candidate):
                    self.parts.update(y for y in program.steps if y is not step)
                    words = FUNCTIONS[function.op]
                    self.notes[function] = f"the code computes {words} in several steps"
                    return candidate
        return None

    def _agree(self, program: Program, x: Step, candidate: Step) -> bool:
        for values in self._test_inputs(program, x, (1, -1, 8, -8, 0)):
            found = program.run(values[y] for y in program.inputs)[0]
            if not np.allclose(found, evaluate(candidate, values), rtol=1e-10, atol=1e-12):
                return False
        # At a kink of its parts, or where they overflow, the code has another gradient.
        values = {y: self.recording.value(y) for y in program.inputs}
        weights = np.cos(np.arange(candidate.size)).reshape(candidate.shape)
        gradients: list[Any] = []
        for version in (program, program_of([candidate], program.inputs)):
            leaf = Tensor(values[x], requires_grad=True)
            out = version.run((values | {x: leaf})[y] for y in version.inputs)[0]
            (out * weights).sum().backward()
            gradients.append(leaf.grad)
        return np.allclose(gradients[0], gradients[1], rtol=1e-3, atol=1e-3)

    def _test_inputs(self, program: Program, x: Step, scales: Any) -> Iterator[dict[Step, Any]]:
        """Values for x, with ties among them, and any values for what else the steps use."""
        rng, value = np.random.default_rng(0), self.recording.value
        others = {y: rng.uniform(0.5, 2, y.shape) for y in program.inputs if y.dtype.kind == "f"}
        for i, scale in enumerate(scales):
            shifted = rng.uniform(-1, 3, x.shape) if x.size > 1 else rng.uniform(1, 3, x.shape)
            values = others | {x: scale * (np.round(shifted) if i == 2 else shifted)}
            for y in (y for y in program.inputs if y not in values):
                if y.dtype.kind != "b":  # class numbers
                    values[y] = rng.permuted(np.ravel(value(y))).reshape(y.shape)
                    continue
                tests = [f for f in SIGN_TESTS if np.array_equal(value(y), f(value(x), 0))]
                by_chance = (rng.random(y.shape) < 0.9) ^ (i % 2 > 0)
                values[y] = tests[0](values[x], 0) if tests else by_chance
            yield values

    def _normalisation(self, step: Step) -> Step | None:
        divides = step.op is known.divide
        if not (divides or step.op is known.multiply) or not all(x in self.olds for x in step.args):
            return None
        for top, scale in [step.args] if divides else [step.args, step.args[::-1]]:
            if top.shape != step.shape or scale.size == top.size:
                continue
            if found := self._normalised(top, scale, divides):
                return found
            is_weighted = top.op is known.multiply and not top.name  # as in γ (x − μ) / σ
            for weight, centred in [top.args, top.args[::-1]] if is_weighted else []:
                if centred in self.olds and (found := self._normalised(centred, scale, divides)):
                    self.parts.add(top)
                    return call(known.multiply, weight, found)
        return None

    def _normalised(self, centred: Step, scale: Step, divides: bool) -> Step | None:
        rank = len(centred.shape)
        padded = ((1,) * rank + scale.shape)[-rank:]
        axes = tuple(i for i in range(rank) if padded[i] != centred.shape[i])
        count = centred.size // scale.size
        if not axes or len(scale.shape) > rank or not self._can_be_part(scale):
            return None
        for x, program in self._readings([centred, scale]):
            if x.shape != centred.shape or not any(y.op in TOTALS for y in program.steps):
                continue
            if not all(self._can_be_part(y) for y in program.steps if y.op):
                continue
            # The small scales show an ε that is added outside the square root.
            tests = self._test_inputs(program, x, (0, 1, -30, 1e-4, 1e-9))
            runs = [(t[x], *program.run(t[y] for y in program.inputs)) for t in tests]
            variances = [s ** (2 if divides else -2) for _, _, s in runs]
            epsilon = np.nan_to_num(variances[0])
            for centres in (True, False):
                wanted = [v - centres * v.mean(axes, keepdims=True) for v, _, _ in runs]
                if not _all_close([c for _, c, _ in runs], wanted):
                    continue
                for divisor in (count, count - 1, 1):
                    squares = [np.sum(c * c, axes, keepdims=True) for c in wanted]
                    if _all_close(variances, [s / divisor + epsilon for s in squares]):
                        self.parts.update(program.steps)
                        how: Any = {"axes": axes, "divisor": divisor, "centres": centres}
                        new = make(normalised, x, centred, scale, divides=divides, **how)
                        return replace(new, example=centred.example)
        return None


def _all_close(found: list[Array], wanted: list[Array]) -> bool:
    return all(np.allclose(a, b, 0, 1e-11 * np.abs(b).max()) for a, b in zip(found, wanted))


def _candidates(step: Step, x: Step, program: Program) -> Iterator[tuple[Step, Step]]:
    """Functions of x, each with the part of it that the step may be."""
    found: list[Step] = []
    for op in (known.sigmoid, known.tanh, known.softplus):
        found += [call(op, x), call(op, call(known.negative, x))]
    has_total = x.shape and any(y.op in (*TOTALS, known.log_softmax) for y in program.steps)
    for axis in [*range(len(x.shape)), None] if has_total else ():
        found += [call(op, x, axis=axis) for op in (known.softmax, known.log_softmax)]
        found += [call(known.logsumexp, x, axis=axis, keepdims=keeps) for keeps in (False, True)]
    yield from zip(found, found)
    if step.op is known.divide:  # as in x / (1 + exp(−x))
        yield found[0], call(known.multiply, x, found[0])
    for picked in program.steps:  # as in exp(s[y]) / Σ exp(s)
        if step.op is known.divide and picked.op is known.index and picked.args[0].shape == x.shape:
            for y in (y for y in found if y.op is known.softmax):
                yield y, Step(known.index, (y, *picked.args[1:]), picked.example, {})
