"""Saving a model whole, going on from a checkpoint, and opening what version 0.1.0 saved."""

import functools
import json
import pickle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import autograd
import nn
from autograd import Tensor
from autograd.compiler.recorder import Recorder
from autograd.support.files import written_whole
from tests.cases.operations import assert_all_close

RELEASED = Path(__file__).parent / "released"  # written by commit bb0331c
X = np.random.default_rng(0).normal(size=(24, 3))
Y = np.where(X[:, 0] > 0, "yes", "no")


def assert_same_state(a, b):
    assert list(a.state_dict()) == list(b.state_dict())
    assert_all_close(a.state_dict().values(), b.state_dict().values(), 0)


def test_what_the_release_saved_opens_predicts_and_trains_on(tmp_path):
    saved = pickle.loads((RELEASED / "objects.pickle").read_bytes())
    x, y = np.array(saved["x"]), saved["y"]
    model = nn.load(nn.MLP([3, 4, 2], "tanh", 0.25), RELEASED / "checkpoint.npz")
    np.testing.assert_allclose(model.eval()(x).data, saved["runs"][0]["output"], 1e-5)
    np.testing.assert_allclose(pickle.loads(saved["layers"][0])(x).data, saved["layers"][1], 1e-5)
    for run in saved["runs"]:  # SGD, then Adam
        model, optimizer, history = pickle.loads(run["pickled"])
        type(optimizer)(model.parameters(), 1).load_state_dict(optimizer.state_dict())
        assert (history.loss, history.best_epoch) == (run["loss"], None)
        model.task_ = "multiclass"
        assert (nn.predict(model, x) == np.argmax(run["output"], axis=1)).all()
        nn.save(model, tmp_path / "again.npz")
        np.testing.assert_allclose(
            nn.load_model(tmp_path / "again.npz")(x).data, run["output"], 1e-5
        )
        later = nn.fit(
            model, x, y, optimizer=optimizer, epochs=2, batch_size=4, rng=1, progress=False
        )
        np.testing.assert_allclose(later.loss, run["later_loss"], 1e-5)
    with pytest.raises(ValueError, match=r"format 1.*nn.load\(model, path\)"):
        nn.load_model(RELEASED / "checkpoint.npz")


def test_a_model_is_rebuilt_with_its_nesting_dtypes_and_shared_or_frozen_weights(tmp_path):
    shared = nn.Linear(3, 3, False, np.float64)
    model = nn.Sequential(nn.Standardize(X), shared, shared, nn.MLP([3, 4, 2], "softplus", 0.1))
    model[3][0].bias.requires_grad = False
    nn.save(model, tmp_path / "model.npz")
    again = nn.load_model(tmp_path / "model.npz")
    assert_same_state(again, model)
    assert repr(again) == repr(model) and again[1].weight is again[2].weight and not again.training
    assert [p.requires_grad for p in again.parameters()] == [True, True, False, True, True]


class Linear(nn.Linear):
    """It has the name of a built-in layer."""


def with_extra_parameter():
    model = nn.MLP([3, 2])
    model.scale = nn.Parameter(1.0)
    return model


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "make",
    [lambda: Linear(3, 2), lambda: nn.Sequential(nn.Linear(3, 2), np.sin), with_extra_parameter],
)
def test_a_users_own_model_needs_load(make, tmp_path):
    nn.save(model := make(), tmp_path / "model.npz")
    with pytest.raises(ValueError, match=r"nn.load\(model, path\)"):
        nn.load_model(tmp_path / "model.npz")
    assert_same_state(nn.load(make(), tmp_path / "model.npz"), model)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"in_features": 10**12}, "damaged.*shape"),
        ({"type": "History"}, "History, which is not built in"),
        ({"colour": 1}, "damaged.*colour"),
        ({"type": []}, "damaged"),
        ({"padding": " " * 2**22}, "over 4,194,304 characters"),
    ],
    ids=range(5),
)
def test_a_wrong_description_builds_nothing(change, cause, tmp_path):
    nn.save(nn.MLP([3, 2]), path := tmp_path / "model.npz")
    arrays = dict(np.load(path))
    description = json.loads(str(arrays["__chalkgrad__/model"]))
    description["layers"]["0"] |= change
    np.savez(path, **arrays | {"__chalkgrad__/model": json.dumps(description)})
    with pytest.raises(ValueError, match=f"model.npz.*{cause}"):
        nn.load_model(path)


