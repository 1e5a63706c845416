"""Record one call of a function, and send gradients back through it.

Plain arguments give plain results. Inside another derivative, given Tensors, or if the function
uses a tracked Tensor, the sweep runs on Tensors, so that its result can be differentiated again.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from autograd.backprop import backpropagate, history
from autograd.graph import Function, Node, Value, clock, is_tracing, mode, new_tensor, switched
from autograd.ops.elementwise import identity
from autograd.support.trees import leaves, map_leaves
from autograd.tensor import Tensor
from autograd.transforms.items import keeping_gradients
from autograd.transforms.transformed import starts_with_self

WEIGHTS_AS_ARGUMENT = "Pass model.state_dict() to an f that uses nn.functional_call."

Argnums: TypeAlias = int | Sequence[int]
Seeds: TypeAlias = Iterable[tuple[Tensor, Value]]  # outputs, each with its upstream gradient


def sweep_to(
    targets: list[Tensor], seeds: Seeds, on_tensors: bool, wrap: Function | None = None
) -> list[Value]:
    """The gradient of each target, or None. Sweep only the paths from the targets to the seeds."""
    if not targets:
        return []
    totals: dict[Node, Value] = {}
    for output, seed in seeds:
        totals[output.node] = totals[output.node] + seed if output.node in totals else seed
    wanted = {target.node for target in targets}
    between, order = set(wanted), []
    for node in history(totals, since=min(node.time for node in wanted)):
        if node in between or any(type(x) is Node and x in between for x in node.inputs):
            between.add(node)
            order.append(node)
    found = backpropagate(order, totals, wanted, on_tensors, wrap)
    return [own_handle(found.get(target.node)) for target in targets]


def pull_back(variables: list[Tensor], seeds: Seeds, tracked: bool) -> list[Value]:
    """The gradient of each variable, with zeros for none. If tracked, the sweep is recorded."""
    with switched(recording=tracked):
        found = sweep_to(variables, seeds, tracked)
    return [np.zeros(x.shape, x.dtype) if g is None else g for x, g in zip(variables, found)]


@dataclass
class Results:
    """The form in which the caller gets results."""

    are_tensors: bool
    are_tracked: bool

    def given(self, arguments: Any) -> "Results":
        """The form once these arguments also take part."""
        tensors = [x for x in leaves(arguments) if isinstance(x, Tensor)]
        tracked = self.are_tracked or any(x.requires_grad for x in tensors)
        return Results(self.are_tensors or bool(tensors), tracked and mode.recording)

    def of(self, tree: Any) -> Any:
        """The tree, with each leaf in this form."""
        return map_leaves(self._convert, tree)

    def _convert(self, value: Value) -> Value:
        if not isinstance(value, Tensor):
            return Tensor(value) if self.are_tensors else np.array(value)[()]
        if not self.are_tensors:
            return value.data.copy()[()]
        if self.are_tracked or (is_tracing() and not value.requires_grad):
            return own_handle(value)
        return value.detach()


class Call:
    """`f(argument)`, recorded. `others` is whatever else the caller passed to f."""

    def __init__(self, f: Function, argument: Any, others: Any = (), has_aux: bool = False) -> None:
        is_nested = mode.nesting > 0
        self.results = Results(is_nested or is_tracing(), is_nested).given((argument, others))
        start = next(clock)
        with switched(recording=True, nesting=mode.nesting + 1), keeping_gradients() as outputs:
            self.argument = map_leaves(variable, argument)
            output = f(map_leaves(own_handle, self.argument))
            output, self._aux = _pair(output if has_aux else (output, None))
            self.output = map_leaves(as_tensor, output)
            outputs += leaves(self.output)
        self.variables: list[Tensor] = leaves(self.argument)
        self.outputs = outputs
        _check_arguments_are_used(argument, self, start)

        if mode.recording and not self.results.are_tracked and uses_older(self.outputs, start):
            self.results = Results(are_tensors=True, are_tracked=True)

    @property
    def aux(self) -> Any:
        """The second thing that f returned. Only the Tensors in it change their form."""
        return map_leaves(lambda x: self.results.of(x) if isinstance(x, Tensor) else x, self._aux)


def call_with(f: Function, args: Any, kwargs: Any, argnums: Argnums, has_aux: bool = False) -> Call:
    """Record f as a function of the chosen arguments."""
    is_one = not isinstance(argnums, Sequence)
    positions = list(argnums) if isinstance(argnums, Sequence) else [argnums]
    if 0 in positions and starts_with_self(f, args):
        positions = [i + (i >= 0) for i in positions]
    if not all(-len(args) <= i < len(args) for i in positions):
        raise TypeError(f"argnums is {argnums}, but f was given {len(args)} positional arguments")
    positions = [i % len(args) for i in positions]
    if len(set(positions)) < len(positions):
        raise ValueError(f"argnums {argnums} names an argument twice")

    def of_chosen(chosen: Any) -> Any:
        replaced = dict(zip(positions, [chosen] if is_one else chosen))
        return f(*(replaced.get(i, arg) for i, arg in enumerate(args)), **kwargs)

    chosen = tuple(args[i] for i in positions)
    return Call(of_chosen, chosen[0] if is_one else chosen, (args, kwargs), has_aux)


def variable(value: Value) -> Tensor:
    """A new node for each argument, so that nested derivatives cannot mistake each other's."""
    if not isinstance(value, Tensor):
        if hasattr(value, "parameters"):
            raise TypeError(f"a model cannot be differentiated. {WEIGHTS_AS_ARGUMENT}")
        new = Tensor(value, requires_grad=True)
        is_writable = type(value) is np.ndarray and value.flags.writeable
        if is_writable and not (value.ndim and value.flags.forc):
            new.node.layout = value  # it decides what a write in f reaches
        return new
    new = identity(value) if value.dtype.kind == "f" else value.astype(float)
    new.requires_grad, new.name, new.node.layout = True, value.name, value.node.layout
    return new


