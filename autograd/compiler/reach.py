"""Find what a function can reach besides its arguments, and hand each such place to the State.

While f is recorded, Python tells us about each function that starts to run. Its bytecode lists the
globals, closure variables and attributes that it names. Starting from f, we follow only those
names. So we see each value before f reads or changes it, and leave all other data alone.
"""

import array
import contextvars
import gc
import operator
import os
import queue
import random
import sys
import weakref
from collections import UserDict, UserList, defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterator, MappingView
from functools import partial
from types import (
    CellType,
    FrameType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    ModuleType,
)
from typing import Any

import numpy as np

from autograd.compiler.guards import PLAIN_VALUES
from autograd.compiler.names import APPEND, SIZE, WHOLE, Use, names_in, uses_of_cell
from autograd.compiler.state import GENERATORS, SMALL_ARRAY, State, own_dict, pairs_of
from autograd.compiler.watching import (
    LIBRARIES,
    Unrepeatable,
    package_of,
    package_of_class,
    package_running,
)
from autograd.support.arrays import Array
from autograd.support.writes import owner_of
from autograd.tensor import Tensor

UNREAD = LIBRARIES - {"nn"}  # nn's objects hold the user's settings, so we do read nn's code

# Code that names one of these can read any attribute without naming it.
REFLECTION = {"vars", "__dict__", "getattr", "setattr", "__getattribute__"}
REFLECTION |= {"asdict", "astuple", "attrgetter"}
ANY_ATTRIBUTE, ANY_MEMBER = object(), object()  # the second is for nn, which only looks in Modules

# The attributes through which a partial, a method, a property or a decorator holds its function.
WRAPPED = ("func", "args", "keywords", "__self__", "__func__", "fget", "__wrapped__")


