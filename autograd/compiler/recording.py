"""The generated code for one kind of call, and the conditions under which it holds."""

import inspect
import operator
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd.compiler.build import build
from autograd.graph import mode
from autograd.program.tracer import Tracer
from autograd.support import writes
from autograd.support.trees import leaves, map_leaves, rebuild
from autograd.tensor import Tensor

_array, _is_tracked = operator.attrgetter("node.value"), operator.attrgetter("node.tracked")
_form = operator.attrgetter("node.value.shape", "node.value.dtype")


def is_input(value: Any) -> bool:
    return type(value) is float or hasattr(value, "__array__") and not isinstance(value, type)


class Recording:
    def __init__(
        self, f: Callable[..., Any], key: Any, args: Any, kwargs: Any, inputs: list[Any]
    ) -> None:
        self.key = key
        tracer = Tracer(fixed_shapes=True)
        examples = iter(inputs)

        def stand_in(name: str, tree: Any) -> Any:
            def one(value: Any) -> Any:
                if not is_input(value):
                    return value
                example = next(examples)
                return tracer.argument(
                    example[()] if isinstance(value, np.generic) else example, name
                )

            return map_leaves(one, tree)

        args = [stand_in(name, arg) for name, arg in zip(_argument_names(f, len(args)), args)]
        kwargs = {name: stand_in(name, arg) for name, arg in kwargs.items()}
        with tracer.tracing():
            result = f(*args, **kwargs)
            program = tracer.program(outputs := leaves(result))
        for output in outputs:
            if not is_input(output) and not isinstance(output, int | str):
                raise TypeError(
                    f"a compiled function cannot return a {type(output).__name__}: return arrays "
                    "and numbers, or lists, tuples and dicts of them"
                )
        if any(isinstance(output, Tensor) and output.node.tracked for output in outputs):
            warnings.warn(
                "f uses Tensors that require a gradient, but compiled code returns plain results, "
                "which backward() cannot go through. Take gradients inside f, or make this call "
                "under no_grad().",
                stacklevel=4,
            )

        self.nesting = map_leaves(lambda _: 0, result)
        self.made = tracer.made
        self.settings = list(tracer.settings.values())
        self.tensors = tracer.closed_over
        written = [i for i, step in enumerate(program.inputs) if step in program.writes]
        self.written_arguments = [i for i in written if i < len(inputs)]
        self.written_tensors = [i - len(inputs) for i in written if i >= len(inputs)]
        self.forms = list(map(_form, self.tensors))
        self.tracked = list(map(_is_tracked, self.tensors))
        self._bind()
        name = getattr(f, "__name__", type(f).__name__)
        self.code, self.source = build(program, name.strip("<>"))

    def _bind(self) -> None:
        """Take hold of the Tensors' present arrays."""
        for tensor in (self.tensors[i] for i in self.written_tensors):
            if tensor.node.value.base is not None or isinstance(tensor.node.value, np.generic):
                tensor.node.value = np.array(
                    tensor.node.value
                )  # an update must not reach what it viewed
        self.arrays = list(map(_array, self.tensors))
        self.written_arrays = [self.arrays[i] for i in self.written_tensors]
        self.is_repeat = self._shortcut()

    def _shortcut(self) -> Callable[[Any], bool]:
        """The usual call repeats the last. Written out in one line, testing for that is quick."""
        recording, *forms = self.key
        if not all(
            form is float or isinstance(form[-1], np.dtype) and type(form[0]) is tuple
            for form in forms
        ):
            return lambda args: False
        known: dict[str, Any] = {"mode": mode, "ndarray": np.ndarray}

        def name(thing: Any) -> str:
            known[key := f"_{len(known)}"] = thing
            return key

        tests = [f"len(args) == {len(forms)}", f"mode.recording is {recording}"]
        for i, form in enumerate(forms):
            tests.append(f"type(args[{i}]) is {'float' if form is float else 'ndarray'}")
            if form is not float:
                tests.append(f"args[{i}].shape == {form[0]} and args[{i}].dtype is {name(form[1])}")
        for tensor, array, tracked in zip(map(name, self.tensors), self.arrays, self.tracked):
            tests.append(
                f"{tensor}.node.value is {name(array)} and {tensor}.node.tracked is {tracked}"
            )
        tests += [f"getattr({name(o)}, {name(n)}) == {name(v)}" for o, n, v in self.settings]
        return eval(f"lambda args: {' and '.join(tests)}", known)  # type: ignore[no-any-return]

    def is_current(self) -> bool:
        for owner, name, value in self.settings:
            if getattr(owner, name) != value:
                return False
        if not all(map(operator.is_, map(_array, self.tensors), self.arrays)):
            if list(map(_form, self.tensors)) != self.forms:
                return False
            self._bind()
        return list(map(_is_tracked, self.tensors)) == self.tracked

    def run(self, inputs: Sequence[Any]) -> Any:
        for i in self.written_arguments:
            if sum(np.may_share_memory(inputs[i], other) for other in [*inputs, *self.arrays]) > 1:
                raise ValueError(
                    "f changes an argument that shares memory with another: pass a copy"
                )
        outputs = self.code(*inputs, *self.arrays)
        writes.note(*self.written_arrays)
        for i in self.written_arguments:
            writes.note(inputs[i])
        return outputs[0] if self.nesting == 0 else rebuild(self.nesting, outputs)


def _argument_names(f: Callable[..., Any], count: int) -> list[str]:
    code = getattr(inspect.unwrap(f), "__code__", None)
    names = code.co_varnames[inspect.ismethod(f) : code.co_argcount] if code else ()
    return [*names, *["x"] * count][:count]
