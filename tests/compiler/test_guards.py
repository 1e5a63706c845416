"""A compiled function gives the eager answer, whatever changes between its calls."""

import argparse
import collections
import contextvars
import copy
import dataclasses
import functools
import itertools
import operator
import pickle
import random
import sys
import types
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats

import autograd as ag
import nn
from autograd import CompileError, Tensor, no_grad, primitive
from autograd.compiler.compiled import MOST_RECORDINGS

pytestmark = pytest.mark.filterwarnings("error")

X = np.array([1.0, 2.0, 4.0])
STRENGTH = 1.0


def assert_follows(f, *changes, x=X):
    """Each change alters the gradient, and the compiled gradient follows it."""
    eager = ag.grad(lambda w: np.sum(f(w) ** 2))
    compiled, earlier = ag.compile(eager), None
    for change in (lambda: None, *changes):
        change()
        expected = eager(x)
        assert earlier is None or not np.allclose(expected, earlier)
        for _ in range(2):
            np.testing.assert_allclose(compiled(x), expected)
        earlier = expected
    return compiled


def test_a_closure_variable():
    lam = 1.0
    compiled = ag.compile(ag.grad(lambda w: lam * np.sum(w**2)))
    results = []
    for lam in (1.0, 5.0, float("1"), 0.0, -0.0):  # noqa: B007
        results.append(compiled(1.0))
    assert results == [2, 10, 2, 0, 0] and len(compiled.recordings) == 4


def penalty(w):
    return STRENGTH * w


def test_globals_of_f_and_of_what_it_calls(monkeypatch):
    assert_follows(
        lambda w: [penalty(v) for v in [w]][0],
        lambda: monkeypatch.setitem(globals(), "STRENGTH", 3.0),
        lambda: monkeypatch.setitem(globals(), "penalty", np.sin),
    )


@dataclasses.dataclass(slots=True)
class Slotted:
    scale: float = 1.0


class Plain:
    scale = 1.0

    @property
    def doubled(self):
        return 2 * self.scale

    def times(self, w):
        return self.scale * w

    __call__ = times


@pytest.mark.parametrize(
    "make",
    [
        Plain,
        Slotted,
        lambda: vars(tensor := Tensor(0.0)).update(scale=1.0) or tensor,
        lambda: type("Config", (), {"scale": 1.0}),
        lambda: dataclasses.make_dataclass("Config", [("scale", float, 1.0)]),
        lambda: argparse.Namespace(scale=1.0),
        lambda: types.SimpleNamespace(scale=1.0),
        lambda: vars(module := types.ModuleType("config")).update(scale=1.0) or module,
    ],
)
@pytest.mark.parametrize("read", [lambda c: c.scale, lambda c: getattr(c, "scale", 0)])
def test_attributes(make, read):
    config = make()
    changes = [functools.partial(setattr, config, "scale", value) for value in (2.0, 3.0)]
    assert_follows(lambda w: w * read(config), *changes)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda p: p,
        lambda p: p.times,
        lambda p: lambda w: w * p.doubled,
        lambda p: functools.partial(Plain.times, p),
        lambda p: lambda w, p=p: p(w),
        lambda p: ag.compile(p.times),
        lambda p: primitive("scale", p.times, lambda g, out, w: p.times(g)),
    ],
)
def test_every_way_to_hold_an_object(wrap, monkeypatch):
    plain = Plain()
    assert_follows(
        wrap(plain),
        lambda: monkeypatch.setattr(Plain, "scale", 2.0),
        lambda: setattr(plain, "scale", 3.0),
    )


@pytest.mark.parametrize("length", [2, 40])
@pytest.mark.parametrize("kind", [list, collections.deque, np.array, lambda x: dict(enumerate(x))])
def test_entries_of_containers(kind, length):
    outer = {"inner": (kind([1.0] * length),)}
    assert_follows(
        lambda w: w * outer["inner"][0][1],
        lambda: outer["inner"][0].__setitem__(1, 2.0),
        lambda: outer.update(inner=([0, 5],)),
    )


def test_attributes_of_functions_and_subclasses():
    class Child(Plain):
        pass

    def f(w):
        return child(w) * f.factor

    child, f.factor = Child(), 1.0
    assert_follows(f, lambda: setattr(f, "factor", 2.0), lambda: setattr(Child, "scale", 3.0))


