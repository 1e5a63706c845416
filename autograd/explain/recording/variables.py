"""Find the graph's plain arrays and numbers among the caller's variables, so that they have names.

The graph keeps only copies, so they are compared by value. If there is doubt, no name is given.
"""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from autograd.explain.printing.spelling import MATH_NAME
from autograd.explain.recording.counts import Counts
from autograd.explain.recording.loops import families, find_loops, stem_of
from autograd.explain.recording.names import choose_names, parameter_name, singular, users_of
from autograd.explain.recording.values import Recording
from autograd.explain.simplifying.formulas import evaluate, is_range, make, squeezed, symbol
from autograd.graph import Node
from autograd.ops import known
from autograd.program.program import Step, call, constant
from autograd.support.arrays import Array
from autograd.support.hooks import user_frames
from autograd.tensor import Tensor

ORDINARY = (0, 0.5, 1, 2)  # a variable often has one of these values by chance
# Other words, such as lr or tolerance, name no part of a loss. They would match only by chance.
COEFFICIENT = re.compile("reg|lam|eps|decay|wd|penalty|coef|weight|streng|temp|scale|margin|slope")
LABELS = ("y", "label", "target", "o")
MOST_SEARCHED = 10**6  # entries of one array, when looking for a row
MOST_ITEMS = 200  # of one list or dict
ARITHMETIC = (known.add, known.subtract, known.multiply, known.divide)


class Variables:
    """What the code that called `explain` can see."""

    def __init__(self) -> None:
        self.held: dict[str, Any] = {}
        self.numerals: set[Any] = set()  # in its own code, where they may also define variables
        self.inner_numerals: set[Any] = set()  # in the functions that it calls or defines
        for frame in user_frames()[:1]:
            for name, value in [*frame.f_locals.items(), *frame.f_globals.items()]:
                if name.isidentifier() and name[0] != "_":
                    self.held.setdefault(name, value)
            self.numerals = set(frame.f_code.co_consts)
            called = map(self.held.get, frame.f_code.co_names)
            codes = [x.__code__ for x in called if type(x) is FunctionType]
            codes += [x for x in self.numerals if type(x) is CodeType]
            self.inner_numerals.update(*(x.co_consts for x in codes if x is not frame.f_code))

    def node_names(self) -> dict[Node, str]:
        """A variable's name comes first. But a loop's variable also holds the last of a list."""
        held = {x.node: name for name, x in reversed(self.held.items()) if isinstance(x, Tensor)}
        keyed, listed = {}, {}
        for name, container in reversed(self.held.items()):
            found = [item for item in _contents(container, name) if isinstance(item[2], Tensor)]
            is_loop = any(x.node not in held for *_, x in found)
            for stem, number, x in found:
                if number is None:
                    keyed[x.node] = stem
                elif is_loop and number >= 0 and (x.op or MATH_NAME.fullmatch(singular(stem))):
                    stem = stem if x.op else singular(stem)
                    listed[x.node] = f"{stem}{'_' * stem[-1].isdigit()}{number}"
                elif is_loop and number == found[-1][1]:  # in `layers`, their roles name weights
                    held.pop(x.node, None)
        return keyed | held | listed

    def arrays(self) -> dict[str, Array]:
        """The plain arrays by name. `params["W"]` is called W, and `xs[3]` is called so."""
        found = {id(x): (name, x) for name, x in reversed(self.held.items())}
        for stem, k, x in (item for name, y in self.held.items() for item in _contents(y, name)):
            if k is not None or id(x) not in found:
                found[id(x)] = stem if k is None else f"{stem}[{k}]", x
        values = {name: x.node.value if _is_data(x) else x for name, x in reversed(found.values())}
        return {k: x for k, x in values.items() if type(x) is np.ndarray and x.dtype.kind in "fiub"}


def _is_data(x: Any) -> bool:
    return isinstance(x, Tensor) and not x.requires_grad


