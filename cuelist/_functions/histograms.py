"""Counts of values by bin."""

import builtins
import math
from typing import Any, NamedTuple

import numpy as np

from cuelist._array.coercion import (
    as_matrices,
    as_real_matrix,
    in_floats,
    is_under_gradient,
    real_number,
    unrounded,
    widened,
)
from cuelist._array.matrix import Matrix, asarray
from cuelist._functions.composites import clip
from cuelist._functions.create import full, zeros
from cuelist._functions.cumulative import diff
from cuelist._functions.elementwise import isfinite, minimum, where
from cuelist._functions.joining import stack
from cuelist._functions.ranges import arange
from cuelist._functions.select import searchsorted
from cuelist._functions.views import broadcast_to
from cuelist._functions.working_types import float64_if_default
from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.errors import ArgumentError, DTypeError, ShapeError
from cuelist.ops.checks import flag, integer
from cuelist.ops.promotion import as_float, total_type
from cuelist.ops.refusal import refuse_where
from cuelist.ops.scan.record import read_size
from cuelist.ops.scatter.record import add_rows

EDGES_FALL = "The edges in bins must not decrease. Sort them."
NOT_FINITE = "The values are not all finite. Give a range."
TOO_NARROW = "The bins are too narrow for the type of the values. Use fewer, or a wider range."


class EvenBins(NamedTuple):
    """Bins of equal width from ``low`` to ``high``.

    Those limits are 0-d float64 matrices. The edges between them are rounded to ``dtype``.
    """

    bins: int
    low: Matrix
    high: Matrix
    dtype: DType

    def left_edges(self, numbers: Matrix) -> Matrix:
        """Return the lower edge of each of these bins."""
        return (numbers * ((self.high - self.low) / self.bins) + self.low).astype(self.dtype)

    def numbers(self, values: Matrix) -> Matrix:
        """Return the number of the bin that each value falls in.

        Scaling the value gives a guess, which rounding may put one bin off. Comparing the value
        with that bin's edges corrects it.
        """
        low, scale = (x.astype(self.dtype) for x in (self.low, self.bins / (self.high - self.low)))
        guess = clip(
            ((values - low) * scale).astype(dtypes.index_type(self.bins + 1)), 0, self.bins - 1
        )
        is_above = (values >= self.left_edges(guess + 1)) & (guess != self.bins - 1)
        return guess - (values < self.left_edges(guess)) + is_above


def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Matrix:
    """Count how often each of the integers 0, 1, 2 and so on occurs.

    Parameters
    ----------
    x : array_like
        A vector of integers or bools. None may be negative.
    weights : array_like, optional
        What each element of ``x`` adds to its bin, in place of 1. It has the shape of ``x``.
    minlength
        The least length of the result.

    Returns
    -------
    Matrix
        A vector of ``max(x) + 1`` totals, or of ``minlength`` if that is more. Counts are int64.
        Sums of weights are float64 if the weights or the engine's default float are, and
        otherwise float32.

    Raises
    ------
    ArgumentError
        If a value is negative.

    Notes
    -----
    The shape of the result depends on the data, so the call waits for the device. Inside a
    capture it raises ``StateError``.
    There, use ``add_at`` on zeros of a fixed size.

    Examples
    --------
    >>> cl.bincount([1, 3, 1]).tolist()
    [0, 2, 0, 1]
    >>> cl.bincount([0, 1, 0], weights=[0.5, 2.0, 1.0]).tolist()
    [1.5, 2.0]
    """
    (x,) = as_matrices(x)
    if x.ndim != 1:
        raise ShapeError(f"bincount takes a vector; the shape is {x.shape}.")
    if x.size and x.dtype in dtypes.INEXACT:
        raise DTypeError(f"bincount takes integers; got {x.dtype}.")
    size, wide = integer(minlength, "minlength", 0), x.astype(dtypes.int64, copy=False)
    if x.size:
        largest = where(wide.min() < 0, -1, wide.max())
        needed = read_size(largest._view, "Use cl.add_at on zeros of a fixed size.") + 1
        if not needed:
            raise ArgumentError("bincount takes no negative values.")
        size = max(size, needed)
    if weights is None:
        return bin_totals(wide, size, unit_weights(x))
    weights = as_real_matrix("bincount", weights_for(x, weights))
    dtype = float64_if_default(x, widened(in_floats(weights)).dtype)
    summed = weights.astype(dtype, copy=False) if dtype == dtypes.float64 else unrounded(weights)
    return bin_totals(wide, size, summed).astype(dtype, copy=False)


