"""Reductions that leave out NaN, as one step whose generic kernel makes one pass over the values.

They exist to save plain work the time of recording a mask, a selection and two reductions. The full
planner takes them apart into just those operations.
"""

from collections.abc import Callable, Sequence
from math import inf, nan
from typing import Any, ClassVar

import numpy as np
from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array, DType
from cuelist.engine.errors import ArgumentError, failure_code, reported_failure
from cuelist.engine.ir.launch import Frame
from cuelist.engine.ir.operation import Command, Operation, Region, Role, Step
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import Layout, contiguous
from cuelist.ops.codegen.parameters import cuda_type
from cuelist.ops.elementwise.operation import Apply
from cuelist.ops.elementwise.steps import apply_step
from cuelist.ops.promotion import scalar_word
from cuelist.ops.quick.node import NodeCode
from cuelist.ops.quick.reduction import ReducingNode
from cuelist.ops.reduce.operation import Reduction
from cuelist.ops.refusal import Refusal

# For each kind: its accumulator in kernels_cu/nest/combiners.cuh, and what stands in for a NaN.
KINDS = {
    "sum": ("NanSum<{value}>", 0.0),
    "mean": ("NanMean<{value}, Config::Index>", 0.0),
    "max": ("NanExtreme<{value}, true>", -inf),
    "min": ("NanExtreme<{value}, false>", inf),
    "argmax": ("PlaceOfNanExtreme<{value}, Config::Index, true>", -inf),
    "argmin": ("PlaceOfNanExtreme<{value}, Config::Index, false>", inf),
}


def all_nan_message(kind: str) -> str:
    """Return why an "argmax" or an "argmin" has no result."""
    return f"nan{kind} has no index for values that are all NaN. Leave those out first."


@frozen(cache_hash=True)
class NanReduction(ReducingNode):
    """Like `Reduction`, for float32 or float64. An argmax or argmin fails if all values are NaN.

    Its two scalars are constants that its parts need: what stands in for a NaN, and NaN itself.
    """

    role: ClassVar = Role.NEST
    kind: str
    dtype: DType

    @property
    def name(self) -> str:
        return f"nan{self.kind}"

    @property
    def gives_place(self) -> bool:
        return self.kind.startswith("arg")

    @property
    def may_fail(self) -> bool:
        return self.gives_place

    @property
    def scalar_types(self) -> list[DType]:
        return [self.dtype] * 2

    def scalar_words(self) -> bytes:
        return scalar_word(KINDS[self.kind][1], self.dtype) + scalar_word(nan, self.dtype)

    def cuda_state(self, code: NodeCode) -> tuple[str, str]:
        result = "state.result()"
        if self.gives_place:
            result = f"state.has_number() ? {result} : (report(failure, 0, {self._code()}), 0)"
        return KINDS[self.kind][0].format(value=cuda_type(self.dtype)), result

    def cuda_at_point(self, code: NodeCode) -> str:
        return f"state.take({code.accesses[0].value()}{', place' * self.gives_place});"

    def numpy_on_arrays(
        self, step: Step, operands: Sequence[Array], scalars: Sequence[Any], frame: Frame
    ) -> Array:
        (values,), (filler, _) = operands, scalars
        axes = tuple(range(len(step.writes[0].shape), values.ndim))
        is_number = values == values
        filled = np.where(is_number, values, filler)
        result = self._plain_reduction().numpy_on_arrays(step, [filled], (), frame)
        if self.kind == "sum":
            return result
        if self.kind == "mean":
            return np.asarray(result / is_number.sum(axes).astype(self.dtype))
        if not self.gives_place:
            return np.where(is_number.any(axes), result, nan)
        if not is_number.any(axes).all():
            frame.fail(reported_failure(0, self._code()))
        return result

    def decompose(
        self, command: Command, target: Target, scratch: Callable[[Layout], Region]
    ) -> list[Command]:
        (x,), (result,) = command.reads, command.writes
        commands: list[Command] = []

        def add(operation: Operation, reads: list[Region], into: Region, scalar: int = 0) -> Region:
            number = command.first_scalar + scalar
            commands.append(
                Command(operation, tuple(reads), (into,), number, command.position, self.name)
            )
            return into

        def apply(name: str, *operands: Region | type, scalar: int = 0) -> Region:
            """A type among the operands stands for the scalar with this number."""
            kinds = tuple([y.layout if isinstance(y, Region) else y for y in operands])
            step, reads = apply_step(name, kinds, None), [y for y in operands if type(y) is Region]
            return add(step.operation, reads, scratch(step.writes[0]), scalar)

        def reduce(operation: Reduction, operand: Region, dtype: DType) -> Region:
            return add(operation, [operand], scratch(contiguous(dtype, result.layout.shape)))

        # Each use has a mask of its own, which then fuses into it. A shared one would be stored.
        filled = apply("where", apply("equal", x, x), x, float)
        total = reduce(self._plain_reduction(), filled, result.layout.dtype)
        if self.kind == "mean":
            count = reduce(Reduction("sum"), apply("equal", x, x), dtypes.int64)
            total = apply("divide", total, count)
        elif self.kind in ("max", "min"):
            has_number = reduce(Reduction("max"), apply("equal", x, x), dtypes.boolean)
            total = apply("where", has_number, total, float, scalar=1)
        add(Apply.copy_to(result.layout.dtype), [total], result)
        if self.gives_place:
            is_all_nan = reduce(Reduction("min"), apply("isnan", x), dtypes.boolean)
            add(Refusal(self._code(), has_values=False), [is_all_nan, result], result)
        return commands

    def _code(self) -> int:
        return failure_code(ArgumentError, all_nan_message(self.kind))

    def _plain_reduction(self) -> Reduction:
        return Reduction("sum" if self.kind == "mean" else self.kind)
