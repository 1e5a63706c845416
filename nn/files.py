"""Files are written whole or not at all, and read within a size limit."""

import math
import os
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy

from autograd import Array

SIZE_LIMIT = 2**31  # bytes of arrays in one file


@contextmanager
def written_whole(path: Path) -> Iterator[BinaryIO]:
    """Write beside the path, and move the file into place only once it is complete."""
    check_writable(path)
    path = path.resolve()
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_writable(path: Path) -> None:
    if path.is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a folder, so add a file name")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {path.parent}")
    if not os.access(path.parent, os.W_OK):
        raise PermissionError(f"cannot write {path}: the folder is read-only")


def check_size(path: Path, size: int) -> None:
    if size > SIZE_LIMIT:
        raise ValueError(f"{path} claims {size:,} bytes of data, over the limit of 2 GiB")


def wrong_kind(path: Path, start: bytes, expected: str) -> ValueError:
    is_page = start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<")
    cause = "is an HTML page, not" if is_page else "is cut off, damaged or not"
    return ValueError(f"{path} {cause} {expected}: download or save it again")


def read_npz(path: Path) -> dict[str, Array]:
    """Every array in an .npz file. The headers are checked before any memory is set aside."""
    with path.open("rb") as file:
        start = file.read(64)
        try:
            with zipfile.ZipFile(file) as archive:
                headers = {name: _header(archive, name) for name in archive.namelist()}
                pickled = [name for name, (_, dtype) in headers.items() if dtype.hasobject]
                size = sum(math.prod(shape) * dtype.itemsize for shape, dtype in headers.values())
                if not pickled and size <= SIZE_LIMIT:
                    return {
                        name.removesuffix(".npy"): npy.read_array(
                            archive.open(name), allow_pickle=False
                        )
                        for name in headers
                    }
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError) as error:
            if start.startswith(b"\x80") or b"data.pkl" in start:
                raise _pickle_refused(path) from None
            raise wrong_kind(path, start, "an .npz file") from error
    check_size(path, size)
    raise _pickle_refused(path)


def _header(archive: zipfile.ZipFile, name: str) -> tuple[tuple[int, ...], np.dtype[np.generic]]:
    with archive.open(name) as member:
        is_first_version = npy.read_magic(member) == (1, 0)
        read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, _, dtype = read(member)
    return shape, dtype


def _pickle_refused(path: Path) -> ValueError:
    return ValueError(f"{path} holds a pickle, which could run code: only plain arrays are read")
