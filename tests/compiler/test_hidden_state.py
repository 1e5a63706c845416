"""State that is hard to see, and effects: a call gives f's result and has f's effects."""

import builtins
import collections
import copy
import dataclasses
import decimal
import enum
import functools
import importlib
import io
import numbers
import operator
import os
import random
import signal
import sys
import threading
import time
import types
import typing
import warnings

import numpy as np
import pandas as pd
import pytest

import autograd as ag
import nn
from autograd import CompileError, Tensor, primitive
from tests.conftest import need

X = np.array([1.0, 2.0, 4.0])


def assert_as_f(f, *changes, x=X):
    """Compiled or not, the result follows each change, and there is at most one warning."""
    compiled, earlier = ag.compile(f), None
    with warnings.catch_warnings(record=True, action="always") as caught, ag.no_grad():
        for change in (lambda: None, *changes):
            change()
            expected = np.array(f(x))
            assert earlier is None or not np.array_equal(expected, earlier)
            for _ in range(3):
                np.testing.assert_allclose(compiled(x), expected)
            earlier = expected
    assert len(caught) <= 1
    return [str(warning.message) for warning in caught]


class Box:
    scale = 1.0

    def __init__(self, **values):
        vars(self).update(values)

    def times(self, x):
        return self.scale * x


class Other(Box):
    scale = 5.0


class Weight(float):
    pass


def cases():
    """Each gives f and a change."""
    layer = nn.Linear(3, 3, dtype=float, rng=0)
    box, module, table = Box(k=2.0), types.ModuleType("settings"), pd.DataFrame({"a": X})
    module.k, name, text, weight = 1.0, "k", io.StringIO("1"), Weight(1)
    weight.k, tensor, base = 1.0, Tensor(1.0, name="a"), np.ones(4)
    cached, view = functools.lru_cache(lambda: box.k), base[:2]
    queue, space = collections.deque([1.0], 1), types.SimpleNamespace(k=1.0)
    hidden, factory = np.frompyfunc(lambda v: v * box.k, 1, 1), collections.defaultdict(int)
    record = np.zeros(1, [("k", float)])[0]

    def setter(owner, name, value=3.0):
        return functools.partial(setattr, owner, name, value)

    def swap():
        del box.k
        box.scale = 3.0

    return [
        (lambda x: x * getattr(layer.weight, "mask", 1.0), setter(layer.weight, "mask")),
        (lambda x: x * hasattr(layer.weight, "_mask"), setter(layer.weight, "_mask")),
        (lambda x: x * getattr(module, name), setter(module, "k")),
        (lambda x: x * getattr(box, "k", 0), setter(box, "k")),
        (lambda x: x * getattr(box, "".join(name), "k"), setter(box, "k")),
        (lambda x: x * getattr(box, "scale" * 0 + name), setter(box, "k")),
        (lambda x, get=operator.attrgetter("k"): x * get(box), setter(box, "k")),
        (lambda x, get=operator.methodcaller("times", 1): x * get(box), setter(box, "scale")),
        (lambda x: x * vars(box)[name], setter(box, "k")),
        (lambda x: x * box.__dict__[name], setter(box, "__dict__", {"k": 3.0})),
        (lambda x: x * globals().get("K", 1), lambda: globals().update(K=random.random())),
        (lambda x: x * eval("box.k", {"box": box}), setter(box, "k")),
        (lambda x: x * float("{0.k}".format(box)), setter(box, "k")),  # noqa: UP030, UP032
        (lambda x: x * len(repr(space)), setter(space, "k", 0.125)),
        (box.times, setter(box, "__class__", Other)),
        (box.times, swap),
        (lambda x: x * weight.k, setter(weight, "k")),
        (lambda x: x * len(tensor.name), setter(tensor, "name", "abc")),
        (lambda x: x * view.base[3], lambda: base.put(3, 7)),
        (lambda x: x * record["k"], lambda: record.__setitem__("k", 2)),
        (lambda x: x * cached(), lambda: (setter(box, "k")(), cached.cache_clear())),
        (lambda x: x * hidden(1.0), setter(box, "k")),
        (lambda x: x * float(text.getvalue()), lambda: text.write("7")),
        (lambda x: x * queue[0] * queue.maxlen, lambda: queue.append(2.0)),
        (lambda x: x * factory.default_factory(), setter(factory, "default_factory", lambda: 2)),
        (lambda x: x * table.attrs.get("k", 1), lambda: table.attrs.update(k=2)),
        (lambda x: x * len(table.query("a > @box.k")) + box.scale, setter(box, "k", 0.0)),
        (layer, setter(layer, "forward", np.sin)),
    ]


