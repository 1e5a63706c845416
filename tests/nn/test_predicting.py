"""From a table with the user's own labels and columns to predictions."""

import functools
import threading
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import autograd
import nn

BINARY = nn.binary_cross_entropy_with_logits
NUMBERS = np.arange(30) % 3
X = np.array([[2.0, 0], [0, 2], [-2, -2]])[NUMBERS] + np.random.default_rng(0).normal(
    0, 0.2, (30, 2)
)
WORDS = np.array(["owl", "cat", "dög"])[NUMBERS]
TABLE = pd.DataFrame(X, columns=["a", "b"])


def fitted(outputs, y, x=X, **options):
    model = nn.MLP([2, outputs], rng=0)
    nn.fit(model, x, y, **{"epochs": 25, "rng": 0, "progress": False} | options)
    return model


@pytest.mark.parametrize(
    "y",
    [
        *(NUMBERS, NUMBERS + 1, NUMBERS * 10.0 + 5, pd.Categorical(NUMBERS * 7)),
        *(WORDS, WORDS.tolist(), WORDS.astype(object), pd.DataFrame({"kind": WORDS})),
        *(pd.Series(WORDS, dtype="string"), pd.Categorical(WORDS, ["owl", "cat", "unused", "dög"])),
        np.datetime64("2020-01-01", "ns") + NUMBERS * 10**15,
        np.datetime64("2020-01-01") + NUMBERS,
        NUMBERS.astype("timedelta64[D]"),
    ],
    ids=range(13),
)
def test_predictions_are_the_users_own_labels(y, tmp_path):
    model, labels = fitted(3, y, validation=(X, y)), np.ravel(y).tolist()
    p = nn.predict_proba(model, X)
    assert nn.predict(model, X).tolist() == model.classes_[p.argmax(1)].tolist() == labels
    np.testing.assert_allclose(p, autograd.softmax(model(X)).data)
    nn.save(model, tmp_path / "model.npz")
    assert nn.accuracy(nn.load_model(tmp_path / "model.npz"), X, y) == 1


@pytest.mark.parametrize("labels", [("no", "yes"), (False, True), (-1, 1), (0, 1)])
@pytest.mark.parametrize("loss", [BINARY, functools.partial(BINARY, reduction="mean")])
def test_one_output_gives_two_classes(labels, loss):
    y = np.array(labels)[(NUMBERS == 2) * 1]
    model = fitted(1, y, loss=loss)
    p, predicted = nn.predict_proba(model, X), nn.predict(model, X)
    assert predicted.dtype == y.dtype and (predicted == y).all() and nn.accuracy(model, X, y) == 1
    np.testing.assert_allclose(p[:, 1], autograd.sigmoid(model(X)).data[:, 0])
    np.testing.assert_allclose(p.sum(1), 1, 1e-6)


@pytest.mark.parametrize(
    ("outputs", "y", "loss", "task"),
    [
        (3, WORDS, lambda s, y: nn.cross_entropy(s, y), "multiclass"),
        (3, np.eye(3)[NUMBERS], lambda s, y: nn.cross_entropy(s, y), "multiclass"),
        (2, 1 - np.eye(3)[NUMBERS, :2], lambda s, y: BINARY(s, y), "binary"),
        (1, NUMBERS % 2, lambda p, y: abs(p.ravel() - y).mean(), "regression"),
        (2, X, nn.mse_loss, "regression"),
    ],
)
def test_the_task_is_found_for_any_loss(outputs, y, loss, task):
    assert fitted(outputs, y, loss=loss, epochs=1).task_ == task


