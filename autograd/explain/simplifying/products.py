"""Arithmetic on sums of products, such as 2 x y⁻¹ − 3 z. The factors are any Steps."""

import math
from collections.abc import Iterable
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

from autograd.program.program import Step

# Whole numbers and their quotients stay exact, so that x / 3 does not become 0.3333333 x.
Number: TypeAlias = Fraction | float


class Product(NamedTuple):
    coefficient: Number
    powers: dict[Step, float]  # each factor and its exponent, in the order they are written

    def times(self, other: "Product") -> "Product":
        powers = dict(self.powers)
        for factor, exponent in other.powers.items():
            powers[factor] = powers.get(factor, 0) + exponent
        kept = {factor: exponent for factor, exponent in powers.items() if exponent}
        return Product(exact(self.coefficient * other.coefficient), kept)

    def to_the(self, exponent: int) -> "Product":
        powers = {factor: own * exponent for factor, own in self.powers.items() if exponent}
        return Product(exact(self.coefficient**exponent), powers)

    def scaled(self, by: float) -> "Product":
        return self.times(Product(exact(by), {}))

    def without(self, factors: Iterable[Step]) -> "Product":
        dropped = set(factors)
        return self._replace(powers={x: e for x, e in self.powers.items() if x not in dropped})


Sum: TypeAlias = list[Product]

ONE = Product(Fraction(1), {})


def alone(factor: Step, exponent: float = 1) -> Product:
    return Product(Fraction(1), {factor: exponent})


def exact(value: Number) -> Number:
    """As a fraction, if it is a whole number or has no short decimal form, like 1/3."""
    if isinstance(value, Fraction):
        return value if max(abs(value.numerator), value.denominator) < 10**9 else float(value)
    if not abs(value) < 10**6:
        return value
    near = Fraction(value).limit_denominator(1000)
    is_short = near.denominator > 1 and 10**6 % near.denominator == 0
    return near if math.isclose(near, value, rel_tol=1e-15) and not is_short else value


def like_terms_collected(terms: Sum) -> Sum:
    found: dict[frozenset[tuple[Step, float]], Product] = {}
    for term in terms:
        key = frozenset(term.powers.items())
        if key not in found:
            found[key] = term
        elif math.isclose(found[key].coefficient, -term.coefficient, rel_tol=1e-15):
            del found[key]
        else:
            found[key] = Product(exact(found[key].coefficient + term.coefficient), term.powers)
    return list(found.values())


def common_factor(terms: Sum) -> Product:
    """What every term has: the largest product that can be moved in front of a bracket."""
    powers = {}
    for factor, first in terms[0].powers.items():
        exponents = [term.powers.get(factor, 0) for term in terms]
        if all(exponent * first > 0 for exponent in exponents):
            powers[factor] = min(exponents, key=abs)
    sizes: set[Any] = {abs(term.coefficient) for term in terms}
    denominators = {getattr(size, "denominator", 1) for size in sizes}
    if len(sizes) == 1:
        size = sizes.pop()
    else:
        size = Fraction(1, denominators.pop() if len(denominators) == 1 else 1)
    return Product(-size if all(term.coefficient < 0 for term in terms) else size, powers)


def divided(term: Product, by: Product) -> Product:
    powers = term.times(Product(Fraction(1), by.powers).to_the(-1)).powers
    return Product(exact(term.coefficient / by.coefficient), powers)
