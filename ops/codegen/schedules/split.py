"""Rewrites a split reduction as two nests: one stores partial results, and the other merges them.

It takes a nest whose tiling divides a loop among blocks. For `y = sqrt(sum(x))` on 1024 blocks:

    first nest:   partial[b] = the sum of the tiles of x that block b visits
    second nest:  y = sqrt(the sum of partial[b] over b)

A second kernel, unlike atomic additions, adds in the same order on every run.
"""

from collections.abc import Callable

from cuelist.engine.ir.affine import Access, Affine
from cuelist.engine.ir.nest import BoundNest, Load, Reduce, Store
from cuelist.engine.ir.operation import Region
from cuelist.engine.layout import Layout, contiguous
from cuelist.engine.passes.fusion.canonicalization import canonicalize
from cuelist.ops.codegen.combiners import COMBINERS
from cuelist.ops.codegen.schedules.tiling import Dimension, Placement, Tiling


def split_nest(
    bound: BoundNest, tiling: Tiling, scratch: Callable[[Layout], Region]
) -> tuple[BoundNest, Tiling, BoundNest]:
    """Return the first nest, its tiling, and the second nest, which still needs a tiling.

    The first nest has one more axis and one more dimension, the last of each, which counts the
    blocks. `scratch` allocates the memory for the partial results.
    """
    nest, slots = bound.nest, list(bound.slots)
    assert tiling.split is not None
    divided = tiling.dimensions[tiling.split]
    block_axis = len(nest.extents)
    extents, nodes = (*nest.extents, divided.blocks), list(nest.nodes)
    # Stores that visit the divided dimension stay in the first nest. The rest move to the second.
    first_stores = [store for store in nest.stores if divided.axes[0] in nest.axes_of(store)]
    second_stores = [store for store in nest.stores if store not in first_stores]
    in_memory_order = [axis for dimension in tiling.dimensions for axis in dimension.axes]

    # The nodes of both nests go in one list. Each nest then keeps only those that its stores need.
    merged = {}  # for each split reduction, the node that replaces it in the second nest
    for number, node in nest.reductions.items():
        if divided.axes[0] not in node.axes:
            continue
        axes = [block_axis, *[axis for axis in in_memory_order if axis in nest.free_axes[number]]]
        combiner, loads = COMBINERS[node.combiner], []
        for name in combiner.partials:
            # An argmax also stores its maximum, which has the type of the elements.
            dtype = node.dtype if name == node.combiner else nest.nodes[node.arguments[0]].dtype
            slot, layout = scratch(contiguous(dtype, tuple([extents[axis] for axis in axes])))
            address = Affine(0, tuple(sorted(zip(axes, layout.strides, strict=True))))
            slots.append(slot)
            access = Access(len(slots) - 1, dtype, address)
            nodes.append(Reduce(name, node.axes, dtype, node.arguments[: COMBINERS[name].arity]))
            first_stores.append(Store(access, (len(nodes) - 1,)))
            nodes.append(Load(access))
            loads.append(len(nodes) - 1)
        nodes.append(Reduce(combiner.merged_by, (block_axis,), node.dtype, tuple(loads)))
        merged[number] = len(nodes) - 1

    dimensions = (*tiling.dimensions, Dimension((block_axis,), divided.blocks, Placement.GRID))
    first = canonicalize(extents, nodes, {}, first_stores, keeps_axes=True)
    first_tiling = Tiling(dimensions, (*tiling.order, len(tiling.dimensions)), tiling.threads)
    second = canonicalize(extents, nodes, merged, second_stores)
    return first.rebound(slots, bound.scalars), first_tiling, second.rebound(slots, bound.scalars)
