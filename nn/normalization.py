"""Layers that move numbers to a mean of 0 and a standard deviation of 1."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from autograd import Value, no_grad
from nn.inputs import as_examples, as_floats, check_count, column_names, in_dtype, with_columns
from nn.module import Buffer, Layer, Parameter


class Standardize(Layer):
    """Holds the mean and standard deviation of each column of x, and scales its input by them.

    >>> Standardize([[10.0], [30.0]])([[40.0]]).item()
    2.0
    """

    def __init__(self, x: Any) -> None:
        self.columns_, x = column_names(x), as_examples(x, "x")
        x = x[:, None] if x.ndim == 1 else x
        # Not the model's float32, which cannot tell large numbers such as dates apart.
        dtype = np.float32 if x.dtype == np.float32 else np.float64
        mean, std = x.mean(axis=0, dtype=np.float64), x.std(axis=0, dtype=np.float64)
        # A column is constant if its entries differ only by rounding, as 0.3 and 0.1 + 0.2 do.
        rounding = max(2 * float(np.finfo(dtype).eps), 1e-14) * abs(mean)
        is_constant = x.max(axis=0).astype(float) - x.min(axis=0) <= rounding
        self.mean = Buffer(mean, dtype=dtype)
        self.std = Buffer(np.where(is_constant, 1, std), dtype=dtype)

    def forward(self, x: Value) -> Value:
        x = as_floats(with_columns(x, self.columns_, "x"), "the input")
        _check_last_axes(self, x, self.mean.shape)
        return (x - self.mean) / self.std


class LayerNorm(Layer):
    """Normalises each example over its last axes, then scales and shifts it by trained amounts.

    The arguments are PyTorch's. `normalized_shape` is the length of those axes.

    >>> LayerNorm(2)([10.0, 30.0]).data.round(3).tolist()
    [-1.0, 1.0]
    """

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        *,
        dtype: DTypeLike = np.float32,
        rng: Any = None,  # nothing here is random; every layer with weights accepts it
    ) -> None:
        shape = tuple(check_count("normalized_shape", n) for n in np.ravel(normalized_shape))
        self.normalized_shape, self.eps = shape, float(eps)
        self.elementwise_affine = affine = elementwise_affine
        self.weight = Parameter(np.ones(shape, dtype), name="gamma") if affine else None
        self.bias = Parameter(np.zeros(shape, dtype), name="beta") if affine and bias else None

    def forward(self, x: Value) -> Value:
        x = _cast(x, self.weight)
        _check_last_axes(self, x, self.normalized_shape)
        centered, _, variance = _moments(x, tuple(range(-len(self.normalized_shape), 0)))
        out = centered / np.sqrt(variance + self.eps)
        out = out if self.weight is None else out * self.weight
        return out if self.bias is None else out + self.bias


class BatchNorm1d(Layer):
    """Normalises each feature over the batch. In eval mode it uses the means seen in training.

    It takes shape (examples, features) or (examples, features, length), and PyTorch's arguments.

    >>> BatchNorm1d(1)([[10.0], [30.0]]).data.round(3).tolist()
    [[-1.0], [1.0]]
    """

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        *,
        dtype: DTypeLike = np.float32,
        rng: Any = None,
    ) -> None:
        self.num_features = size = check_count("num_features", num_features)
        if momentum is not None and not 0 <= momentum <= 1:
            raise ValueError(f"momentum must be from 0 to 1, or None, not {momentum}")
        self.eps, self.momentum = float(eps), momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        self.weight = Parameter(np.ones(size, dtype), name="gamma") if affine else None
        self.bias = Parameter(np.zeros(size, dtype), name="beta") if affine else None
        if track_running_stats:
            self.running_mean = Buffer(np.zeros(size, dtype))
            self.running_var = Buffer(np.ones(size, dtype))
            self.num_batches_tracked = Buffer(0)

    def forward(self, x: Value) -> Value:
        x = _cast(x, self.weight)
        if x.ndim not in (2, 3) or x.shape[1] != self.num_features:
            raise ValueError(f"BatchNorm1d takes (examples, {self.num_features}), not {x.shape}")
        x = x.swapaxes(1, -1)  # the features last
        if self.training or not self.track_running_stats:
            if (count := x.size // self.num_features) < 2:
                raise ValueError("BatchNorm1d needs batches of at least 2 examples, or eval()")
            centered, mean, variance = _moments(x, tuple(range(x.ndim - 1)))
            if self.track_running_stats:
                self._track(mean, variance * (count / (count - 1)))
        else:
            centered, variance = x - self.running_mean, self.running_var
        out = centered / np.sqrt(variance + self.eps)
        return (out * self.weight + self.bias if self.affine else out).swapaxes(1, -1)

    def _track(self, mean: Value, variance: Value) -> None:
        with no_grad():
            batches = self.num_batches_tracked
            batches += 1
            share = 1 / batches if self.momentum is None else self.momentum
            for running, latest in (self.running_mean, mean), (self.running_var, variance):
                running += (share * (latest.ravel() - running)).astype(running.dtype)


def _moments(x: Value, axes: tuple[int, ...]) -> tuple[Value, Value, Value]:
    """x less its mean, the mean, and the variance."""
    mean = x.mean(axis=axes, keepdims=True)
    centered = x - mean
    return centered, mean, (centered * centered).mean(axis=axes, keepdims=True)


def _cast(x: Any, weight: Parameter | None) -> Value:
    return as_floats(x, "the input") if weight is None else in_dtype(x, weight.dtype, "the input")


def _check_last_axes(layer: Layer, x: Value, shape: tuple[int, ...]) -> None:
    if x.shape[-len(shape) :] != shape:
        raise ValueError(f"{type(layer).__name__} takes examples of shape {shape}, not {x.shape}")
