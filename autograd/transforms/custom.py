"""`custom_vjp`: a gradient for a whole function, written on plain arrays."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import compress
from types import NoneType
from typing import Any

import numpy as np

from autograd.graph import Function, Handle, Value, mode, switched
from autograd.program.guards.pins import PLAIN_TYPES, Pin, Unrepeatable
from autograd.program.guards.reach import Reach
from autograd.program.tracer import Unobserved
from autograd.support.arrays import real_array
from autograd.support.outputs import SeveralOutputs
from autograd.support.trees import leaves, leaves_like, nesting_of, rebuild, take_out
from autograd.transforms.bodies import Gradient, arriving, leaving
from autograd.transforms.call import numbers_of
from autograd.transforms.transformed import Transformed

SPOILED = object()  # takes the place of a cache that backward has changed


class WrongGradient(ValueError):
    """What the user's backward returned does not fit the inputs."""


def custom_vjp(forward: Function, backward: Function) -> Function:
    """A function that returns `out` of `out, cache = forward(*inputs)`, and has your gradient.

    Both functions get plain arrays. Inputs and out may be nested. Keyword arguments get no
    gradient.

    Args:
        forward: it returns the result, and whatever backward will need.
        backward: `backward(g, cache)` returns a gradient for each input, or None where none flows.

    >>> cube = custom_vjp(lambda x: (x**3, x), lambda g, x: 3 * g * x**2)
    >>> grad(cube)(2.0)
    np.float64(12.0)
    """
    if not callable(forward) or not callable(backward):
        raise TypeError("custom_vjp takes two functions: forward(*inputs) and backward(g, cache)")
    return Transformed(_custom_vjp, forward, backward)


def _custom_vjp(forward: Function, args: Any, kwargs: Any, backward: Function) -> Any:
    name = getattr(forward, "__name__", "forward").replace("<lambda>", "forward")
    if any(isinstance(x, Handle) for x in leaves(kwargs)):
        raise TypeError(f"{name} got a Tensor as a keyword argument: pass it by position")
    inputs, refill = take_out(args, lambda x: isinstance(x, Handle | np.ndarray))
    pair = Pair(name, partial(forward, **kwargs), backward, refill, len(inputs))

    # Only a call of forward tells us how many outputs there are. The operation uses its result.
    pair.first = pair.forward(*map(numbers_of, inputs))
    count = len(pair.first)
    op = SeveralOutputs(name, pair.forward, (pair.rule,), "nested", joint=True, outputs=count)
    *outputs, _ = op(*inputs)
    return rebuild(pair.nesting, (x if isinstance(x, Handle) else x[()] for x in outputs))


