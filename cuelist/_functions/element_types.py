"""The public types, such as ``cl.float32``, which act as NumPy's dtypes and can also be called.

NumPy allows no subclass of a dtype. So each of these stands for one: NumPy finds the real one in
its attribute ``dtype``, and it forwards everything else. `dtypes.resolve` gives the real one too,
and so the engine never meets these objects.
"""

import builtins
from typing import TYPE_CHECKING, Any

import numpy as np

from cuelist._array.matrix import Matrix, asarray
from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.ops.elementwise.numpy_scalars import is_scalar

if TYPE_CHECKING:  # to a type checker, these objects are dtypes
    _Base = np.dtype[Any]
else:
    _Base = object


class ElementType(_Base):  # type: ignore[misc]
    """A type of elements. It equals NumPy's dtype of the same name, and has that one's attributes.

    Calling it converts values to that type. A number gives a 0-d matrix that acts as a scalar.

    Examples
    --------
    >>> cl.float32([1, 2]).tolist(), cl.float32.itemsize
    ([1.0, 2.0], 4)
    """

    __slots__ = ("__numpy_dtype__", "dtype")  # NumPy looks for the first since version 2.4
    __module__ = "cuelist"  # where pickle finds the name that `__reduce__` gives

    def __init__(self, dtype: DType) -> None:
        self.dtype = self.__numpy_dtype__ = dtype

    def __call__(self, values: Any = 0, /) -> Matrix:
        result = asarray(values, self.dtype)
        return result if result.ndim else result[()]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """This makes `isinstance(cl.float32, np.dtype)` true."""
        return type(self.dtype)

    def __instancecheck__(self, value: object) -> bool:
        is_single = is_scalar(value._view) if isinstance(value, Matrix) else False
        return (is_single or isinstance(value, np.generic)) and value.dtype == self.dtype  # type: ignore[attr-defined]

    def __getattr__(self, name: builtins.str) -> Any:
        return getattr(self.dtype, name)

    def __dir__(self) -> list[builtins.str]:
        return dir(self.dtype)

    def __eq__(self, other: object) -> Any:
        return self.dtype.__eq__(other)

    def __lt__(self, other: Any) -> Any:
        return self.dtype.__lt__(other)

    def __le__(self, other: Any) -> Any:
        return self.dtype.__le__(other)

    def __gt__(self, other: Any) -> Any:
        return self.dtype.__gt__(other)

    def __ge__(self, other: Any) -> Any:
        return self.dtype.__ge__(other)

    def __hash__(self) -> int:
        return hash(self.dtype)

    def __repr__(self) -> builtins.str:
        return repr(self.dtype)

    def __str__(self) -> builtins.str:
        return str(self.dtype)

    def __reduce__(self) -> builtins.str:
        return self.dtype.name


float64, float32 = ElementType(dtypes.float64), ElementType(dtypes.float32)
float16, bfloat16 = ElementType(dtypes.float16), ElementType(dtypes.bfloat16)
int64, int32 = ElementType(dtypes.int64), ElementType(dtypes.int32)
int16, int8 = ElementType(dtypes.int16), ElementType(dtypes.int8)
uint64, uint32 = ElementType(dtypes.uint64), ElementType(dtypes.uint32)
uint16, uint8 = ElementType(dtypes.uint16), ElementType(dtypes.uint8)
complex128, complex64 = ElementType(dtypes.complex128), ElementType(dtypes.complex64)
bool_ = ElementType(dtypes.boolean)

# NumPy's other spellings
double, single, half = float64, float32, float16
cdouble, csingle = complex128, complex64
int_ = intp = longlong = int64
uint = uintp = ulonglong = uint64
intc, short, byte = int32, int16, int8
uintc, ushort, ubyte = uint32, uint16, uint8
