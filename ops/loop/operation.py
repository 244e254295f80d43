"""A loop as an operation: one resident kernel if its body is small, else a loop of launches."""

from typing import ClassVar

from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.ir.group import Group
from cuelist.engine.ir.operation import Region
from cuelist.engine.ir.program import Program
from cuelist.engine.ir.schedule import Repeat
from cuelist.engine.layout import Layout, contiguous
from cuelist.engine.passes.lowering import Lowerable, Lowering
from cuelist.engine.passes.pipeline import make_schedule


@frozen(cache_hash=True)
class Loop(Lowerable):
    """Its first reads are the body's slots `operands`. `condition` is one of them."""

    has_body: ClassVar = True
    body: Program
    operands: tuple[int, ...]
    condition: int

    @property
    def may_fail(self) -> bool:
        return any(command.operation.may_fail for command in self.body.commands())

    @property
    def fails_results(self) -> bool:
        return any(command.operation.fails_results for command in self.body.commands())

    @property
    def name(self) -> str:
        return "while_loop"

    def lower(self, group: Group, lowering: Lowering) -> None:
        from cuelist.ops.loop.resident import emit_resident  # late, to keep our import quick

        command = group.lead
        regions = dict(zip(self.operands, command.reads, strict=False))
        slot, layout = regions[self.condition]
        condition = Region(slot, Layout(dtypes.boolean, (), (), layout.offset))
        if emit_resident(group, lowering, self.body, regions, condition):
            return
        body = make_schedule(self.body, lowering.target, is_nested=True)
        arena = lowering.scratch(contiguous(dtypes.uint8, (max(body.arena_bytes, 1),)))
        operands = (*[regions[slot] for slot in body.bound_slots], arena)
        work = Repeat(body, operands, command.first_scalar, condition)
        lowering.emit(group, self.name, work, writes=[*command.writes, arena])
