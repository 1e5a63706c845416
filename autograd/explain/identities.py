"""What the simplifier knows about particular operations. Each fact holds for all data."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autograd.explain.formulas import Shape, lines_up, reduced_axes
from autograd.explain.products import Product, alone
from autograd.ops import known

if TYPE_CHECKING:
    from autograd.explain.algebra import Algebra


def axes_that_sum_to_one(algebra: Algebra, term: Product, shape: Shape) -> tuple[int, ...]:
    """A softmax and a one-hot row each add up to 1."""
    if list(term.powers.values()) != [1]:
        return ()
    x = algebra.meaning(*term.powers)
    if x.shape != shape or x.op not in (known.softmax, known.one_hot):
        return ()
    axes = reduced_axes(x) if x.op is known.softmax else (len(shape) - 1,)
    return tuple(i for i in axes if shape[i] != 1)


def cancelled(algebra: Algebra, term: Product) -> Product:
    """Cancel pairs of factors that are not the same, but have a simple quotient."""
    for divisor in [x for x, exponent in term.powers.items() if exponent == -1]:
        below = algebra.meaning(divisor.args[0] if lines_up(divisor) else divisor)
        below = algebra.meaning(below.args[0]) if lines_up(below) else below
        for factor in [x for x, exponent in term.powers.items() if exponent == 1]:
            above, pair = algebra.meaning(factor), [factor, divisor]
            if divisor not in term.powers or not above.args or not below.args:
                continue
            x = below.args[0]
            is_column = divisor.size == 1 or divisor.shape == (*x.shape[:-1], 1)
            if (above.op, below.op) == (known.one_hot, known.pick) and x in term.powers:
                # onehot(y) ⊙ P / P[y] = onehot(y)
                if above.args[0] is below.args[1] and above.shape == x.shape and is_column:
                    term = term.times(alone(divisor)).times(alone(x, -1))
            elif above.args[0] is not x:
                continue
            elif (above.op, below.op) == (known.cofactors, known.det) and len(x.shape) == 2:
                # cofactors(A) / det(A) = A⁻ᵀ
                inverse = algebra.make(known.inv, x, like=x.shape)
                term = term.without(pair).times(alone(algebra.transposed(inverse)))
            elif (above.op, below.op) == (known.sign, known.absolute) and not lines_up(divisor):
                # sign(x) / |x| = 1 / x
                return cancelled(algebra, term.without(pair).times(alone(x, -1)))
    return term
