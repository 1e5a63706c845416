"""`vmap`: trace a function on one example, then replay it on the whole batch."""

from functools import partial
from typing import Any

import numpy as np

from autograd.graph import Function, Value, is_tracing, mode, switched
from autograd.ops.elementwise import identity
from autograd.support.arrays import is_array_like, owns_its_memory, real_array
from autograd.support.refusals import on_given_arguments
from autograd.support.trees import leaves, leaves_like, rebuild
from autograd.tensor import Tensor
from autograd.transforms import tracing
from autograd.transforms.batching import Batch, run_batched, stacked
from autograd.transforms.call import as_tensor, numbers_of, own_handle, requires_grad
from autograd.transforms.draws import draw_ahead
from autograd.transforms.repeating import NeedsLoop, by_leaf, private_copy, trace_once
from autograd.transforms.transformed import Transformed, starts_with_self

AXIS = int, np.integer, type(None)


def vmap(f: Function, in_axes: Any = 0, out_axes: Any = 0) -> Function:
    """A function that applies f to each example along an axis, and stacks the results.

    f is traced once, and each operation then runs on the whole batch. If f has effects, or uses
    something that cannot be checked, it runs once for each example instead.

    Args:
        f: a function of one example.
        in_axes: an axis, or a tuple with an item for each positional argument. An item of None
            shares its argument among all examples. Items may be nested like their arguments.
        out_axes: where the examples' axis goes in the results. It may be nested like them.

    >>> vmap(np.dot, (0, None))(np.eye(2), np.array([3.0, 4.0]))
    array([3., 4.])
    """
    return Transformed(_vmap, f, tuple(in_axes) if type(in_axes) is list else in_axes, out_axes)


def _vmap(f: Function, args: Any, kwargs: Any, in_axes: Any, out_axes: Any) -> Any:
    if starts_with_self(f, args) and not (type(in_axes) is tuple and len(in_axes) == len(args)):
        in_axes = (None, *(in_axes if type(in_axes) is tuple else [in_axes] * len(args[1:])))
    values = leaves((args, kwargs))
    axes = _axis_of_each(args, in_axes, "in_axes") + [0] * len(leaves(kwargs))
    mapped = [i for i, axis in enumerate(axes) if axis is not None]
    batches = {i: _examples_first(values[i], axes[i]) for i in mapped}
    size = common_length(list(batches.values()), "vmap")

    def on_one_example(*examples: Value, share: Function = _private) -> Any:
        given = dict(zip(batches, examples))
        inner = [given[i] if i in given else share(x) for i, x in enumerate(values)]
        inner_args, inner_kwargs = rebuild((args, kwargs), inner)
        return f(*inner_args, **inner_kwargs)

    def finished(nesting: Any, outputs: list[Any], shared: list[Value]) -> Any:
        places = _axis_of_each(nesting, out_axes, "out_axes")
        results = [_placed(x, axis, size) for x, axis in zip(outputs, places)]
        return rebuild(nesting, handed_back(results, [*values, *shared], values))

    def all_at_once(can_trace_again: bool) -> Any:
        examples = [tracing.example_in(x) for x in batches.values()]
        tracked = [requires_grad(x) for x in batches.values()]
        others = [x for x in values if not isinstance(x, np.ndarray | Tensor)]
        tracer = tracing.VaryingTracer("vmap", can_trace_again=can_trace_again)
        make = partial(tracer.trace, on_one_example, examples, tracked)
        traced, inputs = trace_once([f, *others], size, make), list(batches.values())
        inputs += draw_ahead(traced.program, len(inputs), size, reverse=False)
        with switched(recording=traced.is_tracked):
            inputs = [*(Batch(visible(x)) for x in inputs), *traced.shared]
            outputs = run_batched(traced.program, inputs, size)
            return finished(traced.nesting, outputs, traced.shared)

    try:
        return tracing.masks_only_if_needed(all_at_once)
    except NeedsLoop as reason:
        first = reason.traced
    results = []
    with on_given_arguments():
        for i in range(size):
            run = first.replay if first and not i else partial(on_one_example, share=private_copy)
            results.append(run(*(private_copy(x[i]) for x in batches.values())))
    places = _axis_of_each(results[0], out_axes, "out_axes")
    return finished(results[0], list(map(_joined, by_leaf("vmap", results), places)), [])


