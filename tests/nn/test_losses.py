import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import nn
from autograd import Tensor, assert_gradients, compile, explain, softmax
from autograd.strategies import arrays, shapes

reductions = st.sampled_from(["mean", "sum", "none"])


@given(arrays(shapes(1).map(lambda s: (*s[:-1], s[-1] + 1))), reductions, st.sampled_from([0, 0.1]))
@settings(max_examples=settings().max_examples // 3 + 1)
def test_gradients(scores, reduction, smoothing):
    labels, weights = np.argmin(np.cos(scores * 9), axis=-1), np.abs(np.sin(scores * 7)) + 0.1
    for target in (labels, weights):
        assert_gradients(
            lambda s, y: nn.cross_entropy(s, y, reduction, smoothing), scores, target, order=2
        )
        assert_gradients(
            lambda s, y: nn.log_loss(softmax(s), y, reduction), scores, target, order=2
        )
    for loss in (nn.mse_loss, nn.binary_cross_entropy_with_logits):
        assert_gradients(lambda s, y: loss(s, y, reduction), scores, weights / 2, order=2)  # noqa: B023


@given(arrays((4, 3)), reductions, st.sampled_from([0, 0.2]))
def test_values_equal_pytorchs(torch, scores, reduction, smoothing):
    labels, weights, theirs = np.array([0, 2, 2, 1]), np.abs(np.sin(scores)), torch.nn.functional
    s = torch.tensor(scores)
    for target in (labels, weights):
        expected = theirs.cross_entropy(
            s, torch.tensor(target), reduction=reduction, label_smoothing=smoothing
        )
        np.testing.assert_allclose(nn.cross_entropy(scores, target, reduction, smoothing), expected)
        np.testing.assert_allclose(
            nn.log_loss(softmax(scores), target), nn.cross_entropy(scores, target)
        )
    for name in ("mse_loss", "binary_cross_entropy_with_logits"):
        expected = getattr(theirs, name)(s, torch.tensor(weights), reduction=reduction)
        np.testing.assert_allclose(getattr(nn, name)(scores, weights, reduction), expected)


@pytest.mark.filterwarnings("error")
def test_extreme_scores():
    assert nn.cross_entropy(np.float32([1e9] * 3), 0) == pytest.approx(np.log(3))
    assert nn.cross_entropy([1, 1, -np.inf], [1, 0, 0]) == pytest.approx(np.log(2))
    assert nn.binary_cross_entropy_with_logits(
        [-1000, np.inf, 1000], [0, 1, 0], "none"
    ).tolist() == [0, 0, 1000]


def test_a_column_is_matched_by_example():
    assert nn.mse_loss([[1], [2]], [1, 4]) == nn.mse_loss([1, 2], [[1], [4]]) == 2
    with pytest.raises(ValueError, match=r"\(2, 2\) and the target \(2,\)"):
        nn.mse_loss(np.ones((2, 2)), [1, 4])


@pytest.mark.parametrize("loss", [nn.cross_entropy, nn.log_loss])
@pytest.mark.parametrize("label", [3, -1, 1.5, "cat", np.nan])
def test_a_bad_label_is_named_with_the_range(loss, label):
    with pytest.raises(ValueError, match=f"{label}.*from 0 to 2"):
        loss(np.ones((2, 3)), [label, 0])


@pytest.mark.parametrize("labels", [[2.0, 0.0], np.uint8([2, 0]), [[2], [0]], Tensor([2, 0])])
def test_other_spellings_of_labels(labels):
    scores = Tensor(np.arange(6.0).reshape(2, 3) ** 2)
    assert nn.cross_entropy(scores, labels) == nn.cross_entropy(scores, [2, 0])


def test_other_mistakes():
    with pytest.raises(ValueError, match="^label 3 is not a class"):
        nn.cross_entropy(Tensor(np.ones((1, 3))), [3])
    with pytest.raises(ValueError, match=r"need 2 labels from 0 to 2.*\(1,\)"):
        nn.cross_entropy(np.ones((2, 3)), [0])
    with pytest.raises(ValueError, match="one output needs mse_loss"):
        nn.cross_entropy(np.ones((2, 1)), [[0.0], [1.0]])
    with pytest.raises(ValueError, match="use cross_entropy"):
        nn.log_loss([[-1.0, 2.0]], [1])
    with pytest.raises(ValueError, match="from 0 to 1, not -1"):
        nn.binary_cross_entropy_with_logits([0.0], [-1])


@pytest.mark.parametrize(
    "loss", [nn.cross_entropy, nn.log_loss, nn.mse_loss, nn.binary_cross_entropy_with_logits]
)
def test_every_loss_prints_as_working_code(loss):
    s = Tensor([[0.2, 0.8], [0.6, 0.4]], requires_grad=True)
    value, namespace = loss(s, [[0.0, 1.0], [0.5, 0.5]]), {}
    exec(explain(value).numpy(), namespace)
    value.backward()
    np.testing.assert_allclose(namespace["value_and_grad"](s=s.data)[1]["s"], s.grad)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("smoothing", [0, 0.2])
@pytest.mark.parametrize(
    ("target", "weight", "ignored"),
    [
        ([0, 2, 2, 1], [1.0, 0.5, 3], None),
        ([0, -100, 2, 1], None, -100),
        ([0, 2, 2, 1], [1.0, 0.5, 3], 2),
        (np.full((4, 3), 1 / 3), [1.0, 0.5, 3], None),
    ],
)
def test_class_weights_and_ignored_labels_equal_pytorchs(
    torch, target, weight, ignored, reduction, smoothing
):
    ours = Tensor(np.sin(np.arange(12.0)).reshape(4, 3), requires_grad=True)
    theirs = torch.tensor(ours.data, requires_grad=True)
    options = {"reduction": reduction, "label_smoothing": smoothing}
    options |= {} if ignored is None else {"ignore_index": ignored}
    found = nn.cross_entropy(ours, target, weight=weight, **options)
    weight = weight and torch.tensor(weight).double()
    expected = torch.nn.functional.cross_entropy(theirs, torch.tensor(target), weight, **options)
    found.sum().backward()
    expected.sum().backward()
    np.testing.assert_allclose(found.data, expected.detach(), 1e-12)
    np.testing.assert_allclose(ours.grad, theirs.grad, 1e-12)


def test_ignored_rows_give_zero_whatever_they_hold():
    scores = Tensor([[np.nan, 1.0]], requires_grad=True)
    (loss := nn.cross_entropy(scores, [-1], ignore_index=-1)).backward()
    assert loss.item() == 0 and not scores.grad.any()


@pytest.mark.parametrize("loss", [nn.cross_entropy, nn.mse_loss])
def test_a_masked_target_is_refused_unless_nothing_is_masked(loss):
    with pytest.raises(ValueError, match="masked entry at row 0, column 1"):
        loss(np.ones((1, 2)), np.ma.array([[1.0, 0]], mask=[[0, 1]]))
    assert loss(np.ones((1, 2)), np.ma.array([[1.0, 0]])) == loss(np.ones((1, 2)), [[1.0, 0]])


@pytest.mark.parametrize("loss", [nn.cross_entropy, nn.binary_cross_entropy_with_logits])
@pytest.mark.parametrize("ending", [nn.Sigmoid(), nn.Softmax(), lambda s: softmax(s[None])[0].T])
def test_probabilities_are_refused_where_scores_are_due(loss, ending):
    with pytest.raises(ValueError, match="remove the model's last Softmax or Sigmoid"):
        loss(ending(nn.Parameter([1.0, 2.0])), [1, 0])


@pytest.mark.parametrize("loss", [nn.cross_entropy, compile(nn.cross_entropy), nn.log_loss])
def test_one_hot_targets_need_their_classes_last(loss):
    y = np.eye(3)[np.random.default_rng(0).integers(3, size=(2, 4, 4))]
    assert loss(np.full(y.shape, 1 / 3), y) == pytest.approx(np.log(3))
    with pytest.raises(ValueError, match="last axis.*moveaxis"):
        loss(np.full((2, 3, 4, 4), 0.25), np.moveaxis(y, -1, 1))


def test_each_loss_gets_its_own_softmax_back():
    a, b = (Tensor(np.sin(np.arange(6.0) * n).reshape(2, 3), True) for n in (1, 2))
    first, second = nn.cross_entropy(a, [0, 2]), nn.cross_entropy(b, [0, 2])
    for loss in second, second, first, first:
        loss.backward(retain_graph=True)
    for s in a, b:
        np.testing.assert_allclose(s.grad, softmax(s.data) - np.eye(3)[[0, 2]])
