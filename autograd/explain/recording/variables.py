"""Find the graph's plain arrays and numbers among the caller's variables, so that they have names.

The graph keeps only copies, so they are compared by value. If there is doubt, no name is given.
"""

import itertools
import math
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from autograd.explain.printing.spelling import MATH_NAME, WEIGHT_NAME
from autograd.explain.recording.counts import Counts
from autograd.explain.recording.loops import families, find_loops
from autograd.explain.recording.names import choose_names, parameter_name, singular
from autograd.explain.recording.values import Recording
from autograd.explain.simplifying.formulas import evaluate, is_range, make, squeezed, symbol
from autograd.graph import Array, Node, known
from autograd.program.program import Step, call, constant, example_of
from autograd.program.tracer import varies
from autograd.support.hooks import user_frames
from autograd.tensor import Tensor

ORDINARY = (0, 0.5, 1, 2)  # a variable often has one of these values by chance
# Other words, such as lr or tolerance, name no part of a loss. They would match only by chance.
COEFFICIENT = re.compile("reg|lam|eps|decay|wd|penalty|coef|weight|streng|temp|scale|margin|slope")
LABELS = ("y", "label", "target", "o", "c", "center", "centre", "context", "outside")
MOST_SEARCHED = 10**6  # entries of one array, when looking for a row
MOST_ITEMS = 200  # of one list or dict
ARITHMETIC = (known.add, known.subtract, known.multiply, known.divide)


class Variables:
    """What the code that called `explain` can see."""

    def __init__(self) -> None:
        frame = [*user_frames(), sys._getframe()][0]
        visible = {**frame.f_locals, **frame.f_globals, **frame.f_locals}  # the locals first
        visible.pop("Out" if "_oh" in visible else "", None)  # a notebook's earlier results
        self.held = {key: x for key, x in visible.items() if key.isidentifier() and key[0] != "_"}
        # The numerals in its own code, where they may also define variables,
        self.numerals = set(frame.f_code.co_consts)
        # and those in the functions that it calls or defines.
        called = map(self.held.get, frame.f_code.co_names)
        codes = [x.__code__ for x in called if type(x) is FunctionType]
        codes += [x for x in self.numerals if type(x) is CodeType]
        self.inner_numerals = {y for x in codes if x is not frame.f_code for y in x.co_consts}

    def node_names(self) -> dict[Node, str]:
        """A variable's name comes first. But a loop's variable also holds the last of a list."""
        held = {x.node: name for name, x in reversed(self.held.items()) if isinstance(x, Tensor)}
        keyed, listed = {}, {}
        for name, container in reversed(self.held.items()):
            found = [item for item in _contents(container, name) if isinstance(item[2], Tensor)]
            is_loop = any(x.node not in held for *_, x in found)
            for stem, number, x in found:
                is_symbol = MATH_NAME.fullmatch(singular(stem)) or WEIGHT_NAME.fullmatch(stem)
                if number is None:
                    keyed[x.node] = stem
                elif is_loop and number >= 0 and (x.op or is_symbol):
                    stem = stem if x.op else singular(stem)
                    listed[x.node] = f"{stem}{'_' * stem[-1].isdigit()}{number}"
                elif is_loop and number == found[-1][1]:  # in `layers`, their roles name weights
                    held.pop(x.node, None)
        return keyed | held | listed

    def arrays(self, recording: Recording) -> list[Step]:
        """A symbol for each plain array. `params["W"]` is called W, and `xs[3]` is called so."""
        items = [item for name, box in self.held.items() for item in _contents(box, name)]
        whole = [*self.held.items(), *((stem, x) for stem, k, x in items if k is None)]
        found = dict(reversed({id(x): (name, x) for name, x in reversed(whole)}.values()))
        found |= {f"{stem}[{k}]": x for stem, k, x in reversed(items) if k is not None}
        symbols = [x for x in recording.program.inputs if x.name and x not in recording.gradients]
        taken = recording.names()
        for name, x in found.items():
            x = x.node.value if isinstance(x, Tensor) and not x.requires_grad else x
            if type(x) is np.ndarray and x.dtype.kind in "fiub" and name not in taken:
                symbols.append(symbol(name, x))
                recording.values[symbols[-1]] = x
        return symbols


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
    recording = recording.rewrite(_ArrayFinder(recording, variables).meaning)
    taken = [step.name for step in recording.program.steps if step.name]
    for step, name in choose_names(recording, recording.program.inputs, taken).items():
        step.options["is_made_up"], step.name = not step.name, name
    return recording


