"""One float32 step of SGD with momentum on small CNNs, for 64 images of 28 by 28 pixels."""

import itertools

import numpy as np

import nn
from benchmarks import COMPILED, EAGER, NATIVE, PYTORCH
from benchmarks.tables import engines_in, speedups, spread, table, values
from benchmarks.timing import steady_seconds
from nn.fitting.steps import eager_step

ENGINES = [NATIVE, PYTORCH, COMPILED, EAGER]
BATCH, LR, MOMENTUM = 64, 0.01, 0.9

# The channels of the two convolutions, the kernel's size, the padding, and the last image's side.
NETS = {"8 and 16 of 5 by 5": (8, 16, 5, 0, 4), "16 and 32 of 3 by 3": (16, 32, 3, 1, 7)}


def network(layers, first, second, kernel, padding, side):
    """`layers` is nn or torch.nn."""
    return layers.Sequential(
        *(layers.Conv2d(1, first, kernel, 1, padding), layers.ReLU(), layers.MaxPool2d(2)),
        *(layers.Conv2d(first, second, kernel, 1, padding), layers.ReLU(), layers.MaxPool2d(2)),
        *(layers.Flatten(), layers.Linear(second * side * side, 10)),
    )


def chalkgrad(engine, net, weights):
    model = network(nn, *net)
    model.load_state_dict(weights)
    parts = model, nn.cross_entropy, nn.SGD(model.parameters(), LR, MOMENTUM)
    if engine == EAGER:
        return eager_step(*parts), np.asarray
    return nn.compile_step(*parts, "native" if engine == NATIVE else "numpy"), np.asarray


def pytorch(engine, net, weights):
    import torch

    model = network(torch.nn, *net)
    model.load_state_dict({key: torch.tensor(w) for key, w in weights.items()})
    optimizer = torch.optim.SGD(model.parameters(), LR, MOMENTUM)

    def step(x, y):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss.item()

    return step, torch.tensor


def measure(engine):
    results = {}
    for name, net in NETS.items():
        rng, shapes = np.random.default_rng(0), network(nn, *net).state_dict()
        weights = {
            key: rng.normal(0, 0.05, w.shape).astype(np.float32) for key, w in shapes.items()
        }
        step, convert = (pytorch if engine == PYTORCH else chalkgrad)(engine, net, weights)
        images, labels = (
            rng.random((8, BATCH, 1, 28, 28), np.float32),
            rng.integers(10, size=(8, BATCH)),
        )
        batches = itertools.cycle(zip(map(convert, images), map(convert, labels)))
        step(*next(batches))
        results[f"{name}, loss"] = step(*next(batches))  # to show that all do the same work
        results[name] = 1e3 * steady_seconds(step, batches)
    return results


def times(rounds):
    for name in NETS:
        losses = [result[f"{name}, loss"] for results in rounds for result in results.values()]
        if not np.allclose(losses, losses[0], rtol=1e-4):
            raise SystemExit(f"the engines disagree about the loss of the CNN with {name}")
    rows = [
        [engine, *(cell for name in NETS for cell in _cells(rounds, engine, name))]
        for engine in engines_in(rounds)
    ]
    header = [text for name in NETS for text in (f"{name}: ms", "times PyTorch's speed")]
    return table(["kernels", *header], rows)


def _cells(rounds, engine, name):
    faster = speedups(rounds, engine, PYTORCH, name) if engine != PYTORCH else []
    return spread(values(rounds, engine, name), ".1f"), spread(faster) if faster else ""


TABLES = [times]
