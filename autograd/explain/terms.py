"""Formulas, tidied as a lecturer would: no factors of 1, signs in front, numbers gathered."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Term(NamedTuple):
    """`head` is an operation's name, or "number", "symbol", "gradient", "ones" or "literal"."""

    head: str
    args: tuple[Any, ...] = ()
    options: tuple[tuple[str, Any], ...] = ()
    shape: tuple[int, ...] = ()

    @property
    def is_scalar(self) -> bool:
        return math.prod(self.shape) == 1


def number(value: float) -> Term:
    if value < 0:
        return Term("negative", (number(-value),))
    return Term("number", (float(value),))


ONE = number(1)
LINEAR = ("matmul", "outer", "transpose", "sum", "mean", "broadcast_to", "reshape", "index")
PRODUCTS = ("multiply", "divide")


def make(head: str, *args: Term, shape: tuple[int, ...] | None = None, options: Any = ()) -> Term:
    """A term in its simplest form, given arguments that already are."""
    if shape is None:
        shape = np.broadcast_shapes(*(arg.shape for arg in args))
    term = Term(head, args, tuple(dict(options).items()), shape)
    if head in LINEAR and (signs := [arg.head == "negative" for arg in args]).count(True):
        bare = make(
            head,
            *(a.args[0] if s else a for a, s in zip(args, signs)),
            shape=shape,
            options=options,
        )
        if head != "index" or signs[0] and not any(signs[1:]):
            return negative(bare) if signs.count(True) % 2 else bare
    return SIMPLIFY[head](term) if head in SIMPLIFY else term


def negative(term: Term) -> Term:
    if term.head == "negative":
        inner: Term = term.args[0]
        return inner
    return Term("negative", (term,), (), term.shape)


def _sum_of_two(term: Term) -> Term:
    a, b = term.args
    is_sum = term.head == "add"
    if b.head == "negative":
        return make("subtract" if is_sum else "add", a, b.args[0], shape=term.shape)
    if a.head == "negative" and is_sum:
        return make("subtract", b, a.args[0], shape=term.shape)
    if b == number(0):
        return make("broadcast_to", a, shape=term.shape)
    if is_sum and b.head in ("add", "subtract"):  # a + (b + c) needs no brackets
        return make(b.head, make("add", a, b.args[0]), b.args[1], shape=term.shape)
    return term


def _product(term: Term) -> Term:
    """Arrange a product as sign, number, scalars, arrays, and then everything it is divided by."""
    numbers = [1.0, 1.0]  # above and below the line
    factors: tuple[list[Term], list[Term]] = ([], [])

    def gather(part: Term, side: int) -> None:
        if part.head in PRODUCTS:
            gather(part.args[0], side)
            gather(part.args[1], side ^ (part.head == "divide"))
        elif part.head == "negative":
            numbers[0] *= -1
            gather(part.args[0], side)
        elif part.head == "number" and part.args[0] not in NAMED_NUMBERS:
            numbers[side] *= part.args[0]
        else:
            factors[side].append(part)

    gather(term, 0)
    if numbers[1] and (numbers[0] / numbers[1]).is_integer():
        numbers = [numbers[0] / numbers[1], 1.0]
    is_negative, above = numbers[0] < 0, factors[0]
    differences = [i for i, factor in enumerate(above) if factor.head == "subtract"]
    if is_negative and len(above) == len(differences) == 1:
        is_negative, above[0] = False, above[0]._replace(args=above[0].args[::-1])

    def chain(coefficient: float, parts: list[Term]) -> Term:
        parts = [number(coefficient)] * (coefficient != 1) + sorted(
            parts, key=lambda p: not p.is_scalar
        )
        result = parts[0] if parts else ONE
        for part in parts[1:]:
            result = Term(
                "multiply", (result, part), (), max(result.shape, part.shape, key=math.prod)
            )
        return result

    result, below = chain(abs(numbers[0]), above), chain(numbers[1], factors[1])
    if below != ONE:
        result = Term("divide", (result, below), (), term.shape)
    return negative(result) if is_negative else result


NAMED_NUMBERS = {math.log(2): 2, math.log(10): 10}  # logarithms that the rules use


def _power(term: Term) -> Term:
    base, exponent = term.args
    return base if exponent == ONE else ONE if exponent == number(0) else term


def _transpose(term: Term) -> Term:
    (x,), axes = term.args, dict(term.options)["axes"]
    if axes == tuple(sorted(axes)):
        return x  # type: ignore[no-any-return]
    return x.args[0] if x.head == "transpose" and len(axes) == 2 else term


def _broadcast(term: Term) -> Term:
    x: Term = term.args[0]
    x = x.args[0] if x.head == "broadcast_to" else x
    return (
        x if math.prod(x.shape) == math.prod(term.shape) else Term(term.head, (x,), (), term.shape)
    )


def _sum(term: Term) -> Term:
    (x,) = term.args
    copies = math.prod(x.shape) // max(math.prod(term.shape), 1)
    if copies == 1:
        return x._replace(shape=term.shape)  # type: ignore[no-any-return]
    if x.head == "broadcast_to" and x.args[0].is_scalar:
        return make("broadcast_to", make("multiply", number(copies), x.args[0]), shape=term.shape)
    return term


def _matrix_product(term: Term) -> Term:
    """A spread-out scalar moves in front, and leaves an array of ones behind."""
    for i, x in enumerate(term.args):
        if x.head == "broadcast_to" and x.args[0].is_scalar:
            args = (*term.args[:i], Term("ones", shape=x.shape), *term.args[i + 1 :])
            return make("multiply", x.args[0], _matrix_product(term._replace(args=args)))
    return term


SIMPLIFY: dict[str, Callable[[Term], Term]] = {
    "negative": lambda term: negative(term.args[0]),
    "add": _sum_of_two,
    "subtract": _sum_of_two,
    "multiply": _product,
    "divide": _product,
    "power": _power,
    "transpose": _transpose,
    "broadcast_to": _broadcast,
    "sum": _sum,
    "matmul": _matrix_product,
    "outer": _matrix_product,
}
