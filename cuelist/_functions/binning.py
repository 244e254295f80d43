"""The bins that values fall in, and counts over a grid of bins."""

import builtins
from math import prod
from typing import Any

import numpy as np

from cuelist._array.coercion import as_matrices, comparable, unrounded, widened
from cuelist._array.matrix import Matrix
from cuelist._functions import histograms
from cuelist._functions.cumulative import diff
from cuelist._functions.elementwise import isfinite, minimum, where
from cuelist._functions.inexact_types import fits_float32
from cuelist._functions.ranges import arange
from cuelist._functions.select import searchsorted
from cuelist._functions.views import row_major
from cuelist._functions.working_types import float64_if_default, with_result_type
from cuelist.engine import dtypes
from cuelist.engine.errors import ArgumentError, ShapeError
from cuelist.ops.checks import flag, integer
from cuelist.ops.promotion import as_float, check_real
from cuelist.ops.refusal import refuse_where

NOT_MONOTONIC = "The edges in bins must all rise or all fall. Sort them."

# Checks that are left to the device: the message of each, and where it applies.
Faults = list[tuple[str, Matrix]]


def digitize(x: Any, bins: Any, right: bool = False) -> Matrix:
    """Return the number of the bin that each value falls in.

    Parameters
    ----------
    x : array_like
        The values.
    bins : array_like
        A vector of edges, which all rise or all fall.
    right
        Whether a bin includes its greater edge, in place of its lesser one.

    Returns
    -------
    Matrix
        The int64 numbers, in the shape of ``x``. Bin ``i`` lies between the edges ``i - 1`` and
        ``i``, so a value beyond the edges gives 0 or ``len(bins)``.

    Raises
    ------
    ArgumentError
        If the edges both rise and fall. For edges in a matrix, the error comes at the next wait or
        read.

    Examples
    --------
    >>> cl.digitize([0.5, 2.0, 7.0], [1, 2, 3]).tolist()
    [0, 2, 3]
    """
    (values, edges), side = comparable(x, bins), "left" if flag(right, "right") else "right"
    check_real("digitize", values.dtype, edges.dtype)
    if edges.ndim != 1:
        raise ShapeError(f"bins is a vector; the shape is {edges.shape}.")
    if len(edges) < 2:
        return searchsorted(edges, values, side)
    if not isinstance(bins, Matrix):
        on_host = np.asarray(bins)
        if (on_host[:-1] < on_host[1:]).any() and (on_host[:-1] > on_host[1:]).any():
            raise ArgumentError(NOT_MONOTONIC)
        if (on_host[:-1] > on_host[1:]).any():
            return len(edges) - searchsorted(edges[::-1], values, side)
        return searchsorted(edges, values, side)
    falls = (edges[:-1] > edges[1:]).any()
    found = searchsorted(where(falls, edges[::-1], edges), values, side)
    numbers = where(falls, len(edges) - found, found)
    is_bad = falls & (edges[:-1] < edges[1:])
    refuse_where(row_major(is_bad)._view, ArgumentError, NOT_MONOTONIC, result=numbers._view)
    return numbers


