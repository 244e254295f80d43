"""Counts of values by bin."""

from math import isfinite
from typing import Any, NamedTuple

from cuelist._array.coercion import as_matrices, in_floats, real_number, widened
from cuelist._array.matrix import Matrix, asarray
from cuelist._functions.create import arange, full, zeros
from cuelist._functions.cumulative import diff
from cuelist._functions.elementwise import clip, minimum, where
from cuelist._functions.select import searchsorted
from cuelist._functions.views import broadcast_to, ravel
from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.errors import ArgumentError, DTypeError, ShapeError
from cuelist.ops.checks import flag, integer
from cuelist.ops.scan.record import read_size
from cuelist.ops.scatter.record import add_rows


class EvenBins(NamedTuple):
    """The limits are float64, and the edges are rounded to `dtype`."""

    bins: int
    low: Matrix
    high: Matrix
    dtype: DType

    def left_edges(self, numbers: Matrix) -> Matrix:
        return (numbers * ((self.high - self.low) / self.bins) + self.low).astype(self.dtype)

    def numbers(self, values: Matrix) -> Matrix:
        """A guess, which rounding may put one off, so the edges have the last word."""
        low, scale = (x.astype(self.dtype) for x in (self.low, self.bins / (self.high - self.low)))
        guess = clip(
            ((values - low) * scale).astype(dtypes.index_type(self.bins + 1)), 0, self.bins - 1
        )
        is_above = (values >= self.left_edges(guess + 1)) & (guess != self.bins - 1)
        return guess - (values < self.left_edges(guess)) + is_above


def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Matrix:
    """How often each of 0, 1, 2, ... occurs, or its total weight. It waits for the largest."""
    (x,) = as_matrices(x)
    if x.ndim != 1:
        raise ShapeError(f"bincount takes a vector; the shape is {x.shape}.")
    if x.size and x.dtype in dtypes.FLOATS:
        raise DTypeError(f"bincount takes integers; got {x.dtype}.")
    size, wide = integer(minlength, "minlength", 0), x.astype(dtypes.int64, copy=False)
    if x.size:
        largest = where(wide.min() < 0, -1, wide.max())
        needed = read_size(largest._view, "Use cl.add_at on zeros of a fixed size.") + 1
        if not needed:
            raise ArgumentError("bincount takes no negative values.")
        size = max(size, needed)
    return _totals(wide, size, x, weights)


def histogram(
    x: Any, /, bins: Any = 10, range: Any = None, density: bool = False, weights: Any = None
) -> tuple[Matrix, Matrix]:
    """The count in each bin, and the edges. `bins` is those edges, or a number of equal bins."""
    (x,) = as_matrices(x)
    values = ravel(widened(x) if x.dtype in dtypes.FLOATS else x.astype(dtypes.float64))
    if isinstance(bins, list | tuple) or getattr(bins, "ndim", 0) > 0:
        edges = _given_edges(bins, values)
        count, low, high = len(edges) - 1, edges[0], edges[-1]
        numbers = minimum(searchsorted(edges, values, "right"), count) - 1
    else:
        even = EvenBins(count := integer(bins, "bins", 1), *_limits(range, values), values.dtype)
        steps, numbers = arange(count + 1, engine=x.engine), even.numbers(values)
        low, high = even.low.astype(values.dtype), even.high.astype(values.dtype)
        edges = where(steps == count, high, even.left_edges(steps))
    totals = _totals(where((values >= low) & (values <= high), numbers, count), count, x, weights)
    dtype = widened(in_floats(x)).dtype
    if flag(density, "density"):
        totals = (totals.astype(dtypes.float64) / diff(edges) / totals.sum()).astype(dtype)
    return totals, edges.astype(dtype)


def _given_edges(bins: Any, values: Matrix) -> Matrix:
    edges = bins if isinstance(bins, Matrix) else asarray(bins, float, engine=values.engine)
    if edges.ndim != 1 or len(edges) < 2:
        raise ShapeError(f"bins is a number, or two edges or more; the shape is {edges.shape}.")
    if not isinstance(bins, Matrix) and list(bins) != sorted(bins):
        raise ArgumentError("The edges in bins must not decrease.")
    return edges


def _limits(limits: Any, values: Matrix) -> tuple[Matrix, Matrix]:
    if limits is None and values.size:
        low, high = values.min().astype(float), values.max().astype(float)
        if not values._view.runtime.recording and not isfinite(float(high - low)):
            raise ArgumentError("The values are not all finite. Give a range.")
    else:
        limits = (0, 1) if limits is None else limits
        pair = [real_number(n, "range") for n in limits] if isinstance(limits, list | tuple) else []
        if len(pair) != 2 or not pair[0] <= pair[1] or not isfinite(pair[1] - pair[0]):
            raise ArgumentError(f"range is a finite (low, high); got {limits!r:.60}.")
        low, high = (full((), limit, float, engine=values.engine) for limit in pair)
    return where(low == high, low - 0.5, low), where(low == high, high + 0.5, high)


def _totals(numbers: Matrix, count: int, x: Matrix, weights: Any) -> Matrix:
    """The number `count` stands for no bin."""
    if weights is None:
        weights = broadcast_to(full((), 1, engine=x.engine), x.shape)
    else:
        weights = widened(in_floats(as_matrices(x, weights)[1]))
        if weights.shape != x.shape:
            raise ShapeError(f"weights need the shape {x.shape}; got {weights.shape}.")
    totals = zeros(count, weights.dtype, engine=x.engine)
    add_rows(totals[:, None]._view, numbers._view, weights._view)
    return totals
