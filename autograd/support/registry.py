"""Where the engine and the tools find the operations. The ops package fills both tables."""

from types import SimpleNamespace
from typing import Any

REGISTRY: dict[Any, Any] = {}  # a NumPy function -> its version for Tensors

known = SimpleNamespace()  # the built-in Operations, as known.add, known.reshape and so on
