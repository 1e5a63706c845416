"""Read a printed formula as docs/explain.md tells a student to, and compute its value.

This parses the text, so it also tests the brackets and the axes that the notation leaves out. Only
what a reader gets from the shapes, such as the width of a one-hot row, comes from the formula.
"""

import copy
import math
import re
from collections import defaultdict
from dataclasses import replace

import numpy as np

from autograd.explain.printing.notation import Notation
from autograd.explain.simplifying.formulas import entry, evaluate, over, symbols_in
from autograd.explain.simplifying.indices import OUTSIDE
from autograd.graph import known

RAISED, PLAIN = "⁰¹²³⁴⁵⁶⁷⁸⁹ˡ⁺⁻", "0123456789l+−"
NAME = r"[^\W\d⁰¹²³⁴⁵⁶⁷⁸⁹ᵀ](?:_\{.*?\}|⁽.*?⁾|(?![⁰¹²³⁴⁵⁶⁷⁸⁹ᵀ])[\w′\u0302-\u0304])*"
COMPARISONS = {
    "=": np.equal,
    "≠": np.not_equal,
    ">": np.greater,
    "<": np.less,
    "≥": np.greater_equal,
    "≤": np.less_equal,
}
REDUCTIONS = {"Σ": np.sum, "Π": np.prod, "mean": np.mean, "max": np.max, "min": np.min}
REDUCTIONS["logsumexp"] = lambda x, axis, keepdims: known.logsumexp(x, axis=axis, keepdims=keepdims)


class Reduced:
    """It lines up with an array that has as many axes as the one it came from."""

    def __init__(self, kept, axes):
        self.kept, self.axes = kept, axes


class Row:
    """A transposed vector."""

    def __init__(self, vector):
        self.vector = vector


def plain(x):
    if isinstance(x, Row):
        return x.vector[None]
    return np.squeeze(x.kept, x.axes) if isinstance(x, Reduced) else x


def entrywise(f, *args):
    lowest = min((x.kept.ndim for x in args if isinstance(x, Reduced)), default=0)
    args = [plain(x) if isinstance(x, Reduced) and x.kept.ndim > lowest else x for x in args]
    reduced = [x for x in args if isinstance(x, Reduced)]
    ranks = [
        np.ndim(plain(x)) for x in args if not isinstance(x, Reduced) and np.size(plain(x)) != 1
    ]
    if not reduced or ranks and max(ranks) < reduced[0].kept.ndim:
        return np.asarray(f(*(np.asarray(plain(x), float) for x in args)), float)
    value = f(*(x.kept if isinstance(x, Reduced) else plain(x) for x in args))
    is_same = not ranks and len({x.axes for x in reduced}) == 1
    return (
        Reduced(np.asarray(value, float), reduced[0].axes) if is_same else np.asarray(value, float)
    )


def times(a, b):
    return np.where((a == 0) | (b == 0), 0, a * b)


def divided(a, b):
    return np.where(a == 0, 0, a / b)


def side_by_side(a, b):
    if isinstance(b, Row) and np.ndim(plain(a)) == 0:
        return Row(plain(a) * b.vector)
    if isinstance(b, Row):
        return np.multiply.outer(plain(a), b.vector)
    left, right = a.vector if isinstance(a, Row) else plain(a), plain(b)
    is_column = np.ndim(left) == 1 and not isinstance(a, Row)
    is_product = np.ndim(left) and np.ndim(right) and not is_column
    if is_product and np.shape(left)[-1] == np.shape(right)[-min(2, np.ndim(right))]:
        product = left @ right
        return Row(product) if isinstance(a, Row) and product.ndim == 1 else product
    assert np.size(left) == 1 or np.size(right) == 1, "only a scalar can stand here"
    return entrywise(times, a, b)


def transposed(x):
    return Row(x) if np.ndim(x := plain(x)) == 1 else x if not np.ndim(x) else x.mT


def in_round(name, names):
    """The name that h_{t−1} or W⁽ˡ⁺¹⁾ stands for, when `names` has a round for t or l."""

    def numeral(found):
        letter = f"round {found[1]}"
        return (
            str(names[letter] + int(found[2].replace("−", "-") or 0))
            if letter in names
            else found[0]
        )

    def raised(found):
        index = re.sub(r"(l)(.*)", numeral, found[0].translate(str.maketrans(RAISED, PLAIN)))
        return index.translate(str.maketrans(PLAIN, RAISED))

    name = re.sub(
        r"(?<=[_{,])([ti])([+−]\d+|)(?=\}?$)", numeral, re.sub("(?<=⁽).*(?=⁾)", raised, name)
    )
    return re.sub(r"_\{(\d+)\}", r"_\1", name)


