"""Derivatives of functions: grad and its relatives. None of them touches a .grad."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from autograd.backprop import seed_for
from autograd.graph import Function, Value, is_tracing, mode, switched
from autograd.support.errors import NO_GRAPH
from autograd.support.trees import leaves_like, rebuild
from autograd.tensor import Tensor
from autograd.transforms.call import Argnums, Call, as_tensor, call_with, pull_back, sweep_to
from autograd.transforms.transformed import Transformed


def gradients(loss: Tensor, tensors: Iterable[Tensor], create_graph: bool = False) -> list[Value]:
    """The gradient of loss for each Tensor, or None where it has none. The graph is kept.

    With create_graph, the gradients are Tensors that can be differentiated again.
    """
    if not getattr(loss, "requires_grad", False):
        raise RuntimeError(NO_GRAPH)
    with switched(recording=create_graph or (mode.recording and mode.nesting > 0)):
        found = sweep_to(list(tensors), [(loss, seed_for(loss.node, None))], mode.recording)
    own_copy = Tensor if create_graph else np.array
    return [own_copy(g) if isinstance(g, np.ndarray | np.generic) else g for g in found]


def grad(
    f: Function, argnums: Argnums = 0, has_aux: bool = False, *, argnum: Argnums | None = None
) -> Function:
    """A function that returns f's gradient, nested like the argument (or tuple of arguments).

    With has_aux, f returns (value, aux), and the new function returns (gradient, aux).
    """
    return Transformed(_grad, f, either(argnums, argnum), has_aux)


def value_and_grad(
    f: Function, argnums: Argnums = 0, has_aux: bool = False, *, argnum: Argnums | None = None
) -> Function:
    """A function that returns f's value, which is one number, and its gradient."""
    return Transformed(_value_and_grad, f, either(argnums, argnum), has_aux)


def elementwise_grad(
    f: Function, argnums: Argnums = 0, *, argnum: Argnums | None = None
) -> Function:
    """The gradient of the sum of f's results: f'(x) at each entry, if f treats each entry alone."""
    return Transformed(_elementwise_grad, f, either(argnums, argnum))


def either(argnums: Argnums, argnum: Argnums | None) -> Argnums:
    """HIPS autograd spells it `argnum`."""
    if argnum is not None and argnums != 0:
        raise TypeError("argnum is another spelling of argnums: give only one of them")
    return argnums if argnum is None else argnum


def _grad(f: Function, args: Any, kwargs: Any, argnums: Argnums, has_aux: bool) -> Any:
    call = _call_for_one_number(f, args, kwargs, argnums, has_aux)
    return (_gradient_of_sum(call), call.aux) if has_aux else _gradient_of_sum(call)


def _value_and_grad(f: Function, args: Any, kwargs: Any, argnums: Argnums, has_aux: bool) -> Any:
    call = _call_for_one_number(f, args, kwargs, argnums, has_aux)
    value = call.results.of(call.output)
    return (value, call.aux) if has_aux else value, _gradient_of_sum(call)


def _elementwise_grad(f: Function, args: Any, kwargs: Any, argnums: Argnums) -> Any:
    return _gradient_of_sum(call_with(f, args, kwargs, argnums))


def _call_for_one_number(*how: Any) -> Call:
    call = call_with(*how)
    out = call.output
    if not isinstance(out, Tensor) or out.size != 1:
        found = f"shape {out.shape}" if isinstance(out, Tensor) else type(out).__name__
        cure = "pass has_aux=True" if isinstance(out, tuple) else "sum the result"
        raise ValueError(f"grad needs f to return one number, not {found}: {cure}, or use jacobian")
    return call


def _gradient_of_sum(call: Call) -> Any:
    seeds = [(out, np.ones(out.shape, out.dtype)[()]) for out in call.outputs]
    found = pull_back(call.variables, seeds, call.results.are_tracked)
    return call.results.of(rebuild(call.argument, found))


def vjp(f: Function, *primals: Any) -> tuple[Any, Function]:
    """f's value, and a function from an upstream gradient to a gradient for each argument."""
    call = Call(lambda args: f(*args), primals)

    def pullback(upstream: Any) -> Any:
        given = leaves_like(call.output, upstream, "the upstream gradient")
        results = call.results.given(given)
        results.are_tensors |= is_tracing()
        seeds = _paired(call.outputs, given, "the upstream gradient", results.are_tracked)
        return results.of(rebuild(primals, pull_back(call.variables, seeds, results.are_tracked)))

    return call.results.of(call.output), pullback


def jvp(f: Function, primals: Any, tangents: Any) -> tuple[Any, Any]:
    """f's value and its derivative along tangents. Give a tuple of each for several arguments."""
    if not isinstance(primals, tuple):
        primals, tangents = (primals,), (tangents,)
    directions = leaves_like(primals, tangents, "the tangents")
    call = Call(lambda args: f(*args), primals, tangents)
    upstream, pulled = recorded_backward_pass(call)
    tracked = call.results.are_tracked
    pushed = pull_back(upstream, _paired(pulled, directions, "a tangent", tracked), tracked)
    return call.results.of(call.output), call.results.of(rebuild(call.output, pushed))


def recorded_backward_pass(call: Call) -> tuple[list[Tensor], list[Tensor]]:
    """A variable u for each output, and the gradients Jᵀ u, where J is the Jacobian.

    Their own Jacobian, with respect to u, is Jᵀ. So a sweep back from them with the seed v gives
    J v. That is forward mode, and it needs no rules of its own.
    """
    upstream = [
        Tensor(np.zeros(out.shape, out.dtype if out.requires_grad else float), requires_grad=True)
        for out in call.outputs
    ]
    pulled = pull_back(call.variables, zip(call.outputs, upstream), tracked=True)
    return upstream, [as_tensor(g) for g in pulled]


def hvp(f: Function, primals: Any, tangents: Any) -> Any:
    """The Hessian of f times tangents, without forming the Hessian. Arguments are as for jvp."""
    argnums = tuple(range(len(primals))) if isinstance(primals, tuple) else 0
    return jvp(grad(f, argnums), primals, tangents)[1]


def _paired(outputs: list[Tensor], given: list[Value], what: str, tracked: bool) -> list[Any]:
    """Each output with the caller's seed for it, in the output's dtype."""
    pairs = []
    for out, seed in zip(outputs, map(as_tensor, given)):
        if seed.shape != out.shape:
            raise ValueError(f"{what} has shape {seed.shape}: pass one of shape {out.shape}")
        seed = seed if seed.dtype == out.dtype else seed.astype(out.dtype)
        pairs.append((out, seed if tracked or is_tracing() else seed.data))
    return pairs
