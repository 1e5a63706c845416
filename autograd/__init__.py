"""Reverse-mode automatic differentiation on NumPy."""

from autograd import ops as _ops  # noqa: F401  (registers the operations)
from autograd.anomaly import AnomalyError, detect_anomaly
from autograd.arrays import Array
from autograd.check.gradcheck import assert_gradients, gradcheck
from autograd.check.report import Report
from autograd.compiler.compiled import compile
from autograd.compiler.recorder import CompileError
from autograd.explain.derivation import Derivation, draw, explain
from autograd.functional import grad, gradients, hessian, hvp, jacobian, jvp, value_and_grad, vjp
from autograd.graph import Value, no_grad, primitive
from autograd.ops.activations import relu, sigmoid, softplus
from autograd.ops.elementwise import weigh, xlogy
from autograd.ops.products import linear
from autograd.ops.softmax import log_softmax, logsumexp, one_hot, pick, softmax
from autograd.tensor import Tensor
from autograd.watcher import setting

__all__ = [
    "AnomalyError",
    "Array",
    "CompileError",
    "Derivation",
    "Report",
    "Tensor",
    "Value",
    "assert_gradients",
    "compile",
    "detect_anomaly",
    "draw",
    "explain",
    "grad",
    "gradcheck",
    "gradients",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "linear",
    "log_softmax",
    "logsumexp",
    "no_grad",
    "one_hot",
    "pick",
    "primitive",
    "relu",
    "setting",
    "sigmoid",
    "softmax",
    "softplus",
    "value_and_grad",
    "vjp",
    "weigh",
    "xlogy",
]
