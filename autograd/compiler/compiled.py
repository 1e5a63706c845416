"""`compile`: keep a recording for each kind of call, and use one only while it is still true."""

import functools
import threading
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from autograd.compiler.recording import Recording, is_input
from autograd.graph import mode
from autograd.program.tracer import refuse
from autograd.tensor import Tensor

MOST_RECORDINGS = 16

_SEQUENCES = (list, tuple)


def compile(f: Callable[..., Any]) -> "Compiled":
    """A faster f: it runs f once for each kind of call, and from then on generated NumPy.

    Arrays, floats and Tensors among the arguments, and Tensors that f closes over, are read at
    every call. All else that f uses is a constant. Results are plain arrays; `.source` is the code.
    """
    if not callable(f):
        raise TypeError(f"compile takes a function, not {type(f).__name__}")
    return Compiled(f)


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
    if isinstance(value, Tensor) and value.requires_grad and mode.recording:
        raise _NeedsGraph
    if is_input(value):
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
        if mode.hook is not None or mode.nesting:
            return self.f(*args, **kwargs)  # someone needs to see the operations
        with self._lock:
            if self.recordings and not kwargs and (latest := self.recordings[0]).is_repeat(args):
                return latest.run(args)
        inputs: list[Any] = []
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

    def _record(self, *call: Any) -> Recording:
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