def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Matrix, Matrix, Matrix]:
    """Count how many points fall in each cell of a grid of bins.

    Along each axis the bins are those of ``histogram``. Points outside the grid are not counted.

    Parameters
    ----------
    x, y : array_like
        The points' coordinates, as two vectors of one length.
    bins : int or array_like, or a pair of them
        The number of bins of equal width, or their edges. A pair gives those of ``x`` and of ``y``.
    range : pair of pairs of float, optional
        The first and the last edge for ``x`` and for ``y``, where ``bins`` is a number. The default
        is the least and the greatest coordinate.
    density : bool, optional
        If true, each total is divided by its cell's area and by the sum of all totals.
    weights : array_like, optional
        What each point adds to its cell, in place of 1.

    Returns
    -------
    totals : Matrix
        Floats, with a row for each bin of ``x`` and a column for each bin of ``y``. They are
        float64 if the default float or the weights are, and otherwise float32.
    x_edges, y_edges : Matrix
        The edges along each axis.

    Notes
    -----
    It waits for the device in the same case as ``histogram``, and can be captured all the same.

    Examples
    --------
    >>> totals, *_ = cl.histogram2d([0, 0, 1], [0, 1, 1], bins=2)
    >>> totals.tolist()
    [[1.0, 1.0], [0.0, 1.0]]
    """
    (xs, ys), dtype = with_result_type(x, y)
    if xs.ndim != 1 or xs.shape != ys.shape:
        raise ShapeError(f"x and y are vectors of one length; got {xs.shape} and {ys.shape}.")
    masses = histograms.unit_weights(xs) if weights is None else histograms.weights_for(xs, weights)
    check_real("histogram2d", xs.dtype, ys.dtype, masses.dtype)
    limits = (None, None) if range is None else range
    if not _is_sequence(limits) or len(limits) != 2:
        raise ArgumentError(f"range is a pair of (low, high); got {range!r:.60}.")
    each_bins = bins if _is_sequence(bins) and len(bins) == 2 else (bins, bins)
    faults: Faults = []
    are_narrow = dtype in dtypes.FLOATS and all(map(fits_float32, (xs, ys)))
    working = dtypes.float32 if are_narrow else dtypes.float64
    xs, ys = xs.astype(working, copy=False), ys.astype(working, copy=False)
    edges = [_edges(*each, faults) for each in zip((xs, ys), each_bins, limits, strict=True)]

    shape = [len(each) - 1 for each in edges]
    (row, is_x_inside), (column, is_y_inside) = _bins_of(xs, edges[0]), _bins_of(ys, edges[1])
    cells = where(is_x_inside & is_y_inside, row * shape[1] + column, prod(shape))
    total_type = float64_if_default(
        xs, widened(masses).dtype if masses.dtype in dtypes.FLOATS else dtypes.float32
    )
    if weights is not None:
        masses = masses.astype(total_type) if total_type == dtypes.float64 else unrounded(masses)
    totals = histograms.bin_totals(cells, prod(shape), masses).reshape(shape)
    if density is not None and flag(density, "density"):
        widths, heights = (diff(unrounded(each)) for each in edges)
        totals = totals / widths[:, None] / heights / totals.sum()
    totals = totals.astype(total_type, copy=False)
    for message, is_bad in faults:
        refuse_where(row_major(is_bad)._view, ArgumentError, message, result=totals._view)
    edge_type = as_float(dtype, xs.engine.default_float)
    x_edges, y_edges = (
        as_matrices(xs, given)[1]
        if _is_sequence(given)
        else each.astype(edge_type if limit is None else float64_if_default(xs, edge_type))
        for each, given, limit in zip(edges, each_bins, limits, strict=True)
    )
    return totals, x_edges, y_edges


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple | builtins.range) or getattr(value, "ndim", 0) > 0


def _edges(values: Matrix, bins: Any, limits: Any, faults: Faults) -> Matrix:
    """Return the edges along one axis, and add any checks that are left to `faults`."""
    if _is_sequence(bins):
        edges = histograms.given_edges(bins, values)
        if isinstance(bins, Matrix):
            faults.append((histograms.EDGES_FALL, edges[:-1] > edges[1:]))
        return edges
    count = integer(bins, "bins", 1)
    if limits is not None:  # as in NumPy, such edges are not rounded to the type of the values
        values = values.astype(dtypes.float64, copy=False)
        limits = list(limits) if _is_sequence(limits) else limits
    low, high, is_checked = histograms.outer_edges(limits, values, count)
    steps = arange(count + 1, engine=values.engine)
    low, high = low.astype(values.dtype), high.astype(values.dtype)
    left_edges = histograms.EvenBins(count, low, high, values.dtype).left_edges(steps)
    edges = where(steps == count, high, left_edges)
    if not is_checked:
        is_finite = isfinite(high - low)
        faults.append((histograms.NOT_FINITE, ~is_finite))
        faults.append((histograms.TOO_NARROW, (edges[:-1] >= edges[1:]) & is_finite))
    return edges


def _bins_of(values: Matrix, edges: Matrix) -> tuple[Matrix, Matrix]:
    """Return the number of each value's bin, and whether it lies in any bin at all."""
    numbers = minimum(searchsorted(edges, values, "right"), len(edges) - 1) - 1
    return numbers, (values >= edges[0]) & (values <= edges[-1])
