"""Find the graph's plain arrays and numbers among the caller's variables, so that they have names.

The graph keeps only copies, so they are compared by value. If there is doubt, no name is given.
"""

import dis
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from types import CodeType
from typing import Any

import numpy as np

from autograd.explain.recording.counts import Counts
from autograd.explain.recording.names import parameter_name
from autograd.explain.recording.values import Recording
from autograd.explain.simplifying.formulas import evaluate, make, squeezed
from autograd.graph import Node
from autograd.ops import known
from autograd.program.program import Step, call, constant, form_of
from autograd.support.arrays import Array
from autograd.support.hooks import user_frames
from autograd.tensor import Tensor

ORDINARY = (0, 0.5, 1, 2)  # a variable often has one of these values by chance
STEP_SIZES = ("lr", "learning_rate", "step_size", "eta")  # these are not part of a loss
LABELS = ("y", "label", "target")
MOST_SEARCHED = 10**6  # entries of one array, when looking for a row
MOST_ITEMS = 200  # of one list or dict
MOST_NUMBERS = 30  # among more, some would match by chance
ARITHMETIC = (known.add, known.subtract, known.multiply, known.divide)


class Variables:
    """What the code that called `explain` can see."""

    def __init__(self) -> None:
        self.held: dict[str, Any] = {}
        self.literals: set[float] = set()
        for frame in user_frames()[:1]:
            for name, value in [*frame.f_locals.items(), *frame.f_globals.items()]:
                if name.isidentifier() and name[0] != "_":
                    self.held.setdefault(name, value)
            self.literals = set(_numbers_in_arithmetic(frame.f_code))
        self.items = dict(item for pair in self.held.items() for item in _items(*pair))

    def node_names(self) -> dict[Node, str]:
        """A variable's name comes first. But a loop's variable also holds the last of a list."""
        pairs = [(name, x) for name, x in self.held.items() if isinstance(x, Tensor)]
        held = {x.node for _, x in pairs}
        for name, container in self.held.items():
            results = {k: x for k, x in _entries(container) if isinstance(x, Tensor) and x.op}
            if any(x.node not in held for x in results.values()):
                steps = [(f"{name}{k}", x) for k, x in results.items() if type(k) is int and k >= 0]
                pairs = steps + pairs
        pairs += [(name, x) for name, x in self.items.items() if isinstance(x, Tensor)]
        return {x.node: name for name, x in reversed(pairs)}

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


def _items(name: str, container: Any) -> Iterator[tuple[str, Any]]:
    """`params["W"]` is called W, and `xs[3]` is called so."""
    for key, x in _entries(container):
        if isinstance(key, str) and key.isidentifier() and isinstance(x, Tensor | np.ndarray):
            yield key, x
        elif type(key) is int and isinstance(x, np.ndarray):
            yield f"{name}[{key}]", x


def _numbers_in_arithmetic(code: CodeType) -> Iterator[float]:
    """The numbers that the code writes as numerals in its formulas, like the 3 in `3 * w`."""
    found = [(x, x.positions) for x in dis.get_instructions(code) if x.positions]
    sums = [at for x, at in found if x.opname == "BINARY_OP"]
    starts, ends = {at[::2] for at in sums}, {at[1::2] for at in sums}  # (line, column)
    for x, at in found:
        if isinstance(x.argval, CodeType):
            yield from _numbers_in_arithmetic(x.argval)
        elif x.opname.startswith("LOAD_") and _is_number(x.argval):
            yield from [abs(x.argval)] * (at[::2] in starts or at[1::2] in ends)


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


