"""The function under test, seen the same way whatever form the user gave it in."""

import inspect
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autograd.graph import Value, mode, new_tensor, switched
from autograd.support.arrays import Array, real_array
from autograd.support.hooks import Hook
from autograd.support.trees import leaves, rebuild
from autograd.tensor import Tensor
from autograd.transforms.derivatives import sweep_to

Function = Callable[..., Any]


@dataclass(eq=False)
class Variable:
    name: str
    value: Array  # a float64 copy, which the checker moves and moves back


class Subject:
    """A function, its arguments, and the gradients that are claimed for it."""

    takes_upstream, returns_pair, is_strict = True, False, False
    uses_float32 = False  # in the claimed gradient, where we cannot raise it to float64
    unchecked: Sequence[str] = ()  # the names of arguments that are only passed through
    # The claimed gradient of sum(upstream * outputs) for each variable, or None for none.
    claims: Callable[[list[Array]], list[Array | None]]

    def __init__(self, f: Function, inputs: Sequence[Any]) -> None:
        self.f, self.names = f, _parameter_names(f, len(inputs))
        self.trees = tuple(map(list_as_array, inputs))
        self.leaves = leaves(self.trees)
        self.kinds = [np.asarray(plain(leaf)).dtype.kind for leaf in self.leaves]
        if "c" in self.kinds:
            raise TypeError("gradcheck needs real inputs, not complex numbers")

    def having(self, kinds: str) -> set[int]:
        return {i for i, kind in enumerate(self.kinds) if kind in kinds}

    def vary(self, positions: Container[int]) -> None:
        """Make variables of these leaves. The others, such as labels, are passed as they are."""
        names = [name for pair in zip(self.names, self.trees) for name in _leaf_names(*pair)]
        chosen = [(i, x) for i, x in enumerate(self.leaves) if i in positions]
        self.varying = {i: Variable(names[i], _in_float64(x)) for i, x in chosen}
        self.variables = list(self.varying.values())

    def arguments(self, values: Iterable[Value] | None = None) -> Any:
        """f's arguments, with these values for the variables. Copies, as f may work in place."""
        given = dict(zip(self.varying, values or (v.value[()] for v in self.varying.values())))
        chosen = (given.get(i, x) for i, x in enumerate(self.leaves))
        return rebuild(self.trees, (x.copy() if isinstance(x, np.ndarray) else x for x in chosen))

    def result(self, f: Function | None = None) -> Any:
        """What f returns at the variables' present values, or what another function does."""
        return list_as_array((f or self.f)(*self.arguments()))

    def arrays(self, f: Function | None = None) -> list[Array]:
        return [real_array(plain(out), "f's result") for out in leaves(self.result(f))]


def plain(x: Any) -> Any:
    return x.node.value if isinstance(x, Tensor) else x


def _in_float64(x: Any) -> Array:
    return np.array(plain(x), float, order="C")


def list_as_array(value: Any) -> Any:
    is_numbers = isinstance(value, list) and all(isinstance(x, int | float) for x in leaves(value))
    return real_array(value, "an input") if is_numbers else value


def _leaf_names(name: str, tree: Any) -> Iterator[str]:
    if isinstance(tree, dict | list | tuple):
        for key, item in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from _leaf_names(f"{name}[{key!r}]", item)
    elif tree is not None:
        yield (isinstance(tree, Tensor) and tree.name) or name


def _parameter_names(f: Function, count: int) -> list[str]:
    try:
        parameters = inspect.signature(getattr(f, "forward", f)).parameters
    except (TypeError, ValueError):  # most functions written in C
        return [f"input {i}" for i in range(count)]
    names = [name for name, p in parameters.items() if p.kind < p.VAR_POSITIONAL]
    return [names[i] if i < len(names) else f"input {i}" for i in range(count)]


