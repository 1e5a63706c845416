"""Every typical mistake is caught, most are explained, and no hint is false."""

import re

import numpy as np
import pytest

from autograd import gradcheck
from benchmarks import checker_layers
from tests.check.cases import (
    course,
    course_mistakes,
    mistakes,
    more_mistakes,
)
from tests.check.cases.mistakes import Mistake, written_with

SETS = {
    "first": (checker_layers, mistakes.MISTAKES),
    "second": (more_mistakes, more_mistakes.MISTAKES),
    "course": (course, course_mistakes.MISTAKES),
}
RUNS = [("second", 0, 3), *(pytest.param(name, 1, 1, marks=pytest.mark.slow) for name in SETS)]


def checked(mistake, layers, seed):
    f, options = written_with(mistake, layers)
    return gradcheck(f, *layers.inputs(mistake.layer, seed), seed=seed, **options)


@pytest.mark.parametrize(("name", "seed", "every"), RUNS)
def test_mistakes_are_caught_and_four_in_five_explained(name, seed, every):
    layers, mistakes = SETS[name][0], SETS[name][1][::every]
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
    assert explained >= 4 / 5 * len(mistakes)


def test_round_numbers_give_no_false_hint():
    # At these points, the wrong gradient is also the right one with its sign flipped, or doubled.
    for f, wrong, x in [
        (lambda x: np.sum(x**2), lambda x: -2 * x**3, np.array([1.0, -1])),
        (lambda x: x**3, lambda x: 3 * x**3, 2.0),
    ]:
        report = gradcheck(f, x, grad=wrong)
        assert not report and not re.search("sign|factor", str(report))


@pytest.mark.parametrize("seed", range(4))
def test_a_gradient_that_is_mostly_0_still_gets_its_hint(seed):
    x = np.random.default_rng(seed).normal(size=(6, 6))
    report = gradcheck(lambda x: x.max(axis=1), x, grad=np.ones_like, seed=seed)
    assert "a missing mask" in str(report)


def test_the_wrong_value_from_the_cache_is_not_taken_for_a_cache_in_the_wrong_order():
    def forward(x, gain):
        t = np.tanh(x)
        return gain * t, (x, t, gain)

    def backward(g, cache):
        x, t, gain = cache
        return g * gain * (1 - t**2), g * x

    report = gradcheck(forward, [0.3, -1, 2], [1.5, 2, 0.7], backward=backward)
    assert re.fullmatch(r"the wrong value: `x` .* should be `t`", report.inputs["gain"].hint)
    assert report.inputs["x"].ok


@pytest.mark.parametrize(
    "wrong",
    ["(1 - np.tanh(next_h) ** 2)", "dx[np.arange(N), y] += 1", "dc * prev_c", "dWh = dWht"],
)
def test_a_derivation_follows_dot_and_helper_functions(wrong):
    (mistake,) = [m for m in course_mistakes.MISTAKES if m.wrong == wrong]
    assert re.search(mistake.cause, str(checked(mistake, course, 0)))
