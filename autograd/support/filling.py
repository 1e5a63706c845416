"""Arrays that can be filled, and NumPy's other ways to write into one. Each is an assignment."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from autograd.graph import REGISTRY, Array, Handle, Node, Value, is_tracing, mode, new_tensor
from autograd.support.operands import with_shape
from autograd.support.trees import leaves, map_leaves
from autograd.support.views import as_array


def fillable(array: Array) -> Value:
    """A new float array, as a Tensor that can be filled while a derivative is taken or traced."""
    is_needed = mode.nesting or is_tracing()
    if not is_needed or type(array) is not np.ndarray or array.dtype.kind != "f":
        return array
    tensor = new_tensor(Node(array))
    tensor._is_variable = True
    return as_array(tensor)


def call_with_writes(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """Call a function on copies of the Tensors' numbers, and assign back what it changed."""
    copies: dict[Any, Any] = {}

    def as_copy(x: Any) -> Any:
        if type(x) in (list, tuple):
            return type(x)(map(as_copy, x))
        if isinstance(x, Handle) and x not in copies:
            copies[x] = np.array(x._numbers())
        return copies[x] if isinstance(x, Handle) else x

    result = function(*as_copy(args), **{key: as_copy(x) for key, x in kwargs.items()})
    changed = [t for t, copy in copies.items() if copy.tobytes() != t._numbers().tobytes()]
    for tensor in changed:
        tensor[...] = copies[tensor]

    def as_returned(x: Any) -> Any:
        for tensor, copy in copies.items():
            if x is copy and any(tensor is out for out in leaves(kwargs.get("out"))):
                return tensor
            if isinstance(x, np.ndarray) and np.may_share_memory(x, copy):
                x.flags.writeable = False  # a later write to it would not reach the Tensor
        return x

    return map_leaves(as_returned, result) if type(result) in (list, tuple) else as_returned(result)


class Flat:
    """`t.flat`: the entries of a Tensor, numbered as if they were in one row."""

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor

    def __len__(self) -> int:
        return int(self.tensor.size)

    def __iter__(self) -> Iterator[Value]:
        return (self[i] for i in range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.tensor, dtype).ravel()

    def _places(self, key: Any) -> Any:
        chosen = range(len(self))[key] if isinstance(key, int) else np.arange(len(self))[key]
        return np.unravel_index(chosen, self.tensor.shape or (1,))

    def __getitem__(self, key: Any) -> Value:
        return np.atleast_1d(self.tensor)[self._places(key)]

    def __setitem__(self, key: Any, value: Value) -> None:
        places = self._places(key)
        value = with_shape(value)
        repeated = np.resize(np.arange(value.size), np.shape(places[0]))
        np.atleast_1d(self.tensor)[places] = value.reshape(-1)[repeated]


def _as_assignment(function: Any, names: tuple[str, ...]) -> Callable[..., None]:
    """`names` are the function's parameters, from the array to the values that it writes.

    Run on the values' positions, the function itself shows where each value goes.
    """

    def write(*args: Any, **kwargs: Any) -> None:
        given = dict(zip(names, args)) | {n: kwargs.pop(n) for n in names if n in kwargs}
        target, *middle, values = (given[name] for name in names)
        if isinstance(target, np.ndarray):  # NumPy converts the values, or refuses tracked ones
            function(target, *map(np.asarray, [*middle, values]), *args[len(names) :], **kwargs)
            return
        values = with_shape(values)
        source = np.full(np.shape(target), -1)
        positions = np.arange(values.size).reshape(values.shape)
        function(source, *map(np.asarray, middle), positions, *args[len(names) :], **kwargs)
        target[source >= 0] = values.reshape(-1)[source[source >= 0]]

    return write


WRITERS = {
    np.fill_diagonal: ("a", "val"),
    np.copyto: ("dst", "src"),
    np.put: ("a", "ind", "v"),
    np.putmask: ("a", "mask", "values"),
    np.place: ("arr", "mask", "vals"),
    np.put_along_axis: ("arr", "indices", "values"),
}
REGISTRY.update({function: _as_assignment(function, names) for function, names in WRITERS.items()})
