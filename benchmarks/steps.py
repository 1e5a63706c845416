"""Time one engine's float32 SGD step on each workload: `python steps.py ENGINE` prints JSON."""

import itertools
import json
import statistics
import sys
import time

import numpy as np

WORKLOADS = {
    "A": ((2, 16, 16, 2), 32),
    "B": ((784, 128, 10), 1),
    "C": ((784, 128, 10), 32),
    "D": ((784, 300, 10), 128),
    "E": ((784, 1024, 1024, 10), 256),
}
LR = 0.01

# Each engine takes the starting weights (W, b, W, b, ...) and returns step(x, y) -> float, and a
# function that turns an array into its own kind.


def chalkgrad(weights, compiled=False):
    import nn
    from nn.steps import eager_step

    model = nn.MLP([weights[0].shape[1], *map(len, weights[1::2])])
    model.load_state_dict(dict(zip(model.state_dict(), weights)))
    make = nn.compile_step if compiled else eager_step
    return make(model, nn.cross_entropy, nn.SGD(model.parameters(), LR)), np.asarray


def scores(weights, x, relu):
    for i in range(0, len(weights), 2):
        x = (relu(x) if i else x) @ weights[i].T + weights[i + 1]
    return x


def pytorch(weights):
    import torch

    layers = [m for W in weights[::2] for m in (torch.nn.Linear(*W.shape[::-1]), torch.nn.ReLU())]
    model = torch.nn.Sequential(*layers[:-1])
    model.load_state_dict(dict(zip(model.state_dict(), map(torch.tensor, weights))))
    optimizer = torch.optim.SGD(model.parameters(), LR)

    def step(x, y):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss.item()

    return step, torch.tensor


def torch_compile(weights):
    import torch

    weights = [torch.tensor(w) for w in weights]

    def loss(weights, x, y):
        return torch.nn.functional.cross_entropy(scores(weights, x, torch.relu), y)

    @torch.compile(fullgraph=True, dynamic=False)
    def step(weights, x, y):
        grads, value = torch.func.grad_and_value(loss)(weights, x, y)
        for w, g in zip(weights, grads):
            w -= LR * g
        return value

    return (lambda x, y: step(weights, x, y).item()), torch.tensor


def jax_jit(weights, tuned=False):
    """Tuned, it updates its weights in place and has its batches in JAX arrays beforehand."""
    import jax
    import jax.numpy as jnp

    weights = [jnp.array(w) for w in weights]

    def loss(weights, x, y):
        log_p = jax.nn.log_softmax(scores(weights, x, jax.nn.relu))
        return -jnp.take_along_axis(log_p, y[:, None], axis=1).mean()

    def update(weights, x, y):
        value, grads = jax.value_and_grad(loss)(weights, x, y)
        return value, [w - LR * g for w, g in zip(weights, grads)]

    update = jax.jit(update, donate_argnums=0 if tuned else ())

    def step(x, y):
        value, weights[:] = update(weights, x, y)
        return float(value)

    return step, jnp.array if tuned else np.asarray


def hips(weights):
    import autograd.numpy as anp

    from autograd import value_and_grad

    @value_and_grad
    def loss(weights, x, y):
        s = scores(weights, x, lambda a: anp.maximum(a, 0))
        s = s - anp.max(s, axis=1, keepdims=True)
        return anp.mean(anp.log(anp.sum(anp.exp(s), axis=1)) - s[np.arange(len(y)), y])

    def step(x, y):
        value, grads = loss(weights, x, y)
        for w, g in zip(weights, grads):
            w -= LR * g
        return float(value)

    return step, np.asarray


def mygrad(weights):
    import mygrad as mg
    from mygrad.nnet import relu, softmax_crossentropy

    mg.turn_memory_guarding_off()
    weights = [mg.tensor(w) for w in weights]

    def step(x, y):
        loss = softmax_crossentropy(scores(weights, x, relu), y)
        loss.backward()
        for w in weights:
            w.data -= LR * w.grad
        return loss.item()

    return step, np.asarray


def products(weights):
    """Only the step's matrix products, each into a ready buffer: no NumPy engine can be faster."""
    calls = []

    def step(x, y):
        if not calls:
            for i, W in enumerate(weights[::2]):
                h, g = (np.ones((len(x), n), np.float32) for n in W.shape[::-1])
                for a, b in [(h, W.T), (g.T, h), (g, W)][: 3 if i else 2]:
                    is_small = len(b) == 1 or a.size * b.shape[1] <= 2**20
                    calls.append((np.dot if is_small else np.matmul, a, b, a @ b))
        for product, a, b, out in calls:
            product(a, b, out)

    return step, np.asarray


ENGINES = {
    "chalkgrad compiled": lambda weights: chalkgrad(weights, compiled=True),
    "chalkgrad eager": chalkgrad,
    "PyTorch eager": pytorch,
    "torch.compile": torch_compile,
    "jax.jit": jax_jit,
    "jax.jit, tuned": lambda weights: jax_jit(weights, tuned=True),
    "HIPS autograd": hips,
    "MyGrad": mygrad,
    "matrix products alone": products,
}


def measure(engine, sizes, batch):
    rng = np.random.default_rng(0)
    weights = [
        rng.normal(0, m**-0.5, shape).astype(np.float32)
        for m, n in itertools.pairwise(sizes)
        for shape in ((n, m), n)
    ]
    step, convert = engine(weights)
    batches = itertools.cycle(
        (
            convert(rng.random((batch, sizes[0]), np.float32)),
            convert(rng.integers(sizes[-1], size=batch)),
        )
        for _ in range(16)
    )

    def seconds_per_step(count):
        chosen = list(itertools.islice(batches, count))
        start = time.perf_counter()
        for x, y in chosen:
            step(x, y)
        return (time.perf_counter() - start) / count

    first = seconds_per_step(1)
    loss = step(*next(batches))  # after one update, to show that all do the same work
    count = max(3, int(0.08 / seconds_per_step(16)))
    seconds_per_step(10 * count)  # threads take about a second to settle on their cores
    return {
        "first": first,
        "loss": loss,
        "step": statistics.median(seconds_per_step(count) for _ in range(9)),
    }


if __name__ == "__main__":
    print(
        json.dumps({name: measure(ENGINES[sys.argv[1]], *load) for name, load in WORKLOADS.items()})
    )
