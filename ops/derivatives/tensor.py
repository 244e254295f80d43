"""A view with operators, so that a derivative reads like its formula.

`cl.Matrix` lies in a higher layer, and checks and converts what users pass. This does neither.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.layout import Layout, Shape, replaced
from cuelist.engine.runtime.runtime import Runtime, View
from cuelist.ops import arrange
from cuelist.ops.complex_parts import IMAGINARY, REAL, part_of
from cuelist.ops.creation.record import arange
from cuelist.ops.elementwise.record import apply, as_type, full
from cuelist.ops.elementwise.table import FUNCTIONS
from cuelist.ops.gemm.record import matmul
from cuelist.ops.reduce.record import reduce

Term: TypeAlias = Any  # a tensor, or a Python number


def call(name: str, *operands: Term) -> Term:
    """Record an element-wise function. If all the operands are numbers, compute it at once."""
    if any(isinstance(x, Tensor) for x in operands):
        return Tensor(apply(name, *[x.view if isinstance(x, Tensor) else x for x in operands]))
    with np.errstate(all="ignore"):
        return FUNCTIONS[name].numpy(*[np.asarray(x * 1.0) for x in operands]).item()


def where(condition: Term, x: Term, y: Term) -> Term:
    if isinstance(condition, Tensor):
        return call("where", condition, x, y)
    return x if condition else y


def _operator(name: str, *, reflected: bool = False) -> Callable[[Tensor, Term], Tensor]:
    def operator(self: Tensor, other: Term) -> Tensor:
        result: Tensor = call(name, other, self) if reflected else call(name, self, other)
        return result

    return operator


class Tensor:
    """The operators record element-wise work, and `@` a product. Axes may be negative."""

    __slots__ = ("view",)

    def __init__(self, view: View) -> None:
        self.view = view

    @property
    def layout(self) -> Layout:
        return self.view.layout

    @property
    def shape(self) -> Shape:
        return self.view.layout.shape

    @property
    def dtype(self) -> DType:
        return self.view.layout.dtype

    @property
    def runtime(self) -> Runtime:
        return self.view.runtime

    @property
    def is_complex(self) -> bool:
        return self.dtype.kind == "c"

    def viewed(self, layout: Layout) -> Tensor:
        return Tensor(self.view.with_layout(layout))

    def reshape(self, *shape: int) -> Tensor:
        return Tensor(arrange.as_shape(self.view, shape))

    def broadcast(self, shape: Shape) -> Tensor:
        return self.viewed(self.layout.broadcast(shape))

    def permuted(self, axes: Sequence[int]) -> Tensor:
        return self.viewed(self.layout.select_axes(axes))

    def with_axis(self, axis: int) -> Tensor:
        """Insert an axis of size 1, which is then number `axis`."""
        return self.viewed(self.layout.insert_axis(axis % (len(self.shape) + 1)))

    def sliced(self, axis: int, start: int | None, stop: int | None = None) -> Tensor:
        axis %= len(self.shape)
        chosen = range(self.shape[axis])[start:stop]
        return self.viewed(self.layout.narrow(axis, chosen.start, len(chosen)))

    def flipped(self, axis: int) -> Tensor:
        axis %= len(self.shape)
        return self.viewed(self.layout.narrow(axis, self.shape[axis] - 1, self.shape[axis], -1))

    def without_repeats(self, layout: Layout) -> Tensor:
        """Shrink to size 1 each axis along which `layout`, of the same shape, is broadcast."""
        shape = [n if stride else 1 for n, stride in zip(self.shape, layout.strides, strict=True)]
        return self.viewed(self.layout._replace(shape=tuple(shape)))

    def padded(self, axis: int, before: int, after: int, value: int = 0) -> Tensor:
        """Add entries at both ends of an axis. A negative number removes entries instead."""
        axis %= len(self.shape)
        kept = self.sliced(axis, max(-before, 0), min(after, 0) or None)
        first, last = (
            self.constant(value).broadcast(replaced(self.shape, axis, max(count, 0)))
            for count in (before, after)
        )
        return concat([first, kept, last], axis)

    def constant(self, value: Any, dtype: DType | None = None) -> Tensor:
        """Return a 0-d tensor on the same engine, by default of the same type."""
        return Tensor(full(self.runtime, (), value, dtype or self.dtype))

    def arange(self, count: int) -> Tensor:
        return Tensor(arange(self.runtime, 0, count, 1, dtypes.int64))

    def astype(self, dtype: DType) -> Tensor:
        """Convert, keeping the real parts if `dtype` is real."""
        return Tensor(as_type((self if dtype.kind == "c" else self.real).view, dtype))

    def widened(self) -> Tensor:
        return self.astype(dtypes.arithmetic_type(self.dtype))

    @property
    def real(self) -> Tensor:
        return Tensor(part_of(self.view, REAL)) if self.is_complex else self

    @property
    def imag(self) -> Tensor:
        return Tensor(part_of(self.view, IMAGINARY))

    def conjugate(self) -> Tensor:
        return Tensor(apply("conj", self.view)) if self.is_complex else self

    @property
    def mT(self) -> Tensor:  # noqa: N802 (NumPy's name)
        return self.viewed(self.layout.swap_last_axes())

    @property
    def mH(self) -> Tensor:  # noqa: N802 (PyTorch's name)
        return self.conjugate().mT

    def reduce(self, kind: str, axes: int | Shape) -> Tensor:
        """Reduce over the axes, which stay with size 1."""
        return Tensor(reduce(kind, self.view, axes, True)) if axes != () else self

    def sum(self, axes: int | Shape) -> Tensor:
        return self.reduce("sum", axes)

    def mean(self, axes: int | Shape) -> Tensor:
        return self.reduce("mean", axes)

    def matmul(self, other: Tensor, precision: str) -> Tensor:
        return Tensor(matmul(self.view, other.view, precision))

    def __matmul__(self, other: Tensor) -> Tensor:
        return self.matmul(other, "fp32")

    def __neg__(self) -> Tensor:
        return Tensor(apply("negative", self.view))

    def __invert__(self) -> Tensor:
        return Tensor(apply("logical_not", self.view))

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __and__ = __rand__ = _operator("logical_and")
    __or__ = __ror__ = _operator("logical_or")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]
    __hash__ = None  # type: ignore[assignment]


def concat(tensors: Sequence[Tensor], axis: int) -> Tensor:
    pieces = [x for x in tensors if x.shape[axis]]
    return pieces[0] if len(pieces) == 1 else Tensor(arrange.concat([x.view for x in pieces], axis))