@pytest.mark.parametrize("i", range(len(cases())))
def test_state_that_is_hard_to_see(i):
    assert_as_f(*cases()[i])


class Total:
    def sum(self, **options):
        return self.k


def cases_read_by_a_library():
    """f never names the attribute that changes."""
    total, box, keys = Total(), Box(shape=(1,), k=1.0), {1: 0}
    total.k, array, rng = 1.0, np.ones(3), np.random.default_rng(0)
    kinds = enum.Enum("Kinds", {"A": [1.0]})
    scaled = functools.partial(np.multiply, 2)
    scaled.k, mapped, named, places = 1.0, ag.vmap(np.sin), lambda: None, np.array([0])
    mapped.k, pointer = 1.0, Box(__array_interface__=array.__array_interface__)
    noted, getter = typing.Annotated[int, kinds.A.value], operator.itemgetter(places)

    class Base:
        def __init_subclass__(cls):
            cls.k = box.k

    return [
        (lambda x: mapped(x) * mapped.k, lambda: setattr(mapped, "k", 2.0)),
        (lambda x: x * len(named.__name__), lambda: setattr(named, "__name__", "f")),
        (lambda x: x * copy.deepcopy(rng).random(), rng.random),
        (lambda x, k="k": x * float(("{0." + k + "}").format(box)), lambda: setattr(box, "k", 2)),
        (lambda x: x * np.asarray(pointer), lambda: array.fill(2)),
        (lambda x: x * typing.get_args(noted)[1][0], lambda: kinds.A.value.insert(0, 2)),
        (lambda x: getter(x), lambda: places.fill(2)),
        (lambda x: x * type("Child", (Base,), {}).k, lambda: setattr(box, "k", 2.0)),
        (lambda x: x * np.sum(total), lambda: setattr(total, "k", 2.0)),
        (lambda x: x * np.shape(box)[0], lambda: setattr(box, "shape", (2,))),
        (lambda x: x * box.__getstate__()["k"], lambda: setattr(box, "k", 2.0)),
        (lambda x: x * len(str(*keys)), lambda: (keys.clear(), keys.update({1.0: 0}))),
        (lambda x: x * array.flags.writeable, lambda: array.setflags(write=False)),
        (lambda x: x * (rng.bit_generator.state["state"]["state"] % 997), rng.random),
        (lambda x: x * sum(kind.value[0] for kind in kinds), lambda: kinds.A.value.insert(0, 2)),
        (lambda x: scaled(x) * scaled.k, lambda: setattr(scaled, "k", 2.0)),
    ]


@pytest.mark.parametrize("i", range(len(cases_read_by_a_library())))
def test_state_that_a_library_reads(i):
    assert_as_f(*cases_read_by_a_library()[i])


def test_a_method_that_the_user_gives_to_tensor(monkeypatch):
    box, patch = Box(), functools.partial(monkeypatch.setattr, Tensor, "scaled", raising=False)
    patch(lambda self: self * box.scale)
    changes = [lambda: setattr(box, "scale", 2.0), lambda: patch(lambda self: -self)]
    assert assert_as_f(lambda x: Tensor(x).scaled(), *changes) == []


def test_whether_two_arrays_are_the_same_one():
    compiled, other = ag.compile(lambda a, b: a * (a is b) + b * (b is X)), X.copy()
    for a, b, expected in (other, other, X), (other, X.copy(), 0), (other, X, X), (X, X, 2 * X):
        np.testing.assert_array_equal(compiled(a, b), expected)


