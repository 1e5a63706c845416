"""Write statements as C. Each loop is a function, and loops with the same text share one."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autograd.graph import Operation, known

from .statements import Buffer, Loop, NumpyCall, Repeat, Routine, Statement, View, accesses
from .toolchain import defined

C_TYPES: dict[np.dtype[Any], str] = {
    np.dtype(np.float32): "float",
    np.dtype(np.float64): "double",
    np.dtype(bool): "uint8_t",
    **{np.dtype(f"{u}int{n}"): f"{u}int{n}_t" for u in ("", "u") for n in (8, 16, 32, 64)},
}
COMBINE: dict[Any, tuple[Any, str, str]] = {  # where it starts, its formula, and OpenMP's name
    known.sum: (0, "{0} + {1}", "+"),
    known.prod: (1, "{0} * {1}", "*"),
    known.any: (False, "{0} | {1}", "|"),
    known.all: (True, "{0} & {1}", "&"),
    known.max: (-np.inf, "maximum({0}, {1})", "max"),
    known.min: (np.inf, "minimum({0}, {1})", "min"),
}
NARROWEST = defined("NARROWEST")
SHORTEST_INNER_LOOP = 12  # turns; a shorter one wastes most of a vector
SHORTEST_VECTOR_SUM = 32  # terms; adding up the lanes at the end takes time too
TERMS_IN_A_BLOCK = 4096  # a longer sum is added up block by block, which loses far fewer digits
MOST_UNROLLED = 64  # assignments, with exp and its like as ten; copies make the compiler slow
WORTH_TWO_THREADS = 60_000  # entries times assignments


def suffix(dtype: Any) -> str:
    """What C adds to a function's name for this type, as in `sqrtf`."""
    return "f" if dtype == np.float32 else ""


def literal(number: Any) -> str:
    value, kind = number.item(), C_TYPES[number.dtype]
    if not isinstance(value, float):
        return f"({kind}){value:d}{'u' * (value >= 2**63)}".replace(str(-(2**63)), "INT64_MIN")
    if not math.isfinite(value):
        return f"({kind}){value}".replace("inf", "INFINITY").replace("nan", "NAN")
    text = repr(value) + suffix(number.dtype)
    return f"({text})" if text.startswith("-") else text


def _block(head: str, lines: Sequence[str]) -> list[str]:
    return [f"{head} {{", *(f"    {line}" for line in lines), "}"]


class ProgramWriter:
    def __init__(self, addresses: Mapping[Buffer, str]) -> None:
        self.addresses = addresses  # of the buffers that have memory
        self.functions: dict[str, str] = {}  # text -> name
        self.numpy_calls: list[NumpyCall] = []
        self.product_types: set[str] = set()

    def pointer(self, view: View) -> str:
        start = f"({C_TYPES[view.dtype]} *){self.addresses[view.buffer]}"
        start += "".join(f" + *{self.pointer(turn)} * {stride}" for turn, stride in view.turns)
        return f"{start} + {view.offset}" if view.offset else start

    def lines(self, statements: Sequence[Statement]) -> Iterator[str]:
        for statement in statements:
            match statement:
                case Loop():
                    yield from self._loop(statement)
                case Routine(name=name, arrays=arrays, sizes=sizes):
                    yield f"{name}({', '.join([*map(self.pointer, arrays), *map(str, sizes)])});"
                case NumpyCall(only_if=flag):
                    test = f"*{self.pointer(flag)} && " if flag else ""
                    yield f"if ({test}runtime->run_in_numpy(call, {len(self.numpy_calls)})) return;"
                    self.numpy_calls.append(statement)
                case Repeat(counter=counter, times=times, body=body):
                    lines = [f"*{self.pointer(counter)} = turn;", *self.lines(body)]
                    yield from _block(f"for (long turn = 0; turn < {times}; turn++)", lines)

    def _loop(self, loop: Loop) -> list[str]:
        writer = LoopWriter(loop, self.addresses)
        name = self.functions.setdefault(writer.function(), f"loop{len(self.functions)}")
        arrays = f"(void *[]){{{', '.join(map(self.pointer, writer.pointers)) or 0}}}"
        if loop.product:
            a, b = loop.product.a, loop.product.b
            sizes = ", ".join(map(str, (*a.shape, b.shape[2])))
            matrices = [
                f"    {{{self.pointer(x)}, {', '.join(map(str, x.strides))}}}," for x in (a, b)
            ]
            start = f"runtime->multiply{suffix(a.dtype)}(runtime, workspace, &(Product){{{sizes},"
            self.product_types.add(C_TYPES[a.dtype])
            return [start, *matrices, f"    {name}, {arrays}}});"]
        if writer.is_parallel:
            return [f"runtime->share({name}, {arrays}, 2, 1, NULL);"]
        return [f"{name}({arrays});"]

    def source(self, statements: Sequence[Statement], arguments: int) -> str:
        """The whole file, for a program whose workspace comes after so many arguments."""
        head = "void run(void **arguments, const Runtime *runtime, Call *call)"
        run = _block(head, [f"char *workspace = arguments[{arguments}];", *self.lines(statements)])
        loops = [text.replace("NAME", name, 1) for text, name in self.functions.items()]
        return "\n\n".join(['#include "program.h"', *loops, "\n".join(run)]) + "\n"


