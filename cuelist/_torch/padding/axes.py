"""Describes each axis as a product of factors, and gives each symbolic factor a capacity.

Padding is not always at the end of an axis. If `[16, s, 768]` is padded to `[16, 96, 768]` and then
viewed as `[16 * s, 768]`, each of the 16 runs of 96 rows ends in padding. So an `Axis` lists its
factors from the outermost, here `(16, s)`, and each factor is padded at its own end.

All axes with the same extent have the same factors, which are read off the graph's views. Operands
whose shapes match therefore have their padding in the same places.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import permutations
from math import prod
from typing import Any, TypeAlias

import sympy
import torch
from torch._subclasses import FakeTensor
from torch.fx import Graph
from torch.utils._pytree import tree_leaves

from cuelist._torch.attention_operators import attention, attention_backward
from cuelist._torch.values import (
    Expression,
    Symbols,
    Unsupported,
    dtype_of,
    expression_of,
    is_symbolic,
)
from cuelist.engine.layout import Layout, Shape, round_up

aten = torch.ops.aten

# No factor is 1, and no two plain numbers are neighbours. So an axis of size 1 has no factors.
Axis: TypeAlias = tuple[Expression, ...]
Capacities: TypeAlias = dict[Expression, int]

RESHAPES = aten.view.default, aten._unsafe_view.default
# Factors that differ by no more than this share a capacity, as do a cache's lengths before and
# after a token. They then move to the next class together, which halves the number of plans.
NEAR = 8


def is_padded(axis: Axis) -> bool:
    return any(type(factor) is not int for factor in axis)


def is_padded_at_end(axis: Axis) -> bool:
    """Returns whether the true elements have their own indices, since any padding follows them."""
    return not is_padded(axis[1:])


def extent_of(axis: Axis) -> Expression:
    return prod(axis)


def joined(axes: Iterable[Axis]) -> Axis:
    """Returns the one axis that these make when they are flattened."""
    factors: list[Expression] = []
    for axis in axes:
        for factor in axis:
            if factors and type(factor) is int and type(factors[-1]) is int:
                factors[-1] *= factor
            else:
                factors.append(factor)
    return (0,) if 0 in factors else tuple(factors)


def class_capacity(size: int, bits: int) -> int:
    """Rounds up to a number with this many leading bits. With 2, 65 to 96 all give 96."""
    return round_up(size, 1 << max((size - 1).bit_length() - bits, 0))


class Factoring:
    """The factors of every extent in some graphs. A forward and its backward graph share one."""

    def __init__(self, graphs: Sequence[Graph]) -> None:
        self._parts: dict[Expression, Sequence[Expression]] = {}
        self._axes: dict[Expression, Axis] = {}
        for graph in graphs:
            for node in graph.nodes:
                if node.target in RESHAPES and is_symbolic(node.meta["val"]):
                    self._learn_from_reshape(node.args[0].meta["val"], node.meta["val"])
        factors = dict.fromkeys(factor for graph in graphs for factor in self.factors_in(graph))
        # For each factor, how much larger the largest one near it is.
        self._headroom = {
            factor: max(
                int(gap)
                for other in factors
                if (gap := other - factor).is_Integer and 0 <= gap <= NEAR
            )
            for factor in factors
        }
        self._share_headroom(graphs)
        self._exact = {f for graph in graphs for axis in self._head_axes(graph) for f in axis}

    def axes_of(self, fake: Any) -> tuple[Axis, ...]:
        return tuple([self._axis(expression_of(extent)) for extent in fake.shape])

    def factors_in(self, graph: Graph) -> list[Expression]:
        """Returns the symbolic factors of the graph's tensors."""
        fakes = tree_leaves([node.meta.get("val") for node in graph.nodes])
        axes = [axis for x in fakes if isinstance(x, torch.Tensor) for axis in self.axes_of(x)]
        return list(dict.fromkeys(f for axis in axes for f in axis if type(f) is not int))

    def capacity(self, factor: Expression, size: int, bits: int) -> int:
        """Sizes of 0 and 1 get no padding.

        A rule can then count on one true element if there is any. And an extent such as `s // 4`
        broadcasts as it should, where PyTorch knows only from a guard that it is 1.
        """
        if size <= 1 or factor in self._exact:
            return size
        return class_capacity(size + self._headroom.get(factor, 0), bits)

    def fits(self, factor: Expression, size: int, capacity: int) -> bool:
        """Returns whether a plan that was made for this capacity can serve this size."""
        return size == capacity or (1 < size < capacity and factor not in self._exact)

    def _head_axes(self, graph: Graph) -> Iterator[Axis]:
        """Yields the axes that attention cannot have padded: a head's size, and grouped heads.

        `dynamic=True` makes them symbolic, but a model does not change them from call to call.
        """
        for node in graph.nodes:
            if node.target not in (attention, attention_backward):
                continue
            operands = node.args[:3] if node.target is attention else node.args[1:4]
            q, k, v = (self.axes_of(operand.meta["val"]) for operand in operands)
            yield from (q[3], k[3], v[3])
            if q[1] != k[1]:
                yield from (q[1], k[1], v[1])

    def _share_headroom(self, graphs: Sequence[Graph]) -> None:
        """Gives one capacity to factors that only a guard equates, as `a // 2` and `b // 4`."""
        fakes = (node.meta.get("val") for graph in graphs for node in graph.nodes)
        modes = (fake.fake_mode for fake in fakes if isinstance(fake, FakeTensor))
        if not (shapes := next((mode.shape_env for mode in modes), None)):
            return
        equations = [guard.expr for guard in shapes.guards if isinstance(guard.expr, sympy.Eq)]
        zeros = {sympy.expand(shapes.replace(e.lhs - e.rhs)) for e in equations}
        pairs = [(a, b) for a, b in permutations(self._headroom, 2) if a - b in zeros]
        for a, b in pairs * len(pairs):  # repeated, so that it spreads along a chain of equations
            self._headroom[a] = self._headroom[b] = max(self._headroom[a], self._headroom[b])

    def _axis(self, extent: Expression) -> Axis:
        if type(extent) is int:
            return () if extent == 1 else (extent,)
        if extent not in self._axes:
            expanded = sympy.expand(extent)
            parts = self._parts.get(expanded)
            self._axes[extent] = joined(map(self._axis, parts)) if parts else (expanded,)
        return self._axes[extent]

    def _learn_from_reshape(self, before: Any, after: Any) -> None:
        """The first view that merges or splits an extent decides its factors."""
        for one, other in _matching_runs(_extents(before), _extents(after)):
            whole, parts = sorted((one, other), key=len)
            if len(whole) == 1 and len(parts) > 1 and type(whole[0]) is not int:
                self._parts.setdefault(sympy.expand(whole[0]), parts)


