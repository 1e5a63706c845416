"""Modules: objects that hold parameters, however deeply, and compute with them."""

import inspect
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import Any, Literal, Protocol, Self, TypeAlias, TypeVar, overload

import numpy as np
from numpy.typing import DTypeLike

from autograd import Array, Tensor, Value
from autograd.graph import mode
from autograd.support.trees import map_leaves
from nn.inputs import as_numbers, check_entries

Found = TypeVar("Found")
Output = TypeVar("Output", covariant=True)


class Module:
    """A part of a network. Keep Parameters and Modules as attributes, and write `forward`.

    >>> class Scale(Module):
    ...     def __init__(self):
    ...         self.factor = Parameter([2.0])
    ...     def forward(self, x):
    ...         return self.factor * x
    >>> Scale()(3.0).item()
    6.0
    """

    _training = True

    # What `fit` learns about the data. The names end in _ to stay clear of a subclass's own.
    task_: "Task | None" = None
    classes_: Array | None = None  # the user's label for each class number
    columns_: Array | None = None  # the names of the columns of x
    target_columns_: Array | None = None
    target_shape_: Array | None = None  # of one example's target

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the output. `model(x)` calls this method."""
        raise NotImplementedError(f"{type(self).__name__} needs a forward method")

    # For type checkers: the output is a Tensor, unless `forward` names another type.
    @overload
    def __call__(self: "Returns[Tensor]", *args: Any, **kwargs: Any) -> Tensor: ...
    @overload
    def __call__(self: "Returns[Output]", *args: Any, **kwargs: Any) -> Output: ...
    def __call__(self: Any, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    def parameters(self) -> list[Tensor]:
        """Each parameter once, for an optimiser."""
        return [parameter for _, parameter in self.named_parameters()]

    def named_parameters(self) -> list[tuple[str, Tensor]]:
        """Each parameter once, under the first name that leads to it."""
        names: dict[Tensor, str] = {}
        for name, parameter in find(self, Tensor).items():
            if not isinstance(parameter, Buffer):
                names.setdefault(parameter, name)
        return [(name, parameter) for parameter, name in names.items()]

    def modules(self) -> list["Module"]:
        """This module and every one inside it."""
        return list({id(module): module for module in find(self, Module).values()}.values())

    def zero_grad(self) -> None:
        """Forget the gradient of each parameter."""
        for parameter in self.parameters():
            parameter.grad = None

    @property
    def training(self) -> bool:
        """Whether layers such as Dropout act as they do in training."""
        return bool(self._training)

    @training.setter
    def training(self, mode: bool) -> None:
        self._training = mode

    def train(self, mode: bool = True) -> Self:
        """Set `training` here and in every module inside."""
        for module in self.modules():
            module.training = mode
        return self

    def eval(self) -> Self:
        """The same as `train(False)`."""
        return self.train(False)

    def state_dict(self) -> dict[str, Array]:
        """Copies of the parameters and buffers, under the keys that PyTorch would give them."""
        return {key: tensor.data.copy() for key, tensor in tensors_by_key(self).items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Set every parameter and buffer or, if anything does not fit, none.

        Args:
            state: an array for each key of `state_dict()`, or an open file from `nn.save`.
        """
        if (mode.nesting or mode.hook) and any(isinstance(x, Tensor) for x in state.values()):
            raise RuntimeError("no gradient flows through load_state_dict: use nn.functional_call")
        arrays = {key: np.asarray(state[key]) for key in state if not key.startswith("__chalk")}
        missing = [key for key in tensors_by_key(self) if key not in arrays]
        for tensor, array in _by_tensor(self, arrays, missing).items():
            tensor.data = array.astype(tensor.dtype)

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Parameter | Buffer) and value.name is None:
            value.name = name
        super().__setattr__(name, value)

    def _members(self) -> Mapping[str, Any]:
        return vars(self)

    def __repr__(self) -> str:
        lines = [type(self).__name__]
        for name, x in walk(self):
            if name and callable(x):  # a plain repr of a Module would repeat the layers inside
                is_plain = inspect.getattr_static(x, "__repr__") is Module.__repr__
                text = type(x).__name__ if is_plain else getattr(x, "__name__", repr(x))
                lines.append(f"  {name}: {text}")
        return "\n".join(lines)


class Parameter(Tensor):
    """A Tensor that is trained and saved with its Module. `requires_grad=False` freezes it.

    The arguments are those of `Tensor`, but it requires a gradient by default.

    >>> Parameter([1, 2])
    Tensor([1., 2.], requires_grad=True)
    """

    _is_weight = True

    def __init__(
        self,
        data: Any,
        requires_grad: bool = True,
        dtype: DTypeLike | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(data, requires_grad, dtype, name)


class Buffer(Tensor):
    """A Tensor that is saved with its Module but is not trained, such as a running mean."""

    _is_weight = True


class Layer(Module):
    """A built-in layer. It keeps each argument of its constructor as an attribute."""

    def arguments(self) -> dict[str, Any]:
        """The arguments that would build this layer again, apart from its weights."""
        ours = next(c for c in type(self).__mro__ if c.__module__.startswith("nn."))
        names = inspect.signature(ours).parameters.keys() - {"x", "dim", "dtype", "rng"}
        values = {name: value for name, value in vars(self).items() if name in names}
        return values | ({"bias": values["bias"] is not None} if "bias" in values else {})

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value}" for name, value in self.arguments().items())
        return f"{type(self).__name__}({arguments})"


