"""For each operation, a strategy for (function, arguments). Every form is tested from these."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import autograd as ag
from autograd.graph import known
from autograd.ops import activations, elementwise, indexing, reductions, selection, softmax
from autograd.ops.linalg.solving import cofactors, cofactors_change
from autograd.strategies import arrays, axes, broadcastable, shapes


def written(x, key, value):
    x = x + 0 * np.sum(value)  # a Tensor if either is one
    x[key] = value
    return x


def entrywise(f, count=1, low=-2.0, high=2.0):
    return st.tuples(st.just(f), broadcastable(count, low, high))


@st.composite
def shaped(draw, *choices, low=-2.0, high=2.0):
    """One of several (function, shape, shape, ...)."""
    f, *sizes = draw(st.sampled_from(choices))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    return f, tuple(rng.uniform(low, high, size) for size in sizes)


def each(size, *functions):
    return shaped(*((f, size) for f in functions))


@st.composite
def reducing(draw, f, min_dims=0, keepdims=True):
    x = draw(arrays(shapes(min_dims)))
    options = {"axis": draw(axes(x.ndim))} | ({"keepdims": draw(st.booleans())} if keepdims else {})
    return (lambda x: f(x, **options)), (x,)


@st.composite
def along_one_axis(draw, f):
    x = draw(arrays(shapes(1)))
    axis = draw(st.integers(-x.ndim, x.ndim - 1))
    return (lambda x: f(x, axis)), (x,)


@st.composite
def indexed(draw):
    x = draw(arrays(shapes(1)))
    key = draw(
        hnp.basic_indices(x.shape, allow_newaxis=True)
        | hnp.integer_array_indices(x.shape, result_shape=shapes(1, 2))
        | hnp.arrays(bool, x.shape)
        | st.sampled_from([[0, 0], [], (..., [0, -1, 0]), (None, np.array(0)), True])
    )
    return (lambda x: x[key]), (x,)


@st.composite
def by_signature(draw, f, signature):
    drawn = draw(hnp.mutually_broadcastable_shapes(signature=signature, max_dims=2, max_side=3))
    return draw(shaped((f, *drawn.input_shapes)))


@st.composite
def on_matrices(draw, f):
    n, batch = draw(st.integers(1, 3)), draw(st.sampled_from([(), (2,)]))
    x = draw(arrays((*batch, n, n), -1, 1)) + 4 * np.eye(n)
    return f, (x,)


def solving(*sizes):
    return shaped(
        *((lambda a, b: np.linalg.solve(a + 8 * np.eye(3, dtype=a.dtype), b), *s) for s in sizes)
    )


def einsum(spec, *sizes):
    return (lambda *operands: np.einsum(spec, *operands)), *sizes


ANYWHERE = """negative positive absolute fabs square exp exp2 expm1 sin cos arctan sinh cosh tanh
arcsinh deg2rad rad2deg radians degrees copy ravel atleast_1d atleast_2d squeeze transpose flip"""
POSITIVE = "sqrt cbrt reciprocal log log2 log10 log1p"
BINARY = "add subtract multiply hypot arctan2 logaddexp maximum minimum"
REDUCING = "sum mean prod max min amax amin var std"
MASK = np.array([[True, False, True], [False, False, True]])

CASES = {
    **{name: entrywise(getattr(np, name)) for name in ANYWHERE.split()},
    **{name: entrywise(getattr(np, name), 1, 0.3, 3) for name in POSITIVE.split()},
    **{
        name: entrywise(getattr(np, name), 1, -0.9, 0.9)
        for name in ("tan", "arcsin", "arccos", "arctanh")
    },
    **{name: entrywise(getattr(np, name), 2) for name in BINARY.split()},
    **{name: entrywise(getattr(np, name), 2, 0.3, 3) for name in ("divide", "remainder")},
    **{name: reducing(getattr(np, name)) for name in REDUCING.split()},
    **{op.name: entrywise(op) for op in (ag.relu, ag.sigmoid, ag.softplus)},
    "arccosh": entrywise(np.arccosh, 1, 1.2, 4),
    "power": entrywise(np.power, 2, 0.3, 3)
    | each((3,), lambda x: x**3, lambda x: 2**x, lambda x: x**-2),
    "operators": entrywise(lambda a, b: (1 - a) * (2.5 + b) / (3 + abs(-a)) - 1 / (+b * b + 1), 2),
    "astype": entrywise(lambda x: x.astype(np.float64) * x),
    "where": shaped(
        (lambda a, b: np.where(MASK, a, b), (2, 3), (3,)),
        (lambda a: np.where(a > 0, a * a, 1.0), (4,)),
    ),
    "clip": entrywise(np.clip, 3)
    | each((4,), lambda x: x.clip(-1, 1), lambda x: np.clip(x, None, 0.5)),
    "ddof": each(
        (3, 4), lambda x: x.var(0, ddof=1), lambda x: np.std(x, axis=-1, ddof=2, keepdims=True)
    ),
    "norm": st.sampled_from([None, 1, 2, 3, 0.5, -1, np.inf, -np.inf]).flatmap(
        lambda p: along_one_axis(lambda x, axis: np.linalg.norm(x, p, axis))
    ),
    "matrix norm": st.sampled_from([None, "fro", 1, -1, np.inf, -np.inf]).flatmap(
        lambda p: shaped(
            (lambda x: np.linalg.norm(x, p), (2, 3)),
            (lambda x: np.linalg.norm(x, p, (2, 0), True), (2, 2, 3)),
        )
    ),
    "cumsum": along_one_axis(np.cumsum) | entrywise(np.cumsum),
    "sort": along_one_axis(np.sort) | each((2, 3), lambda x: np.sort(x, None)),
    "diff": along_one_axis(lambda x, axis: np.diff(x, axis=axis))
    | each((5,), lambda x: np.diff(x, 2)),
    "softmax": reducing(ag.softmax, 1, keepdims=False),
    "log_softmax": reducing(ag.log_softmax, 1, keepdims=False),
    "logsumexp": reducing(ag.logsumexp),
    "reshape": each(
        (2, 3),
        lambda x: x.reshape(3, 2),
        lambda x: np.reshape(x, -1),
        lambda x: x.reshape((3, -1), order="F"),
    ),
    "permute": each((2, 3, 4), lambda x: x.transpose(1, -1, 0), lambda x: x.T),
    "matrix_transpose": each((2, 3, 4), lambda x: x.mT),
    "swapaxes": along_one_axis(lambda x, axis: np.swapaxes(x, 0, axis)),
    "moveaxis": along_one_axis(lambda x, axis: np.moveaxis(x, 0, axis)),
    "expand_dims": along_one_axis(np.expand_dims),
    "broadcast_to": each((3, 1), lambda x: np.broadcast_to(x, (2, 3, 4))),
    "full_like": each((2, 3), lambda x: np.full_like(x, x[0, 1]) * np.full_like(x, 2)),
    "flip an axis": along_one_axis(np.flip),
    "roll": along_one_axis(lambda x, axis: np.roll(x, 1, axis))
    | each((2, 3), lambda x: np.roll(x, 2), lambda x: np.roll(x, (1, -1), (0, 1))),
    "tile": entrywise(lambda x: np.tile(x, (2, 1))),
    "repeat": along_one_axis(lambda x, axis: np.repeat(x, 2, axis))
    | each((3,), lambda x: x.repeat([2, 0, 1])),
    "pad": each(
        (2, 3), lambda x: np.pad(x, 1), lambda x: np.pad(x, ((0, 2), (1, 0)), constant_values=3)
    ),
    "pad by copying": st.sampled_from(["edge", "reflect", "symmetric", "wrap"]).flatmap(
        lambda mode: each((2, 3), lambda x: np.pad(x, (1, 2), mode))
    ),
    "diag": shaped(
        (np.diag, (3,)), (lambda v: np.diag(v, -1), (2,)), (lambda m: np.diag(m, 1), (2, 4))
    ),
    "diagonal": each((2, 3, 3), np.diagonal, lambda x: x.diagonal(1, 2, 1)),
    "trace": shaped((np.trace, (3, 3)), (lambda x: np.trace(x, -1, 1, 2), (2, 3, 2))),
    "tril": shaped((np.tril, (3,)), (lambda x: np.tril(x, -1), (2, 3, 2))),
    "triu": shaped((np.triu, (3, 3)), (lambda x: np.triu(x, 1), (2, 2, 3))),
    "concatenate": shaped(
        (lambda a, b: np.concatenate([a, b, a]), (2, 3), (1, 3)),
        (lambda a, b: np.concatenate((a, b), axis=-1), (2, 1), (2, 3)),
        (lambda a, b: np.concatenate([a, b], None), (2, 2), ()),
    ),
    "stack": along_one_axis(lambda x, axis: np.stack([x, x * x, np.ones_like(x)], axis)),
    "hstack": entrywise(lambda x: np.hstack([x, -x])),
    "vstack": entrywise(lambda x: np.vstack([x, -x])),
    "column_stack": shaped((lambda a, b: np.column_stack([a, b]), (3,), (3, 2))),
    "split": each(
        (4, 3), lambda x: np.split(x, 2)[1], lambda x: np.hstack(np.split(x, [1, 1, 5], -1)[::-1])
    ),
    "array_split": each((5,), lambda x: np.array_split(x, 3)[1]),
    "__getitem__": indexed(),
    "__setitem__": shaped(
        (lambda x, v: written(x, np.s_[1:, ::2], v), (3, 3), (2,)),
        (lambda x, v: written(x, [2, 0, 2], v), (3, 2), (3, 2)),
        (lambda x, v: written(x, MASK, v), (2, 3), ()),
    ),
    "mask": each((2, 3), lambda x: x[MASK]),
    "take": along_one_axis(lambda x, axis: np.take(x, [[0, -1], [0, 0]], axis))
    | each((2, 2), lambda x: x.take(3)),
    "take_along_axis": along_one_axis(
        lambda x, axis: np.take_along_axis(x, np.argsort(x, axis) // 2, axis)
    ),
    "pick": shaped(
        (lambda x: ag.pick(x, np.array([2, 0])), (2, 3)), (lambda x: ag.pick(x, 1), (3,))
    ),
    "matmul": by_signature(np.matmul, np.matmul.signature),
    "matmul with a vector": shaped(
        *(
            (np.matmul, *s)
            for s in [
                ((3,), (3,)),
                ((2, 3), (3,)),
                ((3,), (3, 2)),
                ((2, 2, 3), (3,)),
                ((3,), (2, 3, 2)),
            ]
        )
    ),
    "linear": shaped(
        (ag.linear, (3,), (2, 3), (2,)),
        (ag.linear, (4, 3), (2, 3), (2,)),
        (ag.linear, (1, 3), (2, 3)),
        (ag.linear, (2, 2, 3), (1, 3), (1,)),
    ),
    "dot": shaped(
        *(
            (np.dot, *s)
            for s in [((), (2,)), ((3,), (3,)), ((2, 2, 3), (3, 2)), ((2, 3), (2, 3, 2))]
        )
    ),
    "inner": shaped((np.inner, (2, 3), (4, 3)), (np.inner, (), (2,))),
    "outer": shaped((np.outer, (2,), (3,)), (np.outer, (2, 2), ())),
    "tensordot": shaped(
        (np.tensordot, (2, 3, 2), (3, 2)),
        (lambda a, b: np.tensordot(a, b, 0), (2,), (3,)),
        (lambda a, b: np.tensordot(a, b, ([-1, 0], [0, 1])), (2, 1, 3), (3, 2, 2)),
    ),
    "einsum": shaped(
        einsum("ij,jk", (2, 3), (3, 2)),
        einsum("i,ij,j->", (2,), (2, 3), (3,)),
        einsum("ij->i", (2, 3)),
        einsum("ij,ij->", (2, 3), (1, 3)),
        (lambda a, b: np.einsum(a, [0, 1], b, [1], [0]), (2, 3), (3,)),
    ),
    "einsum on diagonals": shaped(
        einsum("ii", (3, 3)),
        einsum("iij,j->ij", (2, 2, 3), (3,)),
        einsum("iii->i", (2, 2, 2)),
        einsum("ii,i", (1, 1), (3,)),
    ),
    "einsum with an ellipsis": shaped(
        einsum("...ij,...j", (2, 1, 2, 3), (3, 3)),
        einsum("i...i->...", (2, 3, 2)),
        einsum("...,...", (), (2,)),
    ),
    "solve": solving(((3, 3), (3,)), ((3, 3), (2, 3, 2)), ((2, 3, 3), (3,)), ((2, 3, 3), (3, 1))),
    "inv": on_matrices(np.linalg.inv),
    "det": on_matrices(np.linalg.det),
    "slogdet": on_matrices(lambda a: np.linalg.slogdet(-a).logabsdet),
    "cholesky": on_matrices(np.linalg.cholesky)
    | on_matrices(lambda a: np.linalg.cholesky(a, upper=True)),
    # The small operations that rules are made of
    **{
        op.name: entrywise(op)
        for op in (elementwise.identity, elementwise.sech_squared, activations.one_minus_sigmoid)
    },
    **{
        op.name: entrywise(op, 2, 0.3, 3)
        for op in (
            elementwise.divide_or_zero,
            elementwise.divide_keeping_zero,
            ag.weigh,
            ag.xlogy,
            activations.softmax_of_pair,
        )
    },
    "log_or_zero": entrywise(elementwise.log_or_zero, 1, 0.3, 3),
    "exponent_minus_one": entrywise(lambda p: elementwise.exponent_minus_one(p, 2.0)),
    "keep": each(
        (3,),
        lambda x: selection.keep(x, MASK),
        lambda x: selection.keep(x, MASK.astype(x.dtype) / 2),
    ),
    "scatter_add": each(
        (3,), lambda x: indexing.scatter_add(x, np.array([2, 0, 2]), shape=(4,), lengths=(2,))
    ),
    "centered": reducing(reductions.centered, 1, keepdims=False),
    "unit_vector": reducing(reductions.unit_vector, 1, keepdims=False),
    "product_of_others": along_one_axis(
        lambda x, axis: reductions.product_of_others(x, axis=(axis % x.ndim,))
    ),
    "mean_over_ties": each((3,), lambda x: known.mean_over_ties(x, np.array([1, 1, 2]), axis=0)),
    "softmax_or_zero": reducing(softmax.softmax_or_zero, 1, keepdims=False),
    "cofactors": on_matrices(cofactors),
    "cofactors_change": shaped(
        (cofactors_change, (2, 2), (2, 2)),
        (cofactors_change, (4, 4), (4, 4)),
        (cofactors_change, (2, 3, 3), (3, 3)),
    ),
}


# The operations that have a case here. Those of tests/numpy_calls.py have theirs there.
CASE_NAMES = {
    "index": "__getitem__",
    "cast": "copy",
    "assign": "__setitem__",
    "constant_pad": "pad",
    "output": "slogdet",
}
OPERATIONS = [op for key, op in vars(known).items() if CASE_NAMES.get(key, key) in CASES]


class NumPyWords:
    """What generated programs are written in. A test supplies PyTorch's words too."""

    tanh, sin, abs, maximum, exp = np.tanh, np.sin, np.abs, np.maximum, np.exp
    relu, sigmoid = ag.relu, ag.sigmoid
    softmax, log_softmax = staticmethod(ag.softmax), staticmethod(ag.log_softmax)
    where, broadcast_to, cumsum = map(staticmethod, (np.where, np.broadcast_to, np.cumsum))


