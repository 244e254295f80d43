"""Derivatives, integrals and interpolation of functions that are known at sample points."""

from math import tau
from typing import Any

from cuelist._array.coercion import as_matrix, real_number
from cuelist._array.matrix import Matrix, asarray
from cuelist._array.operands import as_number
from cuelist._functions.complex_numbers import from_parts
from cuelist._functions.cumulative import cumsum, diff
from cuelist._functions.elementwise import where
from cuelist._functions.inexact_types import fits_float32, in_double_precision, in_inexact_type
from cuelist._functions.joining import concat
from cuelist._functions.select import take
from cuelist._functions.sorting import argsort
from cuelist._functions.views import along
from cuelist._functions.working_types import with_result_type
from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.errors import ArgumentError, DTypeError, ShapeError
from cuelist.ops.checks import axes_or_all, check_axis, integer
from cuelist.ops.promotion import check_real
from cuelist.ops.sort.interpolation import interpolate


def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    """Estimate the derivative along some axes, by central differences.

    The differences are one-sided at the two ends of an axis. To differentiate a Python function
    instead, use ``grad``.

    Parameters
    ----------
    f : array_like
        The samples.
    *varargs : float or array_like
        For each axis, the distance between samples or a vector of their coordinates. One distance
        serves all axes. The default is 1.
    axis : int or tuple of int, optional
        The axes to differentiate along. The default is all of them.
    edge_order : {1, 2}
        The order of accuracy at the ends. An axis must have more samples than this.

    Returns
    -------
    Matrix or tuple of Matrix
        One derivative for each axis, in the shape of ``f``. For one axis it is not in a tuple.
        Floats keep their type, and integers give the engine's default float.

    Examples
    --------
    >>> cl.gradient([1, 2, 4, 8], 0.5).tolist()
    [2.0, 3.0, 6.0, 8.0]
    """
    if (x := as_matrix(f)).dtype == dtypes.boolean:
        raise DTypeError("gradient subtracts, which bools cannot. Convert them with .astype().")
    (x,), dtype = in_inexact_type(x)
    axes = axes_or_all(axis, x.ndim)
    if integer(edge_order, "edge_order", 1) > 2:
        raise ArgumentError(f"edge_order is 1 or 2; got {edge_order}.")
    spacings = [_number_or_matrix(spacing, x) for spacing in varargs or (1.0,)]
    if len(spacings) == 1 and not getattr(spacings[0], "ndim", 0):
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise ArgumentError(f"Pass one distance, or a spacing for each of the {len(axes)} axes.")
    results = [
        _derivative(x, number, spacing, edge_order).astype(dtype, copy=False)
        for number, spacing in zip(axes, spacings, strict=True)
    ]
    return results[0] if len(results) == 1 else tuple(results)


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Matrix:
    """Integrate along an axis, by joining the samples with straight lines.

    Parameters
    ----------
    y : array_like
        The samples.
    x : array_like, optional
        Their coordinates: a vector along ``axis``, or a matrix that broadcasts with ``y``.
    dx : float or array_like
        The distance between samples, if ``x`` is not given.
    axis
        The axis to integrate along.

    Returns
    -------
    Matrix
        The integrals. Integers give the engine's default float.

    Examples
    --------
    >>> float(cl.trapezoid([1, 3, 3], x=[0, 1, 3]))
    8.0
    """
    spacing = dx if x is None else x
    (samples, *_), dtype = in_inexact_type(y, *[spacing] * (as_number(spacing) is None))
    own_axis = check_axis(axis, samples.ndim)
    widths = _number_or_matrix(spacing, samples)
    if x is not None:
        is_vector = getattr(widths, "ndim", 0) == 1
        widths = (
            _along_axis(diff(widths), own_axis, samples) if is_vector else diff(widths, 1, axis)
        )
    sums = along(samples, own_axis, 1, None) + along(samples, own_axis, 0, -1)
    return (_rounded_for(samples, widths) * sums / 2).sum(axis).astype(dtype, copy=False)


