"""Derivatives of functions: grad and its relatives. None of them touches a .grad.

Plain arguments give plain results. Inside another derivative, or given Tensors, the sweep runs
on Tensors instead, so that its result can be differentiated again.
"""

import functools
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from autograd.backprop import backpropagate, history, seed_for
from autograd.graph import Node, Value, clock, mode, new_tensor, switched
from autograd.ops.elementwise import identity
from autograd.support.errors import NO_GRAPH
from autograd.support.hooks import is_tracing
from autograd.support.trees import leaves, leaves_like, map_leaves, rebuild
from autograd.tensor import Tensor

Function: TypeAlias = Callable[..., Any]
Argnums: TypeAlias = int | Sequence[int]
Seeds: TypeAlias = Iterable[tuple[Tensor, Value]]  # outputs, each with its upstream gradient


def gradients(loss: Tensor, tensors: Iterable[Tensor]) -> list[Value]:
    """The gradient of loss for each Tensor, or None where it has none. The graph is kept."""
    if not getattr(loss, "requires_grad", False):
        raise RuntimeError(NO_GRAPH)
    with switched(recording=mode.recording and mode.nesting > 0):
        found = sweep_to(list(tensors), [(loss, seed_for(loss.node, None))], mode.recording)
    return [np.array(g) if isinstance(g, np.ndarray | np.generic) else g for g in found]


def sweep_to(targets: list[Tensor], seeds: Seeds, on_tensors: bool) -> list[Value]:
    """Sweep only the paths that lead from the targets to the seeds."""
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
    found = backpropagate(order, totals, wanted, on_tensors)
    return [_own_handle(found.get(target.node)) for target in targets]


class Call:
    """One recorded call of f, ready to send gradients back to its argument."""

    def __init__(self, f: Callable[[Any], Any], argument: Any, others: Any = ()) -> None:
        given = [x for x in leaves((argument, others)) if isinstance(x, Tensor)]
        self.keeps_tensors = bool(given) or mode.nesting > 0 or is_tracing()
        self.tracks_result = mode.recording and (
            mode.nesting > 0 or any(x.requires_grad for x in given)
        )

        start = next(clock)
        with switched(recording=True, nesting=mode.nesting + 1):
            self.argument = map_leaves(_variable, argument)
            self.output = map_leaves(_as_tensor, f(map_leaves(_own_handle, self.argument)))
        self.variables: list[Tensor] = leaves(self.argument)
        if mode.recording and not self.tracks_result:
            self._notice_outer_graph(start)

    def _notice_outer_graph(self, start: int) -> None:
        if all(
            node.time > start
            for node in history((x.node for x in leaves(self.output)), since=start)
        ):
            return
        self.tracks_result = self.keeps_tensors
        if not self.keeps_tensors:
            warnings.warn(
                "f uses Tensors that require a gradient, but plain arguments give plain results, "
                "which backward() cannot go through. If it must, pass the argument as a Tensor; "
                "if not, make this call under no_grad().",
                stacklevel=4,
            )

    def pull_back(self, seeds: Seeds) -> list[Value]:
        """The gradient of each variable, given those of some outputs."""
        with switched(recording=self.tracks_result):
            found = sweep_to(self.variables, seeds, self.tracks_result)
        return [
            np.zeros(x.shape, x.dtype) if g is None else g for x, g in zip(self.variables, found)
        ]

    def result(self, tree: Any) -> Any:
        """Values in the form that the caller should get them."""

        def convert(value: Value) -> Value:
            if not isinstance(value, Tensor):
                return Tensor(value) if self.keeps_tensors else np.array(value)[()]
            if not self.keeps_tensors:
                return value.data.copy()[()]
            return _own_handle(value) if self.tracks_result else value.detach()

        return map_leaves(convert, tree)


def _as_tensor(value: Value) -> Tensor:
    return _own_handle(value) if isinstance(value, Tensor) else Tensor(value)


def _own_handle(value: Value) -> Value:
    """Another Tensor for the same node, so that an assignment to one does not reach the other."""
    return new_tensor(value.node) if isinstance(value, Tensor) else value


def _variable(value: Value) -> Tensor:
    """A new node for each argument, so that nested derivatives cannot mistake each other's."""
    if not isinstance(value, Tensor):
        return Tensor(value, requires_grad=True)
    variable: Tensor = identity(value) if value.dtype.kind == "f" else value.astype(float)
    variable.requires_grad = True
    variable.name = value.name
    return variable


def _call_with(f: Function, argnums: Argnums, args: Sequence[Any], kwargs: dict[str, Any]) -> Call:
    """Record f as a function of the chosen arguments."""
    positions = list(argnums) if isinstance(argnums, Sequence) else [argnums]
    if not all(-len(args) <= i < len(args) for i in positions):
        raise TypeError(f"argnums is {argnums}, but f was given {len(args)} positional arguments")
    positions = [i % len(args) for i in positions]
    if len(set(positions)) < len(positions):
        raise ValueError(f"argnums {argnums} names an argument twice")

    def of_chosen(chosen: Any) -> Any:
        replaced = dict(zip(positions, chosen if isinstance(argnums, Sequence) else [chosen]))
        return f(*(replaced.get(i, arg) for i, arg in enumerate(args)), **kwargs)

    chosen = tuple(args[i] for i in positions)
    return Call(of_chosen, chosen if isinstance(argnums, Sequence) else chosen[0], (args, kwargs))


