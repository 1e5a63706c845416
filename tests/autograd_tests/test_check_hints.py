"""Every typical mistake is caught, most are explained, and no hint is false."""

import re

import numpy as np
import pytest

from autograd import gradcheck
from benchmarks import checker_layers
from tests.autograd_tests import check_mistakes, check_more_mistakes
from tests.autograd_tests.check_mistakes import Mistake, written_with

SETS = {
    "first": (checker_layers, check_mistakes.MISTAKES),
    "second": (check_more_mistakes, check_more_mistakes.MISTAKES),
}
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 3))]


def checked(mistake, layers, seed):
    f, options = written_with(mistake, layers)
    return gradcheck(f, *layers.inputs(mistake.layer, seed), seed=seed, **options)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", SETS)
def test_mistakes_are_caught_and_two_thirds_explained(name, seed):
    layers, mistakes = SETS[name]
    for layer in {mistake.layer for mistake in mistakes}:
        assert checked(Mistake(layer, "", "", None), layers, seed).status == "correct", layer
    explained, false = 0, []
    for mistake in mistakes:
        report = checked(mistake, layers, seed)
        assert report.status == "wrong", mistake
        hints = [finding.hint for finding in report.findings if finding.hint]
        false += [
            (mistake, h) for h in hints if not (mistake.cause and re.search(mistake.cause, h))
        ]
        explained += bool(hints)
    assert not false
    assert explained >= 2 / 3 * len(mistakes)


def test_round_numbers_give_no_false_hint():
    # At these points, the wrong gradient is also the right one with its sign flipped, or doubled.
    for f, wrong, x in [
        (lambda x: np.sum(x**2), lambda x: -2 * x**3, np.array([1.0, -1])),
        (lambda x: x**3, lambda x: 3 * x**3, 2.0),
    ]:
        report = gradcheck(f, x, grad=wrong)
        assert not report and report.inputs["x"].hint is None
