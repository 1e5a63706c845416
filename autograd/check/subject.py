"""The function under test, seen the same way whatever form the user gave it in."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from autograd.arrays import Array, real_array
from autograd.backprop import history
from autograd.functional import sweep_to
from autograd.graph import Operation, Value, mode, switched
from autograd.tensor import Tensor
from autograd.trees import leaves, leaves_like, map_leaves, rebuild


@dataclass(eq=False)
class Variable:
    name: str
    value: Array  # a float64 copy, which the checker moves and moves back


class Subject:
    """A function of some variables, and the gradients that are claimed for it."""

    variables: list[Variable]
    takes_upstream = True
    uses_float32 = False  # in the claimed gradient, where we cannot raise it to float64

    def outputs(self) -> list[Value]:
        """The function's outputs at the variables' present values."""
        raise NotImplementedError

    def claims(self, upstream: list[Array]) -> list[Any]:
        """The claimed gradient of sum(upstream * outputs) for each variable, or None to skip it."""
        raise NotImplementedError

    def arrays(self) -> list[Array]:
        return [real_array(getattr(out, "_data", out), "f's result") for out in self.outputs()]


class Arguments:
    """The positional inputs: those that vary, and the rest, such as labels, passed as they are."""

    def __init__(
        self,
        f: Callable[..., Any],
        inputs: Sequence[Any],
        has_wrt: bool,
        also: Set[int] = frozenset(),
    ) -> None:
        self.trees = tuple(map(_list_as_array, inputs))
        self.leaves = leaves(self.trees)
        names = [
            getattr(leaf, "name", None) if isinstance(leaf, Tensor) and leaf.name else name
            for parameter, tree in zip(_parameter_names(f, len(inputs)), self.trees)
            for name, leaf in _named_leaves(parameter, tree)
        ]
        kinds = [np.asarray(getattr(leaf, "_data", leaf)).dtype.kind for leaf in self.leaves]
        if "c" in kinds:
            raise TypeError("gradcheck needs real inputs, not complex numbers")
        # Among Tensors, requires_grad says which to check. Whole numbers vary if nothing else does.
        any_tracked = has_wrt or any(getattr(leaf, "requires_grad", False) for leaf in self.leaves)
        varying = "f" if has_wrt or "f" in kinds else "iu"
        self.variables = {
            i: Variable(str(name), np.array(getattr(leaf, "_data", leaf), float, order="C"))
            for i, (name, leaf, kind) in enumerate(zip(names, self.leaves, kinds))
            if (kind in varying or i in also)
            and (getattr(leaf, "requires_grad", True) or not any_tracked)
        }

    def filled(self, values: Iterable[Value], other: Callable[[Any], Any] = lambda x: x) -> Any:
        given = dict(zip(self.variables, values))
        return rebuild(
            self.trees, (given[i] if i in given else other(x) for i, x in enumerate(self.leaves))
        )


def _list_as_array(value: Any) -> Any:
    is_numbers = isinstance(value, list) and all(isinstance(x, int | float) for x in leaves(value))
    return real_array(value, "an input") if is_numbers else value


def _named_leaves(name: str, tree: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(tree, dict | list | tuple):
        for key, item in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from _named_leaves(f"{name}[{key!r}]", item)
    elif tree is not None:
        yield name, tree


def _parameter_names(f: Callable[..., Any], count: int) -> list[str]:
    f = f.forward if isinstance(f, Operation) else f
    try:
        parameters = list(inspect.signature(f).parameters.values())
    except (TypeError, ValueError):  # most functions written in C
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return [names[i] if i < len(names) else f"input {i}" for i in range(count)]


class TensorFunction(Subject):
    """A function of Tensors, whose gradients come from the engine."""

    def __init__(
        self, f: Callable[..., Any], inputs: Sequence[Any], wrt: dict[str, Tensor]
    ) -> None:
        self.f, self.closed_over = f, list(wrt.values())
        self.arguments = Arguments(f, inputs, bool(wrt))
        self.variables = [
            Variable(name, np.array(t._data, float, order="C")) for name, t in wrt.items()
        ]
        self.variables += self.arguments.variables.values()

    def run(self) -> tuple[list[Tensor], list[Value]]:
        """Record one call. Returns the variables as Tensors, and the outputs."""
        for tensor, variable in zip(self.closed_over, self.variables):
            tensor._data = variable.value
        given = [Tensor(v.value, True, name=v.name) for v in self.arguments.variables.values()]
        with switched(recording=True, nesting=mode.nesting + 1):
            return [*self.closed_over, *given], leaves(self.f(*self.arguments.filled(given)))

    def outputs(self) -> list[Value]:
        return self.run()[1]

    def ignores_wrt(self) -> bool:
        used = history(out for out in self.outputs() if isinstance(out, Tensor))
        return set(used).isdisjoint(self.closed_over)

    def pulled_back(self, upstream: Sequence[Value]) -> tuple[list[Tensor], list[Value]]:
        """The variables and their gradients, which are Tensors if the upstream ones are."""
        tensors, outputs = self.run()
        on_tensors = any(isinstance(u, Tensor) for u in upstream)
        with switched(recording=on_tensors):
            pairs = [(out, u) for out, u in zip(outputs, upstream) if isinstance(out, Tensor)]
            seeds = [(out, u if u.dtype == out.dtype else u.astype(out.dtype)) for out, u in pairs]
            found = sweep_to(tensors, seeds, on_tensors)
        return tensors, [np.zeros(t.shape) if g is None else g for t, g in zip(tensors, found)]

    def claims(self, upstream: list[Array]) -> list[Any]:
        return [np.array(g) for g in self.pulled_back(upstream)[1]]


class BackwardPass(TensorFunction):
    """Another subject's backward pass, as a function of its variables and its upstream gradient."""

    def __init__(self, inner: TensorFunction, upstream: list[Array]) -> None:
        self.inner = inner
        self.upstream = [Variable("upstream", np.array(u)) for u in upstream]
        self.variables = [*inner.variables, *self.upstream]

    def run(self) -> tuple[list[Tensor], list[Value]]:
        upstream = [Tensor(u.value, True) for u in self.upstream]
        tensors, found = self.inner.pulled_back(upstream)
        return [*tensors, *upstream], found


