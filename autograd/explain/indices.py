"""Index notation. A formula for a whole array is rewritten as a formula for one of its entries."""

import functools
import itertools
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from autograd.explain.formulas import (
    BLANK,
    REST,
    Shape,
    entry,
    is_elementwise,
    is_identity,
    lines_up,
    make,
    number,
    number_in,
    over,
    reduced_axes,
    symbol,
)
from autograd.explain.recognise import trace
from autograd.explain.sheet import Line
from autograd.graph import Operation
from autograd.ops import known
from autograd.program.program import Step

Place: TypeAlias = tuple[Any, ...]  # an index for each axis, and None for an axis of length 1

LETTERS = "ijklmpqrstuvw"
TOTALS = (known.sum, known.mean, known.prod, known.max, known.min)


class Indexer:
    """The letter n runs over the examples, if there is an axis of that length."""

    def __init__(
        self,
        taken: Collection[str],
        examples: Collection[int],
        weights: Collection[str],
        counts: dict[int, Step],
    ) -> None:
        self._taken, self._examples, self._weights, self._counts = taken, examples, weights, counts

    def line(self, line: Line) -> Line:
        if line.right is None:
            return line
        self._in_use: list[str] = []
        shape = line.symbol.shape
        is_data = line.name not in self._weights
        place = tuple(self._letter(n, is_data and not axis) for axis, n in enumerate(shape))
        right = self._entry(_spelled_out(line.right), place)
        notes = [note for note in line.notes if all(map(_is_words_or_symbol, note))]
        return replace(line, left=self._entry(line.symbol, place), right=right, notes=notes)

    def _letter(self, length: int, may_be_examples: bool = True) -> Step | None:
        if length == 1:
            return None
        first = ["n"] if may_be_examples and length in self._examples else []
        letters = itertools.chain(first, LETTERS, (f"i{k}" for k in itertools.count(1)))
        name = next(x for x in letters if x not in self._in_use and x not in self._taken)
        self._in_use.append(name)
        return symbol(name, 0, length=length)

    def _letters(self, lengths: Shape) -> Iterator[Place]:
        """New letters, which are free again after the one round of this loop."""
        before = len(self._in_use)
        yield tuple(map(self._letter, lengths))
        del self._in_use[before:]

    def _entry(self, step: Any, place: Place) -> Any:
        if not isinstance(step, Step) or step in (BLANK, REST):
            return step
        rank = len(step.shape)
        place = tuple(None if n == 1 else i for n, i in zip(step.shape, place[len(place) - rank :]))
        op, args = step.op, step.args
        if is_elementwise(step) or op is known.broadcast_to:
            entries = [self._entry(x, place) for x in args]
            if op in (known.broadcast_to, known.multiply):
                return _product(entries)
            return replace(step, args=tuple(entries), example=np.zeros((), step.dtype))
        if lines_up(step):
            kept = (i for i, n in zip(place, step.shape) if n != 1)
            return self._entry(
                args[0], tuple(None if n == 1 else next(kept) for n in args[0].shape)
            )
        if op is known.transpose:
            return self._entry(
                args[0], tuple(place[step.options["axes"].index(i)] for i in range(rank))
            )
        if op is trace:
            for letters in self._letters(args[0].shape[:1]):
                diagonal = self._entry(args[0], letters * 2)
            return _over(known.sum, letters, diagonal)
        if op in TOTALS and args[0].size:
            return self._total(step, place)
        if op in (known.matmul, known.outer, known.einsum):
            return self._contraction(step, place)
        if op is known.one_hot:
            chosen = self._entry(args[0], place[:-1])
            return _same(place[-1], chosen)
        if op is known.pick:
            return self._entry(args[0], (*place, self._entry(args[1], place)))
        if op is known.index and step.size and (inner := self._place_in(step, place)):
            return self._entry(args[0], inner)
        if is_identity(step):
            return _same(*place)
        indices = [i for i in place if i is not None]
        return make(entry, step, *indices, like=()) if indices else step

    def _total(self, step: Step, place: Place) -> Step:
        (x,), axes = step.args, reduced_axes(step)
        outer = iter(
            [i for axis, i in enumerate(place) if len(place) < len(x.shape) or axis not in axes]
        )
        for letters in self._letters(tuple(x.shape[axis] for axis in axes)):
            inner = iter(letters)
            body = self._entry(
                x, tuple(next(inner if a in axes else outer) for a in range(len(x.shape)))
            )
        op: Any = step.op
        total = _over(known.sum if op is known.mean else op, letters, body)
        count = x.size // step.size
        if op is not known.mean or count == 1:
            return total
        return make(known.divide, total, self._counts.get(count) or number(count))

    def _contraction(self, step: Step, place: Place) -> Step:
        inputs, output = _subscripts(step)
        lengths: dict[str, int] = {}
        for x, subscripts in zip(step.args, inputs):
            for subscript, n in zip(subscripts, x.shape):
                lengths[subscript] = n if n != 1 else lengths.get(subscript, 1)
        summed = [subscript for subscript in lengths if subscript not in output]
        for letters in self._letters(tuple(lengths[subscript] for subscript in summed)):
            at = dict(zip([*output, *summed], [*place, *letters]))
            factors = [
                self._entry(x, tuple(at[s] for s in own)) for x, own in zip(step.args, inputs)
            ]
        return _over(known.sum, letters, _product(factors))

    def _place_in(self, step: Step, place: Place) -> Place | None:
        """Where an entry of x[key] is in x, for a key of whole numbers, slices and one array."""
        x, *key = step.args
        arrays = [part for part in key if isinstance(part, Step)]
        is_simple = all(type(part) is int or _is_run(part) for part in key[len(arrays) :])
        if not is_simple or arrays != key[: len(arrays)] or len(arrays) > 1:
            return None
        if arrays and (arrays[0].dtype == bool or any(type(part) is int for part in key)):
            return None
        rank = len(arrays[0].shape) if arrays else 0
        free = iter(place[rank:])
        key += [slice(None)] * (len(x.shape) - len(key))
        inner = [self._entry(part, place[:rank]) for part in arrays]
        for part, n in list(zip(key, x.shape))[len(arrays) :]:
            if type(part) is int:
                inner.append(part)
                continue
            start, letter = part.indices(n)[0], next(free)
            shifted = make(known.add, letter, number(start)) if letter and start else letter
            inner.append(shifted or start)
        return tuple(inner)


