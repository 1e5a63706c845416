"""NumPy, eager Tensors and both back ends give the same dtypes, shapes and numbers."""

import os
import warnings

import numpy as np
import pytest

import autograd as ag
from autograd import Tensor

DTYPES = ["float32", "float64", "float64", "int64", "int32", "int8", "uint8", "bool"]
SHAPES = [(4, 4), (4, 4), (4,), (4, 1), (2, 4, 4), (2, 1, 4), (4, 6)]
# In these lines, {a} and {b} are arrays, {s} and {t} Python numbers, and {new} is a new name.
VIEWS = [
    *("{a}.T", "{a}[::-1]", "{a}[..., ::2]", "{a}[1:3]", "{a}[None]", "{a}[..., :1]", "{a}[1]"),
    *("{a}.reshape(-1)", "{a}.reshape(4, -1)", "{a}.ravel()", "{a}.ravel('F')"),
    *("{a}.reshape(2, -1, order='A')", "np.swapaxes({a}, 0, -1)", "np.flip({a}, -1)"),
    *("np.broadcast_to({a}, (2, 4, 4))", "np.diagonal({a})", "{a}.astype({dtype}, copy=False)"),
]
NEW_ARRAYS = [
    *("{a}.copy()", "{a}.copy('F')", "np.copy({a})", "{a}.astype({dtype})", "{a}[[1, 0, 1]]"),
    *("{a} + {b}", "{a} - {b}", "{a} * {b}", "{a} / 4", "-{a}", "abs({a})", "{a} ** 2", "{a} // 2"),
    *("{a} * {s}", "{s} - {a}", "{a} + 100", "{a} * 0.5", "{a} * np.float32(2)", "{a} % 3"),
    *("{a} > {b}", "{a} <= {s}", "{a} == 1", "{a} & {b}", "~{a}", "np.maximum({a}, {b})"),
    *("np.where({a} > 0, {b}, {s})", "np.clip({a}, 0, {s})", "np.floor({a})", "np.sign({a})"),
    *("{a}.sum(0)", "{a}.sum(-1, keepdims=True)", "{a}.max(-1)", "{a}.mean(0)", "{a}.argmax(0)"),
    *("{a} @ {b}", "np.einsum('...i,...i->...', {a}, {b})", "np.outer({a}, {b})[:4, :4]"),
    *("np.cumsum({a}, -1)", "np.concatenate([{a}, {b}])", "np.stack([{a}, {b}], -1)"),
    *("np.tril({a})", "np.roll({a}, 1, 0)", "np.zeros_like({a}) + {b}", "{a}.any(0)"),
    *("{a} * np.abs({s})", "{a} * np.add({s}, {t})", "{a} * np.greater({s}, {t})"),
]
WRITES = [
    *("{a}[0] = {b}[-1]", "{a}[...] = {b}", "{a}[1:] = {a}[:-1]", "{a}[..., 1] = {s}"),
    *("{a}[[0, 2, 0]] = {b}[:3]", "{a}[{a} > 1] = 0", "{a} += {b}", "{a} *= 2", "{a}[::2] -= {s}"),
    *("{a}[1] = {a}[0] * 2; {a}[2] = {a}[1] + {a}[0]", "{a}[0] = 1; {new} = {a}[1]; {a}[1] = 2"),
]
NUMBERS = [
    *("{s} + {t}", "{s} * {t}", "1 - {s}", "{s} / 2", "abs({s})", "-{s}", "{s} > {t}", "{s} < 1"),
    *("{s} ** 2", "0.5 ** {s}", "{s} // 2", "{s} % 2", "({s} > 0) + ({t} > 0)", "{s} & {t}"),
]


def arguments(rng):
    """Four arrays, which lie in memory in different ways, and two floats."""
    arrays = []
    for dtype in ["float64", "float32", *rng.choice(DTYPES, 2)]:
        shape, order = SHAPES[rng.integers(len(SHAPES))], rng.choice(["C", "F"])
        array = (rng.integers(0 if dtype == "uint8" else -12, 12, shape) / 2).astype(dtype, order)
        arrays.append(array[::-1] if rng.random() < 0.2 else array)
    return [*arrays, *(rng.integers(-8, 9, 2) / 2).tolist()]