def _contents(box: Any, name: str, number: Any = None, depth: int = 2) -> Iterator[Any]:
    """Each item, with the name and the number on the way to it: W and 2 for p[2]["W"]."""
    if isinstance(box, Tensor | np.ndarray) and depth < 2:
        yield name, number, box
    elif type(box) in (list, tuple, dict) and len(box) <= MOST_ITEMS and depth:
        for key, x in list(box.items() if type(box) is dict else enumerate(box)):
            if type(key) is int:
                yield from _contents(x, name, key if number is None else number, depth - 1)
            elif isinstance(key, str) and key.isidentifier():
                yield from _contents(x, key, number, depth - 1)


def with_named_data(recording: Recording, variables: Variables) -> Recording:
    """The recording with a name for every input: the caller's, or else one for its role."""
    finder = _ArrayFinder(recording, variables)
    recording = recording.rewrite(finder.meaning)
    taken = [step.name for step in recording.program.steps if step.name]
    for step, name in choose_names(recording, recording.program.inputs, taken).items():
        step.options["is_made_up"], step.name = not step.name, name
    recording = finder.with_entries(recording)
    for x in set(finder.symbols).intersection(recording.program.inputs):
        recording.values[x] = np.array(recording.values[x])  # the caller may change its own
    return recording


class _ArrayFinder:
    """Says which variable an unnamed array is, or which formula, such as 1 − y, X[B] or xs[t]."""

    def __init__(self, recording: Recording, variables: Variables) -> None:
        self.values, self.users, self.held = recording.values, users_of(recording), variables.held
        self.weights = set(recording.program.inputs).intersection(recording.gradients)
        data = [x for x in recording.program.inputs if x not in self.weights]
        self.roles = {x: parameter_name(x, self.users[x][0]) for x in data if not x.name}
        taken = recording.names()
        arrays = {symbol(name, x): x for name, x in variables.arrays().items() if name not in taken}
        self.symbols = [*(x for x in data if x.name), *arrays]
        self.values |= arrays
        self.chosen: Counter[Any] = Counter()
        self.unnamed: dict[Any, Step] = {}

    def meaning(self, step: Step, old: Step) -> Step | None:
        """A rule for `rewrite`."""
        if step not in self.roles:
            return None
        value, user = self.values[step], self.users[step][0]
        keys = [x for x in user.operands[1:] if user.op in (known.index, known.assign)]
        ranges = [x for x in keys if is_range(constant(np.ravel(self.values.get(x, -1))))]
        if len(keys) > 1 and step in ranges[:1]:  # a second range may be class numbers
            return constant(value)
        found = self._variable(value, self.roles[step])
        if value.size and (value != value.flat[0]).any():  # zeros would equal too much by chance
            rows = dict(self._rows(value))
            # The last row of a loop is also the loop's variable.
            found = self._next({k: x for k, x in rows.items() if self.chosen[k[0]]}, user) or found
            found = found or next(self._formulas(value), None) or self._next(rows, user)
            found = found or self.unnamed.setdefault((user.op, value.shape, value.tobytes()), step)
        if not found:
            return constant(value[()]) if not value.ndim and value.dtype.kind == "f" else None
        self.chosen[found] += 1
        if found.shape != step.shape == found.shape[::-1] and len(step.shape) == 2:
            found = call(known.transpose, found, axes=(1, 0))
        elif found.shape != step.shape:
            found = call(known.reshape, found, shape=step.shape)
        return found if found.dtype == step.dtype else call(known.cast, found, dtype=step.dtype)

    def _is(self, formula: Step, value: Array) -> bool:
        """Whether the formula gives the value, perhaps cast, or with other axes of length 1."""
        is_alike = value.dtype.kind == "f" or (formula.dtype == bool) == (value.dtype == bool)
        with suppress(IndexError, TypeError), np.errstate(all="ignore"):
            if is_alike and squeezed(formula.shape) == squeezed(value.shape):
                found = evaluate(formula, self.values).ravel()
                found = found.astype(value.dtype) if value.dtype.kind == "f" else found
                return np.array_equal(found, value.ravel(), equal_nan=True)
        return False

    def _variable(self, value: Array, role: str | None) -> Step | None:
        equals = [x for x in self.symbols if "[" not in str(x.name) and self._is(x, value)]
        if role == "y":  # a target that only happens to equal an input
            equals = [x for x in equals if x.name == role or not self.chosen[x]]
        free = [x for x in equals if x.name not in self.roles.values()]  # no operation wants them
        equals = [x for x in equals if x.name == role] or free or equals
        return equals[0] if len(equals) == 1 else None

    def _rows(self, value: Array) -> Iterator[tuple[Any, Step]]:
        """The items of lists and the rows and columns of arrays that equal the value."""
        for x, axis in itertools.product(self.symbols, (0, 1)):
            rest = squeezed(x.shape[:axis] + x.shape[axis + 1 :])
            if "[" in str(x.name) and self._is(x, value):
                yield (stem_of(x.name), x), x
            elif value.size < x.size <= MOST_SEARCHED and rest == squeezed(value.shape):
                rows = np.moveaxis(self.values[x], axis, 0).reshape(x.shape[axis], -1)
                for k in np.flatnonzero((rows.astype(value.dtype) == value.ravel()).all(axis=1)):
                    yield (x, axis, k), call(known.index, x, *[slice(None)] * axis, int(k))

    def _next(self, rows: dict[Any, Step], user: Step) -> Step | None:
        """A loop takes equal rows in order, and each of its weights meets each row once."""
        near = [x.args[0] if x.op is known.transpose else x for x in user.operands]
        use = user.op, *(x for x in near if x in self.weights)
        if key := min(rows, key=lambda key: self.chosen[use, key], default=None):
            self.chosen.update([key[0], (use, key)])
        return rows.get(key)

    def _formulas(self, value: Array) -> Iterator[Step]:
        ways = [x for x in self.symbols if x.size == value.size]
        for x in [x for x in ways if len(x.shape) == 2]:
            ways.append(make(known.transpose, x, axes=(1, 0), like=x.shape[::-1]))
        for rows in (x for x in self.symbols if x.dtype.kind in "iu" and x.shape):
            tables = [x for x in self.symbols if rows.shape + x.shape[1:] == value.shape]
            ways += [make(known.index, x, rows, like=value.shape) for x in tables]
            if rows.shape == value.shape[:-1]:
                ways.append(make(known.one_hot, rows, classes=value.shape[-1], like=value.shape))
        for x in (y for way in ways for y in _with_signs(way) if y.op and self._is(y, value)):
            yield replace(x, example=evaluate(x, self.values))

    def with_entries(self, recording: Recording) -> Recording:
        """The numerals that a loop takes from a list become y[0], y[1] and so on, or 1 − y[0]."""
        for name in sorted(self.held.keys() - recording.names()):
            if type(x := self.held[name]) in (list, tuple) and all(map(_is_number, x)):
                self.symbols.append(table := symbol(name, x))
                self.values[table] = np.array(x)
        tables = [x for x in self.symbols if len(x.shape) == 1]
        ways = [(x, i, y) for x in tables for i, y in enumerate(_with_signs(x))]
        entries: dict[tuple[Step, int], Step] = {}
        for members in families(find_loops(recording)):
            fitting = [x for x in ways if members[0].op in ARITHMETIC or x[2].dtype.kind in "iu"]
            for slot, column in enumerate(zip(*(x.args for x in members))):
                numbers = np.array([x if _is_number(x) else np.nan for x in map(_plain, column)])
                found = [x for x in fitting if np.ptp(numbers) > 0 and self._is(x[2], numbers)]
                for k, step in enumerate(members if len(found) == 1 else ()):
                    table, sign, _ = found[0]
                    entries[step, slot] = _with_signs(call(known.index, table, k))[sign]

        def with_entry(step: Step, old: Step) -> Step | None:
            args = tuple(entries.get((old, slot), x) for slot, x in enumerate(step.args))
            return replace(step, args=args) if args else None

        return recording.rewrite(with_entry)


