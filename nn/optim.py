"""Optimisers, with PyTorch's update rules. Like a backward rule, each runs on arrays or Tensors."""

import math
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from autograd import Tensor, Value, no_grad, setting

STEPS_BETWEEN_FLUSHES = 32

_data = attrgetter("data")


class Optimizer:
    """Holds the parameters and what is remembered about each. Subclasses write `change`."""

    _settings: tuple[str, ...] = ()  # what `change` reads; compiled steps follow changes to them

    def __init__(self, params: Iterable[Tensor], lr: float) -> None:
        if isinstance(params, Tensor) or callable(params):
            raise TypeError("an optimiser takes a list of parameters, such as model.parameters()")
        given = list(params)
        if not given:
            raise ValueError("the optimiser was given no parameters: pass model.parameters()")
        for p in given:
            if not isinstance(p, Tensor) or p.op is not None:
                found = "a computed Tensor" if isinstance(p, Tensor) else f"a {type(p).__name__}"
                raise TypeError(
                    f"an optimiser updates leaf Tensors, such as model.parameters(), not {found}"
                )
        self.params = list(dict.fromkeys(given))
        self.lr = lr
        self.state: dict[Tensor, list[Tensor]] = {}
        self._steps = self._state_version = 0

    @property
    def lr(self) -> float:
        return self._lr

    @lr.setter
    def lr(self, value: float) -> None:
        self._lr = _at_least_zero("lr", value)

    def new_state(self, p: Tensor) -> list[Tensor]:
        """What to remember about a parameter between steps."""
        return []

    def change(self, p: Value, grad: Value, lr: Value, *state: Value) -> Value:
        """What to subtract from p. It updates the state in place."""
        raise NotImplementedError(f"{type(self).__name__} needs a change method")

    def zero_grad(self) -> None:
        for p in self.params:
            p.grad = None

    def step(self) -> None:
        """Update every parameter that has a gradient."""
        self.begin_step()
        for p in self.params:
            if (grad := p.grad) is not None:
                data = p.data
                data -= self.change(data, grad, self._lr, *map(_data, self.state[p]))
                p.data = data  # tells any graph that still holds the old values

    def step_on_tensors(self, grads: Sequence[Value], lr: Value) -> None:
        """The same update as operations on Tensors, for the compiler to record."""
        for name in (*self._settings, "_state_version"):
            setting(self, name)
        with no_grad():
            for p, grad in zip(self.params, grads):
                if grad is not None:
                    p -= self.change(p, grad, lr, *self.state[p])

    def snapshot(self) -> dict[Tensor, list[Tensor]]:
        """A copy of the state, for `restore`."""
        return {p: [s.detach() for s in state] for p, state in self.state.items()}

    def restore(self, snapshot: dict[Tensor, list[Tensor]]) -> None:
        """Put the values back into the same Tensors, which compiled steps have hold of."""
        for p, state in self.state.items():
            for memory, value in zip(state, snapshot.get(p) or self.new_state(p)):
                memory.data = value

    def begin_step(self) -> None:
        """Make any state that is missing, and now and then flush what has decayed to nothing.

        The momentum of an idle weight shrinks into subnormal numbers, which are very slow.
        """
        if len(self.state) != len(self.params):
            self.params[:] = dict.fromkeys(self.params)
            self.state = {p: self.state.get(p) or self.new_state(p) for p in self.params}
            self._state_version += 1
        self._steps += 1
        if self._steps % STEPS_BETWEEN_FLUSHES == 0:
            for memory in (s.data for state in self.state.values() for s in state):
                if memory.itemsize > 2 and getattr(self, "momentum", True):
                    limits = np.finfo(memory.dtype)
                    memory *= np.abs(memory) >= limits.tiny / limits.eps


def _at_least_zero(name: str, value: Any) -> float:
    if not 0 <= value < math.inf:
        raise ValueError(f"{name} must be a finite number from 0 up, not {value}")
    return float(value)


def _zeros_like(p: Tensor, name: str) -> Tensor:
    return Tensor(np.zeros(p.shape, p.dtype), name=name)


class SGD(Optimizer):
    """Gradient descent, with momentum and weight decay if asked for."""

    _settings = ("momentum", "nesterov", "weight_decay")

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float,
        momentum: float = 0.0,
        nesterov: bool = False,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(params, lr)
        if nesterov and not momentum:
            raise ValueError("nesterov needs a momentum above 0, such as momentum=0.9")
        self.momentum = _at_least_zero("momentum", momentum)
        self.nesterov = nesterov
        self.weight_decay = _at_least_zero("weight_decay", weight_decay)

    def new_state(self, p: Tensor) -> list[Tensor]:
        return [_zeros_like(p, "velocity")]

    def change(self, p: Value, grad: Value, lr: Value, *state: Value) -> Value:
        (velocity,) = state
        if self.weight_decay:
            grad = grad + self.weight_decay * p
        if self.momentum:
            velocity *= self.momentum
            velocity += grad
            grad = grad + self.momentum * velocity if self.nesterov else velocity
        return lr * grad


class Adam(Optimizer):
    """Steps along the average gradient, divided by the root of the average squared gradient."""

    _settings = ("betas", "eps", "weight_decay")

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(params, lr)
        if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"betas must be two numbers from 0 to just under 1, not {betas}")
        self.betas = float(betas[0]), float(betas[1])
        self.eps = _at_least_zero("eps", eps)
        self.weight_decay = _at_least_zero("weight_decay", weight_decay)

    def new_state(self, p: Tensor) -> list[Tensor]:
        return [_zeros_like(p, "mean"), _zeros_like(p, "mean_square"), Tensor(0.0, name="count")]

    def change(self, p: Value, grad: Value, lr: Value, *state: Value) -> Value:
        mean, mean_square, count = state
        beta1, beta2 = self.betas
        if self.weight_decay:
            grad = grad + self.weight_decay * p
        count += 1
        mean *= beta1
        mean += (1 - beta1) * grad
        mean_square *= beta2
        mean_square += (1 - beta2) * grad * grad
        # Both averages start at 0, so the early ones are scaled up.
        step_size = (lr / (1 - beta1**count)).astype(p.dtype)
        correction = np.sqrt(1 - beta2**count).astype(p.dtype)
        return mean / (np.sqrt(mean_square) / correction + self.eps) * step_size
