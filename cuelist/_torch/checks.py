"""The checks of values that eager PyTorch makes, and that fail as they do there.

On the CPU the call raises. On a GPU the host does not wait, and PyTorch's synchronisation knows
nothing of our deferred errors, so the check is a device-side assert.
"""

from typing import ClassVar

import numpy as np
from attrs import frozen

import cuelist as cl
from cuelist.engine import dtypes
from cuelist.engine.errors import ArgumentError, Error, OutOfRangeError
from cuelist.engine.ir.group import Group
from cuelist.engine.ir.launch import Frame
from cuelist.engine.ir.operation import Command, make_step
from cuelist.engine.layout import ceil_div, contiguous
from cuelist.engine.passes.lowering import HostLaunch, Lowering, Primitive
from cuelist.ops.attention.emitter import without_repeats
from cuelist.ops.codegen.kernel_source import Config, kernel_call
from cuelist.ops.codegen.parameters import Null, Output, Struct, Value
from cuelist.ops.refusal import refuse_where

THREADS = 256
MAX_CHECKS_IN_A_LAUNCH = 64


class BadIndexError(OutOfRangeError, RuntimeError):
    """Eager PyTorch raises IndexError from some operators, and RuntimeError from others."""


class BadValueError(ArgumentError, RuntimeError):
    """Eager PyTorch raises RuntimeError for a value outside an operator's domain."""


def distinct(x: cl.Matrix) -> cl.Matrix:
    """A view with one entry along each axis that is broadcast."""
    return cl.Matrix(x._view.with_layout(without_repeats(x._view.layout)))


def checked_range(x: cl.Matrix, lowest: int, highest: int, *, wraps: bool = False) -> cl.Matrix:
    """`x`, once it is known to lie from `lowest` to `highest`. Integers count as indices.

    With `wraps`, a negative int64 index is counted from the start, so that `lowest` becomes 0.
    """
    return _checked(x, RangeCheck(lowest, highest, wraps))


def checked_indices(x: cl.Matrix, extent: cl.Matrix, *, counts_from_end: bool) -> cl.Matrix:
    """Checks int64 indices against an extent that is on the device. None comes back negative."""
    return _checked(x, RangeCheck(-counts_from_end, 0, counts_from_end, has_extent=True), extent)


def _checked(x: cl.Matrix, check: "RangeCheck", *others: cl.Matrix) -> cl.Matrix:
    if not x.size:
        return x
    values = distinct(x)
    views = [
        y._view for y in (values if values._view.layout.is_contiguous else values.copy(), *others)
    ]
    result = contiguous(x.dtype, values.shape)
    step = make_step(check, tuple([view.layout for view in views]), (result,))
    return cl.broadcast_to(cl.Matrix(views[0].runtime.compute(step, views)), x.shape)


def checked_division(result: cl.Matrix, divisor: cl.Matrix) -> cl.Matrix:
    """`result`, unless an integer was divided by zero. On a GPU, eager lets that pass."""
    if divisor.dtype in dtypes.INTEGERS and divisor.engine.device == "cpu":
        is_zero = (distinct(divisor) == 0).any()
        message = "ZeroDivisionError: an integer was divided by zero."
        refuse_where(is_zero._view, BadValueError, message, result=result._view)
    return result


@frozen
class RangeCheck(Primitive):
    """Copies contiguous values, so that whatever uses the copy runs after the check.

    With `has_extent` it also reads a number n, and the range is from `lowest * n` to `n - 1`.
    """

    may_fail: ClassVar = True
    is_pure: ClassVar = True
    lowest: int
    highest: int
    wraps: bool = False
    has_extent: bool = False

    @property
    def name(self) -> str:
        return "check_range"

    def horizontal_fusion_limit(self, command: Command) -> int:
        """Each layer of a decoder checks the place at which it writes to its cache."""
        return MAX_CHECKS_IN_A_LAUNCH

    def in_numpy(self, group: Group) -> HostLaunch:
        def run(frame: Frame) -> None:
            for member in group.members:
                values, result = frame.array(member.reads[0]), frame.array(member.writes[0])
                lowest, highest = self.lowest, self.highest
                if self.has_extent:
                    extent = int(frame.array(member.reads[1]))
                    lowest, highest = lowest * extent, extent - 1
                is_within = (values >= lowest) & (values <= highest)
                result[...] = values
                if self.wraps:
                    result[values < 0] -= lowest
                if not is_within.all():
                    frame.fail(_error(values[~is_within][0], lowest, highest))
                    result[~is_within] = highest + 1  # so that a write at -1 is skipped too

        return HostLaunch(self.name, run)

    def lower_to_cuda(self, group: Group, lowering: Lowering) -> None:
        layout = group.reads[0].layout
        config: Config = {"IS_INDEX": layout.dtype in dtypes.INTEGERS, "WRAPS": self.wraps}
        checks: list[Value] = [
            Struct(
                "Check",
                values=member.reads[0],
                extent=member.reads[1] if self.has_extent else Null(dtypes.int64),
                result=Output(member.writes[0]),
            )
            for member in group.members
        ]
        parameters: dict[str, Value] = {
            "checks": checks,
            "count": layout.size,
            "total": layout.size * len(checks),
            "lowest": self.lowest,
            "highest": self.highest,
        }
        blocks = ceil_div(layout.size * len(checks), THREADS)
        call = kernel_call(
            self.name, "common/check_range.cu", config, parameters, blocks=blocks, block=THREADS
        )
        lowering.emit(group, self.name, call)


def _error(value: np.generic, lowest: int, highest: int) -> Error:
    fault = f"{value} is out of range: it must be from {lowest} to {highest}."
    if isinstance(value, np.integer):
        return BadIndexError(f"Index {fault}")
    return BadValueError(f"The value {fault}")
