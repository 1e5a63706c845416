import functools
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import nn
from nn.evaluation import as_inputs
from nn.fitting.data import class_weights, shuffled_rows
from tests.cases.operations import assert_all_close

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 2))
LABELS, TARGETS = (X[:, 0] * X[:, 1] > 0).astype(int), X @ [2.0, -1.0] + 0.5


def fit(sizes, x=X, y=LABELS, lr=0.1, **options):
    model = nn.MLP(sizes, "tanh", dtype=np.float64, rng=0)
    options = {"optimizer": nn.SGD(model.parameters(), lr), "rng": 0, "progress": False} | options
    return model, nn.fit(model, x, y, **options)


@pytest.mark.parametrize("batch_size", [None, 1, 16])
def test_regression_converges_and_stops(batch_size):
    model, history = fit(
        [2, 1], y=TARGETS, loss=nn.mse_loss, batch_size=batch_size, epochs=500, tol=1e-12
    )
    assert history.converged and len(history.loss) < 500
    assert_all_close(
        [model[0].weight.data[0], model[0].bias.data], [np.array([2.0, -1]), np.array([0.5])], 1e-4
    )


@pytest.mark.parametrize(
    ("outputs", "loss"), [(2, nn.cross_entropy), (1, nn.binary_cross_entropy_with_logits)]
)
def test_classification_with_validation(outputs, loss):
    model, history = fit(
        [2, 16, outputs], lr=1, loss=loss, epochs=200, validation=(X[:20], LABELS[:20])
    )
    assert nn.accuracy(model, X, LABELS) > 0.9
    assert history.validation_accuracy[-1] == nn.accuracy(model, X[:20], LABELS[:20])
    assert history.validation_loss[-1] == pytest.approx(loss(model(X[:20]), LABELS[:20]).item())


def test_the_seed_decides_the_run_whatever_the_container():
    frame = pd.DataFrame(X, index=np.arange(60)[::-1]).astype("Float64")
    expected = fit([2, 4, 2])[1].loss
    assert fit([2, 4, 2], X.tolist(), LABELS.tolist())[1].loss == expected
    assert fit([2, 4, 2], frame, pd.Series(LABELS, frame.index, "category"))[1].loss == expected
    assert fit([2, 4, 2], compile=True)[1].loss == pytest.approx(expected)
    assert fit([2, 4, 2], rng=1)[1].loss != expected


def test_each_example_is_seen_once_an_epoch_and_held_out_ones_never():
    seen = []

    def loss(out, y):
        seen.extend(y.tolist() if out.requires_grad else [])
        return nn.mse_loss(out, y / 60)

    fit([1, 1], X[:, 0], np.arange(60), loss=loss, epochs=2, batch_size=7, validation=0.25)
    assert (
        len(set(seen)) == 45 and sorted(seen[:45]) == sorted(seen[45:]) and seen[:45] != seen[45:]
    )


def test_schedules_leave_the_optimiser_and_the_mode_as_they_were():
    model = nn.MLP([2, 2]).eval()
    optimizer = nn.SGD(model.parameters(), 0.4)
    history = nn.fit(
        model, X, LABELS, optimizer=optimizer, epochs=4, schedule="linear", progress=False
    )
    assert (
        history.lr == pytest.approx([0.4, 0.3, 0.2, 0.1])
        and optimizer.lr == 0.4
        and not model.training
    )


def test_the_bar_and_the_plot(capsys, tmp_path):
    history = fit([2, 2], progress=True, validation=0.2)[1]
    assert "20/20" in capsys.readouterr().err
    losses, accuracy = history.plot(tmp_path / "curves.png").axes
    assert list(losses.lines[0].get_ydata()) == history.loss and len(accuracy.lines) == 1
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")


def test_bad_data_is_refused_with_its_place():
    frame = pd.DataFrame(X, columns=["age", "height"])
    frame.loc[41, "height"] = np.nan
    for x in (frame, frame.astype("Float64")):
        with pytest.raises(ValueError, match=r"(NaN|<NA>) at row 41, column 1 \('height'\)"):
            fit([2, 2], x)
    with pytest.raises(ValueError, match="y has inf at row 0"):
        fit([2, 1], y=np.r_[np.inf, TARGETS[1:]])
    with pytest.raises(ValueError, match="60 examples but y has 59"):
        fit([2, 2], y=LABELS[1:])


def test_a_bad_label_in_the_last_batch_changes_nothing():
    model = nn.MLP([2, 2])
    before = model.state_dict()
    with pytest.raises(ValueError, match="label 2"):
        nn.fit(model, X, np.r_[LABELS[1:], 2], batch_size=1, progress=False)
    assert_all_close(model.state_dict().values(), before.values(), 0)


@pytest.mark.parametrize("compile", [False, True])
def test_divergence_is_stopped_and_undone(compile):
    model = nn.MLP([2, 1], rng=0)
    before, optimizer = model.state_dict(), nn.SGD(model.parameters(), 10, momentum=0.5)
    options = {"loss": nn.mse_loss, "optimizer": optimizer, "progress": False, "compile": compile}
    with pytest.raises(nn.DivergenceError, match=r"at step \d+.*learning rate from 10 to 1"):
        nn.fit(model, X, TARGETS, **options)
    assert_all_close(model.state_dict().values(), before.values(), 0)
    optimizer.lr = 0.1
    assert nn.fit(model, X, TARGETS, **options).loss[-1] < 1e-3


