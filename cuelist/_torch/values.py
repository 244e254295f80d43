"""What PyTorch has worked out about each value of a graph, and the values of its symbols."""

from collections.abc import Callable, Mapping
from functools import cached_property
from math import prod
from typing import Any, NamedTuple, TypeAlias

import sympy
import torch
from attrs import frozen
from torch.fx import Node

import cuelist as cl
from cuelist._array.matrix import Matrix
from cuelist.engine import dtypes
from cuelist.engine.engine import Engine
from cuelist.engine.layout import Layout, Shape

# Complex operators stay in PyTorch. The table's entries are written for real numbers.
DTYPES = {getattr(torch, t.name): t for t in dtypes.ALL if t not in dtypes.COMPLEXES}
TORCH_DTYPES = {dtype: theirs for theirs, dtype in DTYPES.items()}
SYMBOLIC = torch.SymInt, torch.SymFloat, torch.SymBool

# A Python number, or a SymPy expression of the sizes and numbers that differ from call to call.
Expression: TypeAlias = Any


class Unsupported(Exception):
    """An operator stays in PyTorch. The message says why."""


class Expected(NamedTuple):
    """A tensor as PyTorch would make it at `node`. The layout's offset is within its storage.

    If its sizes are symbolic, the layout is the padded one.
    """

    layout: Layout
    engine: Engine
    node: Node
    unpadded_positions: Callable[[], Matrix] | None = None

    @property
    def shape(self) -> Shape:
        return self.layout.shape

    @property
    def dtype(self) -> dtypes.DType:
        return self.layout.dtype

    def positions(self) -> Matrix:
        """Returns each element's number in row-major order, as int64. Padding is not counted."""
        if self.unpadded_positions:
            return self.unpadded_positions()
        return cl.arange(self.layout.size, dtype=cl.int64, engine=self.engine).reshape(self.shape)

    def empty(self) -> Matrix:
        layout = self.layout._replace(offset=0)
        view = self.engine._runtime.new_view(
            Layout(self.dtype, (layout.span[1] // self.dtype.itemsize,), (1,))
        )
        return Matrix(view.with_layout(layout))


@frozen(eq=False)
class DeviceNumber:
    """A Python number that differs from call to call, so that a plan must read it from memory."""

    expression: Expression
    python_type: type
    load: Callable[[], Matrix]  # gives it as a 0-d matrix

    def __bool__(self) -> bool:
        raise Unsupported("cuelist needs the value of a number that differs from call to call")


class Symbols:
    """The values of a graph's symbols in one call."""

    def __init__(self, known: Mapping[Expression, Any]) -> None:
        self._values = dict(known)
        # What steps have worked out from these values, by step. It lives as long as they do.
        self.derived: dict[object, Any] = {}

    def knows(self, expression: Expression) -> bool:
        """Returns whether the inputs settle this expression. Otherwise it depends on data."""
        try:
            self._compute(expression)
        except Unsupported:
            return False
        return True

    def evaluate(self, expression: Expression, python_type: type = int) -> Any:
        return python_type(self._compute(expression))

    def _compute(self, expression: Expression) -> Any:
        """Sums and products are done here, since SymPy takes a hundred times as long."""
        if not isinstance(expression, sympy.Basic):
            return expression
        value = self._values.get(expression)
        if value is None:
            if expression.is_Integer:
                value = int(expression)
            elif (expression.is_Add or expression.is_Mul) and expression.is_integer:
                value = (sum if expression.is_Add else prod)(map(self._compute, expression.args))
            else:
                value = expression.xreplace(self._substitutions)
                if value.free_symbols:
                    raise Unsupported("a size or a number depends on data")
            self._values[expression] = value
        return value

    @cached_property
    def _substitutions(self) -> dict[Expression, Expression]:
        return {key: sympy.sympify(value) for key, value in self._values.items()}

    def resolve(self, value: Any) -> Any:
        """Returns the Python number that one of PyTorch's symbolic numbers stands for."""
        if not isinstance(value, SYMBOLIC):
            return value
        return self.evaluate(value.node.expr, value.node.pytype)

    def layout(self, fake: Any) -> Layout:
        dtype = dtype_of(fake)
        shape, strides = (tuple(map(self.resolve, sizes)) for sizes in (fake.shape, fake.stride()))
        return Layout(dtype, shape, strides, self.resolve(fake.storage_offset()) * dtype.itemsize)


def dtype_of(fake: Any) -> dtypes.DType:
    if fake.dtype not in DTYPES or fake.layout != torch.strided or fake.is_neg():
        raise Unsupported(f"cuelist has no {fake.dtype} of this kind")
    return DTYPES[fake.dtype]


def expression_of(value: Any) -> Expression:
    """Unwraps a symbolic number. Unlike that, an expression can be compared without a guard."""
    if not isinstance(value, SYMBOLIC):
        return value
    expression = value.node.expr
    return expression if expression.free_symbols else value.node.pytype(expression)


def geometry(tensor: Any) -> tuple[Any, ...]:
    return *tensor.shape, *tensor.stride(), tensor.storage_offset()


def is_symbolic(fake: Any) -> bool:
    """Returns whether a value's sizes, or the value itself, can differ from call to call."""
    if isinstance(fake, tuple | list):
        return any(map(is_symbolic, fake))
    if isinstance(fake, torch.Tensor):
        return is_symbolic(geometry(fake) if fake.layout == torch.strided else fake.shape)
    return isinstance(fake, SYMBOLIC) and bool(fake.node.expr.free_symbols)


def widened_tensor(x: Any) -> Any:
    """Eager PyTorch computes with 16-bit floats in float32, and rounds only the result."""
    is_half = isinstance(x, torch.Tensor) and x.dtype in (torch.float16, torch.bfloat16)
    return x.float() if is_half else x