def test_an_attribute_whose_name_is_computed():
    config = types.SimpleNamespace(w0=1.0, w1=1.0)
    assert_follows(
        lambda w: w * sum(getattr(config, f"w{i}") for i in range(2)),
        lambda: setattr(config, "w1", 3.0),
    )


@pytest.mark.parametrize(
    "transform",
    [
        ag.vmap,
        ag.checkpoint,
        lambda f: lambda w: ag.scan(lambda carry, x: (carry + f(x), x), 0.0, w)[0],
        lambda f: ag.custom_vjp(lambda w: (f(w), None), lambda g, cache: f(g)),
    ],
)
def test_functions_inside_transforms(transform):
    scales = [1.0]
    assert_follows(transform(lambda w: w * scales[0]), lambda: scales.__setitem__(0, 2.0))


def test_lengths_and_members():
    terms, chosen = [1.0], {"a"}
    assert_follows(
        lambda w: w * sum(terms) * (2 if "b" in chosen else 1),
        lambda: terms.append(2.0),
        lambda: (chosen.remove("a"), chosen.add("b")),
    )


def test_views_of_a_large_array():
    data = np.ones((400, 3))
    changes = [lambda: data.fill(2), lambda: data.__setitem__((17, 1), 90)]
    assert_follows(lambda w: data[:200] @ w + w @ data.T[:, 200:], *changes)


@pytest.mark.parametrize(
    "use",
    [
        lambda data, w: w * float(data.sum()),
        lambda data, w: (data - data.mean()) @ w,
        lambda data, w: data @ w * data.max(),
        lambda data, w: data[:5] @ w * float(data.max()),
        lambda data, w: data[0] @ w + ag.scan(lambda c, x: (c + x * data, x), w * data[:], w)[0],
        lambda data, w: data[0] @ w + primitive("p", lambda w: w, lambda g, *_: g * +data[17])(w),
    ],
)
def test_what_plain_numpy_computes_from_a_large_array(use):
    data = np.arange(1200.0).reshape(400, 3)
    assert_follows(lambda w: use(data, w), lambda: data.__setitem__((17, 1), 9e4))


def test_a_sparse_matrix():
    matrix = scipy.sparse.csr_array(np.eye(3))
    assert_follows(lambda w: w @ matrix, lambda: matrix.data.fill(5))


@pytest.mark.parametrize(
    "use",
    [
        lambda data, w: w * data.mean(),
        lambda data, w: data.T @ data @ w,
        lambda data, w: data[[3, 17]] @ w,
        lambda data, w: (data @ w)[:3] + data.T @ data @ w,
        lambda data, w: (data @ w)[:3] * (2 if (data > 2).any() else 1),
        lambda data, w: data[:5] @ w * data.max(),
    ],
)
@pytest.mark.parametrize("order", "CF")
def test_one_entry_of_an_array_of_megabytes(use, order):
    data = np.ones((100_000, 3), order=order)
    assert_follows(lambda w: use(data, w), lambda: data.__setitem__((17, 1), 9e4))


@pytest.mark.parametrize(
    ("make", "pick"),
    [
        (lambda: np.ones(2_000_000), lambda data: data[[1, 2, 3]]),
        (lambda: [1.0] * 30_000, lambda data: data[7]),
        (lambda: [X + i for i in range(2000)], lambda data: data[7]),
    ],
)
def test_of_huge_data_only_the_size_can_be_guarded(make, pick):
    def shorten():
        nonlocal data
        data = data[:5]

    data = make()
    assert_runs_uncompiled(lambda: lambda x: x * pick(data), "", "data, which is too large")
    assert_follows(lambda w: w * len(data), shorten)


def by_match(config):
    match config:
        case Slotted(scale):
            return scale


@pytest.mark.parametrize(
    "read",
    [
        by_match,
        operator.attrgetter("scale"),
        lambda config: dataclasses.astuple(config)[0],
        lambda config: copy.deepcopy(config).scale,
        lambda config: np.vectorize(lambda x: x * config.scale)(1.0),
    ],
)
def test_indirect_ways_to_read_an_attribute(read):
    config = Slotted()
    assert_follows(lambda w: w * read(config), lambda: setattr(config, "scale", 2.0))