def test_another_activation_is_refused_unless_only_the_weights_are_asked_for(tmp_path):
    nn.save(saved := nn.MLP([3, 4, 2], "tanh"), path := tmp_path / "model.npz")
    before = (model := nn.MLP([3, 4, 2], "relu")).state_dict()
    with pytest.raises(ValueError, match=r"layer 1 was Tanh\(\), and is now ReLU.*np.load"):
        nn.load(model, path)
    assert_all_close(model.state_dict().values(), before.values(), 0)
    model.load_state_dict(np.load(path))
    assert_same_state(model, saved)
    assert_same_state(
        nn.load(nn.Sequential(nn.Linear(3, 4), np.tanh, nn.Linear(4, 2)), path), saved
    )


class WithFunction(nn.Module):
    def __init__(self, function):
        self.layer, self.function = nn.Linear(3, 2), function


@pytest.mark.parametrize("make", [WithFunction, lambda f: nn.Sequential(nn.Linear(3, 2), f)])
@pytest.mark.parametrize(
    ("saved", "same", "other"),
    [(autograd.relu, nn.ReLU(), autograd.sigmoid), (nn.Tanh(), np.tanh, autograd.relu)],
)
def test_an_activation_is_compared_as_a_function_too(make, saved, same, other, tmp_path):
    nn.save(model := make(saved), path := tmp_path / "model.npz")
    assert_same_state(nn.load(make(same), path), model)
    with pytest.raises(ValueError, match="another model: layer .* was"):
        nn.load(make(other), path)


def test_two_weights_do_not_go_into_one_tied_weight(tmp_path):
    nn.save(two := nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2)), tmp_path / "model.npz")
    tied = nn.Sequential(*[nn.Linear(2, 2)] * 2)
    with pytest.raises(ValueError, match="one tied weight"):
        nn.load(tied, tmp_path / "model.npz")
    with pytest.raises(ValueError, match="one tied weight"):
        tied.load_state_dict(two.state_dict())


class Projection(nn.Module):
    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.matrix, self.pair = rng.normal(size=(3, 3)), (rng.normal(size=3), rng.permutation(3))
        self.scale, self.late = Tensor(rng.normal(size=3)), None
        self.head = nn.Linear(3, 2, rng=rng)

    def forward(self, x):
        return self.head(((x @ self.matrix + self.pair[0]) * self.scale)[:, self.pair[1]])


def test_plain_arrays_and_frozen_tensors_are_saved_and_not_trained(tmp_path):
    model, other, path = Projection(0), Projection(1), tmp_path / "model.npz"
    nn.fit(model, X, Y, epochs=1, progress=False)
    assert (model.scale == Projection(0).scale).all() and len(model.parameters()) == 2
    model.late, users_own, other.scale.requires_grad = Tensor([7.0]), other.matrix, True
    nn.save(model, path)
    assert (nn.load(other, path).scale == model.scale).all() and other.late.detach().item() == 7
    assert (users_own == Projection(1).matrix).all()
    nn.save(other, path)  # now the scale is a parameter
    assert (nn.load(Projection(2), path)(X) == model(X)).all()
    np.savez(path, __chalkgrad_format__=1, **model.state_dict())
    assert (nn.load(Projection(0), path)(X) == model(X)).all()