def _same(*indices: Any) -> Step:
    return make(known.equal, *(i if isinstance(i, Step) else number(i or 0) for i in indices))


def _is_run(part: Any) -> bool:
    return isinstance(part, slice) and part.step is None


def _is_words_or_symbol(part: Any) -> bool:
    return isinstance(part, str) or part.op is None


def _spelled_out(formula: Step) -> Step:
    """A line that is only a softmax or a log-sum-exp is written with its sum."""
    if formula.op not in (known.softmax, known.log_softmax, known.logsumexp):
        return formula
    (x,), axes = formula.args, reduced_axes(formula)
    kept = tuple(1 if i in axes else n for i, n in enumerate(x.shape))
    total = make(known.sum, make(known.exp, x), axis=axes, keepdims=True, like=kept)
    if formula.op is known.softmax:
        return make(known.divide, make(known.exp, x), total)
    if formula.op is known.log_softmax:
        return make(known.subtract, x, make(known.log, total))
    return make(known.reshape, make(known.log, total), shape=formula.shape)


def _subscripts(step: Step) -> tuple[list[str], str]:
    """The product, in einsum's letters."""
    if step.op is known.einsum:
        inputs, output = step.options["spec"].split("->")
        return inputs.split(","), output
    if step.op is known.outer:
        return ["i", "j"], "ij"
    a, b = (len(x.shape) for x in step.args)
    stack = "ABCDEFGH"[: max(a, b, 2) - 2]
    left, right = (stack + "ik")[-a:], (stack + "kj")[-b:] if b > 1 else "k"
    return [left, right], stack + "i" * (a > 1) + "j" * (b > 1)


def _product(factors: list[Step]) -> Step:
    kept = [x for x in factors if number_in(x) != 1] or [number(1)]
    return functools.reduce(lambda a, b: make(known.multiply, a, b), kept)


def _over(op: Operation, letters: Place, body: Step) -> Step:
    for letter in reversed([x for x in letters if x is not None]):
        body = make(over, letter, body, reduction=op, like=())
    return body
