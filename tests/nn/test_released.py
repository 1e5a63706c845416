"""What users saved with commit 7f6bcb7 still opens."""

import pickle
import shutil

import numpy as np
import pytest

import nn
from tests.nn.released.write_format_2 import (
    HERE,
    NUMBERS,
    X,
    network,
    numbers_of,
    train,
    train_with_weights,
)


@pytest.fixture
def saved():
    return pickle.loads((HERE / "format_2_objects.pickle").read_bytes())


@pytest.mark.filterwarnings("ignore:f uses Tensors", "ignore:divide by zero")
def test_pickled_models_and_transformed_functions_give_the_same_results(saved):
    for f, arguments, expected in saved["calls"]:
        for _ in range(2):  # the second call runs compiled code
            np.testing.assert_allclose(numbers_of(f(*arguments)), expected, 1e-5, 1e-7)
    data, *functions = saved["others"]
    assert isinstance(data, nn.Dataset)
    assert functions == [nn.random_shift, nn.random_distortion, nn.load_dataset]


@pytest.mark.parametrize("compile", [False, True])
def test_pickled_optimisers_train_on(saved, compile):
    for (model, optimizer), expected in zip(saved["trained"], saved["later"]):
        assert "Linear" in repr(model)
        options = {"epochs": 2, "rng": 1, "progress": False, "compile": compile}
        history = nn.fit(model, X, NUMBERS, optimizer=optimizer, **options)
        np.testing.assert_allclose(history.loss, expected, 1e-5)


def test_a_saved_model_opens(saved):
    path, expected = HERE / "format_2_model.npz", saved["calls"][0][2]
    for model in nn.load_model(path), nn.load(network(), path).eval():
        np.testing.assert_allclose(model(X).data, expected, 1e-5, 1e-7)
        assert set(nn.predict(model, X)) == {"yes", "no"}


def test_a_half_finished_run_resumes(saved, tmp_path):
    path = shutil.copy(HERE / "format_2_run.npz", tmp_path)
    history, _ = train(network(), checkpoint=path)
    np.testing.assert_allclose(history.loss, saved["history"].loss, 1e-5)
    np.testing.assert_allclose(history.validation_loss, saved["history"].validation_loss, 1e-5)


def test_a_run_with_weights_and_dates_goes_on_as_it_began(tmp_path):
    path = shutil.copy(HERE / "format_2_weighted_run.npz", tmp_path)
    with pytest.raises(ValueError, match="other data"):
        train_with_weights(checkpoint=path, sample_weight=np.arange(24) % 3)
    train_with_weights(checkpoint=path, callback=lambda history: len(history.loss) == 3)
    model, history = train_with_weights(checkpoint=path)
    np.testing.assert_allclose(history.loss, np.load(HERE / "format_2_weighted_losses.npy"), 1e-5)
    assert [date.year for date in model.classes_] == [2020, 2021]
