"""A Tensor acts as an array does, or the call is refused with the cure named."""

import inspect
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.special
import scipy.stats

import autograd as ag
import autograd.numpy as anp
from autograd import Tensor, grad, value_and_grad
from autograd.graph import REGISTRY
from autograd.support.labels import LABELS
from tests.cases.numpy_calls import NUMPY, function_of, lines

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")  # np.matrix
A = np.array([[1.0, 2.0], [3.0, 5.0]])
SPARSE = scipy.sparse.csr_matrix([[0.0, 1.0], [2.0, 0.0]])
MASKED = np.ma.array([3.0, 4.0], mask=[False, True])


def leaf(x=(1.0, 2.0)):
    return Tensor(x, requires_grad=True)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda t: np.nextafter(t, 1), "nextafter.*attach_rule.*primitive"),
        (np.unique, "unique.*attach_rule"),
        (lambda t: np.pad(t, 1, "mean"), "mean.*primitive"),
        (lambda t: np.pad(t, 1, "reflect", reflect_type="odd"), "reflect_type.*primitive"),
        (lambda t: np.exp(t, out=np.zeros(2)), r"out=.*like=t"),
        (lambda t: np.zeros(2).__iadd__(t), r"array = array \+ t"),
        (lambda t: np.add.at(np.zeros(2), [0, 0], t), "like=t"),
        (lambda t: t.tobytes(), "tobytes.*detach"),
        (np.fft.rfft, "no complex numbers and no FFTs.*F.real"),
        (lambda t: anp.fft.fft2(t * A), "no FFTs"),
        (lambda t: np.exp(1j * t), "no complex numbers.*real and imaginary parts"),
        (lambda t: t * np.array([1j, 2]), "real and imaginary parts"),
        (lambda t: np.array([1j, 2]) @ t, "real and imaginary parts"),
        (lambda t: np.outer(t, np.array([1j, 2])), "real and imaginary parts"),
        (lambda t: t.astype(complex), "no complex numbers"),
        (lambda t: np.linalg.eig(t * A), "complex.*eigh"),
        (lambda t: MASKED * t, "np.ma: np.where"),
        (lambda t: t - MASKED, "MaskedArray.*filled"),
        (lambda t: t < MASKED, "MaskedArray"),
        (lambda t: np.concatenate([t, MASKED]), "MaskedArray"),
        (lambda t: np.average(t, weights=MASKED), "MaskedArray"),
        (lambda t: anp.array([t, MASKED]), "MaskedArray"),
        (np.ma.log, "np.ma: np.where"),
        (lambda t: np.dot(t, np.matrix(A)), "matrix.*asarray"),
        (lambda t: np.matrix(A) * t, "matrix.*asarray|cut the graph"),
        (lambda t: t * SPARSE, "t @ sparse"),
        (lambda t: np.dot(t, SPARSE), "t @ sparse"),
        (lambda t: SPARSE @ t, r"t.T @ sparse.T"),
        (lambda t: pd.DataFrame(A) @ t, r"to_numpy\(\) @ t"),
        (scipy.special.logsumexp, "autograd.scipy.special"),
        (scipy.stats.norm.logpdf, "autograd.scipy.stats"),
        (lambda t: np.sum([t, t]), "import autograd.numpy"),
    ],
)
def test_a_refusal_names_the_cure(f, message):
    with pytest.raises(TypeError, match=message):
        f(leaf())


def test_a_write_to_a_plain_array_names_the_cure_in_its_cause():
    with pytest.raises((ValueError, TypeError)) as caught:
        np.zeros(2)[0] = leaf(1.0)
    assert "like=t" in str(caught.value.__cause__ or caught.value)


@pytest.mark.parametrize(
    "f", [np.unique, np.fft.fft, lambda x: np.pad(x, 1, "mean"), lambda x: x * 1j, np.poly]
)
def test_the_unsupported_runs_where_no_gradient_is_lost(f):
    np.testing.assert_array_equal(f(Tensor([1.0, 2.0])), f(np.array([1.0, 2.0])), strict=True)


