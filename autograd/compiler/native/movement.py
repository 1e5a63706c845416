"""C forms of the operations that move entries: views, indexing, joining, and the loop of scan."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from autograd.graph import known
from autograd.ops.indexing import groups
from autograd.ops.shape import along
from autograd.program.overwriting import add_op, write_op
from autograd.program.program import Program, Step
from autograd.transforms.loops import Scan
from autograd.transforms.scan import scan

from .lowering import Lowering, NoForm, array_for, as_view, form, written_as
from .statements import Repeat, View, memory_order, new_array

LARGEST_CUMSUM = 2048  # entries; for more, NumPy is as fast


@form(known.transpose, known.broadcast_to, known.flip, known.diagonal, known.windows)
def _view(code: Lowering, step: Step, x: Any, **options: Any) -> View:
    """NumPy itself works out the strides. (With no axes, it would return a number.)"""
    view, op = as_view(x), step.op
    return view.moved(lambda array: op.forward(array, **options)) if op and step.shape else view


@form(known.reshape, known.reordered_copy, known.stop_gradient)
def _reshape(code: Lowering, step: Step, x: Any, **options: Any) -> View:
    """A copy needs no memory of its own, because no step changes its arguments."""
    return code.reshaped(as_view(x), step.shape)


@form(known.tile, known.repeat, known.pad, known.diag)
def _copies(code: Lowering, step: Any, x: Any, **options: Any) -> View:
    """Applied to the numbers 1, 2, 3, ..., the operation says where each entry comes from."""
    x = as_view(x)
    numbers = step.op.forward(np.arange(1, x.size + 1).reshape(x.shape), **options)
    flat, shift = code.reshaped(x, [x.size]), np.maximum(numbers - 1, 0)
    first = flat.part([0]).broadcast(step.shape)
    source = replace(first, shift=as_view(shift * flat.strides[0]))
    return code.map("{1} ? {0} : 0", [source, numbers > 0], [x.dtype, bool], x.dtype)


@form(known.tril, known.triu)
def _triangle(code: Lowering, step: Any, x: Any, **options: Any) -> View:
    kept = step.op.forward(np.ones(step.shape[-2:], bool), **options)
    return code.map("{1} ? {0} : 0", [x, kept], [step.dtype, bool], step.dtype)


@written_as(known.roll)
def _roll(x: Any, shift: Any, axis: Any) -> Any:
    y = x.ravel() if axis is None else x
    for places, each in np.broadcast(shift, 0 if axis is None else axis):
        start, end = np.split(y, [-int(places) % y.shape[each]], each)
        y = np.concatenate([end, start], each) if start.size else y
    return y.reshape(x.shape)


@form(known.constant_pad)
def _pad(code: Lowering, step: Step, x: View, pad_width: Any, constant_values: Any) -> View:
    if np.ndim(constant_values):
        raise NoForm
    result = code.copy(new_array(step.shape, step.dtype, order=memory_order([x])), constant_values)
    middle = [slice(before, before + n) for (before, _), n in zip(pad_width, x.shape)]
    code.copy(result.part(middle), x)
    return result


@form(known.concatenate)
def _concatenate(code: Lowering, step: Step, *parts: View, axis: int, edges: Sequence[int]) -> View:
    result = new_array(step.shape, step.dtype)
    for part, start, stop in zip(parts, edges, edges[1:]):
        code.copy(result.part(along(axis, len(step.shape), slice(start, stop))), part)
    return result


@form(known.overlap_add)
def _overlap_add(code: Lowering, step: Step, x: View, axis: int) -> View:
    result = code.copy(new_array(step.shape, step.dtype, order=memory_order([x.part([..., 0])])), 0)
    windows = result.moved(lambda array: known.windows.forward(array, x.shape[-1], axis))
    code.copy(windows, x, known.sum)
    return result


def _select(code: Lowering, x: View, key: Sequence[Any], step: Step, args: Sequence[Any]) -> View:
    """The View of `x[key]`. If an index is out of range, NumPy runs the step and so raises."""
    if any(isinstance(part, bool) or getattr(part, "dtype", None) == np.bool_ for part in key):
        raise NoForm  # a mask
    if not any(isinstance(part, View) for part in key):
        return x.part(key)
    # Beside an array, a whole number counts as an array too. First take all the other parts.
    is_array = [not (part is None or part is ... or isinstance(part, slice)) for part in key]
    rest = x.part([slice(None) if chosen else part for part, chosen in zip(key, is_array)])
    skipped = len(rest.shape) - len(key)  # the further axes that a `...` stands for
    places = [i for i, chosen in enumerate(is_array) if chosen]
    axes = [i + skipped * any(part is ... for part in key[:i]) for i in places]

    shift = as_view(0)
    for place, axis in zip(places, axes):
        index, n = as_view(key[place]), rest.shape[axis]
        _check_range(code, index, n, step, args)
        formula = f"{{0}} + position({{1}}, {n}) * {rest.strides[axis]}"
        shift = code.map(formula, [shift, index], [np.int64] * 2, np.int64)

    # The arrays' axes take the place of the first array, or come first if the arrays are apart.
    start = axes[0] if places[-1] - places[0] == len(places) - 1 else 0
    others = [(n, rest.strides[i]) for i, n in enumerate(rest.shape) if i not in axes]
    shape, strides = zip(*others[:start], *((n, 0) for n in shift.shape), *others[start:], (1, 0))
    shift = shift.along(shape[:-1], range(start, start + len(shift.shape)))
    return replace(rest, shape=shape[:-1], strides=strides[:-1], shift=shift)


def _check_range(code: Lowering, index: View, n: int, step: Step, args: Sequence[Any]) -> None:
    if index.dtype == np.uint64:
        raise NoForm  # it may not fit in an int64
    if index.buffer.contents is None:  # a constant was checked when it was recorded
        is_wrong = code.map(f"({{0}} < {-n}) | ({{0}} >= {n})", [index], [np.int64], bool)
        code.in_numpy_if(is_wrong, step, args)


@form(known.index)
def _index(code: Lowering, step: Step, x: View, *key: Any) -> View:
    part = _select(code, x, key, step, [x, *key])
    return code.filled(part.shape, part.dtype, part) if part.shift else part


@form(known.scatter_add)
def _scatter_add(code: Lowering, step: Step, *parts: Any, shape: Any, lengths: Any) -> Any:
    return _add_pieces(code, step, code.filled(step.shape, step.dtype, 0), *parts, lengths=lengths)


@form(add_op)
def _add_pieces(code: Lowering, step: Step, x: View, *parts: Any, lengths: Any) -> View:
    args = [x, *parts] if step.op is add_op else parts
    for piece, *key in groups(parts, lengths):
        code.copy(_select(code, x, key, step, args), piece, known.sum)
    return x


@form(write_op)
def _write(code: Lowering, step: Step, x: View, value: Any, *key: Any) -> View:
    target, source = _select(code, x, key, step, [x, value, *key]), as_view(value, step.dtype)
    extra_axes = max(len(source.shape) - len(target.shape), 0)
    code.copy(target, source.reshaped(source.shape[extra_axes:]))
    return x


@written_as(known.pick)
def _pick(x: Any, labels: Any) -> Any:
    return x[*np.indices(labels.shape, sparse=True), labels]


@form(known.one_hot)
def _one_hot(code: Lowering, step: Step, labels: View, classes: int, dtype: Any = float) -> View:
    _check_range(code, labels, classes, step, [labels])
    chosen = code.map(f"position({{0}}, {classes})", [labels], [np.int64], np.int32)
    numbers = np.arange(classes)
    return code.map("{0} == {1}", [chosen.part([..., None]), numbers], [np.int32] * 2, step.dtype)


@written_as(known.cumsum)
def _cumsum(x: Any, axis: int) -> Any:
    if x.size > LARGEST_CUMSUM:
        raise NoForm
    rows = np.moveaxis(x, axis, 0)
    _, totals = scan(lambda total, row: (total + row,) * 2, np.zeros_like(rows[0]), rows)
    return np.moveaxis(totals, 0, axis)


@form(Scan)
def _scan(code: Lowering, step: Step, *args: Any, body: Program, **layout: Any) -> tuple[View, ...]:
    length, carries, sliced = layout["length"], layout["carries"], layout["sliced"]
    views = [as_view(x) for x in args]
    state = [code.filled(x.shape, x.dtype, x) for x in views[:carries]]
    stacks = [array_for(example) for example in step.example[carries:]]
    turn, inner = new_array((), np.int64), Lowering()

    def this_turn(x: View) -> View:
        x = x.part([slice(None, None, -1)]) if layout["reverse"] else x
        return replace(x.part([0]), turns=(*x.turns, (turn, x.strides[0])))

    xs = [this_turn(x) for x in views[carries:][:sliced]]
    own = dict(zip(body.inputs, range(carries)))
    results = inner.program(body, [*state, *xs, *views[carries + sliced :]], own)
    for stack, y in zip(stacks, results[carries:]):
        inner.copy(this_turn(stack), y)
    inner.replace(state, results[:carries])
    code.statements.append(Repeat(turn, length, inner.statements))
    return *state, *stacks
