"""Find the graph's plain arrays and numbers among the caller's variables, so that they have names.

The graph keeps only copies, so they are compared by value. If there is doubt, no name is given.
"""

import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from autograd.explain.printing.spelling import MATH_NAME
from autograd.explain.recording.counts import Counts
from autograd.explain.recording.loops import families, find_loops, stem_of
from autograd.explain.recording.names import choose_names, parameter_name, singular
from autograd.explain.recording.values import MOST_KEPT, Recording
from autograd.explain.simplifying.formulas import evaluate, make, squeezed, symbol
from autograd.graph import Node
from autograd.ops import known
from autograd.program.program import Step, call, constant, form_of
from autograd.program.rewrites import fingerprint
from autograd.support.arrays import Array
from autograd.support.hooks import user_frames
from autograd.tensor import Tensor

ORDINARY = (0, 0.5, 1, 2)  # a variable often has one of these values by chance
# Other names, such as lr or tolerance, are no part of a loss. They would match only by chance.
COEFFICIENTS = re.compile(
    "reg|lam|eps|decay|wd|penalty|coef|weight|strength|temp|scale|margin|slope"
)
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
            called = map(self.held.get, frame.f_code.co_names)
            codes = [x.__code__ for x in called if type(x) is FunctionType]
            self.numerals = set(frame.f_code.co_consts)
            codes += [x for x in self.numerals if type(x) is CodeType]
            self.inner_numerals.update(*(x.co_consts for x in codes if x is not frame.f_code))
        self.items = dict(item for pair in self.held.items() for item in _items(*pair))

    def node_names(self) -> dict[Node, str]:
        """A variable's name comes first. But a loop's variable also holds the last of a list."""
        held = {x.node: name for name, x in reversed(self.held.items()) if isinstance(x, Tensor)}
        keyed, listed = {}, {}
        for name, container in reversed(self.held.items()):
            found = list(_tensors_in(container, name))
            is_loop = any(x.node not in held for *_, x in found)
            for stem, number, x in found:
                stem = stem if x.op or number is None else singular(stem)
                if number is None:
                    keyed[x.node] = stem
                elif is_loop and (x.op or MATH_NAME.fullmatch(stem)):
                    listed[x.node] = f"{stem}{'_' * stem[-1].isdigit()}{number}"
                elif is_loop and number == found[-1][1]:  # in `layers`, their roles name weights
                    held.pop(x.node, None)
        return keyed | held | listed

    def arrays(self) -> dict[str, Array]:
        found: dict[int, tuple[str, Array]] = {}
        for name, x in [*self.held.items(), *self.items.items()]:
            array = x.node.value if isinstance(x, Tensor) and not x.requires_grad else x
            if type(array) is np.ndarray and array.dtype.kind in "fiub":
                is_loop_variable = id(x) in found and name.endswith("]")
                if id(x) not in found or is_loop_variable:
                    found[id(x)] = name, array
        return dict(found.values())


def _entries(container: Any) -> Iterable[tuple[Any, Any]]:
    if type(container) not in (list, tuple, dict) or len(container) > MOST_ITEMS:
        return ()
    return list(container.items() if type(container) is dict else enumerate(container))


def _tensors_in(
    container: Any, stem: str, number: int | None = None, depth: int = 2
) -> Iterator[tuple[str, int | None, Tensor]]:
    """Each Tensor, with the name and the number on the way to it: W and 2 for p[2]["W"]."""
    for key, x in _entries(container) if depth else ():
        is_name = isinstance(key, str) and key.isidentifier()
        if is_name or type(key) is int and key >= 0:
            way: tuple[str, int | None] = (
                (key, number) if is_name else (stem, key if number is None else number)
            )
            yield from [(*way, x)] if isinstance(x, Tensor) else _tensors_in(x, *way, depth - 1)


def _items(name: str, container: Any) -> Iterator[tuple[str, Any]]:
    """`params["W"]` is called W, and `xs[3]` is called so."""
    for key, x in _entries(container):
        if isinstance(key, str) and key.isidentifier() and isinstance(x, Tensor | np.ndarray):
            yield key, x
        elif type(key) is int and isinstance(x, np.ndarray):
            yield f"{name}[{key}]", x


