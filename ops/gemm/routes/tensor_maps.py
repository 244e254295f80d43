"""Decides which matrices TMA can copy, and describes them to it.

TMA, Hopper's Tensor Memory Accelerator, copies a rectangular *box* between global and shared
memory. A box is a number of *lines* along the contiguous axis. A tensor map gives the matrix's
layout and the size of a box. For example, a K-major bfloat16 operand in tiles of 128 rows and steps
of 64 has boxes of 128 lines of 128 bytes.
"""

from functools import lru_cache

from cuelist.engine.ir.group import Group
from cuelist.engine.ir.launch import TensorMap
from cuelist.engine.ir.nest import Index, Produced
from cuelist.engine.ir.operation import Region
from cuelist.engine.layout import Layout, round_up
from cuelist.ops.codegen.epilogue import Epilogue
from cuelist.ops.gemm.problem import ROWS, K, has_vectors, unique_matrices

# The largest epilogue that may run before a TMA store, where it is unrolled over the whole tile.
MAX_BULK_LOADS, MAX_BULK_NODES = 2, 12
BOX_ROWS, BOX_ROW_BYTES = 16, 128  # a box of results; no box has longer lines


@lru_cache(maxsize=64)  # the router asks for every candidate
def tma_axis(operand: Layout) -> int | None:
    """Return the contiguous axis, ROWS or K, if TMA can copy the matrix in place, or else None."""
    operand = unique_matrices(operand)
    steps = [stride for n, stride in zip(operand.shape, operand.strides, strict=True) if n > 1]
    if not all(0 < stride * operand.dtype.itemsize < 2**40 for stride in steps):
        return None
    return next((axis for axis in (K, ROWS) if has_vectors(operand, axis)), None)


def of_operand(operand: Region, rows: int, step_k: int, multicast: int) -> TensorMap:
    """Return the map that loads one step of a tile of `rows`, as `Tile` in tile/tile.cuh expects.

    If `multicast` blocks need the same tile, each loads its share of the lines for all of them.
    """
    layout = unique_matrices(operand.layout)
    if tma_axis(layout) == ROWS:
        mn_major = Region(operand.slot, layout.select_axes([0, K, ROWS]))
        return tensor_map(mn_major, step_k // multicast, BOX_ROW_BYTES)
    line_bytes = min(step_k * layout.dtype.itemsize, BOX_ROW_BYTES)
    return tensor_map(Region(operand.slot, layout), rows // multicast, line_bytes)


def of_result(result: Region, swaps_ab: bool) -> TensorMap:
    """Return the map that stores a warp's results, as `BulkStore` in hopper/store.cuh expects."""
    if swaps_ab:
        itemsize = result.layout.dtype.itemsize
        return tensor_map(result, BOX_ROW_BYTES // itemsize, BOX_ROWS * itemsize)
    return tensor_map(result, BOX_ROWS, BOX_ROW_BYTES)


def tensor_map(region: Region, lines: int, line_bytes: int) -> TensorMap:
    """Return a map whose boxes are `lines` x `line_bytes` of the region's last two axes."""
    slot, layout = region
    unused = round_up(layout.shape[-1], 16)  # the driver checks the stride of an axis of size 1 too
    strides = [stride or unused for stride in layout.strides_in_use[:-1]]
    box = (*[1] * (len(strides) - 1), lines, line_bytes // layout.dtype.itemsize)
    return TensorMap(Region(slot, layout._replace(strides=(*strides, 1))), box, line_bytes)


def is_only_stored(group: Group) -> bool:
    """Return whether the epilogue only stores the product, in the operands' type."""
    return group.fused.nest.nodes == (Produced(group.lead.reads[0].layout.dtype),)


def result_for_tma(group: Group) -> Region | None:
    """Return the group's result as [batch, M, N] if TMA can store it, or else None.

    That takes a small epilogue with a single store, whose rows are whole, aligned vectors.
    """
    nest, dtype = group.fused.nest, group.lead.reads[0].layout.dtype
    (access, _), *others = nest.stores
    if others or access.dtype != dtype or any(each.table for each in nest.accesses):
        return None
    is_light = len(nest.loads) <= MAX_BULK_LOADS and len(nest.nodes) <= MAX_BULK_NODES
    is_light &= not nest.updated
    # Unrolled over a whole tile, the 64-bit arithmetic on positions (as in dropout) would spill.
    is_light &= not any(isinstance(node, Index) for node in nest.nodes)
    if not is_only_stored(group) and not (is_light and Epilogue(group.fused).allows_vectors(2)):
        return None
    slot, first = group.fused.origin(access)
    strides = access.address.strides(range(3))
    layout = first._replace(shape=nest.extents, strides=strides)
    if tma_axis(layout) != 2 or layout.shape[2] * dtype.itemsize % 16:
        return None
    return Region(slot, layout)