def function_of(lines, returned):
    source = "\n    ".join(["def f(a0, a1, a2, a3, s0, s1):", *lines, f"return [{returned}]"])
    exec(source, names := {"np": np})
    names["f"].text = source
    return names["f"]


def is_exact(x):
    """Such numbers are never rounded, so the order of a sum cannot change any later result."""
    return np.asarray(x).dtype.kind != "f" or np.all((abs(x) <= 64) & (x * 16.0 % 1 == 0))


def random_program(seed, length=12):
    """Keep each line that NumPy runs, with exact results, for both sets of arguments."""
    rng, lines = np.random.default_rng(seed), []
    arrays, numbers = ["a0", "a1", "a2", "a3"], ["s0", "s1"]
    while len(lines) < length:
        kind = [VIEWS, NEW_ARRAYS, WRITES, NUMBERS][rng.choice(4, p=[0.25, 0.35, 0.25, 0.15])]
        line = rng.choice(kind) if kind is WRITES else f"{{new}} = {rng.choice(kind)}"
        new = [f"v{len(lines)}"] if "{new}" in line else []
        names = dict(zip("abst", [*rng.choice(arrays[-6:], 2), *rng.choice(numbers[-3:], 2)]))
        line = line.format(**names, new=f"v{len(lines)}", dtype=f"np.{rng.choice(DTYPES)}")
        f = function_of([*lines, line], ", ".join(arrays + numbers + new))
        try:
            with warnings.catch_warnings(action="error"):
                results = f(*fresh_arguments(seed, 0)) + f(*fresh_arguments(seed, 1))
        except (ArithmeticError, IndexError, TypeError, ValueError, Warning):
            continue
        if all(map(is_exact, results)) and (kind is NUMBERS or np.ndim(results[-1]) or not new):
            lines.append(line)
            (numbers if kind is NUMBERS else arrays).extend(new)
    return function_of(lines, ", ".join(arrays + numbers))


def fresh_arguments(seed, call):
    """Each call gets other numbers, in arrays of the same form."""
    args = arguments(np.random.default_rng([seed, 1]))
    for x in args[:4] if call else ():
        x[...] = np.roll(x, 1)
    return args[:4] + (args[:3:-1] if call else args[4:])


def assert_same(found, expected, message):
    for i, (ours, right) in enumerate(zip(found, expected, strict=True)):
        ours = ours.data if isinstance(ours, Tensor) else ours
        np.testing.assert_array_equal(ours, right, f"result {i} of\n{message}", strict=True)


@pytest.fixture(params=["numpy", "native"])
def compile(request, program):
    if request.param == "native":
        program(os.environ.get("CC", "cc").split()[0])
    with warnings.catch_warnings(action="error", category=UserWarning):  # it must run compiled
        yield lambda f: ag.compile(f, request.param)


SEEDS = [*range(6), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(6, 100))]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_programs_on_eager_tensors(seed):
    f, args = random_program(seed), fresh_arguments(seed, 0)
    tensors = [Tensor(x) for x in args[:4]]
    plain = [np.array(x.data) for x in tensors]  # a Tensor has a copy, with no reversed axis
    assert_same(f(*tensors, *args[4:]), f(*plain, *args[4:]), f.text)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_programs_compiled(compile, seed):
    f = random_program(seed)
    fast = compile(f)
    for call in 0, 1, 0:
        ours, theirs = fresh_arguments(seed, call), fresh_arguments(seed, call)
        assert_same(fast(*ours) + ours, f(*theirs) + theirs, f.text)
    assert len(fast.recordings) == 1


def outcome(f, *args):
    try:
        result = f(*args)
    except ArithmeticError as error:
        return type(error)
    return np.asarray(result).dtype, np.asarray(result).tolist()


