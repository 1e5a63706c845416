"""The C gives the eager answer."""

import itertools
import math
import platform
import re

import numpy as np
import pytest
from hypothesis import given, settings

import autograd as ag
from autograd.compiler.native.arithmetic import FORMULAS, ONE_AT_A_TIME, TESTS
from autograd.graph import known
from autograd.program.overwriting import copy_op
from tests.cases.edge_values import EDGES
from tests.cases.operations import CASES, programs, scalar
from tests.compiler.native.helpers import assert_same_as_eager, calls_numpy, compiled

pytestmark = pytest.mark.usefixtures("compiler")
FLOATS = (np.float32, np.float64)
slow = pytest.mark.slow


def examples(strategy, count):
    """The first example that Hypothesis makes is the dullest, so it is left out."""
    found = []
    settings(max_examples=count + 1)(given(strategy)(lambda case: found.append(case)))()
    return found[-count:]


def with_gradients(case, dtype):
    f, args = case
    gradient = ag.grad(scalar(f), tuple(range(len(args))))
    return lambda *args: [f(*args), *gradient(*args)], [np.asarray(x, dtype) for x in args]


def in_groups(cases, size):
    return [cases[start : start + size] for start in range(0, len(cases), size)]


@pytest.mark.parametrize(("stride", "count"), [(3, 1), pytest.param(1, 4, marks=slow)])
def test_every_operation_and_its_gradient(stride, count):
    cases = [case for each in list(CASES.values())[::stride] for case in examples(each, count)]
    for group in in_groups(list(map(with_gradients, cases, itertools.cycle(FLOATS))), 40):
        assert_same_as_eager(group)


@pytest.mark.parametrize("count", [4, pytest.param(45, marks=slow)])
def test_random_programs(count):
    cases = list(map(with_gradients, examples(programs(), count), itertools.cycle(FLOATS)))
    for group in in_groups(cases, 15):
        assert_same_as_eager(group)


def window_sums(a):
    return np.lib.stride_tricks.sliding_window_view(np.pad(a, ((1, 1), (0, 0))), 3, 0).sum(-1)


def with_row(a, b):
    a = a * 1
    a[1] = b[:, 2]
    return a


