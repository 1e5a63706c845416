"""Walk from a function to all that it can reach, before it runs, and pin each place on the way.

Code can read an attribute only if it mentions its name. So an attribute is followed once some code
that we have reached mentions that name. After a function such as `getattr`, all are followed.
"""

import contextlib
import contextvars
import keyword
import random
import re
import sys
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import product
from types import CellType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from autograd.program.guards import libraries, pins
from autograd.program.guards.libraries import is_written_in_c, origin_of
from autograd.program.guards.mentions import Mention, mentions_in
from autograd.program.guards.pins import Pin, Place, Unrepeatable, as_function, is_value
from autograd.program.guards.type_tests import NOT_CALLED, OWN_CLASS, SEES_STAND_IN, findings
from autograd.tensor import Tensor

MOST_PINS, MOST_ITEMS, MOST_BYTES = 3000, 20_000, 2**28
SIZES = {name: f"{{0}}.{name}" for name in ("shape", "ndim", "size")} | {"__len__": "len({0})"}
CONSTRUCTORS = ("__init__", "__new__", "__post_init__", "__init_subclass__", "__annotate_func__")
NOT_FOLLOWED = {*CONSTRUCTORS, "_abc_impl", "_node", "_random_state"}

# What we wait for, besides the name of an attribute. No attribute has one of these names.
NOW, EVERY_NAME, EVERY_MEMBER = "right now", "every name", "every member of a Module"
TENSOR_NAME, OPTIONAL_NAME = "`name`, in the user's code", "a name that may be missing"
A_COPY = "the module `copy`"
ALSO_MENTIONS = {"__dict__": EVERY_NAME, "__getattribute__": EVERY_NAME, "name": TENSOR_NAME}

DRAW_OUTSIDE = "Pass them in, or draw them in a primitive that takes a Generator, as Dropout does"
TOO_LARGE = "is too large to check at each call", "Pass in the part that f needs, or a Tensor"