STATEMENTS = [
    lambda m, a, b: a + b,
    lambda m, a, b: a - b,
    lambda m, a, b: a * b,
    lambda m, a, b: a / (1 + b**2),
    lambda m, a, b: m.broadcast_to(a, (3, 3)) @ m.broadcast_to(b, (3, 3)).T / 3,
    lambda m, a, b: m.maximum(a, b),
    lambda m, a, b: m.where(a > 0.123, b, -a),
    lambda m, a, b: m.tanh(a),
    lambda m, a, b: 2 * m.sin(a),
    lambda m, a, b: m.exp(-m.abs(a)),
    lambda m, a, b: m.relu(a - 0.123),
    lambda m, a, b: m.sigmoid(a),
    lambda m, a, b: 1 - 0.5 * a,
    lambda m, a, b: -a,
    lambda m, a, b: m.softmax(m.broadcast_to(a, (3, 3)), 0),
    lambda m, a, b: m.log_softmax(m.broadcast_to(a, (3, 3)), -1),
    lambda m, a, b: m.broadcast_to(a, (3, 3))[[2, 0, 2]],
    lambda m, a, b: m.broadcast_to(a, (3, 3)).sum(0),
    lambda m, a, b: m.cumsum(m.broadcast_to(a, (3, 3)), 1),
    lambda m, a, b: a.mean(),
    lambda m, a, b: a.reshape(-1).reshape(a.shape),
]


