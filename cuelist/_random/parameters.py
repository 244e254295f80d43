"""Converts and checks the parameters of distributions.

Numbers and arrays stay on the host, so that a bad one is refused at the call. A matrix is checked
on the device.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from cuelist._array.coercion import as_matrix, real_number
from cuelist._array.matrix import Matrix
from cuelist._array.operands import as_number
from cuelist.engine import dtypes
from cuelist.engine.errors import ArgumentError, DTypeError, ShapeError
from cuelist.engine.layout import Shape
from cuelist.engine.limits import MAX_ELEMENTS
from cuelist.ops.checks import check_shape, common_shape
from cuelist.ops.refusal import refuse_where


class Check:
    """A check of a distribution's parameters. ``is_bad`` is true wherever one is invalid.

    If it is on the host, making the check raises at once. If it is a matrix, ``guard`` records the
    check on the device, so that a failure is raised by a later wait or read.
    """

    def __init__(self, is_bad: Any, message: str) -> None:
        if not isinstance(is_bad, Matrix) and (
            is_bad.any() if type(is_bad) is np.ndarray else is_bad
        ):
            raise ArgumentError(message)
        self._is_bad, self._message = is_bad, message

    def guard(self, result: Matrix) -> Matrix:
        """Return ``result``, after recording that it has failed if the check on the device does."""
        if isinstance(self._is_bad, Matrix):
            refuse_where(self._is_bad._view, ArgumentError, self._message, result=result._view)
        return result


def as_parameter(value: Any, name: str) -> Any:
    """Return a parameter as a plain matrix, or as a NumPy array or float64 if it is on the host."""
    if (number := as_number(value)) is not None:
        return np.float64(real_number(number, name))
    if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray | np.generic):
        return Matrix(as_matrix(value)._view)
    array = np.asarray(value)
    if array.dtype.kind not in "biuf" and array.dtype != dtypes.bfloat16:
        raise DTypeError(f"{name} is a real number, an array or a matrix; got {value!r:.60}.")
    return array[()]


def whole(value: Any, name: str) -> Any:
    """Return a bound as a Python int, or an array or a matrix of integers. 1e6 is accepted."""
    number = as_number(value)
    if isinstance(number, int | float) and number % 1 == 0:
        return int(number)
    bound = as_parameter(value, name)
    if bound.dtype.kind not in "biu":
        raise DTypeError(f"{name} holds integers; got {bound.dtype}. Round it and convert it.")
    return bound if bound.ndim or isinstance(bound, Matrix) else int(bound)


def draw_shape(size: Any, *parameters: Any) -> Shape:
    """Return the shape of a draw: ``size`` if given, and else that of the parameters together."""
    if type(size) is int and 0 < size <= MAX_ELEMENTS and not parameters:  # the usual case
        return (size,)
    common: Shape = ()
    for parameter in parameters:
        if own := getattr(parameter, "shape", ()):
            common = common_shape(common, own)
    if size is None:
        return common
    shape = check_shape(size)
    if common and common_shape(shape, common) != shape:
        raise ShapeError(f"Parameters of the shape {common} do not broadcast to the size {shape}.")
    return shape
