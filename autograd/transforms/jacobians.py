"""Whole Jacobians and Hessians. One sweep gives one row, and a batched sweep gives many at once."""

from typing import Any

import numpy as np

from autograd.backprop import history
from autograd.graph import Function, Node, Value, is_tracing, known, mode, switched
from autograd.program.program import Program
from autograd.support.masks import NeedsMasks, can_wait, has_nan
from autograd.support.trees import leaves, map_leaves, rebuild
from autograd.tensor import Tensor
from autograd.transforms.batching import Batch, run_batched, stacked
from autograd.transforms.call import Argnums, Call, call_with, pull_back
from autograd.transforms.derivatives import either, recorded_backward_pass
from autograd.transforms.tracing import VaryingTracer, has_users_rule, masks_only_if_needed
from autograd.transforms.transformed import Transformed

FEW_ROWS = 4  # so many sweeps take less time than tracing one
CHUNK = 2**21  # the most entries that a batched sweep should hold at one time

Blocks = list[list[Value]]  # for each output, a matrix for each variable


def jacobian(
    f: Function,
    argnums: Argnums = 0,
    mode: str = "auto",
    *,
    has_aux: bool = False,
    argnum: Argnums | None = None,
) -> Function:
    """A function that returns all of f's derivatives, in the shape output.shape + input.shape.

    The work of "reverse" mode grows with the number of outputs, and that of "forward" mode with
    the number of inputs. "auto" chooses between them.
    """
    if mode not in ("auto", "forward", "reverse"):
        raise ValueError(f'mode must be "auto", "forward" or "reverse", not {mode!r}')
    return Transformed(_jacobian, f, either(argnums, argnum), mode, has_aux)


def hessian(
    f: Function, argnums: Argnums = 0, *, has_aux: bool = False, argnum: Argnums | None = None
) -> Function:
    """A function that returns all of f's second derivatives."""
    argnums = either(argnums, argnum)
    return jacobian(jacobian(f, argnums, has_aux=has_aux), argnums, has_aux=has_aux)


def _jacobian(f: Function, args: Any, kwargs: Any, argnums: Any, way: str, has_aux: bool) -> Any:
    call = call_with(f, args, kwargs, argnums, has_aux)
    rows, columns = _entries(call.outputs), _entries(call.variables)
    is_tall = rows > max(2 * columns, FEW_ROWS)
    blocks = _by_columns(call) if way == "forward" or (way == "auto" and is_tall) else None
    if blocks is None:
        blocks = [_rows(out, call.variables, call.results.are_tracked) for out in call.outputs]
    shapes = [out.shape + x.shape for out in call.outputs for x in call.variables]
    nesting = map_leaves(lambda _: call.argument, call.output)
    result = rebuild(nesting, (m.reshape(shape) for m, shape in zip(leaves(blocks), shapes)))
    is_new_array = type(result) is np.ndarray and result.flags.carray and call.output.size > 1
    if call.results.are_tensors or not is_new_array:  # a large matrix is not copied for nothing
        result = call.results.of(result)
    return (result, call.aux) if has_aux else result


def _by_columns(call: Call) -> Blocks | None:
    """Forward mode: the rows of Jᵀ. It returns None where reverse mode must do the work."""
    # Forward mode differentiates the rules, and a user's rule may not allow that.
    if any(has_users_rule(x.op, x.options) for x in _nodes_between(call.variables, call.outputs)):
        return None
    upstream, pulled = recorded_backward_pass(call)
    columns = [_rows(g, upstream, call.results.are_tracked) for g in pulled]
    transposed = [[m.T.astype(x.dtype) for m in own] for own, x in zip(columns, call.variables)]
    blocks = [[own[i] for own in transposed] for i in range(len(upstream))]
    if is_tracing() or not _has_nan(columns):
        return blocks
    if call.results.are_tracked:
        return None
    for out, row in zip(call.outputs, blocks):  # perhaps 0 times infinity: ask reverse mode
        with switched(recording=True):
            doubtful = np.isnan(np.concatenate(row, axis=1)).any(axis=1)
            entries = out.reshape(-1)[doubtful]
        for block, again in zip(row, _rows(entries, call.variables, tracked=False)):
            block[doubtful] = again
    return blocks


def _rows(out: Tensor, variables: list[Tensor], tracked: bool) -> list[Value]:
    """For each variable, a matrix whose row i is the gradient of entry i of out."""
    positions = np.arange(out.size).reshape(out.shape)

    def row(i: Value) -> list[Value]:
        seed = known.one_hot(i, classes=out.size, dtype=out.dtype).reshape(out.shape)
        return pull_back(variables, [(out, seed)], tracked)

    def masked_row(i: Value) -> list[Value]:
        # Selecting the entry keeps the others' infinite derivatives out of its row.
        with switched(recording=True):
            entry: Any = np.where(positions == i, out, 0) if out.size > 1 else out
        return pull_back(variables, [(entry, np.ones(entry.shape, entry.dtype))], tracked)

    def all_at_once(can_trace_again: bool) -> list[Value] | None:
        with switched(recording=tracked):
            is_quick = can_trace_again and can_wait(_nodes_between(variables, [out]), True)
        found = _in_batches(row if is_quick else masked_row, out.size, masks=not is_quick)
        if is_quick and _has_nan(found):
            raise NeedsMasks
        return found

    found = None
    if not out.size or not out.requires_grad:
        found = [np.zeros((out.size, x.size), x.dtype) for x in variables]
    elif out.size > FEW_ROWS and (mode.hook is None or is_tracing()):
        found = masks_only_if_needed(all_at_once)
    if found is None:
        rows = zip(*map(masked_row, range(out.size)))
        found = [np.stack(parts) if out.size > 1 else parts[0] for parts in rows]
    return [m.reshape(out.size, x.size) for m, x in zip(found, variables)]


def _in_batches(row: Function, count: int, masks: bool) -> list[Value] | None:
    """`vmap(row)(arange(count))` in chunks, or None if the sweep cannot be traced."""
    try:
        traced = VaryingTracer("jacobian", masks).trace(row, [np.int64(0)], [False])
    except TypeError:
        return None
    size, chunks = max(1, CHUNK // _most_entries_held(traced.program)), []
    with switched(recording=traced.is_tracked):
        for start in range(0, count, size):
            chosen = np.arange(start, min(start + size, count))
            outputs = run_batched(traced.program, [Batch(chosen), *traced.shared], len(chosen))
            chunks.append([stacked(x, len(chosen)) for x in outputs])
        return [np.concatenate(parts) if len(parts) > 1 else parts[0] for parts in zip(*chunks)]


def _most_entries_held(program: Program) -> int:
    """For one row. A step's result is held until the last step that uses it has run."""
    steps = [step for step in program.steps if not step.is_constant]
    entries = {step: _entries(step.example) for step in steps}
    last_user = {x: step for step in steps for x in step.operands}
    held = most = 1
    for step in steps:
        held += entries[step]
        most = max(most, held)
        held -= sum(entries.get(x, 0) for x in set(step.operands) if last_user[x] is step)
    return most


def _entries(arrays: Any) -> int:
    return sum(map(np.size, leaves(arrays)))


def _nodes_between(variables: list[Tensor], outputs: list[Tensor]) -> list[Node]:
    start = min((x.node.time for x in variables), default=-1)
    nodes = history((out.node for out in outputs), since=start)
    return [node for node in nodes if node.op is not None and node.time > start]


def _has_nan(matrices: Any) -> bool:
    return has_nan(dict(enumerate(leaves(matrices))))  # type: ignore[arg-type]
