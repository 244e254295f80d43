"""What the passes know of an operation: its operands, and how it may fuse."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from functools import lru_cache
from typing import ClassVar, NamedTuple

from attrs import field, frozen

from cuelist.engine.ir.target import Target
from cuelist.engine.layout import Layout, Shape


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
    """Subclasses are frozen attrs classes, so that equal programs compare equal."""

    role: ClassVar[Role] = Role.OPAQUE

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


@frozen(eq=False)
class Step:
    """An operation with the layouts of its operands. It hashes by identity, which is quick."""

    operation: Operation
    reads: tuple[Layout, ...]
    writes: tuple[Layout, ...]
    scalar_count: int
    result_bytes: int = field(init=False)
    does_nothing: bool = field(init=False)

    @result_bytes.default
    def _count_result_bytes(self) -> int:
        return self.writes[0].nbytes if self.writes else 0

    @does_nothing.default
    def _writes_no_element(self) -> bool:
        return self.operation.role is not Role.OPAQUE and self.result_bytes == 0


@lru_cache(maxsize=8192)
def make_step(
    operation: Operation,
    reads: tuple[Layout, ...],
    writes: tuple[Layout, ...],
    scalar_count: int = 0,
) -> Step:
    """Equal arguments give the same step, so a repeated program finds its compiled form."""
    return Step(operation, reads, writes, scalar_count)