class Watching(Notation):
    """Notes which step each function call, index and sum sign came from."""

    def _written(self, step):
        text, binding = super()._written(step)
        if step.op is over:
            self.seen["over", self(step.args[0])].append(step)
        elif step.op is not known.reshape:
            self.seen[text].append(step)
        return text, binding

    def _function(self, step, options):
        text, binding = super()._function(step, options)
        self.calls[text].append(replace(step, options=step.options | options))
        return text, binding


class Reader:
    """Each method reads a part of the text, and returns a function of the names' values."""

    def __init__(self, line, write):
        watching = copy.copy(write)
        watching.__class__, watching.seen = Watching, defaultdict(list)
        self.calls = watching.calls = defaultdict(list)
        self.text, self.at, self.seen = line.right_side(watching)[3:], 0, watching.seen
        assert self.text == line.right_side(write)[3:]
        self.known, self.may_be_outside = write._spellings, OUTSIDE in line.notes
        self.value = self.logic()
        assert self.at == len(self.text), f"cannot read {self.text[self.at :]!r} in {self.text!r}"

    def take(self, pattern):
        if found := re.compile(pattern).match(self.text, self.at):
            self.at = found.end()
        return found

    def then(self, closing, part):
        assert self.take(re.escape(closing)), f"no {closing} at {self.at} in {self.text!r}"
        return part

    def step(self, key):
        steps = self.seen[key]
        return steps.pop(0) if len(steps) > 1 else steps[0]

    def closing(self):
        """Where the bracket that has just opened ends."""
        depth, at = 1, self.at
        while depth:
            depth, at = depth + (self.text[at] in "([") - (self.text[at] in ")]"), at + 1
        return at

    def chain(self, part, operators, first=None):
        left = first or part()
        while found := self.take("|".join(map(re.escape, operators))):
            left = applied(operators[found[0]], left, part())
        return left

    def logic(self):
        return self.chain(self.sum, {" mod ": np.remainder, " ∨ ": np.logical_or})

    def sum(self):
        first = applied(np.negative, self.quotient()) if self.take("−") else None
        return self.chain(self.quotient, {" + ": np.add, " − ": np.subtract}, first)

    def quotient(self):
        return self.chain(self.product, {" / ": divided})

    def product(self):
        return self.chain(self.matrix_product, {" ⊙ ": times})

    def matrix_product(self):
        factors = [self.factor()]
        while self.take(r" · | (?![+−/⊙∨=≠<>≤≥]|mod )"):
            factors.append(self.factor())

        def value(names):
            result = factors[0](names)
            for factor in factors[1:]:
                result = side_by_side(result, factor(names))
            return result

        return value

    def factor(self):
        start, x = self.at, self.atom()
        while found := self.take(r"⁻ᵀ|⁻¹|ᵀ|[⁰¹²³⁴⁵⁶⁷⁸⁹]+|\^|\["):
            x = self.indexed(x, start) if found[0] == "[" else self.raised(x, found[0])
        return x

    def raised(self, x, mark):
        if mark == "^":
            return applied(np.power, x, self.atom())
        if mark[-1] in "ᵀ" or mark == "⁻¹":
            inverse = (lambda a: np.linalg.inv(plain(a))) if mark[0] == "⁻" else (lambda a: a)
            return lambda names: (transposed if mark[-1] == "ᵀ" else plain)(inverse(x(names)))
        return applied(lambda a: a ** int("".join(str("⁰¹²³⁴⁵⁶⁷⁸⁹".index(c)) for c in mark)), x)

    def indexed(self, x, start):
        whole, key = self.text[start : self.closing()], []
        step = self.step(whole) if self.seen[whole] else None
        while not key or self.take(", "):
            if found := self.take(
                r"(None|\.\.\.|True|False|[-\d:]+|\[[-\d, \[\]]*\])(?=, |\])|(?=\])"
            ):
                key.append(lambda names, text=found[0]: eval(f"np.s_[{text or '()'}]"))
            else:
                key.append(self.sum())
        kinds = step.args[len(step.args) - len(key) :] if step and len(step.args) > len(key) else ()

        def value(names):
            array, parts = plain(x(names)), [part(names) for part in key]
            for i, part in enumerate(parts):
                if isinstance(part, np.ndarray):
                    is_mask = kinds and getattr(kinds[i], "dtype", None) == np.bool_
                    parts[i] = part.astype(bool if is_mask else int)
            if step and step.op is known.output:
                return array[parts[0]]
            if not step or step.op is not entry:
                return array[tuple(parts)]
            array = np.squeeze(array)
            is_outside = any(not 0 <= i < n for i, n in zip(parts, array.shape))
            return np.zeros(()) if self.may_be_outside and is_outside else array[tuple(parts)]

        return self.then("]", value)

    def atom(self):
        start = self.at
        if found := self.take(r"-?\d[\d.]*(e[-+]\d+)?|-?inf\b|π"):
            if found[0] == "0" and self.seen["0"] and (shape := self.step("0").shape):
                return lambda names: np.zeros(shape)
            return lambda names: np.asarray(
                names.get("π", np.pi) if found[0] == "π" else float(found[0])
            )
        if found := self.take(r"\(([\w.]+)/([\w.]+)\)(?= Σ)"):
            return lambda names: np.divide(*(float(names.get(x, x)) for x in found.groups()))
        if found := self.take(r"Σ_\{(\d+)≤(.)≤(\d+)\} "):
            return self.over_rounds(found[2], range(int(found[1]), int(found[3]) + 1))
        if self.take(r"\("):
            return self.then(")", self.logic())
        if self.take("√"):
            return applied(np.sqrt, self.atom())
        if self.take(r"\|"):
            return self.then("|", applied(np.abs, self.logic()))
        if self.take("‖"):
            x = self.then("‖", self.logic())
            return lambda names: np.linalg.norm(plain(x(names)))
        if self.take("⌊"):
            return self.then("⌋", applied(np.floor, self.quotient()))
        if self.take(r"(ones|I)(\b|(?=ᵀ))") or self.constant():
            value = evaluate(self.step(self.text[start : self.at]), {})
            return lambda names: value
        if self.take(r"\["):
            left, sign = self.sum(), self.take(" (.) ")[1]
            return self.then("]", applied(COMPARISONS[sign], left, self.sum()))
        if found := self.take(rf"({'|'.join(REDUCTIONS)})_([a-z]\d*\b′*)"):
            return self.over_letter(REDUCTIONS[found[1]], found[2])
        if found := self.take(
            rf"({'|'.join(REDUCTIONS)})(?:_(rows|columns|axis\d|axis\(.*?\)))?\("
        ):
            if not self.calls[self.text[start : self.closing()]]:
                return self.reduction(REDUCTIONS[found[1]], found[2])
            self.at = start
        if self.take(r"onehot\(") and not self.calls[whole := self.text[start : self.closing()]]:
            shape, place = self.step(whole).shape, self.then(")", self.sum())
            return lambda names: np.eye(shape[0])[int(place(names))].reshape(shape)
        self.at = start
        if self.take(r"arange\("):
            n = self.then(")", self.sum())
            return lambda names: np.arange(n(names))
        if found := self.take(rf"(log softmax|{NAME})\("):
            return self.function(found[1], self.text[start : self.closing()])
        name = self.take(rf"(∂\w+/∂)?{NAME}")[0]
        row = re.match(r"(\[-?\d+\])?", self.text[self.at :])[0]
        if name + row in self.known:  # an item of a list, such as xs[0]
            name, self.at = name + row, self.at + len(row)
        return lambda names: names[in_round(name, names)]

    def constant(self):
        start = self.at
        if self.take(r"array\(|\["):
            end = self.closing()
            is_constant = any(x.is_constant for x in self.seen[self.text[start:end]])
            self.at = end if is_constant else start
        return self.at != start

    def over_letter(self, reduce, letter):
        facts = self.step(("over", letter)).args[0].options
        if "rounds" in facts:
            return self.then(" ", None) or self.over_rounds(letter, None)
        length = facts["length"]
        body = self.quotient() if self.take(" ") else self.atom()
        return lambda names: reduce([body(names | {letter: np.asarray(i)}) for i in range(length)])

    def over_rounds(self, letter, rounds):
        body = self.quotient()

        def value(names):
            every = rounds or range(1, names[f"last {letter}"] + 1)
            return sum(plain(body(names | {f"round {letter}": i})) for i in every)

        return value

    def reduction(self, reduce, which):
        x = self.then(")", self.logic())
        if not which:
            return lambda names: reduce(plain(x(names)), None, keepdims=False)
        axes = tuple(np.atleast_1d(eval({"rows": "0", "columns": "1"}.get(which, which[4:]))))
        return lambda names: Reduced(reduce(plain(x(names)), axes, keepdims=True), axes)

    def function(self, name, whole):
        end, steps = self.closing(), self.calls[whole]
        if not steps:
            self.at = end
            return lambda names: np.asarray(eval(whole, {"log": math.log}))
        step = steps.pop(0) if len(steps) > 1 else steps[0]
        args = []
        if step.op is known.einsum:
            assert self.take(re.escape(step.options["spec"].replace("->", "→")))
        for arg in step.args:
            self.take(", ")
            is_formula = hasattr(arg, "op")
            args.append(self.logic() if is_formula else self.literal(arg))
        # The axes must be as they are printed.
        options = dict(step.options)
        printed = self.text[self.at : end - 1]
        last = 0 if step.shape[1:] == (1,) else -1  # a column is a vector
        usual = {"axis": last if "softmax" in name else None, "keepdims": False}
        for key in usual.keys() & options.keys():
            found = re.search(rf" {key}=(\(.*?\)|[-\w]+)", printed)
            options[key] = eval(found[1]) if found else usual[key]
            if key == "axis" and not found and len(step.operands[0].shape) == 1:
                options[key] = step.options[key]
        self.at = end

        def call(*values):
            typed = [
                np.reshape(x, arg.shape if arg.size == 1 == np.size(x) else np.shape(x)).astype(
                    float if arg.dtype.kind == "f" else arg.dtype
                )
                if hasattr(arg, "op") and arg.dtype is not None and arg.dtype != object
                else x
                for x, arg in zip(values, step.args)
            ]
            return step.op.forward(*typed, **options)

        if step.op.kind in ("elementwise", "selection"):
            return applied(call, *args)
        return lambda names: call(*(plain(x(names)) for x in args))

    def literal(self, value):
        self.take(r"\(.*?\)|\[.*?\]|[^,)]*")
        return lambda names: value


