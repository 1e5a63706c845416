"""Images with labels: the built-in UCI digits, and MNIST and its relatives."""

import hashlib
import http.client
import os
import re
import urllib.request
from pathlib import Path
from typing import NamedTuple

import numpy as np

from autograd import Array
from autograd.support.files import as_path, written_whole
from nn.files.arrays import read_idx, read_npz
from nn.inputs import is_one_hot

MNIST_MIRRORS = (
    "https://ossci-datasets.s3.amazonaws.com/mnist/",
    "https://storage.googleapis.com/cvdf-datasets/mnist/",
)
MNIST_MD5 = {
    "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
}

# Such as t10k-labels-idx1-ubyte.gz, emnist-digits-test-images-idx3-ubyte or k49-train-imgs.npz
FILE_NAME = re.compile(
    r"(?P<set>[^.].*-|)(?P<split>train|t10k|test)-(?P<kind>images|imgs|labels)"
    r"([-.]idx\d-[a-z]+(\.gz)?|\.npz)"
)
PLACES = ("*", "raw/*", "MNIST/raw/*", "*/raw/*", "gzip/*")  # in a folder; the first in use counts


class Dataset(NamedTuple):
    """Images as float32 from 0 to 1, and their labels as int64."""

    x_train: Array
    y_train: Array
    x_test: Array
    y_test: Array


def load_dataset(source: str | os.PathLike[str] = "digits", flatten: bool = True) -> Dataset:
    """Read a data set of images, with pixels from 0 to 1.

    Args:
        source: "digits", "mnist", an .npz like Keras' mnist.npz, or a folder with the four files
            of MNIST or a relative. If the folder holds several sets, give one file of the set.
        flatten: True makes each image one row, and False keeps its shape.

    >>> load_dataset("digits").x_train.shape
    (1437, 64)
    """
    paths = dataset_files(source)
    if source == "digits":  # the 1,797 UCI digits; every fifth is a test image
        digits = read_npz(paths[0])
        images, labels = digits["images"].reshape(-1, 8, 8) / 16, digits["labels"]
        is_test = np.arange(len(images)) % 5 == 0
        arrays = [images[~is_test], labels[~is_test], images[is_test], labels[is_test]]
    else:
        arrays = _read_keras(paths[0]) if len(paths) == 1 else list(map(_read_one, paths))
    names = [f"{key} in {file}" for key, file in zip(Dataset._fields, paths * 4)]  # 1 or 4 paths
    data = _checked(arrays, names)
    return Dataset(*(a.reshape(len(a), -1) if flatten and a.ndim > 1 else a for a in data))


def dataset_files(source: str | os.PathLike[str]) -> list[Path]:
    """One .npz file, or four files in the order of a Dataset."""
    if source == "digits":
        return [Path(__file__).parent / "data" / "digits.npz"]
    path = download_mnist() if source == "mnist" else as_path(source)
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist: give digits, mnist, a folder or an .npz")
    if path.is_dir():
        files = next(filter(None, (_data_files(path, place) for place in PLACES)), {})
        if not files and (path / "mnist.npz").is_file():
            return [path / "mnist.npz"]
        in_idx_format = {file: name for file, name in files.items() if file.suffix != ".npz"}
        return _four_of(in_idx_format or files, path)
    if chosen := FILE_NAME.fullmatch(path.name.lower()):
        files = _data_files(path.parent, "*")
        return _four_of({f: n for f, n in files.items() if n["set"] == chosen["set"]}, path.parent)
    return [path]


def _data_files(folder: Path, place: str) -> dict[Path, re.Match[str]]:
    names = {path: FILE_NAME.fullmatch(path.name.lower()) for path in sorted(folder.glob(place))}
    return {path: name for path, name in names.items() if name and path.is_file()}


def _four_of(files: dict[Path, re.Match[str]], folder: Path) -> list[Path]:
    """The images and labels for training and testing. QMNIST's may stand in for two of MNIST's."""
    parts: dict[int, Path] = {}
    named_sets = {name["set"] for name in files.values() if name["set"]}
    for path, name in files.items():
        first = parts.setdefault(2 * (name["split"] != "train") + (name["kind"] == "labels"), path)
        if len(named_sets) > 1 or (first.parent, files[first]["set"]) != (path.parent, name["set"]):
            raise ValueError(f"{folder} has more than one data set: name a file, such as {path}")
    if missing := [name for i, name in enumerate(MNIST_MD5) if i not in parts]:
        raise FileNotFoundError(f"{folder} has no {', '.join(missing)} (gzipped or unpacked)")
    return [parts[i] for i in range(4)]