@pytest.mark.parametrize("call", NUMPY)
def test_no_call_drops_the_mask_of_a_masked_operand(call):
    f, args = function_of(call)
    if len(args) > 1:
        try:
            result = f(leaf(args[0]), *(np.ma.array(x, mask=True) for x in args[1:]))
        except (TypeError, ValueError, np.ma.MaskError):
            return
        assert not isinstance(result, Tensor)


@pytest.mark.parametrize("kind", [scipy.sparse.csr_matrix, scipy.sparse.coo_array])
@pytest.mark.parametrize("x", [[1.0, 2.0], [[1.0, 2.0], [0.5, -1.0], [3.0, 1.0]]])
def test_a_product_with_a_sparse_matrix(kind, x):
    dense, x = np.array([[0.0, 1.0, 0.0], [2.0, 0.0, 3.0]]), np.array(x)
    for transform in (lambda f: f, grad, ag.hessian):
        found, expected = (
            transform(lambda t, m=m: np.sum((t @ m) ** 3))(x) for m in (kind(dense), dense)
        )
        np.testing.assert_allclose(found, expected)


def test_a_sparse_matrix_may_change_before_backward():
    t, matrix = leaf(), SPARSE.copy()
    total = (t @ matrix).sum()
    matrix.data *= 10
    total.backward()
    assert t.grad.tolist() == [1, 2]


FIRST, SECOND = pd.Series([1.0, 2.0], ["a", "b"]), pd.Series([10.0, 30.0], ["b", "a"])
FRAME, GAPPED = pd.DataFrame(A, columns=["a", "b"]), pd.Series([np.nan, 2.0], [1, 0])


@pytest.mark.parametrize(
    "f",
    [
        lambda x: FIRST * x * SECOND,
        lambda x: np.exp(FIRST * x) + SECOND * x,
        lambda x: np.maximum(-(x * FIRST), SECOND),
        lambda x: (FIRST * x) @ SECOND,
        lambda x: (FIRST * x).dot(SECOND),
        lambda x: (FIRST * x).clip(0, 3).cumsum().copy().astype(float) * SECOND,
        lambda x: (FIRST * x)[1:] - (FIRST * x)[:-1],
        lambda x: (x @ FRAME) * SECOND,
        lambda x: (FIRST * x).__setitem__(SECOND * x > 20, 0),
        lambda x: (FRAME * x).T.sum(axis=1) * SECOND,
        lambda x: pd.DataFrame(A, columns=["b", "a"]) - FIRST * x,
    ],
)
def test_pandas_operands_in_another_order_are_refused(f):
    with pytest.raises(ValueError, match="labels.*align"):
        f(leaf())


def test_pandas_operands_with_the_same_labels_work():
    def f(x):
        return np.sum(FIRST * x * SECOND[FIRST.index]) + (FIRST * x).std(ddof=1)

    x = np.array([1.0, 2.0])
    assert value_and_grad(f)(x)[0] == pytest.approx(f(x))
    ag.assert_gradients(f, x)
    with pytest.raises(TypeError, match="ddof"):
        (FIRST * leaf()).std()


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: (GAPPED * x).sum(), "skips NaN.*nansum"),
        (lambda x: anp.max((GAPPED - x) ** 2), "skips NaN"),
        (lambda x: (GAPPED.fillna(1) * x)[0], "looks up labels"),
        (lambda x: (FIRST * x)[SECOND > 20], "looks up labels"),
    ],
)
def test_what_pandas_would_compute_otherwise_is_refused(f, message):
    with pytest.raises(ValueError, match=message):
        f(leaf([0.0, 0.0]))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.nansum((GAPPED * x) ** 3),
        lambda x: ((GAPPED * x) ** 3)[GAPPED.notna()].mean(),
        lambda x: ((FRAME * x) ** 3).sum().sum(),
        lambda x: ((FRAME * x - (FRAME * x).mean()) ** 4).max().sum(),
        lambda x: ((FRAME * x).sum() ** 2).sum() + (FRAME * x).mean(axis=None),
        lambda x: SECOND[FIRST * x > 2].sum() * x[0] + SECOND[np.round(FIRST * x) == 1].sum(),
        lambda x: FRAME[FRAME * x > 1.5].count().iloc[0] * (FIRST * x)[FIRST * x > 2].sum(),
        lambda x: (np.where(FIRST * x > 2, FIRST * x, 0) + np.sign(FIRST * x) * x)[1:].sum(),
        lambda x: np.diff((FIRST * x) ** 3).sum() + sum(GAPPED.fillna(1) * x),
        lambda x: np.sum((FRAME * x - (FRAME * x).mean(axis=0)) ** 4, axis=1).max(),
    ],
)
def test_what_pandas_computes_in_the_same_way_works(f):
    x = np.array([1.0, 2.0])
    assert value_and_grad(f)(x)[0] == pytest.approx(f(x))
    ag.assert_gradients(f, x, order=2)


