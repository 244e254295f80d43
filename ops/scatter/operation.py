"""Scatter-add as an operation."""

import numpy as np
from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.ir.group import Group
from cuelist.engine.ir.launch import Frame
from cuelist.engine.passes.lowering import HostLaunch, Lowering, Primitive
from cuelist.ops.codegen.plain_launch import Launcher
from cuelist.ops.scatter.cuda import emit_scatter_add


@frozen
class ScatterAdd(Primitive):
    """Reads a target [extent, columns], contiguous numbers of its rows, and what to add to those.

    The row `extent` stands for none.
    """

    def in_numpy(self, group: Group) -> HostLaunch:
        def run(frame: Frame) -> None:
            target, rows, values = map(frame.array, group.lead.reads)
            wide = dtypes.widest_type(target.dtype)
            exists = rows < len(target)
            touched, numbers = np.unique(rows[exists], return_inverse=True)
            sums = target[touched].astype(wide)
            np.add.at(sums, numbers, values[exists].astype(wide))
            target[touched] = sums

        return HostLaunch("scatter_add", run)

    def lower_to_cuda(self, group: Group, lowering: Lowering) -> None:
        emit_scatter_add(Launcher(group, lowering), *group.lead.reads)
