"""vmap, scan and custom_vjp give what the Python loop gives, whatever the body does."""

import cProfile
import itertools
import os
import warnings

import numpy as np
import pytest
from numpy.random import default_rng as make_generator

import autograd as ag
import nn
from autograd import Tensor, custom_vjp, grad, jacobian, primitive, scan, vmap
from tests.cases.operations import assert_all_close

pytestmark = pytest.mark.filterwarnings("error")

X = np.random.default_rng(0).normal(size=(5, 3))


def by_scan(f):
    return lambda xs: scan(lambda c, x: (c, f(x)), 0.0, xs)[1]


def by_loop(f):
    return lambda xs: np.stack([f(x) for x in xs])


each_way = pytest.mark.parametrize("way", [vmap, by_scan])


def take(items):
    return items.pop()


def bodies():
    count, batches, weights = 0, itertools.count(), [1.0, 2, 3, 4, 5]
    rng, total, norm = np.random.default_rng(0), Tensor(0.0), nn.BatchNorm1d(1, dtype=float)
    drop, sums, kept = nn.Dropout(rng=0), np.zeros(1), []

    def counting(x):
        nonlocal count
        count += 1
        return x * count

    def adding_up(x):
        total.data = total.data + 1
        return x * total

    def writing_out(x):
        np.add(sums, 1, out=sums)
        return x * sums

    return [
        *(counting, adding_up, writing_out),
        lambda x: x * next(batches),
        lambda x: x * weights.pop(),
        lambda x: x * take(weights),
        lambda x: x * rng.normal(),
        lambda x, rng=rng: x * rng.normal(),
        lambda x: kept.append(x) or sum(kept),
        lambda x: norm(x[:, None])[:, 0] + norm.running_mean,
        lambda x: drop(drop(x) + 1),
    ]


@each_way
@pytest.mark.parametrize("i", range(len(bodies())))
def test_a_body_with_effects(way, i):
    def results(way):
        with ag.no_grad():
            value = np.asarray(way(bodies()[i])(X))
            return value, grad(lambda xs: np.sum(way(bodies()[i])(xs) ** 2))(X)

    assert_all_close(results(way), results(by_loop))


@each_way
@pytest.mark.parametrize("draw", [lambda: make_generator().random(), lambda: hash(os.urandom(8))])
def test_a_new_source_of_random_numbers_while_a_profiler_runs(way, draw):
    with cProfile.Profile():
        assert len(set(way(lambda x: x * draw())(np.ones(5)))) == 5


@each_way
def test_a_stand_in_that_is_kept_under_another_name_is_an_error(way):
    kept = []
    with pytest.raises(TypeError, match="Python loop.*keeps a value"):
        way(lambda x, store=kept: store.append(x) or x)(X)


def test_the_plain_loop_keeps_the_rules_of_vmap_and_scan():
    def f(x, shared):
        log.append(1)
        x[0], shared[1] = 5, x[1]
        return {"y": x + shared, "same": len(shared)}

    log, xs, shared = [], X.copy(), np.zeros(3)
    found = vmap(f, (0, None), {"y": 1, "same": None})(xs, shared)
    assert_all_close([found["y"]], [np.stack([np.full(5, 5), 2 * X[:, 1], X[:, 2]])])
    assert found["same"] == 3 and (xs == X).all() and not shared.any() and len(log) == 5

    def step(table, i):
        log.append(1)
        table[i] += 1
        return table, table

    table, tables = scan(step, shared, np.arange(3), reverse=True)
    assert table.all() and (tables == np.triu(np.ones(3))).all() and not shared.any()


@each_way
def test_detect_anomaly_inside_the_body_sees_every_step(way):
    def f(x):
        with ag.detect_anomaly():
            return grad(np.sqrt)(x)

    assert_all_close([way(f)(np.array([1.0, 4.0]))], [[0.5, 0.25]])
    with pytest.raises(ag.AnomalyError, match="sqrt"):
        way(f)(np.array([1.0, 0.0]))


def test_a_carry_that_starts_as_none():
    def total(w):
        last, ys = scan(lambda c, x: (x * w if c is None else c * x, x), None, np.array([2.0, 3]))
        return last + ys.sum()

    assert ag.value_and_grad(total)(1.0) == ag.compile(ag.value_and_grad(total))(1.0) == (11, 6)


