"""Work out the value of a student's formula. Only the forms and functions named here are read."""

import ast
import itertools
from contextlib import suppress
from functools import partial

import numpy as np

from autograd.explain.simplifying.formulas import Shape, squeezed
from autograd.graph import Value, known
from autograd.ops import softmax
from autograd.program.program import Step

LARGEST, WORK_OF_A_NODE, SPARE_WORK = 20_000_000, 5, 1_000_000  # all in entries of arrays


class BadAnswer(Exception):
    """Its message tells the student why the answer has no value."""


def reason_for(error: Exception) -> str:
    """Why an answer has no value, in plain words."""
    if isinstance(error, KeyError):
        return f"{str(error)[:30]} is not a name or a function that is known at this step"
    if isinstance(error, SyntaxError | RecursionError | MemoryError):
        return "it is not a whole formula. Look at its brackets and signs"
    return str(error) if isinstance(error, BadAnswer) else "its shapes or its types do not fit"


def limited(*shape: int, most: int = LARGEST) -> Shape:
    """The shape of an array that is about to be made, unless that is too large."""
    if np.prod(shape, dtype=float) > most:
        raise BadAnswer("it is too large to compute")
    return tuple(map(int, shape))


def _entrywise(name: str, *arrays: Value) -> Value:
    limited(*np.broadcast_shapes(*map(np.shape, arrays)))
    return getattr(np, name)(*arrays) + 0  # a truth value becomes 0 or 1


def _product(a: Value, b: Value, is_beside: bool = False) -> Value:
    """A matrix product. But a number scales, and so does a vector that stands beside another."""
    a, b = np.asarray(a), np.asarray(b)
    a = a[:, None] if a.ndim == 1 and b.shape[:-1] == (1,) else a  # a column times a row
    is_scaling = 1 in (a.size, b.size) and a.shape[-1:] != b.shape[-2:][:1]
    if is_scaling or is_beside and a.ndim + b.ndim <= 2:
        return _entrywise("multiply", a, b)
    limited(*np.broadcast_shapes(a[..., :1].shape, b[..., :1, :].shape if b.ndim > 1 else ()))
    return a @ b


# An operator has the name that `ast` gives it. reading.py says what Mod and Invert stand for.
OPERATORS = {"Add": "add", "Sub": "subtract", "Mult": "multiply", "Div": "divide", "Eq": "equal"}
OPERATORS |= {"Pow": "float_power", "USub": "negative", "UAdd": "positive", "Invert": "sqrt"}
OPERATORS |= {"Gt": "greater", "GtE": "greater_equal", "Lt": "less", "LtE": "less_equal"}
OPERATORS |= {"NotEq": "not_equal", "MatMult": "matmul", "Mod": "beside"}
ENTRYWISE = "exp log square power abs sign sin cos tanh cosh maximum minimum where clip heaviside"
NO_LARGER = "sum mean max min prod var std trace array transpose swapaxes reshape ravel ones_like"
FUNCTIONS = {x: getattr(np, x) for x in f"{NO_LARGER} squeeze expand_dims amax amin".split()}
FUNCTIONS |= {x: partial(_entrywise, x) for x in [*ENTRYWISE.split(), *OPERATORS.values()]}
FUNCTIONS |= {x: getattr(np.linalg, x) for x in ("inv", "det", "norm")}
FUNCTIONS |= {x: getattr(softmax, x) for x in ("softmax", "log_softmax", "logsumexp")}
FUNCTIONS |= {"relu": known.relu, "sigmoid": known.sigmoid, "len": len, "float": float}
FUNCTIONS |= {"dot": _product, "matmul": _product, "beside": partial(_product, is_beside=True)}
FUNCTIONS["t"] = lambda x: np.c_[x].mT  # a vector is a column, so xᵀ is a row
FUNCTIONS["outer"] = lambda a, b: _product(np.reshape(a, (-1, 1)), np.reshape(b, (1, -1)))
FUNCTIONS["diag"] = lambda x: np.diag(x) if x.ndim > 1 else FUNCTIONS["eye"](len(x)) * x
FUNCTIONS["eye"] = FUNCTIONS["identity"] = lambda n: np.eye(limited(n, n)[0])
FUNCTIONS["ones"] = lambda shape: np.ones(limited(*np.ravel(shape)))
FUNCTIONS["arange"] = lambda n: np.arange(*limited(n))
FUNCTIONS["onehot"] = lambda y, n: _entrywise("equal", np.stack([y], -1), np.arange(*limited(n)))
FUNCTIONS["concatenate"] = lambda a, *more, axis=0: np.concatenate([a, *more] if more else a, axis)


