"""Operations with several outputs. One node holds them all, and `output` picks each from it."""

from typing import Any, Self

from autograd.graph import Handle, Operation, Value
from autograd.support.partial import Partial, add


class OutputGradients(Partial, tuple[Value, ...]):
    """A gradient for each output, and None for an output that was not used."""

    def __add__(self, other: Value) -> Self:
        return type(self)(a if b is None else add(a, b) for a, b in zip(self, other))

    def total(self) -> Self:
        return self


class _Output(Operation):
    def apply(self, inputs: tuple[Any, ...], options: dict[str, Any], hooks: bool = True) -> Value:
        if isinstance(inputs[0], Handle):
            return super().apply(inputs, options, hooks)
        return self.forward(*inputs, **options)  # a plain tuple must not be made into one array


def _output_rule(g: Value, out: Value, whole: Any, index: int) -> OutputGradients:
    count = len(whole.node.value if isinstance(whole, Handle) else whole)
    return OutputGradients(g if i == index else None for i in range(count))


output = _Output(
    "output",
    lambda whole, index: whole[index],
    (_output_rule,),
    built_in=True,
    drops=True,
    smooth=True,
)


def split(whole: Any) -> Any:
    """A Tensor for each output. A plain tuple stays as it is."""
    if not isinstance(whole, Handle):
        return whole
    return tuple(output(whole, index=i) for i in range(len(whole.node.value)))


class SeveralOutputs(Operation):
    def __call__(self, *inputs: Value, **options: Any) -> Value:
        return split(self.apply(inputs, options))
