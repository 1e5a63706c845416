"""HIPS autograd's name for a traced array."""

from autograd.tensor import Tensor as ArrayBox  # noqa: F401
