"""A transform that changes nothing, and notes which buffers are written."""

from collections.abc import Sequence
from weakref import WeakSet

from cuelist.engine.ir.operation import Step
from cuelist.engine.runtime.runtime import Runtime, View
from cuelist.engine.runtime.storage import Buffer
from cuelist.engine.runtime.transforms import Construct, Transform
from cuelist.ops.transforms.constructs import ClosedConstruct, OpenConstruct


class WriteWatcher(Transform[View]):
    """`jit` uses it for an inlined call, to refuse a write to an array that was only copied in."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.written: WeakSet[Buffer] = WeakSet()

    def record(self, step: Step, operands: Sequence[View], scalars: bytes) -> None:
        self.written.update([view.buffer for view in operands[len(step.reads) :]])
        self._runtime.record(step, operands, scalars)

    def record_construct(self, construct: Construct[View], operands: Sequence[View]) -> list[View]:
        if isinstance(construct, OpenConstruct):
            return construct.pass_on(self._runtime, operands, self)
        assert isinstance(construct, ClosedConstruct)
        self.written.update([x.buffer for n, x in enumerate(operands) if construct.writes(n)])
        return self._runtime.record_construct(construct, operands)

    def note_new(self, buffer: Buffer) -> None:
        pass

    def check_escape(self, view: View, action: str, may_write: bool) -> None:
        pass
