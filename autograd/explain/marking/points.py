"""Random values for all the symbols of a sheet, at which formulas are compared."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from autograd.explain.recording.lines import Working
from autograd.explain.simplifying.formulas import evaluate
from autograd.program.program import Step
from autograd.support.arrays import Array

# How far to move the givens, and how many such points to use. Far points show what the data hides.
# Near ones serve where far ones are not valid, as for the logarithm of a given probability.
DISTANCES = {1e-4: 1, 0.15: 1, 1.0: 8}


def random_points(working: Working) -> Iterator[dict[Step, Array]]:
    """Other weights and other data, the nearest first. Each call gives the same points."""
    rng = np.random.default_rng(0)
    given = {x.symbol: np.asarray(working.values[x.symbol]) for x in working.sheet.given}
    whole = [x for x, value in given.items() if value.dtype.kind in "iu"]
    labels = [x for x in whole if not _point(working, {x: given[x] + 0.5})]

    def moved(x: Step, value: Array, distance: float) -> Array:
        if x in labels or value.dtype == bool:
            new = rng.integers(int(value.max(initial=0)) + 1, size=value.shape).astype(value.dtype)
            return new if distance == 1 else value
        size = np.abs(value).clip(0.5, 1) if distance == 1 else np.where(value, np.abs(value), 1)
        new = (1 - distance) * value.astype(float) + distance * size * rng.normal(size=value.shape)
        for axis in [i for i in range(value.ndim) if np.allclose(value.sum(i), 1)] * 50:
            new = np.abs(new) / np.abs(new).sum(axis, keepdims=True)  # they stay probabilities
        is_fixed = x in whole and not x.shape or x.name == "pi"  # a length, such as the d of √d
        return np.where(is_fixed | ~np.isfinite(value), value, new)

    for distance, count in DISTANCES.items():
        tries = ({x: moved(x, v, distance) for x, v in given.items()} for _ in range(3 * count))
        yield from islice(filter(None, (_point(working, x) for x in tries)), count)


def _point(working: Working, given: dict[Step, Array]) -> dict[Step, Array]:
    """The forward and the backward pass from these givens. It is empty if they are not valid."""
    values, sheet = working.values | given, working.sheet
    try:
        for line in sheet.forward:
            values[line.symbol] = evaluate(line.right or line.left, values)
        for line in sheet.backward:
            terms = (evaluate(x, values) for _, x in working.paths[working.steps[line.name]])
            values[line.symbol] = sum(terms, np.zeros(line.symbol.shape))
    except (ValueError, TypeError, IndexError):
        return {}
    results = [*sheet.forward[-1:], *sheet.backward]
    return values if all(np.isfinite(values[x.symbol]).all() for x in results) else {}
