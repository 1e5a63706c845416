"""The places outside f that it can read or change, each as it was before f ran.

A place has a condition, which says that it is unchanged. As a guard, the condition notices a change
between two calls. Tested just after recording, it notices a change that f made itself. Generated
code would not repeat that change, so we undo it, and f runs in the usual way instead.
"""

import pickle
import random
from collections.abc import Callable, Collection
from functools import partial
from traceback import FrameSummary
from types import CellType, FrameType
from typing import Any, NamedTuple, cast

import numpy as np

from autograd.compiler.guards import Guards
from autograd.compiler.watching import DRAWS, Unrepeatable, line_of
from autograd.support.arrays import Array
from autograd.support.trees import leaves
from autograd.tensor import Tensor

SMALL_ARRAY = 2048  # bytes; it is a guarded constant. For larger arrays, see captured.py
LARGEST_COPY = 2**26  # bytes; we do not notice that f writes to a larger array
SHORT_CONTAINER = 16  # items; each gets a condition of its own, which is quicker than a loop
LONGEST_CONTAINER = 10_000  # items
LARGEST_TABLE = 2**20  # entries of a pandas object

GENERATORS = np.random.Generator, np.random.BitGenerator, np.random.RandomState, random.Random
RANDOM_NUMBERS = "a source of random numbers"  # the label of each of them


class Place(NamedTuple):
    label: str  # what the user calls it
    undo: Callable[[], object]


class StateChanged(Unrepeatable):
    def __init__(self, labels: list[str], line: FrameSummary | None) -> None:
        changes = (
            f"changes {labels[0]}, which lives on after the call",
            "Keep the state in one Tensor and update it in place (`state.data = new`), or pass it "
            "in and return it",
        )
        super().__init__(*(DRAWS if labels[0] == RANDOM_NUMBERS else changes), line)
        self.labels, self.line = labels, line


def too_large(label: str) -> Unrepeatable:
    return Unrepeatable(
        f"names {label}, which is too large to check at each call",
        "Pass the part that f needs as an argument, or keep the numbers in a Tensor",
    )


