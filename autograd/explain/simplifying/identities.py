"""What the simplifier knows about particular operations. Each fact holds for all data."""

import math
from collections.abc import Callable

from autograd.explain.simplifying.formulas import Shape, is_one_entry, is_range, lines_up, make
from autograd.explain.simplifying.products import Product, alone
from autograd.graph import known
from autograd.program.program import Step


def axes_that_sum_to_one(meanings: dict[Step, Step], term: Product, shape: Shape) -> list[int]:
    """A softmax and a one-hot row each add up to 1."""
    factors = [meanings.get(x, x) for x in term.powers]
    if list(term.powers.values()) != [1] or (x := factors[0]).shape != shape:
        return []
    if x.op is known.softmax:
        return [i for i in x.options["axis"] if shape[i] != 1]
    axes = [i for i, n in enumerate(shape) if n != 1]
    if x.op is known.one_hot or _is_one_hot_columns(x):
        return [i for i in axes if i == (len(shape) - 1 if x.op is known.one_hot else 0)]
    return axes if is_one_entry(x) else []


def _is_one_hot_columns(x: Step) -> bool:
    return len(x.shape) == 2 and x.op is known.transpose and x.args[0].op is known.one_hot


def joined(terms: list[Step]) -> Step | None:
    """The sum as one concatenation, if the terms fill blocks that lie side by side."""
    keys = [x.args[1:] for x in terms if x.op is known.scatter_add]
    axis = len(keys[0]) - 1 if keys else 0
    is_block = [x[:-1] == (slice(None),) * axis and type(x[-1]) is slice for x in keys if x]
    if len(terms) < 2 or sum(is_block) < len(terms):
        return None
    whole = range(terms[0].shape[axis])
    terms = sorted(terms, key=lambda x: whole[x.args[-1]].start)
    if [i for x in terms for i in whole[x.args[-1]]] != list(whole):
        return None
    blocks = [x.args[0] for x in terms]
    edges = (*(whole[x.args[-1]].start for x in terms), len(whole))
    return make(known.concatenate, *blocks, axis=axis, edges=edges, like=terms[0].shape)


def _marks_the_same_entries(marks: Step, picked: Step, lined_up: Shape) -> bool:
    """Whether `marks` is 1 at the entries that were picked, and 0 elsewhere."""
    if marks.shape != picked.args[0].shape or picked.op not in (known.pick, known.index):
        return False
    if picked.op is known.pick:
        is_column = math.prod(lined_up) == 1 or lined_up == (*marks.shape[:-1], 1)
        return is_column and marks.op is known.one_hot and marks.args[0] is picked.args[1]
    if _is_one_hot_columns(marks) and picked.args[1] is marks.args[0].args[0]:
        is_row = lined_up[-1:] == marks.shape[1:] == picked.shape and len(picked.args) == 3
        return is_row and isinstance(picked.args[2], Step) and is_range(picked.args[2])
    return is_one_entry(marks) and marks.args[1:] == picked.args[1:]


def cancelled(term: Product, meanings: dict[Step, Step], unique: Callable[..., Step]) -> Product:
    """Cancel pairs of factors that are not the same, but have a simple quotient.

    `meanings` has the formula of each name, and `unique` makes a step as the simplifier does.
    """
    for divisor in [x for x, exponent in term.powers.items() if exponent == -1]:
        below = divisor
        while lines_up(below := meanings.get(below, below)):
            below = below.args[0]
        for factor in [x for x, exponent in term.powers.items() if exponent == 1]:
            above, pair = meanings.get(factor, factor), [factor, divisor]
            if divisor not in term.powers or not above.args or not below.args:
                continue
            x = below.args[0]
            if x in term.powers and _marks_the_same_entries(above, below, divisor.shape):
                # onehot(y) ⊙ P / P[y] = onehot(y)
                term = term.times(alone(divisor)).times(alone(x, -1))
            elif above.args[0] is not x:
                continue
            elif (above.op, below.op) == (known.cofactors, known.det) and len(x.shape) == 2:
                # cofactors(A) / det(A) = A⁻ᵀ
                inverse = unique(known.transpose, unique(known.inv, x), axes=(1, 0))
                term = term.without(pair).times(alone(inverse))
            elif (above.op, below.op) == (known.sign, known.absolute) and not lines_up(divisor):
                # sign(x) / |x| = 1 / x
                return cancelled(term.without(pair).times(alone(x, -1)), meanings, unique)
    return term
