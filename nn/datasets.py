"""Images of digits: the embedded UCI set, and MNIST from files or by name."""

import gzip
import hashlib
import http.client
import math
import os
import re
import urllib.request
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from autograd import Array
from autograd.support.files import as_path, written_whole
from nn.files.npz import check_size, read_npz, wrong_kind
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
LARGEST_DOWNLOAD = 2**24  # bytes; the largest MNIST file has under 10 million
WHITE_LEVELS = (1, 3, 7, 15, 16, 31, 63, 255)  # pixels are divided by the first that none exceeds


class Dataset(NamedTuple):
    """Images as float32 from 0 to 1, and their labels as int64."""

    x_train: Array
    y_train: Array
    x_test: Array
    y_test: Array


def load_dataset(source: str | os.PathLike[str] = "digits", flatten: bool = True) -> Dataset:
    """Load "digits", "mnist", a folder of MNIST-format files, or an .npz like Keras' mnist.npz.

    flatten=False keeps the images in the shape that the file gives them.
    """
    paths = dataset_files(source)
    if source == "digits":  # the 1,797 UCI digits; every fifth is a test image
        images, labels = map(read_npz(paths[0]).__getitem__, ("images", "labels"))
        images, is_test = images.reshape(-1, 8, 8), np.arange(len(images)) % 5 == 0
        arrays = [images[~is_test], labels[~is_test], images[is_test], labels[is_test]]
    else:
        arrays = _read_keras(paths[0]) if len(paths) == 1 else list(map(_read_idx, paths))
    names = [f"{key} in {paths[0]}" for key in Dataset._fields]
    x_train, y_train, x_test, y_test = _checked(arrays, paths if len(paths) > 1 else names)
    if flatten:
        x_train, x_test = (x.reshape(len(x), -1) for x in (x_train, x_test))
    return Dataset(x_train, y_train, x_test, y_test)


def dataset_files(source: str | os.PathLike[str]) -> list[Path]:
    """One .npz file, or four MNIST-format files in the order of a Dataset."""
    if source == "digits":
        return [Path(__file__).parent / "data" / "digits.npz"]
    path = download_mnist() if source == "mnist" else as_path(source)
    if not path.exists():
        raise FileNotFoundError(
            f"{path} does not exist: give digits, mnist, a folder of MNIST files, or mnist.npz"
        )
    if path.is_dir():
        return _files_in(path)
    if "ubyte" in path.name:
        raise ValueError(f"{path} is one of four MNIST files: give the folder that holds them")
    return [path]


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
                content: bytes = response.read(LARGEST_DOWNLOAD)
        except (OSError, http.client.HTTPException) as error:
            failures.append(f"{mirror}: {error}")
            continue
        if _md5(content) == md5:
            return content
        failures.append(f"{mirror}: wrong checksum")
    raise OSError(
        f"could not download {name} ({'; '.join(failures)}). Get the four MNIST files another "
        "way, and give the path of their folder."
    )


def _files_in(folder: Path) -> list[Path]:
    parts = [(split, kind) for split in ("train", "(t10k|test)") for kind in ("images", "labels")]
    paths = [_find(folder, *part) for part in parts]
    if not any(paths) and (folder / "mnist.npz").is_file():
        return [folder / "mnist.npz"]
    found = [path for path in paths if path]
    if len(found) < len(parts):
        missing = [name for name, path in zip(MNIST_MD5, paths) if not path]
        raise FileNotFoundError(f"{folder} has no {', '.join(missing)} (gzipped or unpacked)")
    return found


def _find(folder: Path, split: str, kind: str) -> Path | None:
    pattern = re.compile(rf"([^.].*-)?{split}-{kind}[-.]idx\d-ubyte(\.gz)?", re.IGNORECASE)
    for place in (folder, folder / "raw", folder / "MNIST" / "raw"):
        matches = sorted(p for p in place.glob("*") if pattern.fullmatch(p.name) and p.is_file())
        if len({match[1] for p in matches if (match := pattern.fullmatch(p.name))}) > 1:
            raise ValueError(f"{place} holds more than one data set: give each its own folder")
        if matches:
            return matches[0]
    return None


def _read_idx(path: Path) -> Array:
    """An IDX file of bytes: 0, 0, 8, the number of axes, each axis's length, then the entries."""
    with path.open("rb") as raw:
        # Browsers sometimes unpack a download and keep its name, so the content decides.
        file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        try:
            magic = file.read(4)
            if len(magic) < 4 or magic[:3] != b"\0\0\x08":
                raise wrong_kind(path, magic + file.read(60), "an IDX file of bytes")
            lengths = file.read(4 * magic[3])
            if len(lengths) < 4 * magic[3]:
                raise EOFError
            shape = np.frombuffer(lengths, ">u4").tolist()
            check_size(path, size := math.prod(shape))
            content = file.read(size + 1)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{path} is cut off or damaged: download it again") from error
    if len(content) != size:
        problem = "is cut off" if len(content) < size else "is too long"
        raise ValueError(
            f"{path} {problem}: its header promises {size:,} bytes. Download it again."
        )
    return np.frombuffer(content, np.uint8).reshape(shape)


def _read_keras(path: Path) -> list[Array]:
    arrays = {key.lower(): array for key, array in read_npz(path).items()}
    if missing := [key for key in Dataset._fields if key not in arrays]:
        raise ValueError(
            f"{path} is not laid out like Keras' mnist.npz: it has no {', '.join(missing)}, "
            f"only {list(arrays)[:8]}"
        )
    return [arrays[key] for key in Dataset._fields]


def _checked(arrays: list[Array], names: Sequence[object]) -> Dataset:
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
        raise ValueError(
            f"{names[0]} has pixels up to {brightest[0]:g}, but {names[2]} up to "
            f"{brightest[1]:g}: scale both alike"
        )
    white = next(level for level in WHITE_LEVELS if level >= max(brightest))
    x_train, x_test = (np.divide(x, white, dtype=np.float32) for x in (x_train, x_test))
    return Dataset(x_train, y_train, x_test, y_test)


def _brightest(images: Array, name: object) -> float:
    if images.ndim < 2 or not images.size or images.dtype.kind not in "fiub":
        raise ValueError(f"{name} must hold images, not {images.dtype} of shape {images.shape}")
    low, high = float(images.min()), float(images.max())
    if not 0 <= low <= high <= 255:
        raise ValueError(f"{name} has pixels from {low:g} to {high:g}: scale them into 0 to 255")
    return high


def _class_numbers(labels: Array, name: object) -> Array:
    is_numbers = labels.dtype.kind in "fiub"
    if is_numbers and labels.ndim == 2 and labels.shape[1] > 1 and is_one_hot(labels):
        labels = labels.argmax(axis=1)
    if not is_numbers or not labels.ndim or labels.shape[1:] not in ((), (1,)):
        raise ValueError(
            f"{name} must hold class numbers or one-hot rows, not {labels.dtype} of shape "
            f"{labels.shape}"
        )
    if not (valid := (labels >= 0) & (labels <= 2**53) & (labels == np.floor(labels))).all():
        raise ValueError(
            f"{name} has the label {labels[~valid][0]}: labels are whole numbers from 0 up"
        )
    return labels.ravel().astype(np.int64)