def test_labels_never_come_back_as_text(tmp_path):
    y, model, path = pd.cut(X[:, 0], 2), nn.MLP([3, 2]), tmp_path / "run.npz"
    for epochs in 1, 2:
        nn.fit(model, X, y, epochs=epochs, checkpoint=path, progress=False)
    with pytest.raises(ValueError, match=r"astype\(str\)"):
        nn.save(model, tmp_path / "model.npz")
    with pytest.raises(ValueError, match="only as text.*set model.classes_"):
        nn.load_model(path)
    (again := nn.MLP([3, 2])).classes_ = model.classes_
    assert nn.predict(nn.load(again, path), X).tolist() == nn.predict(model, X).tolist()


def test_a_model_that_load_would_refuse_is_not_trained(tmp_path, monkeypatch):
    monkeypatch.setattr("nn.files.checkpoint.LONGEST_DESCRIPTION", 100)
    with pytest.raises(ValueError, match="too many layers"):
        (job := Job(tmp_path / "run.npz"))()
    assert job.steps == 0 and not list(tmp_path.iterdir())


class Job:
    """One call of fit that uses every kind of state. `stop_at` is the step of a Ctrl-C."""

    def __init__(self, path, seed=0, stop_at=None, **changes):
        layers = nn.Linear(3, 4, rng=0), nn.BatchNorm1d(4), nn.Dropout(0.2, np.random.MT19937(seed))
        self.model = changes.pop("model", None) or nn.Sequential(*layers, nn.Linear(4, 2, rng=1))
        self.optimizer = nn.AdamW(self.model.parameters(), changes.pop("lr", 0.3))
        self.steps, self.stop_at = 0, stop_at
        self.options = {
            **{"x": X, "y": Y, "epochs": 6, "batch_size": 6, "validation": 0.25, "patience": 3},
            **{"schedule": "cosine", "class_weight": "balanced", "augment": self.noise},
            **{"rng": np.random.default_rng(seed), "checkpoint": path, "progress": False},
        } | changes

    def noise(self, x, rng):
        self.steps += 1
        if self.steps == self.stop_at:
            raise KeyboardInterrupt
        return x + rng.normal(0, 0.1, x.shape)

    def __call__(self):
        self.history = nn.fit(self.model, optimizer=self.optimizer, **self.options)
        self.history.seconds = len(self.history.seconds)
        return self

    def assert_ends_like(self, other):
        assert self.history == other.history
        assert_same_state(self.model, other.model)
        assert_same_state(self.optimizer, other.optimizer)


@pytest.mark.parametrize("stop_at", [2, 4, 11])
@pytest.mark.parametrize("same_objects", [False, True])
def test_an_interrupted_run_ends_bit_for_bit_like_an_unbroken_one(stop_at, same_objects, tmp_path):
    # Seeds this large count as chosen by NumPy, so the saved random state must win.
    path, whole = tmp_path / "run.npz", Job(None, 2**100)()
    with pytest.raises(KeyboardInterrupt):
        (job := Job(path, 2**100, stop_at))()
    job = job if same_objects else Job(path, None)
    job.steps, job.stop_at = 0, None
    job().assert_ends_like(whole)
    assert job.steps == whole.steps - (stop_at - 1) // 3 * 3
    assert_same_state(nn.load_model(path), whole.model)
    Job(path, None, stop_at=1)().assert_ends_like(whole)  # a finished run takes no more steps


