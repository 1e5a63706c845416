"""The layers of a multilayer perceptron, and two that prepare its input."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from autograd import Array, Tensor, Value, linear, primitive, relu, sigmoid, softmax, softplus
from nn.inputs import as_floats, as_indices, as_numbers, check_count, in_dtype, with_columns
from nn.module import Layer, Module, Parameter

Seed: TypeAlias = int | np.random.Generator | None


class Linear(Layer):
    """W x + b, for one example or a batch. The weight has shape (out_features, in_features).

    Args:
        in_features: the length of x.
        out_features: the length of the result.
        bias: False leaves out b.
        dtype: of the weights. An input that needs no gradient is cast to it.
        rng: a seed or a NumPy Generator, for the starting weights.

    >>> Linear(3, 2, rng=0)(np.ones((5, 3))).shape
    (5, 2)
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        dtype: DTypeLike = np.float32,
        rng: Seed = None,
    ) -> None:
        self.in_features = check_count("a layer's size", in_features)
        self.out_features = check_count("a layer's size", out_features)
        rng, bound = np.random.default_rng(rng), 1 / math.sqrt(in_features)
        weight = rng.uniform(-bound, bound, (out_features, in_features))
        self.weight = Parameter(weight, dtype=dtype, name="W")
        self.bias = Parameter(np.zeros(out_features), dtype=dtype, name="b") if bias else None

    def forward(self, x: Value) -> Value:
        if type(x) not in (np.ndarray, Tensor) or x.dtype != self.weight.dtype:
            x = in_dtype(x, self.weight.dtype, "the input")
        if x.shape[-1:] != (self.in_features,):
            cause = f"{self!r} takes {self.in_features} features a row, not shape {x.shape}"
            raise ValueError(f"{cause}: change the layer's size, or use x.reshape(len(x), -1)")
        return linear(x, self.weight, self.bias)

    def __repr__(self) -> str:
        return f"Linear({self.in_features}, {self.out_features})"


class ReLU(Layer):
    """max(x, 0)."""

    def forward(self, x: Value) -> Value:
        return relu(x)


class Sigmoid(Layer):
    """1 / (1 + exp(-x))."""

    def forward(self, x: Value) -> Value:
        return sigmoid(x)


class Tanh(Layer):
    """tanh(x)."""

    def forward(self, x: Value) -> Value:
        return np.tanh(x)


class Softplus(Layer):
    """log(1 + exp(beta x)) / beta, or x itself where beta x is above a given threshold."""

    beta, threshold = 1.0, math.inf

    def __init__(self, beta: float = 1.0, threshold: float = math.inf) -> None:
        if (beta, threshold) != (self.beta, self.threshold):  # saved files leave out the defaults
            self.beta, self.threshold = float(beta), float(threshold)

    def forward(self, x: Value) -> Value:
        x, beta = as_numbers(x, "the input"), self.beta
        out = softplus(x) if beta == 1 else softplus(beta * x) / beta
        return out if self.threshold == math.inf else np.where(beta * x > self.threshold, x, out)


class LeakyReLU(Layer):
    """x where it is positive, and negative_slope * x elsewhere."""

    def __init__(self, negative_slope: float = 0.01) -> None:
        self.negative_slope = float(negative_slope)

    def forward(self, x: Value) -> Value:
        x = as_numbers(x, "the input")
        return np.where(x > 0, x, self.negative_slope * x)


class SiLU(Layer):
    """x * sigmoid(x)."""

    def forward(self, x: Value) -> Value:
        return x * sigmoid(x)


class GELU(Layer):
    """x times the chance that a normal draw is below x. approximate="tanh" is quicker."""

    def __init__(self, approximate: str = "none") -> None:
        if approximate not in ("none", "tanh"):
            raise ValueError(f'approximate must be "none" or "tanh", not {approximate!r}')
        self.approximate = approximate

    def forward(self, x: Value) -> Value:
        x = as_floats(x, "the input")
        if self.approximate == "none":
            return x * normal_cdf(x)
        return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))) / 2


