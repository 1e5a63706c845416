"""Batching rules for operations that rearrange entries, work on matrices, multiply or check."""

import math
import string
from typing import Any

import numpy as np

from autograd.graph import Value, known
from autograd.transforms.batching import replay
from autograd.transforms.batching.replay import Args, Batch, lined_up, reshaped, rule_of, stacked
from autograd.transforms.tracing import VaryingTracer, example_in

# Operations that rearrange entries


@rule_of(known.reshape)
def _reshape(step: Any, args: Args, size: int) -> Value:
    return reshaped(args[0].value, (size, *step.shape))


@rule_of(known.transpose)
def _transpose(step: Any, args: Args, size: int) -> Value:
    return step.op.apply((args[0].value,), {"axes": (0, *(i + 1 for i in step.options["axes"]))})


@rule_of(known.broadcast_to)
def _broadcast_to(step: Any, args: Args, size: int) -> Value:
    return step.op.apply((lined_up(args[0], len(step.shape)),), {"shape": (size, *step.shape)})


@rule_of(known.tile, known.pad, known.diagonal)
def _copies(step: Any, args: Args, size: int) -> Value:
    """Applied to the entries' positions, the operation itself says where each copy comes from."""
    count = math.prod(args[0].shape)
    sources = step.op.forward(np.arange(count).reshape(args[0].shape), **step.options)
    return reshaped(args[0].value, (size, count))[:, sources]


@rule_of(known.diag)
def _diag(step: Any, args: Args, size: int) -> Value:
    entries, k = np.arange(args[0].shape[0]), step.options["k"]
    key = slice(None), entries + max(-k, 0), entries + max(k, 0)
    return known.scatter_add(args[0].value, *key, shape=(size, *step.shape), lengths=(4,))


@rule_of(known.constant_pad)
def _constant_pad(step: Any, args: Args, size: int) -> Value:
    if np.ndim(step.options["constant_values"]) > 1:
        return None
    widths = [[0, 0], *step.options["pad_width"]]
    return step.op.apply((args[0].value,), step.options | {"pad_width": widths})


# Operations on the last axes, which already take stacks


@rule_of(known.inv, known.det, known.cofactors, known.slogdet, known.cholesky, known.pinv)
@rule_of(known.eigh, known.svd, known.qr, known.tril, known.triu)
def _on_matrices(step: Any, args: Args, size: int) -> Value:
    is_stack = len(args) == 1 and args[0].ndim >= 2
    return step.op.apply((args[0].value,), step.options) if is_stack else None


@rule_of(known.pick)
def _pick(step: Any, args: Args, size: int) -> Value:
    return step.op(*(stacked(x, size) for x in args), **step.options)


@rule_of(known.one_hot)
def _one_hot(step: Any, args: Args, size: int) -> Value:
    return step.op(args[0].value, *args[1:], **step.options)


@rule_of(known.solve)
def _solve(step: Any, args: Args, size: int) -> Value:
    a, b = args
    if b.ndim == 1 and type(a) is not Batch and a.ndim == 2:
        return np.linalg.solve(a, b.value.T).T  # one factorisation serves all
    b = b.reshape((*b.shape, 1)) if b.ndim == 1 else b
    ndim = max(a.ndim, b.ndim)
    return reshaped(np.linalg.solve(lined_up(a, ndim), lined_up(b, ndim)), (size, *step.shape))


# Products


def _product(a: Any, b: Any, size: int) -> Value:
    """a @ b for each example. The result may have extra axes of length 1."""
    if type(b) is not Batch and b.ndim <= 2:  # one large product is faster than many small ones
        *rows, inner = a.value.shape
        return reshaped(reshaped(a.value, (math.prod(rows), inner)) @ b, (*rows, *b.shape[1:]))
    if type(a) is not Batch and a.ndim <= 2 and b.ndim == 1:
        return b.value @ a.T
    a = a.reshape((1, *a.shape)) if a.ndim == 1 else a
    b = b.reshape((*b.shape, 1)) if b.ndim == 1 else b
    ndim = max(a.ndim, b.ndim)
    left, right = lined_up(a, ndim), lined_up(b, ndim)
    return left * right if a.shape[-1] == 1 else left @ right


@rule_of(known.matmul)
def _matmul(step: Any, args: Args, size: int) -> Value:
    return reshaped(_product(args[0], args[1], size), (size, *step.shape))


@rule_of(known.outer)
def _outer(step: Any, args: Args, size: int) -> Value:
    a, b = args
    if type(a) is type(b) is Batch:  # twice as fast as broadcasting over short rows
        return np.einsum("ni,nj->nij", a.value, b.value)
    return lined_up(a.reshape((*a.shape, 1)), 2) * lined_up(b, 2)


@rule_of(known.linear)
def _linear(step: Any, args: Args, size: int) -> Value:
    x, weights, bias = (*args, step.options.get("b"))[:3]
    if type(weights) is Batch:
        product = _product(x, Batch(weights.value.mT), size)
        product = Batch(reshaped(product, (size, *x.shape[:-1], weights.shape[0])))
    else:
        product = Batch(known.linear(x.value, weights)) if type(x) is Batch else x @ weights.T
    product = lined_up(product, len(step.shape))
    return product if bias is None else product + lined_up(bias, len(step.shape))


@rule_of(known.einsum)
def _einsum(step: Any, args: Args, size: int) -> Value:
    spec = step.options["spec"]
    letter = next(c for c in string.ascii_letters if c not in spec)
    left, output = spec.split("->")
    terms = [letter * (type(x) is Batch) + term for x, term in zip(args, left.split(","))]
    operands = tuple(x.value if type(x) is Batch else x for x in args)
    return step.op.apply(operands, step.options | {"spec": f"{','.join(terms)}->{letter}{output}"})


# Searches and checks


@rule_of(known.searchsorted)
def _searchsorted(step: Any, args: Args, size: int) -> Value:
    if [i for i, x in enumerate(args) if type(x) is Batch] != [1]:  # the table must be shared
        return None
    return step.op(args[0], args[1].value, *args[2:], **step.options)


@rule_of(known.require)
def _require(step: Any, args: Args, size: int) -> Value:
    """Test all examples at once. Only after a failure, go through them to find which it was."""
    batches = [x for x in args if type(x) is Batch]
    values = [x.value if type(x) is Batch else x for x in args]

    def complain(is_valid: Any, *values: Any) -> None:
        for i in range(size):
            own = [v[i] if type(x) is Batch else v for x, v in zip(args, values)]
            step.op.forward(*own, **step.options)

    def valid(*examples: Value) -> Value:
        supply = iter(examples)
        return step.options["valid"](*(next(supply) if type(x) is Batch else x for x in args))

    examples = [example_in(x.value) for x in batches]
    try:
        traced = VaryingTracer("vmap").trace(valid, examples, [False] * len(batches))
    except TypeError:  # `valid` needs real arrays
        return None
    is_valid = stacked(replay.run_batched(traced.program, batches + traced.shared, size)[0], size)
    step.op(is_valid, *values, valid=lambda is_valid, *values: is_valid, complain=complain)
    return is_valid
