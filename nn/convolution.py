"""Layers that slide a window over images of shape (examples, channels, height, width).

Inside a layer the examples are the last axis. NumPy then copies and adds long runs of
neighbouring numbers, which is several times as fast as the short rows of a small image.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import DTypeLike

from autograd import Value
from nn.inputs import as_floats, check_count, in_dtype
from nn.layers import Seed
from nn.module import Layer, Parameter

Size: TypeAlias = int | tuple[int, int]  # one number for both axes, or (height, width)

# PyTorch's names, and np.pad's.
PADDING_MODES = {"zeros": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


class Sliding(Layer):
    """What Conv2d and MaxPool2d share: the padding, and the places of the windows."""

    def __init__(self, kernel_size: Size, stride: Size, padding: Any, dilation: Size) -> None:
        self.kernel_size, self.stride = _pair("kernel_size", kernel_size), _pair("stride", stride)
        self.padding: Any = padding if padding == "same" else _pair("padding", padding, least=0)
        self.dilation = _pair("dilation", dilation)

    def border(self, axis: int, length: int, span: int) -> tuple[int, int]:
        """The padding before and after one axis, for a window that covers `span` entries."""
        if self.padding == "same":
            return (span - 1) // 2, span // 2
        return self.padding[axis], self.padding[axis]

    def prepare(self, x: Value, **pad: Any) -> tuple[Value, list[slice], list[slice]]:
        """x padded, as (height, channels, width, examples), and what each kernel entry meets.

        Entry (i, j) of the kernel meets x[rows[i], :, columns[j]] as the window slides.
        """
        spans = [(k - 1) * gap + 1 for k, gap in zip(self.kernel_size, self.dilation)]
        borders = list(map(self.border, (0, 1), x.shape[2:], spans))
        if x.ndim != 4 or any(n + sum(b) < s for n, b, s in zip(x.shape[2:], borders, spans)):
            wanted = "(examples, channels, height, width), as from x.reshape(-1, 1, 28, 28)"
            raise ValueError(f"{self!r} takes {wanted}, and as large as its window, not {x.shape}")
        x = x.transpose(2, 1, 3, 0)
        x = x.ravel().reshape(x.shape)  # copies x into this order, unless it is already stored so
        if np.any(borders):
            x = np.pad(x, [borders[0], (0, 0), borders[1], (0, 0)], **pad)
        rows, columns = (
            [slice(first, first + length - span + 1, stride) for first in range(0, span, gap)]
            for length, span, stride, gap in zip(x.shape[::2], spans, self.stride, self.dilation)
        )
        return x, rows, columns


class Conv2d(Sliding):
    """The same Linear layer, applied to every window of an image. It follows PyTorch's Conv2d.

    Args:
        in_channels: the length of axis 1 of the input.
        out_channels: the length of axis 1 of the result.
        kernel_size: the size of the window: one number, or (height, width).
        stride: the distance from one window to the next.
        padding: the border to add on each side, or "same" to keep the size, or "valid" for none.
        dilation: the distance between the entries of a window.
        groups: splits the channels into this many groups that do not mix.
        bias: False leaves out the bias.
        padding_mode: "zeros", "reflect", "replicate" or "circular".
        dtype: of the weights.
        rng: a seed or a NumPy Generator, for the starting weights.

    >>> Conv2d(1, 4, 3, padding="same")(np.ones((2, 1, 8, 8))).shape
    (2, 4, 8, 8)
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        *,
        dtype: DTypeLike = np.float32,
        rng: Seed = None,
    ) -> None:
        self.in_channels = check_count("in_channels", in_channels)
        self.out_channels = check_count("out_channels", out_channels)
        super().__init__(kernel_size, stride, 0 if padding == "valid" else padding, dilation)
        self.groups, self.padding_mode = check_count("groups", groups), padding_mode
        if padding_mode not in PADDING_MODES:
            raise ValueError(f"padding_mode must be in {list(PADDING_MODES)}, not {padding_mode!r}")
        if in_channels % groups or out_channels % groups:
            raise ValueError(f"groups={groups} must divide in_channels and out_channels")
        if padding == "same" and self.stride != (1, 1):
            raise ValueError(f'padding="same" needs a stride of 1, not {stride}')
        shape = (out_channels, in_channels // groups, *self.kernel_size)
        bound = 1 / math.sqrt(math.prod(shape[1:]))
        weight = np.random.default_rng(rng).uniform(-bound, bound, shape)
        self.weight = Parameter(weight, dtype=dtype, name="K")
        self.bias = Parameter(np.zeros(out_channels), dtype=dtype, name="b") if bias else None

    def forward(self, x: Value) -> Value:
        x = in_dtype(x, self.weight.dtype, "the input")
        if x.ndim in (3, 4) and x.shape[-3] != self.in_channels:
            cause = f"Conv2d takes (examples, {self.in_channels}, height, width), not {x.shape}"
            raise ValueError(f"{cause}: add channels by x[:, None], or use np.moveaxis(x, 3, 1)")
        if x.ndim == 3:
            return self.forward(x[None])[0]
        padded, rows, columns = self.prepare(x, mode=PADDING_MODES[self.padding_mode])
        # Only the width is copied for each kernel entry. Along the height, windows are views.
        strips = np.stack([padded[:, :, j] for j in columns], axis=2)
        windows = sliding_window_view(strips, rows[-1].start + 1, axis=0)
        if (self.stride[0], self.dilation[0]) != (1, 1):
            windows = windows[:: self.stride[0], ..., :: self.dilation[0]]
        height, _, _, width, examples, kernel_height = windows.shape

        # One matrix product for each row of the output and each group of channels.
        groups, size, places = self.groups, self.weight.size // self.out_channels, width * examples
        windows = windows.reshape(height, groups, size // kernel_height, places, kernel_height)
        windows = windows.transpose(0, 1, 4, 2, 3).reshape(height, groups, size, places)
        out = self.weight.swapaxes(1, 2).reshape(groups, -1, size) @ windows
        if self.bias is not None:
            out = out + self.bias.reshape(groups, -1, 1)
        return out.reshape(height, self.out_channels, width, examples).transpose(3, 1, 0, 2)


class MaxPool2d(Sliding):
    """The largest entry of each window. Entries that tie share the gradient evenly.

    The arguments are as for `Conv2d`, but the stride is by default the size of the window.

    >>> MaxPool2d(2)([[[1.0, 2.0], [4.0, 3.0]]]).item()
    4.0
    """

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        dilation: Size = 1,
        *,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, kernel_size if stride is None else stride, padding, dilation)
        if any(2 * p > k for p, k in zip(_pair("padding", padding, least=0), self.kernel_size)):
            raise ValueError(f"padding must be at most half of kernel_size, not {padding}")
        self.ceil_mode = ceil_mode

    def border(self, axis: int, length: int, span: int) -> tuple[int, int]:
        """With ceil_mode, a last window that starts inside the image may reach past its edge."""
        padding, stride = self.padding[axis], self.stride[axis]
        extra = (span - length - 2 * padding) % stride
        after = padding + extra if self.ceil_mode and padding + extra < span else padding
        starts = np.arange(-padding, length + after - span + 1, stride)
        places = starts[:, None] + np.arange(0, span, self.dilation[axis])
        if not ((places >= 0) & (places < length)).any(axis=1).all():
            raise ValueError(f"a window of {self!r} meets only padding: use less dilation")
        return padding, after

    def forward(self, x: Value) -> Value:
        x = as_floats(x, "the input")
        if x.ndim == 3:
            return self.forward(x[None])[0]
        x, rows, columns = self.prepare(x, constant_values=-np.inf)
        if self.stride != self.kernel_size or self.dilation != (1, 1):
            largest = np.stack([x[i, :, j] for i in rows for j in columns]).max(axis=0)
        else:  # the windows lie side by side, so they need no copy
            (height, channels, width, examples), (m, n) = x.shape, self.kernel_size
            if height % m or width % n:
                x = x[: height - height % m, :, : width - width % n]
            largest = x.reshape(height // m, m, channels, width // n, n, examples).max(axis=(1, 4))
        return largest.transpose(3, 1, 0, 2)


def _pair(name: str, size: Any, least: int = 1) -> tuple[int, int]:
    height, width = size if np.shape(size) == (2,) else (size, size)
    return check_count(name, height, least), check_count(name, width, least)
