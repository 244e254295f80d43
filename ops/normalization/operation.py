"""Softmax and the norms, which decompose into element-wise work and reductions."""

from collections.abc import Callable, Iterable
from typing import ClassVar

from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.ir.operation import Command, Operation, Region, Role
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import Layout, contiguous
from cuelist.ops.elementwise.operation import Apply
from cuelist.ops.elementwise.steps import apply_step
from cuelist.ops.reduce.operation import Reduction, reduced_last


@frozen
class Normalization(Operation):
    """Reads x, and then the weight and the bias that it has. A norm's scalar is its eps."""

    role: ClassVar = Role.TAKES_EPILOGUE
    is_pure: ClassVar = True
    kind: str
    axis: int
    has_weight: bool = False
    has_bias: bool = False

    def decompose(
        self, command: Command, target: Target, scratch: Callable[[Layout], Region]
    ) -> list[Command]:
        steps, (x, *coefficients) = (
            _Steps(command._replace(label=self.kind), scratch),
            command.reads,
        )
        x = steps.convert(x, dtypes.arithmetic_type(command.writes[0].layout.dtype))
        if self.kind == "softmax":
            x = steps.apply("exp", steps.apply("subtract", x, steps.reduce("max", x, self.axis)))
            scale = steps.apply("reciprocal", steps.reduce("sum", x, self.axis))
        else:
            if self.kind == "layer_norm":
                # Differences from the first element are exact for near values, so a large mean
                # costs no accuracy.
                x = steps.apply("subtract", x, Region(x.slot, x.layout.narrow(self.axis, 0, 1)))
                x = steps.apply("subtract", x, steps.reduce("mean", x, self.axis))
            variance = steps.reduce("mean", steps.apply("square", x), self.axis)
            scale = steps.apply("inverse_root", steps.apply("add", variance, float))
        x = steps.apply("multiply", x, scale)
        if self.has_weight:
            x = steps.apply("multiply", x, coefficients[0])
        if self.has_bias:
            x = steps.apply("add", x, coefficients[-1])
        return steps.ending_with(x)


class _Steps:
    def __init__(self, command: Command, scratch: Callable[[Layout], Region]) -> None:
        self._command, self._scratch = command, scratch
        self._commands: list[Command] = []

    def apply(self, name: str, *operands: Region | type) -> Region:
        """`float` stands for the command's scalar."""
        step = apply_step(
            name, tuple([x.layout if isinstance(x, Region) else x for x in operands]), None
        )
        slots = [x.slot for x in operands if isinstance(x, Region)]
        return self._add(
            step.operation, map(Region, slots, step.reads), self._scratch(step.writes[0])
        )

    def convert(self, x: Region, dtype: DType) -> Region:
        if x.layout.dtype == dtype:
            return x
        return self._add(
            Apply.copy_to(dtype), [x], self._scratch(contiguous(dtype, x.layout.shape))
        )

    def reduce(self, kind: str, x: Region, axis: int) -> Region:
        result = contiguous(x.layout.dtype, x.layout.narrow(axis, 0, 1).shape)
        operand = Region(x.slot, reduced_last(x.layout, (axis,), keepdims=True))
        return self._add(Reduction(kind), [operand], self._scratch(result))

    def ending_with(self, x: Region) -> list[Command]:
        (result,) = self._command.writes
        self._add(Apply.copy_to(result.layout.dtype), [x], result)
        return self._commands

    def _add(self, operation: Operation, reads: Iterable[Region], result: Region) -> Region:
        self._commands.append(Command(operation, tuple(reads), (result,), *self._command[3:]))
        return result