def test_an_array_with_no_axes_is_changed_in_place():
    def f(x):
        same = x
        x += 1
        return same * same

    compiled = ag.compile(ag.grad(f))
    for x in (np.array(2.0), np.float64(2), 2.0):
        assert compiled(x) == ag.grad(f)(x) == (6 if type(x) is np.ndarray else 4)


class Quiet:
    def __enter__(self):
        pass

    def __exit__(self, *error):
        return True


def test_an_exit_that_hides_an_exception():
    def f(x):
        with Quiet():
            return x * float(x[0])
        return x

    assert "Quiet.__exit__" in assert_as_f(f, x=2 * X)[0]


def test_the_state_of_libraries(monkeypatch, tmp_path):
    (path := tmp_path / "k.txt").write_text("1")
    name = str(path)
    assert_as_f(lambda x: x * np.loadtxt(name), lambda: path.write_text("2"))
    assert_as_f(lambda x: x * len(sys.argv), lambda: monkeypatch.setattr(sys, "argv", ["a"] * 99))
    assert_as_f(lambda x: x * int(os.getenv("K", "1")), lambda: monkeypatch.setenv("K", "2"))
    assert_as_f(lambda x: x * np.euler_gamma, lambda: monkeypatch.setattr(np, "euler_gamma", 2))
    assert_as_f(nn.ReLU(), lambda: monkeypatch.setattr(nn.ReLU, "__call__", lambda _, x: -x))
    with decimal.localcontext() as context:
        assert_as_f(lambda x: x * decimal.getcontext().prec, lambda: setattr(context, "prec", 3))


@pytest.mark.filterwarnings("ignore:.*uncompiled")
def test_the_clock():
    compiled = ag.compile(lambda x: x * time.perf_counter_ns())
    assert compiled(1.0) < compiled(1.0) < compiled(1.0)


def test_a_tensor_of_pytorch(torch):
    k = torch.ones(1)
    assert "k, which is or holds a Tensor" in assert_as_f(lambda x: x * k.item(), k.zero_)[0]


