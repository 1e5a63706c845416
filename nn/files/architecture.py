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
SAME_AS_FUNCTION = {f"your own {kind.__name__.lower()}": kind.__name__ for kind in ACTIVATIONS}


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
    return {name: x.__name__ for name, x in walk(model) if isinstance(x, np.ufunc | Operation)}


def difference(saved: Mapping[str, Any], model: Module) -> str | None:
    """The first layer that computes something else than the saved one, although the weights fit."""
    was, now = saved["layers"], describe(model)
    pairs = {name: (_summary(was.get(name)), _summary(now.get(name))) for name in was | now}
    for name, function in library_functions(model).items():
        if name in saved.get("functions", ()):  # older files do not list them
            pairs[name] = saved["functions"][name], function
    changes = (f"layer {name} was {a}, and is now {b}" for name, (a, b) in pairs.items() if a != b)
    return next(changes, None)


def _summary(entry: dict[str, Any] | None) -> str:
    kind = entry["type"] if entry else ""
    kind = SAME_AS_FUNCTION.get(kind, kind)
    # Dropout and momentum change no prediction, and users are free to rename their own classes.
    if not entry or kind in ("Dropout", "Sequential", "MLP") or kind not in BUILT_IN:
        return "no built-in layer"
    names = sorted(entry.keys() - {"type", "momentum"})
    return f"{kind}({', '.join(f'{name}={entry[name]}' for name in names)})"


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
