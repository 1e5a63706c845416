"""numpy.linalg, whose functions also take lists of Tensors."""

import numpy

from autograd.numpy.wrapping import names_of

__all__ = list(numpy.linalg.__all__)
__getattr__ = names_of(numpy.linalg, globals())
