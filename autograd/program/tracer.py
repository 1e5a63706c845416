"""Make a Program: run a function on example Tensors, and write down each operation as a step."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from autograd.backprop import BackwardPass, Gradients
from autograd.engine.graph import Rule
from autograd.graph import Handle, Node, Operation, Value, clock, known, leaf, new_tensor, switched
from autograd.program.numbers import PYTHON_NUMBERS, Number, PythonOperator
from autograd.program.program import Program, Step, constant, draws, form_of, order_of
from autograd.support import writes
from autograd.support.arrays import copied, is_array_like, real_array
from autograd.support.assignment import assign_in_place
from autograd.support.hooks import Hook, show_line, user_line
from autograd.support.trees import leaves, take_out

Choice = Callable[[Operation], bool]


class CompileError(TypeError, RuntimeError):
    """The function does something that a recording could not repeat."""


class Tracer(Hook):
    """Use it as `x = tracer.argument(...)`, then `with tracer.tracing(): tracer.program([f(x)])`.

    The program's inputs are the arguments, and then the Tensors in `closed_over`. Operations do
    not reach the hooks outside a tracer: those see them when the program is run.
    """

    is_tracing = True
    name, way_out = "compile", "run the function without compiling it"  # for messages
    run_step: Callable[..., Any] | None = None  # a quicker way to `op.forward(*args, **options)`

    def __init__(self, expands: Choice = lambda op: op.inline, fixed_shapes: bool = False) -> None:
        self.fixed_shapes = fixed_shapes  # whether every later run must have the same shapes
        self.expands = expands  # whether to trace the steps inside an operation instead
        self.start = next(clock)
        self.inputs: dict[Step, Any] = {}  # each with its Tensor
        self.steps: list[Step] = []
        self.closed_over: list[Any] = []  # Tensors that are older than the trace
        self.step_at: dict[int, Step] = {}  # by a node's time, so that no value is kept alive
        self._before: dict[Any, tuple[Node, Any]] = {}
        self._copies: dict[int, Any] = {}  # of Generators: the examples are drawn from these

    def refuse(self, what: str, cure: str) -> CompileError:
        """The error for a line of the user's that no program could repeat."""
        return CompileError(
            f"cannot {self.name}: this line {what}.\n  {show_line(user_line())}\n"
            f"{cure}, or {self.way_out}."
        )

    @contextmanager
    def tracing(self) -> Iterator[None]:
        """Watch this thread. Tracing leaves no older Tensor and no random generator changed."""
        try:
            with self.installed(), np.errstate(all="ignore"):
                yield
        finally:
            for tensor, (node, value) in self._before.items():
                tensor._version += tensor._node is not node  # so its views are made again
                tensor._node, node.value = node, value

    def argument(self, example: Any, name: str | None = None) -> Any:
        """A Tensor that stands for one input of the program."""
        tensor = new_tensor(leaf(np.float64(example) if type(example) is float else example, name))
        if type(example) is float:
            tensor.__class__ = Number
        tensor._is_variable = isinstance(example, np.ndarray)  # `+=` changes an array
        if isinstance(example, np.ndarray) and not example.flags.forc:
            tensor.node.layout = example  # a write makes a new array, but must not close the gaps
        self._add_input(tensor, example)
        return tensor

    def _add_input(self, tensor: Any, example: Any) -> None:
        step = self.step_at[tensor.node.time] = Step(None, (), form_of(example), name=tensor.name)
        self.inputs[step], step.order = tensor, order_of(example)

    def program(self, outputs: Sequence[Value]) -> Program:
        """The steps so far, as a Program with these outputs."""
        results = [self.step_of(x) for x in outputs]
        results = [x if isinstance(x, Step) else self._add(constant(x)) for x in results]
        now = {step: self.step_of(t) for step, t in list(self.inputs.items()) if t in self._before}
        changed = {old: new for old, new in now.items() if new is not old}
        return Program(list(self.inputs), list(self.steps), results, changed)

    def _add(self, step: Step) -> Step:
        self.steps.append(step)
        return step

    def step_of(self, x: Value) -> Any:
        """The step that holds x. Numbers, slices and the like stay as they are."""
        if not isinstance(x, Handle):
            if isinstance(x, np.generic):
                return self._add(constant(x))
            return self._add(constant(copied(np.asarray(x)))) if is_array_like(x) else x
        node = x.node
        if node.time not in self.step_at:
            if node.time > self.start:  # it was made from plain data while tracing
                self.step_at[node.time] = self._add(constant(copied(node.value), node.name))
            else:
                # A tool may make a second handle to a weight, but updates come through the first.
                first = None if x._is_variable else node.handle and node.handle()
                self.closed_over.append(first if first is not None and first.node is node else x)
                example = node.value if type(node.value) is tuple else np.asarray(node.value)
                self._add_input(self.closed_over[-1], example)
        return self.step_at[node.time]

    def operation(self, op: Operation, inputs: tuple[Value, ...], options: dict[str, Any]) -> Value:
        """Run the operation on the examples, and write it down as a step."""
        if not any(isinstance(x, Handle) for x in inputs) and not draws(options):
            return op.apply(inputs, options, hooks=False)
        is_write = op is known.assign or op is assign_in_place()
        if (is_write or op is known.index) and all(map(self._is_fixed, inputs)):
            return op.apply(inputs, options, hooks=False)  # or each state of a table would be kept
        expanded = self.expands(op) and self._expanded(op, inputs, options)
        step, value = expanded or self._called(op, inputs, options)
        if value is None:
            return None
        value = value if hasattr(value, "dtype") or op.outputs else np.asarray(value)[()]
        done = replace(op, forward=lambda *args, **kwargs: value, rules=traceable_rules(op))
        result = done.apply(inputs, options, hooks=False)
        if not isinstance(result, Handle):  # it has no gradient, but its uses must be traced too
            result = new_tensor(Node(value))
        elif result.node.op is not None:
            result.node.op = op if op.built_in else replace(op, rules=done.rules)
        self.step_at[result.node.time] = step
        return result

    def _is_fixed(self, x: Value) -> bool:
        time = x.node.time if isinstance(x, Handle) else None
        return time is None or time > self.start and not varies(self.step_at.get(time))

    def _expanded(self, op: Operation, inputs: tuple[Value, ...], options: Any) -> Any:
        values = [np.asarray(x) if isinstance(x, list | tuple) else x for x in inputs]
        # After an error, it needs real arrays, or it will fail again with its own message.
        with suppress(Exception), switched(recording=False):
            if isinstance(result := op.forward(*values, **options), Handle):
                return self.step_of(result), result.node.value
        return None

    def _called(self, op: Operation, inputs: tuple[Value, ...], options: dict[str, Any]) -> Any:
        args = [self.step_of(x) for x in inputs]
        meets_array = any(getattr(x, "dtype", None) is not None for x in args)
        if any(op.rules) and (op.kind not in ("elementwise", "selection") or not meets_array):
            args = [self._as_array(x) for x in args]
        has_mask = op is known.index and any(varies(x) and x.dtype == bool for x in args[1:])
        if has_mask and self.fixed_shapes:
            what = "indexes with a mask, so the result's shape depends on values"
            raise self.refuse(what, "Keep the shape with np.where(mask, x, 0)")
        bounds = [(x.start, x.stop, x.step) for x in inputs if isinstance(x, slice)]
        for part in leaves((options, bounds)):
            if isinstance(part, Handle):
                self.read(part)

        examples = tuple(  # where f would get a Python number, the operation gets one too
            x.node.value.item() if _is_python_number(arg) else x for x, arg in zip(inputs, args)
        )
        rngs = {key: x for key, x in options.items() if isinstance(x, np.random.Generator)}
        trial = options | {key: deepcopy(rng, self._copies) for key, rng in rngs.items()}
        forward = partial(self.run_step, op) if self.run_step else op.forward
        with switched(hook=Unobserved(self), nesting=0):
            value = Operation(op.name, forward, (None,)).apply(examples, trial, hooks=False)
        if op.outputs:
            value = tuple(value)
        elif type(value) in PYTHON_NUMBERS and type(op) is not PythonOperator:
            op = replace(op, forward=lambda *xs, **named: np.asarray(forward(*xs, **named)))
            value = np.asarray(value)
        op = known.assign if op is assign_in_place() else op
        step = Step(op, tuple(args), form_of(value), {k: copied(v) for k, v in options.items()})
        step.order = order_of(value)
        if not step.has_effect and not any(map(varies, args)):
            step = constant(value)
        return self._add(step), value

    def _as_array(self, arg: Any) -> Any:
        if _is_python_number(arg):
            return self._add(Step(known.identity, (arg,), np.asarray(arg.example)))
        return arg

    def sweep(self, backward: BackwardPass) -> Gradients:
        """Run a backward pass on Tensors, so that its operations become steps too."""
        if not backward.targets:
            raise self.refuse("calls backward()", "Use grad, value_and_grad or nn.compile_step")
        return replace(backward, on_tensors=True).run()

    def read(self, tensor: Handle) -> None:
        """Python code may see a Tensor's numbers only if they are the same in every run."""
        if varies(self.step_of(tensor)):
            raise self.refuse(*why_it_is_read())
        del self.step_at[tensor.node.time]  # the reader may write to it, so look again next time

    def move(self, tensor: Any) -> None:
        """Remember where the Tensor pointed, so that `tracing` can put it back."""
        node, step = tensor.node, self.step_at.get(tensor.node.time)
        if step and self.inputs.get(step) is tensor or tensor._is_variable:
            self._before.setdefault(tensor, (node, node.value))

    def write(self, tensor: Any, value: Value) -> bool:
        """Trace `tensor.data = value`."""
        if not isinstance(value, Handle):
            value = real_array(value, "a Tensor's data").astype(tensor.dtype)
        old, new = self.step_of(tensor), self._as_array(self.step_of(value))
        if not old.same_form(new):
            change = f"{old.dtype} {old.shape} to {new.dtype} {new.shape}"
            raise self.refuse(f"changes a Tensor from {change}", "Keep its shape and dtype")
        self.move(tensor)
        node = tensor.node
        node.value = np.asarray(value.node.value if isinstance(value, Handle) else value)
        self.step_at[node.time], tensor._link = new, None
        writes.note(node)
        return True