def with_named_arrays(recording: Recording, variables: Variables) -> Recording:
    """Each unnamed array becomes a variable, or `1 − y`, `xs[t]` and the like, if it is one."""
    arrays, values = variables.arrays(), recording.values
    data = [x for x in recording.program.inputs if x not in recording.gradients]
    symbols = {x.name: x for x in data if x.name in arrays and _equal(arrays[x.name], values[x])}
    users = {x: step for step in reversed(recording.program.steps) for x in step.operands}
    rows_taken: dict[str, list[int]] = {}

    def symbol(name: str, like: Array | None = None) -> Step:
        if name not in symbols:
            value = np.array(arrays[name] if like is None else like)
            symbols[name] = Step(None, (), form_of(value), name=name)
            values[symbols[name]] = value
        return symbols[name]

    def as_variable(value: Array, role: str | None) -> Step | None:
        names = [name for name, array in arrays.items() if _equal(array, value)]
        names = [name for name in names if name in variables.held or _is_varied(value)]
        if role in names:
            names = [role]
        elif role == "y":  # a target that only happens to equal an input
            names = [name for name in names if name not in symbols]
        elif len(names) > 1:  # leave out those that another operation asks for by name
            names = [x for x in names if x not in roles.values()] or names
        if len(names) != 1:
            return None
        own = arrays[names[0]].shape
        keeps_shape = value.shape == own or value.shape[-1:] != (1,) and value.shape != own[::-1]
        return symbol(names[0], value if keeps_shape else None)

    def as_row(value: Array, names: list[str]) -> Step | None:
        for name, axis in itertools.product(names, (0, 1)):
            array = arrays[name]
            is_alike = array.dtype.kind == value.dtype.kind != "b" and name in variables.held
            if not is_alike or array.ndim <= axis or not value.size < array.size <= MOST_SEARCHED:
                continue
            rows = np.moveaxis(array, axis, 0)
            if squeezed(rows.shape[1:]) == squeezed(value.shape):
                same = rows.reshape(len(rows), -1).astype(value.dtype) == value.ravel()
                if places := np.flatnonzero(same.all(axis=1)).tolist():
                    taken = rows_taken.setdefault(name, [])  # a loop takes equal rows in order
                    taken.append(min(places, key=taken.__contains__))
                    return call(known.index, symbol(name), *[slice(None)] * axis, taken[-1])
        return None

    def as_formula(value: Array) -> Step | None:
        for name, array in arrays.items():
            if array.size == value.size and array.dtype != bool:
                if _equal(1 - array, value):
                    return call(known.subtract, 1, symbol(name))
                if array.dtype.kind != "u" and _equal(-array, value):
                    return call(known.negative, symbol(name))
            if array.ndim == 2 and array.shape[::-1] == value.shape and _equal(array.T, value):
                return call(known.transpose, symbol(name), axes=(1, 0))
            is_labels = array.dtype.kind in "iu" and value.ndim > 1 and value.dtype.kind == "f"
            if is_labels and array.shape == value.shape[:-1]:
                classes = value.shape[-1]
                if np.array_equal(array[..., None] == np.arange(classes), value):
                    return call(known.one_hot, symbol(name), classes=classes, dtype=value.dtype)
        return None

    def find(step: Step, old: Step) -> Step | None:
        if step not in roles:
            return None
        value, user = values[step], users[step]
        keys = [x for x in user.operands[1:] if user.op in (known.index, known.assign)]
        ranges = [x for x in keys if x in values and _is_range(values[x])]
        if len(keys) > 1 and step in ranges[:1]:  # a second range may be class numbers
            return constant(value)
        if _is_varied(value):  # the last row of a loop is also the loop's variable
            found = as_row(value, list(rows_taken)) or as_variable(value, roles[step])
            found = found or as_formula(value) or as_row(value, list(arrays))
        else:
            found = as_variable(value, roles[step])
        if not found:
            return constant(value[()]) if not value.ndim and value.dtype.kind == "f" else None
        if found.shape != step.shape == found.shape[::-1] and len(step.shape) == 2:
            found = call(known.transpose, found, axes=(1, 0))
        elif found.shape != step.shape:
            found = call(known.reshape, found, shape=step.shape)
        return found if found.dtype == step.dtype else call(known.cast, found, dtype=step.dtype)

    roles = {x: parameter_name(x, users[x]) for x in data if not x.name}
    return recording.rewrite(find)


