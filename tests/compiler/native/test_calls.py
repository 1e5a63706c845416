"""Calling the C: arguments, errors, writes, threads, and steps that run in NumPy."""

import multiprocessing
import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autograd as ag
import nn
from autograd.compiler.native import library, matrices
from autograd.transforms.loops import Body
from nn.fitting.steps import eager_step
from tests.compiler.native.helpers import build, calls_numpy, compiled

pytestmark = pytest.mark.usefixtures("compiler")
RNG = np.random.default_rng(0)
X = RNG.normal(size=(128, 128))


@pytest.mark.parametrize(
    ("optimizer", "middle"),
    [
        (lambda params: nn.SGD(params, 0.1, momentum=0.9), nn.ReLU),
        (lambda params: nn.Adam(params, weight_decay=0.1), lambda: nn.Dropout(0.3, rng=0)),
    ],
)
def test_training_takes_the_same_steps_as_eager(optimizer, middle):
    def train(make_step):
        first, last = (nn.Linear(*sizes, rng=0, dtype=float) for sizes in [(128, 40), (40, 5)])
        model = nn.Sequential(first, middle(), last)
        step = make_step(model, nn.cross_entropy, optimizer(model.parameters()))
        return step, [step(X, np.arange(128) % 5) for _ in range(4)], first.weight.data

    step, *found = train(lambda *args: nn.compile_step(*args, backend="native"))
    for ours, right in zip(found, train(eager_step)[1:]):
        np.testing.assert_allclose(ours, right, rtol=1e-9)
    assert calls_numpy(step.source) == (middle is not nn.ReLU)  # only to draw random numbers


def test_the_gradient_of_a_weight_matrix_is_never_stored(monkeypatch):
    model = nn.Linear(500, 500)
    step = nn.compile_step(model, nn.mse_loss, nn.Adam(model.parameters()), backend="native")
    lay_out, found = library.lay_out, []
    monkeypatch.setattr(library, "lay_out", lambda *args: found.append(lay_out(*args)) or found[-1])
    step(*np.ones((2, 8, 500), np.float32))
    assert found[-1][1] - library.SCRATCH_BYTES < model.weight.data.nbytes / 5


def test_an_error_comes_before_any_write():
    def complain(i):
        raise ValueError(f"{i.max()} is unlucky")

    def update(w, a, i):
        w -= 1
        ag.require(i, valid=lambda i: i != 2, complain=complain)
        return [w[i] + np.linalg.inv(a)[0, 0]]

    w, a, f = np.zeros(4), np.eye(2), compiled(update)
    f(w, a, np.array([0, -4]))
    for bad in (4, -5, 2**62, -(2**63)):
        with pytest.raises(IndexError, match="out of bounds"):
            f(w, a, np.array([0, bad]))
    with pytest.raises(ValueError, match="2 is unlucky"):
        f(w, a, np.array([0, 2]))
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        f(w, a * 0, np.array([0, 1]))
    assert not calls_numpy(f.source) and (w == -1).all()
    assert f(w, a, np.array([3, 3]))[0].tolist() == [-1, -1]


def test_numpy_decides_whether_a_matrix_is_singular():
    inverse, nearly = compiled(np.linalg.inv), np.array([[0.1, 0.3], [0.3, 0.9 + 1e-15]])
    np.testing.assert_array_equal(inverse(nearly), np.linalg.inv(nearly))
    assert not calls_numpy(inverse.source)


def test_writes_use_the_old_values():
    def shuffle(a, b, c):
        old = a * 1
        a[...] = b.T
        b[...] = old
        c -= c @ c.T / 100 + c[::-1]
        return [old, a]

    ours, right = ([X[:40, i : i + 40].copy() for i in range(3)] for _ in range(2))
    np.testing.assert_allclose(compiled(shuffle)(*ours), shuffle(*right))
    np.testing.assert_allclose(ours, right)


def test_arrays_of_any_layout():
    def f(w, x):
        w += x[::-1]
        return [w * x]

    function, _ = build(f, np.zeros((3, 4)), np.zeros((3, 4)))
    unaligned = np.ndarray((3, 4), float, bytearray(97), 1)
    for w, x in [
        (X[:4, :3].copy().T, X[:6:2, 7:3:-1]),
        (X.copy()[:3, :4], np.broadcast_to(X[0, :4], (3, 4))),
        (unaligned, X[:3, :4].copy()),
    ]:
        right = w + x[::-1]
        product = right * x
        np.testing.assert_array_equal(function(w, x), [product])
        np.testing.assert_array_equal(w, right)
    with pytest.raises(ValueError, match="read-only"):
        function(np.broadcast_to(1.0, (3, 4)), X[:3, :4])
    with pytest.raises(ValueError, match="sizes"):
        function(np.zeros((3, 3)), X[:3, :4])


