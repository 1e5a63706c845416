"""Checkpoints and data sets, as users really have them."""

import errno
import functools
import gzip
import hashlib
import http.server
import io
import os
import pickle
import sys
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest

import nn
from nn import datasets
from tests.cases.operations import assert_all_close

rng = np.random.default_rng(0)
ARRAYS = [
    rng.integers(top, size=size, dtype=np.uint8)
    for top, size in [(256, (6, 4, 4)), (3, 6), (256, (2, 4, 4)), (3, 2)]
]
NAMES = list(datasets.MNIST_MD5)


def idx(array, shape=None, code=8):
    return (
        bytes([0, 0, code, array.ndim])
        + np.array(shape or array.shape, ">u4").tobytes()
        + array.tobytes()
    )


def write_folder(folder, rename=str, pack=gzip.compress):
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in zip(NAMES, ARRAYS):
        (folder / rename(name)).write_bytes(pack(idx(array)))
    return folder


def assert_is_the_sample(data):
    expected = [
        a.reshape(len(a), -1) / np.float32(255) if a.ndim > 1 else a.astype(np.int64)
        for a in ARRAYS
    ]
    assert_all_close(data, expected, 0)


@pytest.mark.parametrize(
    ("inside", "rename", "pack"),
    [
        (".", str, gzip.compress),
        (".", str, bytes),
        (".", lambda name: name[:-3], bytes),
        (".", lambda name: name[:-3].replace("-idx", ".idx"), bytes),
        (".", lambda name: name.replace("t10k", "qmnist-test"), gzip.compress),
        ("FashionMNIST/raw", str, bytes),
        ("MNIST/raw", str, gzip.compress),
    ],
)
def test_every_layout_gives_the_same_arrays(tmp_path, inside, rename, pack):
    write_folder(tmp_path / inside, rename, pack)
    assert_is_the_sample(nn.load_dataset(tmp_path))


def test_keras(tmp_path):
    np.savez_compressed(tmp_path / "mnist.npz", **dict(zip(nn.Dataset._fields, ARRAYS)))
    assert_is_the_sample(nn.load_dataset(tmp_path / "mnist.npz"))
    assert_is_the_sample(nn.load_dataset(tmp_path))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(idx(ARRAYS[0]))[:-20], "cut off"),
        (idx(ARRAYS[0])[:-1], "cut off"),
        (idx(ARRAYS[0])[:6], "cut off"),
        (b"", "cut off"),
        (b"\n<!DOCTYPE html><title>403</title>", "HTML page"),
        (idx(ARRAYS[0][:5]), "5 images, but .* has 6 labels"),
        (idx(ARRAYS[0], (2**31, 28, 28)), "over the limit"),
        (idx(ARRAYS[1]), "must hold images"),
    ],
    ids=range(8),
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, content, cause):
    (write_folder(tmp_path) / NAMES[0]).write_bytes(content)
    with pytest.raises(ValueError, match=f"{NAMES[0]}.*{cause}"):
        nn.load_dataset(tmp_path)


