"""A function of plain arrays with a hand-written gradient, in any of gradcheck's forms."""

import inspect
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any, Self

import numpy as np

from autograd.check.subject import Inputs, Subject, Variable, list_as_array, plain
from autograd.graph import Array, Function
from autograd.support.arrays import real_array
from autograd.support.trees import leaves, leaves_like, map_leaves, rebuild

SPELLINGS = ("d{}", "d_{}", "grad_{}", "{}_grad", "{}")  # of a gradient's name
# Where the numbers do not show whether an array needs a gradient, its name decides.
DATA = re.compile(r"(?i)[xyt](s?$|_)|.*(data|label|target|tru[et]|mask|count|len|ind|idx|ids)")


class HandWritten(Subject):
    """f and its gradient are plain NumPy. Each gradient must be matched with its input."""

    def take(self, form: str, code: Any, strict: bool | None) -> Self:
        """Take the gradient. `form` is the name of gradcheck's argument, and `code` its value."""
        self.form, self.code = form, code
        self.takes_upstream &= form != "grad"
        self.returns_pair = form == "backward" or code is True
        self.is_strict = form == "backward" if strict is None else strict
        self.leaves = list(map(plain, self.leaves))
        self.numbers = self.having("f") or self.having("iu")
        self.vary(self.numbers)
        with suppress(Exception):  # a bad answer is reported later
            found = self._gradients([np.ones(out.shape) for out in self.arrays()])
            given = {i for i, gradient in found.items() if np.any(gradient)}  # [1, 2] for floats
            last = max(found) if self.returns_pair else len(self.leaves)
            wanted = {i for i in self.numbers | given if i <= last}
            if self.is_strict:  # numbers and dicts after that are settings
                arrays = leaves([tree for tree in self.positions if not isinstance(tree, dict)])
                # If whole numbers have a gradient, the example was typed so. Others are real too.
                for i in self.having("fiu" if given - self.having("f") else "f") & {*arrays}:
                    is_data = DATA.match(self.labels[i]) and (code is True or self.kinds[i] != "f")
                    wanted |= {i} if np.ndim(self.leaves[i]) and not is_data else set()
            self.vary(wanted - self.constants)
            for i, variable in self.varying.items():
                variable.is_skipped = found.get(i) is None
        fixed = [x for i, x in enumerate(self.leaves) if i not in self.varying]
        with suppress(TypeError, ValueError):  # not every callable is a Python function
            used = inspect.getclosurevars(self.f if code is True else code)
            fixed += [*used.nonlocals.values(), *used.globals.values()]
        self.uses_float32 = any(getattr(x, "dtype", None) == np.float32 for x in fixed)
        return self

    def result(self, f: Function | None = None) -> Any:
        result = (f or self.f)(*self.arguments())
        if not self.returns_pair or (f and not isinstance(result, tuple)):  # a reference may not
            return list_as_array(result)
        if not isinstance(result, tuple | list) or len(result) < 2 or result[0] is None:
            pair = "(value, gradient)" if self.code is True else "(out, cache)"
            raise TypeError(f"f must return {pair}, but it returned {result!r:.60}")
        return tuple(map(list_as_array, result[:1] if self.code is True else result[:-1]))

    def _answer(self, upstream: list[Array]) -> Any:
        copies = (u.copy()[()] for u in upstream)
        if self.form == "vjp":
            return self.code(rebuild(self.result(), copies), *self.arguments())
        if not self.returns_pair:
            return self.code(*self.arguments())
        result = self.f(*self.arguments())
        if self.code is True:
            return result[1] if len(result) == 2 else result[1:]
        return self.code(*rebuild(list(map(list_as_array, result[:-1])), copies), result[-1])

    def _gradients(self, upstream: list[Array]) -> dict[int, Any]:
        """The hand-written gradients, by the position of their inputs among the leaves."""
        answer = self._answer(upstream)
        numeric = [tree for tree in self.positions if self.numbers.intersection(leaves(tree))]
        if isinstance(answer, dict):
            return self._by_name(answer, [tree for tree in numeric if isinstance(tree, dict)])
        first = rebuild(numeric[0], (self.leaves[i] for i in leaves(numeric[0])))
        is_matrix = self.form == "jacobian" and isinstance(answer, list) and np.any(np.shape(first))
        if not isinstance(answer, tuple | list) or is_matrix or _is_nested_like(answer, first):
            answer = [answer]
        # Whole numbers and constants have no place in the order, unless they are given one.
        fit_all, fit_floats = (self._suits(xs, answer) for xs in (self.positions, numeric))
        is_for_all = len(answer) > len(numeric) or (fit_all and not fit_floats)
        return _paired(self.positions if is_for_all else numeric, answer)

    def _suits(self, arguments: Sequence[Any], gradients: Sequence[Any]) -> bool:
        pairs = [(self.leaves[i], g) for i, g in zip(arguments, gradients) if isinstance(i, int)]
        return all(g is None or np.shape(g) == np.shape(x) for x, g in pairs)

    def _by_name(self, answer: dict[Any, Any], dicts: list[dict[Any, Any]]) -> dict[int, Any]:
        """A key names an argument, or an entry in a dict of parameters, which must be complete."""
        named = dict(zip(self.names, self.positions)) | {k: d[k] for d in dicts[::-1] for k in d}
        trees = {form.format(name): named[name] for form in SPELLINGS for name in named}
        known = {name: g for name, g in answer.items() if str(name) in trees}
        if answer and not known:
            raise ValueError(f"it returned the names {list(answer)}, but f's are {list(named)}")
        if others := [str(name) for name in answer if name not in known]:
            self.notes = [f"Not checked, as f has no such inputs: {', '.join(others)}."]
        found = _paired([trees[str(name)] for name in known], list(known.values()))
        left_out = self.numbers - found.keys()
        for tree in (tree for tree in dicts if found.keys() & leaves(tree)):
            if missing := [key for key in tree if left_out.intersection(leaves(tree[key]))]:
                raise ValueError(f"it returned no gradient for {missing}")
        return found

    def claims(self, upstream: list[Array]) -> list[Array | None]:
        found = map(self._gradients(upstream).get, self.varying)
        arrays = [g if g is None else real_array(plain(g), "the gradient") for g in found]
        if self.form != "jacobian":
            return arrays
        return [J if J is None else _times(upstream, J, v) for J, v in zip(arrays, self.variables)]


