"""The building blocks of the padding rules. They record work that reads the true sizes.

With the axis `(2, s)`, a capacity of 3 for `s`, and `s = 2` in some call:

    padded index    0  1  2  3  4  5
    is_true         T  T  F  T  T  F
    true_indices    0  1  .  2  3  .
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from math import inf
from typing import Any

import numpy as np
from attrs import evolve, frozen

import cuelist as cl
from cuelist._torch.padding.axes import (
    Axis,
    Padding,
    extent_of,
    is_padded,
    is_padded_at_end,
    joined,
)
from cuelist._torch.values import Expression
from cuelist.engine import dtypes
from cuelist.engine.engine import Engine
from cuelist.engine.layout import replaced


@frozen(eq=False)
class Padded:
    """A matrix, with the factors of each of its axes."""

    matrix: cl.Matrix
    axes: tuple[Axis, ...]

    def holding(self, matrix: cl.Matrix) -> "Padded":
        return evolve(self, matrix=matrix)


def along(vector: cl.Matrix, dim: int, rank: int) -> cl.Matrix:
    """Returns the vector as axis `dim` of a matrix of this rank."""
    return vector.reshape(replaced((1,) * rank, dim, vector.size))


def lowest(dtype: dtypes.DType) -> Any:
    return -inf if dtype in dtypes.FLOATS else dtype != cl.bool and int(np.iinfo(dtype).min)


def highest(dtype: dtypes.DType) -> Any:
    return inf if dtype in dtypes.FLOATS else dtype == cl.bool or int(np.iinfo(dtype).max)


class Masking:
    """The masks and indices of one segment, each of which is recorded once.

    `load` gives the 0-d matrix that will hold an expression's value in each call.
    """

    def __init__(
        self, padding: Padding, engine: Engine, load: Callable[[Expression, type], cl.Matrix]
    ) -> None:
        self.padding, self.engine, self.load = padding, engine, load
        self._recorded: dict[Hashable, cl.Matrix] = {}

    def once(self, key: Hashable, record: Callable[[], cl.Matrix]) -> cl.Matrix:
        if key not in self._recorded:
            self._recorded[key] = record()
        return self._recorded[key]

    def forget(self) -> None:
        """Lets go of all masks. The planner would have to store any that is still held."""
        self._recorded.clear()

    def number(self, expression: Expression) -> Any:
        """Returns an integer expression as a Python number if it is constant, else as a matrix."""
        is_constant = type(expression) is int or not expression.free_symbols
        return int(expression) if is_constant else self.load(expression, int)

    def count(self, axes: Iterable[Axis]) -> Any:
        """Returns the number of true elements."""
        return self.number(extent_of(joined(axes)))

    def is_true(self, axis: Axis) -> cl.Matrix:
        """Returns a vector that is false for the padding."""

        def record() -> cl.Matrix:
            tests = [
                coordinate < self.number(factor)
                for factor, coordinate in self._coordinates(axis)
                if type(factor) is not int
            ]
            return self._flattened(axis, all_of(tests))

        return self.once(("is_true", axis), record)

    def true_indices(self, axis: Axis) -> cl.Matrix:
        """Returns the index that each element has in the tensor without padding."""
        if is_padded_at_end(axis):
            return self._range(self.padding.capacity(axis))
        return self.once(("indices", axis), lambda: self._flattened(axis, self._numbered(axis)))

    def positions(self, axes: Sequence[Axis]) -> cl.Matrix:
        """Returns each element's number in row-major order, in the tensor without padding."""
        total: cl.Matrix = cl.zeros((), cl.int64, engine=self.engine)
        for dim, axis in enumerate(axes):
            steps = self.true_indices(axis) * self.count(axes[dim + 1 :])
            total = total + along(steps, dim, len(axes))
        return total

    def padded_indices(self, axis: Axis, indices: cl.Matrix) -> cl.Matrix:
        """Returns where the elements with these true indices lie. The indices must be in range."""
        if is_padded_at_end(axis):
            return indices
        inner: cl.Matrix | int = self.number(axis[-1])
        outer = self.padded_indices(axis[:-1], indices // inner)
        return outer * self.padding.capacity(axis[-1:]) + indices % inner

    def are_true(self, axes: Sequence[Axis], dims: Iterable[int]) -> cl.Matrix | None:
        """Returns what is false for the padding of these axes, or None if they have none."""
        tests = [along(self.is_true(axes[d]), d, len(axes)) for d in dims if is_padded(axes[d])]
        return all_of(tests) if tests else None

    def filled(self, x: Padded, value: Any, dims: Iterable[int] | None = None) -> cl.Matrix:
        """Returns `x` with `value` in the padding of these axes, or of all."""
        rank, view = len(x.axes), x.matrix._view
        dims = tuple(range(rank) if dims is None else sorted(dim % rank for dim in dims))
        if not any(is_padded(x.axes[dim]) for dim in dims):
            return x.matrix
        # The axes go in the order of their strides. The copy then keeps the order in memory, and
        # one copy serves both a matrix and its transpose.
        order = sorted(range(rank), key=lambda dim: -view.layout.strides[dim])
        ordered, axes = cl.permute_dims(x.matrix, order), tuple([x.axes[dim] for dim in order])
        masked = tuple([place for place, dim in enumerate(order) if dim in dims])

        def record() -> cl.Matrix:
            filler = cl.full((), value, ordered.dtype, engine=self.engine)
            return cl.where(self.are_true(axes, masked), ordered, filler)

        key = "filled", view.buffer, ordered._view.layout, axes, masked, repr(value)
        return cl.permute_dims(self.once(key, record), [order.index(d) for d in range(rank)])

    def with_edge_repeated(self, x: Padded, dims: Iterable[int]) -> cl.Matrix:
        """Returns `x` with copies of the nearest true elements in the padding of these axes."""
        result = x.matrix
        for dim in dims:
            if is_padded(axis := x.axes[dim]):
                nearest: Any = 0
                for factor, coordinate in self._coordinates(axis):
                    last = cl.minimum(coordinate, self.number(factor - 1))
                    nearest = nearest * coordinate.size + last
                result = cl.take(result, self._flattened(axis, nearest), dim)
        return result

    def take(self, x: Padded, dim: int, indices: cl.Matrix) -> cl.Matrix:
        """Picks elements by their true indices. One that is out of range picks any element."""
        axis = x.axes[dim]
        within = cl.minimum(cl.maximum(indices, 0), self.number(extent_of(axis) - 1))
        return cl.take(x.matrix, self.padded_indices(axis, within), dim)

    def sliced(self, x: Padded, dim: int, start: Expression, step: int, axis: Axis) -> cl.Matrix:
        """Returns `x[start::step]` along `dim`, laid out as `axis`.

        A negative `start` lies before the first element. The elements there have any value.
        """
        capacity, before = self.padding.capacity(axis), (slice(None),) * dim
        if (start, step, axis) == (0, 1, x.axes[dim]):
            return x.matrix
        if not x.axes[dim]:  # it has only one element to give
            return cl.broadcast_to(x.matrix, replaced(x.matrix.shape, dim, capacity))
        is_view = type(start) is int and (start >= 0 or step == 1)
        if x.matrix.size and not (is_view and all(map(is_padded_at_end, (x.axes[dim], axis)))):
            return self.take(x, dim, self.true_indices(axis) * step + self.number(start))
        start = start if is_view else 0
        lead = min(max(-start, 0), capacity)
        part = x.matrix[*before, max(start, 0) :: step][*before, : capacity - lead]
        widths = [(0, 0)] * part.ndim
        widths[dim] = lead, capacity - lead - part.shape[dim]
        return cl.pad(part, widths) if any(widths[dim]) else part

    def placed(self, base: Padded, dim: int, start: Expression, step: int, part: Padded) -> Any:
        """Returns a copy of `base`, with `part` written at `start::step` along `dim`."""
        axis = base.axes[dim]
        if not part.matrix.size:
            return base.matrix
        offsets = self.true_indices(axis) - self.number(start)
        is_inside = (offsets >= 0) & (offsets < self.number(extent_of(part.axes[dim]) * step))
        if step == 1:
            values = self.sliced(part, dim, -start, 1, axis)
        else:
            values, is_inside = (
                self.take(part, dim, offsets // step),
                is_inside & (offsets % step == 0),
            )
        values = values.astype(base.matrix.dtype, copy=False)
        return cl.where(along(is_inside, dim, len(base.axes)), values, base.matrix)

    def _range(self, count: int) -> cl.Matrix:
        return self.once(count, lambda: cl.arange(count, dtype=cl.int64, engine=self.engine))

    def _coordinates(self, axis: Axis) -> list[tuple[Expression, cl.Matrix]]:
        """Returns each factor with its indices, as one axis of a matrix with an axis for each."""
        return [
            (factor, along(self._range(self.padding.capacity((factor,))), number, len(axis)))
            for number, factor in enumerate(axis)
        ]

    def _numbered(self, axis: Axis) -> Any:
        total: Any = 0
        for factor, coordinate in self._coordinates(axis):
            total = total * self.number(factor) + coordinate
        return total

    def _flattened(self, axis: Axis, values: cl.Matrix) -> cl.Matrix:
        shape = self.padding.shape((factor,) for factor in axis)
        return cl.broadcast_to(values, shape).reshape(self.padding.capacity(axis))


def all_of(tests: Sequence[cl.Matrix]) -> cl.Matrix:
    result = tests[0]
    for test in tests[1:]:
        result = result & test
    return result
