"""Save and load a model: one .npz, with a format version and no pickle."""

import json
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from autograd import Array, Tensor
from autograd.support.files import as_path
from nn.evaluation import known_columns
from nn.files.architecture import BUILT_IN, build, describe, difference
from nn.files.arrays import read_npz, write_npz
from nn.module import REMEMBERED, Module, find, remembered

VERSION_KEY = "__chalkgrad_format__"
VERSION = 2
EXTRA = "__chalkgrad__/"  # starts the name of every array that is not in the state_dict
LONGEST_DESCRIPTION = 2**22  # characters


@dataclass
class Checkpoint:
    """The content of a file. Format 1 has only weights."""

    weights: dict[str, Array]
    extras: dict[str, Array]

    @classmethod
    def of(cls, model: Module) -> "Checkpoint":
        tensors = find(model, Tensor)
        first_names = {tensor: name for name, tensor in reversed(tensors.items())}
        description = {
            "layers": describe(model),
            "frozen": [name for name, tensor in tensors.items() if not tensor.requires_grad],
            "shared": {
                name: first_names[t] for name, t in tensors.items() if first_names[t] != name
            },
        }
        known = remembered(model) | {"columns_": known_columns(model)}
        extras = {k: np.asarray(v) for k, v in known.items() if v is not None}
        extras = {k: v.astype(str) if v.dtype.hasobject else v for k, v in extras.items()}
        return cls(model.state_dict(), extras | {"model": np.array(json.dumps(description))})

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        arrays = read_npz(path)
        version = arrays.pop(VERSION_KEY, None)
        if version is None:
            raise ValueError(
                f"{path} has no format version, so nn.save did not write it. For plain arrays, "
                "use model.load_state_dict(np.load(path))."
            )
        if version.tolist() not in (1, VERSION):
            raise ValueError(
                f"{path} has format version {version}, and this release reads versions 1 and "
                f"{VERSION}: upgrade chalkgrad"
            )
        extras = take_prefixed(arrays, EXTRA)
        return cls(arrays, extras)

    def write(self, path: Path) -> None:
        extras = with_prefix(self.extras, EXTRA)
        write_npz(path, {VERSION_KEY: np.array(VERSION), **self.weights, **extras})

    def description(self, path: Path) -> Any:
        text = str(self.extras["model"])
        if len(text) > LONGEST_DESCRIPTION:
            raise ValueError(
                f"{path} describes its model in over {LONGEST_DESCRIPTION:,} characters"
            )
        with reported_as_damage(path):
            description = json.loads(text)
            difference(description["layers"], {})  # reads every entry that `load` will read
        return description

    def put_into(self, model: Module, path: Path) -> None:
        try:
            model.load_state_dict(self.weights)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
        for name in REMEMBERED if self.extras else ():
            value = self.extras.get(name)
            setattr(model, name, value if value is None or value.ndim else value.item())


@contextmanager
def reported_as_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RuntimeError) as e:
        raise ValueError(f"{path} is damaged ({type(e).__name__}: {e}): save it again") from e


def with_prefix(arrays: dict[str, Any], prefix: str) -> dict[str, Array]:
    return {prefix + key: np.asarray(array) for key, array in arrays.items()}


def take_prefixed(arrays: dict[str, Array], prefix: str) -> dict[str, Array]:
    """Remove the arrays whose names start with prefix, and return them without it."""
    keys = [key for key in arrays if key.startswith(prefix)]
    return {key.removeprefix(prefix): arrays.pop(key) for key in keys}


def save(model: Module, path: str | os.PathLike[str]) -> None:
    """Write the model to exactly this path. A failure leaves any older file as it was."""
    if not isinstance(model, Module):
        raise TypeError(f"save(model, path) takes the model itself, not a {type(model).__name__}")
    Checkpoint.of(model).write(as_path(path))


def load(model: Module, path: str | os.PathLike[str]) -> Module:
    """Set the model's weights, classes and columns or, if anything is wrong, nothing."""
    saved = Checkpoint.read(path := as_path(path))
    layers = saved.description(path)["layers"] if "model" in saved.extras else None
    saved.put_into(model, path)
    if layers and (change := difference(layers, describe(model))):
        warnings.warn(
            f"{path} was saved from another model: {change}. nn.load_model builds the saved one.",
            stacklevel=2,
        )
    return model


def load_model(path: str | os.PathLike[str]) -> Module:
    """Build a saved model of built-in layers again, in eval mode."""
    saved = Checkpoint.read(path := as_path(path))
    advice = "Build the model yourself, then call nn.load(model, path)."
    if "model" not in saved.extras:
        raise ValueError(
            f"{path} has weights but no description of the layers (format 1). {advice}"
        )
    description = saved.description(path)
    for layer in description["layers"].values():
        if layer["type"] not in BUILT_IN:
            raise ValueError(f"{path} needs {layer['type']}, which is not built in. {advice}")
    with reported_as_damage(path):
        model = build(description["layers"], saved.weights)
    tensors, modules = find(model, Tensor), find(model, Module)
    if added := sorted(saved.weights.keys() - tensors.keys()):
        raise ValueError(f"{path} has {added[0]}, which no built-in layer has. {advice}")
    with reported_as_damage(path):
        for name in description["frozen"]:
            tensors[name].requires_grad = False
        for name, first_name in description["shared"].items():
            owner, _, attribute = name.rpartition(".")
            setattr(modules[owner], attribute, tensors[first_name])
    saved.put_into(model, path)
    return model.eval()
