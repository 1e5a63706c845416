"""Train 784-300-10 on MNIST, with momentum and a cosine schedule."""

import os
import time
from statistics import median

import nn
from benchmarks import COMPILED, EAGER, NATIVE, PYTORCH
from benchmarks.machine import peak_megabytes
from benchmarks.tables import engines_in, middle, speedups, spread, table, values

ENGINES = [NATIVE, PYTORCH, COMPILED, EAGER]
COMPILE = {NATIVE: "native", COMPILED: True, EAGER: False}
EPOCHS, BATCH, LR, MOMENTUM = 8, 128, 0.1, 0.9


def chalkgrad(model, data, compiled):
    optimizer = nn.SGD(model.parameters(), LR, MOMENTUM)
    history = nn.fit(
        model, *data[:2], optimizer=optimizer, epochs=EPOCHS, batch_size=BATCH, schedule="cosine",
        rng=0, progress=False, compile=compiled,
    )  # fmt: skip
    return nn.accuracy(model, *data[2:]), history.seconds


def pytorch(ours, data):
    import torch

    torch.manual_seed(0)
    x, y, x_test, y_test = map(torch.from_numpy, data)
    model = torch.nn.Sequential(
        torch.nn.Linear(784, 300), torch.nn.ReLU(), torch.nn.Linear(300, 10)
    )
    model.load_state_dict({key: torch.from_numpy(w) for key, w in ours.state_dict().items()})
    optimizer = torch.optim.SGD(model.parameters(), LR, MOMENTUM)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS * -(-len(x) // BATCH))
    seconds = []
    for _ in range(EPOCHS):
        start = time.perf_counter()
        for rows in torch.randperm(len(x)).split(BATCH):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
            optimizer.step()
            schedule.step()
        seconds.append(time.perf_counter() - start)
    with torch.no_grad():
        return (model(x_test).argmax(1) == y_test).double().mean().item(), seconds


def measure(engine):
    data = nn.load_dataset(os.environ.get("CHALKGRAD_MNIST", "mnist"))
    model = nn.MLP([784, 300, 10], rng=0)
    if engine == PYTORCH:
        accuracy, seconds = pytorch(model, data)
    else:
        accuracy, seconds = chalkgrad(model, data, COMPILE[engine])
    steady = median(seconds[1:])
    return {"accuracy": accuracy, "first": seconds[0], "steady": steady, "MB": peak_megabytes()}


def whole_run(rounds):
    columns = {"accuracy": ".2%", "wall": ".1f", "MB": ".0f", "first": ".2f", "steady": ".2f"}
    rows = []
    for engine in engines_in(rounds):
        faster = speedups(rounds, engine, PYTORCH, "steady") if engine != PYTORCH else []
        figures = [middle(values(rounds, engine, key), form) for key, form in columns.items()]
        rows.append([engine, *figures, spread(faster) if faster else ""])
    header = ["whole run", "test accuracy", "seconds", "peak MB", "first epoch", "steady epoch"]
    return table([*header, "steady, times PyTorch's speed"], rows)


TABLES = [whole_run]