# Each makes a square array from two others, in a way that fusion must respect.
SQUARE_STATEMENTS = [
    lambda a, b: a + b,
    lambda a, b: np.tanh(a) * b,
    lambda a, b: a.T,
    lambda a, b: a[::-1] - b,
    lambda a, b: a - b.mean(0),
    lambda a, b: a - b.max(1, keepdims=True),
    lambda a, b: a @ b / len(a),
    lambda a, b: a.T @ b.T / len(a),
    lambda a, b: np.sin(a.T.ravel()).reshape(a.shape),
    lambda a, b: (a.reshape(2, -1) * 0.5).reshape(a.shape) + b[0, 0],
    lambda a, b: np.concatenate([a[:, 3:], b[:, :3]], 1),
    lambda a, b: a[np.arange(len(a)) // 2],
    lambda a, b: ag.softmax(a, 0) + np.outer(b[0], b[1]),
    lambda a, b: window_sums(a),
    with_row,
]


def square_program(seed):
    rng = np.random.default_rng(seed)
    steps = [
        (rng.choice(SQUARE_STATEMENTS), rng.integers(1, 3), rng.integers(i + 2)) for i in range(8)
    ]

    def f(*values):
        for statement, back, other in steps:
            values += (statement(values[-back], values[other]),)
        return values[-1] + values[-2]

    n = rng.choice([4, 14, 34, 260])
    return f, rng.normal(size=(2, n, n))


@pytest.mark.parametrize("count", [2, pytest.param(24, marks=slow)])
def test_random_programs_long_enough_for_vectors_products_and_threads(count):
    cases = [with_gradients(square_program(seed), np.float64) for seed in range(count)]
    for group in in_groups(cases, 8):
        assert not calls_numpy(assert_same_as_eager(group, roundings=10_000))


def awkward_values(dtype):
    if dtype is bool:
        return np.array([True, False] * 9)
    if np.dtype(dtype).kind != "f":
        limits = np.iinfo(dtype)
        return np.append(np.arange(-8, 9).astype(dtype), np.array([limits.min, limits.max], dtype))
    limits = np.finfo(dtype)
    sizes = [
        0,
        limits.smallest_subnormal,
        limits.tiny,
        1e-9,
        0.5,
        1,
        2.5,
        89,
        710,
        limits.max,
        np.inf,
    ]
    return np.array([np.nan, *sizes, *np.negative(sizes)], dtype)


@pytest.mark.parametrize(
    "dtype", [np.float32, *(pytest.param(t, marks=slow) for t in (float, int, np.uint8, bool))]
)
def test_every_formula_on_nan_infinity_and_the_ends_of_the_range(dtype):
    x = awkward_values(dtype)
    cases = [(lambda x, p=p: x**p, [x]) for p in (2, 3, 4, 0.5, -1.0, -2.0, 1.5)]
    cases += [(lambda x: [(x * 1.0).astype(t) for t in (bool, *FLOATS)], [x])]
    for name in [op.name for op in (*FORMULAS, *ONE_AT_A_TIME, *TESTS) if op is not copy_op]:
        count = 3 if name == "clip" else getattr(getattr(np, name, None), "nin", 0)
        args = [x, x[:, None], x[:, None, None]][:count]
        try:
            with np.errstate(all="ignore"):
                is_for_c = getattr(np, name)(*args).dtype != np.float16
        except (AttributeError, TypeError, ValueError):  # NumPy has none for this dtype
            continue
        cases += [(getattr(known, name), args)] * is_for_c
    assert len(cases) > 25
    assert_same_as_eager(cases, roundings=4, absolute=False)


def test_reductions_of_nan_infinity_and_whole_numbers():
    x = np.random.default_rng(0).normal(size=(5, 70))
    x[1, 40], x[2, 3], x[3] = np.nan, np.inf, -np.inf
    cases = [
        (lambda x, f=f: [f(x, axis) for axis in (0, 1)], [y])
        for f in (np.sum, np.max, np.min, np.any, np.all, np.argmax, np.argmin)
        for y in (x.astype(np.float32), x > 2, np.arange(350).reshape(5, 70) % 11 - 20)
    ]
    cases += [(lambda x: [x.max(1), x.min(1), x.T.argmax(), np.cumsum(x, 1)], [-x])]
    cases += [(np.matmul, [x, np.zeros((70, 20))]), (ag.softmax, [x])]
    assert not calls_numpy(assert_same_as_eager(cases))


def test_a_long_float32_sum_is_as_exact_as_numpys():
    x = np.full((150_000, 20), 0.1, np.float32)
    assert_same_as_eager([(lambda x: [x.sum(), (x + x[0]).mean()], [x])], roundings=4)


@pytest.mark.parametrize("dtype", FLOATS)
def test_exp_log_and_tanh_are_right_to_the_last_digits(dtype):
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    exponents = rng.uniform(np.log(limits.smallest_subnormal), np.log(limits.max) + 1, 20_000)
    with np.errstate(over="ignore"):
        sizes = np.exp(exponents)
        x = np.concatenate([exponents, sizes, -sizes, rng.normal(1, 1, 20_000)]).astype(dtype)
    functions = np.exp, np.log, np.log1p, np.tanh, np.cosh, ag.softplus, ag.sigmoid
    source = assert_same_as_eager([(f, [x]) for f in functions], roundings=4, absolute=False)
    assert "runtime->share" in source and not calls_numpy(source)


def test_gradients_at_awkward_points():
    cases = [(ag.grad(lambda x, f=f: np.sum(f(x))), [np.asarray(x)]) for f, x, _ in EDGES.values()]
    assert_same_as_eager(cases, absolute=False)


LAYOUTS = [lambda x: x, lambda x: x.mT, lambda x: x[..., ::-1, ::2]]


@pytest.mark.parametrize("count", [20, pytest.param(100, marks=slow)])
def test_products_of_any_size_and_layout(count):
    rng, cases = np.random.default_rng(0), []
    for dtype in itertools.islice(itertools.cycle(FLOATS), count):
        rows, columns = rng.choice([1, 2, 5, 8, 17, 48, 65, 130, 421], 2)
        depth = rng.choice([1, 3, 16, 37, 300, 2100 if rows * columns < 9000 else 64])
        stacks = [((), ()), ((), ()), ((3,), ()), ((), (2,)), ((2, 1), (1, 2))][rng.integers(5)]
        args, layouts = [], rng.integers(3, size=2)
        for layout, stack, (m, n) in zip(layouts, stacks, [(rows, depth), (depth, columns)]):
            args.append(rng.normal(size=stack + [(m, n), (n, m), (m, 2 * n)][layout]).astype(dtype))
        first, second = (LAYOUTS[i] for i in layouts)
        cases.append((lambda a, b, f=first, g=second: f(a) @ g(b) + 1, args))
    for shape in [(4001, 30), (2, 300, 400)]:  # a vector times a tall matrix
        cases.append((np.matmul, [rng.normal(size=shape[-2]), rng.normal(size=shape)]))
    for spec in ("bij,bkj->kib", "abc,cd->dab", "ijk,jkl->il", "ii,ij->j", "ij,jk,k->i"):
        terms = spec.split("->")[0].split(",")
        args = [rng.normal(size=(9,) * len(term)) for term in terms]
        cases.append((lambda *args, spec=spec: np.einsum(spec, *args), args))
    for group in in_groups(cases, 50):
        assert not calls_numpy(assert_same_as_eager(group))


def test_indices_that_change_from_call_to_call():
    def assigned(x, i, j):
        y = x * 1
        y[i, :, j] = x[0, :, 0]
        y[i] = np.arange(3.0)[:, None, None]  # i has a repeat, and the last value stays
        return y

    functions = [
        lambda x, i, j: x[i],
        lambda x, i, j: x[:, i, j],
        lambda x, i, j: x[i, :, j],
        lambda x, i, j: x[1, ::-2, i],
        lambda x, i, j: x[None, i, ..., j, None],
        lambda x, i, j: x[..., i[0]],
        lambda x, i, j: x[i[1], None, 2],
        lambda x, i, j: x[np.array([True, False, True, True]), i],
        lambda x, i, j: ag.pick(x[0, :3], abs(i)) * ag.one_hot(j, classes=3),
        assigned,
    ]
    args = np.arange(120.0).reshape(4, 5, 6), np.array([3, -1, 0]), np.array([[2], [0]], np.uint8)
    cases = [(lambda *xs, f=f: [f(*xs), ag.grad(scalar(f))(*xs)], args) for f in functions]
    assert_same_as_eager(cases)


def test_small_linear_algebra_is_in_c_and_leaves_hard_cases_to_numpy():
    rng, linalg = np.random.default_rng(0), np.linalg
    a, singular = rng.normal(size=(2, 5, 5)), np.array([[1.0, 2], [2, 4]])
    cases = [(f, [x]) for f in (linalg.det, linalg.slogdet) for x in (a, singular, a * 1e-90)]
    cases += [(ag.grad(linalg.det), [x]) for x in (a[0], singular)]
    cases += [(linalg.inv, [a]), (linalg.solve, [a, a[0]]), (linalg.cholesky, [a @ a.mT])]
    cases += [(linalg.inv, [np.array([[2, 1], [np.nan, 1]])]), (linalg.inv, [np.eye(2)[::-1]])]
    assert not calls_numpy(assert_same_as_eager(cases, roundings=10_000))


def test_empty_arrays():
    functions = [np.sum, np.tanh, ag.softmax, lambda x: x.T @ x, lambda x: x.max(1)]
    functions += [lambda x: np.concatenate([x, np.ones((2, 3))]), lambda x: x + x.sum(0)]
    assert_same_as_eager([with_gradients((f, [np.zeros((0, 3))]), float) for f in functions])


def kalman(A, noise, observations):
    def step(carry, y):
        mean, cov = A @ carry[0], A @ carry[1] @ A.T + noise * np.eye(3)
        spread, error = cov[:2, :2] + np.eye(2), y - mean[:2]
        gain = np.linalg.solve(spread, cov[:2]).T
        surprise = error @ np.linalg.inv(spread) @ error + np.linalg.slogdet(spread)[1]
        return (mean + gain @ error, cov - gain @ cov[:2]), surprise

    return ag.scan(step, (np.zeros(3), np.eye(3)), observations)[1]


def swapping(a, b, xs):
    """Its carries change places, and its body holds another loop."""

    def step(carry, x):
        total, _ = ag.scan(lambda total, row: (np.tanh(total + row), None), carry[0][0], x)
        return (carry[1].T, carry[0] * total), (carry[0], 1.0)

    (a, b), (history, ones) = ag.scan(step, (a, b), xs)
    return a + 2 * b + history * ones[0]


def test_scan_is_a_loop_in_c():
    rng = np.random.default_rng(0)
    cases = [
        (kalman, [rng.normal(size=(3, 3)) / 2, 0.3, rng.normal(size=(50, 2))]),
        (swapping, [*rng.normal(size=(2, 6, 6)), rng.normal(size=(5, 2, 6))]),
    ]
    cases = [with_gradients(case, float) for case in cases]
    source = assert_same_as_eager(cases, roundings=10_000)
    assert "turn < 50" in source and not calls_numpy(source)


def test_scan_with_no_turns_or_with_a_step_in_numpy():
    def f(xs):
        return ag.scan(lambda total, x: (total + np.sort(x), total), np.zeros(3), xs)

    assert_same_as_eager([(f, [np.cos(np.arange(3.0 * n)).reshape(n, 3)]) for n in (0, 1, 4)])


def test_corners_of_the_lowering():
    def nothing_assigned(x):
        x = x * 1
        x[2:2] = 5.0
        return x

    cube = ag.custom_vjp(lambda x: (x**3, {"slope": 3 * x**2}), lambda g, cache: g * cache["slope"])
    x = np.array([0.3, -1.2, 2.0])
    cases = [(nothing_assigned, [x]), (np.max, [np.array(3)])]
    cases += [(lambda x: (x.astype(np.float16) * np.float16(3)).astype(float) + x, [x])]
    cases += [(lambda x: [x < 300, x > -1.5, x + True], [np.array([1, 255], np.uint8)])]
    cases += [(lambda mask: [mask.sum(), mask * x], [np.array([0, 255, 2], np.uint8).view(bool)])]
    cases += [(lambda x: [np.roll(x, (1, -4, 3), (0, 1, 1)), np.roll(x, 2)], [np.outer(x, x + 1)])]
    cases += [(np.less, [np.array([2**62 + 1, -1]), np.array([2**62 + 2, 0], np.uint64)])]
    cases += [
        with_gradients((f, [x]), float) for f in (cube, ag.checkpoint(np.sin), ag.vmap(np.exp))
    ]
    cases += [(ag.hessian(lambda x: np.sum(np.tanh(x) * x[::-1])), [x])]
    assert_same_as_eager(cases)


def test_long_sums_of_products_are_as_exact_as_numpys_sum():
    x = np.full((1_000_000, 2), 0.1, np.float32)
    functions = [
        lambda x: np.einsum("ij,ij->", x, x),
        lambda x: np.einsum("ij,ij,ij->j", x, x, x),
        lambda x: x[:, 0] @ x,
        lambda x: x.ravel() @ x.ravel(),
    ]
    found = compiled(lambda x: [f(x) for f in functions])(x)
    for ours, right in zip(found, [2e4, [1e3] * 2, [1e4] * 2, 2e4], strict=True):
        np.testing.assert_allclose(ours, np.float32(right), 2e-6, strict=True)
    x = np.full(4_000_001, 0.1)
    np.testing.assert_allclose(compiled(np.sum)(x), x.sum(), 1e-13)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="NumPy's results are the processor's")
