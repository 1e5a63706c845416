"""Saving a model whole, going on from a checkpoint, and opening what version 0.1.0 saved."""

import functools
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import nn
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


def test_another_activation_is_a_warning(tmp_path):
    nn.save(nn.MLP([3, 4, 2], "tanh"), tmp_path / "model.npz")
    with pytest.warns(UserWarning, match=r"layer 1 was Tanh\(\), and is now ReLU"):
        nn.load(nn.MLP([3, 4, 2], "relu"), tmp_path / "model.npz")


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
