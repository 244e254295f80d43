"""The type of a result, and Python numbers as values of a type."""

import struct
from collections.abc import Iterable
from functools import cache, lru_cache, reduce
from typing import Any, TypeAlias

import numpy as np

from cuelist.engine import dtypes
from cuelist.engine.dtypes import TYPES, DType, Kind
from cuelist.engine.errors import ArgumentError, DTypeError
from cuelist.engine.ir.program import SCALAR_BYTES

Number: TypeAlias = bool | int | float | complex
NumPyInteger: TypeAlias = np.integer[Any]
DEFAULT_TYPES: dict[type, DType] = {
    bool: dtypes.boolean, int: dtypes.int64, float: dtypes.float32, complex: dtypes.complex64,
}  # fmt: skip

# `struct` packs a number ten times as quickly as NumPy. It has no bfloat16.
_STRUCT_CODES = {
    dtypes.float64: "d", dtypes.float32: "f", dtypes.float16: "e", dtypes.boolean: "?",
    dtypes.int64: "q", dtypes.int32: "i", dtypes.int16: "h", dtypes.int8: "b",
    dtypes.uint64: "Q", dtypes.uint32: "I", dtypes.uint16: "H", dtypes.uint8: "B",
}  # fmt: skip
_PACKERS = {
    dtype: struct.Struct(f"={code}{SCALAR_BYTES - dtype.itemsize}x").pack
    for dtype, code in _STRUCT_CODES.items()
}


class NumberOverflow(ArgumentError, OverflowError):
    """A Python number does not fit the matrix's type."""


def kind_of(dtype: DType) -> Kind:
    return TYPES[dtype].kind


@cache
def _at_or_above(dtype: DType) -> frozenset[DType]:
    return frozenset({dtype}).union(*map(_at_or_above, TYPES[dtype].promotes_to))


@cache
def promote(left: DType, right: DType) -> DType:
    """The least type above both in the lattice: the one below all others that they share."""
    least = max(_at_or_above(left) & _at_or_above(right), key=lambda t: len(_at_or_above(t)))
    if kind_of(least) > max(kind_of(left), kind_of(right)):
        return dtypes.float64  # no integer holds both uint64 and a signed one
    return least


def default_type(number: type, default_float: DType) -> DType:
    if number not in DEFAULT_TYPES:
        return dtypes.resolve(number)
    if number is complex:
        return dtypes.complex_type(default_float)
    return default_float if number is float else DEFAULT_TYPES[number]


def result_type(
    matrices: Iterable[DType], numbers: Iterable[type] = (), default_float: DType = dtypes.float32
) -> DType:
    """A Python number changes the type only if it is of a higher kind.

    A complex number keeps the precision of a float matrix.
    A NumPy integer among `numbers` counts as a matrix of its type, as in NumPy 2.
    """
    return _result_type(frozenset(matrices), frozenset(numbers), default_float)


@lru_cache(maxsize=1024)
def _result_type(
    matrices: frozenset[DType], numbers: frozenset[type], default_float: DType
) -> DType:
    matrices |= {dtypes.resolve(number) for number in numbers if number not in DEFAULT_TYPES}
    weak = [default_type(number, default_float) for number in numbers if number in DEFAULT_TYPES]
    # Floats go first, so that the result does not rest on the order.
    dtype = reduce(promote, sorted(matrices, key=kind_of, reverse=True), dtypes.boolean)
    if complex in numbers and dtype in dtypes.FLOATS:
        return dtypes.complex_type(dtype)
    return max([dtype, *weak], key=kind_of)


def as_float(dtype: DType, default_float: DType) -> DType:
    return dtype if dtype in dtypes.INEXACT else default_float


def total_type(dtype: DType) -> DType:
    """Of a sum or a product."""
    if dtype in dtypes.INEXACT:
        return dtype
    return dtypes.uint64 if dtype.kind == "u" else dtypes.int64


def check_convertible(source: DType, target: DType) -> None:
    """Refuses a conversion that would drop imaginary parts. One to bool tests both parts."""
    if source.kind == "c" and target.kind not in "cb":
        raise DTypeError(
            f"Converting {source.name} to {target.name} would drop the imaginary parts. "
            "Take .real or abs() first, or use a complex type."
        )


def check_real(name: str, *types: DType) -> None:
    """Refuses complex operands of the function `name`, for which they have no meaning."""
    for dtype in types:
        if dtype.kind == "c":
            raise DTypeError(
                f"{name} takes real numbers; got {dtype.name}. Pass .real, .imag or abs() of them."
            )


def check_storable(result: DType, target: DType) -> None:
    """NumPy's "same_kind" rule, by which a signed result does not go into an unsigned matrix."""
    check_convertible(result, target)
    if kind_of(result) > kind_of(target) or (result.kind, target.kind) == ("i", "u"):
        raise DTypeError(
            f"A result of {result.name} cannot be stored in place in a matrix of {target.name}. "
            "Convert one of them with .astype()."
        )


def scalar_word(number: Number | NumPyInteger, dtype: DType) -> bytes:
    """The bytes of `number` as a value of `dtype`, padded to the size of a kernel's scalar.

    A complex value is two scalars, one for each part, since a complex128 does not fit in one.
    """
    if pack := _PACKERS.get(dtype):
        try:
            return pack(number)
        except (struct.error, OverflowError):
            pass  # it must be truncated, become infinite or be refused
    if dtype.kind == "c":
        part = dtypes.real_type(dtype)
        return scalar_word(number.real, part) + scalar_word(number.imag, part)
    if isinstance(number, complex):
        check_convertible(dtypes.complex128, dtype)
        return scalar_word(bool(number), dtype)
    try:
        if dtype not in dtypes.FLOATS:
            value = dtype.type(number if dtype == dtypes.boolean else int(number))
        elif -6e4 < number < 6e4:
            value = dtype.type(number)
        else:
            with np.errstate(over="ignore"):
                value = dtype.type(float(number))
    except (OverflowError, ValueError):
        raise NumberOverflow(f"The number {number!r} does not fit in {dtype.name}.") from None
    return bytes(value.tobytes()).ljust(SCALAR_BYTES, b"\0")