def applied(f, *parts):
    return lambda names: entrywise(f, *(part(names) for part in parts))


@np.errstate(all="ignore")
def value_of(line, write, names):
    """The whole array that a line describes, in either notation."""
    read, shape = Reader(line, write).value, line.symbol.shape
    if line.left.op is not entry:
        value = plain(read(names))
        assert [n for n in np.shape(value) if n != 1] == [n for n in shape if n != 1]
        return np.reshape(value, shape)
    # An index on the left may be a sum such as 2 i + i′, so read the left side too.
    letters = {write(x): x.options["length"] for i in line.left.args[1:] for x in symbols_in(i)}
    indices = [Reader(replace(line, right=i), write).value for i in line.left.args[1:]]
    found, seen = np.zeros([n for n in shape if n != 1]), set()
    for place in np.ndindex(*letters.values()):
        here = names | dict(zip(letters, map(np.asarray, place)))
        seen.add(at := tuple(int(index(here)) for index in indices))
        found[at] = np.reshape(read(here), ())
    assert len(seen) == math.prod(shape) == math.prod(letters.values())
    return found.reshape(shape)


def read_sheet(derivation, text, givens):
    """Compute every line from the givens, in order. Return the values by their printed names."""
    sheet, write = derivation._sheet, derivation._text
    names = {write(x.symbol): givens.get(write(x.symbol), x.value) for x in sheet.given}
    names |= {n: np.asarray(int(x)) for n, x in re.findall(r"\((\w+) is (\d+), the", text)}
    for line in [*sheet.forward, *sheet.backward]:
        for local, _, formula, _ in (note for note in line.notes if " = " in note):
            own = replace(line, left=local, symbol=local, right=formula)
            names[write(local)] = value_of(own, write, names)
        names[write(line.symbol)] = value_of(line, write, names)
    return names
