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
