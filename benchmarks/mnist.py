"""Train 784-300-10 on MNIST for 8 epochs: `python mnist.py ENGINE SOURCE` prints JSON."""

import json
import sys
import time

from memory import peak_megabytes

import nn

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


engine, start = sys.argv[1], (nn.MLP([784, 300, 10], rng=0), nn.load_dataset(sys.argv[2]))
accuracy, seconds = (
    pytorch(*start) if "PyTorch" in engine else chalkgrad(*start, "compiled" in engine)
)
print(
    json.dumps(
        {"accuracy": accuracy, "first": seconds[0], "last": seconds[-1], "MB": peak_megabytes()}
    )
)