def _equal(array: Array, value: Array) -> bool:
    """Whether value is the array, perhaps cast, or with more or fewer axes of length 1."""
    if squeezed(array.shape) != squeezed(value.shape):
        return False
    with np.errstate(all="ignore"):
        cast = array.astype(value.dtype) if value.dtype.kind == "f" else array
    is_same_kind = (array.dtype == bool) == (value.dtype == bool) or value.dtype.kind == "f"
    return is_same_kind and np.array_equal(cast.ravel(), value.ravel(), equal_nan=True)


def _is_range(value: Array) -> bool:
    return value.dtype.kind in "iu" and np.array_equal(value.ravel(), np.arange(value.size))


def _is_varied(value: Array) -> bool:
    """If not, as in an array of zeros, it equals too many things by chance."""
    return bool(value.size and (value != value.flat[0]).any())


def with_named_data(recording: Recording, variables: Variables) -> Recording:
    """The recording with a name for every input: the caller's, or else one for its role."""
    recording = _with_named_arrays(recording, variables)
    taken = [step.name for step in recording.program.steps if step.name]
    for step, name in choose_names(recording, recording.program.inputs, taken).items():
        step.options["is_made_up"], step.name = not step.name, name
    return _with_named_entries(recording, variables)


def _with_named_arrays(recording: Recording, variables: Variables) -> Recording:
    """Each unnamed array becomes a variable, or `1 − y`, `xs[t]` and the like, if it is one."""
    arrays, values = variables.arrays(), recording.values
    data = [x for x in recording.program.inputs if x not in recording.gradients]
    arrays = {x.name: values[x] for x in data if x.name} | arrays
    symbols = {x.name: x for x in data if x.name in arrays and _equal(arrays[x.name], values[x])}
    users = {x: step for step in reversed(recording.program.steps) for x in step.operands}
    rows_taken: dict[str, Counter[Any]] = defaultdict(Counter)

    batches = {
        k: x
        for k, x in arrays.items()
        if x.dtype.kind in "iu" and x.ndim == 1 and x.min(initial=0) == 0
    }
    unnamed: dict[Any, Step] = {}

    def next_in_loop(name: str, equals: list[Any], user: Step) -> Any:
        """A loop takes equal rows in order, and each of its weights meets each row once."""
        near = [x.args[0] if x.op is known.transpose else x for x in user.operands]
        use = user.op, *(x for x in near if x in recording.gradients and not x.op)
        row = min(equals, key=lambda x: rows_taken[name][use, x])
        rows_taken[name][use, row] += 1
        return row

    def named(name: str, like: Array | None = None) -> Step:
        if name not in symbols:
            value = np.array(arrays[name] if like is None else like)
            symbols[name] = Step(None, (), form_of(value), name=name)
            values[symbols[name]] = value
        return symbols[name]

    def as_variable(value: Array, role: str | None, user: Step) -> Step | None:
        names = [name for name, array in arrays.items() if _equal(array, value)]
        names = [name for name in names if name in variables.held or _is_varied(value)]
        if (
            len(listed := [x for x in names if x.endswith("]")]) > 1
            and len({*map(stem_of, listed)}) == 1
        ):
            names = [next_in_loop("", listed, user)]
        elif role in names:
            names = [role]
        elif role == "y":  # a target that only happens to equal an input
            names = [name for name in names if name not in symbols]
        elif len(names) > 1:  # leave out those that another operation asks for by name
            names = [x for x in names if x not in roles.values()] or names
        if len(names) != 1:
            return None
        own = arrays[names[0]].shape
        keeps_shape = value.shape == own or value.shape[-1:] != (1,) and value.shape != own[::-1]
        return named(names[0], value if keeps_shape else None)

    def as_row(value: Array, names: list[str], user: Step) -> Step | None:
        for name, axis in itertools.product(names, (0, 1)):
            array = arrays[name]
            is_alike = array.dtype.kind == value.dtype.kind != "b" and name in variables.held
            if not is_alike or array.ndim <= axis or not value.size < array.size <= MOST_SEARCHED:
                continue
            rows = np.moveaxis(array, axis, 0)
            if squeezed(rows.shape[1:]) == squeezed(value.shape):
                same = rows.reshape(len(rows), -1).astype(value.dtype) == value.ravel()
                if places := np.flatnonzero(same.all(axis=1)).tolist():
                    row = next_in_loop(name, places, user)
                    return call(known.index, named(name), *[slice(None)] * axis, row)
        return None

    def as_formula(value: Array) -> Step | None:
        for name, array in arrays.items():
            if array.size == value.size and array.dtype != bool:
                if _equal(1 - array, value):
                    return call(known.subtract, 1, named(name))
                if array.dtype.kind != "u" and _equal(-array, value):
                    return call(known.negative, named(name))
            if array.ndim == 2 and array.shape[::-1] == value.shape and _equal(array.T, value):
                return call(known.transpose, named(name), axes=(1, 0))
            for other, rows in batches.items() if array.shape[1:] == value.shape[1:] else ():
                is_inside = array.ndim and rows.shape == value.shape[:1] and rows.max() < len(array)
                if is_inside and other != name and np.array_equal(array[rows], value):
                    key = f"{name}[{other}]"  # kept, so that 1 − y[B] is found too
                    arrays[key], symbols[key] = value, call(known.index, named(name), named(other))
                    return symbols[key]
            is_labels = array.dtype.kind in "iu" and value.ndim > 1 and value.dtype.kind == "f"
            if is_labels and array.shape == value.shape[:-1]:
                classes = value.shape[-1]
                if np.array_equal(array[..., None] == np.arange(classes), value):
                    return call(known.one_hot, named(name), classes=classes, dtype=value.dtype)
        return None

    def as_earlier(step: Step) -> Step:
        """Each use of an array has its own copy."""
        return unnamed.setdefault((users[step].op, fingerprint(values[step])), step)

    def find(step: Step, old: Step) -> Step | None:
        if step not in roles:
            return None
        value, user = values[step], users[step]
        keys = [x for x in user.operands[1:] if user.op in (known.index, known.assign)]
        ranges = [x for x in keys if x in values and _is_range(values[x])]
        if len(keys) > 1 and step in ranges[:1]:  # a second range may be class numbers
            return constant(value)
        if _is_varied(value):  # the last row of a loop is also the loop's variable
            found = as_row(value, [x for x in rows_taken if x], user) or as_variable(
                value, roles[step], user
            )
            found = (
                found or as_formula(value) or as_row(value, list(arrays), user) or as_earlier(step)
            )
        else:
            found = as_variable(value, roles[step], user)
        if not found:
            return constant(value[()]) if not value.ndim and value.dtype.kind == "f" else None
        if found.shape != step.shape == found.shape[::-1] and len(step.shape) == 2:
            found = call(known.transpose, found, axes=(1, 0))
        elif found.shape != step.shape:
            found = call(known.reshape, found, shape=step.shape)
        return found if found.dtype == step.dtype else call(known.cast, found, dtype=step.dtype)

    roles = {x: parameter_name(x, users[x]) for x in data if not x.name}
    return recording.rewrite(find)


