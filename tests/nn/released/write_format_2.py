"""Writes the files named format_2_*. Run it with commit 7f6bcb7 on the path, and no later one.

The tests import the same data and the same call of `fit` from here.
"""

import functools
import pickle
from pathlib import Path

import numpy as np
import pandas as pd

import autograd
import nn

HERE = Path(__file__).parent
X = np.sin(np.arange(72.0) ** 2).reshape(24, 3)
Y = np.where(X[:, 0] > 0, "yes", "no")
NUMBERS = (X[:, 0] > 0).astype(int)


def network():
    return nn.Sequential(
        nn.Standardize(X),
        nn.Linear(3, 4, rng=0),
        nn.BatchNorm1d(4),
        nn.Softplus(),
        nn.Dropout(0.2, rng=0),
        nn.Linear(4, 2, rng=1),
    )


def train(model, **options):
    optimizer = nn.AdamW(model.parameters(), 0.05)
    settings = {"epochs": 4, "batch_size": 6, "validation": 0.25, "patience": 3, "rng": 0}
    settings |= {"schedule": "cosine", "class_weight": "balanced", "progress": False}
    return nn.fit(model, X, Y, optimizer=optimizer, **settings | options), optimizer


def train_with_weights(**options):
    """Dates as labels, and both kinds of weights: these are read in another way today."""
    model, dates = nn.MLP([3, 2], rng=0), pd.Series(pd.to_datetime(["2020", "2021"])[NUMBERS])
    settings = {"class_weight": "balanced", "sample_weight": np.arange(24) % 5, "rng": 0}
    return model, nn.fit(model, X, dates, epochs=4, progress=False, **settings | options)


def functions(model):
    """Each function with its arguments."""
    scores, images = X[:4, :2], X[:16].reshape(3, 1, 4, 4)
    cnn = nn.Sequential(
        nn.Conv2d(1, 2, 2, rng=0), nn.MaxPool2d(2), nn.Flatten(), nn.LayerNorm(2), nn.Softmax()
    )
    smoothed = functools.partial(nn.cross_entropy, label_smoothing=0.1)
    return [
        (model, (X,)),
        (cnn, (images,)),
        (nn.Sequential(nn.Embedding(2, 2, rng=0), nn.Tanh(), nn.Sigmoid()), (NUMBERS,)),
        (nn.Sequential(autograd.checkpoint(nn.MLP([3, 2, 2], rng=0))), (X,)),
        (autograd.vmap(nn.Linear(3, 2, rng=0)), (X,)),
        (autograd.compile(model), (X,)),
        (autograd.compile(autograd.grad(smoothed)), (scores, NUMBERS[:4])),
        (autograd.grad(nn.mse_loss), (scores, scores**2)),
        (autograd.hessian(nn.binary_cross_entropy_with_logits), (X[:2, 0], NUMBERS[:2])),
        (autograd.elementwise_grad(nn.log_loss), (scores**2, NUMBERS[:4])),
        (functools.partial(nn.predict_proba, model), (X,)),
        (functools.partial(nn.accuracy, model), (X, Y)),
    ]


def numbers_of(result):
    return np.asarray(result.data if isinstance(result, autograd.Tensor) else result).tolist()


def write():
    train(network(), checkpoint=HERE / "format_2_run.npz", callback=lambda h: len(h.loss) == 2)
    history, adam = train(model := network())
    nn.save(model.eval(), HERE / "format_2_model.npz")
    small = nn.MLP([3, 2], rng=0)
    sgd = nn.SGD(small.parameters(), 0.1, momentum=0.9)
    nn.fit(small, X, NUMBERS, optimizer=sgd, epochs=1, rng=0, progress=False)
    calls = [(f, arguments, numbers_of(f(*arguments))) for f, arguments in functions(model)]
    others = nn.Dataset(*np.eye(4)), nn.random_shift, nn.random_distortion, nn.load_dataset
    saved = {"calls": calls, "history": history, "others": others}
    saved = pickle.loads(pickle.dumps(saved))
    saved["trained"] = pickle.loads(pickle.dumps([(model, adam), (small, sgd)]))
    saved["later"] = [
        nn.fit(m, X, NUMBERS, optimizer=optimizer, epochs=2, rng=1, progress=False).loss
        for m, optimizer in [(model, adam), (small, sgd)]
    ]
    (HERE / "format_2_objects.pickle").write_bytes(pickle.dumps(saved))


def write_weighted_run():
    path = HERE / "format_2_weighted_run.npz"
    train_with_weights(checkpoint=path, callback=lambda h: len(h.loss) == 2)
    np.save(HERE / "format_2_weighted_losses.npy", train_with_weights()[1].loss)


if __name__ == "__main__":
    write()
    write_weighted_run()