class Reach:
    def __init__(self, state: State) -> None:
        self.state = state
        self.tensors: dict[Tensor, str] = {}  # each with its label, for messages
        self.arrays: dict[int, tuple[Array, str]] = {}  # those whose numbers f may read
        self.large_memory: set[int] = set()  # the ids of the owners of the large ones' memory
        self.users_names: set[str] = set()  # all that the user's code has named so far
        self._imports: list[str] = []
        self._queue: deque[tuple[Any, str, Use]] = deque()
        self._seen: dict[tuple[int, Use], Any] = {}  # it keeps each object, so no id is reused
        # An event is that some code names an attribute, or that a function starts to run.
        self._happened: defaultdict[Hashable, set[Use]] = defaultdict(set)
        self._waiting: defaultdict[Hashable, list[Callable[[Use], None]]] = defaultdict(list)

    def add(self, value: Any, label: str) -> None:
        """Start from this value too."""
        self._follow(value, label)
        self._walk()

    def enter(self, frame: FrameType) -> None:
        """A function starts to run. The first time, follow the names in its code."""
        code, package = frame.f_code, package_running(frame)
        if id(code) in self._happened:
            return
        self._seen[id(code), WHOLE] = code
        self._announce(id(code))
        for kind, name, use in () if package in UNREAD else names_in(code):
            if kind == "attribute":
                self._announce(name, use)
            if package != "nn":
                self._users_name(frame.f_globals, kind, name, use)
            elif name == "vars":
                self._announce(ANY_MEMBER)
        self._walk()

    def _users_name(self, variables: dict[str, Any], kind: str, name: str, use: Use) -> None:
        self.users_names.add(name)
        if name in REFLECTION:
            self._announce(ANY_ATTRIBUTE)
        elif name in ("environ", "getenv"):
            self._follow(os.environ, "os.environ")
        if kind == "global":
            self._entry(variables, name, name, use)
        elif kind == "module":  # the import may be a relative one
            self._imports += [name, f"{variables.get('__package__')}.{name}".rstrip(".")]
            self.follow_imports()

    def follow_imports(self) -> None:
        """Call it again after f has run, for the modules that f was the first to import."""
        for name in self._imports:
            self.add(sys.modules.get(name), name)

    # The walk. A value is visited once for each way in which it is used.

    def _follow(self, value: Any, label: str, use: Use = WHOLE) -> None:
        if not isinstance(value, PLAIN_VALUES):
            self._queue.append((value, label, use if use.fits(value) else WHOLE))

    def _walk(self) -> None:
        while self._queue:
            value, label, use = self._queue.popleft()
            if (id(value), use) not in self._seen:
                self._seen[id(value), use] = value
                self._visit(value, label, use)

    def _announce(self, event: Hashable, use: Use = WHOLE) -> None:
        if use not in self._happened[event]:
            self._happened[event].add(use)
            for action in self._waiting[event]:
                action(use)

    def _when(self, events: list[Any], action: Callable[..., None], *args: Any) -> None:
        """Call action(*args, use) for each of these events, whether it is past or still to come."""
        for event in events:
            self._waiting[event].append(partial(action, *args))
            for use in self._happened.get(event, ()):
                action(*args, use)

    def _entry(self, table: Any, key: str, label: str, use: Use = WHOLE) -> None:
        self.state.entry(table, key, label)
        self._follow(table.get(key), label, use)

    def _attribute(self, owner: Any, name: str, value: Any, label: str, use: Use = WHOLE) -> None:
        self.state.attribute(owner, name, value, label)
        self._follow(value, label, use)

    # What each kind of value holds.

    def _visit(self, value: Any, label: str, use: Use) -> None:
        if use == APPEND:
            self.state.log(value, label)
        elif use == SIZE:
            self.state.size(value, label)
        elif use.key is not None:
            self._entry(value, use.key, f"{label}[{use.key!r}]")
        elif isinstance(value, Tensor):
            self._tensor(value, label)
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self._array(value, label)
        elif isinstance(value, FunctionType):
            self._when([id(value.__code__)], self._closure, value)
            if vars(value) and package_of(value.__globals__.get("__name__")) not in LIBRARIES:
                self._own_attributes(value, label)
        elif isinstance(value, ModuleType):
            self._module(value)
        elif isinstance(value, type):
            self._class(value)
        elif isinstance(value, Iterator) and not hasattr(value, "write"):  # a file is for output
            # We could not put an item back, so stop before f takes one.
            raise Unrepeatable(f"uses the iterator {label}", "Take the item outside and pass it in")
        elif isinstance(value, (*GENERATORS, np.random.SeedSequence)):
            if not isinstance(value, random.SystemRandom):  # which has no state
                self.state.generator(value)
        else:
            self._instance(value, label)

    def _array(self, value: Array, label: str) -> None:
        self.state.array(value, label)
        self.arrays[id(value)] = value, label
        if value.nbytes > SMALL_ARRAY:
            self.large_memory.add(id(owner_of(value)))

    def _tensor(self, tensor: Tensor, label: str) -> None:
        self.tensors[tensor] = label
        for name, value in vars(tensor).items():
            if not name.startswith("_"):  # the user's own, such as `weight.mask`
                self._when([name], self._attribute, tensor, name, value, f"{label}.{name}")

    def _closure(self, function: FunctionType, _: Use) -> None:
        code = function.__code__
        is_library = package_of(function.__globals__.get("__name__")) in LIBRARIES
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            if cell == CellType():
                if not is_library:
                    self.state.empty_cell(cell, name)
            elif is_library:  # such as the f inside grad(f)
                self._follow(cell.cell_contents, name)
            else:
                for use in uses_of_cell(name, code):
                    self._attribute(cell, "cell_contents", cell.cell_contents, name, use)
        if not is_library:  # a notebook that reloads a module swaps the code of its functions
            self.state.attribute(function, "__code__", code, code.co_name)
            for name in ("__defaults__", "__kwdefaults__"):
                if defaults := getattr(function, name):
                    self._attribute(function, name, defaults, f"the defaults of {code.co_name}")

    def _module(self, module: ModuleType) -> None:
        if package_of(module.__name__) not in LIBRARIES:
            if module.__name__ != "__main__":  # a script or a notebook keeps adding names
                self.state.attribute_count(module, module.__name__)
            for name, value in list(vars(module).items()):
                events = [name, ANY_ATTRIBUTE] if isinstance(value, PLAIN_VALUES) else [name]
                self._when(events, self._entry, vars(module), name, f"{module.__name__}.{name}")

    def _class(self, kind: type) -> None:
        for owner in kind.__mro__:
            package = package_of_class(owner)
            if package not in LIBRARIES:
                self.state.attribute_count(owner, owner.__name__)
            for name, value in () if package in UNREAD else list(vars(owner).items()):
                label = f"{owner.__name__}.{name}"
                if name.startswith("__") and callable(value):  # Python calls these without a name
                    self._follow(value, label)
                elif package == "nn":
                    self._when([name], self._follow, value, label)
                else:
                    events = [name] if name.startswith("_") else [name, ANY_ATTRIBUTE]
                    self._when(events, self._attribute, owner, name, value, label)

    def _instance(self, instance: Any, label: str) -> None:
        if isinstance(instance, list | tuple | dict | set | deque | np.ndarray):
            self._container(instance, label)
        package = package_of_class(type(instance))
        if package == "pandas" and isinstance(instance, Collection):
            self.state.table(instance, label)
            return
        if package in UNREAD or isinstance(instance, UserDict | UserList):
            self._library_object(instance, label)
        if package not in UNREAD or not (package == "autograd" or callable(instance)):
            self._follow(type(instance), label)
            self._own_attributes(instance, label)

    def _container(self, container: Any, label: str) -> None:
        if not isinstance(container, tuple):
            self.state.container(container, label)
        for key, item in pairs_of(container):
            self._follow(item, f"{label}[{key!r}]" if isinstance(key, int | str) else label)
            self._follow(key, label)

    def _own_attributes(self, instance: Any, label: str) -> None:
        if hasattr(instance, "__dict__"):
            self.state.attribute_count(instance, label)
        for name in slots_of(instance):
            if not hasattr(instance, name):
                self.state.missing_attribute(instance, name, f"{label}.{name}")
        unnamed = [ANY_ATTRIBUTE, ANY_MEMBER] if callable(instance) else [ANY_ATTRIBUTE]
        for name, value in attributes_of(instance).items():
            self._when([name, *unnamed], self._attribute, instance, name, value, f"{label}.{name}")

    def _library_object(self, instance: Any, label: str) -> None:
        """We do not read a library's code. So we follow each part that may be the user's."""
        holds_data = isinstance(instance, Collection | queue.Queue)  # such as a ChainMap
        holds_data |= package_of_class(type(instance)) in ("numpy", "scipy", "pandas")
        for name, value in attributes_of(instance).items():
            if holds_data:
                self._attribute(instance, name, value, label)
            elif callable(value) or isinstance(value, tuple):  # such as an Operation's rules
                self._follow(value, label)
        parts: list[Any] = []
        if isinstance(instance, weakref.ref):
            parts = [instance()]
        elif isinstance(instance, MappingProxyType | MappingView):
            parts = gc.get_referents(instance)  # the dict behind it
        elif isinstance(instance, contextvars.ContextVar):
            self.state.context_variable(instance, label)
            parts = [instance.get(None), *gc.get_referents(instance)]  # with its default
        elif isinstance(instance, np.void | array.array | bytearray):
            self.state.memory(instance, label)
        elif isinstance(instance, operator.attrgetter):
            self._announce(ANY_ATTRIBUTE)
        elif callable(instance) or hasattr(type(instance), "__get__"):
            parts = [getattr(instance, name, None) for name in WRAPPED]
        for part in parts:
            self._follow(part, label)


def slots_of(instance: Any) -> list[str]:
    return [
        name
        for owner in type(instance).__mro__
        if "__slots__" in vars(owner)
        for name, member in vars(owner).items()
        if isinstance(member, MemberDescriptorType)
    ]


def attributes_of(instance: Any) -> dict[str, Any]:
    slots = {
        name: getattr(instance, name) for name in slots_of(instance) if hasattr(instance, name)
    }
    return slots | {k: v for k, v in own_dict(instance).items() if isinstance(k, str)}
