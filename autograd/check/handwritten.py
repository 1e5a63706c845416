"""A function of plain arrays with a hand-written gradient: `grad=`, `vjp=` or `backward=`."""

import inspect
from collections import ChainMap
from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np

from autograd.check.subject import Function, Subject, list_as_array, plain
from autograd.support.arrays import Array, real_array
from autograd.support.trees import leaves, leaves_like, rebuild

PREFIXES = ("d", "d_", "grad_", "")  # before an input's name, in a dict of gradients


class HandWritten(Subject):
    def __init__(self, f: Function, inputs: Sequence[Any], form: str, code: Any) -> None:
        """`form` is the name of gradcheck's argument, and `code` is its value."""
        super().__init__(f, inputs)
        self.form, self.code, self.takes_upstream = form, code, form != "grad"
        self.returns_pair = form == "backward" or code is True
        self.leaves = list(map(plain, self.leaves))
        self.positions = rebuild(self.trees, range(len(self.leaves)))  # of each argument's leaves
        self.numbers = self.having("f") or self.having("iu")
        self.vary(self.numbers)
        with suppress(Exception):  # a bad answer is reported later
            found = self._gradients([np.ones(out.shape) for out in self.arrays()])
            given = {i for i, gradient in found.items() if np.any(gradient)}  # [1, 2] for floats
            last = max(found) if self.returns_pair else len(self.leaves)
            self.vary({i for i in self.numbers | given if i <= last})
            arguments = zip(self.names, map(leaves, self.positions))
            self.unchecked = [name for name, own in arguments if own and own[0] > last]
        fixed = [x for i, x in enumerate(self.leaves) if i not in self.varying]
        with suppress(TypeError, ValueError):  # not every callable is a Python function
            used = inspect.getclosurevars(f if code is True else code)
            fixed += [*used.nonlocals.values(), *used.globals.values()]
        self.uses_float32 = any(getattr(x, "dtype", None) == np.float32 for x in fixed)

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
        # The answer is several gradients or one, for the arguments of floats or for all arguments.
        readings: list[tuple[int, int, dict[int, Any]]] = []
        several = [answer] if isinstance(answer, tuple | list) else []
        for gradients, arguments in product([*several, [answer]], (numeric, self.positions)):
            with suppress(ValueError):
                found = _paired(arguments, gradients)
                fits = (np.shape(g) == np.shape(self.leaves[i]) for i, g in found.items())
                readings.append((sum(fits), -len(readings), found))
        if not readings or (several and len(answer) > len(self.names) and not max(readings)[0]):
            return _paired(self.positions, answer if several else [answer])  # raises the reason
        return max(readings)[2]  # the first of those in which most shapes fit

    def _by_name(self, answer: dict[Any, Any], dicts: list[dict[Any, Any]]) -> dict[int, Any]:
        """A key names an argument, or an entry in a dict of parameters, which must be complete."""
        named = ChainMap(*dicts, dict(zip(self.names, self.positions)))
        trees = {f"{prefix}{name}": named[name] for prefix in PREFIXES for name in named}
        if unknown := [name for name in answer if str(name) not in trees]:
            raise ValueError(f"it returned the names {unknown}, but f's are {list(named)}")
        found = _paired([trees[str(name)] for name in answer], list(answer.values()))
        left_out = self.numbers - found.keys()
        for tree in (tree for tree in dicts if found.keys() & leaves(tree)):
            if missing := [key for key in tree if left_out.intersection(leaves(tree[key]))]:
                raise ValueError(f"it returned no gradient for {missing}")
        return found

    def claims(self, upstream: list[Array]) -> list[Array | None]:
        found = map(self._gradients(upstream).get, self.varying)
        return [g if g is None else real_array(plain(g), "the gradient") for g in found]


def _paired(trees: Sequence[Any], gradients: Sequence[Any]) -> dict[int, Any]:
    if len(gradients) > len(trees):
        raise ValueError(f"it returned {len(gradients)} gradients for {len(trees)} inputs")
    found: dict[int, Any] = {}
    for tree, g in zip(trees, gradients):
        parts = [None] * len(leaves(tree)) if g is None else leaves_like(tree, g, "the gradient")
        found.update(zip(leaves(tree), parts))
    return found