class TensorFunction(Subject):
    """A function of Tensors, whose gradients come from the engine."""

    def __init__(self, f: Function, inputs: Sequence[Any], wrt: dict[str, Tensor]) -> None:
        super().__init__(f, inputs)
        # Among Tensors, requires_grad says which to check. Whole numbers vary if nothing else does.
        tensors = {i for i, x in enumerate(self.leaves) if isinstance(x, Tensor)}
        frozen = {i for i in tensors if not self.leaves[i].requires_grad}
        numbers = self.having("f" if wrt or "f" in self.kinds else "iu")
        self.vary(numbers - frozen if wrt or tensors != frozen else numbers)
        self.closed_over = list(wrt.values())
        self.variables[:0] = [Variable(name, _in_float64(tensor)) for name, tensor in wrt.items()]

    def run(self) -> tuple[list[Tensor], list[Value]]:
        """Record one call. Returns the variables as Tensors, and the outputs."""
        for tensor, variable in zip(self.closed_over, self.variables):
            tensor.node.value = variable.value
        given = [Tensor(v.value, True, name=v.name).node for v in self.varying.values()]
        with switched(recording=True, nesting=mode.nesting + 1):
            outputs = leaves(self.f(*self.arguments(map(new_tensor, given))))
        return [*self.closed_over, *map(new_tensor, given)], outputs

    def result(self, f: Function | None = None) -> Any:
        return super().result(f) if f else self.run()[1]

    def pulled_back(self, upstream: Sequence[Value]) -> tuple[list[Tensor], list[Value]]:
        """The variables and their gradients, which are Tensors if the upstream ones are."""
        tensors, outputs = self.run()
        on_tensors = any(isinstance(u, Tensor) for u in upstream)
        with switched(recording=on_tensors):
            pairs = [(out, u) for out, u in zip(outputs, upstream) if isinstance(out, Tensor)]
            found = sweep_to(tensors, [(out, u.astype(out.dtype)) for out, u in pairs], on_tensors)
        return tensors, [np.zeros(t.shape) if g is None else g for t, g in zip(tensors, found)]

    def claims(self, upstream: list[Array]) -> list[Array | None]:
        return [np.array(g) for g in self.pulled_back(upstream)[1]]


class BackwardPass(TensorFunction):
    """Another subject's backward pass, as a function of its variables and its upstream gradient."""

    def __init__(self, inner: TensorFunction, upstream: list[Array]) -> None:
        self.inner, self.upstream = inner, [Variable("upstream", np.array(u)) for u in upstream]
        self.variables, self.closed_over = [*inner.variables, *self.upstream], []
        self.leaves = inner.leaves

    def run(self) -> tuple[list[Tensor], list[Value]]:
        upstream = [Tensor(u.value, True) for u in self.upstream]
        tensors, found = self.inner.pulled_back(upstream)
        return [*tensors, *upstream], found


def named_tensors(wrt: Iterable[Any] | Mapping[str, Tensor] | None) -> dict[str, Tensor]:
    items = wrt.items() if isinstance(wrt, Mapping) else [wrt] if isinstance(wrt, Tensor) else wrt
    names: dict[Tensor, str] = {}
    for item in items or ():
        name, tensor = item if isinstance(item, tuple) else (getattr(item, "name", None), item)
        if not isinstance(tensor, Tensor) or tensor.op is not None or tensor.dtype.kind != "f":
            raise TypeError("wrt must hold leaf Tensors of floats, such as model.parameters()")
        names.setdefault(tensor, str(name or "wrt"))
    given = list(names.values())
    unique = (n + f"[{given[:i].count(n)}]" * (given.count(n) > 1) for i, n in enumerate(given))
    return dict(zip(unique, names))


class Loan(Hook):
    """Gives Tensors back as they were: those of wrt, and those that f sets, like running means."""

    def __init__(self, tensors: Iterable[Tensor]) -> None:
        self.before: dict[Tensor, Any] = {}
        for tensor in tensors:
            self.move(tensor)
            tensor.node.tracked, tensor.node.grad = True, None

    def move(self, tensor: Value) -> None:
        self.before.setdefault(tensor, (tensor.node.value, tensor.node.tracked, tensor.node.grad))

    def write(self, tensor: Value, value: Value) -> bool:
        self.move(tensor)
        return False

    def close(self) -> None:
        for tensor, state in self.before.items():
            tensor.node.value, tensor.node.tracked, tensor.node.grad = state
