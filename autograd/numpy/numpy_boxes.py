"""HIPS autograd's name for a traced array."""

from autograd.tensor import Tensor

ArrayBox = Tensor