@pytest.mark.parametrize("name", ["wave", "code.model", "nn_of_mine", "bisect"])
def test_a_file_with_the_name_of_a_library(name, tmp_path, monkeypatch):
    path = tmp_path / "model.py"
    path.write_text("K = 1.0\nDATA = [1]\ndef len(x): return x[0]\n")
    path.write_text(path.read_text() + "def f(x): return x * K * len(DATA)\n")
    spec = importlib.util.spec_from_file_location(name, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    changes = [lambda: setattr(module, "K", 2.0), lambda: module.DATA.__setitem__(0, 3)]
    assert assert_as_f(lambda x: module.f(x), *changes) == []


@pytest.mark.filterwarnings("ignore:.*lazy_settings")
@pytest.mark.skipif(not hasattr(builtins, "frozendict"), reason="new in Python 3.15")
def test_a_frozendict_and_a_lazy_import(tmp_path, monkeypatch):
    frozen = builtins.frozendict(k=np.ones(3))
    assert assert_as_f(lambda x: x * frozen["k"], lambda: frozen["k"].fill(2)) == []
    assert assert_as_f(lambda d: d["k"] * 2, lambda: frozen["k"].fill(3), x=frozen) == []
    (tmp_path / "lazy_settings.py").write_text("k = 1.0")
    monkeypatch.syspath_prepend(tmp_path)
    exec("lazy import lazy_settings\ndef f(x): return x * lazy_settings.k", names := {})
    compiled = ag.compile(names["f"])
    assert [compiled(1.0) for _ in range(3)] == [1, 1, 1] and compiled.source
    sys.modules.pop("lazy_settings").k = 2.0
    assert compiled(1.0) == 2


def is_array(x):
    kind = type(x)
    return kind is np.ndarray


def is_on_another_line(x):
    return isinstance(
        x,
        (str, np.ndarray, float),
    )


class Chooser:
    kind, table = (np.ndarray, float), {np.ndarray: True, float: True}

    def by_table(self, x):
        return self.table.get(type(x))

    def by_attribute(self, x):
        return isinstance(x, self.kind) or isinstance(self, str)


def is_matched(x):
    match x:
        case np.ndarray() | float():
            return True
    return False


@pytest.mark.parametrize("x", [X, 2.0])
@pytest.mark.parametrize(
    "test",
    [
        *(np.isscalar, is_array, is_matched, is_on_another_line),
        *(Chooser().by_table, Chooser().by_attribute),
        lambda x: type(x) in (list, np.ndarray, float),
        lambda x: type(x) is type(X),
        lambda x: np.isscalar(x),
        lambda x: isinstance(x, np.ndarray),
        lambda x: isinstance(x + 1, (int, float)),
        lambda x: isinstance(x, numbers.Real | list),
        lambda x: isinstance(x, Tensor),
        lambda x: isinstance(x, collections.abc.Sized),
        lambda x: type(x) is float,
        lambda x: type(x).__name__ == "ndarray",
        lambda x: x.__class__ is float,
        lambda x: hasattr(x, "shape"),
        lambda x: hasattr(x, "requires_grad"),
        lambda x: np.iterable(x),
    ],
)
def test_the_type_of_an_argument(test, x):
    assert_as_f(lambda x: x * (2 if test(x) else 3), x=x)


def test_a_text_that_shows_an_argument():
    with pytest.warns(UserWarning, match="returns a str"):
        assert ag.compile(lambda x: f"{x}")(X) == f"{X}"


def with_a_ridge(a):
    try:
        return np.linalg.inv(a)
    except np.linalg.LinAlgError:
        return np.linalg.inv(a + np.eye(2))


def with_a_fallback(a):
    try:
        return a * float(a[0, 0])
    except Exception:
        return a


@pytest.mark.parametrize("f", [with_a_ridge, with_a_fallback])
@pytest.mark.parametrize("order", [1, -1])
def test_an_except_branch(f, order):
    matrices = np.stack([np.zeros((2, 2)), 2 * np.eye(2)])[::order]
    expected, compiled = list(map(f, matrices)), ag.compile(f)
    with pytest.warns(UserWarning, match=r"try statement.\n.*line \d+: except"):
        np.testing.assert_array_equal(list(map(compiled, matrices)), expected)
    np.testing.assert_array_equal(ag.vmap(f)(matrices), expected)
    np.testing.assert_array_equal(ag.scan(lambda c, a: (c, f(a)), 0, matrices)[1], expected)


def test_the_memory_order_decides_what_a_write_reaches():
    def f(a):
        a.reshape(-1)[0] = 7
        return a.sum()

    compiled = ag.compile(f)
    assert [compiled(np.zeros((2, 2), order=order)) for order in "FCF"] == [0, 7, 0]


def test_a_nested_gradient_at_a_plain_point_reaches_the_weights():
    def gradient(x):
        slope = ag.grad(lambda z: w * z**2)(1.0)
        return ag.gradients(slope * x, [w])[0]

    w = Tensor(3.0, requires_grad=True)
    assert gradient(2.0) == ag.compile(gradient)(2.0) == 4


def test_a_first_call_at_a_debuggers_prompt():
    box, results = Box(), []
    compiled = ag.compile(box.times)
    before = sys.gettrace()
    sys.settrace(lambda *event: results.append(compiled(1.0)))  # no tracing works inside this
    try:
        (lambda: None)()
    finally:
        sys.settrace(before)
    box.scale = 2.0
    assert [results[0], compiled(1.0)] == [1, 2]


def put(store, value):
    store.append(value)


@pytest.mark.filterwarnings("ignore:.*uncompiled")
def test_effects_happen_at_each_call(tmp_path, capsys):
    log, name = [], str(tmp_path / "log")
    logged = primitive("logged", lambda x: log.append("op") or x, None)
    for f in (
        lambda x: log.append(x * 2) or x,
        lambda x: put(log, 1) or x,
        lambda x: logged(x) + logged(x),
        lambda x: print(x) or x,
        lambda x: np.savetxt(name, [x]) or x,
    ):
        compiled = ag.compile(f)
        compiled(1.0), compiled(2.0), compiled(3.0)
    assert log == [2, 4, 6, 1, 1, 1, *["op"] * 6] and type(log[0]) is float
    assert capsys.readouterr().out == "1.0\n2.0\n3.0\n" and np.loadtxt(name) == 3

    seeding, draws = ag.compile(lambda x: np.random.seed(0) or x), set()
    for _ in range(3):
        seeding(1.0)
        draws.add(np.random.rand())
    assert len(draws) == 1


@pytest.mark.filterwarnings("ignore:.*uncompiled")
def test_effects_on_arguments_and_on_the_fields_of_a_tensor():
    items, w = [], Tensor(1.0, requires_grad=True)
    appending = ag.compile(lambda items, x: items.append(x) or x)
    clearing = ag.compile(lambda x: nn.SGD.zero_grad(optimizer) or x)
    optimizer = nn.SGD([w], 0.1)
    for x in (1.0, 2.0, 3.0):
        appending(items, x), clearing(x)
        assert w.grad is None
        w.grad = x
    assert items == [1, 2, 3]


def test_an_effect_is_never_made_twice():
    log = []
    with pytest.raises(CompileError, match="run it again.*log"):
        ag.compile(lambda i: put(log, 1) or X[i])(np.array(1))
    assert log == [1]


def test_assume_constant(capsys, tmp_path):
    np.savetxt(name := str(tmp_path / "k"), [2.0])
    box = Box()

    def f(x):
        print("recording")
        return ag.scan(lambda c, _: (box.times(c) * np.loadtxt(name), None), x, length=50)[0]

    compiled = ag.compile(f, assume_constant=True)
    assert [compiled(1.0), compiled(1.0)] == [2.0**50] * 2 and compiled.source.count("\n") < 50
    assert capsys.readouterr().out == "recording\n"
    box.scale = 0.5
    assert compiled(1.0) == 1
    with pytest.warns(UserWarning, match="random"):
        ag.compile(lambda x: x + np.random.rand(), assume_constant=True)(1.0)


def test_the_warning_names_the_object_the_line_and_the_cure():
    (message,) = assert_as_f(lambda x: x * min(time.time(), 1))
    assert "uses time.time" in message and "min(time.time(), 1)" in message
    assert "assume_constant=True" in message


def looping(x):
    while x.sum() > 1:
        x = x / 2
    return x


@pytest.mark.parametrize(
    ("f", "cause"),
    [
        (looping, "while loop.*scan"),
        (lambda x: setattr(W, "grad", x), r"\.grad.*gradients"),
        (lambda x: np.unique(x), "unique.*no rule.*primitive"),
    ],
)
def test_each_refusal_has_its_own_cause_and_cure(f, cause):
    with pytest.raises(CompileError, match=f"(?s){cause}"):
        ag.compile(f)(X)


W = Tensor(X, requires_grad=True)


@pytest.fixture
def meanwhile(monkeypatch):
    """Run an action once, in the middle of a trace, without f knowing of it."""
    from autograd.program.tracer import Tracer

    actions, program = [], Tracer.program

    def interrupted(self, outputs):
        while actions:
            actions.pop()()
        return program(self, outputs)

    monkeypatch.setattr(Tracer, "program", interrupted)
    return actions.append


def in_a_thread(action):
    thread = threading.Thread(target=action)
    thread.start()
    thread.join()


def by_a_signal(action):
    before = signal.signal(signal.SIGINT, lambda *_: action())
    signal.raise_signal(signal.SIGINT)
    signal.signal(signal.SIGINT, before)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("run", [in_a_thread, by_a_signal])
@pytest.mark.parametrize(
    "wrap", [ag.compile, ag.vmap, lambda f: lambda x: ag.scan(lambda c, x: (c, f(x)), 0, x)[1]]
)
def test_what_others_do_during_a_trace_stays_and_is_not_blamed_on_f(run, wrap, meanwhile):
    if threading.current_thread() is not threading.main_thread() and run is by_a_signal:
        pytest.skip("only the main thread gets signals")
    shared = {"scale": 2.0}
    meanwhile(lambda: run(lambda: shared.update(drawn=np.random.rand())))
    f = wrap(lambda x: x * shared["scale"])
    for _ in range(4):
        np.testing.assert_array_equal(f(X), 2 * X)
    assert shared["drawn"] != np.random.rand() and getattr(f, "source", True)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_while_another_thread_is_inside(meanwhile):
    need(hasattr(os, "fork"), "fork")
    compiled, is_inside, may_leave = ag.compile(np.negative), threading.Event(), threading.Event()
    meanwhile(lambda: (is_inside.set(), may_leave.wait()))
    thread = threading.Thread(target=compiled, args=(1.0,))
    thread.start()
    is_inside.wait()
    if not (child := os.fork()):
        signal.alarm(20)
        os._exit(int(compiled(2.0) != -2))
    may_leave.set()
    thread.join()
    assert os.waitpid(child, 0)[1] == 0


@dataclasses.dataclass(slots=True)
class Slots:
    value: object


def held_in(kind, value):
    """A holder of the value, a function that reads it back, and one that replaces it."""
    box, slots, module = Box(value=value), Slots(value), types.ModuleType("settings")
    module.value, items, table = value, [0] * 20 * (kind % 2) + [value], {"a": 1, 2: value}
    base = type("Base", (), {"value": staticmethod(value)})
    child, queue, objects = (
        type("Child", (base,), {})(),
        collections.deque([value]),
        np.empty(1, "O"),
    )
    objects[0], model, tensor = value, nn.ReLU(), Tensor(0.0)
    model.value = tensor.value = value

    def with_default(value=value):
        return value

    def rebind(new):
        nonlocal value
        value = new

    owners = [box, slots, module, model, tensor, types.SimpleNamespace(value=value)]
    holders = [(lambda o=o: o.value, functools.partial(setattr, o, "value")) for o in owners]
    keyed = [(items, -1), (items, -1), (table, 2), (queue, 0), (objects, 0)]
    holders += [(lambda c=c, k=k: c[k], functools.partial(c.__setitem__, k)) for c, k in keyed]
    holders += [
        (lambda: value, rebind),
        (with_default, lambda new: setattr(with_default, "__defaults__", (new,))),
        (functools.partial(table.get, 2), functools.partial(table.__setitem__, 2)),
        (lambda: child.value, lambda new: setattr(base, "value", staticmethod(new))),
        (lambda: child.value, lambda new: setattr(child, "value", new)),
    ]
    return holders[kind % len(holders)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(60))
def test_a_random_piece_of_captured_state_changes(seed):
    """f reads an array through a random chain of holders. One link, or one entry, is changed."""
    rng = np.random.default_rng(seed)
    array = rng.normal(size=(rng.choice([1, 400]), 3)).copy(rng.choice(["C", "F"]))
    read, changes = (lambda a=array: a), [lambda: array.put(rng.integers(array.size), 9)]
    for depth in range(rng.integers(1, 5)):
        get, replace = held_in(rng.integers(32), read)
        read = functools.partial(lambda get: get()(), get)
        changes.append(functools.partial(replace, lambda k=depth: np.full((2, 3), k + 2.0)))
    chosen = [changes[i] for i in sorted(rng.choice(len(changes), 2, replace=False))]
    assert assert_as_f(lambda x: np.sum(read() @ x) + read().std(), *chosen) == []


def test_a_model_that_f_loads(tmp_path):
    path = str(tmp_path / "model.npz")
    nn.save(nn.Linear(3, 1, rng=0), path)
    assert_as_f(lambda x: nn.load_model(path)(x), lambda: nn.save(nn.Linear(3, 1, rng=1), path))
