"""Reverse-mode automatic differentiation on NumPy."""

from autograd.anomaly import AnomalyError, detect_anomaly
from autograd.functional import grad, gradients, hessian, hvp, jacobian, jvp, value_and_grad, vjp
from autograd.graph import no_grad, primitive
from autograd.ops.activations import relu, sigmoid, softplus
from autograd.ops.products import linear
from autograd.ops.softmax import log_softmax, logsumexp, one_hot, pick, softmax
from autograd.tensor import Tensor
from autograd.watcher import setting
from autograd.compiler.compiled import compile
from autograd.compiler.recorder import CompileError
from autograd.graph import Array, Value
from autograd.ops.elementwise import weigh, xlogy
from autograd.check.gradcheck import assert_gradients, gradcheck
from autograd.check.report import Report
