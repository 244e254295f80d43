"""A split reduction as two nests: one leaves partial results, and the other merges them."""

from collections.abc import Callable

from cuelist.engine.ir.affine import Access, Affine
from cuelist.engine.ir.nest import BoundNest, Load, Reduce, Store
from cuelist.engine.ir.operation import Region
from cuelist.engine.layout import Layout, contiguous
from cuelist.engine.passes.fusion.finishing import finish
from cuelist.ops.codegen.combiners import COMBINERS
from cuelist.ops.codegen.schedules.tiling import Dimension, Tiling, Walk


def split_nest(
    bound: BoundNest, tiling: Tiling, scratch: Callable[[Layout], Region]
) -> tuple[BoundNest, Tiling, BoundNest]:
    """The first nest has one more axis and dimension, the last, which counts the blocks."""
    nest, slots = bound.nest, list(bound.slots)
    assert tiling.split is not None
    shared, parts = tiling.dimensions[tiling.split], len(nest.extents)
    extents, nodes = (*nest.extents, shared.blocks), list(nest.nodes)
    early = [store for store in nest.stores if shared.axes[0] in nest.axes_of(store)]
    late = [store for store in nest.stores if store not in early]
    in_memory_order = [axis for dimension in tiling.dimensions for axis in dimension.axes]
    totals = {}
    for number, node in nest.reductions.items():
        if shared.axes[0] not in node.axes:
            continue
        axes = [parts, *[axis for axis in in_memory_order if axis in nest.free_axes[number]]]
        combiner, loads = COMBINERS[node.combiner], []
        for name in combiner.partials:
            dtype = node.dtype if name == node.combiner else nest.nodes[node.arguments[0]].dtype
            slot, layout = scratch(contiguous(dtype, tuple([extents[axis] for axis in axes])))
            address = Affine(0, tuple(sorted(zip(axes, layout.strides, strict=True))))
            slots.append(slot)
            access = Access(len(slots) - 1, dtype, address)
            nodes += [
                Reduce(name, node.axes, dtype, node.arguments[: COMBINERS[name].arity]),
                Load(access),
            ]
            early.append(Store(access, (len(nodes) - 2,)))
            loads.append(len(nodes) - 1)
        nodes.append(Reduce(combiner.merged_by, (parts,), node.dtype, tuple(loads)))
        totals[number] = len(nodes) - 1

    dimensions = (*tiling.dimensions, Dimension((parts,), shared.blocks, Walk.GRID))
    first = finish(extents, nodes, {}, early, keeps_axes=True)
    with_blocks = Tiling(dimensions, (*tiling.order, len(tiling.dimensions)), tiling.threads)
    rest = finish(extents, nodes, totals, late)
    return first.rebound(slots, bound.scalars), with_blocks, rest.rebound(slots, bound.scalars)
