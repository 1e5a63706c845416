"""Index notation. A formula for a whole array is rewritten as a formula for one of its entries.

The method `_write_NAME` gives an entry of the built-in operation NAME. If there is none, or it
returns None, the indices stand after the whole operation.
"""

import functools
import itertools
import math
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from autograd.explain.printing.sheet import Line
from autograd.explain.recording.lines import Working
from autograd.explain.recording.rules import as_textbook
from autograd.explain.simplifying import formulas
from autograd.explain.simplifying.algebra import Algebra
from autograd.explain.simplifying.formulas import Shape, added, entry, length, make, number, over
from autograd.graph import Operation, known
from autograd.program.program import Step, example_of

Place: TypeAlias = tuple[Any, ...]  # an index for each axis, and None for an axis of length 1
Digit: TypeAlias = tuple[Any, int]  # an index, and the number of its values

LETTERS = "ijklmpqrstuvw"
WITHOUT_SIGN = (known.scatter_add, known.windows, known.overlap_add, known.transpose, known.einsum)
SPELLED_OUT: dict[Operation | None, Any] = {
    known.softmax: lambda x, **along: np.exp(x) / np.exp(x).sum(**along),
    known.log_softmax: lambda x, **along: x - np.log(np.exp(x).sum(**along)),
    known.logsumexp: lambda x, **along: np.log(np.exp(x).sum(**along)),
    known.var: lambda x, **along: ((x - x.mean(**along)) ** 2).mean(**along),
}
OUTSIDE = ("an entry outside its array counts as 0",)


def needs_indices(step: Step) -> bool:
    """Whether matrix notation has no sign for it, and would show an operation of NumPy's."""
    if step.op is known.reshape:
        return not formulas.lines_up(step) or step.args[0].op is known.index and 1 not in step.shape
    is_plain = formulas.swaps_last_axes(step) or formulas.is_one_entry(step)
    has_no_rows = step.op is known.sum and len(step.args[0].shape) > 2 and step.size > 1
    return has_no_rows or step.op in WITHOUT_SIGN and not is_plain


