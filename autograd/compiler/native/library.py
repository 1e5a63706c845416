"""From a Program to a Python function that calls C."""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import starmap
from operator import itemgetter, methodcaller
from typing import Any

import numpy as np

from autograd.compiler.buffers import inputs_to_overwrite
from autograd.program.program import Program, Step, constant, example_of, results_in

from . import toolchain
from .fusion import ALIGNMENT, fuse, lay_out, shared_buffers
from .lowering import Lowering, NotForC, array_for, dtype_of
from .statements import View
from .writer import C_TYPES, ProgramWriter

SCRATCH_BYTES = toolchain.defined("SCRATCH_BYTES")
CALL_PROGRAM = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_char_p, ctypes.py_object)
MOST_STEPS, MOST_LINES = 6000, 12_000  # the compiler needs about five seconds for these


class NativeFunction:
    """A program as C. It takes one call at a time, and runs the steps that C hands back."""

    def __init__(self, program: Program) -> None:
        if len(program.steps) + len(program.inputs) > MOST_STEPS:
            raise _too_long(f"{len(program.steps):,} steps")
        self._endings = [(i, f) for i, x in enumerate(program.outputs) if (f := _ending(x))]
        self._beginnings = [(i, f) for i, x in enumerate(program.inputs) if (f := _beginning(x))]
        # C gives 0 in place of a constant like "text", and its ending puts the constant back.
        zero = constant(0)
        outputs = [zero if _is_plain_constant(x) else x for x in program.outputs]
        self._written = [program.inputs.index(step) for step in program.writes]
        self._translate(replace(program, steps=[zero, *program.steps], outputs=outputs))

        self._library, runtime = toolchain.load_program(self.source, self._writer.product_types)
        self._run = ctypes.cast(self._library.run, ctypes.c_void_p)
        self._call_program = CALL_PROGRAM(("call_program", runtime))

        shapes = ([x.shape[axis] for axis in x.order] or x.shape for x in outputs)
        self._forms = [(shape, dtype_of(x.example)) for shape, x in zip(shapes, outputs)]
        sizes = [x.size * x.dtype.itemsize for x in self._arguments] + [self.memory.size]
        table = [(size, i in self._written) for i, size in enumerate(sizes)]
        self._table = np.array(table, np.int64).tobytes()  # an Argument of runtime.c for each

    def _translate(self, program: Program) -> None:
        """Write the C, and make the workspace that it needs."""
        inputs = [array_for(step.example, step.order) for step in program.inputs]
        outputs = [array_for(step.example, step.order) for step in program.outputs]
        lowering = Lowering()
        results = lowering.program(program, inputs, inputs_to_overwrite(program))
        for output, result in zip(outputs, results):
            lowering.copy(output, result)
        lowering.replace([inputs[i] for i in self._written], results[len(outputs) :])
        statements = fuse(lowering.statements)

        self._arguments = {view.buffer: i for i, view in enumerate(inputs + outputs)}
        inner = shared_buffers(statements) - self._arguments.keys()
        self._places, size = lay_out(statements, inner, SCRATCH_BYTES)
        self._writer = ProgramWriter(
            {buffer: f"arguments[{i}]" for buffer, i in self._arguments.items()}
            | {buffer: f"(workspace + {place})" for buffer, place in self._places.items()}
        )
        self.source = self._writer.source(statements, len(self._arguments))
        if (lines := self.source.count("\n")) > MOST_LINES:
            raise _too_long(f"{lines:,} lines of C")

        memory = np.empty(size + ALIGNMENT, np.uint8)
        self.memory = memory[-memory.ctypes.data % ALIGNMENT :][:size]
        for buffer, place in self._places.items():
            if buffer.contents is not None:
                np.frombuffer(self.memory, buffer.dtype, buffer.size, place)[:] = buffer.contents
        self._arrays: dict[int, Any] = {}  # by the View's id, which is quicker than its hash

    def call(self, *given: Any) -> list[Any]:
        inputs, outputs = [*given], [*starmap(np.empty, self._forms)]
        for i, beginning in self._beginnings:
            inputs[i] = beginning(inputs[i])
        rest = (*outputs, self.memory, self.run_in_numpy)
        if self._call_program(self._run, self._table, (*inputs, *rest)):
            self._call_on_copies(inputs, rest)
        for i, ending in self._endings:
            outputs[i] = ending(outputs[i])
        return outputs

    def _call_on_copies(self, inputs: Sequence[Any], rest: tuple[Any, ...]) -> None:
        """C needs each array as one aligned block."""
        if not all(inputs[i].flags.writeable for i in self._written):
            raise ValueError("the function changes an array that is read-only: pass a copy")
        copies = [np.require(x, requirements=["C", "A"]) for x in inputs]
        if self._call_program(self._run, self._table, (*copies, *rest)):
            raise ValueError("the arrays do not have the sizes that the function was compiled for")
        for i in self._written:
            inputs[i][...] = copies[i]

    def _array(self, view: View, arguments: Sequence[Any]) -> Any:
        if (array := self._arrays.get(id(view))) is not None:
            return array
        start = sum(int(self._array(turn, arguments)) * stride for turn, stride in view.turns)
        start *= view.dtype.itemsize
        if (position := self._arguments.get(view.buffer)) is not None:
            return view.on(np.asarray(arguments[position]), start)
        if view.dtype in C_TYPES:
            array = view.on(self.memory, self._places[view.buffer] + start)
        else:  # only NumPy steps use it, and it may hold Python objects
            array = np.empty(view.shape, view.dtype)
        return array if view.turns else self._arrays.setdefault(id(view), array)

    @np.errstate(all="ignore")  # like the C around it
    def run_in_numpy(self, number: int, arguments: Sequence[Any]) -> None:
        """C calls this for a step that has no C form, or that it has found a fault in."""
        call = self._writer.numpy_calls[number]
        step, op = call.step, call.step.op
        assert op
        args = call.args.copy()
        for i, arg in enumerate(args):
            if isinstance(arg, View):
                array, example = self._array(arg, arguments), example_of(step.args[i])
                if not isinstance(example, np.ndarray):
                    args[i] = type(example)(array[()])
                else:  # a user's function may keep its arguments, but the workspace changes
                    args[i] = array if op.built_in else array.copy("K")
        found = op.forward(*args, **step.options)
        for view, value in zip(call.results, results_in(found)):
            self._array(view, arguments)[...] = value


def _too_long(length: str) -> NotForC:
    return NotForC(f"with {length} it is too long to build. Write a long loop with autograd.scan")


def _is_plain_constant(step: Step) -> bool:
    return step.is_constant and step.dtype is None


def _beginning(step: Step) -> Callable[[Any], Any] | None:
    """What turns an input into a block of memory, with its axes in the order that they lie in."""
    if type(step.example) is float:
        return np.float64
    return methodcaller("transpose", step.order) if step.order else None


def _ending(output: Step) -> Callable[[Any], Any] | None:
    """What turns the array that C has filled into a single number, or puts its axes back."""
    if _is_plain_constant(output):
        return lambda _: output.example
    if not isinstance(output.example, np.ndarray):
        return itemgetter(()) if output.dtype is not None else np.ndarray.item
    return methodcaller("transpose", np.argsort(output.order).tolist()) if output.order else None
