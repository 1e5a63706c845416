"""Files of arrays: NumPy's .npz, and the IDX format of MNIST. No file can run code."""

import gzip
import math
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from autograd import Array
from autograd.support.files import written_whole

SIZE_LIMIT = 2**31  # bytes that a small file may unpack to. A larger file may have its own size.
IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
DAMAGED = "is cut off or damaged: download or save it again"
PICKLE = "holds a pickle, which could run code: only plain arrays are read"
TOO_LARGE = "would unpack to over the limit of 2 GiB: store its arrays without compression"


def write_npz(path: Path, arrays: Mapping[str, Array]) -> None:
    """Write the file whole or not at all."""
    with written_whole(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():  # np.savez would take an array "file" for its own
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_npz(path: Path) -> dict[str, Array]:
    """Every array in an .npz file, by name."""
    with path.open("rb") as file:
        if not (start := file.peek()).startswith(b"PK"):
            raise _wrong_kind(path, start, "an .npz file")
        try:
            with np.load(file) as archive:
                members = archive.zip.infolist()
                if others := [m.filename for m in members if not m.filename.endswith(".npy")]:
                    problem = f"is a zip file that holds {others[0]!r}: unpack it first"
                    problem = PICKLE if others[0].endswith(".pkl") else problem
                elif _is_too_large(path, sum(member.file_size for member in members)):
                    problem = TOO_LARGE
                else:
                    return dict(archive)
        except MemoryError:
            problem = TOO_LARGE
        except RuntimeError as error:  # it is encrypted, or packed in an unknown way
            problem = f"is a zip file that Python cannot read ({error}): save it with np.savez"
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError) as error:
            problem = PICKLE if "allow_pickle" in str(error) else DAMAGED
    raise ValueError(f"{path} {problem}")


def read_idx(path: Path) -> Array:
    """An IDX file has 0, 0, the type, the number of axes, each axis's length, then the entries."""
    with path.open("rb") as raw:
        # Browsers sometimes unpack a download and keep its name, so the content decides.
        file = gzip.GzipFile(fileobj=raw) if raw.peek().startswith(b"\x1f\x8b") else raw
        try:
            start = file.read(4)
            if len(start) < 4 or start[:2] != b"\0\0" or start[2] not in IDX_TYPES:
                raise _wrong_kind(path, start + file.read(60), "an IDX file")
            dtype = np.dtype(IDX_TYPES[start[2]])
            shape = [int.from_bytes(file.read(4)) for _ in range(start[3])]
            if _is_too_large(path, size := math.prod(shape) * dtype.itemsize):
                raise ValueError(f"{path} {TOO_LARGE}")
            if not size or len(content := file.read(size + 1)) != size:
                raise EOFError
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{path} {DAMAGED}") from error
    return np.frombuffer(content, dtype).reshape(shape)


def _is_too_large(path: Path, size: int) -> bool:
    return size > max(SIZE_LIMIT, path.stat().st_size)


def _wrong_kind(path: Path, start: bytes, expected: str) -> ValueError:
    problem = f"is not {expected}: it begins with {start[:24]!r}. Use np.savez, not pickle."
    if start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        problem = f"is an HTML page, not {expected}: download it again"
    return ValueError(f"{path} {problem if start else DAMAGED}")
