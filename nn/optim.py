"""Optimisers, with PyTorch's update rules. Like a backward rule, each runs on arrays or Tensors."""

import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from operator import attrgetter
from typing import Any

import numpy as np

from autograd import Array, Tensor, Value, no_grad

STEPS_BETWEEN_FLUSHES = 32
BLOCK = 2**15  # so many entries of several arrays fit in the processor's cache together

_data = attrgetter("data")


class Optimizer:
    """Holds the parameters and what is remembered about each. Subclasses write `change`."""

    _settings: tuple[str, ...] = ()  # what `change` reads; a resumed run must have the same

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
        self._steps = 0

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
        is_sgd = type(self) is SGD  # another `change` may need a whole parameter at once
        for p in self.params:
            if (grad := p.grad) is None:
                continue
            data, state = p.data, map(_data, self.state[p])
            if is_sgd and data.size > 2 * BLOCK:
                for rows, their_grad, velocity in _in_blocks(data, grad, *state):
                    rows -= self.change(rows, their_grad, self._lr, velocity)
            else:
                data -= self.change(data, grad, self._lr, *state)
            p.data = data  # tells any graph that still holds the old values

    def step_on_tensors(self, grads: Sequence[Value], lr: Value) -> None:
        """The same update as operations on Tensors, for the compiler to record."""
        uses_state = getattr(self, "momentum", True)
        with no_grad():
            for p, grad in zip(self.params, grads):
                if grad is not None:
                    p -= self.change(p, grad, lr, *(self._state_of(p) if uses_state else ()))

    def _state_of(self, p: Tensor) -> list[Tensor]:
        """A method of its own, so that compiled code checks the state only if it is used."""
        return self.state[p]

    def snapshot(self) -> dict[Tensor, list[Tensor]]:
        """A copy of the state, for `restore`."""
        return {p: [s.detach() for s in state] for p, state in self.state.items()}

    def restore(self, snapshot: dict[Tensor, list[Tensor]]) -> None:
        """Put the values back into the same Tensors, which compiled steps have hold of."""
        self._make_missing_state()
        for p, state in self.state.items():
            for memory, value in zip(state, snapshot.get(p) or self.new_state(p)):
                memory.data = value

    def state_dict(self) -> dict[str, Array]:
        """Copies of the state, and of lr and every other attribute that is a number or a pair."""
        numbers = {name: np.array(value) for name, value in self._numbers().items()}
        return numbers | {key: memory.data.copy() for key, memory in self._memories().items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Set all that `state_dict` saved or, if anything does not fit, nothing."""
        numbers, memories = self._numbers(), self._memories()
        shapes = {key: np.shape(value) for key, value in (numbers | memories).items()}
        arrays = {key: np.asarray(state[key]) for key in state}
        given = {key: a.shape for key, a in arrays.items() if a.dtype.kind in "fiub"}
        if different := sorted({key for key, _ in shapes.items() ^ given.items()}):
            raise ValueError(
                f"this state is for another optimiser or other parameters: {different[:6]} do "
                f"not fit this {type(self).__name__}"
            )
        self.lr = arrays["lr"].item()
        for name in numbers:
            value = arrays[name].tolist()
            setattr(self, name, tuple(value) if isinstance(value, list) else value)
        for key, memory in memories.items():
            memory.data = arrays[key].astype(memory.dtype)

    def _numbers(self) -> dict[str, Any]:
        attributes = {**vars(type(self)), **vars(self), "lr": self.lr}
        left_out = ("_lr", "_state_version")  # pickles of version 0.1.0 have the second
        return {
            name: value
            for name, value in attributes.items()
            if _is_numbers(value) and not name.startswith("__") and name not in left_out
        }

    def _memories(self) -> dict[str, Tensor]:
        self._make_missing_state()
        states = (self.state[p] for p in self.params)
        return {f"{i}.{j}": s for i, state in enumerate(states) for j, s in enumerate(state)}

    def _make_missing_state(self) -> None:
        if len(self.state) != len(self.params) or self.state.keys() != set(self.params):
            self.params[:] = dict.fromkeys(self.params)
            self.state = {p: self.state.get(p) or self.new_state(p) for p in self.params}

    def begin_step(self) -> None:
        """Make any state that is missing, and now and then flush what has decayed to nothing.

        The momentum of an idle weight shrinks into subnormal numbers, which are very slow.
        """
        self._make_missing_state()
        self._steps += 1
        if self._steps % STEPS_BETWEEN_FLUSHES == 0 and getattr(self, "momentum", True):
            for memory in (s.data for state in self.state.values() for s in state):
                if memory.itemsize > 2:
                    limits = np.finfo(memory.dtype)
                    memory *= np.abs(memory) >= limits.tiny / limits.eps


def _in_blocks(*arrays: Array) -> list[list[Array]]:
    """Views of the same rows of each array, with about BLOCK entries in a view."""
    count = len(arrays[0])
    rows = math.ceil(count * BLOCK / arrays[0].size)
    return [[array[i : i + rows] for array in arrays] for i in range(0, count, rows)]


def _is_numbers(value: Any) -> bool:
    parts = value if isinstance(value, tuple) and value else [value]
    return all(isinstance(part, Real | np.bool_) for part in parts)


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
        if nesterov not in (True, False, None):
            raise ValueError(
                f"nesterov must be True or False, not {nesterov!r}. PyTorch has dampening in this "
                "position, and this SGD has none: name the arguments that follow momentum."
            )
        if nesterov and not momentum:
            raise ValueError("nesterov needs a momentum above 0, such as momentum=0.9")
        self.momentum = _at_least_zero("momentum", momentum)
        self.nesterov = bool(nesterov)
        self.weight_decay = _at_least_zero("weight_decay", weight_decay)

    def new_state(self, p: Tensor) -> list[Tensor]:
        return [_zeros_like(p, "velocity")]

    def change(self, p: Value, grad: Value, lr: Value, *state: Value) -> Value:
        if self.weight_decay:
            grad = grad + self.weight_decay * p
        if self.momentum:
            (velocity,) = state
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
        if self.weight_decay:
            grad = grad + self.weight_decay * p
        return self._adaptive_step(p, grad, lr, *state)

    def _adaptive_step(self, p: Value, grad: Value, lr: Value, *state: Value) -> Value:
        mean, mean_square, count = state
        beta1, beta2 = self.betas
        count += 1
        mean *= beta1
        mean += (1 - beta1) * grad
        mean_square *= beta2
        mean_square += (1 - beta2) * grad * grad
        # Both averages start at 0, so the early ones are scaled up.
        step_size = (lr / (1 - beta1**count)).astype(p.dtype)
        correction = np.sqrt(1 - beta2**count).astype(p.dtype)
        return mean / (np.sqrt(mean_square) / correction + self.eps) * step_size


class AdamW(Adam):
    """Adam whose weight decay shrinks the weights directly, and stays out of the averages."""

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay)

    def change(self, p: Value, grad: Value, lr: Value, *state: Value) -> Value:
        return lr * self.weight_decay * p + self._adaptive_step(p, grad, lr, *state)


def clip_grad_norm(
    parameters: Iterable[Tensor] | Tensor,
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> float:
    """Scale all gradients by one factor, so that their norm is at most max_norm.

    It returns the norm that they had before.
    """
    if not (max_norm >= 0 and float(norm_type) > 0):
        raise ValueError(f"max_norm and norm_type must be positive, not {max_norm} and {norm_type}")
    given = [parameters] if isinstance(parameters, Tensor) else parameters
    params = [p for p in dict.fromkeys(given) if p.grad is not None and p.size]
    norms = [np.linalg.norm(p.grad.ravel().astype(float), float(norm_type)) for p in params]
    total = float(np.linalg.norm([0.0, *map(float, norms)], float(norm_type)))
    if error_if_nonfinite and not math.isfinite(total):
        raise RuntimeError(f"the gradients have norm {total}, so they cannot be clipped")
    if (factor := max_norm / (total + 1e-6)) < 1:
        for p in params:
            p.grad = p.grad * factor
    return total