@each_way
@pytest.mark.parametrize("wrap", [lambda f: f, ag.compile])
@pytest.mark.parametrize(
    "clipped",
    [
        custom_vjp(lambda w: (w, None), lambda g, _: np.clip(g, -0.5, 0.5)),
        primitive("clipped", lambda w: w + 0, lambda g, out, w: np.clip(g, -0.5, 0.5)),
        primitive("clipped", np.positive, lambda g, out, w: np.clip(g, -0.5, 0.5)),
    ],
)
@pytest.mark.parametrize("inside", [lambda f: f, ag.checkpoint, vmap, by_scan])
def test_a_rule_that_clips_gets_each_steps_own_gradient(way, wrap, clipped, inside):
    gradient = wrap(grad(lambda w: np.sum(way(lambda x: inside(clipped)(2 * w) * x)(X))))
    assert_all_close([gradient(np.ones(3))], [2 * np.clip(X, -0.5, 0.5).sum(axis=0)])


class Cache:
    def __init__(self, slope):
        self.slope = slope


def scaling_in_place(g, slope):
    slope *= g
    return slope


@pytest.mark.parametrize("size", [2, 6])
def test_a_backward_that_writes_to_its_cache(size):
    x = np.arange(1.0, size + 1)
    square = custom_vjp(lambda x: (x * x, [2 * x]), lambda g, c: scaling_in_place(g, c.pop()))
    assert_all_close([jacobian(square)(x)], [np.diag(2 * x)])
    square = custom_vjp(lambda x: (x * x, Cache(2 * x)), lambda g, c: scaling_in_place(g, c.slope))
    assert_all_close([grad(lambda x: square(x).sum())(x)], [2 * x])
    with pytest.raises(RuntimeError, match="changed its cache"):
        jacobian(square)(x)


@pytest.mark.parametrize("transform", [vmap, by_scan, ag.compile])
def test_a_body_that_counts_on_tensors_gets_the_cure(transform):
    def doubled(x):
        print("a side effect, so f is not traced")
        return x + x.detach()

    with pytest.raises(AttributeError, match=r"Pass Tensor\(x\)"):
        transform(doubled)(X)
    with warnings.catch_warnings(action="ignore"):  # that it runs uncompiled
        np.testing.assert_array_equal(transform(doubled)(Tensor(X)), 2 * X)


def test_a_flag_in_the_carry_is_negated_alike_when_traced_and_in_the_loop():
    for f in (lambda c, x: (~c, c), lambda c, x: print(c) or (~c, c)):
        assert scan(f, True, length=3)[1].tolist() == [True, False, True]


def test_the_loop_names_the_cure_for_results_of_different_shapes():
    with pytest.raises(ValueError, match="give init the shape"):
        scan(lambda c, x: print(c) or (c + x, c), 0.0, X)


@pytest.mark.parametrize("transform", [lambda f: f, ag.compile, lambda f: ag.compile(f, "native")])
@pytest.mark.filterwarnings("ignore:.*runs uncompiled")
def test_a_python_int_in_the_carry_does_not_overflow(transform, program):
    program("cc")

    def step(n, x):
        return (n * n * n + 7) % (2**61 - 1), x * (n % 10)

    n, expected = 2, []
    for x in np.ones(8):
        n, y = step(n, x)
        expected.append(y)
    f = transform(lambda xs: ag.scan(step, 2, xs)[1])
    for _ in range(3):
        np.testing.assert_array_equal(f(np.ones(8)), expected)
    np.testing.assert_array_equal(ag.grad(lambda xs: f(xs).sum())(np.ones(8)), expected)
    np.testing.assert_array_equal(ag.vmap(f)(np.ones((2, 8))), [expected] * 2)
    with pytest.raises(OverflowError, match="start from a float"):
        ag.scan(lambda n, _: (n * 1000, None), 1, length=10)


def test_scipy_functions_that_draw_run_for_each_example():
    from scipy import sparse
    from scipy.spatial.transform import Rotation

    for f in (
        lambda v: Rotation.random().as_matrix() @ v,
        lambda v: sparse.random(3, 3, 1.0).toarray() @ v,
    ):
        assert len(np.unique(ag.vmap(f)(np.ones((4, 3))), axis=0)) == 4
