"""Index notation. A formula for a whole array is rewritten as a formula for one of its entries."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from autograd.explain.printing.sheet import Line
from autograd.explain.recording.lines import Working
from autograd.explain.simplifying import formulas
from autograd.explain.simplifying.algebra import Algebra
from autograd.explain.simplifying.formulas import Shape, added, entry, length, make, number, over
from autograd.explain.simplifying.recognise import trace
from autograd.graph import Operation
from autograd.ops import known
from autograd.program.program import Step

Place: TypeAlias = tuple[Any, ...]  # an index for each axis, and None for an axis of length 1

LETTERS = "ijklmpqrstuvw"
WITHOUT_SIGN = (known.scatter_add, known.windows, known.overlap_add, known.transpose, known.einsum)
OUTSIDE = ("an entry outside its array counts as 0",)


def needs_indices(step: Step) -> bool:
    """Whether matrix notation has no sign for it, and would show an operation of NumPy's."""
    if step.op is known.reshape:
        return not formulas.lines_up(step) or step.args[0].op is known.index and 1 not in step.shape
    is_plain = formulas.swaps_last_axes(step) or formulas.is_one_entry(step)
    return step.op in WITHOUT_SIGN and not is_plain


class Indexer:
    """The letter n runs over the examples, if there is an axis of that length."""

    def __init__(self, working: Working) -> None:
        self._working, self._counts = working, working.counts
        self._algebra = Algebra(True, working.counts)
        computed = {x.shape for x in working.names if x.op}
        # In a handout, the letters l, t and i may count the rounds of loops.
        letters = {"l": "^(", "t": "_{", "i": "_{"}  # in a handout, they may count rounds
        self._taken = {x for x, mark in letters.items() if mark in "".join(working.steps)}
        self._taken.update(working.steps, working.counts.own_names.values())
        self._data = {name for x, name in working.names.items() if x.shape in computed} | {"x", "X"}

    def line(self, line: Line) -> Line:
        if line.right is None:
            return line
        self._in_use: list[str] = []
        self._reaches_outside = False
        is_data = line.name in self._data
        place = tuple(self._letter(n, is_data) for n in line.symbol.shape)
        right = line.right
        is_softmax = right.op in (known.softmax, known.log_softmax)
        right = self._apart(_spelled_out(right) if is_softmax else right, place)
        notes = [
            tuple(self._apart(x, place) if getattr(x, "op", None) else x for x in note)
            for note in line.notes
        ]
        notes += [OUTSIDE] if self._reaches_outside else []
        return replace(line, left=self._entry(line.symbol, place), right=right, notes=notes)

    def _letter(self, length: int, may_be_examples: bool = True) -> Step | None:
        if length == 1:
            return None
        first = ["n"] if may_be_examples and length in self._counts.examples else []
        letters = itertools.chain(first, LETTERS, (f"i{k}" for k in itertools.count(1)))
        taken = self._taken.union(self._in_use)
        self._in_use.append(next(x for x in letters if x not in taken))
        return formulas.symbol(self._in_use[-1], 0, length=length)

    def _letters(self, *lengths: int) -> Place:
        return tuple(map(self._letter, lengths))

    def _apart(self, step: Any, place: Place) -> Any:
        """The entry of a part that no other factor touches. Its letters can be used again."""
        before = len(self._in_use)
        found = self._entry(step, place)
        del self._in_use[before:]
        return found

    def _entry(self, step: Any, place: Place) -> Any:
        if not isinstance(step, Step) or step in (formulas.BLANK, formulas.REST):
            return step
        place = place[len(place) - len(step.shape) :]
        place = tuple(None if n == 1 else i for n, i in zip(step.shape, place))
        writer = Indexer._elementwise if formulas.is_elementwise(step) else WRITERS.get(step.op)
        has_entries = step.size and all(x.size for x in step.operands if x.dtype is not None)
        if writer and has_entries and (found := writer(self, step, place)):
            return found
        if formulas.is_identity(step):
            return _same(*place)
        indices = [i for i in place if i is not None]
        return make(entry, step, *indices, like=()) if indices else step

    def _elementwise(self, step: Step, place: Place) -> Step:
        if step.op in (known.broadcast_to, known.multiply):
            return _product([self._entry(x, place) for x in step.args])
        top = self._entry if step.op in (known.divide, known.negative) else self._apart
        entries = [top(step.args[0], place), *(self._apart(x, place) for x in step.args[1:])]
        return replace(step, args=tuple(entries), example=np.zeros((), step.dtype))

    def _reshape(self, step: Step, place: Place) -> Any:
        (x,), kept = step.args, (i for i, n in zip(place, step.shape) if n != 1)
        if not formulas.lines_up(step):
            return None
        return self._entry(x, tuple(None if n == 1 else next(kept) for n in x.shape))

    def _transpose(self, step: Step, place: Place) -> Any:
        return self._entry(step.args[0], tuple(place[i] for i in np.argsort(step.options["axes"])))

    def _total(self, step: Step, place: Place) -> Step:
        (x,), axes = step.args, formulas.reduced_axes(step)
        keeps_axes = len(place) == len(x.shape)
        outer = (i for axis, i in enumerate(place) if not keeps_axes or axis not in axes)
        letters = self._letters(*(x.shape[axis] for axis in axes))
        inner = iter(letters)
        at = tuple(next(inner if axis in axes else outer) for axis in range(len(x.shape)))
        body = self._entry(x, at)
        op: Any = step.op
        total = _over(letters, body, known.sum if op is known.mean else op)
        if op is not known.mean or x.size == step.size:
            return total
        self._counts.in_means.add(count := self._counts.symbol(x.size // step.size))
        return make(known.divide, total, count)

    def _contraction(self, step: Step, place: Place) -> Step:
        inputs, output = _subscripts(step)
        lengths: dict[str, int] = {}
        for x, subscripts in zip(step.args, inputs):
            for subscript, n in zip(subscripts, x.shape):
                lengths[subscript] = n if n != 1 else lengths.get(subscript, 1)
        summed = [subscript for subscript in lengths if subscript not in output]
        letters = self._letters(*(lengths[subscript] for subscript in summed))
        at = dict(zip([*output, *summed], [*place, *letters]))
        places = (tuple(at[s] for s in own) for own in inputs)
        return _over(letters, _product(list(map(self._entry, step.args, places))))

    def _index(self, step: Step, place: Place) -> Any:
        x = step.args[0]
        if not (parts := _simple_key(step.args[1:], x.shape)):
            return None
        rank = len(parts[0].shape) if isinstance(parts[0], Step) else 0
        free = iter(place[rank:])

        def index(part: Any) -> Any:
            if isinstance(part, range):
                return self._added(part.start, (part.step, next(free)))
            return self._entry(part, place[:rank])

        return self._entry(x, tuple(map(index, parts)))

    def _scatter(self, step: Step, place: Place) -> Step | None:
        """The reverse of indexing: add up the entries that were taken from this place."""
        g, *key = step.args
        parts = _simple_key(key, step.shape) if len(step.options["lengths"]) == 1 else []
        if not parts or any(isinstance(part, range) and abs(part.step) != 1 for part in parts):
            return None
        rows = parts[0] if isinstance(parts[0], Step) else None
        if rows and self._counts_from_the_end(rows):
            return None
        letters = self._letters(*(rows.shape if rows else ()))
        tests, inner, shifted = [], list(letters), []
        for part, i, n in zip(parts, place, step.shape):
            if not isinstance(part, range):
                tests += [_same(i, self._entry(part, letters))] * (n > 1)
                continue
            inner.append(self._added(-part.start * part.step, (part.step, i)))
            shifted += [len(inner) - 1] * (len(part) < n)
        if len(inner) != len(g.shape):
            return None
        return _over(letters, _product([*tests, self._entry_or_zero(g, inner, shifted)]))

    def _one_hot(self, step: Step, place: Place) -> Step | None:
        if self._counts_from_the_end(step.args[0]):
            return None
        return _same(place[-1], self._entry(step.args[0], place[:-1]))

    def _counts_from_the_end(self, rows: Any) -> bool:
        """Then [i = y] would be false, as it is for y = −1."""
        return bool(np.min(formulas.evaluate(_as_step(rows), self._working.values)) < 0)

    def _windows(self, step: Step, place: Place) -> Any:
        *inner, offset = place
        axis = step.options["axis"]
        inner[axis] = self._added(0, (1, inner[axis]), (1, offset))
        return self._entry(step.args[0], tuple(inner))

    def _overlap_add(self, step: Step, place: Place) -> Step:
        (x,), axis, inner = step.args, step.options["axis"] % len(place), list(place)
        (offset,) = self._letters(x.shape[-1])
        inner[axis] = self._added(0, (1, place[axis]), (-1, offset))
        shifted = [axis] * (offset is not None)
        return _over((offset,), self._entry_or_zero(x, [*inner, offset], shifted))

    def _convolve(self, step: Step, place: Place) -> Step:
        longer, shorter = sorted(step.args, key=lambda x: -x.size)
        is_full, last = step.size > longer.size, shorter.size - 1
        (k,) = self._letters(shorter.size)
        terms = []
        for j in (k, self._added(last, (-1, k))):  # the sum can run in either direction
            i = self._added(0 if is_full else last, (1, place[0]), (-1, j))
            x = self._entry_or_zero(longer, [i], [0] * is_full)
            terms.append(_product([x, self._entry(shorter, (j,))]))
        return _over((k,), min(terms, key=length))

    def _added(self, start: int, *terms: tuple[int, Any]) -> Any:
        """An index such as i + k − 2, from a number and pairs of a factor and an index."""
        if not start and len(terms) == 1 and terms[0][0] == 1:
            return terms[0][1] or 0
        parts = [make(known.multiply, number(factor), _as_step(i)) for factor, i in terms]
        total = self._algebra.simplify(added([*parts, number(start)]), expands=True)
        return total if (value := formulas.number_in(total)) is None else int(value)

    def _entry_or_zero(self, x: Step, place: list[Any], axes: list[int]) -> Step:
        """Along these axes, the place may be outside x."""
        body, tests = self._entry(x, tuple(place)), []
        for index, n in ((place[axis], x.shape[axis]) for axis in axes):
            if _is_zero_outside(body, index, n):
                self._reaches_outside = True
            elif n == 1:
                tests.append(_same(index, 0))
            else:
                bounds = (known.greater_equal, 0), (known.less, n)
                tests += [make(op, _as_step(index), number(bound)) for op, bound in bounds]
        return _product([*tests, body])


WRITERS: dict[Operation | None, Callable[[Indexer, Step, Place], Step | None]] = {
    known.broadcast_to: Indexer._elementwise,
    known.reshape: Indexer._reshape,
    known.transpose: Indexer._transpose,
    **dict.fromkeys((known.sum, known.mean, known.prod, known.max, known.min), Indexer._total),
    **dict.fromkeys((known.matmul, known.outer, known.einsum, trace), Indexer._contraction),
    known.index: Indexer._index,
    known.scatter_add: Indexer._scatter,
    known.windows: Indexer._windows,
    known.overlap_add: Indexer._overlap_add,
    known.convolve: Indexer._convolve,
    known.one_hot: Indexer._one_hot,
    known.pick: lambda self, x, at: self._entry(x.args[0], (*at, self._entry(x.args[1], at))),
    known.logsumexp: lambda self, x, at: self._entry(_spelled_out(x), at),
    known.var: lambda self, x, at: None if x.options["ddof"] else self._entry(_spelled_out(x), at),
}


def _as_step(index: Any) -> Step:
    return index if isinstance(index, Step) else number(index or 0)


def _same(*indices: Any) -> Step:
    return make(known.equal, *map(_as_step, indices))


def _simple_key(key: Any, shape: Shape) -> list[Any]:
    """A part for each axis: a whole number, a range, or first an array. Empty for other keys."""
    parts = [*key, *[slice(None)] * (len(shape) - len(key))]
    has_rows = bool(parts) and isinstance(parts[0], Step) and parts[0].dtype.kind in "iu"
    allowed = (slice,) if has_rows else (slice, int)
    if any(type(part) not in allowed for part in parts[has_rows:]):
        return []
    return [part if isinstance(part, Step) else range(n)[part] for part, n in zip(parts, shape)]


def _is_zero_outside(term: Step, index: Any, n: int) -> bool:
    """Whether the term has a factor x[index], for an axis of length n."""
    if term.op is entry:
        return (index, n) in zip(term.args[1:], formulas.squeezed(term.args[0].shape))
    inside = [_is_zero_outside(x, index, n) for x in term.operands]
    if term.op in (known.add, known.subtract, known.negative):
        return all(inside)
    is_product = term.op in (known.multiply, over) and any(inside)
    return is_product or term.op is known.divide and inside[0]


def _spelled_out(step: Step) -> Step:
    """A softmax, a log-sum-exp or a variance, written with its sum."""
    (x,), axes = step.args, formulas.reduced_axes(step)
    kept = tuple(1 if i in axes else n for i, n in enumerate(x.shape))
    along: Any = {"axis": axes, "keepdims": True, "like": kept}
    total = make(known.sum, make(known.exp, x), **along)
    if step.op is known.softmax:
        return make(known.divide, make(known.exp, x), total)
    if step.op is known.log_softmax:
        return make(known.subtract, x, make(known.log, total))
    if step.op is known.logsumexp:
        return make(known.reshape, make(known.log, total), shape=step.shape)
    squares = make(known.power, make(known.subtract, x, make(known.mean, x, **along)), number(2))
    variance = make(known.mean, squares, **along)
    return make(known.reshape, variance, shape=step.shape)


def _subscripts(step: Step) -> tuple[list[str], str]:
    """The product, in einsum's letters."""
    if step.op is not known.matmul:
        spec = {known.outer: "i,j->ij", trace: "ii->"}.get(step.op) or step.options["spec"]
        inputs, output = spec.split("->")
        return inputs.split(","), output
    a, b = (len(x.shape) for x in step.args)
    stack = "ABCDEFGH"[: max(a, b, 2) - 2]
    left, right = (stack + "ik")[-a:], (stack + "kj")[-b:] if b > 1 else "k"
    return [left, right], stack + "i" * (a > 1) + "j" * (b > 1)


def _factors(x: Step) -> list[Step]:
    return [y for part in x.args for y in _factors(part)] if x.op is known.multiply else [x]


def _product(parts: list[Step]) -> Step:
    """A sum comes last, so that no other factor seems to be inside it."""
    factors = [x for part in parts for x in _factors(part) if formulas.number_in(x) != 1]
    factors.sort(key=lambda x: (x.args[0] if x.op is known.divide else x).op is over)
    return functools.reduce(functools.partial(make, known.multiply), factors or [number(1)])


def _over(letters: Place, body: Step, op: Operation = known.sum) -> Step:
    for letter in reversed([x for x in letters if x is not None]):
        body = make(over, letter, body, reduction=op, like=())
    return body
