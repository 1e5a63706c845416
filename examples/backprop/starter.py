"""Assignment: four layers and their gradients, in plain NumPy.

Each forward function returns `(out, cache)`. The cache is whatever the backward function needs.
Each backward function gets `dout`, the gradient of the loss with respect to `out`, and returns the
gradient of each float input. Hand in this file, or a notebook that defines the same functions.

You can check a layer yourself: `autograd.gradcheck(relu_forward, x, backward=relu_backward)`.
"""


def affine_forward(x, w, b):
    """x w + b, where x is (N, D), w is (D, M) and b is (M,)."""
    raise NotImplementedError


def affine_backward(dout, cache):
    """Return dx, dw, db."""
    raise NotImplementedError


def relu_forward(x):
    """The larger of 0 and each entry of x."""
    raise NotImplementedError


def relu_backward(dout, cache):
    """Return dx."""
    raise NotImplementedError


def cross_entropy_forward(scores, labels):
    """The mean over the rows of -log(softmax(scores)[label]). The scores may be large."""
    raise NotImplementedError


def cross_entropy_backward(dout, cache):
    """Return dscores."""
    raise NotImplementedError


def batch_norm_forward(x, gamma, beta):
    """gamma (x - mean) / sqrt(variance + 1e-5) + beta, with each column's mean and variance."""
    raise NotImplementedError


def batch_norm_backward(dout, cache):
    """Return dx, dgamma, dbeta."""
    raise NotImplementedError