def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: float | None = None
) -> Matrix:
    """Interpolate linearly between the points of a table.

    Parameters
    ----------
    x : array_like
        Where to evaluate.
    xp : array_like
        The table's coordinates, as a rising vector. As in NumPy, the order is not checked.
    fp : array_like
        The table's value at each of those.
    left, right : scalar, optional
        The results below and above the table. The defaults are its first and last values.
    period
        If given, the coordinates repeat with this period, as angles do. Then ``xp`` may be in any
        order, and ``left`` and ``right`` never apply.

    Returns
    -------
    Matrix
        The values, in the shape of ``x``. They are computed in float64, and have that type if it is
        the engine's default float. Otherwise they have the operands' common float type.

    Examples
    --------
    >>> cl.interp([0, 1.5, 9], [1, 2], [10, 20]).tolist()
    [10.0, 15.0, 20.0]
    """
    (points, knots, values), dtype = _interp_operands(x, xp, fp, period is not None)
    if knots.ndim != 1 or knots.shape != values.shape or not knots.size:
        shapes = f"{knots.shape} and {values.shape}"
        raise ShapeError(f"xp and fp are vectors of one length, and not empty; got {shapes}.")
    if period is not None:
        if not (period := abs(real_number(period, "period"))):
            raise ArgumentError("period must not be zero.")
        points, knots = points % period, knots % period
        knots, values = take(knots, order := argsort(knots)), take(values, order)
        knots = concat([knots[-1:] - period, knots, knots[:1] + period])
        values = concat([values[-1:], values, values[:1]])
    ends = [
        values[end, ...] if given is None else asarray(given, values.dtype, engine=values.engine)
        for end, given in ((0, left), (-1, right))
    ]
    if any(end.ndim for end in ends):
        raise ShapeError("left and right are single numbers.")

    def evaluated(*table: Matrix) -> Matrix:
        return Matrix(interpolate(points._view, knots._view, *[part._view for part in table]))

    table = [values, *ends]
    if values.dtype in dtypes.COMPLEXES:
        return from_parts(evaluated(*[m.real for m in table]), evaluated(*[m.imag for m in table]))
    return evaluated(*table).astype(dtype, copy=False)


def unwrap(p: Any, discont: float | None = None, axis: int = -1, *, period: float = tau) -> Matrix:
    """Remove the jumps from a sequence of angles, by adding whole periods to them.

    Parameters
    ----------
    p : array_like
        The angles.
    discont
        Smaller jumps than this are kept. The default, and the least that matters, is half a period.
    axis
        The axis along which the sequence runs.
    period
        The size of a whole turn. The default is 2π.

    Returns
    -------
    Matrix
        The angles, in the shape of ``p``. Integers keep their type if ``period`` is an integer too,
        and otherwise give the engine's default float.

    Examples
    --------
    >>> cl.unwrap([340, 350, 0, 10], period=360).tolist()
    [340, 350, 360, 370]
    """
    x, half = as_matrix(p), real_number(period, "period") / 2
    check_real("unwrap", x.dtype)
    axis = check_axis(axis, x.ndim)
    threshold = half if discont is None else real_number(discont, "discont")
    if x.dtype in dtypes.INTEGERS and type(as_number(period)) is int:
        x, dtype, period, half = x.astype(dtypes.int64), x.dtype, int(period), period // 2
    else:
        (x,), dtype = in_inexact_type(x)
    jumps = diff(x, axis=axis)
    least = (jumps + half) % period - half
    if 2 * half == period:  # a jump of just half a period keeps its direction
        least = where((least == -half) & (jumps > 0), half, least)
    turns = cumsum(where(abs(jumps) < threshold, 0, least - jumps), axis)
    result = concat([along(x, axis, 0, 1), along(x, axis, 1, None) + turns], axis)
    return result.astype(dtype, copy=False)