class Layer(HandWritten):
    """An object with `forward(x)`, `backward(g)`, and `dW` beside each `W`.

    Each call runs on a fresh copy, so the layer's caches, sums and statistics do not change.
    """

    def __init__(self, layer: Any, inputs: Inputs, constants: Inputs, strict: bool | None) -> None:
        self.layer, self.count = layer, len(inputs)
        inputs = map_leaves(plain, list(map(list_as_array, inputs)))
        held = {name: holder[key] for name, holder, key in places(deepcopy(layer))}
        self.own = {name: x for name, x in held.items() if self._is_parameter(name, held, inputs)}
        super().__init__(layer, inputs, constants, **self.own)
        self.f = lambda *arguments: self._forward(arguments, self.own)
        self.takes_upstream = bool(inspect.signature(layer.backward).parameters)  # a loss does not
        self.take("backward", self._backward, strict)
        # Numbers and running statistics need no gradient. Nor does a layer that keeps none.
        # But one that has a place, such as `dW = None`, or `grads` beside `params`, must be filled.
        unplaced = [x for x in self.own if not (_gradient_names(x) & held.keys() or "param" in x)]
        own = {i: v for i, v in self.varying.items() if v.name in self.own}
        lacking = {i for i, v in own.items() if v.is_skipped and v.name in unplaced}
        excused = {i for i in lacking if not own[i].value.ndim or "running" in own[i].name}
        self.vary(self.varying.keys() - (lacking if lacking == own.keys() else excused))

    def _is_parameter(self, name: str, held: dict[str, Any], inputs: Inputs) -> bool:
        """Whether the result depends on these numbers. It does not on a cache or a momentum.

        All of `held` are set, so of two names for one place, only the last has an effect.
        """
        with suppress(Exception):
            tries = ([*inputs, *(held | {name: held[name] * t}).values()] for t in (1, np.nan))
            a, b = (leaves(self._forward(deepcopy(arguments), held)[0]) for arguments in tries)
            if all(map(np.array_equal, a, b)):
                return False
        return np.asarray(held[name]).dtype.kind in ("fiu" if np.ndim(held[name]) else "f")

    def _forward(self, arguments: Inputs, names: Iterable[str]) -> tuple[Any, Any]:
        """The result, and the copy that gave it. The last arguments replace the named arrays."""
        copy, values = deepcopy(self.layer), dict(zip(names, arguments[self.count :]))
        gradients = {spelled for name in values for spelled in _gradient_names(name)}
        for name, holder, key in places(copy):
            # backward may add to the gradient that is there
            if name in values or (name in gradients and holder[key] is not None):
                holder[key] = values.get(name, np.zeros(np.shape(holder[key])))
        return copy.forward(*arguments[: self.count]), copy

    def _backward(self, g: Any, copy: Any) -> tuple[Any, ...]:
        answer = copy.backward(g) if self.takes_upstream else copy.backward()
        found = dict(enumerate(answer if isinstance(answer, tuple) else [answer]))
        held = {name: holder[key] for name, holder, key in places(copy)}
        for i, name in enumerate(self.own, self.count):
            found.update((i, held[x]) for x in _gradient_names(name) if held.get(x) is not None)
        return tuple(map(found.get, range(len(self.names))))


