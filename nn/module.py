"""Modules: objects that hold parameters, however deeply, and compute with them."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from autograd import Array, Tensor, setting


class Parameter(Tensor):
    """A Tensor that is trained and saved with its Module."""

    def __init__(
        self,
        data: Any,
        requires_grad: bool = True,
        dtype: DTypeLike | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(data, requires_grad, dtype, name)


class Module:
    """Subclass it, keep Parameters and Modules as attributes, and write `forward`."""

    _training = True

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a forward method")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Parameter) and value.name is None:
            value.name = name
        super().__setattr__(name, value)

    def _members(self) -> Mapping[str, Any]:
        return vars(self)

    def modules(self) -> list["Module"]:
        """This module and every one inside it."""
        return list({id(m): m for _, m in _walk("", self, ()) if isinstance(m, Module)}.values())

    def _state(self) -> dict[str, Tensor]:
        return {name: p for name, p in _walk("", self, ()) if isinstance(p, Tensor)}

    def named_parameters(self) -> list[tuple[str, Tensor]]:
        """Each parameter once, under the first name that leads to it."""
        names: dict[Tensor, str] = {}
        for name, parameter in self._state().items():
            names.setdefault(parameter, name)
        return [(name, parameter) for parameter, name in names.items()]

    def parameters(self) -> list[Tensor]:
        return [parameter for _, parameter in self.named_parameters()]

    def zero_grad(self) -> None:
        for parameter in self.parameters():
            parameter.grad = None

    @property
    def training(self) -> bool:
        return bool(setting(self, "_training"))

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
        """Copies of the parameters, under the keys that PyTorch would give them."""
        return {name: parameter.data.copy() for name, parameter in self._state().items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Set every parameter or, if anything does not fit, none."""
        own = self._state()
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


def _walk(name: str, value: Any, above: tuple[int, ...]) -> Iterator[tuple[str, Any]]:
    """Every Module and parameter in value, with its dotted name."""
    if isinstance(value, Tensor):
        if isinstance(value, Parameter) or (value.requires_grad and value.op is None):
            yield name, value
        return
    if id(value) in above:  # a module may refer back to its parent
        return
    if isinstance(value, Module):
        yield name, value
        members = value._members()
    elif isinstance(value, list | tuple):
        members = {str(i): item for i, item in enumerate(value)}
    else:
        members = value if isinstance(value, dict) else {}
    for key, member in members.items():
        yield from _walk(f"{name}.{key}" if name else str(key), member, (*above, id(value)))
