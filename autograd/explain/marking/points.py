"""The points at which answers are compared: the sheet's own numbers, and random ones."""

from collections.abc import Container, Iterator
from itertools import islice, product

import numpy as np

from autograd.explain.recording.lines import Working
from autograd.explain.simplifying import formulas
from autograd.explain.simplifying.formulas import evaluate, is_gradient, program_of, symbols_in
from autograd.graph import Array, Value, known
from autograd.program.program import Step

# Shares of the gradient's largest entry. A numeral in a printed formula has 7 digits.
NUMBERS_TOLERANCE, FORMULA_TOLERANCE = 1e-4, 2e-6
# How far to move the givens, and how many such points to use. Far points show what the data hides.
# Near ones serve where far ones are not valid, as for the logarithm of a given probability.
DISTANCES = {1e-4: 1, 0.15: 1, 1.0: 8}


class Point:
    """A value for each symbol: the right one, and the one that follows from the answers so far."""

    def __init__(self, working: Working, right: dict[Step, Array], digits: int = 0) -> None:
        """At the sheet's own numbers, which it shows to some `digits`, answers may be rounded."""
        self.working, self.right, self.yours, self.digits = working, right, dict(right), digits
        gradients = [np.asarray(value) for x, value in right.items() if is_gradient(x)]
        # Where contributions cancel, what is left is the rounding in the largest of them.
        self.noise = max((100 * np.finfo(g.dtype).eps * _largest(g) for g in gradients), default=0)

    def follows(self, step: Step, gone: Container[tuple[Step, Step]] = ()) -> Array:
        """The gradient that follows from the earlier answers, if some paths are gone."""
        total, both = self.right[self.working.gradient_symbols[step]], (self.yours, self.right)
        for path in self.working.paths[step]:
            term, right = (np.nan_to_num(evaluate(path[1], x), posinf=0, neginf=0) for x in both)
            total = total + ((0 if path in gone else term) - right)
        return np.asarray(total)

    def fits_on_paper(self, given: Array, step: Step, key: Step) -> bool:
        """Whether the chain rule, or the key's formula, gives an answer from the printed numbers.

        An earlier gradient may be the printed one, or the student's own.
        """
        units = {x: _unit(y, self.digits) for x, y in self.right.items() if x.dtype.kind == "f"}
        shown = self.right | {x: np.round(self.right[x] / u) * u for x, u in units.items()}
        own = shown | {x: y for x, y in self.yours.items() if is_gradient(x)}
        terms = [term for _, term in self.working.paths[step]]
        chain = self.working.shortest(formulas.added(terms or [key]))
        ways = product([chain] if formulas.REST in symbols_in(key) else [chain, key], [shown, own])
        return any(self.agrees(given, evaluate(*way) + np.zeros(step.shape)) for way in ways)

    def agrees(self, given: Array, right: Array) -> bool:
        """Whether an answer has the shape and the numbers of `right`."""
        error = _largest(right) * (NUMBERS_TOLERANCE if self.digits else FORMULA_TOLERANCE)
        error += self.noise if _largest(right) <= self.noise or not self.digits else 0
        allowed = [error, *(_roundings(given, self.digits) if self.digits else ())]
        is_close = (np.allclose(given, right, 0, x, equal_nan=True) for x in allowed)
        return given.shape == np.shape(right) and any(is_close)


def _largest(array: Array) -> float:
    return float(np.max(np.abs(array), initial=0, where=np.isfinite(array)))


def _unit(array: Array, digits: int) -> Array:
    """The place value of each entry's last digit, if it has so many significant digits."""
    first = np.floor(np.log10(np.abs(np.where(array == 0, 1e-290, array))))
    return np.asarray(10.0 ** (first + 1 - digits))


def _roundings(given: Array, digits: int) -> list[float | Array]:
    """Half of the last digit, if the answer was rounded to some decimals or to some digits."""
    # An answer of 3 does not look rounded, but 148 does.
    units: list[Value] = [10.0**-n for n in range(0 if _largest(given) >= 10 else 1, 9)]
    units += [_unit(given, n) for n in range(min(digits, 2), 9)]
    fitting = (x for x in units if np.allclose(np.round(given / x) * x, given, 1e-12, 0))
    return [0.501 * x for x in fitting] if given.any() and np.isfinite(given).all() else []


def random_points(working: Working) -> Iterator[Point]:
    """Other weights and other data, the nearest first. Each call gives the same points."""
    rng = np.random.default_rng(0)
    given = {x.symbol: np.asarray(working.values[x.symbol]) for x in working.sheet.given}
    whole = [x for x, value in given.items() if value.dtype.kind in "iu"]
    labels = [x for x in whole if not _point(working, {x: given[x] + 0.5})]
    # A textbook assumes that probabilities add up to 1 where their sum is in the gradient.
    simple = working if working.simplify else Working(working.recording, working.counts, True)
    steps = program_of(line.right or line.left for line in simple.sheet.backward).steps
    ones = [x for x in steps if x.op is known.sum and np.allclose(evaluate(x, simple.values), 1)]

    def moved(x: Step, value: Array, distance: float) -> Array:
        axes = [y.options["axis"] for y in ones if [z.name for z in symbols_in(y)] == [x.name]]
        if x in labels or value.dtype == bool:
            new = rng.integers(int(value.max(initial=0)) + 1, size=value.shape).astype(value.dtype)
            return new if distance == 1 and not axes else value
        size = np.abs(value).clip(0.5, 1) if distance == 1 else np.where(value, np.abs(value), 1)
        new = (1 - distance) * value.astype(float) + distance * size * rng.normal(size=value.shape)
        for axis in axes:
            new = np.abs(new) / np.abs(new).sum(axis, keepdims=True)  # they stay probabilities
        is_fixed = x in whole and not x.shape or x.name == "pi"  # a length, such as the d of √d
        return np.where(is_fixed | ~np.isfinite(value), value, new)

    for distance, count in DISTANCES.items():
        tries = ({x: moved(x, v, distance) for x, v in given.items()} for _ in range(3 * count))
        yield from islice(filter(None, (_point(working, x) for x in tries)), count)


def _point(working: Working, given: dict[Step, Array]) -> Point | None:
    """The forward and the backward pass from these givens, if they are valid."""
    values, sheet = working.values | given, working.sheet
    try:
        for line in sheet.forward:
            values[line.symbol] = evaluate(line.right or line.left, values)
        for line in sheet.backward:
            terms = (evaluate(x, values) for _, x in working.paths[working.steps[line.name]])
            values[line.symbol] = sum(terms, np.zeros(line.symbol.shape))
    except (ValueError, TypeError, IndexError):
        return None
    results = (values[line.symbol] for line in [*sheet.forward[-1:], *sheet.backward])
    return Point(working, values) if all(np.isfinite(x).all() for x in results) else None
