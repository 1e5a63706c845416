"""Reverse-mode automatic differentiation on NumPy. The file __init__.pyi lists the public names.

A tool is imported when it is first used, which keeps `import autograd` quick.
"""

import ast
import importlib
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from autograd import ops  # noqa: F401  (this gives NumPy's functions their rules)

_imports = ast.parse(Path(__file__).with_suffix(".pyi").read_text("utf-8")).body[1:]
_HOMES = {alias.name: line.module for line in _imports for alias in line.names}
__all__ = sorted(_HOMES)

# HIPS autograd's names, which are not in __all__.
_HOMES |= dict.fromkeys(["dict", "isinstance", "list", "tuple", "type"], "autograd.builtins")
_OPERATORS = (
    *("deriv", "grad_and_aux", "grad_named", "holomorphic_grad", "make_ggnvp", "make_hvp"),
    *("make_jvp", "make_vjp", "hessian_tensor_product", "hessian_vector_product"),
    *("tensor_jacobian_product", "vector_jacobian_product"),
)
_HOMES |= dict.fromkeys(_OPERATORS, "autograd.differential_operators")


class _Package(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name in ("numpy", "scipy", "misc", "extend", "test_util"):
            return importlib.import_module(f"autograd.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'autograd' has no attribute {name!r}")
        return vars(self).setdefault(name, getattr(importlib.import_module(_HOMES[name]), name))

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing the folder explain/ must not hide the function explain.
        if name not in __all__ or not isinstance(value, ModuleType):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return sorted({*vars(self), *__all__})


sys.modules[__name__].__class__ = _Package