@pytest.mark.parametrize("backend", ["numpy", pytest.param("native", marks=pytest.mark.slow)])
def test_a_compiled_run_resumes_too(backend, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        Job(tmp_path / "run.npz", stop_at=5, compile=backend)()
    Job(tmp_path / "run.npz", compile=backend)().assert_ends_like(Job(None, compile=backend)())


@pytest.mark.filterwarnings("error")
def test_saving_and_validating_need_no_new_recording(tmp_path, monkeypatch):
    recordings, start = [], Recorder.__init__
    monkeypatch.setattr(Recorder, "__init__", lambda *a, **k: recordings.append(start(*a, **k)))
    Job(tmp_path / "run.npz", patience=None, compile=True)()
    assert len(recordings) == 1


def test_a_run_goes_on_after_a_callback_and_for_more_epochs(tmp_path):
    job = functools.partial(Job, tmp_path / "run.npz", schedule=None, patience=None)
    for _ in range(2):
        assert len(job(epochs=3, callback=lambda h: len(h.loss) == 2)().history.loss) == 2
    job()().assert_ends_like(job(checkpoint=None)())
    with pytest.raises(ValueError, match="6 epochs, more than 2"):
        job(epochs=2)()
    assert job(epochs=2, resume=False)().steps == 6


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model": nn.MLP([3, 2])}, "another model"),
        ({"x": X + 1e-9}, "other data"),
        ({"y": Y[::-1]}, "other data"),
        ({"class_weight": None}, "other data"),
        ({"lr": 0.1}, "lr=0.3, not 0.1"),
        ({"epochs": 7}, "epochs=2, not 7"),
        ({"schedule": "linear"}, "another schedule"),
        ({"rng": np.random.default_rng(1)}, "seed=0, not 1"),
        ({"loss": functools.partial(nn.cross_entropy, label_smoothing=0.1)}, "label_smoothing=0.1"),
    ],
)
def test_another_runs_checkpoint_is_refused_and_kept(changes, cause, tmp_path):
    Job(path := tmp_path / "run.npz", epochs=2)()
    content, job = path.read_bytes(), Job(path, **{"epochs": 2} | changes)
    before = job.model.state_dict()
    with pytest.raises(ValueError, match=f"run.npz is from a run with .*{cause}"):
        job()
    assert_all_close(job.model.state_dict().values(), before.values(), 0)
    assert path.read_bytes() == content


def test_a_run_removes_only_its_own_half_written_files(tmp_path):
    killed, other = (written_whole(tmp_path / name) for name in ("run.npz", "other.npz"))
    with other, killed.__enter__():
        Job(tmp_path / "run.npz", epochs=1)()
    assert sorted(file.name for file in tmp_path.iterdir()) == ["other.npz", "run.npz"]


def test_a_saved_model_is_not_overwritten_by_a_run(tmp_path):
    nn.save(nn.MLP([3, 2]), tmp_path / "model.npz")
    with pytest.raises(ValueError, match="not a run"):
        Job(tmp_path / "model.npz")()


def test_a_callback_that_was_interrupted_runs_again(tmp_path):
    def job(path, interrupt_at=None):
        def callback(history):
            if len(history.loss) == interrupt_at:
                raise KeyboardInterrupt
            made.optimizer.lr /= 2

        return (made := Job(path, callback=callback))()

    with pytest.raises(KeyboardInterrupt):
        job(tmp_path / "run.npz", interrupt_at=2)
    job(tmp_path / "run.npz").assert_ends_like(job(None))


class Editable(nn.Module):
    def __init__(self, seed=0, ending=lambda self, scores: scores):
        self.body, self.ending = nn.MLP([3, 4, 2], dropout=0.1, rng=seed), ending

    def forward(self, x):
        return self.ending(self, self.body(x))


def train(model, path, epochs=3, **options):
    return nn.fit(model, X, Y, epochs=epochs, checkpoint=path, rng=0, progress=False, **options)


@pytest.mark.parametrize("epochs", [3, 4])
@pytest.mark.parametrize(
    ("ending", "factor"),
    [
        (lambda self, scores: scores, 1.001),
        (lambda self, scores: np.tanh(scores), 1),
        (lambda self, scores: scores * 2 if self.training else scores, 1),
        (lambda self, scores: 2 * scores - scores.detach(), 1),
    ],
    ids=["loss", "forward", "only in training", "only the gradient"],
)
def test_an_edit_inside_the_loss_or_the_model_is_refused(ending, factor, epochs, tmp_path):
    train(Editable(), path := tmp_path / "run.npz", loss=lambda s, y: nn.cross_entropy(s, y))
    model = Editable(ending=ending)
    with pytest.raises(ValueError, match="another loss or forward"):
        train(model, path, epochs, loss=lambda s, y: factor * nn.cross_entropy(s, y))
    assert_same_state(model, Editable())


