"""Batching rules for operations that read or write chosen entries."""

from typing import Any

import numpy as np

from autograd.graph import Value, known
from autograd.ops.indexing import groups
from autograd.program.program import example_of
from autograd.transforms.batching.replay import Args, Batch, lined_up, rule_of, stacked


def _batch_key(key: Args, ndim: int, rows: Any) -> tuple[Args, tuple[int, ...] | None]:
    """A key for an array with a batch axis, whose rows are `rows`, and ndim other axes.

    When index arrays are apart, NumPy puts their axes first. The second result is the order of
    axes that gives each example's own layout again, or None if it has that already.
    """
    arrays = [i for i, x in enumerate(key) if not (x is None or x is ... or type(x) is slice)]
    are_together = not arrays or arrays[-1] - arrays[0] == len(arrays) - 1
    is_basic = all(type(key[i]) is int for i in arrays)
    if (are_together or is_basic) and not any(type(x) is Batch for x in key):
        return (slice(None), *key), None

    ranks = [1 if _is_mask(key[i]) else getattr(key[i], "ndim", 0) for i in arrays]
    rank, before = max(ranks), 0
    if are_together:
        taken = sum(np.ndim(x) if _is_mask(x) else x is not None and x is not ... for x in key)
        before = sum(ndim - taken if x is ... else 1 for x in key[: arrays[0]])
    new_key = (rows.reshape(-1, *(1,) * rank), *(lined_up(x, rank) for x in key))
    order = (0, *range(rank + 1, rank + before + 1), *range(1, rank + 1))
    return new_key, order if before and rank else None


def _is_mask(part: Any) -> bool:
    return type(part) is bool or getattr(part, "dtype", None) == np.bool_


def _has_varying_mask(parts: Args) -> bool:
    return any(type(x) is Batch and _is_mask(x.value) for x in parts)


def _for_writing(value: Any, key: Args, steps: Args, shape: Any, size: int) -> Any:
    """The value and the key with which `x[key] = value` writes to every example of x."""
    ndim = np.broadcast_to(0, shape)[tuple(map(example_of, steps))].ndim
    key, order = _batch_key(key, len(shape), np.arange(size))
    if type(value) is Batch or order:
        value = Batch(stacked(value, size))
        value = lined_up(value.reshape(value.shape[max(value.ndim - ndim, 0) :]), ndim)
    return np.moveaxis(value, range(len(order)), order) if order else value, *key


@rule_of(known.index)
def _index(step: Any, args: Args, size: int) -> Value:
    x, *key = args
    source, rows = (x.value, np.arange(size)) if type(x) is Batch else (x[None], np.zeros(1, int))
    new_key, order = _batch_key(key, x.ndim, rows)
    result = step.op.apply((source, *new_key), {})
    return np.moveaxis(result, order, range(len(order))) if order else result


@rule_of(known.assign)
def _assign(step: Any, args: Args, size: int) -> Value:
    x, value, *key = args
    if _has_varying_mask(key):
        return None
    write = _for_writing(value, key, step.args[2:], step.shape, size)
    return step.op.apply((stacked(x, size), *write), {})


@rule_of(known.scatter_add)
def _scatter_add(step: Any, args: Args, size: int) -> Value:
    if _has_varying_mask(args):
        return None
    parts, lengths = [], step.options["lengths"]
    for (piece, *key), (_, *steps) in zip(groups(args, lengths), groups(step.args, lengths)):
        parts += _for_writing(Batch(stacked(piece, size)), key, steps, step.shape, size)
    options = {"shape": (size, *step.shape), "lengths": tuple(n + 1 for n in lengths)}
    return step.op.apply(tuple(parts), options)
