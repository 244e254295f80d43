"""The recorded attention, which the full planner lowers to NumPy or to kernels."""

from typing import ClassVar

from attrs import frozen

from cuelist.engine.dtypes import Array
from cuelist.engine.ir.group import Group
from cuelist.engine.ir.launch import Frame
from cuelist.engine.ir.operation import Command, Role
from cuelist.engine.layout import Shape
from cuelist.engine.passes.lowering import HostLaunch, Lowering, Primitive
from cuelist.ops.attention import meaning
from cuelist.ops.attention.problem import AttentionProblem
from cuelist.ops.codegen.numpy_nest import with_epilogue
from cuelist.ops.codegen.terms import kernel_name


@frozen
class Attention(Primitive):
    """Attention, which reads q, k and v, and then the optional operands that its flags announce.

    Those come in this order: the lengths, the mask, and the two fields of a `record.Shortcut`.
    """

    role: ClassVar = Role.TAKES_EPILOGUE
    causal: bool
    window: int | None
    precision: str
    has_length: bool
    has_mask: bool
    has_shortcut: bool

    @property
    def may_fail(self) -> bool:
        return self.has_length

    def result_grid(self, command: Command) -> Shape:
        q, _, v = (layout for _, layout in command.reads[:3])
        return (*q.shape[:3], v.shape[3])

    def in_numpy(self, group: Group) -> HostLaunch:
        problem = self._problem(group.lead)

        def attend(command: Command, frame: Frame) -> Array:
            return meaning.attend(problem, command.first_scalar, frame)

        return HostLaunch(
            kernel_name(group, "attention"), with_epilogue(group, attend), problem.flops
        )

    def lower_to_cuda(self, group: Group, lowering: Lowering) -> None:
        from cuelist.ops.attention.cuda import emit_attention  # late, to keep our import quick

        emit_attention(group, lowering, self._problem(group.lead))

    def _problem(self, command: Command) -> AttentionProblem:
        q, k, v, *others = command.reads
        length = others.pop(0) if self.has_length else None
        mask = others.pop(0) if self.has_mask else None
        shortcut = (others[0], others[1]) if self.has_shortcut else None
        return AttentionProblem(
            q, k, v, length, mask, self.causal, self.window, self.precision, shortcut
        )