def test_whole_number_targets_need_not_be_classes():
    history = fit(
        [2, 2], y=np.arange(60) % 5, loss=lambda p, t: nn.mse_loss(p[:, 0], t), validation=0.2
    )[1]
    assert history.validation_loss and not history.validation_accuracy


@pytest.mark.parametrize("compile", [False, "numpy", "native"])
def test_weights_count_like_repeated_rows(compile, program):
    if compile == "native":
        program("cc")
    counts, words = np.arange(60) % 3, np.array(["a", "b"])[LABELS]
    repeats = counts * np.where(LABELS, 2, 1)
    weighted = fit(
        [2, 2],
        y=words,
        batch_size=None,
        class_weight={"b": 2},
        sample_weight=counts,
        compile=compile,
    )
    repeated = fit([2, 2], X.repeat(repeats, 0), words.repeat(repeats), batch_size=None)
    assert weighted[1].loss == pytest.approx(repeated[1].loss, 1e-12)
    assert_all_close(*(run[0].state_dict().values() for run in (weighted, repeated)))


@pytest.mark.parametrize("batch_size", [1, None])
@pytest.mark.parametrize(
    ("outputs", "loss"), [(2, nn.cross_entropy), (1, nn.binary_cross_entropy_with_logits)]
)
def test_balanced_classes_get_even_odds_at_any_batch_size(batch_size, outputs, loss):
    x, y = np.zeros((10, 2)), np.arange(10) < 2
    options = {"class_weight": "balanced", "batch_size": batch_size, "schedule": "linear"}
    model = fit([2, outputs], x, y, loss=loss, epochs=20, **options)[0]
    assert nn.predict_proba(model, x)[0] == pytest.approx([0.5, 0.5], abs=0.02)


def test_patience_stops_and_keeps_the_best_weights():
    held = X[40:], LABELS[40:]
    model, history = fit(
        [2, 30, 2], X[:12], LABELS[:12], 1, epochs=500, validation=held, patience=4
    )
    best = np.argmin(history.validation_loss)
    assert history.best_epoch == best + 1 == len(history.loss) - 4
    assert nn.cross_entropy(model(held[0]), held[1]).item() == history.validation_loss[best]


def test_a_callback_can_change_the_rate_and_stop():
    model = nn.MLP([2, 2])
    optimizer = nn.SGD(model.parameters(), 0.4)

    def callback(history):
        optimizer.lr /= 2
        return len(history.loss) == 3

    history = nn.fit(model, X, LABELS, optimizer=optimizer, callback=callback, progress=False)
    assert history.lr == [0.4, 0.2, 0.1] and optimizer.lr == 0.4


@pytest.mark.parametrize("batch_size", [7, None])
def test_augment_changes_each_training_batch_and_nothing_else(batch_size):
    def negate(x, rng):
        x *= -1
        return x

    options = {"batch_size": batch_size, "validation": (X, LABELS)}
    augmented = fit([2, 2], x := X.copy(), augment=negate, **options)[1]
    plain = fit([2, 2], -X, **options)[1]
    assert (augmented.loss, augmented.validation_loss) == (plain.loss, plain.validation_loss)
    assert (x == X).all()


def test_ignored_labels_count_in_neither_loss_nor_accuracy():
    y = np.where(np.arange(60) < 20, -100, LABELS)
    loss = functools.partial(nn.cross_entropy, ignore_index=-100)
    model, history = fit([2, 2], y=y, loss=loss, validation=(X, y))
    assert history.validation_accuracy[-1] == nn.accuracy(model, X[20:], y[20:])


def test_a_model_that_died_of_unscaled_data_is_not_called_converged():
    x, y = X + [1000, 0], X[:, 1] > 0
    options = {"epochs": 100, "tol": 1e-4, "rng": 0, "progress": False}
    with pytest.warns(UserWarning, match=r"same answer.*reaches 100\d.*Standardize"):
        assert not nn.fit(nn.MLP([2, 8, 2], rng=0), x, y, **options).converged
    with pytest.warns(UserWarning, match="Standardize"):
        assert not nn.fit(nn.MLP([2, 2], rng=0), x, y, **options).converged
    model = nn.Sequential(nn.Standardize(x), nn.MLP([2, 8, 2], rng=0))
    nn.fit(model, x, y, **options)
    assert nn.accuracy(model, x, y) > 0.95


def test_the_advice_names_an_unscaled_target():
    with pytest.raises(nn.DivergenceError, match="target y is not scaled"):
        nn.fit(nn.MLP([2, 32, 1], rng=0), X, 300 * TARGETS, loss=nn.mse_loss, rng=0, progress=False)


