"""Images of digits: the embedded UCI set, and MNIST from files or by name."""

import gzip
import hashlib
import http.client
import math
import os
import re
import urllib.request
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from autograd import Array
from nn.files import check_size, read_npz, written_whole, wrong_kind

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


class Dataset(NamedTuple):
    """Images as float32 rows from 0 to 1, and their labels as int64."""

    x_train: Array
    y_train: Array
    x_test: Array
    y_test: Array


def load_dataset(source: str | os.PathLike[str] = "digits") -> Dataset:
    """Load "digits", "mnist", a folder of MNIST-format files, or Keras' mnist.npz."""
    if source == "digits":
        return load_digits()
    path = download_mnist() if source == "mnist" else Path(source).expanduser()
    if not path.exists():
        raise FileNotFoundError(
            f"{path} does not exist: give digits, mnist, a folder of MNIST files, or mnist.npz"
        )
    if path.is_dir():
        return _read_folder(path)
    if "ubyte" in path.name:
        raise ValueError(f"{path} is one of four MNIST files: give the folder that holds them")
    return _read_keras(path)


def load_digits() -> Dataset:
    """The 1,797 UCI digits of 8 by 8 pixels. Every fifth is a test image."""
    arrays = read_npz(Path(__file__).parent / "data" / "digits.npz")
    x, y = arrays["images"].astype(np.float32) / 16, arrays["labels"].astype(np.int64)
    is_test = np.arange(len(x)) % 5 == 0
    return Dataset(x[~is_test], y[~is_test], x[is_test], y[is_test])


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


def _read_folder(folder: Path) -> Dataset:
    parts = [(split, kind) for split in ("train", "(t10k|test)") for kind in ("images", "labels")]
    paths = [_find(folder, *part) for part in parts]
    if not any(paths) and (folder / "mnist.npz").is_file():
        return _read_keras(folder / "mnist.npz")
    found = [path for path in paths if path]
    if len(found) < len(parts):
        missing = [name for name, path in zip(MNIST_MD5, paths) if not path]
        raise FileNotFoundError(f"{folder} has no {', '.join(missing)} (gzipped or unpacked)")
    return _assemble([_read_idx(path) for path in found], [str(path) for path in found])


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


def _read_keras(path: Path) -> Dataset:
    arrays = read_npz(path)
    if missing := [key for key in Dataset._fields if key not in arrays]:
        raise ValueError(
            f"{path} is not laid out like Keras' mnist.npz: it has no {', '.join(missing)}"
        )
    return _assemble(
        [arrays[k] for k in Dataset._fields], [f"{k} in {path}" for k in Dataset._fields]
    )


def _assemble(arrays: list[Array], names: list[str]) -> Dataset:
    """Check that the four arrays belong together, then flatten and scale the images."""
    result = []
    for images, labels, of_images, of_labels in zip(
        arrays[::2], arrays[1::2], names[::2], names[1::2]
    ):
        if images.ndim < 2 or not images.size or images.dtype.kind not in "iu":
            raise ValueError(
                f"{of_images} must hold images of bytes, not {images.dtype} of shape {images.shape}"
            )
        if images.min() < 0 or images.max() > 255:
            raise ValueError(f"{of_images} has pixels outside 0 to 255")
        if labels.shape[1:] not in ((), (1,)) or not labels.ndim or labels.dtype.kind not in "iu":
            raise ValueError(
                f"{of_labels} must hold class numbers, not {labels.dtype} of shape {labels.shape}"
            )
        if len(images) != len(labels):
            raise ValueError(
                f"{of_images} has {len(images)} images, but {of_labels} has {len(labels)} labels"
            )
        pixels = np.divide(images.reshape(len(images), -1), 255, dtype=np.float32)
        result += [pixels, labels.ravel().astype(np.int64)]
    if result[0].shape[1] != result[2].shape[1]:
        raise ValueError(f"{names[0]} and {names[2]} hold images of different sizes")
    return Dataset(*result)
