"""The public Tensor: the engine's Tensor, plus what NumPy users expect of an array."""

from __future__ import annotations

import operator
import sys
import warnings
import weakref
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from autograd import backprop, engine
from autograd.graph import REGISTRY, Array, Handle, Value, known, leaf, mode, no_grad
from autograd.support import assignment, errors, labels, pickling, refusals, writes
from autograd.support.arrays import real_array
from autograd.support.dispatch import call_function, on_plain_arrays
from autograd.support.filling import Flat
from autograd.support.hooks import is_ours
from autograd.support.labels import LABELS
from autograd.support.operands import is_tracked
from autograd.support.protocols import Protocols, operate
from autograd.support.trees import map_leaves
from autograd.support.views import in_memory

Operator: TypeAlias = Callable[[Any, Value], "Tensor"]


def _left(ufunc: np.ufunc) -> Operator:
    """The method behind `t ** x`."""
    return lambda self, other: operate(ufunc, (self, other))


def _right(ufunc: np.ufunc) -> Operator:
    """The method behind `x ** t`."""
    return lambda self, other: operate(ufunc, (other, self))


def _in_place(function: Callable[[Any, Any], Any]) -> Callable[[Any, Value], Value]:
    """The method behind `t **= x`."""
    return lambda self, other: assignment.update(self, function, other)


def _comparison(ufunc: np.ufunc) -> Callable[[Any, Value], Value]:
    """The method behind `t < x`. Its result is a plain array."""

    def compare(self: Tensor, other: Value) -> Value:
        if getattr(other, "__array_ufunc__", True) is None and ufunc in (np.equal, np.not_equal):
            numbers = self._numbers()[()]  # for pytest.approx; a comparison has no gradient
            return numbers == other if ufunc is np.equal else numbers != other
        return operate(ufunc, (self, other))

    return compare


def _plain_method(function: Any) -> Callable[..., Value]:
    """`t.argmax(...)` is `np.argmax(t, ...)`."""
    call = labels.reducing_method(function) if function in labels.REDUCTIONS else function

    def method(*args: Any, **kwargs: Any) -> Value:
        if kwargs:
            refusals.refuse_keywords(function.__name__, refusals.TORCH_KEYWORDS.keys() & kwargs)
        return call(*args, **kwargs)

    method.__doc__ = f"The same as `np.{function.__name__}(t, ...)`."
    return method


def _method(function: Any) -> Callable[..., Tensor]:
    """`_plain_method`, for a function that returns a Tensor."""
    return _plain_method(function)


def _without_gradient(name: str) -> Callable[..., Value]:
    """A method of ndarray that has no rule. It still works where no gradient is lost."""
    cure = "Call it on t.detach() if it needs no gradient."

    def method(*args: Any, **kwargs: Any) -> Value:
        refusal = refusals.unsupported(f"the method {name}", cure)
        return on_plain_arrays(getattr(np.ndarray, name), args, kwargs, refusal)

    method.__doc__ = f"The same as `ndarray.{name}`, for a Tensor that needs no gradient."
    return method


def _about_memory(name: str) -> property:
    return property(lambda t: getattr(in_memory(t), name), doc=f"The same as `ndarray.{name}`.")