def test_download_verifies_falls_back_and_caches(tmp_path, monkeypatch):
    good = write_folder(tmp_path / "good")
    write_folder(tmp_path / "bad", pack=lambda content: b"<html>")
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *args):
            requests.append(self.path)

    with http.server.HTTPServer(
        ("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        mirrors = [
            f"http://127.0.0.1:{server.server_port}/{name}/" for name in ("gone", "bad", "good")
        ]
        sums = {name: hashlib.md5((good / name).read_bytes()).hexdigest() for name in NAMES}
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(datasets, "MNIST_MD5", sums)
        monkeypatch.setattr(datasets, "MNIST_MIRRORS", mirrors[:2])
        with pytest.raises(OSError, match="404.*wrong checksum"):
            nn.load_dataset("mnist")
        cache = tmp_path / "cache/chalkgrad/mnist"
        assert not list(cache.iterdir())

        monkeypatch.setattr(datasets, "MNIST_MIRRORS", mirrors)
        assert_is_the_sample(nn.load_dataset("mnist"))
        (cache / NAMES[1]).write_bytes(b"damaged")
        requests.clear()
        assert_is_the_sample(nn.load_dataset("mnist"))
        assert {Path(path).name for path in requests} == {NAMES[1]}
        server.shutdown()


def test_real_mnist_has_the_checksums_that_we_download_by(mnist_folder):
    for name, md5 in datasets.MNIST_MD5.items():
        assert hashlib.md5((mnist_folder / name).read_bytes()).hexdigest() == md5


def test_a_checkpoint_round_trip(tmp_path):
    model, other = (nn.MLP([3, 4, 2], rng=seed) for seed in (0, 1))
    model.file, other.file = nn.Parameter(1.0), nn.Parameter(2.0)
    nn.save(model, tmp_path / "weights")
    nn.load(other, tmp_path / "weights")
    assert_all_close(other.state_dict().values(), model.state_dict().values(), 0)
    assert [path.name for path in tmp_path.iterdir()] == ["weights"]


def test_format_version_1_still_opens():
    model = nn.load(nn.MLP([2, 2, 1]), Path(__file__).parent / "released/checkpoint_v1.npz")
    assert [w.ravel().tolist() for w in model.state_dict().values()] == [
        [1, 2, 3, 4],
        [5, 6],
        [7, 8],
        [9],
    ]


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "weights.npz"
    path.write_bytes(b"old")
    monkeypatch.setattr(np, "save", lambda *args, **kwargs: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        nn.save(nn.MLP([2, 2]), path)
    assert [p.read_bytes() for p in tmp_path.iterdir()] == [b"old"]


def npz(**changes):
    arrays = {"__chalkgrad_format__": 1, **nn.MLP([3, 4, 2]).state_dict(), **changes}
    np.savez(file := io.BytesIO(), **{k: v for k, v in arrays.items() if v is not None})
    return file.getvalue()


def huge_header():
    header = {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6)}
    with (
        zipfile.ZipFile(file := io.BytesIO(), "w") as archive,
        archive.open("w.npy", "w") as member,
    ):
        np.lib.format.write_array_header_1_0(member, header)
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (npz()[:-30], "cut off"),
        (pickle.dumps({}), "pickle"),
        (npz(extra=np.array([{}])), "pickle"),
        (npz(**{"2.bias": np.zeros(3)}), r"2.bias has shape \(3,\)"),
        (npz(**{"2.bias": None}), "missing: .'2.bias'"),
        (npz(__chalkgrad_format__=3), "version 3"),
        (npz(__chalkgrad_format__=None), "no format version"),
        (huge_header(), "over the limit"),
    ],
    ids=range(8),
)
def test_a_bad_checkpoint_changes_nothing(tmp_path, content, cause):
    model = nn.MLP([3, 4, 2])
    before = model.state_dict()
    (tmp_path / "weights.npz").write_bytes(content)
    with pytest.raises(ValueError, match=f"weights.npz.*{cause}"):
        nn.load(model, tmp_path / "weights.npz")
    assert_all_close(model.state_dict().values(), before.values(), 0)


def keras_file(folder, images=lambda x: x, labels=lambda y: y, rename=str):
    arrays = [change(array) for change, array in zip([images, labels] * 2, ARRAYS)]
    np.savez(folder / "data.npz", **dict(zip(map(rename, nn.Dataset._fields), arrays)))
    return folder / "data.npz"


@pytest.mark.parametrize(
    "changes",
    [
        {"images": np.float64},
        {"images": lambda x: x / np.float32(255)},
        {"labels": np.float32},
        {"labels": lambda y: np.eye(3)[y]},
        {"rename": str.capitalize},
    ],
)
def test_other_spellings_give_the_same_arrays(tmp_path, changes):
    assert_is_the_sample(nn.load_dataset(keras_file(tmp_path, **changes)))