normal_cdf = primitive(
    "normal_cdf",
    lambda x: np.asarray(np.frompyfunc(math.erfc, 1, 1)(x / -math.sqrt(2)), x.dtype) / 2,
    lambda g, out, x: g * np.exp(-x * x / 2) / math.sqrt(2 * math.pi),
    kind="elementwise",
)


class Softmax(Layer):
    """Turns scores into probabilities that add up to 1 along an axis."""

    def __init__(self, axis: int = -1, *, dim: int | None = None) -> None:
        self.axis = axis if dim is None else dim  # dim is PyTorch's name for it

    def forward(self, x: Value) -> Value:
        return softmax(x, self.axis)


class Flatten(Layer):
    """Join axes into one. By default each example becomes one row."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, x: Value) -> Value:
        x = as_numbers(x, "the input")
        start, end = (normalize_axis_index(i, x.ndim) for i in (self.start_dim, self.end_dim))
        if start > end:
            raise ValueError(f"{self!r} would end before it starts, on shape {x.shape}")
        return x.reshape(*x.shape[:start], math.prod(x.shape[start : end + 1]), *x.shape[end + 1 :])


class Embedding(Layer):
    """A table with a trained vector for each id. The row at padding_idx is 0 and is not trained.

    >>> Embedding(10, 3)([7, 7, 2, 0]).shape
    (4, 3)
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        dtype: DTypeLike = np.float32,
        rng: Seed = None,
    ) -> None:
        self.num_embeddings = check_count("num_embeddings", num_embeddings)
        self.embedding_dim = check_count("embedding_dim", embedding_dim)
        self.padding_idx = None
        table = np.random.default_rng(rng).normal(size=(num_embeddings, embedding_dim))
        if padding_idx is not None:
            if not -num_embeddings <= padding_idx < num_embeddings:
                raise ValueError(f"padding_idx must be below {num_embeddings}, not {padding_idx}")
            self.padding_idx = padding_idx % num_embeddings
            table[padding_idx] = 0
        self.weight = Parameter(table, dtype=dtype, name="E")

    def forward(self, x: Value) -> Value:
        message = f"this Embedding takes ids from 0 to {self.num_embeddings - 1}, not {{}}"
        ids = as_indices(as_numbers(x, "the input"), self.num_embeddings, message)
        vectors = self.weight[ids]
        if self.padding_idx is None:
            return vectors
        padding = self.weight[self.padding_idx].detach()
        return np.where((ids == self.padding_idx)[..., None], padding, vectors)


# An operation, so that compiled code draws new numbers at every call.
uniform = primitive("uniform", lambda shape, rng: rng.random(shape, np.float32), None)


class Dropout(Layer):
    """While training, zero each entry with probability p and scale the rest to keep the mean.

    Args:
        p: the share of entries to drop.
        rng: a seed or a NumPy Generator.

    >>> Dropout(0.5, rng=0)(np.ones(4))
    array([2., 2., 2., 0.])
    """

    def __init__(self, p: float = 0.5, rng: Seed = None) -> None:
        if not 0 <= p <= 1:
            raise ValueError(f"dropout is a probability, from 0 to 1, not {p}")
        if isinstance(rng, bool | np.bool_):
            raise TypeError("Dropout's second argument is a seed, not inplace: write Dropout(p)")
        self.p, self.rng = p, np.random.default_rng(rng)

    def forward(self, x: Value) -> Value:
        x, p = as_numbers(x, "the input"), self.p
        if not self.training or p == 0:
            return x
        kept = uniform(shape=x.shape, rng=self.rng) >= p
        return x * (kept * np.result_type(x.dtype, 1.0).type(1 / (1 - p) if p < 1 else 0))


