"""A whole automatic differentiation engine. It needs only NumPy, and works in any folder.

Read the files in this order:

1. graph.py: the forward pass, which computes values and records how.
2. rules.py: the operations, each with its derivative.
3. backprop.py: the backward pass, which is the chain rule in a loop.
4. tensor.py: the Tensor, which lets you write `a * b` and `loss.backward()`.

>>> a, b = Tensor(2.0, requires_grad=True), Tensor(5.0, requires_grad=True)
>>> loss = a * b + log(a)
>>> loss.backward()
>>> print(a.grad, b.grad)
5.5 2.0
"""

from .tensor import Tensor, exp, log, relu

__all__ = ["Tensor", "exp", "log", "relu"]
