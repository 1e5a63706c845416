"""Time a chain of scalar operations: `python scalars.py ENGINE LENGTH` prints JSON."""

import json
import sys
import time

from memory import peak_megabytes

engine, length = sys.argv[1], int(sys.argv[2])
if engine == "PyTorch":
    import torch

    x = torch.tensor(1.0, dtype=torch.float64, requires_grad=True)
else:
    from autograd import Tensor

    x = Tensor(1.0, requires_grad=True)

(x * 2).backward()
before, start, y = peak_megabytes(), time.perf_counter(), x
for _ in range(length // 2):
    y = y * 1.000001 + 0.1
y.backward()
del y
seconds = time.perf_counter() - start
print(
    json.dumps({"us": 1e6 * seconds / length, "bytes": 1e6 * (peak_megabytes() - before) / length})
)
