"""Write .npz files, and read them within a size limit."""

import math
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from autograd import Array
from autograd.support.files import written_whole

SIZE_LIMIT = 2**31  # bytes of arrays in one file
PICKLE = "holds a pickle, which could run code: only plain arrays are read"

# What users give in place of the right file, by its first bytes.
OTHER_KINDS = {
    b"\x93NUMPY": "one array in .npy format",
    b"\x1f\x8b": "a gzip file",
    b"\x89HDF": "an HDF5 file",
    b"\x89PNG": "a PNG image",
    b"PAR1": "a Parquet file",
    b"\xff\xfe": "text, such as a CSV file",
}


def check_size(path: Path, size: int) -> None:
    if size > SIZE_LIMIT:
        raise ValueError(f"{path} claims {size:,} bytes of data, over the limit of 2 GiB")


def wrong_kind(path: Path, start: bytes, expected: str) -> ValueError:
    if start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        return ValueError(f"{path} is an HTML page, not {expected}: download it again")
    kind = next((kind for magic, kind in OTHER_KINDS.items() if start.startswith(magic)), None)
    if not kind and len(start) > 4 and all(byte >= 32 or byte in b"\t\r\n" for byte in start):
        kind = "text, such as a CSV file"
    if kind:
        return ValueError(f"{path} is {kind}, not {expected}: save the arrays with np.savez")
    return ValueError(f"{path} is cut off, damaged or not {expected}: download or save it again")


def write_npz(path: Path, arrays: Mapping[str, Array]) -> None:
    with written_whole(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():  # np.savez would take an array "file" for its own
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_npz(path: Path) -> dict[str, Array]:
    """Every array in an .npz file. The headers are checked before any memory is set aside."""
    with path.open("rb") as file:
        start = file.read(64)
        try:
            with zipfile.ZipFile(file) as archive:
                if not (problem := _problem(archive)):
                    return {
                        name.removesuffix(".npy"): npy.read_array(
                            archive.open(name), allow_pickle=False
                        )
                        for name in archive.namelist()
                    }
        except NotImplementedError as error:
            problem = f"is a zip file that Python cannot read ({error}): save it with np.savez"
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError) as error:
            if not start.startswith(b"\x80"):
                raise wrong_kind(path, start, "an .npz file") from error
            problem = PICKLE
    raise ValueError(f"{path} {problem}")


def _problem(archive: zipfile.ZipFile) -> str | None:
    """Why a sound zip file is not to be read as arrays."""
    names = archive.namelist()
    if any(member.flag_bits & 1 for member in archive.infolist()):
        return "is an encrypted zip file: unpack it with its password first"
    if any(name.endswith(".pkl") for name in names):
        return PICKLE
    if others := [name for name in names if not name.endswith(".npy")]:
        return f"is a zip file that holds {others[0]!r}, not an .npz file: unpack it first"
    headers = [_header(archive, name) for name in names]
    if any(dtype.hasobject for _, dtype in headers):
        return PICKLE
    size = sum(abs(math.prod(shape)) * dtype.itemsize for shape, dtype in headers)
    return f"claims {size:,} bytes of data, over the limit of 2 GiB" if size > SIZE_LIMIT else None


def _header(archive: zipfile.ZipFile, name: str) -> tuple[tuple[int, ...], np.dtype[np.generic]]:
    with archive.open(name) as member:
        is_first_version = npy.read_magic(member) == (1, 0)
        read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, _, dtype = read(member)
    return shape, dtype
