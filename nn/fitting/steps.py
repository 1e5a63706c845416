"""One training step: forward, backward and update, either eager or compiled."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

import autograd
from autograd import Tensor, Value, gradients
from nn.evaluation import in_mode
from nn.inputs import refuse_masked
from nn.module import Module, find
from nn.optim import SGD, Adam, AdamW, Optimizer

Loss: TypeAlias = Callable[[Value, Value], Value]


def eager_step(model: Module, loss: Loss, optimizer: Optimizer) -> Callable[[Any, Any], float]:
    """`step(x, y)` trains on one batch and returns its loss."""
    _check_optimizer(model, optimizer)

    def step(x: Any, y: Any) -> float:
        optimizer.zero_grad()
        value = loss(model(x), y)
        value.backward()
        optimizer.step()
        return float(value.item())

    return step


class CompiledStep:
    """`step(x, y)` trains on one batch and returns its loss. `.source` is the code that runs."""

    def __init__(self, model: Module, loss: Loss, optimizer: Optimizer, backend: str) -> None:
        self._model, self._optimizer = model, optimizer
        # Someone else's optimiser may keep its state in Python, so it is run as it is.
        self._records_update = type(optimizer) in (SGD, Adam, AdamW)

        def step(x: Value, y: Value, lr: Value) -> Value:
            value = loss(model(x), y)
            optimizer.step_on_tensors(gradients(value, optimizer.params), lr)
            return value.detach()

        def backward(x: Value, y: Value) -> Any:
            value = loss(model(x), y)
            return value.detach(), gradients(value, all_parameters(model, optimizer))

        self._compiled = autograd.compile(step if self._records_update else backward, backend)

    @property
    def source(self) -> str:
        """The generated code of the latest step."""
        return self._compiled.source

    def __call__(self, x: Any, y: Any) -> float:
        if type(x) is not np.ndarray or type(y) is not np.ndarray:
            x, y = _as_batch(x), _as_batch(y)
        if self._records_update:
            self._optimizer.begin_step()
            value = self._compiled(x, y, self._optimizer.lr)
            return float(value.item() if value.ndim else value)
        value, grads = self._compiled(x, y)
        for p, grad in zip(all_parameters(self._model, self._optimizer), grads, strict=True):
            p.grad = grad
        self._optimizer.step()
        return float(value.item())


def all_parameters(model: Module, optimizer: Any) -> list[Tensor]:
    """Those of the model, and any others that the optimiser trains."""
    return list(dict.fromkeys([*model.parameters(), *params_of(optimizer)]))


def params_of(optimizer: Any) -> list[Tensor]:
    """An optimiser that is not one of ours may not list its parameters."""
    return list(getattr(optimizer, "params", ()))


def _as_batch(data: Any) -> Any:
    refuse_masked(data, "the batch")
    return data if isinstance(data, Tensor | tuple | dict) or data is None else np.asarray(data)


def compile_step(
    model: Module, loss: Loss, optimizer: Optimizer, backend: str = "numpy"
) -> CompiledStep:
    """Record the forward pass, the backward pass and the update, as NumPy or as "native" C.

    Args:
        model: any Module.
        loss: `loss(model(x), y)` gives one number.
        optimizer: for this model. The update of SGD, Adam and AdamW is compiled too.
        backend: "numpy" or "native".

    >>> model = nn.MLP([2, 2], rng=0)
    >>> step = compile_step(model, nn.cross_entropy, SGD(model.parameters(), 0.5))
    >>> step(np.eye(2), [0, 1]) > step(np.eye(2), [0, 1])
    True
    """
    _check_optimizer(model, optimizer)
    return CompiledStep(model, loss, optimizer, backend)


def _check_optimizer(model: Module, optimizer: Optimizer) -> None:
    """Refuse an optimiser that could never train this model."""
    if isinstance(optimizer, type | str):
        raise TypeError(f"optimizer must be like nn.Adam(model.parameters()), not {optimizer!r}")
    own = model.parameters() if isinstance(model, Module) else []
    if own and set(own).isdisjoint(params_of(optimizer) or own):
        raise ValueError("the optimiser has none of this model's parameters: make a new one for it")


@contextmanager
def training(model: Module, optimizer: Optimizer) -> Iterator[None]:
    """Training mode, apart from the parts that the user has frozen and put in eval mode."""
    trained = {p for p in params_of(optimizer) or model.parameters() if p.requires_grad}
    frozen: list[Module] = []
    for module in model.modules():
        tensors = set() if module.training else set(find(module, Tensor).values())
        if tensors and not tensors & trained and (model.training or module.parameters()):
            frozen += [part for part in module.modules() if not part.training]
    with in_mode(model, training=True):
        for module in frozen:
            module.training = False
        yield