def _joined(parts: tuple[Value, ...], axis: int | None) -> Any:
    is_shared = axis is None and all(np.array_equal(*map(numbers_of, (x, parts[0]))) for x in parts)
    return parts[0] if is_shared else Batch(np.stack(parts))


def _axis_of_each(tree: Any, axes: Any, what: str) -> list[Any]:
    """An axis for each leaf. An axis that stands for a part of the tree serves all its leaves."""
    found = leaves_like(tree, axes, f"{what}, unless it is one axis or None,", AXIS)
    if not all(isinstance(axis, AXIS) and type(axis) is not bool for axis in found):
        raise ValueError(f"{what} is {axes!r}: give a whole number or None for each array")
    return found


def _examples_first(x: Value, axis: int) -> Value:
    if is_array_like(x) and not isinstance(x, Tensor):
        x = real_array(x, "an argument of vmap", copy=None)
    if not -getattr(x, "ndim", 0) <= axis < getattr(x, "ndim", 0):
        found = f"an array of shape {x.shape}" if hasattr(x, "shape") else repr(x)[:60]
        cure = "Pass an array, or share it: pass it by position, with None in in_axes"
        raise ValueError(f"vmap cannot map over axis {axis} of {found}. {cure}.")
    return np.moveaxis(x, axis, 0) if axis else x


def _private(x: Any) -> Any:
    """A shared array as a Tensor of f's own, so that f can assign to it or index it by example."""
    if isinstance(x, Tensor) and not tracing.is_python_float(x):
        return identity(x).named(x.name)
    return own_handle(Tensor(x)) if type(x) is np.ndarray and x.dtype.kind in "fiub" else x


def _placed(output: Any, axis: int | None, size: int) -> Value:
    if axis is None and type(output) is Batch:
        raise ValueError("out_axes is None for a result that varies with the example: give an axis")
    if axis is None:
        return output
    whole = stacked(output, size)
    if not -whole.ndim <= axis < whole.ndim:
        raise ValueError(f"out_axes is {axis}, but the stacked result has shape {whole.shape}")
    whole = np.moveaxis(whole, 0, axis) if axis else whole
    return whole if type(output) is Batch else whole.copy()


def common_length(arrays: list[Value], name: str) -> int:
    """The length of axis 0, which all the arrays must share."""
    lengths = [len(x) for x in arrays]
    if not lengths:
        raise ValueError(f"{name} needs at least one array to go through")
    if len(set(lengths)) > 1:
        raise ValueError(f"{name} needs axes of the same length, but their lengths are {lengths}")
    return lengths[0]


def visible(x: Value) -> Value:
    """detect_anomaly sees only Tensors, and it must see the gradients that f computes."""
    return x if mode.hook is None or is_tracing() else as_tensor(x)


def handed_back(results: list[Value], inputs: list[Any], arguments: list[Any]) -> list[Value]:
    """Tensors if an argument is one. Each result has memory of its own."""
    as_tensors = any(isinstance(x, Tensor) for x in arguments) or mode.nesting > 0
    taken, own = {id(numbers_of(x)) for x in inputs}, []
    for x in results:
        array = numbers_of(x)
        x = x if owns_its_memory(array) and id(array) not in taken else x.copy()
        taken.add(id(array))
        if as_tensors or requires_grad(x) or (is_tracing() and isinstance(x, Tensor)):
            own.append(as_tensor(x))
        else:
            own.append(numbers_of(x) if x.ndim else numbers_of(x)[()])
    return own
