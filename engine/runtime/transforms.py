"""How a transform, such as `grad`, sees what a thread records.

Each thread has a stack of transforms, which is usually empty. A step goes to the top one, which is
taken off the stack while it handles the step. So whatever it records in turn goes to the one below,
and at last to the recording or the pending work. In ``grad(grad(f))``::

    f records x * x  ->  the inner tape notes it  ->  the outer tape notes it  ->  the pending work

The inner backward pass is recorded after the inner tape has left, so the outer one sees it as
ordinary steps. That is all that nesting takes.

Work that a transform must see as a whole, such as a loop, travels the same way as a `Construct`.
The transforms and constructs themselves are in `ops/transforms`, `ops/gradients` and
`ops/batching`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Generic, TypeVar

from cuelist.engine.dtypes import DType
from cuelist.engine.ir.operation import Step
from cuelist.engine.log import SourceLine
from cuelist.engine.runtime.recording import Recording
from cuelist.engine.runtime.storage import Buffer, BufferView

AnyView = TypeVar("AnyView", bound=BufferView)


class Construct(ABC, Generic[AnyView]):
    """Several steps that have a meaning together. It holds no view, just as a step holds none."""

    @abstractmethod
    def run(self, operands: Sequence[AnyView]) -> list[AnyView]:
        """Records the steps, once every transform has seen the construct. Returns new results."""


class Transform(ABC, Generic[AnyView]):
    """An interpreter of steps. It passes on each step and construct, or work that replaces it."""

    maps_examples: ClassVar[bool] = False  # its matrices may have a value for each of many examples

    @abstractmethod
    def record(self, step: Step, operands: Sequence[AnyView], scalars: bytes) -> None:
        """Handles a step. The operands give the buffers, and the step gives their layouts."""

    @abstractmethod
    def record_construct(
        self, construct: Construct[AnyView], operands: Sequence[AnyView]
    ) -> list[AnyView]:
        """Handles a construct, and returns its results."""

    @abstractmethod
    def note_new(self, buffer: Buffer) -> None:
        """Learns that this thread has made a buffer, which has no values yet."""

    @abstractmethod
    def check_escape(self, view: AnyView, action: str, may_write: bool) -> None:
        """Raises if these values must not be used where the transform cannot follow them.

        `action` completes "Cannot ...". With `may_write`, other code gets the memory itself.
        """

    def note_upload(self, buffer: Buffer, dtype: DType) -> None:
        """Learns that this thread has made a buffer with values from the host."""

    def check_look(self, view: AnyView) -> None:
        """Raises if these values must not even be shown, tested or rounded on the host."""


class Scope:
    """What one thread is in the middle of. A thread that does only plain work has none.

    `recording` is the innermost one, and `transforms` are those that were entered within it.
    `derivative_order` counts the gradients being taken, including those around the recording.
    `line` is the user's line to blame, while steps are recorded on behalf of an earlier one.
    """

    __slots__ = ("derivative_order", "line", "recording", "transforms")

    def __init__(self) -> None:
        self.recording: Recording | None = None
        self.transforms: tuple[Transform[Any], ...] = ()
        self.derivative_order = 0
        self.line: SourceLine | None = None
