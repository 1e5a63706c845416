"""`custom_vjp`: a gradient for a whole function, written on plain arrays."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from autograd.graph import Handle, Operation, Value, clock, switched
from autograd.support.arrays import real_array
from autograd.support.hooks import Hook
from autograd.support.outputs import SeveralOutputs
from autograd.support.trees import leaves, leaves_like, map_leaves, rebuild
from autograd.transforms.bodies import Gradient, arriving, leaving
from autograd.transforms.call import numbers_of
from autograd.transforms.transformed import Function, Transformed


class CustomVjp(SeveralOutputs):
    """The operation of one call."""


class WrongGradient(ValueError):
    """What the user's backward returned does not fit the inputs."""


def custom_vjp(forward: Function, backward: Function) -> Function:
    """A function that returns `out` of `out, cache = forward(*inputs)`, and has your gradient.

    `backward(g, cache)` returns a gradient for each input, or None where no gradient flows. Both
    functions get plain arrays. Inputs and out may be nested. Keyword arguments get no gradient.
    """
    if not callable(forward) or not callable(backward):
        raise TypeError("custom_vjp takes two functions: forward(*inputs) and backward(g, cache)")
    return Transformed(_custom_vjp, forward, backward)


def _custom_vjp(forward: Function, args: Any, kwargs: Any, backward: Function) -> Any:
    name = getattr(forward, "__name__", "forward").replace("<lambda>", "forward")
    if any(isinstance(x, Handle) for x in leaves(kwargs)):
        raise TypeError(f"{name} got a Tensor as a keyword argument: pass it by position")
    values = leaves(args)
    places = [i for i, x in enumerate(values) if isinstance(x, Handle | np.ndarray)]
    fixed = rebuild(args, (0 if i in places else x for i, x in enumerate(values)))
    pair = Pair(name, partial(forward, **kwargs), backward, fixed, places)

    # Only a call of forward tells us how many outputs there are. The operation uses its result.
    inputs = [values[i] for i in places]
    results = pair.first = pair.forward(*map(numbers_of, inputs))
    op = CustomVjp(name, pair.forward, (pair.rule,), "nested", joint=True, outputs=len(results))
    *outputs, _ = op(*inputs)
    return rebuild(pair.nesting, (x if isinstance(x, Handle) else x[()] for x in outputs))


