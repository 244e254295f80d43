"""What PyTorch has worked out about each value of a graph, with its symbols filled in."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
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


class Unsupported(Exception):
    """An operator stays in PyTorch. The message says why."""


class Expected(NamedTuple):
    """A tensor as PyTorch would make it at `node`. The layout's offset is within its storage."""

    layout: Layout
    engine: Engine
    node: Node

    @property
    def shape(self) -> Shape:
        return self.layout.shape

    @property
    def dtype(self) -> dtypes.DType:
        return self.layout.dtype

    def positions(self) -> Matrix:
        """Returns each element's number in row-major order, as int64 of this shape."""
        return cl.arange(self.layout.size, dtype=cl.int64, engine=self.engine).reshape(self.shape)

    def empty(self) -> Matrix:
        layout = self.layout._replace(offset=0)
        view = self.engine._runtime.new_view(
            Layout(self.dtype, (layout.span[1] // self.dtype.itemsize,), (1,))
        )
        return Matrix(view.with_layout(layout))


class Symbols:
    """The values of a graph's symbolic sizes in one call."""

    def __init__(self, fakes: Sequence[Any], given: Sequence[Any]) -> None:
        self._known: dict[Any, Any] = {}
        for fake, actual in zip(fakes, given, strict=True):
            pairs = [(fake, actual)]
            # The token that orders side effects is traced as a tensor, but given as None.
            is_tensor = isinstance(fake, torch.Tensor) and actual is not None
            if is_tensor and fake.layout == torch.strided:
                pairs = list(zip(_geometry(fake), _geometry(actual), strict=True))
            self._known |= {s.node.expr: value for s, value in pairs if isinstance(s, SYMBOLIC)}

    def resolve(self, value: Any) -> Any:
        if not isinstance(value, SYMBOLIC):
            return value
        expression = value.node.expr
        if expression not in self._known:
            found = expression.subs({s: self._known.get(s, s) for s in expression.free_symbols})
            if found.free_symbols:
                raise Unsupported("a size or a number depends on data")
            self._known[expression] = value.node.pytype(found)
        return self._known[expression]

    def layout(self, fake: Any) -> Layout:
        if fake.dtype not in DTYPES or fake.layout != torch.strided or fake.is_neg():
            raise Unsupported(f"cuelist has no {fake.dtype} of this kind")
        shape, strides = (tuple(map(self.resolve, sizes)) for sizes in (fake.shape, fake.stride()))
        dtype = DTYPES[fake.dtype]
        return Layout(dtype, shape, strides, self.resolve(fake.storage_offset()) * dtype.itemsize)


def _geometry(tensor: Any) -> tuple[Any, ...]:
    return *tensor.shape, *tensor.stride(), tensor.storage_offset()
