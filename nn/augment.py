"""Random changes to a batch of images, for `fit(augment=...)`. What moves in from outside is 0."""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from autograd import Array
from nn.inputs import check_count

Augment: TypeAlias = Callable[[Array, np.random.Generator], Array]

BUMPS = 6  # along each side of an image; fewer make an elastic distortion smoother


def random_shift(x: Array, rng: np.random.Generator, pixels: int = 2) -> Array:
    """Move each image by up to this many pixels along each axis. Small moves are more likely."""
    images, pixels = as_images(x), check_count("pixels", pixels, least=0)
    windows = sliding_window_view(_padded(images, pixels), images.shape[2:], axis=(2, 3))
    top, left = rng.binomial(2 * pixels, 0.5, (2, len(x)))
    return windows[np.arange(len(x)), :, top, left].reshape(x.shape)


def random_distortion(
    x: Array,
    rng: np.random.Generator,
    pixels: float = 1.0,
    degrees: float = 12.0,
    stretch: float = 0.12,
    elastic: float = 1.0,
) -> Array:
    """Move, rotate and stretch each image by up to these amounts, and bend it like rubber.

    elastic: the standard deviation of the bending, in pixels.
    """
    images, count = as_images(x), len(x)
    height, width = images.shape[2:]
    angle = np.radians(rng.uniform(-degrees, degrees, count))
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = rotation.swapaxes(1, 2) * rng.uniform(1 - stretch, 1 + stretch, (2, count, 1))
    centre = np.reshape([height - 1, width - 1], (2, 1, 1)) / 2
    offset = centre + rng.uniform(-pixels, pixels, (2, count, 1))
    bends = rng.normal(0, elastic, (2, count, BUMPS**2))
    amounts = np.concatenate([offset, linear, bends], axis=2, dtype=np.float32)
    rows, columns = amounts @ _patterns(height, width)  # where each new pixel is taken from
    return _interpolated(images, rows, columns).reshape(x.shape)


@functools.lru_cache(maxsize=4)
def _patterns(height: int, width: int) -> Array:
    """Images to mix: a constant, each pixel's row and column from the centre, and smooth bumps."""

    def bumps(length: int) -> Any:
        distance = np.linspace(0, BUMPS - 1, length) - np.arange(BUMPS)[:, None]
        curves = np.exp(-(distance**2) / 2)
        return curves / np.linalg.norm(curves, axis=0)

    rows, columns = np.indices((height, width)).reshape(2, -1)
    straight = [np.ones(height * width), rows - rows.mean(), columns - columns.mean()]
    return np.vstack([*straight, np.kron(bumps(height), bumps(width))], dtype=np.float32)


def _interpolated(images: Array, rows: Array, columns: Array) -> Array:
    """The images at places between pixels: a weighted mean of the four nearest pixels."""
    count, channels, height, width = images.shape
    padded = _padded(images, 2).ravel()
    rows, columns = rows.clip(-1, height)[:, None] + 2, columns.clip(-1, width)[:, None] + 2
    top, left, line = np.floor(rows), np.floor(columns), width + 4
    starts = np.arange(count * channels).reshape(count, channels, 1) * (height + 4) * line
    corner = (top * line + left).astype(np.intp) + starts
    a, b, c, d = (padded[offset:].take(corner) for offset in (0, 1, line, line + 1))
    right, down = columns - left, rows - top
    upper, lower = a + right * (b - a), c + right * (d - c)
    between: Array = upper + down * (lower - upper)
    return between


def _padded(images: Array, border: int) -> Array:
    count, channels, height, width = images.shape
    padded = np.zeros((count, channels, height + 2 * border, width + 2 * border), images.dtype)
    padded[..., border : border + height, border : border + width] = images
    return padded


def as_images(x: Array) -> Array:
    """The batch as (examples, channels, height, width). A flat row is a square image."""
    if x.ndim in (3, 4):
        return x.reshape(len(x), -1, *x.shape[-2:])
    if x.ndim != 2 or (side := math.isqrt(x.shape[1])) ** 2 != x.shape[1]:
        raise ValueError(
            f"an array of shape {x.shape} does not hold square images: give it the shape "
            "(examples, height, width)"
        )
    return x.reshape(len(x), 1, side, side)