def _extents(fake: Any) -> list[Expression]:
    return [extent for extent in map(expression_of, fake.shape) if extent != 1]


def _matching_runs(
    before: Sequence[Expression], after: Sequence[Expression]
) -> Iterator[tuple[Sequence[Expression], Sequence[Expression]]]:
    """Cuts two shapes into the shortest runs of axes that hold equally many elements."""
    ends = {sympy.expand(prod(after[:end])): end for end in range(1, len(after) + 1)}
    start = other_start = 0
    for end in range(1, len(before) + 1):
        if other_end := ends.get(sympy.expand(prod(before[:end]))):
            yield before[start:end], after[other_start:other_end]
            start, other_start = end, other_end


class Padding:
    """The capacities of one plan. `symbols` are those of the call for which it is made."""

    def __init__(self, factoring: Factoring, capacities: Capacities, symbols: Symbols) -> None:
        self.factoring, self.capacities, self.symbols = factoring, capacities, symbols

    def capacity(self, axis: Axis) -> int:
        try:
            return prod([f if type(f) is int else self.capacities[f] for f in axis])
        except KeyError:
            raise Unsupported("a size or a number depends on data") from None

    def shape(self, axes: Iterable[Axis]) -> Shape:
        return tuple(map(self.capacity, axes))

    def layout(self, fake: Any) -> Layout:
        """Returns a dense layout whose axes lie in memory in the order that PyTorch gives them.

        An axis that PyTorch broadcasts stays broadcast.
        """
        exact = self.symbols.layout(fake)
        if not is_symbolic(fake):
            return exact
        shape = self.shape(self.factoring.axes_of(fake))
        strides, stride = [0] * len(shape), 1
        for axis in sorted(range(len(shape)), key=lambda axis: (exact.strides[axis], -axis)):
            if expression_of(fake.stride(axis)) != 0:
                strides[axis] = stride
                stride *= shape[axis] or 1
        return Layout(dtype_of(fake), shape, tuple(strides))