def with_named_numbers(recording: Recording, variables: Variables, counts: Counts) -> Recording:
    """A number in a formula becomes λ, λ / 2, √d, 1 / n and the like, if it is one."""
    taken = {x.name for x in [*recording.program.inputs, *recording.program.steps]}
    numbers = {name: x for name, x in variables.held.items() if _is_number(x) and name not in taken}
    symbols = {name: Step(None, (), np.asarray(x), name=name) for name, x in numbers.items()}
    pi = symbols.pop("pi", None) or Step(None, (), np.asarray(math.pi), name="pi")
    recording.values |= {x: x.example for x in [*symbols.values(), pi]} | counts.values()
    ways = list(_ways_to_make_numbers(symbols, counts.likely))
    if "pi" not in taken and pi.example == math.pi:
        lengths = sorted({n for x in recording.program.inputs for n in x.shape if n > 1})
        ways += _ways_with_pi(pi, [counts.symbols.get(n, n) for n in lengths])
    values = [[float(evaluate(formula, recording.values)) for formula in group] for group in ways]
    picked = Counter(
        x.args[0] for x in recording.program.steps if x.op in (known.index, known.pick)
    )

    held = [counts.symbols.get(n) for n in counts.held]

    def formula_for(x: Any, dividend: Any = None) -> Any:
        if not _is_number(x) or abs(x) in variables.literals and type(x) in (int, float):
            return x
        divides = dividend is not None
        is_scores = getattr(dividend, "op", None) in (known.matmul, known.einsum)
        may_be_root = type(x) is np.float64 and divides or type(x) is float and is_scores
        if abs(x) in ORDINARY and not (x == 2 and may_be_root):  # √4
            return x
        for group, results in zip(ways, values):
            found = [f for f, y in zip(group, results) if math.isclose(abs(x), y, rel_tol=1e-14)]
            found = [f for f in found if f.op or f.dtype.kind == "f" or divides or f in held]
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


def _ways_to_make_numbers(symbols: dict[str, Step], counts: list[Step]) -> Iterator[list[Step]]:
    """Formulas for numbers, in groups. The most likely group comes first."""

    def over(a: Any, b: Any) -> Step:
        return make(known.divide, a, b)

    useful = [x for name, x in symbols.items() if name not in STEP_SIZES and x.example > 0]
    useful = [x for x in useful if x.example != 1][:MOST_NUMBERS]
    floats = [x for x in useful if x.dtype.kind == "f"]
    sizes = [x for x in useful if x.dtype.kind != "f"]
    sizes = [x for x in sizes if str(x.name)[0] in "dD"] or sizes  # √d is the usual root
    roots = [make(known.sqrt, x) for x in sizes]
    yield floats
    yield counts + [over(1, n) for n in counts]
    yield roots + [over(1, root) for root in roots]
    yield [over(x, 2) for x in floats]
    yield [over(over(1, n), 2) for n in counts] + [make(known.multiply, 2, n) for n in counts]
    yield [over(x, n) for x in floats for n in counts]
    yield [over(over(x, n), 2) for x in floats for n in counts]
    yield [make(known.subtract, 1, x) for x in floats] + [over(1, x) for x in floats]


def _ways_with_pi(pi: Step, lengths: list[Any]) -> list[list[Step]]:
    """The constants of a Gaussian density and of its logarithm."""
    turn = make(known.multiply, 2, pi)
    root, log = make(known.sqrt, turn), make(known.log, turn)
    logs = [log, *(make(known.multiply, n, log) for n in lengths)]
    halves = [make(known.divide, x, 2) for x in logs]
    return [[pi, turn, root, make(known.divide, 1, root), log], halves, logs]
