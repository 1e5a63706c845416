"""Functions of PyTorch and JAX, with their own backward pass. Neither is ever imported here."""

import sys
from contextlib import suppress
from typing import Any

import numpy as np

from autograd.check.repairs import frames_of
from autograd.check.subject import Function, Subject, TensorFunction, library_of, plain
from autograd.support.arrays import Array
from autograd.support.trees import leaves, map_leaves


class Foreign(Subject):
    def __init__(self, ours: Subject, name: str, dtype: type) -> None:
        super().__init__(ours.f, ours.trees, ())
        self.library, self.is_torch, self.dtype = sys.modules[name], name == "torch", dtype
        # Beside arrays, a Python number is a setting, for which backward gives no gradient.
        self.vary({i for i in ours.varying if hasattr(self.leaves[i], "shape")} or ours.varying)
        self.leaves, self.uses_float32 = list(map(plain, self.leaves)), dtype is np.float32

    def _converted(self, x: Any) -> Any:
        convert = self.library.tensor if self.is_torch else self.library.numpy.asarray
        is_array = isinstance(x, np.ndarray)
        return convert(x.astype(self.dtype) if x.dtype.kind == "f" else x) if is_array else x

    def _outputs(self, values: list[Any]) -> list[Any]:
        copies = [x * 1 for x in values]  # f may work in place
        return leaves(self.f(*map_leaves(self._converted, self.arguments(copies))))

    def _run(self, upstream: list[Array] | None) -> Any:
        """The outputs of f, or the gradients if the upstream ones are given."""
        with self.library.enable_grad() if self.is_torch else self.library.enable_x64():
            values = [self._converted(self.value(v)) for v in self.variables]
            values = [x.requires_grad_() for x in values] if self.is_torch else values
            if upstream is None:
                return self._outputs(values)

            def total(xs: list[Any]) -> Any:
                return sum(
                    (y * self._converted(g)).sum() for y, g in zip(self._outputs(xs), upstream)
                )

            if self.is_torch:
                return self.library.autograd.grad(total(values), values, materialize_grads=True)
            return self.library.grad(total)(values)

    def result(self, f: Function | None = None) -> Any:
        return super().result(f) if f else self._run(None)

    def claims(self, upstream: list[Array]) -> list[Array | None]:
        return list(map(plain, self._run(upstream)))


def with_its_own_backward(ours: TensorFunction) -> Subject:
    """f as a function of PyTorch or JAX if it is one, and otherwise as a function of Tensors."""
    names = {"torch", "jax"} & sys.modules.keys()
    given = names.intersection(map(library_of, ours.leaves))
    with suppress(Exception):  # PyTorch's Functions let our Tensors through, so see if one is run
        if not names or ours.closed_over or not (given or names & frames_of(ours.result).keys()):
            return ours
    # float32 is for an f that closes over float32 tensors, which do not mix with float64.
    tries = [Foreign(ours, name, t) for t in (np.float64, np.float32) for name in given or names]
    for theirs in tries:
        with suppress(Exception):
            if theirs.library.__name__ in map(library_of, theirs.result()):
                return theirs
    return tries[0] if given else ours
