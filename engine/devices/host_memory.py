"""NumPy arrays over raw addresses."""

import ctypes
import sys
from functools import lru_cache

import numpy as np

from cuelist.engine.dtypes import Array
from cuelist.engine.layout import Layout

# All of the address space as one buffer. NumPy refuses one that starts at 0.
_FIRST_ADDRESS = 256
_ALL_BYTES = (ctypes.c_uint8 * (sys.maxsize - _FIRST_ADDRESS)).from_address(_FIRST_ADDRESS)
_ALL_MEMORY = np.frombuffer(memoryview(_ALL_BYTES), np.uint8)


class _Span:
    def __init__(self, address: int, layout: Layout, keeper: object, writable: bool) -> None:
        itemsize = layout.dtype.itemsize
        self.keeper = keeper
        self.__array_interface__ = {
            "version": 3,
            "data": (address, not writable),
            "typestr": f"|V{itemsize}",  # plain bytes, since this protocol has no bfloat16
            "shape": layout.shape,
            "strides": tuple([stride * itemsize for stride in layout.strides]),
        }


def array_at(
    address: int, layout: Layout, keeper: object = None, *, writable: bool = True
) -> Array:
    """The array whose first element is at `address`. It keeps `keeper` alive."""
    return np.asarray(_Span(address, layout, keeper, writable)).view(layout.dtype)


@lru_cache(maxsize=1024)
def unowned_array_at(address: int, layout: Layout) -> Array:
    """Like `array_at` with no keeper, and several times quicker. The array is shared."""
    dtype, shape, strides, _ = layout
    itemsize = dtype.itemsize
    offset = max(address - _FIRST_ADDRESS, 0)  # an empty import may have the address 0
    return np.ndarray(shape, dtype, _ALL_MEMORY, offset, [stride * itemsize for stride in strides])
