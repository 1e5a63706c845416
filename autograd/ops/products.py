"""Matrix products, and the sums of products that generalise them."""

import string
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from autograd.engine import rules
from autograd.graph import Array, Value
from autograd.ops.declare import built_in, from_engine, implements, operation
from autograd.support.errors import describe
from autograd.support.operands import with_shape
from autograd.support.views import in_c_order

matmul = from_engine(rules.matmul, kind="product")
outer = built_in(
    "outer", np.outer, lambda g, out, a, b: g @ b, lambda g, out, a, b: g.T @ a, kind="product"
)


@implements(np.outer)
def _outer(a: Value, b: Value) -> Value:
    return outer(*(with_shape(v) if np.ndim(v) == 1 else np.ravel(v) for v in (a, b)))


def _times(a: Value, b: Value) -> Value:
    """a @ b. `dot` starts sooner, and is far faster for a batch of one, but loses on the large."""
    is_plain_matrix = type(a) is type(b) is np.ndarray and a.ndim == 2
    return a.dot(b) if is_plain_matrix and (a.size + b.size < 10_000 or len(b) == 1) else a @ b


def _linear_input(g: Value, out: Value, x: Value, W: Value, b: Value = None) -> Value:
    return W.T @ g if x.ndim == 1 else _times(g, W)


def _linear_weight(g: Value, out: Value, x: Value, W: Value, b: Value = None) -> Value:
    if x.ndim == 1:
        return np.outer(g, x)
    if x.ndim > 2:
        g, x = g.reshape(-1, W.shape[0]), x.reshape(-1, W.shape[1])
    return _times(g.T, x)


@operation(_linear_input, _linear_weight, lambda g, out, x, W, b: g, kind="product", inline=True)
def linear(x: Array, W: Array, b: Array | None = None) -> Any:
    """W x + b, for one example or for each row of a batch. W has shape (outputs, inputs)."""
    if W.ndim != 2:
        raise ValueError("W must be a matrix")
    product = W @ x if x.ndim == 1 else _times(x, W.T)
    return product if b is None else product + b


@implements(np.dot)
def _dot(a: Value, b: Value) -> Value:
    a, b = with_shape(a), with_shape(b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    return matmul(a, b) if b.ndim <= 2 else _tensordot(a, b, (-1, -2))


@implements(np.inner)
def _inner(a: Value, b: Value) -> Value:
    return _tensordot(a, b, (-1, -1) if np.ndim(a) and np.ndim(b) else 0)


@implements(np.tensordot)
def _tensordot(a: Value, b: Value, axes: Any = 2) -> Value:
    a, b = with_shape(a), with_shape(b)
    pair = axes if np.iterable(axes) else (range(a.ndim - axes, a.ndim), range(axes))
    of_a, of_b = (normalize_axis_tuple(chosen, x.ndim) for chosen, x in zip(pair, (a, b)))
    if [a.shape[i] for i in of_a] != [b.shape[j] for j in of_b]:
        raise ValueError(f"axes {of_a} and {of_b} of {describe([a, b])} must have equal lengths")
    left = list(range(a.ndim))
    right = [of_a[of_b.index(j)] if j in of_b else a.ndim + j for j in range(b.ndim)]
    kept = [i for i in left + right if i not in of_a]
    return in_c_order(_einsum(a, left, b, right, kept, optimize=True))


def _einsum_rule(i: int, g: Value, out: Value, *operands: Value, spec: str, optimize: Any) -> Value:
    """Swap the roles of operand i and the output."""
    left, output = spec.split("->")
    terms = list(zip(left.split(","), operands))
    own, x = terms[i]
    terms[i] = (output, g)
    unused = (letter for letter in string.ascii_letters if letter not in spec)
    result = ""
    for letter, n in zip(own, x.shape):
        if letter in result:  # a repeated subscript reads a diagonal, so it writes one
            result += next(unused)
            terms.append((letter + result[-1], np.eye(n, dtype=g.dtype)))
            continue
        result += letter
        if not any(letter in term and v.shape[term.index(letter)] == n for term, v in terms):
            terms.append((letter, np.ones(n, g.dtype)))  # summed in x alone, so spread evenly
    swapped = ",".join(term for term, _ in terms) + "->" + result
    return einsum(*(v for _, v in terms), spec=swapped, optimize=bool(optimize))


def _einsum_rules(wanted: list[bool], *arguments: Value, **options: Any) -> list[Value]:
    return [_einsum_rule(i, *arguments, **options) if w else None for i, w in enumerate(wanted)]


@operation(_einsum_rules, kind="product", joint=True, view=True)
def einsum(*operands: Array, spec: str, optimize: Any) -> Any:
    return np.einsum(spec, *operands, optimize=optimize)


@implements(np.einsum)
def _einsum(*arguments: Any, optimize: Any = False) -> Value:
    """Spell out the ellipsis and the output, so that the rule meets only letters."""
    if isinstance(arguments[0], str):
        spec, operands = arguments[0].replace(" ", ""), arguments[1:]
    else:  # operand, subscripts, operand, subscripts, ..., and perhaps the output's subscripts
        operands = arguments[:-1:2]
        spec = ",".join(map(_letters, arguments[1::2]))
        spec += "->" + _letters(arguments[-1]) if len(arguments) % 2 else ""
    operands = tuple(map(with_shape, operands))
    left, arrow, output = spec.partition("->")
    terms = left.split(",")
    if len(terms) != len(operands):
        raise ValueError(f"einsum {spec!r} needs {len(terms)} operands, not {len(operands)}")
    if not arrow:
        output = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    widths = [x.ndim - len(term) + 3 if "..." in term else 0 for term, x in zip(terms, operands)]
    batch = "".join(c for c in string.ascii_letters if c not in spec)[: max(0, *widths)]
    if batch and "..." not in output:
        raise ValueError(f"einsum {spec!r} needs '...' in its output too")
    terms = [term.replace("...", batch[len(batch) - n :]) for term, n in zip(terms, widths)]
    spec = ",".join(terms) + "->" + output.replace("...", batch)
    return einsum(*operands, spec=spec, optimize=optimize)


def _letters(subscripts: Any) -> str:
    alphabet = string.ascii_uppercase + string.ascii_lowercase
    return "".join("..." if i is Ellipsis else alphabet[i] for i in subscripts)


@operation(lambda g, out, x, matrix: sparse_product(g, matrix=matrix.T))
def sparse_product(x: Array, matrix: Any) -> Any:
    """x @ matrix, for one of SciPy's sparse matrices."""
    return x @ matrix