@pytest.mark.parametrize("shape", [(30,), (30, 1), (30, 2)])
def test_a_regression_returns_values_in_the_targets_shape(shape):
    y = X[:, : np.prod(shape) // 30].reshape(shape)
    model = fitted(y.size // 30, y, loss=nn.mse_loss, epochs=150)
    assert nn.predict(model, X).shape == shape
    np.testing.assert_allclose(nn.predict(model, X), y, atol=0.01)
    with pytest.raises(ValueError, match="regression"):
        nn.predict_proba(model, X)
    with pytest.raises(ValueError, match="regression, which has no accuracy"):
        nn.accuracy(model, X, y)


def test_the_square_loss_on_one_hot_rows_has_an_accuracy():
    model = fitted(3, np.eye(3)[NUMBERS], loss=nn.mse_loss)
    assert nn.accuracy(model, X, NUMBERS) == nn.accuracy(model, X, np.eye(3)[NUMBERS]) == 1


def test_dates_may_be_categories():
    y = pd.Categorical(pd.date_range("2020-01-01", periods=3)[NUMBERS])
    assert nn.predict(fitted(3, y), X).tolist() == y.tolist()


@pytest.mark.parametrize("count", [2, 3])
def test_the_columns_of_a_one_hot_table_are_the_labels(count, tmp_path):
    x, y = X[count > NUMBERS], WORDS[count > NUMBERS]
    table = pd.get_dummies(y)
    model = fitted(count, table.iloc[:, ::-1], x)
    nn.fit(model, x, table, epochs=1, progress=False)
    nn.save(model, tmp_path / "model.npz")
    for same in model, nn.load_model(tmp_path / "model.npz"):
        assert nn.predict(same, x).tolist() == y.tolist()
        assert nn.accuracy(same, x, table) == nn.accuracy(same, x, y) == 1


@pytest.mark.parametrize("y", [X, abs(X), 1 - np.eye(3)[NUMBERS, :2]], ids=range(3))
def test_the_default_loss_on_another_kind_of_target_is_an_error(y):
    with pytest.raises(ValueError, match="mse_loss.*binary_cross_entropy"):
        fitted(2, y, epochs=1)


@pytest.mark.parametrize(
    ("x", "cure"),
    [
        (TABLE.assign(b=WORDS), r"column 1 \('b'\).*get_dummies"),
        (TABLE.convert_dtypes().mask(TABLE < -1), "row 2.*fill it in"),
        (scipy.sparse.csr_array(X), "toarray"),
    ],
    ids=range(3),
)
def test_a_table_that_is_not_numbers_gets_a_cure(x, cure):
    with pytest.raises(ValueError, match=cure):
        fitted(3, WORDS, x)


def test_decimals_from_a_database_are_numbers():
    assert nn.accuracy(fitted(3, WORDS), TABLE.map(Decimal), WORDS) == 1


def test_several_labels_a_row():
    scores, y = np.array([[1.0, 4, -2], [-3, 2, 5]]), [[1, 1, 0], [0, 1, 1]]
    assert nn.accuracy(nn.Sequential(), scores, y) == 1
    assert nn.accuracy(nn.Sequential(nn.Sigmoid()), scores, [[1, 1, 0], [0, 1, 0]]) == 0.5
    y = pd.DataFrame(1 - np.eye(3)[NUMBERS, :2], columns=["red", "round"])
    model = fitted(2, y, loss=BINARY)
    assert (nn.predict(model, X) == y.to_numpy()).all()
    assert nn.accuracy(model, X, y[["round", "red"]]) == 1
    np.testing.assert_allclose(nn.predict_proba(model, X), autograd.sigmoid(model(X)).data)


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize(
    "ending",
    [
        nn.Sigmoid(),
        lambda s: autograd.sigmoid(s).ravel(),
        lambda s: 1 / (1 + np.exp(-s)),
        lambda s: np.exp(s) / (1 + np.exp(s)),
        lambda s: (np.tanh(s / 2) + 1) / 2,
    ],
)
def test_a_model_that_ends_in_a_sigmoid_splits_at_one_half(ending, frozen):
    model = nn.Sequential(nn.Linear(1, 1), ending)
    model.load_state_dict({"0.weight": [[2.0]], "0.bias": [0.0]})
    for p in model.parameters():
        p.requires_grad = not frozen
    with autograd.no_grad():
        assert nn.accuracy(model, [-1.0, 1.0], [0, 1]) == 1
    assert nn.predict(model, [-1.0]).tolist() == [0]
    assert nn.predict_proba(model, [0.0]).tolist() == [[0.5, 0.5]]
    if not frozen:
        with pytest.raises(ValueError, match="takes scores"):
            nn.fit(model, [-1.0, 1.0], [0, 1], loss=BINARY)


def test_a_frozen_model_of_ids_shows_its_sigmoid_too():
    model = nn.Sequential(nn.Embedding(2, 1), nn.Flatten(), nn.Sigmoid())
    model[0].weight.data, model[0].weight.requires_grad = [[-1], [1]], False
    assert nn.predict(model, [[0], [1]]).tolist() == [0, 1]


def test_a_decorated_layer_is_not_changed_by_predicting():
    layer = nn.Linear(1, 1, rng=0)
    before, decorated = layer.weight.item(), functools.wraps(layer)(lambda x: layer(x))
    assert nn.accuracy(nn.Sequential(decorated, nn.Sigmoid()), [-1.0, 1.0], [0, 1]) == 1
    assert layer.weight.item() == before


def test_scores_that_lie_between_0_and_1_still_split_at_0():
    assert nn.accuracy(nn.Sequential(), [0.1, 0.3, 0.9], [1, 1, 1]) == 1
    bounded = nn.MLP([1, 1, 1], "tanh")
    bounded.load_state_dict(
        {"0.weight": [[1]], "0.bias": [0], "2.weight": [[0.1]], "2.bias": [0.2]}
    )
    for model in bounded, nn.Sequential(bounded, nn.Tanh()):
        assert nn.accuracy(model, [-1.0, 1.0], [1, 1]) == 1


def test_softmax_is_not_applied_twice():
    model = nn.Sequential(nn.Linear(2, 3), nn.Softmax(dim=1))
    nn.fit(model, X, WORDS, loss=nn.log_loss, epochs=1, progress=False)
    assert (nn.predict_proba(model, X) == model(X).data).all()


def test_predict_runs_in_eval_mode_and_in_chunks():
    sizes = []
    model = nn.Sequential(lambda x: sizes.append(len(x)) or x, nn.Dropout(0.9))
    model.task_ = "multiclass"
    assert (nn.predict(model, np.tile([1.0, 2.0], (2500, 1))) == 1).all()
    assert sizes == [1024, 1024, 452] and model.training


def test_columns_are_matched_by_name(tmp_path):
    swapped, model = TABLE[["b", "a"]].assign(note="text"), nn.MLP([2, 3], rng=0)
    history = nn.fit(model, TABLE, WORDS, validation=(swapped, WORDS), rng=0, progress=False)
    nn.fit(model, swapped[:2], WORDS[:2], epochs=1, progress=False)
    nn.save(model, tmp_path / "model.npz")
    for same in model, nn.load_model(tmp_path / "model.npz"):
        assert nn.accuracy(same, swapped, WORDS) == history.validation_accuracy[-1] == 1
        assert (same(swapped) == same(X)).all()
        with pytest.raises(ValueError, match=r"lacks the columns \['b'\].*has 'a', 'c'"):
            nn.predict(same, TABLE.rename(columns={"b": "c"}))
    scaled = nn.Sequential(nn.Standardize(TABLE), nn.Linear(2, 3))
    nn.fit(scaled, swapped, WORDS, epochs=1, progress=False)
    assert scaled.columns_.tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("y", "options", "cause"),
    [
        ([*WORDS[:29], None], {}, "no label at row 29"),
        ([*WORDS[:29], np.nan], {}, "no label at row 29"),
        ([*NUMBERS[:29], "?"], {}, r"mixes numbers with '\?' at row 29"),
        ([*WORDS[:29], "Cat"], {}, r"4 classes \('Cat', 'cat'.*outputs for 3"),
        (WORDS, {"validation": (X[:1], ["fox"])}, "validation y has the label 'fox'"),
        (WORDS, {"loss": nn.mse_loss}, "'owl' at row 0, which is not a real number"),
        (np.where(NUMBERS == 2, 3, NUMBERS), {}, "label 3 is not a class"),
        (np.ma.masked_equal(NUMBERS, 2), {}, "masked entry at row 2"),
    ],
)
def test_bad_labels_are_named_and_leave_no_trace(y, options, cause):
    model = nn.MLP([2, 3])
    with pytest.raises(ValueError, match=cause):
        nn.fit(model, TABLE, y, **options)
    assert model.classes_ is model.columns_ is model.task_ is None


def test_one_example_needs_its_own_row():
    with pytest.raises(ValueError, match=r"Pass one example as \[x\]"):
        nn.predict(nn.MLP([2, 2]), X[0])


def test_the_task_of_a_model_from_the_users_own_loop_is_asked_for():
    model = nn.MLP([2, 2], rng=0)
    for model.task_ in "classes", None:
        for predict in nn.predict, nn.predict_proba:
            with pytest.raises(ValueError, match="set model.task_"):
                predict(model, X)
    assert nn.predict(nn.Sequential(model, nn.Softmax()), X).shape == (30,)
    model.task_ = "regression"
    assert (nn.predict(model, X) == model(X)).all()


def test_several_outputs_get_a_cure():
    model = nn.Sequential(nn.Linear(2, 2), lambda h: (h, h))
    with pytest.raises(ValueError, match=r"several outputs.*y\[0\]"):
        nn.predict(model, X)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (NUMBERS, NUMBERS + 1),
        (NUMBERS, WORDS),
        (WORDS, np.where(NUMBERS, WORDS, "ant")),
        (pd.get_dummies(WORDS), pd.get_dummies(np.where(NUMBERS, WORDS, "ant"))),
    ],
    ids=range(4),
)
def test_a_second_fit_cannot_bring_a_new_label(first, second):
    model = fitted(3, first, epochs=1)
    classes = model.classes_.tolist()
    with pytest.raises(ValueError, match="label|lacks the columns"):
        nn.fit(model, X, second, progress=False)
    assert model.classes_.tolist() == classes
    model.classes_ = None
    nn.fit(model, X, second, epochs=1, progress=False)
    assert model.classes_.tolist() != classes


