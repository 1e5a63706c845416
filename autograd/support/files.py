"""Write a file whole or not at all, so that a failed write leaves the older file as it was."""

import os
import shutil
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def written_whole(path: Path) -> Iterator[BinaryIO]:
    """Write beside the path, and move the file into place only once it is complete."""
    check_writable(path)
    target = path.resolve()
    partial = target.with_name(f"{_partial_prefix(target)}{uuid.uuid4().hex}")
    try:
        with partial.open("xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise type(error)(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        partial.unlink(missing_ok=True)


def remove_partial_files(path: Path) -> None:
    """Remove what a process left behind if it was killed while it wrote to this path."""
    target = path.resolve()
    for partial in target.parent.glob(f"{_partial_prefix(target)}*"):
        partial.unlink(missing_ok=True)


def _partial_prefix(target: Path) -> str:
    return f".partial-{zlib.crc32(os.fsencode(target.name)):08x}-"  # short, however long the name


def check_writable(path: Path) -> None:
    """Raise an error that says why, if no file can be written at this path."""
    folder = Path(os.path.realpath(path)).parent
    if path.is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a folder, so add a file name")
    if not folder.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {folder}")
    if not os.access(folder, os.W_OK):
        raise PermissionError(f"cannot write {path}: the folder is read-only")
    if path.exists() and not path.is_file():
        raise OSError(f"cannot write {path}: it is a pipe or a device, not an ordinary file")
    if path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
        raise PermissionError(f"cannot write {path}: the file is read-only")


def as_path(path: str | os.PathLike[str]) -> Path:
    """A user's path, with ~ for the home folder."""
    return Path(os.path.expanduser(path))  # Path.expanduser raises for an unknown user