def test_an_optimiser_over_other_layers_is_refused(tmp_path):
    def run(layer):
        model = nn.MLP([3, 3, 3, 2], rng=0)
        train(model, tmp_path / "run.npz", optimizer=nn.SGD(model[layer].parameters(), 0.1))

    run(0)
    with pytest.raises(ValueError, match="trained parameters=.*0.weight.*not.*2.weight"):
        run(2)


def test_a_finished_run_does_not_replace_other_starting_weights(tmp_path):
    history = train(trained := Editable(), path := tmp_path / "run.npz")
    with pytest.raises(ValueError, match="finished run from other starting weights"):
        train(stranger := Editable(1), path)
    assert_same_state(stranger, Editable(1))
    assert train(trained, path).loss == train(Editable(), path).loss == history.loss
    assert train(stranger, path, 4).loss == train(Editable(), None, 4).loss


def test_what_a_callback_changes_in_the_model_is_resumed(tmp_path):
    def run(path, epochs):
        model = Editable()
        model.body[0].weight.requires_grad = False

        def callback(history):
            if len(history.loss) == 1:
                model.body[0].weight.requires_grad, model.body[2].p = True, 0.5

        train(model, path, epochs, callback=callback)
        return model

    run(tmp_path / "run.npz", 2)
    assert_same_state(run(tmp_path / "run.npz", 4), run(None, 4))


def test_a_callback_may_change_the_momentum_of_a_batch_norm(tmp_path):
    def run(path, epochs):
        model = nn.Sequential(nn.BatchNorm1d(3), nn.Linear(3, 2, rng=0))

        def callback(history):
            model[0].momentum /= 2

        train(model, path, epochs, callback=callback)
        return model

    run(tmp_path / "run.npz", 2)
    assert_same_state(run(tmp_path / "run.npz", 4), run(None, 4))


def test_groups_are_saved_and_compared(tmp_path):
    def run(path, epochs, lr=0.01):
        model = nn.MLP([3, 4, 2], rng=0)
        groups = [{"params": model[0].parameters(), "lr": lr}, {"params": model[2].parameters()}]
        return train(model, path, epochs, optimizer=nn.AdamW(groups, 0.1)).loss

    run(path := tmp_path / "run.npz", 2)
    assert run(path, 4) == run(None, 4)
    with pytest.raises(ValueError, match="trained parameters=.*lr_factor"):
        run(path, 5, lr=0.02)


def test_what_is_written_grows_in_proportion_to_the_epochs(tmp_path, monkeypatch):
    lengths = []

    def note_length(run):
        return SimpleNamespace(write=lambda path: lengths.append(len(run.history.loss)))

    monkeypatch.setattr("nn.fitting.run.Run.checkpoint", note_length)
    monkeypatch.setattr("nn.fitting.run.time", SimpleNamespace(monotonic=lambda: 0))
    train(nn.Linear(3, 2), tmp_path / "run.npz", 1001)
    assert lengths[:199] == list(range(1, 200)) and lengths[-1] == 1001
    assert sum(lengths) < 130 * 1001  # all epochs would be 500 times 1001


def test_a_numpy_number_in_a_model_is_saved(tmp_path):
    first, second = nn.Linear(1, 1), nn.Linear(1, 1)
    first.mean, second.mean = np.mean([1.0, 2.0]), np.mean([7.0])
    nn.save(first, tmp_path / "model.npz")
    assert repr(nn.load(second, tmp_path / "model.npz").mean) == repr(first.mean)