def test_a_one_hot_table_follows_the_labels_of_an_earlier_fit():
    model = fitted(3, WORDS)
    nn.fit(model, X, pd.get_dummies(WORDS).iloc[:, ::-1], epochs=1, progress=False)
    assert (nn.predict(model, X) == WORDS).all()


def test_eval_mode_lasts_until_the_last_thread_is_done():
    entered, first_is_done, modes = threading.Event(), threading.Event(), []

    def meet(x):
        if threading.current_thread() is second:
            entered.set()
            first_is_done.wait(10)
        else:
            second.start()
            entered.wait(10)
        modes.append(model.training)
        return x

    model = nn.Sequential(meet)
    model.task_, second = "regression", threading.Thread(target=nn.predict, args=(model, X))
    nn.predict(model, X)
    first_is_done.set()
    second.join()
    assert modes == [False, False] and model.training


def test_scores_that_stay_between_0_and_1_can_be_trained():
    model = nn.Sequential(nn.Linear(1, 2, rng=0), lambda z: np.exp(-(z**2)))
    with pytest.raises(ValueError, match="put the loss in a lambda"):
        nn.fit(model, [1.0, 2.0], [0, 1])
    history = nn.fit(model, [1.0, 2.0], [0, 1], loss=lambda s, y: nn.cross_entropy(s, y), rng=0)
    assert history.loss[-1] < history.loss[0]


