"""Works out what a launch may do to each byte of global memory, from the regions that it declares.

A declaration is a pair: a layout whose offset is an address, and the flags below.
"""

import numpy as np

READABLE, WRITABLE = 1, 2
READABLE_EARLY = 4  # even before the kernel has waited for the one before it
LONGEST_STRIDE_BYTES = 1 << 24


def placed(region, address_of):
    return region.layout._replace(offset=address_of(region))


def declarations_of(launch, address_of, is_readable_early=lambda layout: False):
    reads = [placed(region, address_of) for region in launch.reads]
    declared = [(x, READABLE | READABLE_EARLY * is_readable_early(x)) for x in reads]
    return declared + [(placed(r, address_of), READABLE | WRITABLE) for r in launch.writes]


def permissions_of(declarations):
    """Returns the flags of each byte: an array for each run of overlapping regions, by address."""
    parts = [(part, flags) for layout, flags in declarations for part in _dense_parts(layout)]
    runs = []
    for layout, flags in sorted(parts, key=lambda item: item[0].span):
        low, high = layout.span
        if not runs or low >= runs[-1][1]:
            runs.append([low, high, []])
        runs[-1][1] = max(runs[-1][1], high)
        runs[-1][2].append((layout, flags))
    permissions = {}
    for low, high, regions in runs:
        permissions[low] = of_run = np.zeros(high - low, np.uint8)
        for layout, flags in regions:
            itemsize = layout.dtype.itemsize
            strides = (*(stride * itemsize for stride in layout.strides), 1)
            shape, offset = (*layout.shape, itemsize), layout.offset - low
            np.ndarray(shape, np.uint8, of_run, offset, strides)[...] |= flags
    return permissions


def _dense_parts(layout):
    """Splits a layout along its very long strides, so that rows gigabytes apart cost little."""
    if not layout.size:
        return []
    for axis, (extent, stride) in enumerate(zip(layout.shape, layout.strides, strict=True)):
        if extent > 1 and abs(stride) * layout.dtype.itemsize > LONGEST_STRIDE_BYTES:
            return [part for i in range(extent) for part in _dense_parts(layout.narrow(axis, i, 1))]
    return [layout.distinct]