def test_a_model_and_a_loss_that_need_all_rows_at_once():
    neighbours = (np.eye(60) + np.eye(60, k=1)) / 2
    model = nn.Sequential(nn.Linear(2, 1, rng=0), lambda h: neighbours @ h)
    history = nn.fit(
        model, X, LABELS, loss=lambda p, y: (np.arange(60) / 60 * (p[:, 0] - y) ** 2).mean(),
        batch_size=None, progress=False,
    )  # fmt: skip
    assert history.loss[-1] < history.loss[0]


def test_underflow_is_no_error():
    with np.errstate(all="raise"):
        model = fit([2, 2], X * 1e4, X[:, 0] > 0, validation=0.2)[0]
        assert nn.predict_proba(model, X * 1e4).min() == 0


def test_batches_are_cut_from_contiguous_rows():
    for x in pd.DataFrame(X), np.c_[X, X][:, 2:]:
        assert as_inputs(nn.MLP([2, 2]), x).flags.c_contiguous


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"patience": 2}, "add validation"),
        ({"validation": np.inf}, "share between 0 and 1"),
        ({"class_weight": {"cat": 2}}, "'cat', but the classes are 0, 1"),
        ({"class_weight": [1, 2, 3]}, "each class: 2"),
        ({"sample_weight": -np.ones(60)}, "negative"),
        ({"sample_weight": np.zeros(60)}, "weight 0"),
        ({"sample_weight": np.ones(60), "loss": lambda s, y: s.sum()}, "a value for each"),
        ({"augment": lambda x, rng: None}, "must return the changed batch"),
        ({"compile": "fast"}, "native"),
        ({"y": np.ma.masked_less(TARGETS, 0), "loss": nn.mse_loss}, "masked entry"),
    ],
)
def test_mistakes(options, cause):
    with pytest.raises(ValueError, match=cause):
        fit([2, 2], **options)


@pytest.mark.parametrize("options", [{}, {"class_weight": "balanced"}, {"sample_weight": [1] * 60}])
@pytest.mark.parametrize("count", [60, 2048])
def test_ignored_rows_do_not_lower_the_validation_loss(options, count):
    held = np.zeros((count, 2)), np.where(np.arange(count) < count / 2, -100, np.arange(count) % 2)
    loss = functools.partial(nn.cross_entropy, ignore_index=-100)
    history = fit([2, 2], lr=0, loss=loss, validation=held, epochs=1, **options)[1]
    assert history.validation_loss == pytest.approx([np.log(2)])


def test_validation_is_one_loss_over_all_rows():
    held = np.zeros((2048, 2)), np.repeat([0.0, 10.0], 1024)
    options = {"loss": lambda p, y: nn.mse_loss(p, y) ** 0.5, "validation": held, "epochs": 1}
    assert fit([2, 1], y=TARGETS, lr=0, **options)[1].validation_loss == pytest.approx([50**0.5])


@pytest.mark.parametrize("spell", [np.array, lambda y: np.eye(2)[y]])
def test_each_class_is_held_out_in_proportion(spell):
    y, model = spell((np.arange(100) < 10) * 1), nn.MLP([2, 2])
    model.classes_ = np.arange(2)
    held = [shuffled_rows(model, y, np.random.default_rng(seed))[:10] for seed in range(20)]
    assert all((rows < 10).sum() == 1 for rows in held) and len(np.unique(held)) > 70


def test_balanced_classes_count_the_sample_weights():
    x, y, weights = np.zeros((4, 2)), [0, 0, 1, 1], [1, 1, 5, 20]
    model = fit([2, 2], x, y, class_weight="balanced", sample_weight=weights)[0]
    assert nn.predict_proba(model, x)[0] == pytest.approx([0.5, 0.5])


def test_balancing_many_classes_takes_little_memory():
    model, y = nn.Module(), np.arange(5000)
    model.classes_, model.task_ = y, "multiclass"
    tracemalloc.start()
    class_weights(model, y, "balanced", np.ones(5000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * y.nbytes


@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize("frozen", [False, True])
def test_a_frozen_batch_norm_in_eval_mode_keeps_its_statistics(frozen, compile):
    model = nn.Sequential(nn.BatchNorm1d(2).eval(), nn.Linear(2, 2))
    for p in model[0].parameters():
        p.requires_grad = not frozen
    nn.fit(model, X + 1, LABELS, epochs=1, progress=False, compile=compile)
    assert (model[0].running_mean == 0).all() == frozen and not model[0].training


def test_a_layer_inside_a_lambda_is_trained_or_refused():
    hidden = nn.Linear(2, 2, rng=0)
    model, before = nn.Sequential(lambda x: hidden(x), nn.Linear(2, 2)), hidden.weight.tolist()
    with pytest.raises(ValueError, match=r"shape \(2, 2\).*inside a lambda"):
        nn.fit(model, X, LABELS)
    optimizer = nn.SGD(model.parameters() + hidden.parameters(), 0.1)
    nn.fit(model, X, LABELS, optimizer=optimizer, epochs=1, progress=False)
    assert hidden.weight.tolist() != before and hidden.weight.grad is None


def test_fit_leaves_no_gradients():
    assert all(p.grad is None for p in fit([2, 2], X[:33], LABELS[:33])[0].parameters())