class _ArrayFinder:
    """Says which variable an unnamed array is, or which formula, such as 1 − y, X[B] or xs[t]."""

    def __init__(self, recording: Recording, variables: Variables) -> None:
        self.values, self.users = recording.values, recording.users
        data = [x for x in recording.program.inputs if x not in recording.gradients]
        self.roles = {x: parameter_name(x, self.users[x][0]) for x in data if not x.name}
        self.symbols = variables.arrays(recording)
        held = {name: x for name, x in variables.held.items() if type(x) in (list, tuple)}
        lists = {symbol(k, x): np.array(x) for k, x in held.items() if all(map(_is_number, x))}
        self.values |= lists
        self.tables = sorted([*self.symbols, *lists], key=lambda x: x.size)
        self.joins = {x.shape: x for x in recording.program.steps if x.op is known.concatenate}
        self.chosen: dict[Any, Step] = {}
        self.in_loops: dict[tuple[Step, int], Step] = {}  # for a step and one of its arguments
        for family in families(find_loops(recording)):
            steps = [x for x in family if x.op]
            for slot, column in enumerate(zip(*(x.args for x in steps))):
                if all(_is_number(x) or type(x) is Step and x in self.roles for x in column):
                    kind = float if steps[0].op in ARITHMETIC else None  # else it may be an index
                    values = [self.values[x] if varies(x) else np.asarray(x, kind) for x in column]
                    rows = map(_like, values, self._run(values))
                    self.in_loops |= {(x, slot): row for x, row in zip(steps, rows)}

    def meaning(self, step: Step, old: Step) -> Step | None:
        """A rule for `rewrite`."""
        if step.op:
            args = [self.in_loops.get((old, slot), x) for slot, x in enumerate(step.args)]
            return replace(step, args=tuple(args))
        if step not in self.roles:
            return None
        value, user = self.values[step], self.users[step][0]
        keys = [x for x in user.operands[1:] if user.op in (known.index, known.assign)]
        ranges = [x for x in keys if is_range(constant(np.ravel(self.values.get(x, -1))))]
        if len(keys) > 1 and step in ranges[:1]:  # a second range may be class numbers
            return constant(value)
        found = self._variable(value, self.roles[step])
        is_varied = value.size and (value != value.flat[0]).any()  # zeros equal too much by chance
        if not found and is_varied:
            found = next(itertools.chain(self._formulas(value), self._run([value])), None)
        if not found and not is_varied and user.op is not known.matmul:
            return constant(value[()]) if not value.ndim and value.dtype.kind == "f" else None
        if not found:  # equal arrays that are used alike are one array, as h0 is in each gate
            found = self.chosen.setdefault((user.op, value.shape, value.tobytes()), self._cut(step))
        return _like(step, self.chosen.setdefault(found, found))

    def _cut(self, step: Step) -> Step:
        """The first [h, x] of a loop is one plain array. Cut it as the later ones were joined."""
        if not (join := self.joins.get(step.shape)):
            return step
        arrays = np.split(self.values[step], join.options["edges"][1:-1], join.options["axis"])
        rows = [[_like(x, row) for row in self._run([x])] for x in arrays]
        parts = [row[0] if row else symbol("", x) for row, x in zip(rows, arrays)]
        self.values |= dict(zip(parts, arrays))
        return Step(join.op, tuple(parts), step.example, join.options) if any(rows) else step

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
            equals = [x for x in equals if x.name == role or x not in self.chosen]
        free = [x for x in equals if x.name not in self.roles.values()]  # no operation wants them
        equals = [x for x in equals if x.name == role] or free or equals
        return equals[0] if len(equals) == 1 else None

    def _run(self, values: list[Any]) -> list[Step]:
        """Rows of one table that follow each other, such as x[1], x[2], or 1 − y[0], 1 − y[1]."""
        if len({x.shape for x in values}) > 1 or len(np.unique(column := np.add(values, 0.0))) < 2:
            return []
        # A few numbers turn up in a long table by chance, so they must fill theirs.
        largest = MOST_SEARCHED if column.size > len(column) else len(column) + 1
        for sign, signed in enumerate([column, 1 - column, -column]):
            for table, first in self._rows(signed[0], largest):
                rows = (self._rows(x, largest)[table, k] for k, x in enumerate(signed, first))
                with suppress(KeyError):  # the next value is not the next row
                    return [_with_signs(x)[sign] for x in rows]
        return []

    def _rows(self, value: Array, largest: int) -> dict[tuple[Any, int], Step]:
        """The items of lists and the rows and columns of arrays that equal the value, by place."""
        found: dict[tuple[Any, Any], Step] = {}
        for x, axis in itertools.product(self.tables, (0, 1, 2)):
            rest = squeezed(x.shape[:axis] + x.shape[axis + 1 :])
            if (item := re.fullmatch(r"(.*)\[(\d+)\]", str(x.name))) and self._is(x, value):
                found[item[1], int(item[2])] = x
            elif value.size < x.size <= largest and rest == squeezed(value.shape):
                rows = np.moveaxis(self.values[x], axis, 0).reshape(x.shape[axis], -1)
                for k in np.flatnonzero((rows.astype(value.dtype) == value.ravel()).all(axis=1)):
                    found[(x, axis), k] = call(known.index, x, *[slice(None)] * axis, int(k))
        return found

    def _formulas(self, value: Array) -> Iterator[Step]:
        ways = [x for x in self.symbols if x.size == value.size]
        ways += [call(known.transpose, x, axes=(1, 0)) for x in ways if len(x.shape) == 2]
        for rows in (x for x in self.symbols if x.dtype.kind in "iu" and x.shape):
            tables = [x for x in self.symbols if rows.shape + x.shape[1:] == value.shape]
            ways += [make(known.index, x, rows, like=value.shape) for x in tables]
            if rows.shape == value.shape[:-1]:
                ways.append(make(known.one_hot, rows, classes=value.shape[-1], like=value.shape))
        for x in (y for way in ways for y in _with_signs(way) if y.op and self._is(y, value)):
            yield replace(x, example=evaluate(x, self.values))


