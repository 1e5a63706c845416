"""Recognise a sigmoid, a softmax, a normalisation or a convolution that was written by hand.

The spelling does not matter: the steps are replayed on test inputs, and compared with the function.
"""

import itertools
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from autograd.explain.recording.values import Recording
from autograd.explain.simplifying.formulas import formula_of, is_elementwise, kind_of, program_of
from autograd.graph import Operation, Value, known
from autograd.program.program import Program, Step, call, draws, example_of
from autograd.program.rewrites import fingerprint
from autograd.program.tracer import varies
from autograd.tensor import Tensor

MOST_STEPS = 16  # in one hand-written function
MOST_SEARCHED = 1500  # steps, the last ones
FUNCTIONS = {known.sigmoid: "the sigmoid", known.tanh: "tanh", known.softplus: "softplus"}
FUNCTIONS |= {known.softmax: "softmax", known.log_softmax: "log softmax"}
FUNCTIONS |= {known.logsumexp: "log-sum-exp"}
EXPONENTIALS = (known.exp, known.expm1, known.logaddexp, known.tanh, known.cosh)
# Each function that is looked for needs one of these.
TELLTALES = (*EXPONENTIALS, known.max, known.diagonal, known.slogdet)
TOTALS = (known.sum, known.mean, known.var, known.std, known.norm, known.logsumexp, known.softmax)
MOVES = (known.reshape, known.index, known.transpose, known.broadcast_to, known.output)
# A function is made of these, and of operations that work entry by entry.
PARTS = (*FUNCTIONS, *TELLTALES, *TOTALS, *MOVES)
# The steps that may end a convolution or a pooling, and the others that it is made of.
ENDS = (known.assign, known.concatenate, known.transpose, known.add, known.reshape, known.matmul)
INSIDE = (known.index, known.windows, known.constant_pad, known.multiply, known.sum, known.max)
# By the numbers of axes of the image and of the kernel.
CONVOLUTIONS = {(1, 1): "ik,k->i", (2, 2): "ijkl,kl->ij", (2, 3): "ijkl,fkl->fij"}
CONVOLUTIONS |= {(3, 4): "cijkl,fckl->fij", (4, 4): "ncijkl,fckl->nfij"}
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


normalised = Operation("normalised", _normalise, (_normalised_rule, None, None), inline=True)
trace = Operation("tr", np.trace, (lambda g, out, a: g * np.eye(len(a)),), built_in=True)


def _convolution(x: Value, kernel: Value, stride: int, pad: int, *bias: Value) -> Value:
    spec, axes = CONVOLUTIONS[x.ndim, kernel.ndim], (-2, -1)[-x.ndim :]
    if pad:
        x = np.pad(x, [(0, 0)] * (x.ndim - 2) + [(pad, pad)] * len(axes))
    windows = np.lib.stride_tricks.sliding_window_view(x, kernel.shape[-2:], axis=axes)
    kept = [slice(None)] * (x.ndim - 2) + [slice(None, None, stride)] * len(axes)
    out = np.einsum(spec, windows[tuple(kept)] if stride > 1 else windows, kernel)
    return sum((b.reshape(-1, 1, 1) if b.size > 1 else b for b in bias), out)


