"""Random changes to a batch of images, for `fit(augment=...)`. What moves in from outside is 0."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from autograd import Array
from nn.inputs import check_count

Augment: TypeAlias = Callable[[Array, np.random.Generator], Array]

BUMPS = 6  # along each side of an image; fewer make an elastic distortion smoother


def random_shift(
    x: Array, rng: np.random.Generator, pixels: int = 2, channels_last: bool | None = None
) -> Array:
    """Move each image by up to this many pixels along each axis. Small moves are more likely.

    Args:
        x: a batch of images, or of flat rows that are square images.
        rng: a NumPy Generator.
        pixels: the longest move.
        channels_last: needed if x has four axes and its shape does not show where the channels are.

    >>> random_shift(np.ones((5, 28, 28)), np.random.default_rng(0)).shape
    (5, 28, 28)
    """
    images, pixels = as_images(x, channels_last), check_count("pixels", pixels, least=0)
    windows = sliding_window_view(_padded(images, pixels), images.shape[2:], axis=(2, 3))
    top, left = rng.binomial(2 * pixels, 0.5, (2, len(x)))
    return _laid_out_like(x, channels_last, windows[np.arange(len(x)), :, top, left])


def random_distortion(
    x: Array,
    rng: np.random.Generator,
    pixels: float = 1.0,
    degrees: float = 12.0,
    stretch: float = 0.12,
    elastic: float = 1.0,
    channels_last: bool | None = None,
) -> Array:
    """Move, rotate and stretch each image by up to these amounts, and bend it like rubber.

    `elastic` is the standard deviation of the bending, in pixels. `channels_last` is as for
    `random_shift`.
    """
    images, count = as_images(x, channels_last), len(x)
    height, width = images.shape[2:]
    angle = np.radians(rng.uniform(-degrees, degrees, count))
    down, across = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    scale = rng.uniform(1 - stretch, 1 + stretch, (2, count))
    centre = np.array([[height - 1], [width - 1]]) / 2

    # The row and the column that each new pixel comes from are sums of products of two curves.
    amounts = np.zeros((2, count, 2 + BUMPS, 2 + BUMPS), np.float32)
    amounts[..., 0, 0] = centre + rng.uniform(-pixels, pixels, (2, count))
    amounts[..., 1, 0], amounts[..., 0, 1] = down * scale, across * scale
    amounts[..., 2:, 2:] = rng.normal(0, elastic, (2, count, BUMPS, BUMPS))
    # Many small products: one large one would wake BLAS's threads, which slow a native step.
    rows, columns = (_curves(height).T @ amounts @ _curves(width)).reshape(2, count, -1)
    moved = _interpolated(images, rows, columns).reshape(images.shape)
    return _laid_out_like(x, channels_last, moved)


def _curves(length: int) -> Array:
    """Along one side of an image: a constant, the distance from the centre, and smooth bumps."""
    bumps = np.exp(-((np.linspace(0, BUMPS - 1, length) - np.arange(BUMPS)[:, None]) ** 2) / 2)
    straight = [np.ones(length), np.arange(length) - (length - 1) / 2]
    return np.vstack([*straight, bumps / np.linalg.norm(bumps, axis=0)], dtype=np.float32)


def _interpolated(images: Array, rows: Array, columns: Array) -> Array:
    """The images at places between pixels: a weighted mean of the four nearest pixels."""
    count, channels, height, width = images.shape
    padded = _padded(images.astype(np.result_type(images, np.float32), copy=False), 2).ravel()
    down, right = rows.clip(-1, height)[:, None], columns.clip(-1, width)[:, None]
    top, left, line = np.floor(down), np.floor(right), width + 4
    down -= top
    right -= left
    starts = (np.arange(count * channels).reshape(count, channels, 1) * (height + 4) + 2) * line + 2
    corner = (top * line + left).astype(np.intp) + starts
    a, b, c, d = (padded[offset:].take(corner) for offset in (0, 1, line, line + 1))
    return _between(_between(a, b, right), _between(c, d, right), down)


def _between(start: Array, end: Array, share: Array) -> Array:
    """start + share * (end - start). It overwrites `end`, which is much faster than new arrays."""
    end -= start
    end *= share
    end += start
    return end


def _padded(images: Array, border: int) -> Array:
    return np.pad(images, [(0, 0), (0, 0), (border, border), (border, border)])


def as_images(x: Array, channels_last: bool | None = None) -> Array:
    """The batch as (examples, channels, height, width). A flat row is a square image."""
    if x.ndim == 4 and (_has_channels_last(x.shape) if channels_last is None else channels_last):
        return np.moveaxis(x, 3, 1)
    if x.ndim in (3, 4):
        return x.reshape(len(x), -1, *x.shape[-2:])
    if x.ndim != 2 or (side := math.isqrt(x.shape[1])) ** 2 != x.shape[1]:
        raise ValueError(f"{x.shape} holds no square images: reshape to (examples, height, width)")
    return x.reshape(len(x), 1, side, side)


def _laid_out_like(x: Array, channels_last: bool | None, images: Array) -> Array:
    result = np.empty(x.shape, images.dtype)
    as_images(result, channels_last)[...] = images
    return result


def _has_channels_last(shape: tuple[int, ...]) -> bool:
    """Keras and image files put up to 4 colours last. PyTorch puts any number of channels first."""
    first, middle, last = shape[1:]
    is_last = last <= 4 < min(first, middle)
    is_first = first <= 4 < last or (first != middle and last > 4) or first < middle == last
    if not (is_first or is_last):
        raise ValueError(f"the layout of {shape} is ambiguous: pass channels_last=False or True")
    return is_last
