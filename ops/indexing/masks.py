"""The places at which a mask is true."""

from cuelist.engine.layout import row_major_strides
from cuelist.engine.runtime.runtime import View
from cuelist.ops.elementwise.record import apply
from cuelist.ops.scan.record import compact, compact_all

WAY_OUT = "Use cl.where, or fix the size with cl.nonzero(mask, size=n)."


def nonzero(mask: View, size: int | None = None, fill: int = 0) -> list[View]:
    """One vector for each axis. With a `size` it does not wait, and cuts them or fills them up."""
    shape = mask.layout.shape
    if size is None:
        flat = compact_all(mask, None, WAY_OUT)
    else:
        flat = compact(mask, None, size, fill if len(shape) == 1 else -1)
    if len(shape) == 1:
        return [flat]
    places = [
        apply("remainder", apply("floor_divide", flat, stride), extent)
        for extent, stride in zip(shape, row_major_strides(shape), strict=True)
    ]
    if size is None:
        return places
    return [apply("where", apply("less", flat, 0), fill, part) for part in places]
