"""SciPy, with versions of some of its functions that take Tensors."""

import importlib
from typing import Any

try:
    import scipy  # noqa: F401
except ImportError as error:
    raise ImportError("autograd.scipy needs SciPy: pip install scipy") from error


def __getattr__(name: str) -> Any:
    """Load a part on first use, as SciPy does."""
    is_ours = name in ("special", "stats", "linalg", "signal", "integrate")
    return importlib.import_module(f"{__name__}.{name}") if is_ours else getattr(scipy, name)
