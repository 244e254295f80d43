"""NumPy arrays over raw addresses."""

import numpy as np

from cuelist.engine.dtypes import Array
from cuelist.engine.layout import Layout


class _Span:
    def __init__(self, address: int, layout: Layout, keeper: object, writable: bool) -> None:
        itemsize = layout.dtype.itemsize
        self.keeper = keeper
        self.__array_interface__ = {
            "version": 3,
            "data": (address, not writable),
            "typestr": f"=u{itemsize}",
            "shape": layout.shape,
            "strides": tuple([stride * itemsize for stride in layout.strides]),
        }


def array_at(
    address: int, layout: Layout, keeper: object = None, *, writable: bool = True
) -> Array:
    """The array whose first element is at `address`. It keeps `keeper` alive."""
    return np.asarray(_Span(address, layout, keeper, writable)).view(layout.dtype)
