"""The Tensors and large arrays that f uses without being given them. They are read at every call.

A large array is an input of the generated code wherever an operation takes it, or a view of it.
But f may also use it in plain NumPy, as in `X - X.mean()`, which gives a constant. We cannot see
that happen. So after any sign of plain NumPy, the large arrays are compared at each call too.
"""

from collections import Counter
from types import FrameType
from typing import Any

import numpy as np

from autograd.compiler.reach import Reach
from autograd.compiler.state import SMALL_ARRAY, too_large
from autograd.compiler.watching import Unrepeatable, is_users, package_running
from autograd.support import writes
from autograd.support.arrays import Array
from autograd.support.trees import leaves
from autograd.support.views import View
from autograd.support.writes import owner_of
from autograd.tensor import Tensor

COMPARED, COMPARED_INPUT = 2**23, 2**20  # bytes; an input is less likely to be in a constant too
SAMPLE = 256  # entries; so many are compared of an input that is too large to compare in full
MAKE_PYTHON_NUMBERS = {"float", "int", "round", "item", "tolist", "math"}


class Held:
    """The array of a Tensor that f closes over. `tensor.data = ` may swap it for another."""

    __slots__ = ("tensor", "is_written", "form", "array", "last_write")

    def __init__(self, tensor: Tensor, is_written: bool) -> None:
        self.tensor, self.is_written = tensor, is_written
        self.form = tensor.shape, tensor.dtype
        self.take()

    def take(self) -> bool:
        """Take hold of the present array, if the code can work with it."""
        node = self.tensor.node
        if (node.value.shape, node.value.dtype) != self.form:
            return False
        if self.is_written and node.value.base is not None:
            node.value = np.array(node.value)  # an update must not reach what it was a view of
        self.array = node.value = np.asarray(node.value)
        if self.is_written:
            writes.note(self.array)
            self.last_write = writes.times[id(self.array)]
        return True


class Captured:
    def __init__(self, reach: Reach) -> None:
        self.reach, self.guards = reach, reach.state.guards
        self.inputs: dict[Any, tuple[Array, Tensor]] = {}  # large arrays, each with its stand-in
        self._plain_bytes = 0  # the largest array that was seen in plain NumPy

    def is_large(self, array: Array) -> bool:
        """Whether this is a large array that f has reached, or a view of one."""
        return id(owner_of(array)) in self.reach.large_memory

    def note_constant(self, value: Any) -> None:
        """An operation takes this plain value. It may have been computed from a large array."""
        if id(value) not in self.reach.arrays or value.nbytes > SMALL_ARRAY:
            self._plain_bytes = max(self._plain_bytes, getattr(value, "nbytes", 1))

    def note_call(self, frame: FrameType) -> None:
        """Many of NumPy's functions, such as X.mean() and X.any(), begin in Python."""
        if package_running(frame) == "numpy" and is_users(frame.f_back):
            given = leaves(list(frame.f_locals.values()))
            if not any(isinstance(x, Tensor) for x in given):
                sizes = [x.nbytes for x in given if isinstance(x, np.ndarray) and self.is_large(x)]
                self._plain_bytes = max([self._plain_bytes, *sizes])

    def guard_large_arrays(self) -> None:
        has_plain_use = self._plain_bytes or self.reach.users_names & MAKE_PYTHON_NUMBERS
        inputs = {id(owner_of(array)) for array, _ in self.inputs.values()}
        for array, label in self.reach.arrays.values():
            is_input = id(owner_of(array)) in inputs
            if array.nbytes <= SMALL_ARRAY or is_input and not has_plain_use:
                continue
            # A comparison should not cost far more than the plain NumPy work that it replaces.
            limit = max(COMPARED_INPUT if is_input else COMPARED, 8 * self._plain_bytes)
            if array.nbytes <= limit:
                self.guards.require(self.reach.state.has_same_numbers(array), label)
            elif is_input:
                spread_out = np.linspace(0, array.size - 1, SAMPLE, dtype=np.intp)
                entries = np.unravel_index(spread_out, array.shape)
                condition = self.guards.stays_equal("{}[{}].tobytes()", array, entries)
                self.guards.require(condition, label)
            else:
                raise too_large(label)

    def hold(self, tensor: Tensor, is_written: bool) -> str:
        """Guard a Tensor's form, and return the name of its Held."""
        guards, label = self.guards, self.reach.tensors.get(tensor, "a Tensor")
        held = guards.name(Held(tensor, is_written))
        # `.node` is slower, but it brings a view up to date.
        node = guards.attribute(tensor, "node" if type(tensor._link) is View else "_node")
        has_array = f"((node := {node}).value is {held}.array or {held}.take())"
        is_as_tracked = f"node.tracked is {tensor.requires_grad}"
        guards.require(f"{has_array} and {is_as_tracked}", f"the shape or requires_grad of {label}")
        return held

    def refuse_shared_memory(self, tensors: list[Tensor], written: set[Tensor]) -> None:
        """The code updates in place, so it must not read that memory under another name."""
        arrays = [array for array, _ in self.reach.arrays.values()]
        arrays += [tensor.node.value for tensor in tensors]
        users = Counter(id(owner_of(array)) for array in arrays)
        is_shared = any(users[id(owner_of(t.node.value))] > 1 for t in tensors if t in written)
        if is_shared or any(stand_in in written for _, stand_in in self.inputs.values()):
            raise Unrepeatable(
                "updates a Tensor, and also uses another array that shares its memory",
                "Use the Tensor itself, or a copy of the array",
            )
