"""Modules: objects that hold parameters, however deeply, and compute with them."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any, Literal, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from autograd import Array, Tensor

# What the outputs mean: a score for each class, a yes or no each, or the values themselves.
Task: TypeAlias = Literal["multiclass", "binary", "regression"]

REMEMBERED = ("task_", "classes_", "columns_", "target_columns_", "target_shape_")

Found = TypeVar("Found")


class Parameter(Tensor):
    """A Tensor that is trained and saved with its Module."""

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


class Module:
    """Subclass it, keep Parameters and Modules as attributes, and write `forward`."""

    _training = True

    # What `fit` learns about the data. The names end in _ to stay clear of a subclass's own.
    task_: Task | None = None
    classes_: Array | None = None  # the user's label for each class number
    columns_: Array | None = None  # the names of the columns of x
    target_columns_: Array | None = None
    target_shape_: Array | None = None  # of one example's target

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a forward method")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Parameter | Buffer) and value.name is None:
            value.name = name
        super().__setattr__(name, value)

    def _members(self) -> Mapping[str, Any]:
        return vars(self)

    def modules(self) -> list["Module"]:
        """This module and every one inside it."""
        return list({id(module): module for module in find(self, Module).values()}.values())

    def named_parameters(self) -> list[tuple[str, Tensor]]:
        """Each parameter once, under the first name that leads to it."""
        names: dict[Tensor, str] = {}
        for name, parameter in find(self, Tensor).items():
            if not isinstance(parameter, Buffer):
                names.setdefault(parameter, name)
        return [(name, parameter) for parameter, name in names.items()]

    def parameters(self) -> list[Tensor]:
        return [parameter for _, parameter in self.named_parameters()]

    def zero_grad(self) -> None:
        for parameter in self.parameters():
            parameter.grad = None

    @property
    def training(self) -> bool:
        return bool(self._training)

    @training.setter
    def training(self, mode: bool) -> None:
        self._training = mode

    def train(self, mode: bool = True) -> Self:
        for module in self.modules():
            module.training = mode
        return self

    def eval(self) -> Self:
        return self.train(False)

    def state_dict(self) -> dict[str, Array]:
        """Copies of the parameters and buffers, under the keys that PyTorch would give them."""
        return {name: tensor.data.copy() for name, tensor in find(self, Tensor).items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Set every parameter or, if anything does not fit, none."""
        own = find(self, Tensor)
        missing, extra = [k for k in own if k not in state], [k for k in state if k not in own]
        if missing or extra:
            raise ValueError(
                f"the weights are for another model (missing: {missing}, unexpected: {extra}). "
                "Build the model with the layers that it was saved with, dropout included."
            )
        arrays = {name: np.asarray(state[name]) for name in own}
        for name, array in arrays.items():
            if array.dtype.kind not in "fiub":
                raise ValueError(f"{name} holds {array.dtype} values, not real numbers")
            if array.shape != own[name].shape:
                raise ValueError(
                    f"{name} has shape {array.shape}, but the model's has shape {own[name].shape}. "
                    "Build the model with the sizes that it was saved with."
                )
        for name, array in {k: v.astype(own[k].dtype) for k, v in arrays.items()}.items():
            own[name].data = array


def remembered(model: Module) -> dict[str, Any]:
    return {name: getattr(model, name) for name in REMEMBERED}


def find(model: Module, kind: type[Found]) -> dict[str, Found]:
    """The Modules, saved Tensors or random Generators in the model, by their dotted names."""
    return {name: value for name, value in _walk("", model, ()) if isinstance(value, kind)}


def _walk(name: str, value: Any, above: tuple[int, ...]) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Tensor):
        if isinstance(value, Parameter | Buffer) or (value.requires_grad and value.op is None):
            yield name, value
        return
    if id(value) in above:  # a module may refer back to its parent
        return
    if isinstance(value, Module | np.random.Generator):
        yield name, value
    if isinstance(value, Module):
        members = value._members()
    elif isinstance(value, list | tuple):
        members = {str(i): item for i, item in enumerate(value)}
    else:
        members = value if isinstance(value, dict) else {}
    for key, member in members.items():
        if callable(member) and not isinstance(member, Module):
            inner = inspect.unwrap(member)  # the layer in checkpoint(layer) or vmap(layer)
            member = member if any(inner is other for other in members.values()) else inner
        yield from _walk(f"{name}.{key}" if name else str(key), member, (*above, id(value)))
