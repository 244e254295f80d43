"""Cuts a product of one row into several narrower ones, so that it can share their launch.

With grouped-query attention, `x @ wq.T` is four times as wide as `x @ wk.T` and `x @ wv.T`. As
four products of their width, it makes one launch of six with them.
"""

from attrs import evolve

from cuelist.engine.ir.affine import Affine
from cuelist.engine.ir.group import Group
from cuelist.engine.ir.nest import Nest, Store, with_axes
from cuelist.engine.ir.operation import Region
from cuelist.ops.gemm.problem import ROWS

COLUMNS = 2  # the axis of an epilogue along which the columns lie


def columns_of(group: Group, start: int, like: Group) -> Group:
    """Return the group for as many columns from `start` on as `like` has.

    The two must read the same A, and their B must have the same strides within a matrix.
    """
    (a, b, *parameters), nest = group.lead.reads, group.fused.nest
    narrow = like.lead.reads[1].layout
    width = narrow.shape[ROWS]
    part = Region(b.slot, narrow._replace(offset=b.layout.narrow(ROWS, start, width).offset))

    def shifted(form: Affine) -> Affine:
        return form._replace(offset=form.offset + start * dict(form.steps).get(COLUMNS, 0))

    nodes = [with_axes(node, shifted, ()) for node in nest.nodes]
    stores = [Store(x._replace(address=shifted(x.address)), values) for x, values in nest.stores]
    epilogue = Nest((*nest.extents[:COLUMNS], width), tuple(nodes), tuple(stores))
    # Only the epilogue says where an anchor's results go, so the lead's `writes` need no change.
    return evolve(
        group,
        lead=group.lead._replace(reads=(a, part, *parameters)),
        fused=group.fused._replace(nest=epilogue),
        stored=() if start else group.stored,
    )
