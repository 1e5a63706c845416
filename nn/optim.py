"""Optimisers, with PyTorch's update rules. Like a backward rule, each runs on arrays or Tensors."""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from numbers import Real
from operator import is_not
from typing import Any, TypeAlias

import numpy as np

from autograd import Array, Tensor, Value, no_grad
from autograd.support.writes import updating

Params: TypeAlias = Iterable[Tensor] | Iterable[Mapping[str, Any]]


class Optimizer:
    """Changes parameters by their gradients. A subclass writes `change`, and maybe `new_state`.

    Args:
        params: `model.parameters()`, or groups of them with settings of their own, as in
            `[{"params": body, "lr": 0.01}, {"params": head, "weight_decay": 0}]`.
        lr: the learning rate. When it is assigned later, each group's changes in proportion.
    """

    _settings: tuple[str, ...] = ()  # what `change` reads; a group may have its own
    _groups: dict[Tensor, dict[str, Any]] = {}  # the settings that each parameter's group gave
    _idle_steps, _has_warned = 0, False

    def __init__(self, params: Params, lr: float) -> None:
        if isinstance(params, Tensor) or callable(params):
            raise TypeError("an optimiser takes a list of parameters, such as model.parameters()")
        self.lr, self._groups, self._steps = lr, {}, 0
        self.state: dict[Tensor, list[Tensor]] = {}
        given = [p for x in params for p in (self._add_group(x) if isinstance(x, Mapping) else [x])]
        if not given:
            raise ValueError("the optimiser was given no parameters: pass model.parameters()")
        if not all(isinstance(p, Tensor) and p.op is None for p in given):
            raise TypeError("an optimiser takes model.parameters(), not arrays or computed Tensors")
        self.params = list(dict.fromkeys(given))

    def step(self) -> None:
        """Update every parameter that has a gradient."""
        self.begin_step()
        params = [*{id(p): p for p in self.params if p._node.grad is not None}.values()]
        self._warn_of_mistakes(params)
        uses_state = self._uses_state()
        for p, data in zip(params, updating(params)):
            state = updating(self.state[p]) if uses_state else ()
            change = partial(self._change_in_group, p) if self._groups else self.change
            data -= change(data, p._node.grad, self._lr, *state)

    def zero_grad(self) -> None:
        """Forget the gradients. Without this, `backward` adds the next ones to them."""
        for p in self.params:
            p._node.grad = p._node.used_grad = None  # a quicker `p.grad = None`

    def change(self, p: Value, grad: Value, lr: Value, *state: Value) -> Value:
        """What to subtract from p. It updates the state in place."""
        raise NotImplementedError(f"{type(self).__name__} needs a change method")

    def new_state(self, p: Tensor) -> list[Tensor]:
        """What to remember about a parameter between steps."""
        return []

    @property
    def lr(self) -> float:
        """The learning rate. You can assign it."""
        return self._lr

    @lr.setter
    def lr(self, value: float) -> None:
        self._lr: float = _checked("lr", value)

    def state_dict(self) -> dict[str, Array]:
        """Copies of the state, the groups' settings, and every attribute that is numbers."""
        values = self._numbers() | {key: s.data for key, s in self.memories().items()}
        return {key: np.array(value) for key, value in values.items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Set all that `state_dict` saved or, if anything does not fit, nothing."""
        numbers, memories = self._numbers(), self.memories()
        shapes = {key: np.shape(value) for key, value in (numbers | memories).items()}
        arrays = {key: np.asarray(state[key]) for key in state}
        given = {key: a.shape for key, a in arrays.items() if a.dtype.kind in "fiub"}
        if different := sorted({key for key, _ in shapes.items() ^ given.items()}):
            raise ValueError(f"{different[:6]} are for another optimiser or other parameters")
        for key in numbers:
            value = tuple(arrays[key].tolist()) if arrays[key].ndim else arrays[key].item()
            position, _, name = key.rpartition(".")
            if position:
                self._groups[self.params[int(position)]][name] = value
            else:
                setattr(self, name, value)
        for key, memory in memories.items():
            memory.data = arrays[key].astype(memory.dtype)

    def __repr__(self) -> str:
        settings = [f"{name}={getattr(self, name)}" for name in ("lr", *self._settings)]
        if self._groups:
            settings.append(f"groups=[{', '.join(dict.fromkeys(map(str, self._groups.values())))}]")
        return f"{type(self).__name__}({', '.join(settings)})"

    def memories(self) -> dict[str, Tensor]:
        """The Tensors of `state` themselves, under their keys in the state_dict."""
        self._make_missing_state()
        states = (self.state[p] for p in self.params)
        return {f"{i}.{j}": s for i, state in enumerate(states) for j, s in enumerate(state)}

    def begin_step(self) -> None:
        """Make any state that is missing, and now and then flush what has decayed to nothing.

        The momentum of an idle weight shrinks into subnormal numbers, which are very slow.
        """
        self._steps += 1
        if not self._uses_state():
            return
        self._make_missing_state()
        if self._steps % STEPS_BETWEEN_FLUSHES == 0:
            for memory in updating(s for state in self.state.values() for s in state):
                if memory.itemsize > 2 and memory.dtype.kind == "f":
                    limits = np.finfo(memory.dtype)
                    memory *= np.abs(memory) >= limits.tiny / limits.eps

    def step_on_tensors(self, grads: Sequence[Value], lr: Value) -> None:
        """The same update as operations on Tensors, for the compiler to record."""
        for p, grad in dict(zip(self.params, grads)).items():  # each once
            if grad is not None:
                change = partial(self._change_in_group, p) if self._groups else self.change
                with no_grad():
                    p -= change(p, grad, lr, *(self.state[p] if self._uses_state() else ()))

    def _uses_state(self) -> bool:
        return type(self) is not SGD or bool(self.momentum or self._groups)

    def _change_in_group(self, p: Tensor, data: Value, grad: Value, lr: Value, *state: Any) -> Any:
        """`change`, on a copy of this optimiser that has the settings of p's group."""
        twin, group = object.__new__(type(self)), self._groups.get(p, {})
        vars(twin).update(vars(self) | group)
        return twin.change(data, grad, lr * group.get("lr_factor", 1.0), *state)

    def _add_group(self, group: Mapping[str, Any]) -> list[Tensor]:
        keys = ["params", "lr", *self._settings]
        if "params" not in group or not group.keys() <= set(keys):
            raise ValueError(f'a group has "params" and any of {keys[1:]}, not {list(group)}')
        settings = {key: _checked(key, group[key]) for key in keys[1:] if key in group}
        if "lr" in settings:
            if not self.lr:
                raise ValueError("a group's lr follows the optimiser's, so that must be above 0")
            settings["lr_factor"] = settings.pop("lr") / self.lr
        params = [group["params"]] if isinstance(group["params"], Tensor) else list(group["params"])
        if not self._groups.keys().isdisjoint(params):
            raise ValueError("a parameter is in two groups: take it out of one")
        self._groups |= {p: dict(settings) for p in params}
        return params

    def _warn_of_mistakes(self, params: list[Tensor]) -> None:
        """params are those that have a gradient. One step without any may be on purpose."""
        self._idle_steps = 0 if params else self._idle_steps + 1
        is_idle = self._idle_steps in (self._steps, 100)
        mistake = NO_GRADIENT if is_idle and any(p.requires_grad for p in self.params) else None
        for p in params:
            node = p._node
            used, node.used_grad = node.used_grad, node.grad
            if used is not None and used is not node.grad and used.any():
                mistake = NO_ZERO_GRAD
        if mistake and not self._has_warned:
            self._has_warned = True
            warnings.warn(mistake, stacklevel=3)

    def _numbers(self) -> dict[str, Any]:
        values = {**vars(type(self)), **vars(self), "lr": self.lr}
        for i, p in enumerate(self.params):
            values |= {f"{i}.{name}": x for name, x in self._groups.get(p, {}).items()}
        names = [name for name in values if not name.startswith("__") and name not in NOT_SAVED]
        return {name: values[name] for name in names if _is_numbers(values[name])}

    def _make_missing_state(self) -> None:
        if len(self.state) != len(self.params) or any(map(is_not, self.state, self.params)):
            self.params[:] = dict.fromkeys(self.params)
            self.state = {p: self.state.get(p) or self.new_state(p) for p in self.params}


class SGD(Optimizer):
    """Gradient descent, with momentum and weight decay if asked for.

    Args:
        params: `model.parameters()`, or groups as for `Optimizer`.
        lr: the learning rate.
        momentum: the share of the last step that carries on.
        nesterov: whether to look one step ahead, as Nesterov's momentum does.
        weight_decay: this times the parameter is added to its gradient.

    >>> w = nn.Parameter(3.0)
    >>> optimizer = SGD([w], lr=0.25)
    >>> optimizer.zero_grad()
    >>> (w * w).backward()
    >>> optimizer.step()
    >>> w.item()
    1.5
    """

    _settings = ("momentum", "nesterov", "weight_decay")

    def __init__(
        self,
        params: Params,
        lr: float,
        momentum: float = 0.0,
        nesterov: bool = False,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(params, lr)
        if nesterov and not (nesterov == 1 and momentum):  # PyTorch has dampening in this position
            raise ValueError("nesterov can be True, with a momentum above 0. SGD has no dampening.")
        self.momentum = _checked("momentum", momentum)
        self.nesterov = bool(nesterov)
        self.weight_decay = _checked("weight_decay", weight_decay)

    def new_state(self, p: Tensor) -> list[Tensor]:
        return [Tensor(np.zeros(p.shape, p.dtype), name="velocity")]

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
    """Steps along the average gradient, divided by the root of the average squared gradient.

    Args:
        params: `model.parameters()`, or groups as for `Optimizer`.
        lr: the learning rate.
        betas: the share of each of the two averages that is kept at each step.
        eps: added to the root, so that it is never 0.
        weight_decay: this times the parameter is added to its gradient.

    >>> w = nn.Parameter(3.0)
    >>> (w * w).backward()
    >>> Adam([w], lr=0.5).step()  # the first step has length lr
    >>> round(w.item(), 3)
    2.5
    """

    _settings = ("betas", "eps", "weight_decay")

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(params, lr)
        self.betas = _checked("betas", betas)
        self.eps = _checked("eps", eps)
        self.weight_decay = _checked("weight_decay", weight_decay)

    def new_state(self, p: Tensor) -> list[Tensor]:
        means = [Tensor(np.zeros(p.shape, p.dtype), name=name) for name in ("mean", "mean_square")]
        return [*means, Tensor(0.0, name="count")]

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
    """Adam whose weight decay shrinks the weights directly, and stays out of the averages.

    The arguments are those of `Adam`, but weight_decay is 0.01 by default.

    >>> AdamW([nn.Parameter(1.0)], lr=0.1)
    AdamW(lr=0.1, betas=(0.9, 0.999), eps=1e-08, weight_decay=0.01)
    """

    def __init__(
        self,
        params: Params,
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
    error_if_nonfinite: bool = True,
) -> float:
    """Scale all gradients by one factor, so that their norm is at most max_norm.

    It returns the norm that they had before. If that is NaN or infinite, nothing is changed.

    Args:
        parameters: `model.parameters()`, after `backward`.
        max_norm: the largest norm that is left as it is.
        norm_type: p in the p-norm. It may be math.inf.
        error_if_nonfinite: whether a norm that is not finite raises DivergenceError.

    >>> w = nn.Parameter([3.0, 4.0])
    >>> w.grad = w.data.copy()
    >>> clip_grad_norm([w], 1.0), w.grad.round(3)
    (5.0, array([0.6, 0.8]))
    """
    if not (max_norm >= 0 and float(norm_type) > 0):
        raise ValueError(f"max_norm and norm_type must be positive, not {max_norm} and {norm_type}")
    given = [parameters] if isinstance(parameters, Tensor) else parameters
    params = [p for p in dict.fromkeys(given) if p.grad is not None and p.size]
    norms = [np.linalg.norm(p.grad.ravel().astype(float), float(norm_type)) for p in params]
    total = float(np.linalg.norm([0.0, *map(float, norms)], float(norm_type)))
    if error_if_nonfinite and not math.isfinite(total):
        raise DivergenceError(f"the gradients have norm {total}: lower the learning rate")
    if max_norm < total + 1e-6 < math.inf:
        for p in params:  # through the node, so that `step` can still notice a missing zero_grad
            p.node.grad = np.asarray(p.grad * (max_norm / (total + 1e-6)), p.dtype)
    return total


class DivergenceError(FloatingPointError, RuntimeError):
    """The loss or its gradient blew up. `fit` puts the model and the optimiser back first."""


STEPS_BETWEEN_FLUSHES = 32
NOT_SAVED = ("_lr", "_idle_steps", "_has_warned", "_state_version")  # some pickles have the last
NO_GRADIENT = (
    "step() found no gradient. Call zero_grad(), then loss.backward(), then step(). If you do, the "
    "optimiser has the parameters of another model: make a new one from model.parameters()."
)
NO_ZERO_GRAD = "old gradients pile up from step to step. Call optimizer.zero_grad() after step()."


def _checked(name: str, value: Any) -> Any:
    """A setting, in the form in which an optimiser keeps it."""
    if name == "betas":
        if len(value) != 2 or not all(0 <= beta < 1 for beta in value):
            raise ValueError(f"betas must be two numbers from 0 to just under 1, not {value}")
        return float(value[0]), float(value[1])
    if not 0 <= value < math.inf:
        raise ValueError(f"{name} must be a finite number from 0 up, not {value}")
    return float(value)


def _is_numbers(value: Any) -> bool:
    parts = value if isinstance(value, tuple) and value else [value]
    return all(isinstance(part, Real | np.bool_) for part in parts)