@dataclass
class Axis:
    length: int
    strides: dict[View, int]

    def cost_of_a_step(self) -> tuple[int, int]:
        """Any stride that leaves the cache line is about as slow as a much longer one."""
        distances = [abs(stride) for stride in self.strides.values()]
        return sum(min(distance, 16) for distance in distances), sum(distances)


def _loop_order(loop: Loop, views: Sequence[View]) -> list[Axis]:
    """The axes from outermost to innermost, with those that memory joins made into one."""
    axes = [Axis(n, {x: x.strides[i] for x in views}) for i, n in enumerate(loop.shape)]
    if loop.product:
        return axes
    # Where an index is repeated, the last value must win, so the order has to stay.
    may_reorder = not any(x.target.shift and not x.combine for x in loop.assignments)
    if may_reorder:
        axes.sort(key=Axis.cost_of_a_step, reverse=True)
    joined: list[Axis] = []
    for axis in (axis for axis in axes if axis.length != 1):
        if joined and all(joined[-1].strides[x] == axis.strides[x] * axis.length for x in views):
            axis = Axis(joined.pop().length * axis.length, axis.strides)
        joined.append(axis)
    # If the innermost axes have only a few entries in all, a longer axis takes their place.
    entries = 1
    for i, axis in reversed(list(enumerate(joined))):
        if may_reorder and entries < SHORTEST_INNER_LOOP <= axis.length:
            joined.append(joined.pop(i))
        entries *= axis.length
    return joined


