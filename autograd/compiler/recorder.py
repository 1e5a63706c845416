"""Watch a function run, and write down every operation on a Tensor as a step."""

import copy
import operator
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from autograd.arrays import is_array_like
from autograd.backprop import Gradients, sweep
from autograd.compiler.program import Program, Step, constant, example_of
from autograd.graph import Node, Operation, Rule, Value, clock, no_grad, switched
from autograd.tensor import Tensor
from autograd.trees import leaves
from autograd.watcher import Watcher, show_line, user_line
from autograd.writes import writes

UFUNC_OF_OPERATOR: dict[Any, Any] = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
    operator.pow: np.power,
    operator.neg: np.negative,
}


class CompileError(TypeError, RuntimeError):
    """The function does something that a recording could not repeat."""


def refuse(what: str, way_out: str) -> CompileError:
    return CompileError(
        f"cannot compile: this line {what}.\n  {show_line(user_line())}\n"
        f"{way_out}, or run the function without compiling it."
    )


class Recorder(Watcher):
    symbolic = True

    def __init__(
        self,
        expands: Callable[[Operation], bool] = lambda op: op.inline,
        fixed_shapes: bool = False,
    ) -> None:
        self.fixed_shapes = fixed_shapes  # whether every later run must have the same shapes
        self.expands = expands  # whether to record the steps inside an operation instead
        self.start = next(clock)
        self.inputs: list[Step] = []
        self.steps: list[Step] = []
        self.current: dict[Node, Step] = {}
        self.original: dict[Node, Step] = {}  # for arguments and for Tensors that are closed over
        self.closed_over: list[Node] = []
        self.constants: set[Node] = set()  # Tensors that were made from plain data while recording
        self.settings: dict[tuple[int, str], tuple[object, str, Any]] = {}
        self._plain: set[Node] = set()  # what would be plain arrays if we were not recording
        self._views: list[Node] = []
        self._before: dict[Node, Any] = {}
        self._outdated: set[Node] = set()
        self._generators: dict[int, Any] = {}

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Watch this thread. Recording leaves no Tensor and no random generator changed."""
        try:
            with switched(watcher=self), np.errstate(all="ignore"):
                yield
        finally:
            for tensor, data in self._before.items():
                tensor._data = data

    def argument(self, example: Any, name: str | None) -> Tensor:
        """A Tensor that stands for one input of the program."""
        tensor = object.__new__(Tensor)
        Node.__init__(tensor, np.float64(example) if type(example) is float else example, name)
        self._add_input(tensor, example)
        self._stands_for_array(tensor)
        return tensor

    def _stands_for_array(self, tensor: Node) -> None:
        self._plain.add(tensor)
        tensor._is_variable = isinstance(tensor._data, np.ndarray)  # `+=` changes an array

    def _add_input(self, tensor: Node, example: Any) -> None:
        step = Step(None, (), example, name=tensor.name)
        self.current[tensor] = self.original[tensor] = step
        self.inputs.append(step)

    def program(self, outputs: Sequence[Value]) -> Program:
        results = [self.step_of(x) for x in outputs]
        results = [x if isinstance(x, Step) else self._add(constant(x)) for x in results]
        changed = {
            old: self.current[t] for t, old in self.original.items() if self.current[t] is not old
        }
        return Program(self.inputs, self.steps, results, changed)

    def _add(self, step: Step) -> Step:
        self.steps.append(step)
        return step

    def step_of(self, x: Value) -> Any:
        """The step that holds x. Numbers, slices and the like stay as they are."""
        if not isinstance(x, Node):
            if isinstance(x, np.generic):
                return self._add(constant(x))
            return self._add(constant(np.array(x))) if is_array_like(x) else x
        if x in self._outdated:
            raise refuse("uses a view of an array that was since changed in place", "Use .copy()")
        if x not in self.current:
            if x.time > self.start:
                self.constants.add(x)
                self.current[x] = self._add(constant(x._data))
            else:
                self.closed_over.append(x)
                self._add_input(x, np.asarray(x._data))
        return self.current[x]

    def operation(self, op: Operation, inputs: tuple[Value, ...], options: dict[str, Any]) -> Value:
        nodes = [x for x in inputs if isinstance(x, Node)]
        if not nodes and not any(isinstance(v, np.random.Generator) for v in options.values()):
            return super().operation(op, inputs, options)
        step = self._expanded(op, inputs, options) or self._called(op, inputs, options)
        if step.example is None:
            return None
        value = step.example if step.dtype is not None else np.asarray(step.example)[()]
        # The result stays a Tensor even with no gradient, so that its uses are recorded too.
        known = replace(op, forward=lambda *args, **kwargs: value, rules=recordable_rules(op))
        result = known.apply(inputs, options, watch=False)
        if not isinstance(result, Node):
            result = object.__new__(Tensor)
            Node.__init__(result, value)
        self.current[result] = step
        if self._plain.issuperset(nodes) and not any(x._tracked for x in nodes):
            self._stands_for_array(result)
        if any(np.may_share_memory(x._data, value) for x in nodes):
            self._views.append(result)
        return result

    def _expanded(self, op: Operation, inputs: tuple[Value, ...], options: Any) -> Step | None:
        if not self.expands(op):
            return None
        values = [np.asarray(x) if isinstance(x, list | tuple) else x for x in inputs]
        try:
            with no_grad():
                result = op.forward(*values, **options)
        except Exception:
            return None  # it needs real arrays, or will fail again with its own message
        return self.step_of(result) if isinstance(result, Node) else None

    def _called(self, op: Operation, inputs: tuple[Value, ...], options: dict[str, Any]) -> Step:
        args = [self.step_of(x) for x in inputs]
        if op.kind not in ("elementwise", "selection") and any(op.rules):
            args = [self._as_array(x) for x in args]
        if (
            self.fixed_shapes
            and op.name == "index"
            and any(_varies(x) and x.dtype == bool for x in args[1:])
        ):
            raise refuse(
                "indexes with a mask, so the result's shape depends on values",
                "Keep the shape with np.where(mask, x, 0)",
            )
        bounds = [(x.start, x.stop, x.step) for x in inputs if isinstance(x, slice)]
        for part in leaves((options, bounds)):
            if isinstance(part, Node):
                self.read(part)
        function = UFUNC_OF_OPERATOR.get(op.forward, op.forward)
        trial = {key: self._stand_in(value) for key, value in options.items()}
        named = tuple(_named_like(x, arg) for x, arg in zip(inputs, args))
        example = Operation(op.name, op.forward, (None,)).apply(named, trial, watch=False)
        if type(example) in (int, float, bool) and op.forward not in UFUNC_OF_OPERATOR:
            function = _returning_array(function)
            example = np.asarray(example)
        kept = {k: v.copy() if isinstance(v, np.ndarray | list) else v for k, v in options.items()}
        return self._add(Step(function, tuple(args), example, kept, op.name))

    def _as_array(self, arg: Any) -> Any:
        if isinstance(arg, Step) and arg.dtype is None:
            return self._add(Step(np.asarray, (arg,), np.asarray(arg.example), label="identity"))
        return arg

    def _stand_in(self, option: Any) -> Any:
        if not isinstance(option, np.random.Generator):
            return option
        return self._generators.setdefault(id(option), copy.deepcopy(option))

    def sweep(
        self,
        order: Sequence[Node],
        seeds: Gradients,
        targets: Set[Node] = frozenset(),
        on_tensors: bool = False,
    ) -> Gradients:
        if not targets:
            raise refuse("calls backward()", "Use grad, value_and_grad or nn.compile_step")
        return sweep(order, seeds, targets, on_tensors=True)

    def read(self, tensor: Node) -> None:
        if _varies(self.step_of(tensor)):
            raise refuse(
                "reads or branches on a recorded value, which the next call may change",
                "Use only operations on it (np.where to choose, Tensor(table)[i] to look up, "
                "`a = a + t` for `a += t`), return it and read it outside",
            )

    def write(self, tensor: Node, value: Value) -> bool:
        old, new = (
            self.step_of(tensor),
            self.step_of(
                value if isinstance(value, Node) else np.asarray(value, tensor._data.dtype)
            ),
        )
        if tensor in set(self._views):
            raise refuse("changes a view in place", "Write `x = x + y` instead of `x += y`")
        if not old.same_form(new):
            change = f"{old.dtype} {old.shape} to {new.dtype} {new.shape}"
            raise refuse(f"changes a Tensor from {change}", "Keep its shape and dtype")
        self._outdated.update(v for v in self._views if np.may_share_memory(v._data, tensor._data))
        self._before.setdefault(tensor, tensor._data)
        self.current[tensor], tensor._data = new, np.asarray(new.example)
        writes.note(tensor)
        return True

    def setting(self, owner: object, name: str) -> None:
        self.settings.setdefault((id(owner), name), (owner, name, getattr(owner, name)))


def _returning_array(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **options: np.asarray(function(*args, **options))


def _varies(arg: Any) -> bool:
    return isinstance(arg, Step) and not arg.is_constant


def _named_like(x: Value, arg: Any) -> Value:
    """The example of an argument, under its Tensor's name for the sake of error messages."""
    example = example_of(arg)
    return Node(example, x.name) if isinstance(x, Node) and arg.dtype is not None else example


def recordable_rules(op: Operation) -> tuple[Rule | None, ...]:
    return tuple(rule and _always_recordable(op, rule) for rule in op.rules)


def _always_recordable(op: Operation, rule: Rule) -> Rule:
    """A rule that needs real arrays is recorded whole, as one step."""

    def no_second_derivative(*args: Any, **options: Any) -> Value:
        raise TypeError(f"the rule of {op.name} does not run on Tensors, so it has no derivative")

    def recordable(*args: Any, **options: Any) -> Value:
        try:
            return rule(*args, **options)
        except Exception:
            whole = Operation(f"{op.name}_rule", rule, (no_second_derivative,), variadic=True)
            return whole(*args, **options)

    return recordable
