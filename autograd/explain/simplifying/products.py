"""Arithmetic on sums of products, such as 2 x y⁻¹ − 3 z. The factors are any Steps."""

import math
from collections.abc import Container
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

from autograd.program.program import Step


class Product(NamedTuple):
    """A number times powers of factors."""

    coefficient: Fraction | float  # a Fraction keeps x / 3 from becoming 0.3333333 x
    powers: dict[Step, float]  # each factor and its exponent, in the order they are written

    def times(self, other: "Product") -> "Product":
        """The product of the two. A factor that cancels is left out."""
        powers = self.powers | {x: self.powers.get(x, 0) + e for x, e in other.powers.items()}
        kept = {factor: exponent for factor, exponent in powers.items() if exponent}
        return Product(exact(self.coefficient * other.coefficient), kept)

    def to_the(self, exponent: int) -> "Product":
        """This product raised to a whole power."""
        powers = {factor: own * exponent for factor, own in self.powers.items() if exponent}
        return Product(exact(self.coefficient**exponent), powers)

    def scaled(self, by: float) -> "Product":
        """This product times a number."""
        return self.times(Product(exact(by), {}))

    def without(self, factors: Container[Step]) -> "Product":
        """The number and the other factors."""
        return self._replace(powers={x: e for x, e in self.powers.items() if x not in factors})

    def only(self, factors: list[Step]) -> "Product":
        """These factors, without the number."""
        return Product(Fraction(1), {x: self.powers[x] for x in factors})


Sum: TypeAlias = list[Product]

ONE = Product(Fraction(1), {})


def alone(factor: Step, exponent: float = 1) -> Product:
    """A product of one factor."""
    return Product(Fraction(1), {factor: exponent})


def exact(value: Fraction | float) -> Fraction | float:
    """As a fraction, if it is a whole number or has no short decimal form, like 1/3."""
    if isinstance(value, Fraction):
        return value if max(abs(value.numerator), value.denominator) < 10**9 else float(value)
    if not abs(value) < 10**6:
        return value
    near = Fraction(value).limit_denominator(1000)
    is_short = near.denominator > 1 and 10**6 % near.denominator == 0
    return near if math.isclose(near, value, rel_tol=1e-15) and not is_short else value


def like_terms_collected(terms: Sum) -> Sum:
    """Terms with the same factors become one term, or cancel."""
    found: dict[frozenset[tuple[Step, float]], Product] = {}
    for term in terms:
        key = frozenset(term.powers.items())
        before = found[key].coefficient if key in found else 0
        found[key] = found.get(key, term)._replace(coefficient=exact(before + term.coefficient))
        if math.isclose(before, -term.coefficient, rel_tol=1e-15):
            del found[key]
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
    denominator = denominators.pop() if len(denominators) == 1 else 1
    size = sizes.pop() if len(sizes) == 1 else Fraction(1, denominator)
    return Product(-size if all(term.coefficient < 0 for term in terms) else size, powers)


def divided(term: Product, by: Product) -> Product:
    """The quotient. Its number is exactly 1 if the two numbers are equal."""
    return Product(exact(term.coefficient / by.coefficient), term.times(by.to_the(-1)).powers)
