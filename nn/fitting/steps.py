"""One training step: forward, backward and update, either eager or compiled."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

import autograd
from autograd import Tensor, Value
from nn.inputs import refuse_masked
from nn.module import Module
from nn.optim import SGD, Adam, AdamW, Optimizer

Loss: TypeAlias = Callable[[Value, Value], Value]


def eager_step(model: Module, loss: Loss, optimizer: Optimizer) -> Callable[[Any, Any], float]:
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
            optimizer.step_on_tensors(autograd.gradients(value, optimizer.params), lr)
            return value.detach()

        def loss_and_gradients(x: Value, y: Value) -> Any:
            value = loss(model(x), y)
            return value.detach(), autograd.gradients(value, _all_parameters(model, optimizer))

        recorded = step if self._records_update else loss_and_gradients
        self._compiled = autograd.compile(recorded, backend=backend)

    @property
    def source(self) -> str:
        return self._compiled.source

    def __call__(self, x: Any, y: Any) -> float:
        if type(x) is not np.ndarray:
            x = _as_batch(x)
        if type(y) is not np.ndarray:
            y = _as_batch(y)
        if self._records_update:
            self._optimizer.begin_step()
            value = self._compiled(x, y, self._optimizer.lr)
            return float(value.item() if value.ndim else value)
        value, grads = self._compiled(x, y)
        for p, grad in zip(_all_parameters(self._model, self._optimizer), grads, strict=True):
            p.grad = grad
        self._optimizer.step()
        return float(value.item())


def _all_parameters(model: Module, optimizer: Any) -> list[Tensor]:
    return list(dict.fromkeys([*model.parameters(), *getattr(optimizer, "params", ())]))


def _as_batch(data: Any) -> Any:
    refuse_masked(data, "the batch")
    return data if isinstance(data, Tensor | tuple | dict) or data is None else np.asarray(data)


def compile_step(
    model: Module, loss: Loss, optimizer: Optimizer, backend: str = "numpy"
) -> CompiledStep:
    """Record the forward pass, the backward pass and the update, as NumPy or as "native" C."""
    return CompiledStep(model, loss, optimizer, backend)