class LoopWriter:
    def __init__(self, loop: Loop, in_memory: Mapping[Buffer, str]) -> None:
        self.loop = loop
        views = dict.fromkeys(x.view for x in accesses(Loop(loop.shape, loop.assignments)))
        stored = [view for view in views if view.buffer in in_memory and not view.is_number]
        self.pointers = {view: f"a{i}" for i, view in enumerate(stored)}
        self.axes = _loop_order(loop, stored)
        self.is_long = any(axis.length > 4 for axis in self.axes)
        self.is_parallel = not loop.product and self._is_worth_splitting()

        self.overwritten = {each.target for each in loop.assignments if not each.combine}
        self.variables: dict[View, str] = {}
        self.before: list[str] = []  # the lines before the innermost loop, inside it, and after it
        self.inside: list[str] = []
        self.after: list[str] = []
        self.reductions: list[str] = []
        self.is_vector = self.is_long and self.axes[-1].length > 4
        if loop.product:
            tile = loop.product.tile
            entries = f"((const {C_TYPES[tile.dtype]} *)tile.entries)"
            self._define(tile, f"{entries}[(i1 - tile.top) * TILE_WIDTH + i2 - tile.left]")
        for each in loop.assignments:
            value = each.formula.format(*map(self._read, each.operands))
            if each.combine:
                self._accumulate(each.target, value, each.combine)
            else:
                name = self._define(each.target, value)
                if each.target in self.pointers:
                    self.inside.append(f"{self._entry(each.target)} = {name};")
            if each.target.shift and self._varies(each.target.shift):
                self.is_vector = False  # two turns may write the same entry

    def _is_worth_splitting(self) -> bool:
        """Whether there is much work, and no two turns of the outer loop write the same entry."""
        if math.prod(self.loop.shape) * len(self.loop.assignments) < WORTH_TWO_THREADS:
            return False
        outer, *inner = self.axes
        targets = [each.target for each in self.loop.assignments if each.target in self.pointers]
        spans = [sum(abs(axis.strides[x]) * (axis.length - 1) for axis in inner) for x in targets]
        return all(not x.shift and abs(outer.strides[x]) > span for x, span in zip(targets, spans))

    def _varies(self, view: View) -> bool:
        """Whether the innermost loop moves through the view."""
        if view.is_number:
            return False
        if not self.axes or view not in self.pointers or view in self.overwritten:
            return True
        return bool(self.axes[-1].strides[view] or view.shift and self._varies(view.shift))

    def _entry(self, view: View) -> str:
        strides = [(f"i{i}", axis.strides[view]) for i, axis in enumerate(self.axes)]
        terms = [index if n == 1 else f"{index} * {n}" for index, n in strides if n]
        terms += [self._read(view.shift)] if view.shift else []
        return f"{self.pointers[view]}[{' + '.join(terms) or 0}]"

    def _read(self, view: View) -> str:
        if view.is_number:
            return literal(view.buffer.contents)
        if view not in self.variables:
            lines = self.inside if self._varies(view) else self.before
            # NumPy takes any byte but 0 as True, and a mask from Pillow does hold 255.
            self._define(view, self._entry(view) + " != 0" * (view.dtype == bool), lines)
        return self.variables[view]

    def _define(self, view: View, value: str, lines: list[str] | None = None) -> str:
        name = self.variables[view] = f"v{len(self.before) + len(self.inside)}"
        kind = "int" if view.dtype == bool else C_TYPES[view.dtype]
        (self.inside if lines is None else lines).append(f"{kind} {name} = {value};")
        return name

    def _accumulate(self, target: View, value: str, combine: Operation) -> None:
        _, formula, reduction = COMBINE[combine]
        entry, value = self._entry(target), f"({value})"
        if self._varies(target):
            self.inside.append(f"{entry} = {formula.format(entry, value)};")
            return
        kind = "int" if target.dtype == bool else C_TYPES[target.dtype]
        total = f"total{len(self.after)}"
        start, end = ("0", f"{entry} + {total}") if combine is known.sum else (entry, total)
        if target.dtype.kind == "f":
            reduction = {"max": "largest", "min": "smallest"}.get(reduction, reduction)
        self.before.append(f"{kind} {total} = {start};")
        self.inside.append(f"{total} = {formula.format(total, value)};")
        self.after.append(f"{entry} = {end};")
        self.reductions.append(f" reduction({reduction} : {total})")
        self.is_vector &= self.axes[-1].length >= SHORTEST_VECTOR_SUM

    def function(self) -> str:
        """The function's text, with NAME for its name."""
        ranges = [("0", str(axis.length)) for axis in self.axes]
        parameters, lines = "void **arrays", []
        if self.loop.product:
            parameters, lines = parameters + ", const Tile *given", ["Tile tile = *given;"]
            ranges[:2] = ("tile.matrix", "tile.matrix + 1"), ("tile.top", "tile.bottom")
            if self.axes[2].length > NARROWEST:
                ranges[2] = "tile.left", "tile.right"
        elif self.is_parallel:
            parameters, lines = "void *job, long half, char *scratch", ["void **arrays = job;"]
            ranges[0] = f"{ranges[0][1]} * half / 2", f"{ranges[0][1]} * (half + 1) / 2"
        for i, (view, name) in enumerate(self.pointers.items()):
            lines.append(f"{C_TYPES[view.dtype]} *{name} = arrays[{i}];")

        body = self.inside
        copies = sum(10 if "vector_" in each.formula else 1 for each in self.loop.assignments)
        for i, (start, stop) in reversed(list(enumerate(ranges))):
            is_innermost, length = i == len(ranges) - 1, self.axes[i].length
            in_blocks = is_innermost and self.after and length > TERMS_IN_A_BLOCK
            if in_blocks:
                start, stop = "block", f"minimum(block + {TERMS_IN_A_BLOCK}, {length})"
            body = _block(f"for (long i{i} = {start}; i{i} < {stop}; i{i}++)", body)
            copies *= length
            if is_innermost and self.is_vector:
                body.insert(0, "#pragma omp simd" + "".join(self.reductions))
            elif stop in ("2", "3", "4"):
                body.insert(0, f"#pragma GCC unroll {stop if copies <= MOST_UNROLLED else 1}")
            if is_innermost:
                body = [*self.before, *body, *self.after]
            if in_blocks:
                head = f"for (long block = 0; block < {length}; block += {TERMS_IN_A_BLOCK})"
                body = _block(head, body)
        kind = "LONG_LOOP static" if self.is_long else "static"
        return "\n".join(_block(f"{kind} void NAME({parameters})", lines + body))
