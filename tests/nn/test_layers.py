"""The layers that follow an MLP, against PyTorch and against finite differences."""

import itertools
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nn
from autograd import Tensor, assert_gradients
from nn.fitting.steps import eager_step
from tests.cases.operations import assert_all_close

rng = np.random.default_rng(0)
IMAGES, IDS = rng.normal(size=(2, 4, 7, 6)), np.array([[0, 2, 2], [4, 1, 2]])
LAYERS = [
    ("Conv2d", (4, 3, 3), IMAGES),
    ("Conv2d", (4, 2, (2, 3), (2, 1), (1, 2), (2, 1), 2, False), IMAGES),
    ("Conv2d", (4, 4, (4, 2), 1, "same", (1, 3), 4), IMAGES),
    ("Conv2d", (4, 1, 1, 3, "valid"), IMAGES[0]),
    ("Conv2d", (4, 2, (7, 6)), IMAGES),
    ("Conv2d", (4, 2, 3, 1, 2, 1, 1, True, "reflect"), IMAGES),
    ("Conv2d", (4, 2, 3, 1, 1, 1, 1, True, "circular"), IMAGES),
    ("MaxPool2d", (2,), IMAGES),
    ("MaxPool2d", ((3, 2), None, 1), IMAGES[0]),
    ("MaxPool2d", (3, 2, 1), IMAGES),
    ("MaxPool2d", (2, 1, 0, 2), IMAGES),
    ("GELU", (), 3 * IMAGES[0]),
    ("GELU", ("tanh",), 3 * IMAGES[0]),
    ("SiLU", (), IMAGES[0]),
    ("LeakyReLU", (0.2,), IMAGES[0].round()),
    ("Softplus", (2,), IMAGES[0]),
    ("Softplus", (0.5, 0.3), IMAGES[0]),
    ("Flatten", (), IMAGES),
    ("Flatten", (0, 2), IMAGES),
    ("Embedding", (5, 3), IDS),
    ("Embedding", (5, 3, -3), IDS),
    ("LayerNorm", (6,), IMAGES[0]),
    ("LayerNorm", ((7, 6), 0.1, True, False), IMAGES[0]),
    ("LayerNorm", (6, 1e-5, False), IMAGES[0, 0]),
    ("BatchNorm1d", (6,), IMAGES[0, 0]),
    ("BatchNorm1d", (7, 0.1, None), IMAGES[0]),
    ("BatchNorm1d", (6, 1e-5, 0.5, False), IMAGES[0, 0]),
    ("BatchNorm1d", (6, 1e-5, 0.1, True, False), IMAGES[0, 0]),
]
every_layer = pytest.mark.parametrize(
    ("name", "args", "x"), LAYERS, ids=[f"{name}{args}" for name, args, _ in LAYERS]
)


def make(name, args):
    options = {"dtype": np.float64, "rng": 0} if re.search("Conv|Embedding|Norm", name) else {}
    layer = getattr(nn, name)(*args, **options)
    for p in layer.parameters():
        p.data += rng.normal(size=p.shape)
    return layer


@pytest.mark.filterwarnings("ignore:Using padding")
@every_layer
def test_values_gradients_and_state_equal_pytorchs(torch, name, args, x):
    ours, theirs = make(name, args), getattr(torch.nn, name)(*args).double()
    theirs.load_state_dict({key: torch.tensor(w) for key, w in ours.state_dict().items()})
    assert list(ours.state_dict()) == list(theirs.state_dict())
    assert list(dict(ours.named_parameters())) == list(dict(theirs.named_parameters()))
    for scale, training in (1, True), (2, True), (1, False):
        tracked = x.dtype.kind == "f"
        a = Tensor(x * scale if tracked else x, tracked)
        b = torch.tensor(a.data, requires_grad=tracked)
        out, expected = ours.train(training)(a), theirs.train(training)(b)
        out.backward(seed := rng.normal(size=out.shape))
        expected.backward(torch.tensor(seed))
        found = [out.data, *(p.grad for p in [*ours.parameters(), *[a] * tracked])]
        right = [expected.detach(), *(p.grad for p in [*theirs.parameters(), *[b] * tracked])]
        found, right = (
            [*found, *ours.state_dict().values()],
            [*right, *theirs.state_dict().values()],
        )
        assert_all_close(found, [value.numpy() for value in right], 1e-11)


