"""The gradient of a small log-density, as a sampler or an optimiser calls it."""

import itertools

import numpy as np

from benchmarks import COMPILED, EAGER, JAX, NATIVE, PYTORCH
from benchmarks.tables import engines_in, speedups, spread, table, values
from benchmarks.timing import steady_seconds

ENGINES, ROUNDS, ONCE_A_RUN = [NATIVE, JAX, COMPILED, EAGER, PYTORCH], 2, [PYTORCH]

# Rubin's "eight schools" (1981): each school's measured effect, and its standard error.
EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def log_density(xp, effects, errors):
    """A hierarchical model of ten numbers, for the array library xp."""

    def f(q):
        mean, log_scale, offsets = q[0], q[1], q[2:]
        scale = xp.exp(log_scale)
        prior = -0.5 * (mean / 5) ** 2 - xp.log1p((scale / 5) ** 2) + log_scale
        misfit = (effects - (mean + scale * offsets)) / errors
        return prior - 0.5 * xp.sum(offsets**2) - 0.5 * xp.sum(misfit**2)

    return f


def gradient_function(engine):
    """From a NumPy array to a NumPy array, in float64."""
    if engine == JAX:
        import jax

        jax.config.update("jax_enable_x64", True)
        gradient = jax.jit(jax.grad(log_density(jax.numpy, EFFECTS, ERRORS)))
        return lambda q: np.asarray(gradient(q))
    if engine == PYTORCH:
        import torch

        f = log_density(torch, torch.tensor(EFFECTS), torch.tensor(ERRORS))

        def torch_gradient(q):
            q = torch.tensor(q, requires_grad=True)
            return torch.autograd.grad(f(q), q)[0].numpy()

        return torch_gradient
    import autograd

    gradient = autograd.grad(log_density(np, EFFECTS, ERRORS))
    if engine == EAGER:
        return gradient
    return autograd.compile(gradient, backend="native" if engine == NATIVE else "numpy")


def measure(engine):
    gradient, points = gradient_function(engine), np.random.default_rng(0).normal(size=(16, 10))
    first = gradient(points[0]).tolist()
    seconds = steady_seconds(gradient, itertools.cycle(zip(points)), warm_up=0.1)
    return {"us": 1e6 * seconds, "gradient": first}


def times(rounds):
    first, *others = (result["gradient"] for results in rounds for result in results.values())
    if not all(np.allclose(first, other, rtol=1e-10) for other in others):
        raise SystemExit("the engines disagree about the log-density's gradient")
    rows = [
        [e, spread(values(rounds, e, "us"), ".1f"), spread(faster) if faster and e != JAX else ""]
        for e in engines_in(rounds)
        for faster in [speedups(rounds, e, JAX, "us")]
    ]
    return table(["", "microseconds a gradient", "times jax.jit's speed"], rows)


TABLES = [times]
