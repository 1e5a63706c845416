"""From a Program to a Python function that calls C."""

import ctypes
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import starmap
from operator import itemgetter, methodcaller
from typing import Any

import numpy as np

from autograd.compiler.buffers import inputs_to_overwrite
from autograd.compiler.float_errors import ERROR_SETTINGS, QUIET
from autograd.compiler.native import toolchain
from autograd.compiler.native.fusion import ALIGNMENT, fuse, lay_out, shared_buffers
from autograd.compiler.native.lowering import Lowering, NotForC, array_for, dtype_of
from autograd.compiler.native.statements import View
from autograd.compiler.native.writer import C_TYPES, ProgramWriter
from autograd.program.program import Program, Step, example_of

SCRATCH_BYTES = toolchain.defined("SCRATCH_BYTES")
CALL_PROGRAM = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.py_object)
MOST_STEPS, MOST_LINES = 6000, 12_000  # the compiler needs about five seconds for these


class Translation:
    """A program as C, with all that is needed to call it."""

    def __init__(self, program: Program, name: str) -> None:
        if len(program.steps) + len(program.inputs) > MOST_STEPS:
            raise _too_long(f"{len(program.steps):,} steps")
        # A constant like 3 or "text" is returned as it is.
        plain = {i: x for i, x in enumerate(program.outputs) if x.is_constant and x.dtype is None}
        self.plain_outputs = [(i, step.example) for i, step in plain.items()]
        outputs = [step for i, step in enumerate(program.outputs) if i not in plain]
        self.program = program = replace(program, outputs=outputs)
        self.inputs = [array_for(step.example, step.order) for step in program.inputs]
        self.outputs = [array_for(step.example, step.order) for step in program.outputs]
        self.written = [program.inputs.index(step) for step in program.writes]

        lowering = Lowering()
        results = lowering.program(program, self.inputs, inputs_to_overwrite(program))
        for output, result in zip(self.outputs, results):
            lowering.copy(output, result)
        lowering.replace([self.inputs[i] for i in self.written], results[len(self.outputs) :])
        statements = fuse(lowering.statements)

        self.arguments = {view.buffer: i for i, view in enumerate(self.inputs + self.outputs)}
        inner = shared_buffers(statements) - self.arguments.keys()
        self.places, self.workspace_bytes = lay_out(statements, inner, SCRATCH_BYTES)
        writer = ProgramWriter(
            {buffer: f"arguments[{i}]" for buffer, i in self.arguments.items()}
            | {buffer: f"(workspace + {place})" for buffer, place in self.places.items()}
        )
        body = writer.lines(statements)
        self.numpy_calls, self.product_types = writer.numpy_calls, writer.product_types
        self.source = writer.source(re.sub(r"\W", "_", name, flags=re.ASCII), body, self._table())
        if (lines := self.source.count("\n")) > MOST_LINES:
            raise _too_long(f"{lines:,} lines of C")

    def _table(self) -> list[str]:
        uses = ["NUMBER" if type(step.example) is float else "READ" for step in self.program.inputs]
        for i in self.written:
            uses[i] = "WRITE"
        uses += ["WRITE"] * (len(self.outputs) + 1)
        rows = [(x.size * x.dtype.itemsize, x.dtype.alignment) for x in self.arguments]
        rows.append((self.workspace_bytes, ALIGNMENT))
        return [f"{{{use}, {size}, {align}}}" for use, (size, align) in zip(uses, rows)]


