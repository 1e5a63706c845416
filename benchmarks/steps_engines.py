"""The same training step, written for each engine.

Each function takes the starting weights (W, b, W, b, ...). It returns step(x, y) -> loss, and a
function that turns an array into the engine's own kind of array.
"""

import numpy as np

LR = 0.01


def chalkgrad(weights, backend=None):
    import nn
    from nn.fitting.steps import eager_step

    model = nn.MLP([weights[0].shape[1], *map(len, weights[1::2])])
    model.load_state_dict(dict(zip(model.state_dict(), weights)))
    parts = model, nn.cross_entropy, nn.SGD(model.parameters(), LR)
    return nn.compile_step(*parts, backend) if backend else eager_step(*parts), np.asarray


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
