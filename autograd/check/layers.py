"""A layer in plain NumPy: an object with `forward(x)`, `backward(g)`, and `dW` beside each `W`."""

import inspect
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np

from autograd.check.handwritten import HandWritten
from autograd.check.subject import Inputs, list_as_array, plain
from autograd.support.trees import leaves, map_leaves

# Where the gradient of `W` or `params['W']` may be kept.
SPELLINGS = ("d{}", "d_{}", "grad_{}", "{}_grad", "{}")


class Layer(HandWritten):
    """Each call runs on a fresh copy, so the layer's caches, sums and statistics do not change."""

    def __init__(self, layer: Any, inputs: Inputs, constants: Inputs, strict: bool | None) -> None:
        self.layer, self.count = layer, len(inputs)
        inputs = map_leaves(plain, list(map(list_as_array, inputs)))
        held = {name: holder[key] for name, holder, key in places(layer)}
        self.own = {name: x for name, x in held.items() if self._is_parameter(name, x, inputs)}
        super().__init__(layer, inputs, constants, **self.own)
        self.f = lambda *arguments: self._forward(arguments, self.own)[1]
        form = "vjp" if inspect.signature(layer.backward).parameters else "grad"  # as in a loss
        self.take(form, self._backward, strict is not False)
        # Numbers and running statistics need no gradient. Nor does a layer that keeps none.
        own = {i: v for i, v in self.varying.items() if v.name in self.own}
        lacking = {i for i, v in own.items() if v.is_skipped}
        excused = {i for i in lacking if not own[i].value.ndim or "running" in own[i].name}
        self.vary(self.varying.keys() - (lacking if lacking == own.keys() else excused))

    def _is_parameter(self, name: str, x: Any, inputs: Inputs) -> bool:
        """Whether the result depends on these floats. It does not on a cache or a momentum."""
        with suppress(Exception):
            a, b = (self._forward((*deepcopy(inputs), x * t), [name])[1] for t in (1, np.nan))
            if all(map(np.array_equal, leaves(a), leaves(b))):
                return False
        return np.asarray(x).dtype.kind == "f"

    def _forward(self, arguments: Inputs, names: Iterable[str]) -> tuple[Any, Any]:
        """A copy of the layer, and its result. The last arguments replace the named arrays."""
        copy, values = deepcopy(self.layer), dict(zip(names, arguments[self.count :]))
        gradients = {spelled for name in values for spelled in _gradient_names(name)}
        for name, holder, key in places(copy):
            if name in values or name in gradients:  # backward may add to what is there
                holder[key] = values.get(name, np.zeros(np.shape(holder[key])))
        return copy, copy.forward(*arguments[: self.count])

    def _backward(self, *arguments: Any) -> tuple[Any, ...]:
        upstream = arguments[: self.takes_upstream]
        copy = self._forward(arguments[len(upstream) :], self.own)[0]
        answer = copy.backward(*upstream)
        found = dict(enumerate(answer if isinstance(answer, tuple) else [answer]))
        held = {name: holder[key] for name, holder, key in places(copy)}
        for i, name in enumerate(self.own, self.count):
            found.update((i, held[other]) for other in _gradient_names(name) & held.keys())
        return tuple(map(found.get, range(len(self.names))))


def _gradient_names(name: str) -> set[str]:
    in_grads = re.sub(r"\bparam(eter)?s\[", "grads[", name)
    last_word = r"[a-zA-Z]\w*(?=[^a-zA-Z]*$)"
    return {re.sub(last_word, form.format(r"\g<0>"), in_grads) for form in SPELLINGS} - {name}


def places(x: Any, path: str = "", depth: int = 5) -> Iterator[tuple[str, Any, Any]]:
    """The numbers and arrays inside x: each one's name, its dict or list, and its key."""
    is_object = not isinstance(x, dict | list)
    holder = getattr(x, "__dict__", {}) if is_object else x
    for key in range(len(holder)) if isinstance(holder, list) else holder:
        name, item = f"{path}.{key}".lstrip(".") if is_object else f"{path}[{key!r}]", holder[key]
        if isinstance(item, np.ndarray | np.number | float | int):
            yield name, holder, key
        elif depth and (isinstance(item, dict | list) or hasattr(item, "forward")):
            yield from places(item, name, depth - 1)