class Sequential(Module):
    """Layers applied one after another.

    Args:
        layers: Modules, or functions such as np.tanh.

    >>> Sequential(Linear(4, 3), ReLU(), Linear(3, 2))(np.ones((5, 4))).shape
    (5, 2)
    """

    def __init__(self, *layers: Module) -> None:
        for layer in layers:
            if not callable(layer) or isinstance(layer, type):
                raise TypeError(f"give layers, as in Sequential(layer, ReLU()), not {layer!r}")
        self.layers = list(layers)

    def forward(self, x: Value) -> Value:
        if self.columns_ is not None and hasattr(x, "columns"):
            x = as_numbers(with_columns(x, self.columns_, "x"), "x")
        for layer in self.layers:
            x = layer(x)
        return x

    def _members(self) -> Mapping[str, Any]:
        others = {name: value for name, value in vars(self).items() if name != "layers"}
        return {str(i): layer for i, layer in enumerate(self.layers)} | others

    def __getitem__(self, i: int | slice) -> Any:
        return Sequential(*self.layers[i]) if isinstance(i, slice) else self.layers[i]

    def __iter__(self) -> Iterator[Module]:
        return iter(self.layers)

    def __len__(self) -> int:
        return len(self.layers)


RAMPS = {"relu": ReLU, "leaky_relu": LeakyReLU, "gelu": GELU, "silu": SiLU, "softplus": Softplus}
ACTIVATIONS = RAMPS | {"tanh": Tanh, "sigmoid": Sigmoid}

# The variance of the weights, times the number of inputs, that keeps signals their size. A ramp
# passes half of its input. At 0, tanh has slope 1 and the sigmoid has slope 1/4.
VARIANCES = dict.fromkeys(RAMPS, 2.0) | {"tanh": 1.0, "sigmoid": 16.0}


class MLP(Sequential):
    """Linear layers of the given sizes with an activation between them. It returns scores.

    Args:
        sizes: from the input to the output. Two sizes give logistic or linear regression.
        activation: "relu", "leaky_relu", "gelu", "silu", "softplus", "tanh" or "sigmoid", or one
            of those layers, such as `LeakyReLU(0.2)`.
        dropout: the share of hidden units that is dropped in training.
        dtype: of the weights.
        rng: a seed or a NumPy Generator, for the starting weights and for dropout.

    >>> MLP([4, 8, 3], "gelu")
    MLP
      0: Linear(4, 8)
      1: GELU(approximate=none)
      2: Linear(8, 3)
    """

    def __init__(
        self,
        sizes: Sequence[int],
        activation: str | Module = "relu",
        dropout: float = 0.0,
        dtype: DTypeLike = np.float32,
        rng: Seed = None,
    ) -> None:
        names = [name for name, kind in ACTIVATIONS.items() if type(activation) is kind]
        if (name := names[0] if names else str(activation)) not in ACTIVATIONS:
            raise ValueError(f"activation must be one of {list(ACTIVATIONS)}, not {activation!r}")
        if np.ndim(sizes) != 1 or len(sizes) < 2:
            raise ValueError(f"sizes go from input to output, like [784, 300, 10], not {sizes}")
        kind, rng = ACTIVATIONS[name], np.random.default_rng(rng)
        *hidden, last = (Linear(m, n, dtype=dtype, rng=rng) for m, n in itertools.pairwise(sizes))
        layers: list[Module] = []
        for layer in hidden:
            layer.weight.data *= math.sqrt(3 * VARIANCES[name])  # Linear's own variance is a third
            layers += [layer, kind() if isinstance(activation, str) else activation]
            if dropout:
                layers.append(Dropout(dropout, rng))
        if kind is Sigmoid:  # its outputs centre on 1/2, which would saturate the next
            for layer in [*hidden, last][1:]:
                layer.bias = Parameter(-layer.weight.data.sum(axis=1) / 2, name="b")
        super().__init__(*layers, last)


def known_columns(model: Any) -> Array | None:
    """The names of the columns that the model, or else its first layer, was made for."""
    while getattr(model, "columns_", None) is None and isinstance(model, Sequential) and len(model):
        model = model[0]
    return getattr(model, "columns_", None)