class Unobserved(Hook):
    """Hides a function on plain arrays from the other hooks, unless it uses an older Tensor."""

    def __init__(self, observer: Hook | None) -> None:
        self.observer, self.start = observer, next(clock)

    def operation(self, op: Operation, inputs: tuple[Value, ...], options: dict[str, Any]) -> Value:
        """Run the operation plainly. It counts as a read of its inputs."""
        for tensor in (x for x in inputs if isinstance(x, Handle)):
            self.read(tensor)
        return super().operation(op, inputs, options)

    def read(self, tensor: Handle) -> None:
        """Tell the observer, if the Tensor was made before the function began."""
        if self.observer and tensor.node.time < self.start:
            self.observer.read(tensor)


def why_it_is_read() -> tuple[str, str]:
    """What the user's line does with a Tensor's numbers, and what to do instead."""
    calls = {x.frame.f_code.co_qualname: x.frame for x in inspect.stack(context=0)}
    if "Tensor.grad" in calls:
        return "reads or sets a .grad", "Get the gradients from `gradients`, and return them"
    if frame := calls.get("call_with_writes"):
        name = getattr(frame.f_locals["function"], "__name__", "a function")
        return f"calls {name}, which has no rule", "Wrap it in `primitive`"
    if (user_line().line or "").startswith("while"):
        return "has a while loop whose length depends on values", "Use scan with a fixed length"
    cures = "np.where to choose, Tensor(table)[i] to look up, np.stack to join, np.zeros_like(x)"
    cures += " for an array to fill, autograd.numpy for np.array, and `a = a + t` for `a += t`"
    return "reads or branches on a value that the next run may change", f"Use {cures}"