def value_and_grad(f: Function, argnums: Argnums = 0) -> Function:
    """A function that returns f's value, which is one number, and its gradient."""

    @functools.wraps(f)
    def value_and_gradient(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        call = _call_with(f, argnums, args, kwargs)
        out = call.output
        if not isinstance(out, Tensor) or out.size != 1:
            found = f"shape {out.shape}" if isinstance(out, Tensor) else type(out).__name__
            raise ValueError(
                f"grad needs f to return one number, not {found}: sum the result, or use jacobian"
            )
        found_gradients = call.pull_back([(out, seed_for(out.node, None))])
        return call.result(out), call.result(rebuild(call.argument, found_gradients))

    return value_and_gradient


def grad(f: Function, argnums: Argnums = 0) -> Function:
    """A function that returns f's gradient, nested like the argument (or tuple of arguments)."""
    both = value_and_grad(f, argnums)
    return functools.wraps(f)(lambda *args, **kwargs: both(*args, **kwargs)[1])


def vjp(f: Function, *primals: Any) -> tuple[Any, Function]:
    """f's value, and a function from an upstream gradient to a gradient for each argument."""
    call = Call(lambda args: f(*args), primals)
    keeps, tracks = call.keeps_tensors, call.tracks_result

    def pullback(upstream: Any) -> Any:
        given = leaves_like(call.output, upstream, "the upstream gradient")
        tensors = [g for g in given if isinstance(g, Tensor)]
        call.keeps_tensors = keeps or bool(tensors)
        call.tracks_result = mode.recording and (tracks or any(g.requires_grad for g in tensors))
        outputs = leaves(call.output)
        seeds: list[Value] = [
            _matched(g, out, "the upstream gradient") for g, out in zip(given, outputs)
        ]
        if not call.tracks_result and not is_tracing():
            seeds = [seed.data for seed in seeds]
        return call.result(rebuild(primals, call.pull_back(zip(outputs, seeds))))

    return call.result(call.output), pullback


def _matched(value: Value, like: Tensor, what: str) -> Tensor:
    tensor = _as_tensor(value)
    if tensor.shape != like.shape:
        raise ValueError(f"{what} has shape {tensor.shape}: pass one of shape {like.shape}")
    return tensor if tensor.dtype == like.dtype else tensor.astype(like.dtype)


def jvp(f: Function, primals: Any, tangents: Any) -> tuple[Any, Any]:
    """f's value and its derivative along tangents. Give a tuple of each for several arguments."""
    if not isinstance(primals, tuple):
        primals, tangents = (primals,), (tangents,)
    directions = leaves_like(primals, tangents, "the tangents")
    call = Call(lambda args: f(*args), primals, tangents)

    # The backward pass is linear in its seed u, so its own backward pass is the forward derivative.
    outputs = leaves(call.output)
    seeds = [
        Tensor(np.zeros(out.shape, out.dtype if out.requires_grad else float), True)
        for out in outputs
    ]
    tracks_result, call.tracks_result = call.tracks_result, True
    pulled = [_as_tensor(g) for g in call.pull_back(zip(outputs, seeds))]
    matched: list[Value] = [_matched(v, x, "a tangent") for v, x in zip(directions, call.variables)]
    call.tracks_result, call.variables = tracks_result, seeds
    if not tracks_result and not is_tracing():
        matched = [v.data for v in matched]
    pushed = call.pull_back(zip(pulled, matched))
    return call.result(call.output), call.result(rebuild(call.output, pushed))


def hvp(f: Function, primals: Any, tangents: Any) -> Any:
    """The Hessian of f times tangents, without forming the Hessian. Arguments are as for jvp."""
    argnums = tuple(range(len(primals))) if isinstance(primals, tuple) else 0
    return jvp(grad(f, argnums), primals, tangents)[1]


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """A function that returns all of f's derivatives, in the shape output.shape + input.shape."""

    @functools.wraps(f)
    def jacobian_of_f(*args: Any, **kwargs: Any) -> Any:
        call = _call_with(f, argnums, args, kwargs)

        def row(out: Tensor, i: int) -> list[Value]:
            # Selecting the entry keeps the others' infinite derivatives out of its row.
            with switched(recording=True):
                entry: Any = np.where(np.arange(out.size).reshape(out.shape) == i, out, 0)
            return call.pull_back([(entry, np.ones(entry.shape, entry.dtype))])

        def blocks(out: Tensor) -> Any:
            rows = [row(out, i) for i in range(out.size)]
            stacked = [
                np.stack([r[k] for r in rows]) if rows else np.zeros(0, x.dtype)
                for k, x in enumerate(call.variables)
            ]
            shaped = (m.reshape(out.shape + x.shape) for m, x in zip(stacked, call.variables))
            return rebuild(call.argument, shaped)

        return call.result(map_leaves(blocks, call.output))

    return jacobian_of_f


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """A function that returns all of f's second derivatives."""
    return jacobian(jacobian(f, argnums), argnums)