def test_a_reduction_of_a_frame_has_a_result_for_each_column():
    assert (FRAME * leaf([1.0, 2.0])).mean().tolist() == (FRAME * [1, 2]).mean().tolist()
    assert grad(lambda x: (FRAME * x).sum(axis=None) / 2 + x[0])(np.ones(2)).tolist() == [3, 3.5]


def test_an_array_that_is_not_tracked_can_meet_complex_numbers():
    waves = np.exp([1j, 2j])
    found = grad(lambda x: (anp.ones(2) * waves + waves @ anp.eye(2)).imag @ x)(np.ones(2))
    np.testing.assert_allclose(found, 2 * waves.imag)


@pytest.mark.parametrize("ufunc", [np.add, np.subtract, np.multiply, np.maximum])
@pytest.mark.parametrize("key", [([0, 1, 0, 0], 1), (slice(None), [[1], [1]])])
def test_a_ufunc_at_repeated_places(ufunc, key):
    def f(x):
        table = A * x[0]
        ufunc.at(table, key, x if key[1] == 1 else x[2])
        return np.sum(table * A)

    x = np.array([1.0, 6.0, 2.5, 7.0])
    assert value_and_grad(f)(x)[0] == pytest.approx(f(x))
    ag.assert_gradients(f, x)


def test_labels_are_forgotten_with_their_tensor():
    key = id(FIRST * leaf())
    assert key not in LABELS


class Other:
    """Another library's array."""

    def __array_function__(self, *args):
        return "its turn"

    def __array_ufunc__(self, *args):
        return "its turn"


@pytest.mark.parametrize(
    "f", [lambda t, o: np.concatenate([t, o]), np.add, lambda t, o: t * o, lambda t, o: t < o]
)
def test_another_array_type_gets_its_turn(f):
    assert f(leaf(), Other()) == "its turn"


def test_comparing_with_pytests_approx():
    assert (leaf(1.0) == pytest.approx(1.0)) is True
    assert leaf() == pytest.approx([1, 2]) and leaf() != pytest.approx([1, 3])


def test_asarray_cannot_promise_no_copy():
    with pytest.raises(ValueError, match="copy=False"):
        np.asarray(Tensor([1.0]), copy=False)


@pytest.mark.parametrize(
    "call",
    lines("""
np.any(W > 0, 0, None, True); np.all(W, (0, 1), keepdims=True); np.result_type(W, np.float32)
round(s[()]); round(s[()], 1); u[1] in u; 7 in W; W.item(4); W.nonzero(); W.nbytes; W.T.strides
w.argpartition(2); np.sort(w).searchsorted(u); np.digitize(u, [-1, 0, 1]); np.isin(u, u[:1])
np.linalg.matrix_rank(Y @ W); np.linalg.lstsq(X, Y)[2]; np.diag_indices_from(A); np.iscomplexobj(u)
np.count_nonzero(W, 1); np.isclose(u, v, 10); np.argmax(W, 1, keepdims=True); np.shape(a=W)
np.sum(3 * W, dtype=int); np.linspace(s, 9, 4, dtype=int); np.array_equiv(u, u); u == None
"""),
)
def test_calls_with_no_gradient_are_as_in_numpy(call):
    f, args = function_of(call)
    found = f(*map(leaf, args))
    assert not getattr(found, "requires_grad", False)
    np.testing.assert_equal(found.data if isinstance(found, Tensor) else found, f(*args))