def _with_signs(x: Step) -> list[Step]:
    return [x, make(known.subtract, 1, x), make(known.negative, x)]


def _plain(x: Any) -> Any:
    return x.example if getattr(x, "is_constant", False) else x


def with_named_numbers(recording: Recording, variables: Variables, counts: Counts) -> Recording:
    """A number in a formula becomes λ, λ / 2, √d, 1 / n and the like, if it is one."""
    numbers = {name: x for name, x in (variables.held | {"pi": math.pi}).items() if _is_number(x)}
    free = [name for name in numbers if name not in recording.names()]
    symbols = {name: Step(None, (), np.asarray(numbers[name]), name=name) for name in free}
    recording.values |= {x: x.example for x in symbols.values()} | counts.values()
    ways = _ways_to_make_numbers(symbols, counts.likely)
    groups = [{way: float(evaluate(way, recording.values)) for way in group} for group in ways]
    held, uses = [counts.symbols.get(n) for n in counts.held], recording.program.uses()

    def formula_for(x: Any, divides: bool) -> Step | None:
        if not _is_number(x) or type(x) is float and abs(x) in variables.inner_numerals:
            return None
        if abs(x) in ORDINARY and not (x == 2 and divides and type(x) is not int):  # √4
            return None
        for group in groups:
            found = [way for way, y in group.items() if math.isclose(abs(x), y, rel_tol=1e-14)]
            found = [y for y in found if y.op or y.dtype.kind == "f" or divides or y in held]
            if found := [y for y in found if not y.op or abs(x) not in variables.numerals - {2}]:
                signed = found[0] if x > 0 else make(known.negative, found[0])
                return signed if len(found) == 1 else None
        return None

    def find(step: Step, old: Step) -> Step | None:
        if step.op in ARITHMETIC:
            a, b = map(_plain, step.args)
            new = formula_for(a, False), formula_for(b, step.op is known.divide)
            return replace(step, args=tuple(y or x for x, y in zip(step.args, new)))
        is_class = step.op in (known.index, known.pick) and [*map(type, step.args[1:])] == [int]
        for name in LABELS if is_class and uses[old.args[0]] == 1 else ():
            if name in symbols and numbers[name] == step.args[1]:
                return replace(step, args=(step.args[0], symbols[name]))
        return None

    return recording.rewrite(find)


