"""vmap, Jacobians, scan and checkpoint, beside torch.func and JAX. Everything is float64."""

import itertools
import time
import tracemalloc
from types import SimpleNamespace

import numpy as np

from benchmarks import COMPILED, EAGER, JAX, NATIVE
from benchmarks.tables import engines_in, spread, table, values
from benchmarks.timing import seconds_per_call, steady_seconds

TORCH_FUNC = "torch.func"
ENGINES = [EAGER, COMPILED, NATIVE, TORCH_FUNC, JAX]

EACH, JACOBIAN, HESSIAN, TALL, KALMAN = WORK = (
    "256 per-example gradients of a 20-32-1 net",
    "a 500 by 500 Jacobian",
    "a 200 by 200 Hessian",
    "a 5,000 by 3 Jacobian",
    "the gradient of a 2,000-step Kalman filter",
)


def problems(xp, tools, array):
    """For each kind of work, a function and its arguments. `tools` has vmap, grad and the rest."""
    rng = np.random.default_rng(0)

    def normal(*shape, scale=1.0):
        return array(scale * rng.normal(size=shape))

    def loss(p, x, y):
        return xp.sum((p[2] @ xp.tanh(p[0] @ x + p[1]) + p[3] - y) ** 2)

    def layer(x, w):
        return xp.tanh(w @ x)

    def rosenbrock(x):
        return xp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    def decay(p, t):
        return p[0] * xp.exp(-p[1] * t) + p[2]

    weights = normal(32, 20, scale=0.2), normal(32), normal(1, 32, scale=0.2), normal(1)
    each = tools.vmap(tools.grad(loss), (None, 0, 0))
    curve = array(np.array([2.0, 0.5, 1.0])), array(np.linspace(0, 5, 5000))
    return {
        EACH: (each, weights, normal(256, 20), normal(256)),
        JACOBIAN: (tools.reverse(layer), normal(500), normal(500, 500, scale=0.04)),
        HESSIAN: (tools.hessian(rosenbrock), normal(200)),
        TALL: (tools.forward(decay), *curve),
        "one gradient": (tools.grad(lambda p, t: xp.sum(decay(p, t))), *curve),
        KALMAN: (tools.grad(kalman(xp, tools.scan)), normal(2, scale=0.1), normal(2000, 2)),
    }


def kalman(xp, scan):
    """The negative log-likelihood of positions in a plane. The state is position and velocity."""
    move, observe = np.eye(4) + 0.1 * np.eye(4, k=2), np.eye(2, 4)

    def misfit(log_variances, positions):
        drift, noise = xp.exp(log_variances[0]) * np.eye(4), xp.exp(log_variances[1]) * np.eye(2)

        def step(state, position):
            mean, cov = move @ state[0], move @ state[1] @ move.T + drift
            error, spread = position - observe @ mean, observe @ cov @ observe.T + noise
            gain = xp.linalg.solve(spread, observe @ cov).T
            surprise = error @ xp.linalg.solve(spread, error) + xp.linalg.slogdet(spread)[1]
            return (mean + gain @ error, cov - gain @ observe @ cov), surprise

        return 0.5 * xp.sum(scan(step, (np.zeros(4), np.eye(4)), positions)[1])

    return misfit


def calls_of(engine):
    def tools(module, reverse, forward, scan):
        names = {name: getattr(module, name) for name in ("vmap", "grad", "hessian")}
        return SimpleNamespace(**names, reverse=reverse, forward=forward, scan=scan)

    if engine == TORCH_FUNC:
        import torch

        func = torch.func
        found = problems(torch, tools(func, func.jacrev, func.jacfwd, None), torch.tensor)
        return {work: call for work, call in found.items() if work != KALMAN}  # it has no scan
    if engine == JAX:
        import jax

        jax.config.update("jax_enable_x64", True)
        ours = tools(jax, jax.jacrev, jax.jacfwd, jax.lax.scan)
        found = problems(jax.numpy, ours, jax.numpy.array)

        def compile(f):
            jitted = jax.jit(f)
            return lambda *args: jax.block_until_ready(jitted(*args))
    else:
        import autograd as ag

        found = problems(np, tools(ag, ag.jacobian, ag.jacobian, ag.scan), np.asarray)

        def compile(f):
            return (
                f if engine == EAGER else ag.compile(f, "native" if engine == NATIVE else "numpy")
            )

    return {work: (compile(f), *args) for work, (f, *args) in found.items()}


def checkpoint_megabytes():
    """The most memory that a gradient of 20 blocks of 40 operations takes, without and with."""
    import autograd as ag

    def block(x):
        for _ in range(20):
            x = np.tanh(x * 1.1)
        return x

    def peak(block):
        def f(x):
            for _ in range(20):
                x = block(x)
            return np.sum(x)

        tracemalloc.start()
        ag.grad(f)(np.linspace(-1, 1, 20_000))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most / 1e6

    return {"plain MB": peak(block), "checkpoint MB": peak(ag.checkpoint(block))}


def measure(engine):
    results = {"sizes": {}}
    for work, (f, *args) in calls_of(engine).items():
        start = time.perf_counter()
        found = f(*args)
        results[f"first: {work}"] = time.perf_counter() - start
        parts = found if isinstance(found, tuple) else [found]
        results["sizes"][work] = [float(np.linalg.norm(np.asarray(part))) for part in parts]
        if work == KALMAN and engine in (EAGER, COMPILED):  # too slow for blocks of calls
            results[work] = 1e3 * seconds_per_call(f, itertools.repeat(args), 2)
        else:
            results[work] = 1e3 * steady_seconds(f, itertools.repeat(args), warm_up=0.1)
    return results | (checkpoint_megabytes() if engine == EAGER else {})


def times(rounds):
    sizes = {}
    for result in (result for results in rounds for result in results.values()):
        for work, found in result["sizes"].items():
            if not np.allclose(found, sizes.setdefault(work, found), rtol=1e-8):
                raise SystemExit(f"the engines disagree about {work}")

    def cell(engine, key):
        has_it = any(key in results.get(engine, ()) for results in rounds)
        return spread(values(rounds, engine, key), ".3g") if has_it else ""

    engines = engines_in(rounds)
    rows = [[f"{work}, ms", *(cell(e, work) for e in engines)] for work in WORK]
    rows.append(["its first call, s", *(cell(e, f"first: {KALMAN}") for e in engines)])
    return table(["", *engines], rows)


def ratios(rounds):
    def row(words, engine, key, peer, peer_key=None):
        both = [results for results in rounds if engine in results and peer in results]
        found = [results[engine][key] / results[peer][peer_key or key] for results in both]
        return [words, spread(found, ".2f") if found else ""]

    rows = [
        row("per-example gradients, over torch.func", EAGER, EACH, TORCH_FUNC),
        row("the same, compiled", COMPILED, EACH, TORCH_FUNC),
        row("the same, native", NATIVE, EACH, TORCH_FUNC),
        row("the 500 by 500 Jacobian, over torch.func", EAGER, JACOBIAN, TORCH_FUNC),
        row("the Hessian, over torch.func", EAGER, HESSIAN, TORCH_FUNC),
        row("the 5,000 by 3 Jacobian, over one gradient", EAGER, TALL, EAGER, "one gradient"),
        row("the Kalman filter, native, over jax.jit", NATIVE, KALMAN, JAX),
        row("peak memory with checkpoint, over without", EAGER, "checkpoint MB", EAGER, "plain MB"),
    ]
    return table(["", "ratio (less is better)"], rows)


TABLES = [times, ratios]
