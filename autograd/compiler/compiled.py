"""`compile`: keep a recording for each kind of call, and use one only while it is still true."""

import functools
import inspect
import operator
import threading
import warnings
import weakref
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from autograd.compiler.build import build
from autograd.compiler.recorder import Recorder, refuse
from autograd.graph import Node, mode
from autograd.tensor import Tensor
from autograd.trees import leaves, map_leaves, rebuild
from autograd.writes import writes

MOST_RECORDINGS = 16

_SEQUENCES = (list, tuple)
_array, _is_tracked = operator.attrgetter("_data"), operator.attrgetter("_tracked")
_form = operator.attrgetter("_data.shape", "_data.dtype")


def compile(f: Callable[..., Any]) -> "Compiled":
    """A faster f: it runs f once for each kind of call, and from then on generated NumPy.

    Arrays, floats and Tensors among the arguments, and Tensors that f closes over, are read at
    every call. All else that f uses is a constant. Results are plain arrays; `.source` is the code.
    """
    if not callable(f):
        raise TypeError(f"compile takes a function, not {type(f).__name__}")
    return Compiled(f)


def _is_input(value: Any) -> bool:
    return type(value) is float or hasattr(value, "__array__") and not isinstance(value, type)


def _signature(value: Any, inputs: list[Any]) -> Any:
    """What a recording depends on in an argument. The values that may vary go into inputs."""
    if type(value) is np.ndarray:
        inputs.append(value)
        return value.shape, value.dtype
    if type(value) is float:
        inputs.append(value)
        return float
    if isinstance(value, _SEQUENCES):
        return type(value), *[_signature(item, inputs) for item in value]
    if isinstance(value, dict):
        return dict, *[(key, _signature(item, inputs)) for key, item in value.items()]
    if isinstance(value, Node) and value._tracked and mode.recording:
        raise _NeedsGraph
    if _is_input(value):
        array = value.data if isinstance(value, Tensor) else np.asarray(value)
        return type(value), _signature(array, inputs)
    if not isinstance(value, Hashable):
        raise TypeError(f"a compiled function cannot take a {type(value).__name__}: close over it")
    return type(value), value


class _NeedsGraph(Exception):
    """An argument is tracked, so the caller may want to differentiate the call."""


class Compiled:
    def __init__(self, f: Callable[..., Any]) -> None:
        functools.update_wrapper(self, f, updated=())
        self.f = f
        self.recordings: list[Recording] = []  # the most recently used first
        self._lock = threading.RLock()  # calls share their buffers

    @property
    def source(self) -> str:
        """The code that the latest call ran."""
        if not self.recordings:
            raise RuntimeError("there is no source until the function has been called once")
        return self.recordings[0].source

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        inputs: list[Any] = []
        if mode.watcher is not None or mode.nesting:
            return self.f(*args, **kwargs)  # someone needs to see the operations
        try:
            key: Any = [mode.recording, *[_signature(arg, inputs) for arg in args]]
            key += [(_signature(kwargs, inputs),)] if kwargs else ()
        except _NeedsGraph:
            key = None
        if key is None:
            return self.f(*args, **kwargs)
        with self._lock:
            for recording in self.recordings:
                if recording.key == key and recording.is_current():
                    break
            else:
                recording = self._record(key, args, kwargs, inputs)
            if not self.recordings or recording is not self.recordings[0]:
                others = [other for other in self.recordings if other is not recording]
                self.recordings = [recording, *others][:MOST_RECORDINGS]
            return recording.run(inputs)

    def _record(self, *call: Any) -> "Recording":
        """If f keeps a Tensor that it made, the next call finds it there. So record that call."""
        recording = Recording(self.f, *call)
        kept = {
            tensor: is_computed
            for ref, is_computed in recording.made
            if (tensor := ref()) is not None
        }
        if kept:
            recording = Recording(self.f, *call)
        if any(kept.get(tensor) for tensor in recording.tensors):
            raise refuse(
                "calls a function that keeps a computed Tensor for its next call",
                "Update one Tensor in place (`state.data = new`), pass the state in and out",
            )
        return recording


class Recording:
    """The code for one kind of call, and the conditions under which it holds."""

    def __init__(
        self, f: Callable[..., Any], key: Hashable, args: Any, kwargs: Any, inputs: list[Any]
    ) -> None:
        self.key = key
        recorder = Recorder(fixed_shapes=True)
        examples = iter(inputs)

        def stand_in(name: str, tree: Any) -> Any:
            def one(value: Any) -> Any:
                if not _is_input(value):
                    return value
                example = next(examples)
                return recorder.argument(
                    example[()] if isinstance(value, np.generic) else example, name
                )

            return map_leaves(one, tree)

        args = [stand_in(name, arg) for name, arg in zip(_argument_names(f, len(args)), args)]
        kwargs = {name: stand_in(name, arg) for name, arg in kwargs.items()}
        with recorder.recording():
            result = f(*args, **kwargs)
            program = recorder.program(outputs := leaves(result))
        for output in outputs:
            if not _is_input(output) and not isinstance(output, int | str):
                raise TypeError(
                    f"a compiled function cannot return a {type(output).__name__}: return arrays "
                    "and numbers, or lists, tuples and dicts of them"
                )
        if any(isinstance(output, Node) and output._tracked for output in outputs):
            warnings.warn(
                "f uses Tensors that require a gradient, but compiled code returns plain results, "
                "which backward() cannot go through. Take gradients inside f, or make this call "
                "under no_grad().",
                stacklevel=4,
            )

        self.nesting = map_leaves(lambda _: 0, result)
        self.made = [
            (weakref.ref(tensor), tensor not in recorder.constants)
            for tensor in recorder.current
            if tensor.time > recorder.start
        ]
        self.settings = list(recorder.settings.values())
        self.tensors = recorder.closed_over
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
            if tensor._data.base is not None or isinstance(tensor._data, np.generic):
                tensor._data = np.array(tensor._data)  # an update must not reach what it viewed
        self.arrays = list(map(_array, self.tensors))
        self.written_ids = [id(self.arrays[i]) for i in self.written_tensors]

    def is_current(self) -> bool:
        for owner, name, value in self.settings:
            if getattr(owner, name) != value:
                return False
        if not all(map(operator.is_, map(_array, self.tensors), self.arrays)):
            if list(map(_form, self.tensors)) != self.forms:
                return False
            self._bind()
        return list(map(_is_tracked, self.tensors)) == self.tracked

    def run(self, inputs: list[Any]) -> Any:
        for i in self.written_arguments:
            if sum(np.may_share_memory(inputs[i], other) for other in [*inputs, *self.arrays]) > 1:
                raise ValueError(
                    "f changes an argument that shares memory with another: pass a copy"
                )
        outputs = self.code(*inputs, *self.arrays)
        writes.note_owners(self.written_ids)
        for i in self.written_arguments:
            writes.note(inputs[i])
        return outputs[0] if self.nesting == 0 else rebuild(self.nesting, outputs)


def _argument_names(f: Callable[..., Any], count: int) -> list[str]:
    code = getattr(inspect.unwrap(f), "__code__", None)
    names = code.co_varnames[inspect.ismethod(f) : code.co_argcount] if code else ()
    return [*names, *["x"] * count][:count]
