"""The forms in which courses write gradients: (out, cache) pairs and (loss, gradient)."""

import numpy as np
import pytest

from autograd import gradcheck
from benchmarks import checker_layers as layers
from benchmarks.checker_layers import affine_backward, affine_forward, inputs

AFFINE = inputs("affine")


def statuses(report):
    return {name: finding.status for name, finding in report.inputs.items()}


def returning(change):
    return lambda dout, cache: change(*affine_backward(dout, cache))


@pytest.mark.parametrize(
    "pack",
    [
        lambda dx, dw, db: (dx, dw, db),
        lambda dx, dw, db: [dx, dw, db],
        lambda dx, dw, db: {"b": db, "x": dx, "w": dw},
        lambda dx, dw, db: {"db": db, "dx": dx, "dw": dw},
    ],
)
def test_gradients_as_a_tuple_a_list_or_a_dict(pack):
    def check(change):
        backward = returning(change)

        def with_gradient(x, w, b):
            out, cache = affine_forward(x, w, b)
            return np.sum(out**2), backward(2 * out, cache)

        def vjp(g, *arguments):
            return backward(g, arguments)

        yield gradcheck(affine_forward, *AFFINE, backward=backward)
        yield gradcheck(with_gradient, *AFFINE, grad=True)
        yield gradcheck(lambda x, w, b: affine_forward(x, w, b)[0], *AFFINE, vjp=vjp)

    for report in check(pack):
        assert statuses(report) == dict.fromkeys("xwb", "correct")
    for report in check(lambda dx, dw, db: pack(dx, -dw, db)):
        assert statuses(report) == {"x": "correct", "w": "wrong", "b": "correct"}


def test_later_arguments_pass_through_and_are_listed():
    *arrays, settings = inputs("batchnorm")
    report = gradcheck(
        layers.batchnorm_forward, *arrays, settings, backward=layers.batchnorm_backward
    )
    assert report and report.unchecked == ["bn_param"] and "not checked: bn_param" in str(report)
    assert settings == {"mode": "train", "eps": 1e-5}
    report = gradcheck(layers.svm_loss, *inputs("svm"), grad=True, strict=True)
    assert statuses(report) == {"W": "correct"} and report.unchecked == ["X", "y", "reg"]


def test_whole_numbers_typed_for_an_input_that_has_a_gradient():
    _, gamma, beta, settings = inputs("batchnorm")
    x = [[1, 2, 4], [3, 1, 0], [0, 7, 1]]
    report = gradcheck(
        layers.batchnorm_forward, x, gamma, beta, settings, backward=layers.batchnorm_backward
    )
    assert statuses(report) == dict.fromkeys(["x", "gamma", "beta"], "correct")


def test_a_dict_of_parameters_and_several_outputs():
    def loss(params, x):
        y = params["w"] @ x + params["b"]
        return y**2, {"b": 2 * y, "w": 2 * y * x}

    report = gradcheck(loss, {"w": np.ones(2), "b": 0.5}, np.array([1.0, 2]), grad=True)
    assert statuses(report) == {"params['w']": "correct", "params['b']": "correct"}

    def cell(h, c):
        return h * c, h + c, (h, c)

    assert gradcheck(cell, 2.0, 3.0, backward=lambda g, k, hc: (g * hc[1] + k, g * hc[0] + k))
    assert not gradcheck(cell, 2.0, 3.0, backward=lambda g, k, hc: (g * hc[1], g * hc[0]))


@pytest.mark.parametrize(
    "stub",
    [
        lambda dx, dw, db: (None, None, None),
        lambda dx, dw, db: (dx, dw, None),
        lambda dx, dw, db: (None, dw, db),
        lambda dx, dw, db: {"x": dx, "b": db},
        lambda dx, dw, db: None,
        lambda dx, dw, db: (),
        lambda dx, dw, db: {},
    ],
)
def test_an_unfinished_backward_function_fails(stub):
    assert gradcheck(affine_forward, *AFFINE, backward=returning(stub)).status == "wrong"


def test_strict_decides_whether_none_fails():
    def check(**options):
        return gradcheck(np.multiply, 2.0, 3.0, grad=lambda a, b: (b, None), **options)

    assert list(statuses(check()).values()) == ["correct", "skipped"]
    assert check() and not check(strict=True)
    backward = returning(lambda dx, dw, db: (None, dw, db))
    assert gradcheck(affine_forward, *AFFINE, backward=backward, strict=False)


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (lambda dx, dw, db: {"weights": dw}, "['weights'], but f's are ['x', 'w', 'b']"),
        (lambda dx, dw, db: (dx, dw, db, db), "4 gradients for 3 inputs"),
    ],
)
def test_gradients_that_match_no_input(answer, words):
    report = gradcheck(affine_forward, *AFFINE, backward=returning(answer))
    assert not report and words in str(report)


