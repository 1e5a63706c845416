"""The simplifier. It reads a formula as a sum of products, and writes that back as a formula.

A factor is a name, a bracket around a sum, or any operation that is not arithmetic. Equal factors
are one Step, so like terms add up and x / x cancels. Broadcasting is left out while reading, and
put back where an operation needs the whole shape.

The method `_read_NAME` reads the built-in operation NAME. If there is none, or it returns None,
the operation is a factor.
"""

import functools
import math
from collections.abc import Callable, Hashable
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from autograd.explain.recording.counts import Counts
from autograd.explain.simplifying import formulas, identities, products
from autograd.explain.simplifying.formulas import Shape, is_ones, is_scalar, lines_up, make, number
from autograd.explain.simplifying.products import ONE, Product, Sum, alone, divided, exact
from autograd.graph import known
from autograd.program.program import Step
from autograd.program.rewrites import fingerprint
from autograd.support.arrays import blank

MOST_TERMS = 24  # that multiplying out the brackets may give
LINEAR = (known.multiply, known.matmul, known.outer, known.transpose, known.sum, known.mean)


class Algebra:
    """With `collects` off, it only drops factors of 1 and moves signs and numbers to the front."""

    def __init__(self, collects: bool, counts: Counts) -> None:
        self.collects, self.counts = collects, counts
        self.definitions: dict[Step, Step] = {}  # of the named values
        self._names: dict[Step, Step] = {}  # the same, the other way round
        self._made: dict[Hashable, Step] = {}
        self._brackets: dict[Step, Sum] = {}  # what is inside each
        self._bracket_for: dict[Hashable, Step] = {}
        self._sums: dict[tuple[Step, bool], Sum] = {}
        self._expands = False

    def simplify(self, formula: Step, expands: bool = False) -> Step:
        """`expands` multiplies out the brackets first, which lets more terms cancel."""
        self._expands = expands
        return self.write(self.read_whole(formula), formula.shape)

    def define(self, name: Step, formula: Step) -> None:
        """From now on, write this name wherever the formula turns up."""
        self._expands = False
        coefficient, powers = self.as_product(self.read(formula))
        for factor in powers if (coefficient, *powers.values()) == (1, 1) else ():
            if factor.op and _core(factor.shape) == _core(name.shape):
                self._names[factor], self.definitions[name] = name, factor
                if factor in self._brackets:
                    self._brackets[name] = self._brackets[factor]
                self._sums.clear()

    def make(self, op: Any, *args: Any, **options: Any) -> Step:
        """`formulas.make`, but equal formulas are one Step."""
        return self._unique(make(op, *args, **options))

    def _unique(self, step: Step) -> Step:
        """The one Step for this formula, or the name that it has."""
        step = self._made.setdefault((step.op, fingerprint((step.args, step.options))), step)
        return self._names.get(step, step)

    def number(self, value: float) -> Step:
        """The one Step for this number."""
        return self._made.setdefault(repr(float(value)), number(value))

    # From a formula to a sum of products

    def read(self, step: Step) -> Sum:
        """The formula as a sum of products."""
        if (key := (step, self._expands)) not in self._sums:
            reader = getattr(self, f"_read_{formulas.kind_of(step)}", None)
            terms = reader(step) if reader else None
            self._sums[key] = [alone(self._as_factor(step))] if terms is None else terms
        return self._sums[key]

    def read_whole(self, step: Step) -> Sum:
        """The same, multiplied out if that is asked for."""
        return self._expanded(self.read(step)) if self._expands else self.read(step)

    def _as_factor(self, step: Step) -> Step:
        """The same operation on simplified arguments."""
        if step.op is None:
            key = fingerprint(step.example) if step.is_constant else step
            return self._made.setdefault(key, step)
        spreads = formulas.is_elementwise(step) and step.op.built_in
        args = [self._argument(x, spreads) if isinstance(x, Step) else x for x in step.args]
        example = blank(make(step.op, *args).shape, step.dtype) if spreads else step.example
        axes = {"axis": formulas.reduced_axes(step)} if step.op in formulas.SOFTMAXES else {}
        return self._unique(Step(step.op, tuple(args), example, step.options | axes))

    def _argument(self, step: Step, may_be_smaller: bool) -> Step:
        if step.dtype is None or step.dtype.kind != "f":  # an index or a condition keeps its type
            return self._as_factor(step)
        return self.write(self.read_whole(step), None if may_be_smaller else step.shape)

    def _read_leaf(self, step: Step) -> Sum | None:
        value = formulas.number_in(step)
        if value is None or not math.isfinite(value) or value in formulas.NAMED_NUMBERS:
            return None if value is None else [alone(self.number(value))]
        for exponent in (1, -1) if 1e-3 < abs(value) < 1e3 else ():  # √3, 1 / √3 and √π
            square = abs(value) ** (2 * exponent)
            square = math.pi if math.isclose(square, math.pi) else round(square)
            if square**0.5 % 1 and math.isclose(square**0.5, abs(value) ** exponent, rel_tol=1e-15):
                return [alone(self.number(square), exponent / 2).scaled(math.copysign(1, value))]
        return [ONE.scaled(value)] if value else []

    def _read_add(self, step: Step) -> Sum:
        signs = {known.add: (1, 1), known.subtract: (1, -1), known.negative: (-1,)}[step.op]
        parts = [self.read(x) for x in step.args]
        if not self.collects and signs[-1] < 0 and len(parts[-1]) > 1:
            parts[-1] = [self.as_product(parts[-1])]
        return self.collect([term.scaled(s) for s, part in zip(signs, parts) for term in part])

    def _read_divide(self, step: Step) -> Sum | None:
        top, bottom = map(self.read, step.args)
        return self._times(top, [self.as_product(bottom).to_the(-1)]) if bottom else None

    def _read_multiply(self, step: Step) -> Sum:
        return self._times(*map(self.read, step.args))

    def _times(self, left: Sum, right: Sum) -> Sum:
        if [ONE] in (left, right):
            return right if left == [ONE] else left
        return self.collect([self.as_product(left).times(self.as_product(right))])

    def _read_power(self, step: Step) -> Sum | None:
        base, exponent = self.read(step.args[0]), self.as_product(self.read(step.args[1]))
        if exponent.powers or not base:
            return None
        value = float(exponent.coefficient)
        if value.is_integer() and abs(value) <= 8:
            return base if value == 1 else [self.as_product(base).to_the(int(value))]
        return [alone(self.write(base), value)]

    def _read_cast(self, step: Step) -> Sum | None:
        return None if step.op is known.cast and step.dtype.kind != "f" else self.read(*step.args)

    def _read_reshape(self, step: Step) -> Sum | None:
        x = step.args[0]
        if not lines_up(step):
            return self._through(x, lambda y: self._reshaped(y, step.shape))
        if _core(x.shape) == _core(step.shape):
            return self.read(x)
        terms = self.read_whole(x) if self._expands else [self.as_product(self.read(x))]
        return self.collect([self._lined_up(term, x.shape, step.shape) for term in terms])

    def _lined_up(self, term: Product, old: Shape, new: Shape) -> Product:
        """Add or remove axes of length 1 in each factor, so that factors can still cancel."""
        result = Product(term.coefficient, {})
        for factor, exponent in term.powers.items():
            own = (*(1,) * len(old), *factor.shape)[len(factor.shape) :]
            lengths = iter([n for n, whole in zip(own, old) if whole != 1])
            shape = tuple(1 if n == 1 else next(lengths) for n in new)
            source = factor.args[0] if lines_up(factor) else factor
            moved = source if _core(source.shape) == _core(shape) else self._reshaped(source, shape)
            result = result.times(alone(moved, exponent))
        return result

    def _reshaped(self, x: Step, shape: Shape) -> Step:
        x = x.args[0] if x.op is known.reshape else x
        return x if x.shape == shape else self.make(known.reshape, x, shape=shape)

    def _through(self, x: Step, apply: Callable[[Step], Step]) -> Sum:
        """Apply a linear operation. Numbers and scalars move out in front of it."""
        scalars, rest = self._scalars_and_rest(x)
        return self.collect([scalars.times(self._unwrapped(apply(rest)))])

    def _unwrapped(self, step: Step) -> Product:
        if step.op is known.reshape and _core(step.shape) == _core(step.args[0].shape):
            step = step.args[0]
        return ONE if is_ones(step) else alone(step)

    def _scalars_and_rest(self, x: Step) -> tuple[Product, Step]:
        """x as a product of scalars, and a formula with x's shape."""
        whole = self.as_product(self.read_whole(x))
        arrays = [y for y in whole.powers if (y.shape if is_scalar(x) else not is_scalar(y))]
        return whole.without(arrays), self.write([whole.only(arrays)], x.shape)

    def _read_transpose(self, step: Step) -> Sum:
        return self._through(step.args[0], lambda x: self.transposed(x, step.options["axes"]))

    def transposed(self, x: Step, axes: tuple[int, ...] | None = None) -> Step:
        """x with its axes in this order. By default, the last two change places."""
        axes = formulas.last_axes_swapped(x.shape) if axes is None else axes
        shape = tuple(x.shape[i] for i in axes)
        if is_ones(x) or is_scalar(x) or formulas.is_identity(x):
            return self.write([self._unwrapped(x)], shape)
        if x.op is known.transpose:
            x, axes = x.args[0], tuple(x.options["axes"][i] for i in axes)
        elif x.op is known.outer:
            return self.make(known.outer, *x.args[::-1], like=shape)
        elif _is_product_with_transpose(x) and axes == formulas.last_axes_swapped(x.shape):
            return self.make(known.matmul, *map(self.transposed, x.args[::-1]), like=shape)
        is_unmoved = list(axes) == sorted(axes)
        return x if is_unmoved else self.make(known.transpose, x, axes=axes, like=shape)

    def _read_matmul(self, step: Step) -> Sum:
        (left, a), (right, b) = map(self._scalars_and_rest, step.args)
        # Vectors are columns.
        if step.op is known.matmul and (len(a.shape), len(b.shape)) == (1, 2):
            a, b = self.transposed(b), a
        ones = [x for x in (a, b) if formulas.is_identity(x) or is_ones(x) and is_scalar(x)]
        result = self.make(step.op, a, b, like=step.shape)
        if step.op is known.matmul and ones:
            result = self._reshaped(b if ones[0] is a else a, step.shape)
        return self.collect([left.times(right).times(self._unwrapped(result))])

    def _read_sum(self, step: Step) -> Sum:
        """A sum or a mean along axes. A factor that does not change along them moves out."""
        (x,) = step.args
        axes = [i for i in formulas.reduced_axes(step) if x.shape[i] != 1]
        terms, kept, results = self.read_whole(x), formulas.kept_shape(x.shape, axes), []
        for term in terms if self._expands else [self.as_product(terms)]:
            varying = [y for y in term.powers if any(_spans(y, i, x.shape) for i in axes)]
            if not self.collects and any(not is_scalar(y) for y in term.powers) and axes:
                varying = [y for y in term.powers if not is_scalar(y)]
            total = self._total(step.op, term.only(varying), x.shape, axes, term)
            results.append(self._lined_up(term.without(varying).times(total), kept, step.shape))
        return self.collect(results)

    def _total(self, op: Any, inside: Product, shape: Shape, axes: Any, term: Product) -> Product:
        summed = identities.axes_that_sum_to_one(self.definitions, inside, shape)
        if self.collects and op is known.sum and summed and set(summed) <= set(axes):
            inside, axes = ONE, [i for i in axes if i not in summed]
        if inside.powers or not math.prod(shape):
            x, kept = self.write([inside], shape), formulas.kept_shape(shape, axes)
            total = self.make(op, x, axis=tuple(axes), keepdims=True, like=kept) if axes else x
            return alone(self._reshaped(total, ()) if math.prod(kept) == 1 else total)
        count = math.prod(shape[i] for i in axes) if op is known.sum else 1
        n = self.counts.symbols.get(count)
        is_examples = n in self.counts.likely and term.coefficient in (1, -1, 0.5, -0.5)
        return alone(n) if n and (n in term.powers or is_examples) else ONE.scaled(count)

    def _read_norm(self, step: Step) -> Sum | None:
        """The length of a whole array is one factor, however its axes were given."""
        if not is_scalar(step) or step.options["ord"] is not None:
            return None
        x = self._argument(step.args[0], may_be_smaller=False)
        return [alone(self.make(known.norm, x, axis=None, keepdims=False, ord=None, like=()))]

    def _read_index(self, step: Step) -> Sum | None:
        """Indexing and the like: linear in the first argument."""
        if len(step.options.get("lengths", ())) > 1 or step.dtype.kind != "f":
            return None
        key = [self._as_factor(x) if isinstance(x, Step) else x for x in step.args[1:]]
        return self._through(step.args[0], lambda x: self._unique(replace(step, args=(x, *key))))

    _read_subtract = _read_negative = _read_add
    _read_pick = _read_scatter_add = _read_index
    _read_broadcast_to, _read_outer, _read_mean = _read_cast, _read_matmul, _read_sum

    # Rearranging a sum of products

    def collect(self, terms: Sum) -> Sum:
        """The terms with what cancels left out, and like terms added up."""
        terms = [term for term in terms if term.coefficient]
        if not self.collects:
            return terms
        terms = [identities.cancelled(term, self.definitions, self.make) for term in terms]
        return products.like_terms_collected(terms)

    def _expanded(self, terms: Sum) -> Sum:
        """With the brackets multiplied out, unless that gives too many terms."""
        done, waiting = list[Product](), terms[::-1]
        while waiting and len(done) + len(waiting) <= MOST_TERMS:
            term = waiting.pop()
            brackets = [x for x, e in term.powers.items() if x in self._brackets and e in (1, 2)]
            # Open a bracket with quotients first: they may cancel the other brackets.
            if first := max(brackets, key=self._has_quotients, default=None):
                outside = term.times(alone(first, -1))
                waiting += [outside.times(inner) for inner in self._brackets[first][::-1]]
            else:
                done.append(term)
        return terms if waiting else self.collect(done)

    def _has_quotients(self, bracket: Step) -> bool:
        return any(e < 0 for term in self._brackets[bracket] for e in term.powers.values())

    def as_product(self, terms: Sum) -> Product:
        """The sum as one product: what its terms have in common, times a bracket."""
        terms = self._with_shared_operands(terms) if self.collects else terms
        if len(terms) < 2:
            return terms[0] if terms else ONE.scaled(0)
        common = products.common_factor(terms) if self.collects else ONE
        terms = [divided(term, common) for term in terms]
        if self.collects and terms[0].coefficient < 0 < terms[1].coefficient:
            terms[:2] = terms[1], terms[0]
        for sign in (1, -1) if self.collects else ():  # p − 1 is −(1 − p)
            if found := self._bracket_for.get(_key([term.scaled(sign) for term in terms])):
                return common.scaled(sign).times(alone(self._names.get(found, found)))
        bracket = self._write_product(terms[0])
        for term in terms[1:]:
            op, sign = (known.add, 1) if term.coefficient > 0 else (known.subtract, -1)
            bracket = self.make(op, bracket, self._write_product(term.scaled(sign)))
        self._brackets[bracket], self._bracket_for[_key(terms)] = terms, bracket
        return common.times(alone(bracket))

    def _with_shared_operands(self, terms: Sum) -> Sum:
        """A x + B x becomes (A + B) x, and A x + A y becomes A (x + y)."""
        for side in (1, 0) if len(terms) > 1 else ():
            groups: dict[Hashable, list[tuple[Product, Step]]] = {}
            for i, term in enumerate(terms):
                x, *others = [y for y in term.powers if not is_scalar(y)] or [self.number(1)]
                fits = x.op in (known.matmul, known.outer) and term.powers[x] == 1 and not others
                key = (x.op, x.args[side], x.args[1 - side].shape) if fits else i
                groups.setdefault(key, []).append((term, x))
            merged = [self._merged(x, side) if len(x) > 1 else x[0][0] for x in groups.values()]
            terms = [term for term in merged if term.coefficient]
        return terms

    def _merged(self, group: list[tuple[Product, Step]], side: int) -> Product:
        _, first = group[0]
        sums = (self._times([term.without([x])], self.read(x.args[1 - side])) for term, x in group)
        whole = self.as_product(self.collect([part for terms in sums for part in terms]))
        arrays, args = [y for y in whole.powers if not is_scalar(y)], list(first.args)
        args[1 - side] = self.write([whole.only(arrays)], args[1 - side].shape)
        return whole.without(arrays).times(alone(self.make(first.op, *args, like=first.shape)))

    # From a sum of products to a formula

    def write(self, terms: Sum, shape: Shape | None = None) -> Step:
        """With no shape, the result may be smaller than the formula that was read."""
        product = self.as_product(terms)
        is_constant = all(map(is_scalar, product.powers)) and product.coefficient
        if shape is not None and math.prod(shape) != 1 and is_constant:
            ones = self.make(known.broadcast_to, self.number(1), shape=shape)
            product = product.times(alone(ones))
        step = self._write_product(product)
        if shape is None or step.shape == shape:
            return step
        if _core(step.shape) == _core(shape):
            return self._reshaped(step, shape)
        step = self._reshaped(step, step.shape[max(len(step.shape) - len(shape), 0) :])
        return self.make(known.broadcast_to, step, shape=shape)

    def _write_product(self, product: Product) -> Step:
        """Sign, number, scalars, arrays, and then everything that it is divided by."""
        size, is_negative = abs(product.coefficient), product.coefficient < 0
        top, bottom = size.as_integer_ratio() if isinstance(size, Fraction) else (size, 1)
        powers = sorted(product.powers.items(), key=lambda item: not is_scalar(item[0]))
        above = [self._raised(x, exponent) for x, exponent in powers if exponent > 0]
        below = [self._raised(x, -exponent) for x, exponent in powers if exponent < 0]
        for i in reversed(range(len(above))) if is_negative else ():
            # −(1 − p) is p − 1, but −p (1 − p) stays as a textbook has it.
            is_alone = all(map(is_scalar, above[:i])) and i == len(above) - 1
            if (self.collects or is_alone) and (turned := self._turned(above[i], is_alone)):
                is_negative, above[i] = False, turned
                break
        step = self._chain(top, above)
        if below or bottom != 1:
            step = self.make(known.divide, step, self._chain(bottom, below))
        return self.make(known.negative, step) if is_negative else step

    def _turned(self, x: Step, may_have_number: bool) -> Step | None:
        """−x with no sign in front, if x is a − b or is linear in such a difference."""
        if x.op is known.subtract:
            is_simple = x.args[0].op not in (known.add, known.subtract, known.negative)
            may_turn = is_simple and (may_have_number or not any(y.is_constant for y in x.args))
            return self.make(known.subtract, *x.args[::-1]) if may_turn else None
        if x.op is known.add and all(terms := [self._turned(y, False) for y in x.args]):
            return self.make(known.add, *terms)
        for i in reversed(range(len(x.args))) if self.collects and x.op in LINEAR else ():
            if turned := self._turned(x.args[i], may_have_number and x.op is known.matmul):
                return self._unique(replace(x, args=(*x.args[:i], turned, *x.args[i + 1 :])))
        return None

    def _chain(self, coefficient: Any, factors: list[Step]) -> Step:
        numbers = [self.number(coefficient)] if coefficient != 1 or not factors else []
        return functools.reduce(functools.partial(self.make, known.multiply), numbers + factors)

    def _raised(self, factor: Step, exponent: float) -> Step:
        if factor.dtype is not None and factor.dtype.kind != "f":  # True + True must be 2
            factor = self.make(known.cast, factor, dtype=np.dtype(float))
        if exponent == 0.5:
            return self.make(known.sqrt, factor)
        return factor if exponent == 1 else self.make(known.power, factor, self.number(exponent))


def _key(terms: Sum) -> Hashable:
    return frozenset((exact(term.coefficient), frozenset(term.powers.items())) for term in terms)


def _core(shape: Shape) -> Shape:
    """Without the leading axes of length 1, which make no difference to broadcasting."""
    return shape[next((i for i, n in enumerate(shape) if n != 1), len(shape)) :]


def _is_product_with_transpose(x: Step) -> bool:
    is_of_matrices = x.op is known.matmul and min(len(y.shape) for y in x.args) > 1
    return is_of_matrices and any(map(formulas.swaps_last_axes, x.args))


def _spans(factor: Step, axis: int, shape: Shape) -> bool:
    return axis - len(shape) >= -len(factor.shape) and factor.shape[axis - len(shape)] != 1