class PlainFunction(Subject):
    """A function of arrays, with a hand-written `grad` or `vjp`."""

    def __init__(self, f: Callable[..., Any], inputs: Sequence[Any], grad: Any, vjp: Any) -> None:
        self.f, self.grad, self.vjp = f, grad, vjp
        self.takes_upstream = vjp is not None
        plain = map_leaves(lambda x: x.data if isinstance(x, Tensor) else x, tuple(inputs))
        self.arguments = Arguments(f, plain, has_wrt=False)
        self.variables = list(self.arguments.variables.values())
        with suppress(Exception), np.errstate(all="ignore"):  # a bad answer is reported later
            answer = self._answer([np.ones(out.shape) for out in self.arrays()])
            whole = {i for i, gradient in answer.items() if np.any(gradient)}
            self.arguments = Arguments(f, plain, False, also=whole)  # [1, 2, 3] typed for floats
            self.variables = list(self.arguments.variables.values())
        fixed = [
            x for i, x in enumerate(self.arguments.leaves) if i not in self.arguments.variables
        ]
        with suppress(TypeError, ValueError):  # not every callable is a Python function
            used = inspect.getclosurevars(grad or vjp)
            fixed += [*used.nonlocals.values(), *used.globals.values()]
        self.uses_float32 = any(getattr(x, "dtype", None) == np.float32 for x in fixed)

    def _inputs(self) -> Any:
        """Copies, because hand-written code often works in place."""
        return self.arguments.filled(
            (v.value.copy()[()] for v in self.variables),
            lambda x: x.copy() if isinstance(x, np.ndarray) else x,
        )

    def _result(self) -> Any:
        return _list_as_array(self.f(*self._inputs()))

    def outputs(self) -> list[Value]:
        return leaves(self._result())

    def _answer(self, upstream: list[Array]) -> dict[int, Any]:
        """The hand-written gradients, by the position of their inputs among the leaves."""
        if self.vjp is None:
            answer = self.grad(*self._inputs())
        else:
            answer = self.vjp(
                rebuild(self._result(), (u.copy()[()] for u in upstream)), *self._inputs()
            )

        # The answer has a gradient for every input, for every input that varies, or for the first.
        trees = self.arguments.trees
        found: dict[int, Any] = {}
        numbered = rebuild(trees, range(len(self.arguments.leaves)))
        varying = [t for t in numbered if set(leaves(t)) & set(self.arguments.variables)]
        is_several = isinstance(answer, tuple) or (isinstance(answer, list) and len(varying) > 1)
        is_nested = len(varying) == 1 and isinstance(varying[0], list | tuple)
        if (
            not is_several
            or len(trees) == 1 < len(answer)
            or (is_nested and len(answer) == len(varying[0]))
        ):
            answer = (answer,)
        if len(answer) > len(trees):
            raise ValueError(f"it returned {len(answer)} gradients for {len(trees)} inputs")
        for tree, gradient in zip(numbered if len(answer) > len(varying) else varying, answer):
            if gradient is not None:
                found.update(zip(leaves(tree), leaves_like(tree, gradient, "the gradient")))
        return found

    def claims(self, upstream: list[Array]) -> list[Any]:
        found = self._answer(upstream)
        claims = [found.get(i) for i in self.arguments.variables]
        if all(claim is None for claim in claims):
            raise ValueError("it returned no gradient")
        return [c if c is None else real_array(c, "the gradient") for c in claims]


def named_tensors(wrt: Iterable[Any] | Mapping[str, Tensor] | None) -> dict[str, Tensor]:
    """wrt as a dictionary, with a different name for each Tensor."""
    items = (
        wrt.items() if isinstance(wrt, Mapping) else [wrt] if isinstance(wrt, Tensor) else wrt or ()
    )
    names: dict[Tensor, str] = {}
    for item in items:
        name, tensor = item if isinstance(item, tuple) else (getattr(item, "name", None), item)
        if not isinstance(tensor, Tensor) or tensor.op is not None or tensor.dtype.kind != "f":
            raise TypeError("wrt must hold leaf Tensors of floats, such as model.parameters()")
        names.setdefault(tensor, str(name or "wrt"))
    given = list(names.values())
    return {
        f"{name}[{given[:i].count(name)}]" if given.count(name) > 1 else name: tensor
        for i, (tensor, name) in enumerate(names.items())
    }


@contextmanager
def borrowed(tensors: Iterable[Tensor]) -> Iterator[None]:
    """Track the Tensors for a while, then give them back exactly as they were."""
    before = [(t, t._data, t._tracked, t._grad) for t in tensors]
    try:
        for tensor, *_ in before:
            tensor._tracked, tensor._grad = True, None
        yield
    finally:
        for tensor, *state in before:
            tensor._data, tensor._tracked, tensor._grad = state
