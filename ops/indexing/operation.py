"""Reads and writes through indices that are held on the device, as operations."""

from typing import ClassVar

from attrs import frozen

from cuelist.engine.ir.group import Group
from cuelist.engine.ir.launch import Frame
from cuelist.engine.passes.fusion.fusible import Point
from cuelist.engine.passes.lowering import HostLaunch, Lowering, Primitive
from cuelist.ops.codegen.nest_operation import NestOperation
from cuelist.ops.indexing import cuda, meaning


@frozen
class Take(NestOperation):
    """Reads a table, and the indices that pick along its last axis."""

    may_fail: ClassVar = True

    def define(self, point: Point) -> int:
        return point.look_up(0, point.load(1))


@frozen
class Put(NestOperation):
    """Reads the values, the indices and, if those may repeat, which is the last write of each."""

    writes_through_table: ClassVar = True

    def define(self, point: Point) -> int:
        return point.load(0)


@frozen
class LastWrite(Primitive):
    """Marks each index that no later one repeats, so that parallel writes do not race."""

    extent: int

    def in_numpy(self, group: Group) -> HostLaunch:
        (indices,), (marks,) = group.lead.reads, group.lead.writes

        def run(frame: Frame) -> None:
            is_last = meaning.last_writes(frame.array(indices), self.extent)
            frame.array(marks)[...] = is_last.reshape(marks.layout.shape)

        return HostLaunch("last_write", run)

    def lower_to_cuda(self, group: Group, lowering: Lowering) -> None:
        cuda.emit_last_write(group, lowering, self.extent)