class State:
    def __init__(self, guards: Guards, suspects: Collection[str] = ()) -> None:
        """The suspects changed in an earlier recording. If they do again, we find the line."""
        self.guards, self.suspects = guards, suspects
        self._places: dict[str, Place] = {}  # by their conditions
        self._suspect_conditions: list[str] = []
        self._logs: list[tuple[list[Any], int]] = []
        self._generators: set[int] = set()
        self._guilty_line: FrameSummary | None = None
        for draw in (random.random, np.random.normal):  # any library may use these two generators
            self.generator(cast(Any, draw).__self__)

    def _watch(self, condition: str, label: str, undo: Callable[[], object]) -> None:
        """f must leave this place as it is."""
        self._places.setdefault(condition, Place(label, undo))
        if label in self.suspects:
            self._suspect_conditions.append(condition)

    def _guard(self, condition: str, label: str, undo: Callable[[], object] = lambda: None) -> None:
        """f must leave this place as it is, and so must all code between the calls."""
        self._watch(condition, label, undo)
        self.guards.require(condition, label)

    def entry(self, table: Any, key: Any, label: str) -> None:
        """One entry of a dict, such as a global variable. It may be missing."""
        if key in table:
            condition = self.guards.is_value(self.guards.write("{}[{}]", table, key), table[key])
            self._guard(condition, label, partial(table.__setitem__, key, table[key]))
        else:
            condition = self.guards.write("{} not in {}", key, table)
            self._guard(condition, label, partial(table.pop, key, None))

    def attribute(self, owner: Any, name: str, value: Any, label: str) -> None:
        is_class = isinstance(owner, type)  # asked for a method, a class may give another object
        source = self.guards.attribute(owner, name)
        if is_class:
            source = self.guards.write("{}[{}]", vars(owner), name)
        elif hasattr(getattr(type(owner), name, None), "__set__") and name in own_dict(owner):
            return self.entry(vars(owner), name, label)  # a property is in the way
        self._guard(self.guards.is_value(source, value), label, partial(_put, owner, name, value))

    def missing_attribute(self, owner: Any, name: str, label: str) -> None:
        """A slot that has not been set."""
        condition = self.guards.write("not hasattr({}, {})", owner, name)
        self._guard(condition, label, partial(delattr, owner, name))

    def empty_cell(self, cell: CellType, label: str) -> None:
        condition = self.guards.write("{} == {}", cell, CellType())
        self._guard(condition, label, partial(delattr, cell, "cell_contents"))

    def attribute_count(self, owner: Any, label: str) -> None:
        """A new attribute could hide one of a class, or change what hasattr says."""
        names = set(vars(owner))

        def undo() -> None:
            for name in vars(owner).keys() - names:
                delattr(owner, name) if isinstance(owner, type) else vars(owner).pop(name)

        condition = f"len({self.guards.name(vars(owner))}) == {len(names)}"
        self._guard(condition, f"the attributes of {label}", undo)

    def size(self, value: Any, label: str) -> None:
        template = "{}.shape" if hasattr(value, "shape") else "len({})"
        self._guard(self.guards.stays_equal(template, value), label)

    def container(self, container: Any, label: str) -> None:
        """A list, dict, set or deque, or an array of objects."""
        guards, name = self.guards, self.guards.name(container)
        items = items_of(container)
        if len(items) > LONGEST_CONTAINER * (2 if isinstance(container, dict) else 1):
            raise too_large(label)
        if type(container) in (list, dict) and len(container) <= SHORT_CONTAINER:
            keys = "tuple({})" if isinstance(container, dict) else "len({})"
            conditions = [guards.stays_equal(keys, container)]
            for key, item in pairs_of(container):
                conditions.append(guards.is_value(f"{name}[{guards.name(key)}]", item))
        else:
            conditions = [self._has_same_items(container)]
        for condition in conditions:
            self._guard(condition, label, partial(_refill, container, items))

    def copy_of_argument(self, copy: Any, label: str) -> None:
        """f gets a copy of a list or dict, so a change would not reach the caller's."""
        self._watch(self._has_same_items(copy), label, lambda: None)

    def _has_same_items(self, container: Any) -> str:
        return self.guards.write("same({}({}), {})", items_of, container, items_of(container))

    def log(self, log: list[Any], label: str) -> None:
        """A list that f only appends to. Like print, that matters only if it appends a Tensor."""
        length = len(log)

        def has_tensors() -> bool:
            return any(isinstance(item, Tensor) for item in leaves(log[length:]))

        self._watch(self.guards.write("not {}()", has_tensors), label, lambda: None)
        self._logs.append((log, length))

    def array(self, array: Array, label: str) -> None:
        self.size(array, label)
        if array.nbytes <= (LARGEST_COPY if array.flags.writeable else SMALL_ARRAY):
            before = array.copy("K")
            add = self._guard if array.nbytes <= SMALL_ARRAY else self._watch
            undo = partial(array.__setitem__, ..., before)
            add(self.has_same_numbers(array), label, undo)

    def has_same_numbers(self, array: Array) -> str:
        block = array.T if np.isfortran(array) else array
        if array.nbytes > SMALL_ARRAY and type(array) is np.ndarray and block.flags.c_contiguous:
            # A bytearray compares itself with the array's memory, and so saves a copy.
            return self.guards.write("{} == {}", bytearray(block.tobytes()), block.view(np.uint8))
        return self.guards.stays_equal("{}.tobytes()", array)

    def table(self, table: Any, label: str) -> None:
        """A pandas object. Its own attributes are private, so we compare its labels and entries."""
        if table.size > LARGEST_TABLE:
            raise too_large(label)
        for i, labels in enumerate(getattr(table, "axes", ())):
            self._guard(self.guards.write("{}.axes[{}] is {}", table, i, labels), label)
        self._guard(self.guards.stays_equal("{}({})", _entries_of, table), label)

    def memory(self, block: Any, label: str) -> None:
        """Raw numbers, as in a bytearray or in one row of a structured array."""
        self._guard(self.guards.stays_equal("bytes(memoryview({}))", block), label)

    def context_variable(self, variable: Any, label: str) -> None:
        source = self.guards.write("{}.get(...)", variable)
        self._guard(self.guards.is_value(source, variable.get(...)), label)

    def generator(self, generator: Any) -> None:
        """Each source of random numbers gives its whole state to pickle, and can take it back."""
        source = getattr(generator, "bit_generator", generator)
        before = _state_of(source)
        condition = self.guards.write("{}({}) == {}", _state_of, source, before)
        self._watch(condition, RANDOM_NUMBERS, lambda: source.__setstate__(pickle.loads(before)))
        self._generators.add(id(source))

    def knows(self, generator: np.random.Generator) -> bool:
        return id(generator.bit_generator) in self._generators

    def _changed(self) -> list[Place]:
        if self.guards.holds(" and ".join(self._places)):
            return []
        return [place for c, place in self._places.items() if not self.guards.holds(c)]

    def check(self) -> None:
        if changed := self._changed():
            raise StateChanged([place.label for place in changed], self._guilty_line)
        if self.suspects:  # this run was not one of the user's calls, so it leaves no log
            self.undo()

    def undo(self) -> None:
        # A place that was found late may have been changed already, so undo the earliest last.
        for place in reversed(self._changed()):
            place.undo()
        for log, length in self._logs:
            del log[length:]

    def line_finder(self, line: int) -> Callable[..., Any]:
        """A trace function for one frame. It notes the first line that changes a suspect."""

        def after_line(frame: FrameType, event: str, arg: Any) -> Any:
            nonlocal line
            if not self._guilty_line and not all(map(self.guards.holds, self._suspect_conditions)):
                self._guilty_line = line_of(frame, line)
            line = frame.f_lineno
            return after_line

        return after_line


def own_dict(thing: Any) -> Any:
    return getattr(thing, "__dict__", {})


def _put(owner: Any, name: str, value: Any) -> None:
    """Set an attribute without running the owner's own __setattr__, where that is possible."""
    if type(own_dict(owner)) is dict and name in own_dict(owner):
        vars(owner)[name] = value
    else:
        setattr(owner, name, value)


def items_of(container: Any) -> tuple[Any, ...]:
    """For a dict, its keys and then its values."""
    if isinstance(container, dict):
        return *container, *container.values()
    return tuple(container.flat if isinstance(container, np.ndarray) else container)


def pairs_of(container: Any) -> Any:
    return container.items() if isinstance(container, dict) else enumerate(items_of(container))


def _refill(container: Any, items: tuple[Any, ...]) -> None:
    if isinstance(container, np.ndarray):
        container[...] = np.fromiter(items, object).reshape(container.shape)
        return
    container.clear()
    if isinstance(container, dict):
        container.update(dict(zip(items, items[len(items) // 2 :])))
    else:
        (container.update if isinstance(container, set) else container.extend)(items)


def _entries_of(table: Any) -> bytes:
    if np.asarray(table.take([0]) if table.ndim > 1 and len(table) else table).dtype == object:
        return pickle.dumps(table)
    return np.asarray(table).tobytes("A")


def _state_of(generator: Any) -> bytes:
    return pickle.dumps(generator.__reduce__()[2])
