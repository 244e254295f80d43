"""One recorded operation, in the forms in which the planners see it.

- An `Operation` says what is computed, such as a sum. Its subclasses are in `ops/`.
- A `Step` adds the layouts of the operands. Recording makes these, and caches use them as keys.
- A `Command` adds the slots of the operands, and so is one instruction of a program.

The passes name no particular operation. All that they know of one is what `Operation` declares.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum, auto
from functools import lru_cache
from math import prod
from typing import ClassVar, NamedTuple

from cuelist.engine.ir.target import Target
from cuelist.engine.layout import ALIGNMENT, Layout, Shape, new_layout


class Role(Enum):
    """How an operation takes part in fusion."""

    # It becomes nodes of a loop nest, as element-wise work and reductions do.
    NEST = auto()
    # It is an anchor, such as a product: it has a kernel of its own and one result. That kernel can
    # apply element-wise work, the epilogue, to each element of the result before storing it.
    TAKES_EPILOGUE = auto()
    # It has a kernel of its own and fuses with nothing, as a sort does.
    OPAQUE = auto()


class Region(NamedTuple):
    """Some elements of a buffer: those that `layout` describes, in the buffer numbered `slot`."""

    slot: int
    layout: Layout


class Command(NamedTuple):
    """One instruction of a program: an operation, and the regions that it reads and writes.

    Its scalars, if it has any, are the program's from number `first_scalar` on. `position` is its
    place in the recording. The commands into which an operation is decomposed all keep its
    position, and may have its name as their `label`.
    """

    operation: Operation
    reads: tuple[Region, ...]
    writes: tuple[Region, ...]
    first_scalar: int
    position: int
    label: str = ""


class OperandCopy(NamedTuple):
    """A copy that would spare an operation from rearranging operand number `operand` by itself.

    `operation` copies the elements `source` of the operand's buffer to a new one, as `padded`.
    The operand is then read from there as `view`.
    """

    operand: int
    operation: Operation
    source: Layout
    padded: Layout
    view: Layout


class Operation:
    """The base class of all operations. The defaults describe one that fuses with nothing.

    Subclasses are frozen attrs classes, so that equal programs compare and print alike.
    """

    role: ClassVar[Role] = Role.OPAQUE
    is_pointwise: ClassVar[bool] = False  # the quick planner may inline it into its reader
    writes_through_table: ClassVar[bool] = False  # it is a scatter
    has_body: ClassVar[bool] = False  # it holds a program of its own, as a loop does
    is_pure: ClassVar[bool] = False  # it writes whole results, which depend only on its operands
    is_fence: ClassVar[bool] = False  # no work before it is shared with work after it
    is_snapshot: ClassVar[bool] = False  # a copy that is needed only if its source changes
    tests_for_ties: ClassVar[bool] = False  # it needs the very bits that other kernels saw

    @property
    def may_fail(self) -> bool:
        """Whether it checks values on the device and may report an error, as for a bad index.

        If so, it runs even if nothing reads its result. Fusion must also compute it for exactly the
        elements of its result, so that no error is missed and none is made up.
        """
        return False

    @property
    def fails_results(self) -> bool:
        """Whether what it writes is invalid after it reports an error.

        A scatter only skips the write with the bad index, so its target stays valid.
        """
        return self.may_fail and not self.writes_through_table

    @property
    def instructions(self) -> float:
        """Roughly what one evaluation in a nest costs, where an addition of float32 costs 1."""
        return 2

    @property
    def name(self) -> str:
        """The name that `explain` shows."""
        return type(self).__name__.lower()

    def decompose(
        self, command: Command, target: Target, scratch: Callable[[Layout], Region]
    ) -> list[Command]:
        """Return simpler commands that do the same as `command`, or a list of just that one.

        `scratch` gives a new temporary with a layout.
        """
        return [command]

    def result_grid(self, command: Command) -> Shape:
        """Return the shape in which an anchor's kernel indexes its result, such as (batch, M, N).

        These become the axes of its epilogue.
        """
        return command.writes[0].layout.shape

    def absorb(self, command: Command, producer: Command) -> Command | None:
        """Return a command that also does the work of `producer`, or None if there is none.

        `producer` writes the first operand of `command`. This is prologue fusion: a matrix-vector
        product can normalise its vector itself, for example.
        """
        return None

    def operand_copies(self, command: Command, target: Target) -> Sequence[OperandCopy]:
        """Return the copies of operands that its kernel would read more quickly than those."""
        return ()

    def in_halves(self, command: Command) -> Command | None:
        """Return a variant of an anchor that computes both halves of its result together, or None.

        For a result `y` of 2n elements, the variant's epilogue runs over n points, and gets `y[i]`
        and `y[n + i]` at each. A gated linear unit, `silu(y[:n]) * y[n:]`, can then be the
        epilogue. The variant's `writes` is the first half.
        """
        return None

    def horizontal_fusion_limit(self, command: Command) -> int:
        """Return how many independent commands like this one may share a launch."""
        return 1

    def has_costly_epilogue(self, command: Command, target: Target) -> bool:
        """Return whether long element-wise work is quicker in its own kernel than in this one."""
        return False

    def can_inline(self, step: Step, number: int, result: Layout) -> bool:
        """Return whether its generic kernel can compute operand `number` instead of loading it.

        The quick planner asks this. The operand is the result of a pointwise step, which would
        write it with the layout `result`.
        """
        return False


class Step:
    """An operation with the layouts of its operands. Make one with `make_step`.

    Steps are interned, so they hash and compare by identity, which is quick.

    Steps that differ only in where their operands start, such as those for `x[1]` and `x[5]`, share
    one `unshifted` step, and so one plan. `shifts` says how many bytes further on each operand
    really lies.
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
        """Set `unshifted` and `shifts`, by reducing each offset to at most `ALIGNMENT`.

        A reduced offset keeps its alignment, on which the choice of kernel depends. It also stays
        above 0, because the quick planner takes 0 to mean that an operand really starts where its
        buffer does.
        """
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
        """Show all that planning depends on, since this text is part of the disk cache's key."""
        return f"Step({self.operation!r}, {self.reads}, {self.writes}, {self.scalar_count})"


_interned = lru_cache(maxsize=8192)(Step)


def make_step(
    operation: Operation,
    reads: tuple[Layout, ...],
    writes: tuple[Layout, ...],
    scalar_count: int = 0,
) -> Step:
    """Return the interned step for these arguments, so that repeated work finds its cached plan."""
    return _interned(operation, reads, writes, scalar_count)
