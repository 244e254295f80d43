"""A function of the table, and concatenation, as parts of a nest or an expression tree."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, compress
from typing import Any, ClassVar

import numpy as np
from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array, DType
from cuelist.engine.ir.launch import Frame
from cuelist.engine.ir.nest import Select, Term
from cuelist.engine.ir.operation import Command, Region, Step
from cuelist.engine.layout import Layout
from cuelist.engine.passes.fusion.fusible import Point
from cuelist.ops.codegen.expression import Expression
from cuelist.ops.codegen.nest_operation import NestOperation
from cuelist.ops.codegen.parameters import cuda_type
from cuelist.ops.elementwise.complex_meanings import make_complex
from cuelist.ops.elementwise.table import (
    COMPLEX_INSTRUCTIONS,
    FUNCTIONS,
    INSTRUCTIONS,
    LONG_FUNCTION,
)
from cuelist.ops.quick.node import NodeCode
from cuelist.ops.quick.pointwise import PointwiseNode

LAUNCH_BOUND_BYTES = 1 << 20


@frozen(cache_hash=True)
class Apply(NestOperation, PointwiseNode, Expression):
    """A row of the table, on operands converted to `types`. Some operands may be scalars."""

    function: str
    types: tuple[DType, ...]
    is_scalar: tuple[bool, ...]
    result: DType

    @staticmethod
    def copy_to(dtype: DType, is_scalar: bool = False) -> "Apply":
        return Apply("copy", (dtype,), (is_scalar,), dtype)

    @property
    def name(self) -> str:
        return self.function

    @property
    def is_copy(self) -> bool:
        return self.function == "copy" and not self.is_scalar[0]

    @property
    def instructions(self) -> float:
        count = self._single_precision_instructions + (self.result in dtypes.HALF_FLOATS)
        is_narrow = dtypes.real_type(self.types[-1]).itemsize < 8
        return count * (1 if is_narrow else 2 if count < 4 else 5)

    @property
    def _single_precision_instructions(self) -> int:
        if self.types[-1].kind == "c":
            return COMPLEX_INSTRUCTIONS[self.function]
        return INSTRUCTIONS.get(self.function, 1)

    @property
    def code_size(self) -> int:
        return 5 if self._single_precision_instructions > LONG_FUNCTION else 1

    @property
    def scalar_types(self) -> list[DType]:
        """A complex number is passed as two scalars, which are its parts."""
        types: list[DType] = []
        for dtype in compress(self.types, self.is_scalar):
            types += [dtypes.real_type(dtype)] * 2 if dtype.kind == "c" else [dtype]
        return types

    def define(self, point: Point) -> int:
        _, reads, ((_, result),), first_scalar, *_ = point.command
        arguments = tuple(map(point.load, range(len(reads))))
        if self.is_copy and reads[0].layout.dtype == result.dtype:
            return arguments[0]
        scalars = tuple(range(first_scalar, first_scalar + len(self.scalar_types)))
        return point.add(Term(self, result.dtype, arguments, scalars))

    def evaluate(self, arguments: Sequence[Array], scalars: Sequence[Any]) -> Array:
        function, operands = FUNCTIONS[self.function], []
        sources = iter(arguments), iter(scalars)
        for dtype, is_scalar in zip(self.types, self.is_scalar, strict=True):
            value = next(sources[is_scalar])
            if is_scalar and dtype.kind == "c":
                value = make_complex(value, next(sources[is_scalar]))
            elif value.dtype != dtype:
                value = value.astype(dtype)
            if dtype.itemsize == 2 and function.widens and dtype in dtypes.HALF_FLOATS:
                value = value.astype(dtypes.float32)
            operands.append(value)
        return np.asarray(function.numpy(*operands)).astype(self.result, copy=False)

    def in_cuda(self, arguments: Sequence[str], scalars: Sequence[str]) -> str:
        function, sources = FUNCTIONS[self.function], (iter(arguments), iter(scalars))
        operands = []
        for dtype, is_scalar in zip(self.types, self.is_scalar, strict=True):
            kind, value = cuda_type(dtype), next(sources[is_scalar])
            if is_scalar and dtype.kind == "c":
                operands.append(f"{kind}({value}, {next(sources[is_scalar])})")
            else:
                operands.append(f"cast<{kind}>({value})")
        operands = [f"widen({text})" for text in operands] if function.widens else operands
        return f"cast<{cuda_type(self.result)}>({function.cuda.format(*operands)})"

    def is_square(self, term: Term) -> bool:
        has_twins = len(term.arguments) == 2 and term.arguments[0] == term.arguments[1]
        return self.function == "square" or (self.function == "multiply" and has_twins)

    @property
    def fast_path_instructions(self) -> float:
        divides_by_number = self.function == "divide" and self.is_scalar == (False, True)
        return 4 * (divides_by_number and self.result == dtypes.float32)

    @property
    def divides_by_argument(self) -> bool:
        is_single = self.result == dtypes.float32 and set(self.types) == {dtypes.float32}
        return self.function == "divide" and self.is_scalar == (False, False) and is_single

    def cuda_fast_path(self, arguments: Sequence[str], scalars: Sequence[str]) -> str:
        divisor = scalars[0] if self.is_scalar[1] else f"cast<f32>({arguments[1]})"
        return f"op::try_to_divide(cast<f32>({arguments[0]}), {divisor}, is_exact)"

    def cuda_at_point(self, code: NodeCode) -> str:
        return self.in_cuda([access.value() for access in code.accesses], code.scalars)

    def numpy_on_arrays(
        self, step: Step, operands: Sequence[Array], scalars: Sequence[Any], frame: Frame
    ) -> Array:
        return self.evaluate(operands, scalars)


def converted(point: Point, node: int, source: DType, dtype: DType) -> int:
    return node if source == dtype else point.add(Term(Apply.copy_to(dtype), dtype, (node,)))


@frozen
class Concat(NestOperation, PointwiseNode):
    """Its operands, none of them empty, lie one after another along `axis`."""

    operands_line_up: ClassVar = False
    axis: int

    def define(self, point: Point) -> int:
        dtype, value = point.command.writes[0].layout.dtype, None
        for number, (start, (_, layout)) in enumerate(self._pieces(point.command)):
            if piece := point.load_piece(number, self.axis, start):
                box, own = piece[0], converted(point, piece[1], layout.dtype, dtype)
                value = own if value is None else point.add(Select(box, dtype, (own, value)))
        assert value is not None
        return value

    def parts_to_store(self, command: Command) -> list[Command]:
        """A large result is written piece by piece, so that each can leave its own kernel."""
        slot, result = command.writes[0]
        if result.nbytes <= LAUNCH_BOUND_BYTES:
            return []
        copy = command._replace(operation=Apply.copy_to(result.dtype))
        return [
            copy._replace(
                reads=(piece,),
                writes=(
                    Region(slot, result.narrow(self.axis, start, piece.layout.shape[self.axis])),
                ),
            )
            for start, piece in self._pieces(command)
        ]

    def can_inline(self, step: Step, number: int, result: Layout) -> bool:
        return False

    def accesses(self, step: Step) -> tuple[Sequence[Layout], Sequence[int]]:
        """Each piece as if it began at the result's start; the index along the axis; the ends."""
        axis, (_, shape, _, _) = self.axis, step.writes[0]
        layouts, ends = [], [0]
        for layout in step.reads:
            layouts.append(layout.shifted(-ends[-1] * layout.strides[axis] * layout.dtype.itemsize))
            ends.append(ends[-1] + layout.shape[axis])
        along_axis = tuple([int(number == axis) for number in range(len(shape))])
        return [*layouts, Layout(dtypes.uint8, shape, along_axis)], ends[1:]

    def constant_count(self, accesses: int) -> int:
        return accesses - 1

    def cuda_at_point(self, code: NodeCode) -> str:
        *pieces, index = code.accesses
        *values, last = [f"cast<{cuda_type(code.dtype)}>(*{x.address()})" for x in pieces]
        choices = zip(code.constants, values, strict=False)
        return "".join(f"{index.position()} < {end} ? {x} : " for end, x in choices) + last

    def numpy_on_arrays(
        self, step: Step, operands: Sequence[Array], scalars: Sequence[Any], frame: Frame
    ) -> Array:
        return np.concatenate(operands, self.axis, dtype=step.writes[0].dtype, casting="unsafe")

    def _pieces(self, command: Command) -> Iterator[tuple[int, Region]]:
        lengths = [layout.shape[self.axis] for _, layout in command.reads]
        return zip(accumulate(lengths, initial=0), command.reads, strict=False)
