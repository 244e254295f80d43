"""What the passes know of an operation: its operands, and how it may fuse."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from functools import lru_cache
from math import prod
from typing import ClassVar, NamedTuple

from cuelist.engine.ir.target import Target
from cuelist.engine.layout import ALIGNMENT, Layout, Shape, new_layout


class Role(Enum):
    """How an operation fuses."""

    NEST = auto()  # it is part of a loop nest
    TAKES_EPILOGUE = auto()  # element-wise work can follow it, on each element of its one result
    OPAQUE = auto()


class Region(NamedTuple):
    """A layout in the buffer that a program numbers `slot`."""

    slot: int
    layout: Layout


class Command(NamedTuple):
    """One operation of a program. `position` is its place in the recording.

    If it is part of a decomposed operation, `label` is that one's name.
    """

    operation: Operation
    reads: tuple[Region, ...]
    writes: tuple[Region, ...]
    first_scalar: int
    position: int
    label: str = ""


class Operation:
    """Subclasses are frozen attrs classes, so that equal programs compare and print alike."""

    role: ClassVar[Role] = Role.OPAQUE
    is_pointwise: ClassVar[bool] = False  # whether a generic kernel can compute it for its reader
    writes_through_table: ClassVar[bool] = False  # indices pick the elements that it writes
    has_body: ClassVar[bool] = False  # whether it holds a program of its own, as a loop does
    is_pure: ClassVar[bool] = False  # it writes whole results, which rest on its operands alone

    @property
    def may_fail(self) -> bool:
        """Whether it checks values and may report an error. If so, it runs even if nothing reads
        its result, and at all of its points and no others.
        """
        return False

    @property
    def fails_results(self) -> bool:
        """Whether its error spoils what it writes. A write that is skipped spoils nothing."""
        return self.may_fail and not self.writes_through_table

    @property
    def name(self) -> str:
        """What `explain` calls it."""
        return type(self).__name__.lower()

    def decompose(
        self, command: Command, target: Target, scratch: Callable[[Layout], Region]
    ) -> list[Command]:
        """Simpler commands that do the same, or `command` itself."""
        return [command]

    def result_grid(self, command: Command) -> Shape:
        """The shape by which its kernel addresses the operands of an epilogue."""
        return command.writes[0].layout.shape

    def absorb(self, command: Command, feeder: Command) -> Command | None:
        """One command that also does the work of `feeder`, which makes its first operand."""
        return None

    def in_halves(self, command: Command) -> Command | None:
        """A command whose grid is the first half of this one's result, and whose epilogue gets
        each element together with its match in the second half.
        """
        return None

    def horizontal_fusion_limit(self, command: Command) -> int:
        """How many independent commands like this one may share a launch."""
        return 1

    def can_inline(self, step: Step, number: int, result: Layout) -> bool:
        """Whether its generic kernel can compute the operand with this number, which a pointwise
        step would write as `result`.
        """
        return False


class Step:
    """An operation with the layouts of its operands. It hashes by identity, which is quick.

    Steps that differ only in where their operands start, such as those for x[1] and x[5], share
    one `unshifted` step. `shifts` says how many bytes further on each operand really lies.
    """

    __slots__ = (
        *("does_nothing", "name", "operation", "reads", "result_bytes", "scalar_count", "shifts"),
        *("unshifted", "writes"),
    )

    def __init__(
        self,
        operation: Operation,
        reads: tuple[Layout, ...],
        writes: tuple[Layout, ...],
        scalar_count: int,
    ) -> None:
        self.operation: Operation = operation
        self.reads: tuple[Layout, ...] = reads
        self.writes: tuple[Layout, ...] = writes
        self.scalar_count: int = scalar_count
        self.name: str = operation.name
        self.result_bytes: int = prod(writes[0].shape) * writes[0].dtype.itemsize if writes else 0
        self.does_nothing: bool = not self.result_bytes and operation.role is not Role.OPAQUE
        layouts = reads + writes
        self.shifts: tuple[int, ...] = (0,) * len(layouts)
        self.unshifted: Step | None = None  # None if that is this step itself
        for layout in layouts:
            if layout.offset > ALIGNMENT:
                self._find_unshifted(layouts)
                break

    def _find_unshifted(self, layouts: tuple[Layout, ...]) -> None:
        """An offset keeps its alignment and stays above 0, so that 0 still means 0."""
        shifts: tuple[int, ...] = ()
        moved: tuple[Layout, ...] = ()
        for layout in layouts:
            dtype, shape, strides, offset = layout
            kept = (offset - 1) % ALIGNMENT + 1 if offset > ALIGNMENT else offset
            shifts += (offset - kept,)
            moved += (layout if kept == offset else new_layout((dtype, shape, strides, kept)),)
        count, self.shifts = len(self.reads), shifts
        self.unshifted = _interned(self.operation, moved[:count], moved[count:], self.scalar_count)

    def __repr__(self) -> str:
        """It is part of the key of a stored schedule, so it holds all that planning rests on."""
        return f"Step({self.operation!r}, {self.reads}, {self.writes}, {self.scalar_count})"


_interned = lru_cache(maxsize=8192)(Step)


def make_step(
    operation: Operation,
    reads: tuple[Layout, ...],
    writes: tuple[Layout, ...],
    scalar_count: int = 0,
) -> Step:
    """Equal arguments give the same step, so a repeated program finds its compiled form."""
    return _interned(operation, reads, writes, scalar_count)
