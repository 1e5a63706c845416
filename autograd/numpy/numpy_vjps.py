"""The helper that rules for HIPS autograd use. Our own rules leave this step to the engine."""

from collections.abc import Callable

import numpy as np

from autograd.graph import Value


def unbroadcast_f(target: Value, f: Callable[[Value], Value]) -> Callable[[Value], Value]:
    """f, with its result summed over the axes along which the target was broadcast."""

    def summed(g: Value) -> Value:
        g, shape = f(g), np.shape(target)
        g = np.sum(g, tuple(range(np.ndim(g) - len(shape))))
        return np.sum(g, tuple(i for i, n in enumerate(shape) if n == 1), keepdims=True)

    return summed
