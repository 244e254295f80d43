"""Conversion between types, and questions about them."""

from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from cuelist._array.coercion import as_matrix
from cuelist._array.matrix import Matrix
from cuelist._array.operands import as_number, as_typed_number, runtime_among, runtime_of
from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.engine import Engine, current_engine, engine_of
from cuelist.engine.errors import ArgumentError, DTypeError
from cuelist.engine.limits import MAX_RANK
from cuelist.ops import promotion
from cuelist.ops.checks import check_choice

KINDS: dict[str, tuple[DType, ...]] = {
    "bool": (dtypes.boolean,),
    "signed integer": tuple([dtype for dtype in dtypes.INTEGERS if dtype.kind == "i"]),
    "unsigned integer": tuple([dtype for dtype in dtypes.INTEGERS if dtype.kind == "u"]),
    "integral": dtypes.INTEGERS,
    "real floating": dtypes.FLOATS,
    "complex floating": dtypes.COMPLEXES,
    "numeric": dtypes.INTEGERS + dtypes.FLOATS + dtypes.COMPLEXES,
}


class FloatInfo(NamedTuple):
    """The limits of a float type, as ``finfo`` gives them.

    Attributes
    ----------
    bits
        The size of a value, in bits.
    eps
        The gap between 1 and the next larger value.
    max, min
        The greatest and the most negative finite value.
    smallest_normal, tiny
        Two names for the least positive value that has full precision.
    dtype
        The type itself.
    """

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    tiny: float
    dtype: DType


class IntegerInfo(NamedTuple):
    """The limits of an integer type, as ``iinfo`` gives them.

    Attributes
    ----------
    bits
        The size of a value, in bits.
    max, min
        The greatest and the least value.
    dtype
        The type itself.
    """

    bits: int
    max: int
    min: int
    dtype: DType


def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Matrix:
    """Convert a matrix to another type.

    Parameters
    ----------
    x : array_like
        The values.
    dtype : dtype
        The type of the result. As in NumPy, ``float`` means float64. Floats become integers by
        rounding toward zero. Complex numbers lose their imaginary parts, with a warning.
    copy
        If false, a matrix that already has this type is returned itself.
    device : Engine or str, optional
        The engine that holds the result. The default is that of ``x``.

    Returns
    -------
    Matrix
        The converted values.

    Examples
    --------
    >>> cl.astype(cl.asarray([1.75, -1.75]), cl.int32).tolist()
    [1, -1]
    """
    converted = as_matrix(x).astype(dtype, copy=copy)
    return converted if device is None else converted.to_device(device)


def finfo(dtype: Any, /) -> FloatInfo:
    """Return the limits of a float type.

    Parameters
    ----------
    dtype : dtype or Matrix
        A float type, or a matrix or an array that has one. A complex type stands for its parts'.

    Returns
    -------
    FloatInfo
        A named tuple of ``bits``, ``eps``, ``max``, ``min``, ``smallest_normal``, ``tiny`` and
        ``dtype``. The limits are Python floats.

    Raises
    ------
    DTypeError
        If the type is not a float type.

    Examples
    --------
    >>> cl.finfo(cl.float16).max
    65504.0
    """
    if (dtype := dtypes.real_type(_type_of(dtype))) not in dtypes.FLOATS:
        raise DTypeError(f"finfo takes a float type; got {dtype}. Use iinfo for integers.")
    info = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    limits = info.eps, info.max, info.min, info.smallest_normal, info.smallest_normal
    eps, most, least, normal, tiny = map(float, limits)
    return FloatInfo(info.bits, eps, most, least, normal, tiny, dtype)


def iinfo(dtype: Any, /) -> IntegerInfo:
    """Return the limits of an integer type.

    Parameters
    ----------
    dtype : dtype or Matrix
        An integer type, or a matrix or an array that has one.

    Returns
    -------
    IntegerInfo
        A named tuple of ``bits``, ``max``, ``min`` and ``dtype``.

    Raises
    ------
    DTypeError
        If the type is not an integer type.

    Examples
    --------
    >>> info = cl.iinfo(cl.int8)
    >>> info.min, info.max
    (-128, 127)
    """
    if (dtype := _type_of(dtype)) not in dtypes.INTEGERS:
        raise DTypeError(f"iinfo takes an integer type; got {dtype}. Use finfo for floats.")
    info = np.iinfo(dtype)
    return IntegerInfo(info.bits, info.max, info.min, dtype)


