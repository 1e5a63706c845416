"""The function under test, seen the same way whatever computes its gradient.

Here that is our engine, PyTorch or JAX. `handwritten.py` has the gradients that people write.
"""

import inspect
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from types import FrameType
from typing import Any, Self

import numpy as np

from autograd.graph import Array, Function, Value, mode, new_tensor, switched
from autograd.support.arrays import real_array
from autograd.support.hooks import Hook
from autograd.support.trees import leaves, map_leaves, rebuild
from autograd.tensor import Tensor
from autograd.transforms.call import sweep_to

Inputs = Sequence[Any]


class Variable:
    """An input whose gradient is checked. Its value is a float64 copy of what the user gave."""

    def __init__(self, name: str, x: Any) -> None:
        self.name, self.value = name, np.array(plain(x), float, order="C")
        self.is_skipped = False  # true if no gradient is given for it, so it stays as it is


class Subject:
    """A function, its arguments, and the gradients that are claimed for it."""

    takes_upstream, returns_pair, is_strict = True, False, False
    uses_float32 = False  # in the claimed gradient, where we cannot raise it to float64
    notes: Sequence[str] = ()  # for the report
    closed_over: Sequence[Tensor] = ()  # the Tensors of wrt
    moved: Mapping[Variable, Array] = {}  # where this is not at the user's point
    # The claimed gradient of sum(upstream * outputs) for each variable, or None for none.
    claims: Callable[[list[Array]], list[Array | None]]

    def __init__(self, f: Function, inputs: Inputs, constants: Inputs, /, **own: Any) -> None:
        """`own` are a layer's parameters, which are treated as further arguments of f."""
        self.f, self.names = f, [*_parameter_names(f, len(inputs)), *own]
        self.trees = tuple(map(list_as_array, (*inputs, *own.values())))
        self.leaves = leaves(self.trees)
        self.positions = rebuild(self.trees, range(len(self.leaves)))  # of each argument's leaves
        self.labels = [name for pair in zip(self.names, self.trees) for name in _leaf_names(*pair)]
        self.kinds = [np.asarray(plain(leaf)).dtype.kind for leaf in self.leaves]
        if "c" in self.kinds:
            raise TypeError("gradcheck needs real inputs, not complex numbers")
        places = dict(zip([*self.labels, *self.names], [*leaves(self.positions), *self.positions]))
        if unknown := [name for name in constants if name not in places]:
            raise ValueError(f"constants= has {unknown}, but the inputs are {list(places)}")
        self.constants = set(leaves([places[name] for name in constants]))

    def having(self, kinds: str) -> set[int]:
        """The positions of the leaves with these kinds of dtype, other than constants."""
        return {i for i, kind in enumerate(self.kinds) if kind in kinds} - self.constants

    def value(self, variable: Variable) -> Array:
        """The variable's value at the present point."""
        return self.moved.get(variable, variable.value)

    def at(self, values: Mapping[Variable, Array]) -> Self:
        """The same subject, with these values for some variables."""
        other = copy(self)
        other.moved = {**self.moved, **values}
        return other

    def vary(self, positions: Iterable[int]) -> None:
        """Make variables of these leaves. The others, such as labels, are passed as they are."""
        self.varying = {i: Variable(self.labels[i], self.leaves[i]) for i in sorted(positions)}
        self.variables = list(self.varying.values())
        arguments = zip(self.names, map(leaves, self.positions))
        self.unchecked = [name for name, own in arguments if own and not self.varying.keys() & own]

    def arguments(self, values: Iterable[Value] | None = None) -> Any:
        """f's arguments, with these values for the variables. Copies, as f may work in place."""
        values = values or (self.value(v)[()] for v in self.varying.values())
        given = dict(zip(self.varying, values))
        chosen = (given.get(i, x) for i, x in enumerate(self.leaves))
        return rebuild(self.trees, (x.copy() if isinstance(x, np.ndarray) else x for x in chosen))

    def result(self, f: Function | None = None) -> Any:
        """What f returns at the variables' present values, or what another function does."""
        return list_as_array((f or self.f)(*self.arguments()))

    def arrays(self, f: Function | None = None) -> list[Array]:
        """The outputs of f, or of another function, as NumPy arrays."""
        return [real_array(plain(out), "f's result") for out in leaves(self.result(f))]