def _gradient_names(name: str) -> set[str]:
    in_grads = re.sub(r"\bparam(eter)?s\[", "grads[", re.sub(r"\.(data|value)$", ".grad", name))
    last_word = r"[a-zA-Z]\w*(?=[^a-zA-Z]*$)"
    return {re.sub(last_word, form.format(r"\g<0>"), in_grads) for form in SPELLINGS} - {name}


def places(x: Any, path: str = "", depth: int = 6) -> Iterator[tuple[str, Any, Any]]:
    """The numbers, arrays and Nones inside x: each one's name, its dict or list, and its key."""
    is_object = not isinstance(x, dict | list)
    holder = getattr(x, "__dict__", {}) if is_object else x
    for key in range(len(holder)) if isinstance(holder, list) else holder:
        name, item = f"{path}.{key}".lstrip(".") if is_object else f"{path}[{key!r}]", holder[key]
        if isinstance(item, np.ndarray | np.number | float | int | None):
            yield name, holder, key
        elif depth > 1 and isinstance(item, tuple):  # the caller writes to a list in its place
            yield from places(items := list(item), name, depth - 1)
            holder[key] = getattr(item, "_make", tuple)(items)
        elif depth and (isinstance(item, dict | list) or {"forward", "grad"} & {*dir(item)}):
            yield from places(item, name, depth - 1)


def _times(upstream: list[Array], jacobian: Array, variable: Variable) -> Array:
    """The upstream gradient times a Jacobian, which has a row for each entry of f's result."""
    g, x = upstream[0] if len(upstream) == 1 else np.hstack(upstream), variable.value
    shapes = g.shape + x.shape, (g.size, x.size)
    if jacobian.squeeze().shape not in [tuple(n for n in shape if n != 1) for shape in shapes]:
        raise ValueError(f"{variable.name}'s Jacobian needs shape {shapes[0]}. Is it transposed?")
    precision = np.result_type(jacobian, 1.0)  # float32 is allowed its rounding
    return (g.ravel() @ jacobian.reshape(shapes[1])).reshape(x.shape).astype(precision)


def _is_nested_like(answer: Any, first: Any) -> bool:
    """Whether a list or tuple is the gradient of the first argument, and not one for each."""
    if isinstance(first, list | tuple) and isinstance(answer, list | tuple):
        return len(answer) == len(first) and _is_nested_like(answer[0], first[0])
    with suppress(ValueError):  # a ragged list is not one array
        is_list = isinstance(answer, list | tuple) or isinstance(first, list | tuple)
        return not is_list or np.shape(answer) == np.shape(first)
    return False


def _paired(trees: Sequence[Any], gradients: Sequence[Any]) -> dict[int, Any]:
    if len(gradients) > len(trees):
        raise ValueError(f"it returned {len(gradients)} gradients for {len(trees)} inputs")
    parts = leaves_like(trees[: len(gradients)], gradients, "the gradient", serves_all=type(None))
    return dict(zip(leaves(trees), parts))