@pytest.mark.parametrize(
    "call",
    lines("""
np.fliplr(A); np.flipud(A); np.rot90(A); np.rot90(A, 2); np.hsplit(A, 3)[1]; np.unstack(A)[0]
np.atleast_3d(A); np.rollaxis(A, 1); np.real(A); A.conj(); np.conjugate(A); A.ravel(); A.T.ravel()
A.T.ravel("F"); A[:, 0].ravel(); A[:, 0].reshape(-1); A.flatten(); np.take(A, 0, 0); np.roll(A, 0)
A.astype(float); A.astype(float, copy=False); np.broadcast_arrays(A, 1.0)[0]; np.resize(A, 9)
np.asarray(A, like=A); np.array(A, like=A); np.meshgrid(A[0], A[1])[0]; np.nan_to_num(A)
np.delete(A, [], 0); np.pad(A, 0); np.diff(A, 0); np.linalg.matrix_power(A, 1); np.cumprod(A[:1], 0)
np.subtract.reduce(A[:1]); np.median(A[:1], 0); np.tile(A, 1); np.linalg.matrix_transpose(A)
"""),
)
def test_a_write_reaches_the_input_where_it_does_in_numpy(call):
    f, (x,) = function_of(call)
    tensor = leaf(x) * 1
    for base in (x, tensor):
        f(base)[0] = 9
    np.testing.assert_array_equal(tensor.data, x)


def test_a_copy_is_in_c_order_so_its_ravel_is_a_view():
    copy = (leaf(A) * 1).T.copy()
    copy.ravel()[1] = 9
    assert copy.data.tolist() == [[1, 9], [2, 5]]


def test_our_positional_parameters_are_numpys():
    """Otherwise an argument would get another meaning in silence."""

    def positional(f):
        parameters = inspect.signature(f).parameters.values()
        return [p for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]

    wrong = []
    for theirs, ours in REGISTRY.items():
        if isinstance(theirs, type(np.sum)) and theirs.__wrapped__.__class__ is not type(len):
            for a, b in zip(positional(ours), positional(theirs)):
                if a.name != b.name and b.kind != b.POSITIONAL_ONLY:
                    wrong.append((theirs.__name__, a.name, b.name))
    assert wrong == []


def test_softmax_does_not_report_underflow():
    with np.errstate(all="raise"):
        for f in (ag.softmax, ag.log_softmax, ag.logsumexp):
            assert np.isfinite(grad(lambda x, f=f: f(x).sum())(np.array([0.0, -1000]))).all()


@pytest.fixture
def restored_registry():
    import autograd.ops.rare.special  # noqa: F401

    before = dict(REGISTRY)
    yield
    REGISTRY.clear()
    REGISTRY.update(before)


def test_attaching_a_rule(restored_registry):
    ag.attach_rule(scipy.special.exp1, lambda g, out, x: -g * np.exp(-x) / x)
    ag.attach_rule(anp.unwrap, lambda g, out, p, **options: g)
    ag.assert_gradients(scipy.special.exp1, np.array([0.5, 2.0]), order=2)
    ag.assert_gradients(lambda p: np.unwrap(p, period=4) ** 2, np.array([0.5, 3.9]))
    with pytest.raises(TypeError, match="by position"):
        np.unwrap(p=leaf())
    with pytest.raises(TypeError, match="softplus does not hand.*primitive"):
        ag.attach_rule(scipy.special.softplus, lambda g, out, x: g)


# autograd.numpy


