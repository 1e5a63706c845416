"""numpy.linalg, whose functions also take lists of Tensors."""

import numpy

from autograd.numpy.wrapping import names_of

__getattr__ = names_of(numpy.linalg, globals())
