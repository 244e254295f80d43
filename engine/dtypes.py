"""The element types of a matrix."""

from enum import IntEnum
from typing import Any, NamedTuple, TypeAlias

import ml_dtypes
import numpy as np

from cuelist.engine.errors import DTypeError

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

float64: DType = np.dtype(np.float64)
float32: DType = np.dtype(np.float32)
float16: DType = np.dtype(np.float16)
bfloat16: DType = np.dtype(ml_dtypes.bfloat16)
int64: DType = np.dtype(np.int64)
int32: DType = np.dtype(np.int32)
int16: DType = np.dtype(np.int16)
int8: DType = np.dtype(np.int8)
uint64: DType = np.dtype(np.uint64)
uint32: DType = np.dtype(np.uint32)
uint16: DType = np.dtype(np.uint16)
uint8: DType = np.dtype(np.uint8)
boolean: DType = np.dtype(np.bool_)
complex64: DType = np.dtype(np.complex64)
complex128: DType = np.dtype(np.complex128)


class Kind(IntEnum):
    """The kinds of type, in order. A Python number promotes a matrix only to a higher kind."""

    BOOL = 0
    INTEGER = 1
    FLOAT = 2
    COMPLEX = 3


class TypeInfo(NamedTuple):
    """What the engine knows about one element type.

    `arithmetic` is the type that its operations are computed in. `promotes_to` holds the types just
    above this one in the promotion lattice.
    """

    kind: Kind
    cuda_name: str  # as in types.cuh and complex.cuh of kernels_cu/common/
    arithmetic: DType
    promotes_to: tuple[DType, ...]
    significand_bits: int = 0


TYPES = {
    float64: TypeInfo(Kind.FLOAT, "f64", float64, (complex128,), 53),
    float32: TypeInfo(Kind.FLOAT, "f32", float32, (float64, complex64), 24),
    float16: TypeInfo(Kind.FLOAT, "f16", float32, (float32,), 11),
    bfloat16: TypeInfo(Kind.FLOAT, "bf16", float32, (float32,), 8),
    int64: TypeInfo(Kind.INTEGER, "i64", int64, (float16, bfloat16)),
    int32: TypeInfo(Kind.INTEGER, "i32", int32, (int64,)),
    int16: TypeInfo(Kind.INTEGER, "i16", int16, (int32,)),
    int8: TypeInfo(Kind.INTEGER, "i8", int8, (int16,)),
    uint64: TypeInfo(Kind.INTEGER, "u64", uint64, (float16, bfloat16)),
    uint32: TypeInfo(Kind.INTEGER, "u32", uint32, (int64, uint64)),
    uint16: TypeInfo(Kind.INTEGER, "u16", uint16, (int32, uint32)),
    uint8: TypeInfo(Kind.INTEGER, "u8", uint8, (int16, uint16)),
    boolean: TypeInfo(Kind.BOOL, "bool", boolean, (int8, uint8)),
    complex128: TypeInfo(Kind.COMPLEX, "c128", complex128, (), 53),
    complex64: TypeInfo(Kind.COMPLEX, "c64", complex64, (complex128,), 24),
}
ALL = tuple(TYPES)
FLOATS = tuple([dtype for dtype in ALL if TYPES[dtype].kind is Kind.FLOAT])
COMPLEXES = (complex128, complex64)
INEXACT = frozenset(FLOATS + COMPLEXES)  # recording asks for this often, and a set is quicker
INTEGERS = tuple([dtype for dtype in ALL if TYPES[dtype].kind is Kind.INTEGER])
HALF_FLOATS = tuple([dtype for dtype in FLOATS if TYPES[dtype].arithmetic != dtype])

_BY_NAME = {dtype.name: dtype for dtype in ALL}
_BY_EQUAL_TYPE = {dtype: dtype for dtype in ALL}  # NumPy takes microseconds to give a type's name


def resolve(requested: Any) -> DType:
    """The supported type that `requested` spells, in this machine's byte order."""
    try:
        dtype: DType = np.dtype(requested)
    except (TypeError, ValueError):
        advice = f"Use one of {', '.join(_BY_NAME)}."
        if isinstance(requested, int):
            advice = "If it is a size, pass the shape as one tuple, such as (2, 3)."
        raise DTypeError(f"{requested!r} is not a type. {advice}") from None
    if (supported := _BY_EQUAL_TYPE.get(dtype)) is not None:
        return supported
    if dtype.name not in _BY_NAME:
        raise unsupported(dtype.name)
    return _BY_NAME[dtype.name]


def unsupported(name: str) -> DTypeError:
    cast = ".astype('complex64')" if name.startswith("complex") else ".astype('float32')"
    return DTypeError(f"cuelist has no {name} type. Convert the data first, with {cast}.")


def arithmetic_type(dtype: DType) -> DType:
    """The type that arithmetic on `dtype` is done in, before rounding back."""
    return TYPES[dtype].arithmetic


def real_type(dtype: DType) -> DType:
    """The type of a complex type's parts. Any other type is returned itself."""
    return dtype if dtype.kind != "c" else float64 if dtype == complex128 else float32


def complex_type(dtype: DType) -> DType:
    """The least complex type that holds every value of a float or complex type."""
    return complex128 if dtype in (float64, complex128) else complex64


def widest_type(dtype: DType) -> DType:
    """float64 for a float type, and complex128 for a complex one. Any other is returned itself."""
    return complex128 if dtype.kind == "c" else float64 if dtype in FLOATS else dtype


def register_type(dtype: DType) -> DType:
    """The least type of 32 bits or more that holds every value of `dtype`."""
    return dtype if dtype.itemsize >= 4 else float32 if dtype in FLOATS else int32


def index_type(count: int) -> DType:
    """The narrower of int32 and int64 that can number `count` elements."""
    return int32 if count < 2**31 else int64