@st.composite
def programs(draw):
    """A straight-line function of three arrays, in which values are used again and again."""
    length = draw(st.integers(2, 12))
    steps = [
        (
            draw(st.integers(0, len(STATEMENTS) - 1)),
            -draw(st.integers(1, 3)),
            draw(st.integers(0, 2 + i)),
        )
        for i in range(length)
    ]

    def f(a, b, c, words=NumPyWords):
        values = [a, b, c]
        for statement, left, right in steps:
            values.append(STATEMENTS[statement](words, values[left], values[right]))
        return (values[-1] * values[-2]).sum() + values[-3].mean()

    sizes = draw(st.sampled_from([((3, 3), (3,), ()), ((3, 3), (3, 3), (3, 1))]))
    return draw(shaped((f, *sizes)))


def scalar(f):
    """The function, weighted unevenly and summed."""

    def total(*args):
        out = f(*args)
        return np.sum(out * np.cos(np.arange(out.size)).reshape(out.shape).astype(out.dtype))

    return total


def backward_gradients(f, args):
    tensors = [ag.Tensor(x, requires_grad=True) for x in args]
    f(*tensors).backward()
    return [np.zeros_like(t.data) if t.grad is None else t.grad for t in tensors]


def assert_all_close(found, expected, tolerance=1e-10):
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance, strict=True)