def pinball(scores, y):
    error = y[:, None] - scores
    return np.maximum([0.1, 0.5, 0.9] * error, [-0.9, -0.5, -0.1] * error).mean()


@pytest.mark.parametrize(
    ("outputs", "loss", "task"),
    [
        (1, lambda s, y: nn.mse_loss(s, y) + 0.01, "regression"),
        (1, lambda s, y: np.maximum(0, 1 - (2 * y - 1) * s[:, 0]).mean(), "binary"),
        (3, pinball, "regression"),
        (3, lambda s, y: nn.cross_entropy(s, y) + 0.01, "multiclass"),
    ],
)
def test_a_loss_of_your_own_shows_the_task(outputs, loss, task):
    x, model = np.random.default_rng(0).normal(size=(30, 2)), nn.Linear(2, outputs, rng=0)
    nn.fit(model, x, np.arange(30) % max(outputs, 2), loss=loss, epochs=1, progress=False)
    assert model.task_ == task


def test_scores_that_start_at_zero_are_not_taken_for_probabilities():
    model = nn.Sequential(nn.Linear(2, 2, rng=0), lambda scores: scores * 0)
    assert nn.fit(model, np.eye(2), [0, 1], epochs=1, progress=False).loss == pytest.approx(
        [0.6931], 1e-3
    )
