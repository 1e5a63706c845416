"""The helper that rules for HIPS autograd use. Our own rules leave this step to the engine."""

from collections.abc import Callable

from autograd.engine.backprop import fit_to_input
from autograd.graph import Value
from autograd.support.operands import with_shape


def unbroadcast_f(target: Value, f: Callable[[Value], Value]) -> Callable[[Value], Value]:
    """f, with its result summed over the axes along which the target was broadcast."""
    return lambda g: fit_to_input(with_shape(f(g)), with_shape(target))