@pytest.mark.parametrize(
    "call",
    lines("""
np.array([s, 2, r]); np.array([[s, 1], (r, s)], ndmin=3); np.asarray([u, v], dtype=float)
np.array(u)
np.r_[s, 1:4, u, [r, 2], 0:1:3j]; np.r_["0,2", u, v]; np.c_[u, [1, 2, 3], A]; np.r_[u]
np.full(2, s)
np.block([[A, np.eye(3)], [np.zeros((3, 3)), B]]); np.sum([s, r]); np.mean([u, v], axis=0)
np.exp([s, r]); np.maximum([s, r], 1); np.add.reduce([u, v]); np.diag([s, r])
np.dot([s, r], [r, 1])
np.linalg.det([[s, r], [1, s]]); np.linalg.norm([s, r]); np.linalg.solve(A, [s, r, 1])
np.polyval([s, r], 2)
np.concatenate([[s], u]); np.stack([[s, r], [1, s]]); np.hstack([s, [r, s]]); np.max(a=[s, r])
np.select([u > 0], [1.0], s); np.select([MASK], [[s, r, 1]]); np.full_like([1.0, 2], s)
np.prod((s, r)); np.sum([1.0, 2], initial=s); np.isscalar(u[0]) * u + np.isscalar(u)
np.piecewise([-1.0, 2], [[True, False]], [s, np.exp]); np.piecewise(u, u > 0, [np.sqrt])
np.einsum("i,i", [s, r], [r, r]); np.interp([-5, 0.5], [0, 1], [1, 2], left=s)
np.where([1, 0], [s, r], 0)
np.linalg.multi_dot([[s, r], W, u]); np.cross([s, 0, 0], [0, r, 1]); np.meshgrid([s, r], u)[0]
"""),
)
def test_autograd_numpy_takes_lists_of_tensors(call):
    (f, args), reference = function_of(call, np=anp), function_of(call)[0]
    np.testing.assert_allclose(f(*map(leaf, args)).data, reference(*args), strict=True)
    assert type(f(*args)) is type(reference(*args))
    ag.assert_gradients(f, *args)


@pytest.mark.parametrize(
    "make",
    [
        lambda t: anp.zeros((2, 2)),
        lambda t: anp.ones(shape=(2, 2)),
        lambda t: anp.full((2, 2), 3.0),
        lambda t: anp.eye(2),
        lambda t: anp.zeros_like(A),
        lambda t: anp.full_like(A, 2),
        lambda t: np.zeros((2, 2), like=t),
        lambda t: np.array([[1.0, 2], [3, 4]], like=t),
    ],
)
def test_new_arrays_can_be_filled_in_a_derivative(make):
    def f(x):
        table = make(x)
        table[0] = x**2
        return table.sum()

    x = np.array([1.0, 2.0])
    assert type(make(x)) is np.ndarray
    value, gradient = value_and_grad(f)(x)
    assert (value, gradient.tolist()) == (f(x), [2, 4])


def test_autograd_numpy_is_otherwise_numpy():
    import autograd.numpy.random as random

    assert random is np.random and anp.float32 is np.float32 and anp.pi == np.pi
    assert anp.linalg.LinAlgError is np.linalg.LinAlgError
    assert pickle.loads(pickle.dumps(anp.tanh))(0.0) == 0
    assert grad(lambda x: x[anp.zeros(2, int)].sum())(np.ones(2)).tolist() == [2, 0]


def test_autograd_scipy_is_otherwise_scipy():
    from autograd.scipy import stats

    again = pickle.loads(pickle.dumps(stats.gamma(2, scale=3)))
    assert again.mean() == 6 and grad(again.logpdf)(3.0) == pytest.approx(0)
    assert stats.norm.fit([1.0, 3.0]) == (2, 1) and stats.rv_discrete is scipy.stats.rv_discrete


def test_importing_autograd_does_not_load_scipy():
    code = """
import sys, autograd, autograd.numpy
assert "scipy" not in sys.modules
from scipy.special import erf
assert autograd.grad(erf)(0.0) > 1
"""
    subprocess.run([sys.executable, "-c", code], check=True)