@pytest.mark.parametrize(
    "view",
    [
        lambda table: table,
        lambda table: collections.ChainMap({}, table),
        lambda table: vars(user := collections.UserDict()).update(data=table) or user,
        types.MappingProxyType,
        lambda table: types.SimpleNamespace(get=table.get),
    ],
)
def test_a_dict_behind_another_object(view):
    config = view(table := {})
    assert_follows(lambda w: w * config.get("k", 1), lambda: table.update(k=2), table.clear)


def test_a_context_variable_and_a_slot_that_is_set_later():
    variable, config = contextvars.ContextVar("scale", default=1.0), Slotted()
    del config.scale
    assert_follows(
        lambda w: w * variable.get() * getattr(config, "scale", 1),
        lambda: variable.set(3.0),
        lambda: setattr(config, "scale", 4.0),
    )


def test_a_module_that_f_is_the_first_to_import(tmp_path, monkeypatch):
    (tmp_path / "late_settings.py").write_text("scale = 2.0")
    monkeypatch.syspath_prepend(tmp_path)

    @ag.compile
    def f(x):
        from late_settings import scale

        return x * scale

    assert f(1.0) == 2
    sys.modules["late_settings"].scale = 3.0
    assert f(1.0) == 3
    del sys.modules["late_settings"]


def test_layers_and_their_attributes():
    model = nn.Sequential(nn.Linear(3, 3, dtype=float, rng=0), nn.Softmax())
    with no_grad():
        assert_follows(
            model,
            lambda: setattr(model[1], "axis", 0),
            lambda: setattr(model[0], "weight", nn.Parameter(np.eye(3))),
            lambda: model.layers.append(nn.Tanh()),
            lambda: setattr(model[2], "forward", np.exp),
            x=np.array([X, -X]),
        )


def test_what_f_does_not_name_may_change_freely():
    plain = Plain()
    plain.epoch, plain.history, plain.log = 0, [], sys.stdout
    compiled = ag.compile(lambda w: np.log(plain(w)))
    for plain.epoch in range(40):
        plain.history.append(compiled(X))
    assert len(compiled.recordings) == 1


def test_arguments_that_only_look_equal():
    @dataclasses.dataclass(frozen=True)
    class Frozen:
        scale: float = dataclasses.field(compare=False)

    class Options(dict):
        __getattr__ = dict.get

    compiled = ag.compile(lambda w, config: w * config.scale)
    assert [compiled(1.0, Frozen(float(scale))) for scale in "121"] == [1, 2, 1]
    assert len(compiled.recordings) == 2
    assert [compiled(1.0, Options(scale=scale)) for scale in (3.0, 4.0)] == [3, 4]


def test_an_object_argument_is_guarded_too():
    compiled, config = ag.compile(lambda w, config: w * config.scale), Slotted()
    assert [compiled(1.0, config) for config.scale in (1.0, 2.0)] == [1, 2]


def test_a_variable_that_is_gone_gives_the_usual_error():
    config = types.SimpleNamespace(scale=1.0)
    compiled = ag.compile(lambda w: w * config.scale)
    compiled(X)
    del config.scale
    with pytest.raises(AttributeError, match="scale"):
        compiled(X)


def assert_runs_uncompiled(make, line, cause, x=X):
    """`make` builds a new f with its state. It warns once, and every call is the eager one."""
    f = make()
    expected = [np.array(ag.Tensor(f(x)).data) for _ in range(4)]
    compiled = ag.compile(make())
    with pytest.warns(UserWarning, match=f"(?s)uncompiled.*{cause}.*line.*{line}") as caught:
        results = [compiled(x) for _ in range(4)]
    np.testing.assert_allclose(results, expected)
    assert len(caught) == 1 and caught[0].filename == __file__
    assert not any(isinstance(result, Tensor) for result in results)


@pytest.mark.parametrize(
    "seeded",
    [
        np.random.default_rng,
        np.random.RandomState,
        random.Random,
        lambda seed: np.random.seed(seed) or np.random,
        lambda seed: random.seed(seed) or random,
    ],
)
def test_plain_random_numbers(seeded):
    def make():
        rng = seeded(0)

        def f(x):
            noise = rng.random()
            return x + noise

        return f

    assert_runs_uncompiled(make, r"noise = rng\.random", "random")