def isdtype(dtype: Any, kind: Any) -> bool:
    """Return whether a type is of a given kind.

    Parameters
    ----------
    dtype : dtype
        The type to test.
    kind : str, dtype or tuple
        One of ``"bool"``, ``"signed integer"``, ``"unsigned integer"``, ``"integral"``,
        ``"real floating"``, ``"complex floating"`` and ``"numeric"``. A type matches only itself.
        A tuple matches if any of its members does.

    Returns
    -------
    bool
        Whether it matches. Bools are neither integral nor numeric.

    Examples
    --------
    >>> cl.isdtype(cl.uint8, "integral")
    True
    >>> cl.isdtype(cl.bool, ("integral", cl.float32))
    False
    """
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if isinstance(kind, str):
        return _type_of(dtype) in KINDS[check_choice(kind, "kind", *KINDS)]
    return _type_of(dtype) == _type_of(kind)


def result_type(*operands: Any) -> DType:
    """Return the type that arithmetic on these operands would give.

    Parameters
    ----------
    *operands : Matrix, dtype or number
        One or more matrices, arrays, types or numbers. A Python number changes the result only
        if it is of a higher kind than the rest, in the order bool, integer, float, complex.

    Returns
    -------
    dtype
        The promoted type.

    Notes
    -----
    Promotion avoids float64 where NumPy's does not. An integer type with a float type gives that
    float type, and with a Python float it gives the engine's default float.

    Examples
    --------
    >>> cl.result_type(cl.int8, cl.uint8).name
    'int16'
    >>> cl.result_type(cl.int64, cl.float16).name
    'float16'
    >>> cl.result_type(cl.arange(3), 0.5).name
    'float32'
    """
    if not operands:
        raise ArgumentError("result_type needs a matrix or a type.")
    numbers = [type(number) for number in map(as_typed_number, operands) if number is not None]
    types = [_type_of(operand) for operand in operands if as_number(operand) is None]
    if {float, complex}.isdisjoint(numbers) or set(types) & set(dtypes.INEXACT):
        return promotion.result_type(types, numbers)  # this needs no engine, and so opens none
    return promotion.result_type(types, numbers, runtime_among(operands).default_float)


def can_cast(source: Any, target: Any, /) -> bool:
    """Return whether every value of one type fits in another.

    Parameters
    ----------
    source, target : dtype or Matrix
        The two types, or matrices that have them.

    Returns
    -------
    bool
        Whether the conversion is safe. As in NumPy, that of any integer type to float64 counts
        as safe, although it rounds integers above ``2**53``.

    Examples
    --------
    >>> cl.can_cast(cl.int16, cl.float32), cl.can_cast(cl.int32, cl.float32)
    (True, False)
    """
    source, target = _type_of(source), _type_of(target)
    if source in dtypes.INTEGERS and target in dtypes.INEXACT:
        target = dtypes.real_type(target)
        return source.itemsize < target.itemsize or target == dtypes.float64  # as NumPy has it
    return promotion.promote(source, target) == target


class NamespaceInfo:
    """What cuelist supports, in the form in which the array API standard asks for it.

    ``cl.__array_namespace_info__()`` makes one. What the standard calls a device is an engine.

    Examples
    --------
    >>> info = cl.__array_namespace_info__()
    >>> info.capabilities()["max dimensions"]
    32
    >>> list(info.dtypes(kind="bool"))
    ['bool']
    """

    def capabilities(self) -> dict[str, Any]:
        """Return which of the standard's optional features exist, and the most axes allowed."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MAX_RANK}

    def default_device(self) -> Engine:
        """Return the current engine."""
        return current_engine()

    def devices(self) -> tuple[Engine, ...]:
        """Return a tuple that holds only the current engine."""
        return (current_engine(),)

    def default_dtypes(self, *, device: Any = None) -> dict[str, DType]:
        """Return the default type of each kind on the engine ``device``, or on the current one."""
        default_float = engine_of(runtime_of(None, device)).default_float
        return {
            "real floating": default_float,
            "complex floating": dtypes.complex_type(default_float),
            "integral": dtypes.int64,
            "indexing": dtypes.int64,
        }

    def dtypes(self, *, device: Any = None, kind: Any = None) -> dict[str, DType]:
        """Return the types by name: all, or those of a ``kind`` that ``isdtype`` accepts.

        They are the same on every ``device``. The 16-bit floats are left out, since the standard
        does not have them.
        """
        standard = [dtype for dtype in dtypes.ALL if dtype not in dtypes.HALF_FLOATS]
        return {dtype.name: dtype for dtype in standard if kind is None or isdtype(dtype, kind)}


def _type_of(value: Any) -> DType:
    if value is None:
        raise DTypeError("None is not a type.")
    return dtypes.resolve(value.dtype if isinstance(value, Matrix | np.ndarray) else value)
