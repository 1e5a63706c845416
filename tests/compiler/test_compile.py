import contextlib
import itertools
import sys
import threading
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import autograd as ag
import nn
from autograd import CompileError, Tensor, no_grad, primitive
from autograd.compiler import buffers, calls
from autograd.compiler.compiled import MOST_RECORDINGS
from autograd.program import rewrites
from autograd.program.overwriting import WRITES, write_in_place
from autograd.program.source import function_of
from autograd.program.tracer import Tracer
from tests.cases.operations import CASES, assert_all_close, programs, scalar

X = np.arange(6.0).reshape(2, 3)


def assert_compiled_equals_eager(f, args, dtype):
    eager = ag.value_and_grad(f, tuple(range(len(args))))
    compiled = ag.compile(eager)
    calls = [[np.asarray(x * scale, dtype) for x in args] for scale in (0.9, 1)]
    results = [compiled(*call) for call in calls]
    for call, (value, grads) in zip(calls, results):
        expected_value, expected_grads = eager(*call)
        assert_all_close(
            [value, *grads], [expected_value, *expected_grads], 2000 * np.finfo(dtype).eps
        )
    assert len(compiled.recordings) == 1


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=max(2, settings().max_examples // 4))
@given(st.data(), st.sampled_from([np.float64, np.float32]))
def test_every_operation(name, data, dtype):
    f, args = data.draw(CASES[name])
    assert_compiled_equals_eager(scalar(f), args, dtype)


@settings(max_examples=8 * settings().max_examples)
@given(programs())
def test_generated_programs(program):
    assert_compiled_equals_eager(*program, np.float64)


@settings(max_examples=2 * settings().max_examples)
@given(programs())
def test_second_derivatives_of_generated_programs(program):
    f, args = program
    assert_compiled_equals_eager(lambda *xs: np.sum(np.sin(ag.grad(f)(*xs))), args, np.float64)


def record(f, *args):
    recorder = Tracer()
    stand_ins = [recorder.argument(x, "x") for x in args]
    with recorder.tracing():
        return recorder.program([f(*stand_ins)])


def labels(program):
    return [step.op.name for step in program.steps if step.op]


def test_dead_code_is_dropped_but_checks_are_kept():
    check = primitive("check", lambda x: None, None)
    program = record(lambda x: (np.sin(np.exp(x)), check(-x), np.cos(x))[-1], X)
    assert labels(rewrites.drop_dead_code(program)) == ["negative", "check", "cos"]


def test_repeats_are_shared_but_lookalikes_and_draws_are_not():
    rng = np.random.default_rng(0)
    noise = primitive("noise", lambda x, rng: rng.random(x.shape), None)
    program = record(
        lambda x: [np.sin(x), np.sin(x), x * 0.0, x * -0.0, noise(x, rng=rng), noise(x, rng=rng)][
            0
        ],
        X,
    )
    assert labels(rewrites.share_repeats(program)) == [
        "sin",
        "multiply",
        "multiply",
        "noise",
        "noise",
    ]


def test_constants_are_folded():
    program = record(lambda x: x * np.exp(Tensor([1.0]) + 1), X)
    assert labels(program) == ["multiply"]


def test_identities_are_dropped_unless_they_convert():
    program = record(lambda x: (1 * x.T.T.reshape(2, 3) / 1) * np.ones((2, 2, 3)), X)
    assert labels(rewrites.drop_dead_code(rewrites.drop_identities(program))) == ["multiply"]
    assert labels(rewrites.drop_identities(record(lambda x: x * 1.0, X.astype(int)))) == [
        "multiply"
    ]


@pytest.mark.parametrize(
    ("f", "shape", "function"),
    [
        (lambda x: x @ x.T, (100, 1), np.ndarray.dot),
        (lambda x: x @ x.T, (200, 200), np.matmul),
        (lambda x: x.sum(axis=0), (30, 4), np.ndarray.dot),
        (lambda x: x.sum(axis=0), (3000, 4), np.sum),
        (lambda x: x.max(axis=1), (30, 4), np.ndarray.take),
    ],
)
def test_calls_are_chosen_by_shape(f, shape, function):
    assert function_of(calls.choose_calls(record(f, np.ones(shape))).outputs[0]) == function


@pytest.mark.parametrize("rows", [4, 2000])
def test_a_buffer_that_is_seen_as_integers(rows):
    x = np.random.default_rng(0).normal(size=(rows, 20))
    assert_compiled_equals_eager(lambda x: np.sum(np.sin(ag.relu(np.cos(x)))), [x], np.float32)


def test_a_large_outer_product():
    a, b = np.arange(300.0), np.resize([np.inf, 1, -2, np.nan], 200)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(ag.compile(np.outer)(a, b), np.outer(a, b))


@pytest.mark.parametrize(
    "valid", [lambda y: y < 2, lambda y: y <= np.arange(2), lambda y: y >= y[0]]
)
def test_a_check_on_labels_that_have_passed_before(valid):
    def complain(y):
        raise ValueError("bad label")

    compiled = ag.compile(lambda y: ag.require(y, valid=valid, complain=complain))
    for labels in map(np.array, ([0, 1], [1, 0], [0, 2], [0, 2], [0, 0])):
        with contextlib.nullcontext() if valid(labels).all() else pytest.raises(ValueError):
            compiled(labels)


def test_buffers_are_reused_once_no_view_needs_them():
    def count(f):
        return len(set(buffers.places_of_results(record(f, np.eye(3))).values()))

    assert count(lambda x: np.exp(np.tanh(np.sin(x) + 1) * 2)) == 1
    assert count(lambda x: np.exp((h := np.sin(x)).T + h)) == 2


def test_updates_go_in_place_only_once_the_old_value_is_dead():
    def updated_in_place(use_old_value):
        w = Tensor(X)

        def f(x):
            before = w.copy() if use_old_value else x
            w.data = w * 0.5 + x
            return before + 1

        program = rewrites.tidy(record(f, X))
        return len(buffers.update_in_place(program, buffers.Lifetimes(program)))

    assert (updated_in_place(False), updated_in_place(True)) == (1, 0)


def test_updates_of_closed_over_tensors_and_arguments():
    a, b = Tensor([1.0]), Tensor([2.0])

    def f(x):
        total = Tensor([0.0])
        total += a
        a.data, b.data = b * 1, total
        x *= 2
        return total

    compiled, x = ag.compile(f), np.ones(1)
    assert [compiled(x).item() for _ in range(3)] == [1, 2, 1]
    assert (a.item(), b.item(), x.item()) == (2, 1, 8)


def test_new_kinds_of_call_record_again_into_a_bounded_cache():
    compiled = ag.compile(lambda x, n=1: x.sum() * n)
    results = [
        compiled(X),
        compiled(X + 1),
        compiled(X[0]),
        compiled(X.astype(np.float32)),
        compiled(X, n=2),
        compiled(X),
    ]
    assert results == [15, 21, 3, 15, 30, 15] and len(compiled.recordings) == 4
    for n in range(MOST_RECORDINGS + 4):
        assert {compiled(np.ones(n)) for _ in range(30)} == {n}
    assert len(compiled.recordings) == MOST_RECORDINGS


def test_floats_are_read_afresh_and_keep_float32():
    compiled = ag.compile(lambda x, c: x * (c + 1) ** 2)
    for c in (1.0, 2.0):
        assert_all_close([compiled(np.float32([1]), c)], [np.float32([(c + 1) ** 2])])
    assert len(compiled.recordings) == 1
    assert ag.compile(ag.grad(lambda x: x**3))(2.0) == 12


def test_closed_over_tensors_are_read_afresh():
    w, c = Tensor([1.0]), np.array([10.0])
    compiled = ag.compile(lambda x: np.exp(w - w) * w * x + c)
    assert compiled(2.0) == 12
    w.data = [3.0]
    assert compiled(2.0) == 16 and len(compiled.recordings) == 1
    w.data = [3.0, 4.0]
    assert compiled(2.0).shape == (2,)


def test_results_are_never_overwritten():
    w = Tensor(X)
    compiled = ag.compile(
        lambda x: {"new": (y := x + 1), "again": y, "view": (x * 2).T, "x": x, "w": w, "c": X * 1}
    )
    first = compiled(X)
    kept = {key: value.copy() for key, value in first.items()}
    for value in compiled(X + 5).values():
        value += 100
    for changed in first:
        first[changed] += 7
        kept[changed] += 7
        assert all((first[key] == kept[key]).all() for key in kept)
    assert w.data.tolist() == X.tolist() == [[0, 1, 2], [3, 4, 5]]
    assert (compiled(X)["c"] == X).all()


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x if x.sum() > 0 else -x,
        lambda x: x / x.sum().item(),
        lambda x: x * x.data,
        lambda x: np.asarray(x) + 1,
        lambda x: x[x > 2],
        lambda x: x[np.nonzero(x)],
        lambda x: x[:, : x.argmax()],
        lambda x: np.repeat(x, x.argmax()),
        lambda x: np.unique(x),
        lambda x: x * CLOSED_OVER.data,
        lambda x: x * CLOSED_OVER.grad,
        lambda x: (x * CLOSED_OVER).sum().backward(),
    ],
)
def test_what_a_recording_cannot_repeat_is_refused_by_line(f):
    with pytest.raises(
        CompileError,
        match=rf"(?s)test_compile.py, line {f.__code__.co_firstlineno}: lambda.*without compiling",
    ):
        ag.compile(f)(X)