def _is_number(x: Any) -> bool:
    is_real = isinstance(x, int | float | np.floating | np.integer) and x is not True
    return is_real and -1e18 < x < 1e18


def _ways_to_make_numbers(symbols: dict[str, Step], counts: list[Step]) -> Iterator[list[Step]]:
    """Formulas for numbers, in groups. The most likely group comes first."""
    over = partial(make, known.divide)
    useful = {name: x for name, x in symbols.items() if 0 < x.example != 1 and name != "eta"}
    likely = [name for name in useful if MATH_NAME.fullmatch(name) or COEFFICIENT.search(name)]
    floats = [useful[name] for name in likely if useful[name].dtype.kind == "f"]
    sizes = [x for x in useful.values() if x.dtype.kind != "f"]
    roots = [make(known.sqrt, x) for x in [y for y in sizes if str(y.name)[0] in "dD"] or sizes]
    yield floats
    yield counts + [over(1, n) for n in counts]
    yield roots + [over(1, root) for root in roots]
    yield [over(x, 2) for x in floats]
    yield [over(over(1, n), 2) for n in counts] + [make(known.multiply, 2, n) for n in counts]
    yield [y for x in floats for n in counts for y in (over(x, n), over(over(x, n), 2))]
    if "pi" in symbols:  # the constants of a Gaussian density
        turn = make(known.multiply, 2, symbols["pi"])
        logs = [log := make(known.log, turn), *(make(known.multiply, n, log) for n in counts)]
        yield [turn, make(known.sqrt, turn), *logs, *(over(x, 2) for x in logs)]