def plain(x: Any) -> Any:
    """The NumPy array in a Tensor, or in an array of PyTorch or JAX. Anything else stays."""
    if library := library_of(x):
        return x.numpy(force=True) if library == "torch" else np.asarray(x)
    return x.node.value if isinstance(x, Tensor) else x


def library_of(x: Any) -> str | None:
    """The name of PyTorch's or JAX's module, if x is one of their arrays."""
    return {"torch": "torch", "jaxlib": "jax"}.get(type(x).__module__.partition(".")[0])


def list_as_array(value: Any) -> Any:
    """A list of numbers is one array. Anything else stays."""
    is_numbers = isinstance(value, list) and all(isinstance(x, int | float) for x in leaves(value))
    return real_array(value, "an input") if is_numbers else value


def _leaf_names(name: str, tree: Any) -> Iterator[str]:
    if isinstance(tree, dict | list | tuple):
        for key, item in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from _leaf_names(f"{name}[{key!r}]", item)
    elif tree is not None:
        yield (isinstance(tree, Tensor) and tree.name) or name


def _parameter_names(f: Function, count: int) -> list[str]:
    names = []
    with suppress(TypeError, ValueError):  # most functions written in C have no signature
        parameters = inspect.signature(getattr(f, "forward", f)).parameters
        names = [name for name, p in parameters.items() if p.kind < p.VAR_POSITIONAL]
    return [names[i] if i < len(names) else f"input {i}" for i in range(count)]


class TensorFunction(Subject):
    """A function of Tensors, whose gradients come from the engine."""

    def __init__(self, f: Function, inputs: Inputs, fixed: Inputs, wrt: dict[str, Tensor]) -> None:
        super().__init__(f, inputs, fixed)
        numbers = self.having("f" if wrt or "f" in self.kinds else "iu")  # whole ones, if no others
        # Among tensors, requires_grad says which to check, unless none of them requires it.
        wishes = [getattr(x, "requires_grad", None) for x in self.leaves]
        self.vary(i for i in numbers if wishes[i] is not False or not (wrt or any(wishes)))
        self.closed_over = list(wrt.values())
        self.variables[:0] = map(Variable, wrt, wrt.values())

    def run(self) -> tuple[list[Tensor], list[Value]]:
        """Record one call. Returns the variables as Tensors, and the outputs."""
        for tensor, variable in zip(self.closed_over, self.variables):
            tensor.node.value = self.value(variable)
        given = [Tensor(self.value(v), True, name=v.name).node for v in self.varying.values()]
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

    def with_its_own_backward(self) -> Subject:
        """f as a function of PyTorch or JAX, if it is one."""
        names = {"torch", "jax"} & sys.modules.keys()
        given = names.intersection(map(library_of, self.leaves))
        with suppress(Exception):  # PyTorch's Functions let our Tensors through: see if one is run
            if self.closed_over or not (given or (names and names & frames_of(self.result).keys())):
                return self
        # float32 is for an f that closes over float32 tensors, which do not mix with float64.
        tries = [Foreign(self, n, t) for t in (np.float64, np.float32) for n in given or names]
        for theirs in tries:
            with suppress(Exception):
                if theirs.library.__name__ in map(library_of, theirs.result()):
                    return theirs
        return tries[0] if given else self


class GradientFunction(TensorFunction):
    """Another subject's backward pass, as a function of its variables and its upstream gradient."""

    def __init__(self, inner: TensorFunction, upstream: list[Array]) -> None:
        self.inner, self.upstream = inner, [Variable("upstream", u) for u in upstream]
        self.variables = [*inner.variables, *self.upstream]
        self.leaves, self.moved = inner.leaves, inner.moved

    def run(self) -> tuple[list[Tensor], list[Value]]:
        upstream = [Tensor(self.value(u), True) for u in self.upstream]
        tensors, found = self.inner.at(self.moved).pulled_back(upstream)
        return [*tensors, *upstream], found