@dataclass
class Pair:
    """The user's two functions, for one call. The cache travels as one more output, in a box."""

    name: str
    users_forward: Function
    users_backward: Function
    arguments: Any  # with 0 at the places of the operation's inputs
    places: list[int]
    nesting: Any = None  # of out
    first: Any = None

    def forward(self, *inputs: Any) -> Any:
        if self.first is not None:
            result, self.first = self.first, None
            return result
        given = dict(zip(self.places, map(_own, inputs)))
        args = rebuild(
            self.arguments, (given.get(*item) for item in enumerate(leaves(self.arguments)))
        )
        result = _on_plain_arrays(self.users_forward, *args)
        if not isinstance(result, tuple) or len(result) != 2:
            raise TypeError(f"under custom_vjp, {self.name} must return a pair (out, cache)")
        self.nesting, box = map_leaves(lambda _: 0, result[0]), np.empty((), object)
        box[()] = result[1]
        if any(getattr(x, "requires_grad", False) for x in leaves(result[0])):
            raise TypeError(
                f"{self.name} uses a Tensor that is not one of its inputs, so that Tensor would "
                "get no gradient: pass it as an input"
            )
        return *(real_array(x, f"what {self.name} returns") for x in leaves(result[0])), box

    def rule(self, wanted: list[bool], g: Any, out: Any, *inputs: Value) -> Any:
        *outputs, box = out
        used = arriving(g)
        given = [used.get(i) or (np.zeros(y.shape, y.dtype), False) for i, y in enumerate(outputs)]
        found = self.gradients(box, *inputs, *(seed for seed, _ in given))
        if all(mask is None for _, mask in used.values()):
            return found
        chosen = [np.ones(y.shape, y.dtype) * (m is None or m) for y, (_, m) in zip(outputs, given)]
        op = SeveralOutputs(f"{self.name}_masks", self.masks, (None,), outputs=len(inputs))
        masks = op(box, *inputs, *chosen)
        cleaned = [Gradient(np.where(m | (x == x), x, 0), m) for x, m in zip(found, masks)]
        return leaving(g, dict(enumerate(cleaned)), inputs)

    def gradients(self, *values: Value) -> Any:
        """`backward` as an operation. It is given the inputs, so a second derivative is noticed."""
        name, rules, count = f"{self.name}_backward", (self.rule_of_backward,), len(self.places)
        return SeveralOutputs(name, self.backward, rules, joint=True, outputs=count)(*values)

    def masks(self, box: Any, *values: Any) -> Any:
        """The entries of each input that reach the outputs' chosen entries, which are ones.

        We cannot see inside backward, so we try it: a NaN in g spreads to all that depends on it.
        """
        inputs, chosen = values[: len(self.places)], values[len(self.places) :]
        if all(map(np.all, chosen)) or not any(map(np.any, chosen)):
            return tuple(np.full(x.shape, any(map(np.any, chosen))) for x in inputs)
        rng = np.random.default_rng(0)
        with suppress(Exception):  # backward may refuse a NaN. Then every entry counts
            numbers = [c * rng.uniform(1, 2, c.shape).astype(c.dtype) for c in chosen]
            sure = [abs(x) > 0 for x in self.backward(box, *inputs, *numbers)]
            if not all(map(np.all, sure)):
                marked = self.backward(box, *inputs, *(np.where(c, np.nan, c + 1) for c in chosen))
                return tuple(is_sure | np.isnan(x) for is_sure, x in zip(sure, marked))
        return tuple(np.ones(x.shape, bool) for x in inputs)

    def backward(self, box: Any, *values: Any) -> Any:
        inputs, seeds = values[: len(self.places)], values[len(self.places) :]
        g = rebuild(self.nesting, map(_own, seeds))
        found = _on_plain_arrays(self.users_backward, g, box[()])
        if len(self.arguments) == 1 and not (isinstance(found, tuple | list) and len(found) == 1):
            found = (found,)
        what = f"the result of {self.name}'s backward, with a gradient or None for each input,"
        try:
            found = _leaves_or_none(self.arguments, found, what)
            return tuple(self._fitted(found[i], x) for i, x in zip(self.places, inputs))
        except ValueError as error:  # to a plain one, the engine adds this operation's own inputs
            raise WrongGradient(*error.args) from None

    def _fitted(self, g: Any, x: Any) -> Any:
        dtype = x.dtype if x.dtype.kind == "f" else float
        if g is None:
            return np.zeros(x.shape, dtype)
        g = real_array(g, f"a gradient from {self.name}'s backward")
        if g.shape != x.shape:
            raise ValueError(
                f"{self.name}'s backward returned shape {g.shape} for an input of shape {x.shape}: "
                "return the input's shape, with a sum over any axes that were broadcast"
            )
        return g.astype(dtype, copy=False)

    def rule_of_backward(self, wanted: list[bool], h: Any, out: Any, *values: Value) -> Any:
        """backward is linear in g, so calling it with each unit vector gives forward mode."""
        known, seeds = values[: len(self.places) + 1], values[len(self.places) + 1 :]
        if any(wanted[: len(known)]):
            raise TypeError(
                f"{self.name} has a custom_vjp on plain arrays, so it has no second derivative. "
                "Write it with primitive, whose rules also run on Tensors."
            )

        def along(k: int, i: int) -> Value:
            units = [np.zeros(seed.shape, seed.dtype) for seed in seeds]
            units[k].flat[i] = 1
            found = self.gradients(*known, *units)
            return sum(np.sum(a * b) for a, b in zip(found, h) if b is not None)

        return [None] * len(known) + [
            np.stack([along(k, i) for i in range(seed.size)]).reshape(seed.shape)
            if seed.size
            else None
            for k, seed in enumerate(seeds)
        ]


def _own(x: Any) -> Any:
    return np.array(x)[()]


def _leaves_or_none(tree: Any, found: Any, what: str) -> list[Any]:
    """Like `leaves_like`, but None may stand for a whole input."""
    parts = leaves_like([0] * len(tree), found, what)
    return [
        leaf
        for arg, part in zip(tree, parts)
        for leaf in ([None] * len(leaves(arg)) if part is None else leaves_like(arg, part, what))
    ]


class _Unobserved(Hook):
    """Hides what the user's functions do from a tracer, unless they use a Tensor from outside."""

    is_tracing = False

    def __init__(self) -> None:
        self.start = next(clock)

    def operation(self, op: Operation, inputs: tuple[Value, ...], options: dict[str, Any]) -> Value:
        for x in inputs:
            if isinstance(x, Handle):
                self.read(x)
        return op.apply(inputs, options, hooks=False)

    def sweep(self, order: Any, seeds: Any, targets: Any, *how: Any) -> Any:
        return Hook().sweep(order, seeds, targets, *how)

    def read(self, tensor: Handle) -> None:
        if tensor.node.time < self.start:
            super().read(tensor)


def _on_plain_arrays(function: Function, *args: Any) -> Any:
    """Inside the function, `grad` and its relatives give plain results again."""
    with switched(nesting=0), _Unobserved().installed():
        return function(*args)
