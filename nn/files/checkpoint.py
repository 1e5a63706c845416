"""Save and load a model: one .npz, with a format version and no pickle."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from autograd import Array, Tensor
from autograd.support.files import as_path
from autograd.support.trees import leaves, map_leaves
from nn.files.architecture import BUILT_IN, build, describe, difference, library_functions
from nn.files.arrays import read_npz, write_npz
from nn.layers import known_columns
from nn.module import REMEMBERED, Module, find, is_weight, tensors_by_key, walk

VERSION_KEY = "__chalkgrad_format__"
VERSION = 2
EXTRA = "__chalkgrad__/"  # starts the name of every array that is not in the state_dict
LONGEST_DESCRIPTION = 2**22  # characters


@dataclass
class Checkpoint:
    """The content of a file. Format 1 has only weights."""

    weights: dict[str, Array]
    extras: dict[str, Array]
    description: dict[str, Any]  # of the layers, and of what is frozen or shared

    @classmethod
    def of(cls, model: Module) -> "Checkpoint":
        tensors, plain = tensors_by_key(model), plain_arrays(model)
        first_names = {tensor: name for name, tensor in reversed(tensors.items())}
        known = {name: getattr(model, name) for name in REMEMBERED}
        known["columns_"] = known_columns(model)
        extras = {name: _storable(x) for name, x in known.items() if x is not None}
        description = {
            "layers": describe(model),
            "functions": library_functions(model),
            "frozen": [name for name, tensor in tensors.items() if not tensor.requires_grad],
            "shared": {k: first_names[t] for k, t in tensors.items() if first_names[t] != k},
            "plain tensors": [name for name, x in plain.items() if isinstance(x, Tensor)],
            "text for labels": _loses_labels(model),
        }
        if len(text := json.dumps(description)) > LONGEST_DESCRIPTION:
            raise ValueError("this model has too many layers to save: use its state_dict")
        extras |= {"model": np.array(text), **with_prefix(plain, "plain/")}
        return cls(model.state_dict(), extras, description)

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        arrays = read_npz(path)
        if (version := arrays.pop(VERSION_KEY, None)) is None:
            raise ValueError(f"{path} has no format version: use load_state_dict(np.load(path))")
        if version.tolist() not in (1, VERSION):
            raise ValueError(f"{path} has the newer format version {version}: upgrade chalkgrad")
        extras = take_prefixed(arrays, EXTRA)
        if len(text := str(extras.get("model", "{}"))) > LONGEST_DESCRIPTION:
            raise ValueError(f"{path} has a description of over {LONGEST_DESCRIPTION:,} characters")
        with reported_as_damage(path):
            description = json.loads(text)
            if extras:
                difference(description, Module())  # reads what `load` will read
        return cls(arrays, extras, description)

    def write(self, path: Path) -> None:
        extras = with_prefix(self.extras, EXTRA)
        write_npz(path, {VERSION_KEY: np.array(VERSION), **self.weights, **extras})

    def put_into(self, model: Module, path: Path) -> None:
        """Set the weights, the plain arrays and what `fit` learned or, on an error, nothing."""
        known: dict[str, Any] = {name: self.extras.get(name) for name in REMEMBERED if self.extras}
        is_text = self.description.get("text for labels")  # then the model keeps its own labels
        if is_text and _storable(model.classes_).tolist() != known.pop("classes_").tolist():
            raise ValueError(f"{path} has labels only as text: set model.classes_, then use load")
        # A plain Tensor is a weight while it needs a gradient, so it may have changed sides.
        plain, own = take_prefixed(dict(self.extras), "plain/"), tensors_by_key(model)
        weights = self.weights | {key: plain.pop(key) for key in plain.keys() & own.keys()}
        plain |= {key: weights.pop(key) for key in weights.keys() & plain_arrays(model).keys()}
        try:
            model.load_state_dict(weights)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
        _set_plain_arrays(model, plain, self.description.get("plain tensors", ()))
        for name, value in known.items():
            setattr(model, name, value if value is None or value.ndim else value.item())


def _storable(values: Any) -> Array:
    """Objects become numbers if they all are, and otherwise text."""
    array = np.asarray(values)
    plain = np.array(array.tolist()) if array.dtype.hasobject else array
    return plain.astype(str) if plain.dtype.hasobject else plain


def _loses_labels(model: Module) -> bool:
    labels = model.classes_
    return labels is not None and _storable(labels).tolist() != np.asarray(labels).tolist()


def plain_arrays(model: Module) -> dict[str, Any]:
    """The arrays of numbers and the frozen plain Tensors that the model holds, by name."""
    held = {name: x for name, x in walk(model) if name.rpartition(".")[2] not in REMEMBERED}
    return {name: x for name, x in held.items() if _is_plain(x) and x.dtype.kind in "fiubc"}


def _is_plain(x: object) -> bool:
    is_numbers = type(x) is np.ndarray or isinstance(x, np.floating)  # such as data.mean()
    return is_numbers or (isinstance(x, Tensor) and not is_weight(x) and x.op is None)


def _set_plain_arrays(model: Module, arrays: dict[str, Array], tensors: list[str]) -> None:
    """An array is replaced and never written to, since it may be a part of the user's data."""
    own, modules, new = plain_arrays(model), find(model, Module), {}
    for name, array in arrays.items():
        owner, _, attribute = name.rpartition(".")
        array = array if isinstance(old := own.get(name), np.ndarray) else array[()]
        if isinstance(old, Tensor):
            old.data = array
        elif old is not None:
            new[id(old)] = array
        elif owner in modules and not callable(getattr(modules[owner], attribute, None)):
            setattr(modules[owner], attribute, Tensor(array) if name in tensors else array)
    for module in modules.values() if new else ():
        for attribute, held in vars(module).items():
            if any(id(x) in new for x in leaves(held)):
                vars(module)[attribute] = map_leaves(lambda x: new.get(id(x), x), held)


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
    """Write the model to exactly this path. A failure leaves any older file as it was.

    The file is an .npz with the weights, the model's other arrays, its layers, and what `fit`
    learned about labels and columns. Open it with `load_model` or `load`.

    >>> save(nn.MLP([2, 3]), "model.npz")
    >>> load_model("model.npz")
    MLP
      0: Linear(2, 3)
    """
    if not isinstance(model, Module):
        raise TypeError(f"save(model, path) takes the model itself, not a {type(model).__name__}")
    if _loses_labels(model):
        raise ValueError("model.classes_ cannot be saved: convert it first, with .astype(str)")
    Checkpoint.of(model).write(as_path(path))


def load(model: Module, path: str | os.PathLike[str]) -> Module:
    """Set the model's weights, classes and columns or, if anything is wrong, nothing.

    Args:
        model: one with the same layers as the saved model. It is also returned.
        path: a file from `save`, or a checkpoint of `fit`.
    """
    saved = Checkpoint.read(path := as_path(path))
    if saved.description and (change := difference(saved.description, model)):
        cure = "To take only its weights, use model.load_state_dict(np.load(path))"
        raise ValueError(f"{path} is from another model: {change}. {cure}.")
    saved.put_into(model, path)
    return model


def load_model(path: str | os.PathLike[str]) -> Module:
    """Build a saved model of built-in layers again, in eval mode."""
    saved = Checkpoint.read(path := as_path(path))
    advice = "Build the model yourself, then call nn.load(model, path)."
    if not (description := saved.description):
        raise ValueError(f"{path} has only weights, and no layers (format 1). {advice}")
    for layer in description["layers"].values():
        if layer["type"] not in BUILT_IN:
            raise ValueError(f"{path} needs {layer['type']}, which is not built in. {advice}")
    with reported_as_damage(path):
        model = build(description["layers"], saved.weights)
    tensors, modules = tensors_by_key(model), find(model, Module)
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
