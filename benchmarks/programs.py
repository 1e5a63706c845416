"""Five programs beside jax.jit. Each is written once, for an `engine` that is ours or JAX."""

import functools
import importlib
import itertools
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from types import SimpleNamespace

import numpy as np

from benchmarks import JAX, NATIVE
from benchmarks.tables import engines_in, speedups, spread, table, values
from benchmarks.timing import steady_seconds

ENGINES, ROUNDS = [NATIVE, JAX], 2


def weights(rng, *shapes, dtype=np.float32):
    return [rng.normal(0, shape[0] ** -0.5, shape).astype(dtype) for shape in shapes]


def transformer(engine, rng, width=64, heads=4, batch=16, length=32, words=100):
    """The loss and gradient of a causal language model of two blocks, in float32."""
    xp, may_see = engine.numpy, np.tri(length, dtype=bool)

    def normalized(x):
        centred = x - x.mean(-1, keepdims=True)
        return centred / xp.sqrt((centred**2).mean(-1, keepdims=True) + 1e-5)

    def attention(x, *projections):
        q, k, v = ((x @ w).reshape(batch, length, heads, -1).swapaxes(1, 2) for w in projections)
        scores = xp.where(may_see, q @ k.mT * (width // heads) ** -0.5, -1e9)
        return (engine.softmax(scores) @ v).swapaxes(1, 2).reshape(x.shape)

    def loss(parameters, tokens, targets):
        embedding, positions, head, *blocks = parameters
        x = embedding[tokens] + positions
        for query, key, value, mix, widen, narrow in blocks:
            x = x + attention(normalized(x), query, key, value) @ mix
            x = x + engine.relu(normalized(x) @ widen) @ narrow
        log_p = engine.log_softmax(normalized(x) @ head)
        return -xp.take_along_axis(log_p, targets[..., None], axis=-1).mean()

    block = [*[(width, width)] * 4, (width, 4 * width), (4 * width, width)]
    parameters = weights(rng, (words, width), (length, width), (width, words))
    parameters += [weights(rng, *block), weights(rng, *block)]
    return engine.value_and_grad(loss), parameters, *rng.integers(words, size=(2, batch, length))


def lstm(engine, rng, width=64, batch=32, steps=50, features=16):
    """The loss and gradient of an LSTM that gives one number at each step, in float32."""
    xp, sigmoid = engine.numpy, engine.sigmoid

    def loss(parameters, xs, targets):
        from_input, from_state, bias, head = parameters

        def step(state, x):
            h, c = state
            write, forget, read, new = xp.split(x @ from_input + h @ from_state + bias, 4, axis=1)
            c = sigmoid(forget) * c + sigmoid(write) * xp.tanh(new)
            h = sigmoid(read) * xp.tanh(c)
            return (h, c), h

        zeros = np.zeros((batch, width), np.float32)
        return xp.mean((engine.scan(step, (zeros, zeros), xs)[1] @ head - targets) ** 2)

    parameters = weights(rng, (features, 4 * width), (width, 4 * width), (4 * width,), (width,))
    data = weights(rng, (steps, batch, features), (steps, batch))
    return engine.value_and_grad(loss), parameters, *data


def hmc(engine, rng, draws=1000, leaps=10, step_size=0.1):
    """Hamiltonian Monte Carlo on the eight schools. The random numbers are arguments."""
    xp = engine.numpy
    # Rubin's data (1981): each school's measured effect, and its standard error.
    effects = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
    errors = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])

    def log_p(q):
        mean, log_scale, offsets = q[0], q[1], q[2:]
        scale = xp.exp(log_scale)
        prior = -0.5 * (mean / 5) ** 2 - xp.log1p((scale / 5) ** 2) + log_scale
        misfit = (effects - (mean + scale * offsets)) / errors
        return prior - 0.5 * xp.sum(offsets**2) - 0.5 * xp.sum(misfit**2)

    force = engine.grad(log_p)

    def leap(state, _):
        q, p = state
        p = p + step_size / 2 * force(q)
        q = q + step_size * p
        return (q, p + step_size / 2 * force(q)), None

    def draw(q, noise):
        p, uniform = noise
        (new_q, new_p), _ = engine.scan(leap, (q, p), None, length=leaps)
        gain = log_p(new_q) - log_p(q) - 0.5 * xp.sum(new_p**2) + 0.5 * xp.sum(p**2)
        q = xp.where(xp.log(uniform) < gain, new_q, q)
        return q, q

    def sample(start, momenta, uniforms):
        return engine.scan(draw, start, (momenta, uniforms))[1]

    return sample, np.zeros(10), rng.normal(size=(draws, 10)), rng.random(draws)


def gaussian_process(engine, rng, points=400, features=3):
    """The negative log marginal likelihood, and its gradient for the kernel's parameters."""
    xp = engine.numpy

    def misfit(log_parameters, x, y):
        length, signal, noise = xp.exp(log_parameters)
        distances = xp.sum((x[:, None] - x) ** 2, axis=-1)
        kernel = signal * xp.exp(-0.5 * distances / length**2) + noise * xp.eye(points)
        lower = xp.linalg.cholesky(kernel)
        return 0.5 * xp.sum(xp.linalg.solve(lower, y) ** 2) + xp.sum(xp.log(xp.diagonal(lower)))

    x = rng.normal(size=(points, features))
    y = np.sin(x.sum(axis=1)) + 0.1 * rng.normal(size=points)
    return engine.value_and_grad(misfit), np.log([1.0, 1.0, 0.1]), x, y