def test_floats_that_are_cast_to_a_type_too_small_for_them():
    def f(x):
        return [x.astype(t) * 1.0 for t in (np.uint8, np.int8, np.uint16, np.int16, np.uint32)]

    x = np.array([300.0, -1, 255.9, 70_000, -200])
    assert_same_as_eager([(f, [np.resize(x, n).astype(t)]) for n in (1, 5, 40) for t in FLOATS])


def test_tiny_loops_are_not_unrolled_into_long_code():
    def f(a, b, c):
        for _ in range(4):
            a = np.tanh(a * b) + c
        return a

    source = assert_same_as_eager([(f, [np.ones((4, 1, 1)), np.ones((4, 1)), np.arange(4.0)])])
    copies = [
        function.count("vector_tanh") * math.prod(map(int, re.findall(r"unroll (\d+)", function)))
        for function in source.split("\n\n")
    ]
    assert 4 <= sum(copies) <= 12  # and not one for each of the 64 entries


def test_an_empty_array_that_is_not_aligned():
    x = np.frombuffer(bytearray(9), float, 1, 1)[:0]
    assert x.ctypes.data % 8 and compiled(lambda x: x.sum() + 1)(x) == 1


def test_rows_of_a_scan_are_used_where_they_are():
    def f(xs, table):
        def outer(total, rows):
            total, ys = ag.scan(lambda c, x: (c + np.sort(x), x * c), total, rows, reverse=True)
            return total, (ys, rows[0])

        total, (ys, first) = ag.scan(outer, np.zeros(3), xs.swapaxes(0, 1)[::-1])
        rows = ag.scan(lambda c, i: (c, ag.Tensor(table)[i]), 0.0, np.array([2, 0, 1]))[1]
        return total, ys, first, rows

    assert_same_as_eager([(f, [np.cos(np.arange(24.0)).reshape(2, 4, 3), np.eye(3)])])
