"""Gradients that arrive in parts, and are put together only once.

The gradient of one row of a table is zero in all other rows. Writing out those zeros for each of
n rows would take n * n steps. So a rule may return a Partial: one part, with its place.
"""

from typing import Self

from autograd.graph import Value


class Partial:
    def add(self, other: Value) -> Self:
        """Take in another contribution, which is a Partial of the same type or a whole gradient."""
        raise NotImplementedError

    def total(self) -> Value:
        raise NotImplementedError


def add(earlier: Value, contribution: Value) -> Value:
    if earlier is None:
        return contribution
    if isinstance(earlier, Partial):
        return earlier.add(contribution)
    if isinstance(contribution, Partial):
        return contribution.add(earlier)
    return earlier + contribution


def total(g: Value) -> Value:
    return g.total() if isinstance(g, Partial) else g