def _like(old: Any, new: Step) -> Step:
    """The new formula with the shape and the dtype of the array that it stands for."""
    if new.shape != old.shape == new.shape[::-1] and len(old.shape) == 2:
        new = call(known.transpose, new, axes=(1, 0))
    elif new.shape != old.shape:
        new = call(known.reshape, new, shape=old.shape)
    return new if new.dtype == old.dtype else call(known.cast, new, dtype=old.dtype)


def _with_signs(x: Step) -> list[Step]:
    return [x, make(known.subtract, 1, x), make(known.negative, x)]


def with_named_numbers(recording: Recording, variables: Variables, counts: Counts) -> Recording:
    """A number in a formula becomes λ, λ / 2, √d, 1 / n and the like, if it is one."""
    numbers = {name: x for name, x in (variables.held | {"pi": math.pi}).items() if _is_number(x)}
    free = sorted(numbers.keys() - recording.names())
    symbols = {name: Step(None, (), np.asarray(numbers[name]), name=name) for name in free}
    recording.values |= {x: x.example for x in symbols.values()} | counts.values()
    ways = _ways_to_make_numbers(symbols, counts.likely)
    groups = [{way: float(evaluate(way, recording.values)) for way in group} for group in ways]

    def formula_for(x: Any, divides: bool) -> Step | None:
        if not _is_number(x) or type(x) is float and abs(x) in variables.inner_numerals:
            return None
        if abs(x) in ORDINARY and not (x == 2 and divides and type(x) is not int):  # √4
            return None
        for group in groups:
            found = [way for way, y in group.items() if math.isclose(abs(x), y, rel_tol=1e-14)]
            found = [y for y in found if divides or y.options.get("count") in (None, *counts.held)]
            if found := [y for y in found if not y.op or abs(x) not in variables.numerals - {2}]:
                signed = found[0] if x > 0 else make(known.negative, found[0])
                return signed if len(found) == 1 else None
        return None

    def find(step: Step, old: Step) -> Step | None:
        if step.op in ARITHMETIC:
            a, b = (x if varies(x) else example_of(x) for x in step.args)
            new = formula_for(a, False), formula_for(b, step.op is known.divide)
            return replace(step, args=tuple(y or x for x, y in zip(step.args, new)))
        uses = recording.users[old.args[0]] if step.op in (known.index, known.pick) else []
        for name in LABELS if [x for x in uses if type(x.args[-1]) is int] == [old] else ():
            if name in symbols and step.args[1:] == (numbers[name],) and symbols[name].dtype == int:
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