class Tensor(Protocols):
    """An n-dimensional array that records the operations applied to it.

    Operators, indexing and NumPy's own functions work on it. `a * b` and its derivative are in
    `autograd/engine/`.

    Args:
        data: a number, a list or an array. It is copied.
        requires_grad: whether `backward` should find the gradient of this Tensor. If so, whole
            numbers become float64.
        dtype: the type of the numbers, such as np.float32.
        name: a name for errors, pictures and derivations.

    >>> w = Tensor([1.0, 2.0], requires_grad=True)
    >>> loss = np.sum(w * w)
    >>> loss.backward()
    >>> w.grad
    array([2., 4.])
    """

    def __init__(
        self,
        data: Any,
        requires_grad: bool = False,
        dtype: DTypeLike | None = None,
        name: str | None = None,
    ) -> None:
        from_tensor = isinstance(data, Tensor) and not is_tracked(data)
        array = real_array(data.node.value if from_tensor else data, "a Tensor's data")
        if dtype is not None:
            array = real_array(array.astype(dtype), "a Tensor's data")
        elif requires_grad and array.dtype.kind != "f":
            array = array.astype(np.float64)
        self._node, self._is_variable = leaf(array, name), True
        self._node.handle = weakref.ref(self)
        if from_tensor:  # copy it with an operation, so that a tracer can follow the value
            assignment.move(self, data.astype(array.dtype))
        self.requires_grad = requires_grad

    def _apply(self, op: engine.graph.Operation, *inputs: Value, **options: Any) -> Tensor:
        """The engine's operators call this. It uses the full version of the same operation."""
        if op is engine.rules.relu:  # NumPy has the others
            return self.relu()
        return operate(getattr(np, op.name), inputs)  # type: ignore[no-any-return]

    # The numbers and the gradient

    shape = property(attrgetter("_node.value.shape"), doc="The length of each axis.")
    ndim = property(attrgetter("_node.value.ndim"), doc="The number of axes.")
    size = property(attrgetter("_node.value.size"), doc="The number of entries.")
    dtype = property(attrgetter("_node.value.dtype"), doc="The type of the numbers.")

    @property
    def data(self) -> Array:
        """The numbers, as an array with no graph. You can write to it, or assign another."""
        self._numbers()
        writes.show(self._node)
        return self._node.value  # type: ignore[no-any-return]

    @data.setter
    def data(self, value: Value) -> None:
        if mode.nesting and (self._is_weight or self._node.tracked) and is_tracked(value):
            raise RuntimeError(errors.WEIGHT_FROM_ARGUMENT)
        if mode.hook is None or not mode.hook.write(self, value):
            assignment.set_data(self, value)

    @property
    def grad(self) -> Any:
        """The gradient, an array like .data, or None before `backward`. Calls of that add up."""
        if mode.hook is not None:
            mode.hook.read(self)
        node = self._node
        if node.grad is None and node.op is not None and not node.retains_grad:
            warnings.warn(errors.NO_GRAD_ON_COMPUTED.format(node.op.name), stacklevel=2)
        return node.grad

    @grad.setter
    def grad(self, value: Value) -> None:
        if value is not None:
            value = real_array(value, "a gradient", copy=None)
            value = np.require(value, self.dtype, "W")
            if value.shape != self.shape:
                raise ValueError(f".grad must have shape {self.shape}, not {value.shape}")
        self._node.grad, self._node.used_grad = value, None

    def item(self, *position: Any) -> Any:
        """One entry, as a Python number. Inside `grad`, that number keeps its gradient."""
        number = self._numbers().item(*position)
        if mode.as_number is None or not is_tracked(self):
            return number
        key = position[0] if len(position) == 1 else position or 0
        return mode.as_number(self[key] if isinstance(key, tuple) else self.flat[key])

    def tolist(self) -> Any:
        """The entries, as nested lists of Python numbers like those of `item`."""
        if mode.as_number is None or not is_tracked(self):
            return self._numbers().tolist()
        return [row.tolist() for row in self] if self.ndim else self.item()

    # The graph

    op = property(attrgetter("node.op"), doc="The Operation that made it, or None for a leaf.")
    options = property(attrgetter("node.options"), doc="The operation's settings, such as axis.")
    inputs = property(assignment.inputs_of)

    @property
    def requires_grad(self) -> bool:
        """Whether a gradient flows to this Tensor."""
        return self.node.tracked

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if wanted and self.dtype.kind != "f":
            raise TypeError(f"a Tensor of {self.dtype} cannot have a gradient: use a float dtype")
        if self.op is not None and not wanted:
            raise RuntimeError("only a leaf can stop requiring a gradient: use .detach()")
        self.node.tracked = bool(wanted)

    @property
    def name(self) -> str | None:
        """Its name in errors, pictures and derivations."""
        return self._node.name

    @name.setter
    def name(self, name: str | None) -> None:
        self.node.name = name

    def named(self, name: str | None) -> Self:
        """Set the name, and return this Tensor."""
        self.name = name
        return self

    def backward(self, grad: Value = None, retain_graph: bool = False) -> None:
        """Add the gradient of this result to the .grad of each leaf that it depends on.

        Args:
            grad: the gradient of this Tensor itself. It is needed if there are several entries.
            retain_graph: keep the graph for another call. By default it is freed.
        """
        backprop.backward(self.node, grad, retain_graph)

    def retain_grad(self) -> Self:
        """Make `backward` fill in .grad on this computed Tensor too."""
        if not self.requires_grad:
            raise RuntimeError("this Tensor gets no gradient: give an input requires_grad=True")
        self.node.retains_grad = True
        return self

    def detach(self) -> Tensor:
        """A copy of the numbers, cut from the graph."""
        with no_grad():
            detached = self.copy()
        detached._is_variable = True
        return detached

    # Operators. The engine has + - * / @ and the minus sign.

    if TYPE_CHECKING:  # here their results are this class

        def __neg__(self) -> Tensor: ...

        __add__ = __sub__ = __mul__ = __truediv__ = __matmul__ = _left(np.add)

    # Python asks a subclass first if it has its own, so `operate` can refuse an engine's Tensor.
    __radd__, __rsub__, __rmul__ = map(_right, (np.add, np.subtract, np.multiply))
    __rtruediv__, __rmatmul__ = map(_right, (np.divide, np.matmul))
    __iadd__, __isub__, __imul__ = map(_in_place, (operator.add, operator.sub, operator.mul))
    __itruediv__, __imatmul__ = map(_in_place, (operator.truediv, operator.matmul))
    __ipow__, __ifloordiv__ = map(_in_place, (operator.pow, operator.floordiv))
    __imod__ = _in_place(operator.mod)
    __iand__, __ior__, __ixor__ = map(_in_place, (operator.and_, operator.or_, operator.xor))
    __ilshift__, __irshift__ = _in_place(operator.lshift), _in_place(operator.rshift)
    __pow__, __rpow__ = _left(np.power), _right(np.power)
    __floordiv__, __rfloordiv__ = _left(np.floor_divide), _right(np.floor_divide)
    __mod__, __rmod__ = _left(np.remainder), _right(np.remainder)
    __and__, __rand__ = _left(np.bitwise_and), _right(np.bitwise_and)
    __or__, __ror__ = _left(np.bitwise_or), _right(np.bitwise_or)
    __xor__, __rxor__ = _left(np.bitwise_xor), _right(np.bitwise_xor)
    __lshift__, __rlshift__ = _left(np.left_shift), _right(np.left_shift)
    __rshift__, __rrshift__ = _left(np.right_shift), _right(np.right_shift)
    __pos__, __abs__, __invert__ = map(_method, (np.positive, np.abs, np.invert))
    __divmod__ = _plain_method(np.divmod)
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = map(
        _comparison, (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)
    )

    def __hash__(self) -> int:
        """== is elementwise, but each Tensor is its own dictionary key."""
        is_users_call = mode.nesting and not is_ours(sys._getframe(1))
        if is_users_call and not self._is_variable and not self.ndim:  # it stands for a number
            raise TypeError(errors.NUMBER_AS_KEY)
        return object.__hash__(self)

    def __rdivmod__(self, other: Value) -> Value:
        return np.divmod(other, self)

    def __getitem__(self, key: Any) -> Tensor:
        if LABELS and labels.labels_of(self):
            return labels.call_labelled(operator.getitem, (self, key), {})  # type: ignore[no-any-return]
        return REGISTRY[np.ndarray.__getitem__](self, key)  # type: ignore[no-any-return]

    def __setitem__(self, key: Any, value: Value) -> None:
        if LABELS and labels.is_pandas(key) and np.asarray(key).dtype == bool:
            labels.check_same(labels.labels_of(self), labels.labels_of(key))
        REGISTRY[np.ndarray.__setitem__](self, key, value)

    def __iter__(self) -> Iterator[Tensor]:
        return (REGISTRY[np.ndarray.__getitem__](self, i) for i in range(len(self)))

    # The methods of an array

    sum, mean, prod, max, min, var, std = map(_method, labels.REDUCTIONS)
    cumsum, cumprod, clip, trace = map(_method, (np.cumsum, np.cumprod, np.clip, np.trace))
    ravel, squeeze, swapaxes = map(_method, (np.ravel, np.squeeze, np.swapaxes))
    repeat, take, diagonal = map(_method, (np.repeat, np.take, np.diagonal))
    exp, log, tanh = map(_method, (np.exp, np.log, np.tanh))
    conj = conjugate = _method(np.real)  # a real array is its own conjugate
    argmax, argmin, argsort = map(_plain_method, (np.argmax, np.argmin, np.argsort))
    any, all, round, nonzero = map(_plain_method, (np.any, np.all, np.round, np.nonzero))
    argpartition, searchsorted = map(_plain_method, (np.argpartition, np.searchsorted))
    choose, put = map(_plain_method, (np.choose, np.put))
    mT, real, imag = (property(_method(f)) for f in (np.matrix_transpose, np.real, np.imag))
    itemsize, nbytes, strides, flags = map(
        _about_memory, ("itemsize", "nbytes", "strides", "flags")
    )
    tobytes, tofile, dump, dumps, byteswap = map(
        _without_gradient, ("tobytes", "tofile", "dump", "dumps", "byteswap")
    )
    flat = property(Flat, lambda self, value: Flat(self).__setitem__(slice(None), value))

    @property
    def T(self) -> Tensor:
        """The transpose."""
        return self.transpose()

    def relu(self) -> Tensor:
        """The same as `autograd.relu(t)`."""
        return known.relu(self)  # type: ignore[no-any-return]

    def sigmoid(self) -> Tensor:
        """The same as `autograd.sigmoid(t)`."""
        return known.sigmoid(self)  # type: ignore[no-any-return]

    def fill(self, value: Value) -> None:
        """Set every entry to the value."""
        self[...] = value

    def sort(self, *args: Any, **kwargs: Any) -> None:
        """Sort in place. The arguments are those of `np.sort`."""
        self[...] = np.sort(self, *args, **kwargs)

    def partition(self, *args: Any, **kwargs: Any) -> None:
        """Partition in place. The arguments are those of `np.partition`."""
        self[...] = np.partition(self, *args, **kwargs)

    def view(self, *args: Any, **kwargs: Any) -> Value:
        """The same as `ndarray.view`, for a Tensor that needs no gradient."""
        if args and isinstance(args[0], int | tuple):
            raise TypeError("view takes a dtype, as in NumPy: to change the shape, use t.reshape")
        return _without_gradient("view")(self, *args, **kwargs)

    def copy(self, order: str = "C") -> Tensor:
        """A copy, through which the gradient flows."""
        return labels.remember(REGISTRY[np.copy](self, order), LABELS.get(id(self), []))  # type: ignore[no-any-return]

    def dot(self, b: Value, out: Value = None) -> Tensor:
        """The same as `np.dot(t, b)`."""
        return np.matmul(self, b, out) if labels.labels_of(self) else np.dot(self, b, out)  # type: ignore[no-any-return]

    def astype(
        self,
        dtype: DTypeLike,
        order: str = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> Tensor:
        """The numbers in another dtype. The gradient flows if that is a float dtype."""
        if casting != "unsafe" and not np.can_cast(self.dtype, dtype, casting):
            raise TypeError(f"cannot cast {self.dtype} to {dtype} with {casting=}")
        result = call_function(np.astype, (self, dtype), {"copy": copy})
        result = result if order == "K" else result.copy(order)
        return labels.remember(result, LABELS.get(id(self), []))  # type: ignore[no-any-return]

    def flatten(self, order: str = "C") -> Tensor:
        """A copy with all entries in one axis."""
        return self.ravel(order).copy()

    def reshape(self, *shape: Any, **options: Any) -> Tensor:
        """The same entries in another shape, as in `t.reshape(2, -1)`."""
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **options)  # type: ignore[return-value]

    def transpose(self, *axes: Any) -> Tensor:
        """The axes in the given order, or reversed."""
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)  # type: ignore[return-value]

    def compress(self, condition: Value, *args: Any, **kwargs: Any) -> Value:
        """The same as `np.compress(condition, t, ...)`."""
        return np.compress(condition, self, *args, **kwargs)

    def __repr__(self) -> str:
        parts = [np.array2string(np.asarray(self.node.value), separator=", ", prefix="Tensor(")]
        if self.dtype != np.float64:
            parts.append(f"dtype={self.dtype}")
        if self.name is not None:
            parts.append(f"name={self.name!r}")
        if self.op is not None:
            parts.append(f"op={self.op.name}")
        elif self.requires_grad:
            parts.append("requires_grad=True")
        return f"Tensor({', '.join(parts)})"

    __getstate__, __setstate__ = pickling.state_of, pickling.restore
    __copy__ = __deepcopy__ = pickling.duplicate


Handle.tensor_type = Tensor
for _name in refusals.TORCH_METHODS:
    setattr(Tensor, _name, refusals.TorchMethod(_name))


def stop_gradient(x: Any) -> Any:
    """The same value, through which no gradient flows.

    Args:
        x: a Tensor, an array or a number, or lists, tuples and dicts of them.

    >>> grad(lambda x: x * stop_gradient(x))(3.0)
    np.float64(3.0)
    """
    return map_leaves(lambda part: part.detach() if isinstance(part, Tensor) else part, x)
