"""Describes a product's matrices to TMA, as kernels_cu/gemm/hopper/ expects."""

from functools import lru_cache

from cuelist.engine.ir.group import Group
from cuelist.engine.ir.launch import TensorMap
from cuelist.engine.ir.nest import Produced
from cuelist.engine.ir.operation import Region
from cuelist.engine.layout import Layout, round_up
from cuelist.ops.codegen.epilogue import Epilogue
from cuelist.ops.gemm.problem import ROWS, K, distinct, has_vectors

MAX_BULK_LOADS, MAX_BULK_NODES = 2, 12  # that code is unrolled over the whole tile
BOX_ROWS, BOX_ROW_BYTES = 16, 128


@lru_cache(maxsize=64)  # the router asks for every candidate
def tma_axis(operand: Layout) -> int | None:
    """The contiguous axis, if TMA can read the operand where it lies."""
    operand = distinct(operand)
    steps = [stride for n, stride in zip(operand.shape, operand.strides, strict=True) if n > 1]
    if not all(0 < stride * operand.dtype.itemsize < 2**40 for stride in steps):
        return None
    return next((axis for axis in (K, ROWS) if has_vectors(operand, axis)), None)


def of_operand(operand: Region, rows: int, step_k: int, sharers: int) -> TensorMap:
    """For struct Tile in tile/tile.cuh."""
    layout = distinct(operand.layout)
    if tma_axis(layout) == ROWS:
        mn_major = Region(operand.slot, layout.select_axes([0, K, ROWS]))
        return tensor_map(mn_major, step_k // sharers, BOX_ROW_BYTES)
    line_bytes = min(step_k * layout.dtype.itemsize, BOX_ROW_BYTES)
    return tensor_map(Region(operand.slot, layout), rows // sharers, line_bytes)


def of_result(result: Region, swaps_ab: bool) -> TensorMap:
    """For struct BulkStore in store.cuh."""
    if swaps_ab:
        itemsize = result.layout.dtype.itemsize
        return tensor_map(result, BOX_ROW_BYTES // itemsize, BOX_ROWS * itemsize)
    return tensor_map(result, BOX_ROWS, BOX_ROW_BYTES)


def tensor_map(region: Region, lines: int, line_bytes: int) -> TensorMap:
    """For boxes of the last two axes."""
    slot, layout = region
    unused = round_up(layout.shape[-1], 16)  # the driver checks the stride of an axis of size 1 too
    strides = [stride or unused for stride in layout.strides_in_use[:-1]]
    box = (*[1] * (len(strides) - 1), lines, line_bytes // layout.dtype.itemsize)
    return TensorMap(Region(slot, layout._replace(strides=(*strides, 1))), box, line_bytes)


def is_plain(group: Group) -> bool:
    """Whether the result is only stored."""
    return group.fused.nest.nodes == (Produced(group.lead.reads[0].layout.dtype),)


def bulk_result(group: Group) -> Region | None:
    """The one result as [batch, M, N], if it has whole and aligned lines of 16 bytes."""
    nest, dtype = group.fused.nest, group.lead.reads[0].layout.dtype
    (access, _), *others = nest.stores
    if others or access.dtype != dtype or any(each.table for each in nest.accesses):
        return None
    is_light = len(nest.loads) <= MAX_BULK_LOADS and len(nest.nodes) <= MAX_BULK_NODES
    is_light &= not nest.updated
    if not is_plain(group) and not (is_light and Epilogue(group.fused).allows_vectors(2)):
        return None
    slot, first = group.fused.origin(access)
    strides = access.address.strides(range(3))
    layout = first._replace(shape=nest.extents, strides=strides)
    if tma_axis(layout) != 2 or layout.shape[2] * dtype.itemsize % 16:
        return None
    return Region(slot, layout)