ON_A_FLOAT = {
    "bools add up": lambda t, x: 0.5 ** ((t > 1) + (t > 2)),
    "abs stays a float": lambda t, x: x * abs(t),
    "so does round": lambda t, x: x * round(t, 1) * divmod(t, 2)[1],
    "NumPy's result has a dtype": lambda t, x: x * np.multiply(t, 2),
    "an int takes the array's dtype": lambda t, x: x * ((t > 1) + 1),
    "an int must fit": lambda t, x: x.astype(np.uint8) + ((t > 1) - 1),
    "an exponent": lambda t, x: np.ldexp(x, (t > 1) + 1) + np.ldexp(x, 2),
    "division by zero": lambda t, x: x / (1 / t),
    "overflow": lambda t, x: x * (t + 7) ** (t * 150),
    "inside scan": lambda t, x: ag.scan(
        lambda c, y: (c * abs(t) + y * ((t > 1) + 1), None), x[0], x
    )[0],
}


@pytest.mark.parametrize("name", ON_A_FLOAT)
def test_a_float_argument_keeps_pythons_meaning(compile, name):
    f, x = ON_A_FLOAT[name], np.array([1, 2], np.float32)
    fast = compile(f)
    for t in 1.0 / 8, 3.0, 0.0, -1.5:
        assert outcome(fast, t, x) == outcome(f, t, x)


def test_long_double():
    table = np.arange(3, dtype=np.longdouble) / 3
    f = ag.compile(lambda x: (x * table + table[1]).sum())
    for x in np.ones(3), np.arange(3.0), np.ones(3, np.longdouble):
        np.testing.assert_array_equal(f(x), f.f(x), strict=True)


def test_a_primitive_that_draws_inside_scan(compile):
    noisy = ag.primitive("noisy", lambda x, rng: x + rng.normal(), lambda g, out, x, rng: g)

    def walk(rng):
        return lambda xs: ag.scan(lambda c, x: (noisy(c + x, rng=rng),) * 2, 0.0, xs)[1]

    fast, f = compile(walk(np.random.default_rng(0))), walk(np.random.default_rng(0))
    for _ in range(2):
        np.testing.assert_allclose(fast(np.ones(3)), f(np.ones(3)))


@pytest.mark.parametrize("part", [np.tril, np.triu, np.asarray])
@pytest.mark.parametrize("columns", [(), (3,)])
def test_a_triangular_matrix_is_solved_in_small_blocks(compile, part, columns, monkeypatch):
    rng, solve, rows = np.random.default_rng(0), np.linalg.solve, []
    a, b = part(rng.normal(size=(151, 151)) + 20 * np.eye(151)), rng.normal(size=(151, *columns))
    fast = compile(lambda a, b: solve(a, b))
    fast(a.T.copy(), b)
    monkeypatch.setattr(np.linalg, "solve", lambda a, b: rows.append(len(a)) or solve(a, b))
    np.testing.assert_allclose(fast(a, b), solve(a, b), 0, 1e-14)
    assert sum(rows) == 151 and (len(rows) == 1) == (part is np.asarray)
    a[:, 100] = 0
    with pytest.raises(np.linalg.LinAlgError):
        fast(a, b)


def test_the_gradient_of_a_maximum_drops_an_infinite_slope(compile):
    f, x = ag.grad(lambda x: np.sqrt(x.max(1)).sum()), np.array([[0, -1], [1, 4]], np.float32)
    fast = compile(f)
    for _ in range(2):
        np.testing.assert_array_equal(fast(x), np.float32([[np.inf, 0], [0, 0.25]]), strict=True)


def test_results_lie_in_memory_as_numpys_do(compile):
    def f(x, y):
        return x * 2, np.tanh(y.transpose(1, 2, 0)), x.T, x.copy(), (x.T @ x).T + 1, y.copy("F")

    x, y = np.asfortranarray(np.arange(12.0).reshape(3, 4)), np.arange(24.0).reshape(2, 3, 4)
    for ours, right in zip(compile(f)(x, y), f(x, y), strict=True):
        np.testing.assert_allclose(ours, right)
        assert ours.strides == right.strides
