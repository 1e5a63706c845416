"""From a Program to statements. Each step becomes loops of its own; fusion merges them later."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from autograd.compiler.calls import triangular_solve
from autograd.graph import Function, Operation, enter_in, known
from autograd.program.overwriting import WRITES, write_in_place
from autograd.program.program import Program, Step, example_of, results_in
from autograd.program.rewrites import checked_result, tidy
from autograd.program.tracer import Tracer

from .statements import Assignment, Loop, NumpyCall, Statement, View, memory_order, new_array
from .writer import C_TYPES, COMBINE, suffix

# A form is called like its operation's forward function, but with Views for the arrays, and after
# two more arguments: the Lowering and the Step. It returns the result's View.
FORMS: dict[Any, Function] = {}  # by operation, or by its class
REWRITTEN: dict[Operation, Function] = {}  # what to trace in place of a forward function

# By way of these, 300.0 wraps round as it does in NumPy. A direct cast would be undefined in C.
CAST_VIA = dict.fromkeys(("int8", "uint8", "int16", "uint16"), "int32_t") | {"uint32": "int64_t"}


class NoForm(Exception):
    """This step has no C form, so NumPy will run it."""


class NotForC(Exception):
    """The whole program must stay in NumPy. The message says why."""


def form(*ops: Operation | type[Operation]) -> Callable[[Function], Function]:
    """A decorator that makes a function the form of these operations."""
    return enter_in(FORMS, ops)


def written_as(op: Operation) -> Callable[[Function], Function]:
    """Give an operation a C form by writing it with other operations."""
    return enter_in(REWRITTEN, [op])


def dtype_of(example: Any) -> np.dtype[Any]:
    dtype = np.asarray(example).dtype
    if dtype not in C_TYPES:
        raise NotForC(f"it takes or returns {dtype} values, for which there is no C form")
    return dtype


def array_for(example: Any, order: Sequence[int] = ()) -> View:
    return new_array(np.shape(example), dtype_of(example), order=order)


def as_view(value: Any, dtype: Any = None) -> View:
    """A View as it is, and anything else as a constant."""
    if isinstance(value, View):
        return value
    try:
        with np.errstate(all="ignore"):
            array = np.asarray(value, dtype)
    except (OverflowError, TypeError, ValueError):  # such as 300 beside uint8
        raise NoForm from None
    dtype = dtype_of(array)
    if array.size and array.tobytes() == array.flat[0].tobytes() * array.size:
        return new_array((), dtype, array.flat[0]).broadcast(array.shape)
    return new_array(array.shape, dtype, array.ravel())


def cast(text: str, source: Any, target: Any) -> str:
    """C that converts a value from one dtype to another."""
    if source == target:
        return text
    if np.dtype(source).kind == "f" and (via := CAST_VIA.get(np.dtype(target).name)):
        text = f"({via}){text}"
    return f"({text} != 0)" if target == np.bool_ else f"({C_TYPES[np.dtype(target)]}){text}"


class Lowering:
    def __init__(self) -> None:
        self.statements: list[Statement] = []

    def program(
        self, program: Program, inputs: Sequence[View], own: Mapping[Step, int]
    ) -> list[View]:
        """Add a program's statements, and return the Views of its results.

        `own` has the inputs that may be changed in place, as for `write_in_place`.
        """
        program = write_in_place(program, own)
        return [*map(as_view, replace(program, outputs=program.results).run(inputs, self._step))]

    def _step(self, step: Step, args: list[Any]) -> Any:
        if step.is_constant:  # a Python number stays one, and takes on the dtype that it meets
            return as_view(step.example) if step.dtype in C_TYPES else step.example
        if step.op is known.output:
            return args[0][step.options["index"]]
        start = len(self.statements)
        values = [*args, *results_in(step.example)]
        # A Python int has no fixed size, and NumPy checks that it fits the array that it meets.
        has_int = any(type(x.example) is int for x in (step, *step.operands))
        try:
            if all(map(_suits_c, values)) and not has_int:
                lower = FORMS.get(step.op) or FORMS.get(type(step.op), _by_tracing)
                return lower(self, step, *args, **step.options)
        except NoForm:
            del self.statements[start:]
        return self.in_numpy(step, args)

    def in_numpy(self, step: Step, args: Sequence[Any]) -> Any:
        results = [new_array(np.shape(x), np.asarray(x).dtype) for x in results_in(step.example)]
        results = [args[0]] if step.op in WRITES else results
        chosen = checked_result(step) or triangular_solve(step) or step
        self.statements.append(NumpyCall(chosen, list(args), results))
        return tuple(results) if isinstance(step.example, tuple) else next(iter(results), None)

    def in_numpy_if(self, flags: View, step: Step, args: Sequence[Any], *results: View) -> None:
        """If C has set any of the flags, NumPy does the step, and raises its own error."""
        if flags.shape:
            flags = self.reduce(flags, range(len(flags.shape)), known.any, bool)
        self.statements.append(NumpyCall(step, list(args), list(results), flags))

    def traced(self, step: Step, function: Function, *args: Any, **options: Any) -> View:
        """Lower a NumPy function of the step's arguments, by recording the operations in it."""
        tracer = Tracer(fixed_shapes=True)
        tensors = [
            tracer.argument(example_of(source)) if isinstance(x, View) else x
            for x, source in zip(args, step.args)
        ]
        try:
            with tracer.tracing():
                program = tidy(tracer.program([function(*tensors, **options)]))
        except Exception:  # it needs real arrays
            raise NoForm from None
        if program.writes or tracer.closed_over or any(x.op is step.op for x in program.steps):
            raise NoForm
        return self.program(program, [x for x in args if isinstance(x, View)], {})[0]

    def assign(self, target: View, formula: str, *operands: View, combine: Any = None) -> View:
        """Add the loop `target = formula(operands)`. The operands are broadcast to the target."""
        each = Assignment(target, formula, [x.broadcast(target.shape) for x in operands], combine)
        if not target.shift:  # in memory order, so that a transpose does not keep two loops apart
            order = memory_order([target, *each.operands])
            each = each.with_views(lambda view: view.transposed(order))
        if target.size:
            self.statements.append(Loop(each.target.shape, [each]))
        return target

    def copy(self, target: View, source: Any, combine: Any = None) -> View:
        source = as_view(source, target.dtype)
        return self.assign(target, cast("{0}", source.dtype, target.dtype), source, combine=combine)

    def replace(self, targets: Sequence[View], values: Sequence[View]) -> None:
        """Write new values, which may be views of the old ones, as when two arrays are swapped."""
        old = {target.buffer for target in targets}
        changes = {
            target: self.filled(x.shape, x.dtype, x) if x.buffer in old else x
            for target, x in zip(targets, values)
            if x != target
        }
        # In the order in which the values were made, so that each loop can join the next one.
        for target, value in sorted(changes.items(), key=lambda change: change[1].buffer.time):
            self.copy(target, value)

    def filled(self, shape: Sequence[int], dtype: Any, value: Any) -> View:
        return self.copy(new_array(shape, dtype), value)

    def converted(self, x: Any, dtype: Any) -> View:
        view = as_view(x, dtype)
        return view if view.dtype == dtype else self.map("{0}", [view], [dtype], dtype)

    def reshaped(self, x: View, shape: Sequence[int]) -> View:
        try:
            return x.reshaped(shape)
        except ValueError:
            return self.filled(x.shape, x.dtype, x).reshaped(shape)

    def map(self, formula: str, args: Sequence[Any], dtypes: Sequence[Any], result: Any) -> View:
        """A new array from a formula, in which argument i has been converted to `dtypes[i]`."""
        views = [as_view(x, dtype) for x, dtype in zip(args, dtypes)]
        shape = np.broadcast_shapes(*(x.shape for x in views))
        texts = [cast(f"{{{i}}}", x.dtype, dtypes[i]) for i, x in enumerate(views)]
        target = new_array(shape, result, order=memory_order([x.broadcast(shape) for x in views]))
        return self.assign(target, formula.format(*texts, f=suffix(dtypes[0])), *views)

    def reduce(self, x: View, axes: Sequence[int], combine: Any, dtype: Any) -> View:
        """The result keeps the reduced axes, with length 1."""
        shape = [1 if axis in axes else n for axis, n in enumerate(x.shape)]
        start = COMBINE[combine][0]
        if np.isinf(start) and np.dtype(dtype).kind != "f":
            start = x.part([*map(slice, shape)])  # the first entry
        result = self.copy(new_array(shape, dtype, order=memory_order([x])), start)
        self.copy(result.broadcast(x.shape), x, combine)
        return result


def _suits_c(value: Any) -> bool:
    """Steps on empty arrays, and on dtypes like float16 or object, are left to NumPy."""
    is_array = isinstance(value, View | np.ndarray | np.generic)
    return not is_array or value.size > 0 and value.dtype in C_TYPES


def _by_tracing(code: Lowering, step: Step, /, *args: Any, **options: Any) -> View:
    """Many built-in operations, like sigmoid, are written with others that have C forms.

    A user's forward function is left alone: it may do more than a recording would see.
    """
    if not step.op or not step.op.built_in or step.has_effect or isinstance(step.example, tuple):
        raise NoForm
    view = code.traced(step, REWRITTEN.get(step.op, step.op.forward), *args, **options)
    if (view.shape, view.dtype) != (step.shape, dtype_of(step.example)):
        raise NoForm
    return view