def test_large_transposed_arrays_are_used_where_they_are(monkeypatch):
    def f(w, x):
        w -= x @ np.cumsum(w, 0) / 100
        return [w[0]]

    monkeypatch.setattr(np, "require", None)  # which would make the copy
    ours, right = X.copy("F"), X.copy()
    np.testing.assert_allclose(compiled(f)(ours, X.T), f(right, X.T))
    np.testing.assert_allclose(ours, right)


def test_results_are_new_and_of_the_eager_types():
    f = compiled(lambda x, scale: (x, x * scale, x.sum(), 3, "text", np.ones(2)))
    x = np.ones(3, np.float32)
    first, second = f(x, 2.0), f(x, 5.0)
    assert [type(y) for y in first] == [np.ndarray, np.ndarray, np.float32, int, str, np.ndarray]
    assert (first[1].dtype, first[1][0], second[1][0]) == (np.float32, 2, 5)
    assert not any(np.shares_memory(first[i], y) for i in (0, 5) for y in (x, second[i]))


def test_a_users_operation_runs_in_numpy():
    seen = []

    def forward(x):
        seen.append(x)
        if x[0] > 100:
            raise KeyError("too large")
        return x[x > 0]

    own = ag.primitive("own", forward, None)
    function, _ = build(lambda x: [own(2 * x) + 3 * x], np.ones(2))
    assert function(np.array([4.0, 8]))[0].tolist() == [20, 40]
    function(np.ones(2))
    assert seen[-2].tolist() == [8, 16]  # what it keeps is not overwritten
    with pytest.raises(KeyError, match="too large"):
        function(np.full(2, 99.0))
    with pytest.raises(ag.CompileError, match="own returned .* Keep them fixed"):
        function(np.array([1.0, -1]))


def test_a_very_large_product_goes_to_numpy(monkeypatch):
    monkeypatch.setattr(matrices, "LARGEST_KERNEL_PRODUCT", 1000)
    function, source = build(lambda x: [(x + 1) @ x.T * 2], X)
    assert calls_numpy(source)
    np.testing.assert_allclose(function(X)[0], (X + 1) @ X.T * 2)


@pytest.fixture
def two_threads(monkeypatch):
    """A function with enough work for the helper thread."""
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setenv("CC", os.environ["CC"] + " -DTWO_THREADS")  # a runtime of its own
    return compiled(lambda x: [np.tanh(x @ x)])


def test_threads_share_a_function(two_threads):
    def work(scale):
        right = np.tanh(scale * X @ (scale * X))
        return all(np.allclose(two_threads(scale * X)[0], right) for _ in range(20))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, [0.1, 0.2, 0.3, 0.4]))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_go_on(two_threads):
    right = two_threads(X)[0]
    child = multiprocessing.get_context("fork").Process(
        target=lambda: [np.testing.assert_array_equal(two_threads(X)[0], right) for _ in range(9)],
        daemon=True,
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_the_helper_thread_goes_to_sleep_and_the_number_mode_is_kept(two_threads):
    two_threads(X)
    time.sleep(0.3)  # NumPy's own threads spin for a while too
    start = time.process_time()
    time.sleep(0.1)
    assert time.process_time() - start < 0.05
    assert np.float32(1e-38) / np.float32(100) > 0  # subnormal numbers are not flushed


def test_names_cannot_become_code():
    def f(x):
        return x + 1

    f.__name__ = 'é*/ "x"\n#error NAME {0}'
    assert compiled(f)(np.zeros(1)) == 1


@pytest.mark.parametrize(
    ("f", "reason"),
    [
        (lambda x: x.astype(np.float16) * 2, "float16"),
        (lambda x: sum(x * i for i in range(60)), "too long.*scan"),
    ],
)
def test_what_cannot_be_c_stays_in_numpy_and_says_so(f, reason, monkeypatch):
    monkeypatch.setattr(library, "MOST_STEPS", 100)
    fast = compiled(f)
    with pytest.warns(UserWarning, match=f"runs in NumPy.*{reason}") as warned:
        np.testing.assert_array_equal(fast(X), f(X))
    assert warned[0].filename == __file__ and "import numpy" in fast.source


def test_a_long_scan_is_not_run_in_python_while_it_is_recorded(monkeypatch):
    def f(x, xs):
        def outer(c, row):
            c, _ = ag.scan(lambda c, y: (np.tanh(c * x + y), None), c, row)
            return c, c.sum()

        return np.sum(ag.scan(outer, np.zeros(2), xs)[1])

    args = np.array([0.5, -0.3]), np.sin(np.arange(4000.0)).reshape(80, 50)
    right, turns, function = ag.grad(f)(*args), [], Body.function.func
    monkeypatch.setattr(Body, "function", property(lambda body: turns.append(1) or function(body)))
    np.testing.assert_allclose(compiled(ag.grad(f))(*args), right)
    assert len(turns) < 400