@pytest.mark.parametrize(
    ("name", "args", "x"),
    [
        ("Conv2d", (2, 2, 2, 1, 1), IMAGES[:1, :2, :2, :3]),
        ("MaxPool2d", (2,), IMAGES[:1, :1, :4, :3]),
        ("MaxPool2d", (2, 1), IMAGES[:1, :1, :3, :3]),
        ("Flatten", (), IMAGES[0, :2, :2, :2]),
        ("Embedding", (5, 2), IDS),
        ("LayerNorm", (3,), IMAGES[0, 0, :2, :3]),
        ("BatchNorm1d", (2,), IMAGES[0, 0, :3, :2]),
    ],
)
def test_gradcheck(name, args, x):
    layer = make(name, args)
    assert_gradients(layer, x, wrt=layer.parameters())


@every_layer
def test_a_saved_copy(name, args, x, tmp_path):
    layer = make(name, args)
    nn.save(layer, tmp_path / "layer.npz")
    again = nn.load_model(tmp_path / "layer.npz")
    assert repr(again) == repr(layer) and np.all(again(x) == layer.eval()(x))


def cnn():
    return nn.Sequential(
        *(nn.Conv2d(4, 3, 3, padding=1, dtype=float, rng=0), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(3, 2, 2, dtype=float, rng=0), nn.Flatten(), nn.BatchNorm1d(8, dtype=float)),
        nn.Linear(8, 3, dtype=float, rng=0),
    )


def text_model():
    return nn.Sequential(
        *(nn.Embedding(5, 2, 0, dtype=float, rng=0), nn.LayerNorm(2, dtype=float), nn.Flatten()),
        *(nn.BatchNorm1d(6, momentum=None, dtype=float), nn.Linear(6, 3, dtype=float, rng=0)),
    )


@pytest.mark.parametrize(("build", "x"), [(cnn, IMAGES), (text_model, IDS)])
@pytest.mark.parametrize("backend", ["numpy", pytest.param("native", marks=pytest.mark.slow)])
def test_compiled_steps_equal_eager_ones(build, x, backend, program):
    if backend == "native":
        program("cc")
    runs = []
    for make_step in eager_step, lambda *parts: nn.compile_step(*parts, backend):
        model = build()
        step = make_step(model, nn.cross_entropy, nn.SGD(model.parameters(), 0.05, 0.5))
        losses = [step(np.roll(x, i), np.array([i % 3, 1])) for i in range(4)]
        runs.append([np.array(losses), *model.state_dict().values()])
    assert_all_close(*runs, 1e-9)
    if build is text_model:
        with pytest.raises(ValueError, match="from 0 to 4, not -1"):
            step(x - 1, np.array([0, 1]))
        assert_all_close(model.state_dict().values(), runs[1][1:], 0)


def test_ceil_mode_equals_pytorchs(torch):
    for kernel, stride, padding in itertools.product((2, 3, 4), (1, 2, 3, 5), (0, 1)):
        ours, theirs = (
            m.MaxPool2d(kernel, stride, padding, ceil_mode=True) for m in (nn, torch.nn)
        )
        assert_all_close([ours(IMAGES)], [theirs(torch.tensor(IMAGES)).numpy()], 0)


def test_tied_maxima_share_the_gradient():
    x = Tensor([[[5.0, 5.0], [1.0, 0.0]]], requires_grad=True)
    nn.MaxPool2d(2)(x).backward()
    assert x.grad.tolist() == [[[0.5, 0.5], [0, 0]]]


def test_dropouts_second_argument_is_not_inplace():
    with pytest.raises(TypeError, match="not inplace"):
        nn.Dropout(0.5, True)


def test_standardize_takes_rounding_for_a_constant():
    assert nn.Standardize([0.3, 0.1 + 0.2, 0.3])([0.31]).item() == pytest.approx(0.01)
    assert nn.Standardize([1e-20, 3e-20])([3e-20]).item() == pytest.approx(1)


def test_batch_norm_trains_when_one_row_is_left_over():
    model = nn.Sequential(nn.BatchNorm1d(6), nn.Linear(6, 2))
    nn.fit(model, IMAGES[0, 0], np.arange(7) % 2, batch_size=3, epochs=1, progress=False)
    assert model[0].num_batches_tracked.item() == 2