def download_mnist() -> Path:
    """The cache folder, once it holds the four verified files."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "chalkgrad", "mnist")
    folder.mkdir(parents=True, exist_ok=True)
    for name, md5 in MNIST_MD5.items():
        path = folder / name
        if not path.exists() or _md5(path.read_bytes()) != md5:
            content = _fetch(name, md5)
            with written_whole(path) as file:
                file.write(content)
    return folder


def _md5(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()


def _fetch(name: str, md5: str) -> bytes:
    failures = []
    for mirror in MNIST_MIRRORS:
        try:
            with urllib.request.urlopen(mirror + name, timeout=20) as response:
                content: bytes = response.read(2**24)  # more than the largest file has
            if _md5(content) != md5:
                raise OSError("wrong checksum")
            return content
        except (OSError, http.client.HTTPException) as error:
            failures.append(f"{mirror}: {error}")
    raise OSError(f"cannot download {name}: {failures}. Give a folder of MNIST files instead.")


def _read_one(path: Path) -> Array:
    arrays = list(read_npz(path).values()) if path.suffix.lower() == ".npz" else [read_idx(path)]
    if len(arrays) != 1:
        raise ValueError(f"{path} must hold one array, not {len(arrays)}")
    is_transposed = path.name.lower().startswith("emnist-") and arrays[0].ndim == 3
    return arrays[0].mT if is_transposed else arrays[0]


def _read_keras(path: Path) -> list[Array]:
    arrays = {key.lower(): array for key, array in read_npz(path).items()}
    if missing := [key for key in Dataset._fields if key not in arrays]:
        raise ValueError(f"{path} has no {', '.join(missing)}, only {list(arrays)[:8]}")
    return [arrays[key] for key in Dataset._fields]


def _checked(arrays: list[Array], names: list[str]) -> Dataset:
    """Check that the four arrays belong together, and scale the pixels to 0 to 1."""
    x_train, x_test = arrays[::2]
    brightest = _brightest(x_train, names[0]), _brightest(x_test, names[2])
    y_train, y_test = map(_class_numbers, arrays[1::2], names[1::2])
    for x, y, of_x, of_y in zip((x_train, x_test), (y_train, y_test), names[::2], names[1::2]):
        if len(x) != len(y):
            raise ValueError(f"{of_x} has {len(x)} images, but {of_y} has {len(y)} labels")
    if x_train[0].size != x_test[0].size:
        raise ValueError(f"{names[0]} and {names[2]} hold images of different sizes")
    if 0 < 10 * min(brightest) < max(brightest):
        raise ValueError(f"{names[0]} and x_test have pixels up to {brightest}: scale both alike")
    white = 255 if max(brightest) > 2 else 1  # scaled pixels may pass 1 by a little
    x_train, x_test = (np.divide(x, white, dtype=np.float32, order="C") for x in (x_train, x_test))
    return Dataset(x_train, y_train, x_test, y_test)


def _brightest(images: Array, name: str) -> float:
    if images.ndim < 2 or not images.size or images.dtype.kind not in "fiub":
        raise ValueError(f"{name} must hold images, not {images.dtype} of shape {images.shape}")
    low, high = float(images.min()), float(images.max())
    if not 0 <= low <= high <= 255:
        raise ValueError(f"{name} has pixels from {low:g} to {high:g}: scale them into 0 to 255")
    return high


def _class_numbers(labels: Array, name: str) -> Array:
    is_numbers = labels.dtype.kind in "fiub"
    if is_numbers and labels.ndim == 2 and labels.shape[1] > 1 and is_one_hot(labels):
        labels = labels.argmax(axis=1)
    elif labels.dtype == ">i4" and labels.shape[1:] == (8,):  # QMNIST's other columns name a writer
        labels = labels[:, 0]
    if not is_numbers or not labels.ndim or labels.shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} must hold a class number or a one-hot row for each image")
    if not (valid := (labels >= 0) & (labels <= 2**53) & (labels == np.floor(labels))).all():
        raise ValueError(f"{name} has the label {labels[~valid][0]}: use whole numbers from 0 up")
    return labels.ravel().astype(np.int64)
