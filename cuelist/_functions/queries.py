"""Questions about a value's shape and type. None of them waits for the device."""

from math import prod
from typing import Any

import numpy as np

from cuelist._array.matrix import Matrix
from cuelist._functions.data_types import result_type
from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.errors import DTypeError, ShapeError
from cuelist.engine.layout import Shape
from cuelist.ops.checks import axes_or_all
from cuelist.ops.elementwise.numpy_scalars import is_scalar


def shape(a: Any) -> Shape:
    """Return the size of each axis.

    Parameters
    ----------
    a : array_like
        A matrix, an array, a nested list or a number.

    Returns
    -------
    tuple of int
        The shape that ``asarray(a)`` would have.

    Examples
    --------
    >>> cl.shape([cl.zeros(3), [1, 2, 3]]), cl.shape(5)
    ((2, 3), ())
    """
    if not isinstance(a, list | tuple):
        return tuple(a.shape) if hasattr(a, "shape") else np.shape(a)
    shapes = {() if type(item) in (int, float) else shape(item) for item in a}
    if len(shapes) > 1:
        raise ShapeError(f"The rows of a matrix must have one shape; got {sorted(shapes)}.")
    return (len(a), *next(iter(shapes), ()))


def ndim(a: Any) -> int:
    """Return the number of axes.

    Parameters
    ----------
    a : array_like
        A matrix, an array, a nested list or a number.

    Returns
    -------
    int
        The length of ``shape(a)``.

    Examples
    --------
    >>> cl.ndim([[1, 2]])
    2
    """
    return len(shape(a))


def size(a: Any, axis: Any = None) -> int:
    """Return the number of elements.

    Parameters
    ----------
    a : array_like
        A matrix, an array, a nested list or a number.
    axis : int or tuple of int, optional
        The axes to count along. The default is all of them.

    Returns
    -------
    int
        The product of the sizes of those axes.

    Examples
    --------
    >>> cl.size(cl.zeros((2, 3))), cl.size(cl.zeros((2, 3)), 1)
    (6, 3)
    """
    sizes = shape(a)
    return prod(sizes[number] for number in axes_or_all(axis, len(sizes)))


def isscalar(element: Any) -> bool:
    """Return whether a value is a scalar, as opposed to an array or a list.

    Parameters
    ----------
    element
        Anything.

    Returns
    -------
    bool
        True for a number or a string, and for a 0-d matrix that stands where NumPy has a scalar,
        such as one element or a sum of everything.

    Examples
    --------
    >>> cl.isscalar(2.5), cl.isscalar(cl.ones(3).sum()), cl.isscalar(cl.asarray(2.5))
    (True, True, False)
    """
    return is_scalar(element._view) if isinstance(element, Matrix) else np.isscalar(element)


def iscomplexobj(x: Any) -> bool:
    """Return whether values have a complex type, even if their imaginary parts are zero.

    Parameters
    ----------
    x : array_like
        The values.

    Returns
    -------
    bool
        Whether the type is complex.

    Examples
    --------
    >>> cl.iscomplexobj([1, 0j]), cl.iscomplexobj(cl.ones(2))
    (True, False)
    """
    if isinstance(x, list | tuple):
        return any(map(iscomplexobj, x))
    return x.dtype.kind == "c" if isinstance(x, Matrix) else np.iscomplexobj(x)


def isrealobj(x: Any) -> bool:
    """Return whether values have a type that is not complex.

    Parameters
    ----------
    x : array_like
        The values.

    Returns
    -------
    bool
        The opposite of ``iscomplexobj(x)``.

    Examples
    --------
    >>> cl.isrealobj(cl.arange(2))
    True
    """
    return not iscomplexobj(x)


def issubdtype(arg1: Any, arg2: Any) -> bool:
    """Return whether a type is another one, or belongs to a family of types.

    Parameters
    ----------
    arg1 : dtype
        The type to test.
    arg2 : dtype or type
        A type, or a family such as ``cl.floating``, ``cl.integer`` or ``cl.number``.

    Returns
    -------
    bool
        NumPy's answer, except that bfloat16 counts as a float.

    Examples
    --------
    >>> cl.issubdtype(cl.bfloat16, cl.floating), cl.issubdtype(cl.bool, cl.integer)
    (True, False)
    """
    for kind in (arg1, arg2):
        if not (isinstance(kind, type) and issubclass(kind, np.generic)):
            _check_is_type(kind)
    is_family_of_floats = any(arg2 is family for family in (np.floating, np.inexact, np.number))
    if is_family_of_floats and np.issubdtype(arg1, dtypes.bfloat16):
        return True
    return np.issubdtype(arg1, arg2)


def promote_types(type1: Any, type2: Any, /) -> DType:
    """Return the type that arithmetic on matrices of two types would give.

    Parameters
    ----------
    type1, type2 : dtype
        The types.

    Returns
    -------
    dtype
        What ``result_type`` gives for them.

    Examples
    --------
    >>> cl.promote_types(cl.int8, cl.uint8).name
    'int16'
    """
    return result_type(dtypes.resolve(type1), dtypes.resolve(type2))


def _check_is_type(value: Any) -> None:
    """Unlike `dtypes.resolve`, this accepts the types that no matrix holds, such as strings."""
    try:
        np.dtype(value)
    except (TypeError, ValueError):
        raise DTypeError(f"{value!r:.60} is not a type. For a matrix, pass x.dtype.") from None