CLOSED_OVER = Tensor(2.0, requires_grad=True)


def test_it_can_be_differentiated_and_nested():
    inner = ag.compile(lambda x: x**3)
    assert ag.grad(inner)(2.0) == 12 and ag.compile(lambda x: inner(x) + 1)(2.0) == 9
    x = Tensor(2.0, requires_grad=True)
    inner(x).backward()
    assert x.grad == 12


@pytest.mark.filterwarnings("error")
def test_a_result_that_depends_on_a_tracked_tensor_has_a_gradient():
    w = Tensor(2.0, requires_grad=True)
    compiled = ag.compile(lambda x: w * x)
    (compiled(2.0) + compiled(3.0)).backward()
    assert w.grad == 5
    with no_grad():
        assert type(compiled(2.0)) is np.float64 and compiled.source
    w.requires_grad = False
    assert type(compiled(2.0)) is np.float64


def test_a_rule_that_needs_real_arrays():
    def rule(g, out, x):
        result = np.zeros_like(x)
        result[np.argmax(x)] = g
        return result

    compiled = ag.compile(ag.grad(primitive("top", np.max, rule)))
    assert [compiled(np.array(x)).tolist() for x in ([1.0, 2.0], [3.0, 2.0])] == [[0, 1], [1, 0]]


