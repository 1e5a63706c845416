"""What we say when a call on Tensors cannot keep the gradient. Each message names the cure."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn


class Unsupported(TypeError):
    """A call that has no rule. If it loses no gradient, it runs on plain arrays instead."""


class CutsTheGraph(TypeError):
    """Something tried to turn a tracked Tensor into plain numbers."""


ATTACH = (
    "Give it a rule with autograd.attach_rule, write it as your own operation with "
    "autograd.primitive, or call it on t.detach() if it needs no gradient."
)
NO_GRADIENT_IN_SCIPY = "It has no gradient: write it with NumPy, or with autograd.primitive."
ONLY_REAL = (
    "Tensors hold only real numbers, so there are no complex numbers and no FFTs. Keep the real "
    "and imaginary parts as two arrays. For the spectrum of a signal t of n samples, make "
    "F = np.fft.rfft(np.eye(n)) once; then the parts are t @ F.real and t @ F.imag."
)
SYMMETRIC = "Its results may be complex. For a symmetric matrix, use np.linalg.eigh or eigvalsh."
INTO_PLAIN_ARRAY = (
    "A plain array cannot hold a gradient. Write `array = array + t` for `array += t`, or make "
    "the array with np.zeros(shape, like=t)."
)
WOULD_CUT_THE_GRAPH = (
    "turning a tracked Tensor into {} would cut the graph. "
    "To keep the gradient, use NumPy's functions on it (np.exp(t), np.stack([t, u])); to take just "
    "the numbers, use t.data or t.detach().item(). Other spellings that keep it:\n"
    "  for np.array([t, u]) or np.sum([t, u]): import autograd.numpy as np\n"
    "  for array[i] = t: make the array with np.zeros(shape, like=t), or with autograd.numpy\n"
    "  for scipy: the functions that autograd.scipy.special, autograd.scipy.stats and "
    "autograd.scipy.linalg add, or NumPy's function of the same name\n"
    "  for array.dot(t) or frame @ t: array @ t or frame.to_numpy() @ t\n"
    "  for sparse @ t: (t.T @ sparse.T).T\n"
    "  for np.ma: np.where, or where= in a sum or a mean\n"
    "If it is a result of grad or compile that needs no graph, make that call under no_grad()."
)

TORCH_KEYWORDS = {"dim": "axis", "keepdim": "keepdims"}
TORCH_METHODS = {
    "clamp": "t.clip(low, high)",
    "clone": "t.copy()",
    "dim": "t.ndim",
    "float": "t.astype(np.float32)",
    "numel": "t.size",
    "numpy": "t.data",
    "permute": "t.transpose(*axes)",
    "pow": "t ** exponent",
    "softmax": "autograd.softmax(t, axis)",
    "sqrt": "np.sqrt(t)",
    "unsqueeze": "np.expand_dims(t, axis)",
}


def unsupported(what: str, cure: str = ATTACH) -> Unsupported:
    return Unsupported(f"{what} is not supported on tracked Tensors. {cure}")


def has_no_rule(function: Any) -> Unsupported:
    name = function.__name__
    if str(getattr(function, "__module__", "")).startswith("numpy.fft") or name == "angle":
        return unsupported(name, ONLY_REAL)
    return unsupported(name, SYMMETRIC if name in ("eig", "eigvals") else ATTACH)


def refuse_keywords(function: str, keywords: Iterable[str]) -> None:
    """Raise an error if there is any keyword. For one of PyTorch's, say what NumPy calls it."""
    for keyword in keywords:
        cure = f": write {TORCH_KEYWORDS[keyword]}=" if keyword in TORCH_KEYWORDS else ""
        raise TypeError(f"{function} has no argument {keyword}={cure}")


class TorchMethod:
    """Stands for a method that only PyTorch has. Asking for it says what to write here."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, tensor: object, owner: type) -> NoReturn:
        raise AttributeError(f"a Tensor has no .{self.name}: write {TORCH_METHODS[self.name]}")


@contextmanager
def on_given_arguments() -> Iterator[None]:
    """Around a call of f that is not traced. A traced f gets Tensors, and may count on that."""
    try:
        yield
    except AttributeError as error:
        if error.name in ("detach", "named", "requires_grad"):
            cure = "Pass Tensor(x) for x, or write autograd.stop_gradient(x) for x.detach()."
            error.add_note(f"f was not traced, so it got its arguments as they were given. {cure}")
        raise