def _with_named_entries(recording: Recording, variables: Variables) -> Recording:
    """The numerals that a loop takes from a list become y[0], y[1] and so on, or 1 − y[0]."""
    taken = {x.name for x in [*recording.program.inputs, *recording.program.steps]}
    tables = {
        symbol(name, x): np.array(x)
        for name, x in variables.held.items()
        if type(x) in (list, tuple) or type(x) is np.ndarray and x.ndim == 1
        if name not in taken and len(x) <= MOST_KEPT and all(map(_is_number, x))
    }
    forms: Any = [lambda x: x, partial(call, known.subtract, 1), partial(call, known.negative)]
    entries: dict[Step, dict[int, Step]] = defaultdict(dict)
    for members in families(find_loops(recording)) if tables else ():
        for slot, args in enumerate(zip(*(x.args for x in members))):
            numbers = [x.example if getattr(x, "is_constant", False) else x for x in args]
            if not all(map(_is_number, numbers)) or len(set(numbers)) < 2:
                continue
            found = [
                (x, f)
                for f in forms
                for x, table in tables.items()
                if np.array_equal(evaluate(f(x), tables), numbers)
            ]
            for i, step in enumerate(members if len(found) == 1 else ()):
                entries[step][slot] = found[0][1](call(known.index, found[0][0], i))

    def find(step: Step, old: Step) -> Step | None:
        args = (entries[old].get(i, x) for i, x in enumerate(step.args))
        return replace(step, args=tuple(args)) if old in entries else None

    recording.values |= tables
    return recording.rewrite(find)