def _number_or_matrix(spacing: Any, x: Matrix) -> Any:
    """Return a distance as a float, or coordinates with all their digits, to be subtracted."""
    number = as_number(spacing)
    return in_double_precision(spacing, x) if number is None else real_number(number, "A distance")


def _rounded_for(x: Matrix, factor: Any) -> Any:
    """Round a factor to the type of `x`, so that it does not widen a whole matrix of results."""
    if not isinstance(factor, Matrix) or factor.dtype in dtypes.COMPLEXES:
        return factor
    return factor.astype(dtypes.real_type(x.dtype), copy=False)


def _along_axis(vector: Matrix, axis: int, x: Matrix) -> Matrix:
    return vector.reshape(len(vector), *[1] * (x.ndim - 1 - axis))


def _derivative(x: Matrix, axis: int, spacing: Any, edge_order: int) -> Matrix:
    """Differentiate along one axis. `spacing` is a distance, or a vector of coordinates."""
    length = x.shape[axis]
    if length <= edge_order:
        raise ShapeError(f"gradient needs {edge_order + 1} samples along axis {axis} of {x.shape}.")
    if isinstance(spacing, Matrix):
        check_real("The spacing of gradient", spacing.dtype)

    def part(start: int, stop: int | None) -> Matrix:
        return along(x, axis, start, stop)

    if not getattr(spacing, "ndim", 0):
        first = second = last = before_last = _rounded_for(x, spacing)
        inner = (part(2, None) - part(0, -2)) / (2 * first)
    elif spacing.shape == (length,):
        steps = _along_axis(_rounded_for(x, diff(spacing)), axis, x)
        first, second, before_last, last = steps[:1], steps[1:2], steps[-2:-1], steps[-1:]
        behind, ahead = steps[:-1], steps[1:]
        # If all steps are equal, a sample has no part in its own derivative, even if it is NaN.
        own = where((steps == first).all(), 0, (ahead - behind) / (behind * ahead) * part(1, -1))
        from_behind = ahead / (behind * (behind + ahead)) * part(0, -2)
        inner = own - from_behind + behind / (ahead * (behind + ahead)) * part(2, None)
    else:
        raise ShapeError(f"Axis {axis} needs {length} coordinates; got the shape {spacing.shape}.")
    if edge_order == 1:
        start, end = (part(1, 2) - part(0, 1)) / first, (part(-1, None) - part(-2, -1)) / last
    else:
        start = _slope_at_end(part(0, 1), part(1, 2), part(2, 3), first, second)
        end = -_slope_at_end(part(-1, None), part(-2, -1), part(-3, -2), last, before_last)
    return concat([start, inner, end], axis)


def _slope_at_end(
    end: Matrix, middle: Matrix, far: Matrix, near_step: Any, far_step: Any
) -> Matrix:
    """Return the slope at `end` of the parabola through three samples, towards the other two."""
    both = near_step + far_step
    # Dividing a matrix, not a number, lets a step of zero give Inf or NaN instead of an exception.
    return (
        middle * both / (near_step * far_step)
        - end * (near_step + both) / (near_step * both)
        - far * near_step / (far_step * both)
    )


def _interp_operands(x: Any, xp: Any, fp: Any, is_periodic: bool) -> tuple[list[Matrix], DType]:
    """Return the points, the knots and the values in the types to compute in, and the result's."""
    (points, knots, values), dtype = with_result_type(x, xp, fp)
    check_real("interp, in x and xp,", points.dtype, knots.dtype)
    if (default := values.engine.default_float) == dtypes.float64 or dtype.kind in "biu":
        dtype = dtypes.complex128 if values.dtype in dtypes.COMPLEXES else default
    are_narrow = fits_float32(points) and fits_float32(knots)
    place_type = dtypes.float32 if are_narrow and not is_periodic else dtypes.float64
    points, knots = points.astype(place_type, copy=False), knots.astype(place_type, copy=False)
    return [points, knots, values.astype(dtypes.arithmetic_type(dtype), copy=False)], dtype
