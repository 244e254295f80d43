"""The recorded attention and its backward pass, which the planner lowers to NumPy or to kernels."""

from typing import ClassVar, TypeAlias

import numpy as np
from attrs import frozen

from cuelist.engine.dtypes import Array
from cuelist.engine.ir.group import Group
from cuelist.engine.ir.launch import Frame
from cuelist.engine.ir.operation import Command, Role
from cuelist.engine.layout import Shape
from cuelist.engine.passes.lowering import HostLaunch, Lowering, Primitive
from cuelist.ops.attention import backward_meaning, meaning
from cuelist.ops.attention.problem import AttentionProblem, BackwardProblem
from cuelist.ops.codegen.numpy_nest import with_epilogue
from cuelist.ops.codegen.terms import kernel_name

# The fields below, in order.
Options: TypeAlias = tuple[bool, int | None, str, bool, bool, bool, float]


@frozen
class AttentionOperation(Primitive):
    """An operation that reads q, k and v, and then the optional operands that its flags announce.

    Those come in this order: the lengths, the mask, the two fields of a `record.Shortcut`, and the
    seed if `dropout` is not zero. Its one scalar is the scale.
    """

    causal: bool
    window: int | None
    precision: str
    has_length: bool
    has_mask: bool
    has_shortcut: bool
    dropout: float

    @property
    def may_fail(self) -> bool:
        return self.has_length

    def lower_to_cuda(self, group: Group, lowering: Lowering) -> None:
        from cuelist.ops.attention.cuda import emit_attention  # late, to keep our import quick

        emit_attention(group, lowering, self._problem(group.lead))

    def _problem(self, command: Command) -> AttentionProblem:
        q, k, v, *others = command.reads
        length = others.pop(0) if self.has_length else None
        mask = others.pop(0) if self.has_mask else None
        shortcut = (others.pop(0), others.pop(0)) if self.has_shortcut else None
        seed = others.pop(0) if self.dropout else None
        return AttentionProblem(
            q,
            k,
            v,
            length,
            mask,
            self.causal,
            self.window,
            self.precision,
            shortcut,
            self.dropout,
            seed,
        )


@frozen
class Attention(AttentionOperation):
    """Attention with one result, to which element-wise work can be fused."""

    role: ClassVar = Role.TAKES_EPILOGUE

    def result_grid(self, command: Command) -> Shape:
        q, _, v = (layout for _, layout in command.reads[:3])
        return (*q.shape[:3], v.shape[3])

    def in_numpy(self, group: Group) -> HostLaunch:
        problem = self._problem(group.lead)

        def attend(command: Command, frame: Frame) -> Array:
            return meaning.attend(problem, command.first_scalar, frame)[0]

        return HostLaunch(
            kernel_name(group, "attention"), with_epilogue(group, attend), problem.flops
        )


@frozen
class AttentionWithLogSumExp(AttentionOperation):
    """Attention that writes its result, and then the log-sum-exp of each query's scores."""

    name: ClassVar = "attention"

    def in_numpy(self, group: Group) -> HostLaunch:
        problem = self._problem(group.lead)

        def run(frame: Frame) -> None:
            _store(group, frame, meaning.attend(problem, group.lead.first_scalar, frame))

        return HostLaunch(self.name, run, problem.flops)


@frozen
class AttentionBackward(AttentionOperation):
    """The backward pass, which writes the gradients of q, k and v.

    After the operands of attention it reads the result, the log-sum-exp and the result's gradient.
    """

    name: ClassVar = "attention_backward"

    def in_numpy(self, group: Group) -> HostLaunch:
        problem, scale_number = self._backward_problem(group.lead), group.lead.first_scalar

        def run(frame: Frame) -> None:
            _store(group, frame, backward_meaning.differentiate(problem, scale_number, frame))

        return HostLaunch(self.name, run, problem.flops)

    def lower_to_cuda(self, group: Group, lowering: Lowering) -> None:
        from cuelist.ops.attention.backward_cuda import emit_backward  # late, as above

        emit_backward(group, lowering, self._backward_problem(group.lead))

    def _backward_problem(self, command: Command) -> BackwardProblem:
        return BackwardProblem(self._problem(command), *command.reads[-3:])


def _store(group: Group, frame: Frame, results: tuple[Array, ...]) -> None:
    for region, values in zip(group.lead.writes, results, strict=True):
        np.copyto(frame.array(region), values, casting="unsafe")