def _check_arguments_are_used(argument: Any, call: Call, start: int) -> None:
    """Refuse an f that takes a model's weights as its argument, and then uses the model's own."""
    pairs = zip(leaves(argument), call.variables)
    weights = [(x.node, new.node) for x, new in pairs if getattr(x, "_is_weight", False)]
    if weights or isinstance(argument, dict):
        used = set(history((out.node for out in call.outputs), since=start))
        is_mistake = any(own in used and new not in used for own, new in weights)
        if used.isdisjoint(x.node for x in call.variables):  # a state_dict holds only copies
            tensors = [node.handle() for node in used if node.handle]
            shapes = {x.shape for x in tensors if x is not None and x._is_weight}
            is_mistake |= bool(shapes) and shapes <= {x.shape for x in call.variables}
        if is_mistake:
            raise ValueError(f"f uses the model's weights, not its argument. {WEIGHTS_AS_ARGUMENT}")


def own_handle(value: Value) -> Value:
    """Another Tensor for the same node, so that an assignment to one does not reach the other."""
    return new_tensor(value.node) if isinstance(value, Tensor) else value


def as_tensor(value: Value) -> Tensor:
    """A new Tensor for the value. If the value is a Tensor, they share its node."""
    return own_handle(value) if isinstance(value, Tensor) else Tensor(value)


def numbers_of(value: Value) -> Any:
    """A Tensor's array, without telling a tracer: under one, it is only an example."""
    return value.node.value if isinstance(value, Tensor) else value


def requires_grad(value: Value) -> bool:
    """Whether the value is a tracked Tensor."""
    return isinstance(value, Tensor) and value.requires_grad


def uses_older(tensors: Iterable[Tensor], start: int) -> bool:
    """Whether a gradient can flow from these Tensors to one that was made before the start."""
    return any(node.time < start for node in history((x.node for x in tensors), since=start))


def _pair(output: Any) -> Any:
    if not isinstance(output, tuple | list) or len(output) != 2:
        raise TypeError("with has_aux=True, f must return a pair: (its value, anything else)")
    return output
