import numpy as np
import pytest

import autograd as ag
from autograd import AnomalyError, Tensor, detect_anomaly


def message(f, data):
    with pytest.raises(AnomalyError) as caught, detect_anomaly():
        f(Tensor(data, requires_grad=True, name="x"))
    return str(caught.value)


def test_forward():
    def f(x):
        logarithm = np.log(x)
        (np.ones((2, 3)) @ (logarithm * 2)).sum().backward()

    text = message(f, [1.0, 2.0, -3.0])
    assert text.startswith("log made nan at element [2] in the forward pass")
    assert "test_anomaly.py" in text and "logarithm = np.log(x)" in text and "x[2] = -3.0" in text


def test_forward_with_no_backward():
    assert "exp made inf at element [0, 1]" in message(lambda x: np.exp(x).T + 1, [[0.0, 1000.0]])


def test_backward():
    def f(x):
        root = np.sqrt(x[::-1] - 1)
        root.sum().backward()

    text = message(f, [1.0, 2.0, 3.0])
    assert text.startswith("the backward rule of sqrt made inf for input 0 at element [2]")
    assert "root = np.sqrt" in text and "input 0[2] = 0.0" in text and "gradient of x[0]" in text


def test_backward_inside_grad():
    assert "rule of power" in message(lambda x: ag.grad(lambda y: (y**0.5).sum())(x.data), [0.0])


def test_a_nan_in_the_data_is_named():
    assert "because x[1] was nan" in message(lambda x: (x * 2).sum().backward(), [0.0, np.nan])


def test_only_the_selected_branch_is_blamed():
    text = message(lambda x: np.where(x > 0, np.sqrt(x), np.log1p(x)).sum().backward(), [-0.5, -2])
    assert text.startswith("log1p made nan at element [1]")


def test_what_reaches_no_result_is_not_reported():
    x = Tensor([-1.0, 4.0], requires_grad=True)
    with detect_anomaly():
        safe = np.where(x > 0, np.sqrt(x), 0)
        (safe.sum() + ag.softmax(x + np.array([-np.inf, 0]))[1]).backward()
    assert x.grad.tolist() == [0, 0.25]


def test_it_sees_into_compiled_functions_and_ends_with_the_block():
    compiled = ag.compile(lambda x: np.log(x).sum())
    assert "log made -inf" in message(compiled, [0.0])
    assert np.isnan(compiled(np.array([np.nan])))
