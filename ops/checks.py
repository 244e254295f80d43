"""Checks of the shapes and axes that users pass."""

import operator
from collections.abc import Iterable
from itertools import islice
from math import prod
from typing import Any

import numpy as np

from cuelist.engine.errors import ArgumentError, OutOfRangeError, ShapeError
from cuelist.engine.layout import Shape
from cuelist.engine.limits import MAX_ELEMENTS, MAX_RANK
from cuelist.engine.runtime.runtime import View

MAX_LISTED = 1000  # an iterable may have no end


class AxisError(ShapeError, OutOfRangeError, ArgumentError):
    """Like NumPy's, it is both a ValueError and an IndexError."""


def integers(values: Any, what: str) -> Shape:
    """One integer, or several, as a tuple."""
    if type(values) is int:
        return (values,)
    is_several = type(values) is tuple or (
        isinstance(values, Iterable) and getattr(values, "ndim", 1) > 0
    )
    try:
        numbers = tuple(map(operator.index, islice(values, MAX_LISTED) if is_several else [values]))
    except TypeError:
        raise ArgumentError(
            f"{what} is an integer or a tuple of integers; got {values!r}."
        ) from None
    if len(numbers) == MAX_LISTED:
        raise ArgumentError(
            f"A matrix has at most {MAX_RANK} axes; {what.lower()} lists many more."
        )
    return numbers


def diagonal_offset(value: Any, name: str) -> int:
    """Diagonals past the edge are all empty, so a distant one stands for those further out."""
    if isinstance(value, int):
        value = max(-(2**62), min(value, 2**62))
    return integer(value, name)


def integer(value: Any, name: str, least: int | None = None) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise ArgumentError(f"{name} is an integer; got {value!r:.60}.") from None
    if abs(number) >= 2**64:
        raise ArgumentError(f"{name} does not fit in 64 bits.")
    if least is not None and number < least:
        raise ArgumentError(f"{name} is {least} or more; got {number}.")
    return number


def flag(value: Any, name: str) -> bool:
    """A truth value. A type, text, a float or a list must belong to another parameter."""
    if type(value) is bool:
        return value
    is_type = isinstance(value, np.dtype | type | str)
    if is_type or isinstance(value, float | tuple | list) or getattr(value, "size", 1) != 1:
        advice = " To choose a type, pass dtype=." * is_type
        raise ArgumentError(f"{name} is True or False; got {value!r:.60}.{advice}")
    return bool(value)


def check_choice(value: Any, name: str, *choices: str) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ArgumentError(f"{name} is {' or '.join(map(repr, choices))}; got {value!r:.60}.")
    return value


def check_rank(shape: Shape) -> Shape:
    if len(shape) > MAX_RANK:
        raise ArgumentError(f"A matrix has at most {MAX_RANK} axes; {shape} has {len(shape)}.")
    return shape


def check_shape(requested: Any) -> Shape:
    shape = check_rank(integers(requested, "A shape"))
    for extent in shape:
        if not 0 < extent < 2**128:
            return _check_unusual_shape(shape)
    return shape  # memory bounds its size


def _check_unusual_shape(shape: Shape) -> Shape:
    if any(abs(extent) >= 2**128 for extent in shape):
        raise ArgumentError(
            "A matrix has at most 2**48 elements; this shape has a far larger size."
        )
    if any(extent < 0 for extent in shape):
        raise ShapeError(f"A shape has no negative sizes; got {shape}.")
    return check_view_size(shape)


def check_view_size(shape: Shape) -> Shape:
    if prod(filter(None, shape)) > MAX_ELEMENTS:
        raise ArgumentError(f"A matrix has at most 2**48 elements; got the shape {shape}.")
    return shape


def check_axis(axis: Any, rank: int) -> int:
    if type(axis) is int and -rank <= axis < rank:
        return axis % rank
    number = integer(axis, "axis")
    if not -rank <= number < rank:
        raise AxisError(f"Axis {number} is out of range for a matrix of rank {rank}.")
    return number % rank


def check_axes(axes: Any, rank: int) -> Shape:
    if type(axes) is int:
        return (check_axis(axes, rank),)
    numbers = tuple([check_axis(axis, rank) for axis in integers(axes, "axis")])
    if len(set(numbers)) < len(numbers):
        raise AxisError(f"An axis is named twice in {axes!r}.")
    return numbers


def axes_or_all(axes: Any, rank: int) -> Shape:
    return tuple(range(rank)) if axes is None else check_axes(axes, rank)


def common_shape(*shapes: Shape) -> Shape:
    """The shape that all of these broadcast to."""
    common: Shape = ()
    is_stretched = False
    for shape in shapes:
        if not common:
            common = shape
        elif shape != common:
            longer, shorter = (shape, common) if len(shape) > len(common) else (common, shape)
            extents = [*longer]
            for axis, extent in enumerate(shorter, len(longer) - len(shorter)):
                if extents[axis] == 1:
                    extents[axis] = extent
                elif extent not in (1, extents[axis]):
                    raise _no_common_shape(shapes)
            common, is_stretched = tuple(extents), True
    if is_stretched and prod(common) >= 2**63:  # as in NumPy
        raise _no_common_shape(shapes)
    return common


def _no_common_shape(shapes: tuple[Shape, ...]) -> ShapeError:
    return ShapeError(f"The shapes {' and '.join(map(str, shapes))} do not broadcast together.")


def check_broadcast(shape: Shape, target: Shape) -> None:
    for axis, extent in enumerate(shape, len(target) - len(shape)):
        if axis < 0 or extent not in (1, target[axis]):
            raise ShapeError(f"The shape {shape} does not broadcast to {target}.")


def check_writable(view: View) -> None:
    if not view.writable:
        raise ArgumentError(
            "This matrix is read-only: it is a broadcast view, a view of sliding windows, or "
            "read-only memory of another library. Write to a .copy() of it."
        )