class Indexer:
    """Rewrites one line. With style="index", the letter n runs over the examples."""

    def __init__(self, working: Working) -> None:
        self._working, self._counts = working, working.counts
        self._in_use, self._reaches_outside = list[str](), False
        self._digits: dict[Digit, list[Digit]] = {}  # of an index such as 3 i + j
        computed = {x.shape for x in working.names if x.op}
        letters = {"l": "^(", "t": "_{", "i": "_{"}  # in a handout, they may count rounds
        self._taken = {x for x, mark in letters.items() if mark in "".join(working.steps)}
        self._taken.update(working.steps, set(working.counts.held.values()) - {"n"})
        self._data = {name for x, name in working.names.items() if x.shape in computed} | {"x", "X"}

    def line(self, line: Line) -> Line:
        """The line for one entry of its value."""
        place = tuple(self._letter(n, line.name in self._data) for n in line.symbol.shape)
        right = line.right or line.left
        right = self._apart(_spelled_out(right) if right.op in formulas.SOFTMAXES else right, place)
        new = {x: self._apart(x, place) for y in line.notes for x in y if getattr(x, "op", None)}
        notes = [tuple(new.get(x, x) for x in note) for note in line.notes]
        notes += [OUTSIDE] if self._reaches_outside else []
        return replace(line, left=self._entry(line.symbol, place), right=right, notes=notes)

    def _letter(self, length: int, may_be_examples: bool = True) -> Step | None:
        if length == 1:
            return None
        is_examples = may_be_examples and length in self._counts.examples
        first = ["n"] if is_examples and self._counts.has_indices else []  # else n is a length
        letters = itertools.chain(first, LETTERS, (f"i{k}" for k in itertools.count(1)))
        self._in_use.append(next(x for x in letters if x not in {*self._taken, *self._in_use}))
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
        kind = "elementwise" if formulas.is_elementwise(step) else formulas.kind_of(step)
        writer = getattr(self, f"_write_{kind}", None)
        has_entries = step.size and all(x.size for x in step.operands if x.dtype is not None)
        if writer and has_entries and (found := writer(step, place)):
            return found
        if formulas.is_identity(step):
            return _same(*place)
        indices = [i for i in place if i is not None]
        return make(entry, step, *indices, like=()) if indices else step

    def _write_elementwise(self, step: Step, place: Place) -> Step:
        if step.op in (known.broadcast_to, known.multiply):
            return _product([self._entry(x, place) for x in step.args])
        top = self._entry if step.op in (known.divide, known.negative) else self._apart
        entries = [top(step.args[0], place), *(self._apart(x, place) for x in step.args[1:])]
        return replace(step, args=tuple(entries), example=np.zeros((), step.dtype))

    def _write_reshape(self, step: Step, place: Place) -> Any:
        """The indices are the digits of an entry's position. Share them out among x's axes."""
        (x,), inner = step.args, []
        waiting = [(i, n) for i, n in zip(place, step.shape) if n != 1]
        for n in x.shape:
            digits: list[Digit] = []
            while (room := n // math.prod(size for _, size in digits)) > 1:
                index, size = waiting.pop(0)
                if room % size == 0:
                    digits.append((index, size))
                elif parts := self._digits.get((index, size)) or self._split(index, size, room):
                    waiting[:0] = parts
                else:
                    return None
            inner.append(self._joined(digits))
        return self._entry(x, tuple(inner))

    def _split(self, letter: Any, size: int, first: int) -> list[Digit]:
        """Make the letter j mean 3 j + j′, also where it is written already."""
        if size % first or getattr(letter, "options", {}).get("length") != size:
            return []
        primed = itertools.accumulate(itertools.repeat("′"), initial=f"{letter.name}′")
        spare = letter.options.get("spare", primed)  # the parts of one letter share these names
        names = (letter.name, first), (next(spare), size // first)
        digits = [(formulas.symbol(name, 0, length=n, spare=spare), n) for name, n in names]
        vars(letter).update(vars(self._joined(digits)))
        return self._digits.setdefault((letter, size), digits)

    def _joined(self, digits: list[Digit]) -> Any:
        """One index, such as 3 i + j, for these digits."""
        size, *strides = (math.prod(n for _, n in digits[k:]) for k in range(len(digits) + 1))
        index = self._added(0, *zip(strides, (i for i, _ in digits)))
        if len(digits) > 1:
            self._digits[index, size] = digits
        return index

    def _write_transpose(self, step: Step, place: Place) -> Any:
        return self._entry(step.args[0], tuple(place[i] for i in np.argsort(step.options["axes"])))

    def _write_sum(self, step: Step, place: Place) -> Step:
        (x,), axes = step.args, formulas.reduced_axes(step)
        keeps_axes = len(place) == len(x.shape)
        outer = (i for axis, i in enumerate(place) if not keeps_axes or axis not in axes)
        letters = self._letters(*(x.shape[axis] for axis in axes))
        inner = iter(letters)
        at = tuple(next(inner if axis in axes else outer) for axis in range(len(x.shape)))
        total = _over(letters, self._entry(x, at), known.sum if step.op is known.mean else step.op)
        if step.op is not known.mean or x.size == step.size:
            return total
        return make(known.divide, total, self._counts.symbol(x.size // step.size))

    def _write_einsum(self, step: Step, place: Place) -> Step:
        inputs, output = _subscripts(step)
        axes = zip("".join(inputs), (n for x in step.args for n in x.shape))
        summed = {subscript: n for subscript, n in axes if n != 1 and subscript not in output}
        letters = self._letters(*summed.values())
        at = dict(zip([*output, *summed], [*place, *letters]))
        places = (tuple(map(at.get, own)) for own in inputs)
        return _over(letters, _product(list(map(self._entry, step.args, places))))

    def _write_index(self, step: Step, place: Place) -> Any:
        x, *key = step.args
        if not (parts := _simple_key(key, x.shape)):
            return None
        rank = len(getattr(parts[0], "shape", ()))
        parts[0], free = self._entry(parts[0], place[:rank]), iter(place[rank:])
        at = (self._added(i.start, (i.step, next(free))) if type(i) is range else i for i in parts)
        return self._entry(x, tuple(at))

    def _write_scatter_add(self, step: Step, place: Place) -> Step | None:
        """The reverse of indexing: add up the entries that were taken from this place."""
        g, *key = step.args
        parts = _simple_key(key, step.shape) if len(step.options["lengths"]) == 1 else []
        if not parts or any(self._counts_from_the_end(x) for x in parts if isinstance(x, Step)):
            return None
        letters = self._letters(*getattr(parts[0], "shape", ()))
        tests, inner, shifted = [], list(letters), []
        for part, i, n in zip(parts, place, step.shape):
            if not isinstance(part, range):
                tests += [_same(i, self._entry(part, letters))] * (n > 1)
            elif abs(part.step) == 1:
                inner.append(self._added(-part.start * part.step, (part.step, i)))
                shifted += [len(inner) - 1] * (len(part) < n)
            else:
                letters += self._letters(len(part))
                inner.append(letters[-1])
                tests.append(_same(i, self._added(part.start, (part.step, letters[-1]))))
        if len(inner) != len(g.shape):
            return None
        return _over(letters, _product([*tests, self._entry_or_zero(g, inner, shifted)]))

    def _write_one_hot(self, step: Step, place: Place) -> Step | None:
        test = _same(place[-1], self._entry(step.args[0], place[:-1]))
        return None if self._counts_from_the_end(step.args[0]) else test

    def _counts_from_the_end(self, rows: Any) -> bool:
        """Then [i = y] would be false, as it is for y = −1."""
        return bool(np.min(formulas.evaluate(_as_step(rows), self._working.values)) < 0)

    def _write_windows(self, step: Step, place: Place) -> Any:
        (*inner, offset), axis = place, step.options["axis"]
        inner[axis] = self._added(0, (1, inner[axis]), (1, offset))
        return self._entry(step.args[0], tuple(inner))

    def _write_pad(self, step: Step, place: Place) -> Step | None:
        if step.op is not known.constant_pad or np.any(step.options["constant_values"]):
            return None
        widths = step.options["pad_width"]
        inner = [self._added(-before, (1, i)) for (before, _), i in zip(widths, place)]
        return self._entry_or_zero(step.args[0], inner, [*np.flatnonzero(np.any(widths, axis=1))])

    def _write_overlap_add(self, step: Step, place: Place) -> Step:
        (x,), axis, inner = step.args, step.options["axis"] % len(place), list(place)
        (offset,) = self._letters(x.shape[-1])
        inner[axis] = self._added(0, (1, place[axis]), (-1, offset))
        return _over((offset,), self._entry_or_zero(x, [*inner, offset], [axis] if offset else []))

    def _write_convolve(self, step: Step, place: Place) -> Step:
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
        total = Algebra(True, self._counts).simplify(added([*parts, number(start)]), expands=True)
        return total if (value := formulas.number_in(total)) is None else int(value)

    def _entry_or_zero(self, x: Step, place: list[Any], axes: list[int]) -> Step:
        """Along these axes, the place may be outside x."""
        body, tests = self._entry(x, tuple(place)), []
        for index, n in ((place[axis], x.shape[axis]) for axis in axes):
            if _is_zero_outside(body, index, n):
                self._reaches_outside = True
            else:
                bounds = (known.greater_equal, 0), (known.less, n)
                tests += [make(op, _as_step(index), number(bound)) for op, bound in bounds]
        return _product([*tests, body])

    def _write_pick(self, step: Step, place: Place) -> Any:
        return self._entry(step.args[0], (*place, self._entry(step.args[1], place)))

    def _write_var(self, step: Step, place: Place) -> Any:
        return None if step.options.get("ddof") else self._entry(_spelled_out(step), place)

    _write_mean = _write_prod = _write_max = _write_min = _write_sum
    _write_matmul = _write_outer = _write_tr = _write_einsum
    _write_broadcast_to, _write_logsumexp = _write_elementwise, _write_var


def _as_step(index: Any) -> Step:
    return index if isinstance(index, Step) else number(index or 0)


def _same(*indices: Any) -> Step:
    return make(known.equal, *map(_as_step, indices))


def _simple_key(key: Any, shape: Shape) -> list[Any]:
    """A part for each axis: a whole number, a range, or first an array. Empty for other keys."""
    parts = [*key, *[slice(None)] * (len(shape) - len(key))]
    fixed = [np.asarray(example_of(x)) for x in parts if type(x) is not slice]
    is_rows = len(fixed) == 1 and type(parts[0]) is not slice
    if any(x.dtype.kind not in "iu" or x.ndim and not is_rows for x in fixed):
        return []
    return [part if isinstance(part, Step) else range(n)[part] for part, n in zip(parts, shape)]


def _is_zero_outside(term: Step, index: Any, n: int) -> bool:
    """Whether the term has a factor x[index], for an axis of length n."""
    if term.op is entry:
        return (index, n) in zip(term.args[1:], formulas.squeezed(term.args[0].shape))
    parts = {known.multiply: term.args, over: term.args[1:], known.divide: term.args[:1]}
    return any(_is_zero_outside(x, index, n) for x in parts.get(term.op, ()))


def _spelled_out(step: Step) -> Step:
    """A softmax, a log-sum-exp or a variance, written with its sum."""
    along = {"axis": formulas.reduced_axes(step), "keepdims": True}
    formula = formulas.formula_of(SPELLED_OUT[step.op], step.args[0], read=as_textbook, **along)
    return make(known.reshape, formula, shape=step.shape)


def _subscripts(step: Step) -> tuple[list[str], str]:
    """The product, in einsum's letters."""
    if step.op is not known.matmul:
        spec = step.options.get("spec") or ("i,j->ij" if step.op is known.outer else "ii->")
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


def _over(letters: Place, body: Step, op: Operation | None = known.sum) -> Step:
    """The body summed over the letters. A letter that was split has become several."""
    for letter in reversed([y for x in letters if x for y in formulas.symbols_in(x)]):
        body = make(over, letter, body, reduction=op, like=())
    return body
