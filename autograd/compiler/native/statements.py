"""The form between a Program and C: loops over strided views of memory, and a few calls."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from autograd.graph import Operation
from autograd.program.program import Step


@dataclass(eq=False)
class Buffer:
    """A block of memory."""

    dtype: np.dtype[Any]
    size: int
    contents: Any = None  # the entries, for a constant
    time: int = field(default_factory=itertools.count().__next__)  # later ones have larger times


@dataclass(frozen=True)
class View:
    """Entry (i, j) is at `offset + i * strides[0] + j * strides[1] + shift[i, j]` in the buffer."""

    buffer: Buffer
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in entries, and 0 for an axis of length 1
    offset: int = 0
    shift: "View | None" = None  # for indices that are known only when the program runs
    # For the row that one turn of a Repeat uses: its counter, and the stride that each turn adds.
    turns: tuple[tuple["View", int], ...] = ()

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.buffer.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_number(self) -> bool:
        """Whether it is a constant that can be written into the C."""
        return self.buffer.contents is not None and self.buffer.size == 1

    def on(self, memory: Any, start: int = 0) -> Any:
        """This view as a NumPy array, if the buffer is `start` bytes into `memory`."""
        width = self.dtype.itemsize
        strides = [stride * width for stride in self.strides]
        return np.ndarray(self.shape, self.dtype, memory, start + self.offset * width, strides)

    def along(self, shape: Sequence[int], axes: Sequence[int]) -> "View":
        """A view of the given shape, in which our axis i runs along axis `axes[i]`."""
        strides = [0] * len(shape)
        for axis, stride in zip(axes, self.strides):
            strides[axis] += stride
        shift = self.shift and self.shift.along(shape, axes)
        return replace(self, shape=tuple(shape), strides=tuple(strides), shift=shift)

    def broadcast(self, shape: Sequence[int]) -> "View":
        return self.along(shape, range(len(shape) - len(self.shape), len(shape)))

    def transposed(self, order: Sequence[int]) -> "View":
        places = [list(order).index(i) for i in range(len(order))]
        return self.along([self.shape[i] for i in order], places)

    @property
    def path(self) -> tuple[int, ...]:
        """Equal for two views of a buffer that visit the same entries in the same order."""
        runs: list[int] = []  # length, stride, length, stride, ...
        for length, stride in zip(self.shape, self.strides):
            if runs and runs[-1] == stride * length:
                runs[-2:] = runs[-2] * length, stride
            elif length != 1:
                runs += length, stride
        return self.offset, *runs

    def reshaped(self, shape: Sequence[int]) -> "View":
        """Raises ValueError if no strides can give this shape."""
        if self.shape == tuple(shape):
            return self
        view = self.moved(lambda array: array.reshape(shape, copy=False))
        return replace(view, shift=self.shift and self.shift.reshaped(shape))

    def part(self, key: Sequence[Any]) -> "View":
        """Indexing without arrays. The `...` makes NumPy return a view even of one entry."""
        whole_key = (*key, ...) if all(part is not ... for part in key) else tuple(key)
        return self.moved(lambda array: array[whole_key])

    def moved(self, move: Callable[[Any], Any]) -> "View":
        """What a function like `np.flip` makes of this view. Raises ValueError if it copies."""
        memory = np.empty(self.buffer.size, self.dtype)  # never touched, so it costs nothing
        result, width = move(self.on(memory)), self.dtype.itemsize
        if not result.size:
            return new_array(result.shape, self.dtype)
        if not np.may_share_memory(result, memory):
            raise ValueError("the result is not a view")
        strides = tuple(s // width * (n > 1) for s, n in zip(result.strides, result.shape))
        offset = (result.ctypes.data - memory.ctypes.data) // width
        return View(self.buffer, result.shape, strides, offset, None, self.turns)


def memory_order(views: Sequence[View]) -> list[int]:
    """The axes from the longest stride to the shortest, in the first view that repeats nothing."""
    axes = list(range(len(views[0].shape)))
    for view in views:
        if all(stride or n == 1 for stride, n in zip(view.strides, view.shape)):
            return sorted(axes, key=lambda axis: -abs(view.strides[axis]))
    return axes


def new_array(shape: Sequence[int], dtype: Any, contents: Any = None, order: Any = ()) -> View:
    """`order` lists its axes in memory, the slowest first. By default that is C's order."""
    strides, size = [0] * len(shape), 1
    for axis in reversed(order or range(len(shape))):
        strides[axis], size = size if shape[axis] > 1 else 0, size * shape[axis]
    return View(Buffer(np.dtype(dtype), size, contents), tuple(shape), tuple(strides))


@dataclass
class Assignment:
    """`target = formula(operands)`, entry by entry. All the views have the loop's shape."""

    target: View
    formula: str  # C, with {0}, {1}, ... for the operands
    operands: list[View]
    combine: Operation | None = None  # a reduction, which merges the value with the target's

    def with_views(self, change: Callable[[View], View]) -> "Assignment":
        return replace(self, target=change(self.target), operands=[*map(change, self.operands)])


@dataclass
class Product:
    """Matrix products that are made tile by tile, for one loop to use."""

    a: View  # (count, rows, depth)
    b: View  # (count, depth, columns)
    tile: View  # (count, rows, columns); it stands for the result, and has no memory


@dataclass(eq=False)
class Loop:
    shape: tuple[int, ...]
    assignments: list[Assignment]
    product: Product | None = None


@dataclass(eq=False)
class Routine:
    """A call of a C function from program.h, which changes its arrays in place."""

    name: str
    arrays: list[View]
    sizes: list[int]


@dataclass(eq=False)
class NumpyCall:
    """Run a step in NumPy: always, or only if C has set a flag to say that something is wrong."""

    step: Step
    args: list[Any]  # Views in place of Steps
    results: list[View]
    only_if: View | None = None


@dataclass(eq=False)
class Repeat:
    counter: View
    times: int
    body: list["Statement"] = field(default_factory=list)


Statement: TypeAlias = Loop | Routine | NumpyCall | Repeat


@dataclass(frozen=True)
class Access:
    view: View
    writes: bool
    is_entrywise: bool = False  # each turn of a loop touches only its own entry of the view


def accesses(statement: Statement) -> Iterator[Access]:
    """Every use of memory in a statement."""
    match statement:
        case Loop(assignments=assignments, product=product):
            for each in assignments:
                for view in each.operands:
                    yield Access(view, False, not view.shift)
                yield Access(each.target, True, not (each.combine or each.target.shift))
                shifts = (view.shift for view in (*each.operands, each.target))
                yield from (Access(shift, False, True) for shift in shifts if shift)
            if product:
                yield from (Access(product.a, False), Access(product.b, False))
        case Routine(arrays=arrays):
            yield from (Access(view, True) for view in arrays)
        case NumpyCall(args=args, results=results, only_if=flag):
            yield from (Access(x, False) for x in (*args, flag) if isinstance(x, View))
            yield from (Access(view, True) for view in results)
        case Repeat(counter=counter, body=body):
            yield Access(counter, True)
            yield from (Access(x.view, x.writes) for inner in body for x in accesses(inner))
