"""The stand-in for a Python float, whose operators keep Python's meaning while it is traced.

They differ from NumPy's: `True + True` is 2, `1 / 0.0` raises, and the result is again a Python
number, which takes the dtype of any array that it meets.
"""

import operator

from autograd.graph import Function, Operation, Value
from autograd.tensor import Tensor

PYTHON_NUMBERS = float, int, bool


class PythonOperator(Operation):
    """An operator on Python numbers alone."""


class Number(Tensor):
    """Beside an array, or in one of NumPy's functions, it acts like any other Tensor."""

    def __divmod__(self, other: Value) -> tuple[Value, Value]:
        return self // other, self % other


def _add_operator(name: str, function: Function) -> None:
    op = PythonOperator(name, function, (None,), built_in=True)

    def method(method_name: str, direction: int) -> Function:
        def call(*operands: Value) -> Value:
            if not all(type(x) in (Number, *PYTHON_NUMBERS) for x in operands):
                return getattr(Tensor, method_name)(*operands)
            result = op(*operands[::direction])
            if type(result) is Tensor:
                result.__class__ = Number
            return result

        return call

    setattr(Number, f"__{name}__", method(f"__{name}__", 1))
    if hasattr(Tensor, f"__r{name}__"):
        setattr(Number, f"__r{name}__", method(f"__r{name}__", -1))
        setattr(Number, f"__i{name}__", method(f"__{name}__", 1))  # a number is never changed


ARITHMETIC = "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "neg", "pos", "abs"
LOGIC = "lt", "le", "gt", "ge", "eq", "ne", "and", "or", "xor", "invert"
for _name in ARITHMETIC + LOGIC:
    _add_operator(_name, getattr(operator, f"__{_name}__"))
_add_operator("round", round)
