"""Stands in for the driver's encoder of tensor maps, with the checks that the driver documents."""

import re
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np

from cuelist.engine.devices.cuda import arguments


def _encode(dtype, rank, address, extents, strides, box, steps, interleave, swizzle, *_):
    itemsize = int(re.search(r"\d+$", dtype.name)[0]) // 8
    swizzle_bytes = int(re.search(r"(\d+)B$", swizzle.name)[1])
    extents, strides, box = ([int(value) for value in each] for each in (extents, strides, box))
    assert rank == len(extents) == len(box) == len(steps) == len(strides) + 1
    if rank == 3:
        extents, strides, box = [*extents, 1], [*strides, 0], [*box, 1]
    assert box[3:] == [1]
    assert address % 16 == 0 and all(0 < extent <= 2**32 for extent in extents)
    assert all(stride % 16 == 0 and stride < 2**40 for stride in strides)
    assert all(0 < size <= 256 for size in box) and box[0] * itemsize == swizzle_bytes
    words = np.zeros(arguments.TENSOR_MAP_WORDS, np.int64)
    words[:14] = address, itemsize, swizzle_bytes, *extents, *strides, *box
    return 0, SimpleNamespace(getPtr=lambda: words.ctypes.data)


@contextmanager
def stand_in_encoder():
    with (
        patch.object(arguments.cu, "cuTensorMapEncodeTiled", _encode),
        patch.object(arguments, "_encode", arguments._encode.__wrapped__),
    ):
        yield