class Centre(nn.Module):
    def __init__(self):
        self.mu = nn.Parameter(np.zeros(()), False)

    def forward(self, x):
        self.mu = nn.Parameter(0.9 * self.mu + 0.1 * x.mean(0), False)
        return x - self.mu


def counter():
    count = 0

    def f(x):
        nonlocal count
        count += 1
        return x * count

    return f


def carry():
    state = {}

    def f(x):
        state["h"] = state.get("h", 0) + x
        return state["h"]

    return f


def plain_sum(size):
    total, w = np.zeros(size), Tensor(1.0)

    def f(x):
        total[-1] += 1
        w.data = w * 2
        return x * total[-1] * w

    return f


def queue():
    items = [1.0, 2, 3, 4, 5, 6]
    return lambda x: x * items.pop()


def iterator():
    items = itertools.count(1)
    return lambda x: x * next(items)


def schedule():
    class Schedule:
        t = 0

        def __call__(self, x):
            self.t += 1
            return x * 0.5**self.t

    return Schedule()


def frozen_distribution():
    normal = scipy.stats.norm()
    normal.random_state = np.random.default_rng(0)
    return lambda x: x * normal.rvs()


def threaded(x):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(np.sin, x).result()


def strict(x):
    with np.errstate(all="raise"):
        return np.sin(x)


@pytest.mark.parametrize(
    ("make", "line", "cause"),
    [
        (Centre, "self.mu = ", "changes"),
        (counter, r"count \+= 1", "changes"),
        (carry, r'state\["h"\] = ', "changes"),
        (lambda: plain_sum(3), r"total\[-1\] \+= 1", "changes"),
        (lambda: plain_sum(200_000), r"total\[-1\] \+= 1", "changes"),
        (queue, "items.pop", "changes"),
        (iterator, r"next\(items\)", "iterator items"),
        (schedule, r"self\.t \+= 1", "changes"),
        (frozen_distribution, "rvs", "rvs"),
        (lambda: lambda x: nn.Dropout(0.5, rng=0)(x), "Dropout", "nn.Dropout"),
        (lambda: threaded, "ThreadPoolExecutor", "ThreadPoolExecutor"),
        (lambda: lambda x: scipy.stats.norm.pdf(x), "pdf", "SciPy"),
        (lambda: strict, "np.sin", "errstate"),
        (lambda: lambda x: x * memoryview(x).ndim, "memoryview", "fails on the Tensors"),
    ],
)
def test_state_that_f_changes(make, line, cause):
    assert_runs_uncompiled(make, line, cause)


def test_values_that_f_logs_are_all_there():
    losses = []
    compiled = ag.compile(lambda x: losses.append(x.sum()) or x)
    with pytest.warns(UserWarning, match="losses.append"):
        compiled(X), compiled(2 * X)
    assert losses == [7, 14]


def test_state_that_only_the_first_call_makes():
    state = {}

    def f(x):
        if not state:
            state.update(first=x * 1, total=Tensor(0.0))
        state["total"] += x
        return state["total"] + state["first"]

    compiled = ag.compile(f)
    assert [compiled(x) for x in (1.0, 2.0, 3.0)] == [2, 4, 7] and compiled.source


class Noisy(nn.Linear):
    def __init__(self):
        super().__init__(3, 3, rng=0)
        self.rng = np.random.default_rng(0)

    def forward(self, x):
        return super().forward(x) + self.rng.normal(size=3).astype(np.float32)


WEIGHTS = np.float32([1, 2, 3])


def weighted_loss(scores, y):
    return -np.mean(WEIGHTS[y] * ag.pick(ag.log_softmax(scores), y))


@pytest.mark.parametrize(
    ("make", "loss", "line"),
    [
        (Noisy, nn.cross_entropy, "rng.normal"),
        (lambda: nn.Linear(3, 3, rng=0), weighted_loss, r"WEIGHTS\[y\]"),
    ],
)
def test_fit_trains_as_eager(make, loss, line):
    def train(compile):
        options = {"loss": loss, "epochs": 3, "batch_size": 1, "rng": 0, "progress": False}
        return nn.fit(make(), np.eye(3), np.arange(3), compile=compile, **options).loss

    with pytest.warns(UserWarning, match=line) as caught:
        np.testing.assert_allclose(train(True), train(False), rtol=1e-5)
    assert len(caught) == 1