def test_standardize_keeps_large_numbers_apart_and_constants_finite():
    table = pd.DataFrame({"time": 1.7e9 + np.array([0, 2]), "same": 0.1})
    layer = nn.Standardize(table)
    assert layer(table).tolist() == layer(table[["same", "time"]]).tolist() == [[-1, 0], [1, 0]]
    assert not layer.parameters() and list(layer.state_dict()) == ["mean", "std"]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: nn.Conv2d(1, 2, 3)(np.ones((5, 784))), r"reshape\(-1, 1, 28, 28\)"),
        (lambda: nn.Conv2d(1, 2, 3)(IMAGES), r"\(examples, 1, height, width\)"),
        (lambda: nn.Conv2d(1, 2, 3)(IMAGES[0]), r"not \(4, .*x\[:, None\]"),
        (lambda: nn.Conv2d(4, 2, 7)(IMAGES), "as large as its window"),
        (lambda: nn.Conv2d(4, 3, 3, groups=2), "must divide"),
        (lambda: nn.Conv2d(4, 3, 3, 2, "same"), "stride of 1"),
        (lambda: nn.Conv2d(4, 3, 0), "kernel_size"),
        (lambda: nn.MaxPool2d(2, padding=2), "at most half"),
        (lambda: nn.MaxPool2d(2, 1, 1, 3)(np.ones((1, 2, 2))), "meets only padding"),
        (lambda: nn.GELU("fast"), "tanh"),
        (lambda: nn.Linear(1, 1)(np.array([0], "datetime64[ns]")), "dates"),
        (lambda: nn.Embedding(3, 2)([3]), "from 0 to 2, not 3"),
        (lambda: nn.Embedding(3, 2)([0.5]), "not 0.5"),
        (lambda: nn.LayerNorm(3)(np.ones((2, 1))), r"shape \(3,\)"),
        (lambda: nn.BatchNorm1d(3)(np.ones((1, 3))), "at least 2 examples"),
        (lambda: nn.BatchNorm1d(3)(np.ones((4, 1))), r"\(examples, 3\)"),
        (lambda: nn.Standardize(np.eye(3))(np.ones((4, 1))), r"shape \(3,\)"),
        (lambda: nn.random_shift(np.ones((2, 10)), rng), "square images"),
    ],
)
def test_mistakes(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


@pytest.mark.parametrize("shape", [(500, 49), (500, 7, 7), (500, 1, 7, 7), (500, 7, 7, 1)])
def test_a_shift_moves_each_image_by_up_to_n_pixels(shape):
    x = np.zeros((500, 49), np.float32)
    x[:, 24] = 1
    moved = nn.random_shift(x.reshape(shape), np.random.default_rng(0), 1)
    assert (moved.shape, moved.dtype, moved.sum()) == (shape, np.float32, 500)
    assert set(moved.reshape(500, 49).argmax(1)) == {16, 17, 18, 23, 24, 25, 30, 31, 32}


@pytest.mark.parametrize("change", [nn.random_shift, nn.random_distortion])
def test_photos_as_bytes_with_the_colours_last_change_in_the_same_way(change):
    photos = rng.integers(256, size=(4, 9, 7, 3), dtype=np.uint8)
    expected = change(photos.transpose(0, 3, 1, 2).astype(np.float32), np.random.default_rng(0))
    assert (change(photos, np.random.default_rng(0)) == expected.transpose(0, 2, 3, 1)).all()


@pytest.mark.parametrize("change", [nn.random_shift, nn.random_distortion])
@pytest.mark.parametrize("shape", [(5, 8, 4, 4), (5, 4, 4, 3), (5, 9, 9, 8)])
def test_the_channel_axis_is_asked_for_where_the_shape_does_not_show_it(change, shape):
    x = rng.random(shape)
    with pytest.raises(ValueError, match="channels_last=False or"):
        change(x, rng)
    first = change(x, np.random.default_rng(0), channels_last=False)
    last = change(np.moveaxis(x, 1, 3), np.random.default_rng(0), channels_last=True)
    assert (first[:, 0] == change(x[:, 0], np.random.default_rng(0))).all()
    assert (first == np.moveaxis(last, 3, 1)).all()


def test_a_distortion_has_the_size_that_was_asked_for():
    # The channels hold each pixel's own row and column, so the result says where it came from.
    x = np.tile(np.indices((13, 19), np.float32), (1000, 1, 1, 1))

    def moves(*amounts):
        return (nn.random_distortion(x, np.random.default_rng(0), *amounts) - x)[:, :, 6, 13]

    assert not moves(0, 0, 0, 0).any()
    assert np.abs(moves(2, 0, 0, 0)).max(0) == pytest.approx([2, 2], abs=0.02)
    assert np.abs(moves(0, 30, 0, 0)).max(0) == pytest.approx([2, 4 - 12**0.5], abs=0.02)
    assert np.abs(moves(0, 0, 0.25, 0)).max(0) == pytest.approx([0, 1], abs=0.02)
    assert moves(0, 0, 0, 1.5).std(0) == pytest.approx([1.5, 1.5], abs=0.1)


@pytest.mark.slow
def test_the_documented_cnn_reaches_99_percent(mnist_folder):
    page = (Path(__file__).parents[2] / "docs/images.md").read_text("utf-8")
    exec(page.split("```python")[1].split("```")[0], names := {})
    assert names["train_cnn"](mnist_folder) >= 0.99