class NativeFunction:
    """Calls the C, and runs the steps that C hands back to NumPy. It takes one call at a time."""

    def __init__(self, translation: Translation) -> None:
        self._translation, size = translation, translation.workspace_bytes
        self._library = toolchain.load_program(translation.source)
        for kind in translation.product_types:
            toolchain.load_product(kind)
        self._address = ctypes.addressof(ctypes.c_char.in_dll(self._library, "program"))
        self._call_program = CALL_PROGRAM(("call_program", toolchain.load_runtime()))

        memory = np.empty(size + ALIGNMENT, np.uint8)
        self.memory = memory[-memory.ctypes.data % ALIGNMENT :][:size]
        for buffer, place in translation.places.items():
            if (constant := buffer.contents) is not None:
                np.ndarray(buffer.size, buffer.dtype, self.memory, place)[:] = constant.ravel()
        self._arrays: dict[int, Any] = {}  # by the View's id, which is quicker than its hash

        # C sees each array with its axes in the order that they have in memory.
        inputs, outputs = translation.program.inputs, translation.program.outputs
        self._turned = [(i, step.order) for i, step in enumerate(inputs) if step.order]
        self._forms = [
            ([x.shape[axis] for axis in x.order] or x.shape, dtype_of(x.example)) for x in outputs
        ]
        self._endings = [(i, ending) for i, x in enumerate(outputs) if (ending := _ending(x))]

    def call(self, *inputs: Any) -> list[Any]:
        for i, order in self._turned:
            inputs = (*inputs[:i], inputs[i].transpose(order), *inputs[i + 1 :])
        outputs = [*starmap(np.empty, self._forms)]
        rest = (*outputs, self.memory, self.run_in_numpy)
        if self._call_program(self._address, inputs + rest):
            self._call_on_copies(inputs, rest)
        for i, ending in self._endings:
            outputs[i] = ending(outputs[i])
        for i, value in self._translation.plain_outputs:
            outputs.insert(i, value)
        return outputs

    def _call_on_copies(self, inputs: Sequence[Any], rest: tuple[Any, ...]) -> None:
        """C needs each array as one aligned block."""
        written = self._translation.written
        if not all(inputs[i].flags.writeable for i in written):
            raise ValueError("the function changes an array that is read-only: pass a copy")
        copies = [np.require(x, requirements=["C", "A"]) for x in inputs]
        if self._call_program(self._address, (*copies, *rest)):
            raise ValueError("the arrays do not have the sizes that the function was compiled for")
        for i in written:
            inputs[i][...] = copies[i]

    def _array(self, view: View, arguments: Sequence[Any]) -> Any:
        if (array := self._arrays.get(id(view))) is not None:
            return array
        start = sum(int(self._array(turn, arguments)) * stride for turn, stride in view.turns)
        start *= view.dtype.itemsize
        if (position := self._translation.arguments.get(view.buffer)) is not None:
            return view.on(np.asarray(arguments[position]), start)
        if view.dtype in C_TYPES:
            array = view.on(self.memory, self._translation.places[view.buffer] + start)
        else:  # only NumPy steps use it, and it may hold Python objects
            array = np.empty(view.shape, view.dtype)
        return array if view.turns else self._arrays.setdefault(id(view), array)

    def run_in_numpy(self, number: int, arguments: Sequence[Any]) -> None:
        """C calls this for a step that has no C form, or that it has found a fault in."""
        call = self._translation.numpy_calls[number]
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
        results = [self._array(view, arguments) for view in call.results]
        token = ERROR_SETTINGS.set(QUIET)  # like the C around it
        try:
            if isinstance(op.forward, np.ufunc):
                op.forward(*args, *results, **step.options)
            else:
                found = op.forward(*args, **step.options)
                is_several = isinstance(step.example, tuple)
                for result, value in zip(results, found if is_several else [found]):
                    result[...] = value
        finally:
            ERROR_SETTINGS.reset(token)


def _too_long(length: str) -> NotForC:
    return NotForC(
        f"with {length} it is too long to build quickly. If it repeats one step many times, "
        "write that loop with autograd.scan"
    )


def _ending(output: Step) -> Callable[[Any], Any] | None:
    """What turns the array that C has filled into a single number, or puts its axes back."""
    if not isinstance(output.example, np.ndarray):
        return itemgetter(()) if output.dtype is not None else np.ndarray.item
    return methodcaller("transpose", np.argsort(output.order).tolist()) if output.order else None