def test_a_graph_from_before_the_call_gives_an_error_as_in_eager_code():
    class Masked(nn.Module):
        def __init__(self):
            self.W = nn.Parameter(np.ones((3, 3)))
            self.masked = self.W * np.eye(3)

        def forward(self, x):
            return x @ self.masked

    with pytest.raises(RuntimeError, match="computed before the call.*freed"):
        nn.fit(Masked(), np.eye(3), np.arange(3), epochs=3, compile=True, progress=False)


@pytest.mark.parametrize(
    ("f", "make"),
    [
        (lambda s: s.std(), lambda: pd.Series(X)),
        (lambda df: df - df.mean(), lambda: pd.DataFrame({"a": X, "b": X**2})),
        (lambda m: m.sum(), lambda: np.ma.array(X, mask=[0, 1, 0])),
        (lambda m: m.sum(axis=0).T, lambda: np.array([[1.0, 2], [3, 4]]).view(np.matrix)),
    ],
)
def test_arrays_with_a_meaning_of_their_own(f, make):
    compiled = ag.compile(f)
    with pytest.warns(UserWarning, match="np.asarray"):
        np.testing.assert_array_equal(compiled(make()), f(make()))
    np.testing.assert_array_equal(compiled(make()), f(make()))
    for _ in range(3):
        np.testing.assert_allclose(compiled(np.asarray(make())), f(np.asarray(make())))
    assert compiled.source


@pytest.mark.parametrize("use", [lambda t, x: (t * x).mean().sum(), lambda t, x: (t @ x).std()])
def test_a_captured_table_keeps_its_meaning_beside_a_plain_argument(use):
    table = pd.DataFrame(np.arange(9.0).reshape(3, 3))
    assert_runs_uncompiled(lambda: functools.partial(use, table), "", "DataFrame")


def test_a_result_of_another_type():
    with pytest.warns(UserWarning, match="returns a Slotted"):
        assert ag.compile(lambda x: Slotted(2 * x))(1.0) == Slotted(2.0)


def test_an_error_in_f_does_not_stop_later_calls_from_compiling():
    compiled = ag.compile(lambda a, b: a @ b)
    with pytest.raises(ValueError):
        compiled(X, X[:2])
    assert compiled(X, X) == 21 and compiled.source


def test_a_primitive_whose_shape_depends_on_values():
    positives, w = primitive("positives", lambda x: x[x > 0], None), Tensor(0.0)

    def f(x):
        w.data = w + 1
        return np.sum(2 * positives(x))

    compiled = ag.compile(f)
    assert compiled(X) == 14
    with pytest.raises(CompileError, match=r"positives .* \(1,\).* \(3,\)"):
        compiled(np.array([1.0, -1, -1]))
    assert w.item() == 1


def test_a_primitive_that_calls_the_same_compiled_function():
    again = primitive("again", lambda x: compiled(x - 1) if x[0] > 1 else x, None)

    def f(x):
        return np.sin(x) * 2 + again(x)

    def expected(x):
        return np.sin(x) * 2 + (expected(x - 1) if x[0] > 1 else x)

    compiled = ag.compile(f)
    for x in (X + 2, X, X + 3):
        np.testing.assert_allclose(compiled(x), expected(x))


@pytest.mark.parametrize("view", [lambda a: a, lambda a: a[::-1]])
@pytest.mark.parametrize("is_captured", [False, True])
def test_an_array_that_shares_memory_with_an_updated_tensor(view, is_captured):
    def results(wrap):
        w = Tensor(X)
        shared = view(w.data)

        def f(x):
            w.__imul__(2)
            return w + x * (view(w) * 0 + shared if is_captured else 1)

        f = wrap(f)
        return [Tensor(f(x)).data for x in (X, X if is_captured else shared, X)]

    with warnings.catch_warnings(action="ignore"):
        np.testing.assert_array_equal(results(ag.compile), results(lambda f: f))


@pytest.mark.parametrize(("m", "k", "n"), list(itertools.product([1, 2], repeat=3)))
def test_nan_times_zero_in_a_product(m, k, n):
    compiled = ag.compile(lambda a, b: (a @ b, b.T @ a.T, a @ b[:, 0], a[0] @ b))
    with np.errstate(all="ignore"):
        products = compiled(np.resize([np.nan, np.inf], (m, k)), np.zeros((k, n)))
    assert all(np.isnan(product).all() for product in products)


