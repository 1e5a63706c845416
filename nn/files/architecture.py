"""Describe a model's layers in plain data, and build them again from the description."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from autograd import Array
from autograd.graph import Operation
from nn import layers
from nn.convolution import Conv2d, MaxPool2d
from nn.module import Layer, Module, find, walk
from nn.normalization import BatchNorm1d, LayerNorm, Standardize

# For each layer's dotted name, its "type" and, if it is built in, its arguments.
Description: TypeAlias = dict[str, dict[str, Any]]

# The shape of the largest array that a layer makes from its arguments. It is compared with the
# saved arrays before the layer is built, so a small file cannot ask for a huge model.
SHAPES: dict[type[Module], Callable[[Any], Any]] = {
    layers.Linear: lambda a: [a["out_features"], a["in_features"]],
    layers.Embedding: lambda a: [a["num_embeddings"], a["embedding_dim"]],
    Conv2d: lambda a: [a["out_channels"], a["in_channels"] // a["groups"], *a["kernel_size"]],
    LayerNorm: lambda a: a["elementwise_affine"] and [*a["normalized_shape"]],
    BatchNorm1d: lambda a: (a["affine"] or a["track_running_stats"]) and [a["num_features"]],
}
CONTAINERS = (layers.Sequential, layers.MLP)
ACTIVATIONS = layers.ACTIVATIONS.values()
OTHERS = (layers.Dropout, layers.Flatten, layers.Softmax, MaxPool2d, Standardize)
BUILT_IN: dict[str, Any] = {c.__name__: c for c in (*SHAPES, *CONTAINERS, *ACTIVATIONS, *OTHERS)}
LAYER_OF_FUNCTION = {kind.__name__.lower(): f"{kind.__name__}()" for kind in ACTIVATIONS}


def describe(model: Module) -> Description:
    description: Description = {}
    for name, module in find(model, Module, every_path=True).items():
        description.setdefault(name, _describe_one(module))
        if isinstance(module, layers.Sequential):  # it may hold functions, or wrapped layers
            description |= {_join(name, i): _describe_one(x) for i, x in enumerate(module)}
    return description


def _describe_one(layer: Any) -> dict[str, Any]:
    name = getattr(layer, "__name__", type(layer).__name__)
    if BUILT_IN.get(name) is not type(layer):
        return {"type": f"your own {name}"}
    arguments = layer.arguments() if isinstance(layer, Layer) else {}
    return {"type": name} | {key: np.asarray(value).tolist() for key, value in arguments.items()}


def _join(name: str, member: object) -> str:
    return f"{name}.{member}" if name else str(member)


def library_functions(model: Module) -> dict[str, str]:
    """The functions of NumPy and autograd that the model holds, as in `self.act = np.tanh`."""
    found = {name: x.__name__ for name, x in walk(model) if isinstance(x, np.ufunc)}
    return found | {name: op.name for name, op in find(model, Operation).items()}


def difference(saved: Mapping[str, Any], model: Module) -> str | None:
    """The first layer that computes something else than the saved one, although the weights fit."""
    was = _summaries(saved["layers"], saved.get("functions", {}))  # older files list no functions
    now = _summaries(describe(model), library_functions(model) if "functions" in saved else {})
    for name in was | now:
        if was.get(name) != now.get(name):
            before, after = (side.get(name, "no built-in layer") for side in (was, now))
            return f"layer {name} was {before}, and is now {after}"
    return None


def _summaries(description: Description, functions: dict[str, str]) -> dict[str, str]:
    """What each known layer computes. Users are free to rename their own classes."""
    summaries = {name: LAYER_OF_FUNCTION.get(f, f) for name, f in functions.items()}
    for name, entry in description.items():
        # Dropout and momentum change no prediction.
        if (kind := entry["type"]) in BUILT_IN.keys() - {"Dropout", "Sequential", "MLP"}:
            keys = sorted(entry.keys() - {"type", "momentum"})
            summaries[name] = f"{kind}({', '.join(f'{key}={entry[key]}' for key in keys)})"
        elif (function := kind.removeprefix("your own ")) in LAYER_OF_FUNCTION:
            summaries[name] = LAYER_OF_FUNCTION[function]
    return summaries


def build(description: Description, state: Mapping[str, Array], name: str = "") -> Module:
    """The layers, with the dtypes of the saved arrays but not yet their values."""
    arguments = dict(description[name])
    kind = BUILT_IN[arguments.pop("type")]
    if kind in CONTAINERS:
        container: layers.Sequential = kind.__new__(kind)
        container.layers = []
        while (child := _join(name, len(container))) in description:
            container.layers.append(build(description, state, child))
        return container
    if kind is Standardize:
        return Standardize(np.zeros_like(state[_join(name, "mean")])[None])
    if kind in SHAPES and (shape := SHAPES[kind](arguments)):
        keys = (_join(name, "weight"), _join(name, "running_mean"))
        array = state[keys[0] if keys[0] in state else keys[1]]
        if list(array.shape) != shape or array.dtype.kind != "f":
            raise ValueError(f"layer {name} has shape {shape}, but its array has {array.shape}")
        arguments["dtype"] = array.dtype
    layer: Module = kind(**arguments)
    return layer