def test_names_never_become_code():
    evil = "x = 1\nimport os; 1/0 #'\""
    w, op = Tensor(2.0, name=evil), primitive(evil, lambda x, **options: x * 3, lambda g, out, x: g)
    compiled = ag.compile(
        lambda np_, lambda_: op(w * np_, **{evil: evil}) * Tensor(lambda_, name="np")
    )
    assert compiled(1.0, 2.0) == 12


def test_threads_do_not_share_buffers():
    compiled, wrong = ag.compile(lambda x: np.sqrt(x * x) + 1), []

    def work(value):
        x = np.full(20_000, value)
        wrong.extend(value for _ in range(100) if (compiled(x) != value + 1).any())

    threads = [threading.Thread(target=work, args=(v,)) for v in (1.0, 2.0)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not wrong


def test_memory_does_not_grow():
    w = Tensor(X)
    compiled = ag.compile(lambda x: w.__iadd__(np.sin(x)).sum())
    tracemalloc.start()
    sizes = []
    for _ in range(3):
        for _ in range(1000):
            compiled(X)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[2] - sizes[1] < 1000


def test_a_draw_from_plain_inputs_is_new_each_time():
    noise, rng = primitive("noise", lambda n, rng: rng.random(n), None), np.random.default_rng(0)
    compiled = ag.compile(lambda x: x + noise(3, rng=rng))
    assert [compiled(0.0).tolist() for _ in range(2)] == np.random.default_rng(0).random(
        (2, 3)
    ).tolist()


def test_plain_arrays_keep_numpys_aliasing():
    def f(a, b):
        y = same = a * 2
        y *= b
        a += 1
        return same

    assert ag.compile(f)(np.ones(1), np.full(1, 3.0)) == 6
    compiled, shared = ag.compile(lambda a, b: a.__iadd__(1) + b), np.ones(1)
    assert compiled(np.ones(1), np.ones(1)) == 3
    assert compiled(shared, shared) == 4 and shared == 2


def peak_bytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("step", [np.sin, lambda x: np.where(x > 0, x, 1), np.sort])
def test_the_first_call_keeps_few_arrays_alive(step):
    def f(x):
        for _ in range(40):
            x = step(x) + 1
        return x

    x = np.ones(50_000)
    ag.compile(f)(x[:2])  # it loads the modules
    assert peak_bytes(lambda: ag.compile(f)(x)) < 12 * x.nbytes


def test_recording_an_adam_step_makes_a_linear_number_of_calls():
    def calls_for(layers):
        model, count = nn.MLP([2] * (layers + 1), rng=0), itertools.count()
        step = nn.compile_step(model, nn.cross_entropy, nn.Adam(model.parameters()))
        sys.setprofile(lambda *event: next(count))
        try:
            step(np.eye(2), np.arange(2))
        finally:
            sys.setprofile(None)
        return next(count)

    calls_for(1)
    assert calls_for(16) < 4.2 * calls_for(4)


def fill(x):
    table = Tensor(np.zeros((30, *x.shape)))
    for t in range(1, len(table)):
        table[t] = np.tanh(table[t - 1] * x + 1)
    return np.sum(table**2)


@pytest.mark.parametrize(
    ("f", "x"),
    [(fill, np.ones(4)), (lambda z: sum(np.sin(row).sum() for row in z), np.ones((30, 4)))],
)
def test_a_loop_over_rows_copies_the_whole_table_only_a_few_times(f, x):
    program = record(ag.grad(f), x)
    program = write_in_place(rewrites.tidy(program), {})
    tables = [s for s in program.steps if s.op and s.op not in WRITES and s.size >= 120]
    assert len(tables) < 10
    assert_compiled_equals_eager(f, [x], np.float64)


def test_an_assignment_to_a_table_is_made_in_place_or_not_at_all():
    table = Tensor(np.zeros((5000, 2)))
    store = ag.compile(table.__setitem__)
    store(np.array([3]), 1.0)
    assert peak_bytes(lambda: store(np.array([4]), 2.0)) < table.data.nbytes / 4
    with pytest.raises(IndexError):
        store(np.array([5000]), 3.0)
    assert table.data.sum() == 6


def test_buffers_keep_the_memory_order_of_transposed_arrays():
    compiled = ag.compile(lambda x: np.exp(np.sin(x.transpose(2, 0, 1))) * np.cos(x).sum())
    x = np.arange(24.0).reshape(2, 3, 4)
    np.testing.assert_allclose(compiled(x), compiled.f(x))
    assert "np.empty((2, 3, 4), np.float64).transpose((2, 0, 1))" in compiled.source


@pytest.mark.parametrize("forward", [np.sum, np.max, np.transpose])
def test_a_primitive_whose_forward_is_one_of_numpys_own(forward):
    op = primitive("own", forward, lambda g, out, x: 7 * g.sum() + 0 * x)
    assert_compiled_equals_eager(scalar(op), [X], np.float64)


def test_a_single_number_comes_back_as_a_scalar():
    assert type(ag.compile(ag.grad(lambda x: x))(2.0)) is np.float64


def assigned(a, key, value):
    a = a * 1
    a[key] = value
    return a


MOVES = [
    lambda a, b, rows: a + b[1],
    lambda a, b, rows: np.tanh(a) * b,
    lambda a, b, rows: a @ b / 4,
    lambda a, b, rows: a.T,
    lambda a, b, rows: a[::-1],
    lambda a, b, rows: np.concatenate([a[:1], b[1:]]),
    lambda a, b, rows: np.where(a > 0, b, 0),
    lambda a, b, rows: assigned(a, rows, b[:2]),
    lambda a, b, rows: assigned(a, np.s_[:, 2], b[0]),
    lambda a, b, rows: ag.grad(lambda z: np.sum(z[rows] ** 2) + np.sum(ag.relu(z.T) * b[0]))(a),
]


@pytest.mark.parametrize("seed", range(40))
def test_random_updates_in_place_equal_the_eager_ones(seed):
    def run(wrap):
        rng = np.random.default_rng(seed)
        plan, state = rng.integers(1000, size=(8, 3)).tolist(), rng.normal(size=(2, 4, 4))
        w, table = map(Tensor, state)

        def step(x, rows, lr):
            values = [x, w, table]
            for move, a, b in plan:
                a, b = values[a % len(values)], values[b % len(values)]
                values.append(MOVES[move % len(MOVES)](a, b, rows))
            result, piece = values[-3] * 1, values[-2][:2] * 1
            w.data = w - lr * values[-1]
            table[rows] = piece
            return result

        step = wrap(step)
        calls = [(rng.normal(size=(4, 4)), rng.permutation(4)[:2], lr) for lr in (0.5, 0.25)]
        return [Tensor(step(Tensor(x), *rest)).data for x, *rest in calls] + [w.data, table.data]

    assert_all_close(run(ag.compile), run(lambda f: f))