def test_floating_point_errors_are_raised_where_eager_code_raises_them():
    gradient = ag.compile(ag.grad(np.sqrt))
    assert gradient(0.0) == np.inf
    with np.errstate(all="raise"):
        assert gradient(0.0) == np.inf
        with pytest.raises(FloatingPointError):
            gradient(-1.0)
        assert set(np.geterr().values()) == {"raise"}


def test_the_forward_pass_warns_as_eager_code_does():
    w = Tensor(0.0)

    @ag.compile
    def f(x):
        value, gradient = ag.value_and_grad(np.sqrt)(x)
        w.data = w + 1
        return value, gradient

    assert f(0.0) == (0, np.inf)
    with pytest.raises(RuntimeWarning, match="invalid value encountered in sqrt"):
        f(-1.0)
    with np.errstate(invalid="ignore"):
        f(-1.0)
    with pytest.warns(RuntimeWarning) as caught:
        f(-1.0)
    assert caught[0].filename == __file__
    assert f(1.0) == (1, 0.5) and w.item() == 5


def test_detect_anomaly_inside_compile():
    def f(x):
        with ag.detect_anomaly():
            return ag.grad(lambda x: np.sum(np.sqrt(x)))(x)

    compiled = ag.compile(f)
    with pytest.warns(UserWarning, match="detect_anomaly"):
        np.testing.assert_allclose(compiled(X), 0.5 / np.sqrt(X))
    with pytest.raises(ag.AnomalyError, match="sqrt"), np.errstate(all="ignore"):
        compiled(-X)


def test_what_changes_at_every_call_is_named_once():
    compiled = ag.compile(lambda x, step: x * step)
    with pytest.warns(UserWarning, match="the argument step") as caught:
        assert [compiled(1.0, step) for step in range(100)] == list(range(100))
    assert len(caught) == 1 and len(compiled.recordings) == MOST_RECORDINGS

    plain = Plain()
    plain.scale, compiled = 0.0, ag.compile(lambda x: plain(x))
    with pytest.warns(UserWarning, match=r"plain\.scale"):
        assert [compiled(1.0) for plain.scale in range(40)] == list(range(40))
    before = compiled.source
    assert {compiled(1.0) for _ in range(100)} == {39} and compiled.source != before


class Model:
    def __init__(self, scale):
        self.scale = scale

    @ag.compile
    def times(self, x):
        return self.scale * x


@ag.compile
def decorated(x):
    return x + 1


def test_methods():
    a, b = Model(2), Model(3)
    assert [a.times(1.0), b.times(1.0), Model.times(a, 2.0)] == [2, 3, 4]
    a.scale = 5
    assert a.times(1.0) == 5 and "5" in a.times.source


@pytest.mark.parametrize("f", [decorated, ag.compile(ag.jacobian(penalty)), Model(2).times])
def test_pickling_and_copying(f):
    expected = f(X)
    for clone in (pickle.loads(pickle.dumps(f)), copy.deepcopy(f)):
        np.testing.assert_array_equal(clone(X), expected)


def test_a_debugger_or_coverage_tool_keeps_its_place():
    seen, before = [], sys.gettrace()

    def tool(frame, event, arg):
        seen.append(frame.f_code)

    sys.settrace(tool)
    try:
        ag.compile(penalty)(X)
        assert sys.gettrace() is tool
    finally:
        sys.settrace(before)
    assert penalty.__code__ in seen


@pytest.mark.parametrize("first", [X, -X])
def test_a_nan_in_a_branch_that_is_left_out_updates_and_draws_only_once(first):
    noise = primitive("noise", lambda x, rng: rng.random(), None)

    def train(wrap, draws):
        w, rng = Tensor(1.0), np.random.default_rng(0)

        def step(x):
            scale = noise(x, rng=rng) if draws else 1
            w.data = w + scale * ag.grad(lambda w: np.sum(np.where(x > 0, np.sqrt(x * w), w)))(w)

        step = wrap(step)
        with np.errstate(all="ignore"):
            step(first), step(X * [1, -1, 1]), step(X)
        return w.item()

    for draws in (False, True):
        assert train(ag.compile, draws) == pytest.approx(train(lambda f: f, draws))