def with_named_numbers(recording: Recording, variables: Variables, counts: Counts) -> Recording:
    """A number in a formula becomes λ, λ / 2, √d, 1 / n and the like, if it is one."""
    taken = {x.name for x in [*recording.program.inputs, *recording.program.steps]}
    numbers = {name: x for name, x in variables.held.items() if _is_number(x) and name not in taken}
    symbols = {name: Step(None, (), np.asarray(x), name=name) for name, x in numbers.items()}
    pi = symbols.pop("pi", None) or symbol("pi", math.pi)
    recording.values |= {x: x.example for x in symbols.values()} | counts.values()
    recording.values[pi] = np.asarray(math.pi)
    ways = list(_ways_to_make_numbers(symbols, counts.likely, None if "pi" in taken else pi))
    values = [[float(evaluate(formula, recording.values)) for formula in group] for group in ways]
    picked = Counter(
        x.args[0] for x in recording.program.steps if x.op in (known.index, known.pick)
    )

    held = [counts.symbols.get(n) for n in counts.held]

    def formula_for(x: Any, dividend: Any = None) -> Any:
        if not _is_number(x) or type(x) is float and abs(x) in variables.inner_numerals:
            return x
        divides = dividend is not None
        is_scores = getattr(dividend, "op", None) in (known.matmul, known.einsum)
        may_be_root = type(x) is np.float64 and divides or type(x) is float and is_scores
        if abs(x) in ORDINARY and not (x == 2 and may_be_root):  # √4
            return x
        for group, results in zip(ways, values):
            found = [f for f, y in zip(group, results) if math.isclose(abs(x), y, rel_tol=1e-14)]
            found = [f for f in found if f.op or f.dtype.kind == "f" or divides or f in held]
            found = [f for f in found if not f.op or abs(x) not in variables.numerals or x == 2]
            if len(found) == 1:
                return found[0] if float(x) > 0 else make(known.negative, found[0])
            if found:
                break
        return x

    def find(step: Step, old: Step) -> Step | None:
        if step.op in ARITHMETIC:
            a, b = (x.example if getattr(x, "is_constant", False) else x for x in step.args)
            new = formula_for(a), formula_for(b, a if step.op is known.divide else None)
            args = (y if isinstance(y, Step) else x for x, y in zip(step.args, new))
            return replace(step, args=tuple(args))
        if step.op in (known.index, known.pick) and picked[old.args[0]] == 1:
            for label in (symbols[name] for name in LABELS if name in symbols):
                if list(map(type, step.args[1:])) == [int] and label.example == step.args[1]:
                    return replace(step, args=(step.args[0], label))
        return None

    return recording.rewrite(find)


def _is_number(x: Any) -> bool:
    is_real = isinstance(x, int | float | np.floating | np.integer) and x is not True
    return is_real and -1e18 < x < 1e18


def _ways_to_make_numbers(
    symbols: dict[str, Step], counts: list[Step], pi: Step | None
) -> Iterator[list[Step]]:
    """Formulas for numbers, in groups. The most likely group comes first."""
    over = partial(make, known.divide)
    useful = {name: x for name, x in symbols.items() if 0 < x.example != 1 and name != "eta"}
    floats = [
        x for name, x in useful.items() if MATH_NAME.fullmatch(name) or COEFFICIENTS.search(name)
    ]
    floats = [x for x in floats if x.dtype.kind == "f"]
    sizes = [x for x in useful.values() if x.dtype.kind != "f"]
    sizes = [x for x in sizes if str(x.name)[0] in "dD"] or sizes  # √d is the usual root
    roots = [make(known.sqrt, x) for x in sizes]
    yield floats
    yield counts + [over(1, n) for n in counts]
    yield roots + [over(1, root) for root in roots]
    yield [over(x, 2) for x in floats]
    yield [over(over(1, n), 2) for n in counts] + [make(known.multiply, 2, n) for n in counts]
    yield [y for x in floats for n in counts for y in (over(x, n), over(over(x, n), 2))]
    if pi:  # the constants of a Gaussian density
        turn = make(known.multiply, 2, pi)
        logs = [log := make(known.log, turn), *(make(known.multiply, n, log) for n in counts)]
        yield [turn, make(known.sqrt, turn), *logs, *(over(x, 2) for x in logs)]
