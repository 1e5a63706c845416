"""Find what a function can reach besides its arguments, and put a guard on each such thing.

While f is recorded, Python tells us about each function that starts to run. Its bytecode lists the
globals, closure variables and attributes that it names. Starting from f, we follow only those
names. So we see each value before f reads or changes it, and leave all other data alone.
"""

import functools
import random
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from types import CodeType, FrameType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from autograd.compiler.guards import PLAIN_VALUES, Guards
from autograd.compiler.names import (
    LIBRARIES,
    LIBRARIES_AND_NN,
    Use,
    is_importing,
    is_users,
    names_in,
    package_of,
    package_running,
    uses_of_cell,
)
from autograd.compiler.state import DRAWS, State, Unrepeatable, items_of
from autograd.support.arrays import Array
from autograd.support.writes import owner_of
from autograd.tensor import Tensor

SMALL_ARRAY = 2048  # bytes; a small array is a guarded constant, and a larger one is read afresh
SHORT_CONTAINER = 16  # items; each gets a condition of its own, which is quicker than a loop
LONGEST_CONTAINER = 10_000  # items; of a longer one, only the length is guarded

# The attributes through which a partial, a method, a property or a decorator holds its function.
WRAPPED = ("func", "args", "keywords", "__self__", "__func__", "fget", "__wrapped__")

# Appending to a list does not read it, and an array's size does not show its numbers.
HARMLESS_FOR = {"append": list, "size": np.ndarray}

ENTROPY = random.SystemRandom.getrandbits.__code__  # it seeds a Generator that is given no seed