class Formula:
    """An answer's tree, and the symbols that its names stand for.

    `letters` are the indices of its left side, as in W[i, j]. All that it computes, at all points,
    counts toward one limit.
    """

    def __init__(self, tree: ast.expr, used: dict[str, Step], letters: str) -> None:
        words = {x.id for x in ast.walk(tree) if isinstance(x, ast.Name)}
        self.tree, self.used, self.letters = tree, used, letters if words & set(letters) else ""
        self.is_open = any(x in ("ones", "I", "onehot") or "_axis" in x for x in words)
        self.work, self.most_work = 0, SPARE_WORK + 300 * sum(x.size for x in used.values())

    def values(self, points: list[dict[Step, Value]], own: Step, steps: list[Step]) -> list[Value]:
        """Its numbers at each point, as the gradient `own`. `steps` are the forward pass."""
        # Printed notation leaves two things to its reader: the shape of `ones`, `I` or `onehot(y)`,
        # and whether `Σ_columns(A)` keeps its axis. Take the reading that comes nearest.
        misses = {(own.shape, True): np.inf}
        shapes = dict.fromkeys(x.shape for x in [own, *points[0], *steps] if self.is_open)
        for self.reading in itertools.product(shapes, (True, False)):
            with suppress(ValueError, IndexError):
                difference = self._at(points[-1], own.shape).reshape(own.shape) - points[-1][own]
                misses[self.reading] = np.abs(difference).max()
        self.reading = min(misses, key=misses.__getitem__)
        return [self._at(point, own.shape) for point in points]

    def _at(self, point: dict[Step, Value], shape: Shape) -> Value:
        names = {name: point[x] + 0 for name, x in self.used.items()}  # exp(a, b) would write to b
        if self.letters:
            places = (dict(zip(self.letters, x), letters=True) for x in np.ndindex(squeezed(shape)))
            return np.reshape([self._value(names | x, self.tree) for x in places], shape) + 0.0
        value = np.array(self._value(names, self.tree), float)
        is_same = value.ndim != len(shape) and squeezed(value.shape) == squeezed(shape)
        with suppress(ValueError):
            return value.reshape(shape) if is_same else np.broadcast_to(value, shape)
        return value

    def _value(self, names: dict[str, Value], node: ast.expr | None) -> Value:
        value = self._compute(names, node) if node else None
        self.work += getattr(value, "size", 0) + WORK_OF_A_NODE
        limited(self.work, most=self.most_work)
        return value

    def _compute(self, names: dict[str, Value], node: ast.expr) -> Value:
        value, (shape, keepdims) = partial(self._value, names), self.reading
        match node:
            case ast.Constant(int() | float() | None as number):
                return float(number) if number and number > 2**53 else number  # no huge integers
            case ast.Name("ones" | "I" as name):
                return np.ones(shape) if name == "ones" else FUNCTIONS["eye"](shape[-1])
            case ast.Name(name):
                return names[name]
            case ast.List(items) | ast.Tuple(items):
                is_test = [type(x) for x in items] == [ast.Compare]  # [z > 0]
                return value(items[0]) if is_test else tuple(map(value, items))
            case ast.Slice(start, stop, step):
                return slice(value(start), value(stop), value(step))
            case ast.BinOp(a, op, b) | ast.Compare(a, [op], [b]):
                return FUNCTIONS[OPERATORS[type(op).__name__]](value(a), value(b))
            case ast.UnaryOp(op, a):
                return FUNCTIONS[OPERATORS[type(op).__name__]](value(a))
            case ast.Attribute(a, "T" | "mT" | "shape" | "size" as name):
                return getattr(np.asarray(value(a)), name)
            case ast.Subscript(a, key):
                return _entry(np.asarray(value(a)), np.index_exp[value(key)], "letters" in names)
            case ast.Call(ast.Name("over"), [ast.Name(i), term]):
                terms: list[Value] = []
                with suppress(IndexError):  # a sum runs until its letter leaves an array
                    while True:
                        terms.append(self._value(names | {i: len(terms), "letters": True}, term))
                return sum(terms[1:], terms[0])
            case ast.Call(ast.Attribute(a, name), args, options):
                args = [ast.Tuple(args)] if name in ("reshape", "transpose") and args[1:] else args
                return value(ast.Call(ast.Name(name), [a, *args], options))
            case ast.Call(ast.Name("max" | "min" as name), [a, b], []):
                return FUNCTIONS[f"{name}imum"](value(a), value(b))
            case ast.Call(ast.Name("onehot"), [y]):
                return FUNCTIONS["onehot"](value(y), shape[-1])
            case ast.Call(ast.Name(name), [a]) if name[:-1].endswith("_axis"):
                return FUNCTIONS[name[:-6]](value(a), axis=int(name[-1]), keepdims=keepdims)
            case ast.Call(ast.Name(name), args, options):
                by_name = {str(x.arg): value(x.value) for x in options}
                return FUNCTIONS[name](*map(value, args), **by_name)
        raise BadAnswer("it has a part that is not a number, a name, a sign or a function")


def _entry(array: Value, key: tuple[Value, ...], has_letters: bool) -> Value:
    """In index notation an axis of length 1 has no index, and x[i − k] is 0 outside x."""
    array = array.squeeze() if has_letters and len(key) <= len(squeezed(array.shape)) else array
    limited(*np.broadcast_shapes(*map(np.shape, key)), array.size // min(array.shape))
    is_outside = (isinstance(i, np.integer) and not 0 <= i < n for i, n in zip(key, array.shape))
    return 0 if has_letters and any(is_outside) else array[key]