def histogram(
    x: Any, /, bins: Any = 10, range: Any = None, density: bool = False, weights: Any = None
) -> tuple[Matrix, Matrix]:
    """Count how many values fall in each of a row of bins.

    A bin includes its lower edge but not its upper one, except that the last includes both.
    Values outside all bins are not counted.

    Parameters
    ----------
    x : array_like
        The values, of any shape.
    bins : int or array_like
        The number of bins of equal width, or a vector of edges that never decrease. NumPy's
        named rules, such as ``"auto"``, are refused.
    range : pair of float, optional
        The first and the last edge, if ``bins`` is a number. The default is the least and the
        greatest value.
    density
        If true, each total is divided by its bin's width and by the sum of all totals, so that
        the histogram's area is 1.
    weights : array_like, optional
        What each value adds to its bin, in place of 1. It has the shape of ``x``.

    Returns
    -------
    totals : Matrix
        One for each bin. Counts are int64, and densities are floats. Unlike in NumPy, integer
        weights are summed in 64 bits and 16-bit floats in float32.
    edges : Matrix
        The edges, of which there is one more than there are bins.

    Raises
    ------
    ArgumentError
        If the edges decrease, if the bins are too narrow for the type of the values, or if the
        range comes from values that are not all finite.

    Notes
    -----
    With a number of bins and no ``range``, the call waits for the device to check the range. It
    can still be captured: the error then comes from the wait for the plan. Edges that are given
    as a matrix are always checked on the device, and their error comes at the next wait or read.

    Examples
    --------
    >>> counts, edges = cl.histogram([0.5, 1.0, 1.5, 4.0], bins=2, range=(0, 4))
    >>> counts.tolist(), edges.tolist()
    ([3, 1], [0.0, 2.0, 4.0])
    """
    x, density = as_real_matrix("histogram", x), flag(density, "density")
    weights = unit_weights(x) if weights is None else weights_for(x, weights)
    values = widened(x).reshape(-1)
    dtype = as_float(values.dtype, x.engine.default_float)
    if isinstance(bins, list | tuple | builtins.range) or getattr(bins, "ndim", 0) > 0:
        edges, returned = given_edges(bins, x), as_matrices(x, bins)[1]
        count, low, high = len(edges) - 1, edges[0], edges[-1]
        numbers = minimum(searchsorted(edges, values, "right"), count) - 1
        faults = {EDGES_FALL: edges[:-1] > edges[1:]} if isinstance(bins, Matrix) else {}
    elif isinstance(bins, str):
        raise ArgumentError(
            f"bins is a number of bins or their edges, and not a rule such as {bins!r}. "
            "NumPy's histogram_bin_edges(x.numpy(), rule) gives the edges of a rule."
        )
    else:
        values = values if x.dtype in dtypes.FLOATS else values.astype(dtypes.float64)
        count = integer(bins, "bins", 1)
        low, high, is_checked = outer_edges(range, values, count)
        even = EvenBins(count, low, high, values.dtype)
        steps, numbers = arange(count + 1, engine=x.engine), even.numbers(values)
        low, high = even.low.astype(values.dtype), even.high.astype(values.dtype)
        edges = where(steps == count, high, even.left_edges(steps))
        returned = edges.astype(dtype, copy=False)
        faults = {}
        if not is_checked:
            is_finite, is_empty = isfinite(even.high - even.low), edges[:-1] >= edges[1:]
            faults = {NOT_FINITE: ~is_finite, TOO_NARROW: is_empty & is_finite}
    # Narrow weights are widened. NumPy sums them in their own type, where they can overflow.
    summed = widened(weights).astype(total_type(widened(weights).dtype), copy=False)
    totals = bin_totals(where((values >= low) & (values <= high), numbers, count), count, summed)
    if density:
        if totals.dtype in dtypes.COMPLEXES:
            dtype = dtypes.complex_type(dtype)
        shares = totals.astype(dtypes.widest_type(dtype)) / diff(unrounded(edges)) / totals.sum()
        totals = shares.astype(float64_if_default(x, dtype), copy=False)
    for message, is_bad in faults.items():
        refuse_where(is_bad._view, ArgumentError, message, result=totals._view)
    return totals, returned


def given_edges(bins: Any, x: Matrix) -> Matrix:
    """Return the edges to compare with. Those from the host are not rounded to float32."""
    edges = bins if isinstance(bins, Matrix) else asarray(bins, float, engine=x.engine)
    if edges.ndim != 1 or len(edges) < 2:
        raise ShapeError(f"bins is a number, or two edges or more; the shape is {edges.shape}.")
    if isinstance(bins, Matrix):
        return as_real_matrix("histogram", edges)
    on_host = np.asarray(bins)
    if (on_host[:-1] > on_host[1:]).any():
        raise ArgumentError(EDGES_FALL)
    return asarray(on_host, engine=x.engine) if on_host.dtype in dtypes.INTEGERS else edges


def outer_edges(limits: Any, values: Matrix, bins: int) -> tuple[Matrix, Matrix, bool]:
    """Return the first edge, the last edge, and whether the bins have been checked already.

    They have not if the edges come from the data inside a capture, where the host cannot read it.
    """
    if limits is None and values.size:
        low, high = values.min().astype(float), values.max().astype(float)
        if values._view.runtime.recording or is_under_gradient(values):
            return where(low == high, low - 0.5, low), where(low == high, high + 0.5, high), False
        first, last = stack([low, high]).tolist()
        if not math.isfinite(last - first):
            raise ArgumentError(NOT_FINITE)
    else:
        limits = (0, 1) if limits is None else limits
        pair = [real_number(n, "range") for n in limits] if isinstance(limits, list | tuple) else []
        if len(pair) != 2 or not pair[0] <= pair[1] or not math.isfinite(pair[1] - pair[0]):
            raise ArgumentError(f"range is a finite (low, high); got {limits!r:.60}.")
        first, last = map(float, pair)
    if first == last:
        first, last = first - 0.5, last + 0.5
    with np.errstate(over="ignore"):
        edges = np.linspace(first, last, bins + 1).astype(values.dtype)
    if (edges[:-1] >= edges[1:]).any():
        raise ArgumentError(TOO_NARROW)
    low, high = (full((), limit, float, engine=values.engine) for limit in (first, last))
    return low, high, True


def unit_weights(x: Matrix) -> Matrix:
    return broadcast_to(full((), 1, engine=x.engine), x.shape)


def weights_for(x: Matrix, given: Any) -> Matrix:
    weights = as_matrices(x, given)[1]
    if weights.shape != x.shape:
        raise ShapeError(f"weights need the shape {x.shape}; got {weights.shape}.")
    return weights


def bin_totals(numbers: Matrix, count: int, weights: Matrix) -> Matrix:
    """Sum the weights by bin number. A weight whose number is ``count`` is left out."""
    totals = zeros(count, weights.dtype, engine=numbers.engine)
    add_rows(totals[:, None]._view, numbers._view, weights._view)
    return totals