class Foreign(Subject):
    """A function of PyTorch or JAX, with its own backward pass. We never import either."""

    def __init__(self, ours: Subject, name: str, dtype: type) -> None:
        super().__init__(ours.f, ours.trees, ())
        self.library, self.is_torch, self.dtype = sys.modules[name], name == "torch", dtype
        # Beside arrays, a Python number is a setting, for which backward gives no gradient.
        self.vary({i for i in ours.varying if hasattr(self.leaves[i], "shape")} or ours.varying)
        self.leaves, self.uses_float32 = list(map(plain, self.leaves)), dtype is np.float32

    def _converted(self, x: Any) -> Any:
        convert = self.library.tensor if self.is_torch else self.library.numpy.asarray
        is_array = isinstance(x, np.ndarray)
        return convert(x.astype(self.dtype) if x.dtype.kind == "f" else x) if is_array else x

    def _outputs(self, values: list[Any]) -> list[Any]:
        copies = [x * 1 for x in values]  # f may work in place
        return leaves(self.f(*map_leaves(self._converted, self.arguments(copies))))

    def _run(self, upstream: list[Array] | None) -> Any:
        """The outputs of f, or the gradients if the upstream ones are given."""
        with self.library.enable_grad() if self.is_torch else self.library.enable_x64():
            values = [self._converted(self.value(v)) for v in self.variables]
            values = [x.requires_grad_() for x in values] if self.is_torch else values
            if upstream is None:
                return self._outputs(values)

            def total(xs: list[Any]) -> Any:
                pairs = zip(self._outputs(xs), map(self._converted, upstream))
                return sum((y * g).sum() for y, g in pairs)

            if self.is_torch:
                return self.library.autograd.grad(total(values), values, materialize_grads=True)
            return self.library.grad(total)(values)

    def result(self, f: Function | None = None) -> Any:
        return super().result(f) if f else self._run(None)

    def claims(self, upstream: list[Array]) -> list[Array | None]:
        return list(map(plain, self._run(upstream)))


def frames_of(call: Callable[[], object]) -> dict[str, list[FrameType]]:
    """The Python functions that run in a call, by package. A frame keeps its last values."""
    found, tracer = defaultdict(list), sys.gettrace()
    sys.settrace(lambda f, *_: found[f.f_globals.get("__name__", "").split(".")[0]].append(f))
    try:
        call()
    finally:
        sys.settrace(tracer)
    return found


class Loan(Hook):
    """Gives Tensors back as they were: those of wrt, and those that f sets, like running means."""

    def __init__(self, wrt: Iterable[Tensor] | Mapping[str, Tensor] | None) -> None:
        self.before: dict[Tensor, Any] = {}
        wrt = [wrt] if isinstance(wrt, Tensor) else wrt
        names: dict[Tensor, str] = {}
        for item in wrt.items() if isinstance(wrt, Mapping) else wrt or ():
            name, x = item if isinstance(item, tuple) else (getattr(item, "name", None), item)
            if not isinstance(x, Tensor) or x.op is not None or x.dtype.kind != "f":
                raise TypeError("wrt must hold leaf Tensors of floats, such as model.parameters()")
            names.setdefault(x, str(name or "wrt"))
        self.named, given = {}, list(names.values())
        for i, (x, name) in enumerate(names.items()):
            self.named[f"{name}[{given[:i].count(name)}]" if given.count(name) > 1 else name] = x
            self.move(x)
            x.node.tracked, x.node.grad = True, None

    def move(self, tensor: Value) -> None:
        self.before.setdefault(tensor, (tensor.node.value, tensor.node.tracked, tensor.node.grad))

    def write(self, tensor: Value, value: Value) -> bool:
        self.move(tensor)
        return False

    def close(self) -> None:
        for tensor, state in self.before.items():
            tensor.node.value, tensor.node.tracked, tensor.node.grad = state