def varies(arg: Any) -> bool:
    """Whether this argument of a step may be different in the next run."""
    return isinstance(arg, Step) and not arg.is_constant


def _is_python_number(arg: Any) -> bool:
    return isinstance(arg, Step) and type(arg.example) in PYTHON_NUMBERS


def traceable_rules(op: Operation) -> tuple[Rule | None, ...]:
    """The operation's rules, in a form that can be traced."""
    return op.rules if op.built_in else tuple(rule and _traceable(op, rule) for rule in op.rules)


def _traceable(op: Operation, rule: Rule) -> Rule:
    """A user's rule that needs real arrays is traced whole, as one step."""

    def no_derivative(*args: Any) -> Value:
        raise TypeError(f"the rule of {op.name} does not run on Tensors, so it has no derivative")

    def as_one_step(function: Callable[..., Any], *args: Any) -> Value:
        arrays, refill = take_out(args, lambda x: isinstance(x, Handle | np.ndarray))
        whole = Operation(f"{op.name}_rule", lambda *xs: function(*refill(*xs)), (no_derivative,))
        return replace(whole, variadic=True)(*arrays)

    def traceable(*args: Any, **options: Any) -> Value:
        def one_gradient(i: int, *xs: Any) -> Any:  # xs are wanted, g, out and the inputs
            found = rule(*xs, **options)[i]
            return np.zeros_like(xs[3 + i]) if found is None else found

        with suppress(Exception):
            return rule(*args, **options)
        if not op.joint:
            return as_one_step(lambda *xs: rule(*xs, **options), *args)
        return [as_one_step(one_gradient, i, *args) if w else None for i, w in enumerate(args[0])]

    return traceable
