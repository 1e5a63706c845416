"""scipy.signal, with a `convolve` for Tensors that also takes HIPS autograd's arguments."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import signal

from autograd.graph import Value
from autograd.numpy.wrapping import names_of
from autograd.support.operands import holds_tensor, with_shape

__getattr__ = names_of(signal, globals())


def convolve(
    in1: Value,
    in2: Value,
    mode: str = "full",
    method: str = "auto",
    *,
    axes: Any = None,
    dot_axes: Any = ((), ()),
) -> Value:
    """Convolve along `axes`, and sum products along `dot_axes`. Each lists in1's axes, then in2's.

    The result has in1's other axes, then in2's other axes, and then the convolved ones.
    """
    if axes is None and not holds_tensor([in1, in2]):
        return signal.convolve(in1, in2, mode, method)
    A, B = with_shape(in1), with_shape(in2)
    of_a, of_b = (range(A.ndim), range(B.ndim)) if axes is None else axes
    if mode not in ("full", "same", "valid") or method not in ("auto", "direct", "fft"):
        raise ValueError(f"convolve has no mode={mode!r} with method={method!r}")
    gaps = [A.shape[i] - B.shape[j] for i, j in zip(of_a, of_b)]
    if len(of_a) != len(of_b) or (mode == "valid" and min(gaps, default=0) < 0 < max(gaps)):
        raise ValueError(f"convolve with {mode=} cannot fit {A.shape} and {B.shape} in one another")
    widths = [(0, 0)] * A.ndim
    for i, j in zip(of_a, of_b):
        n, m = A.shape[i], B.shape[j]
        extra = {"full": 2 * (m - 1), "same": m - 1, "valid": 2 * max(m - n, 0)}[mode]
        widths[i] = (extra - extra // 2, extra // 2)
    windows = sliding_window_view(np.pad(A, widths), [B.shape[j] for j in of_b], tuple(of_a))
    summed = [*dot_axes[0], *range(A.ndim, windows.ndim)], [*dot_axes[1], *of_b]
    product = np.tensordot(windows, np.flip(B, tuple(of_b)), summed)
    kept = [i for i in range(A.ndim) if i not in [k % A.ndim for k in dot_axes[0]]]
    return np.moveaxis(product, [kept.index(i % A.ndim) for i in of_a], range(-len(of_a), 0))
