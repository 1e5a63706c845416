"""Operations that read or write chosen entries. An entry that is read twice gets both gradients."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from autograd.graph import Array, Handle, Value
from autograd.ops.declare import implements, operation
from autograd.ops.selection import keep
from autograd.ops.shape import along
from autograd.support.assignment import assigned, may_repeat, set_item, write_into
from autograd.support.operands import holds_tensor, with_shape
from autograd.support.partial import Partial
from autograd.support.views import in_c_order, unshared
from autograd.tensor import Tensor


@operation(
    lambda g, out, x, *key: Pieces(x.shape, g, key), kind="routing", drops=True, looks_up=True
)
def index(x: Array, *key: Any) -> Any:
    return x[key]


def groups(parts: Sequence[Any], lengths: Sequence[int]) -> list[Sequence[Any]]:
    """The inputs of `scatter_add` as groups, each of which is a piece and then its key."""
    return [parts[a:b] for a, b in itertools.pairwise(itertools.accumulate(lengths, initial=0))]


def _scatter_rule(wanted: Any, g: Value, out: Value, *parts: Any, shape: Any, lengths: Any) -> Any:
    found: list[Value] = []
    for _, *key in groups(parts, lengths):
        found += [index(g, *key) if wanted[len(found)] else None, *[None] * len(key)]
    return found


@operation(_scatter_rule, kind="routing", joint=True)
def scatter_add(*parts: Any, shape: tuple[int, ...], lengths: tuple[int, ...]) -> Array:
    """Zeros, with each piece added at its place. `lengths` says how `parts` divides into groups."""
    return add_pieces(np.zeros(shape, parts[0].dtype), *parts, lengths=lengths)


def add_pieces(array: Array, *parts: Any, lengths: Sequence[int]) -> Array:
    """Add each piece at its place in this very array."""
    for piece, *key in groups(parts, lengths):
        if may_repeat(key):
            np.add.at(array, tuple(key), piece)
        else:
            array[tuple(key)] += piece
    return array


class Pieces(Partial):
    """A gradient that is a sum of pieces, each with its key, and perhaps of a whole array."""

    def __init__(self, shape: tuple[int, ...], g: Value, key: tuple[Any, ...] | None) -> None:
        self.shape = shape
        self.whole: Value = g if key is None else None
        self.pieces = [] if key is None else [(g, *key)]
        self.entries = 0 if key is None else g.size
        self.is_own = False  # whether `whole` is an array that nothing else has seen

    def __add__(self, other: Value) -> Self:
        if isinstance(other, Pieces):
            if other.is_own and self.whole is None:
                return other + self
            self.pieces += other.pieces
            self.entries += other.entries
            other = other.whole
        if other is not None:
            self.whole, self.is_own = other if self.whole is None else self.whole + other, False
        if self.entries > 2 * math.prod(self.shape):  # pieces that overlap must not pile up
            self.total()
        return self

    def total(self) -> Value:
        if not self.pieces:
            return self.whole
        parts = [part for piece in self.pieces for part in piece]
        lengths = tuple(map(len, self.pieces))
        if self.is_own and isinstance(self.whole, Handle):
            for piece, *key in self.pieces:
                new = _entries(self.whole, key) + _with_repeats_summed(piece, key, self.shape)
                self.whole = assigned(self.whole, key, new, is_unshared=True)
        elif self.is_own and not holds_tensor(parts):
            add_pieces(self.whole, *parts, lengths=lengths)
        else:
            added = scatter_add(*parts, shape=self.shape, lengths=lengths)
            self.whole = added if self.whole is None else self.whole + added
            self.is_own = type(self.whole) is np.ndarray
        self.pieces, self.entries = [], 0
        return self.whole


def _entries(x: Value, key: Sequence[Any]) -> Value:
    """A copy of x[key], which a later write to x cannot change."""
    return index.apply((x, *key), {}).copy()


def _with_repeats_summed(piece: Value, key: Sequence[Any], shape: tuple[int, ...]) -> Value:
    """Where the key names one place several times, each of those entries gets their sum."""
    if not may_repeat(key):
        return piece
    last = last_write(*key, shape=shape)
    return index(scatter_add(piece, last, shape=(piece.size,), lengths=(2,)), last)


def _assign_rule(wanted: Any, g: Value, out: Value, x: Value, value: Value, *key: Any) -> Any:
    """The written places send their gradient to the value, and all other places to the old x."""
    rest = g if isinstance(g, Pieces) else Pieces(x.shape, g, None)
    g, for_value = rest.total(), None
    if wanted[1]:
        for_value = _entries(g, key) if rest.is_own else index(g, *key)
        if may_repeat(key):
            order = np.arange(for_value.size).reshape(for_value.shape)
            for_value = keep(for_value, last_write(*key, shape=x.shape) == order)
        if (extra := value.ndim - for_value.ndim) > 0:
            for_value = for_value.reshape((1,) * extra + for_value.shape)
    if wanted[0] and rest.is_own and not holds_tensor((g, *key)):
        g[key] = 0  # with no copy, filling a table takes linear time in the backward pass too
    elif wanted[0]:
        rest.whole = assigned(g, key, 0, rest.is_own)
        rest.is_own = type(rest.whole) is np.ndarray or unshared() is not None
    return rest, for_value, *[None] * len(key)


_assign_rule.takes_partial = True  # type: ignore[attr-defined]


@operation(_assign_rule, kind="routing", joint=True, drops=True)
def assign(x: Array, value: Any, *key: Any) -> Any:
    """A copy of x in which x[key] is the value."""
    return write_into(np.array(x), value, *key)


@operation(None)
def last_write(*key: Any, shape: tuple[int, ...]) -> Any:
    """For each entry that the key names, the number of the last one that has the same place."""
    written = np.empty(shape, np.intp)
    selected = written[key].shape
    written[key] = np.arange(math.prod(selected)).reshape(selected)
    return written[key]


def _as_index(part: Any) -> Any:
    if isinstance(part, Handle) or not hasattr(part, "__len__"):
        return part
    return np.asarray(part, None if np.size(part) or hasattr(part, "dtype") else np.intp)


def _as_key(key: Any) -> tuple[Any, ...]:
    return tuple(map(_as_index, key)) if isinstance(key, tuple) else (_as_index(key),)


@implements(np.ndarray.__getitem__)
def _getitem(x: Value, key: Any) -> Value:
    return index(x, *_as_key(key))


@implements(np.ndarray.__setitem__)
def _setitem(x: Value, key: Any, value: Value) -> None:
    key, value = _as_key(key), with_shape(value) if holds_tensor(value) else value
    mask = key[0] if len(key) == 1 and isinstance(key[0], Tensor) else None
    is_mask = mask is not None and mask.dtype == bool and mask.shape == x.shape[: mask.ndim]
    if is_mask and not np.ndim(value):  # with `where` no shape depends on the mask, so it compiles
        lined_up = key[0].reshape(key[0].shape + (1,) * (x.ndim - key[0].ndim))
        key, value = (...,), np.where(lined_up, value, x)
    set_item(x, key, value)


@implements(np.take)
def _take(a: Value, indices: Value, axis: int | None = None, *, mode: str = "raise") -> Value:
    a, axis = (np.ravel(a), 0) if axis is None else (with_shape(a), axis)
    indices = with_shape(_as_index(indices))
    if mode != "raise":
        indices = np.take(np.arange(a.shape[axis]), np.asarray(indices), mode=mode)  # type: ignore[call-overload]
    indices = indices * 1 if indices.dtype == bool else indices
    return in_c_order(index(a, *along(axis, a.ndim, indices)))


@implements(np.take_along_axis)
def _take_along_axis(arr: Value, indices: Value, axis: int | None = -1) -> Value:
    arr, axis = (np.ravel(arr), 0) if axis is None else (arr, axis)
    if np.ndim(indices) != arr.ndim or indices.dtype.kind not in "iu":
        raise ValueError(f"take_along_axis needs whole-number indices with {arr.ndim} axes")
    key = list(np.indices(arr.shape, sparse=True))
    key[axis] = indices
    return index(arr, *key)