@pytest.mark.parametrize("result", [None, (None, None), np.ones(2)])
def test_a_forward_function_that_returns_no_pair(result):
    report = gradcheck(lambda x: result, 1.0, backward=lambda g, cache: g)
    assert statuses(report) == {"x": "wrong"} and "must return (out, cache)" in str(report)


def test_a_cache_by_the_older_route_names_backward():
    assert "backward=" in str(gradcheck(affine_forward, *AFFINE, vjp=affine_backward))
    assert "backward=" in str(gradcheck(affine_forward, *AFFINE))
    assert "backward=" in str(gradcheck(layers.relu_forward, AFFINE[1], vjp=layers.relu_backward))
    assert "grad=True" in str(gradcheck(layers.svm_loss, *inputs("svm")))
    with pytest.raises(TypeError, match="backward="):
        gradcheck(lambda x: (x, (x, "train")), 1.0, vjp=lambda g, x: g)
    assert "backward=" not in str(gradcheck(lambda x: (np.sin(x), np.cos(x)), 1.0))


def test_a_crash_shows_the_students_line():
    def backward(dout, cache):
        return np.dot(dout.T, dout.T)

    def loss(w):
        return np.reshape(w, 7), w

    report = gradcheck(affine_forward, *AFFINE, backward=backward)
    assert f"line {backward.__code__.co_firstlineno + 1}: return np.dot(" in str(report)
    assert statuses(report) == dict.fromkeys("xwb", "wrong")
    assert "return np.reshape(w, 7), w" in str(gradcheck(loss, np.ones(3), grad=True))


def test_a_reference_catches_the_right_gradient_of_the_wrong_function():
    def check(reference, w):
        return gradcheck(lambda w: (w @ w, 2 * w), w, grad=True, reference=reference)

    assert check(lambda w: np.sum(w**2), [1.0, 2]) and check(lambda w: (w @ w, None), [1.0, 2])
    assert "5 against 2.5" in str(check(lambda w: np.mean(w**2), [1.0, 2]))
    assert "nearby" in str(check(lambda w: np.mean(w**2), [0.0, 0]))
    assert "shapes [()] against [(2,)]" in str(check(np.square, [1.0, 2]))
    assert gradcheck(np.sin, 1.0, reference=np.sin) and not gradcheck(np.sin, 1.0, reference=np.cos)


def test_a_report_is_read_input_by_input():
    backward = returning(lambda dx, dw, db: (dx, dw, -db))
    x, _, b = gradcheck(affine_forward, *AFFINE, backward=backward).inputs.values()
    assert x.ok and x.hint is None and not b and b.hint == "the sign is flipped"
    np.testing.assert_allclose(b.measured, -b.claimed)


@pytest.mark.parametrize("prefix", ["", "d", "d_", "grad_"])
def test_gradients_are_named_after_arguments_and_the_entries_of_a_dict(prefix):
    def check(*names, sign=1):
        def backward(dout, cache):
            found = dict(zip("xwb", affine_backward(dout, cache)))
            return {prefix + name: found[name] * (sign if name == "b" else 1) for name in names}

        def forward(x, params):
            return affine_forward(x, params["w"], params["b"])

        x, w, b = AFFINE
        return gradcheck(forward, x, {"w": w, "b": b, "kind": "dense"}, backward=backward)

    assert statuses(check(*"xwb")) == dict.fromkeys(["x", "params['w']", "params['b']"], "correct")
    assert not check(*"xwb", sign=-1).inputs["params['b']"]
    assert not (report := check(*"xw")) and "no gradient for ['b']" in str(report)


def test_an_unfinished_loss_is_no_pass_but_a_loss_of_zero_is():
    report = gradcheck(lambda W, X, y, reg: (0.0, np.zeros_like(W)), *inputs("svm"), grad=True)
    assert not report and "Is it finished?" in str(report)
    assert gradcheck(layers.relu_forward, -np.ones(3), backward=layers.relu_backward)
    assert gradcheck(layers.svm_loss, 5 * np.eye(3), np.eye(3), np.arange(3), 0.0, grad=True)
