"""Reads and writes through indices that are held on the device, as operations."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from attrs import frozen

from cuelist.engine.dtypes import Array
from cuelist.engine.ir.group import Group
from cuelist.engine.ir.launch import Frame
from cuelist.engine.ir.operation import Step
from cuelist.engine.layout import Layout, Shape
from cuelist.engine.passes.fusion.fusible import Point
from cuelist.engine.passes.lowering import HostLaunch, Lowering, Primitive
from cuelist.ops.codegen.nest_operation import NestOperation
from cuelist.ops.codegen.numpy_nest import read_rows, write_rows
from cuelist.ops.indexing import cuda, meaning
from cuelist.ops.quick.node import NodeCode
from cuelist.ops.quick.pointwise import PointwiseNode


@frozen
class Take(NestOperation, PointwiseNode):
    """Reads a table, and the indices that pick along its last axis.

    If it `guards_write`, the zero that it gives for a bad index is right: it skips that write.
    """

    may_fail: ClassVar = True
    guards_write: bool = False

    @property
    def fails_results(self) -> bool:
        return not self.guards_write

    def define(self, point: Point) -> int:
        return point.gather(0, point.load(1))

    def can_inline(self, step: Step, number: int, result: Layout) -> bool:
        return number == 1 and step.reads[1] == result

    def accesses(self, step: Step) -> tuple[Sequence[Layout], Sequence[int]]:
        return step.reads, (step.reads[0].shape[-1], step.reads[0].strides[-1])

    def constant_count(self, accesses: int) -> int:
        return 2

    def cuda_at_point(self, code: NodeCode) -> str:
        (table, index), (extent, stride) = code.accesses, code.constants
        return f"read_row({table.address()}, {index.value()}, {extent}, {stride}, failure)"

    def numpy_on_arrays(
        self, step: Step, operands: Sequence[Array], scalars: Sequence[Any], frame: Frame
    ) -> Array:
        return read_rows(operands[0], operands[1], frame)


@frozen
class Put(NestOperation, PointwiseNode):
    """Reads the values, the indices and, if those may repeat, which is the last write of each."""

    may_fail: ClassVar = True
    writes_through_table: ClassVar = True
    is_pointwise: ClassVar = False

    def define(self, point: Point) -> int:
        return point.load(0)

    def points(self, step: Step) -> Shape:
        return step.reads[0].shape

    def accesses(self, step: Step) -> tuple[Sequence[Layout], Sequence[int]]:
        return step.reads, (step.writes[0].shape[-1], step.writes[0].strides[-1])

    def constant_count(self, accesses: int) -> int:
        return 2

    def cuda_at_point(self, code: NodeCode) -> str:
        given = ", ".join([access.value() for access in code.accesses])
        return f"write_row({code.result}, {', '.join(code.constants)}, failure, {given});"

    def numpy_on_arrays(
        self, step: Step, operands: Sequence[Array], scalars: Sequence[Any], frame: Frame
    ) -> Callable[[Array], None]:
        return lambda table: write_rows(table, frame, *operands)

    def numpy_store(self, result: Array, value: Any) -> None:
        value(result)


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