def physics_informed_net(engine, rng, points=512, width=32):
    """The loss and gradient of a tanh network that must satisfy u'' = -sin x, in float32."""
    xp = engine.numpy

    def u(x, parameters):
        first, first_bias, second, second_bias, last = parameters
        return xp.tanh(xp.tanh(x * first + first_bias) @ second + second_bias) @ last

    def loss(parameters, xs):
        curvature = engine.vmap(engine.grad(engine.grad(u)), (0, None))(xs, parameters)
        return xp.mean((curvature + xp.sin(xs)) ** 2) + u(xs[0], parameters) ** 2

    parameters = weights(rng, (width,), (width,), (width, width), (width,), (width,))
    return engine.value_and_grad(loss), parameters, np.linspace(0, 3, points, dtype=np.float32)


PROGRAMS = {  # each with the share by which the engines' results may differ
    "transformer": (transformer, 1e-4),
    "LSTM": (lstm, 1e-4),
    "HMC": (hmc, 1e-8),
    "Gaussian process": (gaussian_process, 1e-8),
    "physics-informed net": (physics_informed_net, 1e-4),
}


def chalkgrad():
    import autograd as ag

    importlib.import_module("autograd.compiler.native")  # no first call counts imports
    names = "grad", "value_and_grad", "vmap", "scan", "relu", "sigmoid", "softmax", "log_softmax"
    return SimpleNamespace(
        **{name: getattr(ag, name) for name in names},
        numpy=np,
        compile=functools.partial(ag.compile, backend="native"),
        array=np.asarray,
    )


def jax_jit():
    """JAX gets its own kind of array beforehand, and its results stay in that kind."""
    import jax

    def compile(f):
        jitted = jax.jit(f)
        return lambda *args: jax.block_until_ready(jitted(*args))

    jax.config.update("jax_enable_x64", True)
    return SimpleNamespace(
        **{name: getattr(jax, name) for name in ("grad", "value_and_grad", "vmap")},
        **{name: getattr(jax.nn, name) for name in ("relu", "sigmoid", "softmax", "log_softmax")},
        scan=jax.lax.scan,
        numpy=jax.numpy,
        compile=compile,
        array=jax.numpy.asarray,
    )


def arrays_in(result):
    if isinstance(result, list | tuple):
        return [array for part in result for array in arrays_in(part)]
    return [np.asarray(result, float)]


def converted(x, array):
    return [converted(part, array) for part in x] if isinstance(x, list) else array(x)


def summary(result):
    """For each array, its norm and its product with a fixed random direction of length 1."""
    found = []
    for array in arrays_in(result):
        direction = np.random.default_rng(0).normal(size=array.shape)
        along = np.sum(array * direction) / np.linalg.norm(direction)
        found.append([float(np.linalg.norm(array)), float(along)])
    return found


def measure_one(name, title):
    engine = chalkgrad() if name == NATIVE else jax_jit()
    f, *args = PROGRAMS[title][0](engine, np.random.default_rng(0))
    args = converted(args, engine.array)
    with tempfile.TemporaryDirectory() as empty:
        os.environ["CHALKGRAD_CACHE"] = empty  # so the first call builds the shared libraries too
        start = time.perf_counter()
        f = engine.compile(f)
        found = f(*args)
        first = time.perf_counter() - start
    if name == NATIVE and not f.source.startswith("#include"):
        raise SystemExit(f"the {title} did not run as C")
    steady = steady_seconds(f, itertools.repeat(args))
    return {title: steady, f"first {title}": first, f"summary {title}": summary(found)}


def measure(name):
    """Each program gets a new process, so that none gains from an earlier one's first call."""
    if name == JAX:
        importlib.import_module("jax")  # the worker reports the versions of what is imported
    results = {}
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for title in PROGRAMS:
            results |= pool.submit(measure_one, name, title).result()
    return results


def check_agreement(rounds):
    for title, (_, share) in PROGRAMS.items():
        first, *others = (np.array(r[f"summary {title}"]) for each in rounds for r in each.values())
        if not all(np.all(abs(other - first) <= share * first[:, :1]) for other in others):
            raise SystemExit(f"the engines disagree about the {title}")


def times(rounds):
    check_agreement(rounds)
    engines, columns = engines_in(rounds), {}
    for engine in engines:
        found = (np.multiply(values(rounds, engine, title), 1e3) for title in PROGRAMS)
        columns[f"{engine}, ms"] = [spread(numbers) for numbers in found]
        found = (values(rounds, engine, f"first {title}") for title in PROGRAMS)
        columns[f"{engine}, first call, s"] = [spread(numbers) for numbers in found]
    columns |= _ratios(rounds)
    return table(["program", *columns], zip(PROGRAMS, *columns.values()))


def _ratios(rounds):
    if engines_in(rounds) != ENGINES:
        return {}
    return {
        "times jax.jit's speed": [spread(speedups(rounds, NATIVE, JAX, t)) for t in PROGRAMS],
        "first call, times JAX's time": [
            spread(speedups(rounds, JAX, NATIVE, f"first {title}")) for title in PROGRAMS
        ],
    }


def headline(rounds):
    """The ratios alone, for the README."""
    return table(["native", *PROGRAMS], [[name, *row] for name, row in _ratios(rounds).items()])


TABLES = [times, headline]
