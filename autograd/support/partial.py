"""Gradients that arrive in parts, and are put together only once.

The gradient of one row of a table is zero in all other rows. Writing out those zeros for each of
n rows would take n * n steps. So a rule may return a Partial: one part, with its place.
"""

from typing import Self

from autograd.graph import Value


class Partial:
    """A gradient that is not written out yet. The engine adds it to others with `+`."""

    __array_ufunc__ = None  # this makes NumPy and Tensors pass `gradient + partial` to us

    def __add__(self, other: Value) -> Self:
        """Take in another contribution, which is a Partial of the same type or a whole gradient."""
        raise NotImplementedError

    def total(self) -> Value:
        """The whole gradient."""
        raise NotImplementedError

    def __radd__(self, other: Value) -> Self:
        return self.__add__(other)


def add(earlier: Value, contribution: Value) -> Value:
    """The sum of two gradients, of which the first may be None."""
    return contribution if earlier is None else earlier + contribution


def total(g: Value) -> Value:
    """The gradient, written out."""
    return g.total() if isinstance(g, Partial) else g
