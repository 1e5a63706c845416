"""Where the Tensor and the tools find the operations. The ops package fills both tables."""

from types import SimpleNamespace
from typing import Any

REGISTRY: dict[Any, Any] = {}  # a NumPy function -> its version for Tensors

known = SimpleNamespace()  # the built-in Operations, as known.add, known.reshape and so on


def built_in_named(key: str) -> Any:
    """Pickles call this, so its name and its module must not change."""
    return getattr(known, key)