class Reach:
    """`add(f, label)` pins what f can reach. It raises Unrepeatable at anything that is unknown."""

    def __init__(self, assume_constant: bool = False) -> None:
        self.assume_constant = assume_constant
        self.pins: list[Pin] = []
        self.generators: list[Pin] = []  # these may move between two calls, but not inside one
        self.tensors: dict[Tensor, Place] = {}
        self.arrays: list[tuple[Any, Place]] = []
        self.mentions: list[Mention] = []  # those in the user's code
        self.values: defaultdict[str, list[Any]] = defaultdict(list)  # what each name stands for
        # A name that nn's own code mentions is here twice: also with True, for private places.
        self._named: dict[tuple[str, bool], Place | None] = {}  # where the user's code has it
        self._waiting: defaultdict[tuple[str, bool], list[partial[Any]]] = defaultdict(list)
        self._tasks: deque[partial[Any]] = deque()
        self._seen: dict[object, Any] = {}  # it keeps each object, so that no id is used again

    def add(self, value: object, label: str) -> None:
        """Pin what this value holds, and what its code can reach."""
        self._mention(NOW, *libraries.READ_BY_LIBRARIES)
        self._follow(value, Place(label))
        while self._tasks:
            self._tasks.popleft()()

    def _follow(self, value: Any, place: Place) -> None:
        if type(value) is str and "{" in value:  # as in "{0.scale}".format(config)
            self._mention(*re.findall(r"\.(\w+)(?=[^{]*})", value), at=place)
        if type(value) not in pins.PLAIN_TYPES and (id(value), place.is_private) not in self._seen:
            self._seen[id(value), place.is_private] = value
            self._tasks.append(partial(self._visit, value, place))

    def _when(self, names: list[str], place: Place, action: Any, *args: Any) -> None:
        """Call `action(place, *args)` once one of these names has been mentioned."""
        for key in ((name, place.is_private and name != NOW) for name in names):
            tasks = self._tasks if key in self._named else self._waiting[key]
            tasks.append(partial(action, place, *args))

    def _mention(self, *names: str, at: Place | None = None, by_nn: bool = False) -> None:
        for key in product(names, {False, by_nn}):
            self._named[key] = at or self._named.get(key)
            self._tasks += self._waiting.pop(key, [])

    def _read(self, place: Place, source: str, *things: Any) -> Any:
        """The value of the source, with the things for {0} and {1}. It must stay that object."""
        value = as_function(source)(*things)
        self.pins.append(Pin(is_value(source, f"{{{len(things)}}}"), (*things, value), place))
        return value

    def _fact(self, place: Place, source: str, *things: Any) -> None:
        """For a shape, bytes or names, where an equal value is as good."""
        value = as_function(source)(*things)
        self.pins.append(Pin(f"{source} == {{{len(things)}}}", (*things, value), place))

    def _entry(self, place: Place, table: Mapping[str, Any], name: str) -> Any:
        value = self._read(place, "{0}[{1}]" if name in table else "{0}.get({1})", table, name)
        self.values[name].append(value)
        return value

    def _unknown(self, place: Place, why: str = "", cure: str = "Use it outside f") -> None:
        if not self.assume_constant:
            cure += ". If it never changes what f does, compile with assume_constant=True"
            raise place.refusal(why or "may have effects or hidden state", cure)

    # What each kind of value holds

    def _visit(self, value: Any, place: Place) -> None:
        kind = type(value)
        if len(self.pins) > MOST_PINS:
            self._unknown(place, *TOO_LARGE)
        if isinstance(value, Tensor):
            self._tensor(value, place)
        elif kind is FunctionType:
            self._function(value, place)
        elif isinstance(value, ModuleType):
            self._module(value, place)
        elif kind in (np.ndarray, np.memmap):
            self._array(value, place)
        elif kind is np.random.Generator:
            self._fact(place, "repr({0}.bit_generator.__reduce__())", value)
            self.generators.append(self.pins.pop())
            self._when([A_COPY], place, self._unknown)  # a copy of it draws without moving it
        elif isinstance(value, np.random.RandomState | random.Random):
            raise Unrepeatable(f"draws random numbers with {place.label}", DRAW_OUTSIDE, place.line)
        elif isinstance(value, Iterator) and not hasattr(kind, "write"):  # a file is for output
            raise Unrepeatable(f"uses the iterator {place.label}", "Pass the item in", place.line)
        elif kind is contextvars.ContextVar:
            self._read(place, "{0}.get(...)", value)
            with contextlib.suppress(LookupError):  # it has no default
                self._follow(value.get(), place)
        elif (parts := libraries.parts_of(value)) is not None:
            self._follow(tuple(parts), place)
            self._class(kind, place, whole=True)
            if hasattr(kind, "_parts"):
                self._attributes(value, place, whole=False)
        elif isinstance(value, type) or callable(value) and is_written_in_c(kind):
            self._callable(place, value)
        else:
            self._instance(value, place)

    def _callable(self, place: Place, value: Any) -> None:
        """A class, or a function that is written in C."""
        is_class, owner = isinstance(value, type), getattr(value, "__self__", None)
        if not is_class and not isinstance(owner, ModuleType | None):
            self._follow(owner, place)  # a method, such as `table.get`
        elif value is hasattr or {value, type(value)} & libraries.REFLECTION:
            self._mention(OPTIONAL_NAME if value is hasattr else EVERY_NAME)
        elif (origin := origin_of(value)) == "unknown" or not hasattr(value, "__name__"):
            self._unknown(place)
        elif origin != "pure":
            self._class(value, place, whole=False)
            for base, name in product(value.__mro__, CONSTRUCTORS[:4]):
                self._follow(vars(base).get(name), place)
        elif is_class:  # one of its methods may not be pure, such as SciPy's `Rotation.random`
            self._when([*libraries.IMPURE_NAMES.intersection(dir(value))], place, self._unknown)

    def _array(self, array: Any, place: Place) -> None:
        if array.nbytes > MOST_BYTES:
            return self._unknown(place, *TOO_LARGE)
        self.arrays.append((array, place))
        self._fact(place, "({0}.shape, {0}.dtype)", array)
        self._when(["base"], place, lambda _: self._follow(array.base, place))
        block = array.T if array.flags.fnc else array
        if array.dtype.hasobject:
            self._follow(self._read(place, "(*{0}.flat,)", array), place)
        elif array.size > 256 and block.flags.c_contiguous:
            memory = block.view(np.uint8).data  # a bytearray compares itself with it, with no copy
            self.pins.append(Pin("{0} == {1}", (bytearray(memory), memory), place))
        else:
            self._fact(place, "{0}.tobytes()", array)

    def _container(self, container: Any, place: Place) -> None:
        items = container
        if len(container) > MOST_ITEMS:
            return self._unknown(place, *TOO_LARGE)
        if type(container) is list and len(container) <= 16 or not container:  # this is quicker
            self._fact(place, "len({0})", container)
            items = [self._read(place, "{0}[{1}]", container, i) for i in range(len(container))]
        elif type(container) is not tuple:
            source = "(*{0}, *{0}.values())" if isinstance(container, Mapping) else "(*{0},)"
            items = as_function(source)(container)
            self.pins.append(Pin(f"same({source}, {{1}})", (container, items), place))
        for item in items:
            self._follow(item, place)

    def _tensor(self, tensor: Tensor, place: Place) -> None:
        """Its numbers are read at each call, so they are not pinned."""
        if not place.is_private:  # an optimiser uses its state only in operations
            self.tensors.setdefault(tensor, place)
        for event, name in ("grad=", "grad"), ("requires_grad=", "tracked"), (TENSOR_NAME, "name"):
            self._when([event], place, self._read, f"{{0}}._node.{name}", tensor)
        self._attributes(tensor, place, whole=False)
        if origin_of(type(tensor)) == "user":
            self._class(type(tensor), place, whole=True)

    def _instance(self, instance: Any, place: Place) -> None:
        kind = type(instance)
        origins = {x: origin_of(x) for x in kind.__mro__ if x not in libraries.OPEN_TYPES}
        if "unknown" in origins.values() or any(map(is_written_in_c, origins)):
            return self._unknown(place, f"is or holds a {kind.__name__}, whose state is hidden")
        if isinstance(instance, libraries.CONTAINERS):
            self._container(instance, place)
        if kind not in libraries.CONTAINERS:
            # We do not read a library's methods, so they may use any attribute. So may NumPy.
            pure = {x.__module__ for x in origins if origins[x] == "pure"} - {"abc", "typing"}
            whole = bool(pure) or not origins or hasattr(kind, "__array__")
            self._read(place, "type({0})", instance)
            self._class(kind, place, whole)
            self._attributes(instance, place, whole)

    def _attributes(self, owner: Any, place: Place, whole: bool) -> None:
        """Those in the owner's own dict, and its slots. A new one could hide one of its class."""
        about = place._replace(label=f"the attributes of {place.label}")
        if isinstance(owner, Tensor | FunctionType) or hasattr(type(owner), "_parts"):
            # A new one has nothing to hide here.
            self._when([EVERY_NAME, OPTIONAL_NAME], about, self._fact, "{0}({1})", own_names, owner)
        elif "nn" in (origin_of(type(owner)), isinstance(owner, type) and origin_of(owner)):
            self._fact(about, "len({0})", vars(owner))  # nn deletes none, so counting is enough
        elif hasattr(owner, "__dict__"):
            self._fact(about, "[*{0}.__dict__]", owner)
        is_model = callable(owner) and not isinstance(owner, type)
        if isinstance(owner, type | FunctionType) and origin_of(owner) == "user":
            for name in ("__name__", "__qualname__", "__doc__", "__module__"):
                self._when([name], about, self._read, f"{{0}}.{name}", owner)
        for name in own_names(owner):
            value = getattr(owner, "__dict__", {}).get(name)
            events = [name, NOW if whole else EVERY_NAME]
            if name == "__array_interface__":  # NumPy follows the address in it
                self._unknown(place)
            if name.startswith("__"):  # Python calls special methods without their names
                is_method = callable(value) or isinstance(value, property)
                events = [NOW if isinstance(owner, type | ModuleType) and is_method else name]
            elif is_model and origin_of(type(value)) != "unknown":
                events.append(EVERY_MEMBER)
            self._when(events, place, self._attribute, owner, name)

    def _attribute(self, place: Place, owner: Any, name: str) -> None:
        where = self._named.get((f"{name}=", False)) or self._named.get((name, False)) or place
        place = Place(f"{place.label}.{name}", where.line, place.is_private)
        value = self._read(place, _source_of(owner, name), owner, name)
        self.values[name].append(value)
        self._follow(value, place)
        if isinstance(value, property):
            self._when([f"{name}="], place, lambda _: self._follow(value.fset, place))
        elif isinstance(value, classmethod):
            self._mention(OWN_CLASS)

    def _class(self, kind: type, place: Place, whole: bool) -> None:
        whole |= "_member_map_" in vars(kind)  # an Enum finds its members without their names
        for base in (*kind.__mro__, *type(kind).__mro__):
            key, about = (base, place.is_private, whole), place._replace(label=base.__name__)
            if key not in self._seen and (origin := origin_of(base)) in ("user", "nn"):
                self._attributes(base, about, whole)
                if origin == "user":
                    self._read(about, "{0}.__mro__", base)
                    self._when([OWN_CLASS], about, self._callable, base)
            self._seen[key] = base

    def _module(self, module: ModuleType, place: Place) -> None:
        """A module that is held as a value. For `module.name` in code, see `_resolve`."""
        if (origin := origin_of(module)) == "user":
            self._class(type(module), place, whole=False)
            return self._attributes(module, place, whole=False)
        self._when([NOW] if origin == "unknown" else [EVERY_NAME], place, self._unknown)
        for name in {*own_names(module), *getattr(module, "__all__", ())}:
            self._when([name], place, self._attribute, module, name)

    # Functions

    def _function(self, function: FunctionType, place: Place) -> None:
        origin, code = origin_of(function), function.__code__
        in_package = origin == "user" and "site-packages" in code.co_filename
        # An `__exit__` may hide an exception, as a `try` statement does.
        if origin == "unknown" or code.co_name == "__exit__" or in_package and self.assume_constant:
            return self._unknown(place)
        self._attributes(function, place, whole=origin != "user")
        cells = dict(zip(code.co_freevars, function.__closure__ or ()))
        cells = {name: x for name, x in cells.items() if name != "__class__"}  # it serves super()
        if origin == "user":
            return self._users_function(function, cells, place)
        for name, value in ((k, x.cell_contents) for k, x in cells.items() if x != CellType()):
            is_private = origin == origin_of(type(value)) == "nn" and not callable(value)
            self._follow(value, Place(name, place.line, is_private))
        if origin == "nn":
            self._nn_function(function, place)
        elif function in libraries.REFLECTION:
            self._mention(OWN_CLASS if code.co_name == "replace" else EVERY_NAME)
        elif function.__module__ == "copy":
            self._mention(A_COPY)

    def _nn_function(self, function: FunctionType, place: Place) -> None:
        """We know what nn's code does, but not which attributes and modes it reads."""
        for mention in mentions_in(function.__code__, function.__code__.co_filename):
            first, *names = mention.names
            if mention.kind == "text" or first == "vars" and not place.is_private:
                names = [EVERY_MEMBER if first == "vars" else first]
            self._mention(*(f"{x}=" if mention.is_assigned else x for x in names), by_nn=True)
            value = function.__globals__.get(first) if mention.kind == "global" else None
            if type(value) is FunctionType and origin_of(value) == "nn":
                self._follow(value, place)
            elif mention.names[-1] in ("default_rng", "open"):
                self._unknown(place)

    def _users_function(self, function: FunctionType, cells: Any, place: Place) -> None:
        code = self._read(place, "{0}.__code__", function)
        for name in ("__defaults__", "__kwdefaults__"):
            self._follow(self._read(place, f"{{0}}.{name}", function), place)
        self.mentions += (mentions := mentions_in(code, code.co_filename))
        found = [self._resolve(function, cells, mention) for mention in mentions]
        values = [None if rest and value is not getattr else value for value, rest, _ in found]
        notes = dict(findings(mentions, values))
        if code.co_qualname.startswith("__create_fn__"):  # @dataclass wrote it, so we trust it
            notes = {i: NOT_CALLED for i, x in enumerate(mentions) if x.arguments is None}
        for i, (mention, (value, attributes, place)) in enumerate(zip(mentions, found)):
            if mention.kind == "try":
                raise Unrepeatable("has a try statement", "Move that out of f", place.line)
            if notes.get(i) == SEES_STAND_IN:
                about = Place("the type of a value", place.line)
                self._unknown(about, "is Tensor while f is recorded", "Take the test out")
            self._mention(notes.get(i, NOW), EVERY_NAME if mention.kind == "match" else NOW)
            for name in attributes:
                event = f"{name}=" if mention.is_assigned else name
                self._mention(event, ALSO_MENTIONS.get(name, event), at=place)
                if name in ("format", "format_map") and mention.kind != "text":
                    self._mention(EVERY_NAME)  # a text that is computed may name any attribute
                if origin_of(vars(Tensor).get(name)) == "user":  # a method that the user has added
                    self._follow(self._entry(place, vars(Tensor), name), place)
                if name in libraries.IMPURE_ATTRIBUTES:
                    self._unknown(Place(f".{name}", place.line))
            if attributes and value is getattr:  # with a fixed name, it reads no other attribute
                self._mention(OPTIONAL_NAME)
            elif type(value) in (np.ndarray, list) and attributes and attributes[0] in SIZES:
                self._fact(place, SIZES[attributes[0]], value)
            elif isinstance(value, type) and notes.get(i) == NOT_CALLED:
                self._class(value, place, whole=False)  # without its constructor
            else:
                self._follow(value, place)

    def _resolve(self, function: Any, cells: Any, mention: Mention) -> tuple[Any, list[str], Place]:
        """What a mention stands for, through modules, and the attributes that follow that."""
        name, *rest = mention.names
        value, place = name if mention.kind == "text" else None, Place(name, mention.line)
        if mention.kind == "import":  # it may be a relative one
            relative = f"{function.__globals__.get('__package__')}.{name}".rstrip(".")
            for full_name in (name, name.partition(".")[0], relative):
                self._follow(self._entry(place, sys.modules, full_name), place)
        elif mention.kind == "global":
            value = self._entry(place, function.__globals__, name)
            if name not in function.__globals__:
                value = self._entry(place, function.__builtins__, name)
        elif mention.kind == "cell" and name in cells:
            is_empty = cells[name] == CellType()
            value = self._read(place, "repr({0})" if is_empty else "{0}.cell_contents", cells[name])
            self.values[name].append(value)
        if "len" in function.__globals__ and rest[-1:] == ["__len__"]:
            rest.pop()  # the user's own `len` may read more than the length
        while isinstance(value, ModuleType) and rest:
            if origin_of(value) != "user":
                getattr(value, rest[0], None)  # a library may load a name when it is first used
            if rest[0] not in vars(value):
                break
            place = place._replace(label=f"{place.label}.{rest[0]}")
            value = self._entry(place, vars(value), rest.pop(0))
        return value, rest, place