def _pooling(x: Value, size: int) -> Value:
    return x.reshape(*x.shape[:-2], -1, size, x.shape[-1] // size, size).max(axis=(-3, -1))


def reached_by_gradient(recording: Recording) -> set[Step]:
    """The tracked values that get a gradient. The parts of a normalisation get none."""
    found = {recording.result, *recording.has_unkept_uses}
    for step in reversed(recording.program.steps):
        if step in found:
            found.update(step.operands[:1] if step.op is normalised else step.operands)
    return found & recording.tracked


def _without_repeats(recording: Recording) -> Recording:
    """A value that is computed twice, and has no name, is computed once. A mere copy is skipped."""
    seen: dict[Hashable, Step] = {}

    def share(step: Step, old: Step) -> Step | None:
        if step.op is None or not step.op.built_in or step.name or draws(step.options):
            return None
        is_copy = step.op in (known.cast, known.reshape) and step.shape == step.args[0].shape
        if is_copy or step.op is known.transpose and (np.diff(step.options["axes"]) > 0).all():
            return step.operands[0] if step.dtype.kind == step.args[0].dtype.kind else None
        is_short = step.op in (known.index, known.transpose, known.reshape, known.negative)
        is_short |= step.op in (known.power, known.square) and not step.operands[0].op
        if is_short or step.dtype is None:  # writing it twice is no longer than naming it
            return None
        return seen.setdefault((step.op, fingerprint((step.args, step.options))), step)

    return recording.rewrite(share)


def with_functions_recognised(recording: Recording, data: list[Step]) -> Recording:
    """`data` are the caller's arrays: the graph may hold only the windows of an image."""
    recording = _without_repeats(recording)
    protected = set(recording.has_unkept_uses)
    while True:
        search = _Search(recording, protected, data)
        found = recording.rewrite(search.replace)
        # A named part that is also used elsewhere must keep all of its gradient.
        still_used = search.parts & reached_by_gradient(found)
        if not (named := {search.olds[x] for x in still_used if x.name}):
            break
        protected |= named
    found.notes |= search.notes
    found.gradients = {x: g for x, g in found.gradients.items() if x not in still_used}
    return found


class _Search:
    def __init__(self, recording: Recording, protected: set[Step], data: list[Step]) -> None:
        self.recording, self.protected, self.data = recording, protected, data
        self._sources: dict[Step, set[Step]] = {}  # of a step that may be part of a sliding window
        self.olds: dict[Step, Step] = {}  # for the tracked steps
        self.parts: set[Step] = set()  # of the functions that were recognised
        self.notes: dict[Step, str] = {}
        self._searched = set(recording.program.steps[-MOST_SEARCHED:])

    def replace(self, step: Step, old: Step) -> Step | None:
        if old not in self.recording.tracked:
            return None
        self.olds[step] = old
        if old not in self._searched or not step.op or not step.size:
            return None
        with np.errstate(all="ignore"):
            new = self._sliding_window(step)
            if not new and _is_plain(step) and step.dtype is not None:
                new = self._function(step) or self._normalisation(step)
        self.olds |= dict.fromkeys(program_of([new or step], self.olds).steps, old)
        return new

    def _sliding_window(self, step: Step) -> Step | None:
        sources = {y for x in step.operands if x in self.olds for y in self._sources.get(x, [x])}
        if step.op not in ENDS + INSIDE or len(sources) > 3 or self.olds[step] in self.protected:
            return None
        self._sources[step] = sources
        for x, candidate in _windows(step, sources, self.data) if step.op in ENDS else ():
            program, rng = program_of([step], sources), np.random.default_rng(0)
            test = {y: rng.normal(size=y.shape) for y in sources}
            if self._replaces(program, x, candidate, [test]):
                return candidate
        return None

    def _can_be_part(self, step: Step) -> bool:
        old = self.olds[step]
        stands_alone = step.op in FUNCTIONS and (old.name or len(self.recording.users[old]) > 1)
        return _is_plain(step) and old not in self.protected and not stands_alone

    def _readings(self, outputs: list[Step]) -> Iterator[tuple[Step, Program]]:
        """Each x that the outputs depend on alone, the earliest first, with the steps from x."""
        near = list(outputs)
        for step in near:
            if len(near) < 2 * MOST_STEPS and (step in outputs or self._can_be_part(step)):
                near += [x for x in step.operands if x in self.olds and x not in near]
        border = {x for step in near for x in step.operands if x not in near and varies(x)}
        border |= {x for x in near if x not in outputs and not self._can_be_part(x)}
        is_likely = any(x.op in TELLTALES + TOTALS or x in self.notes for x in near)
        readings = [(x, program_of(outputs, border | {x})) for x in near if is_likely]
        for x, program in sorted(readings, key=lambda reading: -len(reading[1].steps)):
            is_alone = [y for y in program.inputs if y in self.olds] == [x]
            if is_alone and x.dtype is not None and len(program.steps) <= MOST_STEPS:
                yield x, program

    def _function(self, step: Step) -> Step | None:
        for x, program in self._readings([step]):
            is_likely = any(y.op in TELLTALES or y in self.notes for y in program.steps)
            args = [y for part in program.steps if part.op is not known.index for y in part.args]
            numbers = [example_of(y) for y in args if not varies(y) and not np.ndim(example_of(y))]
            if not is_likely or any(abs(number) not in PLAIN_NUMBERS for number in numbers):
                continue
            for function, candidate in _candidates(step, x, program):
                if candidate.op is step.op and len(program.steps) == 1:
                    return None  # it is not written by hand
                tests = self._test_inputs(program, x, (1, -1, 8, -8, 0))
                if self._replaces(program, x, candidate, tests):
                    if words := FUNCTIONS.get(function.op):
                        self.notes[function] = f"the code computes {words} in several steps"
                    return candidate
        return None

    def _replaces(self, program: Program, x: Step, candidate: Step, tests: Iterable[Any]) -> bool:
        """Whether the candidate does what the program does. If so, its steps are noted as parts."""
        (step,), value = program.outputs, self.recording.value
        both = program_of([step, candidate], program.inputs)
        runs = (both.run(t[y] if y in t else value(y) for y in both.inputs) for t in tests)
        agreements = (np.allclose(a, b, rtol=1e-10, atol=1e-12) for a, b in runs)
        if candidate.shape != step.shape or not all(agreements):
            return False
        # At a kink of its parts, or where they overflow, the code has another gradient.
        leaf = Tensor(value(x), requires_grad=True)
        own, other = both.run(leaf if y is x else value(y) for y in both.inputs)
        (own - other).backward(np.cos(np.arange(step.size)).reshape(step.shape))
        is_same = np.allclose(leaf.grad, 0, atol=1e-3)
        self.parts.update(y for y in program.steps if is_same and y is not step)
        return is_same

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
        padded = (1,) * (len(centred.shape) - len(scale.shape)) + scale.shape
        axes = tuple(i for i, n in enumerate(centred.shape) if n != padded[i])
        count = centred.size // scale.size
        is_likely = axes and len(padded) == len(centred.shape) and self._can_be_part(scale)
        for x, program in self._readings([centred, scale]) if is_likely else ():
            is_plain = all(self._can_be_part(y) for y in program.steps if y.op)
            if x.shape != centred.shape or not is_plain:
                continue
            # The small scales show an ε that is added outside the square root.
            tests = self._test_inputs(program, x, (0, 1, -30, 1e-4, 1e-9))
            runs = [(t[x], *program.run(t[y] for y in program.inputs)) for t in tests]
            variances = [s ** (2 if divides else -2) for _, _, s in runs]
            epsilon = np.nan_to_num(variances[0])
            for centres, divisor in itertools.product((True, False), (count, count - 1, 1)):
                wanted = [v - centres * v.mean(axes, keepdims=True) for v, _, _ in runs]
                spreads = [np.sum(c * c, axes, keepdims=True) / divisor + epsilon for c in wanted]
                pairs = zip([c for _, c, _ in runs] + variances, wanted + spreads)
                if all(np.allclose(a, b, 0, 1e-11 * np.abs(b).max()) for a, b in pairs):
                    self.parts.update(program.steps)
                    how = {"axes": axes, "divisor": divisor, "centres": centres, "divides": divides}
                    return Step(normalised, (x, centred, scale), centred.example, how)
        return None


def _is_plain(step: Step) -> bool:
    return step.op in PARTS or is_elementwise(step) and kind_of(step) != "other"


def _candidates(step: Step, x: Step, program: Program) -> Iterator[tuple[Step, Step]]:
    """Functions of x, each with the part of it that the step may be."""
    signed = x, call(known.negative, x)
    found = [call(op, y) for op in (known.sigmoid, known.tanh, known.softplus) for y in signed]
    has_total = x.shape and any(y.op in (*TOTALS, known.log_softmax) for y in program.steps)
    for axis in [*range(len(x.shape)), None] if has_total else ():
        found += [call(op, x, axis=axis) for op in (known.softmax, known.log_softmax)]
        found += [call(known.logsumexp, x, axis=axis, keepdims=keeps) for keeps in (False, True)]
    if len(x.shape) == 2 and x.shape[0] == x.shape[1] and not step.shape:
        found += [call(trace, x), call(known.log, call(known.absolute, call(known.det, x)))]
    yield from zip(found, found)
    if step.op is known.divide:  # as in x / (1 + exp(−x)) and exp(s[y]) / Σ exp(s)
        yield found[0], call(known.multiply, x, found[0])
        picks = [y for y in program.steps if y.op is known.index and y.args[0].shape == x.shape]
        for picked, y in itertools.product(picks, [y for y in found if y.op is known.softmax]):
            yield y, Step(known.index, (y, *picked.args[1:]), picked.example, {})


def _windows(step: Step, sources: set[Step], data: list[Step]) -> Iterator[tuple[Step, Step]]:
    """Convolutions and poolings that may give the step, each after one of its tracked inputs."""
    for x, size in itertools.product(sources, (2, 3)):
        if len(x.shape) > 1 and x.shape == (*step.shape[:-2], *(size * n for n in step.shape[-2:])):
            yield x, formula_of(_pooling, x, size)
    for kernel, x in itertools.product(sources, [*sources, *data]):
        bias = sources - {kernel, x}
        fits = all(k < n for k, n in zip(kernel.shape[:-3:-1], x.shape[::-1]))
        if fits and (len(x.shape), len(kernel.shape)) in CONVOLUTIONS and len(bias) < 2:
            image = x if x in sources else call(known.cast, x, dtype=kernel.dtype)
            for stride, pad in itertools.product((1, 2, 3), (0, 1, 2)):
                width = (x.shape[-1] + 2 * pad - kernel.shape[-1]) // stride + 1
                with suppress(ValueError):  # the other axes do not fit
                    if step.shape[-1:] == (width,):
                        yield kernel, formula_of(_convolution, image, kernel, stride, pad, *bias)
