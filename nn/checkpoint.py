"""Save and load a model's weights: one .npz, with a format version and no pickle."""

import os
import zipfile
from pathlib import Path

import numpy as np

from nn.files import read_npz, written_whole
from nn.module import Module

VERSION_KEY = "__chalkgrad_format__"
VERSION = 1


def save(model: Module, path: str | os.PathLike[str]) -> None:
    """Write the state_dict to exactly this path. A failure leaves any older file as it was."""
    arrays = {VERSION_KEY: np.array(VERSION), **model.state_dict()}
    with written_whole(Path(path)) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():  # np.savez would take a parameter "file" for its own
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def load(model: Module, path: str | os.PathLike[str]) -> Module:
    """Set all of the model's weights from a checkpoint or, if anything is wrong, none."""
    arrays = read_npz(Path(path))
    version = arrays.pop(VERSION_KEY, None)
    if version is None:
        raise ValueError(
            f"{path} has no format version, so nn.save did not write it. For plain arrays, use "
            "model.load_state_dict(np.load(path))."
        )
    if version.tolist() != VERSION:
        raise ValueError(
            f"{path} has format version {version}, and this release reads version {VERSION}: "
            "upgrade chalkgrad"
        )
    try:
        model.load_state_dict(arrays)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return model