def _source_of(owner: Any, name: str) -> str:
    """How to read an attribute without running the user's code. `owner.name` is the quickest."""
    if name not in getattr(owner, "__dict__", ()):
        return "getattr({0}, {1}, ...)"  # a slot, or a name that a library loads on first use
    is_direct = not hasattr(type(owner), name)
    is_direct &= not isinstance(owner, type) or type(vars(owner)[name]) in (FunctionType, property)
    is_direct &= type(type(owner).__getattribute__) is not FunctionType
    is_name = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return f"{{0}}.{name}" if is_direct and is_name else "{0}.__dict__[{1}]"


def own_names(owner: object) -> list[str]:
    """Its attributes and slots, without those that only Python, SciPy or the engine uses."""
    names = [name for name in getattr(owner, "__dict__", ()) if name not in NOT_FOLLOWED]
    if isinstance(owner, Tensor):
        return [name for name in names if not hasattr(Tensor, name)]
    if isinstance(owner, type):  # nn's own __repr__ names every attribute, for error messages
        left_out = () if origin_of(owner) == "user" else ("__repr__", "__setattr__")
        return [name for name in names if name not in left_out]
    fields = (x for base in type(owner).__mro__ for x in vars(base).values())
    slots = [x.__name__ for x in fields if type(x) is MemberDescriptorType]
    return names + [name for name in slots if not name.startswith("__")]
