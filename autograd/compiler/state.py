"""Notice and undo what f changes in plain Python while it is recorded.

Generated code repeats only operations. If f also draws a random number or assigns to an attribute,
the recording is false. We then put everything back, so that f can run in the usual way instead.
"""

import pickle
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from inspect import getattr_static
from traceback import FrameSummary
from types import CellType, FrameType
from typing import Any, cast

import numpy as np

from autograd.compiler.guards import same
from autograd.support.arrays import Array
from autograd.support.hooks import show_line, user_line
from autograd.support.trees import leaves
from autograd.tensor import Tensor

LARGEST_COPY = 2**26  # bytes; we do not notice that f writes to a larger array

DRAWS = (
    "draws plain random numbers",
    "Draw them outside and pass them in, or draw them in a primitive that takes the Generator as "
    "an option, as nn.Dropout does",
)
CHANGES = (
    "changes a variable, an attribute or an array that lives on after the call",
    "Keep the state in one Tensor and update it in place (`state.data = new`), or pass it in and "
    "return it",
)


class Unrepeatable(BaseException):
    """No recording of f would be true. It is no Exception, so that f cannot catch it."""

    def __init__(self, what: str, cure: str, line: FrameSummary | None = None) -> None:
        super().__init__(f"it {what}.\n  {show_line(line or user_line())}\n{cure}.")


@dataclass
class Place:
    """Something that f might change."""

    read: Callable[[], Any]
    write: Callable[[Any], object]
    before: Any
    problem: tuple[str, str]

    def has_changed(self) -> bool:
        return not same(self.read(), self.before)


class StateChanged(Unrepeatable):
    def __init__(self, places: list[Place], line: FrameSummary | None) -> None:
        super().__init__(*places[0].problem, line)
        self.places = places


def items_of(container: Any) -> tuple[Any, ...]:
    """For a dict, its keys and then its values."""
    if isinstance(container, CellType):
        return () if container == CellType() else (container.cell_contents,)
    if isinstance(container, dict):
        return *container, *container.values()
    return tuple(container.flat if isinstance(container, np.ndarray) else container)


class State:
    def __init__(self, suspects: Sequence[Place] = ()) -> None:
        """The suspects changed in an earlier recording. If they do again, we find the line."""
        self.places: dict[Any, Place] = {}
        self._logs: list[tuple[list[Any], int]] = []
        self.suspects = [replace(place, before=place.read()) for place in suspects]
        self._guilty_line: FrameSummary | None = None
        for draw in (random.random, np.random.normal):  # any library may use these two generators
            self.watch_generator(cast(Any, draw).__self__)

    def _watch(self, key: Any, read: Any, write: Any, problem: tuple[str, str] = CHANGES) -> None:
        if key not in self.places:
            self.places[key] = Place(read, write, read(), problem)

    def watch_variable(self, variables: dict[str, Any], name: str) -> None:
        def read() -> tuple[Any, ...]:
            return (variables[name],) if name in variables else ()

        def write(old: tuple[Any, ...]) -> None:
            variables.update({name: old[0]}) if old else variables.pop(name)

        self._watch((id(variables), name), read, write)

    def watch_cell(self, cell: CellType) -> None:
        def write(old: tuple[Any, ...]) -> None:
            setattr(cell, "cell_contents", *old) if old else delattr(cell, "cell_contents")

        self._watch(id(cell), partial(items_of, cell), write)

    def watch_attribute(self, owner: Any, name: str) -> None:
        """For a slot or a class. An ordinary instance's attributes are a dict."""
        read = partial(getattr_static if isinstance(owner, type) else getattr, owner, name, None)
        self._watch((id(owner), name), read, partial(setattr, owner, name))

    def watch_container(self, container: Any) -> None:
        def write(old: tuple[Any, ...]) -> None:
            container.clear()
            if isinstance(container, dict):
                container.update(dict(zip(old, old[len(old) // 2 :])))
            else:
                (container.update if isinstance(container, set) else container.extend)(old)

        self._watch(id(container), partial(items_of, container), write)

    def watch_array(self, array: Array) -> None:
        def write(old: bytes) -> None:
            array[...] = np.frombuffer(old, array.dtype).reshape(array.shape)

        if array.flags.writeable and array.nbytes <= LARGEST_COPY:
            self._watch(id(array), array.tobytes, write)

    def watch_log(self, log: list[Any]) -> None:
        """A list that f only appends to. That matters only if it appends a Tensor."""
        length = len(log)

        def count_tensors() -> int:
            return sum(isinstance(item, Tensor) for item in leaves(log[length:]))

        self._watch((id(log), "log"), count_tensors, lambda _: None)
        self._logs.append((log, length))

    def watch_generator(self, value: Any) -> bool:
        """Whether this is a source of random numbers. If so, it is watched from now on."""
        read: Any
        write: Any
        source = value.bit_generator if isinstance(value, np.random.Generator) else value
        if isinstance(source, np.random.BitGenerator):
            read, write = partial(getattr, source, "state"), partial(setattr, source, "state")
        elif isinstance(source, np.random.RandomState):
            read, write = partial(source.get_state, legacy=False), source.set_state
        elif type(source) is random.Random:
            read, write = source.getstate, source.setstate
        else:
            return False
        self._watch(
            id(source), lambda: pickle.dumps(read()), lambda old: write(pickle.loads(old)), DRAWS
        )
        return True

    def changes(self) -> list[Place]:
        return [place for place in self.places.values() if place.has_changed()]

    def check(self) -> None:
        if changes := self.changes():
            raise StateChanged(changes, self._guilty_line)
        if self.suspects:  # this run was not one of the user's calls, so it leaves no log
            self.undo()

    def undo(self) -> None:
        for place in self.changes():
            place.write(place.before)
        for log, length in self._logs:
            del log[length:]

    def line_finder(self, line: int) -> Callable[..., Any]:
        """A trace function for one frame. It notes the first line that changes a suspect."""

        def after_line(frame: FrameType, event: str, arg: Any) -> Any:
            nonlocal line
            if self._guilty_line is None and any(place.has_changed() for place in self.suspects):
                code = frame.f_code
                self._guilty_line = FrameSummary(code.co_filename, line, code.co_name)
            line = frame.f_lineno
            return after_line

        return after_line