@pytest.mark.parametrize(
    ("images", "white"),
    [
        (lambda x: x > 99, 1),
        (lambda x: x // 5, 255),
        (lambda x: np.where(x == x.max(), 1.0000001, x / 255), 1),
    ],
    ids=["booleans", "dark bytes", "just over 1"],
)
def test_pixels_are_scaled_by_one_fixed_rule(tmp_path, images, white):
    found = nn.load_dataset(keras_file(tmp_path, images), flatten=False).x_train
    np.testing.assert_allclose(found, images(ARRAYS[0]) / white, 1e-6)
    assert nn.load_dataset("digits").x_train.max() == 1


def test_emnist_is_upright_and_one_file_chooses_the_split(tmp_path):
    for split, change in ("digits", lambda a: a.mT if a.ndim == 3 else a), ("letters", np.flip):
        for name, array in zip(NAMES, ARRAYS):
            name = f"emnist-{split}-{name.replace('t10k', 'test')}"
            (tmp_path / name).write_bytes(gzip.compress(idx(change(array))))
    with pytest.raises(ValueError, match="name a file") as caught:
        nn.load_dataset(tmp_path)
    assert_is_the_sample(nn.load_dataset(str(caught.value).partition("such as ")[2]))


def test_qmnist_has_the_class_in_its_first_column(tmp_path):
    for split, images, labels in ("train", *ARRAYS[:2]), ("test", *ARRAYS[2:]):
        rows = np.c_[labels, np.full((len(labels), 7), 2100)].astype(">i4")
        (tmp_path / f"qmnist-{split}-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(images)))
        (tmp_path / f"qmnist-{split}-labels-idx2-int.gz").write_bytes(idx(rows, code=12))
        (tmp_path / f"qmnist-{split}-labels.tsv.gz").touch()
    assert_is_the_sample(nn.load_dataset(tmp_path))


def test_kmnist_and_k49_come_as_four_npz_files(tmp_path):
    def write(name):
        for part, array in zip(["train-imgs", "train-labels", "test-imgs", "test-labels"], ARRAYS):
            np.savez_compressed(tmp_path / f"{name}-{part}.npz", array)

    write("kmnist")
    assert_is_the_sample(nn.load_dataset(tmp_path))
    write("k49")
    with pytest.raises(ValueError, match="more than one data set"):
        nn.load_dataset(tmp_path)
    assert_is_the_sample(nn.load_dataset(tmp_path / "k49-test-labels.npz"))


@pytest.mark.parametrize(("code", "dtype"), [(11, ">i2"), (12, ">i4"), (13, ">f4"), (14, ">f8")])
def test_idx_files_of_other_number_types(tmp_path, code, dtype):
    for name, array in zip(NAMES, ARRAYS):
        (tmp_path / name).write_bytes(idx(array.astype(dtype), code=code))
    assert_is_the_sample(nn.load_dataset(tmp_path))


def test_the_size_limit_is_for_packed_files_so_whatever_was_saved_opens(tmp_path, monkeypatch):
    monkeypatch.setattr("nn.files.arrays.SIZE_LIMIT", 1000)
    nn.save(nn.MLP([100, 100]), tmp_path / "large.npz")
    assert nn.load_model(tmp_path / "large.npz")[0].weight.shape == (100, 100)
    np.savez_compressed(tmp_path / "packed.npz", np.zeros(10_000))
    with pytest.raises(ValueError, match="over the limit"):
        nn.load_model(tmp_path / "packed.npz")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"images": lambda x: x - 0.5 - x.min()}, "pixels from -0.5"),
        ({"images": lambda x: x * np.nan}, "pixels from nan"),
        ({"images": lambda x: x / (255 if len(x) == 2 else 1)}, "scale both alike"),
        ({"labels": lambda y: y if len(y) == 6 else [-1, -1]}, "y_test .* label -1"),
        ({"labels": lambda y: y + 0.5}, "whole numbers"),
        ({"rename": lambda key: key[::-1]}, "no x_train.*niart_x"),
    ],
)
def test_arrays_that_cannot_be_used_are_named(tmp_path, changes, cause):
    with pytest.raises(ValueError, match=cause):
        nn.load_dataset(keras_file(tmp_path, **changes))


def zipped(name, flags=0):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(name, "1,2")
        archive.getinfo(name).flag_bits |= flags
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"label,pixel0\r\n1,0\r\n", "is not an .npz file: it begins with .*label,pixel0"),
        ("größe;b\n1;0".encode("utf-8-sig"), "is not an .npz file"),
        (b"\x93NUMPY\x01\x00", "is not an .npz file.*NUMPY"),
        (zipped("train.csv"), "is a zip file that holds 'train.csv'"),
        (zipped("x_train.npy", flags=1), "is a zip file that Python cannot read.*encrypted"),
        (zipped("model/data.pkl"), "holds a pickle"),
    ],
    ids=range(6),
)
def test_a_sound_file_of_another_kind_is_not_called_damaged(tmp_path, content, cause):
    (tmp_path / "data").write_bytes(content)
    with pytest.raises(ValueError, match=f"data {cause}"):
        nn.load_dataset(tmp_path / "data")


@pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX modes and pipes")
@pytest.mark.parametrize(
    "write",
    [functools.partial(nn.save, nn.MLP([2, 2])), nn.History([1.0]).plot],
    ids=["save", "plot"],
)
def test_writing_over_a_file(tmp_path, monkeypatch, write):
    path, pipe = tmp_path / "old.svg", tmp_path / "pipe.svg"
    path.touch(0o600)
    write(path)
    content = path.read_bytes()
    assert content and path.stat().st_mode & 0o777 == 0o600

    def disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left")

    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="old.svg: No space left"):
        write(path)
    path.chmod(0o444)
    os.mkfifo(pipe)
    for refused, cause in (path, "read-only"), (pipe, "a pipe"):
        with pytest.raises(OSError, match=f"{refused.name}.*{cause}"):
            write(refused)
    assert path.read_bytes() == content and sorted(tmp_path.iterdir()) == [path, pipe]