@dataclass
class Pair:
    """The user's two functions, for one call. The cache travels as one more output, in a box."""

    name: str
    users_forward: Function
    users_backward: Function
    arguments: Function  # it makes the user's arguments from the operation's inputs
    count: int  # of those inputs
    nesting: Any = None  # of out
    first: Any = None

    def forward(self, *inputs: Any) -> Any:
        """The leaves of the user's result, and then the box with the cache."""
        if self.first is not None:
            result, self.first = self.first, None
            return result
        result = _on_plain_arrays(self.users_forward, *self.arguments(*map(_own, inputs)))
        if not isinstance(result, tuple) or len(result) != 2:
            raise TypeError(f"under custom_vjp, {self.name} must return a pair (out, cache)")
        self.nesting, box = nesting_of(result[0]), np.empty((), object)
        box[()] = result[1]
        if any(getattr(x, "requires_grad", False) for x in leaves(result[0])):
            raise TypeError(f"{self.name} uses a Tensor that is not one of its inputs: pass it in")
        return *(real_array(x, f"what {self.name} returns") for x in leaves(result[0])), box

    def rule(self, wanted: list[bool], g: Any, out: Any, *inputs: Value) -> Any:
        """The joint backward rule of `forward`."""
        *outputs, box = out
        used = arriving(g)
        given = [used.get(i) or (np.zeros(y.shape, y.dtype), False) for i, y in enumerate(outputs)]
        found = self.gradients(box, *inputs, *(seed for seed, _ in given))
        if any(mask is None for _, mask in used.values()):
            return found
        # We cannot see inside backward, so each input matters unless no output does.
        matters = np.any(np.stack([np.any(mask) for _, mask in used.values()]))
        kept = [Gradient(np.where(matters, x, 0), np.broadcast_to(matters, x.shape)) for x in found]
        return leaving(g, dict(enumerate(kept)), inputs)

    def gradients(self, *values: Value) -> Any:
        """`backward` as an operation. It is given the inputs, so a second derivative is noticed."""
        name, rules = f"{self.name}_backward", (self.rule_of_backward,)
        return SeveralOutputs(name, self.backward, rules, joint=True, outputs=self.count)(*values)

    def backward(self, box: Any, *values: Any) -> Any:
        """A gradient for each input. The values are the inputs, and then the upstream gradients."""
        inputs, seeds = values[: self.count], values[self.count :]
        g = rebuild(self.nesting, map(_own, seeds))
        found, arguments = self._call_backward(g, box), self.arguments(*inputs)
        if len(arguments) == 1 and not (isinstance(found, tuple | list) and len(found) == 1):
            found = (found,)
        what = f"the result of {self.name}'s backward, with a gradient or None for each input,"
        try:
            # None may stand for all of one input, but not for all inputs: that is a missing return.
            found = leaves_like(arguments, () if found is None else found, what, NoneType)
            are_inputs = [x is ... for x in leaves(self.arguments(*[...] * self.count))]
            return tuple(map(self._fitted, compress(found, are_inputs), inputs))
        except ValueError as error:  # to a plain one, the engine adds this operation's own inputs
            raise WrongGradient(*error.args) from None

    def _call_backward(self, g: Any, box: Any) -> Any:
        """It may write to the cache, and be called again. It gets copies of arrays and lists."""
        if (cache := box[()]) is SPOILED:
            cure = "Keep it unchanged, or make it a tuple or dict of arrays"
            raise RuntimeError(f"{self.name}'s backward changed its cache, and runs again. {cure}.")
        shared: list[Any] = []
        cache = _with_copies(cache, shared)
        pins = _pins_of_cache(self.users_backward, shared) if shared else []
        found = _on_plain_arrays(self.users_backward, g, cache)
        if not all(pin.holds() for pin in pins):
            box[()] = SPOILED
        return found

    def _fitted(self, g: Any, x: Any) -> Any:
        dtype = x.dtype if x.dtype.kind == "f" else float
        if g is None:
            return np.zeros(x.shape, dtype)
        g = real_array(g, f"a gradient from {self.name}'s backward")
        if g.shape != x.shape:
            shapes = f"shape {g.shape} for an input of shape {x.shape}"
            raise ValueError(f"{self.name}'s backward returned {shapes}: sum over broadcast axes")
        return g.astype(dtype, copy=False)

    def rule_of_backward(self, wanted: list[bool], h: Any, out: Any, *values: Value) -> Any:
        """backward is linear in g, so calling it with each unit vector gives forward mode."""
        known, seeds = values[: self.count + 1], values[self.count + 1 :]
        if any(wanted[: len(known)]):
            raise TypeError(f"the custom_vjp {self.name} has no second derivative: use primitive")

        def along(k: int, i: int) -> Value:
            units = [np.zeros(seed.shape, seed.dtype) for seed in seeds]
            units[k].flat[i] = 1
            found = self.gradients(*known, *units)
            return sum(np.sum(a * b) for a, b in zip(found, h) if b is not None)

        rows = [[along(k, i) for i in range(seed.size)] for k, seed in enumerate(seeds)]
        found = [np.stack(x).reshape(seed.shape) if x else None for x, seed in zip(rows, seeds)]
        return [None] * len(known) + found


def _own(x: Any) -> Any:
    return np.array(x)[()]


def _with_copies(cache: Any, shared: list[Any]) -> Any:
    """The objects that it does not copy are added to `shared`."""
    if type(cache) is dict:
        return {key: _with_copies(item, shared) for key, item in cache.items()}
    if type(cache) in (list, tuple):
        return type(cache)(_with_copies(item, shared) for item in cache)
    if type(cache) is np.ndarray:
        return cache.copy("K")
    if type(cache) not in PLAIN_TYPES:
        shared.append(cache)
    return cache


def _pins_of_cache(backward: Function, cache: list[Any]) -> list[Pin]:
    """What backward can read in the cache, as far as that is known."""
    reach = Reach(assume_constant=True)
    for thing, label in (backward, "backward"), (cache, "its cache"):
        with suppress(Unrepeatable):
            reach.add(thing, label)
    return [pin for pin in reach.pins if pin.place.label.startswith("its cache")]


def _on_plain_arrays(function: Function, *args: Any) -> Any:
    """Inside the function, `grad` and its relatives give plain results again."""
    with switched(nesting=0, hook=Unobserved(mode.hook)):
        return function(*args)
