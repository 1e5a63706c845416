"""Reverse-mode automatic differentiation on NumPy."""

import importlib
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

from autograd.graph import Value, no_grad
from autograd.ops.activations import relu, sigmoid, softplus
from autograd.ops.declare import attach_rule, primitive
from autograd.ops.elementwise import weigh, xlogy
from autograd.ops.plain import require
from autograd.ops.products import linear
from autograd.ops.softmax import log_softmax, logsumexp, one_hot, pick, softmax
from autograd.support.arrays import Array
from autograd.support.hooks import setting
from autograd.tensor import Tensor, stop_gradient
from autograd.transforms.derivatives import (
    elementwise_grad,
    grad,
    gradients,
    hvp,
    jvp,
    value_and_grad,
    vjp,
)

if TYPE_CHECKING:
    from autograd.check.gradcheck import assert_gradients, gradcheck
    from autograd.check.report import Report
    from autograd.compiler.compiled import compile
    from autograd.explain.derivation import Derivation, draw, explain
    from autograd.program.tracer import CompileError
    from autograd.transforms.anomaly import AnomalyError, detect_anomaly
    from autograd.transforms.checkpoint import checkpoint
    from autograd.transforms.custom import custom_vjp
    from autograd.transforms.jacobians import hessian, jacobian
    from autograd.transforms.scan import scan
    from autograd.transforms.vmap import vmap

# These are imported when they are first used, which keeps `import autograd` quick.
_LOADED_ON_USE = {
    # These two hold HIPS autograd's names, which are not in __all__.
    "builtins": ("dict", "isinstance", "list", "tuple", "type"),
    "differential_operators": (
        *("deriv", "grad_and_aux", "grad_named", "holomorphic_grad", "make_ggnvp", "make_hvp"),
        *("make_jvp", "make_vjp", "hessian_tensor_product", "hessian_vector_product"),
        *("tensor_jacobian_product", "vector_jacobian_product"),
    ),
    "check.gradcheck": ("assert_gradients", "gradcheck"),
    "check.report": ("Report",),
    "compiler.compiled": ("compile",),
    "explain.derivation": ("Derivation", "draw", "explain"),
    "program.tracer": ("CompileError",),
    "transforms.anomaly": ("AnomalyError", "detect_anomaly"),
    "transforms.checkpoint": ("checkpoint",),
    "transforms.custom": ("custom_vjp",),
    "transforms.jacobians": ("hessian", "jacobian"),
    "transforms.scan": ("scan",),
    "transforms.vmap": ("vmap",),
}


class _Package(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name in ("numpy", "scipy", "misc", "extend", "test_util"):
            return importlib.import_module(f"autograd.{name}")
        for module, names in _LOADED_ON_USE.items():
            if name in names:
                vars(self)[name] = getattr(importlib.import_module(f"autograd.{module}"), name)
                return vars(self)[name]
        raise AttributeError(f"module 'autograd' has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing the folder explain/ must not hide the function explain.
        if name not in __all__ or not isinstance(value, ModuleType):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return sorted({*vars(self), *__all__})


__all__ = [
    "AnomalyError",
    "Array",
    "CompileError",
    "Derivation",
    "Report",
    "Tensor",
    "Value",
    "assert_gradients",
    "attach_rule",
    "checkpoint",
    "compile",
    "custom_vjp",
    "detect_anomaly",
    "draw",
    "elementwise_grad",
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
    "require",
    "scan",
    "setting",
    "sigmoid",
    "softmax",
    "softplus",
    "stop_gradient",
    "value_and_grad",
    "vjp",
    "vmap",
    "weigh",
    "xlogy",
]

sys.modules[__name__].__class__ = _Package
