"""The public names, each with its home. Editors read this file, and so does __init__.py."""

from autograd.check.gradcheck import assert_gradients as assert_gradients, gradcheck as gradcheck
from autograd.check.report import Report as Report
from autograd.compiler.compiled import compile as compile
from autograd.explain.derivation import Derivation as Derivation, draw as draw, explain as explain
from autograd.graph import Array as Array, Value as Value, no_grad as no_grad
from autograd.ops.activations import relu as relu, sigmoid as sigmoid, softplus as softplus
from autograd.ops.declare import attach_rule as attach_rule, primitive as primitive
from autograd.ops.elementwise import weigh as weigh, xlogy as xlogy
from autograd.ops.plain import require as require
from autograd.ops.products import linear as linear
from autograd.ops.softmax import (
    log_softmax as log_softmax,
    logsumexp as logsumexp,
    one_hot as one_hot,
    pick as pick,
    softmax as softmax,
)
from autograd.program.tracer import CompileError as CompileError
from autograd.support.hooks import setting as setting
from autograd.tensor import Tensor as Tensor, stop_gradient as stop_gradient
from autograd.transforms.anomaly import (
    AnomalyError as AnomalyError,
    detect_anomaly as detect_anomaly,
)
from autograd.transforms.checkpoint import checkpoint as checkpoint
from autograd.transforms.custom import custom_vjp as custom_vjp
from autograd.transforms.derivatives import (
    elementwise_grad as elementwise_grad,
    grad as grad,
    gradients as gradients,
    hvp as hvp,
    jvp as jvp,
    value_and_grad as value_and_grad,
    vjp as vjp,
)
from autograd.transforms.jacobians import hessian as hessian, jacobian as jacobian
from autograd.transforms.scan import scan as scan
from autograd.transforms.vmap import vmap as vmap
