"""Questions about types."""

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
    "complex floating": (),
    "numeric": dtypes.INTEGERS + dtypes.FLOATS,
}


class FloatInfo(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    tiny: float
    dtype: DType


class IntegerInfo(NamedTuple):
    bits: int
    max: int
    min: int
    dtype: DType


def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Matrix:
    """A copy in another type."""
    converted = as_matrix(x).astype(dtype, copy=copy)
    return converted if device is None else converted.to_device(device)


def finfo(dtype: Any, /) -> FloatInfo:
    """The limits of a float type, or of a matrix's."""
    if (dtype := _type_of(dtype)) not in dtypes.FLOATS:
        raise DTypeError(f"finfo takes a float type; got {dtype}. Use iinfo for integers.")
    info = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    limits = info.eps, info.max, info.min, info.smallest_normal, info.smallest_normal
    eps, most, least, normal, tiny = map(float, limits)
    return FloatInfo(info.bits, eps, most, least, normal, tiny, dtype)


def iinfo(dtype: Any, /) -> IntegerInfo:
    """The limits of an integer type, or of a matrix's."""
    if (dtype := _type_of(dtype)) not in dtypes.INTEGERS:
        raise DTypeError(f"iinfo takes an integer type; got {dtype}. Use finfo for floats.")
    info = np.iinfo(dtype)
    return IntegerInfo(info.bits, info.max, info.min, dtype)


def isdtype(dtype: Any, kind: Any) -> bool:
    """Whether `dtype` is this type, or of this kind, such as "integral", or one of a tuple."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if isinstance(kind, str):
        return _type_of(dtype) in KINDS[check_choice(kind, "kind", *KINDS)]
    return _type_of(dtype) == _type_of(kind)


def result_type(*operands: Any) -> DType:
    """The type of arithmetic on these matrices, types and numbers."""
    if not operands:
        raise ArgumentError("result_type needs a matrix or a type.")
    numbers = [type(number) for number in map(as_typed_number, operands) if number is not None]
    types = [_type_of(operand) for operand in operands if as_number(operand) is None]
    if float not in numbers or set(types) & set(dtypes.FLOATS):
        return promotion.result_type(types, numbers)
    return runtime_among(operands).default_float


def can_cast(source: Any, target: Any, /) -> bool:
    """Whether `target` holds every value of the type `source`."""
    source, target = _type_of(source), _type_of(target)
    if source in dtypes.INTEGERS and target in dtypes.FLOATS:
        return source.itemsize < target.itemsize or target == dtypes.float64  # as NumPy has it
    return promotion.promote(source, target) == target


class NamespaceInfo:
    """What `__array_namespace_info__()` gives. A device is an engine."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MAX_RANK}

    def default_device(self) -> Engine:
        return current_engine()

    def devices(self) -> tuple[Engine, ...]:
        return (current_engine(),)

    def default_dtypes(self, *, device: Any = None) -> dict[str, DType | None]:
        floats = {"real floating": engine_of(runtime_of(None, device)).default_float}
        return {
            **floats,
            "complex floating": None,
            "integral": dtypes.int64,
            "indexing": dtypes.int64,
        }

    def dtypes(self, *, device: Any = None, kind: Any = None) -> dict[str, DType]:
        standard = [dtype for dtype in dtypes.ALL if dtype not in dtypes.HALF_FLOATS]
        return {dtype.name: dtype for dtype in standard if kind is None or isdtype(dtype, kind)}


def _type_of(value: Any) -> DType:
    if value is None:
        raise DTypeError("None is not a type.")
    return dtypes.resolve(value.dtype if isinstance(value, Matrix | np.ndarray) else value)