class Reach:
    """What has been reached so far. Conditions go to `guards`, and values to undo go to `state`."""

    def __init__(self, guards: Guards, state: State) -> None:
        self.guards, self.state = guards, state
        self.tensors: dict[Tensor, str] = {}  # each with its label, for messages
        self.arrays: dict[int, tuple[Array, str]] = {}  # those whose numbers f may read
        self.memory: dict[int, Array] = {}  # the same arrays, by the owners of their memory
        self.has_plain_results = False  # whether f may use something computed from them in NumPy
        self._seen: dict[tuple[int, Use], Any] = {}  # it keeps each object, so no id is reused
        self._has_run: dict[int, CodeType] = {}
        self._names: defaultdict[str, set[Use]] = defaultdict(set)  # of attributes
        # What to do once some code runs, or once an attribute's name turns up.
        self._closures: defaultdict[int, list[FunctionType]] = defaultdict(list)
        self._attributes: defaultdict[str, list[Callable[[Use], None]]] = defaultdict(list)
        self._open_attributes: set[str] = set()  # those that getattr or vars could read
        self._makes_up_names = False
        self._queue: deque[tuple[Any, str, Use]] = deque()

    def on_call(self, frame: FrameType) -> Any:
        """A function starts to run. Return a trace function to see each of its lines."""
        if id(frame.f_code) not in self._has_run:
            self._enter(frame)
        is_searched = self.state.suspects and is_users(frame)
        return self.state.line_finder(frame.f_lineno) if is_searched else None

    def add(self, value: Any, label: str) -> None:
        """Start from this value too."""
        self._queue.append((value, label, "any"))
        self._walk()

    def _enter(self, frame: FrameType) -> None:
        """Follow the names in code that is about to run for the first time."""
        code, package = frame.f_code, package_running(frame)
        if is_importing(frame):  # that happens only once
            return
        if code is ENTROPY:  # copying a Generator also asks for it, but does not keep it
            if package_running(frame.f_back) != "numpy":
                raise Unrepeatable(*DRAWS)
            return
        self._has_run[id(code)] = code
        for function in self._closures.pop(id(code), ()):
            self._closure(function)
        for kind, name, use in () if package in LIBRARIES else names_in(code):
            if kind == "ATTRIBUTE":
                self._follow(name, use)
            elif kind == "GLOBAL" and package != "nn":
                self._global(frame.f_globals, name, use)
            elif kind == "MODULE" and name in sys.modules:
                self._queue.append((sys.modules[name], name, "any"))
            if name in ("vars", "__dict__") or name == "getattr" and package != "nn":
                self._makes_up_names = True
            if name in ("float", "int", "item", "tolist") and package != "nn":
                self.has_plain_results = True
        self._walk()

    def _walk(self) -> None:
        while self._queue or self._makes_up_names and self._open_attributes:
            if not self._queue:
                self._follow(self._open_attributes.pop(), "any")
                continue
            value, label, use = self._queue.popleft()
            if type(value) is not HARMLESS_FOR.get(use):
                use = "any"
            if not isinstance(value, PLAIN_VALUES) and (id(value), use) not in self._seen:
                self._seen[id(value), use] = value
                self._visit(value, label, use)

    def _guard(self, source: str, value: Any, label: str, use: Use = "any") -> None:
        self.guards.require_value(source, value, label)
        self._queue.append((value, label, use))

    def _visit(self, value: Any, label: str, use: Use) -> None:
        if isinstance(value, Tensor):
            self.tensors[value] = label
            for name, item in vars(value).items():  # the user's own, such as `weight.mask`
                if not name.startswith("_"):
                    source = self.guards.attribute(value, name)
                    self._when_named(name, self._guard, source, item, f"{label}.{name}")
        elif use == "append":  # a log: like print, it cannot change the result
            self.state.watch_log(value)
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self._array(value, label, use)
        elif isinstance(value, FunctionType):
            if id(value.__code__) in self._has_run:
                self._closure(value)
            else:
                self._closures[id(value.__code__)].append(value)
            if vars(value) and package_of(value.__globals__.get("__name__")) not in LIBRARIES:
                self._own_attributes(value, label)
        elif isinstance(value, ModuleType):
            self._module(value, label)
        elif isinstance(value, type):
            self._class(value)
        elif isinstance(value, Iterator) and not hasattr(value, "write"):  # a file is for output
            # We could not put an item back, so stop before f takes one.
            raise Unrepeatable(f"uses the iterator {label}", "Take the item outside and pass it in")
        elif not self.state.watch_generator(value):
            if isinstance(value, list | tuple | dict | set | deque | np.ndarray):
                self._container(value, label)
            self._instance(value, label)

    def _global(self, variables: dict[str, Any], name: str, use: Use) -> None:
        self.state.watch_variable(variables, name)
        if name in variables:
            source = f"{self.guards.name(variables)}[{self.guards.name(name)}]"
            self._guard(source, variables[name], name, use)

    def _closure(self, function: FunctionType) -> None:
        code = function.__code__
        is_library = package_of(function.__globals__.get("__name__")) in LIBRARIES_AND_NN
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            if is_library:  # such as the f inside grad(f)
                self._queue.extend((value, name, "any") for value in items_of(cell))
                continue
            self.state.watch_cell(cell)
            for value in items_of(cell):
                source = f"{self.guards.name(cell)}.cell_contents"
                for use in uses_of_cell(name, code):
                    self._guard(source, value, name, use)
        if not is_library:  # a notebook that reloads a module swaps the code of its functions
            self.guards.require_value(
                self.guards.attribute(function, "__code__"), code, code.co_name
            )
            for defaults in filter(None, (function.__defaults__, function.__kwdefaults__)):
                self._queue.append((defaults, f"the defaults of {code.co_name}", "any"))

    def _array(self, array: Array, label: str, use: Use) -> None:
        self.guards.require(f"{self.guards.name(array)}.shape == {array.shape}", label)
        if use == "any":
            self.arrays[id(array)] = array, label
            self.memory[id(owner_of(array))] = array
            self.state.watch_array(array)
            if array.nbytes <= SMALL_ARRAY:
                self.guards.require_numbers(array, label)

    def _container(self, container: Any, label: str) -> None:
        name = self.guards.name(container)
        if not isinstance(container, tuple | np.ndarray):
            self.guards.require(f"len({name}) == {len(container)}", label)
        if not isinstance(container, np.ndarray) and len(container) > LONGEST_CONTAINER:
            return
        pairs = container.items() if isinstance(container, dict) else enumerate(items_of(container))
        is_short = type(container) in (list, dict) and len(container) <= SHORT_CONTAINER
        for key, item in pairs:
            item_label = f"{label}[{key!r}]" if isinstance(key, int | str) else label
            self._queue.append((item, item_label, "any"))
            if is_short:
                self.guards.require_value(f"{name}[{self.guards.name(key)}]", item, item_label)
        if not isinstance(container, tuple):
            self.state.watch_container(container)
            if not is_short:
                source = f"{self.guards.name(items_of)}({name})"
                self.guards.require(
                    f"same({source}, {self.guards.name(items_of(container))})", label
                )

    def _follow(self, name: str, use: Use) -> None:
        """Some code names this attribute, so follow it on every object that has it."""
        if use not in self._names[name]:
            self._names[name].add(use)
            for follow in self._attributes[name]:
                follow(use)

    def _when_named(self, name: str, follow: Callable[..., None], *args: Any) -> None:
        self._attributes[name].append(functools.partial(follow, *args))
        for use in self._names.get(name, ()):
            follow(*args, use)

    def _unguarded(self, value: Any, label: str, use: Use) -> None:
        self._queue.append((value, label, use))

    def _module(self, module: ModuleType, label: str) -> None:
        if package_of(module.__name__) not in LIBRARIES_AND_NN:
            for name in list(vars(module)):
                self._when_named(name, self._global, vars(module), name)
            self._open_attributes.update(
                n for n, x in vars(module).items() if isinstance(x, PLAIN_VALUES)
            )

    def _class(self, kind: type) -> None:
        for owner in kind.__mro__:
            package = package_of(owner.__module__)
            if package in LIBRARIES:
                continue
            if package != "nn":  # a new attribute could hide one of a base class
                source = f"len({self.guards.name(vars(owner))}) == {len(vars(owner))}"
                self.guards.require(source, f"the attributes of {owner.__name__}")
            for name, value in vars(owner).items():
                label = f"{owner.__name__}.{name}"
                if name.startswith("__") and callable(value):  # Python calls these without a name
                    self._unguarded(value, label, "any")
                elif package == "nn":
                    self._when_named(name, self._unguarded, value, label)
                else:
                    self.state.watch_attribute(owner, name)
                    source = f"{self.guards.name(vars(owner))}[{self.guards.name(name)}]"
                    self._when_named(name, self._guard, source, value, label)
                    if not name.startswith("_") and not callable(value):
                        self._open_attributes.add(name)

    def _instance(self, instance: Any, label: str) -> None:
        kind = type(instance)
        package = package_of(kind.__module__)
        if package == "autograd":  # an Operation or a transformed function, holding the user's code
            held = [
                x for x in _attributes_of(instance).values() if callable(x) or isinstance(x, tuple)
            ]
            self._queue.extend((value, label, "any") for value in held)
            return
        if package == "pandas":
            self._table(instance, label)
            return
        if package in ("numpy", "scipy"):  # such as a sparse matrix; we do not read their code
            for name, value in _attributes_of(instance).items():
                if isinstance(value, np.ndarray):
                    self._guard(self.guards.attribute(instance, name), value, label)
        if package in LIBRARIES and (callable(instance) or hasattr(kind, "__get__")):
            held = [getattr(instance, name, None) for name in WRAPPED]
            self._queue.extend((value, label, "any") for value in held)
            return
        self._queue.append((kind, label, "any"))
        self._own_attributes(instance, label)

    def _own_attributes(self, instance: Any, label: str) -> None:
        kind, attributes = type(instance), _attributes_of(instance)
        if hasattr(instance, "__dict__"):
            self.state.watch_container(vars(instance))
            # A new attribute could hide one of the class, or change what hasattr says.
            source = f"len({self.guards.name(vars(instance))}) == {len(vars(instance))}"
            self.guards.require(source, f"the attributes of {label}")
        for name, value in attributes.items():
            source = self.guards.attribute(instance, name)
            if name not in getattr(instance, "__dict__", ()):
                self.state.watch_attribute(instance, name)
            elif hasattr(getattr(kind, name, None), "__set__"):  # a property is in the way
                source = f"{self.guards.name(instance)}.__dict__[{self.guards.name(name)}]"
            self._when_named(name, self._guard, source, value, f"{label}.{name}")
        if package_of(kind.__module__) != "nn" or callable(instance):
            self._open_attributes.update(attributes)

    def _table(self, table: Any, label: str) -> None:
        """A pandas object. Its own attributes are private, so we compare its numbers."""
        if getattr(table, "size", LONGEST_CONTAINER + 1) <= LONGEST_CONTAINER:
            source = f"{self.guards.name(_contents)}({self.guards.name(table)})"
            self.guards.require(f"{source} == {self.guards.name(_contents(table))}", label)


def _contents(table: Any) -> bytes | str:
    array = np.asarray(table)
    return repr(array.tolist()) if array.dtype.hasobject else array.tobytes()


def _attributes_of(instance: Any) -> dict[str, Any]:
    slots = [
        name
        for owner in type(instance).__mro__
        if "__slots__" in vars(owner)
        for name, member in vars(owner).items()
        if isinstance(member, MemberDescriptorType) and hasattr(instance, name)
    ]
    return {name: getattr(instance, name) for name in slots} | getattr(instance, "__dict__", {})