class Returns(Protocol[Output]):
    """For type checkers: a Module whose `forward` returns this type."""

    def forward(self, *args: Any, **kwargs: Any) -> Output: ...


# What the outputs mean: a score for each class, a yes or no each, or the values themselves.
Task: TypeAlias = Literal["multiclass", "binary", "regression"]
REMEMBERED = ("task_", "classes_", "columns_", "target_columns_", "target_shape_")
_one_thread = threading.RLock()


def functional_call(model: Module, weights: Mapping[str, Value], *inputs: Any, **named: Any) -> Any:
    """Call the model with other weights, so that `grad` and `vmap` can treat them as arguments.

    The model's own weights and buffers are the same afterwards.

    Args:
        model: any Module.
        weights: arrays or Tensors for some or all of the keys of `model.state_dict()`. A tied
            weight needs only one of its keys, and its gradient goes to the first that is given.
        inputs: the arguments of `forward`. Named arguments are passed on too.

    >>> line = nn.Linear(1, 1, bias=False)
    >>> grad(lambda w: functional_call(line, w, [3.0]).sum())({"weight": np.ones((1, 1))})
    {'weight': array([[3.]])}
    """
    with _one_thread, ExitStack() as afterwards:
        buffers = {buffer: buffer for buffer in find(model, Buffer).values()}
        values: dict[Any, Value] = buffers | _by_tensor(model, weights, missing=[])
        copies = [x.copy() if isinstance(x, Tensor) else Tensor(x) for x in values.values()]
        # Each Tensor stays where it is and points to another node, so every use of it follows.
        for tensor, copy in zip(values, copies):
            afterwards.callback(setattr, tensor, "__dict__", vars(tensor))
            tensor.__dict__ = vars(tensor) | {"_is_variable": False, "_node": copy.node}
        output = model(*inputs, **named)  # it may be a view of a weight, so it is copied too
        return map_leaves(lambda x: x.copy() if isinstance(x, Tensor) else x, output)


def _by_tensor(model: Module, state: Mapping[str, Any], missing: list[str]) -> dict[Any, Value]:
    """The value that the state has for each of the model's Tensors, once it is known to fit."""
    own, values = tensors_by_key(model), dict[Tensor, Value]()
    if (extra := [key for key in state if key not in own]) or missing:
        cause = f"the weights are for another model (missing: {missing}, unexpected: {extra})"
        raise ValueError(f"{cause}: build it with the same layers, dropout included")
    for key in state:
        value, shape = as_numbers(state[key], key), own[key].shape
        if value.shape != shape:
            raise ValueError(f"{key} has shape {value.shape}, but this model needs {shape}")
        if (first := values.setdefault(own[key], value)) is not value:
            message = "two values differ for one tied weight: give one, as named_parameters() does"
            check_entries((first != value) & (first == first), np.logical_not, message)
    return values


def tensors_by_key(model: Module) -> dict[str, Tensor]:
    """The Tensors of the state_dict. A tied weight is there under each of its names."""
    return find(model, Tensor, every_path=True)


def find(model: Module, kind: type[Found], every_path: bool = False) -> dict[str, Found]:
    """The Modules, parameters and buffers, or Generators in the model, by their dotted names."""
    found = {name: x for name, x in walk(model, every_path) if isinstance(x, kind)}
    return {name: x for name, x in found.items() if not isinstance(x, Tensor) or is_weight(x)}


def is_weight(x: Tensor) -> bool:
    """A plain Tensor counts too, if it is a leaf that needs a gradient."""
    return x._is_weight or (x.requires_grad and x.op is None)


def walk(
    value: Any, every_path: bool = False, name: str = "", opened: dict[int, bool] | None = None
) -> Iterator[tuple[str, Any]]:
    """All that a model holds. What it holds twice is opened once, unless every_path is set."""
    opened = {} if opened is None else opened  # True while the walk is inside that object
    if opened.get(id(value)):  # a module may refer back to its parent
        return
    yield name, value
    if isinstance(value, Module | list | tuple | dict) and (every_path or id(value) not in opened):
        opened[id(value)] = True
        held = value._members() if isinstance(value, Module) else value
        members = held if isinstance(held, Mapping) else dict(enumerate(held))
        for key, member in list(members.items()):  # another thread may add an attribute
            if callable(member) and not isinstance(member, Module):
                inner = inspect.unwrap(member)  # the layer in checkpoint(layer) or vmap(layer)
                member = member if any(inner is other for other in members.values()) else inner
            yield from walk(member, every_path, f"{name}.{key}" if name else str(key), opened)
        opened[id(value)] = False
